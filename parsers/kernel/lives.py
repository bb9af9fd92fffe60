"""Telling apart the threads that used one tid, and the programs that one thread ran.

A *task* is a thread from its start to its end. A *life* is the part of a task that one program takes, and is what is
shown as a thread. A task goes by the id of its first life, and the first task of a tid by the id that readers gave it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from ...core.arrays import Columns, ranges, run_edges, take, unique, where
from ...core.model import MAX_TIME_NS, Array, Thread
from ...core.numbering import integers
from ..contract import Sink
from .sightings import Evidence, Milestone, Sightings, Source, Step
from .threads import Cuts, ThreadTable

_CLONE_THREAD = 0x10000
_CLONE, _NEW_TASK, _FORK, _FIRST_WAKE, _CLONE_RETURN, _EXEC, _EXEC_RETURN, _EXIT, _DEATH = map(int, Step)
"""Plain numbers, since looking up the member of an enum takes longer than the rest of a step."""
_START = attrgetter("start")
_SOURCES = len(Source)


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
    id: int


def _numbered(sightings: Sightings) -> tuple[Columns, list[Any]]:
    """The rows, with each `value` replaced by its place among the sorted values; and those."""
    sightings.merge()
    values = sightings.parts[0]["value"].tolist() if sightings.parts else []
    places = {value: place for place, value in enumerate(sorted(set(values)))}
    rows = sightings.parts[0] if values else dict.fromkeys(("thread", "first", "last", "source"), integers([]))
    return rows | {"value": np.fromiter(map(places.__getitem__, values), np.int32)}, list(places)


class _NameHistory:
    """When each tid was seen, and under which name: a series in order of time for each tid and `Source`."""

    def __init__(self, rows: Columns, names: list[str], tids: int) -> None:
        series, lasts = (rows["thread"] * _SOURCES + rows["source"]).astype(np.int32), rows["last"] > rows["first"]
        series, value = (np.append(each, each[lasts]) for each in (series, rows["value"]))
        time = np.append(rows["first"], rows["last"][lasts])
        order = np.lexsort((value, time, series))
        self._times, self._values, self._names = time.take(order).data, value.take(order).data, names
        self._bounds = series.take(order).searchsorted(np.arange(tids * _SOURCES + 1, dtype=np.int32)).data

    def first_time(self, tid: int) -> int:
        return self.next_time(tid, -MAX_TIME_NS)

    def next_time(self, tid: int, time: int) -> int:
        """When the tid is first seen from this time on; `MAX_TIME_NS` if it is not."""
        found, times = MAX_TIME_NS, self._times
        for start, stop in pairwise(self._bounds[tid * _SOURCES : (tid + 1) * _SOURCES + 1]):
            if start < stop and times[stop - 1] >= time:
                found = min(found, times[bisect_left(times, time, start, stop)])
        return found

    def next_name(self, tid: int, time: int) -> int:
        """Likewise when it is first seen under another name than the one before. The surest series comes first."""
        found, surest, names, values, times = MAX_TIME_NS, "", self._names, self._values, self._times
        for stop, start in pairwise(reversed(self._bounds[tid * _SOURCES : (tid + 1) * _SOURCES + 1])):
            if start < stop and (place := bisect_left(times, time, start, stop)) > start:
                surest = surest or names[values[place - 1]]
                if place < stop and _agree(surest, names[values[place - 1]]):
                    others = (times[at] for at in range(place, stop) if not _agree(names[values[at]], surest))
                    found = min(found, next(others, found))
        return found


def _agree(one: str, other: str) -> bool:
    """A name may be cut short."""
    return one.startswith(other) or other.startswith(one)


class _Lives:
    """Follows milestones in order of time."""

    def __init__(self, evidence: Evidence, names: _NameHistory) -> None:
        self._names = names
        self.by_tid = {tid: [_life_of_new_task(tid, -MAX_TIME_NS)] for tid in evidence.keys}
        self._vacant_from: dict[int, int] = {}
        """For a tid whose task has ended, when it is another's."""
        # System calls stand in for the scheduler's own events, where those were not recorded.
        steps = {step for part in evidence.milestones for step in unique(part[:, 1]).tolist()}
        self._has_execs, self._has_forks = Step.EXEC in steps, not steps.isdisjoint((Step.NEW_TASK, Step.FORK))
        for time, step, tid, value, extra in evidence.milestones_in_order():
            if tid > 0 and evidence.keys[tid].tid and abs(time) < MAX_TIME_NS:
                self._follow(time, step, tid, value, extra)
        for tid in list(self._vacant_from):
            self._task(tid, MAX_TIME_NS - 1)

    def _task(self, tid: int, time: int) -> _Task:
        if self._vacant_from.get(tid, MAX_TIME_NS) <= time:
            self._add(_life_of_new_task(tid, self._vacant_from[tid]))
        return self.by_tid[tid][-1].task

    def _add(self, life: _Life) -> None:
        self._vacant_from.pop(life.tid, None)
        self.by_tid[life.tid].append(life)

    def _follow(self, time: int, step: int, tid: int, value: int, extra: int) -> None:
        task = self._task(tid, time)
        if step == _CLONE:
            task.cloning = Milestone(time, step, tid, value, extra)
        elif step in (_NEW_TASK, _FORK, _FIRST_WAKE):
            if (step <= task.birth) if task.birth else self._names.next_time(tid, task.start) < time:
                self._add(_life_of_new_task(tid, time))
                task = self._task(tid, time)
            task.birth = step
            if value > 0 and not task.parent:
                _adopt(self._task(value, time), task, extra)
        elif step == _CLONE_RETURN:
            # In a container the result is no tid of the trace's, and may be that of an older thread.
            if task.cloning and not self._has_forks and self._names.first_time(value) >= task.cloning.time:
                _adopt(task, self._task(value, time), -1)
            task.cloning = None
        elif step == _EXEC or (step == _EXEC_RETURN and not self._has_execs):
            self._exec(tid, value if value > 0 else tid, time)
        elif step == _DEATH:
            self._end(tid, time)
        elif step == _EXIT:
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
        self._add(_Life(tid, task, time, tid))


