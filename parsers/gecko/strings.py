"""A string table, kept as JSON. Most of it is addresses, which are read without a Python object for each."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from ...core.arrays import Columns
from ...core.model import Array
from ...core.numbering import integers
from ..json.brackets import without_escapes
from ..json.layout import Extent
from ..json.values import Document, as_text, natural
from ..text.columns import HEX_VALUES
from .lookups import Pages, Unbroken

_MAX_DIGITS = 16
_KEPT_DIGITS = (np.tri(_MAX_DIGITS + 1, _MAX_DIGITS, -1, np.uint8)[:, ::-1] * np.uint8(255)).copy().view("V16").ravel()
"""For each count, the mask that keeps so many bytes at the end."""
_NONE: Columns = {"size": np.zeros(0, np.int32), "text": np.zeros(0, np.uint8)}
_skip = msgspec.json.Decoder(msgspec.Raw).decode


def read_strings(document: Document, part: Extent) -> Columns | None:
    """A slice of the table, for `Strings`. One that is not compact, valid and all strings is written again first."""
    if _is_valid(data := document.text(part)) and (found := _measured(data)):
        return found
    return None if (items := document.decode(part)) is None else _encoded(items)


def _encoded(items: list[Any]) -> Columns:
    texts = items if set(map(type, items)) == {str} else list(map(as_text, items))
    return _measured(msgspec.json.encode(texts)[1:-1]) or _NONE


def _is_valid(data: bytes) -> bool:
    """As far as the insides of strings go."""
    if data.isascii() and b"\\" not in data:
        return bool(np.frombuffer(data, np.uint8).min(initial=0xFF) >= ord(" "))
    try:
        _skip(b"[%b]" % data)
        data.decode()
    except (ValueError, RecursionError):
        return False
    return True


def _measured(data: bytes) -> Columns | None:
    """The bytes that each string takes, and the text with a comma after each. None if anything else lies between."""
    data += b","
    codes = without_escapes(data)
    quotes = np.flatnonzero(codes == ord('"'))
    opens, commas = np.append(quotes[::2], len(codes)), quotes[1::2] + 1
    if opens[0] or not np.array_equal(opens[1:] - 1, commas) or (codes.take(commas) != ord(",")).any():
        return None
    return {"size": np.diff(opens).astype(np.int32), "text": np.frombuffer(data, np.uint8)}


class Strings:
    """An index that is not in the table, such as -1, reads as an empty string."""

    def __init__(self, table: Unbroken | list[Any]) -> None:
        if isinstance(table, Unbroken):
            self._pages = table.pages(_Page)
        else:
            self._pages = Pages([len(table)], [_Page(_encoded(table))].__getitem__)

    def __len__(self) -> int:
        return self._pages.size

    def among(self, values: Iterable[Any]) -> dict[Any, str]:
        """The string for each of these that is an index."""
        count = len(self)
        indexes = list({index for index in map(natural, values) if 0 <= index < count})
        return dict(zip(indexes, self.texts(integers(indexes)), strict=True))

    def texts(self, indexes: Array) -> list[str]:
        found = np.full(len(indexes), "", object)
        for page, places, own in self._pages.split(indexes):
            found[places] = page.texts(own)
        texts: list[str] = found.tolist()
        return texts

    def addresses(self, indexes: Array) -> tuple[Array, Array]:
        """Which of these are `0x` and hexadecimal digits; and their values, with 0 for the others."""
        found, values = np.zeros(len(indexes), bool), np.zeros(len(indexes), np.uint64)
        for page, places, own in self._pages.split(indexes):
            found[places], values[places] = page.addresses(own)
        return found, values


class _Page:
    def __init__(self, columns: Columns) -> None:
        self._data = b"".join([bytes(_MAX_DIGITS), columns["text"].data])
        self._bounds = np.cumsum(np.append(_MAX_DIGITS, columns["size"]))

    def texts(self, indexes: Array) -> list[str]:
        data, starts, stops = self._data, self._bounds.take(indexes), self._bounds.take(indexes + 1)
        items = b"".join([data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)])
        texts: list[str] = msgspec.json.decode(b"[%b]" % items[:-1])
        return texts

    def addresses(self, indexes: Array) -> tuple[Array, Array]:
        stops = self._bounds.take(indexes + 1) - len('",')
        counts = stops - self._bounds.take(indexes) - len('"0x')
        prefixes, tails = self._before(stops - counts.clip(0), 2), self._before(stops, _MAX_DIGITS)
        digits = np.frombuffer(tails.tobytes().translate(HEX_VALUES), np.uint64)
        digits = digits & _KEPT_DIGITS.take(counts, mode="clip").view(np.uint64)
        all_digits = (digits[0::2] | digits[1::2]) & np.uint64(0xF0F0F0F0F0F0F0F0) == 0
        found = all_digits & (prefixes.view("<u2") == int.from_bytes(b"0x", "little"))
        found &= (counts > 0) & (counts <= _MAX_DIGITS)
        pairs = digits.view("<u2")
        return found, (pairs << 4 | pairs >> 8).astype(np.uint8).view(">u8") * found

    def _before(self, stops: Array, size: int) -> Array:
        """The bytes that end at each position. The data starts with a margin for this."""
        found: Array = np.ndarray(len(self._data) - size + 1, f"V{size}", self._data, strides=(1,))[stops - size]
        return found
