"""A marker's args are its payload. Its locator is the offset of its chunk of rows, plus its place in the chunk."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ..contract import Args
from ..json_layout import Extent, Layout
from ..json_values import as_array, as_object, as_text
from ..source import Source
from .outline import Sheet, load_strings


class MarkerChunks(NamedTuple):
    """Where some markers of one thread lie, and what it takes to decode their payloads."""

    path: tuple[Extent, ...]
    chunks: list[Extent]
    column: int | None
    """The payload's place in a raw row. In a processed table the chunks hold only payloads."""
    strings: Extent | None
    string_keys: dict[str, list[str]]


def save(origin: int, markers: list[MarkerChunks]) -> bytes:
    return msgspec.msgpack.encode((origin, markers))


class Payloads:
    def __init__(self, source: Source, saved: bytes) -> None:
        origin, markers = msgspec.msgpack.decode(saved, type=tuple[int, list[MarkerChunks]])
        self._sheets: dict[tuple[Extent, ...], Sheet] = {(): Sheet(source, origin)}
        self._chunks = sorted(
            (
                (sum(string.start for string in each.path) + chunk.start, chunk, each)
                for each in markers
                for chunk in each.chunks
            ),
            key=lambda found: found[0],
        )
        self._starts = [start for start, _, _ in self._chunks]
        self._rows = lru_cache(maxsize=8)(self._decode)

    def at(self, locators: Sequence[int]) -> list[Args]:
        return [self._payload(locator) for locator in locators]

    def offset(self, locator: int) -> int:
        place = self._place(locator)
        if place is None:
            return locator
        start, chunk, markers = self._chunks[place]
        if markers.path:
            return start
        return Layout(self._sheets[()].source, start).item_start(locator - start, chunk.stop)

    def _place(self, locator: int) -> int | None:
        place = bisect_right(self._starts, locator) - 1
        return place if place >= 0 and locator < self._starts[place] + self._chunks[place][1].size else None

    def _payload(self, locator: int) -> Args:
        if (place := self._place(locator)) is None:
            return {}
        start, _, markers = self._chunks[place]
        rows = self._rows(place)
        row = rows[locator - start] if locator - start < len(rows) else None
        if markers.column is not None:
            row = next(iter(as_array(row)[markers.column :]), None)
        payload = dict(as_object(row))
        for key in markers.string_keys.get(as_text(payload.get("type")), ()):
            text = load_strings(self._sheet(markers.path), markers.strings).get(payload.get(key))
            if text is not None:
                payload[key] = text
        return payload

    def _decode(self, place: int) -> list[Any]:
        _, chunk, markers = self._chunks[place]
        return self._sheet(markers.path).decode(chunk, chunk) or []

    def _sheet(self, path: tuple[Extent, ...]) -> Sheet:
        if path not in self._sheets:
            self._sheets[path] = self._sheet(path[:-1]).unwrap(path[-1])
        return self._sheets[path]
