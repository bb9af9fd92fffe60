"""systrace's HTML pages. The text is in `<script>` blocks, or in an older page in a JavaScript string."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..source import Source

_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype )?html", re.IGNORECASE)
_BLOCK_START = re.compile(rb'(?:<script class="trace-data"[^>]{0,200}>|linuxPerfData = "\\?)\s{0,200}(?=# tracer:)')
_BLOCK_END = re.compile(rb'</script>|(?<=\n) {1,8}";')
_LINE_END_IN_STRING = re.compile(rb'\\n(?:\\\r?\n|(?=";))')
_LONGEST_LINE_END = 5
_SEARCH_BYTES = 1 << 22
_OVERLAP_BYTES = 512
_MAX_VIEWER_BYTES = 64 << 20


@dataclass(frozen=True)
class _Unescaped(Source):
    """Each line end in a string becomes a real one, and the rest of it indents the next line. No offset changes."""

    inner: Source

    def read(self, start: int, stop: int) -> bytes:
        first, stop = max(start - _LONGEST_LINE_END, 0), max(min(stop, self.size), start)
        data = self.inner.read(first, stop + _LONGEST_LINE_END)
        return _LINE_END_IN_STRING.sub(lambda end: b"\n".ljust(len(end[0])), data)[start - first : stop - first]

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


def is_page(source: Source) -> bool:
    return bool(_PAGE.match(source.head))


def has_blocks(page: Source) -> bool:
    return _search(replace(page, size=min(page.size, _MAX_VIEWER_BYTES)), _BLOCK_START, 0) is not None


def plain_text(source: Source) -> Source:
    return _Unescaped(source.name, source.path, source.size, source) if is_page(source) else source


def blocks(page: Source) -> Iterator[tuple[Source, int]]:
    """Each part of a page that is ftrace text: the source cut at its end, and its start."""
    source, stop = plain_text(page), 0
    while found := _search(source, _BLOCK_START, stop):
        stop, _ = _search(source, _BLOCK_END, found[1]) or (source.size, 0)
        yield replace(source, size=stop), found[1]


def _search(source: Source, pattern: re.Pattern[bytes], start: int) -> tuple[int, int] | None:
    for offset in range(start, source.size, _SEARCH_BYTES):
        if match := pattern.search(source.read(offset, offset + _SEARCH_BYTES + _OVERLAP_BYTES)):
            return offset + match.start(), offset + match.end()
    return None
