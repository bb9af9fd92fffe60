"""What the timeline shows: where the cursor is, what it is on, and the lines around it. `timeline` has the actions."""

from contextlib import suppress
from functools import lru_cache, partial

import numpy as np

from ....analysis.profiles.chart import function_at
from ....analysis.profiles.occurrences import Runs
from ....analysis.scope.selection import possible_tracks
from ....analysis.timeline.cells import Window, activity
from ....analysis.timeline.navigation import longest_between
from ....core.arrays import run_starts
from ....core.errors import TraceError
from ....core.model import Array, Kind
from ....core.text import crop, shorten
from ....core.units import format_duration, format_number, format_time
from ....index.reading.search import ids_at, row_ordinals, search_rows
from ...draw.details import event_status
from ...draw.functions import kind_word
from ...draw.line import Line, facts, restyle, sentence
from ...draw.styles import BOLD, DIM, REVERSE
from ...input.keys import TIMELINE
from ...state.jobs import Pending
from ..context import Context, Subject
from ..view import View, scrolled
from .outline import Entry, Outline
from .painter import Painted, Painter
from .ruler import draw_overview, draw_ruler, mark_cursor, mark_range
from .viewport import TimelineState, Viewport

TOP_LINES = 2


class TimelineScreen(View[TimelineState]):
    title = "Timeline"
    keys = TIMELINE

    def __init__(self, context: Context) -> None:
        super().__init__(context, TimelineState())
        if cut := self.index.header.cut_range:  # spans that cross its edges can make a cut far wider
            self.update(start_ns=cut[0], length_ns=max(cut[1] - cut[0], 1))
        self.reindexed()

    def reindexed(self) -> None:
        self.painter = Painter(self.context)
        self._outlines = lru_cache(maxsize=2)(partial(Outline, self.groups, levels=self.painter.levels))
        self.hovered = None

    def settle(self) -> None:
        top, cursor = self.state.top, self.line - self._fixed_lines
        room, total = self._room - self._fixed_lines, len(self.outline) - self._fixed_lines
        self.update(top=scrolled(top, cursor if cursor >= 0 else top, room, total))

    @property
    def _room(self) -> int:
        return max(self.context.height - TOP_LINES, 1)

    @property
    def _fixed_lines(self) -> int:
        """Those of pinned groups do not scroll."""
        return min(self.outline.pinned_lines, self._room // 2)

    @property
    def visible(self) -> list[int]:
        """The outline's line on each line of the screen below the ruler."""
        fixed, top = self._fixed_lines, self.state.top
        return [*range(fixed), *range(fixed + top, min(top + self._room, len(self.outline)))]

    @property
    def shows_the_end(self) -> bool:
        """Whether the user watches the newest events of a growing trace, zoomed in."""
        is_zoomed = self.state.length_ns is not None
        return is_zoomed and not self.state.chosen and self.viewport.window.end_ns > self.index.header.end_ns

    @property
    def chosen(self) -> int | None:
        return self.state.chosen and self.groups.event_at(self.state.chosen)

    @property
    def label_cells(self) -> int:
        width = self.context.width
        return min(max(width // 5, 17), 32) if width >= 48 else width // 3

    @property
    def viewport(self) -> Viewport:
        return Viewport(
            self.state, *self.context.scope.limits(self.index), max(self.context.width - self.label_cells, 1)
        )

    @property
    def outline(self) -> Outline:
        return self._outlines(
            possible_tracks(self.index, self.context.scope),
            self.state.arrangement,
            max(self.context.full_height - TOP_LINES, 1),
        )

    @property
    def line(self) -> int:
        state = self.state
        return self.outline.find(state.group, self.groups.row_named(state.group, state.line), state.level)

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
        if not len(self.outline) or (self.chosen is not None and self.boxes is None):
            return self.chosen
        viewport = self.viewport
        return self.event_in(self.entry, viewport.window.cell_of(viewport.time_ns))

    def event_in(self, entry: Entry, cell: int) -> int | None:
        index, window = self.index, self.viewport.window
        [painted] = self.painter.paint(self.outline, [entry], window, exact=True)
        id = int(painted.events[cell])
        if entry.row >= 0 and index.rows.kind[entry.row] == Kind.COUNTER and id < 0 and not self.context.scope.where:
            held = search_rows(index, self.outline.rows_behind(entry), window.time_of(cell)) - 1
            return int(ids_at(index, held)[0]) if held[0] >= row_ordinals(index, entry.row)[0] else None
        if id < 0 or painted.wide[cell] or self.context.scope.where:
            return id if id >= 0 else None
        row = int(index.events(id)["row"][0])
        return longest_between(index, row, window.time_of(cell), window.time_of(cell + 1), self.context.scope)

    def subject(self) -> Subject | None:
        if (id := self.event) is None:
            return None
        subject = self.context.subject_of(id)
        if not (function := self.function_of(id)):
            return subject
        functions = self.context.trace.profile.functions
        return subject._replace(name=functions.name(function), module=functions.module_of(function))

    def function_of(self, id: int) -> int:
        """Of a sample, the one on the cursor's line; of any other event, 0."""
        context = self.context
        if self.index.events(id)["kind"][0] != Kind.SAMPLE or not self.painter.has_names():
            return 0
        entry = self.entry
        depth = (
            entry.level
            if entry.row >= 0 and id == self.event and not self.painter.is_cut(self.outline, entry)
            else 1 << 30
        )
        return function_at(context.trace.profile, id, depth, context.spec.transforms)

    @property
    def boxes(self) -> Array | None:
        """On a line of sampled stacks, `Painted.boxes`."""
        entry = self.entry
        if entry.row < 0 or self.index.rows.kind[entry.row] != Kind.SAMPLE:
            return None
        return self.painter.paint(self.outline, [entry], self.viewport.window, exact=True)[0].boxes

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
        profile, scope, transforms = self.context.trace.profile, self.context.scope, self.context.spec.transforms

        def compute() -> Runs:
            functions = profile.functions
            mask = functions.holding(wanted) if isinstance(wanted, str) else np.arange(len(functions)) == wanted
            return Runs(profile, scope, mask, transforms)

        return self.queries.need("searching stacks", (scope, transforms, wanted), compute, patient=True)

    def draw(self) -> list[Line]:
        outline, viewport, labels, width = self.outline, self.viewport, self.label_cells, self.context.width
        if self.index.header.is_untimed:
            return sentence("This profile has no times, so it has no timeline. C and F show its calls.", width)
        if not len(outline):
            hidden = self.context.scope.tracks is not None or self.context.scope.where
            return sentence(
                "Every track is hidden. U shows them again." if hidden else "This trace has no events.", width
            )
        window, cursor = viewport.window, self.line
        cell = window.cell_of(viewport.time_ns)
        entries = [outline[line] for line in self.visible]
        lines = self._top_lines(viewport, cell)
        for line, entry, painted in zip(
            self.visible, entries, self.painter.paint(outline, entries, window), strict=True
        ):
            open_heading = entry.group < 0 and not outline.is_folded(entry.group)
            label, style = self.painter.label(outline, line, width if open_heading else labels)
            if len(lines) == TOP_LINES and not label.strip():  # the name of a thread stays in view
                label = "  " + shorten(self.groups.groups[entry.group].name, labels - 3)
            style = REVERSE if line == cursor else style
            if open_heading:
                lines.append([(label, style)])
            else:
                body = self._with_cursor(painted, cell) if line == cursor else painted.line
                lines.append([(crop(label, labels - 1), style), (" ", DIM), *body] if labels else body)
        return lines

    def status(self, width: int) -> Line:
        context, viewport = self.context, self.viewport
        if not len(self.outline):
            return []
        place = partial(self._place, viewport.window)
        if selection := self.selection:
            place = partial(self._place, viewport.window._replace(step_ns=max((selection[1] - selection[0]) // 10, 1)))
            hints = [f"{place(selection[0])} to {place(selection[1])}", "Enter zooms", "f scopes", "Esc cancels"]
            return facts("range", format_duration(selection[1] - selection[0]), hints, width, BOLD)
        if (id := self.event if self.hovered is None else self.hovered) is not None:
            if function := self.function_of(id):
                functions, box = context.trace.profile.functions, self.box if self.hovered is None else None
                first = f"about {format_duration(box[1] - box[0])} at {place(box[0])}" if box else "sampled"
                others = [kind_word(functions, function), functions.place(function), "K: stack", "c: callers"]
                return facts(functions.name(function), first, others, width, BOLD)
            return event_status(self.index, id, width, viewport.window.step_ns)
        group = self.entry.group
        if group < 0:
            members = int(np.count_nonzero(self.groups.process_of == -1 - group))
            label, size = self.groups.processes[-1 - group].label, f"{format_number(members)} tracks"
        else:
            label, size = (
                self.groups.groups[group].label,
                f"{format_number(self.index.rows.count[self.groups.rows_of(group)].sum())} events",
            )
        return facts(label, f"at {place(viewport.time_ns)}", [size, "w: next event", "S: statistics"], width, BOLD)

    def _place(self, window: Window, time_ns: int) -> str:
        return format_time(time_ns - self.index.header.start_ns, min(window.step_ns, 10**6))

    def _top_lines(self, viewport: Viewport, cell: int) -> list[Line]:
        context, window, labels = self.context, viewport.window, self.label_cells
        counts = None
        with suppress(Pending, TraceError):
            key = (context.scope.tracks, viewport.whole)
            counts = self.queries.need(
                "overview", key, partial(activity, self.index, context.scope, viewport.whole), patient=True
            )
        ruler = draw_ruler(window, self.index.header.start_ns, labels, self.theme)
        if selection := self.selection:
            first, last = (labels + max(min(window.cell_of(time), window.cells - 1), 0) for time in selection)
            ruler = mark_range(ruler, first, last + 1, selection[1] - selection[0])
        return [
            [(crop("overview", labels), DIM), *draw_overview(counts, viewport.whole, window, self.theme)],
            mark_cursor(ruler, labels + cell, self.theme),
        ]

    def _with_cursor(self, painted: Painted, cell: int) -> Line:
        line = painted.line
        with suppress(Pending, TraceError):
            line = self._with_selection(painted)
        return restyle(line, cell, cell + 1, self.theme.cursor)

    def _with_selection(self, painted: Painted) -> Line:
        line = painted.line
        if painted.boxes is not None:
            if box := self.box:
                first, stop = map(self.viewport.window.cell_of, box)
                line = restyle(line, first, stop, self.theme.selected)
        elif (id := self.event) is not None:
            window, event = self.viewport.window, self.index.events(id)
            cells = ((painted.events == id) & painted.wide).nonzero()[0]
            if len(cells):
                line = restyle(line, int(cells[0]), int(cells[-1]) + 1, self.theme.selected)
            elif 0 <= (own := window.cell_of(int(event["start"][0]))) < window.cells:
                line = restyle(line, own, own + 1, self.theme.selected)
        return line
