"""A marker's args are its payload. Its locator is the offset of its chunk of rows, plus its place in the chunk."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, Self

import msgspec

from ..contract import decode_json
from ..json.layout import Extent, Layout
from ..json.values import natural
from ..source import Source
from .outline import Sheet, load_strings
from .tables import column_cells, row_type

_NO_PAYLOAD = b"{}"
_KEPT_CHUNKS, _KEPT_STRING_TABLES = 32, 16


class MarkerChunks(NamedTuple):
    """Where some markers of one thread lie, and what it takes to decode their payloads."""

    path: tuple[Extent, ...]
    chunks: list[Extent]
    column: int | None
    """The payload's place in a raw row. In a processed table the chunks hold only payloads."""
    strings: Extent | None
    string_keys: dict[str, list[str]]


class _Typed(msgspec.Struct, gc=False):
    type: Any = None


_decode_types = msgspec.json.Decoder(list[_Typed], float_hook=float).decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Indexed(NamedTuple):
    """A payload, and the indexes of strings under some of its keys."""

    members: dict[str, Any]
    indexes: dict[str, int]

    @classmethod
    def of(cls, payload: bytes, keys: list[str]) -> Self:
        members = _decode_members(payload)
        return cls(members, {key: natural(decode_json(members[key])) for key in keys if key in members})

    def with_strings(self, texts: dict[int, str]) -> bytes:
        return msgspec.json.encode(self.members | {key: texts[at] for key, at in self.indexes.items() if at in texts})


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
        self._payloads = lru_cache(_KEPT_CHUNKS)(self._decode)
        self._strings = lru_cache(_KEPT_STRING_TABLES)(load_strings)

    def at(self, locators: Sequence[int]) -> list[bytes]:
        """Each as a JSON object on one line."""
        found: list[bytes] = []
        while (done := len(found)) < len(locators):
            following = bisect_right(self._starts, locators[done])
            stop = bisect_left(locators, self._starts[following]) if following < len(self._starts) else len(locators)
            if (place := self._place(locators[done])) is not None:
                start, payloads = self._starts[place], self._payloads(place)
                inside = locators[done : bisect_left(locators, start + len(payloads), done, stop)]
                found += [payloads[locator - start] for locator in inside]
            found += [_NO_PAYLOAD] * (stop - len(found))
        return found

    def offset(self, locator: int) -> int:
        place = self._place(locator)
        if place is None:
            return locator
        start, chunk, markers = self._chunks[place]
        if markers.path:
            return start
        rows = Layout(self._sheets[()].source, start).split(chunk.stop)
        return next(islice(rows, locator - start, None), chunk).start

    def _place(self, locator: int) -> int | None:
        place = bisect_right(self._starts, locator) - 1
        return place if place >= 0 and locator < self._starts[place] + self._chunks[place][1].size else None

    def _decode(self, place: int) -> list[bytes]:
        _, chunk, markers = self._chunks[place]
        sheet, column = self._sheet(markers.path), markers.column
        row = msgspec.Raw if column is None else row_type(column, column, msgspec.Raw)
        rows = sheet.decode(chunk, row, skipping=True)
        cells = rows or [] if column is None else column_cells(rows or [], column)
        texts = [bytes(cell) if cell else _NO_PAYLOAD for cell in cells]
        payloads = {text: text if text[:1] == b"{" else _NO_PAYLOAD for text in texts}
        array = b"[%b]" % b",".join(payloads.values())
        if b"\n" in array or b"\r" in array:
            payloads = {text: msgspec.json.format(payload, indent=-1) for text, payload in payloads.items()}
        if markers.string_keys:
            typed = zip(payloads, _decode_types(array), strict=True)
            keys = {text: markers.string_keys.get(each.type) for text, each in typed if type(each.type) is str}
            if indexed := {text: _Indexed.of(payloads[text], own) for text, own in keys.items() if own}:
                strings = self._strings(sheet, markers.strings)
                found = strings.among(index for each in indexed.values() for index in each.indexes.values())
                payloads |= {text: each.with_strings(found) for text, each in indexed.items()}
        return list(map(payloads.__getitem__, texts))

    def _sheet(self, path: tuple[Extent, ...]) -> Sheet:
        if path not in self._sheets:
            self._sheets[path] = self._sheet(path[:-1]).unwrap(path[-1])
        return self._sheets[path]
