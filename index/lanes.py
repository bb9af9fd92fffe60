"""Lanes for spans that do not nest. This is sequential by nature, so it sees as few spans as possible.

Spans come in order of track, start and falling length. Those still open from the block before come first, and
keep the lane they were given; the others have lane -1.
"""

from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np

from ..parsers.arrays import run_starts, scramble
from ..parsers.model import MAX_TIME_NS, Array
from .columns import sort_order

MAX_OVERLAP_LANES = 64
MAX_ASYNC_LANES = 1 << 16
PILE = MAX_ASYNC_LANES
"""The lane for spans that found no other. Only there may the spans of a row overlap; nothing nests in them."""


def crossing(start: Array, end: Array) -> Array:
    """The spans that partly overlap another. All times are on one clock.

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


def overlap_lanes(tracks: Array, starts: Array, ends: Array, lanes: Array) -> list[int]:
    """Put each span in the first lane where it nests."""
    result: list[int] = []
    for first, stop in pairwise([*run_starts(tracks).tolist(), len(tracks)]):
        result += _first_fit(*(values[first:stop].tolist() for values in (starts, ends, lanes)))
    return result


def _first_fit(starts: list[int], ends: list[int], lanes: list[int]) -> list[int]:
    """Of one track. `lanes` is filled in."""
    stacks: list[list[int]] = [[]] * MAX_OVERLAP_LANES  # the ends of each lane's spans; past ones leave lazily
    empty = list(range(MAX_OVERLAP_LANES))  # a heap
    closing = [MAX_TIME_NS << 9]  # a heap of the end and lane of each outermost span, in one number
    latest_end = starts[0]
    for row, (start, end, lane) in enumerate(zip(starts, ends, lanes, strict=True)):
        while closing[0] >> 8 <= start:
            heappush(empty, heappop(closing) & 255)
        if lane < 0:
            for lane in range(empty[0] if empty else MAX_OVERLAP_LANES) if end <= latest_end else ():
                stack = stacks[lane]
                while stack[-1] <= start:
                    stack.pop()
                if stack[-1] >= end:
                    stack.append(end)
                    break
            else:
                lane = heappop(empty) if empty else PILE
                if lane != PILE:
                    stacks[lane] = [end]
                    heappush(closing, end << 8 | lane)
                    if end > latest_end:
                        latest_end = end
            lanes[row] = lane
        elif lane in empty:
            empty.remove(lane)
            heapify(empty)
            stacks[lane], latest_end = [end], max(latest_end, end)
            heappush(closing, end << 8 | lane)
        elif lane != PILE:
            stacks[lane].append(end)
    return lanes


def async_lanes(tracks: Array, starts: Array, ends: Array, lanes: Array, keys: Array) -> list[int]:
    """Put each span inside an open one of its key if it fits, else in the first empty lane."""
    result = []
    current = None
    stacks: dict[int, list[int]] = {}
    of_key: dict[int, list[int]] = {}
    taken: list[tuple[int, int, int]] = []
    freed: list[int] = []
    unused = 0
    columns = (values.tolist() for values in (tracks, starts, ends, lanes, keys))
    for track, start, end, lane, key in zip(*columns, strict=True):
        if track != current:
            current, stacks, of_key, taken, freed, unused = track, {}, {}, [], [], 0
        while taken and taken[0][0] <= start:
            _, over, over_key = heappop(taken)
            del stacks[over]
            of_key[over_key].remove(over)
            if over < unused:
                heappush(freed, over)
        if lane < 0:
            for lane in of_key[key][:MAX_OVERLAP_LANES] if key in of_key else ():
                stack = stacks[lane]
                while stack[-1] <= start:
                    stack.pop()
                if stack[-1] >= end:
                    break
            else:
                while not freed and unused < MAX_ASYNC_LANES:
                    if unused not in stacks:
                        freed.append(unused)
                    unused += 1
                lane = heappop(freed) if freed else PILE
        if lane in stacks:
            stacks[lane].append(end)
        elif lane != PILE:
            stacks[lane] = [end]
            of_key.setdefault(key, []).append(lane)
            heappush(taken, (end, lane, key))
        result.append(lane)
    return result
