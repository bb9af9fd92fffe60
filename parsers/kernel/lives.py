"""Telling apart the threads that used one tid, and the programs that one thread ran.

A *task* is a thread from its start to its end. A *life* is the part of a task that one program takes, and is what is
shown as a thread. A task goes by the id of its first life, and the first task of a tid by the id that readers gave it.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import MAX_TIME_NS, Thread
from ..contract import Sink
from .sightings import Evidence, Milestone, Sightings, Source, Step
from .threads import Cuts, ThreadTable

_CLONE_THREAD = 0x10000
_WORTH_KEEPING = 32
_BIRTHS = (Step.NEW_TASK, Step.FORK, Step.FIRST_WAKE)
_START = attrgetter("start")


class _Seen(NamedTuple):
    first: int
    last: int
    source: int
    value: Any


@dataclass(slots=True, eq=False)
class _Task:
    start: int
    birth: int | None = None
    """The latest of the events that tell of its start."""
    parent: "_Task | None" = None
    flags: int = -1
    """Those that it was cloned with."""
    cloning: Milestone | None = None
    """The call to start another that it is in."""
    is_referred_to: bool = False
    """Whether it has started another, or has gone on under another tid."""
    first: "_Life | None" = None
    pid: int | None = None


@dataclass(slots=True, eq=False)
class _Life:
    tid: int
    """The id of the tid's first life."""
    task: _Task
    start: int
    """It lasts until the next life of its tid."""
    id: int = 0


class _History:
    """The sightings of each tid, shared out among its lives."""

    def __init__(self, sightings: Sightings, tids: int) -> None:
        sightings.merge()
        rows = sightings.parts[0] if sightings.parts else dict.fromkeys(("thread", *_Seen._fields), np.zeros(0))
        self._columns = [rows[name] for name in _Seen._fields]
        self._bounds = rows["thread"].searchsorted(np.arange(tids + 1)).tolist()
        self._sorted: dict[int, list[list[tuple[int, Any]]]] = {}
        self._passing = 0
        """The one tid in `_sorted` whose sightings are too few to keep there."""

    def _seen(self, tid: int) -> list[_Seen]:
        start, stop = self._bounds[tid : tid + 2]
        return list(map(_Seen, *(values[start:stop].tolist() for values in self._columns))) if stop > start else []

    def during(self, lives: list[_Life]) -> list[list[_Seen]]:
        """For each of the lives of one tid."""
        found: list[list[_Seen]] = [[] for _ in lives]
        for seen in self._seen(lives[0].tid):
            first, stop = (bisect_right(lives, time, key=_START) for time in (seen.first, seen.last))
            for place in range(max(first - 1, 0), stop):
                found[place].append(seen)
        # Between the two times of a sighting there may have been another program, which its exec has named.
        for life, following, own in zip(lives, lives[1:], found, strict=False):
            inside = [seen for seen in own if seen.first >= life.start or seen.last < following.start]
            if life is not life.task.first and any(seen.source != Source.PRINTED for seen in inside):
                own[:] = inside
        return found

    def first_time(self, tid: int) -> int:
        return self.next_time(tid, -MAX_TIME_NS)

    def next_time(self, tid: int, time: int) -> int:
        """When the tid is first seen from this time on; `MAX_TIME_NS` if it is not."""
        places = ((series, bisect_left(series, (time,))) for series in self._series(tid))
        return min((series[place][0] for series, place in places if place < len(series)), default=MAX_TIME_NS)

    def next_name(self, tid: int, time: int) -> int:
        """Likewise when it is first seen under another name than the one before."""
        found, surest = MAX_TIME_NS, ""
        for series in reversed(self._series(tid)):
            place = bisect_left(series, (time,))
            if place and _agree(surest := surest or series[place - 1][1], series[place - 1][1]):
                later = map(series.__getitem__, range(place, len(series)))
                found = min(found, next((at for at, name in later if not _agree(name, surest)), found))
        return found

    def _series(self, tid: int) -> list[list[tuple[int, Any]]]:
        """Times and values in order, apart for each `Source`."""
        if tid not in self._sorted:
            self._sorted.pop(self._passing, None)
            series: list[list[tuple[int, Any]]] = [[] for _ in Source]
            for first, last, source, value in (own := self._seen(tid)):
                series[source] += (first, value), (last, value)
            self._sorted[tid] = list(map(sorted, series))
            self._passing = tid if len(own) < _WORTH_KEEPING else 0
        return self._sorted[tid]


