"""Where the findings are: on the ruler, and with their lengths on a line under their thread."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ....analysis.timeline.cells import Window
from ...draw.line import Line, overlay, plain_text, restyle
from ...draw.styles import DIM, PLAIN, Theme
from ..findings import Occurrence


class Markers(NamedTuple):
    """Occurrences in view, the most important first."""

    occurrences: Sequence[Occurrence]
    window: Window

    @classmethod
    def in_view(cls, occurrences: Sequence[Occurrence], window: Window) -> "Markers":
        return cls(
            [o for o in occurrences if o.site.start_ns < window.end_ns and o.site.end_ns > window.start_ns], window
        )

    def of_group(self, path: str) -> "Markers":
        return Markers([each for each in self.occurrences if each.site.group == path], self.window)

    def nearest(self, cell: int) -> Occurrence:
        """To the left of a cell, where its label starts; or else the first to the right."""
        return min(self.occurrences, key=lambda each: (cell - self._cells(each)[0]) % self.window.cells)

    def _cells(self, each: Occurrence) -> tuple[int, int]:
        window = self.window
        return max(window.cell_of(each.site.start_ns), 0), min(window.cell_of(each.site.end_ns - 1) + 1, window.cells)

    def on_ruler(self, ruler: Line, left: int, theme: Theme) -> Line:
        """A time that a marker would cut goes before its tick, or if it has no room there either, altogether."""
        starting = (each for each in self.occurrences if each.site.start_ns >= self.window.start_ns)
        places, tick = {left + self._cells(each)[0] for each in starting}, re.escape(theme.glyphs.tick)
        for time in re.finditer(f"(?<={tick})[^ {tick}]+", plain_text(ruler)):
            if places.intersection(range(*time.span())):
                ruler, x = overlay(ruler, time.start(), " " * len(time[0]), PLAIN), time.start() - len(time[0]) - 1
                before = range(x - 1, time.start() - 1)
                if x > left and not places.intersection(before) and plain_text(ruler)[x - 1 : before.stop].isspace():
                    ruler = overlay(ruler, x, time[0], DIM)
        for x in places:
            ruler = overlay(ruler, x, theme.glyphs.up, theme.warning)
        return ruler

    def line(self, current: Occurrence | None, theme: Theme) -> Line:
        """`▲505ms────`. A length goes after its marker, or else before it, or if it has no room is left out."""
        cells, glyphs = self.window.cells, theme.glyphs
        text = [" "] * cells
        for first, stop in map(self._cells, self.occurrences):
            text[first:stop] = glyphs.rule * (stop - first) if stop - first > 2 else text[first:stop]
        for each in self.occurrences:
            text[self._cells(each)[0]] = glyphs.up if each.site.start_ns >= self.window.start_ns else "<"
        lit = (0, 0)
        for each in sorted(self.occurrences, key=lambda each: each != current):
            (x, stop), size = self._cells(each), len(each.length)
            for start, gap in ((x + 1, x + 1 + size), (x - size, x - size - 1)):
                around = text[min(start, max(gap, 0)) : max(start + size, gap + 1)]
                if 0 <= start <= cells - size and set(around) <= {" ", glyphs.rule}:
                    text[start : start + size] = each.length
                    x, stop = min(x, start), max(stop, start + size)
                    break
            lit = (x, stop) if each == current else lit
        return restyle([("".join(text), theme.warning._replace(bold=False))], *lit, theme.warning)
