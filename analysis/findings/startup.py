"""A start-up has no typical instance, so its wall time is split by what it went on."""

import re
from collections import Counter
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from ...index.reading.store import Index
from ..explain import system_calls as calls
from ..explain.chain import behind
from ..explain.links import link_of
from ..explain.links.link import Wait
from ..explain.path import first_thread, long_waits
from ..explain.processes import command_line
from ..explain.stretch import Stretch
from ..explain.system_calls import kind_of, plain
from ..timeline.waits import are_waits, logs_every_call
from .suspect import Loop, Run

USES = ("loading libraries", "file access", "waiting for children", "IPC", "sleeping", "waiting for a CPU", "CPU")
_LIBRARIES, _FILES, _CHILDREN, _IPC, _SLEEPING, _RUNNABLE, _CPU = range(len(USES))
_LIBRARY = re.compile(r".*(?:\.so(?:\.[\d.]+)?|/ld\.so\.\w+|/glibc-hwcaps/.*|/ld-musl[\w.-]+)")
_MAPS = ("mmap", "mmap2", "mprotect", "munmap")
_WAITS_FOLLOWED = 64
_SHORTEST_WAIT = 0.005


class StartUp(NamedTuple):
    thread: int
    start_ns: int
    end_ns: int
    own_ns: list[int]
    """The first thread's time, by `USES`."""
    path_ns: list[int]
    """The same, with each long wait replaced by that time on the thread that ended it."""


def start_up(run: Run, loops: list[Loop]) -> StartUp | None:
    """From the exec of the first thread up to a steady loop, or else to its end. It takes system calls."""
    index = run.index
    thread = first_thread(index, run.start, run.end, run.has_thread)
    if thread is None or not len((whole := Stretch(index, thread, run.start, run.end)).rows.calls):
        return None
    knows_all_waits = len(whole.rows.states) or logs_every_call(index)
    if not (knows_all_waits and any(command_line(index, program) for program in whole.threads.programs(thread))):
        return None
    born, died = whole.threads.life(thread)
    steady = (loop.start for loop in loops if (loop.end - loop.start) * 2 >= run.duration)
    start, end = max(born, run.start), min(died, run.end, *steady)
    if start >= end:
        return None
    first = Stretch(index, thread, start, end)
    own = _split(first)
    return StartUp(thread, start, end, [own[use] for use in range(len(USES))], _along_the_path(first, own))


def _along_the_path(first: Stretch, own: Counter[int]) -> list[int]:
    """The longest waits are followed first, wherever on the path they are."""
    index, total, order = first.index, Counter(own), count()
    waiting: list[tuple[int, int, Stretch, Wait]] = []

    def look_into(stretch: Stretch) -> None:
        for wait in long_waits(stretch, max(int(first.duration * _SHORTEST_WAIT), 1)):
            heappush(waiting, (max(wait.start, stretch.start) - min(wait.end, stretch.end), next(order), stretch, wait))

    look_into(first)
    for _ in range(_WAITS_FOLLOWED):
        if not waiting:
            break
        *_, stretch, wait = heappop(waiting)
        if (link := link_of(index, wait)) and (peer := behind(stretch, wait, link)):
            total.subtract(_split(Stretch(index, stretch.thread, peer.start, peer.end)))
            total.update(_split(peer))
            look_into(peer)
    found = [max(total[use], 0) for use in range(len(USES))]
    found[_CPU] += first.duration - sum(found)
    return found


def _split(stretch: Stretch) -> Counter[int]:
    """It adds up to the duration. What lies between two calls of the loader is the loader's."""
    index, found = stretch.index, Counter[int]()
    for spans, weight in stretch.events(stretch.rows.calls):
        if not len(spans := spans.where(stretch.threads.are_calls(spans))):
            continue
        _, firsts, places = np.unique(spans["detail"] << 32 | spans["name"], return_index=True, return_inverse=True)
        texts = (index.strings(spans[key][firsts]) for key in ("name", "detail"))
        uses = np.array(list(map(_use, *texts)))[places]
        is_unnamed = np.array([not kind_of(file) for file in index.strings(spans["detail"][firsts])])[places]
        uses[is_unnamed & (uses == _FILES) & are_waits(spans)] = _IPC  # inherited, and it blocked: a pipe, as a rule
        amounts, goes_on = stretch.inside(spans), np.diff(spans["id"]) == 1
        is_loading = np.flatnonzero((uses[:-1] == _LIBRARIES) & (uses[1:] == _LIBRARIES) & goes_on)
        amounts[is_loading] += (spans["start"][is_loading + 1] - spans["end"][is_loading]).clip(0)
        found.update({use: int(time * weight) for use, time in enumerate(np.bincount(uses, amounts).tolist())})
    found[_CPU] = 0
    left = stretch.duration - found.total()
    for (state, call), share in stretch.states.items():
        use = {"runnable": _RUNNABLE, "sleeping": _SLEEPING, "blocked": _FILES}.get(state)
        if use is not None and not call:  # outside calls, a thread blocks on page faults
            found[use] += (amount := min(int(share.amount), max(left, 0)))
            left -= amount
    found[_CPU] = left
    return found


def _use(name: str, file: str) -> int:
    name, kind = plain(name), kind_of(file)
    if name in calls.EXECS or _LIBRARY.fullmatch(file):
        return _LIBRARIES
    if name in calls.CHILD_WAITS | calls.SIGNAL_WAITS | {"vfork"}:
        return _CHILDREN
    if name in calls.SLEEPS or kind == "timerfd":
        return _SLEEPING
    if name in calls.POLLS or name.startswith(("futex", "sem", "msg", "mq_")) or kind not in ("file", ""):
        return _IPC
    is_on_files = name in calls.READS | calls.WRITES | calls.OPENS or name.endswith(("sync", "stat", "statat"))
    return _FILES if name not in _MAPS and (kind == "file" or is_on_files) else _CPU


def as_dict(index: Index, found: StartUp) -> dict[str, object]:
    thread = index.catalog.threads[found.thread]
    parts = zip(USES, found.own_ns, found.path_ns, strict=True)
    return {
        "pid": thread.pid,
        "tid": thread.tid,
        "start_ns": found.start_ns,
        "duration_ns": found.end_ns - found.start_ns,
        "parts": [{"name": name, "own_ns": own, "path_ns": path} for name, own, path in parts],
    }
