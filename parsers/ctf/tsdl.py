"""TSDL, the C-like metadata language of CTF 1.8."""

import re
from collections import ChainMap
from dataclasses import replace
from typing import Any, TypeVar

from .schema import (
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

_TOKEN = re.compile(
    r"""[\s\0]*+ (?: (/\*.*?(?:\*/|\Z) | //[^\n]*)
    | (\w+ | "[^"\\]*+(?:\\.[^"\\]*+){0,65535}"? | '(?:[^'\\]|\\.){0,64}' | := | \.\.\. | . | \Z))""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_NUMBER = re.compile(r"(?:0[xX]([0-9a-fA-F]{1,32})|(0[0-7]{0,44})|([1-9][0-9]{0,39}))[uUlL]*")
_BLOCKS = ("trace", "env", "clock", "stream", "event", "callsite")
_ORIGINS = {
    "trace.packet.header.": Section.PACKET_HEADER,
    "stream.packet.context.": Section.PACKET_CONTEXT,
    "stream.event.header.": Section.EVENT_HEADER,
    "stream.event.context.": Section.COMMON_CONTEXT,
    "event.context.": Section.SPECIFIC_CONTEXT,
    "event.fields.": Section.PAYLOAD,
}
_IN_PACKET_HEADER = {"magic": Purpose.MAGIC, "stream_id": Purpose.STREAM_CLASS, "stream_instance_id": Purpose.STREAM}
_IN_PACKET_CONTEXT = {
    "timestamp_begin": Purpose.TIME,
    "content_size": Purpose.CONTENT_SIZE,
    "packet_size": Purpose.PACKET_SIZE,
    "packet_seq_num": Purpose.SEQUENCE,
    "events_discarded": Purpose.DISCARDED,
}
_IN_EVENT_HEADER = {"id": Purpose.EVENT_CLASS, "timestamp": Purpose.TIME}


class _BigEndianTrace(Exception):
    """The trace's byte order may come after types that depend on it, so parsing starts again."""


def parse_tsdl(text: str) -> Schema:
    try:
        return _Parser(text, big_endian=False).parse()
    except _BigEndianTrace:
        return _Parser(text, big_endian=True).parse()


class _Parser:
    def __init__(self, text: str, big_endian: bool) -> None:
        self._text, self._big_endian = text, big_endian
        self._token, self._start, self._end = "", 0, 0
        self._types: ChainMap[str, Field] = ChainMap()
        self._integers: dict[str, Field] = {}
        self._clocks: dict[str, Clock] = {}
        self._clock_names: dict[int, list[str]] = {}
        self._schema = Schema()
        self._take()

    def parse(self) -> Schema:
        schema = self._schema
        try:
            while self._token:
                self._statement()
        except (SchemaError, RecursionError) as error:
            if self._end < len(self._text) or not any(stream.events for stream in schema.streams.values()):
                line = self._text.count("\n", 0, self._start) + 1
                cause = error if isinstance(error, SchemaError) else "types are nested too deeply"
                raise SchemaError(f"line {line}: {cause}") from None
            schema.is_cut_short = True
        if not schema.streams:
            raise SchemaError("it declares no stream and no event")
        for id, stream in schema.streams.items():
            names = [name for name in self._clock_names.get(id, []) if name in self._clocks] or list(self._clocks)
            stream.clock = self._clocks[names[0]] if names else Clock()
        return schema

    def _take(self) -> str:
        taken = self._token
        match = _TOKEN.match(self._text, self._end)
        while match and match[1]:  # a comment
            match = _TOKEN.match(self._text, match.end())
        assert match
        self._token = match[2]
        self._start, self._end = match.span(2)
        return taken

    def _accept(self, token: str) -> bool:
        return self._token == token and bool(self._take())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected(repr(token))

    def _unexpected(self, wanted: str) -> SchemaError:
        return SchemaError(f"expected {wanted}, found {repr(self._token[:40]) if self._token else 'the end'}")

    def _word(self) -> str:
        if not self._token.isidentifier():
            raise self._unexpected("a name")
        return self._take()

    def _dotted(self) -> str:
        name = self._word()
        while self._accept("."):
            name += "." + self._word()
        return name

    def _number(self) -> int:
        sign = -1 if self._token in ("+", "-") and self._take() == "-" else 1
        if not (match := _NUMBER.fullmatch(self._token)):
            raise self._unexpected("a number")
        self._take()
        return sign * (int(match[1], 16) if match[1] else int(match[2], 8) if match[2] else int(match[3]))

    def _value(self) -> int | str:
        if self._token.startswith(('"', "'")):
            return _ESCAPE.sub(_unescape, self._take()[1:-1])
        return self._dotted() if self._token.isidentifier() else self._number()

    def _statement(self) -> None:
        if self._token not in _BLOCKS:
            if not self._alias() and self._token != ";":
                self._type()
            self._expect(";")
            return
        kind, block, schema = self._take(), self._block(), self._schema
        if kind == "trace":
            if block.get("byte_order") in ("be", "network") and not self._big_endian:
                raise _BigEndianTrace
            schema.uuid = str(block.get("uuid", "")).replace("-", "").lower()
            schema.packet_header = _header(block, "packet.header", _IN_PACKET_HEADER, [])
        elif kind == "env":
            schema.environment |= {key: value for key, value in block.items() if isinstance(value, int | str)}
        elif kind == "clock":
            name, frequency = str(block.get("name")), _get(block, "freq", 10**9)
            self._clocks[name] = Clock(frequency, _get(block, "offset_s", 0), _get(block, "offset", 0), name)
        elif kind == "stream":
            id = _get(block, "id", 0)
            stream, clocks = schema.streams.setdefault(id, StreamClass()), self._clock_names.setdefault(id, [])
            stream.header = _header(block, "event.header", _IN_EVENT_HEADER, clocks)
            stream.packet_context = _header(block, "packet.context", _IN_PACKET_CONTEXT, clocks)
            stream.context = _get(block, "event.context", EMPTY)
        elif kind == "event":
            id = _get(block, "id", 0)
            only_stream = next(iter(schema.streams)) if len(schema.streams) == 1 else 0
            stream = schema.streams.setdefault(_get(block, "stream_id", only_stream), StreamClass())
            name = str(block.get("name", f"event {id}"))
            stream.declare(id, EventClass(name, _get(block, "context", EMPTY), _get(block, "fields", EMPTY)))
        self._expect(";")

    def _block(self) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        self._open()
        while not self._close():
            if not self._alias():
                key = self._dotted()
                if self._accept(":="):
                    attributes[key] = self._type()
                else:
                    self._expect("=")
                    attributes[key] = self._value()
            self._expect(";")
        return attributes

    def _open(self) -> None:
        self._expect("{")
        self._types = self._types.new_child()

    def _close(self) -> bool:
        if closes := self._accept("}"):
            self._types = self._types.parents
        return closes

    def _alias(self) -> bool:
        if self._accept("typealias"):
            field = self._repeated(self._type())
            self._expect(":=")
            self._types[" ".join(self._words())] = field
            return True
        if self._accept("typedef"):
            self._types.update(self._declarators())
            return True
        return False

    def _words(self) -> list[str]:
        words = [self._word()]
        while self._token.isidentifier() or self._token == "*":
            words.append(self._take())
        return [word for word in words if word != "const"]

    def _declarators(self) -> list[tuple[str, Field]]:
        """A type and the names declared with it."""
        field = self._compound()
        if not field:
            words = self._words()
            if len(words) < 2:
                raise self._unexpected("a field's name")
            field, name = self._named(" ".join(words[:-1])), words[-1]
        elif self._token == ";":
            return []
        else:
            name = self._word()
        declared = [(name, self._repeated(field))]
        while self._accept(","):
            declared.append((self._word(), self._repeated(field)))
        return declared

    def _repeated(self, field: Field) -> Field:
        if not self._accept("["):
            return field
        length: Reference | int = self._reference() if self._token.isidentifier() else self._number()
        if isinstance(length, Reference) and length.path[0] == "env":
            length = _get(self._schema.environment, length.path[-1], -1) if len(length.path) == 2 else length
        self._expect("]")
        element = self._repeated(field)
        is_text = isinstance(element, Integer) and element.is_character
        return Repeat(element=element, length=length, align=1, encoding="utf-8" if is_text else None)

    def _reference(self) -> Reference:
        name = self._dotted()
        prefix = next((prefix for prefix in _ORIGINS if name.startswith(prefix)), "")
        return Reference(tuple(part.removeprefix("_") for part in name[len(prefix) :].split(".")), _ORIGINS.get(prefix))

    def _type(self) -> Field:
        return self._compound() or self._named(" ".join(self._words()))

    def _named(self, name: str) -> Field:
        if name not in self._types:
            raise SchemaError(f"the type {name[:60]!r} is not declared")
        return self._types[name]

    def _compound(self) -> Field | None:
        """A type that starts with a keyword, if one is next."""
        self._accept("const")
        kind = self._token
        if kind == "integer":
            return self._integer()
        if self._accept("floating_point"):
            block = self._block()
            bits = _get(block, "exp_dig", 0) + _get(block, "mant_dig", 0)
            if bits not in (16, 32, 64):
                raise SchemaError(f"a floating-point number of {bits} bits is not supported")
            return Float(bits=bits, align=_get(block, "align", 8), big_endian=self._is_big_endian(block))
        if self._accept("string"):
            if self._token == "{":
                self._block()
            return String()
        if kind not in ("struct", "variant", "enum"):
            return None
        self._take()
        name = f"{kind} {self._take() if self._token.isidentifier() else ''}"
        if kind == "variant":
            return self._variant(name)
        if self._token not in ("{", ":"):
            return self._named(name)
        self._types[name] = field = self._struct() if kind == "struct" else self._enum()
        return field

    def _integer(self) -> Field:
        # LTTng spells out an integer for every field: they are most of a kernel's metadata, and few differ.
        stop = self._text.find("}", self._start) + 1
        text = self._text[self._start : stop]
        if known := self._integers.get(text):
            self._end = stop
            self._take()
            return known
        self._take()
        block = self._block()
        bits = _get(block, "size", 0)
        if not 0 < bits <= 64:
            raise SchemaError(f"an integer's size must be 1 to 64 bits, not {bits}")
        integer = Integer(
            bits=bits,
            align=_get(block, "align", 1 if bits % 8 else 8),
            signed=str(block.get("signed")).lower() in ("1", "true"),
            big_endian=self._is_big_endian(block),
            is_character=bits == 8 and str(block.get("encoding")).lower() != "none",
            clock=_get(block, "map", "").removeprefix("clock.").removesuffix(".value") or None,
        )
        if "/" not in text and '"' not in text:  # else that brace may be in a comment or a string
            self._integers[text] = integer
        return integer

    def _is_big_endian(self, block: dict[str, Any]) -> bool:
        order = block.get("byte_order", "native")
        return self._big_endian if order == "native" else order in ("be", "network")

    def _members(self) -> dict[str, Field]:
        members: dict[str, Field] = {}
        repeats: dict[str, int] = {}
        self._open()
        while not self._close():
            # Qt's tracegen puts two semicolons after an array of floats.
            for name, field in [] if self._token == ";" or self._alias() else self._declarators():
                key = name = name.removeprefix("_")
                while key in members:  # such as `x` and `_x`, which become `x` and `x_`; a third is `x_2`
                    count = repeats[name] = repeats.get(name, 0) + 1
                    key = f"{name}_{count if count > 1 else ''}"
                members[key] = field
            self._expect(";")
        return members

    def _struct(self) -> Struct:
        members, align = self._members(), 1
        if self._token == "align" and self._text[self._end : self._end + 80].lstrip().startswith("("):
            self._take()
            self._expect("(")
            align = self._number()
            self._expect(")")
        return Struct(members=members, align=align)

    def _variant(self, name: str) -> Field:
        selector = None
        if self._accept("<"):
            selector = self._reference()
            self._expect(">")
        if self._token == "{":
            options = [Option(*member) for member in self._members().items()]
            self._types[name] = Variant(selector=selector, options=options, align=1)
        variant = self._named(name)
        return replace(variant, selector=selector) if selector and isinstance(variant, Variant) else variant

    def _enum(self) -> Field:
        integer = self._type() if self._accept(":") else self._named("int")
        if not isinstance(integer, Integer):
            raise SchemaError("an enum's type is not an integer")
        ranges: dict[str, list[tuple[int, int]]] = {}
        high = -1
        self._expect("{")
        while not self._accept("}"):
            label = str(self._value())
            low = high = self._number() if self._accept("=") else high + 1
            if self._accept("..."):
                high = self._number()
            ranges.setdefault(label, []).append((low, high))
            if self._token != "}":
                self._expect(",")
        labels: dict[str, Ranges] = {label: tuple(each) for label, each in ranges.items()}
        return replace(integer, labels=labels, is_character=False)


def _unescape(match: re.Match[str]) -> str:
    if match[3]:
        return _ESCAPED.get(match[3], match[3])
    return chr(int(match[1], 16) if match[1] else int(match[2], 8))


def _get(block: dict[str, Any], key: str, default: T) -> T:
    value = block.get(key, default)
    if not isinstance(value, type(default)):
        kind = {int: "a number", str: "a name"}.get(type(default), "a struct")
        raise SchemaError(f"{key} must be {kind}")
    return value


def _header(block: dict[str, Any], key: str, purposes: dict[str, Purpose], clocks: list[str]) -> Struct:
    """The structure at `key`, with its integers given a purpose by name. Adds the clocks they map to `clocks`."""

    def mark(name: str, field: Field) -> Field:
        if isinstance(field, Struct):
            return replace(field, members={name: mark(name, member) for name, member in field.members.items()})
        if isinstance(field, Variant):
            return replace(field, options=[Option(by, mark(str(by), option)) for by, option in field.options])
        if not isinstance(field, Integer):
            return field
        clocks.extend([field.clock] if field.clock else [])
        is_time = field.clock and purposes is _IN_EVENT_HEADER
        return replace(field, purpose=Purpose.TIME if is_time else purposes.get(name))

    marked = mark("", _get(block, key, EMPTY))
    assert isinstance(marked, Struct)
    return marked
