"""Which thread a line belongs to, and each thread's process and name."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, run_edges
from ...core.model import Array, Thread, Track
from ..common.descriptor_calls import Action
from ..contract import Sink
from .syntax import Body
from .syscalls import SAME_PROCESS, Effect


class Survivors:
    """Writing to a terminal, strace leaves out `[pid N]` whenever only one thread is alive. This tells which."""

    def __init__(self, first_tid: int) -> None:
        self._alive = {first_tid: True}
        """False once a thread has called `exit`, which with `-qq` is the last that is heard of it."""
        self._born: set[int] = set()
        self._gone: set[int] = set()
        """Those that ended before the call that made them returned."""
        self._current = first_tid
        self._settled = True
        """Whether the line before had no id, and its thread lived on."""

    def fill(self, lines: Columns) -> None:
        tid, body, effect = lines["tid"], lines["body"], lines["effect"]
        missing = tid == 0
        settled = missing & (body != Body.EXIT)
        choose = missing & ~np.concatenate([[self._settled], settled[:-1]])
        self._settled = bool(settled[-1])
        notable = choose | (body >= Body.EXIT) | (effect == Action.SPAWN) | (effect == Action.LEAVE)
        notable[np.unique(tid, return_index=True)[1]] = True
        rows = np.flatnonzero(notable)
        chosen = [self._current]
        columns = (choose, tid, body, effect, lines["result"], lines["value"])
        for choosing, who, kind, does, result, old_tid in zip(*(c[rows].tolist() for c in columns), strict=True):
            if choosing:
                self._current = max(self._alive, key=self._alive.__getitem__, default=self._current)
                chosen.append(self._current)
            who = who or self._current
            if kind == Body.EXIT:
                self._alive.pop(who, None)
                if who not in self._born:
                    self._gone.add(who)
                self._born.discard(who)
            elif kind == Body.SUPERSEDED:
                self._alive.pop(old_tid, None)
                self._alive[who] = True
            elif does == Action.LEAVE:
                self._alive[who] = False
            else:
                self._alive.setdefault(who, True)
                if does == Action.SPAWN and result in self._gone:
                    self._gone.remove(result)
                elif does == Action.SPAWN and result > 0:
                    self._born.add(result)
                    self._alive.setdefault(result, True)
        lines["tid"] = np.where(missing, np.array(chosen, tid.dtype)[np.cumsum(choose)], tid)


class _Milestone(NamedTuple):
    """A line that starts a thread, ends it or gives it a name."""

    moment: int
    end_moment: int
    tid: int
    owner: int
    effect: int
    result: int
    value: int
    flags: int
    label: int
    body: int


@dataclass(slots=True)
class _Life:
    """A thread id from its start or an exec, up to the next exec or its next use. Each is shown as a thread."""

    since: int
    name: str = ""
    leader: tuple[int, int] | None = None
    """The id of the first thread of its process, and which life of that id; None if it is that thread."""
    has_creator: bool = False
    has_ended: bool = False


class Threads:
    """Gathers what calls tell of threads, and then gives each call its track in any process."""

    def __init__(self, names: dict[int, str]) -> None:
        self._names = names
        self._milestones: list[Array] = []
        self._moments: dict[int, tuple[int, int]] = {}
        """The first and the last of each thread id."""
        self._lives: dict[int, list[_Life]] = {}
        self._tracks: dict[int, list[int]] = {}

    def add(self, calls: Columns) -> None:
        """Calls are in order of thread and moment."""
        firsts, lasts = run_edges(calls["tid"])
        runs = (calls["tid"][firsts].tolist(), calls["moment"][firsts].tolist(), calls["moment"][lasts].tolist())
        for tid, first, last in zip(*runs, strict=True):
            before = self._moments.get(tid, (first, last))
            self._moments[tid] = min(before[0], first), max(before[1], last)
        effect = calls["effect"]
        notable = (effect >= Action.SPAWN) & (effect <= Effect.RENAME)
        rows = np.flatnonzero(notable | (calls["label"] != 0) | (calls["body"] == Body.EXIT))
        self._milestones.append(np.stack([calls[key].take(rows) for key in _Milestone._fields], axis=1))

    def describe(self, out: Sink) -> None:
        """Name each thread, and place it in its process."""
        if not self._moments:
            return
        self._lives = {tid: [_Life(self._moments[tid][0])] for tid in sorted(self._moments)}
        milestones = np.concatenate(self._milestones)
        self._milestones.clear()
        for row in np.argsort(milestones[:, 0], kind="stable"):
            self._pass(_Milestone(*milestones[row].tolist()))

        if (strays := sum(not own[0].has_creator for own in self._lives.values())) > 1:
            out.note("threads", f"{strays} were not seen to start, so each is shown as a process with its own files")

        lives = [(tid, serial, life) for tid, own in self._lives.items() for serial, life in enumerate(own)]
        leaders = [life.leader or (tid, serial) for tid, serial, life in lives]
        keys = [Thread(pid, tid, serial) for (tid, serial, _), (pid, _) in zip(lives, leaders, strict=True)]
        threads = out.threads(keys).tolist()
        processes = out.threads([Thread(pid, None, serial) for pid, serial in leaders]).tolist()
        tracks = out.tracks([Track(thread) for thread in threads]).tolist()
        for (tid, _, life), thread, process, track in zip(lives, threads, processes, tracks, strict=True):
            out.describe(thread, name=life.name, process=process)
            if not life.leader:
                out.describe(process, name=life.name)
            self._tracks.setdefault(tid, []).append(track)

    def tracks(self, tid: Array, moment: Array) -> Array:
        """For calls in order of thread."""
        tracks = np.empty(len(tid), np.int64)
        for first, last in zip(*(edges.tolist() for edges in run_edges(tid)), strict=True):
            rows, who = slice(first, last + 1), int(tid[first])
            starts = [life.since for life in self._lives[who][1:]]
            own = self._tracks[who]
            tracks[rows] = np.take(own, np.searchsorted(starts, moment[rows], "right")) if starts else own[0]
        return tracks

    def _pass(self, line: _Milestone) -> None:
        life = self._lives[line.tid][-1]
        life.name = self._names.get(line.label, life.name)
        if line.body == Body.EXIT:
            life.has_ended = True
            if self._moments[line.tid][1] > line.moment:
                self._lives[line.tid].append(_Life(line.moment + 1))
        elif line.effect == Action.LEAVE:
            life.has_ended = True
        elif line.effect == Action.SPAWN and line.result in self._lives and line.result:
            self._spawn(line, life)
        elif line.effect == Action.EXEC and line.result == 0 and line.value in self._names:
            life.has_ended = line.owner != line.tid
            self._exec(line.owner, line.end_moment if life.has_ended else line.moment, self._names[line.value])
        elif line.effect == Effect.RENAME and line.result == 0:
            life.name = self._names.get(line.value, life.name)

    def _spawn(self, line: _Milestone, creator: _Life) -> None:
        """A child's lines can come before its creator's (`-z`, or `-ff` with rough times), even all of them."""
        leader = creator.leader or (line.tid, len(self._lives[line.tid]) - 1)
        lives = self._lives[line.result]
        if (lives[-1].has_creator or lives[-1].has_ended) and self._moments[line.result][1] > line.moment:
            lives.append(_Life(line.moment))
        if not (child := lives[-1]).has_creator:
            child.name, child.has_creator = child.name or creator.name, True
            child.leader = leader if line.flags & SAME_PROCESS else None

    def _exec(self, tid: int, moment: int, name: str) -> None:
        """The `execve` is the first call of the new program."""
        life = self._lives[tid][-1]
        if life.name != name and self._moments[tid][0] < moment:
            self._lives[tid].append(life := _Life(moment, has_creator=life.has_creator))
        life.name, life.has_ended = name, False