def _life_of_new_task(tid: int, start: int) -> _Life:
    task = _Task(start)
    task.first = _Life(tid, task, start, tid)
    return task.first


def _adopt(parent: _Task, child: _Task, flags: int) -> None:
    parent.is_referred_to = True
    child.parent, child.flags = parent, parent.cloning.value if flags < 0 and parent.cloning else flags


class _LifeTable:
    """All lives as columns, by tid and then by time, so that a life's successor is in the next row."""

    def __init__(self, by_tid: dict[int, list[_Life]]) -> None:
        self.lives = lives = [life for tid in sorted(by_tid) for life in by_tid[tid]]
        self.tid, self.start, self.id = (integers(list(map(attrgetter(key), lives))) for key in ("tid", "start", "id"))
        self.task = integers([life.task.first.id if life.task.first else 0 for life in lives])
        self.is_first, self.is_last = np.diff(self.tid, prepend=-1) != 0, np.diff(self.tid, append=-1) != 0
        self.follows_exec = self.task != self.id
        self.is_new_task = self.is_first | (self.task != np.roll(self.task, 1))
        self._rows = Cuts(self.tid, self.start, np.arange(len(lives)))

    def share_out(self, seen: Columns) -> Columns:
        """Each sighting once for every `life` that it reaches into."""
        first, last = (self._rows.at(seen["thread"], seen[key]) for key in ("first", "last"))
        counts = last - first + 1
        life = ranges(first, counts)
        seen = take(seen, np.repeat(np.arange(len(counts)), counts)) | {"life": life}
        # Between the two times of a sighting there may have been another program, which its exec has named.
        is_inside = (seen["first"] >= self.start.take(life)) | (seen["last"] < np.roll(self.start, -1).take(life))
        is_named = np.zeros(len(self.lives), bool)
        is_named[life[is_inside & (seen["source"] != Source.PRINTED)]] = True
        return where(seen, is_inside | ~(is_named & self.follows_exec & ~self.is_last).take(life))

    def names(self, seen: Columns) -> Array:
        """The name of each life, or -1."""
        # What ftrace prints for a tid is the name of its last life, which says nothing of the earlier ones.
        printed = where(seen, seen["source"] == Source.PRINTED)
        last_printed = self.best(printed, printed["first"], printed["last"]).take(
            self.tid.searchsorted(self.tid, "right") - 1
        )
        is_stale = (seen["source"] == Source.PRINTED) & (seen["value"] == last_printed.take(seen["life"]))
        seen = where(seen, ~is_stale | self.is_last.take(seen["life"]))
        # A program's name is set a little before its exec is recorded, so it yields to any other of the life before.
        life, value = seen["life"], seen["value"]
        is_after_exec = (seen["source"] != Source.PRINTED) & ~self.is_new_task.take(life)
        is_coming = np.isin((life + 1) << 32 | value, (life << 32 | value)[is_after_exec])
        return self.best(seen, seen["source"] == Source.SURE, ~is_coming, seen["last"])

    def best(self, seen: Columns, *ranks: Array) -> Array:
        """For each life, the value of its sighting that is greatest by these columns, or -1."""
        order = np.lexsort((seen["value"], *reversed(ranks), seen["life"]))
        rows = order.take(run_edges(seen["life"].take(order))[1])
        values = np.full(len(self.lives), -1)
        values[seen["life"].take(rows)] = seen["value"].take(rows)
        return values


