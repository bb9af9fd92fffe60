"""What keys and the mouse do on the timeline."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis import flows, navigation
from ..analysis.marks import Mark
from ..analysis.scope import Scope, possible_tracks, restrict
from ..analysis.units import exact_time
from ..index.pages import ids_at, row_ordinals, search_rows
from ..parsers.errors import TraceError
from ..parsers.model import Array, Kind
from .canvas import Line
from .outline import ORDERS
from .timeline_mouse import TimelineMouse
from .timeline_screen import TOP_LINES, TimelineScreen
from .view import Mouse, Subject
from .viewport import TimelineState, Viewport

if TYPE_CHECKING:
    from .tab import Tab


class TimelineView(TimelineScreen):
    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab)
        self._last_range: tuple[int, int] | None = None
        self._wanted: Subject | None = None
        self._mouse = TimelineMouse(self)

    # Arriving at events

    def show(
        self,
        id: int,
        how: Callable[[Viewport, int, int], TimelineState] = Viewport.framing,
        length_ns: int | None = None,
    ) -> None:
        """Put the cursor on an event, opening whatever hides it. `length_ns` stands in for its duration."""
        tab, event = self.tab, self.tab.index.events(id)
        tab.widen_for(id)
        spot, row = tab.groups.spot_of(id), int(event["row"][0])
        if row not in self.rows or self.entry.row >= 0:
            level = self.state.level if (self.state.group, self.state.line) == (spot.group, spot.line) else 0
            self.state = replace(self.state, group=spot.group, line=spot.line, level=level)
            for path in (
                tab.groups.processes[tab.groups.groups[tab.groups.by_path[spot.group]].process].path,
                spot.group,
            ):
                if self.entry.row != row:
                    self._set_fold(path, False)
        if how is Viewport.framing and self.entry.row == row:  # what ran inside it is wanted too
            self._set_fold(spot.group, False)
            room = tab.size[1] - TOP_LINES
            if self.line not in self.visible[: room * 2 // 3]:
                self.state = replace(self.state, top=max(self.line - self.outline.pinned_lines - room // 3, 0))
        self.state = how(self.viewport, spot.start_ns, spot.start_ns + (length_ns or int(event["duration"][0])))
        tab.chosen, self.touched, self._wanted = id, True, None

    def arrive(self, subject: Subject | None) -> None:
        if subject and subject.event is not None and subject.event != self.event:
            self.show(subject.event)
        elif (
            subject and subject.event is None and subject.term and subject.name != getattr(self.subject(), "name", None)
        ):
            self._wanted = subject

    def draw(self, width: int, height: int) -> list[Line]:
        if self._wanted:
            found = self.tab.searching.match(self._wanted.term, None, self.viewport.window.start_ns, 1, quiet=True)
            self._wanted = None
            if found is not None:
                self.show(found, Viewport.following)
        return super().draw(width, height)

    def find(self, text: str, count: int) -> None:
        try:
            found = self.tab.searching.match(text, self.tab.chosen, self.viewport.time_ns, count)
        except TraceError:
            if self.find_function(self.tab.explorer.last_search, count):
                return
            raise
        if found is not None:
            self.tab.history.remember()
            self.show(found, Viewport.revealing_start if self.selection else Viewport.framing)

    def go_to_time(self, time_ns: int) -> None:
        self.state, self.tab.chosen, self.touched = self.viewport.revealing(time_ns), None, True

    def rise_to_an_event(self) -> None:
        """From a row that is empty here to the deepest above it that is not, with the top of its thread in view."""
        if not len(self.outline):
            return
        outline, line = self.outline, self.line
        first = int(outline.starts[np.searchsorted(outline.starts, line, "right") - 1])
        rows = outline.row[first : line + 1]
        held = navigation.events_at(self.tab.index, rows[rows >= 0], self.viewport.time_ns)
        if len(held) and self.event is None:
            self.go_to_line(first + int(np.flatnonzero(rows == held["row"][-1])[0]))
            self.state = replace(self.state, top=min(self.state.top, max(first - outline.pinned_lines, 0)))

    def mark(self) -> Mark:
        viewport, entry, subject = self.viewport, self.entry, self.subject()
        line = self.tab.groups.line_name(entry.row) if entry.row >= 0 else ""
        start, length = viewport.window.start_ns, viewport.window.end_ns - viewport.window.start_ns
        return Mark(
            viewport.time_ns, start, length, self.outline.path_of(entry.group), line, subject.name if subject else ""
        )

    def go_to_mark(self, mark: Mark) -> None:
        row = self.tab.groups.row_named(mark.group, mark.line)
        self.tab.widen(mark.time_ns, mark.time_ns, mark.group)
        self.state = replace(self.state, group=mark.group, line=mark.line, level=0)
        if row is not None and self.entry.row != row:
            self._set_fold(mark.group.partition("/")[0], False)
            self._set_fold(mark.group, False)
        self.state = replace(self.state, start_ns=mark.view_start_ns, length_ns=mark.view_length_ns)
        self.state = self.viewport.revealing(mark.time_ns)
        self.go_to_line(self.line)

    def commands(self) -> list[str]:
        if not len(self.outline):
            return []
        mark, origin = self.mark(), self.tab.index.header.start_ns
        start, end, time = (
            exact_time(max(t - origin, 0))
            for t in (mark.view_start_ns, mark.view_start_ns + mark.view_length_ns, mark.time_ns)
        )
        return [
            *[f"zoom {start}..{end}"] * (self.state.length_ns is not None),
            time,
            f"row {mark.group} {mark.line}".strip(),
        ]

    # From event to event

    def do_next(self, count: int) -> None:
        entry = self.entry
        if (time := self.box_start(count)) is not None:
            self.go_to_time(time)
            return
        if len(rows := self.rows) and entry.row >= 0:
            self._step(rows, count, "on this row; W and B go to any track")
        else:
            self._step(rows if len(rows) else self._rows_in_scope(), count, "here")

    def do_previous(self, count: int) -> None:
        self.do_next(-count)

    def do_next_anywhere(self, count: int) -> None:
        self._step(self._rows_in_scope(), count, "in scope")

    def do_previous_anywhere(self, count: int) -> None:
        self.do_next_anywhere(-count)

    def _rows_in_scope(self) -> Array:
        rows, tracks = self.tab.index.rows, possible_tracks(self.tab.index, self.tab.scope)
        return np.flatnonzero((rows.kind != Kind.FLOW) & (tracks is None or np.isin(rows.track, list(tracks))))

    def _step(self, rows: Array, count: int, where: str) -> None:
        tab, time, current = self.tab, self.viewport.time_ns, self.tab.chosen
        if current is not None and tab.index.events(current)["start"][0] != time:
            current = None  # inside a span, b goes to its start
        compute = partial(navigation.step, tab.index, rows, time, current, count, tab.scope)
        found = tab.jobs.need("looking", (rows.tobytes(), time, current, count, tab.scope), compute, patient=True)
        if found is None:
            raise TraceError(f"no {'later' if count > 0 else 'earlier'} event {where}")
        self.show(found, Viewport.revealing_start if self.selection else Viewport.following)

    def _current(self) -> int:
        if (id := self.event) is None:
            raise TraceError("no event under the cursor; w goes to the next")
        return id

    def _extent(self, id: int) -> tuple[int, int]:
        event = self.tab.index.events(id)
        return self.box or (int(event["start"][0]), int(event["end"][0]))

    def do_end(self, count: int) -> None:
        if (id := self.event) is None or self._extent(id)[1] <= self.viewport.time_ns:
            self.do_next(count)
        elif count > 1:
            self.do_next(count - 1)
        self._to_edge(self._current(), 1)

    def do_other_end(self, count: int) -> None:
        id = self._current()
        self._to_edge(id, int(self.viewport.time_ns < min(self._extent(id)[1], self.viewport.high_ns)))

    def _to_edge(self, id: int, edge: int) -> None:
        self.go_to_time(self._extent(id)[edge])
        self.tab.chosen = id

    def do_parent(self, count: int) -> None:
        self._climb(navigation.parent, count, "this is an outermost event")

    def do_child(self, count: int) -> None:
        if self.state.anchor_ns is None:
            self._climb(navigation.longest_child, count, "nothing ran inside this event")
            return
        anchor, self.state = self.state.anchor_ns, replace(self.state, anchor_ns=self.viewport.time_ns)
        self.go_to_time(anchor)

    def _climb(self, relative: Callable[[Any, int], int | None], count: int, otherwise: str) -> None:
        if self.boxes is not None:  # a sampled stack has a line for each frame
            room = int(self.painter.levels[self.entry.row]) - 1 - self.entry.level
            if not (steps := -min(count, self.entry.level) if relative is navigation.parent else min(count, room)):
                raise TraceError(otherwise)
            self._set_fold(self.state.group or self.outline.path_of(self.entry.group), False)
            self.move(steps)
            return
        start = id = self._current()
        while count and (further := relative(self.tab.index, id)) is not None:
            id, count = further, count - 1
        if id == start:
            raise TraceError(otherwise)
        self.tab.history.remember()
        self.show(id, Viewport.keeping)

    def do_next_flow(self, count: int, forward: bool = True) -> None:
        index = self.tab.index
        points = flows.flow_points(index, self._current(), forward)
        if not points:
            raise TraceError(f"no flow {'leaves' if forward else 'enters'} this event")
        point = points[min(count, len(points)) - 1]
        other = self.tab.jobs.need("following", (point, forward), partial(flows.other_end, index, point, forward))
        if other is None or (id := flows.owner(index, other)) is None:
            raise TraceError("the other end of this flow is not in the trace")
        self.tab.history.remember()
        self.show(id, Viewport.revealing_start if self.selection else Viewport.following)
        if len(points) > 1:
            self.tab.say(f"flow {min(count, len(points))} of {len(points)}", beside=True)

    def do_previous_flow(self, count: int) -> None:
        self.do_next_flow(count, forward=False)

    # The cursor and the window

    def move(self, rows: int) -> None:
        self.go_to_line(self.line + rows)

    def do_next_group(self, count: int) -> None:
        outline = self.outline
        heads = outline.group[outline.starts]
        is_stop = heads >= 0
        is_stop |= ~np.append(is_stop[1:], False)  # the heading of a process that is open leads to its first group
        if starts := outline.starts[is_stop].tolist():
            place = int(np.searchsorted(starts, self.line, "right" if count > 0 else "left")) + count - (count > 0)
            self.go_to_line(starts[max(min(place, len(starts) - 1), 0)])

    def do_previous_group(self, count: int) -> None:
        self.do_next_group(-count)

    def do_right(self, count: int) -> None:
        viewport = self.viewport
        self.go_to_cell(viewport.window.cell_of(viewport.time_ns) + count)

    def do_left(self, count: int) -> None:
        self.do_right(-count)

    def go_to_cell(self, cell: int) -> None:
        """While a range is open, the cursor snaps to an event's edge in that cell."""
        window, index = self.viewport.window, self.tab.index
        time = max(min(window.time_of(cell), self.viewport.high_ns), self.viewport.low_ns)
        if self.selection and len(self.outline) and len(rows := self.rows):
            after = search_rows(index, rows, time)
            first, stop = row_ordinals(index, rows)
            near = restrict(
                index.events(ids_at(index, np.append(after[after < stop], after[after > first] - 1))), Scope()
            )
            edges = np.append(near["start"], near["end"])
            edges = edges[(edges >= time) & (edges < time + window.step_ns)]
            time = int(edges.min()) if len(edges) else time
        self.go_to_time(time)

    def do_first(self, count: int) -> None:
        self.go_to_time(self.viewport.low_ns)

    def do_last(self, count: int) -> None:
        self.go_to_time(self.viewport.high_ns)

    def do_far_right(self, count: int) -> None:
        self.state, self.tab.chosen = self.viewport.panned(count * max(self.viewport.cells // 2, 1)), None

    def do_far_left(self, count: int) -> None:
        self.do_far_right(-count)

    def do_zoom_in(self, count: int) -> None:
        time = self.viewport.time_ns
        self.state = replace(self.viewport.zoomed(2.0 ** -max(min(count, 64), -64), time), time_ns=time)

    def do_zoom_out(self, count: int) -> None:
        self.do_zoom_in(-count)

    def do_zoom_whole(self, count: int) -> None:
        self.tab.history.remember()
        self.state = replace(self.state, length_ns=None, time_ns=self.viewport.time_ns)

    def do_centre(self, count: int) -> None:
        time = self.viewport.time_ns
        self.state = replace(
            self.viewport.fitting(time, time), time_ns=time, top=max(self.line - len(self.visible) // 2, 0)
        )

    def do_enter(self, count: int) -> None:
        if not self.selection and self.entry.row < 0:
            self.do_toggle_fold(1)
            return
        id = None if self.selection else self._current()
        start, end = self.take_range() or self._extent(self._current())
        self.tab.history.remember()
        self.state, self.tab.chosen = replace(self.viewport.fitting(start, end), time_ns=start), id

    # Ranges and scope

    def do_select(self, count: int) -> None:
        if not self.take_range():
            viewport = self.viewport
            self.state = replace(self.state, anchor_ns=viewport.time_ns)
            if self.tab.chosen is None:
                self.go_to_cell(viewport.window.cell_of(viewport.time_ns))
                self.state = replace(self.state, anchor_ns=self.viewport.time_ns)

    def do_reselect(self, count: int) -> None:
        if not self._last_range:
            raise TraceError("no range has been selected yet; v starts one")
        self.state = replace(self.state, anchor_ns=self._last_range[0])
        self.go_to_time(self._last_range[1])

    def take_range(self) -> tuple[int, int] | None:
        """Close the range being selected, if there is one."""
        if selection := self.selection:
            self._last_range, self.state = selection, replace(self.state, anchor_ns=None)
        return selection

    def do_focus(self, count: int) -> None:
        id, entry = self.event, self.entry
        extent = self.take_range() or (self._extent(id) if id is not None and entry.row >= 0 else None)
        if extent and extent[0] < extent[1]:
            self.tab.narrow(start_ns=extent[0], end_ns=extent[1])
            self.state = replace(self.state, length_ns=None)
            if self.tab.scope.tracks is None and len(self.tab.groups.groups) > 1:
                self.tab.say("on all threads; :threads keeps to this one", beside=True)
        else:
            self.tab.narrow(only=frozenset([self.outline.path_of(entry.group)]))

    def do_hide(self, count: int) -> None:
        line = (
            int(self.outline.starts[np.searchsorted(self.outline.starts, self.line, "right") - 1])
            if len(self.outline)
            else 0
        )
        self.tab.narrow(hidden=self.tab.focus.hidden | {self.outline.path_of(self.entry.group)})
        self.go_to_line(line)

    # Tracks

    def _arrange(self, **changes: Any) -> None:
        if len(self.outline):
            self.state = replace(self.state, group=self.state.group or self.outline.path_of(self.entry.group))
        self.state = replace(self.state, arrangement=replace(self.state.arrangement, **changes))

    def _set_fold(self, path: str, folded: bool) -> None:
        self._arrange(folds=tuple((dict(self.state.arrangement.folds) | {path: folded}).items()))

    def do_toggle_fold(self, count: int) -> None:
        outline, group = self.outline, self.entry.group
        self._set_fold(outline.path_of(group), not (outline.is_folded(group) if group < 0 else outline.left_out[group]))

    def do_unfold(self, count: int) -> None:
        self._set_fold(self.outline.path_of(self.entry.group), False)

    def do_fold(self, count: int) -> None:
        outline, group = self.outline, self.entry.group
        if group >= 0 and (outline.is_folded(group) or outline.sizes[group] == 1):
            group = -1 - self.tab.groups.groups[group].process
        self._set_fold(outline.path_of(group), True)

    def do_unfold_all(self, count: int) -> None:
        self._arrange(folds=(), all_folded=False)

    def do_fold_all(self, count: int) -> None:
        self._arrange(folds=(), all_folded=True)

    def do_pin(self, count: int) -> None:
        if (group := self.entry.group) < 0:
            raise TraceError("pin a thread or a counter, not a process")
        path, pinned = self.outline.path_of(group), self.state.arrangement.pinned
        self._arrange(pinned=tuple(other for other in pinned if other != path) if path in pinned else (*pinned, path))

    def do_sort(self, count: int) -> None:
        self._arrange(order=ORDERS[(ORDERS.index(self.state.arrangement.order) + count) % len(ORDERS)])
        self.tab.say(f"tracks by {self.state.arrangement.order}")

    def mouse(self, mouse: Mouse) -> None:
        self._mouse.handle(mouse)
