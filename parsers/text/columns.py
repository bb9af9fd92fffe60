"""Moving through all the lines of a chunk at once: a position is a column, with a row for each line.

There are four ways to find things. `Places` finds the nearest byte of a class, after one pass over the text. `Nearby`
does so within a few bytes.
`Text.find` searches ranges, and costs only for the rows asked about. `Layouts` applies a pattern to parts that differ
from line to line in little but their digits, such as heads.
"""

import re
import string
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import chain

import numpy as np

from ...core.arrays import distinct
from ...core.model import Array
from ...core.numbering import integers
from ...core.recent_ids import RecentIds
from ..contract import Sink
from .slices import Slices

MARGIN = 256
"""Newlines on both sides of the text, so that looking a little beyond a line needs no check."""
MAX_DIGITS = 16
HEX_VALUES = bytes(int(chr(byte), 16) if chr(byte) in string.hexdigits else 255 for byte in range(256))
"""For `bytes.translate`: the value of each hexadecimal digit, and 255 for any other byte."""

_REACH = 56
_ONE = np.uint64(1)
DIGIT_BITS = np.array([0x0F0F0F0F0F0F0F0F >> 8 * rest << 8 * rest for rest in range(8, -1, -1)], np.uint64)
"""For each count of digits at the end of a word, the bits of their values."""
_ALL_ONES = bytes.maketrans(string.digits.encode(), b"1" * 10)


def _words(buffer: bytes | Array) -> Array:
    """The eight bytes from each position. numpy picks unaligned strings faster than unaligned numbers."""
    return np.ndarray(len(buffer) - 7, "S8", buffer, strides=(1,))


def _gather(words: Array, at: Array) -> Array:
    numbers: Array = words[at].view("<u8")
    return numbers


def _lowest_bit(words: Array) -> Array:
    """64 where none is set."""
    place: Array = np.bitwise_count(~words & (words - _ONE))
    return place


def _highest_bit(words: Array) -> Array:
    isolated = words & ~(words >> _ONE)  # no run of ones is left to round up into the next power of two
    place: Array = (isolated.astype(np.float64).view(np.int64) >> 52) - 1023
    return place


def decimal(digits: Array) -> Array:
    """The number in each word, whose bytes are the values of its digits. Each step joins neighbouring groups."""
    for count, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0)):
        digits *= 10**count << 8 * count | 1
        digits >>= 8 * count
        if mask:
            digits &= mask
    return digits.view(np.int64)


def packed(mask: Array) -> Array:
    """A bit for each byte of text. Classes are far cheaper to combine in this form."""
    return np.packbits(mask, bitorder="little")


def moved(bits: Array, step: int) -> Array:
    """`packed` bits, each this many bytes later in the text; earlier if it is negative."""
    words, size = bits.view("<u8"), np.uint64(abs(step))
    result: Array = words << size if step > 0 else words >> size
    if step > 0:
        result[1:] |= words[:-1] >> (64 - size)
    else:
        result[:-1] |= words[1:] << (64 - size)
    return result.view(np.uint8)


def positions(bits: Array, sizes: Sequence[int] = (8, 1)) -> Array:
    """Of the `packed` bits that are set. It is quicker if no two share a group of one of these `sizes` in bytes."""
    for size in sizes:
        groups = bits.view(f"<u{size}")
        if np.bitwise_count(groups).max(initial=0) <= 1:
            filled = np.flatnonzero(groups != 0)
            found: Array = filled * (8 * size) + np.bitwise_count(groups.take(filled) - 1)
            return found
    filled = np.flatnonzero(bits != 0)
    each = np.flatnonzero(np.unpackbits(bits.take(filled), bitorder="little").view(bool))
    return filled.take(each >> 3) * 8 + (each & 7)


