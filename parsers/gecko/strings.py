"""A string table, kept end to end. Most of it is addresses, which are read without a Python object for each."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core.model import Array
from ...core.numbering import integers
from ..json.values import as_text, natural
from ..text.columns import HEX_VALUES

_MAX_DIGITS = 16
_KEPT_DIGITS = (np.tri(_MAX_DIGITS + 1, _MAX_DIGITS, -1, np.uint8)[:, ::-1] * np.uint8(255)).copy().view("V16").ravel()
"""For each count, the mask that keeps so many bytes at the end."""


class Strings:
    """The index -1 stands for no string, which reads as an empty one."""

    def __init__(self, batches: Iterable[list[Any]]) -> None:
        self._data = bytearray(_MAX_DIGITS)
        lengths = [integers([_MAX_DIGITS])]
        for batch in batches:
            try:
                parts = list(map(str.encode, batch))
            except TypeError:
                parts = [as_text(each).encode() for each in batch]
            self._data += b"".join(parts)
            lengths.append(integers(list(map(len, parts))))
        self._bounds = np.cumsum(np.concatenate(lengths))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def get(self, index: Any) -> str | None:
        """None for whatever is not an index."""
        if 0 <= (index := natural(index)) < len(self):
            return self._data[self._bounds[index] : self._bounds[index + 1]].decode()
        return None

    def texts(self, indexes: Array) -> list[str]:
        data, starts, stops = self._data, self._bounds[indexes].tolist(), self._bounds[indexes + 1].tolist()
        return [data[start:stop].decode() for start, stop in zip(starts, stops, strict=True)]

    def lengths(self, indexes: Array) -> Array:
        lengths: Array = np.maximum(self._bounds[indexes + 1] - self._bounds[indexes], 0)
        return lengths

    def addresses(self, indexes: Array) -> tuple[Array, Array]:
        """Which of these are `0x` and hexadecimal digits; and their values, with 0 for the others."""
        stops, counts = self._bounds[indexes + 1], self.lengths(indexes) - 2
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
