"""Finding the records in pages of a ring buffer. A page is a u64 time, a long with its fill, and records.

A record starts with a word of 5 bits of type and 27 of time since the one before:

    type 1 to 28   that many words of payload
    0              a word with the length, and a longer payload
    29             a word with the length, and nothing of use; with no time, the page ends here
    30, 31         a word with the upper bits of a longer time: since the record before, or since boot

Pages are independent, so all are walked in step, and the loop turns only as often as the fullest has records.
"""

import struct
from typing import NamedTuple

import numpy as np

from ...core.arrays import numbers_at, run_lengths
from ...core.model import Array

_LONG, _PADDING, _EXTEND, _STAMP = 0, 29, 30, 31
_DELTA_BITS = 27
_FILL_MASK = (1 << 27) - 1
_HAS_LOST, _HAS_LOST_COUNT = 1 << 31, 1 << 30
_STEPS = np.array([0, *range(2, 30), 0, 2, 2])
"""The words in a record of each type; 0 where it says so itself."""


class Records(NamedTuple):
    """Those with a payload, in order."""

    heads: Array
    starts: Array
    """Of the payloads. Both are in bytes."""
    sizes: Array
    pages: Array
    times: Array


def payload_at(data: bytes, head: int, order: str) -> bytes:
    word, length = struct.unpack(order + "II", data[head : head + 8].ljust(8))
    type = word & 31 if order == "<" else word >> _DELTA_BITS
    return data[head + 8 : head + 4 + length] if type == _LONG else data[head + 4 : head + 4 + 4 * type]


class Pages:
    def __init__(self, data: bytes, count: int, page_bytes: int, order: str, long_bytes: int) -> None:
        """`data` goes on for at least a word after its pages."""
        self._order, self._page_bytes = order, page_bytes
        self._words = np.frombuffer(data, order + "u4", count * page_bytes // 4 + 1).astype(np.uint32, copy=False)
        starts, long = np.arange(count) * page_bytes, f"{order}u{long_bytes}"
        self.times, commits = numbers_at(data, starts, order + "i8"), numbers_at(data, starts + 8, long)
        self._firsts = starts + 8 + long_bytes
        self._ends = self._firsts + (commits & _FILL_MASK)
        self.is_damaged = self._ends > starts + page_bytes
        """Of each page. `records` finds more."""
        self._ends[self.is_damaged] = 0
        self.lost = (commits & _HAS_LOST > 0) * ~self.is_damaged * 1
        """How many events were lost before each; 1 where that is not told."""
        told = np.flatnonzero(
            self.lost * (commits & _HAS_LOST_COUNT) * (self._ends + long_bytes <= starts + page_bytes)
        )
        self.lost[told] = numbers_at(data, self._ends[told], long).clip(1, 1 << 40)

    def _split(self, words: Array) -> tuple[Array, Array]:
        """Into types and deltas. Big-endian compilers fill bit fields from the top."""
        return (words & 31, words >> 5) if self._order == "<" else (words >> _DELTA_BITS, words & _FILL_MASK)

    def _own_steps(self, at: Array) -> Array:
        types, deltas = self._split(self._words.take(at))
        steps = 1 + (self._words.take(at + 1).astype(np.int64) + 3 >> 2)
        return np.where((types == _PADDING) & (deltas == 0), self._page_bytes, steps)

    def _walk(self) -> Array:
        """The word at which each record starts."""
        words, is_start = self._words, np.zeros(len(self._words), bool)
        at, ends = self._firsts >> 2, self._ends >> 2
        while True:
            if not (goes_on := at < ends).all():
                at, ends = at[goes_on], ends[goes_on]
            if not len(at):
                return np.flatnonzero(is_start)
            is_start[at] = True
            heads = words.take(at)
            steps = _STEPS.take(heads & 31 if self._order == "<" else heads >> _DELTA_BITS)
            if not steps.all():
                rows = np.flatnonzero(steps == 0)
                steps[rows] = self._own_steps(at.take(rows))
            at += steps

    def records(self) -> Records:
        at = self._walk()
        types, deltas = (column.astype(np.int64) for column in self._split(self._words.take(at)))
        pages = at >> self._page_bytes.bit_length() - 3
        heads = at << 2
        starts, sizes = heads + 4, types << 2
        special = np.flatnonzero((types == _LONG) | (types > _PADDING))
        kind, second = types.take(special), self._words.take(at.take(special) + 1).astype(np.int64)
        deltas[special] |= (second << _DELTA_BITS) * (kind != _LONG)
        long = special[kind == _LONG]
        starts[long], sizes[long] = starts[long] + 4, second[kind == _LONG] - 4

        # Each page and each stamp sets the time, and the deltas add up from there.
        is_set = np.diff(pages, prepend=-1) > 0
        is_set[special[kind == _STAMP]] = True
        sets = np.flatnonzero(is_set)
        base = self.times.take(pages.take(sets))
        base = np.where(types.take(sets) == _STAMP, base >> 59 << 59, base)
        times = np.cumsum(deltas)
        times += np.repeat(base + deltas.take(sets) - times.take(sets), run_lengths(sets, len(at)))

        has_payload, is_whole = types < _PADDING, starts + sizes <= self._ends.take(pages)
        self.is_damaged[pages[has_payload & ~is_whole]] = True
        records = Records(heads, starts, sizes, pages, times)
        kept = has_payload & is_whole
        return records if kept.all() else Records(*(column.compress(kept) for column in records))
