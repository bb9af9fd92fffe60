"""The start of an event's line: its task, CPU and time.

 Render Thread-325     (    324) [001] d..2.   837.434194: sched_switch: ...
|            task                 |                |colon
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..kernel.lookup import last_rows
from ..kernel.threads import Threads
from ..model import Array
from ..numbering import integers
from ..text import Layouts, number_places
from .chunk import Ranges
from .syntax import NO_NAME, TASK

_MAX_HEAD_BYTES = 256
_MAX_STAMP_BYTES = 56
_STAMP = re.compile(rb"(?:\A \[(?P<cpu>\d{3,})\](?: .{0,24})?)? (?P<time>\d+(?:\.\d+)?)(?P<micros>us.)?\Z")
_MAX_COLONS = 4
"""A buffer's name, or a comm, may hold what looks like the end of a time."""


class Task(NamedTuple):
    """A number that the line does not give is -1."""

    comm: str = ""
    tid: int = -1
    tgid: int = -1
    cpu: int = -1


def task_of(comm: bytes | None, *numbers: bytes | None) -> Task:
    name = "" if not comm or NO_NAME.fullmatch(comm) else comm.decode(errors="replace")
    return Task(name, *(int(number or -1) for number in numbers))


@cache
def _task_parser(pattern: re.Pattern[bytes]) -> Callable[[bytes], Task | None]:
    """A cache for each pattern, because hashing one goes through all its code."""
    return lru_cache(maxsize=1 << 14)(partial(_parse_task, pattern))


def _parse_task(pattern: re.Pattern[bytes], text: bytes) -> Task | None:
    if text.lstrip().startswith(b"# ") or not (match := pattern.fullmatch(text.lstrip(b" "))):
        return None
    parts = match.groupdict()
    return task_of(parts["comm"], parts["tid"], parts.get("tgid"), parts["cpu"] or parts.get("joined_cpu"))


class Tasks(NamedTuple):
    """A column of tasks."""

    distinct: list[Task | None]
    places: Array

    @classmethod
    def parse(cls, ranges: Ranges, pattern: re.Pattern[bytes]) -> "Tasks":
        texts, places = ranges.chunk.number(ranges.start, np.minimum(ranges.stop, ranges.start + _MAX_HEAD_BYTES))
        return cls(list(map(_task_parser(pattern), texts)), places)

    def are_valid(self) -> Array:
        return np.array([task is not None for task in self.distinct], bool).take(self.places)

    def column(self, field: str) -> Array:
        return integers([getattr(task, field, -1) for task in self.distinct]).take(self.places)

    def threads(self, threads: Threads, cpu: Array, time: Array) -> Array:
        """The comm here is looked up when the file is printed, and may be cut short, so it yields to any other name."""
        thread = threads.of(self.column("tid"), cpu)
        rows = np.sort(last_rows(self.places))
        tasks = [self.distinct[place] or Task() for place in self.places[rows].tolist()]
        threads.place(thread[rows], integers([task.tgid for task in tasks]))
        comms = [task.comm for task in tasks if task.comm]
        rows = rows[[bool(task.comm) for task in tasks]]
        threads.name(thread[rows], time[rows], lambda some: [comms[row] for row in some.tolist()], sure=False)
        return thread


class Heads(NamedTuple):
    """Of the lines that are events, in their order."""

    line: Array
    tasks: Tasks
    cpu: Array
    time: Array
    is_count: Array
    """Whether the time has no unit."""
    rest: Ranges


def _measure_stamp(shape: bytes) -> tuple[int, ...]:
    """For the end of a head, from before the CPU's bracket if it has one: the CPU's digits, the unit, and the time."""
    if not (match := _STAMP.search(shape)):
        return (0,) * 5
    return len(match["cpu"] or b""), bool(match["micros"]), *number_places(match, "time")


_stamp_layouts = Layouts(_measure_stamp)


def find_heads(lines: Ranges) -> Heads:
    chunk = lines.chunk
    line, colon = np.arange(len(lines.start)), chunk.colons.next(lines.start)
    tasks: list[Task | None] = []
    parts = []
    for _ in range(_MAX_COLONS):
        if not (left := colon < lines.stop).all():
            line, lines, colon = line[left], lines.take(left), colon[left]
        # Leaving the CPU and the flags out of the task leaves few distinct texts to match.
        stamp = np.maximum(chunk.any_of(b"[").previous(colon) - 1, np.maximum(colon - _MAX_STAMP_BYTES, lines.start))
        cpu_digits, in_micros, *places = _stamp_layouts(chunk, stamp, colon)
        time_start, point, time_stop = (stamp + place for place in places)
        found = Tasks.parse(lines.until(np.where(cpu_digits, stamp + 2, time_start)), TASK)
        good = found.are_valid() & (time_stop > time_start)
        cpu = chunk.value(stamp + 2, stamp + 2 + cpu_digits)
        if not cpu_digits.all():
            cpu = np.where(cpu_digits, cpu, found.column("cpu"))
        time = chunk.fixed_point(time_start, point, time_stop, 9)
        if len(rows := np.flatnonzero(point == time_stop)):
            time[rows] = chunk.value(time_start[rows], point[rows]) * 1000 ** in_micros[rows]
        is_count = (point == time_stop) & (in_micros == 0)
        columns = (line, found.places + len(tasks), cpu, time, is_count, colon, lines.stop)
        parts.append(columns if good.all() else tuple(values[good] for values in columns))
        tasks += found.distinct

        if good.all():
            break
        line, lines, colon = line[~good], lines.take(~good), chunk.colons.next(colon[~good] + 1)
    joined = list(parts[0])
    if len(parts) > 1:
        joined = [np.concatenate(values) for values in zip(*parts, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        joined = [values.take(order) for values in joined]
    line, places, cpu, time, is_count, colon, stop = joined
    return Heads(line, Tasks(tasks, places), cpu, time, is_count, Ranges(chunk, colon + 2, stop).unindented())
