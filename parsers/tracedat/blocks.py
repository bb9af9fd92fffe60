"""Cutting each CPU's data into segments that can be read alone. Compressed data is a count, and then that many blocks.

A block is a u32 packed size, a u32 plain size, and one whole stream of a few pages.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...core.arrays import numbers_at
from ...core.errors import TraceError
from ...core.model import TRUNCATED, Problem
from ..contract import Sink
from ..source import Source, zstd
from ..tracepoints.descriptions import Stream, Unreadable

COMPRESSIONS = ("none", "zstd", "zlib")
BAD_BLOCK = Problem("bad_block", "A damaged block of compressed pages was skipped.")
BAD_SIZES = Problem("bad_block", "A block has impossible sizes, so the rest of its CPU's data could not be read.")

_MAX_BLOCK_BYTES = 16 << 20
_FREE_BYTES = 1 << 30
_MAX_EXPANSION = 1000
_SEARCH_BYTES = 1 << 22


class Strip(NamedTuple):
    """The data of one CPU in one buffer. With the `cpu` -1 it is that of all its CPUs, one after another."""

    cpu: int
    page_bytes: int
    start: int
    stop: int
    is_packed: bool


class Segment(NamedTuple):
    """Whole pages or blocks of a strip."""

    strip: Strip
    position: int
    """Of its first plain byte."""
    plain_bytes: int
    times: tuple[int, int] | None = None
    """In an excerpt, only its records between these, on the pages' own clock, are wanted."""


def unpack(compression: str, data: bytes, size: int) -> bytes | None:
    """None unless it gives exactly that many bytes."""
    with suppress(zlib.error, zstd().ZstdError):
        decompressor = zlib.decompressobj() if compression == "zlib" else zstd().ZstdDecompressor()
        if len(plain := decompressor.decompress(data, size + 1)) == size:
            return plain
    return None


def plain_parts(source: Source, order: str, compression: str, strip: Strip) -> Iterator[tuple[int, bytes | int]]:
    """Of a segment's strip: each offset, with its bytes or, for a damaged block, their count."""
    data = source.read(strip.start, strip.stop)
    if not strip.is_packed:
        yield strip.start, data
        return
    stream = Stream.of(data, order)
    while (at := stream.position) < len(data):
        packed, plain = stream.numbers("II")
        yield strip.start + at, unpack(compression, stream.take(packed), plain) or plain


class Segmenter:
    """Segments hold about `wanted_bytes` of pages, and their positions rise."""

    def __init__(self, out: Sink, source: Source, order: str, wanted_bytes: int) -> None:
        self._out, self._source, self._order, self._wanted_bytes = out, source, order, wanted_bytes
        self._position = 0
        self.segments: list[Segment] = []

    def add_all(self, strips: list[Strip], limit_bytes: int | None) -> None:
        """With a limit, only about that much of each strip's start."""
        end = 0
        for strip in sorted(strips, key=lambda strip: strip.start):
            if strip.start < end:  # else a small file could have its bytes read over and over
                self._out.problem(BAD_SIZES, strip.start)
                continue
            if strip.stop > self._source.size:
                self._out.problem(TRUNCATED, self._source.size)
            strip = strip._replace(start=min(strip.start, self._source.size), stop=min(strip.stop, self._source.size))
            end = (self._add_packed if strip.is_packed else self._add_plain)(strip, limit_bytes or 1 << 62)

    def _add_plain(self, strip: Strip, limit_bytes: int) -> int:
        """Returns where it ends."""
        page = strip.page_bytes
        stop = strip.start + min(strip.stop - strip.start, max(limit_bytes, page)) // page * page
        for part in self._by_cpu(strip._replace(stop=stop)):
            for start in range(part.start, part.stop, step := max(self._wanted_bytes // page, 1) * page):
                self._position = max(self._position, start)
                self._add(part._replace(start=start, stop=min(start + step, part.stop)), min(step, part.stop - start))
        return stop

    def _by_cpu(self, strip: Strip) -> list[Strip]:
        """Where nothing tells, the next CPU starts as time goes back."""
        if strip.cpu >= 0:
            return [strip]
        times = [np.zeros(0, np.int64)]
        for start in range(strip.start, strip.stop, _SEARCH_BYTES):
            data = self._source.read(start, min(start + _SEARCH_BYTES, strip.stop))
            times.append(numbers_at(data, np.arange(0, len(data), strip.page_bytes), self._order + "i8"))
        starts = (np.flatnonzero(np.diff(np.concatenate(times)) < 0) + 1) * strip.page_bytes + strip.start
        bounds = [strip.start, *starts.tolist(), strip.stop]
        return [strip._replace(cpu=cpu, start=bounds[cpu], stop=bounds[cpu + 1]) for cpu in range(len(bounds) - 1)]

    def _add_packed(self, strip: Strip, limit_bytes: int) -> int:
        stream = Stream(self._source.read, strip.start, self._order)
        for cpu in [strip.cpu] if strip.cpu >= 0 else range(strip.stop):
            if stream.position + 4 > strip.stop or not self._add_blocks(strip._replace(cpu=cpu), stream, limit_bytes):
                break
            stream.position += -stream.position % strip.page_bytes * (strip.cpu < 0)
        return stream.position

    def _add_blocks(self, strip: Strip, stream: Stream, limit_bytes: int) -> bool:
        """Returns whether it came to their end."""
        count, start, size, end_position = stream.number("I"), stream.position, 0, self._position + limit_bytes
        while count and self._position + size < end_position:
            at, packed, plain = stream.position, 1 << 62, 0
            with suppress(Unreadable):
                packed, plain = stream.numbers("II")
            if stream.position + packed > strip.stop or not 0 < plain <= _MAX_BLOCK_BYTES or plain % strip.page_bytes:
                self._out.problem(BAD_SIZES, at, strip.stop < self._source.size)
                stream.position = at
                break
            stream.position, size, count = stream.position + packed, size + plain, count - 1
            if size >= self._wanted_bytes:
                self._add(strip._replace(start=start, stop=stream.position), size)
                start, size = stream.position, 0
        if size:
            self._add(strip._replace(start=start, stop=stream.position), size)
        return not count

    def _add(self, strip: Strip, size: int) -> None:
        self.segments.append(Segment(strip, self._position, size))
        self._position += size
        if self._position > max(_FREE_BYTES, _MAX_EXPANSION * self._source.size):
            raise TraceError(f"{self._source.name} unpacks to over {_MAX_EXPANSION} times its size")
