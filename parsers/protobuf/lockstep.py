"""Many messages at once: each round reads one field of every message that has more."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import constant, group_order, ranges
from ...core.columns import sort_order
from ...core.model import Array
from ...core.numbering import integers
from ..text.slices import Slices
from .message import BYTES, FIXED_32, FIXED_64, MAX_TAG, VARINT, Malformed, read_field, text

MAX_RUN_FIELD_BYTES = 1 << 16

_FEW_ROWS = 64
"""A round costs as much as stepping over this many fields one by one."""
_MAX_VARINT_BYTES = 10
_SHORT_BYTES = 16
_ROWS_AT_ONCE = 1 << 14
"""So that a round's columns stay in the processor's cache."""
_LARGE_TAG = 255
_MIN_RUN_BYTES = 1 << 10
_BEYOND = 1 << 40
"""The length of a malformed field, so that it overruns its message."""
_WIDTHS = np.array([0, 8, 0, _BEYOND, _BEYOND, 4, _BEYOND, _BEYOND])
_NOTHING = np.zeros(0, np.int64)


class Wire(Slices):
    """Bytes that hold messages. Positions count from their start."""

    def __init__(self, *parts: bytes | memoryview) -> None:
        super().__init__(b"".join([*parts, bytes(64)]), has_margin=True)
        self.size = len(self.data) - 64
        self.bytes = np.frombuffer(self.data, np.uint8)
        self._words = np.ndarray(len(self.data) - 7, "S8", self.data, strides=(1,))
        self._runs: dict[int, _Runs] = {}

    def words(self, at: Array) -> Array:
        """The eight bytes from each position, as uint64."""
        words: Array = self._words[at].view("<u8")
        return words

    def varints(self, at: Array) -> tuple[Array, Array]:
        """The value at each position, and its end."""
        first = self.bytes.take(at)
        value, end = first.astype(np.int64), at + 1
        if len(rows := (first > 127).nonzero()[0]):
            value[rows], end[rows] = self._long_varints(at.take(rows))
        return value, end

    def _long_varints(self, at: Array) -> tuple[Array, Array]:
        # The lowest clear top bit marks the last byte. Each step then closes the gaps between neighbouring groups.
        word = self.words(at)
        last = ~word & 0x8080808080808080
        kept = last ^ (last - 1)
        word &= kept
        word &= 0x7F7F7F7F7F7F7F7F
        for gap, upper in (1, 0x7F007F007F007F00), (2, 0x3FFF00003FFF0000), (4, 0x0FFFFFFF00000000):
            moved = word & upper
            word ^= moved
            moved >>= gap
            word |= moved
        value, end = word.view(np.int64), at + (np.bitwise_count(kept) >> 3)
        if len(rows := (last == 0).nonzero()[0]):
            ninth, tenth = (self.bytes[step:].take(at.take(rows)).astype(np.int64) for step in (8, 9))
            more = ninth >> 7
            value[rows] |= (ninth & 127) << 56 | (tenth & more) << 63
            end[rows] += 1 + more + (tenth >> 7 & more) * _BEYOND
        return value, end

    def fields(self, at: Array) -> tuple[Array, Array, Array]:
        """`read_field` at each position. A malformed one ends beyond the data."""
        first = self.bytes.take(at)
        tag, start, kind = first.astype(np.uint32), at + 1, first & 7
        if len(rows := (first > 127).nonzero()[0]):
            upper, ends = self.varints(start.take(rows))
            tags = (upper << 7 | first.take(rows) & 127) * (upper.view(np.uint64) <= MAX_TAG >> 7)
            tag[rows], start[rows] = tags * (ends - start.take(rows) < _MAX_VARINT_BYTES), np.minimum(ends, self.size)
        value, end = self.varints(start)
        if len(rows := (kind == BYTES).nonzero()[0]):
            end[rows] += np.minimum(value.take(rows).view(np.uint64), _BEYOND).view(np.int64)
        if len(rows := ((kind & 5 > 0) | (tag < 8)).nonzero()[0]):
            value[rows] = width = np.where(tag.take(rows) < 8, _BEYOND, _WIDTHS.take(kind.take(rows)))
            end[rows] = start.take(rows) + width
        return tag, value, end

    def run(self, number: int, at: int, stop: int) -> tuple[Array, int]:
        """Skip ahead over fields of bytes with one number, below 16: where they start, before `stop`, and their end.

        It leaves out the first few and the last of a run, and any of `MAX_RUN_FIELD_BYTES`: step over those.
        """
        if self.bytes[at] != (tag := number << 3 | BYTES) or self.size < _MIN_RUN_BYTES:
            return _NOTHING, at
        if tag not in self._runs:
            self._runs[tag] = _Runs(self, tag)
        return self._runs[tag].follow(at, stop)

    def field_starts(self, at: int, stop: int, mostly: tuple[int, ...] = ()) -> Array:
        """Of one message, up to and with any that is malformed. Runs of the numbers in `mostly` cost little."""
        starts: list[int] = []
        parts, data = [], self.data
        with suppress(Malformed):
            while at < stop:
                if data[at] >> 3 in mostly and len((found := self.run(data[at] >> 3, at, stop))[0]):
                    parts += [integers(starts), found[0]]
                    starts, at = [], found[1]
                else:
                    starts.append(at)
                    at = read_field(data, at)[2]
        return np.concatenate([*parts, integers(starts)]) if parts else integers(starts)


class _Runs:
    """Every byte that equals a tag may start a field. Most false ones neither lead to another nor are led to."""

    def __init__(self, wire: Wire, tag: int) -> None:
        starts = (wire.bytes == tag).nonzero()[0]
        lengths, ends = wire.varints(starts + 1)
        ends += lengths
        kept = (wire.bytes.take(ends, mode="clip") == tag) & (lengths.view(np.uint64) < MAX_RUN_FIELD_BYTES)
        starts, ends = starts.compress(kept), ends.compress(kept)
        is_reached = np.zeros(len(wire.bytes), bool)
        is_reached[ends] = True
        kept = is_reached.take(starts)
        self._starts, self._ends = starts.compress(kept), ends.compress(kept)
        self._breaks: list[int] = (self._ends != np.append(self._starts[1:], -1)).nonzero()[0].tolist()
        """The rows whose end is not the next row's start."""

    def follow(self, at: int, stop: int) -> tuple[Array, int]:
        starts, ends, parts = self._starts.data, self._ends.data, []
        row, limit = bisect_left(starts, at), bisect_left(starts, stop)
        while row < limit and starts[row] == at:
            last = min(self._breaks[bisect_left(self._breaks, row)], limit - 1)
            parts.append(self._starts[row : last + 1])
            at = ends[last]
            row = bisect_left(starts, at, last, limit)
        return np.concatenate([_NOTHING, *parts]), at


