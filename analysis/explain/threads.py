"""What explanations need to know of the threads: their rows, when they lived, and what they did around a moment."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges, unique
from ...core.model import MAX_TIME_NS, Array, Id, Kind, Role
from ...index.reading.search import busy_between, ids_at, page_events, row_ordinals, search_rows
from ...index.reading.store import Events, Index, kept_on_index
from ..sources import track_recorders
from ..surroundings import surroundings
from ..timeline.waits import are_waits

_KERNEL_THREAD = re.compile(r"(?:kworker|ksoftirqd|ktimers|irq|jbd2|migration|rcu\w*)/.*|rcu_\w+|kswapd\d+|mmcqd.*")
_THREADS_TRIED = 16


class Event(NamedTuple):
    id: int
    thread: int
    start: int
    end: int
    name: str
    detail: str


def listed(events: Events) -> list[Event]:
    numbers = (each.tolist() for each in (events["id"], events["thread"], events["start"], ends_of(events)))
    return list(map(Event, *numbers, events.index.strings(events["name"]), events.index.strings(events["detail"])))


def lacks_durations(index: Index) -> bool:
    return any(problem.kind == "no_durations" for problem in index.header.problems)


def ends_of(events: Events) -> Array:
    """In a log that does not say how long calls took, one that only waits is taken to last until the next."""
    index = events.index
    if not lacks_durations(index) or not len(events):
        return events["end"]
    ends, waits = events["end"].copy(), np.flatnonzero((events["duration"] == 0) & are_waits(events))
    rows = events["row"][waits]
    following = np.minimum(search_rows(index, rows, ends[waits], "right"), row_ordinals(index, rows)[1] - 1)
    ends[waits] = np.maximum(index.gather("start", ids_at(index, following)), ends[waits])
    return ends


def event_of(index: Index, id: int) -> Event:
    return listed(index.events(id))[0]


class ThreadRows(NamedTuple):
    """Rows of the index. An exec starts another thread in the catalog; here it does not."""

    spans: Array
    calls: Array
    """Those of `spans` that hold its system calls. If two sources recorded them, only one's."""
    states: Array
    instants: Array
    samples: Array
    flows: Array


