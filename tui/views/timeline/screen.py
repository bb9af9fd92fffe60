"""What the timeline shows: where the cursor is, what it is on, and the lines around it. `actions` has the keys."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from ....analysis.profiles.chart import function_at
from ....analysis.profiles.occurrences import Runs
from ....analysis.timeline.busy import Busy
from ....analysis.timeline.cells import Window
from ....analysis.timeline.flows import flow_ends, flow_points
from ....analysis.timeline.groups import Groups
from ....analysis.timeline.landmarks import bulk, longest_work
from ....analysis.timeline.navigation import longest_between
from ....core.arrays import run_starts
from ....core.errors import TraceError
from ....core.model import Array, Kind, Role
from ....core.text import crop, shorten
from ....core.units import counted, format_duration, format_number, format_time
from ....index.reading.search import ids_at, ordinal_of, row_ordinals, search_rows
from ...draw.details import describe_event, detail_lines, event_status
from ...draw.functions import kind_word
from ...draw.labels import percent
from ...draw.line import SEPARATOR, Line, cut, facts, overlay, plain_text, restyle, sentence
from ...draw.styles import BOLD, DIM, REVERSE
from ...input.keys import TIMELINE
from ...state.jobs import Pending
from .. import findings
from ..context import Context, Subject
from ..notes import notes_line
from ..topics import Site, Topic
from ..view import View, scrolled
from . import unread
from .margin import head_label, off_screen, row_label
from .markers import Markers
from .outline import Content, Entry, Outline, content_of
from .painter import Painter
from .ruler import draw_overview, draw_ruler, mark_cursor, mark_range
from .viewport import TimelineState, Viewport

T = TypeVar("T")

_LENS_CELLS = 18
_WORK = (Kind.SPAN, Kind.SAMPLE)
_FLOW_PARTS = 12
"""The flows of an event that takes less of the width would only be a heap of numbers."""
_LEAST_DETAILS = 5
_LINES_FOR_A_MARKER = 5


class TimelineScreen(View[TimelineState]):
    title = "Timeline"
    keys = TIMELINE

    def __init__(self, context: Context) -> None:
        super().__init__(context, TimelineState())
        self.reindexed()

    def reindexed(self) -> None:
        self.painter = Painter(self.context)
        self._outline: dict[object, Outline] = {}
        self._contents: dict[object, Content] = {}
        self.hovered = None

    def settle(self) -> None:
        if self.state.time_ns is None:
            self._open()
        arranged = self.state.arrangement.window
        if (arranged and arranged.step_ns) != (self.state.length_ns and self.viewport.window.step_ns):
            self.rearrange()
        top, cursor = self.state.top, self.line - self._fixed_lines
        room, total = self._room - self._fixed_lines, len(self.outline) - self._fixed_lines
        self.update(top=scrolled(top, cursor if cursor >= 0 else top, room, total))

    def _open(self) -> None:
        """On the range of a cut or the bulk of the events, with the cursor on the longest work of the first thread."""
        if not self.context.scope.has_range and (first := self.index.header.cut_range or bulk(self.index)):
            self.update(start_ns=first[0], length_ns=max(first[1] - first[0], 1))
            self.rearrange()
        outline, window = self.outline, self.viewport.window
        self.update(time_ns=window.start_ns)
        listed = outline.group[outline.starts][outline.group[outline.starts] >= 0]
        threads = listed[np.argsort(self.groups.roles[listed] != Role.THREAD, kind="stable")][:8].tolist()
        for group in sorted(
            threads, key=lambda n: not np.isin(self.index.rows.kind[self.groups.rows_of(n)], _WORK).any()
        ):
            rows = np.intersect1d(self.groups.rows_of(group), outline.content.rows, assume_unique=True)
            key = (self.index, rows.tobytes(), window, self.context.scope)
            find = partial(longest_work, self.index, rows, window.start_ns, window.end_ns, self.context.scope)
            if (id := self.queries.need("looking for work", key, find, patient=True)) is not None:
                spot = self.groups.spot_of(id)
                self.update(chosen=spot, group=spot.group, row_name=spot.row_name, time_ns=spot.start_ns)
                self.rearrange()
                return

    def carry_over(self, old: Groups) -> None:
        """Keep the cursor on its event and thread in a newer index, where those may have other parents."""
        state = self.state
        if (was := state.chosen) and (id := old.event_at(was)) is not None:
            event = old.index.events(id)
            looks = int(event["duration"][0]), old.index.string(int(event["name"][0]))
            if (id := self.groups.event_like(*was[:3], *looks)) is not None:
                spot = self.groups.spot_of(id)._replace(nth=was.nth)
                self.update(chosen=spot, row_name=spot.row_name if state.row_name == was.row_name else state.row_name)
        self.update(group=self.groups.path_like(state.group))
        if (self.state.group, self.state.row_name) != (state.group, state.row_name):
            self.rearrange()

    def rearrange(self) -> None:
        """Fit the outline to the window and the cursor as they are now."""
        window = None if self.state.length_ns is None else self.viewport.window
        self.update(
            arrangement=replace(self.state.arrangement, window=window, kept=(self.state.group, self.state.row_name))
        )

    @property
    def top_lines(self) -> int:
        """The ruler, and above it the overview once the view is narrower than the scope."""
        return 1 if self.state.length_ns is None else 2

    @property
    def _room(self) -> int:
        """The last line says what is off the screen."""
        return max(self.context.height - self.top_lines - 1, 1)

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
    def screen_lines(self) -> list[int | Markers | None]:
        """`visible`, with None for the lens, and the markers of findings. These push the last lines off."""
        lines: list[int | Markers | None] = [*self.visible]
        outline, room, markers, kept = self.outline, self._room, self._markers, 0
        if self.line in lines:
            kept = lines.index(self.line) + 1
            if self._lens_window:
                lines.insert(kept, None)
                kept, room = kept + 1, max(room, kept + 1)
        paths = dict.fromkeys(each.site.group for each in markers.occurrences)
        for group in [self.groups.by_path.get(path) for path in paths][: room // _LINES_FOR_A_MARKER]:
            own = [at for at, line in enumerate(lines[:room]) if isinstance(line, int) and outline.group[line] == group]
            if not own:
                continue
            at = own[-1] + 1 + (lines[own[-1] + 1 : own[-1] + 2] == [None])
            at = at if at < room else own[0] + 1  # a thread that goes on off the screen has them under its name
            if at >= kept or kept < room:  # the cursor's line is never pushed off
                lines.insert(at, markers.of_group(outline.path_of(group or 0)))
                kept += at < kept
        return lines[:room]

    @property
    def _markers(self) -> Markers:
        found, own = findings.known(self.context), self.finding
        return Markers.in_view(found.occurrences if found else [own] if own else [], self.viewport.window)

    @property
    def finding(self) -> findings.Occurrence | None:
        """The one that the cursor is on."""
        state = self.state
        is_on = state.finding and state.finding.site.cursor == (state.group, state.row_name, self.viewport.time_ns)
        return state.finding if is_on and state.is_by_finding and not self.selection else None

    def topic(self) -> Topic | None:
        if selection := self.selection:
            return self.range_topic(*selection)
        return self.finding and self.finding.topic

    def site(self) -> Site:
        path, time = self.outline.path_of(self.entry.group), self.viewport.time_ns
        if finding := self.finding:
            return finding.site
        if times := self.selection or self.box:
            return Site(path, *times)
        return super().site() or Site(path, time, time)

    def range_topic(self, start_ns: int, end_ns: int) -> Topic:
        if start_ns >= end_ns:
            raise TraceError("that range is empty")
        is_thread = (group := self.entry.group) >= 0 and self.groups.roles[group] == Role.THREAD
        return Topic(Site(self.outline.path_of(group) if is_thread else "", start_ns, end_ns))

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
        return min(max(width // 5, 21), 34) if width >= 48 else width // 3

    @property
    def viewport(self) -> Viewport:
        return Viewport(
            self.state, *self.context.scope.limits(self.index), max(self.context.width - self.label_cells, 1)
        )

    @property
    def outline(self) -> Outline:
        key = (self.context.scope, self.state.arrangement, max(self.context.full_height - self.top_lines - 1, 1))
        if key not in self._outline:
            outline = Outline(self.groups, self.painter.busy, self.painter.levels, self._content(), *key[1:])
            _keep_newest(self._outline, key, outline)
        return self._outline[key]

    def _content(self) -> Content:
        if (scope := self.context.scope) not in self._contents:
            find = partial(content_of, self.groups, self.painter.busy, scope, bool(self.context.spec.only))
            content = self.queries.need("filtering rows", scope, find, patient=True) if scope.where else find()
            _keep_newest(self._contents, scope, content)
        return self._contents[scope]

    @property
    def line(self) -> int:
        state = self.state
        return self.outline.find(state.group, self.groups.row_named(state.group, state.row_name), state.level)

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
        """The range being selected. A new scope that leaves out its start has closed it."""
        anchor, viewport = self.state.anchor_ns, self.viewport
        if anchor is None or not viewport.low_ns <= anchor <= viewport.high_ns:
            return None
        return min(anchor, viewport.time_ns), max(anchor, viewport.time_ns)

    @property
    def event(self) -> int | None:
        """The one that was jumped to; else, and among sampled stacks, the one that the cursor's cell stands for."""
        if not len(self.outline) or (self.chosen is not None and self.boxes is None):
            return self.chosen
        viewport = self.viewport
        return self.event_in(self.entry, viewport.window.cell_of(viewport.time_ns))

    def event_in(self, entry: Entry, cell: int) -> int | None:
        index, window = self.index, self.viewport.window
        [sketch] = self.painter.sketches(self.outline, [entry], window, exact=True)
        id = int(sketch.events[cell])
        if (
            entry.group >= 0
            and self.groups.roles[entry.group] == Role.COUNTER
            and id < 0
            and not self.context.scope.where
        ):
            held = search_rows(index, rows := self.outline.rows_behind(entry), window.time_of(cell)) - 1
            return int(ids_at(index, held)[0]) if held[0] >= row_ordinals(index, rows[0])[0] else None
        if id < 0 or sketch.wide[cell] or self.context.scope.where:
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
        return self.painter.sketches(self.outline, [entry], self.viewport.window, exact=True)[0].boxes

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
        window, cursor, visible = viewport.window, self.line, self.visible
        entries = [outline[line] for line in visible]
        sketches = self.painter.sketches(outline, entries, window)
        bodies = self.painter.lines(outline, entries, sketches, window)
        with suppress(Pending, TraceError):
            bodies = self._with_selection(visible, bodies)
        cell, lines = window.cell_of(viewport.time_ns), []
        for line, entry, body, sketch in zip(visible, entries, bodies, sketches, strict=True):
            if entry.row < 0 or line == visible[0]:  # the name of a thread stays in view
                label = head_label(self.groups, outline, entry.group, sketch.share, labels - 1, self.theme)
            else:
                label = row_label(self.groups, self.painter, outline, line, labels - 1, line == cursor)
            if line == cursor:
                label, body = restyle(label, 0, labels, REVERSE), self._with_cursor(body, cell)
            lines.append([*label, (" ", DIM), *body] if labels > 1 else body)
        shown, drawn = self.screen_lines, dict(zip(visible, lines, strict=True))
        lines = [drawn[line] if isinstance(line, int) else self._between(line) for line in shown]
        notes = self._notes_line()
        if notes and len(shown) >= self._room and shown[-1] not in (cursor, None):  # it takes the last row's place
            shown, lines = shown[:-1], lines[:-1]
        visible = [line for line in shown if isinstance(line, int)]
        lines = [*self._top_lines(viewport, cell), *lines, *notes, *self._last_line(visible)]
        return lines + self._details(self.context.height - len(lines))

    def _notes_line(self) -> list[Line]:
        with suppress(Pending, TraceError):
            return notes_line([*self.context.notes.values()], self.viewport.window, self.label_cells, self.theme)
        return []

    def _between(self, markers: Markers | None) -> Line:
        if not markers:
            return self._lens()
        label = crop("  findings" if len(markers.occurrences) > 1 else "  finding", self.label_cells)
        return [(label, self.theme.warning._replace(bold=False)), *markers.line(self.finding, self.theme)]

    def _with_cursor(self, line: Line, cell: int) -> Line:
        """A block would hide the cursor's colour."""
        if self.theme.colours and plain_text(cut(line, cell, cell + 1)) in self.theme.glyphs.levels:
            return overlay(line, cell, " ", self.theme.cursor)
        return restyle(line, cell, cell + 1, self.theme.cursor)

    def _last_line(self, visible: list[int]) -> list[Line]:
        notes = off_screen(self.groups, self.outline, visible, self.theme)
        if self.state.length_ns and (main := bulk(self.index)) and self.state.start_ns == main.start_ns:
            notes.insert(0, f"{counted(main.outside, 'stray event')} far outside; zw shows all")
        if (found := findings.known(self.context)) and not found.occurrences:
            notes.insert(1, "nothing stands out")
        if coverage := self.painter.coverage:
            notes.insert(0, unread.legend(coverage, self.theme))
        while len(notes) > 1 and len(SEPARATOR.join(notes)) > self.context.width:
            notes.pop()
        return [[(shorten(SEPARATOR.join(notes), self.context.width), DIM)]] if notes else []

    def _details(self, room: int) -> list[Line]:
        """In lines that nothing else needs, unless the pane is open."""
        context = self.context
        with suppress(Pending, TraceError):
            if room >= _LEAST_DETAILS and context.height == context.full_height and (id := self.event) is not None:
                describe = partial(describe_event, self.index, id, context.trace.profile)
                lines = detail_lines(self.queries.need("reading args", id, describe), self.theme, context.width)[:room]
                return [*[[]] * (room - len(lines)), *lines]
        return []

    @property
    def _lens_window(self) -> Window | None:
        """For an event that was jumped to and is narrower than a cell: a scale at which it can be read."""
        index, window, id = self.index, self.viewport.window, self.chosen if self.context.touched else None
        if id is None or (event := index.events(id))["kind"][0] in (Kind.SAMPLE, Kind.COUNTER):
            return None
        row, start, length = (int(event[key][0]) for key in ("row", "start", "duration"))
        if not length:  # as wide as the way to the nearest of its neighbours, if one shares its cell
            place, (first, stop) = ordinal_of(index, id), row_ordinals(index, row)
            gaps = np.abs(
                index.gather("start", ids_at(index, np.clip([place - 1, place + 1], first, stop - 1))) - start
            )
            length = int(gaps[gaps > 0].min(initial=window.step_ns))
        if length >= window.step_ns:
            return None
        step = max(length // max(_LENS_CELLS, window.cells // 3), 1)
        cells = -(-int(event["duration"][0]) // step) or 1
        x = max(min(window.cell_of(self.viewport.time_ns), window.cells - cells - window.cells // 8), 0)
        return Window(start - x * step, step, window.cells)

    def _lens(self) -> Line:
        near, event = self._lens_window, self.index.events(self.chosen)
        assert near
        line = self.painter.lens(self.outline, Entry(self.entry.group, int(event["row"][0])), near)
        first, last = (near.cell_of(int(event[key][0])) for key in ("start", "end"))
        label = crop(f"  lens {format_duration(near.step_ns)}/cell" if self.label_cells > 18 else "", self.label_cells)
        return [(label, self.theme.accent._replace(bold=False)), *restyle(line, first, last + 1, self.theme.selected)]

    def status(self, width: int) -> Line:
        context, viewport = self.context, self.viewport
        if not len(self.outline):
            return []
        place = partial(self._place, viewport.window)
        if selection := self.selection:
            place = partial(self._place, viewport.window._replace(step_ns=max((selection[1] - selection[0]) // 10, 1)))
            ends = f"{place(selection[0])} to {place(selection[1])}"
            return facts("range", format_duration(selection[1] - selection[0]), [ends], width, BOLD)
        if (finding := self.finding) and self.hovered is None:
            return findings.status(finding, context.spec, self.theme, width)
        if (id := self.event if self.hovered is None else self.hovered) is not None:
            if function := self.function_of(id):
                functions, box = context.trace.profile.functions, self.box if self.hovered is None else None
                first = f"about {format_duration(box[1] - box[0])} at {place(box[0])}" if box else "sampled"
                others = [kind_word(functions, function), functions.place(function)]
                return facts(functions.name(function), first, others, width, BOLD)
            return event_status(self.index, id, width, viewport.window.step_ns)
        group, at = self.entry.group, f"at {place(viewport.time_ns)}"
        if group < 0:
            threads = counted(len(self.groups.threads_of(-1 - group)), "thread")
            return facts(
                self.groups.processes[-1 - group].label, at, [f"how many of {threads} are busy at once"], width, BOLD
            )
        own, content = self.groups.groups[group], self.outline.content
        if self.painter.coverage:
            return facts(own.label, at, [f"in {self.groups.processes[own.process].label}"], width, BOLD)
        busy = content.busy_ns[group] / max(content.end_ns - content.start_ns, 1)
        others = [f"in {self.groups.processes[own.process].label}", f"{percent(busy)} busy in all" if busy else ""]
        others.append(f"{format_number(self.index.rows.count[self.groups.rows_of(group)].sum())} events")
        return facts(own.label, at, others, width, BOLD)

    def hints(self) -> list[str]:
        if self.selection:
            return ["Enter zoom", "X why", "f scope", "M note", "o other end", ":w save", "Esc cancel"]
        hints = ["+- zoom", "w next", "S stats", "/ find"]
        if not len(self.outline):
            return ["U reset", *hints[2:]]
        total = len(found.occurrences) if (found := findings.known(self.context)) else 0
        if self.finding:
            others = ["]s next finding"] if total > 1 else []
            return ["Enter zoom", "X why", *others, "M note", "I summary", "K details", *hints[2:]]
        hints = ["]s finding", *hints] if total else hints
        if self.entry.row < 0 and self.outline.is_folded(self.entry.group) and self.outline.sizes[self.entry.group]:
            hints.insert(0, "Space open")
        if (id := self.event) is None:
            return hints
        event = self.index.events(id)
        if event["kind"][0] == Kind.SAMPLE:
            return ["K stack", "c callers", "F flame", *hints]
        own = ["Enter zoom", "X why"] if event["duration"][0] else []
        own += ["o inside"] if event["inner"][0] else []
        own += [f"{key} flow" for key, on in (("]f", True), ("[f", False)) if flow_points(self.index, id, on)][:1]
        return [*own, "K details", *(hint for hint in hints if not own or hint != "+- zoom"), "- out"]

    def _place(self, window: Window, time_ns: int) -> str:
        return format_time(time_ns - self.index.header.start_ns, min(window.step_ns, 10**6))

    def _top_lines(self, viewport: Viewport, cell: int) -> list[Line]:
        window, labels = viewport.window, self.label_cells
        ruler = draw_ruler(window, self.index.header.start_ns, labels, self.theme)
        if coverage := self.painter.coverage:
            scale, (ticks, style) = ruler
            ruler = [scale, (unread.filled(ticks, ~coverage.is_whole(window), self.theme), style)]
        ruler = self._markers.on_ruler(ruler, labels, self.theme)
        if selection := self.selection:
            first, last = (labels + max(min(window.cell_of(time), window.cells - 1), 0) for time in selection)
            ruler = mark_range(ruler, first, last + 1, selection[1] - selection[0])
        lines = [mark_cursor(ruler, labels + cell, self.theme)]
        if self.top_lines > 1:
            load, busy, tracks = np.zeros(window.cells), self.painter.busy, self.context.scope.tracks
            with suppress(Pending, TraceError):
                key = (tracks, viewport.whole)
                load = self.queries.need("overview", key, partial(_whole_load, busy, *key), patient=True)
            lines.insert(0, [(crop("overview", labels), DIM), *draw_overview(load, viewport.whole, window, self.theme)])
        return lines

    def _with_selection(self, visible: list[int], lines: list[Line]) -> list[Line]:
        """The event under the cursor is marked, and the other ends of its flows are numbered."""
        window, lines = self.viewport.window, list(lines)
        if self.line not in visible or (id := self.event) is None:
            return lines
        place, event = visible.index(self.line), self.index.events(id)
        start, end = self.box or (int(event["start"][0]), int(event["end"][0]))
        first, stop = max(window.cell_of(start), 0), window.cell_of(max(end - 1, start)) + 1
        lines[place] = restyle(lines[place], first, stop, self.theme.selected)
        if (stop - first) * _FLOW_PARTS >= window.cells and any(
            flow_points(self.index, id, forward) for forward in (True, False)
        ):
            with suppress(Pending):
                taken = set[tuple[int, int]]()  # numbers that touched would read as one
                for number, forward, other in self.queries.need("flows", id, partial(flow_ends, self.index, id)):
                    spot, row = self.groups.spot_of(other), int(self.index.events(other)["row"][0])
                    line, x = self.outline.find(spot.group, row), window.cell_of(spot.start_ns)
                    left = max(x - 1, 0)
                    cells = {(line, left + n) for n in range(len(str(number)) + 1)}
                    if (
                        line in visible
                        and not cells & taken
                        and self.outline.path_of(self.outline[line].group) == spot.group
                        and 0 <= x < window.cells
                    ):
                        style = self.theme.match if forward else self.theme.cursor
                        lines[visible.index(line)] = overlay(lines[visible.index(line)], left, str(number), style)
                        taken |= cells
        return lines


def _keep_newest(kept: dict[object, T], key: object, value: T) -> None:
    kept[key] = value
    if len(kept) > 3:
        del kept[next(iter(kept))]


def _whole_load(busy: Busy, tracks: frozenset[int] | None, window: Window) -> Array:
    lines = np.zeros_like(busy.track) if tracks is None else np.where(np.isin(busy.track, list(tracks)), 0, -1)
    return busy.load(lines, window, 1).ravel()
