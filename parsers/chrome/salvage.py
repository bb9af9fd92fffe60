"""Going through a stretch event by event: the last of a file, or one that does not decode as a whole."""

import math
import re
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct, field

from ...core.model import TRUNCATED, Problem
from ..json.layout import Members, Text
from ..json.repair import DECIMAL_COMMA, Failure, Object, mend_object
from ..json.values import is_valid
from ..source import Source
from .framing import Form, is_event, walk_members

REPAIRED = Problem(
    "repaired", "An event was not valid JSON (a bare word, decimal comma, bad escape or byte) and was repaired."
)
BAD_EVENT = Problem("bad_event", "Text that is not an event with a phase and a time was skipped.")
TRAILING_DATA = Problem("trailing_data", "What follows the end of the JSON document was ignored.")
TABLES_BETWEEN = Problem("unsupported", "Samples or a system trace between two joined documents were skipped.")

_GAP = re.compile(r"[\s,]*+", re.ASCII)
_GAP_OR_BRACKETS = re.compile(r"[][\s,]*+", re.ASCII)
_OPENING = re.compile(r'\{\s*+(?:"|\Z)', re.ASCII)
_ARRAY_END = re.compile(r"\]\s*+[,}]")
_MAX_EDGE_BYTES = 1 << 14
_EDGE_MEMBER = re.compile(
    r'"(ph|ts|pid|tid|name|cat|id)"\s*+:\s*+(-?[\d.]++|".{0,1024}?")(?=\s*+(?:,\s*+(?:"\w++"\s*+:|\Z)|\}))', re.ASCII
)
_BARE_QUOTE = re.compile(r'(?<=[^\\])"(?=.)')
_NEXT_DOCUMENT = re.compile(rb"[\s,]*+(?:\xef\xbb\xbf)?\{")
_TABLES = ("samples", "systemTraceEvents")
_SCALAR_KEYS = ("ph", "name", "cat", "pid", "tid")
_SIGNS_OF_EVENT = [re.compile(sign, re.MULTILINE) for sign in (r'"ph"\s*+:', r'"ts"\s*+:', r'^\{"')]


class Salvage(Struct):
    events: list[bytes] = field(default_factory=list)
    """Each as valid JSON, with a phase and usable times."""
    offsets: list[int] = field(default_factory=list)
    problems: list[tuple[Problem, int, int]] = field(default_factory=list)
    """Each with its offset, and how many events it stands for."""
    end: int | None = None
    """Where the next event starts; None after the last."""
    members: Members = field(default_factory=dict)
    """The top-level keys after the events."""

    def report(self, problem: Problem, offset: int, count: int = 1) -> None:
        if count:
            self.problems.append((problem, offset, count))


def salvage(source: Source, form: Form, start: int, stop: int) -> Salvage:
    """The events that start from `start` up to `stop`."""
    text = Text(source, start, min(stop - start + 1024, 1 << 20))
    result = Salvage()
    position = 0
    while True:
        gap = text.match(_GAP if form is Form.OBJECT else _GAP_OR_BRACKETS, position)
        position = gap.end() if gap else position
        if position == len(text.data):
            if form is Form.OBJECT:
                result.report(TRUNCATED, source.size)
            return result
        if start + position >= stop:
            result.end = start + position
            return result
        if text.data[position] == "]":
            if (joined := _read_tail(source, start + position + 1, result)) is None:
                return result
            text, start, position = Text(source, joined, 1 << 12), joined, 0
            continue
        found = text.object_at(position) if text.data[position] == "{" else Failure.BROKEN
        if isinstance(found, Object):
            _keep(text, position, found, result)
            position = found.end
            continue
        following = _next_whole_event(text, position + 1)
        if following is None:
            _end_in_damage(text, position, form, found, result)
            return result
        if not _keep_edge(text, position, following, result):
            result.report(BAD_EVENT, start + position, _events_lost(text, position, following))
        position = following


