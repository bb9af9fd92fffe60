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
    marks, quotes = _marks(codes, every=True)
    quoted = _odd_so_far(quotes)
    return _follow(codes, marks & (quoted if in_string else ~quoted))


def outer_commas(codes: Array) -> Array:
    """The offset of each comma that is in no string and no brackets."""
    offsets, depths = brackets(codes, in_string=False)
    commas = _offsets(_bits(codes == ord(",")) & ~_odd_so_far(_bits(codes == _QUOTE)))
    outer: Array = commas[np.append(0, depths).take(offsets.searchsorted(commas)) == 0]
    return outer


def sum_up(codes: Array, block_bytes: int) -> Summary:
    """`block_bytes` is a multiple of 64."""
    if codes.max() < ord("{") and not (codes == _QUOTE).any():
        return _sum_up_numbers(codes, block_bytes)
    marks, quotes = _marks(codes, every=False)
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


def _marks(codes: Array, every: bool) -> tuple[Array, Array]:
    """The bits of brackets and of quotes. Unless `every`, those in `],[` are left out: nearly all of a table's."""
    folded = codes | 0x20  # square brackets become braces
    opening, quotes = _bits(folded == ord("{")), _bits(codes == _QUOTE)
    marks = opening | _bits(folded == ord("}"))
    if not every:
        row_ends = _bits(codes == ord("]")) & (opening >> 2) & ~((marks | quotes) >> 1)
        marks &= ~(row_ends | row_ends << 2)
    return marks, quotes


def _bits(mask: Array) -> Array:
    """In words."""
    bits = np.packbits(mask, bitorder="little")
    return (np.concatenate([bits, np.zeros(-len(bits) % 8, np.uint8)]) if len(bits) % 8 else bits).view("<u8")


def _odd_so_far(words: Array) -> Array:
    """For each bit, whether an odd number are set up to and including it."""
    if not words.any():
        return words
    words = words.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return words


def _offsets(marks: Array) -> Array:
    words = (marks != 0).nonzero()[0]
    bits = (
        np.unpackbits(marks.take(words).astype("<u8", copy=False).view(np.uint8), bitorder="little")
        .view(bool)
        .nonzero()[0]
    )
    offsets: Array = words.take(bits >> 6) << 6 | bits & 63
    return offsets


def _follow(codes: Array, marks: Array) -> tuple[Array, Array]:
    offsets = _offsets(marks)
    steps = ord("|") - (codes.take(offsets) | 0x20).astype(np.int64)  # it lies between the two braces
    return offsets, np.cumsum(steps)
