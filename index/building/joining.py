"""Which threads and processes of several recordings are the same.

Equal ids mean the same, unless something speaks against it: ids are used again, each container has its own, and a
program that writes its own trace may make them up. Where a recording has several lives of an id, such as before and
after an exec, the one that is nearest in time is taken.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ...core.model import MAX_TIME_NS, ClockId, Id, Thread, Track
from ...parsers.registry import FORMATS
from ..layout import Alignment
from .recording import Recording
from .sink import Description

_TELLING_NOTES = ("host", "rank")
_RESERVED_IDS = 300
"""Linux hands out those below only once, as it boots."""
_MAX_CANDIDATES = 16


@dataclass(eq=False)
class _Life:
    """A thread or a process of one recording. Times are on the joint clock."""

    key: Thread
    id: int | None
    recording: int
    name: str = ""
    first_ns: int = MAX_TIME_NS
    last_ns: int = -MAX_TIME_NS
    threads: "list[_Life]" = field(default_factory=list)

    def cover(self, first_ns: int, last_ns: int) -> None:
        self.first_ns, self.last_ns = min(self.first_ns, first_ns), max(self.last_ns, last_ns)

    def overlap_ns(self, other: "_Life") -> int:
        """Less than 0 by the gap between them, if there is one."""
        return min(self.last_ns, other.last_ns) - max(self.first_ns, other.first_ns)


_Same = list[_Life]
"""One thread or process, as each recording has it."""


class Joined(NamedTuple):
    threads: list[Thread]
    ids: list[dict[int, int]]
    """For each recording, the new id of each of its threads."""
    descriptions: list[Description]


def process_names(recording: Recording) -> dict[Thread, str]:
    described = ((recording.threads[each.thread], each) for each in recording.output.descriptions)
    return {key: each.name for key, each in described if key.tid is None and each.name and not each.weak}


def are_unrelated(one: Recording, other: Recording) -> bool:
    """Whether they say that they come from different machines, or different members of a job."""
    notes = one.output.notes, other.output.notes
    values = ({each[key].partition(".")[0] for each in notes if key in each} for key in _TELLING_NOTES)
    return any(len(distinct) > 1 for distinct in values)


class Joiner:
    def __init__(
        self, recordings: Sequence[Recording], alignments: Sequence[Alignment], tracks: Sequence[Track]
    ) -> None:
        self._recordings, self._alignments, self._tracks = recordings, alignments, tracks
        self._without_ids: set[int] = set()

    def join(self, titles: Sequence[str]) -> Joined:
        """Processes that share a pid and nothing else are tagged with the titles of their recordings."""
        processes = [self._processes(number) for number in range(len(self._recordings))]
        self._without_ids = {number for number, own in enumerate(processes) if self._lacks_ids(own)}
        self._give_ids(processes)
        strays = self._strays([process for own in processes for process in own])
        by_pid: defaultdict[Id, list[_Same]] = defaultdict(list)
        for own in processes:
            for pid, lives in _grouped((each.key.pid, each) for each in own if each not in strays).items():
                self._match(lives, by_pid[pid])
        joined = [same for candidates in by_pid.values() for same in candidates]
        homes = {process: same for same in joined for process in same}
        for stray, owner in strays.items():
            homes[owner].append(stray)

        threads, serials = [Thread(None)], Counter[tuple[Id, Id]]()
        ids: list[dict[int, int]] = [{0: 0} for _ in processes]
        places: list[Description] = []

        def add(pid: Id, tid: Id, same: _Same) -> int:
            if (pid, tid) == (None, None):
                return 0
            threads.append(Thread(pid, tid, serials[pid, tid]))
            serials[pid, tid] += 1
            for life in same:
                if life.id is not None:
                    ids[life.recording][life.id] = len(threads) - 1
            return len(threads) - 1

        for same in joined:
            pid, number = same[0].key.pid, same[0].recording
            process = add(pid, None, same)
            if len({each[0].recording for each in by_pid[pid][:2] + by_pid[pid][-1:]}) > 1:
                places.append(Description(process, None, titles[number], None, None, False, False))
            for tid, each in self._threads(same):
                places.append(Description(add(pid, tid, each), None, None, process, None, False, False))
        unnamed = {(stray.recording, stray.id) for stray in strays}
        return Joined(threads, ids, places + self._descriptions(ids, unnamed))

    def _processes(self, number: int) -> list[_Life]:
        """In an order that does not depend on how ids were handed out."""
        recording, shift = self._recordings[number], self._alignments[number].shift_ns
        lives = {id: _Life(key, id, number) for id, key in recording.threads.items()}
        processes = {life.key: life for life in lives.values() if life.key.tid is None}
        homes = {id: Thread(life.key.pid) for id, life in lives.items() if life.key.tid is not None}
        for each in recording.output.descriptions:
            if each.name and not each.weak:
                lives[each.thread].name = each.name
            if each.process is not None and each.thread in homes:
                homes[each.thread] = recording.threads[each.process]
        for track, extent in recording.survey.extents.items():
            lives[self._tracks[track][0]].cover(extent.first_start + shift, extent.last_end + shift)
        for id, key in homes.items():
            process = processes.get(key) or processes.setdefault(key, _Life(key, None, number))
            process.threads.append(lives[id])
            process.cover(lives[id].first_ns, lives[id].last_ns)
        for process in processes.values():
            process.threads.sort(key=_order)
        return sorted(processes.values(), key=_order)

    def _give_ids(self, processes: list[list[_Life]]) -> None:
        """strace without -f and a .cpuprofile have no ids. They are of the main thread, if there is no doubt whose."""
        without = [processes[number] for number in self._without_ids]
        others = [each for own in processes for each in own if each.key.pid]
        programs = [each for each in others if self._has_own_ids(each)] or others
        pids, formats = {each.key.pid for each in programs}, Counter(self._format(own[-1]) for own in without)
        tids = {thread.key.tid for each in programs for thread in each.threads}
        if len(pids) == 1 and len(main := tids & pids or tids) == 1:
            for process in (each for own in without for each in own if each.key.pid == 0):
                if formats[self._format(process)] == 1 and self._can_meet(process, programs[0]):
                    process.key = process.key._replace(pid=programs[0].key.pid)
                    for thread in process.threads:
                        thread.key = thread.key._replace(pid=process.key.pid, tid=min(main, key=repr))

    def _lacks_ids(self, processes: list[_Life]) -> bool:
        threads = [thread for each in processes for thread in each.threads]
        return bool(threads) and not self._has_own_ids(threads[0]) and {each.key[:2] for each in threads} == {(0, 0)}

    def _format(self, life: _Life) -> str:
        return self._recordings[life.recording].format

    def _strays(self, processes: list[_Life]) -> dict[_Life, _Life]:
        """ftrace and strace may have to take a thread for a process. Gives such ones the process that another knows."""
        by_pid = _grouped((each.key.pid, each) for each in processes)
        # clang makes up tids that follow its pid. A pid that a program claims, or that ran several programs, is real.
        doubtful = {
            pid: lives
            for pid, lives in by_pid.items()
            if not any(map(self._has_own_ids, lives)) and len({each.recording for each in lives}) == len(lives)
        }
        strays: dict[_Life, _Life] = {}
        for owner in processes:
            pid = owner.key.pid
            for tid in (thread.key.tid for thread in owner.threads):
                if isinstance(pid, int) and isinstance(tid, int) and (tid > pid > 0 or pid > tid >= _RESERVED_IDS):
                    strays |= {each: owner for each in doubtful.get(tid, ()) if self._can_meet(each, owner)}
        homes = {}
        for stray, owner in strays.items():
            owner = strays.get(owner, owner)
            if owner not in strays:
                homes[stray] = owner
        return homes

    def _threads(self, process: _Same) -> Iterable[tuple[Id, _Same]]:
        by_tid: defaultdict[Id, list[_Same]] = defaultdict(list)
        for part in process:
            for tid, lives in _grouped((each.key.tid, each) for each in part.threads).items():
                self._match(lives, by_tid[tid])
        return ((tid, same) for tid, candidates in by_tid.items() for same in candidates)

    def _match(self, lives: list[_Life], known: list[_Same]) -> None:
        """Add one recording's lives of an id to those that are known, each to another. The best pairs go first."""
        pairs = [
            (any(life.name == other.name for other in same), max(map(life.overlap_ns, same)), life, same)
            for life in lives
            for same in known[-max(_MAX_CANDIDATES, min(len(lives), _MAX_CANDIDATES**2)) :]
            if all(self._can_be_same(life, other) for other in same[-_MAX_CANDIDATES:])
        ]
        left = dict.fromkeys(lives)
        for _, _, life, same in sorted(pairs, key=lambda pair: (pair[1] >= 0, *pair[:2]), reverse=True):
            if life in left and same[-1].recording != life.recording:
                same.append(life)
                del left[life]
        known += ([life] for life in left)

    def _can_be_same(self, one: _Life, other: _Life) -> bool:
        if one.key.tid is not None or one.key.pid is None:  # the threads of one process, or the system
            return True
        if not self._can_meet(one, other):
            return False
        numbers = one.recording, other.recording
        is_one_format = self._format(one) == self._format(other)
        if is_one_format and {one.recording, other.recording} <= self._without_ids:  # such as node's workers
            return False
        if is_one_format and self._has_own_ids(one) and all(self._counts_from_own_start(n) for n in numbers):
            return len({self._alignments[number].shift_ns for number in numbers}) == 1 and _are_alike(one, other)
        # A program may call itself `Renderer` where the kernel says `chrome`, so names alone prove little.
        is_made_up = one.key.pid in (0, 1) and (self._has_own_ids(one) or self._has_own_ids(other))
        return _are_alike(one, other) or not (is_one_format or is_made_up or self._never_meet(*numbers))

    def _can_meet(self, one: _Life, other: _Life) -> bool:
        numbers = one.recording, other.recording
        return (
            one.recording != other.recording
            and all(self._alignments[number].is_aligned for number in numbers)
            and not are_unrelated(*(self._recordings[number] for number in numbers))
        )

    def _never_meet(self, *numbers: int) -> bool:
        outputs = [(self._recordings[number].output, self._alignments[number].shift_ns) for number in numbers]
        return max(own.first_ns + shift for own, shift in outputs) > min(own.last_ns + shift for own, shift in outputs)

    def _counts_from_own_start(self, number: int) -> bool:
        """As each run of clang does, which in a sandbox all have the same pid."""
        clock = self._recordings[number].output.clock
        return bool(clock and clock[0] is ClockId.OWN)

    def _has_own_ids(self, life: _Life) -> bool:
        return FORMATS[self._format(life)].written_by_program

    def _descriptions(self, ids: list[dict[int, int]], unnamed: set[tuple[int, int | None]]) -> list[Description]:
        """The last wins: the name that a program gives comes before the kernel's, and then the first recording's."""
        recordings = self._recordings
        order = sorted(range(len(ids)), key=lambda n: (FORMATS[recordings[n].format].written_by_program, -n))
        return [
            replace(each, thread=ids[number][each.thread], process=None)
            for number in order
            for each in recordings[number].output.descriptions
            if (number, each.thread) not in unnamed
        ]


def _are_alike(one: _Life, other: _Life) -> bool:
    """The kernel keeps 15 bytes of a name."""
    short, long = sorted((one.name, other.name), key=len)
    return short in ("", long, long.rpartition("/")[2]) or (len(short) == 15 and short in long)


def _order(life: _Life) -> tuple[int, str]:
    return life.first_ns, repr(life.key)


def _grouped(pairs: Iterable[tuple[Id, _Life]]) -> dict[Id, list[_Life]]:
    groups: dict[Id, list[_Life]] = {}
    for key, life in pairs:
        groups.setdefault(key, []).append(life)
    return groups
