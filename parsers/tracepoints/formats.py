"""The layout of one kind of record, from its `format` file in tracefs.

name: irq_handler_entry
ID: 61
format:
    field:int irq;  offset:8;  size:4;  signed:1;
    field:__data_loc char[] name;  offset:12;  size:4;  signed:0;
print fmt: "irq=%d name=%s", REC->irq, __get_str(name)
"""

import re
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

INTEGER_BYTES = (1, 2, 4, 8)
TID_OFFSET, COMMON_BYTES = 4, 8
"""Every record starts with its format's u16 id, two bytes of flags, and its thread."""

_FIELD = re.compile(r"field:([^;\n]{1,256});\s*offset:(\d{1,5});\s*size:(\d{1,5});(?:\s*signed:(\d))?")
_DECLARATION = re.compile(r"(?P<type>.*?)\b(?P<name>\w+) *(?:\[(?P<length>.*)\])?")
_CHARACTERS = re.compile(r"(?:__(?:data|rel)_loc )?(?:const )?char *(?:\[\])?")
_TEXT_POINTER = re.compile(r"(?:const )?char \*")
_LABEL = re.compile(r'\{ *(0x[0-9a-f]{1,15}|\d{1,18}) *, *"([^"]*)" *\}')
_MAX_FIELDS = 256


class Holds(IntEnum):
    INTEGER = 0
    ADDRESS = 1
    TEXT_ADDRESS = 2
    TEXT = 3
    ARRAY = 4


class Lies(IntEnum):
    IN_PLACE = 0
    TO_THE_END = 1
    ELSEWHERE = 2
    """The field is a u32: a length in its high half, and in the low an offset from the record's start."""
    AFTER = 3
    """Likewise, with an offset from the field's end."""


class Field(NamedTuple):
    offset: int
    size: int
    is_signed: bool
    holds: Holds
    lies: Lies
    items: int
    """The length of an array, or 0 if its declaration does not tell."""


def parse_fields(text: str) -> dict[str, Field]:
    """`size` and `signed` count for more than the C type: each argument of a system call is an unsigned long."""
    fields = {}
    for declaration, offset, size, signed in _FIELD.findall(text)[:_MAX_FIELDS]:
        if match := _DECLARATION.fullmatch(declaration.strip()):
            type, length = match["type"].strip(), match["length"]
            lies = _place(type, int(size))
            if lies == Lies.IN_PLACE and length is None and int(size) in INTEGER_BYTES:
                pointer = Holds.TEXT_ADDRESS if _TEXT_POINTER.fullmatch(type) else Holds.ADDRESS
                holds = pointer if "*" in type else Holds.INTEGER
            else:
                holds = Holds.TEXT if _CHARACTERS.fullmatch(type) else Holds.ARRAY
            items = int(length) if length and length.isascii() and length.isdigit() else 0
            fields[match["name"]] = Field(int(offset), int(size), signed == "1", holds, lies, items)
    return fields


def _place(type: str, size: int) -> Lies:
    if size == 4 and type.startswith(("__data_loc", "__rel_loc")):
        return Lies.ELSEWHERE if type.startswith("__data_loc") else Lies.AFTER
    return Lies.IN_PLACE if size else Lies.TO_THE_END


class Format:
    """A file can describe over a thousand, so each is parsed when it is first used."""

    def __init__(self, system: str, name: str, text: bytes) -> None:
        self.system, self.name, self._text = system, name, text

    @cached_property
    def fields(self) -> dict[str, Field]:
        return parse_fields(self._text.partition(b"\nprint fmt:")[0].decode(errors="replace"))

    @cached_property
    def least_bytes(self) -> int:
        return max([COMMON_BYTES, *(field.offset + field.size for field in self.fields.values())])

    @cached_property
    def labels(self) -> dict[int, str]:
        """The names that `print fmt` gives to numbers. The rest of it is C, which is not evaluated."""
        pairs = _LABEL.findall(self._text.partition(b"\nprint fmt:")[2].decode(errors="replace"))
        return {int(number, 16 if "x" in number else 10): label for number, label in pairs}

    def state_letters(self, bits: int) -> str:
        """Of a switch's `prev_state`, whose bits changed their meaning in Linux 4.14."""
        return "|".join(letter for bit, letter in self.labels.items() if bits & bit) or "R"
