"""What the first round learns about each tid: its names, its processes, and when it starts, execs and ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, run_starts, take
from ...core.model import Array, Thread
from ..contract import Sink, Values
from .lookup import Lookup, end_rows
from .threads import valid_cpus

_MIN_UNMERGED = 1 << 15
_MILESTONES_AT_ONCE = 1 << 10
_FEW_ROWS = 256
"""Reading so many values costs little more than reading two."""


class Source(IntEnum):
    PRINTED = 0
    """Looked up when the trace was printed, so it may be that of a later program or thread with the same tid."""
    HINT = 1
    SURE = 2


class Sightings:
    """Names or pids. A row says that a thread had a `value` at two times, and was seen with no other between them."""

    def __init__(self) -> None:
        self.parts: list[Columns] = []
        self._room = _MIN_UNMERGED

    def add(
        self, source: Source, thread: Array, time: Array, values: Callable[[Array], Array], each: bool = False
    ) -> None:
        """Unless `each` row is wanted, a thread whose first and last values agree is taken to have had no other."""
        each = each or (len(thread) <= _FEW_ROWS and thread.min(initial=0) >= 0)
        firsts, lasts = (np.arange(len(thread)),) * 2 if each else end_rows(np.abs(thread))
        if not len(firsts) or not len(found := values(np.append(firsts, lasts))):
            return
        is_stand_in = thread.take(lasts) < 0  # it goes from thread to thread all the time, and keeps only its last
        is_steady = (found[: len(firsts)] == found[len(firsts) :]) | is_stand_in
        found = found[len(firsts) :]
        if not is_steady.all():
            rows = np.flatnonzero(np.isin(thread, thread[lasts[~is_steady]]))
            firsts, lasts = np.append(firsts[is_steady], rows), np.append(lasts[is_steady], rows)
            found = np.append(found[is_steady], values(rows))
        times = time.take(firsts), time.take(lasts)
        part = {"thread": np.abs(thread.take(lasts)), "first": np.minimum(*times), "last": np.maximum(*times)}
        part |= {"source": np.full(len(lasts), source, np.int8), "value": found}
        self.extend([take(part, np.flatnonzero(found.astype(bool)))])

    def extend(self, parts: list[Columns]) -> None:
        self.parts += parts
        self._room -= sum(len(part["thread"]) for part in parts)
        if self._room < 0:
            self.merge()

    def merge(self) -> None:
        """Leaves at most one part, in order of thread."""
        if self.parts:
            rows = concatenate(self.parts)
            rows = take(rows, np.lexsort((rows["first"], rows["source"], rows["thread"])))
            starts = run_starts(rows["thread"], rows["source"], rows["value"])
            self.parts = [take(rows, starts) | {"last": np.maximum.reduceat(rows["last"], starts)}]
            self._room = max(_MIN_UNMERGED, len(starts))


class Step(IntEnum):
    """In the life of a thread, in the order in which the kernel records them."""

    CLONE = 0
    """It enters a call that starts another, with the flags in `value`, or -1."""
    NEW_TASK = 1
    """It is started by thread `value`, with the flags in `extra`."""
    FORK = 2
    """It is started by thread `value`."""
    FIRST_WAKE = 3
    CLONE_RETURN = 4
    """It has started thread `value`."""
    EXEC = 5
    """It runs a new program. Until then it was thread `value`: whichever thread execs takes the process's pid."""
    EXEC_RETURN = 6
    EXIT = 7
    """It is about to end, but may have a few more events."""
    DEATH = 8


class Milestone(NamedTuple):
    time: int
    step: int
    thread: int
    value: int
    extra: int


@dataclass
class Evidence:
    """So far a thread is a tid, whoever used it."""

    keys: dict[int, Thread] = field(default_factory=dict)
    names: Sightings = field(default_factory=Sightings)
    pids: Sightings = field(default_factory=Sightings)
    milestones: list[Array] = field(default_factory=list)
    """Tables with a row for each `Milestone`."""

    def add(self, out: Sink, keys: Sequence[Thread]) -> Array:
        threads = out.threads(keys)
        self.keys.update(zip(threads.tolist(), keys, strict=True))
        return threads

    def milestones_in_order(self) -> Iterator[Sequence[int]]:
        table = np.concatenate([np.zeros((0, len(Milestone._fields)), np.int64), *self.milestones])
        self.milestones, order = [table], np.lexsort((table[:, 1], table[:, 0]))
        for rows in np.array_split(order, len(order) // _MILESTONES_AT_ONCE + 1):
            yield from table[rows].tolist()

    def last_names(self) -> dict[int, str]:
        """The surest of each thread, once `Threads.finish` has put them in order."""
        pairs = (zip(part["thread"].tolist(), part["value"].tolist(), strict=True) for part in self.names.parts)
        return dict(chain.from_iterable(pairs))

    def update(self, later: "Evidence") -> None:
        self.keys |= later.keys
        self.names.extend(later.names.parts)
        self.pids.extend(later.pids.parts)
        self.milestones += later.milestones


class Threads:
    """Gives a reader the `thread` column of its events, and takes what it learns about them."""

    def __init__(self, out: Sink) -> None:
        self._out = out
        self.evidence = found = Evidence()  # the lambda must not hold `self`: no collector runs to free a cycle
        self._by_tid = Lookup(lambda tids: found.add(out, [Thread(t, t) if t > 0 else Thread(0, 0, -t) for t in tids]))

    def of(self, tid: Array, cpu: Values) -> Array:
        """The thread of each tid. Tid 0 is an idle thread, a separate one on each CPU."""
        tid = np.asarray(tid).astype(np.int64, copy=False)
        return self._by_tid(tid if tid.min(initial=1) > 0 else np.where(tid > 0, tid, -valid_cpus(cpu)))

    def on_cpu(self, stand_ins: Sequence[Thread]) -> Array:
        """For events with no tid: whichever thread their CPU is running, or the stand-in if it never switches."""
        return -self.add(stand_ins)

    def add(self, keys: Sequence[Thread]) -> Array:
        """Threads that have no tid."""
        return self.evidence.add(self._out, keys)

    def name(
        self,
        thread: Array,
        time: Array,
        names: Callable[[Array], Sequence[str]],
        sure: bool = True,
        printed: bool = False,
        each: bool = False,
    ) -> None:
        """Name threads, whose rows are in time order. `names` is asked for few of the rows, unless `each` is set.

        The latest name wins, but any that is `sure` wins over the others. A stand-in takes the name itself.
        """
        source = Source.PRINTED if printed else Source.SURE if sure else Source.HINT
        self.evidence.names.add(source, thread, time, lambda rows: np.fromiter(names(rows), object), each)

    def place(self, thread: Array, pid: Array, time: Array, sure: bool = True) -> None:
        """Put threads in processes. Otherwise a thread's pid is its tid. A pid below 1 says nothing."""
        thread, time, pid = (values[pid > 0] for values in (thread, time, pid))
        self.evidence.pids.add(Source.SURE if sure else Source.HINT, thread, time, pid.take)

    def reach(self, step: Step, thread: Array, time: Array, value: Values = -1, extra: Values = -1) -> None:
        """Note a step in the lives of these threads."""
        if len(time):
            self.evidence.milestones.append(np.stack(np.broadcast_arrays(time, step, thread, value, extra), axis=1))

    def finish(self) -> None:
        self.evidence.names.merge()
        self.evidence.pids.merge()
