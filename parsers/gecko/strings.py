"""A string table, kept as JSON. Most of it is addresses, which are read without a Python object for each."""

from typing import Any

import msgspec
import numpy as np

from ...core.arrays import Columns, concatenate
from ...core.model import Array
from ..json.brackets import without_escapes
from ..json.layout import Extent
from ..json.values import Document, as_text, natural
from ..text.columns import HEX_VALUES
from .lookups import Unbroken

_MAX_DIGITS = 16
_KEPT_DIGITS = (np.tri(_MAX_DIGITS + 1, _MAX_DIGITS, -1, np.uint8)[:, ::-1] * np.uint8(255)).copy().view("V16").ravel()
"""For each count, the mask that keeps so many bytes at the end."""
_MARKS = len('"",')
"""The bytes that go with each string."""
_MARGIN = np.frombuffer(b'"",'.rjust(_MAX_DIGITS + 2), np.uint8)
_NONE: Columns = {"text": _MARGIN[:0], "size": np.zeros(0, np.int32)}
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
    """The text with a comma after each string, and the bytes that each takes. None if anything else lies between."""
    data += b","
    codes = without_escapes(data)
    quotes = np.flatnonzero(codes == ord('"'))
    opens, commas = np.append(quotes[::2], len(codes)), quotes[1::2] + 1
    if opens[0] or not np.array_equal(opens[1:] - 1, commas) or (codes.take(commas) != ord(",")).any():
        return None
    return {"text": np.frombuffer(data, np.uint8), "size": np.diff(opens).astype(np.int32)}


class Strings:
    """The index -1 stands for no string, which reads as an empty one."""

    def __init__(self, table: Unbroken | list[Any]) -> None:
        before: Columns = {"text": _MARGIN, "size": np.array([len(_MARGIN) - _MARKS, _MARKS])}
        columns = table.load(before, _NONE) if isinstance(table, Unbroken) else concatenate([before, _encoded(table)])
        self._data = columns["text"].data
        self._bounds = np.cumsum(columns["size"], out=columns["size"])
        """Where each starts, from that of -1 on."""

    def __len__(self) -> int:
        return len(self._bounds) - 2

    def get(self, index: Any) -> str | None:
        """None for whatever is not an index."""
        if 0 <= (index := natural(index)) < len(self):
            text: str = msgspec.json.decode(self._data[self._bounds[index + 1] : self._bounds[index + 2] - 1])
            return text
        return None

    def texts(self, indexes: Array) -> list[str]:
        data, starts, stops = self._data, self._bounds.take(indexes + 1), self._bounds.take(indexes + 2)
        items = b"".join([data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)])
        texts: list[str] = msgspec.json.decode(b"[%b]" % items[:-1])
        return texts

    def lengths(self, indexes: Array) -> Array:
        """In bytes of JSON."""
        lengths: Array = self._bounds.take(indexes + 2) - self._bounds.take(indexes + 1) - _MARKS
        return lengths

    def addresses(self, indexes: Array) -> tuple[Array, Array]:
        """Which of these are `0x` and hexadecimal digits; and their values, with 0 for the others."""
        stops, counts = self._bounds.take(indexes + 2) - len('",'), self.lengths(indexes) - 2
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
