"""Cells to text: bars with names in them, shading for what is narrower, and small graphs."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ...core.arrays import run_starts
from ...core.model import Array
from ...core.text import crop, printable
from .line import Line
from .styles import PLAIN, Style, Theme

_TINTED_RUN = 6  # cells; colouring shorter runs of shading would triple the bytes of a dense screen


def bar(text: str, cells: int, style: Style, theme: Theme) -> tuple[str, Style]:
    return theme.glyphs.edge + crop(printable(text[: 2 * cells]), cells - 1), style


def draw_bars(
    bars: Array,
    tints: Array,
    busy: Array,
    label: Callable[[int], tuple[str, Style]],
    tint: Callable[[int], Style],
    theme: Theme,
    shades: str | None = None,
) -> Line:
    """One line. Neighbouring cells with the same number in `bars` are one bar; where it is -1, `busy` is shaded.

    `tints` numbers the colours of shading, with -1 for an empty cell. `label` is given a bar's first cell.
    """
    shades = shades or theme.glyphs.shades
    glyphs = np.array([" ", *shades])
    levels = np.where(tints < 0, 0, 1 + np.minimum(busy * len(shades), len(shades) - 1).astype(np.int64))
    text = "".join(glyphs[levels].tolist())
    starts = run_starts(bars, np.where(bars < 0, tints, 0)).tolist()
    is_bar, colours = (bars >= 0).tolist(), tints.tolist()
    line: Line = []
    plain_from = 0
    for start, stop in pairwise([*starts, len(text)]):
        if is_bar[start] and stop - start > 1:
            name, style = label(start)
            part = bar(name, stop - start, style, theme)
        elif stop - start >= _TINTED_RUN and colours[start] >= 0:
            part = (text[start:stop], tint(colours[start]))
        else:
            continue
        line += [(text[plain_from:start], PLAIN), part] if plain_from < start else [part]
        plain_from = stop
    return [*line, (text[plain_from:], PLAIN)] if plain_from < len(text) else line


def graph(heights: Array | Sequence[float], theme: Theme) -> str:
    """Heights from 0 to 1; NaN is blank."""
    glyphs, heights = np.array([*theme.glyphs.levels, " "]), np.asarray(heights, np.float64)
    top = len(theme.glyphs.levels) - 1
    return "".join(glyphs[np.where(np.isnan(heights), -1, np.rint(heights.clip(0, 1) * top)).astype(np.int64)].tolist())


def columns(counts: Array, rows: int, theme: Theme) -> list[str]:
    """A histogram some rows high. Heights follow the square root, so that a lone outlier shows."""
    heights = np.sqrt(counts / max(counts.max(initial=0), 1)) * rows
    return [graph(np.where(heights > floor, heights - floor, np.nan), theme) for floor in reversed(range(rows))]
