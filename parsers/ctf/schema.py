"""What a trace's metadata declares, whichever of the two languages it is written in. Sizes are in bits."""

from bisect import bisect_right
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple, TypeAlias

MAX_DEPTH = 48
MAX_FIELDS = 50_000
MAX_ALIGNMENT = 1 << 16
_MAX_JOINED_NAME = 200


class SchemaError(Exception):
    """Metadata that cannot be used. Whoever catches it adds the place."""


class Section(IntEnum):
    """The structures that lead up to an event's payload, in the order of the stream. CTF calls them scopes."""

    PACKET_HEADER = 0
    PACKET_CONTEXT = 1
    EVENT_HEADER = 2
    COMMON_CONTEXT = 3
    SPECIFIC_CONTEXT = 4
    PAYLOAD = 5


class Purpose(StrEnum):
    """What an integer in a header means. The values are CTF 2's roles."""

    MAGIC = "packet-magic-number"
    STREAM_CLASS = "data-stream-class-id"
    STREAM = "data-stream-id"
    TIME = "default-clock-timestamp"
    CONTENT_SIZE = "packet-content-length"
    PACKET_SIZE = "packet-total-length"
    SEQUENCE = "packet-sequence-number"
    DISCARDED = "discarded-event-record-counter-snapshot"
    EVENT_CLASS = "event-record-class-id"


Ranges: TypeAlias = tuple[tuple[int, int], ...]
"""Both ends are included."""


def within(value: int, ranges: Ranges) -> bool:
    return any(low <= value <= high for low, high in ranges)


class Reference(NamedTuple):
    """Where the earlier field is that gives a length or chooses an option."""

    path: tuple[str, ...]
    origin: Section | None = None
    up: int | None = None
    """With no origin, how many structures out the path starts. None: in the innermost that has such a field."""


@dataclass(eq=False, kw_only=True)
class Field:
    align: int = 8
    widest: int = field(init=False, default=1)
    """The largest alignment anywhere inside."""
    depth: int = field(init=False, default=0)
    count: int = field(init=False, default=1)

    def __post_init__(self) -> None:
        if not 0 < self.align <= MAX_ALIGNMENT or self.align & (self.align - 1):
            raise SchemaError(f"an alignment of {self.align} bits is not a power of two up to {MAX_ALIGNMENT}")
        parts = self.parts()
        self.widest = max([self.align, *(part.widest for part in parts)])
        # Aliases let a few lines declare a tree of any size.
        self.depth = 1 + max((part.depth for part in parts), default=0)
        self.count = 1 + sum(part.count for part in parts)
        if self.depth > MAX_DEPTH or self.count > MAX_FIELDS:
            raise SchemaError(f"a type is nested over {MAX_DEPTH} deep or has over {MAX_FIELDS} fields")

    def parts(self) -> "list[Field]":
        return []


@dataclass(eq=False, kw_only=True)
class Integer(Field):
    bits: int
    """0 for LEB128."""
    big_endian: bool = False
    signed: bool = False
    labels: dict[str, Ranges] | None = None
    is_boolean: bool = False
    is_character: bool = False
    clock: str | None = None
    purpose: Purpose | None = None


@dataclass(eq=False, kw_only=True)
class Float(Field):
    bits: int
    big_endian: bool = False


@dataclass(eq=False, kw_only=True)
class String(Field):
    """Text up to a code unit of zero."""

    encoding: str = "utf-8"


@dataclass(eq=False, kw_only=True)
class Repeat(Field):
    """An array or a sequence. With an `encoding` its elements are the code units of a text."""

    element: Field
    length: int | Reference
    encoding: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.length, int) and self.length < 0:
            raise SchemaError("a length is negative")
        self.align = max(self.align, self.element.align)
        super().__post_init__()

    def parts(self) -> list[Field]:
        return [self.element]


@dataclass(eq=False, kw_only=True)
class Struct(Field):
    members: dict[str, Field]

    def __post_init__(self) -> None:
        self.align = max([self.align, *(member.align for member in self.members.values())])
        super().__post_init__()

    def parts(self) -> list[Field]:
        return list(self.members.values())


