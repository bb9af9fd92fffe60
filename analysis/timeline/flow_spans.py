"""The spans at the ends of many flows at once."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges, run_starts, scramble
from ...core.columns import bounds, sort_order
from ...core.model import Array, FlowStep, Kind
from ...index.layout import row_key
from ...index.reading.search import ids_at, row_ordinals, search_rows
from ...index.reading.store import EventColumn, Events, Index, kept_on_index
from ..scope.selection import Scope, select

_MAX_PAIRS = 1 << 17
_SHARED: dict[Kind, list[tuple[EventColumn, ...]]] = {
    Kind.INSTANT: [("thread", "start")],
    Kind.SPAN: [("thread", "start", "name"), ("thread", "start", "locator")],
}
"""What a flow point may have in common with the event that it belongs to."""


class Pairs(NamedTuple):
    """Flow points, by their place in a batch, each with a span. A point's pairs are together."""

    place: Array
    span: Array

    def take(self, rows: Array | slice) -> "Pairs":
        return Pairs(self.place[rows], self.span[rows])


def batches(index: Index, point_ids: Array) -> Iterator[slice]:
    """Stretches of points that have a bounded number of spans around them, however deep those nest."""
    most = np.cumsum(_rows_of(index, index.events(point_ids)["track"], Kind.SPAN)[1] + 1)
    starts = run_starts(most // _MAX_PAIRS).tolist()
    return map(slice, starts, [*starts[1:], len(most)])


def spans_around(points: Events) -> Pairs:
    """On each point's track, from the inside out. Where a span carries the flow, what starts inside it is left out."""
    index, found = points.index, []
    place, rows = _with_rows(points, Kind.SPAN)
    is_outermost = index.rows.depth[rows] == 0
    place, rows = place[is_outermost], rows[is_outermost]
    while len(rows):
        times = points["start"][place]
        before = search_rows(index, rows, times, "right") - 1
        has_one = before >= row_ordinals(index, rows)[0]
        place, rows, times = place[has_one], rows[has_one], times[has_one]
        spans = index.events(ids_at(index, before[has_one]))
        found.append(Pairs(place, spans["id"]).take((spans["end"] > times) | (spans["start"] == times)))
        below = index.rows.find(index.rows.key[rows] + 1)
        goes_on = (spans["end"] >= times) & (below >= 0)
        place, rows = place[goes_on], below[goes_on]
    pairs = Pairs(*map(np.concatenate, zip(Pairs(place, place), *reversed(found), strict=True)))
    pairs = pairs.take(sort_order(pairs.place, index.gather("duration", pairs.span)))
    first = np.zeros(len(points), np.int64)
    carriers = _carriers(points, pairs)
    first[pairs.place[carriers]] = carriers
    return pairs.take(np.arange(len(pairs.place)) >= first[pairs.place])


def receiving_spans(points: Events) -> Pairs:
    """The span of its track that each point arrives in. There is none if it belongs to an instant or an async span."""
    around = spans_around(points)
    innermost = around.take(run_starts(around.place))
    is_carried = np.zeros(len(points), bool)
    is_carried[innermost.place[_carriers(points, innermost)]] = True
    is_next = ~is_carried & (points["step"] & FlowStep.NEXT > 0)
    following = _next_events(points.where(is_next), Kind.SPAN)
    spans = np.full(len(points), -1)
    spans[innermost.place] = innermost.span
    spans[is_next] = -1
    spans[np.flatnonzero(is_next)[following.place]] = following.span

    place, instants = _next_events(points, Kind.INSTANT)
    is_taken = _belong_elsewhere(points)
    is_taken[place[points.index.gather("start", instants) == points["start"][place]]] = True
    return Pairs(np.arange(len(points)), spans).take((spans >= 0) & (is_carried | ~is_taken))


def _belong_elsewhere(points: Events) -> Array:
    """Whether the point's thread starts an instant, or a span like the flow, just then on a track of its process."""
    index, found = points.index, np.zeros(len(points), bool)
    scope, times = Scope(tracks=_shared_tracks(index)), points["start"]
    for events in select(index, scope, _SHARED, starting=bounds(times)) if len(points) else ():
        events = events.where(np.isin(events["start"], times))
        for keys in _SHARED[events.kind]:
            found |= np.isin(_hashes(points, keys), _hashes(events, keys))
    return found


@kept_on_index(1)
def _shared_tracks(index: Index) -> frozenset[int]:
    threads = index.catalog.threads
    return frozenset(id for id, track in enumerate(index.catalog.tracks) if threads[track.thread].tid is None)


def _hashes(events: Events, keys: Sequence[EventColumn]) -> Array:
    """Signed, as `isin` of numpy 2.0 overflows on large unsigned numbers."""
    hashes = reduce(lambda mixed, key: scramble(mixed ^ events[key].astype(np.uint64)), keys, np.zeros(1, np.uint64))
    return hashes.view(np.int64)


def _carriers(points: Events, pairs: Pairs) -> Array:
    """At most one pair for each point: a span that starts with it, and is the same event or else has its name."""
    spans = points.index.events(pairs.span)
    distance = np.abs(spans["locator"] - points["locator"][pairs.place])
    is_alike = (distance == 0) | (spans["name"] == points["name"][pairs.place])
    rows = np.flatnonzero(is_alike & (spans["start"] == points["start"][pairs.place]))
    rows = rows[sort_order(pairs.place[rows], distance[rows])]
    nearest: Array = rows[run_starts(pairs.place[rows])]
    return nearest


def _next_events(points: Events, kind: Kind) -> Pairs:
    """For each point, the first event of its track that starts with it or later."""
    index = points.index
    place, rows = _with_rows(points, kind)
    after = search_rows(index, rows, points["start"][place])
    has_one = after < row_ordinals(index, rows)[1]
    pairs = Pairs(place[has_one], ids_at(index, after[has_one]))
    pairs = pairs.take(sort_order(pairs.place, index.gather("start", pairs.span)))
    return pairs.take(run_starts(pairs.place))


def _with_rows(points: Events, kind: Kind) -> tuple[Array, Array]:
    """Each point's place, with each row of its track."""
    first, counts = _rows_of(points.index, points["track"], kind)
    return np.repeat(np.arange(len(points)), counts), ranges(first, counts)


def _rows_of(index: Index, tracks: Array, kind: Kind) -> tuple[Array, Array]:
    """Each track's first row of a kind, and how many it has."""
    first, stop = (np.searchsorted(index.rows.key, row_key(tracks, each)) for each in (kind, kind + 1))
    return first, stop - first
