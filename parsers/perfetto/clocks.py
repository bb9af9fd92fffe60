"""Snapshots of clocks, and the ways that they give from any clock to the trace's own."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.model import MAX_TIME_NS, Anchor, Array, ClockId
from ..contract import Sink
from ..protobuf.message import Message, signed

MONOTONIC, RAW, BOOT = 3, 5, 6
TRACE_CLOCK = 0

_NAMES = {1: ClockId.WALL, MONOTONIC: ClockId.MONOTONIC, RAW: ClockId.RAW, BOOT: ClockId.BOOT}
_PRIVATE = range(64, 128)
_CLOCKS, _PRIMARY = 1, 2
_ID, _TIMESTAMP, _IS_INCREMENTAL, _UNIT_NS = 1, 2, 3, 4
_MAX_CLOCKS = 32
"""In one snapshot."""


def clock_key(sequence: int, clock: int) -> int:
    """The same for all who mean the same clock."""
    return (1 << 32 | sequence & 0xFFFFFFFF) << 8 | clock if clock in _PRIVATE else clock


def wrapped(value: int) -> int:
    """As int64 would hold it."""
    return signed(value & (1 << 64) - 1)


class Reading(NamedTuple):
    clock: int
    value: int
    unit_ns: int
    is_incremental: bool

    @property
    def ns(self) -> int:
        return wrapped(self.value * self.unit_ns)


class Snapshot(NamedTuple):
    primary: int
    readings: list[Reading]

    @classmethod
    def parse(cls, sequence: int, data: bytes) -> "Snapshot":
        snapshot, readings = Message(data), []
        for clock in snapshot.children(_CLOCKS)[:_MAX_CLOCKS]:
            key = clock_key(sequence, clock.number(_ID) & 0xFFFFFFFF)
            is_incremental = bool(clock.number(_IS_INCREMENTAL)) and clock.number(_ID) in _PRIVATE
            readings.append(Reading(key, clock.number(_TIMESTAMP), clock.number(_UNIT_NS) or 1, is_incremental))
        return cls(snapshot.number(_PRIMARY) & 0xFFFFFFFF, readings)


class Clocks:
    def __init__(self) -> None:
        self.units_ns: dict[int, int] = {}
        self._primary = 0
        self._snapshots: defaultdict[int, defaultdict[int, list[tuple[int, int]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        """For each two clocks, what they read at the same moments."""
        self._has_snapshots = False

    @property
    def own(self) -> int:
        return self._primary or BOOT

    def add(self, snapshot: Snapshot) -> None:
        """An incremental clock starts anew at each snapshot, so it is left to the caller."""
        self._primary, self._has_snapshots = self._primary or snapshot.primary, True
        self.units_ns |= {each.clock: each.unit_ns for each in snapshot.readings}
        plain = [(each.clock, each.ns) for each in snapshot.readings if not each.is_incremental]
        for one, one_ns in plain:
            for other, other_ns in plain:
                if one != other:
                    self._snapshots[one][other].append((one_ns, other_ns))
        self.__dict__.pop("_steps", None)

    def convert(self, clock: int, ns: Array) -> Array | None:
        """None if no way leads from this clock. A file with no snapshots has only one."""
        while clock not in (TRACE_CLOCK, self.own) and self._has_snapshots:
            if clock not in self._steps:
                return None
            clock, times, shifts = self._steps[clock]
            ns = ns + shifts.take(times.searchsorted(ns, "right") - 1, mode="clip")
        return ns

    @cached_property
    def _steps(self) -> dict[int, tuple[int, Array, Array]]:
        """For each clock the next on the shortest way; and from which of its times on that is how far ahead."""
        steps, reached = {}, [self.own]
        for nearer in reached:
            for clock in self._snapshots.get(nearer, ()):
                if clock not in steps and clock != self.own:
                    pairs = np.array(sorted(self._snapshots[clock][nearer]))
                    steps[clock] = nearer, pairs[:, 0].copy(), pairs[:, 1] - pairs[:, 0]
                    reached.append(clock)
        return steps

    def describe(self, out: Sink, has_kernel: bool) -> None:
        """Some writers give a snapshot of zeros, which says nothing."""
        anchors = []
        for other, pairs in self._snapshots.get(self.own, {}).items():
            if other in _NAMES and (pair := next((p for p in pairs if min(p) > 0 and max(p) < MAX_TIME_NS), None)):
                anchors.append(Anchor(pair[0], _NAMES[other], pair[1]))
        if anchors or has_kernel:
            out.clock(_NAMES.get(self.own, ClockId.UNKNOWN), *anchors)
