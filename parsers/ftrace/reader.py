"""ftrace text: the `trace` and `trace_pipe` files, `trace-cmd report`, atrace and systrace pages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...core.errors import TraceError
from ..common.clock_comment import commented_clock
from ..contract import Args, Cursor, Reader, Work
from ..source import Input, Source
from .syntax import FIRST_EVENT

if TYPE_CHECKING:
    from .decoding import Reading

_TRACER = re.compile(rb"(?:^|\A\xef\xbb\xbf)# tracer: ", re.MULTILINE)
_ATRACE = re.compile(rb"^TRACE:\r*\n", re.MULTILINE)
_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype )?html", re.IGNORECASE)
_BLOCK_START = re.compile(rb'<script class="trace-data"[^>]{0,200}>\s{0,200}(?=# tracer:)')
_BLOCK_END = re.compile(rb"</script>")
_SEARCH_BYTES = 1 << 22
_OVERLAP_BYTES = 512
_MAX_VIEWER_BYTES = 64 << 20


class FtraceReader(Reader):
    """A locator is the offset of the event's line."""

    format = "ftrace"

    @classmethod
    def detect(cls, input: Input) -> bool:
        _refuse_binary(input)
        source, head = input.file, input.file.head
        if _PAGE.match(head):
            return _search(replace(source, size=min(source.size, _MAX_VIEWER_BYTES)), _BLOCK_START, 0) is not None
        return bool(_TRACER.search(head) or FIRST_EVENT.search(head))

    def advance(self, work: Work) -> None:
        _refuse_binary(self.input)
        source = self.input.file
        if not _PAGE.match(source.head):
            self._reading.scan(work, source, self._cursor)
        elif not work.is_growing:
            for block, start in _blocks(source):
                self._reading.scan(work, block, Cursor(start))

    def settle(self, work: Work) -> None:
        self._reading.settle(work)

    def finish(self, work: Work) -> bytes:
        self._reading.finish(work)
        clock, anchors = commented_clock(self.input.file)  # the kernel does not name its `trace_clock`
        work.out.clock(clock, *anchors, *self._reading.anchors)
        return b""

    @cached_property
    def _reading(self) -> "Reading":
        from .decoding import Reading

        return Reading()

    @cached_property
    def _cursor(self) -> Cursor:
        """It starts after what atrace prints first."""
        head = self.input.file.head
        atrace = _ATRACE.search(head)
        return Cursor(atrace.end() if atrace and not FIRST_EVENT.search(head, 0, atrace.start()) else 0)

    def args(self, locators: Sequence[int]) -> list[Args]:
        from .args import read_args

        return read_args(self.input.file, locators)


def _refuse_binary(input: Input) -> None:
    head = input.file.head
    if (atrace := _ATRACE.search(head[:1024])) and re.match(rb"x[\x01\x5e\x9c\xda]", head[atrace.end() :]):
        raise TraceError(f"{input.name} was compressed by atrace -z; record it without -z, and compress it with gzip")


def _blocks(source: Source) -> Iterator[tuple[Source, int]]:
    """Each part of a systrace page that is ftrace text: the source cut at its end, and its start."""
    stop = 0
    while found := _search(source, _BLOCK_START, stop):
        stop, _ = _search(source, _BLOCK_END, found[1]) or (source.size, 0)
        yield replace(source, size=stop), found[1]


def _search(source: Source, pattern: re.Pattern[bytes], start: int) -> tuple[int, int] | None:
    for offset in range(start, source.size, _SEARCH_BYTES):
        if match := pattern.search(source.read(offset, offset + _SEARCH_BYTES + _OVERLAP_BYTES)):
            return offset + match.start(), offset + match.end()
    return None