def _agree(one: str, other: str) -> bool:
    """A name may be cut short."""
    return one.startswith(other) or other.startswith(one)


class _Lives:
    """Follows milestones in order of time."""

    def __init__(self, evidence: Evidence, names: _History) -> None:
        self._names = names
        self.by_tid = {tid: [_life_of_new_task(tid, -MAX_TIME_NS)] for tid in evidence.keys}
        self._vacant_from: dict[int, int] = {}
        """For a tid whose task has ended, when it is another's."""
        # System calls stand in for the scheduler's own events, where those were not recorded.
        steps = {step for part in evidence.milestones for step in unique(part[:, 1]).tolist()}
        self._has_execs, self._has_forks = Step.EXEC in steps, not steps.isdisjoint((Step.NEW_TASK, Step.FORK))
        for milestone in evidence.milestones_in_order():
            if milestone.thread > 0 and evidence.keys[milestone.thread].tid and abs(milestone.time) < MAX_TIME_NS:
                self._follow(milestone)
        for tid in list(self._vacant_from):
            self._task(tid, MAX_TIME_NS - 1)

    def _task(self, tid: int, time: int) -> _Task:
        if self._vacant_from.get(tid, MAX_TIME_NS) <= time:
            self._add(_life_of_new_task(tid, self._vacant_from[tid]))
        return self.by_tid[tid][-1].task

    def _add(self, life: _Life) -> None:
        self._vacant_from.pop(life.tid, None)
        self.by_tid[life.tid].append(life)

    def _follow(self, milestone: Milestone) -> None:
        time, step, tid, value, extra = milestone
        task = self._task(tid, time)
        if step == Step.CLONE:
            task.cloning = milestone
        elif step in _BIRTHS:
            if (step <= task.birth) if task.birth else self._names.next_time(tid, task.start) < time:
                self._add(_life_of_new_task(tid, time))
                task = self._task(tid, time)
            task.birth = step
            if value > 0 and not task.parent:
                _adopt(self._task(value, time), task, extra)
        elif step == Step.CLONE_RETURN:
            # In a container the result is no tid of the trace's, and may be that of an older thread.
            if task.cloning and not self._has_forks and self._names.first_time(value) >= task.cloning.time:
                _adopt(task, self._task(value, time), -1)
            task.cloning = None
        elif step == Step.EXEC or (step == Step.EXEC_RETURN and not self._has_execs):
            self._exec(tid, value if value > 0 else tid, time)
        elif step == Step.DEATH:
            self._end(tid, time)
        elif step == Step.EXIT:
            self._vacant_from[tid] = self._names.next_name(tid, time + 1)

    def _end(self, tid: int, time: int) -> None:
        if self._names.next_time(tid, time + 1) < MAX_TIME_NS:
            self._vacant_from[tid] = time + 1

    def _exec(self, tid: int, old_tid: int, time: int) -> None:
        task, lives = self._task(old_tid, time), self.by_tid[tid]
        if old_tid != tid:
            last = lives[-1].task
            if len(lives) > 1 and last.first is lives[-1] and not (last.birth or last.is_referred_to):
                # The tid's events since the leader died were this thread's already.
                time = min(time, self._names.next_time(tid, lives.pop().start))
            _adopt(lives[-1].task, task, _CLONE_THREAD)
            task.is_referred_to = True
            self._end(old_tid, time)
        self._add(_Life(tid, task, time))


def _life_of_new_task(tid: int, start: int) -> _Life:
    task = _Task(start)
    task.first = _Life(tid, task, start)
    return task.first


def _adopt(parent: _Task, child: _Task, flags: int) -> None:
    parent.is_referred_to = True
    child.parent, child.flags = parent, parent.cloning.value if flags < 0 and parent.cloning else flags


