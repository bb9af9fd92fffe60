"""Drawing the timeline's lines. They are remembered for as long as the window stays, so moving the cursor is free."""

from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ....analysis.profiles.chart import stack_cells, stack_depths
from ....analysis.profiles.profile import Profile
from ....analysis.profiles.transforms import Transforms
from ....analysis.timeline.cells import Cells, Window, counter_levels, counter_limits, row_cells
from ....core.arrays import run_starts, unique
from ....core.errors import TraceError
from ....core.model import Array, Kind, Role
from ....core.text import crop, shorten, width
from ....core.units import format_short
from ....index.layout import PILE
from ...draw.bars import draw_bars, graph
from ...draw.functions import frame_label
from ...draw.line import Line, restyle
from ...draw.styles import BOLD, DIM, PLAIN, Style
from ...state.jobs import Pending
from ..context import Context
from .outline import Entry, Outline


class Painted(NamedTuple):
    line: Line
    events: Array
    """The event that each cell stands for, or -1."""
    wide: Array
    boxes: Array | None = None
    """On a line of sampled stacks, a number for each box in each of its cells, or -1."""


class Painter:
    def __init__(self, context: Context) -> None:
        self._context, self._index, self._theme = context, context.trace.index, context.theme
        self._painted: dict[Entry, Painted] = {}
        self._painted_for: object = None
        self._text = lru_cache(maxsize=4096)(self._index.string)
        self._limits = lru_cache(maxsize=256)(partial(counter_limits, self._index))
        rows = self._index.rows
        self.levels = np.ones(len(rows), np.int64)
        if (sampled := rows.kind == Kind.SAMPLE).any():
            self.levels[sampled] = stack_depths(self._index)[rows.track[sampled]]
        self._stack_cells = lru_cache(maxsize=32)(stack_cells)

    def paint(self, outline: Outline, entries: list[Entry], window: Window, exact: bool = False) -> list[Painted]:
        """While a filter or the names of functions are being worked out, lines are drawn without, unless `exact`."""
        spec, highlight = self._context.spec, self._context.highlight
        if (key := (outline, window, spec.where, highlight, spec.transforms)) != self._painted_for:
            self._painted, self._painted_for = {}, key
        missing = [entry for entry in entries if entry not in self._painted]
        fresh, final = self._paint(outline, missing, window, exact) if missing else ({}, True)
        if final:
            self._painted |= fresh
        return [fresh.get(entry) or self._painted[entry] for entry in entries]

    def label(self, outline: Outline, line: int, cells: int) -> tuple[str, Style]:
        """The text left of a line."""
        group, row, level = outline[line]
        groups, glyphs, rows = self._context.trace.groups, self._theme.glyphs, self._index.rows
        arrow = glyphs.folded if outline.is_folded(group) else glyphs.open
        if group < 0:
            return f"{arrow} {shorten(groups.processes[-1 - group].label, cells - 3)}", self._theme.accent
        if not line or outline.group[line - 1] != group:
            lead = (glyphs.pin if group in outline.pinned_groups else " ") + (
                arrow if outline.sizes[group] > 1 else " "
            )
            own, limits = groups.groups[group], ""
            name = own.label if width(own.label) <= cells - 3 else own.name
            if groups.groups[group].role is Role.COUNTER and row >= 0:
                limits = " " + "–".join(map(format_short, dict.fromkeys(self._limits(row))))
                limits = limits if min(width(name), 12) + len(limits) <= cells - 3 else ""
            style = BOLD if groups.groups[group].role is Role.THREAD else PLAIN
            return f"{lead}{shorten(name, cells - 3 - len(limits))}{limits}", style
        above, text = outline.row[line - 1], ""
        if self.is_cut(outline, outline[line]):
            text = "innermost: zo"
        elif (line + 1 == len(outline) or outline.group[line + 1] != group) and outline.left_out[group]:
            text = f"+{format_short(outline.left_out[group])} rows: zo"
        elif rows.kind[row] == Kind.SAMPLE:
            text = "" if level else "samples"
        elif rows.track[above] != rows.track[row]:
            text = self._index.catalog.tracks[rows.track[row]].name
        elif rows.lane[row] > rows.lane[above] and groups.groups[group].role is Role.THREAD:
            text = "all others" if rows.lane[row] == PILE else "overlapping"
        return "  " + shorten(text, cells - 3), DIM

    def _paint(
        self, outline: Outline, entries: list[Entry], window: Window, exact: bool
    ) -> tuple[dict[Entry, Painted], bool]:
        """Also whether that is how they will stay."""
        where, highlight = self._context.spec.where, self._context.highlight
        behind = [outline.rows_behind(entry) for entry in entries]
        rows = unique(np.concatenate(behind))
        cells = matches = None
        if where and exact:
            cells = self._filtered("filtering a row", rows, window, where)
        elif where:
            with suppress(Pending):
                cells = self._filtered("filtering", rows, window, where)
        if highlight and not exact:
            with suppress(Pending, TraceError):
                matches = self._filtered("highlighting", rows, window, f"{where} {highlight}")
        waiting = bool(where) and not cells
        cells = cells or row_cells(self._index, rows, window)
        counters = rows[self._index.rows.kind[rows] == Kind.COUNTER]
        levels = dict(zip(counters.tolist(), counter_levels(self._index, counters, window), strict=True))
        details = np.zeros_like(cells.event)
        details[cells.wide] = self._index.gather("detail", cells.event[cells.wide])
        painted, unnamed = {}, False
        for entry, own_rows in zip(entries, behind, strict=True):
            places = np.searchsorted(rows, own_rows)
            if not len(places):
                painted[entry] = Painted(
                    [(" " * window.cells, PLAIN)], np.full(window.cells, -1), np.zeros(window.cells, bool)
                )
                continue
            # Of several rows, each cell shows the busiest.
            pick = (
                (places[0], slice(None))
                if len(places) == 1
                else (places[(cells.busy[places] + (cells.event[places] >= 0)).argmax(axis=0)], np.arange(window.cells))
            )
            own = Cells(*(values[pick] for values in cells))
            if entry.row >= 0 and self._index.rows.kind[entry.row] == Kind.SAMPLE:
                if not waiting and self.has_names(exact):
                    painted[entry] = self._stacks(entry, window, where, own.event, self.is_cut(outline, entry))
                    continue
                unnamed = True
            if entry.row in levels and not (where and (own.event < 0).all()):
                line = self._counter(entry.row, levels[entry.row])
            else:
                line = self._bars(entry, own, details[pick])
            if waiting:
                line = restyle(line, 0, window.cells, DIM)
            elif matches:
                line = self._highlight(line, matches.event[places].max(axis=0) >= 0)
            painted[entry] = Painted(line, own.event, own.wide)
        return painted, not waiting and not unnamed and (bool(matches) or not highlight)

    def has_names(self, exact: bool = True) -> bool:
        """Whether the functions of samples are known. Until then, their rows are only shaded."""
        context, transforms = self._context, self._context.spec.transforms
        with suppress(TraceError) if exact else suppress(TraceError, Pending):
            prepare = partial(_prepare, context.trace.profile, transforms)
            return context.queries.need("reading stacks", transforms, prepare, patient=True)
        return False

    def is_cut(self, outline: Outline, entry: Entry) -> bool:
        """Whether deeper frames of this line's stacks are folded away. It then shows the innermost."""
        has_more = entry.level + 1 < self.levels[entry.row] and outline.left_out[entry.group]
        return bool(has_more) and entry.level == outline.level[outline.row == entry.row].max()

    def _stacks(self, entry: Entry, window: Window, where: str, events: Array, is_cut: bool) -> Painted:
        context, theme = self._context, self._theme
        track = int(self._index.rows.track[entry.row])
        chart = self._stack_cells(context.trace.profile, track, window, where, context.spec.transforms)
        function, boxes = np.zeros(window.cells, np.int64), np.full(window.cells, -1)
        if is_cut or entry.level < len(chart.function):
            function, opens = chart.innermost() if is_cut else (chart.function[entry.level], chart.opens[entry.level])
            boxes = np.where(function > 0, np.cumsum(opens), -1)
        shown = (boxes >= 0) | ((events >= 0) & (entry.level == 0) & (not context.spec.transforms))
        line = draw_bars(
            boxes,
            np.where(shown, 0, -1),
            np.full(window.cells, 0.3),
            lambda cell: frame_label(context.trace.profile.functions, int(function[cell]), theme),
            lambda _: PLAIN,
            theme,
        )
        return Painted(line, np.where(shown, chart.event, -1), shown, boxes)

    def _filtered(self, label: str, rows: Array, window: Window, where: str) -> Cells:
        compute = partial(row_cells, self._index, rows, window, where)
        return self._context.queries.need(label, (rows.tobytes(), window, where), compute)

    def _bars(self, entry: Entry, cells: Cells, details: Array) -> Line:
        rows, theme = self._index.rows, self._theme
        is_state = entry.row >= 0 and self._index.catalog.tracks[rows.track[entry.row]].role is Role.STATE
        styles = theme.of_state if is_state else theme.of_name

        def label(cell: int) -> tuple[str, Style]:
            name = self._text(int(cells.name[cell]))
            return f"{name} {self._text(int(details[cell]))}", styles(name)[0]

        busy = cells.busy
        if is_state:  # a sleeping thread is idle
            busy = np.where([self._text(name) == "sleeping" for name in cells.name.tolist()], 0, busy)
        return draw_bars(
            np.where(cells.wide, cells.event, -1),
            np.where(cells.event < 0, -1, cells.name),
            busy,
            label,
            lambda name: styles(self._text(name))[1],
            theme,
            theme.glyphs.instant if entry.row >= 0 and rows.kind[entry.row] == Kind.INSTANT else None,
        )

    def _counter(self, row: int, levels: Array) -> Line:
        low, high = self._limits(row)
        heights = (levels / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else levels * 0 + 0.5
        name = self._index.catalog.tracks[self._index.rows.track[row]].name
        return [(crop(graph(heights, self._theme), len(levels)), self._theme.of_name(name)[1])]

    def _highlight(self, line: Line, matched: Array) -> Line:
        edges = [*run_starts(matched).tolist(), len(matched)][int(not matched[0]) :]
        for start, stop in zip(edges[::2], edges[1::2], strict=False):
            line = restyle(line, start, stop, self._theme.match)
        return line


def _prepare(profile: Profile, transforms: Transforms) -> bool:
    return bool(profile.paths(transforms) if transforms else profile.functions)
