"""What a recorder saves of the kernel to explain its records. perf lays it out as version 6 of trace.dat does."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..common.symbol_tables import Kallsyms, find_ranges, parse_kallsyms
from .formats import Format, parse_fields

MAGIC = b"\x17\x08Dtracing"
MAX_PART_BYTES = 64 << 20

_BUFFER_BYTES = 1 << 16
_MAX_STRING_BYTES = 1 << 10
_FORMAT_HEAD = re.compile(rb"name: *([^\n]{1,256})\nID: *(\d{1,5})\n")
_PRINTK_LINE = re.compile(rb'^0x([0-9a-f]{1,16}) : "?(.*?)"?$', re.MULTILINE)
_NAME_LINE = re.compile(rb"^(\d{1,10}) (.+)", re.MULTILINE)
_ESCAPES = {rb"\n": b"\n", rb"\t": b"\t", rb"\"": b'"'}
"""The kernel escapes only these."""


class Unreadable(Exception):
    """A part of the description ends too soon, or has an impossible size."""


class Stream:
    """Reads through a file's own structure, in which nothing is aligned."""

    def __init__(self, read: Callable[[int, int], bytes], position: int, order: str = "<") -> None:
        self.read, self.position, self.order = read, position, order
        self._held, self._held_at = b"", 0

    @classmethod
    def of(cls, data: bytes, order: str = "<") -> "Stream":
        return cls(lambda start, stop: data[start:stop], 0, order)

    def peek(self, count: int) -> bytes:
        """Fewer bytes at the end."""
        if not self._held_at <= self.position <= self._held_at + len(self._held) - count:
            self._held_at = self.position
            self._held = self.read(self.position, self.position + max(count, _BUFFER_BYTES))
        return self._held[self.position - self._held_at : self.position - self._held_at + count]

    def take(self, count: int) -> bytes:
        if count > MAX_PART_BYTES or len(data := self.peek(count)) < count:
            raise Unreadable
        self.position += count
        return data

    def numbers(self, codes: str) -> tuple[int, ...]:
        return struct.unpack(self.order + codes, self.take(struct.calcsize(self.order + codes)))

    def number(self, code: str) -> int:
        return self.numbers(code)[0]

    def string(self) -> str:
        """Up to a NUL."""
        if (length := self.peek(_MAX_STRING_BYTES).find(0)) < 0:
            raise Unreadable
        return self.take(length + 1)[:-1].decode(errors="replace")

    def text(self, code: str) -> bytes:
        """After its length."""
        return self.take(self.number(code))

    def text_for_later(self, code: str) -> Callable[[], bytes]:
        size = self.number(code)
        start, self.position = self.position, self.position + size
        return partial(self.read, start, start + min(size, MAX_PART_BYTES))


class Preamble(NamedTuple):
    version: str
    page_bytes: int


def read_preamble(stream: Stream) -> Preamble:
    """It also sets the stream's byte order."""
    if stream.take(len(MAGIC)) != MAGIC:
        raise Unreadable
    version, (is_big_endian, _) = stream.string(), stream.numbers("BB")
    stream.order = ">" if is_big_endian else "<"
    return Preamble(version, stream.number("I"))


class Descriptions:
    def __init__(self, order: str) -> None:
        self.order = order
        self.long_bytes = 8
        """The kernel's, which need not be the recorder's."""
        self.formats: dict[int, Format] = {}
        self.kallsyms_text: Callable[[], bytes] = bytes
        self.printk_text: Callable[[], bytes] = bytes
        self.names_text: Callable[[], bytes] = bytes

    def read_all(self, stream: Stream, has_names: bool = True) -> None:
        self.read_headers(stream)
        self.read_formats(stream)
        self.read_systems(stream)
        self.kallsyms_text, self.printk_text = stream.text_for_later("I"), stream.text_for_later("I")
        if has_names:
            self.names_text = stream.text_for_later("Q")

    def read_headers(self, stream: Stream) -> None:
        stream.string()
        commit = parse_fields(stream.text("Q").decode(errors="replace")).get("commit")
        self.long_bytes = 4 if commit and commit.size == 4 else 8
        stream.string()
        stream.text("Q")

    def read_formats(self, stream: Stream, system: str = "ftrace") -> None:
        for _ in range(stream.number("I")):
            if head := _FORMAT_HEAD.match(text := stream.text("Q")):
                self.formats[int(head[2])] = Format(system, head[1].decode(errors="replace"), text)
            elif not text:
                raise Unreadable

    def read_systems(self, stream: Stream) -> None:
        for _ in range(stream.number("I")):
            if not (system := stream.string()):
                raise Unreadable
            self.read_formats(stream, system)

    @cached_property
    def printk_formats(self) -> dict[int, str]:
        """And other constant texts that records point to."""
        lines = _PRINTK_LINE.findall(self.printk_text())
        unescape = partial(re.compile(rb'\\[nt"]').sub, lambda match: _ESCAPES[match[0]])
        return {int(address, 16): unescape(text).decode(errors="replace") for address, text in lines}

    @cached_property
    def thread_names(self) -> dict[int, str]:
        lines = _NAME_LINE.findall(self.names_text())
        return {int(tid): name.decode(errors="replace") for tid, name in lines if name != b"<...>"}

    @cached_property
    def _kallsyms(self) -> Kallsyms:
        return parse_kallsyms(self.kallsyms_text())

    def symbols(self, addresses: Sequence[int]) -> list[str]:
        """The function at each address, or the address in hex."""
        addresses, table = [address % (1 << 64) for address in addresses], self._kallsyms
        places = find_ranges(table.starts, table.ends, np.array(addresses, np.uint64)).tolist()
        return [
            table.names[place].decode(errors="replace") if place >= 0 else hex(address)
            for address, place in zip(addresses, places, strict=True)
        ]
