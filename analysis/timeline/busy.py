"""When a thread is working, and not waiting. This is the one definition of *busy*.

A thread is busy while the scheduler runs it. Without scheduler events, it is busy for its spans' CPU time; without
that, for its samples' CPU time, or an interval for each that is not idle; and without those, inside its spans, less
waits and lifetime wrappers. A log of all its system calls has every wait, so there it is busy between the spans too.

    [main.....................................]   a lifetime wrapper: 0
      [frame.......]   [poll..]  [frame.......]   the outermost others: their duration
        [read]                      [futex]       a wait, at any depth: minus its self time

So each event has an amount of *work*, spread evenly over its duration, and a thread's load is the sum.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

import numpy as np

from ...core.arrays import first_of_greatest, groups, ranges, unique
from ...core.model import MAX_TIME_NS, Array, Kind, Role
from ...index.layout import row_key
from ...index.reading.search import page_events, page_ordinals, pages_between, row_ordinals, search_rows
from ...index.reading.store import Events, Index, kept_on_index
from .cells import Window, spread
from .coverage import Estimate, Work, coverage_of
from .sums import cpu_of, sums_of, waiting_of, working_of
from .waits import logs_every_call, made_up_threads

LIFETIME_SHARE = 0.9
_MAX_WRAPPERS = 64
_MAY_STOP_NS = 20_000
"""A shorter span leaves no time to be switched out and in again."""
_READ_EVENTS = (1 << 15, 1 << 18)
"""At most, for the load of one line and of a screenful. Errors even out among the many threads of one line."""
_MEASURED_PAGES = 16
_PAGES_AT_ONCE = 2048
_ROWS_AT_ONCE = 2048


class Basis(IntEnum):
    """What a thread's busy time is taken from. The greatest that it has wins."""

    NONE = 0
    SPANS = 1
    CALLS = 2
    SAMPLES = 3
    CPU = 4
    STATES = 5


_KINDS = {Basis.SAMPLES: Kind.SAMPLE, Basis.STATES: Kind.ACTIVITY}


