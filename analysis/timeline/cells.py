"""What each cell of a timeline shows.

A page narrower than a cell stands for its events, and only the others are opened. A row has at most one such page for
each cell, so the cost follows the screen and not the trace. Under a filter every page in view is opened.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import first_of_greatest, ranges, run_lengths, run_starts
from ...core.columns import joint_clock
from ...core.model import Array
from ...core.progress import checkpoint
from ...index.layout import PILE
from ...index.reading.search import ids_at, page_events, page_ordinals, pages_between, row_ordinals, search_rows
from ...index.reading.store import Index
from ..scope.selection import compiled

_PAGES_AT_ONCE = 4096


class Window(NamedTuple):
    """Cell `c` covers `step_ns` from `start_ns + c * step_ns`."""

    start_ns: int
    step_ns: int
    cells: int

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.step_ns * self.cells

    def cell_of(self, time_ns: int) -> int:
        return (time_ns - self.start_ns) // self.step_ns

    def time_of(self, cell: int) -> int:
        return self.start_ns + cell * self.step_ns


class Cells(NamedTuple):
    """Each has a line for each row and a column for each cell."""

    event: Array
    """The event that fills most of the cell, or one of those in it; -1 where there is none."""
    name: Array
    busy: Array
    """From 0 to 1."""
    wide: Array
    """Whether that event is at least a cell long and fills half of this one."""


class _Pieces(NamedTuple):
    """Events, and pages that stand for theirs, by line and time."""

    line: Array
    start: Array
    end: Array
    busy: Array
    peak: Array
    event: Array
    page: Array
    """-1 for an event."""


def row_cells(index: Index, rows: Array, window: Window, where: str = "") -> Cells:
    size = len(rows) * window.cells
    event, page = np.full(size, -1), np.full(size, -1)
    busy, score, wide = np.zeros(size), np.full(size, -1), np.zeros(size, bool)
    pages, lines = pages_between(index, rows, window.start_ns, window.end_ns - 1)
    at_once = _PAGES_AT_ONCE if where else max(len(pages), 1)
    for first in range(0, len(pages), at_once):
        checkpoint(first / len(pages))
        pieces = _pieces(index, pages[first : first + at_once], lines[first : first + at_once], window, where)
        if len(pieces.line) and (index.rows.lane[rows] == PILE).any():
            pieces = _without_overlap(pieces)
        which, cell, inside = spread(pieces.line, pieces.start, pieces.end, window)
        if not len(which):
            continue
        starts = run_starts(cell)
        length = (pieces.end - pieces.start).take(which)
        share = np.add.reduceat(pieces.busy.take(which) * (inside / np.maximum(length, 1)), starts)
        weight = np.minimum(inside, pieces.peak.take(which))
        best = np.maximum.reduceat(weight, starts)
        winner, cell = which[first_of_greatest(weight, starts, best)], cell[starts]
        busy[cell] += share / window.step_ns
        better = best > score[cell]
        winner, cell, best = winner[better], cell[better], best[better]
        event[cell], page[cell], score[cell] = pieces.event[winner], pieces.page[winner], best
        wide[cell] = (pieces.peak[winner] >= window.step_ns) & (best * 2 >= window.step_ns) & (pieces.page[winner] < 0)
    name = np.zeros(size, np.int64)
    filled = np.flatnonzero(event >= 0)
    name[filled] = np.where(page[filled] >= 0, index.pages["name"][page[filled]], index.gather("name", event[filled]))
    return Cells(*(values.reshape(len(rows), window.cells) for values in (event, name, busy.clip(0, 1), wide)))


def matched_cells(index: Index, rows: Array, window: Window, where: str) -> Array:
    """For each row and cell, whether an event that passes a filter is in it.

    A page is opened only while one of its cells has no match. Where matches are common, a few events settle them all.
    """
    directory, is_matched = index.pages, np.zeros(len(rows) * window.cells, bool)
    pages, lines = pages_between(index, rows, window.start_ns, window.end_ns - 1)
    first, last = (
        ((directory[edge].take(pages) - window.start_ns) // window.step_ns).clip(0, window.cells - 1)
        + lines * window.cells
        for edge in ("start", "reach")
    )

    def look(places: Array, counts: Array) -> None:
        ids = ranges(directory["event"].take(pages.take(places)), counts)
        events = compiled(index, where).apply(index.events(ids))
        line = lines.take(places).repeat(counts)[events.places]
        is_matched[spread(line, events["start"], events["end"], window)[1]] = True

    look(leading := run_starts(first), np.ones_like(leading))
    for start in range(0, len(pages), _PAGES_AT_ONCE):
        checkpoint(start / len(pages))
        places = np.arange(start, min(start + _PAGES_AT_ONCE, len(pages)))
        unmatched = np.append(0, (~is_matched).cumsum())
        places = places[unmatched[last[places] + 1] > unmatched[first[places]]]
        look(places, directory["count"].take(pages.take(places)).astype(np.int64))
    return is_matched.reshape(len(rows), window.cells)


def _pieces(index: Index, pages: Array, lines: Array, window: Window, where: str) -> _Pieces:
    """A narrow page may stand for its events even where it lies across the edge of a cell."""
    directory = index.pages
    start, reach = directory["start"].take(pages), directory["reach"].take(pages)
    opened = (reach - start >= window.step_ns) | (start < window.start_ns) | (reach >= window.end_ns) | bool(where)
    if not where and len(wide := np.flatnonzero(opened)) > (limit := 2 * window.cells + 4):
        opened[wide[limit:][lines[wide[limit:]] == lines[wide[:-limit]]]] = False  # on a pile, every page can be wide
    sums = {
        "start": start,
        "reach": reach,
        "busy": directory["busy"].take(pages),
        "peak": directory["peak"].take(pages),
    }
    if not where:  # zoomed far out, a cell holds many whole pages: they become one piece
        first, last = ((times - window.start_ns) // window.step_ns for times in (start, reach))
        alone = opened | (first != last)
        leads = np.flatnonzero(
            np.append(True, alone[1:] | alone[:-1] | (first[1:] != first[:-1]) | (lines[1:] != lines[:-1]))
        )
        peak = np.maximum.reduceat(sums["peak"], leads)
        pages, lines, opened = pages[first_of_greatest(sums["peak"], leads, peak)], lines[leads], opened[leads]
        sums = {
            "start": start[leads],
            "reach": np.maximum.reduceat(reach, leads),
            "busy": np.add.reduceat(sums["busy"], leads),
            "peak": peak,
        }
    counts = np.where(opened, directory["count"].take(pages), 1)
    is_event = np.repeat(opened, counts)
    ids = ranges(directory["event"].take(pages), counts)
    line, page = np.repeat(lines, counts), np.repeat(np.where(opened, -1, pages), counts)
    if where:
        events = compiled(index, where).apply(index.events(ids))
        kept, duration = events.places, events["duration"]
        return _Pieces(line[kept], events["start"], events["end"], duration, duration, events["id"], page[kept])
    start, duration = np.zeros(len(ids), np.int64), np.zeros(len(ids), np.int64)
    events = index.events(ids[is_event])
    start[is_event], duration[is_event] = events["start"], events["duration"]
    end, busy, peak = start + duration, duration, duration.copy()
    places = np.flatnonzero(~is_event)
    for values, field in ((start, "start"), (end, "reach"), (busy, "busy"), (peak, "peak")):
        values[places] = sums[field][~opened]
    return _Pieces(line, start, end, busy, peak, ids, page)


def _without_overlap(pieces: _Pieces) -> _Pieces:
    """Each piece keeps only what sticks out past those before it."""
    start, end = joint_clock(pieces.line, pieces.start, pieces.end)
    covered = np.maximum.accumulate(end)
    sticks_out = np.flatnonzero(np.append(True, (end[1:] > covered[:-1]) | (start[1:] >= covered[:-1])))
    pieces = _Pieces(*(values[sticks_out] for values in pieces))
    before = np.where(np.append(False, pieces.line[1:] == pieces.line[:-1]), np.roll(pieces.end, 1), pieces.start)
    start = np.maximum(pieces.start, before)
    return pieces._replace(start=start, busy=np.minimum(pieces.busy, pieces.end - start))


def spread(line: Array, starts: Array, ends: Array, window: Window) -> tuple[Array, Array, Array]:
    """An entry for each cell that each interval touches: which, the cell counted through all lines, the time in it."""
    start = np.maximum(starts, window.start_ns) - window.start_ns
    end = np.minimum(ends, window.end_ns) - window.start_ns
    first = start // window.step_ns
    counts = np.maximum(end - 1, start) // window.step_ns - first + 1
    counts[(first >= window.cells) | ((end <= 0) & (starts < window.start_ns))] = 0
    which, cell = np.repeat(np.arange(len(counts)), counts), ranges(first, counts)
    edge = cell * window.step_ns
    inside = np.minimum(end.take(which), edge + window.step_ns) - np.maximum(start.take(which), edge)
    return which, line.take(which) * window.cells + cell, inside


def counter_levels(index: Index, rows: Array, window: Window) -> Array:
    """For each of some ascending rows and each cell, the greatest value held there; NaN before the first point."""
    if not len(rows):
        return np.zeros((0, window.cells))
    edges = np.tile(window.start_ns + window.step_ns * np.arange(window.cells + 1), len(rows))
    of_edge = rows.repeat(window.cells + 1)
    bounds, after = (search_rows(index, of_edge, edges, side) for side in ("left", "right"))
    is_held, levels = after > row_ordinals(index, of_edge)[0], np.full(len(edges), np.nan)
    levels[is_held] = index.events(ids_at(index, after[is_held] - 1))["value"]

    # A cell has the points from its bound up to the next. A page with no bound inside it stands for its points.
    pages, _ = pages_between(index, rows, window.start_ns, window.end_ns - 1)
    firsts, stops = page_ordinals(index)[pages], page_ordinals(index)[pages + 1]
    opened = bounds.searchsorted(firsts, "right") < bounds.searchsorted(stops)
    counts = np.where(opened, stops - firsts, 1)
    values = index.pages["peak"].take(pages).view("<f8").repeat(counts)
    values[opened.repeat(counts)] = index.events(page_events(index, pages[opened]))["value"]
    places = ranges(firsts, counts).searchsorted(bounds)
    greatest = np.fmax.reduceat(np.append(values, np.nan), places)
    np.fmax(levels, greatest, out=levels, where=run_lengths(places, len(values)) > 0)
    return levels.reshape(len(rows), -1)[:, :-1]


def counter_limits(index: Index, row: int) -> tuple[float, float]:
    pages = slice(*index.rows.pages[row : row + 2])
    return float(index.pages["busy"][pages].view("<f8").min()), float(index.pages["peak"][pages].view("<f8").max())
