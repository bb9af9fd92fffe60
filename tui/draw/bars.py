"""Bars with names in them, and small graphs."""

from collections.abc import Sequence

import numpy as np

from ...core.model import Array
from ...core.text import crop, width
from .labels import with_figures
from .styles import Style, Theme


def bar(
    name: str,
    cells: int,
    theme: Theme,
    figures: Sequence[str] = (),
    ends: tuple[bool, bool] = (True, True),
    filler: str = "",
) -> str:
    """Its text. In plain text that alone shows where it starts and stops, or that one of its `ends` is out of view."""
    opening, closing = (theme.glyphs.edge if ends[0] else ""), ""
    if theme.is_plain:
        opening, closing, filler = "[" if ends[0] else "<", "]" if ends[1] else ">", filler or "="
    if cells < 2:
        return theme.glyphs.edge
    room = cells - len(opening + closing)
    label = with_figures(name, list(figures), room) if room >= min(len(name), 3) else ""
    return opening + (label + filler * (room - width(label)) if filler else crop(label, room)) + closing


def graph(heights: Array | Sequence[float], theme: Theme) -> str:
    """Heights from 0 to 1, to the nearest eighth but never less than one; NaN is blank."""
    eighths = np.minimum(np.maximum(np.rint(np.multiply(heights, 8.0)), 1), 8)
    return spelled(np.fmax(eighths, 0), " " + theme.glyphs.levels)


def spelled(places: Array, glyphs: str) -> str:
    """The glyph at each of these places."""
    return np.frombuffer(glyphs.encode("utf-32-le"), "<u4").take(places.astype(np.intp)).tobytes().decode("utf-32-le")


def columns(counts: Array, rows: int, theme: Theme) -> list[str]:
    """A histogram some rows high. Heights follow the square root, so that a lone outlier shows."""
    heights = np.sqrt(counts / max(counts.max(initial=0), 1)) * rows
    return [graph(np.where(heights > floor, heights - floor, np.nan), theme) for floor in reversed(range(rows))]


def edge_styles(style: Style) -> tuple[Style, Style]:
    """For a left-hand block in the cell where a bar starts, and in that where it stops."""
    return Style(style.bg, reverse=True), Style(style.bg)
