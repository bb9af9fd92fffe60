"""Reading one field of many events at once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...core.model import Array
from ...core.numbering import number
from ..text.slices import Slices
from .decoder import Values, decode_text
from .layout import WHOLE_BYTES, Part, Sizing
from .schema import Integer, Repeat, Struct, is_text

PADDING = bytes(64)
"""Must follow the data, as bit fields and strings are read with the bytes after them."""
_MAX_ITEMS = 16


def gather(data: bytes, starts: Array, field: Integer, signed: bool) -> Array:
    """The integer at each bit offset, as int64; an unsigned one of 2**63 or more wraps."""
    order, bits = ">" if field.big_endian else "<", field.bits
    offsets = starts >> 3
    if bits in WHOLE_BYTES and (field.align >= 8 or not (starts & 7).any()):
        kind = f"{order}{'i' if signed else 'u'}{bits // 8}"
        if bits == 16 and not signed:  # bytes are six times as quick to gather as numbers that are not aligned
            one, other = (np.frombuffer(data, np.uint8, offset=n).take(offsets) for n in (0, 1))
            low, high = (other, one) if field.big_endian else (one, other)
            return (np.multiply(high, 256, dtype=np.uint16) | low).astype(np.int64)
        whole: Array = np.ndarray(len(data) - 7, kind, data, 0, (1,))[offsets]
        return whole.astype(np.int64, copy=False)
    words = np.ndarray(len(data) - 7, order + "u8", data, 0, (1,))[offsets].astype(np.uint64, copy=False)
    shifts = (starts & 7).view(np.uint64)
    ninth = np.frombuffer(data, np.uint8)[offsets + 8].astype(np.uint64) if bits > 57 else np.uint64(0)
    if field.big_endian:
        at_top = words << shifts | ninth >> (8 - shifts)
    else:
        at_top = (words >> shifts | ninth << 1 << (63 - shifts)) << (64 - bits)
    values: Array = ((at_top.view(np.int64) if signed else at_top) >> (64 - bits)).view(np.int64)
    return values


class Columns:
    """One structure of many events. Each is known to be whole.

    `starts` gives where each begins, and `decode` their values the slow way, which serves from the first part
    whose place cannot be worked out.
    """

    def __init__(
        self, data: bytes, parts: list[Part], starts: Callable[[], Array | None], decode: Callable[[], list[Values]]
    ) -> None:
        self._data, self._parts, self._first, self._decode = data, parts, starts, decode
        self._numbers = {part.name: n for n, part in enumerate(parts)}
        self._ends: list[tuple[Array, int, int]] = []
        """For each part so far, where the one before ends: a column, a constant, and the column's alignment."""

    def has_integer(self, name: str) -> bool:
        return name in self._numbers and isinstance(self._parts[self._numbers[name]].field, Integer)

    def has_text(self, name: str) -> bool:
        return name in self._numbers and is_text(self._parts[self._numbers[name]].field)

    def integers(self, name: str) -> Array:
        return self.integers_at(self._numbers[name])

    def integers_at(self, at: int, unsigned: bool = False) -> Array:
        part, starts = self._parts[at], self._start(at)
        assert isinstance(part.field, Integer)
        if starts is None or part.sizing is Sizing.UNUSUAL:
            return wrapped([values.get(part.name, 0) for values in self._decoded])
        return gather(self._data, starts, part.field, part.field.signed and not unsigned)

    def items(self, name: str) -> list[Array]:
        """A column for each element of an array of integers with a fixed length; none for any other field."""
        at = self._numbers.get(name, 0)
        match self._parts[at].field:
            case Repeat(length=int(length), element=Integer() as element, encoding=None) if length <= _MAX_ITEMS:
                if (starts := self._start(at)) is not None and element.bits:
                    stride = element.bits + -element.bits % element.align
                    return [gather(self._data, starts + n * stride, element, element.signed) for n in range(length)]
        return []

    def members(self, name: str, member: str, most: int) -> Array | None:
        """Of a sequence of structures that start with this integer: a row with the first few of them, and then -1."""
        at = self._numbers[name]
        part, starts = self._parts[at], self._start(at)
        element = getattr(part.field, "element", None)
        if not isinstance(element, Struct) or next(iter(element.members), None) != member:
            return None
        if not isinstance(field := element.members[member], Integer):
            return None
        if starts is None or part.sizing is not Sizing.COUNTED:
            lists = ([each[member] for each in values.get(name, ())[:most]] for values in self._decoded)
            return wrapped([value for row in lists for value in (row + [-1] * most)[:most]]).reshape(-1, most)
        rows, places = np.nonzero(np.arange(most) < self.integers_at(at - part.back, True)[:, None])
        found = np.full((len(starts), most), -1)
        found[rows, places] = gather(self._data, starts.take(rows) + places * part.bits, field, field.signed)
        return found

    def texts(self, name: str, max_bytes: int) -> tuple[list[str], Array]:
        """Texts, and each event's place among them."""
        at = self._numbers[name]
        part, starts = self._parts[at], self._start(at)
        if starts is None or part.sizing is Sizing.UNUSUAL or (starts & 7).any():
            return number(values.get(name, "") for values in self._decoded)
        stops = self._end(at)
        assert stops is not None
        starts = starts >> 3
        stops = np.minimum(stops >> 3, starts + max_bytes)
        raw, places = Slices(self._data, has_margin=True).number(starts, stops)
        encoding: str = getattr(part.field, "encoding", "")
        return [decode_text(text, encoding) for text in raw], places

    def end(self) -> Array | None:
        return self._end(len(self._parts) - 1)

    @cached_property
    def _decoded(self) -> list[Values]:
        return self._decode()

    def _end(self, at: int) -> Array | None:
        return self._ends[at + 1][0] + self._ends[at + 1][1] if self._reach(at + 1) else None

    def _start(self, at: int) -> Array | None:
        if not self._reach(at):
            return None
        column, constant, _ = self._aligned(at)
        return column + constant if constant else column

    def _aligned(self, at: int) -> tuple[Array, int, int]:
        (column, constant, sure), align = self._ends[at], self._parts[at].align
        if align > sure:
            self._ends[at] = column, constant, sure = (column + (constant + align - 1)) & -align, 0, align
        return column, constant + -constant % align, sure

    def _reach(self, wanted: int) -> bool:
        if not self._ends:
            if (first := self._first()) is None:
                return False
            self._ends.append((first, 0, 1))
        while (at := len(self._ends) - 1) < wanted:
            part, (column, constant, sure) = self._parts[at], self._aligned(at)
            if part.sizing is Sizing.FIXED:
                self._ends.append((column, constant + part.bits, sure))
            elif part.sizing is Sizing.TERMINATED:
                nuls = Slices(self._data, has_margin=True).next_nuls((column + constant) >> 3)
                self._ends.append((nuls << 3, 8, 8))
            elif part.sizing is Sizing.COUNTED:
                self._ends.append((column + self.integers_at(at - part.back, True) * part.bits, constant, min(sure, 8)))
            else:
                return False
        return True


def wrapped(values: list[int]) -> Array:
    """Integers of any size as int64, modulo 2**64."""
    return np.array([value % (1 << 64) for value in values], np.uint64).view(np.int64)
