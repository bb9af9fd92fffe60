"""The histogram above a list, alone or laid over that of a base trace."""

import numpy as np

from ...analysis.tables.histograms import Histograms
from ...core.model import Array
from ...core.text import crop
from ...core.units import format_duration, format_number
from .bars import columns
from .line import Line, cut, facts, line_width, overlay, plain_text, restyle
from .styles import DIM, PLAIN, Theme

_ROWS, _OVERLAID_ROWS = 3, 5
_LEGEND_FROM = 44
BUCKET_CELLS = 3
"""Where two are laid over each other. Narrower buckets would differ mostly by chance."""


def draw_histogram(edges: Array, counts: Array, current: int | None, theme: Theme) -> list[Line]:
    style = theme.accent._replace(bold=False)
    return _with_axis([[(" " + text, style)] for text in columns(counts, _ROWS, theme)], edges, current, theme)


def draw_overlaid(both: Histograms, current: int | None, cells: int, theme: Theme) -> list[Line]:
    """The base's figures, and then both. Characters tell them apart as well as colours.

    Heights follow the square root of each run's own shares, and one instance is enough for a cell.
    """
    shares = np.array([both.old.shares, both.new.shares])
    old, new = np.where(shares > 0, np.rint(np.sqrt(shares / shares.max()) * _OVERLAID_ROWS).clip(1), 0)
    marks = [(" ", PLAIN), ("-", theme.good), ("+", theme.bad), ("#" if theme.ascii else "█", theme.neutral)]
    wide = [(mark * BUCKET_CELLS, style) for mark, style in marks]
    lines = [
        [(" ", PLAIN), *(wide[which] for which in (old > floor) + 2 * (new > floor))]
        for floor in reversed(range(_OVERLAID_ROWS))
    ]
    legend: Line = []
    for mark, word in zip(marks[1:], ("base", "new", "both"), strict=True):
        legend += [("  ", PLAIN), mark, (f" {word}", DIM)] if cells >= _LEGEND_FROM else []
    figures = both.old.figures
    others = [f"{key} {format_duration(figures[f'{key}_ns'])}" for key in ("p50", "p99") if figures["count"]]
    base = facts("base", f"× {format_number(figures['count'])}", others, cells - line_width(legend))
    gap = " " * (cells - 1 - line_width(base) - line_width(legend))
    edges = np.append(both.edges[:-1].repeat(BUCKET_CELLS), both.edges[-1])
    return [[*base, (gap, PLAIN), *legend], *_with_axis(lines, edges, current, theme)]


def _with_axis(lines: list[Line], edges: Array, current: int | None, theme: Theme) -> list[Line]:
    """There is an edge for each cell, and one more."""
    cells, axis = len(edges) - 1, ""
    for cell in range(0, cells - 16, 12):
        axis = crop(axis, cell) + theme.glyphs.tick + format_duration(int(edges[cell]))
    last = format_duration(int(edges[-1]) - 1) + theme.glyphs.tick
    if current is not None:
        cell = min(int(np.searchsorted(edges, current, "right")), cells)
        lines = [restyle(line, cell, cell + 1, theme.warning) for line in lines]
        if not plain_text(cut(lines[0], cell, cell + 1)).strip():
            lines[0] = overlay(lines[0], cell, theme.glyphs.down, theme.warning)
    return [*lines, [(" " + crop(axis, cells - len(last)) + last, DIM)]]
