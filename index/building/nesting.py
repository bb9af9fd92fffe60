"""Spans to rows: lane, depth and the time spent in children.

    lane 0, depth 0   [a..........][d...]        a.inner = b + c
    lane 0, depth 1    [b..][c..]
    lane 1, depth 0            [e.....]          starts inside a and ends after it

A span is written with the block in which it ends, so that its children are all known by then. One whose end is late
through rounding (see `lanes`) keeps its duration, and nests as if it ended `overrun` sooner.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import (
    Columns,
    concatenate,
    constant,
    is_constant,
    pick,
    run_lengths,
    take,
    unique,
    where,
)
from ...core.columns import bounds, joint_clock, length, only, sort_order
from ...core.external_sort import Merge
from ...core.model import MAX_TIME_NS, UNKNOWN_CPU, Array, Problem
from ...core.workers import Link
from ..layout import PILE
from .lanes import MAX_ASYNC_LANES, MAX_OVERLAP_LANES, async_lanes, crossing, overlap_lanes, rounding_unit
from .run_columns import UNFINISHED
from .sink import SpillSink

MAX_DEPTH = (1 << 16) - 1
NEVER_ENDED = Problem("unfinished", "A span never ended; it runs to the end of the trace.")
PILED = Problem(
    "too_crowded",
    f"Past {MAX_OVERLAP_LANES} overlapping lanes, {MAX_ASYNC_LANES} async lanes or depth {MAX_DEPTH}, spans share one "
    "last row and nothing nests in them; they keep their durations.",
)

OwnEnds = Callable[[Columns], Array]
"""When some spans that never end are taken to, if that is not the end of the trace."""


class Late(Exception):
    """An event contradicts what was taken as settled when blocks were sealed."""


class _Nest(NamedTuple):
    order: Array | slice
    """Spans by track, lane, depth and time."""
    depth: Array
    families: Array
    """Where in `order` each run of siblings starts. Roots are in families too."""
    parents: Array
    """Each family's parent, or -1."""


def nest_block(
    spans: Merge, block: int, is_async: Array, end_ns: int, link: Link, fence: Array | None, own_ends: OwnEnds | None
) -> Columns:
    """The spans that end in this block, in order of row and time.

    `neg_duration` and `kept_lane` give way to `duration`, `unfinished`, `lane`, `depth` and `overrun`.
    With a `fence`, a time for each track, only children that are behind it count towards `inner`; see `sealing`.
    """
    table = spans.load(block)
    neg_duration = table.pop("neg_duration")
    table["duration"], table["unfinished"] = -neg_duration, constant(0, length(table))
    if (unfinished := neg_duration == UNFINISHED).any():
        table["unfinished"] = unfinished.astype(np.int64)
        never_ended = where(only(table, ("start", "locator", "open")), unfinished)
        table["duration"][unfinished] = (own_ends(never_ended) if own_ends else end_ns) - never_ended["start"]
    if end_ns == MAX_TIME_NS:
        np.minimum(table["duration"], end_ns - table["start"], out=table["duration"])
    kept_lane = table.pop("kept_lane")
    table["lane"] = constant(kept_lane[0] - 1, len(kept_lane)) if is_constant(kept_lane) else kept_lane - 1
    if block:
        table = concatenate([only(link.take_carry(), table), table])

    track = table["track"]
    table["lane"], table["overrun"], nest = _arrange(table, is_async)
    end = table["start"] + table["duration"] - table["overrun"]
    order, following = nest.order, spans.first_key(block + 1)
    # A child counts towards its parent once, as it is written for good: not if it is held, nor if it goes on.
    is_pending = np.zeros(len(end), bool) if fence is None else ~is_behind(table, fence[track])
    if following:
        goes_on = (end > following[1]) & (track == following[0]) & (table["lane"] != PILE)
        is_pending |= goes_on
    inner = _add_children(table["inner"], np.where(is_pending, 0, table["duration"]), nest)
    table["inner"] = np.minimum(inner, table["duration"], out=inner)  # rounded children can add up to more
    if not is_constant(cpu := table["cpu"]) or cpu[0] != UNKNOWN_CPU:
        table["inner_cpu"] = _inner_cpu(table, is_pending, nest)
    if following:
        link.pass_carry(take(table, np.flatnonzero(goes_on)))
        if goes_on.any():
            order = np.arange(len(end))[order][~goes_on[order]]
    return take(table | {"depth": nest.depth}, order)


def is_behind(nested: Columns, fence: Array) -> Array:
    """Whether each span is out of reach of any that starts at its fence or later."""
    behind: Array = (nested["start"] < fence) & (nested["start"] + nested["duration"] - nested["overrun"] <= fence)
    return behind


def _add_children(totals: Array, times: Array, nest: _Nest) -> Array:
    totals, children = totals.copy(), nest.parents >= 0
    totals[nest.parents[children]] += np.add.reduceat(pick(times, nest.order), nest.families)[children]
    return totals


