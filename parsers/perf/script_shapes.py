"""A large program has far more sampled addresses than functions, and parsing a line is slow.

So lines are parsed once for each *shape*: their text with the digits that vary within a function written over.

    cycles:      7f0b68d61a86 tunables_init+0x116 (/lib/ld.so)
    cycles:      7f0bfedcba97 tunables_init+0x000 (/lib/ld.so)

A frame whose address ends in that placeholder gets the digits back. Any other was not read from that column.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges
from ...core.model import Array
from ..text.columns import MARGIN, Text
from ..text.slices import Slices

_PLACEHOLDER = 0xFEDCBA97
_DIGITS = np.frombuffer(b"%x" % _PLACEHOLDER, np.uint8)
_LOWER_CASE = 0x20
"""A bit that digits and spaces have too."""
_FEW_LINES = 1500
"""Up to so many distinct ones in a batch, the cache of parsed lines does better."""


class Shapes(NamedTuple):
    texts: list[bytes]
    places: Array
    """Each line's shape."""
    digits: Array
    """For each line, the number that the placeholder stands for."""


def with_digits(addresses: Array, digits: Array) -> Array:
    """The uint64 addresses of lines, from those of their shapes."""
    stands_in = addresses.astype(np.uint32) == _PLACEHOLDER
    return np.where(stands_in, addresses - np.uint64(_PLACEHOLDER) + digits, addresses)


def shapes_of(lines: list[bytes], has_event: bool) -> Shapes:
    """Of tails, in which the address follows an event; or else of whole lines, in which it follows a tab."""
    digits = np.full(len(lines), _PLACEHOLDER, np.uint32)
    if len(lines) <= _FEW_LINES:
        return Shapes(lines, np.arange(len(lines)), digits)
    text = Text(b"\n".join(lines))
    stops = np.flatnonzero(text.bytes == ord("\n"))[MARGIN:][: len(lines)]
    starts = np.append(MARGIN, stops + 1)[:-1]
    breaks, masked = text.any_of(b" \n"), text.bytes.copy()

    lead = breaks.next(text.non_spaces.next(starts)) if has_event else starts + 1
    ends = breaks.next(text.non_spaces.next(lead))
    rows = np.flatnonzero((text[lead - 1] == b"\t:"[has_event]) & (ends - len(_DIGITS) >= lead + has_event))
    rows = rows[(ends[rows] <= stops[rows]) & (text[ends[rows] - 1] != ord(" "))]
    columns = ends[rows, None] + np.arange(-len(_DIGITS), 0)
    values, hex_ends = text.hex_integer(text.non_spaces.next(columns[:, 0]))
    is_hex = (hex_ends == ends[rows]) & (text[columns] & _LOWER_CASE).all(axis=1)
    masked[columns[is_hex]], digits[rows[is_hex]] = _DIGITS, values[is_hex]

    offsets = text.any_of(b"+").previous(stops) + 3
    ends = text.hex_integer(offsets)[1]
    is_offset = (offsets > starts + 2) & text.has(offsets - 3, b"+0x") & text.has(ends, b" (")
    masked[ranges(offsets[is_offset], (ends - offsets)[is_offset])] = ord("0")
    return Shapes(*Slices(masked.tobytes()).number(starts, stops), digits)
