"""The trace with each compressed packet followed by the packets that it holds. A locator is a position in this."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ..source import Source, zstd
from .schema import Packet

MAX_INFLATED_BYTES = 32 << 20
MAX_EXPANSION = 2000

_STEP_BYTES = 1 << 16


class Insert(NamedTuple):
    """Compressed packets. All but `size` are offsets in the file."""

    after: int
    start: int
    stop: int
    compression: int
    size: int


def inflate(data: bytes, compression: int) -> tuple[bytes, bool]:
    """As much as is sound and within the limits, and whether that is all."""
    inflater: Any
    failure: Any
    if compression == Packet.ZLIB:
        from isal import igzip_lib

        inflater, failure = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_ZLIB), igzip_lib.IsalError
    else:
        inflater, failure = zstd().ZstdDecompressor(), zstd().ZstdError
    parts, room = [], min(MAX_INFLATED_BYTES, MAX_EXPANSION * len(data))
    with suppress(failure):
        while room >= 0 and not inflater.eof and (part := inflater.decompress(data, _STEP_BYTES)):
            parts.append(part)
            data, room = b"", room - len(part)
    return b"".join(parts), inflater.eof


class Stream:
    def __init__(self, source: Source, inserts: Iterable[Insert] = ()) -> None:
        self.source = source
        self.inserts: list[Insert] = []
        self.inserted = 0
        """The bytes of them all."""
        self._ends: list[int] = []
        self._inflated: Callable[[Source, Insert], bytes] = lru_cache(maxsize=2)(_inflated)
        for insert in inserts:
            self.add(insert)

    def add(self, insert: Insert) -> None:
        self.inserts.append(insert)
        self.inserted += insert.size
        self._ends.append(insert.after + self.inserted)

    def read(self, start: int, stop: int) -> bytes:
        parts = []
        while start < stop:
            offset, insert, inside = self._place(start)
            if insert and inside >= 0:
                part = self._inflated(self.source, insert)[inside : inside + stop - start]
            else:
                part = self.source.read(offset, offset + (min(stop - start, -inside) if insert else stop - start))
            if not part:
                break
            parts.append(part)
            start += len(part)
        return b"".join(parts)

    def offset(self, locator: int) -> int:
        """In the file. For what was compressed, where the compressed bytes start."""
        offset, insert, inside = self._place(locator)
        return insert.start if insert and inside >= 0 else offset

    def is_inserted(self, locator: int) -> bool:
        _, insert, inside = self._place(locator)
        return bool(insert) and inside >= 0

    def _place(self, locator: int) -> tuple[int, Insert | None, int]:
        """The offset, if it lies in no insert; the next insert to end; and the position from the start of that."""
        number = bisect_right(self._ends, locator)
        if number == len(self.inserts):
            return locator - self.inserted, None, 0
        insert = self.inserts[number]
        inside = locator - self._ends[number] + insert.size
        return insert.after + inside, insert, inside


def _inflated(source: Source, insert: Insert) -> bytes:
    return inflate(source.read(insert.start, insert.stop), insert.compression)[0]
