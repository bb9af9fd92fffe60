"""Following flows and wake-ups from an event to the one that it caused, or back."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges, unique
from ...core.model import Array, FlowStep, Kind, Role
from ...index.reading.search import ids_at, ordinal_of, page_events, pages_between, row_ordinals, search_rows
from ...index.reading.store import Events, Index, kept_on_index
from ..scope.selection import Scope, select
from .flow_owners import owners

_MAX_POINTS = 4096
_MAX_CHECKED = 16
_FIRST_REACH_NS = 1_000_000
_MAX_PAGES = 8192
"""Beyond so many, whole blocks are quicker to read."""


class FlowEnd(NamedTuple):
    number: int
    """The count that `]f` or `[f` takes to follow it."""
    forward: bool
    event: int


def flow_ends(index: Index, id: int, most: int = 9) -> list[FlowEnd]:
    """The events at the other ends of an event's first flows, those that leave it first."""
    found = []
    for forward in (True, False):
        for number, other in enumerate(other_ends(index, flow_points(index, id, forward)[:most], forward), 1):
            if other is not None and (event := owner(index, other)) is not None:
                found.append(FlowEnd(number, forward, event))
    return found


@kept_on_index(8)
def flow_points(index: Index, id: int, forward: bool) -> list[int]:
    """Where flows leave an event, or enter it, on its thread: its own first, then those of what ran inside it."""
    if not index.header.counts[Kind.FLOW]:
        return []
    event = index.events(id)
    thread, start, end = (int(event[key][0]) for key in ("thread", "start", "end"))
    if index.catalog.tracks[event["track"][0]].role is Role.STATE and not forward:
        start = end = _next_running(index, id)
    rows = _rows_of(index, thread, Kind.FLOW)
    spans = _rows_of(index, thread, Kind.SPAN)
    before = search_rows(index, spans, start) - 1
    earlier = index.gather("start", ids_at(index, before[before >= row_ordinals(index, spans)[0]]))
    since = int(earlier.max()) + 1 if len(earlier) else index.header.start_ns
    is_instant = event["kind"][0] == Kind.INSTANT
    since = start if forward or is_instant else min(since, start)
    points = _starting(index, rows, since, end)
    leads_here = (points["start"] >= start) | (points["step"] & FlowStep.NEXT > 0)
    points = points.where(leads_here & (points["step"] & (FlowStep.OUT if forward else FlowStep.IN) > 0))
    ids: list[int] = points["id"][np.lexsort((points["start"], ~_is_own(points, event)))].tolist()
    # A point before the event, or at an instant, may belong to another event.
    unsure = set(points["id"][(points["start"] < start) | is_instant][:_MAX_CHECKED].tolist())
    return [point for point in ids if point not in unsure or owner(index, point) == id]


def _next_running(index: Index, state_id: int) -> int:
    """When the thread runs after this state, which is where its wake-up arrives."""
    first = ordinal_of(index, state_id)
    stop = min(first + 3, int(row_ordinals(index, index.events(state_id)["row"])[1][0]))  # asleep, runnable, running
    states = index.events(ids_at(index, np.arange(first, stop)))
    names = index.strings(states["name"])
    return int(states["start"][names.index("running") if "running" in names else 0])


def _is_own(points: Events, event: Events) -> Array:
    """Whether each point lies outside the event's children."""
    index = event.index
    if not event["inner"][0] or not len(points):
        return np.ones(len(points), bool)
    below = np.repeat(event["row"] + 1, len(points))
    before = np.maximum(search_rows(index, below, points["start"], "right") - 1, row_ordinals(index, below)[0])
    children = index.events(ids_at(index, before))
    own: Array = (children["start"] > points["start"]) | (children["end"] <= points["start"])
    return own


def other_end(index: Index, point_id: int, forward: bool) -> int | None:
    """The flow point that this one leads to, or comes from."""
    return other_ends(index, [point_id], forward)[0]


def other_ends(index: Index, point_ids: list[int], forward: bool) -> list[int | None]:
    """The same for several. Ends are near each other as a rule, so the search widens from them."""
    if not point_ids:
        return []
    own, header = index.events(point_ids), index.header
    first, last = int(own["start"].min()), int(own["start"].max())
    rows, reach = np.flatnonzero(index.rows.kind == Kind.FLOW), _FIRST_REACH_NS
    while True:
        times = (first, last + reach) if forward else (first - reach, last)
        pages, _ = pages_between(index, rows, *times)
        if len(pages) > _MAX_PAGES:
            scope = Scope(first) if forward else Scope(None, last)
            return _nearest_ends(own, select(index, scope, [Kind.FLOW]), forward)
        points = index.events(page_events(index, pages))
        found = _nearest_ends(
            own, [points.where((points["start"] >= times[0]) & (points["start"] <= times[1]))], forward
        )
        if None not in found or reach > header.end_ns - header.start_ns:
            return found
        reach *= 32


def _nearest_ends(own: Events, batches: Iterable[Events], forward: bool) -> list[int | None]:
    """A point that goes on to others may also be the first: then the one before it, if any, has ended its flow."""
    sign, wanted = (1, FlowStep.IN) if forward else (-1, FlowStep.OUT)
    found: list[list[tuple[int, int, int]]] = [[] for _ in range(len(own))]
    for points in batches:
        if len(points := points.where(np.logical_or.reduce([points["key"] == key for key in unique(own["key"])]))):
            times, ids, fits = sign * points["start"], points["id"], points["step"] & wanted
            columns = own["id"], own["key"], sign * own["start"], own["step"] & wanted
            for nearest, id, key, time, may_be_first in zip(found, *columns, strict=True):
                beyond = (points["key"] == key) & (times >= time) & (ids != id)
                beyond &= (fits > 0) | bool(may_be_first and not forward)
                if beyond.any():
                    nearest.append(min(zip(*(each[beyond].tolist() for each in (times, ids, fits)), strict=True)))
    return [min(nearest)[1] if nearest and min(nearest)[2] else None for nearest in found]


def owner(index: Index, point_id: int) -> int | None:
    """The event that a flow point belongs to."""
    found = int(owners(index.events(point_id))[0])
    return None if found < 0 else found


def _starting(index: Index, rows: Array, first_ns: int, last_ns: int) -> Events:
    first = search_rows(index, rows, first_ns)
    counts = np.minimum(search_rows(index, rows, last_ns, "right") - first, _MAX_POINTS)
    return index.events(ids_at(index, ranges(first, counts)))


def _rows_of(index: Index, thread: int, kind: Kind) -> Array:
    return np.flatnonzero((index.rows.kind == kind) & (index.track_threads[index.rows.track] == thread))
