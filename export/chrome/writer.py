"""Chrome Trace Event JSON: an event a line, in order of time, parents first."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from ...analysis.events.listing import list_for_export
from ...analysis.events.rendering import render_listing
from ...analysis.marks.notes import notes_in
from ...analysis.profiles.profile import Profile
from ...analysis.scope.selection import Scope, select
from ...analysis.sources import clock_of
from ...analysis.timeline.waits import logs_every_call
from ...core.arrays import run_starts
from ...core.model import FrameKind, Kind, Problem
from ...index.reading.store import BlockEvents, Events
from ...parsers.chrome.legend import NAME, Legend
from ..contents import Frames, counters_at_start
from .events import EventWriter, limits_of
from .flows import Flows
from .ids import StandIns, id_keys, occupants, thread_of_key
from .profiles import profile_lines

_EXACT_NS = 1000 << 42
"""51 days. Below it, a double of microseconds rounds to the right nanosecond."""
_encode = msgspec.json.Encoder().encode


class _Survey:
    """What the legend has to say of the events, found before any is written."""

    def __init__(self, profile: Profile, scope: Scope, carried: Events) -> None:
        index = profile.index
        self.frames, self.count, self.flow_points, self.has_unfinished = Frames(profile), 0, 0, False
        self.id_keys = set(id_keys(carried).tolist()) if len(carried) else set()
        self._first_ns, self._last_ns = limits_of(index, scope)
        for events in select(index, scope, Kind):
            self._add(events)

    def _add(self, events: BlockEvents) -> None:
        taken = id_keys(events)
        self.id_keys.update(np.unique(taken[run_starts(taken)]).tolist())
        if events.kind is Kind.ACTIVITY:
            self.id_keys.update(filter(None, np.unique(occupants(events)).tolist()))
            return
        self._first_ns = min(self._first_ns, int(events["start"].min()))
        self.count += len(events) * (events.kind is not Kind.FLOW)
        self.flow_points += len(events) * (events.kind is Kind.FLOW)
        self.has_unfinished |= events.kind is Kind.SPAN and bool(events["unfinished"].any())
        if events.kind is Kind.SAMPLE:
            self.frames.add(events["key"])

    @property
    def base_ns(self) -> int:
        """Perfetto reads times as doubles and drops negative ones. Where that would hurt, a second before them all."""
        return 0 if self._first_ns >= 0 and self._last_ns < _EXACT_NS else self._first_ns // 10**9 * 10**9


def write_chrome(write: Callable[[bytes], object], profile: Profile, scope: Scope, jobs: int | None = None) -> int:
    """Returns how many spans, instants, counter points and samples are in scope."""
    index, header, is_part = profile.index, profile.index.header, scope.has_range or bool(scope.where)
    survey = _Survey(profile, scope, carried := counters_at_start(index, scope))
    frames, stand_ins = survey.frames, StandIns(index, sorted(survey.id_keys, key=abs), is_part)
    is_whole, (clock, anchors) = not is_part and scope.tracks is None and survey.count > 0, clock_of(index)
    range_ns, surroundings = limits_of(index, scope) if scope.has_range else header.cut_range, None
    if range_ns:
        from .surroundings import surroundings_of

        surroundings = surroundings_of(index, {thread_of_key(index, key) for key in survey.id_keys}, *range_ns)
    legend = Legend(
        stand_ins=stand_ins.legend,
        start_ns=header.start_ns if is_whole else None,
        end_ns=header.end_ns if is_whole or survey.has_unfinished else None,
        named_samples=bool(frames),
        base_ns=survey.base_ns,
        has_carriers=survey.flow_points > 0,
        members=list(stand_ins.members.items()),
        range_ns=range_ns,
        weight_units=header.weight_units,
        clock=clock,
        anchors=anchors,
        idle_threads=sorted(stand_ins.idle_threads),
        main_event=header.main_event,
        has_every_call=not scope.where and logs_every_call(index),
        problems=[Problem(each.kind, each.message) for each in header.problems if each.kind == "no_durations"],
        surroundings=surroundings,
        notes=notes_in(index, scope),
    )
    if frames:
        frames.of(np.zeros(0, np.int64))  # the paths are merged here, once, before any workers are forked

    # Each event brings the comma before it, so one always comes first.
    pid, tid = next(iter(stand_ins.ids.values()), (0, None))
    first = {"ph": "M", "name": NAME, "pid": pid, "tid": pid if tid is None else tid, "ts": 0, "args": legend}
    write(b'{"traceEvents":[\n' + b",\n".join(map(_encode, [first, *stand_ins.metadata])))
    writer = EventWriter(index, stand_ins, frames, Flows(index, scope, survey.flow_points), scope, legend.base_ns)
    listing = list_for_export(index, scope)

    def early_lines(activities: bool, events: Events) -> Iterator[bytes]:
        return writer.lines(events.where((events["kind"] == Kind.ACTIVITY) == activities))

    # Qt Creator counts time from the first event, and needs each counter's points in order. So the spans that start
    # before the range come first, then what is moved to its start.
    early = listing.count_below(scope.start_ns) if scope.start_ns is not None and len(listing) else 0
    for activities in (False, True):
        render_listing(listing, partial(early_lines, activities), write, stop=early, jobs=jobs)
    for text in writer.lines(carried, at_ns=scope.start_ns) if len(carried) else ():
        write(text)
    render_listing(listing, writer.lines, write, first=early, jobs=jobs)
    for text in profile_lines(profile, scope, stand_ins, frames, legend.base_ns) if frames else ():
        write(text)
    write(b"\n],\n")
    if frames:
        write(b'"stackFrames":{\n')
        lines, separator = _frame_lines(frames), b""
        while batch := list(islice(lines, 4096)):
            write(separator + b",\n".join(batch))
            separator = b",\n"
        write(b"\n},\n")
    write(b'"displayTimeUnit":"ns"}\n')
    return survey.count


def _frame_lines(frames: Frames) -> Iterator[bytes]:
    @cache
    def members(function: int) -> bytes:
        name, module, kind, line = frames.function(function)
        fields: dict[str, Any] = {"name": name, "category": module, "kind": FrameKind(kind).name}
        place = {"line": line & 0xFFFFFFFF, "column": line >> 32}
        return _encode(fields | {key: value for key, value in place.items() if value})[1:-1]

    return (
        b'"%d":{%b,"parent":"%d"}' % (id, members(function), parent)
        if parent
        else b'"%d":{%b}' % (id, members(function))
        for id, parent, function in frames
    )
