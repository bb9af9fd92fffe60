"""Lanes for spans that do not nest. This is sequential by nature, so it sees as few spans as possible.

Spans come in order of start and falling length, with all tracks on one clock. Those still open from the block before
come first, and keep the lane they were given; the others have lane -1.

A start and a duration that are rounded apart can put an end one unit late. So a span that overruns its parent, or runs
into the next span, by no more than one unit of their times stays in its lane, and nests as if it ended there.
A duration that is printed to a fixed number of digits, as function_graph does, is coarser than those of its children:
they may overrun it by its last digit. Among many spans that really overlap, an end that near is chance: so a span that
nests in none of the first `_FEW_LANES` is allowed it in lane 0 only.
"""

from itertools import islice

import numpy as np

from ...core.arrays import count_below, distinct, pick, run_numbers, scramble
from ...core.columns import joint_clock, sort_order
from ...core.model import Array
from ...core.numbering import integers
from ..layout import PILE

MAX_OVERLAP_LANES = 64
MAX_ASYNC_LANES = PILE
_FEW_LANES = 5
_EMPTY = 1 << 63
"""Later than any end."""
_UNITS_NS = (1, 10, 100, 1000)
"""Times that are all multiples of something larger are more likely made up than rounded."""
_UNIT_OF = np.max([np.where(np.arange(1000) % unit, 0, unit) for unit in _UNITS_NS], axis=0)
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
    before = opened[:-1] - closed.take(count_below(ends, start + 1))
    after = opened.take(count_below(start, ends)) - closed[1:]
    return np.sort(rows[closing[before[closing] != after]])


def overlap_lanes(start: Array, end: Array, given: Array, unit: Array) -> tuple[Array, Array]:
    """Put each span in the first lane where it nests. Also gives how far its end lies past where it does so.

        lane 0   [a.............]      stacks[0] = [a, b]    room[0] = the end of b
                    [b.....]
        lane 1         [c..........]   stacks[1] = [c]       room[1] = the end of c
        lane 2           ^ now         stacks[2] = []        room[2] = _EMPTY

    At each start, a lane's stack holds its open spans, each inside the one before. So a span nests there exactly if it
    ends within the lane's room. The pile comes after the last lane, and always looks empty.
    """
    pile, lanes = MAX_OVERLAP_LANES, np.minimum(given, MAX_OVERLAP_LANES).tolist()
    stacks: list[list[int]] = [[] for _ in range(pile)]
    room, is_taken = [_EMPTY] * (pile + 1), bytearray(pile + 1)
    rounding = _Rounding(start, end, unit)
    ends, lows, highs = rounding.ends, rounding.lows, rounding.highs
    may_nest = np.append(False, end[1:] <= np.maximum.accumulate(end)[:-1]).tolist()
    for row in _moves(start, end).tolist():
        if row < 0:
            lane = lanes[row := ~row]
            while room[lane] <= ends[row]:
                (stack := stacks[lane]).pop()
                if stack:
                    room[lane] = ends[stack[-1]]
                else:
                    room[lane], is_taken[lane] = _EMPTY, 0
            continue
        if (lane := lanes[row]) < 0:
            if may_nest[row]:
                lane, own_end = 0, ends[row]
                while room[lane] < own_end:
                    lane += 1
            else:
                lane = is_taken.find(0)
            if lane >= _FEW_LANES:
                if not lows[row] < room[0] < highs[row] and rounding.fit(row, stacks[0]):
                    lane = 0
            else:
                for earlier in range(lane):
                    if not lows[row] < room[earlier] < highs[row] and rounding.fit(row, stacks[earlier]):
                        lane = earlier
                        break
            lanes[row] = lane
        elif lane < pile and room[lane] < ends[row]:
            rounding.fit(row, stacks[lane])
        if lane < pile:
            stacks[lane].append(row)
            room[lane], is_taken[lane] = ends[row], 1
    return np.where((found := integers(lanes)) == pile, PILE, found), rounding.overrun


def _last_digit(duration: Array, unit: Array) -> Array:
    """What each duration may have been cut to, had it been printed to `_SIGNIFICANT_DIGITS`; else 0."""
    if duration.max(initial=0) < 10**_SIGNIFICANT_DIGITS:
        return np.zeros_like(unit)
    longest = np.searchsorted([10**_SIGNIFICANT_DIGITS * each for each in _UNITS_NS[:-1]], duration, "right")
    digit = np.minimum(np.take(_UNITS_NS, longest), _own_unit(duration))
    return np.where((unit > 0) & (digit > 1), digit, 0)


