"""Who is who: the threads of a trace, their names and processes, and which of them a CPU was running."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np

from ...core.arrays import group_order, ranges, run_edges, run_lengths, take, unique
from ...core.model import MAX_TIME_NS, Array, Id, Thread
from ...core.numbering import integers
from ..contract import Sink, StartOver, Values
from .rows import ABOUT_A_THREAD, OTHER_THREAD, Op, Rows

MAX_CPUS = 1 << 13
"""Linux's own limit. A number past it, or a negative one, reads as `NO_CPU`."""
NO_CPU = MAX_CPUS
CLONE_CALLS = ("clone", "clone3", "fork", "vfork")
EXEC_CALLS = ("execve", "execveat")
_DESCRIBED_AT_ONCE = 1 << 12
_WORTH_GUESSING = 1 << 10


class Cuts:
    """The moments from which threads go by other ids."""

    def __init__(self, thread: Array, start: Array, ids: Array) -> None:
        """Each row is a thread, a time, and its id from then on. Of two at one time the later wins."""
        own = unique(thread)
        thread, start, ids = (
            np.append(own, thread),
            np.append(np.full(len(own), -MAX_TIME_NS), start),
            np.append(own, ids),
        )
        order = np.lexsort((start, thread))
        self._threads, self._starts, self._ids = thread.take(order), start.take(order), ids.take(order)
        self._times = unique(self._starts)
        self._keys = self._key(self._threads, self._starts)
        self._ends = np.full(len(order), np.iinfo(np.int64).max)
        has_next = np.flatnonzero(np.diff(self._threads) == 0)
        self._ends[has_next] = self._starts[has_next + 1]
        self._is_cut = np.zeros(thread.max(initial=0) + 2, bool)
        self._is_cut[thread] = True
        self._asked: Array | None = None
        """Once it is kept: for each thread, the latest time that has been looked up."""

    def __bool__(self) -> bool:
        """Whether a look-up has any effect."""
        return len(self._ids) > 0 or self._asked is not None

    def succeed(self, earlier: "Cuts", size: int) -> None:
        """Start over unless these give all the answers that `earlier` gave, and keep track of further look-ups."""
        self._asked = asked = np.full(size, -MAX_TIME_NS - 1)
        if earlier._asked is not None:
            asked[: len(earlier._asked)] = earlier._asked
            for thread, time in (self._threads, self._starts), (earlier._threads, earlier._starts):
                was_asked = time <= asked.take(thread)
                thread, time = thread[was_asked], time[was_asked]
                if (self.at(thread, time) != earlier.at(thread, time)).any():
                    raise StartOver

    def at(self, thread: Array, time: Array) -> Array:
        self._note(thread, time)
        if len(self._ids) and len(rows := np.flatnonzero(self._is_cut.take(thread, mode="clip"))):
            thread = thread.astype(np.int64)
            thread[rows] = self._ids.take(self._latest(thread.take(rows), time.take(rows)))
        return thread

    def divide(self, rows: Rows) -> Rows:
        """Intervals of a `thread` from `time` to `end`, in parts that have one id. `is_last` marks each last part."""
        thread, start, end = rows["thread"], rows["time"], rows["end"]
        self._note(thread, end)
        if not len(some := np.flatnonzero(self._is_cut.take(thread, mode="clip"))):
            return rows | {"is_last": np.ones(len(thread), bool)}
        first, counts = np.full(len(thread), -1), np.ones(len(thread), np.int64)
        first[some] = self._latest(thread[some], start[some])
        counts[some] += self._latest(thread[some], np.maximum(end[some] - 1, start[some])) - first[some]
        whole, cut = np.repeat(np.arange(len(thread)), counts), ranges(first, counts)
        parts, is_last = take(rows, whole), np.diff(whole, append=-1) != 0
        return parts | {
            "thread": np.where(cut < 0, parts["thread"], self._ids[cut]),
            "time": np.where(cut < 0, parts["time"], np.maximum(parts["time"], self._starts[cut])),
            "end": np.where(is_last, parts["end"], self._starts.take(cut + 1, mode="clip")),
            "is_last": is_last,
        }

    def _note(self, thread: Array, time: Array) -> None:
        if self._asked is not None:
            np.maximum.at(self._asked, thread, time)

    def _key(self, thread: Array, time: Array) -> Array:
        """One number that sorts by thread and then by time."""
        key: Array = thread * (len(self._times) + 1) + self._times.searchsorted(time, "right").clip(1)
        return key

    def _latest(self, thread: Array, time: Array) -> Array:
        """The cut that holds for each row. Neighbours mostly share theirs, so only a few are searched for."""
        if len(thread) < _WORTH_GUESSING:
            return self._search(thread, time)
        # Each stretch of 128 rows has 16 slots, and one row stands for all those in its slot.
        rows = np.arange(len(thread))
        slots = rows >> 7 << 4 | thread & 15
        models = np.zeros(slots[-1] + 16, np.int64)
        models[slots] = rows
        latest: Array = self._search(thread.take(models), time.take(models)).take(slots)
        is_right = (self._starts.take(latest) <= time) & (time < self._ends.take(latest))
        wrong = np.flatnonzero(~is_right | (self._threads.take(latest) != thread))
        latest[wrong] = self._search(thread.take(wrong), time.take(wrong))
        return latest

    def _search(self, thread: Array, time: Array) -> Array:
        latest: Array = self._keys.searchsorted(self._key(thread, time), "right") - 1
        return latest


