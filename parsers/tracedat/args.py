"""Finding records again by their positions."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby

import msgspec

from ..contract import Args
from ..source import Source
from ..tracepoints.args import record_args
from .blocks import Segment, plain_parts
from .outline import Outline
from .pages import payload_at


class Rereader:
    def __init__(self, source: Source, saved: bytes) -> None:
        self._source, self._segments = source, msgspec.msgpack.decode(saved, type=list[Segment])
        self._positions = [segment.position for segment in self._segments]
        self._plain = lru_cache(4)(self._read)

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self._source)

    def _segment(self, locator: int) -> Segment:
        return self._segments[bisect_right(self._positions, locator) - 1]

    def _read(self, segment: Segment) -> bytes:
        parts = plain_parts(self._source, self._outline.descriptions.order, self._outline.compression, segment.strip)
        return b"".join(bytes(part) for _, part in parts)

    def args(self, locators: Sequence[int]) -> list[Args]:
        described, found = self._outline.descriptions, []
        for segment, some in groupby(locators, self._segment):
            data = self._plain(segment)
            found += [record_args(described, payload_at(data, at - segment.position, described.order)) for at in some]
        return found

    def offset(self, locator: int) -> int | None:
        segment = self._segment(locator)
        return None if segment.strip.is_packed else segment.strip.start + locator - segment.position
