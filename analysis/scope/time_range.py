"""The text of a time range: `1.5s..2s`, `41s..+200ms`, `2s..`, `..@firstPaint`."""

import re
from collections.abc import Callable
from functools import partial

from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS, Kind
from ...core.units import exact_time, format_duration, parse_duration
from ...index.reading.store import Index
from .filter_syntax import quote
from .selection import Scope, select

_SHIFTED = re.compile(r"(.+?)([+-])([\d.]+(?:[a-zµμ]+))")


def parse_range(index: Index, text: str) -> tuple[int | None, int | None]:
    """Both ends on the trace's own clock. `@NAME` alone is the first event of that name, from its start to its end."""
    header = index.header
    if header.is_untimed:
        raise TraceError("this profile has no times, so a range cannot be used")
    start, end = read_range(text, header.start_ns, partial(_anchor, index))
    if start is not None and start > header.end_ns:
        length = format_duration(header.end_ns - header.start_ns)
        raise TraceError(f"the range {text} starts after the end of the trace, which lasts {length}")
    return start, None if end is None else min(end, MAX_TIME_NS)


def read_range(
    text: str, origin_ns: int, anchor: Callable[[str, int | None, bool], tuple[int, int]]
) -> tuple[int | None, int | None]:
    first, dots, second = (part.strip() for part in text.partition(".."))
    if not dots or (first[:1] == "@" and text.rstrip().endswith("...") and not second.strip(".")):  # @Loading...
        first = text.strip()
        if not first.startswith("@"):
            raise TraceError(f"{text!r} is not a range: write it as 1.5s..2s, 41s..+200ms, 2s.. or ..@firstPaint")
        return anchor(first[1:], None, False)
    if "..." in text and "@" not in first:
        raise TraceError(f"{text!r} is not a range: put two dots between its ends, and write .5s as 0.5s")
    start: int | None = None
    end: int | None
    if first:
        start = anchor(first[1:], None, False)[0] if first[0] == "@" else origin_ns + parse_duration(first)
    if second.startswith("@"):
        end = anchor(second[1:], start, second == first)[1]
    elif second.startswith("+"):
        end = (origin_ns if start is None else start) + parse_duration(second[1:])
    else:
        end = origin_ns + parse_duration(second) if second else None
    if start is not None and end is not None and end < start:
        raise TraceError(f"the range {text} ends before it starts")
    return start, end


def range_text(index: Index, scope: Scope) -> str:
    """What `parse_range` reads back as the scope's range."""
    ends = (scope.start_ns, scope.end_ns)
    return "..".join("" if time is None else exact_time(max(time - index.header.start_ns, 0)) for time in ends)


def _anchor(index: Index, name: str, after_ns: int | None, skip_first: bool) -> tuple[int, int]:
    """The start and end of the first span or instant of this name. The name may end in a shift: `paint+5ms`."""
    if index.header.excerpts:
        raise TraceError(f"the first {name!r} is known once all of the trace is read")
    earliest = -MAX_TIME_NS if after_ns is None else after_ns + skip_first
    firsts = []
    for events in select(index, Scope(after_ns, where=f"name={quote(name)}"), (Kind.SPAN, Kind.INSTANT)):
        if len(later := events.where(events["start"] >= earliest)):
            first = later["start"].argmin()
            firsts.append((int(later["start"][first]), int(later["end"][first])))
    if firsts:
        return min(firsts)
    if shifted := _SHIFTED.fullmatch(name):
        shift = parse_duration(shifted[3]) * (1 if shifted[2] == "+" else -1)
        start, end = _anchor(index, shifted[1], after_ns, skip_first)
        return start + shift, end + shift
    raise TraceError(f"no span or instant is named {name!r}" + ("" if after_ns is None else " in that range"))
