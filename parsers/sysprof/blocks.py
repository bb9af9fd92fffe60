"""Reading the properties of all the blocks of one kind in a chunk of `sysprof-cat`'s text, a column at a time."""

from functools import cached_property

import numpy as np

from ...core.model import Array
from ..text.columns import MARGIN, MAX_DIGITS, Places, Text, moved, packed

_MAX_NUMBER_DIGITS = 18


class BlockText(Text):
    def opened(self, kind: bytes) -> Array:
        """Where each indented `KIND {` starts."""
        ending = (b"    %b {" % kind)[-8:]
        starts = self._braces[self._endings == int.from_bytes(ending, "little")] - len(kind) - 1
        indented: Array = starts[self.has(starts - 4, b"    ")]
        return indented

    def has_unindented_lines(self) -> bool:
        """Besides those that open and close the document."""
        ends = self.bits(ord("\n"))
        count = int(np.bitwise_count((moved(ends, 1) & ~(ends | self.bits(ord(" ")))).view("<u8")).sum())
        return count > self.data.startswith(b"document {\n", MARGIN) + self.data.endswith(b"\n}\n", 0, self.end)

    @cached_property
    def visible(self) -> Places:
        return Places(packed(self.bytes > ord(" ")))

    @cached_property
    def _braces(self) -> Array:
        return np.flatnonzero(self.bytes == ord("{"))

    @cached_property
    def _endings(self) -> Array:
        return self.window(self._braces - 7, 8).view("<u8")


class Blocks:
    """Each call reads the next property, `KEY: VALUE;`. A block that has something else there is no longer `whole`."""

    def __init__(self, text: BlockText, kind: bytes, end: bytes = b";") -> None:
        self.starts = text.opened(kind)
        self.whole = np.ones(len(self.starts), bool)
        self._text, self._terminator = text, end
        self._at: Array = self.starts + len(kind) + 2

    def indents(self) -> Array:
        """Of the next property."""
        first = self._text.visible.next(self._at)
        indents: Array = first - self._text.any_of(b"\n").previous(first) - 1
        return indents

    def string(self, key: bytes) -> tuple[Array, Array]:
        """Where the text between its quotes starts and stops."""
        start = self._after(b'%b: "' % key)
        return start, self._end(self._text.any_of(b'"').next(start), b'"')

    def unescaped_string(self, key: bytes) -> tuple[Array, Array]:
        """One that may hold quotes, and so runs to the last on its line."""
        start = self._after(b'%b: "' % key)
        stop = self._text.any_of(b'"').previous(self._text.any_of(b"\n").next(start))
        self.whole &= stop >= start
        return start, self._end(stop, b'"')

    def word(self, key: bytes) -> tuple[Array, Array]:
        start = self._after(b"%b: " % key)
        return start, self._end(self._text.any_of(b";\n").next(start))

    def integer(self, key: bytes) -> Array:
        text, start = self._text, self._after(b"%b: " % key)
        is_negative = text[start] == ord("-")
        start = start + is_negative
        stop = self._end(text.non_digits.next(start))
        self.whole &= (stop > start) & (stop <= start + _MAX_NUMBER_DIGITS)
        value = text.value(start, stop)
        if len(long := np.flatnonzero(stop > start + MAX_DIGITS)):
            value[long] += text.value(start[long], stop[long] - MAX_DIGITS) * 10**MAX_DIGITS
        return np.where(is_negative, -value, value)

    def _after(self, expected: bytes) -> Array:
        self._expect(self._text.visible.next(self._at), expected)
        return self._at

    def _end(self, stop: Array, closing: bytes = b"") -> Array:
        self._expect(stop, closing + self._terminator)
        return stop

    def _expect(self, at: Array, expected: bytes) -> None:
        """A block that does not match stays where it is, and so within the text."""
        self.whole &= self._text.has(at, expected)
        self._at = np.where(self.whole, at + len(expected), self._at)
