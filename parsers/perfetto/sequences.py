"""Between the rounds: following each writer's state through the chunks, in the order of the file.

It adds three tables to a chunk: `states` has a row for each segment, and `time_bases` and `counter_bases` one for each
series. The terms of series with the same `sum` add up, from its `base`. Those with a `sum` of -1 stand alone.
Where packets were lost after a known time, it adds `losses` too.
"""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import Columns
from ...core.model import Problem
from ..contract import Sink
from ..protobuf.message import Message
from .chunks import Chunk
from .clocks import MONOTONIC, TRACE_CLOCK, Clocks, Snapshot, clock_key, wrapped
from .schema import Descriptor, Event, Packet
from .stream import Stream

LOST_PACKETS = Problem("lost_packets", "A writer's packets were lost while recording; use a larger buffer.")
LOST_STATE = Problem(
    "lost_packets", "Packets were skipped because the ones that they build on were lost, as when a ring buffer wraps."
)

DEFAULT_CLOCK, NO_CLOCK, PLAIN_US, DELTA_US, SKIPPED = 0, -1, -2, -3, -4
"""In place of a clock: the sequence's; no time at all; old writers' microseconds; a packet that lacks its state."""

_EVENT_DEFAULTS, _SAMPLE_DEFAULTS, _TIMEBASE, _COUNTER, _TRACEPOINT, _TIMEBASE_NAME = 11, 12, 1, 4, 3, 10
_COUNTERS = {2: "page-faults", 4: "context-switches", 10: "cycles", 11: "instructions", 13: "cache-misses"}
"""Samples by a timer are just `samples`, whichever profiler took them."""

_Bases = dict[int, tuple[Any, ...]]
"""By the row of a series."""


class Counted(IntEnum):
    """What a counter's term belongs to. Its `which` is a uuid, or a place among the sequence's defaults."""

    TRACK = 0
    DEFAULT_TRACK = 1
    EXTRA = 2
    EXTRA_DOUBLE = 3
    NOTHING = 4
    CPU_US = 5
    CPU_DELTA_US = 6


class Segment(msgspec.Struct, array_like=True, gc=False):
    """What its first packet does to the state."""

    sequence: int
    position: int
    clears: bool
    drops: bool
    defaults: bytes | None = None
    snapshot: Snapshot | None = None
    thread: bytes | None = None


class _Defaults(NamedTuple):
    clock: int
    tracks: dict[int, list[int]]
    """By `Counted`."""
    sampled: str


@lru_cache(maxsize=1 << 10)
def _defaults(data: bytes) -> _Defaults:
    defaults = Message(data)
    events, timebase = defaults.child(_EVENT_DEFAULTS), defaults.child(_SAMPLE_DEFAULTS).child(_TIMEBASE)
    tracks: dict[int, list[int]] = {
        Counted.DEFAULT_TRACK: [events.number(Event.TRACK)],
        Counted.EXTRA: events.numbers(Event.EXTRA_TRACKS),
        Counted.EXTRA_DOUBLE: events.numbers(Event.EXTRA_DOUBLE_TRACKS),
    }
    sampled = (
        timebase.text(_TIMEBASE_NAME) or _COUNTERS.get(timebase.number(_COUNTER)) or timebase.child(_TRACEPOINT).text(1)
    )
    return _Defaults(defaults.number(Packet.CLOCK) & 0xFFFFFFFF, tracks, sampled or "samples")


_thread = lru_cache(maxsize=1 << 10)(Message)


class _Scale(NamedTuple):
    """How a running sum becomes a time on a clock."""

    clock: int
    unit_ns: int
    shift_ns: int = 0


@dataclass(slots=True)
class _State:
    generation: int
    is_valid: bool = False
    defaults: _Defaults = field(default_factory=lambda: _defaults(b""))
    thread: tuple[int, int, int] = (False, 0, 0)
    """Whether it is known, and its pid and tid."""
    scales: dict[int, _Scale] = field(default_factory=lambda: {DELTA_US: _Scale(MONOTONIC, 1000)})
    """Of the incremental clocks."""
    times: dict[int, int] = field(default_factory=lambda: {DELTA_US: 0})
    counts: dict[int | None, float] = field(default_factory=dict)
    """By uuid; None is the thread's CPU clock."""

    def last_time(self, sequence: int) -> tuple[int, int] | None:
        """The clock and the time of its last packet, if its packets tell their times by adding up."""
        clock = clock_key(sequence, self.defaults.clock)
        if not (self.is_valid and (scale := self.scales.get(clock))):
            return None
        return scale.clock, wrapped(self.times[clock] * scale.unit_ns + scale.shift_ns)


