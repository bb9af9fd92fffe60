"""Excerpts of a trace.dat. Each CPU has a part of the file, so an excerpt is a stretch of time on all of them.

    file         |cpu 0 #....#....#....|cpu 1 #..#..#..|
    positions    |##......|##......|##......|

A range of bytes that is asked for stands for the same share of the trace's time.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise

from ...core.byte_ranges import Range
from ...core.model import MAX_TIME_NS
from ..contract import LOCATORS_PER_BYTE
from ..source import Source
from ..tracepoints.descriptions import Stream
from .blocks import Segment, plain_parts
from .outline import Outline

MOST_SEGMENTS = 1 << 15
"""Into which a file is cut to choose from."""


def excerpted(source: Source, outline: Outline, segments: list[Segment], ranges: Sequence[Range]) -> list[Segment]:
    """Those that reach into the time of each range. One of a quiet CPU may come several times."""
    time_of, cpus = cache(partial(_first_time, source, outline)), _by_cpu(segments)
    if not (limits := [time for own in cpus for time in map(time_of, (own[0], own[-1])) if time]):
        return []
    first, length = min(limits), max(limits) - min(limits)
    chosen = []
    for start, stop in ranges:
        since, position = first + length * start // source.size, start * LOCATORS_PER_BYTE
        until = first + length * stop // source.size if stop < source.size else MAX_TIME_NS
        for each in (each for own in cpus for each in _between(own, time_of, since, until) if since < until):
            chosen.append(each._replace(position=position, times=(since, until)))
            position += each.plain_bytes
    return chosen


def _by_cpu(segments: list[Segment]) -> list[list[Segment]]:
    """Those of one CPU in one buffer follow one another in the file, and in time."""
    cpus = [segments[:1]] if segments else []
    for before, segment in pairwise(segments):
        if (before.strip.cpu, before.strip.stop) != (segment.strip.cpu, segment.strip.start):
            cpus.append([])
        cpus[-1].append(segment)
    return cpus


def _between(segments: list[Segment], time_of: Callable[[Segment], int], since: int, until: int) -> list[Segment]:
    first = max(bisect_right(segments, since, key=time_of) - 1, 0)
    return segments[first : bisect_left(segments, until, first, key=time_of)]


def _first_time(source: Source, outline: Outline, segment: Segment) -> int:
    """0 if its first block is damaged."""
    strip, order = segment.strip, outline.descriptions.order
    first = strip if strip.is_packed else strip._replace(stop=strip.start + 8)
    _, part = next(plain_parts(source, order, outline.compression, first))
    return 0 if isinstance(part, int) else Stream.of(part, order).number("q")
