"""Choosing, as a Chrome trace streams by, a small superset of the events that a time range needs.

Files are not sorted, so three things are not known on the way: where the trace starts, which ranges count from; whether
an edge is still to come that pairs differently; and whether a span that is dropped has pushed a kept one into another
lane. A pass goes by what it has seen, and tells afterwards whether another is needed.

A *key* is the pair key of begins and ends, and the track of other events. A thread's spans have the same in both forms.
"""

import numpy as np

from ...core.arrays import Columns, concatenate, run_edges, scramble, take, unique, where
from ...core.columns import length, only, sort_table
from ...core.model import MAX_TIME_NS, Array, Edge, Kind
from ...index.building.pairing import MAX_OPEN, find_closers
from ...index.building.run_columns import EDGES, UNFINISHED
from ...parsers.chrome.decoding import WHOLE_PROFILE
from ...parsers.chrome.phases import HANDLERS, Batch
from .stream import MemorySink

_SLOTS = 1 << 20
_PIPE_SLACK_NS = 2 * 10**9
_PIPE_SPARE_EVENTS = 1 << 18
_NONE = np.zeros(0, np.int64)
_EDGE_COLUMNS = ("pair_key", "start", "locator", "edge", "name")


class Selection:
    """One pass. `offsets` are the range, in nanoseconds from the trace's start, which is `origin_ns` if that is known.

    Until then, events a little before the range are kept too. For a pipe, many more are: Chromium writes one process
    after another, and the first to start is not the first in the file.

    Keys in `whole` keep all their edges. `entering` has the spans that are open as the range starts,
    if this pass is to see that they get their lanes; keys in `whole` then keep their earlier spans too.
    """

    def __init__(
        self,
        offsets: tuple[int, int],
        origin_ns: int | None = None,
        whole: Array = _NONE,
        entering: Columns | None = None,
        is_pipe: bool = False,
    ) -> None:
        self._offsets, self._origin_ns, self._whole, self._entering = offsets, origin_ns, whole, entering
        self._spare = _PIPE_SPARE_EVENTS if is_pipe else 0
        self._first_ns, self._last_ns = MAX_TIME_NS, -MAX_TIME_NS
        self._dropped_before, self._dropped_after = -MAX_TIME_NS, MAX_TIME_NS
        self._early = [dict.fromkeys(("key", "start", "end"), _NONE)]
        """Spans that were kept, and may start before the range."""
        self._waiting: Columns = dict.fromkeys((*_EDGE_COLUMNS, "kept"), _NONE)
        """Edges that have no partner yet. All have been kept."""
        self._incomplete = _NONE
        """Keys that have lost something which they turned out to need."""
        self._pairs = np.zeros((3, _SLOTS), np.int64)
        """By its hash: a key, and the latest end of any pair, and of a dropped one, plus `MAX_TIME_NS`."""

    def choose(self, batch: Batch, out: MemorySink) -> Array:
        """The locators of the events to keep, ascending. `out` is the batch's sink."""
        kept = [_NONE]

        def keep(batch: Batch, rows: Array) -> None:
            kept.append(batch.locators[rows])

        def samples(batch: Batch, rows: Array) -> None:
            """A V8 profile's times and stacks build on all of its chunks."""
            is_sample = np.array([event.sf is not None for event in batch.events(rows)])
            keep(batch, rows[~is_sample])
            out.instants(batch.column("ts", rows[is_sample]), **batch.fields(rows[is_sample]))

        out.tables = {}
        batch.emit(HANDLERS | {"M": keep, "P": samples})
        if WHOLE_PROFILE in batch.name_texts:  # its samples lie before its own time
            rows = np.arange(len(batch.locators))
            keep(batch, rows[batch.column("name", rows) == batch.name_texts.index(WHOLE_PROFILE)])
        tables = {kind: events for kind, parts in out.tables.items() if length(events := concatenate(parts))}
        # The first and the last event stay, so that what is kept starts and ends where the trace does.
        for kind, events in tables.items():
            if kind != Kind.FLOW:
                kept.append(self._earliest(where(events, events["edge"] == Edge.BEGIN) if kind == EDGES else events))
        edges = tables.pop(EDGES, None)
        for kind, events in tables.items():
            start, neg_duration = events["start"], events.get("neg_duration", 0)
            end = start - np.where(is_open := neg_duration == UNFINISHED, 0, neg_duration)
            is_wanted = self._is_wanted(events["track"], start, np.where(is_open, MAX_TIME_NS, end))
            kept += [events["locator"][is_wanted], events["locator"][_NONE if kind == Kind.FLOW else self._latest(end)]]
            if kind == Kind.COUNTER and length(before := where(events, start < self._limits()[0])):
                before = sort_table(before, "track", "start", "locator")
                kept.append(before["locator"][run_edges(before["track"])[1]])
        if edges:
            kept.append(self._choose_edges(only(edges, _EDGE_COLUMNS), np.concatenate(kept)))
        chosen = unique(*kept)
        if self._spare > 0:
            self._spare += len(batch.locators) // 16 - len(chosen)
        return chosen

    def next_pass(self, origin_ns: int, exact: bool) -> "Selection | None":
        """None if nothing is missing, now that the trace's start is known. With `exact`, lanes count too."""
        low, high = (origin_ns + offset for offset in self._offsets)
        whole = unique(self._whole, self._incomplete)
        if len(self._incomplete) or self._dropped_before >= low or self._dropped_after <= min(high, MAX_TIME_NS - 1):
            return Selection(self._offsets, origin_ns, whole, self._entering)
        begins = where(self._waiting, self._waiting["edge"] == Edge.BEGIN)
        unclosed = {"key": begins["pair_key"], "start": begins["start"], "end": np.full(length(begins), MAX_TIME_NS)}
        spans = concatenate([*self._early, unclosed])
        entering = where(spans, (spans["start"] < low) & (spans["end"] >= low))
        if exact and self._entering is None and length(entering):
            return Selection(self._offsets, origin_ns, whole, sort_table(entering, "start"))
        return None

    def _limits(self) -> tuple[int, int]:
        low, high = self._offsets
        if (origin := self._origin_ns) is None:
            origin, low = self._first_ns, low - low // 64 - (_PIPE_SLACK_NS if self._spare > 0 else 0)
        return min(origin + low, MAX_TIME_NS), min(origin + high, MAX_TIME_NS)

    def _is_wanted(self, key: Array, start: Array, end: Array) -> Array:
        low, high = self._limits()
        is_before, is_after = end < low, start > high
        if self._entering is not None:
            is_before &= (end == start) | ~np.isin(key, self._whole)
            self._check_lanes(self._entering, key[is_before], start[is_before], end[is_before])
        self._dropped_before = int(end.max(initial=self._dropped_before, where=is_before))
        self._dropped_after = int(start.min(initial=self._dropped_after, where=is_after))
        is_wanted: Array = ~(is_before | is_after)
        is_early = is_wanted & (start < min(self._first_ns + self._offsets[0], MAX_TIME_NS)) & (end > start)
        if self._entering is None and is_early.any():
            self._early.append(where({"key": key, "start": start, "end": end}, is_early))
        return is_wanted

    def _check_lanes(self, entering: Columns, key: Array, start: Array, end: Array) -> None:
        """A span's lane depends only on those of its key that are open at its start. These spans are being dropped."""
        for each in np.intersect1d(entering["key"], key).tolist():
            starts, rows = entering["start"][entering["key"] == each], key == each
            if (starts.searchsorted(start[rows], "right") < starts.searchsorted(end[rows])).any():
                self._incomplete = unique(self._incomplete, [each])

    def _earliest(self, events: Columns) -> Array:
        if events["start"].min(initial=MAX_TIME_NS) >= self._first_ns:
            return _NONE
        self._first_ns = int(events["start"].min())
        return events["locator"][[events["start"].argmin()]]

    def _latest(self, end: Array) -> Array:
        if end.max(initial=-MAX_TIME_NS) <= self._last_ns:
            return _NONE
        self._last_ns = int(end.max())
        return np.array([end.argmax()])

    def _choose_edges(self, edges: Columns, kept: Array) -> Array:
        """Only whole pairs are dropped, which leaves the others to pair as they did. `kept` are wanted anyway."""
        # An edge earlier than a known pair of its key may pair otherwise, so its key is kept whole from here on.
        known_keys, paired, dropped = self._pairs[:, _slots(keys := edges["pair_key"])]
        is_known, time = known_keys == keys, edges["start"] + MAX_TIME_NS
        self._incomplete = unique(self._incomplete, keys[is_known & (time < dropped)])
        self._whole = unique(self._whole, keys[is_known & (time < paired)])
        is_whole = np.isin(keys, self._whole)
        fresh = where(edges | {"kept": np.isin(edges["locator"], kept).astype(np.int64)}, ~is_whole)
        if not length(fresh):
            return edges["locator"]
        table = sort_table(concatenate([self._waiting, fresh]), "pair_key", "start", "locator")
        closers, _ = find_closers(table["pair_key"], table["edge"], table["name"])
        ends = closers[begins := np.flatnonzero(closers >= 0)]
        is_wanted = self._is_wanted(table["pair_key"][ends], table["start"][begins], table["start"][ends])
        is_wanted |= (table["kept"][begins] | table["kept"][ends]) > 0
        is_wanted[self._latest(table["start"][ends])] = True
        self._remember(table["pair_key"][ends], table["start"][ends], is_wanted)

        waiting = take(table, np.delete(np.arange(length(table)), np.concatenate([begins, ends])))
        if length(waiting) > MAX_OPEN:
            self._whole, waiting = unique(self._whole, waiting["pair_key"]), take(waiting, _NONE)
        self._waiting = waiting | {"kept": np.ones(length(waiting), np.int64)}
        unwanted = np.concatenate([begins[~is_wanted], ends[~is_wanted]])
        return np.concatenate([edges["locator"][is_whole], np.delete(table["locator"], unwanted)])

    def _remember(self, keys: Array, ends: Array, is_wanted: Array) -> None:
        slots = _slots(keys)
        self._pairs[1:, slots[self._pairs[0, slots] != keys]] = 0
        self._pairs[0, slots] = keys
        np.maximum.at(self._pairs[1], slots, ends + MAX_TIME_NS)
        np.maximum.at(self._pairs[2], slots[~is_wanted], ends[~is_wanted] + MAX_TIME_NS)


def _slots(keys: Array) -> Array:
    return (scramble(keys) % np.uint64(_SLOTS)).astype(np.int64)
