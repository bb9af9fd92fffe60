"""`perf record -z` wraps records in others, whose payloads form one zstd stream that is never finished."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...core.errors import TraceError
from ...core.model import Problem
from ..contract import Sink, Stash
from ..source import Source, zstd

BAD_COMPRESSION = Problem("bad_record", "A compressed record is damaged, so the rest could not be read or counted.")

_PART_BYTES = 1 << 20
_FREE_BYTES = 1 << 30
_MAX_EXPANSION = 5000


def _unpack(source: Source, payloads: Sequence[int]) -> Iterator[bytes]:
    """The stream's plain bytes, in parts of bounded size. `payloads` holds starts and ends in turn."""
    stream = zstd().ZstdDecompressor()
    for start, stop in zip(payloads[0::2], payloads[1::2], strict=True):
        data = source.read(start, stop)
        while data or not stream.needs_input:
            yield stream.decompress(data, _PART_BYTES)
            data = b""
            if stream.eof:
                data, stream = stream.unused_data, zstd().ZstdDecompressor()


@dataclass(frozen=True)
class Unpacked(Source):
    """The plain bytes, put aside so that workers can read them as they would a file."""

    starts: list[int]
    parts: list[Stash]

    def read(self, start: int, stop: int) -> bytes:
        first, last = bisect_right(self.starts, start) - 1, bisect_right(self.starts, stop - 1)
        pairs = zip(self.starts[first:last], self.parts[first:last], strict=True)
        return b"".join(part.load()["data"][max(start - at, 0) : stop - at].data for at, part in pairs)

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


def unpack_aside(out: Sink, source: Source, payloads: Sequence[int]) -> Unpacked:
    starts, parts, pending = [0], [], bytearray()

    def put_aside() -> None:
        parts.append(out.stash({"data": np.frombuffer(bytes(pending), np.uint8)}))
        starts.append(starts[-1] + len(pending))
        pending.clear()

    try:
        for data in _unpack(source, payloads):
            pending += data
            if len(pending) >= _PART_BYTES:
                put_aside()
            if starts[-1] > max(_FREE_BYTES, _MAX_EXPANSION * source.size):
                raise TraceError(f"{source.name} unpacks to over {_MAX_EXPANSION} times its size")
    except zstd().ZstdError:
        out.problem(BAD_COMPRESSION, None)
    put_aside()
    return Unpacked(source.name, source.path, starts[-1], starts[:-1], parts)


class Rereader:
    """Reads the plain bytes again for args. The stream has one way in, so going back means starting over."""

    def __init__(self, source: Source, payloads: Sequence[int]) -> None:
        self._source, self._payloads = source, payloads
        self._rewind()

    def _rewind(self) -> None:
        self._parts, self._start, self._held = _unpack(self._source, self._payloads), 0, b""

    def read(self, start: int, stop: int) -> bytes:
        if start < self._start:
            self._rewind()
        while self._start + len(self._held) < stop:
            try:
                part = next(self._parts)
            except (StopIteration, zstd().ZstdError):
                break
            passed = min(start - self._start, len(self._held))
            self._start, self._held = self._start + passed, self._held[passed:] + part
        return self._held[start - self._start : stop - self._start]
