"""Lanes for spans that do not nest. This is sequential by nature, so it sees as few spans as possible.

Spans come in order of start and falling length, with all tracks on one clock. Those still open from the block before
come first, and keep the lane they were given; the others have lane -1.

A start and a duration that are rounded apart can put an end one unit late. So a span that overruns its parent, or runs
into the next span, by no more than one unit of their times stays in its lane, and nests as if it ended there.
A duration that is printed to a fixed number of digits, as function_graph does, is coarser than those of its children:
they may overrun it by its last digit.
"""

from bisect import bisect_left
from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from ...core.arrays import distinct, scramble
from ...core.columns import sort_order
from ...core.model import Array
from ...core.numbering import integers

MAX_OVERLAP_LANES = 64
MAX_ASYNC_LANES = 1 << 16
PILE = MAX_ASYNC_LANES
"""The lane for spans that found no other. Only there may the spans of a row overlap; nothing nests in them."""
_UNITS_NS = (1, 10, 100, 1000)
"""Times that are all multiples of something larger are more likely made up than rounded."""
_SIGNIFICANT_DIGITS = 6


def crossing(start: Array, end: Array) -> Array:
    """The spans that partly overlap another.

    A span crosses none exactly when the same others are open at its two ends; sets are compared by sums of hashes.
    """
    rows = np.flatnonzero(end > start)
    start, end = start[rows], end[rows]
    hashes = scramble(rows)
    closing = np.arange(len(rows))[::-1][sort_order(end[::-1])]
    zero = np.zeros(1, np.uint64)
    opened, closed = (np.concatenate([zero, np.cumsum(values)]) for values in (hashes, hashes[closing]))
    ends = end[closing]
    before = opened[:-1] - closed[np.searchsorted(ends, start, "right")]
    after = opened[np.searchsorted(start, ends)] - closed[1:]
    return np.sort(rows[closing[before[closing] != after]])


def overlap_lanes(start: Array, end: Array, given: Array, unit: Array) -> tuple[Array, Array]:
    """Put each span in the first lane where it nests. Also gives how far its end lies past where it does so."""
    last_digit = np.zeros_like(unit)
    for each in _UNITS_NS[1:]:
        is_long = np.flatnonzero((end - start >= each * 10 ** (_SIGNIFICANT_DIGITS - 1)) & (unit > 0))
        last_digit[is_long[(end[is_long] - start[is_long]) % each == 0]] = each
    # Rounding can only matter to a span if another ends just after its start, or just before its end.
    ends, margin = np.sort(end), np.maximum(unit, last_digit.max(initial=0))
    is_near = ends.searchsorted(start, "right") < ends.searchsorted(start + unit, "right")
    is_near |= ends.searchsorted(end - margin) < ends.searchsorted(end)
    may_nest = is_near | np.append(False, end[1:] <= np.maximum.accumulate(end)[:-1])[: len(end)]
    hosts = {0: list(range(MAX_OVERLAP_LANES))}
    reach = end + last_digit
    rounding = _Rounding(start.tolist(), unit.tolist(), reach.tolist(), is_near.tolist()) if is_near.any() else None
    lanes, ends = _first_fit(start, end, given, MAX_OVERLAP_LANES, np.where(may_nest, 0, -1), hosts, rounding)
    return lanes, end - ends


def rounding_unit(start: Array, duration: Array) -> Array:
    """What each span's times may have been rounded to."""
    unit = np.zeros(len(start), np.int64)
    for each in _UNITS_NS:
        unit[(start % each == 0) & (duration % each == 0)] = each
    return unit


class _Rounding(NamedTuple):
    starts: list[int]
    units: list[int]
    reaches: list[int]
    """Each span's own end, plus its duration's last digit."""
    is_near: list[bool]

    def fit(self, row: int, stack: list[int], ends: list[int]) -> bool:
        """Whether a span fits in a lane's `stack` of open spans but for rounding. If so, `ends` are moved to suit."""
        start, depth = self.starts[row], len(stack)
        while depth:
            other = stack[depth - 1]
            slack = min(self.units[row], self.units[other])
            if ends[row] <= max(ends[other] + slack, self.reaches[other]):  # its parent
                ends[row] = min(ends[row], ends[other])
                break
            if ends[other] > start + slack:
                return False
            depth -= 1
        for other in stack[depth:]:  # these ended as it started
            ends[other] = start
        del stack[depth:]
        return True


def async_lanes(start: Array, end: Array, given: Array, key: Array) -> Array:
    """Put each span inside an open one of its key if it fits, else in the first empty lane."""
    _, places = distinct(np.ascontiguousarray(key))
    families = np.where(np.bincount(places)[places] > 1, places + 1, -1)
    return _first_fit(start, end, given, MAX_ASYNC_LANES, families, defaultdict(list))[0]


def _first_fit(
    start: Array,
    end: Array,
    given: Array,
    limit: int,
    family: Array,
    hosts: dict[int, list[int]],
    rounding: _Rounding | None = None,
) -> tuple[Array, Array]:
    """Each span's lane, and the end with which it nests there.

    A span first tries the lanes `hosts[family]`, and then takes the first empty one. Family -1 tries none, and family
    0 a fixed list. For a family above 0, the list is kept here: the lanes in which its spans are open.
    """
    pile = min(limit, len(given) + int(given.max(initial=0)) + 1)
    stacks: list[list[int]] = [[] for _ in range(pile + 1)]  # each lane's open spans, outermost first
    empty = list(range(pile))  # a heap, in which a lane that has been filled since is passed over
    lanes, ends, families = np.minimum(given, pile).tolist(), end.tolist(), family.tolist()
    for row in _moves(start, end):
        if row < 0:
            # What is open inside a span ends with it. So a span may have left its stack already.
            stack = stacks[lane := lanes[row := ~row]]
            if (depth := bisect_left(stack, row)) < len(stack) and stack[depth] == row:
                del stack[depth:]
                if not stack and lane < pile:
                    heappush(empty, lane)
                    if families[row] > 0:
                        hosts[families[row]].remove(lane)
            continue
        own, near = families[row], rounding if rounding and rounding.is_near[row] else None
        if (lane := lanes[row]) < 0:
            for lane in hosts[own][:MAX_OVERLAP_LANES] if own >= 0 else ():
                if not (stack := stacks[lane]) or ends[stack[-1]] >= ends[row] or (near and near.fit(row, stack, ends)):
                    break
            else:
                while (lane := heappop(empty) if empty else pile) < pile and stacks[lane]:
                    pass
            lanes[row] = lane
        elif near and lane < pile:
            near.fit(row, stacks[lane], ends)
        if own > 0 and not stacks[lane] and lane < pile:
            hosts[own].append(lane)
        stacks[lane].append(row)
    return np.where((found := integers(lanes)) == pile, PILE, found), integers(ends)


def _moves(start: Array, end: Array) -> list[int]:
    """In order of time, each span's row as it starts, and `~row` as it ends."""
    rows = np.arange(len(start))
    before = np.maximum(np.searchsorted(start, end), rows + 1)
    moves: list[int] = np.append(~rows, rows)[sort_order(np.append(before, rows))].tolist()
    return moves
