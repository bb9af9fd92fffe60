"""Text whose lines end in a lone CR is shown to readers with LF in its place. No offset changes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ..source import HEAD_BYTES, Input, Source

_ONE_LINE_OF_TEXT = re.compile(rb"[\t\r\x1b\x20-\xff]*+")
_GLANCE_BYTES = 1 << 10


@dataclass(frozen=True)
class _LineFed(Source):
    inner: Source

    def read(self, start: int, stop: int) -> bytes:
        return self.inner.read(start, min(stop, self.size)).replace(b"\r", b"\n")

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


def with_line_feeds(input: Input) -> Input:
    files = (_LineFed(file.name, file.path, file.size, file) if _has_lone_crs(file) else file for file in input.files)
    return replace(input, files=tuple(files))


def _has_lone_crs(file: Source) -> bool:
    """A glance rules out most files, of which a folder may have thousands. An editor may have added a last LF."""
    for size in (_GLANCE_BYTES, HEAD_BYTES):
        if not _ONE_LINE_OF_TEXT.fullmatch(text := file.read(0, size).removesuffix(b"\n")):
            return False
    return b"\r" in text.rstrip()