def build_thread_table(evidence: Evidence, out: Sink) -> ThreadTable:
    (named, names), (placed, pids) = _numbered(evidence.names), _numbered(evidence.pids)
    by_tid = _Lives(evidence, _NameHistory(named, names, max(evidence.keys, default=0) + 1)).by_tid
    keys = dict(evidence.keys)
    later = [Thread(*keys[tid][:2], serial) for tid, lives in by_tid.items() for serial in range(1, len(lives))]
    ids = out.threads(later).tolist()
    keys.update(zip(ids, later, strict=True))
    for life, id in zip((life for lives in by_tid.values() for life in lives[1:]), ids, strict=True):
        life.id = id

    rows = _LifeTable(by_tid)
    size, first_seen = max(keys, default=0) + 1, np.full(len(rows.lives), MAX_TIME_NS)
    named, placed = rows.share_out(named), rows.share_out(placed)
    for seen in named, placed:
        np.minimum.at(first_seen, seen["life"], seen["first"])
    is_reuse, is_exec = rows.is_new_task & ~rows.is_first, rows.follows_exec
    table = ThreadTable(
        keys,
        reuses=Cuts(rows.tid[is_reuse], rows.start[is_reuse], rows.task[is_reuse]),
        execs=Cuts(rows.task[is_exec], rows.start[is_exec], rows.id[is_exec]),
        names=np.zeros(size, object),
        pids=np.zeros(size, object),
        process_serials=np.zeros(size, np.int64),
        owners=np.zeros(size, np.int64),
        is_placed=np.zeros(size, bool),
        is_busy=np.zeros(size, bool),
    )
    table.names[rows.id] = np.array([*names, ""], object).take(rows.names(named))
    table.is_busy[list(keys)] = [key.tid != 0 for key in keys.values()]
    for life, pid in zip(rows.lives, rows.best(placed, placed["source"], placed["last"]).data, strict=True):
        # What ftrace prints as the process is that of the last task with the tid.
        if pid >= 0 and life.task.pid is None and (life.task is by_tid[life.tid][-1].task or life.task.flags < 0):
            life.task.pid = pids[pid]
    starts = np.where(rows.is_first, first_seen, rows.start)
    order = np.argsort(starts, kind="stable")
    _place(table, by_tid, zip(map(rows.lives.__getitem__, order.data), starts.take(order).data, strict=True))
    for life in rows.lives:
        life.task.first = life.task.parent = None  # no collector runs to free a cycle
    return table


def _place(table: ThreadTable, by_tid: dict[int, list[_Life]], starts: Iterator[tuple[_Life, int]]) -> None:
    """A life is in the process of the life that its pid has as it starts, so an exec or a reused pid makes another."""
    leaders = {key.tid: by_tid[tid] for tid in by_tid if (key := table.keys[tid]).tid}
    for life, start in starts:
        task, key = life.task, table.keys[life.id]
        if not isinstance(key.tid, int) or not key.tid:
            table.pids[life.id] = own = key.pid if task.pid is None else task.pid
            table.owners[life.id] = own if isinstance(own, int) and (task.pid or not key.serial) else -life.id - 1
            continue
        if task.pid is None and task.flags >= 0:
            assert task.parent and task.parent.first
            inherited = task.parent.pid or table.keys[task.parent.first.id].tid
            task.pid = int(inherited or key.tid) if task.flags & _CLONE_THREAD else key.tid
        pid = task.pid or key.tid
        leader: _Life | None = life
        if pid != key.tid:
            lives = leaders.get(pid)
            leader = lives[bisect_right(lives, start, key=_START) - 1] if lives else None
        table.pids[life.id], table.is_placed[life.id] = pid, task.pid is not None
        table.process_serials[life.id] = table.keys[leader.id].serial if leader else 0
        if life is task.first:
            first = leader.task.first if leader else None
            own = -first.id - 1 if first and table.keys[first.id].serial else pid
            table.owners[life.id] = (first and table.owners[first.id]) or own