def build_thread_table(evidence: Evidence, out: Sink) -> ThreadTable:
    names, pids = (_History(each, max(evidence.keys, default=0) + 1) for each in (evidence.names, evidence.pids))
    by_tid = _Lives(evidence, names).by_tid
    thread_table = ThreadTable(dict(evidence.keys))
    later = {life: serial for lives in by_tid.values() for serial, life in enumerate(lives) if serial}
    keys = [evidence.keys[life.tid]._replace(serial=serial) for life, serial in later.items()]
    for life, key, id in zip(later, keys, out.threads(keys).tolist(), strict=True):
        life.id, thread_table.keys[id] = id, key
    starts: dict[_Life, int] = {}
    for tid, lives in by_tid.items():
        lives[0].id, named, placed = tid, names.during(lives), pids.during(lives)
        thread_table.names.update(zip((life.id for life in lives), _names(lives, named), strict=True))
        for life, seen in zip(lives, placed, strict=True):
            # What ftrace prints as the process is that of the last task with the tid.
            if seen and life.task.pid is None and (life.task is lives[-1].task or life.task.flags < 0):
                life.task.pid = max(seen, key=lambda each: (each.source, each.last)).value
            starts[life] = life.start
        starts[lives[0]] = min((seen.first for seen in chain(named[0], placed[0])), default=MAX_TIME_NS)
    _place(thread_table, by_tid, starts)

    reuses, execs = [], []
    for life in later:
        assert life.task.first
        if life.task is not by_tid[life.tid][later[life] - 1].task:
            reuses.append((life.tid, life.start, life.task.first.id))
        if life is not life.task.first:
            execs.append((life.task.first.id, life.start, life.id))
    thread_table.reuses, thread_table.execs = Cuts(reuses), Cuts(execs)
    for life in starts:
        life.task.first = life.task.parent = None  # no collector runs to free a cycle
    return thread_table


def _names(lives: list[_Life], sightings: list[list[_Seen]]) -> list[str]:
    """The name of each life of a tid. A program's name is set a little before its exec is recorded."""
    printed = max((seen for seen in sightings[-1] if seen.source == Source.PRINTED), default=None)
    names = []
    for place, own in enumerate(sightings):
        is_last = place + 1 == len(lives)
        following = sightings[place + 1] if not is_last and lives[place + 1].task is lives[place].task else []
        if printed and not is_last:
            own = [seen for seen in own if seen.source != Source.PRINTED or seen.value != printed.value]
        coming = {seen.value for seen in following if seen.source != Source.PRINTED}
        ranked = [(seen.source == Source.SURE, seen.value not in coming, seen.last, seen.value) for seen in own]
        names.append(max(ranked)[-1] if ranked else "")
    return names


def _place(thread_table: ThreadTable, by_tid: dict[int, list[_Life]], starts: dict[_Life, int]) -> None:
    """A life is in the process of the life that its pid has as it starts, so an exec or a reused pid makes another."""
    leaders = {key.tid: by_tid[tid] for tid in by_tid if (key := thread_table.keys[tid]).tid}
    for life in sorted(starts, key=starts.__getitem__):
        task, key = life.task, thread_table.keys[life.id]
        if not isinstance(key.tid, int) or not key.tid:
            if task.pid is not None:
                thread_table.processes[life.id], thread_table.owners[life.id] = Thread(task.pid), task.pid
            continue
        if task.pid is None and task.flags >= 0:
            assert task.parent and task.parent.first
            inherited = task.parent.pid or thread_table.keys[task.parent.first.id].tid
            task.pid = int(inherited or key.tid) if task.flags & _CLONE_THREAD else key.tid
        pid = task.pid or key.tid
        leader: _Life | None = life
        if pid != key.tid:
            lives = leaders.get(pid)
            leader = lives[bisect_right(lives, starts[life], key=_START) - 1] if lives else None
        serial = thread_table.keys[leader.id].serial if leader else 0
        thread_table.processes[life.id] = Thread(pid, None, serial)
        if life is task.first:
            first = leader.task.first if leader else None
            own = -first.id - 1 if first and thread_table.keys[first.id].serial else pid
            thread_table.owners[life.id] = thread_table.owners.get(first.id, own) if first else own
        if task.pid is not None:
            thread_table.placed.add(life.id)
