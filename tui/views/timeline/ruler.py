"""The two lines above the timeline: the overview of the scope, and the ruler."""

from itertools import count

import numpy as np

from ....analysis.timeline.cells import Window
from ....core.model import Array
from ....core.text import crop, width
from ....core.units import format_duration, format_time
from ...draw.bars import graph
from ...draw.line import Line, overlay, plain_text, restyle
from ...draw.styles import DIM, PLAIN, REVERSE, Theme

_TICK_CELLS = 11


def draw_overview(load: Array, whole: Window, window: Window, theme: Theme) -> Line:
    """The load of all threads in scope, with the part in view marked."""
    line: Line = [(graph(np.where(load > 0, load / max(load.max(), 1), np.nan), theme), DIM)]
    first, last = (min(max(whole.cell_of(time), 0), whole.cells - 1) for time in (window.start_ns, window.end_ns - 1))
    line = restyle(line, first, last + 1, theme.accent)
    if first > 0:
        line = overlay(line, first - 1, "[", theme.accent)
    return overlay(line, last + 1, "]", theme.accent) if last + 1 < whole.cells else line


def draw_ruler(window: Window, origin_ns: int, label_cells: int, theme: Theme) -> Line:
    """Times from the trace's start. When they get long, the others are added to the first."""
    interval = next(
        size
        for power in count()
        for factor in (1, 2, 5)
        if (size := factor * 10**power) >= _TICK_CELLS * window.step_ns
    )
    ticks = range(-(-(window.start_ns - origin_ns) // interval) * interval, window.end_ns - origin_ns, interval)
    relative = bool(ticks) and any(len(format_time(tick, interval)) > 8 for tick in ticks)
    text = ""
    for tick in ticks:
        is_added = relative and tick > ticks[0]
        label = f"+{format_time(tick - ticks[0], interval)}" if is_added else format_time(tick, interval)
        if window.cell_of(tick + origin_ns) < len(text):
            continue
        text = crop(text, window.cell_of(tick + origin_ns)) + theme.glyphs.tick
        text += label if len(text) + len(label) <= window.cells else ""
    scale = f"{format_duration(window.step_ns)}/cell"
    return [(crop(scale if width(scale) < label_cells else "", label_cells), DIM), (crop(text, window.cells), DIM)]


def mark_range(ruler: Line, start: int, stop: int, length_ns: int) -> Line:
    """A label that the range would cut goes altogether."""
    text, label = plain_text(ruler), format_duration(length_ns)
    before, after = start - len(text[:start].rpartition(" ")[2]), stop + len(text[stop:].partition(" ")[0])
    ruler = overlay(ruler, before, " " * (after - before), PLAIN)
    return overlay(ruler, start, (label if len(label) + 2 <= stop - start else "").center(stop - start), REVERSE)


def mark_cursor(ruler: Line, x: int, theme: Theme) -> Line:
    """On a label, the cursor highlights the character and does not replace it."""
    if plain_text(ruler)[x : x + 1] in (" ", theme.glyphs.tick):
        return overlay(ruler, x, theme.glyphs.down, theme.warning)
    return restyle(ruler, x, x + 1, theme.cursor)
