"""The start of an event's line: its task, CPU and time.

 Render Thread-325     (    324) [001] d..2.   837.434194: sched_switch: ...
|            task                 |                |colon
"""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import Array
from ..kernel.lookup import end_rows
from ..kernel.row_writer import Texts
from ..kernel.scheduler import HARD_INTERRUPT, NMI, SOFT_INTERRUPT
from ..kernel.sightings import Threads
from ..text.columns import MAX_DIGITS, Layouts, number_places
from .chunk import Ranges
from .syntax import FLAGS, NO_NAME, TASK

_NUMBERS = ("tid", "tgid", "cpu", "is_valid")
_pack = struct.Struct(f"{len(_NUMBERS)}q").pack
_MAX_HEAD_BYTES = 256
_MAX_STAMP_BYTES = 56
_STAMP = re.compile(
    rb"(?:\A \[(?P<cpu>\d{3,})\](?: .{0,24}?)??)?(?: |(?<=\])|(?<=\.)(?=\d{12}))"
    rb"(?P<time>\d+(?:\.\d+)?)(?P<micros>us.)?\Z"
)
_LAST_FLAGS = re.compile(rb"(?:\] |\d)(%b) *\Z" % FLAGS)
_CONTEXTS = {b"s": SOFT_INTERRUPT, b"h": HARD_INTERRUPT, b"H": HARD_INTERRUPT, b"z": NMI, b"Z": NMI}
_MAX_COLONS = 4
"""A buffer's name, or a comm, may hold what looks like the end of a time."""


class Task(NamedTuple):
    comm: str
    numbers: bytes
    """`_NUMBERS`, packed so that many are quick to join. One that the line does not give is -1."""


_NO_TASK = Task("", _pack(-1, -1, -1, False))


def task_of(comm: bytes | None, tid: bytes | None, tgid: bytes | None = None, cpu: bytes | None = None) -> Task:
    name = "" if not comm or NO_NAME.fullmatch(comm) else comm.decode(errors="replace")
    return Task(name, _pack(int(tid or -1), int(tgid or -1), int(cpu or -1), True))


@cache
def _task_parser(pattern: re.Pattern[bytes]) -> Callable[[bytes], Task]:
    """A cache for each pattern, because hashing one goes through all its code."""
    return lru_cache(maxsize=1 << 15)(partial(_parse_task, pattern))


def _parse_task(pattern: re.Pattern[bytes], text: bytes) -> Task:
    match = pattern.fullmatch(text.lstrip(b" "))
    if not match or (match["comm"] and match.string.startswith(b"# ")):  # a comment, unlike the mark of a duration
        return _NO_TASK
    parts = match.groupdict()
    return task_of(parts["comm"], parts["tid"], parts.get("tgid"), parts["cpu"] or parts.get("joined_cpu"))


class Tasks(NamedTuple):
    """A column of tasks."""

    comms: list[str]
    numbers: Array
    """For each of `comms`, a row with the tid, the tgid, the CPU, and whether the text was a task at all."""
    places: Array

    @classmethod
    def of(cls, tasks: Sequence[Task], places: Array) -> "Tasks":
        numbers = np.frombuffer(b"".join([task.numbers for task in tasks]), np.int64).reshape(-1, len(_NUMBERS))
        return cls([task.comm for task in tasks], numbers, places)

    @classmethod
    def parse(cls, ranges: Ranges, pattern: re.Pattern[bytes]) -> "Tasks":
        texts, places = ranges.chunk.number(ranges.start, np.minimum(ranges.stop, ranges.start + _MAX_HEAD_BYTES))
        return cls.of(list(map(_task_parser(pattern), texts)), places)

    def are_valid(self) -> Array:
        valid: Array = self.column("is_valid") > 0
        return valid

    def column(self, field: str) -> Array:
        return self.numbers[:, _NUMBERS.index(field)].take(self.places)

    def threads(self, threads: Threads, cpu: Array, time: Array) -> Array:
        """The comm here is looked up when the file is printed, and may be cut short, so it yields to any other name."""
        thread = threads.of(self.column("tid"), cpu)
        rows = unique(*end_rows(self.places))
        threads.place(thread[rows], self._replace(places=self.places[rows]).column("tgid"), time[rows])
        rows = rows.compress(np.fromiter(map(bool, self.comms), bool, len(self.comms)).take(self.places[rows]))
        places = self.places[rows]
        threads.name(thread[rows], time[rows], lambda some: Texts(self.comms, places[some]).each(), printed=True)
        return thread


