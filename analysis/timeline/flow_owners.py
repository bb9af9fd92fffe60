"""The event that each of many flow points belongs to."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import ranges, run_starts, unique
from ...core.model import Array, FlowStep, Kind, Role
from ...index.reading.search import ids_at, last_to_start, page_events, pages_between, row_ordinals, search_rows
from ...index.reading.store import Events

_PAGES_AT_ONCE = 2048
_PAIRS_AT_ONCE = 1 << 18


def owners(points: Events) -> Array:
    """Their ids; -1 where the point's thread has no event for it. The first rule that finds one decides."""
    index, found = points.index, np.full(len(points), -1)
    if not len(points):
        return found
    on_state, is_next = index.track_roles[points["track"]] == Role.STATE, points["step"] & FlowStep.NEXT > 0

    def left(wanted: Array) -> Iterator[tuple[Array, Events]]:
        if len(rows := np.flatnonzero(wanted & (found < 0))):
            yield rows, index.events(points["id"][rows])

    for rows, some in left(~on_state):
        found[rows] = _starting_with(some)
    for kind in (Kind.SPAN, Kind.INSTANT, Kind.ACTIVITY):
        for rows, some in left(~is_next & (~on_state | (kind is Kind.ACTIVITY))):
            found[rows] = _holding(some, kind)
    for rows, some in left(np.ones(len(points), bool)):
        found[rows] = _nearest_span(some)
    return found


def _starting_with(points: Events) -> Array:
    """The event of its thread that starts at a point, and carries the flow; else one of the flow's name; else the
    instant nearest in the file.
    """
    index, times = points.index, unique(points["start"])
    # Async events and process-wide instants lie on tracks that are not their thread's, so all rows are looked at.
    rows = np.flatnonzero(np.isin(index.rows.kind, [Kind.SPAN, Kind.INSTANT]))
    pages, _ = pages_between(index, rows, int(times[0]), int(times[-1]))
    first, last = index.pages["start"][pages], index.pages["last"][pages]
    pages, ids = pages[times.searchsorted(first) < times.searchsorted(last, "right")], [pages[:0]]
    for at in range(0, len(pages), _PAGES_AT_ONCE):
        near = page_events(index, pages[at : at + _PAGES_AT_ONCE])
        ids.append(near[np.isin(index.gather("start", near), times)])
    starting, found = index.events(np.concatenate(ids)), np.full(len(points), -1)
    if not len(starting):
        return found
    moments = (times.searchsorted(each["start"]) << 32 | each["thread"] for each in (points, starting))
    for point, places in _pairs(*moments):
        events = index.events(starting["id"][places])
        distance, differs = (
            np.abs(events["locator"] - points["locator"][point]),
            events["name"] != points["name"][point],
        )
        fits = (events["kind"] == Kind.INSTANT) | ~differs | (distance == 0)
        _keep_least(found, point, events["id"], fits, distance > 0, differs, distance)
    return found


def _holding(points: Events, kind: Kind) -> Array:
    """The shortest event of this kind that its thread was in."""
    index, found = points.index, np.full(len(points), -1)
    for point, rows in _with_rows(points, kind):
        ids, time = last_to_start(index, rows, points["start"][point]), points["start"][point]
        events = index.events(ids.clip(0))
        holds = (ids >= 0) & ((events["end"] > time) | (events["start"] == time))
        _keep_least(found, point, ids, holds, events["duration"], -events["depth"])
    return found


def _nearest_span(points: Events) -> Array:
    """The next that its thread starts, for a flow that comes in; and the last, for one that only goes out."""
    index, found = points.index, np.full(len(points), -1)
    for point, rows in _with_rows(points, Kind.SPAN):
        sign = np.where(points["step"][point] & (FlowStep.IN | FlowStep.NEXT), 1, -1)
        ordinals = search_rows(index, rows, points["start"][point]) - (sign < 0)
        first, stop = row_ordinals(index, rows)
        ids = ids_at(index, ordinals.clip(first, stop - 1))
        exists = (ordinals >= first) & (ordinals < stop)
        # A flow that names the next span means the next on its own track, not a call that another source recorded.
        is_aside = (points["step"][point] & FlowStep.NEXT > 0) & (index.rows.track[rows] != points["track"][point])
        _keep_least(found, point, ids, exists, is_aside, sign * index.gather("start", ids), sign * ordinals)
    return found


def _with_rows(points: Events, kind: Kind) -> Iterator[tuple[Array, Array]]:
    """Each point's place, with each row of this kind on its thread."""
    rows = np.flatnonzero(points.index.rows.kind == kind)
    threads = points.index.track_threads[points.index.rows.track[rows]]
    return ((point, rows[places]) for point, places in _pairs(points["thread"], threads))


def _pairs(ours: Array, theirs: Array) -> Iterator[tuple[Array, Array]]:
    """The places of all pairs of equal values, in batches. The pairs of one of `ours` stay together."""
    order = np.argsort(theirs, kind="stable")
    first, stop = (theirs[order].searchsorted(ours, side) for side in ("left", "right"))
    counts = stop - first
    for part in np.split(np.arange(len(ours)), run_starts(counts.cumsum() // _PAIRS_AT_ONCE)[1:]):
        if counts[part].any():
            yield part.repeat(counts[part]), order[ranges(first[part], counts[part])]


def _keep_least(found: Array, point: Array, ids: Array, fits: Array, *keys: Array) -> None:
    """Give each point the id that is least by these keys, among those of its own that fit."""
    rows = np.flatnonzero(fits)
    rows = rows[np.lexsort([key[rows] for key in reversed((point, *keys))])]
    best = rows[run_starts(point[rows])]
    found[point[best]] = ids[best]
