"""Recognising a trace by its content, under any name, and also after it has grown."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from ...index.layout import Origin
from ...index.origin import check_unchanged, open_input
from ...index.reading.store import Index
from ...parsers.source import FramedSource, Input, Source

_BLOCK_BYTES = 1 << 16
_BLOCKS = 64
_FILES = 16
_HEADER_BYTES = 256
_ENDING_BYTES = 64
_JSON_ENDING = re.compile(rb'\s*\]\s*(?:\}|,\s*".*\})?\s*\Z', re.DOTALL)


class FilePrint(msgspec.Struct, frozen=True):
    name: str
    """Within a folder; empty for a trace of one file."""
    start: int
    stop: int
    checksums: tuple[int, ...]
    """CRC-32s of blocks spread evenly from `stop` back to `start`. They cover all of a file of up to 4 MB."""


class Fingerprint(msgspec.Struct, frozen=True):
    size: int
    files: tuple[FilePrint, ...]
    """The largest."""


def content_of(index: Index, origin: Origin) -> Input:
    """All of a source that is at hand, which is more than a partial index has read."""
    check_unchanged(origin)
    without_gaps = [msgspec.structs.replace(file, excerpts=[]) for file in origin.files]
    input = open_input(msgspec.structs.replace(origin, files=without_gaps), index.path.parent)
    files = (f if isinstance(f, FramedSource) else replace(f, size=f.path.stat().st_size) for f in input.files)
    return replace(input, files=tuple(files))


def fingerprint(input: Input) -> Fingerprint:
    largest, prints = sorted(input.files, key=lambda file: -file.size)[:_FILES], []
    for file in largest:
        # What writers go back over is left out: the header of a binary file, and the brackets that close JSON.
        start = _HEADER_BYTES if file.size > 4 * _HEADER_BYTES and is_binary(file) else 0
        stop = file.size - len(json_ending(file))
        count = min(-(-(stop - start) // _BLOCK_BYTES), _BLOCKS // len(largest))
        checksums = tuple(_checksums(file, start, stop, count))
        prints.append(FilePrint(file.name if input.is_folder else "", start, stop, checksums))
    return Fingerprint(input.size, tuple(prints))


def starts_with(input: Input, earlier: Fingerprint) -> bool:
    """Whether this is the trace of a fingerprint, as it was or with more added."""
    files = {file.name: file for file in input.files if input.is_folder}

    def matches(part: FilePrint, file: Source | None) -> bool:
        if not file or not 0 <= part.start <= part.stop <= file.size:
            return False
        found = _checksums(file, part.start, part.stop, len(part.checksums))
        return all(a == b for a, b in zip(found, part.checksums, strict=True))

    def is_there(part: FilePrint) -> bool:
        """A file that was alone may have been joined by others, as the logs of `strace -ff` are."""
        return matches(part, files.get(part.name)) if part.name else any(matches(part, file) for file in input.files)

    return any(part.checksums for part in earlier.files) and all(map(is_there, earlier.files))


def is_binary(file: Source) -> bool:
    return b"\0" in file.head[:_HEADER_BYTES]


def json_ending(file: Source) -> bytes:
    found = _JSON_ENDING.search(file.read(max(file.size - _ENDING_BYTES, 0), file.size))
    return found[0] if found else b""


def _checksums(file: Source, start: int, stop: int, count: int) -> Iterator[int]:
    last = max(stop - _BLOCK_BYTES, start)
    for block in range(count):
        offset = last - (last - start) * block // max(count - 1, 1)
        yield zlib.crc32(file.read(offset, min(offset + _BLOCK_BYTES, stop)))
