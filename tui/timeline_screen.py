"""The timeline's layout: where the cursor is, what it is on, and the lines that show it."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from ..analysis.navigation import events_at, longest_between
from ..analysis.profiles.chart import function_at
from ..analysis.profiles.runs import Run, Runs
from ..analysis.scope import possible_tracks
from ..analysis.text import crop, shorten
from ..analysis.timeline import Window, activity
from ..analysis.units import format_duration, format_number, format_time
from ..index.pages import ids_at, row_ordinals, search_rows
from ..parsers.arrays import run_starts
from ..parsers.errors import TraceError
from ..parsers.model import Array, Kind
from .canvas import Line, facts, restyle, sentence
from .details import event_status, event_subject
from .frames import kind_word
from .jobs import Pending
from .keys import TIMELINE
from .outline import Entry, Outline
from .painter import Painted, Painter
from .ruler import draw_overview, draw_ruler, mark_cursor, mark_range
from .styles import BOLD, DIM, REVERSE
from .view import Subject, View, scrolled
from .viewport import TimelineState, Viewport

if TYPE_CHECKING:
    from .tab import Tab

TOP_LINES = 2


class TimelineScreen(View):
    keys = TIMELINE
    state: TimelineState

    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab)
        self.state = TimelineState()
        self.hovered: int | None = None
        self.visible: list[int] = []
        """The outline's line on each line of the screen below the ruler."""
        self.reindexed()

    def reindexed(self) -> None:
        self.painter = Painter(self.tab)
        self._outlines = lru_cache(maxsize=2)(partial(Outline, self.tab.groups, levels=self.painter.levels))
        self.hovered = None

    @property
    def label_cells(self) -> int:
        width = self.tab.size[0]
        return min(max(width // 5, 17), 32) if width >= 48 else width // 3

    @property
    def viewport(self) -> Viewport:
        return Viewport(self.state, *self.tab.scope.limits(self.tab.index), max(self.tab.size[0] - self.label_cells, 1))

    @property
    def outline(self) -> Outline:
        return self._outlines(
            possible_tracks(self.tab.index, self.tab.scope),
            self.state.arrangement,
            max(self.tab.full_height - TOP_LINES, 1),
        )

    @property
    def line(self) -> int:
        state = self.state
        return self.outline.find(state.group, self.tab.groups.row_named(state.group, state.line), state.level)

    @property
    def entry(self) -> Entry:
        if not len(self.outline):
            raise TraceError("no tracks are shown")
        return self.outline[self.line]

    @property
    def rows(self) -> Array:
        return self.outline.rows_behind(self.entry)

    @property
    def selection(self) -> tuple[int, int] | None:
        if self.state.anchor_ns is None:
            return None
        time = self.viewport.time_ns
        return min(self.state.anchor_ns, time), max(self.state.anchor_ns, time)

    @property
    def event(self) -> int | None:
        """The one that was jumped to; else, and among sampled stacks, the one that the cursor's cell stands for."""
        if not len(self.outline) or (self.tab.chosen is not None and self.boxes is None):
            return self.tab.chosen
        viewport = self.viewport
        return self.event_in(self.entry, viewport.window.cell_of(viewport.time_ns))

    def event_in(self, entry: Entry, cell: int) -> int | None:
        index, window = self.tab.index, self.viewport.window
        [painted] = self.painter.paint(self.outline, [entry], window, self.tab.highlight)
        id = int(painted.events[cell])
        if entry.row >= 0 and index.rows.kind[entry.row] == Kind.COUNTER and id < 0 and not self.tab.scope.where:
            held = search_rows(index, self.outline.rows_behind(entry), window.time_of(cell)) - 1
            return int(ids_at(index, held)[0]) if held[0] >= row_ordinals(index, entry.row)[0] else None
        if id < 0 or painted.wide[cell] or self.tab.scope.where:
            return id if id >= 0 else None
        row = int(index.events(id)["row"][0])
        return longest_between(index, row, window.time_of(cell), window.time_of(cell + 1), self.tab.scope)

    def go_to_line(self, line: int) -> None:
        outline = self.outline
        if len(outline):
            group, row, level = outline[max(min(line, len(outline) - 1), 0)]
            name = self.tab.groups.line_name(row) if row >= 0 else ""
            self.state = replace(self.state, group=outline.path_of(group), line=name, level=level)
            holding = events_at(self.tab.index, self.rows, self.viewport.time_ns) if not self.tab.scope.where else ()
            self.tab.chosen = int(holding["id"][0]) if len(holding) and row >= 0 else None  # type: ignore[call-overload]
            self.touched = True

    def subject(self) -> Subject | None:
        if (id := self.event) is None:
            return None
        subject = event_subject(self.tab.index, id)
        if not (function := self._function(id)):
            return subject
        functions = self.tab.profile.functions
        return subject._replace(name=functions.name(function), module=functions.module_of(function))

    def _function(self, id: int) -> int:
        """Of a sample, the one on the cursor's line; of any other event, 0."""
        tab = self.tab
        if tab.index.events(id)["kind"][0] != Kind.SAMPLE or not self.painter.has_names():
            return 0
        entry = self.entry
        depth = (
            entry.level
            if entry.row >= 0 and id == self.event and not self.painter.is_cut(self.outline, entry)
            else 1 << 30
        )
        return function_at(tab.profile, id, depth, tab.focus.transforms)

    @property
    def boxes(self) -> Array | None:
        """On a line of sampled stacks, `Painted.boxes`."""
        entry = self.entry
        if entry.row < 0 or self.tab.index.rows.kind[entry.row] != Kind.SAMPLE:
            return None
        return self.painter.paint(self.outline, [entry], self.viewport.window, self.tab.highlight)[0].boxes

    @property
    def box(self) -> tuple[int, int] | None:
        """The times of the sampled call under the cursor, to the nearest cell."""
        window, boxes = self.viewport.window, self.boxes
        if boxes is None or boxes[cell := window.cell_of(self.viewport.time_ns)] < 0:
            return None
        cells = (boxes == boxes[cell]).nonzero()[0]
        return window.time_of(int(cells[0])), window.time_of(int(cells[-1]) + 1)

    def box_start(self, count: int) -> int | None:
        """When the sampled call `count` on from the cursor starts, or back, if it is in view."""
        window, boxes = self.viewport.window, self.boxes
        if boxes is None:
            return None
        starts, cell = run_starts(boxes), window.cell_of(self.viewport.time_ns)
        starts = starts[boxes[starts] >= 0]
        others = starts[starts > cell] if count > 0 else starts[starts < cell][::-1]
        return window.time_of(int(others[min(abs(count), len(others)) - 1])) if len(others) else None

    def runs_of(self, wanted: int | str) -> Runs:
        """Of a sampled function, or of those whose names hold a text."""
        profile, scope, transforms = self.tab.profile, self.tab.scope, self.tab.focus.transforms

        def compute() -> Runs:
            functions = profile.functions
            mask = functions.holding(wanted) if isinstance(wanted, str) else np.arange(len(functions)) == wanted
            return Runs(profile, scope, mask, transforms)

        return self.tab.jobs.need("searching stacks", (scope, transforms, wanted), compute, patient=True)

    def fit_run(self, run: Run) -> None:
        """Once its first sample is shown."""
        self.state = replace(self.viewport.framing(run.start_ns, run.end_ns), level=run.depth)
        inside = min(run.start_ns + self.viewport.window.step_ns, (run.start_ns + run.end_ns) // 2)
        self.state = self.viewport.revealing(inside)  # the first cell may show what ran before

    def find_function(self, wanted: int | str, count: int) -> bool:
        """Go `count` runs on or back, if there are any."""
        if not self.tab.profile.has_samples or not len(runs := self.runs_of(wanted)):
            return False
        if len(here := np.flatnonzero(runs.event == self.tab.chosen)):
            place = int(here[0]) + count
        else:
            place = int(np.searchsorted(runs.start_ns, self.viewport.time_ns)) + count - (count > 0)
        self.tab.show_on_timeline((run := runs[place % len(runs)]).event)
        self.fit_run(run)
        self.tab.say(f"{place % len(runs) + 1:,} of {len(runs):,}", beside=True)
        return True

    def do_next_same(self, count: int) -> None:
        function = 0 if (id := self.event) is None else self._function(id)
        if not (function and self.find_function(function, count)):
            self.tab.searching.do_next_same(count)

    def do_previous_same(self, count: int) -> None:
        self.do_next_same(-count)

    def draw(self, width: int, height: int) -> list[Line]:
        outline, viewport, labels = self.outline, self.viewport, self.label_cells
        if self.tab.index.header.is_untimed:
            return sentence("This profile has no times, so it has no timeline. C and F show its calls.", width)
        if not len(outline):
            hidden = self.tab.scope.tracks is not None or self.tab.scope.where
            return sentence(
                "Every track is hidden. U shows them again." if hidden else "This trace has no events.", width
            )
        window, cursor = viewport.window, self.line
        cell = window.cell_of(viewport.time_ns)
        self.visible = self._scroll(outline, cursor, max(height - TOP_LINES, 1))
        entries = [outline[line] for line in self.visible]
        lines = self._top_lines(viewport, cell)
        for line, entry, painted in zip(
            self.visible, entries, self.painter.paint(outline, entries, window, self.tab.highlight), strict=True
        ):
            open_heading = entry.group < 0 and not outline.is_folded(entry.group)
            label, style = self.painter.label(outline, line, width if open_heading else labels)
            if len(lines) == TOP_LINES and not label.strip():  # the name of a thread stays in view
                label = "  " + shorten(self.tab.groups.groups[entry.group].name, labels - 3)
            style = REVERSE if line == cursor else style
            if open_heading:
                lines.append([(label, style)])
            else:
                body = self._with_cursor(painted, cell) if line == cursor else painted.line
                lines.append([(crop(label, labels - 1), style), (" ", DIM), *body] if labels else body)
        return lines

    def status(self, width: int) -> Line:
        tab, viewport = self.tab, self.viewport
        if not len(self.outline):
            return []
        place = partial(self._place, viewport.window)
        if selection := self.selection:
            place = partial(self._place, viewport.window._replace(step_ns=max((selection[1] - selection[0]) // 10, 1)))
            hints = [f"{place(selection[0])} to {place(selection[1])}", "Enter zooms", "f scopes", "Esc cancels"]
            return facts("range", format_duration(selection[1] - selection[0]), hints, width, BOLD)
        if (id := self.event if self.hovered is None else self.hovered) is not None:
            if function := self._function(id):
                functions, box = tab.profile.functions, self.box if self.hovered is None else None
                first = f"about {format_duration(box[1] - box[0])} at {place(box[0])}" if box else "sampled"
                others = [kind_word(functions, function), functions.place(function), "K: stack", "c: callers"]
                return facts(functions.name(function), first, others, width, BOLD)
            return event_status(tab.index, id, width, viewport.window.step_ns)
        group = self.entry.group
        if group < 0:
            members = int(np.count_nonzero(tab.groups.process_of == -1 - group))
            label, size = tab.groups.processes[-1 - group].label, f"{format_number(members)} tracks"
        else:
            label, size = (
                tab.groups.groups[group].label,
                f"{format_number(tab.index.rows.count[tab.groups.rows_of(group)].sum())} events",
            )
        return facts(label, f"at {place(viewport.time_ns)}", [size, "w: next event", "S: statistics"], width, BOLD)

    def _place(self, window: Window, time_ns: int) -> str:
        return format_time(time_ns - self.tab.index.header.start_ns, min(window.step_ns, 10**6))

    def _scroll(self, outline: Outline, cursor: int, height: int) -> list[int]:
        fixed = min(outline.pinned_lines, height // 2)
        top = self.state.top
        top = scrolled(top, cursor - fixed if cursor >= fixed else top, height - fixed, len(outline) - fixed)
        self.state = replace(self.state, top=top)
        return [*range(fixed), *range(fixed + top, min(top + height, len(outline)))]

    def _top_lines(self, viewport: Viewport, cell: int) -> list[Line]:
        tab, window, labels = self.tab, viewport.window, self.label_cells
        counts = None
        with suppress(Pending, TraceError):
            key = (tab.scope.tracks, viewport.whole)
            counts = tab.jobs.need(
                "overview", key, partial(activity, tab.index, tab.scope, viewport.whole), patient=True
            )
        ruler = draw_ruler(window, tab.index.header.start_ns, labels, self.theme)
        if selection := self.selection:
            first, last = (labels + max(min(window.cell_of(time), window.cells - 1), 0) for time in selection)
            ruler = mark_range(ruler, first, last + 1, selection[1] - selection[0])
        return [
            [(crop("overview", labels), DIM), *draw_overview(counts, viewport.whole, window, self.theme)],
            mark_cursor(ruler, labels + cell, self.theme),
        ]

    def _with_cursor(self, painted: Painted, cell: int) -> Line:
        line = painted.line
        if painted.boxes is not None:
            if box := self.box:
                first, stop = map(self.viewport.window.cell_of, box)
                line = restyle(line, first, stop, self.theme.selected)
        elif (id := self.event) is not None:
            window, event = self.viewport.window, self.tab.index.events(id)
            cells = ((painted.events == id) & painted.wide).nonzero()[0]
            if len(cells):
                line = restyle(line, int(cells[0]), int(cells[-1]) + 1, self.theme.selected)
            elif 0 <= (own := window.cell_of(int(event["start"][0]))) < window.cells:
                line = restyle(line, own, own + 1, self.theme.selected)
        return restyle(line, cell, cell + 1, self.theme.cursor)