def _inner_cpu(table: Columns, is_pending: Array, nest: _Nest) -> Array:
    """A span with no CPU time of its own passes on that of its children, so that its parent does not count it too."""
    cpu, inner = table["cpu"], table["inner_cpu"]
    totals = _add_children(inner, np.where(is_pending, 0, cpu.clip(0)), nest)
    passes_on = (cpu < 0) & ~is_pending
    if len(rising := np.flatnonzero(passes_on & (totals > 0))):
        parents, amounts = np.empty(len(cpu), np.int64), totals[rising]
        parents[nest.order] = nest.parents.repeat(run_lengths(nest.families, len(cpu)))
        while (moves := passes_on[rising] & (parents[rising] >= 0)).any():
            rising, places = np.unique(parents[rising[moves]], return_inverse=True)
            amounts = np.bincount(places, amounts[moves]).astype(np.int64)
            totals[rising] += amounts
    return totals


def count_oddities(nested: Columns, out: SpillSink) -> None:
    out.located_problem(NEVER_ENDED, nested["locator"][nested["unfinished"] > 0])
    out.located_problem(PILED, nested["locator"][nested["lane"] == PILE])


def _arrange(table: Columns, is_async: Array) -> tuple[Array, Array, _Nest]:
    """Each span's lane and overrun, and how they nest."""
    track, given, count = table["track"], table["lane"], length(table)
    start, end = joint_clock(track, table["start"], table["start"] + table["duration"])
    on_async = is_async[track] if is_async[track[0] : track[-1] + 1].any() else np.zeros(count, bool)
    lane = overrun = constant(0, count)
    nest = None if on_async.any() or given.max() > 0 else _nest(track, lane, start, end)
    if not nest:
        lane, overrun = np.zeros((2, count), np.int64)
        rows = np.flatnonzero(on_async)
        lane[rows] = async_lanes(start[rows], end[rows], given[rows], table["key"][rows])
        rows = np.flatnonzero(~on_async)
        rows = unique(rows[crossing(start[rows], end[rows])], rows[given[rows] > 0])
        unit = rounding_unit(table["start"][rows], table["duration"][rows])
        unit[end[rows] - start[rows] != table["duration"][rows]] = 0  # the joint clock had no room for distances
        lane[rows], overrun[rows] = overlap_lanes(start[rows], end[rows], given[rows], unit)
        end = end - overrun
        nest = _nest(track, lane, start, end)
    if not nest:  # only lanes that were given can clash
        raise Late
    if bounds(nest.depth)[1] > MAX_DEPTH:
        lane = np.where(nest.depth > MAX_DEPTH, PILE, lane)
        nest = _nest(track, lane, start, end)
        assert nest
    return lane, overrun, nest


def _depths(start: Array, end: Array) -> Array:
    """How many of the spans before each are open as it starts."""
    lasting, rows = end > start, np.arange(len(start))
    before = rows if lasting.all() else np.cumsum(lasting) - lasting
    end = end if before is rows else end.compress(lasting)
    # Ends and starts are sorted together, with a last bit that marks a start. Most blocks need only four bytes.
    first, last = int(start[0]), int(start[-1])
    moves: Array = np.empty(len(start) + len(end), np.uint32 if last - first < (1 << 31) - 1 else np.uint64)
    np.subtract(start, first, out=moves[: len(start)], casting="unsafe")
    np.subtract(np.minimum(end, last + 1), first, out=moves[len(start) :], casting="unsafe")
    moves <<= 1
    moves[: len(start)] |= 1
    moves.sort()
    depth: Array = before + rows - np.flatnonzero((moves & 1) != 0)
    return depth


def _nest(track: Array, lane: Array, start: Array, end: Array) -> _Nest | None:
    """None if two spans of a lane partly overlap."""
    count = len(start)
    if is_constant(lane) and (end[:-1] <= start[1:]).all():  # one after another, as system calls and states are
        return _Nest(slice(None), constant(0, count), np.zeros(1, np.int64), np.full(1, -1))
    group, by_lane = track, sort_order(track, lane)
    if lane.max():
        end = np.where(lane == PILE, start, end)
        group = pick(track, by_lane) * (PILE + 1) + lane[by_lane]
        start, end = joint_clock(group, start[by_lane], end[by_lane])
    depth = _depths(start, end)
    order = np.arange(count)[sort_order(group, depth)]

    # In time order a first child follows its parent; in row order siblings follow it.
    leads = depth == 0
    leads[1:] |= depth[1:] > depth[:-1]
    families = np.flatnonzero(leads.take(order))
    firsts = order.take(families)
    parents = np.where(depth.take(firsts) > 0, firsts - 1, -1)
    row_start, row_end, row_depth = start.take(order), end.take(order), depth.take(order)
    if ((row_end[:-1] > row_start[1:]) & (row_depth[:-1] == row_depth[1:])).any():
        return None
    if ((row_end.take(np.append(families[1:], count) - 1) > end.take(parents)) & (parents >= 0)).any():
        return None
    if isinstance(by_lane, slice):
        return _Nest(order, depth, families, parents)
    own_depth = np.empty_like(depth)
    own_depth[by_lane] = depth
    return _Nest(by_lane[order], own_depth, families, np.where(parents >= 0, by_lane[parents], -1))
