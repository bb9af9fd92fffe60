"""Which process had a pid at each time. A new one begins with a fork, and with a new name, which an exec brings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Columns, concatenate
from ...core.model import Array, Thread
from ...core.numbering import integers
from ..common.address_maps import MapLog
from ..contract import Sink
from .records import Type

_COMM_CHARACTERS = 15
_CHANGES_AT_ONCE = 1 << 14


class Member(NamedTuple):
    """A thread that has events."""

    pid: int
    serial: int
    """Of its process."""
    is_real: bool = False
    """Sysprof records no thread names, so a real thread takes its process's."""


Members: TypeAlias = dict[int, Member]
"""By thread id."""


def owner(pid: int, tid: int | str | None = None, serial: int = 0) -> Thread:
    """Sysprof gives the system the pid -1."""
    return Thread(None if pid < 0 else pid, tid, serial)


class Processes:
    """The processes of one pid have the serials 0, 1 and so on. Threads are forked too, so tids have serials."""

    def __init__(self, changes: Sequence[Columns] = (), first_map_ns: dict[int, int] | None = None) -> None:
        """`changes` are forks, process records and exits, with the columns time, pid, type, parent and name."""
        self.births = MapLog()
        """The maps that each process starts with."""
        self.first_birth_ns: dict[int, int] = {}
        self._names: dict[int, list[str]] = {}
        successors = list(self._successors(concatenate(changes), first_map_ns or {})) if changes else []
        self._pids, self._times = integers(successors).reshape(-1, 2).T.copy()
        self._starts = np.sort(self._keys(self._pids, self._times))

    def _successors(self, changes: Columns, first_map_ns: dict[int, int]) -> Iterator[int]:
        """Name every process, and give the pid and start of each that is not the first with its pid."""
        order = np.lexsort((changes["type"] != Type.FORK, changes["time"]))
        # A running process is read from /proc after its first samples and forks, so it has that name from the start.
        firsts = order[np.unique(changes["pid"][order], return_index=True)[1]]
        firsts = firsts[changes["type"][firsts] != Type.FORK]
        self._names.update(zip(changes["pid"][firsts].tolist(), changes["name"][firsts, None].tolist(), strict=True))
        exited: set[int] = set()
        fork, exit = int(Type.FORK), int(Type.EXIT)
        for rows in np.array_split(order, 1 + len(order) // _CHANGES_AT_ONCE):
            columns = (changes[key][rows].tolist() for key in ("time", "pid", "type", "parent", "name"))
            for time, pid, type, parent, name in zip(*columns, strict=True):
                if type == exit:
                    exited.add(pid)
                    continue
                names = self._names.setdefault(pid, [])
                if type == fork:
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

    def history(self, until_ns: int) -> tuple[bytes, ...]:
        """All that the serials and the inherited maps up to a time depend on."""
        births, begun = np.frombuffer(self.births.changes, np.int64).reshape(-1, 4), self._times <= until_ns
        return births[births[:, 0] <= until_ns].tobytes(), self._pids[begun].tobytes(), self._times[begun].tobytes()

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

    def describe(self, members: Members, out: Sink) -> None:
        processes = out.threads([owner(pid, None, serial) for pid, serial, _ in members.values()]).tolist()
        names = {}
        for (thread, (pid, serial, is_real)), process in zip(members.items(), processes, strict=True):
            names[process] = name = self._names.get(pid, [""])[serial]
            if is_real or serial:
                is_idle = is_real and pid == 0
                out.describe(thread, name=name if is_real else None, process=process if serial else None, idle=is_idle)
        for process, name in names.items():
            if name:
                out.describe(process, name=name)


def _is_one_name(first: str, second: str) -> bool:
    """The kernel cuts a name that /proc gives whole."""
    return first == second or first == second[:_COMM_CHARACTERS] or second == first[:_COMM_CHARACTERS]
