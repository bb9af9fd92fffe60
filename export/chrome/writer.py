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
from ...core.arrays import run_starts
from ...core.model import FrameKind, Kind
from ...index.reading.store import Events
from ...parsers.chrome.legend import NAME, Legend
from ..contents import Frames, counters_at_start
from .events import EventWriter
from .ids import StandIns, id_keys, occupants

_encode = msgspec.json.Encoder().encode


def write_chrome(write: Callable[[bytes], object], profile: Profile, scope: Scope, jobs: int | None = None) -> int:
    """Returns how many spans, instants, counter points and samples are in scope."""
    index, frames = profile.index, Frames(profile)
    carried = counters_at_start(index, scope)
    used = set(id_keys(carried).tolist()) if len(carried) else set()
    count, has_unfinished = 0, False
    for events in select(index, scope, Kind):
        taken = id_keys(events)
        used.update(np.unique(taken[run_starts(taken)]).tolist())
        if events.kind not in (Kind.FLOW, Kind.ACTIVITY):
            count += len(events)
        has_unfinished |= events.kind is Kind.SPAN and bool(events["unfinished"].any())
        if events.kind is Kind.ACTIVITY:
            used.update(filter(None, np.unique(occupants(events)).tolist()))
        if events.kind is Kind.SAMPLE:
            frames.add(events["key"])
    stand_ins = StandIns(index, sorted(used, key=abs), scope.has_range or bool(scope.where))
    low, high = np.clip(scope.limits(index), index.header.start_ns, index.header.end_ns).tolist()
    legend = Legend(
        stand_ins.legend,
        index.header.end_ns if has_unfinished else None,
        bool(frames),
        list(stand_ins.members.items()),
        (low, high) if scope.has_range else index.header.cut_range,
        index.header.weight_units,
        *clock_of(index),
        sorted(stand_ins.idle_threads),
        index.header.main_event,
        notes=notes_in(index, scope),
    )
    if frames:
        frames.of(np.zeros(0, np.int64))  # the paths are merged here, once, before any workers are forked

    # Each event brings the comma before it, so one always comes first.
    pid, tid = next(iter(stand_ins.ids.values()), (0, None))
    first = {"ph": "M", "name": NAME, "pid": pid, "tid": pid if tid is None else tid, "ts": 0, "args": legend}
    write(b'{"traceEvents":[\n' + b",\n".join(map(_encode, [first, *stand_ins.metadata])))
    writer = EventWriter(index, stand_ins, frames, (low, high))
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
    write(b"\n],\n")
    if frames:
        write(b'"stackFrames":{\n')
        lines, separator = _frame_lines(frames), b""
        while batch := list(islice(lines, 4096)):
            write(separator + b",\n".join(batch))
            separator = b",\n"
        write(b"\n},\n")
    write(b'"displayTimeUnit":"ns"}\n')
    return count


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
