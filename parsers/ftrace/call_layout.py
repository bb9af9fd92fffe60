"""Placing function_graph's calls in time.

A duration is finer than the time column, if there is one at all. So a call starts at its line's time, moved as little
as it takes to follow its previous sibling and to leave room in its parent for itself and its later siblings. One
pass backwards finds how long each call and its children take, and one forwards places it. What a pass must remember
of one part of the trace goes into the next as a few more rows.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import concatenate, group_order, run_numbers, run_starts, take
from ...core.model import MAX_TIME_NS, Array, Problem
from ...core.running import running_max, totals_before
from ..contract import EventFields, Sink, Stash, Work
from ..kernel.lookup import thread_tracks
from ..kernel.rows import OTHER_THREAD, Op, Rows, where
from ..kernel.threads import CurrentThreads, ThreadTable
from .graph import UNKNOWN, Step

FUNCTIONS_TRACK = "functions"
NO_TIMES = Problem(
    "no_times", "Calls with no time were laid end to end; record with funcgraph-abstime to see the gaps."
)
UNMATCHED_RETURN = Problem("unmatched_end", "A return with no call was dropped; normal as a recording starts.")

_MAX_OPEN = 1 << 16
"""Calls that are open at once, on all threads. Beyond it, the outermost are forgotten."""
_MAX_TASKS = 4
_BATCHES_A_TASK = 8
_OPEN, _CLOSE, _LEAF = int(Step.OPEN), int(Step.CLOSE), int(Step.LEAF)


class Batch(NamedTuple):
    """Rows in file order. A banner's has in `name` the thread that takes the CPU."""

    rows: Stash
    last_threads: dict[int, int]
    """For each CPU, the thread that the last banner puts on it."""