@dataclass
class ThreadTable:
    """What is known of each thread. Columns are by id, with 0 for an id that is no thread. `lives` defines tasks."""

    keys: dict[int, Thread]
    reuses: Cuts
    """From the id that a reader gave a tid, to its task."""
    execs: Cuts
    """From a task, to the thread that is shown."""
    names: Array
    pids: Array
    process_serials: Array
    owners: Array
    """The same for all tasks that share descriptors and memory: their pid, unless that was used before."""
    is_placed: Array
    """Whether the trace tells its process."""
    is_busy: Array
    """Whether it is a thread, and not a CPU's idle one."""

    @property
    def size(self) -> int:
        return len(self.names)

    def pid(self, thread: int) -> Id:
        pid: Id = self.pids[thread]
        return pid

    def identify(self, rows: Rows) -> None:
        """Turn the tids of rows into tasks, and add the column `shown`."""
        time = rows["time"]
        if self.reuses:
            rows["thread"] = self.reuses.at(rows["thread"], time)
            some = np.flatnonzero(ABOUT_A_THREAD.take(rows["op"]))
            rows[OTHER_THREAD][some] = self.reuses.at(rows[OTHER_THREAD].take(some), time.take(some))
        rows["shown"] = self.execs.at(rows["thread"], time)

    def shown(self, thread: Array, time: Array) -> Array:
        """The same for a column of the ids that a reader gave."""
        return self.execs.at(self.reuses.at(thread, time), time)

    def describe(self, out: Sink) -> None:
        """A process takes the name of its first thread."""
        for threads in np.array_split(integers(list(self.keys)), len(self.keys) // _DESCRIBED_AT_ONCE + 1):
            pids, serials, names = (
                each.take(threads).tolist() for each in (self.pids, self.process_serials, self.names)
            )
            processes = out.threads(list(map(Thread, pids, repeat(None), serials))).tolist()
            for thread, name, pid, process in zip(threads.tolist(), names, pids, processes, strict=True):
                _, tid, cpu = self.keys[thread]
                if tid == 0:
                    name = f"swapper/{cpu}" if cpu != NO_CPU else "swapper"
                out.describe(thread, name=name, process=process, idle=tid == 0)
                if name and tid == pid:
                    out.describe(process, name="idle" if tid == 0 else name)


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
        arriving = (rows[OTHER_THREAD] * (rows["op"] == Op.SWITCH)).take(order)
        firsts, lasts = run_edges(cpu)
        arriving[firsts] = np.where(arriving[firsts], arriving[firsts], self._current[cpu[firsts]])
        is_source = arriving != 0
        is_source[firsts] = True
        sources = np.flatnonzero(is_source)
        current = np.empty_like(cpu)
        current[order] = arriving = arriving.take(sources).repeat(run_lengths(sources, len(cpu)))
        self._current[cpu[lasts]] = arriving[lasts]
        own = np.flatnonzero((rows["thread"] >= 0) | (current == 0))
        current[own] = np.abs(rows["thread"].take(own))
        rows["thread"] = current
