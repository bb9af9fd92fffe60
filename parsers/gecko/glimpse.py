"""A first screen for a profile whose first megabytes hold no whole thread.

A thread's stacks and strings come after its events, perhaps by a gigabyte. So its first events are shown at their
true times, under names which say that the real ones are not read yet.
"""

import re
from dataclasses import replace

import numpy as np

from ...core.model import Array, FrameKind, Thread, Track
from ..contract import Sink, Work
from ..json.layout import Extent
from ..json.values import as_text, identifier
from ..source import Source
from .locations import LABELS
from .markers import emit_requests, read_markers
from .outline import Entry, Profile, Sheet
from .strings import Strings
from .tables import Table, nanoseconds

_READ_BYTES = 1 << 20
_OVERLAP_BYTES = 1 << 10
_THREADS = b'"threads"', re.compile(rb"\s*:\s*\[(?=\s*\{)")
_SAMPLES = b'"samples"', re.compile(rb"\s*:\s*\{")
_TIMES = b'"time', re.compile(rb'(?:Deltas)?"\s*:\s*\[')
_UNREAD_ID = "?"


class _UnreadStrings(Strings):
    """Each keeps a name of its own, since begins and ends pair by name."""

    def __len__(self) -> int:
        return 1 << 31

    def texts(self, indexes: Array) -> list[str]:
        return [f"(name {index} not read yet)" for index in indexes.tolist()]


class _CutEntry(Entry):
    def find(self, key: str) -> Extent | None:
        return self.members.get(key)

    @property
    def strings(self) -> Strings:
        return _UnreadStrings([])


def glimpse(top: Profile, source: Source, work: Work) -> bool:
    """Give the first events of the first thread that may have any. False if there is none."""
    if not (threads := _search(source, 0, *_THREADS)):
        return False
    out, sheet = work.out, _sheet_at(source, threads.stop - 1)
    profile = replace(top, sheet=sheet, members={})
    for thread in sheet.items(Extent(sheet.origin, sheet.source.size, False)):
        entry = _CutEntry(profile, sheet.members(thread))
        if entry.has_events or not thread.whole:
            entry.track = _track(entry, out)
            if entry.markers.schema:
                emit_requests(read_markers(entry, entry.markers, None, work.chunk_bytes, out)[1], out)
            if samples := entry.samples if entry.samples.schema else _column_of_times(source, thread.start):
                _emit_samples(samples, entry, work.chunk_bytes, out)
            return True
    return False


def _track(entry: Entry, out: Sink) -> int:
    """Firefox writes a thread's ids after its events too."""
    pid, tid, name = entry.identity[:3]
    pid, tid = (_UNREAD_ID if id is None else identifier(id) for id in (pid, tid))
    thread = out.thread(Thread(pid, tid))
    out.describe(thread, name=as_text(name, "(name not read yet)"))
    return out.track(Track(thread))


def _column_of_times(source: Source, start: int) -> Table | None:
    """In a processed profile, the other tables and columns may all come before it."""
    if not (table := _search(source, start, *_SAMPLES)) or not (times := _search(source, table.stop, *_TIMES)):
        return None
    sheet = _sheet_at(source, times.start)
    return Table(sheet, Extent(times.start, sheet.source.size, False), sheet.walk(times.start).members)


def _emit_samples(table: Table, entry: Entry, chunk_bytes: int, out: Sink) -> None:
    frames = out.frames(out.strings(["(stack not read yet)"]), out.mappings([LABELS]), FrameKind.LABEL)
    stack = int(out.stacks(frames, np.ones(1, np.int64))[0])
    for _, milliseconds in table.timed((), chunk_bytes):
        times, usable = nanoseconds(milliseconds, 0)
        out.samples(times[usable], stack, track=entry.track, name=out.string(entry.event))


def _sheet_at(source: Source, start: int) -> Sheet:
    return Sheet(replace(source, size=min(start + _READ_BYTES, source.size)), start)


def _search(source: Source, start: int, key: bytes, rest: re.Pattern[bytes]) -> Extent | None:
    """The first `key` that `rest` follows. This is many times as fast as following the brackets."""
    for offset in range(start, source.size, _READ_BYTES):
        data = source.read(offset, offset + _READ_BYTES + _OVERLAP_BYTES)
        at = data.find(b'"')  # most of a table has none
        while at >= 0 and (at := data.find(key, at)) >= 0:
            if found := rest.match(data, at + len(key)):
                return Extent(offset + at, offset + found.end())
            at += 1
    return None
