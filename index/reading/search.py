"""Searching rows by time, through the directory of pages. Each function answers for many rows at once."""

from functools import partial
from typing import Any, Literal

import numpy as np

from ...core.arrays import ranges, run_edges, run_lengths, run_starts
from ...core.columns import sort_order
from ...core.model import Array
from ..layout import PILE
from .store import Index, kept_on_index

_READ_AT_ONCE = 2048


def bisect(read: Any, low: Array, high: Array, wanted: Any, side: Literal["left", "right"] = "left") -> Array:
    """`searchsorted` within many ascending stretches; `read` gives the values at some positions."""
    if len(low) == 1 and high[0] - low[0] <= _READ_AT_ONCE:
        found: Array = low + read(np.arange(low[0], high[0])).searchsorted(wanted, side)
        return found
    # Each round cuts every stretch into parts, and keeps the one that holds the answer. The fewer the stretches, the
    # more parts: one call of numpy costs more than reading some hundred values.
    parts = 1 << max((_READ_AT_ONCE // max(len(low), 1)).bit_length() - 1, 1)
    low, last, size = low.copy(), high - 1, 1 << int((high - low).max(initial=0)).bit_length()
    while size > 1:
        step = max(size // parts, 1)
        ends = low + np.arange(step - 1, size - 1, step)[:, None]
        values = read(np.minimum(ends, last).ravel()).reshape(ends.shape)
        low += ((values < wanted if side == "left" else values <= wanted) & (ends <= last)).sum(axis=0) * step
        size = step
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
    if not len(rows):
        return np.zeros(0, np.int64)
    is_grouped = ((times[1:] >= times[:-1]) | (rows[1:] != rows[:-1])).all()
    order = slice(None) if is_grouped and len(run_starts(rows)) <= len(index.rows) else sort_order(rows, times)
    rows, times = rows[order], times[order]
    firsts, lasts = run_edges(rows)
    own, low, high = rows[firsts].clip(0), times[firsts], times[lasts]

    # A start *claims* the times of its run from the first that is no earlier, up to the next claim.
    # All runs are searched at once, on a clock where each comes after the one before, if 64 bits have room for that.
    spreads = high - low + 1
    shifts = spreads.cumsum() - spreads - low
    joint = times + shifts.repeat(lasts - firsts + 1) if spreads.sum(dtype=np.float64) < 2.0**62 else None

    def claims(starts: Array, lengths: Array) -> Array:
        """For so many starts of each run."""
        if joint is None:
            return bisect(times.take, firsts.repeat(lengths), lasts.repeat(lengths) + 1, starts)
        inside = np.minimum(np.maximum(starts, low.repeat(lengths)), (high + 1).repeat(lengths))
        places: Array = joint.searchsorted(inside + shifts.repeat(lengths))
        return places

    first_page = np.maximum(search_pages(index, own, "start", low, "right") - 1, index.rows.pages[own])
    counts = (search_pages(index, own, "start", high, "right") - first_page).clip(0) * (rows[firsts] >= 0)
    pages, run = ranges(first_page, counts), np.arange(len(own)).repeat(counts)
    is_needed = np.diff(claims(index.pages["start"][pages], counts), append=len(times)) > 0
    ids = page_events(index, pages := pages[is_needed])
    lengths = np.bincount(run[is_needed], index.pages["count"][pages], len(own)).astype(np.int64)
    # Each run is first claimed for none, which holds for the times before its row's first event.
    opens = lengths.cumsum() - lengths
    claimed = np.insert(claims(index.gather("start", ids), lengths), opens, firsts)
    found = np.empty(len(times), np.int64)
    found[order] = np.insert(ids, opens, -1).repeat(run_lengths(claimed, len(times)))
    return found