def _own_unit(times: Array) -> Array:
    units: Array = _UNIT_OF.take(times - times // 1000 * 1000)  # numpy divides faster than it takes remainders
    return units


def rounding_unit(start: Array, duration: Array) -> Array:
    """What each span's times may have been rounded to."""
    units: Array = np.minimum(_own_unit(start), _own_unit(duration))
    return units


class _Rounding:
    def __init__(self, start: Array, end: Array, unit: Array) -> None:
        last_digit = _last_digit(end - start, unit)
        self._starts, self._units, self._own_ends = start.data, unit.data, end.data
        self._reaches = (end + last_digit).data
        self.ends: list[int] = end.tolist()
        """With which the spans nest."""
        self.overrun = np.zeros_like(end)
        self.lows, self.highs = (start + unit).data, (end - np.maximum(unit, last_digit.max(initial=0))).data
        """A span cannot `fit` in a lane whose room lies between its two."""

    def fit(self, row: int, stack: list[int]) -> bool:
        """Whether a span fits in a lane's `stack` of open spans but for rounding. If so, `ends` are moved to suit."""
        start, unit, ends, depth = self._starts[row], self._units[row], self.ends, len(stack)
        while depth:
            other = stack[depth - 1]
            slack = min(unit, self._units[other])
            if ends[row] <= ends[other] + slack or ends[row] <= self._reaches[other]:  # its parent
                self._end_at(row, min(ends[row], ends[other]))
                break
            if ends[other] > start + slack:
                return False
            depth -= 1
        for other in stack[depth:]:  # these ended as it started
            self._end_at(other, start)
        del stack[depth:]
        return True

    def _end_at(self, row: int, end: int) -> None:
        self.ends[row], self.overrun[row] = end, self._own_ends[row] - end


def async_lanes(start: Array, end: Array, given: Array, key: Array) -> Array:
    """Put each span inside an open one of its key if it fits, else in the first empty lane.

    Which spans share a lane does not depend on its number. So only the outermost, the *hosts*, are taken one by one.
    """
    hosts = _hosts(start, end, given, key)
    is_host = hosts == np.arange(len(hosts))
    rows = np.flatnonzero(is_host)
    lanes = _first_empty_lanes(start.take(rows), end.take(rows), given.take(rows))
    return pick(lanes, (np.cumsum(is_host) - 1).take(hosts))


def _hosts(start: Array, end: Array, given: Array, key: Array) -> Array:
    """For each span the row of the outermost one that it lies in, or its own.

    A *cluster* is the spans of one key that are joined by overlaps. Unless some of them cross, the first holds all.
    """
    hosts = np.arange(len(start))
    _, places = distinct(np.ascontiguousarray(key))
    if not len(rows := np.flatnonzero(np.bincount(places).take(places) > 1)):
        return hosts
    rows = rows[sort_order(places.take(rows))]
    start, end = joint_clock(places.take(rows), start.take(rows), end.take(rows))
    firsts = np.flatnonzero(np.append(True, start[1:] >= np.maximum.accumulate(end)[:-1]))
    cluster, given = run_numbers(firsts, len(rows)), given.take(rows)
    hosts[rows] = rows.take(firsts).take(cluster)
    is_tangled = np.zeros(len(firsts), bool)
    is_tangled[cluster[crossing(start, end)]] = True
    is_tangled[cluster[(given >= 0) & (given != given.take(firsts).take(cluster))]] = True
    tangled = np.flatnonzero(is_tangled.take(cluster))
    hosts[rows[tangled]] = rows[tangled[_tangled_hosts(start[tangled], end[tangled], given[tangled])]]
    return hosts


def _tangled_hosts(start: Array, end: Array, given: Array) -> Array:
    """Clusters follow one another in time. Each open host has a stack of the ends of its open spans."""
    ends, lanes, hosts = end.tolist(), given.tolist(), [0] * len(start)
    stacks: dict[int, list[int]] = {}
    for row in _moves(start, end).tolist():
        if row < 0:
            (stack := stacks[hosts[~row]]).pop()
            if not stack:
                del stacks[hosts[~row]]
            continue
        for host, stack in islice(stacks.items(), MAX_OVERLAP_LANES):
            if stack[-1] >= ends[row] and lanes[row] in (-1, lanes[host]):
                stack.append(ends[row])
                hosts[row] = host
                break
        else:
            hosts[row], stacks[row] = row, [ends[row]]
    return integers(hosts)


def _first_empty_lanes(start: Array, end: Array, given: Array) -> Array:
    """A step is the row of a span that ends, counted from 1; or for one that starts, `~` its given lane."""
    steps = _moves(start, end)
    starts, steps = np.flatnonzero(steps >= 0), -steps
    steps[starts] = ~given
    lanes, is_taken = [0], bytearray(len(given) + int(given.max(initial=0)) + 1)
    find = is_taken.find
    for step in steps.tolist():
        if step > 0:
            is_taken[lanes[step]] = 0
        else:
            lanes.append(lane := ~step if step else find(0))
            is_taken[lane] = 1
    return np.minimum(integers(lanes)[1:], MAX_ASYNC_LANES)


def _moves(start: Array, end: Array) -> Array:
    """In order of time, each span's row as it starts, and `~row` as it ends, up to the last start."""
    rows = np.arange(len(start))
    ending = rows[sort_order(end)]
    before = np.maximum(start.searchsorted(end.take(ending)), ending + 1)  # this ascends too
    count = int(before.searchsorted(len(start)))
    ends_at = before[:count] + rows[:count]
    moves, is_start = np.empty(len(start) + count, np.int64), np.ones(len(start) + count, bool)
    moves[ends_at], is_start[ends_at] = ~ending[:count], False
    moves[np.flatnonzero(is_start)] = rows
    return moves
