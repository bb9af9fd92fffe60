"""The pid and tid under which each event is written, and the metadata that names them; see `parsers.chrome.legend`."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...analysis.sources import distinct_track_names
from ...core.model import Array, Id, Kind, Role, Thread
from ...index.layout import PILE, ThreadInfo
from ...index.reading.store import Events, Index, lookup
from ...parsers.chrome.legend import Place

_FIRST_STAND_IN = 10_000_000  # above any pid of Linux


def id_keys(events: Events) -> Array:
    """A number for each event that decides its pid and tid: its track and lane, or minus its thread, less 1.

    Async events, and instants that are drawn across a process, are written on the thread that they came from.
    """
    index, track = events.index, events["track"]
    roles = lookup(index.track_roles, track)
    is_wide = (events["kind"] == Kind.INSTANT) & (events["thread"] != lookup(index.track_threads, track))
    return np.where((roles == Role.ASYNC) | is_wide, -1 - events["thread"], track << 17 | events["lane"])


def thread_of_key(index: Index, id_key: int) -> int:
    return -1 - id_key if id_key < 0 else index.catalog.tracks[id_key >> 17].thread


def occupants(events: Events) -> Array:
    """For what ran on a device, the id key of its thread; else 0."""
    is_guest = events["thread"] != lookup(events.index.track_threads, events["track"])
    return np.where((events["kind"] == Kind.ACTIVITY) & is_guest, -1 - events["thread"], 0)


def _fits(id: Id) -> bool:
    """Perfetto makes 0 of a negative id."""
    return isinstance(id, int) and 0 <= id < 1 << 31


def _process_of(info: ThreadInfo) -> Thread:
    return Thread(info.pid, None, info.process_serial)


class StandIns:
    """Ids for some `id_keys`. Threads keep their own wherever viewers can take them."""

    def __init__(self, index: Index, used: list[int], is_part: bool) -> None:
        """A span's lane depends on the spans before it. So in part of a trace each lane becomes a track of its own."""
        self._is_part = is_part
        self._catalog = catalog = index.catalog
        self._track_names = distinct_track_names(index, {id_key >> 17 for id_key in used if id_key >= 0})
        taken = {id for thread in catalog.threads for id in (thread.pid, thread.tid)}
        self._with_main = {thread.pid for thread in catalog.threads if thread.listed and thread.tid == thread.pid}
        self._fresh: Iterator[int] = (id for id in count(_FIRST_STAND_IN) if id not in taken)
        self._pids: dict[tuple[Id, int], int] = {}
        self._claimed: set[Id] = set()
        self._threads: dict[int, tuple[int, int]] = {}
        self._counter_owners: dict[int, int] = {}
        self._firsts: dict[tuple[Id, Id], int] = {}
        self.legend: list[tuple[int, int | None, Place]] = []
        self.members: dict[Thread, Thread] = {}
        self.idle_threads: set[Thread] = set()
        self.metadata: list[dict[str, Any]] = []
        self.ids = {id_key: self._ids_of(id_key) for id_key in used}

    def _ids_of(self, id_key: int) -> tuple[int, int | None]:
        if id_key < 0:
            return self._thread(-1 - id_key)
        track, lane = self._catalog.tracks[id_key >> 17], id_key & 0x1FFFF
        info, track = self._catalog.threads[track.thread], replace(track, name=self._track_names[id_key >> 17])
        if track.role is Role.COUNTER:
            return self._process(info) if info.tid is None else self._counter_owner(track.thread), None
        if track.role is Role.THREAD and not track.name and not lane:
            return self._thread(track.thread)
        parts = [info.label if info.tid is not None else "", "state" if track.role is Role.STATE else "", track.name]
        if lane:
            parts.append("overlapping" if lane == PILE else f"overlapping {lane}")
        is_apart = self._is_part and track.role is Role.THREAD
        name = ": ".join(filter(None, parts[1:])) if is_apart else track.name
        place = Place(self._identity(track.thread), track.role, name, info.name)
        return self._stand_in(info, place, ": ".join(filter(None, parts)))

    def _identity(self, thread: int) -> Thread:
        """Of threads with the same ids, the first to ask has serial 0."""
        info = self._catalog.threads[thread]
        if info.tid is None:
            return _process_of(info)
        is_first = self._firsts.setdefault((info.pid, info.tid), thread) == thread
        identity = Thread(info.pid, info.tid, 0 if is_first else thread)
        if info.process_serial:
            self.members[identity] = _process_of(info)
        if info.is_idle:
            self.idle_threads.add(identity)
        return identity

    def _process(self, info: ThreadInfo) -> int:
        """Of processes with the same pid, the first to ask keeps it."""
        if info.process_key not in self._pids:
            is_free = _fits(info.pid) and info.pid not in self._claimed
            pid = self._pids[info.process_key] = int(info.pid or 0) if is_free else next(self._fresh)
            self._claimed.add(info.pid)
            if pid != info.pid or info.process_serial:
                self.legend.append((pid, None, Place(_process_of(info), name=info.process)))
            name = info.process or ("" if pid == info.pid else info.process_label)
            self._name("process", pid, None, name, info.process_rank, info.process_tag)
        return self._pids[info.process_key]

    def _counter_owner(self, thread: int) -> int:
        """Only a process has counters in this format, so one stands in for a thread."""
        if thread not in self._counter_owners:
            info, pid = self._catalog.threads[thread], self._counter_owners.setdefault(thread, next(self._fresh))
            self._process(info)
            self.legend.append((pid, None, Place(self._identity(thread), name=info.name)))
            self._name("process", pid, None, f"{info.label}: counters", 0)
        return self._counter_owners[thread]

    def _thread(self, thread: int) -> tuple[int, int]:
        if thread not in self._threads:
            info, identity = self._catalog.threads[thread], self._identity(thread)
            is_taken_for_main = info.tid == 0 != info.pid and info.pid in self._with_main  # by Perfetto
            if self._process(info) == info.pid and _fits(info.tid) and not identity.serial and not is_taken_for_main:
                ids = self._process(info), int(info.tid or 0)
                self._name("thread", *ids, info.name, info.rank)
            else:
                ids = self._stand_in(info, Place(identity, name=info.name), info.name or info.label)
            self._threads[thread] = ids
        return self._threads[thread]

    def _stand_in(self, info: ThreadInfo, place: Place, label: str) -> tuple[int, int]:
        ids = self._process(info), next(self._fresh)
        self.legend.append((*ids, place))
        self._name("thread", *ids, label, info.rank)
        return ids

    def _name(self, owner: str, pid: int, tid: int | None, name: str, rank: int, tag: str = "") -> None:
        """Qt Creator skips metadata with no time."""
        ids = {"pid": pid} if tid is None else {"pid": pid, "tid": tid}
        for key, value in (("name", name), ("sort_index", rank), ("labels", tag)):
            if value:
                self.metadata.append({"ph": "M", "name": f"{owner}_{key}", **ids, "ts": 0, "args": {key: value}})
