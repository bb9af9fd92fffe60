"""CTF 2's metadata: a sequence of JSON fragments."""

from typing import Any, TypeVar

import msgspec

from .schema import (
    BYTE,
    EMPTY,
    Clock,
    EventClass,
    Field,
    Float,
    Integer,
    Option,
    Purpose,
    Ranges,
    Reference,
    Repeat,
    Schema,
    SchemaError,
    Section,
    StreamClass,
    String,
    Struct,
    Variant,
)

T = TypeVar("T")
Json = dict[str, Any]

_ORIGINS = {
    "packet-header": Section.PACKET_HEADER,
    "packet-context": Section.PACKET_CONTEXT,
    "event-record-header": Section.EVENT_HEADER,
    "event-record-common-context": Section.COMMON_CONTEXT,
    "event-record-specific-context": Section.SPECIFIC_CONTEXT,
    "event-record-payload": Section.PAYLOAD,
}
_PURPOSES = {purpose.value: purpose for purpose in Purpose}
_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be")
_INTEGERS = ("unsigned-integer", "signed-integer", "boolean", "bit-array", "bit-map")


def parse_fragments(text: str) -> Schema:
    fragments = _Fragments()
    schema, line = fragments.schema, 1
    pieces = text.split("\x1e")
    for number, piece in enumerate(pieces):
        try:
            if piece.strip():
                fragments.add(msgspec.json.decode(piece, type=Json))
        except (SchemaError, msgspec.DecodeError, RecursionError) as error:
            is_cut = number == len(pieces) - 1 and "truncated" in str(error)
            if not (is_cut and any(stream.events for stream in schema.streams.values())):
                cause = "types are nested too deeply" if isinstance(error, RecursionError) else error
                raise SchemaError(f"line {line}, fragment {number}: {cause}") from None
            schema.is_cut_short = True
        line += piece.count("\n")
    if not schema.streams:
        raise SchemaError("it declares no data stream class")
    return schema


class _Fragments:
    def __init__(self) -> None:
        self.schema = Schema()
        self._aliases: dict[str, Field] = {}
        self._clocks: dict[str, Clock] = {}

    def add(self, fragment: Json) -> None:
        schema = self.schema
        match _get(fragment, "type", str):
            case "preamble":
                if (version := _get(fragment, "version", int)) != 2:
                    raise SchemaError(f"CTF version {version} is not supported")
                if extensions := _get(fragment, "extensions", dict[str, Json], {}):
                    names = [f"{space}/{name}" for space, named in extensions.items() for name in named]
                    if names:
                        raise SchemaError(f"the extension {names[0]!r} is not supported")
                schema.uuid = "".join(f"{byte:02x}" for byte in _get(fragment, "uuid", list[int], []))
            case "field-class-alias":
                self._aliases[_get(fragment, "name", str)] = self._field(fragment)
            case "trace-class":
                schema.environment = _get(fragment, "environment", dict[str, int | str], {})
                schema.packet_header = self._section(fragment, "packet-header")
            case "clock-class":
                offset = _get(fragment, "offset-from-origin", dict[str, int], {})
                name, frequency = _get(fragment, "id", str), _get(fragment, "frequency", int)
                self._clocks[name] = Clock(frequency, offset.get("seconds", 0), offset.get("cycles", 0), name)
            case "data-stream-class":
                name = _get(fragment, "default-clock-class-id", str, "")
                schema.streams[_get(fragment, "id", int, 0)] = StreamClass(
                    self._section(fragment, "packet-context"),
                    self._section(fragment, "event-record-header"),
                    self._section(fragment, "event-record-common-context"),
                    _declared(self._clocks, name, "clock class") if name else Clock(),
                )
            case "event-record-class":
                id = _get(fragment, "id", int, 0)
                stream = _declared(schema.streams, _get(fragment, "data-stream-class-id", int, 0), "data stream class")
                fields = (self._section(fragment, section) for section in ("specific-context", "payload"))
                stream.declare(id, EventClass(_get(fragment, "name", str, f"event {id}"), *fields))
            case other:
                raise SchemaError(f"the fragment type {other[:60]!r} is not known")

    def _section(self, fragment: Json, name: str) -> Struct:
        key = f"{name}-field-class"
        field = self._field(fragment, key) if key in fragment else EMPTY
        if not isinstance(field, Struct):
            raise SchemaError(f"{key} is not a structure")
        return field

    def _field(self, parent: Json, key: str = "field-class") -> Field:
        if isinstance(parent.get(key), str):
            return _declared(self._aliases, parent[key], "field class alias")
        json: Json = _get(parent, key, dict)
        kind = _get(json, "type", str)
        match kind.partition("-length-"):
            case ("fixed", _, name) if name in (*_INTEGERS, "floating-point-number"):
                return _fixed(json, name)
            case ("variable", _, "unsigned-integer" | "signed-integer" as name):
                return _integer(json, name, 0, 8, False)
            case ("null-terminated-string", _, _):
                return String(encoding=_encoding(json))
            case ("static" | "dynamic" as sizing, _, "string" | "blob" | "array" as name):
                length = _get(json, "length", int) if sizing == "static" else _reference(json, "length")
                if name != "array":
                    return Repeat(element=BYTE, length=length, encoding=_encoding(json) if name == "string" else None)
                element = self._field(json, "element-field-class")
                return Repeat(element=element, length=length, align=_get(json, "minimum-alignment", int, 1))
            case ("structure", _, _):
                members = {
                    _get(one, "name", str): self._field(one) for one in _get(json, "member-classes", list[Json], [])
                }
                return Struct(members=members, align=_get(json, "minimum-alignment", int, 1))
            case ("variant" | "optional", _, _):
                choices = _get(json, "options", list[Json]) if kind == "variant" else [json]
                options = [Option(_ranges(one), self._field(one)) for one in choices]
                return Variant(
                    selector=_reference(json, "selector"), options=options, is_optional=kind == "optional", align=1
                )
        raise SchemaError(f"the field class type {kind[:60]!r} is not known")


