"""Choosing, as a Chrome trace streams by, a small superset of the events that a time range needs.

Two things are not known on the way, since files are not sorted: where the trace starts, which ranges count from, and
whether an edge is still to come that pairs differently. The sieve goes by what it has seen, and finds out afterwards
whether that dropped anything that it should not have.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Columns, run_starts, scramble, take
from ...core.columns import column, concat, length, sort_order, sort_table
from ...core.model import MAX_TIME_NS, Array, Edge, Kind, Thread, Track
from ...core.numbering import integers
from ...index.building.pairing import MAX_OPEN, find_closers
from ...index.building.sink import EDGES, UNFINISHED, SpillSink
from ...parsers.chrome.phases import HANDLERS, Batch

_SLOTS = 1 << 20
_WARY_SLACK_NS = 2 * 10**9
_SPARE_EVENTS = 1 << 18
_NONE = np.zeros(0, np.int64)


def _hashes(values: Sequence[object]) -> Array:
    return integers([hash(repr(value)) if value else 0 for value in values])


class _Catch(SpillSink):
    """Holds the columns of one batch. Its ids are hashes, which need no tables."""

    def __init__(self) -> None:
        super().__init__(Path(), 0, lambda *_: None)
        self.tables: dict[Kind | str, list[Columns]] = {}

    def strings(self, texts: Sequence[str]) -> Array:
        return _hashes(texts)

    def threads(self, threads: Sequence[Thread]) -> Array:
        return _hashes(threads)

    def tracks(self, tracks: Sequence[Track]) -> Array:
        return _hashes(tracks)

    def add(self, kind: Kind | str, **columns: Any) -> None:
        wanted = ("start", "locator", "neg_duration", "track", "edge", "pair_key", "name")
        shape = np.shape(columns["locator"])
        table = {key: np.broadcast_to(np.asarray(columns[key], np.int64), shape) for key in wanted if key in columns}
        self.tables.setdefault(kind, []).append(table)


class Sieve:
    """The range is in nanoseconds from the trace's start. `origin_ns` is that start, if it is known.

    Until then, events a little before the range are kept too. A `wary` sieve keeps many more of them: Chromium
    writes one process after another, and the first to start is not the first in the file.
    """

    def __init__(
        self, low_ns: int, high_ns: int, origin_ns: int | None = None, tangled: Array = _NONE, wary: bool = False
    ) -> None:
        self.out = _Catch()
        self._range, self._origin_ns = (low_ns, high_ns), origin_ns
        self._slack_ns = low_ns // 64 if origin_ns is None else 0
        self._spare = _SPARE_EVENTS if wary else 0
        self._first_ns, self._last_ns = MAX_TIME_NS, -MAX_TIME_NS
        self._dropped_before, self._dropped_after = -MAX_TIME_NS, MAX_TIME_NS
        self._waiting: Columns = {}
        """Edges that have no partner yet. All have been kept."""
        self._whole = tangled
        """Scopes of which every edge is kept."""
        self.tangled = _NONE
        """Scopes in which an edge came after a later pair had been dropped."""
        self._pairs = np.zeros((3, _SLOTS), np.int64)
        """By its hash: a pair key, and the latest end of any pair, and of a dropped one, plus `MAX_TIME_NS`."""

    def choose(self, batch: Batch) -> Array:
        """The locators of the events to keep, ascending."""
        kept = [_NONE]

        def keep(batch: Batch, rows: Array) -> None:
            kept.append(batch.locators[rows])

        def samples(batch: Batch, rows: Array) -> None:
            """A V8 profile's times and stacks build on all of its chunks."""
            is_sample = np.array([event.sf is not None for event in batch.events(rows)])
            keep(batch, rows[~is_sample])
            batch.out.instants(batch.column("ts", rows[is_sample]), **batch.fields(rows[is_sample]))

        batch.emit(HANDLERS | {"M": keep, "P": samples})
        tables = {kind: concat(parts) for kind, parts in self.out.tables.items()}
        self.out.tables = {}
        edges, flows = tables.pop(EDGES, {}), tables.pop(Kind.FLOW, {})
        events = concat(list(tables.values()))

        # The first and the last event stay, so that what is kept starts and ends where the trace does.
        if length(begins := take(edges, np.flatnonzero(column(edges, "edge") == Edge.BEGIN))):
            kept.append(self._earliest(begins))
        if length(events):
            is_open = column(events, "neg_duration") == UNFINISHED
            end = events["start"] - np.where(is_open, 0, column(events, "neg_duration"))
            kept += [self._earliest(events), events["locator"][self._latest(end)]]
            kept.append(events["locator"][self._touches(events["start"], np.where(is_open, MAX_TIME_NS, end))])
        if length(flows):
            kept.append(flows["locator"][self._touches(flows["start"], flows["start"])])
        if length(counters := tables.get(Kind.COUNTER, {})):
            before = take(counters, np.flatnonzero(counters["start"] < self._limits()[0]))
            before = take(sort_table(before, "track", "start", "locator"), slice(None, None, -1))
            kept.append(before["locator"][run_starts(before["track"])])
        if length(edges):
            kept.append(self._choose_edges(edges, np.concatenate(kept)))
        chosen = np.unique(np.concatenate(kept))
        if self._spare > 0:
            self._spare += len(batch.locators) // 16 - len(chosen)
        return chosen

    def missed(self, origin_ns: int) -> bool:
        """Whether something may be missing, now that the trace's start is known."""
        low, high = (origin_ns + offset for offset in self._range)
        return (
            bool(len(self.tangled)) or self._dropped_before >= low or self._dropped_after <= min(high, MAX_TIME_NS - 1)
        )

    def wiser(self, origin_ns: int) -> "Sieve":
        """For another pass, after this one has `missed`."""
        return Sieve(*self._range, origin_ns, np.union1d(self._whole, self.tangled))

    def _limits(self) -> tuple[int, int]:
        origin = self._first_ns if self._origin_ns is None else self._origin_ns
        slack = self._slack_ns + _WARY_SLACK_NS * (self._spare > 0)
        return min(origin + self._range[0] - slack, MAX_TIME_NS), min(origin + self._range[1], MAX_TIME_NS)

    def _touches(self, start: Array, end: Array) -> Array:
        low, high = self._limits()
        is_before, is_after = end < low, start > high
        self._dropped_before = int(end.max(initial=self._dropped_before, where=is_before))
        self._dropped_after = int(start.min(initial=self._dropped_after, where=is_after))
        touches: Array = ~(is_before | is_after)
        return touches

    def _earliest(self, events: Columns) -> Array:
        row = int(events["start"].argmin())
        if events["start"][row] >= self._first_ns:
            return _NONE
        self._first_ns = int(events["start"][row])
        return events["locator"][row : row + 1]

    def _latest(self, end: Array) -> Array:
        if end.max(initial=-MAX_TIME_NS) <= self._last_ns:
            return _NONE
        self._last_ns = int(end.max())
        return np.array([end.argmax()])

    def _choose_edges(self, edges: Columns, kept: Array) -> Array:
        """Only whole pairs are dropped, which leaves the others to pair as they did. `kept` are wanted anyway."""
        slots = _slots(edges["pair_key"])
        pair_keys, paired, dropped = self._pairs[:, slots]
        is_known, time = pair_keys == edges["pair_key"], edges["start"] + MAX_TIME_NS
        self.tangled = np.union1d(self.tangled, edges["pair_key"][is_known & (time < dropped)])
        self._whole = np.union1d(self._whole, edges["pair_key"][is_known & (time < paired)])
        is_whole = np.isin(edges["pair_key"], self._whole)
        fresh = take(edges, np.flatnonzero(~is_whole))
        fresh["kept"] = np.isin(fresh["locator"], kept).astype(np.int64)
        table = concat([self._waiting, fresh])
        if not length(table):
            return edges["locator"]
        table = take(table, sort_order(table["pair_key"], table["start"], table["locator"]))
        closers, _ = find_closers(table["pair_key"], table["edge"], table["name"])
        begins = np.flatnonzero(closers >= 0)
        ends = closers[begins]
        is_wanted = self._touches(table["start"][begins], table["start"][ends])
        is_wanted |= (table["kept"][begins] | table["kept"][ends]) > 0
        is_wanted[self._latest(table["start"][ends])] = True
        self._remember(table["pair_key"][ends], table["start"][ends], is_wanted)

        self._waiting = take(table, np.delete(np.arange(length(table)), np.concatenate([begins, ends])))
        self._waiting["kept"] = np.ones(length(self._waiting), np.int64)
        if length(self._waiting) > MAX_OPEN:
            self._whole, self._waiting = np.union1d(self._whole, self._waiting["pair_key"]), {}
        unwanted = np.concatenate([begins[~is_wanted], ends[~is_wanted]])
        return np.concatenate([edges["locator"][is_whole], np.delete(table["locator"], unwanted)])

    def _remember(self, pair_keys: Array, ends: Array, is_wanted: Array) -> None:
        slots = _slots(pair_keys)
        self._pairs[1:, slots[self._pairs[0, slots] != pair_keys]] = 0
        self._pairs[0, slots] = pair_keys
        np.maximum.at(self._pairs[1], slots, ends + MAX_TIME_NS)
        np.maximum.at(self._pairs[2], slots[~is_wanted], ends[~is_wanted] + MAX_TIME_NS)


def _slots(pair_keys: Array) -> Array:
    return (scramble(pair_keys) % np.uint64(_SLOTS)).astype(np.int64)
