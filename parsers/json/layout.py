"""Where the values of a large JSON document lie, found without decoding them.

The text is summed up in blocks: whether each starts inside a string, how deeply nested it starts, and how shallow it
gets. A value ends in the first block that gets shallower than its inside, so skipping one costs little whatever its
size, and an array can be cut between its items anywhere. The text need not be valid, or complete.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array
from ..contract import Work
from ..source import HEAD_BYTES, Source
from .brackets import Summary, brackets, outer_commas, sum_up, without_escapes
from .repair import Failure, Failures, Object, read_object, string_end

MAX_VALUE_BYTES = 256 << 20
"""The limit on what must be held at once: one event, one string, or a stretch of damage."""

_BLOCK_BYTES = 1 << 15
_STRETCH_BLOCKS = 16
"""How many are summed up at once."""
_MAX_BACKSLASHES = 1 << 17
_LOOK_AHEAD = 1 << 12
_OPENING = re.compile(rb'^(?:[^\n"{]{1,200}+(?=\{\s*+"traceEvents"\s*+:\s*+\[)|[^\S\n]*+)([\[{])', re.MULTILINE)
"""Output with no line end of its own can stand before a Chrome trace."""
_COLON = re.compile(r"\s*+:\s*+", re.ASCII)
_GAP = re.compile(r"[\s,]*+", re.ASCII)
_MARK = re.compile(rb'[][{}",]')
_WORD = re.compile(r'[^][{}",]*+')


class Extent(NamedTuple):
    """The bytes that a value takes. One that is not `whole` runs to the end of the source."""

    start: int
    stop: int
    whole: bool = True

    @property
    def size(self) -> int:
        return self.stop - self.start


Members = dict[str, Extent]


class Walk(NamedTuple):
    members: Members
    stopped_at: int
    reason: str | None
    """The key that was looked for, `}`, or None for damage."""


@dataclass(frozen=True, eq=False)
class Held(Source):
    """Bytes in memory: all of a source, or the last to have come of a stream. Its `path` means nothing."""

    data: bytes = field(default=b"", repr=False)

    def read(self, start: int, stop: int) -> bytes:
        with self.window(start, stop) as view:
            return bytes(view)

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        first = self.size - len(self.data)
        yield memoryview(self.data)[start - first : stop - first]


class Text:
    """A source's bytes from `start`, as Latin-1, read further on demand."""

    def __init__(self, source: Source, start: int, size: int, data: str | None = None) -> None:
        """`data` is what has been read already."""
        self.source, self.start = source, start
        self.data = source.read(start, start + size).decode("latin-1") if data is None else data
        self.failures: Failures = {}

    def grow(self) -> bool:
        """Read more; False at the end of the source."""
        end = self.start + len(self.data)
        if end >= self.source.size:
            return False
        if len(self.data) >= MAX_VALUE_BYTES:
            raise TraceError(
                f"{self.source.name} has a JSON value or damage longer than {MAX_VALUE_BYTES >> 20} MB "
                f"near byte {self.start}"
            )
        self.data += self.source.read(end, end + max(len(self.data), HEAD_BYTES)).decode("latin-1")
        self.failures.clear()  # what was cut may be whole now
        return True

    def match(self, pattern: re.Pattern[str], position: int) -> re.Match[str] | None:
        """For patterns that fail only by running out of text, or at once."""
        while not (found := pattern.match(self.data, position)) or found.end() == len(self.data):
            if not self.grow():
                break
        return found

    def object_at(self, position: int) -> Object | Failure:
        while (found := read_object(self.data, position, self.failures)) is Failure.CUT and self.grow():
            pass
        return found

    def scalar_end(self, position: int) -> int | None:
        """Where the string, number or word at `position` ends; None if it is cut short or damaged."""
        if self.data.startswith('"', position):
            while (end := string_end(self.data, position)) is None and self.grow():
                pass
            return end
        word = self.match(_WORD, position)
        return word.end() if word and self.data.startswith(("]", ",", "}"), word.end()) else None


def openings(source: Source) -> Iterator[tuple[int, bool]]:
    """Each bracket that starts a line of the head, and whether a program's output comes before it."""
    head = source.head.removeprefix(BOM_UTF8)
    blank = len(head) - len(head.lstrip())
    for bracket in _OPENING.finditer(head):
        yield len(source.head) - len(head) + bracket.start(1), bracket.start(1) > blank


