"""Finding where events start. They carry no length, so this is the one loop that must visit each of them.

A table gives the *step* from an event to the next, by the bytes that hold its id and by its *phase*: its offset
modulo the widest alignment. A step is a number of bytes, or for an event with strings or sequences a small closure.
Whatever has no step, or fails in one, goes to the `Decoder`, which also says what is wrong with it.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.model import Array
from ...core.numbering import integers
from .decoder import Decoder, Undecodable, Values, only_id, read_bits
from .layout import WHOLE_BYTES, Form, Part, Sizing, header_of, parts_of, places
from .schema import Integer, Purpose, Section, StreamClass, within

Step: TypeAlias = int | Callable[[bytes, int], int]

_MAX_PHASES = 32
_MAX_LISTED_KEYS = 1 << 16
_MAX_VARYING_PARTS = 40
_MAX_EMPTY_FIELDS = 64
"""Fields that take no room would otherwise let a small stream take hours."""
_CODES = dict(zip(WHOLE_BYTES, "BHIQ", strict=True))


class _NoStep(Exception):
    pass


def _no_step(data: bytes, offset: int) -> int:
    raise _NoStep


class Walk(NamedTuple):
    starts: Array
    """Of whole events, in bits."""
    stop: int
    """Where the walk ended: at the limit, or else at the event that gave `error`."""
    error: Undecodable | None


class Walker:
    def __init__(self, stream: StreamClass) -> None:
        self.stream, self.header = stream, header_of(stream.header)
        self._phases = stream.grain
        self._key: Integer | None = None
        self._key_bit, self._key_bytes = 0, 1
        if self.header and self.header.forms and self.header.key is not None:
            parts = self.header.forms[0].parts
            key = parts[self.header.key].field
            assert isinstance(key, Integer)
            self._key, self._key_bit = key, places(parts, 0)[self.header.key]
            self._key_bytes = next((n for n in (1, 2, 4, 8) if n * 8 >= self._key_bit % 8 + key.bits), 0)
        # Other fields that share the id's bytes multiply the entries of the table.
        spare_bits = self._key_bytes * 8 - self._key.bits if self._key else 0
        self._has_steps = bool(self.header and self._key_bytes and spare_bits <= 12 and self._phases <= _MAX_PHASES)
        self._step_for = cache(self._make_step)
        keys = self._phases << 8 * self._key_bytes
        self._sizes: list[int] | dict[int, int] = [0] * keys if keys <= _MAX_LISTED_KEYS else defaultdict(int)
        """The steps that are numbers, and 0 for any other key. A list is the quickest to look in."""
        self._closures: dict[int, Callable[[bytes, int], int]] = {}

    def walk(self, data: bytes, position: int, limit: int, sections: Callable[[], dict[Section, Values]]) -> Walk:
        """The events from bit `position` up to bit `limit`. `sections` gives the packet's own fields."""
        offsets: list[int] = []
        decoded: list[int] = []
        keys, align, error = self._keys(data, limit >> 3), self.stream.header.align, None
        while (position := position + -position % align) < limit:
            if self._has_steps and not position % 8:
                position = self._stride(data, keys, position >> 3, offsets)
                # A step includes the padding before the next event, which the last one need not have.
                position = (offsets.pop() if position > limit >> 3 else position) << 3
                if position >= limit:
                    break
            decoder = Decoder(data, position, limit, sections())
            try:
                decoder.event(self.stream)
                if decoder.position == position:
                    raise Undecodable("takes no room")
                if decoder.field_count > decoder.position - position + _MAX_EMPTY_FIELDS:
                    raise Undecodable(f"has over {_MAX_EMPTY_FIELDS} more fields than bits")
            except Undecodable as undecodable:
                error = undecodable.with_traceback(None)  # a cycle through this frame would never be collected
                break
            decoded.append(position)
            position = decoder.position
        starts = integers(offsets) << 3
        return Walk(np.sort(np.concatenate([starts, integers(decoded)])) if decoded else starts, position, error)

    def _keys(self, data: bytes, stop: int) -> Sequence[int]:
        """For each offset before `stop`, its phase and the bytes that would hold an id, as one number."""
        first, size, phases = self._key_bit // 8, self._key_bytes, self._phases
        count = min(len(data) - first - size + 1, stop)
        if not self._has_steps or count <= 0:
            return b""
        if size == phases == 1:
            return data[first : first + count]
        raw = np.ndarray(count, f"u{size}", data, first, (1,))
        if size == 2:  # twice as fast as copying numbers that are not aligned
            raw = np.multiply(np.frombuffer(data, np.uint8, count, first + 1), 256, dtype=np.uint16)
            raw |= np.frombuffer(data, np.uint8, count, first)
        if phases == 1:
            return np.ascontiguousarray(raw).data
        keys = np.zeros(count + -count % 4096, f"u{min(size * 2, 8)}")
        keys[:count] = raw
        keys *= phases
        keys.reshape(-1, 4096)[:] += (np.arange(4096) % phases).astype(keys.dtype)
        return keys[:count].data

    def _stride(self, data: bytes, keys: Sequence[int], offset: int, found: list[int]) -> int:
        """Add the offsets of events to `found`, until one has no key or no step. Returns that offset."""
        sizes, closures = self._sizes, self._closures
        while True:
            try:
                while True:
                    while (size := sizes[keys[offset]]) > 0:
                        found.append(offset)
                        offset += size
                    following = closures[keys[offset]](data, offset)
                    found.append(offset)
                    offset = following
            except KeyError:
                if isinstance(step := self._learn(data, offset), int):
                    sizes[keys[offset]] = step
                else:
                    closures[keys[offset]] = step
            except (_NoStep, ValueError, IndexError, OverflowError, struct.error):
                return offset

    def _learn(self, data: bytes, offset: int) -> Step:
        assert self.header
        key = read_bits(data, offset * 8 + self._key_bit, self._key.bits, self._key.big_endian) if self._key else 0
        phase = offset % self._phases
        for number, form in enumerate(self.header.forms):
            if form.chosen_by is None or within(key, form.chosen_by):
                at = form.last(Purpose.EVENT_CLASS)
                if at is None or at == self.header.key:
                    return self._step_for(number, only_id(self.stream) if at is None else key, phase)
                return self._by_later_id(number, form, at, phase)
        return _no_step

    def _by_later_id(self, number: int, form: Form, at: int, phase: int) -> Step:
        read, step_for = _unpacker(form.parts[at], places(form.parts, phase * 8)[at] - phase * 8), self._step_for

        def step(data: bytes, offset: int) -> int:
            rest = step_for(number, read(data, offset)[0], phase)
            return offset + rest if isinstance(rest, int) else rest(data, offset)

        return step

    def _make_step(self, form: int, id: int, phase: int) -> Step:
        assert self.header
        if not (event := self.stream.events.get(id)):
            return _no_step
        parts = [
            *self.header.forms[form].parts,
            *parts_of(self.stream.context, Section.COMMON_CONTEXT),
            *parts_of(event.context, Section.SPECIFIC_CONTEXT),
            *parts_of(event.payload, Section.PAYLOAD),
            Part("", self.stream.header, self.stream.header.align),
        ]
        if sum(part.sizing is not Sizing.FIXED for part in parts) > _MAX_VARYING_PARTS:
            return _no_step

        @cache
        def step_from(first: int, phase: int) -> Step:
            at = next((n for n in range(first, len(parts)) if parts[n].sizing is not Sizing.FIXED), len(parts) - 1)
            starts = [start - phase * 8 for start in places(parts[first : at + 1], phase * 8)]
            part, (skip, odd_bits) = parts[at], divmod(starts[-2], 8)
            if odd_bits or part.sizing is Sizing.UNUSUAL or at - part.back < first:
                return _no_step
            if part.sizing is Sizing.FIXED:
                return skip
            after = [step_from(at + 1, phase) for phase in range(self._phases)]
            if part.sizing is Sizing.TERMINATED:
                return _past_string(skip, after)
            count = _unpacker(parts[at - part.back], starts[-2 - part.back])
            return _past_sequence(skip, count, part.bits // 8, after)

        return step_from(0, phase) or _no_step


def _unpacker(part: Part, start: int) -> Callable[[bytes, int], tuple[int, ...]]:
    """Reads an integer that lies `start` bits after an offset."""
    field = part.field
    assert isinstance(field, Integer)
    if start % 8 or field.bits not in _CODES or start > 1 << 32:
        return lambda data, offset: (read_bits(data, offset * 8 + start, field.bits, field.big_endian),)
    return struct.Struct(f"{'>' if field.big_endian else '<'}{start // 8}x{_CODES[field.bits]}").unpack_from


def _past_string(skip: int, after: list[Any]) -> Step:
    mask = len(after) - 1
    if not mask and type(after[0]) is int:
        past_rest = 1 + after[0]
        return lambda data, offset: data.index(0, offset + skip) + past_rest

    def step(data: bytes, offset: int) -> Any:
        offset = data.index(0, offset + skip) + 1
        rest = after[offset & mask]
        return offset + rest if type(rest) is int else rest(data, offset)

    return step


def _past_sequence(skip: int, count: Callable[[bytes, int], tuple[int, ...]], size: int, after: list[Any]) -> Step:
    mask = len(after) - 1

    def step(data: bytes, offset: int) -> Any:
        offset += skip + count(data, offset)[0] * size
        rest = after[offset & mask]
        return offset + rest if type(rest) is int else rest(data, offset)

    return step
