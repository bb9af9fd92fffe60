"""Chrome Trace Event JSON: an event a line, in order of time, parents first."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from ..analysis.listing import list_for_export
from ..analysis.profiles.profile import Profile
from ..analysis.rendering import render_listing
from ..analysis.scope import Scope, select
from ..parsers.arrays import run_starts
from ..parsers.chrome.legend import OPENING, Legend
from ..parsers.model import FrameKind, Kind
from .chrome_events import EventWriter
from .contents import Frames, counters_at_start
from .stand_ins import StandIns, seats

_encode = msgspec.json.Encoder().encode


def write_chrome(write: Callable[[bytes], object], profile: Profile, scope: Scope, jobs: int | None = None) -> int:
    """Returns how many spans, instants, counter points and samples are in scope."""
    index, frames = profile.index, Frames(profile)
    carried = counters_at_start(index, scope)
    used = set(seats(carried).tolist()) if len(carried) else set()
    count, has_unfinished = 0, False
    for events in select(index, scope, Kind):
        taken = seats(events)
        used.update(np.unique(taken[run_starts(taken)]).tolist())
        count += len(events) * (events.kind not in (Kind.FLOW, Kind.ACTIVITY))
        has_unfinished |= events.kind is Kind.SPAN and bool(events["unfinished"].any())
        if events.kind is Kind.SAMPLE:
            frames.add(events["key"])
    stand_ins = StandIns(index, sorted(used, key=abs))
    legend = Legend(stand_ins.legend, index.header.end_ns if has_unfinished else None, bool(frames))
    if frames:
        frames.of(np.zeros(0, np.int64))  # the paths are merged here, once, before any workers are forked

    # Each event brings the comma before it, so one always comes first.
    pid, tid = next(iter(stand_ins.ids.values()), (0, None))
    first = {"pid": pid, "tid": pid if tid is None else tid, "ts": 0, "args": legend}
    write(b'{"traceEvents":[\n' + b",\n".join([OPENING + _encode(first)[1:], *map(_encode, stand_ins.metadata)]))
    writer = EventWriter(index, stand_ins, frames)
    listing = list_for_export(index, scope)
    # Qt Creator counts time from the first event, and needs each counter's points in order.
    early = listing.count_below(scope.start_ns) if len(carried) and len(listing) and scope.start_ns is not None else 0
    render_listing(listing, writer.lines, write, stop=early, jobs=jobs)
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
        return _encode(fields | {"line": line} if line else fields)[1:-1]

    return (
        b'"%d":{%b,"parent":"%d"}' % (id, members(function), parent)
        if parent
        else b'"%d":{%b}' % (id, members(function))
        for id, parent, function in frames
    )
