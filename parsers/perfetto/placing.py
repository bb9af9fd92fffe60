"""The start of the second round: a chunk's packets get their times, and what the whole trace has told is at hand."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import groups, ranges, run_lengths, run_numbers, run_starts, totals_before, unique
from ...core.model import Array, Problem
from ..contract import Sink
from ..protobuf.lockstep import Messages, Strings, Wire
from .chunks import Chunk
from .clocks import TRACE_CLOCK, Clocks
from .interned import Entries, Lookups
from .sequences import NO_CLOCK, SKIPPED
from .stream import Stream
from .threads import Threads
from .tracks import Tracks

BAD_CLOCK = Problem("bad_clock", "An event with no time, or on a clock that nothing ties to the trace's, was skipped.")


class Known(NamedTuple):
    stream: Stream
    clocks: Clocks
    threads: Threads
    tracks: Tracks
    entries: Entries
    lookups: Lookups
    categories: dict[tuple[int, ...], int]
    """The string id of each two that this process has joined."""


class Reliance(NamedTuple):
    """What a chunk's events took from `Known`, which later packets could contradict."""

    uuids: list[Array]
    times: list[tuple[int, Array]]
    """A clock, and the first and last time on it."""


def added_up(value: Array, series: Array, bases: Array, sums: Array) -> Array:
    """Each term's value, or its running total if its series is in one of these `sums`, which start from `bases`."""
    starts = run_starts(series)
    lengths, sum_of = run_lengths(starts, len(series)), sums.take(series.take(starts))
    is_summed = sum_of >= 0
    if not is_summed.any():
        return value.copy()
    # One running total serves all terms. Each run of one series is then moved to where its own sum had got to.
    alone = (~is_summed).nonzero()[0]
    alone = ranges(starts.take(alone), lengths.take(alone))
    totals = value.copy()
    totals[alone] = 0
    totals.cumsum(out=totals)
    ends = totals.take(starts + lengths - 1)
    order = np.argsort(sum_of, kind="stable")
    steps, sum_of = np.diff(ends, prepend=0).take(order), sum_of.take(order)
    firsts = run_starts(sum_of)
    ends[order] -= bases.take(sum_of) + steps + totals_before(steps, firsts, run_numbers(firsts, len(order)))
    totals -= ends.repeat(lengths)
    totals[alone] = value.take(alone)
    return totals


class Placed:
    """Its columns have a row for each of the chunk's `times`."""

    def __init__(self, chunk: Chunk, known: Known, out: Sink) -> None:
        self.chunk, self.known, self.out = chunk, known, out
        self.reliance = Reliance([], [])
        self.states = chunk.get("states")
        times, bases = chunk.get("times"), chunk.get("time_bases")
        self._series, self._segments = times["series"], chunk.get("time_series")["segment"]
        self.locator = times["position"] + chunk.locator
        self.time = added_up(times["value"], self._series, bases["base"], bases["sum"])
        self.time *= bases["unit_ns"].take(self._series)
        self.time += bases["shift_ns"].take(self._series)
        self._clocks = clocks = bases["clock"].copy()
        others = unique(clocks[(clocks > TRACE_CLOCK) & (clocks != known.clocks.own)])
        if (clocks == known.clocks.own).any():
            self.convert(known.clocks.own, self.time[:1])
        if len(others):
            places = np.where(np.isin(clocks, others), others.searchsorted(clocks), len(others))
            for place, rows in groups(places.take(self._series)):
                if place < len(others):
                    if (time := self.convert(int(others[place]), self.time.take(rows))) is None:
                        clocks[places == place] = NO_CLOCK
                    else:
                        self.time[rows] = time

    def convert(self, clock: int, time: Array) -> Array | None:
        if len(time):
            self.reliance.times.append((clock, np.array([time.min(), time.max()])))
        return self.known.clocks.convert(clock, time)

    def look_up(self, uuids: Array) -> tuple[Array, Array, Array]:
        self.reliance.uuids.append(uuids)
        return self.known.tracks.look_up(uuids)

    def state(self, key: str, at: Array) -> Array:
        """A column of `states`, for some rows."""
        return self.states[key].take(self._segments.take(self._series.take(at)))

    def has_time(self, at: Array) -> Array:
        has_time: Array = (self._clocks >= 0).take(self._series.take(at))
        return has_time

    def usable(self, at: Array) -> Array:
        """Which of these rows have their state and a time. Ask once, for those that lack a time are counted."""
        if not (usable := self.has_time(at)).all():
            lacks_time = self._clocks.take(self._series.take(at)) == NO_CLOCK
            self.out.located_problem(BAD_CLOCK, self.locator.take(at[lacks_time]))
        return usable

    def strings(self, row: Array, start: Array, stop: Array) -> tuple[Strings, int]:
        """Parts of the chunk, read again; and the locator of the start of their wire."""
        first, last = (int(start.min()), int(stop.max())) if len(row) else (0, 0)
        locator = self.chunk.locator + first
        return Strings(
            Wire(self.known.stream.read(locator, locator + last - first)), row, start - first, stop - first
        ), locator

    def payloads(self, number: int, timed: bool = True) -> Messages | None:
        """The usable packets of one kind, if there are any. Each one's `parent` is its row."""
        if table := self.chunk.get(f"payloads {number}"):
            at = table["at"]
            kept = self.usable(at) if timed else self._clocks.take(self._series.take(at)) != SKIPPED
            if kept.any():
                return self.strings(at[kept], table["start"][kept], table["stop"][kept])[0].messages()
        return None
