"""Structures as flat lists of parts, from which the places of fields follow without decoding them."""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from .schema import EMPTY, Field, Float, Integer, Purpose, Ranges, Repeat, Section, String, Struct, Variant

WHOLE_BYTES = (8, 16, 32, 64)


class Sizing(Enum):
    FIXED = auto()
    TERMINATED = auto()
    """Up to a NUL byte."""
    COUNTED = auto()
    """An earlier part of the same structure says how many elements there are."""
    UNUSUAL = auto()
    """Only decoding tells."""


class Part(NamedTuple):
    name: str
    field: Field
    align: int
    sizing: Sizing = Sizing.FIXED
    bits: int = 0
    """Its size, or that of one element."""
    back: int = 0
    """How many parts earlier its length is."""


def fixed_bits(field: Field) -> int | None:
    """The size of a field from an aligned start, if that is always the same."""
    match field:
        case Integer() | Float():
            return field.bits or None
        case Repeat(length=int(length), element=element) if (bits := fixed_bits(element)) is not None:
            return (length - 1) * (bits + -bits % element.align) + bits if length else 0
        case Struct():
            size = 0
            for member in field.members.values():
                if (bits := fixed_bits(member)) is None:
                    return None
                size += -size % member.align + bits
            return size
    return None


@lru_cache(maxsize=4096)
def parts_of(struct: Struct, section: Section) -> list[Part]:
    """A part that only aligns, then one for each member."""
    parts = [Part("", EMPTY, struct.align)]
    counts: dict[tuple[str, ...], int] = {}
    for name, field in struct.members.items():
        part = Part(name, field, field.align, Sizing.UNUSUAL)
        if (bits := fixed_bits(field)) is not None:
            part = part._replace(sizing=Sizing.FIXED, bits=bits)
        elif isinstance(field, String) and field.encoding == "utf-8":
            part = part._replace(sizing=Sizing.TERMINATED)
        elif isinstance(field, Repeat) and not isinstance(field.length, int):
            path, origin, up = field.length
            bits = fixed_bits(field.element)
            if (
                bits
                and not bits % max(field.element.align, 8)
                and origin in (None, section)
                and not up
                and path in counts
            ):
                part = part._replace(sizing=Sizing.COUNTED, bits=bits, back=len(parts) - counts[path])
        if _is_count(field):
            counts[name,] = len(parts)
        parts.append(part)
    return parts


def _is_count(field: Field) -> bool:
    """A negative count of 32 bits or more, read as unsigned, is too large for any packet."""
    return isinstance(field, Integer) and field.bits in WHOLE_BYTES and (field.bits >= 32 or not field.signed)


class Form(NamedTuple):
    """One of the ways in which an event header is laid out, such as LTTng's compact and extended."""

    chosen_by: Ranges | None
    parts: list[Part]

    def last(self, purpose: Purpose) -> int | None:
        found = (n for n, part in enumerate(self.parts) if getattr(part.field, "purpose", None) is purpose)
        return max(found, default=None)


class Header(NamedTuple):
    forms: list[Form]
    key: int | None
    """The part, the same in all forms, that chooses the form; with only one form, the id."""


def header_of(struct: Struct) -> Header | None:
    """The forms of a header of fixed fields and at most one variant; None for any other."""
    parts = _flatten("", struct)
    unusual = [n for n, part in enumerate(parts) if part.sizing is not Sizing.FIXED]
    if not unusual:
        form = Form(None, parts)
        return Header([form], form.last(Purpose.EVENT_CLASS))
    at = unusual[0]
    variant = parts[at].field
    if not isinstance(variant, Variant) or variant.is_optional or not variant.selector:
        return None
    keys = [n for n, part in enumerate(parts[:at]) if (part.name,) == variant.selector.path]
    if len(keys) != 1 or variant.selector.origin not in (None, Section.EVENT_HEADER):
        return None
    key = parts[keys[0]].field
    if not isinstance(key, Integer) or key.signed:
        return None
    forms = [
        Form(ranges, [*parts[:at], *_flatten("", option), *parts[at + 1 :]])
        for ranges, option in variant.choices(key.labels)
    ]
    return Header(forms, keys[0]) if all(p.sizing is Sizing.FIXED for form in forms for p in form.parts) else None


def _flatten(name: str, field: Field) -> list[Part]:
    if isinstance(field, Struct):
        return [Part("", EMPTY, field.align), *(part for item in field.members.items() for part in _flatten(*item))]
    bits = fixed_bits(field)
    return [Part(name, field, field.align, Sizing.UNUSUAL if bits is None else Sizing.FIXED, bits or 0)]


def places(parts: list[Part], position: int) -> list[int]:
    """Where each of some fixed parts starts, and then where the last ends."""
    starts = []
    for part in parts:
        position += -position % part.align
        starts.append(position)
        position += part.bits
    return [*starts, position]
