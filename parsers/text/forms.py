"""Parts of lines that have only a few *forms*, such as a time with so many digits.

A pattern finds the form of one line. All the lines that fit it have their numbers at the same places, so they are read
with no search.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.model import Array
from .columns import DIGIT_BITS, Text, decimal

T = TypeVar("T")

ANYTHING = b"\0"
_POWERS: list[int] = [10**power for power in range(19)]
_ALL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_RAISED = bytes(0x76 if byte == ord("0") else 0 for byte in range(256))
_CHECKED = bytes({ANYTHING[0]: 0, ord("0"): 0x80}.get(byte, 0xFF) for byte in range(256))


class Form(NamedTuple):
    example: bytes
    """A digit stands for any digit, and `ANYTHING` for any byte. It is shorter than the text's margin."""
    offset: int = 0
    """Where it starts, from the position of its row."""
    followers: Array | None = None
    """For each byte, whether it may come next."""


class Grid:
    """The bytes from some positions on, a row for each."""

    def __init__(self, text: Text, start: Array, width: int) -> None:
        self._bytes = text.window(start - 8, width + 16)

    def word(self, place: int) -> Array:
        """The eight bytes from a place in each row."""
        return np.ndarray(len(self._bytes), "<u8", self._bytes, place + 8, self._bytes.strides)

    def value(self, start: int, stop: int) -> Array | int:
        """The number that the digits between two places spell."""
        if stop <= start:
            return 0
        value = decimal(self.word(stop - 8) & DIGIT_BITS[min(stop - start, 8)])
        return value + self.value(start, stop - 8) * 10**8 if stop - start > 8 else value

    def fixed_point(self, start: int, point: int, stop: int, decimals: int) -> Array | int:
        """As `Text.fixed_point`."""
        digits = min(max(stop - point - 1, 0), decimals)
        fraction = self.value(point + 1, point + 1 + digits)
        return self.value(start, point) * _POWERS[decimals] + fraction * _POWERS[decimals - digits]

    def fits(self, form: Form) -> Array:
        example = form.example.translate(_ALL_ZEROS) + ANYTHING * (-len(form.example) % 8)
        masks = (np.frombuffer(example.translate(table), "<u8") for table in (None, _RAISED, _CHECKED))
        wrong = np.zeros(len(self._bytes), np.uint64)
        # What differs from the example is 0 in a plain byte. In a digit it is below 10: raised, it has no top bit.
        for place, (expected, raised, checked) in enumerate(zip(*masks, strict=True)):
            differing = self.word(8 * place) ^ expected
            differing |= differing + raised
            differing &= checked
            wrong |= differing
        fits: Array = wrong == 0
        if form.followers is not None:
            fits &= form.followers.take(self.word(len(form.example)).view(np.int64) & 0xFF)
        return fits


def by_form(
    text: Text, at: Array, rows: Array, form_of: Callable[[int], tuple[Form, T] | None]
) -> Iterator[tuple[Array, Array, Grid, T]]:
    """For each form: the rows that have none yet, whether each has this one, their bytes, and what came with the form.

    `form_of` is asked about the first row of each form, and about every row that has none.
    """
    while len(rows):
        for skipped in range(len(rows)):
            if found := form_of(int(rows[skipped])):
                break
        else:
            return
        rows, (form, value) = rows[skipped:], found
        grid = Grid(text, at.take(rows) + form.offset, len(form.example))
        fits = grid.fits(form)
        fits[0] = True
        yield rows, fits, grid, value
        rows = rows.compress(~fits)
