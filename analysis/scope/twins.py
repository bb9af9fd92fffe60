"""Events that two sources both recorded: a span in JSON and in LTTng, a system call in strace and in ftrace.

Twins are on one thread at one time, and the name of the one that counts is the other's name or detail. Of two with one
name, that of the earlier source counts.
"""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from ...core.arrays import Columns, concatenate, distinct, take, unique
from ...core.columns import length, sort_table
from ...core.model import Array, Kind, Role
from ...core.progress import checkpoint
from ...index.reading.store import BlockEvents, Events, Index, lookup
from ..profiles.stored import stored

_LAG_NS = {Kind.SPAN: 2_000, Kind.INSTANT: 100_000, Kind.SAMPLE: 2_000}
"""How far apart twins can be on one clock. Spans need only overlap."""
_MAX_ERROR_NS = 10**6
_OVERHEAD_NS = 500_000
"""How much longer a recorder can make a short span."""
_MAX_STOP_NS = 10**7
"""How long strace can keep a thread from starting its call, on a busy machine."""


class Twins:
    def __init__(self, index: Index, recorders: list[tuple[int, str]]) -> None:
        """`recorders` is what `track_recorders` gives. Each counts as a source here."""
        self._index, rows = index, index.rows
        ranks = {recorder: rank for rank, recorder in enumerate(sorted(set(recorders)))}
        self._sources = np.array([ranks[recorder] for recorder in recorders], np.int64)
        self._threads = _threads_across_execs(index, self._sources)
        """For each track."""
        # For each kind, the tracks of those threads that have such events from several sources.
        self._shared: dict[Kind, Array] = {}
        for kind in _LAG_NS:
            tracks = unique(rows.track[(rows.kind == kind) & (index.track_roles[rows.track] == Role.THREAD)])
            threads = self._threads[tracks]
            counts = np.bincount(unique(threads << 32 | self._sources[tracks]) >> 32)
            if len(shared := tracks[counts[threads] > 1]):
                self._shared[kind] = np.isin(np.arange(len(index.track_roles)), shared)
        errors = [index.header.sources[source].alignment.error_ns or 0 for source, _ in ranks]
        self._errors = np.minimum(errors, _MAX_ERROR_NS)
        self._names, self._matched = lru_cache(self._find_names), lru_cache(16)(self._match_block)
        self._in_block = lru_cache(16)(self._stored_block)
        self.blocks: Array = np.zeros(0, np.int64)
        """Those with an event whose twin counts for it."""
        if self._shared:
            self.blocks = stored(index, "twins", self._find_blocks, [self._threads], kinds=list(self._shared))["blocks"]

    def of(self, events: Events) -> Array:
        """For each event, the id of a twin that counts for it, or -1."""
        found, ids = np.full(len(events), -1), events["id"]
        for block in self.blocks[np.isin(self.blocks, ids >> 32, kind="table")].tolist():
            rows = np.flatnonzero(ids >> 32 == block)
            found[rows] = self._in_block(block)[ids[rows] & 0xFFFFFFFF]
        return found

    def _stored_block(self, block: int) -> Array:
        def match() -> Columns:
            return {"ids": self._matched(block)}

        return stored(self._index, f"twins-{block}", match, [self._threads], kinds=list(self._shared))["ids"]

    def _find_blocks(self) -> Columns:
        blocks = [
            block for kind in self._shared for block in self._index.find_blocks([kind], tracks=self._shared[kind])
        ]
        return {"blocks": np.array([block for block in blocks if self._matched(block).max() >= 0], np.int64)}

    def _on_shared_threads(self, block: int) -> BlockEvents:
        checkpoint()
        events = BlockEvents(self._index, block)
        return events.where(lookup(self._shared[events.kind], events["track"]))

    def _find_names(self, kind: Kind) -> dict[int, Array]:
        """By source."""
        parts = defaultdict(list)
        for events in map(self._on_shared_threads, self._index.find_blocks([kind], tracks=self._shared[kind])):
            sources = lookup(self._sources, events["track"])
            for source in unique(sources).tolist():
                parts[source].append(unique(events["name"][sources == source]))
        return {source: unique(*names) for source, names in parts.items()}

    def _match_block(self, block: int) -> Array:
        index, events = self._index, self._on_shared_threads(block)
        found, own = np.full(index.blocks["count"][block], -1), lookup(self._sources, events["track"])
        for source, names in self._names(events.kind).items():
            by_name = (own > source) & np.isin(events["name"], names)
            by_detail = (own != source) & (events["detail"] != events["name"]) & (events["detail"] != 0)
            if not len(some := events.where(chosen := by_name | (by_detail & np.isin(events["detail"], names)))):
                continue
            ours = self._table(some, np.where(by_name[chosen], some["name"], some["detail"]))
            lag_ns = _LAG_NS[events.kind] + int(self._errors[source] + self._errors[own].max())
            tracks = (self._sources == source) & np.isin(self._threads, self._threads[unique(some["track"])])
            first, last = int(some["start"].min()) - _MAX_STOP_NS, int(some["end"].max()) + _MAX_STOP_NS
            for other in map(self._on_shared_threads, index.find_blocks([events.kind], first, last, tracks)):
                if len(other := other.where(lookup(tracks, other["track"]))):
                    repeats, twins = _pairs(ours, self._table(other, other["name"]), lag_ns)
                    found[repeats & 0xFFFFFFFF] = twins
        return found

    def _table(self, events: Events, label: Array) -> Columns:
        """A program's span `read` is no twin of the system call in it, so they differ in `series`."""
        is_call = np.isin(events["category"], self._index.ids_of("syscall"))
        series = (lookup(self._threads, events["track"]) << 32 | label) << 1 | is_call
        return {"series": series, **{name: events[name] for name in ("id", "start", "end", "unfinished", "track")}}