def lay_out_calls(
    work: Work, batches: Sequence[Batch], first_threads: dict[int, int], thread_table: ThreadTable
) -> None:
    """Each task takes a share of the threads."""
    shares = min(len(batches) // _BATCHES_A_TASK + 1, _MAX_TASKS)
    currents = [first_threads]
    for batch in batches:
        currents.append(currents[-1] | batch.last_threads if batch.last_threads else currents[-1])

    def load(number: int, share: int) -> Rows:
        rows = batches[number].rows.load()
        is_banner = rows["step"] == int(Step.BANNER)
        turns = {"cpu": rows.pop("cpu"), "thread": rows["thread"]}
        if rows["thread"].min() < 0:
            turns |= {"op": np.where(is_banner, Op.SWITCH, Op.MARK), OTHER_THREAD: rows["name"]}
            CurrentThreads(currents[number]).resolve(turns)
            rows["thread"] = turns["thread"].astype(np.int32)
        return where(rows, ~is_banner & (rows["thread"] // shares * shares + share == rows["thread"]))

    def lay_out(share: int, out: Sink) -> None:
        measure, place, measured = _Measurer(), _Placer(out, thread_table), []
        for first in reversed(range(0, len(batches), shares)):
            rows = concatenate([load(number, share) for number in range(first, min(first + shares, len(batches)))])
            if len(rows["step"]):
                measured.append(out.stash(measure(rows)))
        for part in reversed(measured):
            place(part.load())

    if batches:
        work.map(lay_out, range(shares))


class _Families:
    """Rows by depth and thread. A *family* is the children of one call, and then its closing line if that is here."""

    def __init__(self, rows: Rows) -> None:
        by_thread = group_order(rows["thread"])
        thread, step = rows["thread"].take(by_thread), rows["step"].take(by_thread)
        firsts = run_starts(thread)
        run = run_numbers(firsts, len(thread))
        opens = step == _OPEN
        depth = totals_before(opens.astype(np.int64) - (step == _CLOSE), firsts, run)
        depth -= np.minimum.reduceat(depth, firsts).take(run)
        by_depth = group_order(depth)
        self.order = by_thread.take(by_depth)
        depth, thread, closes = depth.take(by_depth), thread.take(by_depth), step.take(by_depth) == _CLOSE

        self.firsts = run_starts(depth, thread, np.cumsum(closes) - closes)
        self.lasts = np.append(self.firsts[1:], len(depth)) - 1
        self.family = run_numbers(self.firsts, len(depth))
        self.depth, self.is_closed = depth.take(self.firsts), closes.take(self.lasts)
        place = np.empty_like(by_depth)
        place[by_depth] = np.arange(len(place))
        opens[firsts - 1] = False  # a call's first child is the next row, if that is of the same thread
        before = by_depth.take(self.firsts) - 1
        self.parent: Array = np.where(opens.take(before), place.take(before), -1)
        """The row of each family's call, or -1."""


class _Measurer:
    """Takes parts last to first, and gives each call its `duration`, its `end_locator` and the time `inside` it.

    A call that never returns gets the duration `UNKNOWN`. It limits nothing, so it is placed like a leaf of no length.
    """

    def __init__(self) -> None:
        self._returns: list[Rows] = []
        """Closing lines whose calls are yet to come, with the time of the children so far as `inside`."""

    def __call__(self, rows: Rows) -> Rows:
        count = len(rows["step"])
        rows = concatenate([rows | {"inside": np.zeros(count, np.int64)}, *self._returns])
        families = _Families(rows)
        order, step, time, inside = families.order, rows["step"], rows["time"], rows["inside"]
        closed = np.flatnonzero(families.is_closed)
        whole = closed.compress(families.parent.take(closed) >= 0)
        calls, ends = order.take(families.parent.take(whole)), order.take(families.lasts.take(whole))

        printed = rows["duration"].take(ends)
        duration = np.where(step == _OPEN, UNKNOWN, np.maximum(rows["duration"], 0))
        duration[calls] = np.where(printed == UNKNOWN, np.maximum(time.take(ends) - time.take(calls), 0), printed)
        totals = np.add.reduceat(np.where(step == _CLOSE, inside, duration).take(order), families.firsts)
        end_locator = rows["locator"].copy()
        inside[calls], end_locator[calls] = totals.take(whole), end_locator.take(ends)

        waiting = closed.compress(families.parent.take(closed) < 0)
        ends = order.take(families.lasts.take(waiting))
        inside[ends] = totals.take(waiting)
        self._returns = [take(rows, np.sort(ends)[:_MAX_OPEN])]
        step = np.where(duration == UNKNOWN, np.int8(_LEAF), step)
        return take(rows | {"step": step, "duration": duration, "end_locator": end_locator}, slice(count))


class _Placer:
    def __init__(self, out: Sink, thread_table: ThreadTable) -> None:
        self._out, self._thread_table = out, thread_table
        self._tracks = thread_tracks(out, FUNCTIONS_TRACK)
        self._placed: list[Rows] = []
        """The latest child of each open call and of each thread, at its start; `inside` is what has yet to come."""

    def __call__(self, rows: Rows) -> None:
        out = self._out
        if len(timeless := np.flatnonzero(rows["time"] == UNKNOWN)):
            out.problem(NO_TIMES, rows["locator"][timeless[0]], len(timeless))
        carried = sum(len(part["step"]) for part in self._placed)
        rows = concatenate([*self._placed, rows])
        families = _Families(rows)
        if len(strays := families.order[families.lasts[families.is_closed & (families.parent < 0)]]):
            out.problem(UNMATCHED_RETURN, rows["locator"][strays].min(), len(strays))
            rows = {name: np.delete(values, strays) for name, values in rows.items()}
            if not len(rows["step"]):
                return
            families = _Families(rows)
        start = self._place(rows, families, carried)

        step = np.where(families.order >= carried, rows["step"].take(families.order), Step.NONE)
        category = out.string("function")

        def chosen(wanted: Array) -> tuple[Array, Rows, EventFields]:
            some = np.flatnonzero(wanted)
            own = take(rows, families.order.take(some))
            fields = EventFields(
                name=own["name"],
                detail=own["detail"],
                locator=own["locator"],
                category=category,
                track=self._tracks(self._thread_table.shown(own["thread"], own["time"])),
            )
            return start.take(some), own, fields

        time, _, fields = chosen(step == Step.COMMENT)
        out.instants(time, **fields)
        time, own, fields = chosen((step == _OPEN) | (step == _LEAF))
        duration = own["duration"]
        out.spans(time, duration.clip(0), unfinished=duration == UNKNOWN, end_locator=own["end_locator"], **fields)

    def _place(self, rows: Rows, families: _Families, carried: int) -> Array:
        """The start of each row, in the order of `families`. The first `carried` rows stay where they are.

        Less the time of its earlier siblings, a call starts no sooner than they or its parent do, and no later than
        its parent's `slack` allows.
        """
        order, firsts, family, parent = families.order, families.firsts, families.family, families.parent
        step, time, duration, inside = (rows[name].take(order) for name in ("step", "time", "duration", "inside"))
        length = np.maximum(duration, 0) * (step != _CLOSE)
        before = totals_before(length, firsts, family)
        wanted = running_max(np.where(step == _CLOSE, MAX_TIME_NS, time - before), family)
        slack = np.where(parent >= 0, duration.take(parent) - inside.take(parent), MAX_TIME_NS)
        is_fixed = order.take(firsts) < carried

        start = np.zeros(len(order) + 1, np.int64)  # the last is where a thread's outermost calls may start
        bounds = np.append(firsts, len(order))
        levels = [*run_starts(families.depth).tolist(), len(firsts)]
        for first, stop in pairwise(levels):
            some, own = slice(first, stop), slice(bounds[first], bounds[stop])
            base = start.take(parent[some])
            earliest = np.where(is_fixed[some], time.take(firsts[some]), base)
            places = family[own] - first
            start[own] = np.maximum(np.minimum(wanted[own], (base + slack[some]).take(places)), earliest.take(places))
            start[own] += before[own]

        # The next part goes on from the latest child in each family that is still open.
        unclosed = np.flatnonzero(~families.is_closed)
        latest = families.lasts.take(unclosed)
        has_parent = unclosed[parent[unclosed] >= 0]
        inside[parent[has_parent]] -= before[families.lasts[has_parent]]
        step[parent[families.is_closed]] = _LEAF
        latest = latest[np.argsort(order[latest])][-_MAX_OPEN:]
        self._placed = [take(rows, order[latest]) | take({"step": step, "time": start, "inside": inside}, latest)]
        return start