class Busy:
    def __init__(self, index: Index) -> None:
        self.index, rows, sums = index, index.rows, sums_of(index)
        self._row_of_page = np.repeat(np.arange(len(rows)), np.diff(rows.pages))
        self.row_threads = index.track_threads[rows.track]
        roles = index.track_roles[rows.track]
        nested = (roles == Role.THREAD) & (rows.kind == Kind.SPAN) & (rows.lane == 0)
        sampled = (rows.kind == Kind.SAMPLE) & (not index.header.is_untimed)
        most = np.lexsort((rows.count * sampled, sampled & (self._by_row(sums.working) > 0)))  # those at work are last
        self.sample_ns = sample_interval(index, int(most[-1])) if sampled.any() else 0

        # An event is outermost if it lies between its row's `_low` and `_high`: at depth 0, or in a wrapper.
        self._low = np.where(rows.depth == 0, -MAX_TIME_NS, MAX_TIME_NS)
        self._high = -self._low
        self.wrapper = np.full(len(rows), -1)
        """For each row, the id of the span on it that lasts as long as its thread, or -1."""
        self._find_wrappers(np.flatnonzero(nested & (rows.depth == 0)))

        offered = np.where(nested, Basis.SPANS, np.where(sampled & (self.sample_ns > 0), Basis.SAMPLES, Basis.NONE))
        self._lives = self._lives_in_calls(np.flatnonzero(nested & (rows.busy > 0)))
        offered[nested & (self._lives[1] > self._lives[0])[rows.track]] = Basis.CALLS
        self._has_cpu = np.zeros(len(index.track_threads), bool)
        self._has_cpu[rows.track[nested & (self._by_row(sums.cpu) > 0)]] = True
        offered[nested & self._has_cpu[rows.track]] = Basis.CPU
        offered[(roles == Role.STATE) & (rows.kind == Kind.ACTIVITY)] = Basis.STATES
        self.basis = np.zeros(len(index.catalog.threads), np.int64)
        """For each thread."""
        np.maximum.at(self.basis, self.row_threads, offered)
        is_idle = np.array([thread.is_idle for thread in index.catalog.threads], bool) | made_up_threads(index)
        self._row_basis = np.where((offered == self.basis[self.row_threads]) & ~is_idle[self.row_threads], offered, 0)
        self._page_work = self._work_of_pages()
        self.waiting_shares = self._by_row(sums.waiting) / np.maximum(rows.busy, 1) * (rows.kind == Kind.SPAN)
        """For each row, how much of its spans' time is waiting."""

        # Tracks of one thread cover the same time, so only its busiest counts.
        by_track = np.bincount(rows.track, self._by_row(self._page_work), len(index.track_threads)).astype(np.int64)
        self._lives *= self.basis[index.track_threads] == Basis.CALLS
        by_track += self._lives[1] - self._lives[0]
        order = np.lexsort((by_track, np.isin(np.arange(len(by_track)), rows.track[self._row_basis > 0])))
        self.track = np.zeros_like(self.basis)
        """For each thread, the track that its work is on."""
        self.track[index.track_threads[order]] = order
        self._row_basis[rows.track != self.track[self.row_threads]] = Basis.NONE
        self._page_work[self._row_basis[self._row_of_page] == Basis.NONE] = 0
        self.total = np.where(self.basis > 0, by_track[self.track], 0) if len(by_track) else self.basis
        """For each thread, its busy time in the whole trace."""
        self._working_rows = np.flatnonzero(self._by_row(np.abs(self._page_work)))
        self._estimate = None
        if coverage := coverage_of(index):
            self._estimate = Estimate(coverage, self.track, self._all_work(), self.basis == Basis.CALLS)
            self.total = self._estimate.total.clip(max=index.header.end_ns - index.header.start_ns)

    def _by_row(self, of_pages: Array) -> Array:
        return np.add.reduceat(of_pages, self.index.rows.pages[:-1]) if len(of_pages) else of_pages

    def _lives_in_calls(self, rows: Array) -> Array:
        """For each track that has all the system calls of its thread, when its spans start and end; else 0 and 0."""
        index, table = self.index, self.index.rows
        lives = np.zeros((2, len(index.track_threads)), np.int64)
        if len(rows) and logs_every_call(index):
            first = index.events(index.pages["event"][table.pages[rows]])
            is_call = np.isin(first["category"], index.ids_of("syscall")) & (first["duration"] > 0)  # it takes -T
            rows = rows[np.isin(table.track[rows], table.track[rows[is_call]]) & (table.depth[rows] == 0)]
            lives[0, table.track[rows]] = index.pages["start"][table.pages[rows]]
            lives[1, table.track[rows]] = index.pages["reach"][table.pages[rows + 1] - 1]
        return lives

    def _find_wrappers(self, rows: Array) -> None:
        """From these outermost rows down, for as long as each has a span that nearly fills its track."""
        index, table, pages = self.index, self.index.rows, self.index.pages
        if not len(rows):
            return
        peaks = np.maximum.reduceat(pages["peak"], table.pages[:-1])
        peak_pages = first_of_greatest(pages["peak"], table.pages[:-1], peaks)
        least = (pages["reach"][table.pages[rows + 1] - 1] - pages["start"][table.pages[rows]]) * LIFETIME_SHARE
        # A span with nothing in it is work, unless it only marks the whole recording of other threads.
        may_be_empty = (least >= (index.header.end_ns - index.header.start_ns) * LIFETIME_SHARE**2) & (len(rows) > 1)
        for depth in range(_MAX_WRAPPERS):
            is_long = (rows >= 0) & (peaks[rows] >= np.maximum(least, 1))
            rows, least, may_be_empty = rows[is_long], least[is_long], may_be_empty[is_long]
            if not len(rows):
                return
            counts = pages["count"][peak_pages[rows]].astype(np.int64)
            ids = page_events(index, peak_pages[rows])
            spans = index.events(
                ids[first_of_greatest(index.gather("duration", ids), counts.cumsum() - counts, peaks[rows])]
            )
            wraps = (spans["inner"] > 0) | (may_be_empty & (depth == 0))
            self.wrapper[rows[wraps]] = spans["id"][wraps]
            rows = np.where(wraps, table.find(row_key(spans["track"], Kind.SPAN, 0, depth + 1)), -1)
            self._low[rows[rows >= 0]], self._high[rows[rows >= 0]] = spans["start"][rows >= 0], spans["end"][rows >= 0]

    def _work_of_pages(self) -> Array:
        """As `work_of` adds up. Pages that hold a wrapper, or lie across the end of one, have to be read."""
        pages, sums, row = self.index.pages, sums_of(self.index), self._row_of_page
        basis, low, high = self._row_basis[row], self._low[row], self._high[row]
        is_outermost = (pages["start"] >= low) & (pages["reach"] <= high)
        work = _work(basis, is_outermost, pages["busy"], sums.cpu, sums.waiting, sums.working * self.sample_ns)
        holds_wrapper = (self.wrapper[row] >= pages["event"]) & (self.wrapper[row] < pages["event"] + pages["count"])
        lies_across = ~is_outermost & (pages["reach"] > low) & (pages["start"] < high)
        if len(mixed := np.flatnonzero((holds_wrapper | lies_across) & (basis > 0))):
            counts = pages["count"][mixed].astype(np.int64)
            events = self.index.events(page_events(self.index, mixed))
            work[mixed] = np.add.reduceat(self.work_of(events, row[mixed].repeat(counts)), counts.cumsum() - counts)
        return work

    def work_of(self, events: Events, rows: Array) -> Array:
        """What each event adds to its thread's busy time, given its row."""
        basis, work = self._row_basis[rows], np.zeros(len(rows), np.int64)
        for each in map(Basis, (np.flatnonzero(np.bincount(basis)[1:]) + 1).tolist()):
            own, own_rows, kind = events.where(chosen := basis == each), rows[chosen], _KINDS.get(each, Kind.SPAN)
            is_outermost = (own["start"] >= self._low[own_rows]) & (own["end"] <= self._high[own_rows])
            cpu = cpu_of(own, kind) if each in (Basis.CPU, Basis.SAMPLES) else 0
            waiting = 0 if each in (Basis.CPU, Basis.SAMPLES) else waiting_of(own, kind)
            sampled = working_of(own) * self.sample_ns if each is Basis.SAMPLES else 0
            amounts = _work(each, is_outermost, own["duration"], cpu, waiting, sampled)
            if each is not Basis.CALLS and (is_wrapper := own["id"] == self.wrapper[own_rows]).any():
                amounts[is_wrapper] = own.where(is_wrapper)["self_cpu"].clip(0) if each is Basis.CPU else 0
            work[chosen] = amounts
        return work

    def _all_work(self) -> Iterator[Work]:
        pages = np.flatnonzero(self._page_work)
        for some in np.split(pages, range(_PAGES_AT_ONCE, len(pages), _PAGES_AT_ONCE)) if len(pages) else ():
            events = self.index.events(page_events(self.index, some))
            rows = self._row_of_page[some].repeat(self.index.pages["count"][some])
            lasts = np.where(self._row_basis[rows] == Basis.SAMPLES, self.sample_ns, 0)
            yield self.row_threads[rows], events["start"], events["end"] + lasts, self.work_of(events, rows)
        if len(living := np.flatnonzero(self.basis == Basis.CALLS)):
            born, died = self._lives[:, self.track[living]]
            yield living, born, died, died - born

    def load(self, lines: Array, window: Window, size: int, exact: bool = False) -> Array:
        """The busy time of `size` lines in each cell. `lines` has the line of each thread, or -1.

        Unless `exact`, a page narrower than a cell is spread evenly over its time, and so are all but the widest.
        """
        index, directory, rows = self.index, self.index.pages, self._working_rows
        rows = rows[lines[self.row_threads[rows]] >= 0]
        pages, _ = pages_between(index, rows, window.start_ns - self.sample_ns, window.end_ns - 1)
        pages = pages[self._page_work[pages] != 0]
        row, start = self._row_of_page[pages], directory["start"][pages]
        lasts = np.where(self._row_basis[row] == Basis.SAMPLES, self.sample_ns, 0)
        end = directory["reach"][pages] + lasts
        opened = (start - window.start_ns) // window.step_ns != (end - 1 - window.start_ns) // window.step_ns
        if not exact:
            opened &= end - start >= window.step_ns
            if directory["count"][pages[opened]].sum() > (most := min(_READ_EVENTS[0] * size, _READ_EVENTS[1])):
                widest = np.flatnonzero(opened)[np.argsort((start - end)[opened])]
                opened[widest[directory["count"][pages[widest]].cumsum() > most]] = False
        counts = directory["count"][pages[opened]].astype(np.int64)
        events, event_rows = index.events(ranges(directory["event"][pages[opened]], counts)), row[opened].repeat(counts)
        living = np.flatnonzero((self.basis == Basis.CALLS) & (lines >= 0))
        born, died = self._lives[:, self.track[living]]
        line = lines[np.append(self.row_threads[np.append(row[~opened], event_rows)], living)]
        start = np.concatenate([start[~opened], events["start"], born])
        end = np.concatenate([end[~opened], events["end"] + lasts[opened].repeat(counts), died])
        work = np.concatenate([self._page_work[pages[~opened]], self.work_of(events, event_rows), died - born])
        which, cell, inside = spread(line, start, end, window)
        shares = inside / np.maximum(end - start, 1).take(which)
        load = np.bincount(cell, work.take(which) * shares, size * window.cells).reshape(size, window.cells).clip(0)
        return self._estimate.load(lines, window, load) if self._estimate else load

    def knows_only_spans(self, row: int) -> bool:
        """Whether a row's thread counts as busy by these very spans, for want of anything better."""
        return self._row_basis[row] in (Basis.SPANS, Basis.CALLS)

    def works_between_spans(self, rows: Array, time_ns: int) -> Array:
        """For each row, whether its thread is busy at that time unless it is in a wait."""
        born, died = self._lives[:, self.index.rows.track[rows]]
        found: Array = (self._row_basis[rows] == Basis.CALLS) & (born <= time_ns) & (time_ns < died)
        return found

    def between(self, start_ns: int, end_ns: int, wanted: Array | None = None) -> Array:
        """Each thread's busy time. If only some are `wanted`, the others may have 0."""
        if start_ns <= self.index.header.start_ns and end_ns >= self.index.header.end_ns:
            return self.total
        window, count = Window(start_ns, max(end_ns - start_ns, 1), 1), len(self.total)
        # Each row has a page to be read at either end, so thousands of threads are taken in turns.
        turns = np.cumsum(np.bincount(self.row_threads[self._working_rows], minlength=count)) // _ROWS_AT_ONCE
        busy, threads = np.zeros(count), np.arange(count) if wanted is None else unique(wanted)
        for _, rows in groups(turns[threads]):
            lines = np.full(count, -1)
            lines[threads[rows]] = np.arange(len(rows))
            busy[threads[rows]] = self.load(lines, window, len(rows), exact=True)[:, 0]
        return np.rint(busy).astype(np.int64)

    def own_work(self, spans: Events) -> Array:
        """The busy part of each span's self time: its CPU time, or else none of a wait or a wrapper.

        An async span has none. Nor has one without CPU time among spans that have it: that is in its parent's.
        Under the scheduler, self time is busy in the proportion that the thread ran during the whole span.
        """
        ids, tracks = spans["id"], spans["track"]
        near = self.wrapper[(self.wrapper >= ids.min()) & (self.wrapper <= ids.max())] if len(ids) else ids
        own = np.where(np.isin(ids, near) | self._has_cpu[tracks], 0, spans["self"] - waiting_of(spans, Kind.SPAN))
        if len(self._state_rows):
            rows = self._state_rows[spans["thread"]]
            long = np.flatnonzero((rows >= 0) & (own > 0) & (spans["duration"] >= _MAY_STOP_NS))
            stopped = np.diff(
                [self._stopped_before(rows[long], spans[edge][long]) for edge in ("start", "end")], axis=0
            )
            own[long] -= np.rint(stopped[0] * (own[long] / spans["duration"][long])).astype(np.int64)
        own = np.where(spans["cpu"] < 0, own, spans["self_cpu"])
        return np.where(self.is_passive[tracks], 0, own)

    @cached_property
    def is_passive(self) -> Array:
        """For each track, whether its spans are no work: they are async, or on a made-up thread."""
        found: Array = (self.index.track_roles == Role.ASYNC) | made_up_threads(self.index)[self.index.track_threads]
        return found

    @cached_property
    def _state_rows(self) -> Array:
        """For each thread, that of its states or -1; empty if none has any."""
        has_states = self.basis == Basis.STATES
        rows = np.where(has_states, self.index.rows.find(row_key(self.track, Kind.ACTIVITY)), -1)
        return rows if has_states.any() else rows[:0]

    @cached_property
    def _stopped_before_pages(self) -> Array:
        waiting = sums_of(self.index).waiting
        found: Array = np.cumsum(waiting) - waiting
        return found

    def _stopped_before(self, rows: Array, times: Array) -> Array:
        """A running sum of the time in states other than running. Only differences on one row mean anything."""
        index, firsts = self.index, page_ordinals(self.index)
        last = np.maximum(search_rows(index, rows, times, "right") - 1, row_ordinals(index, rows)[0])
        pages, page = np.unique(firsts.searchsorted(last, "right") - 1, return_inverse=True)
        states, counts = index.events(page_events(index, pages)), index.pages["count"][pages].astype(np.int64)
        # `at` is the place among `states` of each time's last state, and `head` that of the first on its page.
        head = (counts.cumsum() - counts)[page]
        at, stopped = head + last - firsts[pages][page], waiting_of(states, Kind.ACTIVITY)
        before = stopped.cumsum() - stopped
        into_last = (times - states["start"][at]).clip(0, stopped[at])
        found: Array = self._stopped_before_pages[pages][page] + before[at] - before[head] + into_last
        return found


def _work(
    basis: Array | Basis,
    is_outermost: Array,
    duration: Array,
    cpu: Array | int,
    waiting: Array | int,
    sampled: Array | int,
) -> Array:
    """Of events or of pages. Among system calls, it is what they take from their thread's life."""
    is_outermost = is_outermost & (basis != Basis.CALLS)
    timed = np.where(basis == Basis.CPU, cpu * is_outermost, duration * is_outermost - waiting)
    work: Array = np.where(basis == Basis.SAMPLES, cpu + sampled, timed) * (basis != Basis.NONE)
    return work


@kept_on_index(1)
def busy_of(index: Index) -> Busy:
    return Busy(index)


@kept_on_index(4096)
def sample_interval(index: Index, row: int) -> int:
    """The usual time from one sample of a row to the next."""
    first, stop = index.rows.pages[row : row + 2]
    pages = np.arange(first, stop, -(-(stop - first) // _MEASURED_PAGES))
    gaps = np.sort(np.diff(index.gather("start", page_events(index, pages))))
    gaps = gaps[gaps > 0]
    return int(gaps[len(gaps) // 3]) if len(gaps) else 0
