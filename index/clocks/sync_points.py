"""The offset between two clocks, from moments that two recordings both hold.

Every offset here is what must be added to the first recording's times to give the second's.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import ranges
from ...core.model import Array, Id

MARK_ERROR_NS = 100_000
"""A program writes a mark for one recorder and then for the other, and strace reads the clock later still."""
_SLACKS = (1, 10, 100)
"""On a busy machine that takes longer."""
_ROUNDING_NS = 2_000
_MAX_PAIRS = 1 << 16
_SEARCH_NS = 10 * MARK_ERROR_NS


class Key(NamedTuple):
    what: str
    """`fork`, `exec`, `exit` or `mark`."""
    name: str
    tid: Id


SyncPoints: TypeAlias = Mapping[Key, Array]
"""In order of time, a row for each occurrence: the earliest and the latest that it can have happened."""


class Match(NamedTuple):
    offset_ns: int
    error_ns: int
    key: Key
    """One of those that agree."""


def match(ours: SyncPoints, theirs: SyncPoints) -> Match | None:
    """The offset that clearly more occurrences agree on than on any other.

    What both hold equally often is paired in order. Failing that, any occurrence may be any of the other's.
    """
    shared = sorted(ours.keys() & theirs.keys(), key=lambda key: (len(ours[key]) * len(theirs[key]), str(key)))
    even = [key for key in shared if len(ours[key]) == len(theirs[key])]
    single = [key for key in even if len(ours[key]) == 1]
    sizes = np.cumsum([len(ours[key]) * len(theirs[key]) for key in shared])
    rarest = shared[: sizes.searchsorted(_MAX_PAIRS, "right")]
    for keys, in_order in (single, True), (even, True), (rarest, False):
        if keys and (found := _vote(keys, [_offsets(ours[key], theirs[key], in_order) for key in keys], in_order)):
            return found
    return None


def _offsets(ours: Array, theirs: Array, in_order: bool) -> Array:
    """For each pair, the least and the greatest offset at which they are one moment."""
    offsets: Array = theirs - ours[:, ::-1] if in_order else (theirs - ours[:, None, ::-1]).reshape(-1, 2)
    return offsets


def _vote(keys: list[Key], offsets: list[Array], needs_majority: bool) -> Match | None:
    owner = np.repeat(np.arange(len(keys)), list(map(len, offsets)))
    error = np.take([MARK_ERROR_NS if key.what == "mark" else _ROUNDING_NS for key in keys], owner)
    least, greatest = np.concatenate(offsets).T
    for slack in _SLACKS:
        low, high = least - slack * error, greatest + slack * error
        agree = _most_overlapping(low, high)
        rivals = (~agree).sum() if needs_majority else 2 * _most_overlapping(low[~agree], high[~agree]).sum()
        if agree.sum() > rivals:
            first, last = int(low[agree].max()), int(high[agree].min())
            # Marks that scatter leave a narrow range in common, which makes the result no surer than one of them.
            error_ns = max((last - first + 1) // 2, slack * int(error[agree].min()))
            return Match((first + last) // 2, error_ns, keys[owner[agree.argmax()]])
    return None


def _most_overlapping(low: Array, high: Array) -> Array:
    """A mask of the most intervals that have a point in common."""
    starts = np.sort(low)
    depth = np.arange(len(low)) - np.sort(high).searchsorted(starts)
    point = starts[depth.argmax()] if len(low) else 0
    return np.asarray((low <= point) & (point <= high))


def narrow(found: Match, threads: Iterable[tuple[Array, Array]]) -> Match:
    """A closer offset from a program's own trace to its system calls: no thread reads the clock while in a call.

    Each thread has the times that it wrote, in order, and a row of start and end for each of its calls.
    """
    parts = [np.zeros((0, 2), np.int64)]
    for times, calls in threads:
        calls = calls - found.offset_ns
        firsts, stops = times.searchsorted(np.add(calls, [-_SEARCH_NS, _SEARCH_NS])).T
        few = np.cumsum(stops - firsts) <= _MAX_PAIRS
        counts = (stops - firsts)[few]
        parts.append(calls[few].repeat(counts, axis=0) - times[ranges(firsts[few], counts), None])
    # Each row is a range of corrections that would put a time inside a call. The true one lies in a gap between them.
    ruled_out = np.concatenate(parts)
    starts, ends = ruled_out[ruled_out[:, 0].argsort()].T
    low, high = np.maximum.accumulate(ends)[:-1], starts[1:]
    distance = np.maximum(low, -high)
    gaps = np.flatnonzero((low <= high) & (distance <= _SEARCH_NS))
    if not len(gaps):
        return found
    gap = gaps[distance[gaps].argmin()]
    error_ns = int(high[gap] - low[gap]) // 2 + _ROUNDING_NS
    closer = Match(found.offset_ns + int(low[gap] + high[gap]) // 2, error_ns, found.key)
    return closer if error_ns < found.error_ns else found
