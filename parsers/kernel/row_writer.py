"""The first round: what a worker does with the events that a reader has decoded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from ...core.arrays import concatenate, pick, take, where
from ...core.columns import complete
from ...core.external_sort import Run
from ...core.model import MAX_TIME_NS, Array
from ..contract import Sink, Values
from .lookup import last_rows
from .marks import Marks
from .pairs import INSTANT
from .rows import COLUMNS, Family, Mark, Op, Rows
from .sightings import Evidence, Threads
from .threads import valid_cpus

_PENDING_ROWS = 1 << 15
_WORTH_A_CALL = 1 << 11
"""Smaller batches of marks are joined before they go to the sink."""


class Events(NamedTuple):
    """Equally long int64 columns, in the order of their stream."""

    time: Array
    locator: Array
    cpu: Array
    """-1 if unknown."""
    thread: Array
    """From `Recorder.threads`: `of` or `on_cpu`."""

    def take(self, rows: Array | slice) -> "Events":
        """By positions, a mask or a slice."""
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = rows.nonzero()[0]
        return Events(*(pick(values, rows) for values in self))


class Texts(NamedTuple):
    """A column of text, as `numbering.number` gives it. `distinct` may hold repeats."""

    distinct: Sequence[str]
    places: Array

    def take(self, rows: Array) -> "Texts":
        """With only the texts that these rows have."""
        places = self.places.take(rows)
        is_used = np.zeros(len(self.distinct), bool)
        is_used[places] = True
        return Texts(list(compress(self.distinct, is_used.tolist())), (np.cumsum(is_used) - 1).take(places))

    def rows_of(self, texts: Sequence[str]) -> Array:
        is_wanted = [text in texts for text in self.distinct]
        return np.flatnonzero(np.take(is_wanted, self.places) if any(is_wanted) else [])

    def each(self) -> list[str]:
        return list(map(self.distinct.__getitem__, self.places.tolist()))


class Details(Protocol):
    def detail(self) -> Texts | None:
        """What stands for an event that has no rule of its own, such as its first text field."""
        ...


class Fields(Details, Protocol):
    """The payloads of some events of one name. Fields go by the trace's own names: LTTng's and ftrace's are known."""

    def numbers(self, name: str) -> Array | None:
        """An integer or enum field as int64, wrapping round; None if there is no such field.

        The `fildes` of a pipe and the `fds` of a poll have two dimensions. A poll's row is filled up with -1.
        """
        ...

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        """A text field, of all events or only of these; None if there is no such field or it is not text."""
        ...


@dataclass
class Recording:
    """What `replay` needs from one `Recorder`."""

    evidence: Evidence = field(default_factory=Evidence)
    runs: defaultdict[Family, list[Run]] = field(default_factory=lambda: defaultdict(list))
    needs_switches: set[Family] = field(default_factory=set)
    """The families in which some event's thread is its CPU's."""
    first_switches: dict[int, tuple[int, int, int]] = field(default_factory=dict)
    """For each CPU, the time and locator of its first switch, and the thread that left."""
    pairable: dict[int, str] = field(default_factory=dict)
    """The names of the events that are `Op.PAIRABLE`, by string id."""
    counters: dict[int, str] = field(default_factory=dict)
    """Likewise those of `Op.COUNTER`."""
    interrupts: dict[int, str] = field(default_factory=dict)
    disks: dict[int, str] = field(default_factory=dict)
    file_tables: dict[int, int] = field(default_factory=dict)
    """The pid that owns the table of descriptors at each kernel address."""
    callbacks: list[tuple[int, ...]] = field(default_factory=list)
    """For each registration of a ROS 2 callback: the time, the thread, the address and the symbol's string id."""
    has_faults: bool = False
    last_ns: int = -MAX_TIME_NS

    def update(self, later: "Recording") -> None:
        self.evidence.update(later.evidence)
        for family, runs in later.runs.items():
            self.runs[family] += runs
        for cpu, switch in later.first_switches.items():
            self.first_switches[cpu] = min(switch, self.first_switches.get(cpu, switch))
        self.needs_switches |= later.needs_switches
        self.pairable |= later.pairable
        self.counters |= later.counters
        self.interrupts |= later.interrupts
        self.disks |= later.disks
        self.file_tables |= later.file_tables
        self.callbacks += later.callbacks
        self.has_faults |= later.has_faults
        self.last_ns = max(self.last_ns, later.last_ns)