def _get(json: Json, key: str, kind: type[T], default: T | None = None) -> T:
    value = json.get(key, default)
    if value is None:
        raise SchemaError(f"{key} is missing")
    try:
        return value if type(value) is kind else msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise SchemaError(f"{key}: {error}") from None


def _declared(table: dict[Any, T], key: int | str, what: str) -> T:
    if key not in table:
        raise SchemaError(f"the {what} {key!r:.60} is not declared")
    return table[key]


def _fixed(json: Json, name: str) -> Field:
    bits, align = _get(json, "length", int), _get(json, "alignment", int, 1)
    big_endian = _get(json, "byte-order", str) == "big-endian"
    usual = "last-to-first" if big_endian else "first-to-last"
    if json.get("bit-order", usual) != usual:
        raise SchemaError("a bit-order that goes against the byte order is not supported")
    if not (0 < bits <= 64 if name in _INTEGERS else bits in (16, 32, 64)):
        raise SchemaError(f"a fixed-length-{name} of {bits} bits is not supported")
    if name in _INTEGERS:
        return _integer(json, name, bits, align, big_endian)
    return Float(bits=bits, align=align, big_endian=big_endian)


def _integer(json: Json, name: str, bits: int, align: int, big_endian: bool) -> Integer:
    return Integer(
        bits=bits,
        align=align,
        big_endian=big_endian,
        signed=name == "signed-integer",
        is_boolean=name == "boolean",
        labels=_get(json, "mappings", dict[str, Ranges]) if "mappings" in json else None,
        purpose=next(filter(None, map(_PURPOSES.get, _get(json, "roles", list[str]))), None)
        if "roles" in json
        else None,
    )


def _encoding(json: Json) -> str:
    encoding = _get(json, "encoding", str, "utf-8")
    if encoding not in _ENCODINGS:
        raise SchemaError(f"the encoding {encoding[:60]!r} is not known")
    return encoding


def _ranges(json: Json) -> Ranges:
    """An optional with a boolean selector has none: it is there when that is true."""
    ranges: Ranges = _get(json, "selector-field-ranges", Ranges, ((1, 1),))
    return ranges


def _reference(json: Json, name: str) -> Reference:
    key = f"{name}-field-location"
    if isinstance(json.get(key), list):
        raise SchemaError(f"{key} is a list, as in drafts from before CTF 2.0, which are not supported")
    location: Json = _get(json, key, dict)
    path: list[str] = []
    up = 0
    for step in _get(location, "path", list[str | None]):
        if step is not None:
            path.append(step)
        elif path:
            path.pop()
        else:
            up += 1
    if not path:
        raise SchemaError(f"{key} names no field")
    origin = _declared(_ORIGINS, _get(location, "origin", str), "origin") if "origin" in location else None
    return Reference(tuple(path), origin, up)
