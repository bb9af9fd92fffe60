"""Searching rows by time, through the directory of pages. Each function answers for many rows at once."""

from functools import partial
from typing import Any, Literal

import numpy as np

from ...core.arrays import ranges, run_edges, run_lengths
from ...core.columns import joint_clock, sort_order
from ...core.model import Array
from ..layout import PILE
from .store import Index, kept_on_index


def bisect(read: Any, low: Array, high: Array, wanted: Any, side: Literal["left", "right"] = "left") -> Array:
    """`searchsorted` within many ascending stretches; `read` gives the values at some positions."""
    low, count = low.copy(), high - low
    for _ in range(int(count.max(initial=0)).bit_length()):
        half = count >> 1
        values = read(np.minimum(low + half, high - 1))
        beyond = (values < wanted if side == "left" else values <= wanted) & (count > 0)
        low += np.where(beyond, half + 1, 0)
        count = np.where(beyond, count - half - 1, half)
    return low


def search_pages(index: Index, rows: Array, field: str, times: Any, side: Literal["left", "right"] = "left") -> Array:
    """Where each time belongs among its row's pages, by one of their ascending fields."""
    bounds = index.rows.pages
    return bisect(index.pages[field].take, bounds[rows], bounds[rows + 1], times, side)


def page_events(index: Index, pages: Array) -> Array:
    """The ids of the events on these pages, end to end."""
    return ranges(index.pages["event"][pages], index.pages["count"][pages].astype(np.int64))


def busy_between(index: Index, rows: Array, starts: Array, ends: Array) -> Array:
    """How much of each stretch of time the spans of its row fill."""
    if not len(rows):
        return np.zeros(0, np.int64)
    first = search_pages(index, rows, "reach", starts, "right")
    stop = np.maximum(search_pages(index, rows, "start", ends), first)
    whole = np.stack([first + 1, np.maximum(stop - 1, first + 1)], 1).clip(max=len(index.pages["busy"]) - 1)
    busy: Array = np.where(stop - first > 2, np.add.reduceat(index.pages["busy"], whole.ravel())[::2], 0)
    for pages, needed in ((first, stop > first), (stop - 1, stop > first + 1)):
        which = np.flatnonzero(needed)
        events = index.events(page_events(index, pages[which]))
        which = np.repeat(which, index.pages["count"][pages[which]])
        inside = np.minimum(events["end"], ends[which]) - np.maximum(events["start"], starts[which])
        np.add.at(busy, which, np.maximum(inside, 0))
    return busy


@kept_on_index(4)
def page_ordinals(index: Index) -> Array:
    return np.concatenate([[0], np.cumsum(index.pages["count"], dtype=np.int64)])


def row_ordinals(index: Index, rows: Any) -> tuple[Array, Array]:
    """An event's *ordinal* is its place among all events by row and time. Each row's first, and the next row's."""
    ordinals = page_ordinals(index)
    return ordinals[index.rows.pages[rows]], ordinals[index.rows.pages[rows + 1]]


def ids_at(index: Index, ordinals: Array) -> Array:
    firsts = page_ordinals(index)
    pages = np.searchsorted(firsts, ordinals, "right") - 1
    ids: Array = index.pages["event"][pages] + ordinals - firsts[pages]
    return ids


def ordinal_of(index: Index, id: int) -> int:
    row = index.events(id)["row"]
    page = search_pages(index, row, "event", id, "right")[0] - 1
    return int(page_ordinals(index)[page] + id - index.pages["event"][page])


def search_rows(index: Index, rows: Array, times: Any, side: Literal["left", "right"] = "left") -> Array:
    """The ordinal at which each time belongs among the starts of its row."""
    pages = search_pages(index, rows, "last", times, side)
    inside = pages < index.rows.pages[rows + 1]
    first = index.pages["event"][np.where(inside, pages, 0)]
    stop = first + index.pages["count"][np.where(inside, pages, 0)]
    found = bisect(partial(index.gather, "start"), first, stop, times, side)
    ordinals: Array = page_ordinals(index)[pages] + np.where(inside, found - first, 0)
    return ordinals


def pages_between(index: Index, rows: Array, start_ns: int, end_ns: int) -> tuple[Array, Array]:
    """The pages that touch a stretch of time, row after row; and for each, its row's place in `rows`."""
    first = search_pages(index, rows, "reach", start_ns)
    first = np.where(index.rows.lane[rows] == PILE, index.rows.pages[rows], first)
    counts = np.maximum(search_pages(index, rows, "start", end_ns, "right") - first, 0)
    return ranges(first, counts), np.repeat(np.arange(len(rows)), counts)


def last_to_start(index: Index, rows: Array, times: Array) -> Array:
    """The id of the last event of each row that starts at its time or before; -1 if none does, or the row is -1.

    It is for many times on each row: the pages that they fall on are read once, and not searched for each.
    """
    if (is_absent := rows < 0).any() or not len(rows):
        found, present = np.full(len(rows), -1), np.flatnonzero(~is_absent)
        if len(present):
            found[present] = last_to_start(index, rows[present], times[present])
        return found
    order = sort_order(rows, times)
    rows, times = rows[order], times[order]
    firsts, lasts = run_edges(rows)
    own, low, high = rows[firsts], times[firsts], times[lasts]

    # A *claim* is the first of the sorted times that lies at or after some start. It holds up to the next claim.
    # The times of all rows are searched at once, on a clock where each row comes after the one before.
    joint = joint_clock(rows, times)[0]
    is_shifted = bool((joint[lasts] - joint[firsts] == high - low).all())

    def claims(starts: Array, run: Array) -> Array:
        if not is_shifted:  # the clock had no room, and gave ranks
            return bisect(times.take, firsts[run], lasts[run] + 1, starts)
        return joint.searchsorted(np.maximum(starts - low.take(run), 0) + joint[firsts].take(run))

    first_page = np.maximum(search_pages(index, own, "start", low, "right") - 1, index.rows.pages[own])
    counts = np.maximum(search_pages(index, own, "start", high, "right") - first_page, 0)
    pages, run = ranges(first_page, counts), np.arange(len(own)).repeat(counts)
    is_needed = np.diff(claims(index.pages["start"][pages], run), append=len(times)) > 0
    pages, run = pages[is_needed], run[is_needed]
    ids, run = page_events(index, pages), run.repeat(index.pages["count"][pages])
    starts = index.gather("start", ids)
    is_early = starts <= high.take(run)
    places = np.full(len(times), -1)
    claimed = claims(starts[is_early], run[is_early])
    places[claimed] = ids[is_early]
    is_claim = np.zeros(len(times), bool)
    is_claim[firsts] = is_claim[claimed] = True
    claimed = np.flatnonzero(is_claim)
    found = np.empty(len(times), np.int64)
    found[order] = places[claimed].repeat(run_lengths(claimed, len(times)))
    return found
