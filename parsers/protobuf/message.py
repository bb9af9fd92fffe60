"""One message at a time, for those that are rare or nest freely."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Protocol

VARINT, FIXED_64, BYTES, FIXED_32 = 0, 1, 2, 5
"""The wire types. A field's *tag* is `number << 3 | type`."""
WIDTHS = {FIXED_64: 8, FIXED_32: 4}
MAX_TAG = (1 << 32) - 1


class Bytes(Protocol):
    def __getitem__(self, at: int, /) -> int: ...


class Malformed(ValueError):
    """No field starts here."""


def signed(value: int) -> int:
    return value - (value >> 63 << 64)


def read_varint(data: Bytes, at: int) -> tuple[int, int]:
    """Its value, unsigned, and its end."""
    try:
        if (value := data[at]) < 128:
            return value, at + 1
        value -= 128
        for shift in range(7, 70, 7):
            at += 1
            value |= ((byte := data[at]) & 127) << shift
            if byte < 128:
                return value & (1 << 64) - 1, at + 1
    except IndexError:
        pass
    raise Malformed


def read_field(data: Bytes, at: int) -> tuple[int, int, int]:
    """Its tag; its value if it is a varint, and else its length; and its end, which may lie beyond the data."""
    tag, at = read_varint(data, at)
    if 8 <= tag <= MAX_TAG:
        if (kind := tag & 7) in (VARINT, BYTES):
            value, at = read_varint(data, at)
            return tag, value, at + value if kind else at
        if kind in WIDTHS:
            return tag, WIDTHS[kind], at + WIDTHS[kind]
    raise Malformed


def fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """The tag and the value, an integer or bytes, of each field up to any damage."""
    at, size = 0, len(data)
    with suppress(Malformed):
        while at < size:
            tag, value, at = read_field(data, at)
            if at <= size:
                yield tag, data[at - value : at] if tag & 7 else signed(value)


def double(value: bytes) -> float:
    number: float = struct.unpack("<d", value)[0]
    return number


def text(value: bytes) -> str:
    return value.decode(errors="replace")


class Message:
    """Where a field is repeated and one value is asked for, it is the last."""

    def __init__(self, data: bytes = b"") -> None:
        self._values: dict[int, list[Any]] = {}
        for tag, value in fields(data):
            self._values.setdefault(tag, []).append(value)

    def has(self, number: int) -> bool:
        return any(tag >> 3 == number for tag in self._values)

    def number(self, number: int, default: int = 0) -> int:
        values: list[int] | None = self._values.get(number << 3)
        return values[-1] if values else default

    def numbers(self, number: int) -> list[int]:
        """Varints, packed or not."""
        values = list(self._values.get(number << 3, ()))
        for data in self.strings(number):
            at = 0
            with suppress(Malformed):
                while True:
                    value, at = read_varint(data, at)
                    values.append(signed(value))
        return values

    def strings(self, number: int) -> list[bytes]:
        return self._values.get(number << 3 | BYTES, [])

    def text(self, number: int) -> str:
        return text(values[-1]) if (values := self.strings(number)) else ""

    def child(self, number: int) -> "Message":
        """An empty one if there is none. Several are merged."""
        return Message(b"".join(self.strings(number)))

    def children(self, number: int) -> "list[Message]":
        return list(map(Message, self.strings(number)))
