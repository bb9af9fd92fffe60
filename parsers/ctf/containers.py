"""In a container a thread's `vtid` is not the kernel's `tid`. This is what a kernel trace tells of the two."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...core.model import MAX_TIME_NS, Array
from ..kernel.recorder import Fields, Texts
from ..kernel.sightings import Evidence
from .decoder import Values

BY_CPU = -1
"""For a tid: the thread is the one that its CPU was running."""
STATE_DUMPS = ("lttng_statedump_process_pid_ns", "lttng_statedump_process_state")
"""LTTng has `tid` and `vtid` in the first from 2.12 on, and before that in the second."""


@dataclass
class Host:
    tids: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """For each vtid that is known to be in a container, the threads that have had it."""
    names: dict[int, str] = field(default_factory=dict)
    """Of the kernel's threads, by tid."""
    first_ns: int = MAX_TIME_NS
    last_ns: int = -MAX_TIME_NS
    has_switches: bool = False
    _known_names: set[str] = field(default_factory=set)

    def cover(self, time: Array) -> None:
        self.first_ns, self.last_ns = min(self.first_ns, int(time.min())), max(self.last_ns, int(time.max()))

    def add(self, vtids: list[int], tids: list[int]) -> None:
        for vtid, tid in zip(vtids, tids, strict=True):
            if vtid != tid and vtid > 0 and tid > 0:
                self.tids[vtid].add(tid)

    def add_dump(self, fields: Fields) -> None:
        vtid, tid = fields.numbers("vtid"), fields.numbers("tid")
        if vtid is not None and tid is not None and vtid.ndim == tid.ndim == 1:
            self.add(vtid.tolist(), tid.tolist())

    def add_fork(self, payload: Values) -> None:
        match payload:
            case {"vtids": [*_, int(vtid)], "child_tid": int(tid)}:
                self.add([vtid], [tid])

    def update(self, other: "Host", evidence: Evidence) -> None:
        """Take what one task has found."""
        for vtid, tids in other.tids.items():
            self.tids[vtid] |= tids
        self.first_ns, self.last_ns = min(self.first_ns, other.first_ns), max(self.last_ns, other.last_ns)
        self.has_switches |= other.has_switches
        names = evidence.last_names()
        for thread, key in evidence.keys.items():
            if isinstance(key.tid, int):
                self.names[key.tid] = name = names.get(thread) or self.names.get(key.tid, "")
                self._known_names.add(name)

    def translate(self, vtid: Array, procnames: Texts, first_ns: Array, last_ns: Array) -> Array:
        """The tid, or `BY_CPU`, for runs of events from `first_ns` to `last_ns`."""
        names, name = procnames
        pairs, places = np.unique(vtid % (1 << 32) * len(names) + name, return_inverse=True)
        found = [self._tid(pair // len(names), names[pair % len(names)]) for pair in pairs.tolist()]
        tid = np.array(found, np.int64).take(places)
        is_covered = self.has_switches & (last_ns >= self.first_ns) & (first_ns <= self.last_ns)
        return np.where((tid > 0) | ((tid == BY_CPU) & is_covered), tid, vtid)

    def _tid(self, vtid: int, name: str) -> int:
        """0 where nothing says that the thread is in a container."""
        may_be_own = vtid in self.names and (not name or self.names[vtid] in ("", name))
        if tids := self.tids.get(vtid):
            is_plain = len(tids) == 1 and not may_be_own and name in ("", self.names.get(min(tids), name))
            return min(tids) if is_plain else BY_CPU
        return BY_CPU if name and not may_be_own and name in self._known_names else 0