class Heads(NamedTuple):
    """Of the lines that are events, in their order."""

    line: Array
    tasks: Tasks
    cpu: Array
    time: Array
    is_count: Array
    """Whether the time has no unit."""
    flags: Array
    """The kernel's bits for the interrupt that the event lies in; -1 if the line does not say."""
    rest: Ranges


def _measure_stamp(shape: bytes) -> tuple[int, ...]:
    """For the end of a head, from before the CPU's bracket if it has one: the CPU's digits, unit, flags and time."""
    if not (match := _STAMP.search(shape)):
        return (0,) * 6
    flags = -1
    if letters := _LAST_FLAGS.search(shape, 0, match.start("time")):
        flags = _CONTEXTS.get(letters[1][2:3]) or _CONTEXTS.get(letters[1][3:4], 0)  # one later with PREEMPT_RT
    return len(match["cpu"] or b""), bool(match["micros"]), flags, *number_places(match, "time")


_stamp_layouts = Layouts(_measure_stamp)


def find_heads(lines: Ranges) -> Heads:
    chunk = lines.chunk
    line, colon = np.arange(len(lines.start)), chunk.colons.next(lines.start)
    comms: list[str] = []
    numbers = []
    parts = []
    for _ in range(_MAX_COLONS):
        if not (left := colon < lines.stop).all():
            line, lines, colon = line[left], lines.take(left), colon[left]
        # Leaving the CPU and the flags out of the task leaves few distinct texts to match.
        stamp = np.maximum(chunk.any_of(b"[").previous(colon) - 1, np.maximum(colon - _MAX_STAMP_BYTES, lines.start))
        cpu_digits, in_micros, flags, *places = _stamp_layouts(chunk, stamp, colon)
        time_start, point, time_stop = (stamp + place for place in places)
        found = Tasks.parse(lines.until(np.where(cpu_digits, stamp + 2, time_start)), TASK)
        good = found.are_valid() & (time_stop > time_start)
        cpu = chunk.value(stamp + 2, stamp + 2 + cpu_digits)
        if not cpu_digits.all():
            cpu = np.where(cpu_digits, cpu, found.column("cpu"))
        time = chunk.fixed_point(time_start, point, time_stop, 9)
        if len(rows := np.flatnonzero(point == time_stop)):
            start, stop = time_start[rows], point[rows]
            count = chunk.value(start, stop - MAX_DIGITS) * 10**MAX_DIGITS + chunk.value(start, stop)
            time[rows] = count * 1000 ** in_micros[rows]
        is_count = (point == time_stop) & (in_micros == 0)
        columns = (line, found.places + len(comms), cpu, time, is_count, flags, colon, lines.stop)
        parts.append(columns if good.all() else tuple(values[good] for values in columns))
        comms += found.comms
        numbers.append(found.numbers)

        if good.all():
            break
        line, lines, colon = line[~good], lines.take(~good), chunk.colons.next(colon[~good] + 1)
    joined = list(parts[0])
    if len(parts) > 1:
        joined = [np.concatenate(values) for values in zip(*parts, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        joined = [values.take(order) for values in joined]
    line, places, cpu, time, is_count, flags, colon, stop = joined
    return Heads(
        line,
        Tasks(comms, np.concatenate(numbers), places),
        cpu,
        time,
        is_count,
        flags,
        Ranges(chunk, colon + 2, stop).unindented(),
    )
