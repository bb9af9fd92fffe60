"""Readers see LF in place of a lone CR, and of a shell's codes before a command's output. No offset changes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ..source import HEAD_BYTES, Input, Source
from .escapes import SEQUENCE

_ONE_LINE_OF_TEXT = re.compile(rb"[\t\r\x1b\x20-\xff]*+")
_GLANCE_BYTES = 1 << 10
_END_OF_PASTING = b"\x1b[?2004l"
_BEFORE_OUTPUT = rb"(?m)^(?=%b)(?:%b)+" % (re.escape(_END_OF_PASTING), SEQUENCE.pattern)
"""Compiled only for a capture, as every command imports this."""
_BINARY = re.compile(rb"[\0-\6]")


@dataclass(frozen=True)
class _Changed(Source):
    """Its `read` changes some bytes, so the file cannot be mapped."""

    inner: Source

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


@dataclass(frozen=True)
class _LineFed(_Changed):
    def read(self, start: int, stop: int) -> bytes:
        return self.inner.read(start, min(stop, self.size)).replace(b"\r", b"\n")


@dataclass(frozen=True)
class _Captured(_Changed):
    """A capture of a terminal, with other bytes for its start."""

    start: bytes = field(repr=False)

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        return self.start[start:stop] + self.inner.read(max(start, len(self.start)), stop)


def with_line_feeds(input: Input) -> Input:
    if not input.is_folder and _END_OF_PASTING in (head := (file := input.file).head):
        start = head[: head.rindex(_END_OF_PASTING) + _GLANCE_BYTES]
        if not _BINARY.search(start, 0, start.index(_END_OF_PASTING)):
            start = re.sub(_BEFORE_OUTPUT, lambda codes: b"\n" * len(codes[0]), start)
            input = replace(input, files=(_Captured(file.name, file.path, file.size, file, start),))
    files = (_LineFed(file.name, file.path, file.size, file) if _has_lone_crs(file) else file for file in input.files)
    return replace(input, files=tuple(files))


def _has_lone_crs(file: Source) -> bool:
    """A glance rules out most files, of which a folder may have thousands. An editor may have added a last LF."""
    for size in (_GLANCE_BYTES, HEAD_BYTES):
        if not _ONE_LINE_OF_TEXT.fullmatch(text := file.read(0, size).removesuffix(b"\n")):
            return False
    return b"\r" in text.rstrip()
