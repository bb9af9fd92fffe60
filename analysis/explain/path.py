"""The thread that a run began with, and the waits that it went through."""

from collections.abc import Iterator

import numpy as np

from ...core.model import Array
from ...index.reading.store import Index
from ..timeline.landmarks import glimpsed, is_filtered
from ..timeline.waits import are_waits
from .hops import wait_at
from .links.link import Wait
from .processes import first_to_launch, process_tree
from .stretch import Stretch
from .threads import threads_of

_MOST_WAITS = 48


def first_thread(index: Index, start: int, end: int, allowed: Array) -> int | None:
    """The first that starts a program and lasts; or the main thread of a lone process. A whole system has none."""
    threads, catalog = threads_of(index), index.catalog.threads

    def lasts(thread: int) -> bool:
        born, died = threads.life(thread)
        return bool(allowed[thread]) and (min(died, end) - max(born, start)) * 2 >= end - start

    present = [t for t in np.flatnonzero(allowed & (threads.born <= threads.died)).tolist() if catalog[t].tid]
    if len({catalog[t].pid for t in present}) == 1:
        return min(
            filter(lasts, present), key=lambda t: (catalog[t].tid != catalog[t].pid, threads.born[t]), default=None
        )
    early = index.header.start_ns + (index.header.end_ns - index.header.start_ns) // 10
    if launches := first_to_launch(index):
        return next((event.thread for event in launches if event.start <= early and lasts(event.thread)), None)
    # Switches of one command and its children: it is the eldest, and no CPU is ever seen idle.
    order = sorted(present, key=threads.born.item)
    if not order or not len(threads.rows(first := order[0]).states) or any(each.is_idle for each in catalog):
        return None
    tids = [tid for t in order if isinstance(tid := catalog[t].tid, int)]
    is_eldest = catalog[first].tid == min(tids, default=None)
    return first if is_eldest and lasts(first) else None


def strangers(index: Index) -> Array:
    """The threads that a filtered kernel trace only glimpsed. With no spans to tell, all but the launched program's."""
    found, catalog = glimpsed(index), index.catalog.threads
    if found.any() or not is_filtered(index):
        return found
    first = first_thread(index, index.header.start_ns, index.header.end_ns, ~found)
    if first is None:
        return found
    family = {catalog[process.thread].pid for process in process_tree(index, first, None)[0]}
    return np.array([thread.pid not in family for thread in catalog])


def long_waits(stretch: Stretch, least: int) -> Iterator[Wait]:
    """Calls, waiting spans and sleeps that take at least so long of it, the longest first. None overlaps another."""
    index, found = stretch.index, list[tuple[int, int]]()
    for spans, _ in stretch.events(stretch.rows.calls if len(stretch.rows.calls) else stretch.span_rows):
        spans = spans.where(stretch.inside(spans) >= least)
        is_wait = stretch.threads.are_calls(spans) | (are_waits(spans) & (spans["self"] * 2 >= spans["duration"]))
        found += zip(stretch.inside(spans)[is_wait].tolist(), spans["id"][is_wait].tolist(), strict=True)
    for states, _ in stretch.events(stretch.rows.states):
        states = states.where((stretch.inside(states) >= least) & np.isin(states["name"], stretch.threads.asleep))
        found += zip(stretch.inside(states).tolist(), states["id"].tolist(), strict=True)
    taken: list[Wait] = []
    for _, id in sorted(found, reverse=True)[: 2 * _MOST_WAITS]:
        event = index.events(id)
        middle = int(event["start"][0] + event["duration"][0] // 2)
        if len(taken) < _MOST_WAITS and not any(other.start <= middle < other.end for other in taken):
            taken.append(wait_at(stretch, id))
            yield taken[-1]