class Strings(NamedTuple):
    """Fields of bytes, in order of the messages that they are in."""

    wire: Wire
    row: Array
    start: Array
    stop: Array

    def take(self, rows: Array | slice) -> "Strings":
        """By positions, a mask or a slice."""
        return Strings(self.wire, self.row[rows], self.start[rows], self.stop[rows])

    def messages(self, mostly: tuple[int, ...] = ()) -> "Messages":
        return Messages(self, mostly)

    def hashes(self) -> Array:
        """Short ones go apart, as a hash costs what the longest of its batch does."""
        is_long, hashes = self.stop - self.start > _SHORT_BYTES, np.empty(len(self.row), np.uint64)
        for rows in is_long.nonzero()[0], (~is_long).nonzero()[0]:
            if len(rows):
                hashes[rows] = self.wire.hashes(self.start.take(rows), self.stop.take(rows))
        return hashes

    def distinct(self) -> tuple[list[bytes], Array]:
        """The distinct ones, and each one's place among those."""
        return self.wire.number(self.start, self.stop) if len(self.row) else ([], _NOTHING)

    def texts(self) -> tuple[list[str], Array]:
        found, places = self.distinct()
        return list(map(text, found)), places

    def packed(self) -> "Numbers":
        """The varints that they hold. One that is cut short is left out."""
        lengths = self.stop - self.start
        positions = ranges(self.start, lengths)
        lasts = (self.wire.bytes.take(positions) < 128).nonzero()[0]
        owner = np.repeat(np.arange(len(lengths)), np.diff(lasts.searchsorted(lengths.cumsum()), prepend=0))
        ends = positions.take(lasts) + 1
        starts = np.where(np.diff(owner, prepend=-1), self.start.take(owner), np.roll(ends, 1))
        return Numbers(self.row.take(owner), self.wire.varints(starts)[0], ends)


class Numbers(NamedTuple):
    """The values of a repeated field, in order of the messages that they are in."""

    row: Array
    value: Array
    end: Array


