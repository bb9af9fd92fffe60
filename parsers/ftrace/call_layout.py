"""Placing function_graph's calls in time.

A duration is finer than the time column, if there is one at all. So a call starts at its line's time, moved as little
as it takes to follow its previous sibling and to leave room in its parent for itself and its later siblings. One
pass backwards finds how long each call and its children take, and one forwards places it. What a pass must remember
of one part of the trace goes into the next as a few more rows.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import concatenate, group_order, run_numbers, run_starts, running_max, take, totals_before, where
from ...core.model import MAX_TIME_NS, Array, Problem
from ..contract import EventFields, Sink, StartOver, Stash, Work
from ..kernel.lookup import thread_tracks
from ..kernel.rows import OTHER_THREAD, Op, Rows
from ..kernel.threads import CurrentThreads, ThreadTable
from .graph import UNKNOWN, Step
from .thresholds import with_entries

FUNCTIONS_TRACK = "functions"
NARROW_TYPES = {"step": np.int8, "cpu": np.int16, "thread": np.int32, "name": np.int32, "detail": np.int32}
"""Of the columns of a `Batch` that need not be int64."""
NO_TIMES = Problem(
    "no_times", "Calls with no time were laid end to end; record with funcgraph-abstime to see the gaps."
)
UNMATCHED_RETURN = Problem("unmatched_end", "A return with no call was dropped; normal as a recording starts.")

_MAX_OPEN = 1 << 16
"""Calls that are open at once, on all threads. Beyond it, the outermost are forgotten."""
_MAX_TASKS = 4
_BATCHES_A_TASK = 8
_SMALL_BATCH_ROWS = 1 << 12
_OPEN, _CLOSE, _LEAF = int(Step.OPEN), int(Step.CLOSE), int(Step.LEAF)


class Batch(NamedTuple):
    """Rows in file order. A banner has in `name` the thread that takes the CPU, and a return in `detail` its depth."""

    rows: Stash
    size: int
    last_threads: dict[int, int]
    """For each CPU, the thread that the last banner puts on it."""
    has_entries: bool = True
    """With `tracing_thresh` set there are none: the kernel prints only the returns of slow calls."""


class CallLayout:
    """Takes batches in file order."""

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._current: dict[int, int] = {}
        """The thread on each CPU as the first of them starts."""
        self._placer: _Placer | None = None
        self._held_rows = 0
        self._has_entries = False

    def add(self, batches: list[Batch], first_threads: dict[int, int]) -> None:
        if self._placer and first_threads.keys() - self._current.keys():
            raise StartOver
        self._batches += batches
        self._has_entries |= any(batch.has_entries for batch in batches)
        self._current = first_threads | self._current

    def settle(self, out: Sink, table: ThreadTable) -> None:
        """Place each thread's calls up to the first that has not returned. The rest is held back."""
        if not self._has_entries:
            return
        if sum(batch.size for batch in self._batches) <= 2 * self._held_rows:  # this keeps the wasted work linear
            return
        self._placer, currents = self._placer or _Placer(out), self._currents()
        held_from, measured = np.full(table.size, np.iinfo(np.int64).max), []
        for rows in self._measured(currents, 0, 1):
            is_open = rows["duration"] == UNKNOWN
            np.minimum.at(held_from, rows["thread"][is_open], rows["locator"][is_open])
            measured.append(out.stash(rows))
        for part in reversed(measured):
            rows = part.load()
            if (is_due := rows["locator"] < held_from.take(rows["thread"])).any():
                self._placer(where(rows, is_due), table)
        held: list[Batch] = []
        for rows in map(_load, self._batches, currents):
            rows = where(rows, rows["locator"] >= held_from.take(rows["thread"]))
            if held and held[-1].size < _SMALL_BATCH_ROWS:
                rows = concatenate([held.pop().rows.load(), rows])
            held.append(Batch(out.stash(rows), len(rows["step"]), {}))
        self._batches, self._current, self._held_rows = held, currents[-1], sum(batch.size for batch in held)

    def finish(self, work: Work, table: ThreadTable) -> None:
        """Each task takes a share of the threads."""
        shares = 1 if self._placer else min(len(self._batches) // _BATCHES_A_TASK + 1, _MAX_TASKS)
        currents = self._currents()

        def lay_out(share: int, out: Sink) -> None:
            place = self._placer or _Placer(out)
            for part in reversed(list(map(out.stash, self._measured(currents, share, shares)))):
                place(part.load(), table)

        if self._batches:
            work.map(lay_out, range(shares))

    def _currents(self) -> list[dict[int, int]]:
        """The thread on each CPU before each batch, and after the last."""
        currents = [self._current]
        for batch in self._batches:
            currents.append(currents[-1] | batch.last_threads if batch.last_threads else currents[-1])
        return currents

    def _measured(self, currents: list[dict[int, int]], share: int, shares: int) -> Iterator[Rows]:
        """A share's rows in parts, the last first."""
        parts = self._parts(currents, share, shares)
        return map(_Measurer(), parts if self._has_entries else with_entries(parts))

    def _parts(self, currents: list[dict[int, int]], share: int, shares: int) -> Iterator[Rows]:
        for first in reversed(range(0, len(self._batches), shares)):
            some = slice(first, first + shares)
            parts = map(_load, self._batches[some], currents[some])
            rows = concatenate(
                [where(rows, rows["thread"] // shares * shares + share == rows["thread"]) for rows in parts]
            )
            if len(rows["step"]):
                yield {name: values for name, values in rows.items() if name != "cpu"}


def _load(batch: Batch, current: dict[int, int]) -> Rows:
    """Without banners, and with the thread that they give each row."""
    rows = batch.rows.load()
    is_banner = rows["step"] == int(Step.BANNER)
    if rows["thread"].min(initial=0) < 0:
        op = np.where(is_banner, Op.SWITCH, Op.MARK)
        turns = {"cpu": rows["cpu"], "thread": rows["thread"], "op": op, OTHER_THREAD: rows["name"]}
        CurrentThreads(current).resolve(turns)
        rows["thread"] = turns["thread"].astype(np.int32)
    return where(rows, ~is_banner)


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
    def __init__(self, out: Sink) -> None:
        self._out = out
        self._tracks = thread_tracks(out, FUNCTIONS_TRACK)
        self._placed: list[Rows] = []
        """The latest child of each open call and of each thread, at its start; `inside` is what has yet to come."""

    def __call__(self, rows: Rows, table: ThreadTable) -> None:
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
                track=self._tracks(table.shown(own["thread"], own["time"])),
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
