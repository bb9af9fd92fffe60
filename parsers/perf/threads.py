"""Threads as perf knows them. A sample counts for the names that its thread and process had at the time.

So an exec, a new name or an id that is used again each start another `Thread`, told apart by its serial.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...core.arrays import distinct, scramble
from ...core.model import Array, Thread
from ...core.numbering import integers
from ..contract import Sink


class Naming(NamedTuple):
    """A record that names a thread: its new `name`, or at its start the `parent` whose name it takes."""

    time: int
    tid: int
    name: str = ""
    parent: int | None = None
    pid: int = 0
    is_exec: bool = False


class Names(NamedTuple):
    thread: str
    process: str
    process_serial: int


class ThreadHistory:
    """From the records of perf.data. Changes are numbered by tid and then time; change 0 stands for none."""

    def __init__(self, namings: Iterable[Naming]) -> None:
        in_order = [Naming(-1 << 63, 0, "swapper"), *sorted(namings, key=attrgetter("time"))]
        self._times, tids = integers([each.time for each in in_order]), integers([each.tid for each in in_order])
        now: dict[int, tuple[int, str]] = {}
        serials: dict[tuple[int, int, str], int] = {}
        changes = []
        for moment, (_, tid, name, parent, _, _) in enumerate(in_order):
            born = now.get(tid, (0, ""))[0]
            now[tid] = (born, name) if parent is None else (moment, now.get(parent, (0, ""))[1])
            changes.append((now[tid][1], serials.setdefault((tid, *now[tid]), moment + 1)))
        order = np.argsort(tids, kind="stable")
        self._keys = np.append(-1 << 63, (tids[order] << 32) + order)
        self._changes = [("", 0), *map(changes.__getitem__, order.tolist())]

    def _changes_at(self, tids: Array, moments: Array) -> Array:
        changes = self._keys.searchsorted((tids << 32) + moments) - 1
        return np.where(self._keys[changes] >> 32 == tids, changes, 0)

    def tracks(self, out: Sink, pids: Array, tids: Array, times: Array) -> tuple[Array, dict[Thread, Names]]:
        """Each sample's track, and the names of their threads."""
        moments = self._times.searchsorted(times, "right")
        own, main = self._changes_at(tids, moments), self._changes_at(pids, moments)
        firsts, places = distinct(scramble(pids << 32 | tids & 0xFFFFFFFF).view(np.int64) ^ (own << 32 | main))
        threads, seen = [], {}
        for pid, tid, *changes in np.stack([pids, tids, own, main], 1)[firsts].tolist():
            (name, serial), (process_name, process_serial) = map(self._changes.__getitem__, changes)
            threads.append(Thread(pid, tid, process_serial << 31 | serial))
            seen[threads[-1]] = Names(name, process_name, process_serial)
        return out.own_tracks(threads).take(places), seen


class Sighting(NamedTuple):
    """Where in the text of perf script a thread's samples lie."""

    name: str
    first: int
    last: int


def named_thread(pid: int, tid: int, name: str) -> Thread:
    return Thread(pid, tid, zlib.crc32(name.encode()))


def add_sighting(seen: dict[Thread, Sighting], thread: Thread, sighting: Sighting) -> None:
    known = seen.get(thread, sighting)
    seen[thread] = Sighting(known.name, min(known.first, sighting.first), max(known.last, sighting.last))


def names_of_sighted(seen: dict[Thread, Sighting]) -> dict[Thread, Names]:
    """The text names only the thread of each sample. Each name of the thread whose tid is the pid is a process.

    An exec ends all other threads, so one of those is in the process with its own name, or else in the first that
    is still sampled once it has started.
    """
    processes: defaultdict[object, list[Sighting]] = defaultdict(list)
    for thread in sorted(seen, key=lambda thread: seen[thread].first):
        if thread.tid == thread.pid:
            processes[thread.pid].append(seen[thread])
    serials = {(pid, each.name): serial for pid, mains in processes.items() for serial, each in enumerate(mains)}
    found = {}
    for thread, (name, first, _) in seen.items():
        mains = processes[thread.pid] or [Sighting("", 0, 0)]
        if (serial := serials.get((thread.pid, name))) is None:
            serial = next((place for place, main in enumerate(mains) if main.last > first), len(mains) - 1)
        found[thread] = Names(name, mains[serial].name, serial)
    return found


def describe_threads(out: Sink, threads: dict[Thread, Names]) -> None:
    processes = out.threads([Thread(thread.pid, None, names.process_serial) for thread, names in threads.items()])
    for id, process, (thread, names) in zip(
        out.threads(list(threads)).tolist(), processes.tolist(), threads.items(), strict=True
    ):
        # The text of perf script can lack the ids, which then are 0 too.
        is_idle = thread.tid == 0 and names.thread.startswith("swapper")
        out.describe(id, name=names.thread, process=process, idle=is_idle)
        out.describe(process, name=names.process)
