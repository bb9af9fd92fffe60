"""Exact statistics of durations by group, in flat memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, is_constant, unique
from ...core.columns import bounds
from ...core.model import Array
from .ranking import Ranking

PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
STATISTICS = ("group", "count", "total", "self", "mean", *PERCENTILES, "total_wraps", "self_wraps")
"""A sum is its column plus 2**64 times its `_wraps`: a few unfinished spans on an epoch clock overflow int64."""

GROUP_BITS = 18
_DURATION_BITS = 63 - GROUP_BITS
_LONG = (1 << _DURATION_BITS) - 1  # 9.7 hours


class Measures(NamedTuple):
    group: Array
    """Small integers, such as string ids."""
    duration: Array
    inside: Array
    """The part of the duration that counts towards the total."""
    own: Array


def add_at(sums: Array, groups: Array, amounts: Array) -> None:
    """`np.add.at`, which is slow for mixed types and for constants."""
    if not is_constant(amounts):
        np.add.at(sums, groups, amounts.astype(sums.dtype, copy=False))
    elif is_constant(groups):
        sums[groups[0]] += amounts[0] * len(groups)
    else:
        np.add.at(sums, groups, sums.dtype.type(amounts[0]))


def tally(batches: Callable[[], Iterable[Measures]], folder: Path) -> Iterator[Columns]:
    """Tables of `STATISTICS`. Each takes one pass over the batches; only a flood of groups needs more than one."""
    slots = np.zeros(0, np.int32)  # by group: 0 for one not yet met, -1 for one that is done
    while True:
        current = _Pass(slots, folder)
        for measures in batches():
            current.add(measures)
        slots, deferred, tables = current.slots, current.deferred, [current.finish()] if current.groups else []
        del current
        while tables:
            yield tables.pop()
        if not deferred:
            return
        slots[slots > 0] = -1


class _Pass:
    def __init__(self, slots: Array, folder: Path) -> None:
        self.slots = slots
        self.groups: list[Array] = []
        self.deferred = False
        self._used = 1
        self._sums = np.zeros((4, 1), np.int64)  # count; time inside, own time, time outside
        self._rough_sums: Array | None = None
        self._bound = 0
        self._ranking = Ranking(folder)
        self._long: list[Array] = []

    def add(self, measures: Measures) -> None:
        if not len(measures.group):
            return
        slot = self._slots_of(measures.group)
        if slot.min() <= 0:
            rows = np.flatnonzero(slot > 0)
            if not len(rows):
                return
            slot, measures = slot[rows], Measures(*(values[rows] for values in measures))
        longest = bounds(measures.duration)[1]
        self._bound += longest * len(slot)
        if self._bound >= 1 << 63 and self._rough_sums is None:
            self._rough_sums = self._sums[1:].astype(np.float64)
        counts = np.bincount(slot)
        self._sums[0, : len(counts)] += counts
        outside = [] if measures.inside is measures.duration else [measures.duration - measures.inside]
        for place, values in enumerate((measures.inside, measures.own, *outside)):
            np.add.at(self._sums[place + 1], slot, np.ascontiguousarray(values))
            if self._rough_sums is not None:
                self._rough_sums[place, : len(counts)] += np.bincount(slot, values)
        duration = measures.duration
        if longest >= _LONG:
            self._long.append(np.stack([slot, duration])[:, duration >= _LONG])
            duration = np.minimum(duration, _LONG)
        slot <<= _DURATION_BITS
        slot |= duration
        self._ranking.add(slot)

    def _slots_of(self, group: Array) -> Array:
        needed = bounds(group)[1] + 1
        if needed > len(self.slots):
            self.slots = np.concatenate([self.slots, np.zeros(needed + needed // 4 - len(self.slots), np.int32)])
        slot = self.slots.take(group)
        if self._used == 1 << GROUP_BITS:
            self.deferred |= not slot.all()
        elif not slot.all():
            new = group[:1] if is_constant(group) else unique(group[slot == 0])
            room = (1 << GROUP_BITS) - self._used
            self.deferred |= len(new) > room
            new = new[:room]
            self.slots[new] = np.arange(self._used, self._used + len(new))
            self._used += len(new)
            self.groups.append(new)
            if self._used > self._sums.shape[1]:
                self._grow()
            slot = self.slots.take(group)
        return slot.astype(np.int64)

    def _grow(self) -> None:
        more = ((0, 0), (0, min(4 * self._used, 1 << GROUP_BITS) - self._sums.shape[1]))
        self._sums = np.pad(self._sums, more)
        if self._rough_sums is not None:
            self._rough_sums = np.pad(self._rough_sums, more)

    def finish(self) -> Columns:
        count, sums = self._sums[0, 1 : self._used], self._sums[1:, 1 : self._used]
        stops = np.cumsum(count)
        # Nearest rank: the least duration that at least this percentage do not exceed.
        ranks = np.stack([stops - count + np.maximum(-(-count * p // 100), 1) - 1 for p in PERCENTILES.values()], 1)
        durations = (self._ranking.select(ranks.ravel()) & _LONG).reshape(ranks.shape)
        if self._long:
            slots, long = np.concatenate(self._long, axis=1)
            order = np.lexsort((long, slots))
            groups, which = np.nonzero(durations == _LONG)
            from_top = stops[groups] - ranks[groups, which]
            durations[groups, which] = long[order][np.searchsorted(slots[order], groups + 1, "right") - from_top]
        table = {"group": np.concatenate(self.groups), "count": count, "total": sums[0], "self": sums[1]}
        table |= dict(zip(PERCENTILES, durations.T, strict=True))
        wraps = np.zeros_like(sums)
        if self._rough_sums is not None:
            wraps = np.rint((self._rough_sums[:, 1 : self._used] - sums) / 2.0**64).astype(np.int64)
        table["total_wraps"], table["self_wraps"] = wraps[:2]
        sums = sums if self._rough_sums is None else sums.astype(object) + (wraps.astype(object) << 64)
        exact = sums[0] + sums[2]  # the mean, like the percentiles, is of whole durations
        table["mean"] = (exact // count + (exact % count * 2 >= count)).astype(np.int64)
        return table
