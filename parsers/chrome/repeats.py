"""A stage before the decoder: most events repeat but for their times and ids, so it is given each distinct one once.

    {"ts":10.5,"ph":"B","name":"f"},        {"ts":,"ph":"B","name":"f"},    10.5    decoded
    {"ts":11,"ph":"E","name":"f"},     ->   {"ts":,"ph":"E","name":"f"},    11      decoded
    {"ts":12.25,"ph":"B","name":"f"},       {"ts":,"ph":"B","name":"f"},    12.25   as the first

Values are *lifted* out, and events with the same *rest* form a group, whose first is decoded as it stands. Nothing here
understands JSON, so each guess is proved:

- Where events part: the first of each group must decode on its own.
- That two rests are the same: they are compared, once hashes have paired them.
- That a value belongs to the event and not to its args: its key stands once in the event, and the decoder found it.

A value that is not spelled plainly stays in the rest, for the decoder to read.
"""

import re
import string
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, cast

import numpy as np

from ...core.arrays import distinct, ranges, scramble
from ...core.model import Array
from ..text.columns import MARGIN, Text, moved, positions
from ..text.slices import Slices
from .decoding import MAX_US, Decoded, Decoder, Undecodable, at, hash_ids_in

_LIMITS_US = {"ts": MAX_US, "dur": MAX_US, "tts": 10**12, "tdur": 10**12, "id": 10**16}
"""The decoder reads numbers below these exactly."""
_SEPARATOR = re.compile(rb"\}(\s{0,24},?\s{0,24})\Z")
_ESCAPED_LETTER = re.compile(rb"\\u00[67]")
_NOT_LIFTED = -1 << 63
_BLOCK_BYTES = 64
_MAX_REST_BYTES = 512
_MASKS = (np.tri(_MAX_REST_BYTES + 1, _MAX_REST_BYTES, -1, np.uint8) * np.uint8(255)).view(np.uint64)
"""For each count of bytes, the words that keep that many."""
_FACTORS = scramble(np.arange(_MAX_REST_BYTES // 8)) | np.uint64(1)
_ID_BYTES = 24
_ENDS_ID = bytes(chr(byte) not in string.ascii_letters + string.digits + "-_:" for byte in range(256))
_ENDS_NUMBER = np.array([byte in b",} \r\n" for byte in range(256)])
_LEAST_OF_DIGITS = np.array([1, 0, *10 ** np.arange(1, 16)])
"""JSON wants a digit, and no leading zero."""
_NS_PER_DECIMAL = np.array([0, 100, 10, 1])


class _Lifted(NamedTuple):
    """Values in the order of the text, as the decoder would give them."""

    start: Array
    stop: Array
    value: Array
    key: Array
    """Its place among the keys."""
    row: Array


def varying_keys(decoded: Decoded) -> list[str]:
    """Those that would have been worth lifting from these events."""
    return [key for key, values in decoded.own.items() if not isinstance(values, int) and (values != values[:1]).any()]


def decode_repeats(events: bytes | memoryview, keys: Sequence[str], decoder: Decoder) -> tuple[Decoded, Array] | None:
    """What the decoder makes of a text, and where each event starts. None if a guess was wrong, or there is damage."""
    if not keys or not (separator := _SEPARATOR.search(bytes(events[-80:]))):
        return None
    text = Text(events)
    starts = _event_starts(text, separator[1])
    stops = np.append(starts[1:], text.end)
    lifted = _lift(text, keys, starts)
    values = np.full((len(keys), len(starts)), _NOT_LIFTED)
    values.ravel()[lifted.key * len(starts) + lifted.row] = lifted.value
    firsts, places = _group(text, stops - starts, lifted, values != _NOT_LIFTED)
    while True:
        texts = text.slices(starts.take(firsts), stops.take(firsts) - len(separator[1]))
        if b"\\" in text.data and _ESCAPED_LETTER.search(b"".join(texts)):  # a key could be spelled so
            return None
        try:
            decoded = decoder.decode(texts)
        except Undecodable:
            return None
        own, misfits = _spread(decoded, firsts, places, dict(zip(keys, values, strict=True)))
        if not len(misfits):
            return decoded._replace(places=places, own=own), starts - MARGIN
        firsts, places = _set_apart(places, misfits)


def _event_starts(text: Text, separator: bytes) -> Array:
    """Objects in args can be parted as events are. Unless that is by line ends, the first key must be the usual one."""
    before = b"}" + separator
    starts = positions(text.bits(ord("{")) & moved(text.bits(ord("}")), len(before)))
    first = text.data.find(b"{")
    expected = before if b"\n" in separator else before + text.data[first : first + 5]
    return np.append(MARGIN, starts.compress(text.has(starts - len(before), expected)))


def _find_keys(text: Text, keys: Sequence[str]) -> tuple[Array, Array]:
    """The closing quote of each string that spells one of these, and which."""
    quotes = text.bits(ord('"'))
    opened = {size: moved(quotes, size + 1) for size in set(map(len, keys))}
    ended = {last: moved(text.bits(ord(last)), 1) for last in {key[-1] for key in keys}}
    found = positions(quotes & reduce(np.bitwise_or, (opened[len(key)] & ended[key[-1]] for key in keys)))
    words, which = text.word(found - 8), np.zeros(len(found), np.uint8)
    for place, key in enumerate(keys, 1):
        is_key = words >> 8 * (7 - len(key)) == int.from_bytes(f'"{key}'.encode(), "little")
        which += is_key * np.uint8(place)
    if not which.all():
        found, which = found.compress(which), which.compress(which)
    return found, which.astype(np.int64) - 1


def _rows_of(found: Array, starts: Array) -> Array:
    """The event that each position is in. Often all have equally many."""
    each = len(found) // len(starts)
    is_even = each and len(found) == each * len(starts)
    if is_even and (found[::each] > starts).all() and (found[each - 1 : -1 : each] < starts[1:]).all():
        return np.arange(len(found)) // each
    return np.bincount(found.searchsorted(starts[1:]), minlength=len(found) + 1)[:-1].cumsum()


def _lift(text: Text, keys: Sequence[str], starts: Array) -> _Lifted:
    found, key = _find_keys(text, keys)
    row = _rows_of(found, starts)
    start = found + 2 + (text[found + 2] == ord(" "))
    stop, value, is_plain = _numbers(text, start, np.array([_LIMITS_US[each] for each in keys]).take(key))
    if "id" in keys:
        ids = np.flatnonzero(key == keys.index("id"))
        start[ids], stop[ids], value[ids], is_plain[ids] = _ids(text, start[ids], stop[ids], is_plain[ids])
    is_plain &= text[found + 1] == ord(":")
    slots = row * len(keys) + key
    if (counts := np.bincount(slots)).max(initial=0) > 1:
        is_plain &= counts.take(slots) == 1
    lifted = _Lifted(start, stop, value, key, row)
    if is_plain.all():
        return lifted
    plain = np.flatnonzero(is_plain)
    return _Lifted(*(column.take(plain) for column in lifted))


def _numbers(text: Text, start: Array, limits_us: Array) -> tuple[Array, Array, Array]:
    """Where each stops, a thousand times its value, and whether it is plain: digits, and at most three decimals."""
    value, digits = text.long_integer(start)
    stop = start + digits
    is_plain = (value >= _LEAST_OF_DIGITS.take(digits)) & (value < limits_us)
    value *= 1000
    following = text[stop]
    if (has_point := following == ord(".")).any():
        fraction, end = text.integer(stop + 1)
        decimals = (end - stop - 1) * has_point
        is_plain &= decimals < len(_NS_PER_DECIMAL)
        value += fraction * _NS_PER_DECIMAL.take(decimals, mode="clip")
        following = text[stop := stop + decimals + (decimals > 0)]
    return stop, value, is_plain & _ENDS_NUMBER.take(following)


def _ids(text: Text, start: Array, stop: Array, is_number: Array) -> tuple[Array, Array, Array, Array]:
    """Where each starts and stops, its hash, and whether it is plain: a whole number, or a short and simple string."""
    is_string = text[start] == ord('"')
    start = start + is_string
    ends = np.frombuffer(text.window(start, _ID_BYTES).tobytes().translate(_ENDS_ID), bool)
    end = start + ends.reshape(-1, _ID_BYTES).argmax(axis=1)
    is_plain = (is_number & (end == stop)) | (is_string & (end > start) & (text[end] == ord('"')))
    return start, end, hash_ids_in(text, start, end), is_plain


def _group(text: Text, lengths: Array, lifted: _Lifted, is_lifted: Array) -> tuple[Array, Array]:
    """The first event of each group, and each event's group. One that is long, or whose hash misled, stays alone."""
    np.subtract.at(lengths, lifted.row, lifted.stop - lifted.start)
    kept_from, kept_to = np.append(MARGIN, lifted.stop), np.append(lifted.start, text.end)
    width = min(int(lengths.max()), 3 * int(lengths.mean()) // 2 + 32, _MAX_REST_BYTES) + 7 >> 3
    rests = _joined(text, kept_from, kept_to - kept_from).window(lengths.cumsum() - lengths, 8 * width)
    words = rests.view(np.uint64).reshape(-1, width)
    words &= _MASKS[:, :width].take(lengths, axis=0, mode="clip")
    firsts, places = distinct(np.vecdot(words, _FACTORS[:width]))
    leaders = firsts.take(places)
    alone = (lengths > 8 * width) | (lengths != lengths.take(leaders))
    for has_key in is_lifted if not is_lifted.all() else ():  # a damaged `"ts":,` is the rest of a whole one
        alone |= has_key != has_key.take(leaders)
    alone[np.flatnonzero(words != words.take(leaders, axis=0)) // width] = True
    return _set_apart(places, np.flatnonzero(alone)) if alone.any() else (firsts, places)


def _set_apart(places: Array, rows: Array) -> tuple[Array, Array]:
    """The groups, once these rows have one each."""
    places[rows] = len(places) + rows
    return distinct(places)


def _joined(text: Slices, starts: Array, lengths: Array) -> Slices:
    """Slices end to end, copied in blocks. First blocks go in order, so each overwrites what the last had too much."""
    ends = lengths.cumsum()
    to, data = ends - lengths, np.empty(ends[-1] + _MAX_REST_BYTES + _BLOCK_BYTES, np.uint8).data
    blocks = np.ndarray(ends[-1] + 1, f"S{_BLOCK_BYTES}", data, strides=(1,))
    blocks[to] = text.window(starts, _BLOCK_BYTES)
    if len(long := np.flatnonzero(lengths > _BLOCK_BYTES)):
        starts, to, last = starts.take(long), to.take(long), lengths.take(long) - _BLOCK_BYTES
        blocks[to + last] = text.window(starts + last, _BLOCK_BYTES)
        long = np.flatnonzero(last > _BLOCK_BYTES)
        counts = (last.take(long) - 1) // _BLOCK_BYTES
        between, long = ranges(np.ones_like(counts), counts) * _BLOCK_BYTES, long.repeat(counts)
        blocks[to.take(long) + between] = text.window(starts.take(long) + between, _BLOCK_BYTES)
    return Slices(cast(bytes, data), has_margin=True)


def _spread(
    decoded: Decoded, firsts: Array, places: Array, lifted: dict[str, Array]
) -> tuple[dict[str, Array | int], Array]:
    """The `own` columns of all events, given the first of each group; and the rows that its object does not suit.

    Where the decoder did not find a lifted value, the key was in args or the like. That matters if the object is kept.
    """
    own = {key: at(values, places) for key, values in decoded.own.items() if key not in lifted}
    misfits = np.zeros(len(places), bool)
    for key, values in lifted.items():
        of_firsts, own[key] = values.take(firsts), values
        if not (is_found := of_firsts == decoded.own[key]).all():
            own[key] = np.where(is_found.take(places), values, at(decoded.own[key], places))
            if (is_kept := ~is_found & (of_firsts != _NOT_LIFTED) & (decoded.shared["other"] != 0)).any():
                misfits |= is_kept.take(places) & (values != of_firsts.take(places))
    return own, np.flatnonzero(misfits)