def _keep(text: Text, position: int, found: Object, result: Salvage) -> None:
    offset, members, mended = text.start + position, found.members, found.mended
    if not members:
        return
    data = text.data[position : found.end].encode("latin-1")
    if not mended and not is_valid(data):
        again = mend_object(text.data, position)
        if not isinstance(again, Object):
            result.report(BAD_EVENT, offset)
            return
        mended = again.mended
    if mended:
        data = mended.encode()
    times = {key: members[key] for key in ("ts", "dur") if key in members}
    with_points = {
        key: time.replace(",", ".")
        for key, time in times.items()
        if type(time) is str and DECIMAL_COMMA.fullmatch(time)
    }
    unusable = [key for key, time in (times | with_points).items() if not _is_time(time)]
    timed = "ts" in members and "ts" not in unusable
    phase = members.get("ph")
    if (
        not (isinstance(phase, str) and phase)
        or not (timed or phase == "M")
        or any(isinstance(members.get(key), list | dict) for key in _SCALAR_KEYS)
    ):
        result.report(BAD_EVENT, offset)
        return
    if unusable or with_points:
        kept = msgspec.json.decode(data, type=dict[str, msgspec.Raw]) | with_points
        data = msgspec.json.encode({key: value for key, value in kept.items() if key not in unusable})
    if mended or with_points:
        result.report(REPAIRED, offset)
    result.events.append(data)
    result.offsets.append(offset)


def _keep_edge(text: Text, start: int, stop: int, result: Salvage) -> bool:
    """A begin or an end that is beyond repair is kept without its args, or the wrong ones would pair after it."""
    if stop - start > _MAX_EDGE_BYTES or _events_lost(text, start, stop) > 1:
        return False
    event = text.data[start:stop].rstrip(", \t\r\n")
    before, args, after = event.partition('"args"')
    if not event.startswith("{") or not (args or event.endswith("}")):  # half an event may lack its thread
        return False
    members = dict(_EDGE_MEMBER.findall(before))
    members = members if "ph" in members else dict(_EDGE_MEMBER.findall(after)) | members
    if members.get("ph") not in ('"B"', '"E"', '"b"', '"e"'):
        return False
    values = (_BARE_QUOTE.sub(r'\\"', value) for value in members.values())
    found = mend_object("{" + ",".join(map('"{}":{}'.format, members, values)) + "}", 0)
    if not (isinstance(found, Object) and found.mended and _is_time(found.members.get("ts"))):
        return False
    _keep(text, start, found, result)
    return True


def _is_time(value: Any) -> bool:
    try:
        number = msgspec.convert(value, float, strict=False)
    except (ValueError, OverflowError):
        return False
    return math.isfinite(number) and abs(number) < 4e15


def _next_whole_event(text: Text, position: int) -> int | None:
    while True:
        if not (opening := _OPENING.search(text.data, position)):
            position = len(text.data)
            if not text.grow():
                return None
            continue
        brace = opening.start()
        if is_event(found := text.object_at(brace)):
            return brace
        position = found.end if isinstance(found, Object) and "traceEvents" not in found.members else brace + 1


def _events_lost(text: Text, start: int, stop: int) -> int:
    """How many events some damaged text held, going by the signs of them that are left; at least one."""
    return max(1, *(sum(1 for _ in sign.finditer(text.data, start, stop)) for sign in _SIGNS_OF_EVENT))


def _end_in_damage(text: Text, position: int, form: Form, failure: Failure, result: Salvage) -> None:
    """No event follows the damage: either the file is cut here, or the damage is the last thing in the array."""
    offset = text.start + position
    if form is Form.OBJECT and failure is Failure.BROKEN:
        for end in islice(_ARRAY_END.finditer(text.data, position), 64):
            tail = Salvage()
            if _read_tail(text.source, text.start + end.start() + 1, tail) is None and not tail.problems:
                result.report(BAD_EVENT, offset, _events_lost(text, position, end.start()))
                result.members = tail.members
                return
    lost = _events_lost(text, position, len(text.data))
    if failure is Failure.CUT or form is Form.OBJECT:
        result.report(TRUNCATED, offset)
        lost -= 1
    if lost:
        result.report(BAD_EVENT, offset, lost)


def is_joined_on(source: Source, end: int) -> bool:
    """Whether another document follows the one that ends here."""
    return bool(_NEXT_DOCUMENT.match(source.read(end, end + 4096)))


def _read_tail(source: Source, start: int, result: Salvage) -> int | None:
    """The keys after the events. If another document is joined on, returns where its events start."""
    result.members, end, closer = walk_members(source, start)
    if not closer:
        result.report(TRUNCATED, end)
        return None
    rest = source.read(end, end + 4096)
    if brace := _NEXT_DOCUMENT.match(rest):
        members, events_at, reason = walk_members(source, end + brace.end(), until=("traceEvents",))
        if reason == "traceEvents" and source.read(events_at, events_at + 1) == b"[":
            between, result.members = [*result.members.items(), *members.items()], {}
            result.report(TABLES_BETWEEN, end, sum(key in _TABLES and value.size > 2 for key, value in between))
            return events_at + 1
    if rest.strip(b" \t\r\n\0"):
        result.report(TRAILING_DATA, end)
    return None
