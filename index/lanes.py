"""Lanes for spans that do not nest. This is sequential by nature, so it sees as few spans as possible.

Spans come in order of start and falling length, with all tracks on one clock. Those still open from the block before
come first, and keep the lane they were given; the others have lane -1.
"""

from collections import defaultdict
from heapq import heappop, heappush

import numpy as np

from ..parsers.arrays import distinct, scramble
from ..parsers.model import Array
from ..parsers.numbering import integers
from .columns import sort_order

MAX_OVERLAP_LANES = 64
MAX_ASYNC_LANES = 1 << 16
PILE = MAX_ASYNC_LANES
"""The lane for spans that found no other. Only there may the spans of a row overlap; nothing nests in them."""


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


def overlap_lanes(start: Array, end: Array, given: Array) -> Array:
    """Put each span in the first lane where it nests."""
    may_nest = np.append(False, end[1:] <= np.maximum.accumulate(end)[:-1])[: len(end)]
    hosts = {0: list(range(MAX_OVERLAP_LANES))}
    return _first_fit(start, end, given, MAX_OVERLAP_LANES, np.where(may_nest, 0, -1), hosts)


def async_lanes(start: Array, end: Array, given: Array, key: Array) -> Array:
    """Put each span inside an open one of its key if it fits, else in the first empty lane."""
    _, places = distinct(np.ascontiguousarray(key))
    families = np.where(np.bincount(places)[places] > 1, places + 1, -1)
    return _first_fit(start, end, given, MAX_ASYNC_LANES, families, defaultdict(list))


def _first_fit(start: Array, end: Array, given: Array, limit: int, family: Array, hosts: dict[int, list[int]]) -> Array:
    """A span tries the `hosts` of its family, and -1 has none. Above 0, those are the lanes that it holds."""
    pile = min(limit, len(given) + int(given.max(initial=0)) + 1)
    stacks: list[list[int]] = [[] for _ in range(pile + 1)]  # the ends of each lane's open spans
    empty = list(range(pile))  # a heap, in which a lane that has been filled since is passed over
    lanes, ends, families = np.minimum(given, pile).tolist(), end.tolist(), family.tolist()
    for row in _moves(start, end):
        if row < 0:
            (stack := stacks[lane := lanes[~row]]).pop()
            if not stack and lane < pile:
                heappush(empty, lane)
                if families[~row] > 0:
                    hosts[families[~row]].remove(lane)
            continue
        own = families[row]
        if (lane := lanes[row]) < 0:
            for lane in hosts[own][:MAX_OVERLAP_LANES] if own >= 0 else ():
                if not (stack := stacks[lane]) or stack[-1] >= ends[row]:
                    break
            else:
                while (lane := heappop(empty) if empty else pile) < pile and stacks[lane]:
                    pass
            lanes[row] = lane
        if own > 0 and not stacks[lane] and lane < pile:
            hosts[own].append(lane)
        stacks[lane].append(ends[row])
    return np.where((found := integers(lanes)) == pile, PILE, found)


def _moves(start: Array, end: Array) -> list[int]:
    """In order of time, each span's row as it starts, and `~row` as it ends."""
    rows = np.arange(len(start))
    before = np.maximum(np.searchsorted(start, end), rows + 1)
    moves: list[int] = np.append(~rows, rows)[sort_order(np.append(before, rows))].tolist()
    return moves
