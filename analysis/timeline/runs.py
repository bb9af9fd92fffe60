"""Naming a *run*: neighbouring events of a row that are each too small to draw."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import first_of_greatest, ranges, run_starts
from ...core.columns import sort_order
from ...core.model import Array
from ...index.reading.search import ids_at, search_rows
from ...index.reading.store import Index, kept_on_index
from .sums import STRETCH_EVENTS, sums_of

_MAX_READ = 1 << 16
"""A run with more events than this outside stretches has so many names that it is left without one."""
_STEADY_CELLS = 4


class Leader(NamedTuple):
    name: int
    events: int
    time: int
    part: float
    """Of the time of all the run's events; if they take none, of their number."""


def leaders(index: Index, rows: Array, starts: Array, ends: Array) -> list[list[Leader]]:
    """For each run, the two names with the greatest part. A run is the events of a row that start between two times."""
    found: list[list[Leader]] = [[] for _ in rows]
    if not len(rows):
        return found
    sums, stretches = sums_of(index), _stretches(index)
    low, high = search_rows(index, np.tile(rows, 2), np.append(starts, ends)).reshape(2, -1)
    first = stretches.searchsorted(low)
    whole = np.maximum(stretches.searchsorted(high - STRETCH_EVENTS, "right") - first, 0)
    is_known = high - low - whole * STRETCH_EVENTS <= _MAX_READ
    whole, high = whole * is_known, np.where(is_known, high, low)

    # A run with n whole stretches has n + 1 gaps around them, most of them empty. Their events are read.
    inner, places = stretches[ranges(first, whole)], whole.cumsum()
    gap_starts, gap_ends = np.insert(inner + STRETCH_EVENTS, places - whole, low), np.insert(inner, places, high)
    events = index.events(ids_at(index, ranges(gap_starts, gap_ends - gap_starts)))
    event_runs = np.arange(len(rows)).repeat(whole + 1).repeat(gap_ends - gap_starts)
    first_entry = sums.first.searchsorted(low)
    entries = np.maximum(sums.first.searchsorted(high - STRETCH_EVENTS, "right") - first_entry, 0)
    stored = ranges(first_entry, entries)

    run = np.append(event_runs, np.arange(len(rows)).repeat(entries))
    if not len(run):
        return found
    name = np.append(events["name"], sums.name[stored])
    order = np.arange(len(run))[sort_order(run, name)]
    groups = run_starts(run[order], name[order])
    time = np.add.reduceat(np.append(events["duration"], sums.time[stored])[order], groups)
    count = np.add.reduceat(np.append(np.ones(len(events), np.int64), sums.events[stored])[order], groups)
    run, name = run[order[groups]], name[order[groups]]
    weight, firsts = np.where(np.bincount(run, time)[run] > 0, time, count), run_starts(run)
    part = weight / np.bincount(run, weight)[run]
    for _ in range(2):
        best = first_of_greatest(weight, firsts, np.maximum.reduceat(weight, firsts))
        best = best[weight[best] > 0]
        for place, *own in zip(*(values[best].tolist() for values in (run, name, count, time, part)), strict=True):
            found[place].append(Leader(*own))
        weight[best] = 0
    return found


@kept_on_index(1)
def _stretches(index: Index) -> Array:
    first = sums_of(index).first
    return first[run_starts(first)]


def changes(names: list[int]) -> list[int]:
    """Where a run ends and another starts, given the name that shows in each cell, or -1 for an empty one.

    That is where a name holds for a few cells, after another has. One cell's name is too much a matter of chance.
    """
    found, steady, current, since, cells = [], -1, -1, 0, 0
    for x, name in enumerate(names):
        if name < 0:
            continue
        if name != current:
            current, since, cells = name, x, 0
        cells += 1
        if cells == _STEADY_CELLS and name != steady:
            found.append(since)
            steady = name
    return found[1:]
