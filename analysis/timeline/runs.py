"""Naming a *run*: neighbouring events of a row that are each too small to draw."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import first_of_greatest, ranges, run_starts
from ...core.columns import sort_order
from ...core.model import Array
from ...index.reading.search import ids_at, search_rows
from ...index.reading.store import Index, kept_on_index
from .sums import sums_of

_MAX_READ = 1 << 16
"""A run with more events than this outside stretches has so many names that it is left without one."""
_MANY_ENTRIES = 1 << 11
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
    begins, stops, entries_before = _stretches(index)
    low, high = search_rows(index, np.tile(rows, 2), np.append(starts, ends)).reshape(2, -1)
    first = begins.searchsorted(low)
    whole = np.maximum(stops.searchsorted(high, "right") - first, 0)

    # A run with n whole stretches has n + 1 gaps around them, most of them empty. Their events are read.
    inner, places = ranges(first, whole), whole.cumsum()
    gap_starts, gap_ends = np.insert(stops[inner], places - whole, low), np.insert(begins[inner], places, high)
    gaps, gap_runs = gap_ends - gap_starts, np.arange(len(rows)).repeat(whole + 1)
    is_known = np.bincount(gap_runs, gaps) <= _MAX_READ
    gaps *= is_known[gap_runs]
    events, event_runs = index.events(ids_at(index, ranges(gap_starts, gaps))), gap_runs.repeat(gaps)
    entries = (entries_before[first + whole] - entries_before[first]) * is_known
    read = event_runs, events["name"], events["duration"], np.ones(len(events), np.int64)

    run, name, time, count = map(
        np.concatenate, zip(read, *_stored(index, entries_before[first], entries), strict=True)
    )
    if not len(run):
        return found
    order = np.arange(len(run))[sort_order(run, name)]
    groups = run_starts(run[order], name[order])
    time, count = np.add.reduceat(time[order], groups), np.add.reduceat(count[order], groups)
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


def _stored(index: Index, firsts: Array, counts: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The run, name, time and events of each run's entries in the sums. Many are added up by name where they lie."""
    sums, is_long = sums_of(index), counts > max(_MANY_ENTRIES, index.string_count // 8)
    few = ranges(firsts, counts * ~is_long)
    yield np.arange(len(counts)).repeat(counts * ~is_long), sums.name[few], sums.time[few], sums.events[few]
    for run in np.flatnonzero(is_long).tolist():
        own = slice(firsts[run], firsts[run] + counts[run])
        time, events = (np.bincount(sums.name[own], values[own]) for values in (sums.time, sums.events))
        names = np.flatnonzero(events)
        yield np.full(len(names), run), names, time[names].astype(np.int64), events[names].astype(np.int64)


@kept_on_index(1)
def _stretches(index: Index) -> tuple[Array, Array, Array]:
    """For each, the ordinals at which it begins and stops, and its first entry in the sums; then the end of those."""
    sums = sums_of(index)
    entries = run_starts(sums.first)
    begins = sums.first[entries]
    return begins, begins + np.add.reduceat(sums.events, entries), np.append(entries, len(sums.first))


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
