"""Which thread a line belongs to, and each thread's process and name."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, run_edges, run_lengths
from ...core.model import MAX_TIME_NS, Array, Thread, Track
from ...core.numbering import integers
from ..common.descriptor_calls import Action
from ..contract import Sink, StartOver
from .syntax import Body
from .syscalls import SAME_PROCESS, Effect

_CHANGES_AT_ONCE = 1 << 12


class Survivors:
    """Writing to a terminal, strace leaves out `[pid N]` whenever only one thread is alive. This tells which."""

    def __init__(self, first_tid: int) -> None:
        self._alive = {first_tid: True}
        """False once a thread has called `exit`, which with `-qq` is the last that is heard of it."""
        self._born: set[int] = set()
        self._gone: set[int] = set()
        """Those that ended before the call that made them returned."""
        self._current = first_tid
        self._continues = True
        """Whether the line before had no id, and its thread lived on."""

    def fill(self, lines: Columns) -> None:
        tid, body, effect = lines["tid"], lines["body"], lines["effect"]
        missing = tid == 0
        continues = missing & (body != Body.EXIT)
        choose = missing & ~np.concatenate([[self._continues], continues[:-1]])
        self._continues = bool(continues[-1])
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


def concern_threads(lines: Columns) -> Array:
    """Whether each may start a thread, end it or give it a name."""
    effect = lines["effect"]
    notable: Array = (effect >= int(Action.SPAWN)) & (effect <= int(Effect.RENAME))
    notable &= (effect != int(Action.EXEC)) | (lines["result"] >= 0)  # most fail, on their way along `PATH`
    notable |= (lines["label"] != 0) | (lines["body"] == int(Body.EXIT))
    return notable


class _Change(NamedTuple):
    """A call that starts a thread, ends it or gives it a name, or that may be the first of one."""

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

    serial: int
    """How many lives its id has had before."""
    since: int
    name: str = ""
    leader: tuple[int, int] | None = None
    """The id and the serial of the first thread of its process; None if it is that thread."""
    has_creator: bool = False
    has_ended: bool = False
    has_exit_line: bool = False
    described_name: str | None = None
    """None until it is described. From then on, its process cannot change."""
    track: int = 0


class Threads:
    """Gathers what calls tell of threads, and then gives each call its track in any process."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        """The text of each string id that names a thread."""
        self._changes = [np.zeros((0, len(_Change._fields)), np.int64)]
        self._until = -MAX_TIME_NS
        """The changes before this moment have been applied."""
        self._moments: dict[int, tuple[int, int]] = {}
        """The first and the last of each thread id."""
        self._lives: defaultdict[int, list[_Life]] = defaultdict(list)
        self._changed: dict[tuple[int, int], _Life] = {}
        """By id and serial, those whose description may be out of date."""
        self._taken_as_gone: set[int] = set()

    def add(self, calls: Columns) -> None:
        """Calls are in order of thread and moment."""
        firsts, lasts = run_edges(calls["tid"])
        runs = (calls["tid"][firsts].tolist(), calls["moment"][firsts].tolist(), calls["moment"][lasts].tolist())
        if not self._taken_as_gone.isdisjoint(runs[0]):
            raise StartOver
        for tid, first, last in zip(*runs, strict=True):
            before = self._moments.get(tid, (first, last))
            self._moments[tid] = min(before[0], first), max(before[1], last)
        notable = concern_threads(calls)
        notable[1:] |= calls["body"][:-1] == int(Body.EXIT)
        notable[firsts] = True
        rows = np.flatnonzero(notable)
        self._changes.append(np.stack([calls[key].take(rows) for key in _Change._fields], axis=1))

    def replay(self, until: int) -> None:
        """Every call that begins before `until` has been added, if only by its first line."""
        changes = np.concatenate(self._changes)
        order = np.argsort(changes[:, 0], kind="stable")
        first, stop = changes[order, 0].searchsorted([self._until, until])
        self._changes, self._until = [changes[order[stop:]]], until
        for rows in np.array_split(order[first:stop], len(order) // _CHANGES_AT_ONCE + 1):
            for call in map(_Change._make, changes[rows].tolist()):
                self._apply(call)

    def describe(self, out: Sink, until: int) -> None:
        """Give the lives that began before a moment their tracks, names and processes."""
        keys = sorted(key for key, life in self._changed.items() if life.since < until)
        lives = {key: life for key in keys if (life := self._changed.pop(key)).name != life.described_name}
        leaders = [life.leader or key for key, life in lives.items()]
        threads = out.threads([Thread(pid, *key) for key, (pid, _) in zip(lives, leaders, strict=True)]).tolist()
        processes = out.threads([Thread(pid, None, serial) for pid, serial in leaders]).tolist()
        tracks = out.tracks([Track(thread) for thread in threads]).tolist()
        for life, thread, process, track in zip(lives.values(), threads, processes, tracks, strict=True):
            out.describe(thread, name=life.name, process=process)
            if not life.leader:
                out.describe(process, name=life.name)
            life.described_name, life.track = life.name, track

    def count_without_creator(self) -> int:
        return sum(not lives[0].has_creator for lives in self._lives.values())

    def tracks(self, tid: Array, moment: Array) -> Array:
        """For calls in order of thread."""
        tracks, starts = [], []
        firsts, lasts = run_edges(tid)
        for first, last, own in zip(firsts.tolist(), lasts.tolist(), tid.take(firsts).tolist(), strict=True):
            lives = self._lives[own]
            tracks += [life.track for life in lives]
            starts.append(first)
            if len(lives) > 1:
                rows = moment[first : last + 1].searchsorted([life.since for life in lives[1:]]).tolist()
                starts += [first + row for row in accumulate(rows, max)]
        return integers(tracks).repeat(run_lengths(integers(starts), len(tid)))

    def _begin(self, tid: int, moment: int) -> _Life:
        self._lives[tid].append(life := _Life(len(self._lives[tid]), moment))
        self._changed[tid, life.serial] = life
        return life

    def _current(self, tid: int, moment: int) -> _Life:
        """The life that has a line at a moment, and is about to change."""
        if not (lives := self._lives[tid]) or (life := lives[-1]).has_exit_line:
            return self._begin(tid, moment)
        self._changed[tid, life.serial] = life
        return life

    def _apply(self, call: _Change) -> None:
        life = self._current(call.tid, call.moment)
        life.name = self.names.get(call.label, life.name)
        if call.body == Body.EXIT:
            life.has_ended = life.has_exit_line = True
        elif call.effect == Action.LEAVE:
            life.has_ended = True
        elif call.result > 0 and call.effect == Action.SPAWN:
            self._spawn(call, life)
        elif call.result == 0 and call.value in self.names:
            if call.effect == Action.EXEC:
                life.has_ended = call.owner != call.tid
                self._exec(call, call.end_moment if life.has_ended else call.moment)
            elif call.effect == Effect.RENAME:
                life.name = self.names[call.value]

    def _spawn(self, call: _Change, creator: _Life) -> None:
        """A child's lines can come before its creator's (`-z`, or `-ff` with rough times), even all of them."""
        tid, leader = call.result, creator.leader or (call.tid, creator.serial)
        child = lives[-1] if (lives := self._lives[tid]) else None
        if not child or child.has_creator or (child.has_ended and self._moments[tid][1] > call.moment):
            child = self._begin(tid, call.moment)
        elif child.has_ended:
            self._taken_as_gone.add(tid)
        child.name, child.has_creator = child.name or creator.name, True
        self._changed[tid, child.serial] = child
        if call.flags & SAME_PROCESS:
            if child.described_name is not None:
                raise StartOver
            child.leader = leader

    def _exec(self, call: _Change, moment: int) -> None:
        """The `execve` is the first call of the new program."""
        old = life = self._current(call.owner, call.moment)
        name = self.names[call.value]
        if old.name != name and self._moments[call.owner][0] < moment:
            life = self._begin(call.owner, moment)
        life.name, life.has_creator, life.has_ended = name, old.has_creator, False
