"""The brackets in a stretch of JSON that may start anywhere, found with a bit for each byte."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import run_lengths, run_starts
from ...core.model import Array

_BACKSLASH, _QUOTE = b'\\"'


class Summary(NamedTuple):
    """A row for each block of a stretch, counted from the start of the stretch.

    Depths come twice: as they are if the stretch starts outside a string, and if it starts inside one.
    """

    odd_quotes: Array
    """Up to the end of the block."""
    depths: tuple[Array, Array]
    """At the end of the block."""
    floors: tuple[Array, Array]
    """The lowest within it. An array that another array or an object follows may not be seen to close."""


def without_escapes(data: bytes) -> Array:
    """The bytes, with escaped quotes blanked out. The first is taken not to be escaped."""
    codes = np.frombuffer(data, np.uint8)
    if b"\\" in data:
        slashes = np.flatnonzero(codes[:-1] == _BACKSLASH)
        runs = run_starts(slashes - np.arange(len(slashes)))
        lengths = run_lengths(runs, len(slashes))
        escaped = (slashes[runs] + lengths)[lengths & 1 == 1]
        codes = codes.copy()
        codes[escaped[codes[escaped] == _QUOTE]] = ord("_")
    return codes


def brackets(codes: Array, in_string: bool) -> tuple[Array, Array]:
    """The offset of each bracket outside strings, and the depth after it."""
    opening, closing, quotes = _classes(codes)
    quoted = _odd_so_far(quotes)
    return _follow(codes, (opening | closing) & (quoted if in_string else ~quoted))


def sum_up(codes: Array, block_bytes: int) -> Summary:
    """`block_bytes` is a multiple of 64."""
    if codes.max() < ord("{") and not (codes == _QUOTE).any():
        return _sum_up_numbers(codes, block_bytes)
    opening, closing, quotes = _classes(codes)
    marks = opening | closing
    row_ends = _bits(codes == ord("]")) & (opening >> 2) & ~((marks | quotes) >> 1)
    marks &= ~(row_ends | row_ends << 2)  # nearly all the brackets of a table
    quoted = _odd_so_far(quotes)
    edges = np.append(np.arange(0, len(codes), block_bytes), len(codes))

    def by_block(marks: Array) -> tuple[Array, Array]:
        offsets, depths = _follow(codes, marks)
        depths, before = np.append(0, depths), offsets.searchsorted(edges)
        ends = depths[before[1:]]
        return ends, np.minimum(np.minimum.reduceat(depths, before[:-1]), ends)

    (outside, outside_floors), (inside, inside_floors) = by_block(marks & ~quoted), by_block(marks & quoted)
    lasts = edges[1:] - 1
    odd_quotes = quoted.view(np.uint8)[lasts >> 3] >> (lasts & 7) & 1 == 1
    return Summary(odd_quotes, (outside, inside), (outside_floors, inside_floors))


def _sum_up_numbers(codes: Array, block_bytes: int) -> Summary:
    """With no key or brace to follow it, a member's value can only close at the very end."""
    opened, closed = (np.bitwise_count(_bits(codes == bracket)).view(np.int8) for bracket in b"[]")
    changes = np.add.reduceat(opened - closed, np.arange(0, len(opened), block_bytes // 64), dtype=np.int64)
    depths, zeros = np.cumsum(changes), np.zeros_like(changes)
    return Summary(zeros != 0, (depths, zeros), (np.minimum(depths, depths - changes), zeros))


def _classes(codes: Array) -> tuple[Array, Array, Array]:
    """The bits of opening brackets, of closing ones and of quotes."""
    folded = codes | 0x20  # square brackets become braces
    return _bits(folded == ord("{")), _bits(folded == ord("}")), _bits(codes == _QUOTE)


def _bits(mask: Array) -> Array:
    """In words."""
    bits = np.packbits(mask, bitorder="little")
    return np.concatenate([bits, np.zeros(-len(bits) % 8, np.uint8)]).view("<u8")


def _odd_so_far(words: Array) -> Array:
    """For each bit, whether an odd number are set up to and including it."""
    words = words.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return words


def _follow(codes: Array, marks: Array) -> tuple[Array, Array]:
    words = np.flatnonzero(marks != 0)
    bits = np.flatnonzero(np.unpackbits(marks.take(words).astype("<u8").view(np.uint8), bitorder="little").view(bool))
    offsets = words.take(bits >> 6) << 6 | bits & 63
    steps = ord("|") - (codes.take(offsets) | 0x20).astype(np.int64)  # it lies between the two braces
    return offsets, np.cumsum(steps)
