"""One line of the timeline as text: bars for events that are wide enough, and a labelled graph for runs of others."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ....analysis.timeline.runs import changes
from ....core.model import Array
from ....core.text import width
from ...draw.bars import bar, edge_styles
from ...draw.labels import with_figures
from ...draw.line import Line
from ...draw.styles import PLAIN, Style, Theme

NARROWEST_BARS = (2, 2, 5, 12, 1 << 30)
"""In cells, for each degree of detail. Only at the first do edges fall on eighths. The others cost fewer bytes."""
_EIGHTHS = " ▏▎▍▌▋▊▉"
_RUN_GAP = 10
_CLOSE_CELLS = re.compile(rb"\x01+(?:\0{1,%d}\x01+)*" % (_RUN_GAP - 1))
"""In a mask of cells, filled ones with no long gap between them."""
_LEAST_LABEL = 9
_STYLE_BYTES = 14


class Bar(NamedTuple):
    start: int
    stop: int
    """In eighths of a cell. They may lie beyond the line's ends."""
    name: str
    figures: tuple[str, ...]
    style: Style
    filler: str = ""
    """Given for a bar that has no background, such as a wait."""


class Run(NamedTuple):
    start: int
    stop: int
    free: int
    """The empty cells after it."""

    def joined(self, other: "Run") -> "Run | None":
        """With the next, if no bar and no long gap lies between them."""
        touches = self.stop + self.free == other.start and self.free < _RUN_GAP
        return Run(self.start, other.stop, other.free) if touches else None


class Label(NamedTuple):
    name: str
    figures: list[str]
    style: Style


@dataclass(eq=False)
class Sketch:
    """All that can be drawn on a line."""

    graph: str
    """What each cell shows unless a bar covers it."""
    events: Array
    """The event that each cell stands for, or -1."""
    wide: Array
    style: Style = PLAIN
    bars: list[Bar] = field(default_factory=list)
    names: Array | None = None
    """That of each cell's event, or -1, if the line's runs are to be named."""
    boxes: Array | None = None
    """On a line of sampled stacks, a number for each box in each of its cells, or -1."""
    share: float | None = None
    """How much of the view a thread is busy for; of a process, the sum."""
    rows: list[int] = field(default_factory=list)
    """Those that it stands for."""
    _costs: dict[int, int] = field(default_factory=dict)

    def placed(self, detail: int, theme: Theme) -> list[tuple[int, int, Bar]]:
        """The bars that are drawn, each with its first cell and the one after its last full one."""
        half, cells = 0 if is_exact(detail, theme) else 4, len(self.graph)
        found = [
            (max((each.start + half) >> 3, 0), min((each.stop + half) >> 3, cells), each)
            for each in self.bars
            if each.stop - each.start >= 8 * NARROWEST_BARS[detail]
        ]
        return [each for each in found if each[0] < each[1]]

    def cost(self, detail: int, theme: Theme) -> int:
        """About how many bytes it takes to send."""
        if detail not in self._costs:
            self._costs[detail] = self._estimate(detail, theme)
        return self._costs[detail]

    def _estimate(self, detail: int, theme: Theme) -> int:
        placed = self.placed(detail, theme)
        per_bar = _STYLE_BYTES * 3 + 4 if is_exact(detail, theme) else _STYLE_BYTES + 4
        gaps = self._gaps(placed)
        text = sum(len(self.graph[start:stop].encode()) for start, stop in gaps)
        text += sum((stop - start) * len((each.filler or " ").encode()) for start, stop, each in placed)
        return text + len(placed) * per_bar + (len(gaps) + (self.names is not None)) * _STYLE_BYTES

    def _gaps(self, placed: list[tuple[int, int, Bar]]) -> list[tuple[int, int]]:
        edges = [0, *(edge for start, stop, _ in placed for edge in (start, stop)), len(self.graph)]
        return [(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]

    def runs(self, detail: int, theme: Theme) -> list[Run]:
        """Those that have room for a name."""
        found: list[Run] = []
        if self.names is None:
            return found
        for start, stop in self._gaps(self.placed(detail, theme)):
            if stop - start < _LEAST_LABEL:
                continue
            filled = (self.names[start:stop] >= 0).tobytes()
            breaks = {*(each.start() for each in _CLOSE_CELLS.finditer(filled)), len(filled)}
            for x in changes(self.names[start:stop].tolist()) if len(breaks) > 1 else ():
                if min(abs(x - other) for other in breaks) >= _LEAST_LABEL:
                    breaks.add(x)
            for first, after in pairwise(sorted(breaks)):
                last = filled.rindex(True, 0, after) + 1
                found += [Run(start + first, start + last, after - last)] if after - first >= _LEAST_LABEL else []
        return found


def is_exact(detail: int, theme: Theme) -> bool:
    return detail == 0 and not theme.is_plain


def choose_details(sketches: list[Sketch], budget: int, theme: Theme) -> list[int]:
    """The most detail at which all lines fit in so many bytes. The dearest gives way first."""
    details, costs = [0] * len(sketches), [sketch.cost(0, theme) for sketch in sketches]
    while sum(costs) > budget:
        open_to_less = [n for n, each in enumerate(sketches) if each.bars and details[n] + 1 < len(NARROWEST_BARS)]
        if not open_to_less:
            break
        dearest = max(open_to_less, key=lambda n: costs[n] / (1 + details[n]))
        details[dearest] += 1
        costs[dearest] = sketches[dearest].cost(details[dearest], theme)
    return details


def draw(sketch: Sketch, detail: int, labels: dict[Run, Label], theme: Theme) -> Line:
    cells, parts = len(sketch.graph), list[tuple[int, str, Style]]()
    placed = sketch.placed(detail, theme)
    for place, (start, stop, each) in enumerate(placed):
        ends = (each.start >= 0, each.stop <= 8 * cells)
        text = bar(each.name, stop - start, theme, each.figures, ends, each.filler)
        if not is_exact(detail, theme) or each.filler:
            parts.append((start, text, each.style))
            continue
        opening, closing = edge_styles(each.style)
        before = placed[place - 1][2] if place else None
        if before and not before.filler and before.stop >= each.start:  # they share the cell, with no gap
            opening = each.style if before.style == each.style else Style(before.style.bg, each.style.bg)
        if ends[0] and each.start & 7 and opening != each.style:
            parts += [(start, _EIGHTHS[each.start & 7], opening), (start + 1, text[1:], each.style)]
        else:
            parts.append((start, text, each.style))
        if each.stop & 7 and stop < (placed[place + 1][0] if place + 1 < len(placed) else cells):
            parts.append((stop, _EIGHTHS[each.stop & 7], closing))
    taken = {start for start, _, _ in parts}
    for run, label in labels.items():
        start = run.start + (run.start in taken)
        parts.append((start, _labelled(sketch.graph[start : run.stop], run.free, label), label.style))
    line: Line = []
    x = 0
    for start, text, style in sorted(parts, key=lambda part: part[0]):
        line += [(sketch.graph[x:start], sketch.style), (text, style)] if x < start else [(text, style)]
        x = start + width(text)
    return [*line, (sketch.graph[x:], sketch.style)]


def _labelled(graph: str, free: int, label: Label) -> str:
    """After the graph if there is more room there; else over its start."""
    over = len(graph) * 2 // 3
    if max(over, free - 1) < _LEAST_LABEL - 2:
        return graph
    text = with_figures(label.name, label.figures, max(over, free - 1))
    return graph + text if width(text) < free else text + graph[width(text) :]