class Option(NamedTuple):
    chosen_by: Ranges | str
    """Values of the selector, or one of its labels."""
    field: Field


@dataclass(eq=False, kw_only=True)
class Variant(Field):
    selector: Reference | None
    options: list[Option]
    is_optional: bool = False
    """Whether it is simply absent when no option fits."""
    _sorted: dict[int, list[tuple[int, int, Field]]] = field(init=False, default_factory=dict)
    """For the `id` of a selector's labels, the ranges that choose each option, by their start."""

    def parts(self) -> list[Field]:
        return [option.field for option in self.options]

    def choices(self, labels: dict[str, Ranges] | None) -> list[tuple[Ranges, Field]]:
        """Each option with the values that choose it, given the selector's labels."""
        known = {name.removeprefix("_"): ranges for name, ranges in (labels or {}).items()} | (labels or {})
        return [(known.get(by, ()) if isinstance(by, str) else by, option) for by, option in self.options]

    def choose(self, value: int, labels: dict[str, Ranges] | None) -> Field | None:
        if id(labels) not in self._sorted:
            found = ((*ends, option) for ranges, option in self.choices(labels) for ends in ranges)
            self._sorted[id(labels)] = sorted(found, key=itemgetter(0))
        ranges = self._sorted[id(labels)]
        earlier = reversed(range(bisect_right(ranges, value, key=itemgetter(0))))
        return next((ranges[place][2] for place in earlier if value <= ranges[place][1]), None)


EMPTY = Struct(members={}, align=1)
BYTE = Integer(bits=8)


def is_text(field: Field) -> bool:
    return isinstance(field, String) or (isinstance(field, Repeat) and field.encoding is not None)


@dataclass
class Clock:
    frequency: int = 10**9
    offset_seconds: int = 0
    offset_cycles: int = 0
    name: str = ""

    def __post_init__(self) -> None:
        if self.frequency <= 0:
            raise SchemaError("a clock's frequency is not above 0")


@dataclass(eq=False)
class EventClass:
    name: str
    context: Struct = EMPTY
    payload: Struct = EMPTY

    def __post_init__(self) -> None:
        if self.name.startswith("qt") and ":" in self.name:
            members = {name: _as_qstring(member) for name, member in self.payload.members.items()}
            self.payload = Struct(members=members, align=self.payload.align)


def _as_qstring(field: Field) -> Field:
    """Qt 5's tracegen writes a QString as a sequence of unsigned 16-bit integers, with no encoding."""
    match field:
        case Repeat(element=Integer(bits=16, signed=False, labels=None) as unit, length=Reference() as length):
            encoding = "utf-16be" if unit.big_endian else "utf-16le"
            return Repeat(element=unit, length=length, align=field.align, encoding=encoding)
    return field


@dataclass(eq=False)
class StreamClass:
    packet_context: Struct = EMPTY
    header: Struct = EMPTY
    context: Struct = EMPTY
    clock: Clock = field(default_factory=Clock)
    events: dict[int, EventClass] = field(default_factory=dict)
    shared_ids: set[int] = field(default_factory=set)
    """Those that were given to events of several names."""

    def declare(self, id: int, event: EventClass) -> None:
        """Events with one id cannot be told apart, so they get all the names, and the fields of the last."""
        if (earlier := self.events.get(id)) and earlier.name != event.name:
            self.shared_ids.add(id)
            event.name = f"{earlier.name} or {event.name}"[:_MAX_JOINED_NAME]
        self.events[id] = event

    @cached_property
    def grain(self) -> int:
        """The widest alignment in an event, in bytes. Data may be moved by a multiple of it and decode the same."""
        structs = [struct for event in self.events.values() for struct in (event.context, event.payload)]
        return max(max(struct.widest for struct in [self.header, self.context, *structs]) // 8, 1)


@dataclass(eq=False)
class Schema:
    uuid: str = ""
    environment: dict[str, int | str] = field(default_factory=dict)
    packet_header: Struct = EMPTY
    streams: dict[int, StreamClass] = field(default_factory=dict)
    is_cut_short: bool = False

    @property
    def is_kernel(self) -> bool:
        return self.environment.get("domain") == "kernel"
