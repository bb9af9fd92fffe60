"""A large program has far more sampled addresses than functions, and parsing a line is slow.

So lines are parsed once for each *shape*: their text with the digits that vary within a function written over.

    cycles:      7f0b68d61a86 tunables_init+0x116 (/lib/ld.so)
    cycles:      7f0bfedcba97 tunables_init+0x000 (/lib/ld.so)

A frame whose address ends in that placeholder gets the digits back. Any other was not read from that column.
"""

from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ..text.columns import MARGIN, Text
from ..text.slices import Slices

_PLACEHOLDER = 0xFEDCBA97
_DIGITS = np.frombuffer(b"%x" % _PLACEHOLDER, np.uint8)
_VALUES = np.array([b"0123456789abcdef".find(byte if byte != ord(" ") else b"0") for byte in range(256)], np.int8)
_OFFSET_DIGITS = 5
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
    values = _VALUES.take(text[columns])
    is_hex = values.min(axis=1) >= 0
    masked[columns[is_hex]] = _DIGITS
    digits[rows[is_hex]] = (values[:, 0::2] << 4 | values[:, 1::2]).view(">u4")[is_hex, 0]

    offsets = text.any_of(b"+").previous(stops) + 3
    ends = breaks.next(offsets)
    is_offset = (offsets > starts + 2) & text.has(offsets - 3, b"+0x") & text.has(ends, b" (")
    for place in range(_OFFSET_DIGITS):
        at = offsets[is_offset & (offsets + place < ends) & (ends - offsets <= _OFFSET_DIGITS)] + place
        masked[at[_VALUES.take(text[at]) >= 0]] = ord("0")
    return Shapes(*Slices(masked.tobytes()).number(starts, stops), digits)