class Messages:
    """A row for each message. One that `is_whole` says is not keeps the fields before its damage."""

    def __init__(self, strings: Strings, mostly: tuple[int, ...] = ()) -> None:
        """`mostly` is for long messages: the numbers of fields that come in runs of hundreds."""
        self.wire, self.parent, self.start, self.stop = strings
        self.count = len(self.start)
        self.is_whole = np.ones(self.count, bool)
        self._found: dict[int, Array] = {}
        rounds = [each for first in range(0, self.count, _ROWS_AT_ONCE) for each in self._rounds(first, mostly)]
        self.rows, self.tags, self._values, self.ends = map(
            np.concatenate, zip(*rounds or [(_NOTHING,) * 4], strict=True)
        )
        """Of all fields. Those of one message are in order, but not together."""

    def _rounds(self, first: int, mostly: tuple[int, ...]) -> Iterator[tuple[Array, Array, Array, Array]]:
        wire, end, stop = self.wire, self.start[first : first + _ROWS_AT_ONCE], self.stop[first : first + _ROWS_AT_ONCE]
        row, is_last = np.arange(first, first + len(end)), False
        while not is_last and len(more := (end < stop).nonzero()[0]):
            if len(more) < len(row):
                row, end, stop = row.take(more), end.take(more), stop.take(more)
            if is_last := len(row) <= _FEW_ROWS or bool(mostly):
                starts = [wire.field_starts(*each, mostly) for each in zip(end.tolist(), stop.tolist(), strict=True)]
                counts = list(map(len, starts))
                row, end, stop = row.repeat(counts), np.concatenate(starts), stop.repeat(counts)
            tag, value, end = wire.fields(end)
            if len(overruns := (end > stop).nonzero()[0]):
                self.is_whole[row.take(overruns)], tag[overruns] = False, 0
            yield row, tag, value, end

    @cached_property
    def _small_tags(self) -> tuple[Array, Array, Array]:
        """Bytes compare fastest, and large tags are rare: all tags as bytes; and the places and tags of the large."""
        small = np.minimum(self.tags, _LARGE_TAG).astype(np.uint8)
        large = (small == _LARGE_TAG).nonzero()[0]
        return small, large, self.tags.take(large)

    def find(self, number: int, kind: int) -> Array:
        """The places in `tags` of the fields with this number and wire type."""
        if (tag := number << 3 | kind) not in self._found:
            small, large, large_tags = self._small_tags
            self._found[tag] = (small == tag).nonzero()[0] if tag < _LARGE_TAG else large[large_tags == tag]
        return self._found[tag]

    def _in_order(self, number: int, kind: int) -> Array:
        """Where most messages have one, putting each in its place is quicker than a sort."""
        found = self.find(number, kind)
        if len(found) < 2 or ((rows := self.rows.take(found))[1:] >= rows[:-1]).all():
            return found
        if self.count // 4 < len(found) <= self.count:
            column = self._column(found, found, -1)
            if len(column := column.compress(column >= 0)) == len(found):
                return column
        return found.take(group_order(rows))

    def _column(self, found: Array, values: Array, default: int) -> Array:
        if not len(found):
            return constant(default, self.count)
        column = np.full(self.count, default)
        column[self.rows.take(found)] = values
        return column

    def has(self, number: int, kind: int = VARINT) -> Array:
        found = np.zeros(self.count, bool)
        found[self.rows.take(self.find(number, kind))] = True
        return found

    def number(self, number: int, default: int = 0) -> Array:
        """Each message's varint; of several the last. The column may be read-only."""
        found = self.find(number, VARINT)
        return self._column(found, self._values.take(found), default)

    def numbers(self, number: int, kind: int = VARINT) -> Numbers:
        """Packed or not. Fixed ones are given as their bits."""
        found = self._in_order(number, kind)
        row, value, end = self.rows.take(found), self._values.take(found), self.ends.take(found)
        if len(self.find(number, BYTES)):
            strings = self.strings(number)
            if kind == VARINT:
                packed = strings.packed()
            else:
                counts = (strings.stop - strings.start) // (width := _WIDTHS[kind])
                ends = strings.start.repeat(counts) + ranges(np.ones_like(counts), counts) * width
                packed = Numbers(strings.row.repeat(counts), np.full(len(ends), width), ends)
            row, value, end = map(np.concatenate, zip((row, value, end), packed, strict=True))
            order = sort_order(row)
            row, value, end = row[order], value[order], end[order]
        if kind in (FIXED_64, FIXED_32):
            value = self.wire.words(end - value).view(np.int64) & (-1 if kind == FIXED_64 else 0xFFFFFFFF)
        return Numbers(row, value, end)

    def strings(self, number: int) -> Strings:
        """Every field of bytes with this number."""
        return self.strings_at(self._in_order(number, BYTES))

    def strings_at(self, found: Array) -> Strings:
        """Those at some places in `tags`."""
        stop = self.ends.take(found)
        return Strings(self.wire, self.rows.take(found), stop - self._values.take(found), stop)

    def string(self, *numbers: int) -> Strings:
        """One for each message: the first of these fields that it has, or an empty one."""
        found = np.concatenate([self.find(number, BYTES) for number in reversed(numbers)])
        _, _, start, stop = self.strings_at(found)
        return Strings(self.wire, np.arange(self.count), self._column(found, start, 0), self._column(found, stop, 0))

    def take(self, rows: Array) -> "Messages":
        return Messages(Strings(self.wire, self.parent, self.start, self.stop).take(rows))

    def children(self, number: int) -> "Messages":
        """Their `parent` is a row here."""
        return Messages(self.strings(number))


def whole(data: bytes, mostly: tuple[int, ...] = ()) -> Messages:
    """All of `data` as one message."""
    return Messages(Strings(Wire(data), integers([0]), integers([0]), integers([len(data)])), mostly)
