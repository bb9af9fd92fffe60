"""What takes the times of the events, for a few rows of statistics: when each happened, and its total counted once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.model import Array, Kind
from ...index.reading.store import BlockEvents, Events
from ..scope.filters import outermost
from ..scope.selection import Scope, select
from ..timeline.cells import Window, spread
from .grouping import Grouping
from .work import busy_inside

CELLS = 60
_LANE_BITS = 17


class OverTime(NamedTuple):
    amounts: Array
    """For each group and each of `CELLS` stretches of the scope: its busy time, or else its time or its count."""
    total_once: Array | None
    """For each name, the total of its spans that are inside no other of that name."""


def over_time(grouping: Grouping, scope: Scope, kind: Kind, groups: Array, is_busy: Array) -> OverTime:
    index = grouping.index
    start, end = scope.limits(index)
    window, amounts = Window(start, (end - start) // CELLS + 1, CELLS), np.zeros(len(groups) * CELLS)
    places = np.full(groups.max(initial=0) + 2, -1)
    places[groups] = np.arange(len(groups))
    once = _TotalOnce(grouping, scope, len(groups)) if kind is Kind.SPAN and grouping.is_by_name else None
    for batch in once.blocks() if once else grouping.events(scope, kind):
        lines = places.take(grouping.of(batch), mode="clip")
        if not len(events := batch.where(lines >= 0)):
            continue
        lines, starts, ends = lines[lines >= 0], events["start"].clip(start, end), events["end"].clip(start, end)
        if kind is Kind.SPAN:
            weights = np.where(is_busy[lines], busy_inside(events, scope), ends - starts)
        else:
            weights = np.ones(len(events))
        amounts += _by_cell(lines, starts, ends, weights, window, len(amounts))
        if once:
            once.add(lines, events)
    return OverTime(amounts.reshape(-1, CELLS), once.totals if once else None)


def _by_cell(lines: Array, starts: Array, ends: Array, weights: Array, window: Window, size: int) -> Array:
    """Nearly all events lie inside one cell. The weight of any other is shared out by its time in each."""
    first = (starts - window.start_ns) // window.step_ns
    is_whole = ends <= window.start_ns + (first + 1) * window.step_ns
    long = np.flatnonzero(~is_whole)
    which, cell, inside = spread(lines[long], starts[long], ends[long], window)
    shares = (weights[long] / (ends[long] - starts[long])).take(which) * inside
    return np.bincount(lines * CELLS + first, weights * is_whole, size) + np.bincount(cell, shares, size)


class _TotalOnce:
    """A span is held until no block that is still to come can have one around it or inside it."""

    def __init__(self, grouping: Grouping, scope: Scope, size: int) -> None:
        self._index, self._scope = grouping.index, scope
        self.totals, self._line_bits = np.zeros(size, np.int64), size.bit_length()
        self._held = np.zeros((3, 0), np.int64)  # track, lane and line in one number; start; end

    def blocks(self) -> Iterator[BlockEvents]:
        """From the last track and the latest end, so that each bounds those that follow."""
        blocks = self._index.blocks
        limits = list(zip(blocks["last_track"].tolist(), blocks["reach"].tolist(), strict=True))
        for events in select(self._index, self._scope, [Kind.SPAN], order=lambda block: [-n for n in limits[block]]):
            self._count_after(*limits[events.block])
            yield events
        self._count_after(-1, 0)

    def add(self, lines: Array, spans: Events) -> None:
        keys = (spans["track"] << _LANE_BITS | spans["lane"]) << self._line_bits | lines
        self._held = outermost(np.concatenate([self._held, np.stack([keys, spans["start"], spans["end"]])], axis=1))

    def _count_after(self, track: int, time_ns: int) -> None:
        tracks, limits = self._held[0] >> _LANE_BITS + self._line_bits, self._scope.limits(self._index)
        done = (tracks > track) | ((tracks == track) & (self._held[1] > time_ns))
        keys, starts, ends = self._held.compress(done, axis=1)
        np.add.at(self.totals, keys & (1 << self._line_bits) - 1, ends.clip(*limits) - starts.clip(*limits))
        self._held = self._held.compress(~done, axis=1)