class Sequences:
    def __init__(self, clocks: Clocks, stream: Stream, out: Sink) -> None:
        self._clocks, self._stream, self._out = clocks, stream, out
        self._states: dict[int, _State] = {}
        self.clears = array("q")
        """The sequence and the locator of each. A generation goes by that locator, or before any by `~sequence`."""

    def follow(self, chunk: Chunk) -> Columns:
        """Returns the `states`."""
        times, counters = _rows_by_segment(chunk.get("time_series")), _rows_by_segment(chunk.get("counter_series"))
        states, sampled, losses = [], [], list[tuple[int, ...]]()
        time_bases: _Bases = {}
        counter_bases: _Bases = {}
        for number, segment in enumerate(chunk.get_packed("segments", Segment)):
            state = self._enter(segment, chunk.locator + segment.position, losses)
            states.append((state.generation, state.defaults.tracks[Counted.DEFAULT_TRACK][0], *state.thread))
            sampled.append(state.defaults.sampled)
            time_bases |= self._time_bases(state, segment.sequence, times[number], chunk.locator)
            counter_bases |= _counter_bases(state, counters[number])
        table = _table(states, "generation", "track", "has_thread", "pid", "tid")
        chunk.put(self._out, "states", table | {"sampled": self._out.strings(sampled)})
        chunk.put(self._out, "losses", _table(losses, "locator", "track", "clock", "ns"))
        rows = [time_bases[row] for row in range(len(time_bases))]
        chunk.put(self._out, "time_bases", _table(rows, "sum", "base", "clock", "unit_ns", "shift_ns"))
        counted = [counter_bases[row] for row in range(len(counter_bases))]
        bases = _table([row[:3] for row in counted], "counted", "track", "sum")
        chunk.put(self._out, "counter_bases", bases | {"base": np.array([row[3] for row in counted])})
        return table

    def _enter(self, segment: Segment, locator: int, losses: list[tuple[int, ...]]) -> _State:
        if state := self._states.get(segment.sequence):  # a first packet always says that some were dropped
            if segment.drops:
                if time := state.last_time(segment.sequence):
                    losses.append((locator, state.defaults.tracks[Counted.DEFAULT_TRACK][0], *time))
                else:
                    self._out.problem(LOST_PACKETS, self._stream.offset(locator))
                state.is_valid = False
        else:
            state = self._states[segment.sequence] = _State(~(segment.sequence & 0xFFFFFFFF))
        if segment.clears:
            state.generation, state.is_valid, state.defaults, state.counts = locator, True, _defaults(b""), {}
            self.clears.extend((segment.sequence, locator))
        if segment.defaults is not None:
            state.defaults = _defaults(segment.defaults)
        if segment.snapshot is not None:
            self._restart_clocks(state, segment.snapshot)
        if segment.thread is not None:
            thread = _thread(segment.thread)
            state.thread = True, thread.number(Descriptor.PID), thread.number(Descriptor.TID)
            state.times[DELTA_US] = thread.number(Descriptor.REFERENCE_US, state.times[DELTA_US])
            if thread.has(Descriptor.REFERENCE_CPU_US):
                state.counts[None] = thread.number(Descriptor.REFERENCE_CPU_US)
        return state

    def _restart_clocks(self, state: _State, snapshot: Snapshot) -> None:
        self._clocks.add(snapshot)
        readings = snapshot.readings
        partners = [each for each in readings if not each.is_incremental]
        partner = min(partners, key=lambda each: (each.clock != self._clocks.own, each.clock >> 32), default=None)
        for each in readings:
            if each.is_incremental:
                other = partner or each
                state.times[each.clock] = each.value
                state.scales[each.clock] = _Scale(other.clock, each.unit_ns, wrapped(other.ns - each.ns))

    def _time_bases(self, state: _State, sequence: int, rows: list[Any], locator: int) -> _Bases:
        bases: _Bases = {}
        sums: dict[int, tuple[int, int]] = {}
        for row, clock, needs_state, total, count, position in rows:
            clock = clock_key(sequence, clock or state.defaults.clock)
            if needs_state and not state.is_valid:
                self._out.problem(LOST_STATE, self._stream.offset(locator + position), count)
                bases[row] = (-1, 0, *_Scale(SKIPPED, 1))
            elif clock in state.scales:
                bases[row] = (*sums.setdefault(clock, (row, state.times[clock])), *state.scales[clock])
                state.times[clock] = wrapped(state.times[clock] + total)
            elif clock == PLAIN_US:
                bases[row] = (-1, 0, *_Scale(MONOTONIC, 1000))
            else:
                bases[row] = (-1, 0, *_Scale(clock or TRACE_CLOCK, self._clocks.units_ns.get(clock, 1)))
        return bases


def _counter_bases(state: _State, rows: list[Any]) -> _Bases:
    """Whether a track holds deltas may not be known yet, so all are added up."""
    bases: _Bases = {}
    sums: dict[int | None, tuple[int, float]] = {}
    for row, counted, which, total in rows:
        if (tracks := state.defaults.tracks.get(counted)) is not None:
            counted, which = (Counted.TRACK, tracks[which]) if which < len(tracks) else (Counted.NOTHING, 0)
        if counted in (Counted.TRACK, Counted.CPU_DELTA_US):
            key = which if counted == Counted.TRACK else None
            bases[row] = (counted, which, *sums.setdefault(key, (row, state.counts.get(key, 0.0))))
            state.counts[key] = state.counts.get(key, 0.0) + total
        else:
            bases[row] = counted, 0, -1, 0.0
    return bases


def _rows_by_segment(series: Columns) -> defaultdict[int, list[Any]]:
    """Each row is its number, and then its other columns."""
    rows = defaultdict(list)
    if series:
        segments = series.pop("segment").tolist()
        columns = (values.tolist() for values in series.values())
        for segment, row in zip(segments, zip(range(len(segments)), *columns, strict=True), strict=True):
            rows[segment].append(row)
    return rows


def _table(rows: list[Any], *names: str) -> Columns:
    return dict(zip(names, np.array(rows, np.int64).reshape(-1, len(names)).T, strict=True))
