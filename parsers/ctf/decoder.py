"""Decoding one field after another, whatever the layout. It serves packet headers, args and unusual events."""

from typing import Any

import numpy as np

from .schema import (
    EventClass,
    Field,
    Float,
    Integer,
    Purpose,
    Ranges,
    Reference,
    Repeat,
    Section,
    StreamClass,
    String,
    Struct,
    Variant,
)

Values = dict[str, Any]

_MAX_ELEMENTS = 1 << 20
_MAX_LEB128_BITS = 70
_UNIT_BYTES = {"utf-8": 1, "utf-16le": 2, "utf-16be": 2, "utf-32le": 4, "utf-32be": 4}


class Undecodable(Exception):
    """Bytes that do not fit the metadata. The text completes "An event ..."."""


class Overrun(Undecodable):
    def __init__(self) -> None:
        super().__init__("runs past the end of its packet")


class Enumerated(int):
    """The value of an enum."""

    labels: dict[str, Ranges]


def decode_text(data: bytes, encoding: str) -> str:
    return data.decode(encoding, "replace").partition("\0")[0]


class Decoder:
    """Reads `data` from bit `position` up to bit `limit`. `data` starts a packet, or is aligned as if it did."""

    def __init__(self, data: bytes, position: int, limit: int, sections: dict[Section, Values] | None = None) -> None:
        self._data, self.position, self._limit = data, position, min(limit, len(data) * 8)
        self.sections = dict(sections or {})
        self.found: dict[Purpose, tuple[int, int]] = {}
        """The last integer read for each purpose, and its size in bits."""
        self._open: list[Values] = []
        self._elements = 0
        self.field_count = 0
        """How many have been read."""

    def get(self, purpose: Purpose, default: int) -> int:
        return self.found[purpose][0] if purpose in self.found else default

    def section(self, section: Section, struct: Struct) -> Values:
        self.sections[section] = {}
        return self._struct(struct, self.sections[section])

    def event(self, stream: StreamClass) -> EventClass:
        self.section(Section.EVENT_HEADER, stream.header)
        id = self.get(Purpose.EVENT_CLASS, only_id(stream))
        if not (event := stream.events.get(id)):
            raise Undecodable(f"has id {id}, which the metadata does not declare")
        self.section(Section.COMMON_CONTEXT, stream.context)
        self.section(Section.SPECIFIC_CONTEXT, event.context)
        self.section(Section.PAYLOAD, event.payload)
        return event

    def _read(self, field: Field) -> Any:
        self.field_count += 1
        if type(field) is Integer:
            return self._integer(field)
        match field:
            case Repeat():
                return self._repeat(field)
            case String():
                return self._string(field)
            case Struct():
                return self._struct(field, {})
            case Variant():
                return self._variant(field)
        assert isinstance(field, Float)
        raw = self._bits(field.bits, field.align, field.big_endian).to_bytes(field.bits // 8)
        # By way of its shortest digits, so that a float of 0.1 is not shown as 0.10000000149011612.
        return float(str(np.frombuffer(raw, f">f{len(raw)}")[0]))

    def _advance(self, bits: int, align: int) -> int:
        """Step over `bits`, and return where they start."""
        start = self.position + -self.position % align
        self.position = start + bits
        if self.position > self._limit:
            raise Overrun
        return start

    def _bits(self, bits: int, align: int, big_endian: bool) -> int:
        start = self._advance(bits, align)
        return read_bits(self._data, start, bits, big_endian)

    def _integer(self, field: Integer) -> int:
        if bits := field.bits:
            value = self._bits(bits, field.align, field.big_endian)
        else:
            value, byte = 0, 0x80
            while byte & 0x80:
                if bits >= _MAX_LEB128_BITS:
                    raise Undecodable("has an integer of over 64 bits")
                byte = self._bits(8, 8, False)
                value |= (byte & 0x7F) << bits
                bits += 7
        if field.purpose:
            self.found[field.purpose] = value & ((1 << 64) - 1), min(bits, 64)
        if field.signed and value >> (bits - 1):
            value -= 1 << bits
        if field.labels:
            value = Enumerated(value)
            value.labels = field.labels
        return bool(value) if field.is_boolean else value

    def _string(self, field: String) -> str:
        unit = _UNIT_BYTES[field.encoding]
        start = self._advance(0, 8) >> 3
        stop = self._data.find(bytes(unit), start)
        while stop >= 0 and (stop - start) % unit:
            stop = self._data.find(bytes(unit), stop + 1)
        if stop < 0:
            raise Overrun
        self._advance((stop + unit - start) * 8, 8)
        return decode_text(self._data[start:stop], field.encoding)

    def _repeat(self, field: Repeat) -> Any:
        length = field.length if isinstance(field.length, int) else self._look_up(field.length)
        if length < 0:
            raise Undecodable("has a negative length")
        start, element = self._advance(0, field.align), field.element
        if isinstance(element, Integer) and not start % 8 and element.align <= element.bits:
            is_bytes = element.bits == 8 and not (element.signed or element.labels or element.is_boolean)
            if field.encoding or is_bytes:
                self._advance(length * element.bits, 1)
                raw = self._data[start >> 3 : self.position >> 3]
                return decode_text(raw, field.encoding) if field.encoding else list(raw)
        self._elements += length * element.count
        if self._elements > _MAX_ELEMENTS:
            raise Overrun if length > self._limit - start else Undecodable(f"has over {_MAX_ELEMENTS} values")
        values = [self._read(element) for _ in range(length)]
        if field.encoding and isinstance(element, Integer):
            order: Any = "big" if element.big_endian else "little"
            units = ((value % (1 << element.bits)).to_bytes(element.bits // 8, order) for value in values)
            return decode_text(b"".join(units), field.encoding)
        return values

    def _struct(self, field: Struct, values: Values) -> Values:
        self._advance(0, field.align)
        self._open.append(values)
        for name, member in field.members.items():
            values[name] = self._read(member)
        self._open.pop()
        return values

    def _variant(self, field: Variant) -> Any:
        if not field.selector:
            raise Undecodable("has a variant with no tag")
        selector = self._look_up(field.selector)
        if option := field.choose(selector, selector.labels if isinstance(selector, Enumerated) else None):
            return self._read(option)
        if not field.is_optional:
            raise Undecodable("has a variant with no option for its tag")
        return None

    def _look_up(self, reference: Reference) -> int:
        path, origin, up = reference
        value: Any = None
        if origin is not None:
            value = self.sections.get(origin)
        elif up is None:
            outwards = reversed([*self.sections.values(), *self._open])
            value = next((values for values in outwards if path[0] in values), None)
        elif up < len(self._open):
            value = self._open[-1 - up]
        for name in path:
            if isinstance(value, dict) and name in value:
                value = value[name]
            else:  # a structure joins its parent only once it is whole
                pairs = zip(self._open, self._open[1:], strict=False)
                value = next((inner for outer, inner in pairs if outer is value), None)
        if not isinstance(value, int):
            raise Undecodable(f"depends on {'.'.join(path)[:60]!r}, which is not an earlier integer")
        return value


def read_bits(data: bytes, start: int, bits: int, big_endian: bool) -> int:
    raw = data[start >> 3 : (start + bits + 7) >> 3]
    if big_endian:
        return int.from_bytes(raw, "big") >> (-(start + bits) & 7) & ((1 << bits) - 1)
    return int.from_bytes(raw, "little") >> (start & 7) & ((1 << bits) - 1)


def only_id(stream: StreamClass) -> int:
    """The class of an event whose header has no id."""
    return next(iter(stream.events)) if len(stream.events) == 1 else 0
