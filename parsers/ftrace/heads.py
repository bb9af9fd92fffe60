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
from .chunk import Ranges
from .syntax import NO_NAME, TASK

_MAX_HEAD_BYTES = 256
_MAX_CPU_AND_FLAGS_BYTES = 28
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
    if not (match := pattern.fullmatch(text)):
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


def find_heads(lines: Ranges) -> Heads:
    chunk = lines.chunk
    line, lines = np.arange(len(lines.start)), lines.unindented()
    colon = chunk.colons.next(lines.start)
    tasks: list[Task | None] = []
    parts = []
    for _ in range(_MAX_COLONS):
        in_micros = chunk.has(colon - 3, b"us")
        could_be = (colon < lines.stop) & (in_micros | (chunk[colon - 1] - np.uint8(ord("0")) < 10))
        some = np.flatnonzero(could_be & ~lines.starts_with(b"# "))
        ends, start, in_micros = colon[some], lines.start[some], in_micros[some]
        time, time_start, has_point = chunk.fixed_point(ends - 3 * in_micros, 9)

        # Leaving the CPU and the flags out of the task leaves few distinct texts to match.
        bracket = chunk.any_of(b"[").previous(time_start)
        cpu, closing = chunk.integer(bracket + 1)
        has_cpu = (bracket > start) & (time_start - bracket < _MAX_CPU_AND_FLAGS_BYTES) & chunk.has(closing, b"] ")
        has_cpu &= (cpu >= 0) & (chunk[bracket - 1] == ord(" ")) & (closing - bracket > 3)
        found = Tasks.parse(Ranges(chunk, start, np.where(has_cpu, bracket + 1, time_start)), TASK)
        good = found.are_valid() & (chunk[time_start - 1] == ord(" "))
        if not has_cpu.all():
            cpu = np.where(has_cpu, cpu, found.column("cpu"))
        time[in_micros] *= 1000
        columns = (line[some], found.places + len(tasks), cpu, time, ~(has_point | in_micros), ends, lines.stop[some])
        parts.append(columns if good.all() else tuple(values[good] for values in columns))
        tasks += found.distinct

        left = colon < lines.stop
        left[some[good]] = False
        if not left.any():
            break
        line, lines, colon = line[left], lines.take(left), chunk.colons.next(colon[left] + 1)
    joined = list(parts[0])
    if len(parts) > 1:
        joined = [np.concatenate(values) for values in zip(*parts, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        joined = [values.take(order) for values in joined]
    line, places, cpu, time, is_count, colon, stop = joined
    return Heads(line, Tasks(tasks, places), cpu, time, is_count, Ranges(chunk, colon + 1, stop).unindented())
