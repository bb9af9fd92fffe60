"""What each process had mapped at each moment.

Pieces note changes in a `MapLog` each, in any order of time. `AddressMaps` joins the logs and answers in batches.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...core.arrays import distinct
from ...core.model import MAX_TIME_NS, Array, Id, Mapping
from ...core.numbering import integers

KERNEL_PID = -1
"""The process that holds the kernel's maps."""
KERNEL = "[kernel.kallsyms]"
ANONYMOUS = "[anon]"

_ANONYMOUS_PATHS = ("//anon", "/anon_hugepage", "/dev/zero", ANONYMOUS)
_DELETED = " (deleted)"
_LAST_ADDRESS = (1 << 64) - 1
_UNMAP, _CLEAR, _FORK = -1, -2, -3


@lru_cache(1 << 10)
def module_name(path: str) -> str:
    """What a mapped file is called in tables."""
    if path.startswith(_ANONYMOUS_PATHS):
        return ANONYMOUS
    if path.startswith(KERNEL):
        return KERNEL
    name = path if path.startswith("[") else path.removesuffix(_DELETED).rpartition("/")[2]
    return name or Mapping().module


def mapping_of(path: str, pid: Id, bias: int = 0, build_id: str = "") -> Mapping:
    """Processes share the `Mapping` of a file. Other memory keeps its pid, by which a JIT map is found."""
    module = module_name(path)
    is_file = path.startswith("/") and module != ANONYMOUS and not path.endswith(_DELETED)
    return Mapping(module, path, build_id, None if is_file or pid == KERNEL_PID else pid, bias)


class MapLog:
    """Changes to maps. Those with equal times apply in the order they were noted."""

    def __init__(self) -> None:
        self.changes = array("q")
        """Time, pid, file number or kind of change, and parent pid."""
        self.places = array("Q")
        """Start, end and file offset."""
        self.files: dict[tuple[str, str], int] = {}

    def map(self, time: int, pid: int, start: int, length: int, path: str, offset: int = 0, build_id: str = "") -> None:
        """Replaces whatever it overlaps. Anonymous memory may be given as `ANONYMOUS`."""
        self._note(time, pid, self.files.setdefault((path, build_id), len(self.files)), start, length, offset)

    def unmap(self, time: int, pid: int, start: int, length: int) -> None:
        self._note(time, pid, _UNMAP, start, length)

    def clear(self, time: int, pid: int) -> None:
        """An exec."""
        self._note(time, pid, _CLEAR)

    def fork(self, time: int, pid: int, parent_pid: int) -> None:
        """`pid` starts with a copy of its parent's maps."""
        self._note(time, pid, _FORK, parent=parent_pid)

    def extend(self, later: "MapLog") -> None:
        numbers = integers([self.files.setdefault(file, len(self.files)) for file in later.files])
        changes = np.array(later.changes, np.int64)
        what = changes[2::4]
        what[what >= 0] = numbers[what[what >= 0]]
        self.changes.frombytes(changes.tobytes())
        self.places += later.places

    def first_effect(self) -> int:
        """The earliest time at which these changes can alter an answer. Where the kernel lies matters at all times."""
        if any(path.startswith(KERNEL) for path, _ in self.files):
            return -MAX_TIME_NS
        return min(self.changes[::4], default=MAX_TIME_NS)

    def backdated(self, until_ns: dict[int, int]) -> "MapLog":
        """A copy from before all true times, in which earlier maps win: what it holds is found where nothing else is.

        Of a pid in `until_ns`, it has only the changes before that time.
        """
        changes = np.array(self.changes, np.int64).reshape(-1, 4)
        kept = changes[:, 0] < np.array([until_ns.get(pid, MAX_TIME_NS) for pid in changes[:, 1].tolist()], np.int64)
        changes[:, 0] = -MAX_TIME_NS - changes[:, 0].clip(0, MAX_TIME_NS - 1)
        copy = MapLog()
        copy.changes.frombytes(changes[kept].tobytes())
        copy.places.frombytes(np.array(self.places, np.uint64).reshape(-1, 3)[kept].tobytes())
        copy.files = self.files
        return copy

    def _note(
        self, time: int, pid: int, what: int, start: int = 0, length: int = 0, offset: int = 0, parent: int = 0
    ) -> None:
        start &= _LAST_ADDRESS
        self.changes.extend((time, pid, what, parent))
        self.places.extend((start, min(start + max(length, 0), _LAST_ADDRESS), offset & _LAST_ADDRESS))


