"""A wait, who ended it, and the searches that the kinds of link share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ....core.model import Kind
from ....index.reading.store import Events, Index
from ...surroundings import surroundings
from ..processes import birth_of
from ..system_calls import plain
from ..threads import Event, listed, threads_of

TIMER = "a timer"
TRACER = "strace, on behalf of another"
SURE_NS = 100_000_000
"""How long after its release a thread may take to be seen going on, on a loaded machine."""
INFERRED_NS = 5_000_000
RECENT_CALLS = 48
_CANDIDATES = 64


class Wait(NamedTuple):
    thread: int
    start: int
    end: int
    call: Event | None = None
    """The system call, or else the span, that it was in."""
    state: Event | None = None


class Link(NamedTuple):
    thread: int | None
    """None if it was no thread: an interrupt, or a timeout."""
    time: int
    how: str
    advice: str = ""
    """For an inferred link, what to record to be sure."""


def told_link(index: Index, thread: int, start: int, end: int, is_runnable: bool = False) -> Link | None:
    """In a cut, what the whole trace said of a wait at its end, if that takes most of this time."""
    for each in surroundings(index).endings:
        is_most = (min(end, each.end_ns) - max(start, each.start_ns)) * 2 > end - start
        if is_most and each.is_runnable == is_runnable and each.waiter in threads_of(index).programs(thread):
            return Link(each.by, each.time_ns, each.how, each.advice)
    return None


def recent_calls(index: Index, wait: Event, within: int, names: Iterable[str] | None = None) -> list[Event]:
    """What other threads began in the last moments of a wait, the latest first."""
    threads, since = threads_of(index), max(wait.end - within, wait.start)
    rows = threads.live_rows(Kind.SPAN, since, wait.end)
    spans: Events = threads.before(rows[threads.of_row[rows] != wait.thread], wait.end + 1, RECENT_CALLS, since)
    if names is not None:
        ids, wanted = np.unique(spans["name"]), set(names)
        spans = spans.where(np.isin(spans["name"], ids[[plain(name) in wanted for name in index.strings(ids)]]))
    return listed(index.events(spans["id"][: _CANDIDATES if names else None]))


def just_ended(index: Index, wait: Event) -> list[Event]:
    """The last moments of other threads."""
    threads, since = threads_of(index), wait.end - min(2 * INFERRED_NS, (wait.end - wait.start) // 4)
    near = np.flatnonzero((threads.died >= since) & (threads.died <= wait.end + INFERRED_NS // 5)).tolist()
    ended = [t for t in near if t != wait.thread and threads.life(t)[1] == threads.died[t] < index.header.end_ns]
    return [Event(-1, t, time := min(int(threads.died[t]), wait.end), time, "", "") for t in ended]


def in_one_process(index: Index, one: Event, other: Event) -> bool:
    """Whether they may be in one process. A thread that ran before its recorder came stands as a process of its own."""
    first, second = (index.catalog.threads[event.thread] for event in (one, other))
    if first.pid == second.pid or (first.pid, second.pid) != (first.tid, second.tid):
        return first.pid == second.pid
    return not any(birth_of(index, event.thread) for event in (one, other))


def only_thread(events: Iterable[Event], how: str, advice: str) -> Link | None:
    found = list(events)
    return Link(found[0].thread, found[0].start, how, advice) if len({each.thread for each in found}) == 1 else None
