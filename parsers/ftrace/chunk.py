"""A chunk of ftrace text, and ranges of it that are searched all at once."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ..kernel.row_writer import Texts
from ..text.columns import MARGIN, Places, Text, moved

MAX_LINE_BYTES = 1 << 14
"""The kernel prints at most two pages for an event. What lies beyond this is ignored."""

_COMM_AS_BYTES = re.compile(rb"(?:^|(?<=comm=))ARRAY\[((?:[0-9a-f]{2}, ){15}00)\]", re.MULTILINE)
"""`trace-cmd report -R` prints some names so."""


class Chunk(Text):
    def __init__(self, data: bytes, offset: int = 0) -> None:
        super().__init__(data)
        self.to_offset = offset - MARGIN
        """Turns a position here into an offset in the file."""
        self.cut = self.data.rfind(b"\n", 0, self.end) + 1
        """Where a last line that has no newline starts; else the end."""

    def ranges(self) -> "Ranges":
        start, stop = self.lines()
        return Ranges(self, start, np.minimum(stop, start + MAX_LINE_BYTES))

    @cached_property
    def colons(self) -> Places:
        """Those that a space follows."""
        return Places(self.bits(ord(":")) & moved(self.bits(ord(" ")), -1))

    def hexadecimal(self, start: Array) -> Array:
        """With or without `0x`, as a 64-bit two's complement."""
        return self.hex_integer(start + 2 * self.has(start, b"0x"))[0].view(np.int64)

    def any_integer(self, start: Array) -> Array:
        """Decimal, or hexadecimal after `0x`; -1 if there is none, or it is negative."""
        value = self.integer(start)[0]
        if len(some := np.flatnonzero(self.has(start, b"0x"))):
            value[some] = self.hexadecimal(start[some])
        return value


class Ranges(NamedTuple):
    """A part of each of some lines."""

    chunk: Chunk
    start: Array
    stop: Array

    def take(self, rows: Array) -> "Ranges":
        """By positions or by a mask."""
        rows = rows.nonzero()[0] if rows.dtype == bool else rows
        return Ranges(self.chunk, self.start.take(rows), self.stop.take(rows))

    def since(self, start: Array) -> "Ranges":
        return Ranges(self.chunk, np.minimum(start, self.stop), self.stop)

    def until(self, stop: Array) -> "Ranges":
        return Ranges(self.chunk, self.start, np.maximum(np.minimum(stop, self.stop), self.start))

    def unindented(self) -> "Ranges":
        start = self.start
        if len(rows := np.flatnonzero(self.chunk[start] == ord(" "))):
            start = start.copy()
            start[rows] = self.chunk.non_spaces.next(start.take(rows))
        return self.since(start)

    def starts_with(self, text: bytes) -> Array:
        return self.chunk.has(self.start, text)

    def find(self, text: bytes, last: bool = False) -> Array:
        return self.chunk.find(self.start, self.stop, text, last)

    def after(self, text: bytes) -> "Ranges":
        """What follows the first occurrence in each; nothing if there is none."""
        return self.since(self.find(text) + len(text))

    def is_filled(self) -> Array:
        filled: Array = self.start < self.stop
        return filled

    def texts(self) -> Texts:
        distinct, places = self.chunk.number(self.start, self.stop)
        return Texts(decoded(distinct), places)


def decoded(texts: list[bytes]) -> list[str]:
    """None holds a newline."""
    joined = b"\n".join(texts)
    if b"ARRAY[" in joined:
        joined = _COMM_AS_BYTES.sub(_comm, joined)
    return joined.decode(errors="replace").split("\n") if texts else []


def _comm(array: re.Match[bytes]) -> bytes:
    return bytes.fromhex(array[1].replace(b",", b"").decode()).partition(b"\0")[0].replace(b"\n", b" ")