class Layout:
    """The JSON from `origin` on, which is outside any string. Blocks are summed up as they are reached."""

    def __init__(self, source: Source, origin: int) -> None:
        self.source, self.origin = source, origin
        self._block_count = -((origin - source.size) // _BLOCK_BYTES)
        self._in_strings, self._depths = [False], [0]
        self._floors: list[int] = []
        self._insides: dict[int, int] = {}
        """By where a value starts that goes on in another block, the depth inside it."""
        self._text = Text(source, origin, 0, "")
        self._block_texts = lru_cache(maxsize=32)(self._read_text)
        self._brackets = lru_cache(maxsize=32)(self._find_brackets)

    def survey(self, work: Work) -> None:
        """Sum up all the blocks now, in parallel."""
        step = max(work.piece_bytes // (_BLOCK_BYTES * _STRETCH_BLOCKS), 1)
        stretches = range(len(self._floors), self._block_count, _STRETCH_BLOCKS)
        if len(stretches) > step:
            pieces = [stretches[first : first + step] for first in range(0, len(stretches), step)]
            for summary in chain.from_iterable(work.map(lambda piece, _: list(map(self._sum_up, piece)), pieces)):
                self._append(summary)

    def read(self, part: Extent) -> bytes:
        """A short value most likely lies in text that a walk has just read."""
        if part.size > _LOOK_AHEAD:
            return self.source.read(part.start, part.stop)
        text, at = self._near(part.start)
        return text.data[at : at + part.size].encode("latin-1")

    def first_byte(self, position: int) -> str:
        text, at = self._near(position)
        return text.data[at : at + 1]

    def walk(self, position: int, until: tuple[str, ...] = ()) -> Walk:
        """Go through an object's keys, from `position` inside it."""
        members: Members = {}
        while True:
            text, at = self._near(self._skip_gap(position))
            if text.data.startswith("}", at):
                return Walk(members, text.start + at + 1, "}")
            end = string_end(text.data, at) if text.data.startswith('"', at) else None
            if not (end and (colon := _COLON.match(text.data, end))):
                return Walk(members, position, None)
            name, start = text.data[at + 1 : end - 1], text.start + colon.end()
            if name in until:
                return Walk(members, start, name)
            members[name] = value = self.value_at(start)
            if not value.whole:
                return Walk(members, position, None)
            position = value.stop

    def members(self, value: Extent | None) -> Members:
        """Empty for anything but an object."""
        return self.walk(value.start + 1).members if value and self.first_byte(value.start) == "{" else {}

    def items(self, value: Extent | None) -> Iterator[Extent]:
        """For a short array of objects or strings; empty for anything but an array."""
        if value and self.first_byte(value.start) == "[":
            position = self._skip_gap(value.start + 1)
            while position < value.stop - value.whole and (item := self.value_at(position)).size:
                yield item
                position = self._skip_gap(item.stop)

    def value_at(self, start: int) -> Extent:
        text, at = self._near(start)
        if text.data[at : at + 1] in ("{", "["):
            stop = self._close(start)
        else:
            end = text.scalar_end(at)
            stop = None if end is None else text.start + end
        return Extent(start, self.source.size, False) if stop is None else Extent(start, stop)

    def slices(self, value: Extent, size: int, within: Extent | None = None) -> Iterator[Extent]:
        """Cut the inside of an array or object, or a slice of it, at commas between its whole items."""
        start, stop, whole = within or (value.start + 1, value.stop - value.whole, value.whole)
        if whole and stop - start <= size:
            yield Extent(start, stop)
            return
        depth = self._insides[value.start] if value.start in self._insides else self._state(value.start + 1)[1]
        while True:
            near = start + size
            if size >= _BLOCK_BYTES:
                near += (self.origin - near) % _BLOCK_BYTES  # nothing need be scanned to know the state there
            if (comma := next(self._commas(near, stop, depth), None)) is None:
                break
            yield Extent(start, comma)
            start = comma + 1
        if not whole:
            last = deque(chain([start - 1], self._commas(start, stop, depth)), 1)[0]
            item = self.value_at(self._skip_gap(last + 1))
            stop = item.stop if item.whole and self.first_byte(value.start) == "[" else last
        if stop > start:
            yield Extent(start, stop)

    def split(self, stop: int) -> Iterator[Extent]:
        """The items of a slice from the origin to `stop`."""
        commas = outer_commas(self._read(self.origin, stop)) + self.origin
        for before, after in pairwise([self.origin - 1, *commas.tolist(), stop]):
            yield Extent(min(self._skip_gap(before + 1), after), after)

    def _near(self, position: int) -> tuple[Text, int]:
        at = position - self._text.start
        if not 0 <= at < _BLOCK_BYTES or not self._text.data:
            at = (position - self.origin) % _BLOCK_BYTES
            self._text = Text(self.source, position - at, 0, self._block_texts(position - at))
        return self._text, at

    def _read_text(self, start: int) -> str:
        return Text(self.source, start, _BLOCK_BYTES + _LOOK_AHEAD).data

    def _skip_gap(self, position: int) -> int:
        text, at = self._near(position)
        gap = text.match(_GAP, at)
        return text.start + gap.end() if gap else position

    def _close(self, start: int) -> int | None:
        first, offset = divmod(start - self.origin, _BLOCK_BYTES)
        offsets, depths = self._brackets(first)
        place = int(offsets.searchsorted(offset))
        if place == len(offsets) or offsets[place] != offset:  # damage has put it inside a string
            return None
        inside = int(depths[place])
        block: int | None = first
        while block is not None:
            outside = depths[place:] < inside
            if len(outside) and outside[found := int(outside.argmax())]:
                return self.origin + block * _BLOCK_BYTES + int(offsets[place + found]) + 1
            if (block := self._next_below(block + 1, inside)) is not None:
                (offsets, depths), place = self._brackets(block), 0
                self._insides[start] = inside
        return None

    def _next_below(self, first: int, depth: int) -> int | None:
        """The next block that gets shallower than this."""
        floors = self._floors
        for block in range(first, self._block_count):
            if block >= len(floors):
                self._reach(block + 1)
            if floors[block] < depth:
                return block
        return None

    def _commas(self, start: int, stop: int, wanted_depth: int) -> Iterator[int]:
        """Mark by mark, since the first is usually near and all that is wanted."""
        if start >= stop:
            return
        in_string, depth = self._state(start)
        while start < stop:
            data = self._read(start, min(start + _LOOK_AHEAD, stop)).tobytes()
            for mark in _MARK.finditer(data):
                if mark[0] == b'"':
                    in_string = not in_string
                elif in_string:
                    continue
                elif mark[0] != b",":
                    depth += 1 if mark[0] in b"[{" else -1
                elif depth == wanted_depth:
                    yield start + mark.start()
            start += len(data)

    def _state(self, position: int) -> tuple[bool, int]:
        """Whether `position` is inside a string, and its depth."""
        block, offset = divmod(position - self.origin, _BLOCK_BYTES)
        self._reach(block)
        in_string, depth = self._in_strings[block], self._depths[block]
        if not offset:
            return in_string, depth
        codes = self._read(position - offset, position)
        is_flipped = bool(np.count_nonzero(codes == ord('"')) % 2)
        return in_string != is_flipped, depth + int(brackets(codes, in_string)[1][-1:].sum())

    def _reach(self, block: int) -> None:
        while len(self._floors) < block:
            self._append(self._sum_up(len(self._floors)))

    def _append(self, summary: Summary) -> None:
        in_string, depth = self._in_strings[-1], self._depths[-1]
        self._in_strings += (summary.odd_quotes != in_string).tolist()
        self._depths += (summary.depths[in_string] + depth).tolist()
        self._floors += (summary.floors[in_string] + depth).tolist()

    def _sum_up(self, first: int) -> Summary:
        return sum_up(self._blocks(first, _STRETCH_BLOCKS), _BLOCK_BYTES)

    def _find_brackets(self, block: int) -> tuple[Array, Array]:
        """The offsets of a block's brackets, and the depth after each."""
        self._reach(block)
        offsets, depths = brackets(self._blocks(block, 1), self._in_strings[block])
        return offsets, depths + self._depths[block]

    def _blocks(self, first: int, count: int) -> Array:
        start = self.origin + first * _BLOCK_BYTES
        return self._read(start, start + count * _BLOCK_BYTES)

    def _read(self, start: int, stop: int) -> Array:
        """With escaped quotes blanked out."""
        lead = min(start - self.origin, 1)
        data = self.source.read(start - lead, stop)
        if lead and data.startswith(b"\\"):
            lead = min(start - self.origin, _MAX_BACKSLASHES)
            data = self.source.read(start - lead, stop)
        return without_escapes(data)[lead:]
