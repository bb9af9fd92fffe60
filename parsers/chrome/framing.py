"""Where the events lie in a file: its form, the keys around them, and the places to cut between them."""

import re
from enum import Enum, auto
from typing import NamedTuple

from ..common.log_lines import document_openings
from ..json.layout import Layout, Members, Text, Walk
from ..json.repair import Failure, Object, read_object
from ..source import HEAD_BYTES, Source

_ARRAY = re.compile(rb"\[[\s,]*+(?:\{\s*+\}[\s,]*+)*(?:(\{)(?!\s*+\})|\]?\s*+\Z)")
_BOUNDARY = re.compile(r"\}\s*+,?\s*+\{")
_MAX_UNCLOSED = 16
"""Of lines that start an object which never ends. Each costs a pass over the file."""


class Form(Enum):
    ARRAY = auto()
    OBJECT = auto()
    LINES = auto()


class Opening(NamedTuple):
    form: Form
    events_at: int
    members: Members
    after_junk: bool


def find_opening(source: Source) -> Opening | None:
    """How the events begin, perhaps after some lines of a program's output; None if this is no Chrome trace."""
    unclosed = 0
    for at, after_junk in document_openings(source):
        if source.head[at] == ord("["):
            if not (array := _ARRAY.match(source.head, at)):
                continue
            if array[1]:
                is_trace = _has_phase(source, array.start(1)) or next_event(source, at, HEAD_BYTES)
            else:
                is_trace = not after_junk
            return Opening(Form.ARRAY, at + 1, {}, after_junk) if is_trace else None
        members, stopped_at, key = walk_members(source, at + 1, until=("traceEvents", "ph"))
        if key == "ph" or (not key and members and _mends_to_event(source, at)):
            return Opening(Form.LINES, at, {}, after_junk)
        if key and source.read(stopped_at, stopped_at + 1) == b"[":
            return Opening(Form.OBJECT, stopped_at + 1, members, after_junk)
        unclosed += bool(members)
        if any(value.whole for value in members.values()) or unclosed > _MAX_UNCLOSED:
            return None
    return None


def _has_phase(source: Source, start: int) -> bool:
    return walk_members(source, start + 1, until=("ph",)).reason == "ph" or _mends_to_event(source, start)


def _mends_to_event(source: Source, start: int) -> bool:
    return is_event(read_object(source.head.decode("latin-1"), start, {}))


def is_event(found: Object | Failure) -> bool:
    return isinstance(found, Object) and "ph" in found.members


def walk_members(source: Source, start: int, until: tuple[str, ...] = ()) -> Walk:
    return Layout(source, start).walk(start, until)


def next_event(source: Source, offset: int, limit: int) -> int | None:
    """A guess at the start of an event between `offset` and `limit`: an object with `ph` that follows another.

    It can be wrong, in a string or in `args`. The same offset always gives the same guess.
    """
    size = 1 << 12
    while offset < min(limit, source.size):
        text = Text(source, offset, size)
        end, position, misses = len(text.data), 0, 0
        while (boundary := _BOUNDARY.search(text.data, position, end)) and offset + boundary.end() <= limit:
            position = boundary.end() - 1
            found = read_object(text.data, position, text.failures)
            if found is Failure.CUT and len(text.data) < HEAD_BYTES and text.grow():
                found = read_object(text.data, position, text.failures)
            if is_event(found):
                return offset + position
            misses += 1
            if misses % 8 == 0:  # a long array inside args: go on just before the next event
                phase = text.data.find('"ph"', position)
                position = max(position, (phase if phase >= 0 else end) - 256)
        offset += max(end - 64, 1) if offset + end < source.size else end
        size = min(size * 4, 1 << 20)
    return None
