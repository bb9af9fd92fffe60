"""Who is who: the threads of a trace, their names and processes, and which of them a CPU was running."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from ..arrays import group_order, run_edges
from ..contract import Sink, Values
from ..model import Array, Id, Thread
from .lookup import Lookup, last_rows
from .rows import Op, Rows

MAX_CPUS = 1 << 13
"""Linux's own limit. A number past it, or a negative one, reads as `NO_CPU`."""
NO_CPU = MAX_CPUS
CLONE_CALLS = ("clone", "clone3", "fork", "vfork")
EXEC_CALLS = ("execve", "execveat")
_NAME = np.dtype([("rank", np.int8), ("time", np.int64), ("text", object)], align=True)
"""The rank is 0 for no name, and 2 for one that is sure."""


@dataclass
class Census:
    """What is known of each thread, by its id."""

    keys: dict[int, Thread] = field(default_factory=dict)
    names: dict[int, tuple[bool, int, str]] = field(default_factory=dict)
    """Whether the name is sure, when it was seen, and the name: the greatest wins."""
    pids: dict[int, tuple[bool, int]] = field(default_factory=dict)
    """Whether the pid is sure, and the pid."""

    def add(self, out: Sink, keys: Sequence[Thread]) -> Array:
        threads = out.threads(keys)
        self.keys.update(zip(threads.tolist(), keys, strict=True))
        return threads

    def update(self, later: "Census") -> None:
        self.keys |= later.keys
        for thread, name in later.names.items():
            self.names[thread] = max(name, self.names.get(thread, name))
        self.place(later.pids)

    def place(self, pids: dict[int, tuple[bool, int]]) -> None:
        for thread, pid in pids.items():
            if pid[0] >= self.pids.get(thread, pid)[0]:
                self.pids[thread] = pid

    def pid(self, thread: int) -> Id:
        return self.pids[thread][1] if thread in self.pids else self.keys[thread].pid

    def name(self, thread: int) -> str:
        return self.names[thread][2] if thread in self.names else ""

    def is_idle(self, thread: int) -> bool:
        return thread not in self.keys or self.keys[thread].tid == 0

    def column(self, value: Callable[[int], int]) -> Array:
        """A value for each thread id; 0 for nobody."""
        values = np.zeros(max(self.keys, default=0) + 1, np.int64)
        values[list(self.keys)] = list(map(value, self.keys))
        return values

    def describe(self, out: Sink) -> None:
        """A process takes the name of its first thread."""
        for thread, key in self.keys.items():
            pid, name = self.pid(thread), self.name(thread)
            if key.tid == 0:
                name = f"swapper/{key.serial}" if key.serial != NO_CPU else "swapper"
            out.describe(thread, name=name, process=out.thread(Thread(pid)) if pid != key.pid else None)
            if name and key.tid == pid:
                out.describe(out.thread(Thread(pid)), name="idle" if key.tid == 0 else name)


class Threads:
    """Gives a reader the `thread` column of its events, and takes what it learns about them."""

    def __init__(self, out: Sink) -> None:
        self._out = out
        self.census = census = Census()  # the lambda must not hold `self`: no collector runs to free a cycle
        self._names = np.zeros(0, _NAME)
        """By thread id."""
        self._by_tid = Lookup(lambda tids: census.add(out, [Thread(t, t) if t > 0 else Thread(0, 0, -t) for t in tids]))

    def of(self, tid: Array, cpu: Values) -> Array:
        """The thread of each tid. Tid 0 is an idle thread, a separate one on each CPU."""
        tid = np.asarray(tid).astype(np.int64, copy=False)
        return self._by_tid(tid if tid.min(initial=1) > 0 else np.where(tid > 0, tid, -valid_cpus(cpu)))

    def on_cpu(self, stand_ins: Sequence[Thread]) -> Array:
        """For events with no tid: whichever thread their CPU is running, or the stand-in if it never switches."""
        return -self.add(stand_ins)

    def add(self, keys: Sequence[Thread]) -> Array:
        """Threads that have no tid."""
        return self.census.add(self._out, keys)

    def name(self, thread: Array, time: Array, names: Callable[[Array], Sequence[str]], sure: bool = True) -> None:
        """Name threads, whose rows are in time order. `names` is asked for only the last row of each.

        The latest name wins, but any that is `sure` wins over the others. A stand-in takes the name itself.
        """
        rows, rank = last_rows(thread := np.abs(thread)), 1 + sure
        if len(rows) and (missing := int(thread[rows[-1]]) + 1 - len(self._names)) > 0:
            self._names = np.append(self._names, np.zeros(max(missing, len(self._names)), _NAME))
        ranks, times = (self._names[column].take(thread.take(rows)) for column in ("rank", "time"))
        rows = rows.compress((rank > ranks) | ((rank == ranks) & (time.take(rows) >= times)))
        if not len(rows) or not len(texts := names(rows)):
            return
        found = np.fromiter(texts, object, len(texts))
        rows, found = rows.compress(given := found.astype(bool)), found.compress(given)
        for column, values in (("rank", rank), ("time", time.take(rows)), ("text", found)):
            self._names[column][thread.take(rows)] = values

    def finish(self) -> None:
        """Enter the names in the census."""
        named = np.flatnonzero(self._names["rank"])
        for thread, (rank, time, text) in zip(named.tolist(), self._names[named].tolist(), strict=True):
            self.census.names[thread] = rank > 1, time, text

    def place(self, thread: Array, pid: Array, sure: bool = True) -> None:
        """Put threads in processes. Otherwise a thread's pid is its tid. A pid below 1 says nothing."""
        thread, pid = np.abs(thread[pid > 0]), pid[pid > 0]
        rows = last_rows(thread)
        self.census.place(dict(zip(thread[rows].tolist(), zip(repeat(sure), pid[rows].tolist()), strict=True)))


def valid_cpus(cpu: Values) -> Array:
    valid: Array = np.minimum(np.asarray(cpu).astype(np.int64, copy=False).view(np.uint64), NO_CPU).view(np.int64)
    return valid


class CurrentThreads:
    """Follows switches through windows of rows, to give a thread to the events that have none."""

    def __init__(self, first: dict[int, int]) -> None:
        self._current = np.zeros(NO_CPU + 1, np.int64)
        self._current[list(first)] = list(first.values())

    def resolve(self, rows: Rows) -> None:
        order = group_order(rows["cpu"])
        cpu = rows["cpu"].take(order)
        arriving = np.where(rows["op"] == Op.SWITCH, rows["a"], 0).take(order)
        firsts, lasts = run_edges(cpu)
        arriving[firsts] = np.where(arriving[firsts], arriving[firsts], self._current[cpu[firsts]])
        source = np.where(arriving, np.arange(len(cpu)), 0)
        source[firsts] = firsts
        current = np.empty_like(cpu)
        current[order] = arriving = arriving.take(np.maximum.accumulate(source))
        self._current[cpu[lasts]] = arriving[lasts]
        thread = rows["thread"]
        rows["thread"] = np.where(thread >= 0, thread, np.where(current, current, -thread))
