"""Tables of whole numbers, which are most of a profile, read with no Python object for each."""

from math import nan
from typing import NamedTuple, Self

import msgspec
import numpy as np

from ...core.arrays import run_lengths
from ...core.model import Array
from ..text.columns import MARGIN, MAX_DIGITS, Text

_MIN_BYTES = 1 << 13
"""Below this, msgspec is done before numpy has started."""
_WORDS = {b"null": nan, b"false": 0, b"true": 1, b"-1": -1}
_VALUES, _SPELLINGS = np.zeros(256), np.ones(256, np.uint64)
"""By a word's first byte: what it means, and its bytes at the top of a number."""
for _word, _value in _WORDS.items():
    _VALUES[_word[0]], _SPELLINGS[_word[0]] = _value, int.from_bytes(_word.rjust(8, b"\0"), "little")


def plain_numbers(data: bytes) -> Array | None:
    """What `numbers` makes of a slice of an array, or None unless all its items are naturals and `_WORDS`."""
    cells = _Cells.of(data)
    return cells.values() if cells and cells.are_plain(len(cells.starts) + 1) else None


def plain_rows(data: bytes) -> tuple[Array, Array] | None:
    """The same for a slice whose items are arrays: their numbers end to end, and their lengths."""
    found = _rows(data)
    return found and (found[0].values(), found[1])


def plain_columns(data: bytes, places: list[int]) -> list[Array] | None:
    """Some columns of such a slice. A short row reads as null from its end on."""
    if not (found := _rows(data)):
        return None
    cells, widths = found
    if max(places) < len(places) == widths.min() == widths.max():
        values = cells.values()
        return [values[place :: len(places)] for place in places]
    firsts, columns = np.cumsum(widths) - widths, []
    for place in places:
        rows = np.flatnonzero(widths > place)
        columns.append(np.full(len(widths), nan))
        columns[-1][rows] = cells.at(firsts.take(rows) + place).values()
    return columns


class _Cells(NamedTuple):
    text: Text
    starts: Array
    stops: Array

    @classmethod
    def of(cls, data: bytes) -> Self | None:
        """The texts between commas."""
        if len(data) < _MIN_BYTES or b"." in data or b'"' in data:
            return None
        if b" " in data or b"\n" in data:
            try:
                data = msgspec.json.format(b"[%b]" % data, indent=-1)[1:-1]
            except (ValueError, RecursionError):
                return None
        text = Text(b",", data, b",")
        commas = np.flatnonzero(text.bytes == ord(","))
        return cls(text, commas[:-1] + 1, commas[1:])

    def at(self, cells: Array) -> "_Cells":
        return _Cells(self.text, self.starts.take(cells), self.stops.take(cells))

    def are_plain(self, marks: int) -> bool:
        """They are if so many commas and brackets, and whole words, account for every byte that is no digit."""
        text, lengths, firsts = self.text, self.stops - self.starts, self.text[self.starts]
        if (
            lengths.min(initial=1) < 1
            or lengths.max(initial=1) > MAX_DIGITS
            or ((firsts == ord("0")) & (lengths > 1)).any()
        ):
            return False
        left = np.count_nonzero(_is_no_digit(text.bytes[MARGIN : text.end])) - marks
        if left:
            cells = np.flatnonzero(_is_no_digit(firsts))
            firsts = firsts.take(cells)
            words = text.word(self.starts.take(cells)) << (64 - 8 * lengths.take(cells)).view(np.uint64)
            if (words != _SPELLINGS.take(firsts)).any():
                return False
            left -= int(lengths.take(cells).sum()) - np.count_nonzero(firsts == ord("-"))
        return not left

    def values(self) -> Array:
        values = self.text.value(self.starts, self.stops).astype(np.float64)
        if any(word[:1] in self.text.data for word in _WORDS):
            firsts = self.text[self.starts]
            words = np.flatnonzero(_is_no_digit(firsts))
            values[words] = _VALUES.take(firsts.take(words))
        return values


def _rows(data: bytes) -> tuple[_Cells, Array] | None:
    """The cells without their brackets, and how many each row has."""
    if not (cells := _Cells.of(data)):
        return None
    opens, closes = cells.text[cells.starts] == ord("["), cells.text[cells.stops - 1] == ord("]")
    if not (opens[0] and closes[-1] and np.array_equal(opens[1:], closes[:-1])):
        return None
    cells = _Cells(cells.text, cells.starts + opens, cells.stops - closes)
    firsts = np.flatnonzero(opens)
    widths = run_lengths(firsts, len(opens))
    if (is_empty := (cells.starts == cells.stops) & opens & closes).any():
        cells, widths = cells.at(np.flatnonzero(~is_empty)), widths - is_empty.take(firsts)
    return (cells, widths) if cells.are_plain(len(opens) + 1 + 2 * len(firsts)) else None


def _is_no_digit(codes: Array) -> Array:
    found: Array = codes - np.uint8(ord("0")) > 9
    return found
