"""From one event to another. Without a filter, none of this depends on the size of the trace."""

import numpy as np

from ...core.arrays import constant, ranges, run_lengths, run_starts, unique
from ...core.model import Array, Kind
from ...core.progress import checkpoint
from ...index.layout import PILE, row_key
from ...index.reading.search import (
    ids_at,
    last_to_start,
    ordinal_of,
    page_events,
    pages_between,
    row_ordinals,
    search_rows,
)
from ...index.reading.store import Events, Index, kept_on_index
from ..scope.selection import Scope, restrict
from .sums import waiting_of

_MAX_CANDIDATES = 1 << 18


def step(index: Index, rows: Array, time_ns: int, current: int | None, count: int, scope: Scope) -> int | None:
    """The event `count` places on (or back) among those of some rows, by start; the last there is, if fewer are left.

    The place to go from is the event `current`, or else a time.
    """
    forward, left, found = count > 0, abs(count), None
    ordinal = None if current is None else ordinal_of(index, current)
    first, stop = row_ordinals(index, rows)
    if ordinal is None:
        places = search_rows(index, rows, time_ns, "left")
    else:  # events that start together go by ordinal
        time_ns = int(index.events(current)["start"][0])
        low, high = (search_rows(index, rows, time_ns, side) for side in ("left", "right"))
        places = np.clip(ordinal + forward, low, high)
    low_ns, high_ns = scope.limits(index)
    if forward:
        stop = search_rows(index, rows, high_ns, "right") if scope.end_ns is not None else stop
    elif scope.start_ns is not None:
        first = np.maximum(search_rows(index, rows, low_ns) - 1, first)
    total, batch = max(int((stop - places if forward else places - first).sum()), 1), left
    while left and (remaining := np.maximum(stop - places if forward else places - first, 0)).any():
        checkpoint(1 - remaining.sum() / total)
        which, ordinals = _nearest(index, places, remaining, min(batch, _MAX_CANDIDATES), forward)
        places = places + np.bincount(which, minlength=len(rows)) * (1 if forward else -1)
        ids = restrict(index.events(ids_at(index, ordinals)), scope)["id"][:left]
        found, left, batch = int(ids[-1]) if len(ids) else found, left - len(ids), batch * 8
    return found


def _nearest(index: Index, places: Array, remaining: Array, wanted: int, forward: bool) -> tuple[Array, Array]:
    """Up to `wanted` of the next events in that direction, nearest first: each one's row, and its ordinal."""
    sign = 1 if forward else -1
    live = np.flatnonzero(remaining)
    counts = np.minimum(remaining[live], min(wanted, max(_MAX_CANDIDATES // len(live), 1)))
    which = np.repeat(live, counts)
    ordinals = places[which] + sign * ranges(np.zeros_like(counts), counts) - (not forward)
    order = np.lexsort((sign * ordinals, sign * index.gather("start", ids_at(index, ordinals))))
    # Past the last candidate of a row that has more, that row's next event may be missing.
    is_limit = np.zeros(len(ordinals), bool)
    is_limit[(np.cumsum(counts) - 1)[counts < remaining[live]]] = True
    sure = order[: int(is_limit[order].argmax()) + 1 if is_limit.any() else None][:wanted]
    return which[sure], ordinals[sure]


@kept_on_index(4)
def longest_between(
    index: Index, row: int, start_ns: int, end_ns: int, scope: Scope, working: bool = False
) -> int | None:
    """The event in scope that takes most of a row from one time up to another; if `working`, not a wait if possible."""
    pages, _ = pages_between(index, np.array([row]), start_ns, end_ns - 1)
    if len(pages) > 3:  # the two at the edges, and those that hold the longest events
        inner = pages[1:-1]
        best = np.argsort(-index.pages["peak"][inner], kind="stable")[: 1024 if scope.where else 64 if working else 1]
        pages = unique(pages[[0, -1]], inner[best])
    events = index.events(page_events(index, pages))
    events = events.where((events["start"] < end_ns) & ((events["end"] > start_ns) | (events["start"] >= start_ns)))
    if not len(events := restrict(events, scope)):
        return None
    inside = np.minimum(events["end"], end_ns) - np.maximum(events["start"], start_ns)
    if working:
        inside[waiting_of(events, Kind(index.rows.kind[row])) * 2 > events["duration"]] = -1
    return int(events["id"][inside.argmax()])


@kept_on_index(256)
def parent(index: Index, id: int) -> int | None:
    found = int(parents(index.events(id))[0])
    return None if found < 0 else found


def parents(events: Events) -> Array:
    """The id of the event that each is nested in, or -1."""
    if not events["depth"].any():
        return constant(-1, len(events))
    keys = events["track"], events["kind"], events["lane"], events["depth"]
    firsts = run_starts(*keys)
    track, kind, lane, depth = (key[firsts] for key in keys)
    rows = np.where((depth > 0) & (lane != PILE), events.index.rows.find(row_key(track, kind, lane, depth - 1)), -1)
    return last_to_start(events.index, rows.repeat(run_lengths(firsts, len(events))), events["start"])


def longest_child(index: Index, id: int) -> int | None:
    event = index.events(id)
    [row] = index.rows.find(row_key(event["track"], event["kind"], event["lane"], event["depth"] + 1)).tolist()
    if row < 0 or not event["duration"][0]:
        return None
    return longest_between(index, row, int(event["start"][0]), int(event["end"][0]), Scope())


def events_at(index: Index, rows: Array, time_ns: int) -> Events:
    """The event of each row that holds this time, where there is one."""
    before = search_rows(index, rows, time_ns, "right") - 1
    events = index.events(ids_at(index, before[before >= row_ordinals(index, rows)[0]]))
    return events.where((events["end"] > time_ns) | (events["start"] == time_ns))
