"""The time from each event of a name to the next on the same track: frames, main loop turns, control cycles."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ...core.arrays import Columns, concatenate, run_edges, take
from ...core.columns import length, sort_order, sort_table
from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...index.reading.ranking import Ranking
from ...index.reading.store import Index
from ..scope.filter_syntax import quote
from ..scope.name_patterns import pattern_instead
from ..scope.naming_hint import no_such_name
from ..scope.selection import Scope, counted_once, select
from ..timeline.cells import Window, spread
from .distribution import histogram, percentiles
from .table import Row

_KINDS = (Kind.SPAN, Kind.INSTANT)
_BUCKETS = 10
_STRETCHES = 4096


class Periods:
    """The figures cover every period; the `keep` slowest are also kept one by one.

    A name that has no period stands for its pattern.
    """

    def __init__(self, index: Index, scope: Scope, name: str, keep: int | None) -> None:
        if index.header.is_untimed:
            raise TraceError("this profile has no times, so it has no periods")
        self.index, self.name = index, name
        start, end = scope.limits(index)
        self._window = Window(start, (end - start) // _STRETCHES + 1, _STRETCHES)
        self._peaks = np.zeros(_STRETCHES, np.int64)  # the longest period that starts in each
        self._events = 0
        self._measure(scope.narrowed(f"name={quote(name)}"), keep)
        if not self.longest_first.count and (pattern := pattern_instead(name, occurs=bool(self._events))):
            self.name = pattern
            self._measure(scope.narrowed(f"pattern={quote(pattern)}"), keep)
        if not self._events:
            raise no_such_name(index, scope, name)
        if not self.longest_first.count:
            raise TraceError(f"{name} never occurs twice on one thread in scope, so it has no period")

    def _measure(self, scope: Scope, keep: int | None) -> None:
        self._scope, self.longest_first = counted_once(self.index, scope), Ranking(self.index.path.parent)
        self._sum, self._squares, self._tracks = 0, 0.0, set[int]()
        self._origin: int | None = None  # squares are taken about one period, to keep their precision
        kept = [np.zeros((3, 0), np.int64)]
        for tracks, starts in self._in_order():
            firsts, lasts = run_edges(tracks)
            lengths, openers = np.diff(starts), None
            if len(firsts) > 1:
                openers = np.delete(np.arange(len(starts)), lasts)
                lengths = lengths.take(openers)
            if not len(lengths):
                continue
            self.longest_first.add(-lengths)
            opened = starts[:-1] if openers is None else starts[openers]
            np.maximum.at(self._peaks, (opened - self._window.start_ns) // self._window.step_ns, lengths)
            self._origin = int(lengths[0]) if self._origin is None else self._origin
            self._sum += sum((starts[lasts] - starts[firsts]).tolist())
            self._squares += float(np.square(lengths - self._origin, dtype=np.float64).sum())
            self._tracks.update(tracks[firsts[firsts < lasts]].tolist())
            slow = np.flatnonzero(lengths >= (kept[0][0, -1] if keep and kept[0].shape[1] == keep else 0))
            rows = slow if openers is None else openers[slow]
            kept.append(np.stack([lengths[slow], starts[rows], tracks[rows]]))
            kept = kept if keep is None else [_slowest(kept, keep)]
        self.lengths, self.starts, self.tracks = _slowest(kept, keep)

    def over_time(self, cells: int) -> tuple[Window, Array]:
        """The scope's time in so many cells, and the longest period that starts in each, or else runs through it."""
        start, end = self._scope.limits(self.index)
        window, used = Window(start, (end - start) // cells + 1, cells), np.flatnonzero(self._peaks)
        starts, longest = start + used * self._window.step_ns, np.zeros(cells, np.int64)
        which, cell, _ = spread(np.zeros_like(used), starts, starts + self._peaks[used], window)
        np.maximum.at(longest, cell, self._peaks[used][which])
        starting = np.zeros(cells, np.int64)
        np.maximum.at(starting, (starts - start) // window.step_ns, self._peaks[used])
        return window, np.where(starting > 0, starting, longest)

    def summary(self, budget_ns: int | None = None) -> dict[str, Any]:
        """Jitter is the standard deviation."""
        count = self.longest_first.count
        mean = self._sum / count
        figures = zip(
            ("max", "p99", "p90", "p50", "min"), percentiles(self.longest_first, (100, 99, 90, 50, 0)), strict=True
        )
        return {
            "name": self.name,
            "count": count,
            "threads": len(self._tracks),
            "rate_hz": 1e9 / mean if mean else None,
            "mean_ns": (2 * self._sum + count) // (2 * count),
            "jitter_ns": round(math.sqrt(max(self._squares / count - (mean - (self._origin or 0)) ** 2, 0))),
            **{f"{key}_ns": value for key, value in reversed(list(figures))},
            "budget_ns": budget_ns,
            "over_budget": None if budget_ns is None else self.longest_first.span_of(-budget_ns)[0],
        }

    def as_dict(self, budget_ns: int | None = None) -> dict[str, Any]:
        edges, counts = (values.tolist() for values in histogram(self.longest_first, _BUCKETS))
        bars = [
            {"from_ns": low, "to_ns": high, "count": n} for low, high, n in zip(edges, edges[1:], counts, strict=False)
        ]
        bars = [bar for bar in bars if bar["from_ns"] < bar["to_ns"]]
        left_out = self.longest_first.count - len(self.lengths)
        return self.summary(budget_ns) | {"histogram": bars, "periods": list(self.rows()), "left_out": left_out}

    def rows(self, first: int = 0, stop: int | None = None) -> Iterator[Row]:
        """Slowest first."""
        catalog = self.index.catalog
        for period, start, track in zip(
            *(values[first:stop].tolist() for values in (self.lengths, self.starts, self.tracks)), strict=True
        ):
            thread = catalog.threads[catalog.tracks[track].thread]
            yield {"period_ns": period, "start_ns": start, "pid": thread.pid, "tid": thread.tid, "thread": thread.label}

    def opener(self, place: int) -> int:
        """The event that starts one of the kept periods."""
        start, scope = (
            int(self.starts[place]),
            Scope(tracks=frozenset([int(self.tracks[place])]), where=self._scope.where),
        )
        return int(next(select(self.index, scope, _KINDS, starting=(start, start)))["id"][0])

    def starts_near(self, place: int, margin_ns: int) -> Array:
        """On the track of one of the kept periods, from so long before it to so long after it."""
        start, scope = (
            int(self.starts[place]),
            Scope(tracks=frozenset([int(self.tracks[place])]), where=self._scope.where),
        )
        times = start - margin_ns, start + int(self.lengths[place]) + margin_ns
        return np.sort(np.concatenate([events["start"] for events in select(self.index, scope, _KINDS, times)]))

    def _in_order(self) -> Iterator[tuple[Array, Array]]:
        """Tracks and starts in order, in stretches that overlap by one; the last stretch first.

        A span is in the block where it ends, so only the latest start of the blocks still to come is known.
        """
        index, scope = self.index, self._scope
        limits = list(zip(index.blocks["last_track"].tolist(), index.blocks["last"].tolist(), strict=True))
        starting = scope.limits(index) if scope.has_range else None
        waiting: list[Columns] = []
        following: Columns = {}
        for events in chain(select(index, scope, _KINDS, starting, lambda block: [-n for n in limits[block]]), [None]):
            ready = []
            for place, table in enumerate(waiting):
                cut = _place_after(table, *limits[events.block]) if events else 0
                ready.append(take(table, slice(cut, None)))
                waiting[place] = take(table, slice(cut))
            waiting = list(filter(length, waiting))
            if any(map(length, ready)):
                table = sort_table(concatenate(list(filter(length, [*ready, following]))), "track", "start")
                following = take(table, slice(1))
                yield table["track"], table["start"]
            if events:
                self._events += len(events)
                waiting.append(sort_table({name: events[name] for name in ("track", "start")}, "track", "start"))


def _place_after(table: Columns, track: int, start: int) -> int:
    first, stop = (bisect(table["track"], track) for bisect in (bisect_left, bisect_right))
    return bisect_right(table["start"], start, first, stop)


def _slowest(parts: list[Array], keep: int | None) -> Array:
    periods = np.concatenate(parts, axis=1)
    slowest: Array = periods[:, sort_order(-periods[0], periods[1])][:, :keep]
    return slowest
