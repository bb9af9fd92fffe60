"""Events in some order, any stretch of which can be had without sorting them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np

from ...core.arrays import constant, is_constant, unique
from ...core.columns import bounds, sort_order
from ...core.model import Array
from ...core.progress import checkpoint, silenced
from ...index.reading.ranking import Ranking
from ...index.reading.store import BlockEvents, EventColumn, Events, Index

FILE_ORDER = ("locator", "id")
"""Args are decoded a chunk of the trace at a time, and a block of a trace with many threads has a little of each."""
WINDOW = 1 << 17
"""The most events that are sorted at once, besides those asked for."""

FEW = 1 << 12
"""So many of the first are found in one pass, without ranking the others."""

_Scan = Callable[[], Iterable[BlockEvents]]
_Keep = Callable[[BlockEvents], BlockEvents]


def sort_key(events: Events, name: str) -> Array:
    """A column, or minus one."""
    values = events[cast(EventColumn, name.removeprefix("-"))]
    if name[0] != "-":
        return values
    return constant(-int(values[0]), len(values)) if is_constant(values) and len(values) else -values


class Listing:
    """The first key of every event is ranked once. A stretch is then read from the blocks that have keys in its range.

    `scan` gives all that is listed, and `keep` the listed ones among any events.
    """

    def __init__(self, index: Index, scan: _Scan, keep: _Keep, keys: Sequence[str]) -> None:
        self.index, self._scan, self._keep, self._keys = index, scan, keep, keys
        self._ties: dict[int, Listing] = {}

    def __len__(self) -> int:
        return self.ranking.count

    def is_empty(self) -> bool:
        """Unlike its length, this takes no ranking."""
        return not any(self._scan())

    def batches(self, top: int | None = None, size: int = WINDOW) -> Iterator[Events]:
        if top is not None and top <= min(size, FEW):
            yield from filter(len, [self.index.events(self._first(top))])
            return
        stop = len(self) if top is None else min(top, len(self))
        for first in range(0, stop, size):
            checkpoint(first / stop)
            with silenced():
                ids = self.ids(first, min(first + size, stop))
            yield self.index.events(ids)

    def ids(self, first: int, stop: int) -> Array:
        """The ids of the events from one place in the order up to another."""
        stop = min(stop, len(self))
        if first >= stop:
            return np.zeros(0, np.int64)
        low, high = self.ranking.select(np.array([first, stop - 1])).tolist()
        (begin, after_low), (before_high, end) = self.ranking.span_of(low), self.ranking.span_of(high)
        head, tail = [], []
        if after_low - begin > WINDOW:
            head = [self._tie(low).ids(first - begin, stop - begin)]
            first = begin = after_low
            low += 1
        if end - before_high > WINDOW and low <= high:
            tail = [self._tie(high).ids(0, stop - before_high)]
            high -= 1
        middle = [self._between(low, high)[first - begin : stop - begin]] if low <= high else []
        return np.concatenate([*head, *middle, *tail])

    def place_of(self, id: int) -> int:
        """Where an event stands in the order, or would if it were listed."""
        event = self.index.events(id)
        key = int(sort_key(event, self._keys[0])[0])
        below, through = self.ranking.span_of(key)
        if through - below > WINDOW:
            return below + self._tie(key).place_of(id)
        tied = self._sorted(unique(self._between(key, key), [id]))
        return below + int(np.flatnonzero(tied == id)[0])

    def count_below(self, key: int) -> int:
        return self.ranking.span_of(key)[0]

    @property
    def ranking(self) -> Ranking:
        """Of the first key: a start, or minus a duration."""
        return self._survey[0]

    @cached_property
    def _survey(self) -> tuple[Ranking, list[tuple[int, int, int]]]:
        """Also each block's number, with its least and greatest key."""
        ranking, blocks = Ranking(self.index.path.parent), []
        for events in self._scan():
            ranking.add(keys := sort_key(events, self._keys[0]))
            blocks.append((events.block, *bounds(keys)))
        return ranking, blocks

    def _first(self, count: int) -> Array:
        found = np.zeros(0, np.int64)
        for events in self._scan() if count else ():
            if len(found) == count:
                events = self._up_to(events, self.index.events(found[-1]))
            if len(events) > count:
                key = sort_key(events, self._keys[0])
                events = events.where(key <= np.partition(key, count)[count])
            if len(events):
                found = self._sorted(np.append(found, events["id"]))[:count]
        return found

    def _up_to(self, events: BlockEvents, last: Events) -> BlockEvents:
        """Without most of those that come after one event."""
        for name in self._keys:
            key, limit = sort_key(events, name), sort_key(last, name)[0]
            if bounds(key) != (limit, limit):
                return events.where(key <= limit)
        return events

    def _with_keys(self, low: int, high: int) -> Iterator[BlockEvents]:
        blocks = [block for block, least, greatest in self._survey[1] if least <= high and greatest >= low]
        for done, block in enumerate(blocks):
            checkpoint(done / len(blocks))
            if len(events := self._within(BlockEvents(self.index, block), low, high)):
                yield events

    def _within(self, events: BlockEvents, low: int, high: int) -> BlockEvents:
        key = sort_key(events, self._keys[0])
        if not (is_constant(key) and low <= key[0] <= high):
            events = events.where((key >= low) & (key <= high))
        return self._keep(events) if len(events) else events

    def _between(self, low: int, high: int) -> Array:
        return self._sorted(np.concatenate([np.zeros(0, np.int64), *(e["id"] for e in self._with_keys(low, high))]))

    def _sorted(self, ids: Array) -> Array:
        events = self.index.events(ids)
        return ids[sort_order(*(sort_key(events, name) for name in self._keys))]

    def _tie(self, key: int) -> "Listing":
        if key not in self._ties:
            scan, keep = partial(self._with_keys, key, key), partial(self._within, low=key, high=key)
            self._ties = {key: Listing(self.index, scan, keep, self._keys[1:])}
        return self._ties[key]