class AddressMaps:
    """Changes are numbered by pid, then time. A *version* of a process's maps is the number of its last change.

    No version is ever copied. The ends of a process's ranges cut its addresses into *cells*; a segment tree over the
    cells lists the changes that cover each, so the newest one up to a version is one search at each level. Change 0
    belongs to no process and stands for "nothing mapped".
    """

    def __init__(self, logs: Sequence[MapLog], build_ids: dict[str, str] | None = None) -> None:
        """`build_ids` are by path, for maps that came without one."""
        self._build_ids = build_ids or {}
        joined = MapLog()
        joined.clear(-1 << 63, -1 << 63)
        for log in logs:
            joined.extend(log)
        self._files = list(joined.files)
        changes, places = (
            np.frombuffer(joined.changes, np.int64).reshape(-1, 4),
            np.frombuffer(joined.places, np.uint64),
        )
        by_time = np.argsort(changes[:, 0], kind="stable")
        self._times = changes[by_time, 0]
        moments = np.argsort(changes[by_time, 1], kind="stable")
        order = by_time[moments]
        self._pids, self._what, parents = (changes[order, column] for column in (1, 2, 3))
        self._starts, ends, self._offsets = places.reshape(-1, 3)[order].T
        self._count = len(order)
        self._known_pids, self._processes = np.unique(self._pids, return_inverse=True)
        self._history = self._processes * self._count + moments

        resets = self._what <= _CLEAR
        self._last_reset = np.maximum.accumulate(np.where(resets, np.arange(self._count), 0))
        self._last_reset[self._pids[self._last_reset] != self._pids] = 0
        self._inherited = np.where(self._what == _FORK, self._version_before(parents, moments), 0)

        self._bounds, ranks = np.unique(np.concatenate([self._starts, ends]), return_inverse=True)
        self._cells, cells = np.unique(np.tile(self._processes, 2) * len(self._bounds) + ranks, return_inverse=True)
        self._levels = self._segment_tree(*np.split(cells, 2))
        kernel_maps = np.flatnonzero((self._pids == KERNEL_PID) & (self._what >= 0)).tolist()
        kernels = [change for change in kernel_maps if self._files[self._what[change]][0].startswith(KERNEL)]
        self.unplaced_kernel: Mapping | None = None
        """What every kernel address belongs to, when the recording does not say where the kernel lies."""
        if not any(ends[change] > self._starts[change] for change in kernels):
            self.unplaced_kernel = self.mapping(kernels[0], KERNEL_PID) if kernels else Mapping(KERNEL, KERNEL)

    def _segment_tree(self, low: Array, high: Array) -> list[Array]:
        levels = []
        changes = np.arange(self._count)
        while (left := low < high).any():
            low, high, changes = low[left], high[left], changes[left]
            entries = [(low * self._count + changes)[low & 1 == 1], ((high - 1) * self._count + changes)[high & 1 == 1]]
            levels.append(np.sort(np.concatenate([[-1], *entries])))
            low, high = (low + 1) >> 1, high >> 1
        return levels

    def _version_before(self, pids: Array, moments: Array) -> Array:
        processes = np.searchsorted(self._known_pids, pids)
        versions = (np.searchsorted(self._history, processes * self._count + moments) - 1).clip(0)
        return np.where(self._pids[versions] == pids, versions, 0)

    def versions(self, pids: Array, times: Array) -> Array:
        """The version of each process's maps at each time, changes at that very time included."""
        return self._version_before(pids, np.searchsorted(self._times, times, "right"))

    def find(self, versions: Array, addresses: Array) -> Array:
        """The change that mapped each uint64 address in each version, or 0."""
        found = np.zeros(len(versions), np.int64)
        rows = np.arange(len(versions))
        ranks = np.searchsorted(self._bounds, addresses, "right") - 1
        while len(rows):  # once more for each fork that was not followed by an exec
            cells = np.searchsorted(self._cells, self._processes[versions] * len(self._bounds) + ranks, "right") - 1
            newest = np.zeros(len(rows), np.int64)
            for level, entries in enumerate(self._levels):
                nodes = (cells >> level) * self._count
                newest = np.maximum(newest, entries[np.searchsorted(entries, nodes + versions, "right") - 1] - nodes)
            resets = self._last_reset[versions]
            own = newest > resets
            found[rows[own]] = newest[own]
            left = ~own & (self._inherited[resets] > 0)
            rows, ranks, versions = rows[left], ranks[left], self._inherited[resets[left]]
        return np.where(self._what[found] >= 0, found, 0)

    def mapping(self, change: int, pid: int) -> Mapping:
        """What `find` found, as process `pid` sees it. The bias wraps round, as uint64 addresses do."""
        if not change:
            return Mapping(pid=None if pid == KERNEL_PID else pid)
        path, build_id = self._files[self._what[change]]
        start, offset = int(self._starts[change]), int(self._offsets[change])
        module = module_name(path)
        if module == KERNEL:  # perf puts the address of the symbol that ends the path in place of a file offset
            return Mapping(KERNEL, path, build_id or self._build_ids.get(KERNEL, ""), bias=offset)
        bias = 0 if module == ANONYMOUS else (start - offset) & _LAST_ADDRESS
        return mapping_of(path, pid, bias, build_id or self._build_ids.get(path, ""))

    def mappings(self, pids: Array, versions: Array, addresses: Array) -> tuple[list[Mapping], Array]:
        """The mappings that these addresses lie in, and each address's place among them."""
        changes = self.find(versions, addresses)
        firsts, places = distinct(pids.astype(np.int64) << 32 | changes)
        return list(map(self.mapping, changes[firsts].tolist(), pids[firsts].tolist())), places

    def look_up(self, pids: Array, times: Array, addresses: Array) -> tuple[list[Mapping], Array]:
        """`mappings`, by time."""
        return self.mappings(pids, self.versions(pids, times), addresses.astype(np.uint64))
