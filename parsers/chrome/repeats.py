"""A stage before the decoder: most events repeat but for their times and ids, so it is given each distinct one once.

    {"ts":10.5,"ph":"B","name":"f"},        {"ts":__._,"ph":"B","name":"f"},    10.5    decoded
    {"ts":11.0,"ph":"E","name":"f"},   ->   {"ts":__._,"ph":"E","name":"f"},    11.0    decoded
    {"ts":12.2,"ph":"B","name":"f"},        {"ts":__._,"ph":"B","name":"f"},    12.2    as the first

Events with their punctuation in the same places have one *layout*, which says where values can be *lifted* out. Those
with the same *rest* form a group, whose first is decoded as it stands, unless its rest is remembered. Each guess is
proved:

- Where events part: the first of each group must decode on its own.
- That two rests are the same: they are compared, once hashes have paired them.
- That a layout suits an event: its rest must fit. A byte that is not what its role allows shows in the rest.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from ...core.arrays import MIXER, distinct, scramble
from ...core.model import Array
from ...core.numbering import integers
from ..text.columns import moved, packed, positions
from ..text.slices import Slices
from .decoding import Decoded, Decoder, Undecodable, at, hash_ids_in
from .layouts import MAX_DECIMALS, MAX_DIGITS, fits, measure, record_type

_WIDTHS = (64, 96, 128, 160, 192, 256, 320, 384, 512, 768)
MARGIN = _WIDTHS[-1]
"""The bytes, of any value, that a text has before and after its events."""

_SEPARATOR = re.compile(rb"\}(\s{0,24},?\s{0,24})\Z")
_SEARCHED_BYTES = 1 << 18
_MIN_EVENT_BYTES = 16
_MIN_ROWS = 128
"""Fewer events of one width are sooner decoded than grouped."""
_MIN_SIGHTINGS = 8
"""Measuring a layout takes as long as decoding this many events."""
_MAX_FRESH = 0.4
"""The share of events that need decoding above which this stage does not pay."""
_MAX_DISTINCT = 0.8
_MAX_LAYOUT_BYTES = 4 << 20
_MAX_RESTS = 1 << 14
_FACTORS = scramble(np.arange(MARGIN // 8)) | np.uint64(1)
_FIRST_BITS = packed(np.tri(MARGIN + 1, MARGIN, -1, bool)).view(np.uint32).reshape(MARGIN + 1, -1)
_SHARED = ("ph", "name", "cat", "pid", "tid", "bound")
_LISTED = ("detail", "other")
_TIME_BYTES = 24
_WHOLE_BYTES = _TIME_BYTES - 1 - MAX_DECIMALS
_DIGIT_BITS = np.array(
    [
        [15 * (-size <= place < 0 or 0 < place <= decimals) for place in range(-_WHOLE_BYTES, MAX_DECIMALS + 1)]
        for size in range(MAX_DIGITS["ts"] + 1)
        for decimals in range(MAX_DECIMALS + 1)
    ],
    np.uint8,
).view(np.uint64)
"""For each count of digits before and after the point, the bits of their values."""


class _Groups(NamedTuple):
    """Of the events of one width."""

    places: Array
    """Each event's group."""
    firsts: Array
    """Each group's first event."""
    lifted: Array
    """For each group and key, the `layouts.PLACES` of its value."""
    known: Array
    """Each group's place in the memory, or -1."""
    rests: list[bytes | None]
    """Of the groups that are not known, what to remember them by, if at all."""


