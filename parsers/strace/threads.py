"""Which thread a line belongs to, and each thread's process and name."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arrays import Columns
from ..contract import Sink
from ..descriptor_calls import Action
from ..model import Array, Thread, Track
from .syntax import Body
from .syscalls import SAME_PROCESS, Effect


class Survivors:
    """Writing to a terminal, strace leaves out `[pid N]` whenever only one thread is alive. This tells which."""

    def __init__(self, first_tid: int) -> None:
        self._alive = {first_tid: True}
        """False once a thread has called `exit`, which with `-qq` is the last that is heard of it."""
        self._gone: set[int] = set()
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
                self._gone.add(who)
            elif kind == Body.SUPERSEDED:
                self._alive.pop(old_tid, None)
                self._alive[who] = True
            elif does == Action.LEAVE:
                self._alive[who] = False
            else:
                self._alive.setdefault(who, True)
                if does == Action.SPAWN and result > 0 and result not in self._gone:
                    self._alive.setdefault(result, True)
        lines["tid"] = np.where(missing, np.array(chosen, tid.dtype)[np.cumsum(choose)], tid)


class Milestone(NamedTuple):
    """A thread is created, or takes a name."""

    moment: int
    tid: int
    name: str = ""
    creator: int | None = None
    flags: int = 0


def milestones(calls: Columns, names: dict[int, str]) -> list[Milestone]:
    rows = np.flatnonzero(np.isin(calls["effect"], (Action.SPAWN, Action.EXEC, Effect.RENAME)))
    found = []
    columns = (calls[name][rows].tolist() for name in ("moment", "tid", "owner", "effect", "result", "value", "flags"))
    for moment, tid, owner, effect, result, value, flags in zip(*columns, strict=True):
        if effect == Action.SPAWN and result > 0:
            found.append(Milestone(moment, result, creator=tid, flags=flags))
        elif effect != Action.SPAWN and result == 0 and value in names:
            found += [Milestone(moment, each, names[value]) for each in {tid, owner}]
    return found


def make_tracks(tids: list[int], history: Iterable[Milestone], out: Sink) -> Array:
    """The track of each thread, which is named and placed in its process."""
    pids: dict[int, int] = {}
    names: dict[int, str] = {}
    for _, tid, name, creator, flags in sorted(history, key=lambda milestone: milestone.moment):
        if creator is None:
            names[tid] = name
        else:
            names[tid] = names.get(creator, "")
            pids[tid] = pids.get(creator, creator) if flags & SAME_PROCESS else tid
    threads = [Thread(pids.get(tid, tid), tid) for tid in tids]
    processes = [Thread(pid) for pid in dict.fromkeys(thread.pid for thread in threads)]
    ids = out.threads(threads + processes).tolist()
    for id, (pid, own_id, _) in zip(ids, threads + processes, strict=True):
        if name := names.get(int(own_id or pid or 0), ""):
            out.describe(id, name=name)
    return out.tracks([Track(id) for id in ids[: len(threads)]])
