"""`perf record -z` wraps records in others, whose payloads form one zstd stream that is never finished.

Its plain bytes are numbered from `UNPACKED`, so a position alone tells whether it is in the file or in that stream.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import TraceError
from ...core.model import Problem
from ..contract import Sink, Stash
from ..source import Source, zstd

UNPACKED = 1 << 48
BAD_COMPRESSION = Problem("bad_record", "A compressed record is damaged, so the rest could not be read or counted.")

_PART_BYTES = 1 << 20
_FREE_BYTES = 1 << 30
_MAX_EXPANSION = 5000


def file_offset(position: int) -> int | None:
    return position if position < UNPACKED else None


class _Decompressor:
    @cached_property
    def _frame(self) -> Any:
        return zstd().ZstdDecompressor()

    def feed(self, source: Source, payloads: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """Plain bytes in parts of bounded size, each after the end of its payload. `payloads` has starts and ends."""
        for start, stop in zip(payloads[0::2], payloads[1::2], strict=True):
            data = source.read(start, stop)
            while data or not self._frame.needs_input:
                yield stop, self._frame.decompress(data, _PART_BYTES)
                data = b""
                if self._frame.eof:
                    data, self._frame = self._frame.unused_data, zstd().ZstdDecompressor()


@dataclass(frozen=True)
class Unpacked(Source):
    """The plain bytes, put aside so that workers can read them as they would a file."""

    starts: list[int]
    parts: list[Stash]

    def read(self, start: int, stop: int) -> bytes:
        first, last = bisect_right(self.starts, start) - 1, bisect_right(self.starts, min(stop, self.size) - 1)
        pairs = zip(self.starts[first:last], self.parts[first:last], strict=True)
        return b"".join(part.load()["data"][max(start - at, 0) : stop - at].data for at, part in pairs)

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


class Unpacker:
    """Unpacks payloads as they are found."""

    def __init__(self) -> None:
        self._decompressor: _Decompressor | None = _Decompressor()
        self._starts = [UNPACKED]
        self._parts: list[Stash] = []
        self._packed_ends, self._plain_ends = array("q", [0]), array("q", [UNPACKED])

    def add(self, out: Sink, source: Source, payloads: Sequence[int]) -> None:
        pending = bytearray()

        def put_aside() -> None:
            self._parts.append(out.stash({"data": np.frombuffer(bytes(pending), np.uint8)}))
            self._starts.append(self._plain_ends[-1])
            pending.clear()

        try:
            for packed_end, data in self._decompressor.feed(source, payloads) if self._decompressor else ():
                pending += data
                self._packed_ends.append(packed_end)
                self._plain_ends.append(self._plain_ends[-1] + len(data))
                if len(pending) >= _PART_BYTES:
                    put_aside()
                if self._starts[-1] - UNPACKED > max(_FREE_BYTES, _MAX_EXPANSION * source.size):
                    raise TraceError(f"{source.name} unpacks to over {_MAX_EXPANSION} times its size")
        except zstd().ZstdError:
            out.problem(BAD_COMPRESSION, None)
            self._decompressor = None
        if pending:
            put_aside()

    def unpacked(self, source: Source) -> Unpacked:
        return Unpacked(source.name, source.path, self._starts[-1], self._starts, self._parts)

    def plain_end(self, offset: int) -> int:
        """Where the plain bytes of the payloads before this offset in the file end."""
        return self._plain_ends[bisect_right(self._packed_ends, offset) - 1]


class Rereader:
    """Reads the plain bytes again for args. The stream has one way in, so going back means starting over."""

    def __init__(self, source: Source, payloads: Sequence[int]) -> None:
        self._source, self._payloads = source, payloads
        self._rewind()

    def _rewind(self) -> None:
        self._parts, self._start, self._held = _Decompressor().feed(self._source, self._payloads), UNPACKED, b""

    def read(self, start: int, stop: int) -> bytes:
        if start < self._start:
            self._rewind()
        while self._start + len(self._held) < stop:
            try:
                _, part = next(self._parts)
            except (StopIteration, zstd().ZstdError):
                break
            passed = min(start - self._start, len(self._held))
            self._start, self._held = self._start + passed, self._held[passed:] + part
        return self._held[start - self._start : stop - self._start]
