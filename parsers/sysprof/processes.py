"""Which process had a pid at each time. A new one begins with a fork, and with a new name, which an exec brings."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.model import Array, Thread
from ...core.numbering import integers
from ..common.address_maps import MapLog
from ..contract import Sink
from .frames import Type

_COMM_CHARACTERS = 15


class Change(NamedTuple):
    """A fork, a process frame or an exit."""

    time: int
    pid: int
    type: int
    parent: int = 0
    name: str = ""


def owner(pid: int, tid: int | str | None = None, serial: int = 0) -> Thread:
    """Sysprof gives the system the pid -1."""
    return Thread(None if pid < 0 else pid, tid, serial)


class Processes:
    """The processes of one pid have the serials 0, 1 and so on. Threads are forked too, so tids have serials."""

    def __init__(self, changes: Iterable[Change] = (), first_map_ns: dict[int, int] | None = None) -> None:
        self.births = MapLog()
        """The maps that each process starts with."""
        self.first_birth_ns: dict[int, int] = {}
        self._names: dict[int, list[str]] = {}
        ordered = sorted(changes, key=lambda change: (change.time, change.type != Type.FORK))
        for change in ordered:  # a running process is read from /proc after its first samples and forks
            self._names.setdefault(change.pid, [] if change.type == Type.FORK else [change.name])
        pids, times = integers(list(self._successors(ordered, first_map_ns or {}))).reshape(-1, 2).T
        self._times = times
        self._starts = np.sort(self._keys(pids, times))

    def _successors(self, changes: Sequence[Change], first_map_ns: dict[int, int]) -> Iterator[int]:
        """Name every process, and give the pid and start of each that is not the first with its pid."""
        exited: set[int] = set()
        for time, pid, type, parent, name in changes:
            names = self._names[pid]
            if type == Type.EXIT:
                exited.add(pid)
                continue
            if type == Type.FORK:
                name = (self._names.get(parent) or [""])[-1]
                # If no earlier process had the pid, all its maps are this one's, whatever their times.
                born = time if names else min(time, first_map_ns.get(pid, time))
                self.births.fork(born, pid, parent)
                self.first_birth_ns.setdefault(pid, born)
            elif pid in exited:  # its fork was lost
                self.births.clear(time, pid)
                self.first_birth_ns.setdefault(pid, time)
            elif _is_one_name(names[-1], name):
                names[-1] = max(names[-1], name, key=len)
                continue
            exited.discard(pid)
            if names:
                yield from (pid, time)
            names.append(name)

    def _keys(self, pids: Array, times: Array) -> Array:
        """Numbers that sort by pid and then by time."""
        keys: Array = pids << 32 | self._times.searchsorted(times, "right")
        return keys

    def serials(self, pids: Array, times: Array) -> Array:
        if not len(self._starts):
            return np.zeros(len(times), np.int64)
        serials: Array = self._starts.searchsorted(self._keys(pids, times), "right")
        serials -= self._starts.searchsorted(pids << 32)
        return serials

    def name(self, pid: int, serial: int) -> str:
        return self._names.get(pid, [""])[serial]

    def describe(self, out: Sink) -> None:
        named = [
            (owner(pid, None, serial), name)
            for pid, names in self._names.items()
            for serial, name in enumerate(names)
            if pid >= 0 and name
        ]
        for process, (_, name) in zip(out.threads([each for each, _ in named]).tolist(), named, strict=True):
            out.describe(process, name=name)


def threads_in(threads: Sequence[Thread], serials: Sequence[int], out: Sink) -> Array:
    """The ids of these threads, each put in the process of its pid that has the serial."""
    ids = out.threads(threads)
    for id, thread, serial in zip(ids.tolist(), threads, serials, strict=True):
        if serial:
            out.describe(id, process=out.thread(Thread(thread.pid, None, serial)))
    return ids


def _is_one_name(first: str, second: str) -> bool:
    """The kernel cuts a name that /proc gives whole."""
    short, long = sorted((first, second), key=len)
    return short in (long, long[:_COMM_CHARACTERS])