class Repeats:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._start_alike = True
        """Objects in args can be parted as events are, but seldom have the same first key. Not all events do."""
        self._layouts: dict[int, bytes] = {}
        self._sightings: dict[int, int] = {}
        self._layout_bytes = 0
        self._rests: dict[bytes | None, int] = {}
        self._numbers = np.empty((_MAX_RESTS, len(MAX_DIGITS) + len(_SHARED)), np.int64)
        self._objects = np.empty((_MAX_RESTS, len(_LISTED)), object)

    def forget(self) -> None:
        """When the decoder's numbers no longer hold."""
        self._rests.clear()

    def decode(self, data: bytes) -> tuple[Decoded, Array] | None:
        """What the decoder makes of a text, and where each event starts, counted from the first.

        None if a guess was wrong, or there is damage, or too few events repeat.
        """
        text, end = Slices(data, has_margin=True), len(data) - MARGIN
        if not (separator := _SEPARATOR.search(data, max(end - 80, MARGIN), end)):
            return None
        if self._layout_bytes > _MAX_LAYOUT_BYTES or len(self._sightings) > 4 * _MAX_RESTS:
            self._layouts, self._sightings, self._layout_bytes = {}, {}, 0
            self.forget()
        for _ in range(1 if b"\n" in separator[1] else 2):
            with suppress(Undecodable):
                return self._decode(text, _edges(text, end, separator[1], self._start_alike), separator[0])
            self._start_alike = not self._start_alike
        return None

    def _decode(self, text: Slices, edges: Array, ending: bytes) -> tuple[Decoded, Array] | None:
        if len(edges) * _MIN_EVENT_BYTES > len(text.data):  # such as blank lines, whose rests would be far larger
            return None
        starts, lengths = edges[:-1], np.diff(edges)
        groups = self._group_all(text, starts, lengths)
        fresh = np.flatnonzero(groups.known < 0)
        if len(fresh) > _MAX_FRESH * len(starts):
            return None
        numbers, objects = self._numbers.take(groups.known, axis=0), self._objects.take(groups.known, axis=0)
        if len(fresh):
            firsts = groups.firsts.take(fresh)
            braces = edges.take(firsts + 1) - len(ending)
            if not _have(text, braces, ending).all():
                raise Undecodable
            rows = _as_rows(self._decoder.decode(text.slices(starts.take(firsts), braces + 1)))
            numbers[fresh], objects[fresh] = rows
            self._remember(groups.rests, *rows)
        return _spread(text, starts, groups, numbers, objects), starts - MARGIN

    def _group_all(self, text: Slices, starts: Array, lengths: Array) -> _Groups:
        """An event that has no width stays alone."""
        if lengths.max() <= (width := _usual_width(lengths)):
            return self._group(text, starts, lengths, width)
        places, parts, count = np.empty(len(starts), np.int64), [], 0
        for rows, width in _by_width(lengths):
            part = self._group(text, starts.take(rows), lengths.take(rows), width) if width else _alone(len(rows))
            places[rows] = part.places + count
            count += len(part.firsts)
            parts.append(part._replace(firsts=rows.take(part.firsts)))
        return _joined(places, parts)

    def _group(self, text: Slices, starts: Array, lengths: Array, width: int) -> _Groups:
        rests = text.window(starts, width).view(np.uint8).reshape(-1, width)
        hashes = _layout_hashes(rests, lengths)
        examples, kinds = distinct(hashes)
        layouts = self._find_layouts(hashes.take(examples), kinds, rests, examples, lengths)
        rests -= layouts["low"].take(kinds, axis=0)
        np.maximum(rests, layouts["span"].take(kinds, axis=0), out=rests)

        words = rests.view(np.uint64)
        firsts, places = distinct(np.vecdot(words, _FACTORS[: width // 8]) + hashes)
        if len(firsts) > _MAX_DISTINCT * len(starts):
            return _alone(len(starts))
        leaders = words.take(firsts, axis=0)
        strays = np.flatnonzero(words != leaders.take(places, axis=0)) // (width // 8)

        keys = np.column_stack([leaders, hashes.take(firsts)]).view(f"V{width + 8}").ravel().tolist()
        known, kinds = integers(list(map(self._rests.get, keys, repeat(-1)))), kinds.take(firsts)
        groups = _Groups(places, firsts, layouts["places"].take(kinds, axis=0), known, [])
        if len(fresh := np.flatnonzero(known < 0)):
            # Without a layout, a rest is the whole event and what follows it, and is not worth remembering.
            keeps = layouts["is_measured"].take(kinds.take(fresh))
            new = fresh.compress(keeps)
            keeps[keeps] = fitting = fits(layouts.take(kinds.take(new)), leaders.take(new, axis=0).view(np.uint8))
            groups.rests.extend(
                keys[n] if keep else None for n, keep in zip(fresh.tolist(), keeps.tolist(), strict=True)
            )
            if not fitting.all():
                strays = np.append(strays, np.flatnonzero(np.isin(places, new[~fitting], kind="table")))
        return _set_apart(groups, np.unique(strays)) if len(strays) else groups

    def _find_layouts(self, hashes: Array, kinds: Array, events: Array, examples: Array, lengths: Array) -> Array:
        """One that has been seen too seldom is all zeros, which lifts nothing."""
        keys, record = hashes.tolist(), record_type(width := events.shape[1])
        found: list[Any] = list(map(self._layouts.get, keys))
        if None in found:
            blank, counts = bytes(record.itemsize), np.bincount(kinds).tolist()
            for kind in [kind for kind, layout in enumerate(found) if layout is None]:
                self._sightings[keys[kind]] = seen = self._sightings.get(keys[kind], 0) + counts[kind]
                found[kind] = blank
                if seen >= _MIN_SIGHTINGS:
                    example = events[examples[kind], : lengths[examples[kind]]].tobytes()
                    found[kind] = self._layouts[keys[kind]] = measure(example, width)
                    self._layout_bytes += record.itemsize
        return np.frombuffer(b"".join(found), record)

    def _remember(self, rests: list[bytes | None], numbers: Array, objects: Array) -> None:
        rows = list(compress(range(len(rests)), rests))[:_MAX_RESTS]
        if len(self._rests) + len(rows) > _MAX_RESTS:
            self.forget()
        places = slice(len(self._rests), len(self._rests) + len(rows))
        self._numbers[places], self._objects[places] = numbers[rows], objects[rows]
        self._rests.update(zip(filter(None, rests), range(places.start, places.stop), strict=False))


def _edges(text: Slices, end: int, separator: bytes, start_alike: bool) -> Array:
    """Where each event starts, and then the `end`."""
    data = np.frombuffer(text.data, np.uint8)[MARGIN : end + -(end - MARGIN) % 64]

    def bits(character: str) -> Array:
        parts = range(0, len(data), _SEARCHED_BYTES)  # each stays in the processor's cache
        return np.concatenate([packed(data[start : start + _SEARCHED_BYTES] == ord(character)) for start in parts])

    if separator.endswith(b"\n"):
        found = positions(bits("\n"), (8, 4, 1)) + (MARGIN + 1)
    else:
        before = b"}" + separator
        found = positions(bits("{") & moved(bits("}"), len(before)), (8, 4, 1)) + MARGIN
        expected = before + data[:5].tobytes() if start_alike and b"\n" not in separator else before
        found = found.compress(_have(text, found - len(before), expected))
    return np.concatenate([[MARGIN], found[: found.searchsorted(end)], [end]])


def _have(text: Slices, starts: Array, expected: bytes) -> Array:
    words = text.window(starts, 8).view("<u8") & (1 << 8 * len(expected[:8])) - 1
    found: Array = words == int.from_bytes(expected[:8], "little")
    return found & _have(text, starts + 8, expected[8:]) if expected[8:] else found


def _usual_width(lengths: Array) -> int:
    """The least that holds most of these events."""
    sample = np.sort(lengths[:: len(lengths) // 256 | 1])
    return next((width for width in _WIDTHS if width >= sample[len(sample) * 3 // 4]), MARGIN)


def _by_width(lengths: Array) -> Iterator[tuple[Array, int]]:
    """All rows, in some sets. The last has width 0."""
    rows, width = np.arange(len(lengths)), 0
    while len(rows) >= _MIN_ROWS and width < MARGIN:
        is_short = lengths <= (width := _usual_width(lengths))
        if is_short.any():
            yield rows.compress(is_short), width
        longer = np.flatnonzero(~is_short)
        rows, lengths = rows.take(longer), lengths.take(longer)
    yield rows, 0


def _layout_hashes(events: Array, lengths: Array) -> Array:
    """Of each event's length and width, and of where it has bytes below `0` or beyond ASCII."""
    bits = packed(events.view(np.int8) >= ord("0")).view(np.uint32).reshape(len(events), -1)
    bits &= _FIRST_BITS[:, : bits.shape[1]].take(lengths, axis=0)
    hashes: Array = lengths.view(np.uint64) + np.uint64(events.shape[1] << 32)
    for column in bits.T:
        hashes *= MIXER
        hashes += column
    return hashes


def _alone(count: int) -> _Groups:
    rows = np.arange(count)
    return _Groups(rows, rows, np.zeros((count, len(MAX_DIGITS), 3), np.int16), np.full(count, -1), [None] * count)


def _set_apart(groups: _Groups, rows: Array) -> _Groups:
    """The groups, once these rows have one each and nothing lifted."""
    is_first = groups.firsts.take(places := groups.places.take(rows)) == rows
    groups.lifted[places[is_first]] = 0
    more = _alone(len(rows := rows[~is_first]))
    groups.places[rows] = len(groups.firsts) + more.places
    return _joined(groups.places, [groups, more._replace(firsts=rows)])


def _joined(places: Array, parts: list[_Groups]) -> _Groups:
    _, firsts, lifted, known, rests = zip(*parts, strict=True)
    return _Groups(places, np.concatenate(firsts), np.concatenate(lifted), np.concatenate(known), list(chain(*rests)))


def _as_rows(decoded: Decoded) -> tuple[Array, Array]:
    """The numbers of each event, and its `_LISTED` objects or None."""
    numbers = np.empty((decoded.decoded, len(MAX_DIGITS) + len(_SHARED)), np.int64)
    for place, key in enumerate([*MAX_DIGITS, *_SHARED]):
        numbers[:, place] = (decoded.shared if key in _SHARED else decoded.own)[key]
    objects = np.empty((decoded.decoded, len(_LISTED)), object)
    for place, (key, listed) in enumerate(zip(_LISTED, (decoded.details, decoded.others), strict=True)):
        if listed:
            objects[np.flatnonzero(decoded.shared[key]), place] = np.fromiter(listed, object, len(listed))
    return numbers, objects


def _spread(text: Slices, starts: Array, groups: _Groups, numbers: Array, objects: Array) -> Decoded:
    """All events, given the first of each group."""
    numbers, places = np.ascontiguousarray(numbers.T), groups.places
    lifted = np.ascontiguousarray(groups.lifted.transpose(1, 2, 0), np.int64)
    numbers[: len(MAX_DIGITS)] *= lifted[:, 1] == 0
    columns = [int(values[0]) if (values == values[0]).all() else values for values in numbers]
    own = {key: at(values, places) for key, values in zip(MAX_DIGITS, columns, strict=False)}
    for key, (stop, size, decimals) in zip(MAX_DIGITS, lifted, strict=True):
        if size.any():
            stops = starts + stop.take(places)
            if key == "id":
                own[key] += hash_ids_in(text, stops - size.take(places), stops)
            else:
                own[key] += _nanoseconds(text, stops, size, decimals, places)
    shared = dict(zip(_SHARED, columns[len(MAX_DIGITS) :], strict=True))
    lists = []
    for key, column in zip(_LISTED, objects.T, strict=True):
        is_given = np.not_equal(column, cast(Any, None))
        lists.append(column[is_given].tolist())
        shared[key] = is_given.cumsum() * is_given if lists[-1] else 0
    return Decoded(places, own, len(objects), shared, *lists)


def _nanoseconds(text: Slices, points: Array, sizes: Array, decimals: Array, places: Array) -> Array:
    """Microseconds, whose counts of digits are given by group. The last word has four digits, the point and three."""
    count = (int(sizes.max()) + MAX_DECIMALS + 8) // 8
    words = text.window(points + (MAX_DECIMALS + 1 - 8 * count), 8 * count).view("<u8").reshape(-1, count)
    words &= _DIGIT_BITS[:, -count:].take(sizes * (MAX_DECIMALS + 1) + decimals, axis=0).take(places, axis=0)
    for size in (1, 2):  # each step joins neighbouring groups of digits
        groups = words.view(f"<u{2 * size}")
        groups *= 10**size << 8 * size | 1
        groups >>= 8 * size
    *fours, fraction = words.view("<u4").T
    values: Array = fours[0].astype(np.int64)
    for four in fours[1:]:
        values *= 10_000
        values += four
    values *= 1000
    values += fraction
    return values