class Threads:
    def __init__(self, index: Index) -> None:
        self.index, rows = index, index.rows
        self.of_row = index.track_threads[rows.track]
        self._roles = index.track_roles[rows.track]
        self._first, self._last = index.pages["start"][rows.pages[:-1]], index.pages["reach"][rows.pages[1:] - 1]
        self.born, self.died = (np.full(len(index.catalog.threads), edge) for edge in (MAX_TIME_NS, -MAX_TIME_NS))
        """For each thread, the start of its first event and the end of its last."""
        np.minimum.at(self.born, self.of_row, self._first)
        np.maximum.at(self.died, self.of_row, self._last)
        for thread, life in surroundings(index).lives.items():
            self.born[thread], self.died[thread] = life.born_ns, life.died_ns
        self._call_category = index.ids_of("syscall")
        self._rows: dict[int, ThreadRows] = {}

    @cached_property
    def _by_tid(self) -> dict[Id, list[int]]:
        found: dict[Id, list[int]] = {}
        for id, thread in enumerate(self.index.catalog.threads):
            found.setdefault(thread.tid, []).append(id)
        return found

    @cached_property
    def _by_thread(self) -> tuple[Array, Array]:
        order = np.argsort(self.of_row, kind="stable")
        return order, self.of_row[order]

    @cached_property
    def _recorders(self) -> Array:
        """For each track, a number for its source; in a cut, for the source that it came from."""
        recorders = track_recorders(self.index) or [(0, "")] * len(self.index.track_threads)
        numbers = {recorder: number for number, recorder in enumerate(sorted(set(recorders)))}
        return np.array([numbers[recorder] for recorder in recorders], np.int64)

    @cached_property
    def asleep(self) -> list[int]:
        """The names of the states in which a thread waits to be woken."""
        return [*self.index.ids_of("sleeping"), *self.index.ids_of("blocked")]

    @cached_property
    def runnable(self) -> list[int]:
        return self.index.ids_of("runnable")

    def programs(self, thread: int) -> list[int]:
        """The thread under each program that it ran."""
        catalog = self.index.catalog.threads
        own = catalog[thread]
        if own.is_idle or own.tid is None:
            return [thread]
        return [other for other in self._by_tid[own.tid] if catalog[other].pid == own.pid]

    def life(self, thread: int) -> tuple[int, int]:
        programs = self.programs(thread)
        return int(self.born[programs].min()), int(self.died[programs].max())

    def during(self, thread: int, start: int, end: int) -> int:
        """Of its programs, the one that it ran for most of this time."""
        return max(self.programs(thread), key=lambda each: min(self.died[each], end) - max(self.born[each], start))

    def with_tid(self, tid: int, time: int) -> int | None:
        """The last to have begun by then."""
        return max((t for t in self._by_tid.get(tid, ()) if self.born[t] <= time), key=self.born.item, default=None)

    def next_with_tid(self, tid: int, time: int) -> int | None:
        """The first that has not ended by then."""
        return min((t for t in self._by_tid.get(tid, ()) if self.died[t] >= time), key=self.born.item, default=None)

    def is_kernel(self, thread: int) -> bool:
        return bool(_KERNEL_THREAD.fullmatch(self.index.catalog.threads[thread].name))

    def are_calls(self, spans: Events) -> Array:
        return np.isin(spans["category"], self._call_category) if self.has_calls else np.zeros(len(spans), bool)

    @property
    def has_calls(self) -> bool:
        return bool(self._call_category)

    def rows(self, thread: int) -> ThreadRows:
        if thread not in self._rows:
            self._rows[thread] = self._find_rows(thread)
        return self._rows[thread]

    def _find_rows(self, thread: int) -> ThreadRows:
        index, table = self.index, self.index.rows
        order, ordered = self._by_thread
        first, stop = (ordered.searchsorted(self.programs(thread), side) for side in ("left", "right"))
        own = np.sort(order[ranges(first, stop - first)])
        kinds, roles = table.kind[own], self._roles[own]
        spans = own[(kinds == Kind.SPAN) & (roles == Role.THREAD)]
        calls = spans[:0]
        if self.has_calls:
            firsts = index.events(page_events(index, table.pages[spans]))
            calls = unique(firsts["row"][self.are_calls(firsts)])
        states = own[(kinds == Kind.ACTIVITY) & (roles == Role.STATE) & (table.depth[own] == 0)]
        others = (own[(kinds == kind) & (roles == Role.THREAD)] for kind in (Kind.INSTANT, Kind.SAMPLE, Kind.FLOW))
        found = ThreadRows(spans, self.of_one_source(calls), self.of_one_source(states), *others)
        is_made_up = not isinstance(index.catalog.threads[thread].tid, int) and len(spans)
        return (
            found._replace(samples=self._samples_inside(thread, spans))
            if is_made_up and not len(found.samples)
            else found
        )

    def _samples_inside(self, thread: int, spans: Array) -> Array:
        """Some marks name only their process. They are of the thread whose samples nearly all fall inside them."""
        index, table, catalog = self.index, self.index.rows, self.index.catalog.threads
        outermost = spans[table.depth[spans] == 0]
        sampled = [
            row
            for row in np.flatnonzero(table.kind == Kind.SAMPLE).tolist()
            if catalog[self.of_row[row]].pid == catalog[thread].pid
        ]
        shares = {}
        for row in sorted(sampled, key=table.count.item)[-_THREADS_TRIED:]:
            first, stop = search_rows(index, np.array([row, row]), np.array(self.life(thread)))
            times = index.gather("start", ids_at(index, np.arange(first, stop, (stop - first) // 256 + 1)))
            is_inside = (busy_between(index, np.full(len(times), each), times, times + 1) > 0 for each in outermost)
            shares[row] = np.logical_or.reduce(list(is_inside)).mean() if len(times) else 0
        fits = [row for row, share in shares.items() if share >= 0.7]
        return np.array(fits if len(fits) == 1 else [], np.int64)

    def of_one_source(self, rows: Array) -> Array:
        """Those of the source that has most events on them."""
        sources = self._recorders[self.index.rows.track[rows]]
        return rows[sources == np.bincount(sources, self.index.rows.count[rows]).argmax()] if len(rows) else rows

    def live_rows(self, kind: Kind, start: int, end: int, role: Role = Role.THREAD) -> Array:
        """The rows of all threads that have events around this time."""
        is_live = (self._first <= end) & (self._last >= start)
        return np.flatnonzero(is_live & (self.index.rows.kind == kind) & (self._roles == role))

    def before(self, rows: Array, time: int, count: int, since: int = -MAX_TIME_NS) -> Events:
        """On each row, the last few events that start before a time. The latest is first."""
        stop = search_rows(self.index, rows, time)
        first = np.maximum(stop - count, search_rows(self.index, rows, since))
        return self._in_order(first, stop, -1)

    def after(self, rows: Array, time: int, count: int) -> Events:
        """On each row, the first few that start at a time or later. The earliest is first."""
        first = search_rows(self.index, rows, time)
        return self._in_order(first, np.minimum(first + count, row_ordinals(self.index, rows)[1]), 1)

    def _in_order(self, first: Array, stop: Array, sign: int) -> Events:
        ids = ids_at(self.index, ranges(first, np.maximum(stop - first, 0)))
        return self.index.events(ids[np.argsort(self.index.gather("start", ids), kind="stable")][::sign])

    def calls_before(self, thread: int, time: int, count: int) -> list[Event]:
        if not self.has_calls:
            return []
        spans = self.before(self.rows(thread).calls, time, count)
        return listed(spans.where(self.are_calls(spans)))[:count]

    def calls_after(self, thread: int, time: int, count: int) -> list[Event]:
        spans = self.after(self.rows(thread).calls, time, count)
        return listed(spans.where(self.are_calls(spans)))[:count]


@kept_on_index(1)
def threads_of(index: Index) -> Threads:
    return Threads(index)