class Places:
    """Where the bytes of one class are. A search that finds none stops in the margin."""

    def __init__(self, members: Array) -> None:
        """`members` are `packed`."""
        self._packed = members.copy()
        self._packed[[MARGIN // 16, -MARGIN // 8 - 8]] |= 1
        self._bits = _words(self._packed)

    @cached_property
    def _filled(self) -> tuple[Array, Array]:
        """For searches that go far: the aligned words that have a member, and how many of them lie before each word."""
        filled = self._packed.view("<u8") != 0
        return np.flatnonzero(filled), np.cumsum(filled) - filled

    def next(self, at: Array, tries: int = 1) -> Array:
        """The first at or after each position. More `tries` are quicker if it is at most a few words away."""
        bits = _gather(self._bits, at >> 3)
        bits >>= (at & 7).view(np.uint64)
        found: Array = at + _lowest_bit(bits)
        if len(far := (bits == 0).nonzero()[0]) and tries > 1:
            found[far] = self.next(at.take(far) + _REACH, tries - 1)
        elif len(far):
            at, (filled, before) = at.take(far), self._filled
            word = filled.take(before.take((at >> 6) + 1), mode="clip")
            rest = self._packed.view("<u8").take(at >> 6) >> (at & 63).view(np.uint64)
            later = word * 64 + _lowest_bit(self._packed.view("<u8").take(word))
            found[far] = np.where(rest, at + _lowest_bit(rest), later)
        return found

    def previous(self, at: Array) -> Array:
        """The last before each position."""
        first = at - _REACH
        bits = _gather(self._bits, first >> 3) >> (first & 7).view(np.uint64)
        bits &= np.uint64((1 << _REACH) - 1)
        found: Array = first + _highest_bit(bits)
        if len(far := (bits == 0).nonzero()[0]):
            at, (filled, before) = at.take(far), self._filled
            word = filled.take(before.take(at >> 6) - 1, mode="clip")
            rest = self._packed.view("<u8").take(at >> 6) & ((_ONE << (at & 63).view(np.uint64)) - _ONE)
            earlier = word * 64 + _highest_bit(self._packed.view("<u8").take(word))
            found[far] = np.where(rest, (at & -64) + _highest_bit(rest), earlier)
        return found


class Nearby:
    """The 32 or 64 bytes from each of some positions. A class of them is a word for each, with a bit for each byte.

    This is quicker than `Places` if most searches end within them.
    """

    def __init__(self, text: Slices, start: Array, width: int) -> None:
        self._start, self._type = start, f"<u{width // 8}"
        self.bytes = text.window(start, width).view(np.uint8)

    def bits(self, mask: Array) -> Array:
        """Of a mask for `bytes`."""
        return packed(mask).view(self._type)

    def first(self, bits: Array) -> Array:
        """The position of each row's first member; just beyond the row if it has none."""
        found: Array = self._start + np.bitwise_count(~bits & (bits - 1))
        return found

    def last(self, bits: Array) -> Array:
        """Far before the row if it has none."""
        found: Array = self._start + _highest_bit(bits)
        return found


class Text(Slices):
    """Positions count from the start of `data`, which has the margin."""

    def __init__(self, *parts: bytes | memoryview) -> None:
        self.end = MARGIN + sum(map(len, parts))
        super().__init__(b"".join([b"\n" * MARGIN, *parts, b"\n" * (2 * MARGIN - self.end % 64)]), has_margin=True)
        self.bytes = np.frombuffer(self.data, np.uint8)
        self._words = _words(self.data)
        self._places: dict[bytes, Places] = {}
        self._bits: dict[int, Array] = {}

    def __getitem__(self, at: Array) -> Array:
        return self.bytes.take(at)

    def lines(self) -> tuple[Array, Array]:
        """Where each starts and stops, without its line end or the padding that a terminal leaves."""
        ends, whole = self.bits(ord("\n"))[MARGIN // 8 :], (self.end - MARGIN) // 64 * 8
        last = np.flatnonzero(np.unpackbits(ends[whole : whole + 8], bitorder="little")) + 8 * whole
        stop = np.append(positions(ends[:whole], sizes=(4, 1)), last) + MARGIN
        stop = stop[: stop.searchsorted(self.end - 1) + 1]
        return np.append(MARGIN, stop[:-1] + 1), self.strip(stop)

    def strip(self, stop: Array) -> Array:
        last = self[stop - 1]
        if len(rows := np.flatnonzero((last == ord(" ")) | (last == ord("\r")))):
            stop = stop.copy()
            stop[rows] = Places(~(self.bits(ord(" ")) | self.bits(ord("\r")))).previous(stop[rows]) + 1
        return stop

    def bits(self, character: int) -> Array:
        """Where it stands, `packed`."""
        if character not in self._bits:
            self._bits[character] = packed(self.bytes == character)
        return self._bits[character]

    def any_of(self, characters: bytes) -> Places:
        """Each character costs a pass over the text, so for few rows `find` is quicker."""
        if characters not in self._places:
            self._places[characters] = Places(reduce(np.bitwise_or, map(self.bits, characters)))
        return self._places[characters]

    @cached_property
    def non_spaces(self) -> Places:
        return Places(~self.bits(ord(" ")))

    @cached_property
    def non_digits(self) -> Places:
        return Places(packed(self.bytes - np.uint8(ord("0")) > 9))

    def find(self, start: Array, stop: Array, text: bytes, last: bool = False) -> Array:
        """Where the first or the last occurrence starts in each range; its `stop` if there is none."""
        length = np.maximum(stop - start, 0)
        longest = int(length.max(initial=1))
        search = np.strings.rfind if last else np.strings.find
        place = search(self.window(start, min(longest, MARGIN)), text, 0, length)
        found: Array = np.where(place < 0, stop, start + place)
        if longest > MARGIN:
            long = np.flatnonzero((length > MARGIN) & ((place < 0) | last))
            search_one = self.data.rfind if last else self.data.find
            bounds = zip(start[long].tolist(), stop[long].tolist(), strict=True)
            place = integers([search_one(text, start, stop) for start, stop in bounds])
            found[long] = np.where(place < 0, stop[long], place)
        return found

    def has(self, at: Array, expected: bytes) -> Array:
        """Whether these bytes stand at each position."""
        words, first = self.word(at), expected[:8]
        words &= (1 << 8 * len(first)) - 1
        found: Array = words == int.from_bytes(first, "little")
        if len(expected) > 8 and len(rows := found.nonzero()[0]):
            found[rows] = self.has(at.take(rows) + 8, expected[8:])
        return found

    def value(self, start: Array, stop: Array) -> Array:
        """The number that each run of digits spells, 0 for an empty one. Only the last `MAX_DIGITS` count."""
        length = stop - start
        value = self._eight_digits(stop, length)
        if length.max(initial=0) > 8:
            value += self._eight_digits(stop - 8, length - 8) * 10**8
        return value

    def fixed_point(self, start: Array, point: Array, stop: Array, decimals: int) -> Array:
        """Numbers whose parts `number_places` found, times 10 to the power `decimals`."""
        digits = np.minimum(np.maximum(stop - point - 1, 0), decimals)
        fraction = self.value(point + 1, point + 1 + digits) * (10 ** np.arange(decimals, -1, -1)).take(digits)
        value: Array = self.value(start, point) * 10**decimals + fraction
        return value

    def _eight_digits(self, stop: Array, length: Array) -> Array:
        digits = _gather(self._words, stop - 8)
        digits &= DIGIT_BITS.take(length, mode="clip")
        return decimal(digits)

    def integer(self, start: Array) -> tuple[Array, Array]:
        """The number at each position, or -1 if no digit is there; and where it ends."""
        digits = _gather(self._words, start)
        digits ^= 0x3030303030303030
        bits = _lowest_bit((digits.view(np.uint8) > 9).view("<u8"))
        digits <<= 64 - bits
        value, stop = decimal(digits) - (bits == 0), start + (bits >> 3)
        if len(long := (bits == 64).nonzero()[0]):
            stop[long] = self._digits_end(stop.take(long))
            value[long] = self.value(start.take(long), stop.take(long))
        return value, stop

    def _digits_end(self, at: Array) -> Array:
        near = Nearby(self, at, 32)
        end = near.first(near.bits(near.bytes - np.uint8(ord("0")) > 9))
        return end if (end - at).max() < 32 else self.non_digits.next(at)

    def word(self, at: Array) -> Array:
        """The eight bytes from each position, as a little-endian number."""
        return _gather(self._words, at)

    def hex_integer(self, start: Array) -> tuple[Array, Array]:
        """The uint64 that up to 16 digits from each position spell, or 0 if none is there; and where they end."""
        halves = np.frombuffer(self.window(start, 16).tobytes().translate(HEX_VALUES), "<u8").reshape(-1, 2).T
        value, stop, goes_on = np.zeros(len(start), np.uint64), start, np.ones(len(start), bool)
        # A half has a byte for each digit, whose top bit is set from the first that is none. Bytes become nibbles.
        for digits in halves:
            count = (_lowest_bit(digits & np.uint64(0x8080808080808080)) >> 3) * goes_on
            digits = digits.byteswap() >> (64 - 8 * count)
            for shift, mask in ((4, 0x00FF00FF00FF00FF), (8, 0x0000FFFF0000FFFF), (16, 0xFFFFFFFF)):
                digits = (digits | digits >> np.uint64(shift)) & np.uint64(mask)
            value, stop = value << 4 * count | digits, stop + count
            if not (goes_on := count == 8).any():
                break
        return value, stop


def number_places(match: re.Match[bytes], group: str) -> tuple[int, int, int]:
    """Where a number starts, where its digits end or its point is, and where it ends; 0 for one that is left out."""
    if not match[group]:
        return 0, 0, 0
    return match.start(group), match.start(group) + len(match[group].partition(b".")[0]), match.end(group)


class Layouts:
    """Finds the parts of texts with a function that is run once for each *shape*: a text with 1 for every digit."""

    def __init__(self, measure: Callable[[bytes], Sequence[int]]) -> None:
        self._measure = lru_cache(maxsize=1 << 14)(measure)
        self._width = len(measure(b""))

    def __call__(self, text: Text, start: Array, stop: Array) -> Array:
        """A column for each of the numbers that `measure` returns."""
        examples, places = text.number(start, stop, any_digits=True)
        found = chain.from_iterable(self._measure(example.translate(_ALL_ONES)) for example in examples)
        return integers(list(found)).reshape(-1, self._width).T.take(places, axis=1)


class StringIds:
    """The string ids of parts of texts. Those met lately, by any worker forked after this was made, are not decoded."""

    def __init__(self, decode: Callable[[list[bytes]], list[str]]) -> None:
        self._decode = decode
        self._recent = RecentIds(slot_bits=17)

    def __call__(self, out: Sink, text: Text, start: Array, stop: Array) -> Array:
        hashes = text.hashes(start, stop)
        ids = self._recent.find(hashes)
        if len(rows := np.flatnonzero((ids == 0) & (stop > start))):
            firsts, places = distinct(hashes.take(rows))
            firsts = rows.take(firsts)
            new = out.strings(self._decode(text.slices(start.take(firsts), stop.take(firsts))))
            self._recent.add(hashes.take(firsts), new)
            ids[rows] = new.take(places)
        return ids
