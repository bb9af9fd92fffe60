"""uftrace's spans for the time that a thread is off the CPU.

These edges pair only with each other. For an index they do so here, since any edge with a pair key of its own makes all
the others slower to pair.
"""

import msgspec
import numpy as np

from ...core.arrays import Columns, concatenate, take
from ...core.columns import sort_table
from ...core.model import Array, Problem
from ..contract import Sink
from .phases import Batch, emit_edges

LONE_END = Problem("unmatched_end", "An end with no open begin was dropped; uftrace writes one after each preemption.")


class Pauses(msgspec.Struct):
    waiting: list[Columns] = []
    """The edges whose partner may be in another part of the file."""

    def take(self, batch: Batch, rows: Array) -> None:
        """The handler of `B` and `E` events."""
        if (is_pause := batch.are_pauses(rows)) is not None:
            pauses, rows = rows.compress(is_pause), rows.compress(~is_pause)
            columns = {"time": batch.column("ts", pauses), "is_end": batch.are_ends(pauses), **batch.fields(pauses)}
            edges = {key: np.broadcast_to(np.asarray(each, np.int64), len(pauses)) for key, each in columns.items()}
            self.waiting.append(_pair(batch.out, edges, may_follow_others=True))
        if len(rows):
            emit_edges(batch, rows)

    def settle(self, out: Sink) -> None:
        if self.waiting:
            self.waiting = [_pair(out, concatenate(self.waiting), may_follow_others=False)]

    def finish(self, out: Sink) -> None:
        self.settle(out)
        for begins in self.waiting:
            _spans(out, begins, np.zeros_like(begins["time"]), unfinished=True)


def _pair(out: Sink, edges: Columns, may_follow_others: bool) -> Columns:
    """Returns the begins that are left, and if others may come before these, an end that is the first of its thread."""
    if not len(edges["time"]):
        return edges
    edges = sort_table(edges, "track", "time", "locator")
    is_end, is_first = edges["is_end"] > 0, np.diff(edges["track"], prepend=-1) != 0
    ends = np.flatnonzero(is_end & ~is_first & ~np.roll(is_end, 1))
    begins = take(edges, ends - 1)
    _spans(out, begins, edges["time"].take(ends) - begins["time"], unfinished=False)
    is_left = np.ones(len(is_end), bool)
    is_left[ends] = is_left[ends - 1] = False
    is_lone = is_left & is_end & ~(is_first & may_follow_others)
    out.located_problem(LONE_END, edges["locator"].compress(is_lone))
    return take(edges, np.flatnonzero(is_left & ~is_lone))


def _spans(out: Sink, begins: Columns, duration: Array, unfinished: bool) -> None:
    if len(duration):
        out.spans(
            begins["time"],
            duration,
            unfinished=int(unfinished),
            track=begins["track"],
            name=begins["name"],
            category=begins["category"],
            locator=begins["locator"],
        )
