"""`systemTraceEvents`: ftrace text inside one JSON string, which is unescaped a part at a time for ftrace's reader.

The text is shown as if it began where the string does. It is no longer than the string, so its locators are apart from
those of the events.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from ...core.model import Problem
from ..contract import Cursor, Work
from ..json.layout import Extent
from ..source import HEAD_BYTES, Source
from .phases import UNSUPPORTED

OTHER_CLOCK = Problem(
    "other_clock", "The lines of systemTraceEvents are on another clock than the events, and were skipped."
)

_PART_BYTES = 1 << 18
_LINE_END = re.compile(rb"[^\\]\\n")
_CLOCK_SYNC = re.compile(rb" (\d{1,12}\.\d++): [^\n]{0,64}trace_event_clock_sync: parent_ts=(\d{1,12}\.\d++)")
_SAME_CLOCK_SECONDS = 0.05
"""Some writers round `parent_ts` to a 32-bit float."""

Cuts = list[tuple[int, int]]
"""Where each part starts in the text and in the file; and last, where they end."""


@dataclass(frozen=True, eq=False)
class SystemText(Source):
    file: Source
    cuts: Cuts = field(repr=False)

    @classmethod
    def of(cls, file: Source, cuts: Cuts) -> "SystemText":
        return cls(file.name, file.path, cuts[-1][0], file, cuts)

    def read(self, start: int, stop: int) -> bytes:
        first, stop = self.cuts[0][0], min(stop, self.size)
        parts, start = [b"\n" * (min(first, stop) - start)], max(start, first)
        place = bisect_right(self.cuts, start, key=lambda cut: cut[0]) - 1
        while start < stop:
            (at, raw_start), (following, raw_stop) = self.cuts[place : place + 2]
            parts.append(_unescape(self.file, raw_start, raw_stop)[start - at : stop - at])
            start, place = following, place + 1
        return b"".join(parts)

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))

    @cached_property
    def head(self) -> bytes:
        return self.read(self.cuts[0][0], self.cuts[0][0] + HEAD_BYTES)


@lru_cache(maxsize=4)
def _unescape(file: Source, start: int, stop: int) -> bytes:
    raw = file.read(start, stop)
    try:
        text: str = json.loads(b'"%b"' % raw, strict=False)
        return text.encode(errors="replace")
    except ValueError:  # a bad escape or byte
        return raw.replace(b"\\n", b"\n")


def read_system_trace(file: Source, value: Extent, work: Work) -> Cuts:
    """Returns what `SystemText` needs, or nothing if the value was not read."""
    if file.read(value.start, min(value.stop, value.start + 8)).strip() in (b"", b'""', b"[]", b"{}", b"null"):
        return []
    from ..ftrace.decoding import Reading
    from ..ftrace.syntax import FIRST_EVENT

    text = SystemText.of(file, _cut(file, value)) if file.read(value.start, value.start + 1) == b'"' else None
    if not text or not (text.head.startswith(b"# tracer") or FIRST_EVENT.search(text.head)):
        work.out.problem(UNSUPPORTED, value.start)  # Windows' and others' events come under the same key
        return []
    first = text.cuts[0][0]
    sync = _CLOCK_SYNC.search(text.head) or _CLOCK_SYNC.search(text.read(max(text.size - HEAD_BYTES, first), text.size))
    if sync and float(sync[2]) and abs(float(sync[1]) - float(sync[2])) > _SAME_CLOCK_SECONDS:
        parts = (text.read(at, at + _PART_BYTES) for at in range(first, text.size, _PART_BYTES))
        work.out.problem(OTHER_CLOCK, value.start, sum(part.count(b"\n") for part in parts) or 1)
        return []
    reading = Reading()
    reading.scan(work, text, Cursor(first))
    reading.finish(work)
    return text.cuts


def _cut(file: Source, string: Extent) -> Cuts:
    """At line ends, so never inside an escape."""
    start, stop = string.start + 1, string.stop - string.whole
    cuts = [(start, start)]
    while start < stop:
        near = start + _PART_BYTES
        line_end = _LINE_END.search(file.read(near, min(near + HEAD_BYTES, stop)))
        end = near + line_end.end() if line_end else min(near + HEAD_BYTES, stop)
        cuts.append((cuts[-1][0] + len(_unescape(file, start, end)), end))
        start = end
    return cuts
