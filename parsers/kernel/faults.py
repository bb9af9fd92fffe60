"""Page faults, named after the file that was mapped at their address."""

from collections import defaultdict

import numpy as np

from ...core.arrays import run_starts, where
from ...core.model import Array
from ...core.numbering import integers
from ..common.address_maps import AddressMaps, MapLog
from ..contract import Sink, Stash
from .lookup import thread_tracks
from .marks import KERNEL_TRACK
from .rows import Memory, Op, Rows

MAX_CHANGES = 30_000
"""After this many, the log of changes to maps starts again from what is mapped by then."""
_FAULT_COLUMNS = ("time", "locator", "shown", "pid", "name", "category", Memory.ADDRESS)
_CHANGE_COLUMNS = ("op", "time", "pid", Memory.ADDRESS, Memory.LENGTH, "detail", "child")
_ADDRESS_MASK = (1 << 64) - 1


class Faults:
    """Faults wait on disk until their maps are known. In the log of maps, a file goes by its string id."""

    def __init__(self, out: Sink) -> None:
        self._out = out
        self._tracks = thread_tracks(out, KERNEL_TRACK)
        self._log = MapLog()
        self._room = MAX_CHANGES
        self._borders: defaultdict[int, set[int]] = defaultdict(set)
        """For each living process, the addresses at which one of its maps may start or end."""
        self._waiting: list[Stash] = []

    def add(self, rows: Rows) -> None:
        """Rows in order, with the `pid` of each and the `child` pid of a fork."""
        is_fault = rows["op"] == Op.FAULT
        if is_fault.any():
            self._waiting.append(self._out.stash(where({name: rows[name] for name in _FAULT_COLUMNS}, is_fault)))
        log, borders, changes = self._log, self._borders, where(rows, ~is_fault)
        columns = (changes[name].tolist() for name in _CHANGE_COLUMNS)
        for op, time, pid, address, length, file, child in zip(*columns, strict=True):
            if op == Op.MAP:
                log.map(time, pid, address, length, str(file))
            elif op == Op.UNMAP:
                log.unmap(time, pid, address, length)
            elif op == Op.FORK and child != pid:
                log.fork(time, child, pid)
                borders[child] = set(borders[pid])
            elif op in (Op.EXEC, Op.GONE):
                log.clear(time, pid)
                borders.pop(pid, None)
            if op in (Op.MAP, Op.UNMAP):
                borders[pid].update((address & _ADDRESS_MASK, (address + length) & _ADDRESS_MASK))
        self._room -= len(changes["op"])
        if self._room < 0:
            self.flush()
            self._start_again(AddressMaps([log]), int(rows["time"][-1]))

    def flush(self) -> None:
        if not self._waiting:
            return
        maps = AddressMaps([self._log])
        for stash in self._waiting:
            faults = stash.load()
            self._out.instants(
                faults["time"],
                track=self._tracks(faults["shown"]),
                name=faults["name"],
                category=faults["category"],
                detail=_files(maps, faults["pid"], faults["time"], faults[Memory.ADDRESS]),
                locator=faults["locator"],
            )
        self._waiting = []

    def _start_again(self, maps: AddressMaps, time: int) -> None:
        pids = integers([pid for pid, borders in self._borders.items() for _ in borders])
        starts = np.array([start for borders in self._borders.values() for start in sorted(borders)], np.uint64)
        files = _files(maps, pids, np.full(len(pids), time), starts)
        differs = run_starts(files, pids)
        pids, starts, files = pids[differs], starts[differs], files[differs]
        self._log, self._borders, self._room = MapLog(), defaultdict(set), max(MAX_CHANGES, len(pids))
        for pid, start, end, file in zip(*(c.tolist() for c in (pids, starts, starts[1:], files)), strict=False):
            if file and end > start:
                self._log.map(time, pid, start, end - start, str(file))
                self._borders[pid].update((start, end))


def _files(maps: AddressMaps, pid: Array, time: Array, address: Array) -> Array:
    mappings, places = maps.look_up(pid, time, address)
    return integers([int(mapping.path or 0) for mapping in mappings]).take(places)