def _threads_across_execs(index: Index, sources: Array) -> Array:
    """For each track, a number that is the same for all the programs that its thread ran.

    strace has an `execve` under the new program, and ftrace under the old. A source that saw both ties them.
    """
    if not index.ids_of("syscall"):
        return index.track_threads
    catalog, firsts = index.catalog.threads, dict[tuple[object, ...], int]()
    numbers = np.arange(len(catalog))
    for thread, source in zip(index.track_threads.tolist(), sources.tolist(), strict=True):
        first = firsts.setdefault((source, catalog[thread].pid, catalog[thread].tid), thread)
        if numbers[first] != numbers[thread]:
            numbers[numbers == numbers[thread]] = numbers[first]
    return numbers.take(index.track_threads)


def _pairs(ours: Columns, theirs: Columns, lag_ns: int) -> tuple[Array, Array]:
    """The ids of twins. Each of ours takes the closer of the two in its series that start around it."""
    theirs, ours = (sort_table(table, "series", "start") for table in (theirs, ours))
    order = np.lexsort([np.append(theirs[key], ours[key]) for key in ("start", "series")])
    after = np.flatnonzero(order >= length(theirs)) - np.arange(length(ours))
    ours = concatenate([ours, ours])
    theirs = take(theirs, np.append(after - 1, after).clip(0, length(theirs) - 1))
    early, late = (theirs[edge] - ours[edge] for edge in ("start", "end"))
    own, other = (table["end"] - table["start"] for table in (ours, theirs))
    longer, is_candidate = np.maximum(own, other), ours["series"] == theirs["series"]
    is_call, is_open = is_candidate & (ours["series"] & 1 > 0), (ours["unfinished"] | theirs["unfinished"]) > 0
    # The middle of the shorter lies in the longer.
    fits = abs(early + late) <= longer + 2 * lag_ns
    fits &= (abs(late - early) <= longer // 2 + _OVERHEAD_NS) | is_call | is_open
    # strace, whose calls are the longer, notes the time, prints, and only then lets a call start and times it.
    timed = is_call & ~is_open
    if timed.any() and abs(extra := int(other[timed].min() - own[timed].min())) > _LAG_NS[Kind.SPAN]:
        delay = -np.sign(extra) * early
        fits = np.where(is_call, (delay >= -lag_ns) & (fits | (delay <= _MAX_STOP_NS)), fits)
    rows = np.flatnonzero(is_candidate & fits)
    rows = rows[(abs(early) + abs(late))[rows].argsort(kind="stable")]
    rows = rows[np.sort(np.unique(ours["id"][rows], return_index=True)[1])]
    # One event has one twin on each other track.
    rows = rows[distinct(theirs["id"][rows] ^ ours["track"][rows] << 48)[0]]
    return ours["id"][rows], theirs["id"][rows]
