"""What tracedive's own exports say beyond the format, in a metadata event that is the first of the events.

Viewers want 32-bit ids and one stack of spans on each thread. So text ids, a thread's further tracks, overlapping
spans, thread states and CPUs are written under stand-in ids, and the legend leads back from those.
"""

import json
import re
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec

from ...core.model import (
    CALLS_NOTE,
    CUT_NOTE,
    MAIN_EVENT_NOTE,
    MAX_TIME_NS,
    Anchor,
    Array,
    ClockId,
    Id,
    Problem,
    Role,
    Thread,
)
from ...core.numbering import integers
from ..contract import EventFields, Sink
from ..source import Source

NAME = "tracedive_legend"
SWITCH = ",switch"
"""Ends the category of a thread state that a switch ended."""
OCCUPANT = ",thread={}/{}"
"""Ends the category of what ran on a device: the pid and tid under which its thread is written."""
RUNNING = "cpu"
"""The `scope` of a sample that is `ON_CPU`. One with a CPU time has a `tdur`."""
CARRIER = "R"
"""The phase of an instant that is there only for a flow point to be attached to, in Perfetto."""

_OCCUPANT = re.compile(r",thread=(-?\d{1,10})/(-?\d{1,10})\Z")
_SIGNS = re.compile(rb'"(?:tracedive_legend|stand_ins|members)"')  # with sorted keys, the name comes after the args
_MAX_BYTES = 1 << 26
_Time = Annotated[int, msgspec.Meta(gt=-MAX_TIME_NS, lt=MAX_TIME_NS)]


class Place(NamedTuple):
    thread: Thread
    role: Role = Role.THREAD
    track: str = ""
    name: str = ""
    """The thread's or the process's own."""


class Life(NamedTuple):
    """A thread in the whole trace."""

    thread: tuple[Id, Id, int]
    """Its pid, its tid and its process's serial."""
    born_ns: _Time
    died_ns: _Time
    busy_ns: _Time
    script: str
    """What it ran, if it is an interpreter. The rest of its command line stays out of a cut."""


class Ending(NamedTuple):
    """A wait that reaches the end of a cut, and who ended it; or who had the CPU, if the thread was runnable."""

    waiter: int
    is_runnable: bool
    start_ns: _Time
    end_ns: _Time
    by: int | None
    time_ns: _Time
    how: str
    advice: str


class Surroundings(NamedTuple):
    """What the trace told of a cut's threads from outside its range. Endings name threads by their place in `lives`."""

    lives: list[Life]
    endings: list[Ending]


class Legend(msgspec.Struct, dict=True, omit_defaults=True):
    stand_ins: list[tuple[int, int | None, Place]] = []
    """The pid and tid in the file, and what they stand for."""
    start_ns: int | None = None
    end_ns: int | None = None
    """The ends of a whole trace. A cut has only an end, which is where its unfinished spans ran to."""
    named_samples: bool = False
    """Samples keep their event's name, `weight` and `count`, and frames their `kind`, `line` and `column`.

    V8 profiles only repeat them.
    """
    base_ns: _Time = 0
    """What was taken off each event's `ts`. The legend's own times are whole."""
    has_carriers: bool = False
    members: list[tuple[Thread, Thread]] = []
    """Threads, and their processes, where the pid alone does not tell."""
    range_ns: tuple[int, int] | None = None
    """What was cut out. Spans that cross its edges reach further."""
    weight_units: dict[str, str] = {}
    """By the name of a sample's event."""
    clock: ClockId | None = None
    anchors: tuple[Anchor, ...] = ()
    idle_threads: list[Thread] = []
    main_event: str = ""
    has_every_call: bool = False
    problems: list[Problem] = []
    """Those of the trace that change how its events are to be read."""
    surroundings: Surroundings | None = None
    notes: dict[str, Any] = {}
    """The user's, as `analysis/marks` keeps them."""

    @cached_property
    def places(self) -> dict[Thread, Place]:
        return {Thread(pid, tid): place for pid, tid, place in self.stand_ins}

    def place(self, written: Thread) -> Place:
        return self.places.get(written) or Place(written)

    def describe(self, out: Sink) -> None:
        named = [place for place in self.places.values() if place.name]
        for place, thread in zip(named, out.threads([place.thread for place in named]).tolist(), strict=True):
            out.describe(thread, name=place.name)
        for thread, process in self.members:
            out.describe(out.thread(thread), process=out.thread(process._replace(tid=None)))
        for thread in self.idle_threads:
            out.describe(out.thread(thread), idle=True)
        for event, unit in self.weight_units.items():
            out.weight_unit(event, unit)
        if self.main_event:
            out.note(MAIN_EVENT_NOTE, self.main_event)
        for problem in self.problems:
            out.problem(problem, None)
        if self.has_every_call:
            out.note(CALLS_NOTE, "all")
        if self.range_ns:
            out.note(CUT_NOTE, "{}..{}".format(*self.range_ns))
        for time in (self.start_ns, self.end_ns):
            if time is not None and abs(time) < MAX_TIME_NS:
                out.cover(time, time)

    def activity_fields(self, out: Sink, fields: EventFields, texts: list[str], places: Array) -> EventFields:
        """Add what the categories of thread states and devices' work say. Each event has the text at its place."""
        found = list(map(_OCCUPANT.search, texts))
        threads = [out.thread(self.place(Thread(int(ids[1]), int(ids[2]))).thread) if ids else 0 for ids in found]
        fields["category"] = out.strings([_OCCUPANT.sub("", text).removesuffix(SWITCH) for text in texts])[places]
        fields["key"] = integers([text.endswith(SWITCH) for text in texts])[places]
        fields["thread"] = integers(threads)[places]
        return fields


class _Event(msgspec.Struct):
    name: str
    args: Legend


def read_legend(source: Source, events_at: int) -> Legend:
    """An empty one for any other producer's file."""
    size = 1 << 12
    if not _SIGNS.search(source.read(events_at, events_at + size)):
        return Legend()
    while size <= _MAX_BYTES:
        text = source.read(events_at, events_at + size).decode(errors="replace").lstrip()
        try:
            event = msgspec.convert(json.JSONDecoder().raw_decode(text)[0], _Event)
            return event.args if event.name == NAME else Legend()
        except json.JSONDecodeError:  # it goes on
            size *= 4
        except (ValueError, RecursionError):
            break
    return Legend()