class RowWriter:
    """Collects rows. It emits the marks that need nothing from elsewhere, and puts the rest aside.

    Where `tids_may_split`, into threads that used them in turn or programs before and after an exec, all marks wait.
    """

    def __init__(self, out: Sink, tids_may_split: bool) -> None:
        self._tids_may_split = tids_may_split
        self.out = out
        self.threads = Threads(out)
        self.recording = Recording(self.threads.evidence)
        self._marks = Marks(out)
        self._pending: defaultdict[Family, list[Rows]] = defaultdict(list)
        self._counts: defaultdict[Family, int] = defaultdict(int)

    def ids(self, texts: Texts | None) -> Values:
        return 0 if texts is None else self.out.strings(texts.distinct).take(texts.places)

    def mark(
        self,
        events: Events,
        name: Values,
        category: Values,
        detail: Values = 0,
        edge: Values = INSTANT,
        kernel: bool = False,
        apart: bool = False,
    ) -> None:
        """Instants, begins or ends (`Edge`) that the reader names itself, with string ids.

        Edges that are `apart` share their track with others, but pair only among themselves.
        """
        columns = {"name": name, "category": category, "detail": detail}
        columns |= {Mark.ON_KERNEL_TRACK: kernel, Mark.EDGE: edge, Mark.PAIRS_APART: apart}
        if not self._tids_may_split and len(events.time) >= _WORTH_A_CALL and events.thread.min() > 0:
            self.cover(events.time)
            self._marks.emit(events._asdict() | columns)
        else:
            self.put(Family.MARKS, Op.MARK, events, columns)

    def put(self, family: Family, op: Values, events: Events, columns: Mapping[str, Values]) -> None:
        if count := len(events.time):
            self._pending[family].append(complete({**events._asdict(), "op": op, **columns}, COLUMNS))
            self._counts[family] += count
            if self._counts[family] >= _PENDING_ROWS:
                self._flush(family)

    def cover(self, time: Array) -> None:
        """For events that the reader emits itself: the last state of each thread runs to the end of the trace."""
        if len(time):
            first, last = int(time.min()), int(time.max())
            if first <= -MAX_TIME_NS or last >= MAX_TIME_NS:
                self.cover(time[(time > -MAX_TIME_NS) & (time < MAX_TIME_NS)])
            else:
                self.out.cover(first, last)
                self.recording.last_ns = max(self.recording.last_ns, last)

    def finish(self) -> Recording:
        for family in list(self._pending):
            self._flush(family)
        self.threads.finish()
        return self.recording

    def _flush(self, family: Family) -> None:
        rows = concatenate(self._pending.pop(family))
        self._counts[family] = 0
        self.cover(rows["time"])
        rows["cpu"] = valid_cpus(rows["cpu"])
        if family == Family.MARKS and not self._tids_may_split:
            is_ready = (rows["op"] == Op.MARK) & (rows["thread"] > 0)
            self._marks.emit(where(rows, is_ready))
            rows = where(rows, ~is_ready)
        elif family == Family.SWITCHES:
            self._note_first_switches(rows)
        if len(rows["time"]):
            if rows["thread"].min() < 0:
                self.recording.needs_switches.add(family)
            self.recording.runs[family] += self.out.sorted_runs(rows, "time", "locator")

    def _note_first_switches(self, rows: Rows) -> None:
        backwards = np.argsort(rows["time"], kind="stable")[::-1]
        first = take(rows, backwards[last_rows(rows["cpu"][backwards])])
        switches = zip(*(first[name].tolist() for name in ("time", "locator", "thread")), strict=True)
        self.recording.update(Recording(first_switches=dict(zip(first["cpu"].tolist(), switches, strict=True))))
