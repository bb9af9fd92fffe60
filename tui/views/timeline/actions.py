"""What keys and the mouse do on the timeline."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....analysis.marks.storage import Mark
from ....analysis.profiles.occurrences import Run
from ....analysis.scope.filter_syntax import search_filter
from ....analysis.scope.selection import Scope, restrict
from ....analysis.timeline import flows, navigation
from ....core.errors import TraceError
from ....core.model import Array, Role
from ....core.units import exact_time
from ....index.reading.search import ids_at, row_ordinals, search_rows
from ..context import Subject
from ..findings import Occurrence
from ..topics import Site
from ..view import Mouse, clamp, cycled
from .markers import Markers
from .outline import ORDERS
from .screen import TimelineScreen
from .viewport import TimelineState, Viewport


class TimelineView(TimelineScreen):
    _grabbed: tuple[Mouse, TimelineState] | None = None
    """Where the mouse's button went down, and the state then."""

    # Arriving at events

    def show(
        self,
        id: int,
        how: Callable[[Viewport, int, int], TimelineState] = Viewport.framing,
        length_ns: int | None = None,
    ) -> None:
        """Put the cursor on an event, opening whatever hides it. `length_ns` stands in for its duration."""
        event, spot, before = self.index.events(id), self.groups.spot_of(id), self.viewport.window
        self.context.widen(spot.start_ns, int(event["end"][0]), spot.group)
        row, is_drilling = int(event["row"][0]), how is Viewport.framing
        stays = not is_drilling and len(self.outline) > 0 and row in self.rows
        if not stays:
            level = self.state.level if (self.state.group, self.state.row_name) == (spot.group, spot.row_name) else 0
            self.update(group=spot.group, row_name=spot.row_name, level=level)
        self.state = how(self.viewport, spot.start_ns, spot.start_ns + (length_ns or int(event["duration"][0])))
        self.update(chosen=spot, is_by_cell=False, is_by_finding=False)
        if is_drilling or self.viewport.window != before or not (stays or row in self.outline.row):
            self.rearrange()
        if not stays:
            self._unfold_to(row)
        if is_drilling:
            self._leave_room_below(-(-len(self.visible) // 3))  # what ran inside is wanted too
        self.context.touched = True

    def show_site(self, site: Site, zooms: bool = True) -> None:
        self.context.widen(site.start_ns, site.end_ns, site.group)
        group, row_name, time = site.cursor
        self.update(group=group, row_name=row_name, level=0, chosen=site.spot, is_by_cell=False, is_by_finding=False)
        if zooms:
            self.state, self.context.touched = self.viewport.framing(site.start_ns, site.end_ns), True
        self.state = self.viewport.revealing(time)
        self.rearrange()
        if len(self.outline):
            if (row := self.groups.row_named(group, row_name)) is not None:
                self._unfold_to(row)
            self._leave_room_below(2)

    def show_finding(self, finding: Occurrence, zooms: bool = True) -> None:
        """A thread that is listed far down is raised, so that the busiest stay on the screen with it."""
        self.show_site(finding.site, zooms)
        if len(self.outline) and self.line >= self._room - 2:
            self._arrange(raised=finding.site.group)
            self.update(top=0)
            self._leave_room_below(2)
        self.update(finding=finding, is_by_finding=True)

    def open_on(self, finding: Occurrence) -> None:
        self.settle()
        self.show_finding(finding, zooms=False)

    def _leave_room_below(self, lines: int) -> None:
        if self.line not in self.visible[: len(self.visible) - lines]:
            top = max(self.outline.first_line(self.line), self.line - len(self.visible) // 2)
            self.update(top=max(top - self.outline.pinned_lines, 0))

    def _unfold_to(self, row: int) -> None:
        """Undo the folds that hide a row of the cursor's group."""
        group = self.groups.groups[self.groups.by_path[self.state.group]]
        folds = dict(self.state.arrangement.folds)
        for path in (self.groups.processes[group.process].path, group.path):
            if folds.get(path):
                del folds[path]
        self._arrange(folds=tuple(folds.items()))
        if self.entry.row != row and self.outline.sizes[self.entry.group] and group.role is not Role.COUNTER:
            self._set_fold(group.path, False)

    def _choose(self, id: int | None) -> None:
        self.update(chosen=None if id is None else self.groups.spot_of(id))

    def arrive(self, subject: Subject | None) -> None:
        if not subject:
            return
        self.settle()
        here = self.subject()
        if subject.spot and (id := self.context.event_of(subject)) is not None:
            if not here or here.spot != subject.spot:
                self.show(id)
        elif subject.term and (not here or here.name != subject.name):
            found = self.context.match(subject.term, None, self.viewport.window.start_ns)
            if found:
                self.show(found[0], Viewport.following)

    def find(self, text: str, count: int) -> None:
        found = self.context.match(search_filter(text), self.chosen, self.viewport.time_ns, count)
        if found or not self._find_function(text, count):
            self.show(self.context.announce(found), Viewport.following if self.selection else Viewport.framing)
        self.context.jumped = True

    def do_same(self, count: int) -> None:
        if not (function := self.function_of(self._current())) or not self._find_function(function, count):
            self.context.search = self.context.highlight = self.need_subject().term
            self._choose(self._current())
            self.find(self.context.search, count)

    def _find_function(self, wanted: int | str, count: int) -> bool:
        """Go `count` runs of a sampled function on or back, if there are any."""
        if not self.context.trace.profile.has_samples or not len(runs := self.runs_of(wanted)):
            return False
        if len(here := np.flatnonzero(runs.event == self.chosen)):
            place = int(here[0]) + count
        else:
            place = int(np.searchsorted(runs.start_ns, self.viewport.time_ns)) + count - (count > 0)
        self._show_run(runs[place % len(runs)], f"{place % len(runs) + 1:,} of {len(runs):,}")
        return True

    def show_longest_run(self, function: int) -> None:
        if not len(runs := self.runs_of(function)):
            raise TraceError("no sample in scope has this function")
        self._show_run(runs[int(runs.count.argmax())], f"longest of {len(runs):,}")

    def _show_run(self, run: Run, which: str) -> None:
        self.show(run.event)
        self.state = replace(self.viewport.framing(run.start_ns, run.end_ns), level=run.depth)
        inside = min(run.start_ns + self.viewport.window.step_ns, (run.start_ns + run.end_ns) // 2)
        self.state = self.viewport.revealing(inside)  # the first cell may show what ran before
        self.context.jumped = True
        self.context.say(which, beside=True)

    def go_to_time(self, time_ns: int) -> None:
        self.state = replace(self.viewport.revealing(time_ns), chosen=None, is_by_cell=False)
        self.context.touched = True

    def go_to_line(self, line: int) -> None:
        if len(outline := self.outline):
            group, row, level = outline[clamp(line, 0, len(outline) - 1)]
            self.update(
                group=outline.path_of(group), row_name=self.groups.row_name(row) if row >= 0 else "", level=level
            )
            rows = self.rows if not self.context.spec.where else self.rows[:0]
            self._choose(next(map(int, navigation.events_at(self.index, rows, self.viewport.time_ns)["id"]), None))
            self.context.touched = True

    def show_group(self, path: str, row_name: str) -> None:
        self.context.widen(self.viewport.time_ns, self.viewport.time_ns, path)
        row = self.groups.row_named(path, row_name)
        self.update(group=path, row_name=row_name, level=0)
        self.rearrange()
        if row is not None and len(self.outline):
            self._unfold_to(row)
        self.go_to_line(self.line)

    def show_time(self, time_ns: int) -> None:
        """From a row that is empty there, go to the deepest above it that is not, with its thread's top in view."""
        self.context.widen(time_ns, time_ns)
        self.go_to_time(time_ns)
        self.rearrange()
        if not len(self.outline):
            return
        outline, line = self.outline, self.line
        first = outline.first_line(line)
        rows = outline.row[first : line + 1]
        held = navigation.events_at(self.index, rows[rows >= 0], self.viewport.time_ns)
        if len(held) and self.event is None:
            self.go_to_line(first + int(np.flatnonzero(rows == held["row"][-1])[0]))
            self.update(top=min(self.state.top, max(first - outline.pinned_lines, 0)))

    def mark(self) -> Mark:
        viewport, entry, subject = self.viewport, self.entry, self.subject()
        row_name = self.groups.row_name(entry.row) if entry.row >= 0 else ""
        start, length = viewport.window.start_ns, viewport.window.end_ns - viewport.window.start_ns
        return Mark(
            viewport.time_ns,
            start,
            length,
            self.outline.path_of(entry.group),
            row_name,
            subject.name if subject else "",
        )

    def go_to_mark(self, mark: Mark) -> None:
        self.context.widen(mark.time_ns, mark.time_ns, group := self.groups.path_like(mark.group))
        self.update(start_ns=mark.view_start_ns, length_ns=mark.view_length_ns)
        self.go_to_time(mark.time_ns)
        self.show_group(group, mark.line)

    def commands(self) -> list[str]:
        if not len(self.outline):
            return super().commands()
        mark, origin = self.mark(), self.index.header.start_ns
        start, end, time = (
            exact_time(max(t - origin, 0))
            for t in (mark.view_start_ns, mark.view_start_ns + mark.view_length_ns, mark.time_ns)
        )
        order, finding = self.state.arrangement.order, self.finding
        return [
            *([f"finding {finding.number}", "zoom"] if finding and finding.spec == self.context.spec else []),
            *(super().commands() if self.context.base else []),
            *([] if order == ORDERS[0] else [f"sort {order}"]),
            *([] if self.state.length_ns is None else [f"zoom {start}..{end}"]),
            time,
            f"row {mark.group} {mark.line}".strip(),
        ]

    # From event to event

    def do_next(self, count: int) -> None:
        if (time := self.box_start(count)) is not None:
            self.go_to_time(time)
            return
        if len(rows := self.rows):
            self._step(rows, count, "on this row; W and B go to any track")
        else:
            self.do_next_anywhere(count)

    def do_next_anywhere(self, count: int) -> None:
        self._step(self.outline.content.rows, count, "in scope")

    def _step(self, rows: Array, count: int, where: str) -> None:
        scope, time, current = self.context.scope, self.viewport.time_ns, self.chosen
        if current is not None and self.index.events(current)["start"][0] != time:
            current = None  # inside a span, b goes to its start
        compute = partial(navigation.step, self.index, rows, time, current, count, scope)
        found = self.queries.need("looking", (rows.tobytes(), time, current, count, scope), compute, patient=True)
        if found is None:
            raise TraceError(f"no {'later' if count > 0 else 'earlier'} event {where}")
        self.show(found, Viewport.following)

    def _current(self) -> int:
        if (id := self.event) is None:
            raise TraceError("no event under the cursor; w goes to the next")
        return id

    def _extent(self, id: int) -> tuple[int, int]:
        event = self.index.events(id)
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
        self._choose(id)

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
            self.do_down(steps)
            return
        start = id = self._current()
        while count and (further := relative(self.index, id)) is not None:
            id, count = further, count - 1
        if id == start:
            raise TraceError(otherwise)
        self.context.jumped = True
        self.show(id, Viewport.keeping)

    def do_flow(self, count: int) -> None:
        index, forward, count = self.index, count > 0, abs(count)
        points = flows.flow_points(index, self._current(), forward)
        if not points:
            raise TraceError(f"no flow {'leaves' if forward else 'enters'} this event")
        point = points[min(count, len(points)) - 1]
        other = self.queries.need("following", (point, forward), partial(flows.other_end, index, point, forward))
        if other is None or (id := flows.owner(index, other)) is None:
            raise TraceError("the other end of this flow is not in the trace")
        self.context.jumped = True
        self.show(id, Viewport.following)
        if len(points) > 1:
            self.context.say(f"flow {min(count, len(points))} of {len(points)}", beside=True)

    # The cursor and the window

    def do_down(self, count: int) -> None:
        self.go_to_line(self.line + count)

    def do_next_group(self, count: int) -> None:
        outline = self.outline
        heads = outline.group[outline.starts]
        is_stop = heads >= 0
        is_stop |= np.array([group < 0 and outline.is_folded(group) for group in heads.tolist()], bool)
        if starts := outline.starts[is_stop].tolist():
            here = outline.first_line(self.line)
            place = int(np.searchsorted(starts, here, "right" if count > 0 else "left")) + count - (count > 0)
            self.go_to_line(starts[max(min(place, len(starts) - 1), 0)])

    def do_right(self, count: int) -> None:
        viewport = self.viewport
        self.go_to_cell(viewport.window.cell_of(viewport.time_ns) + count)

    def go_to_cell(self, cell: int) -> None:
        """While a range is open, the cursor snaps to an event's edge in that cell."""
        window, index = self.viewport.window, self.index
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
        self.update(is_by_cell=True)

    def do_first(self, count: int) -> None:
        self.go_to_time(self.viewport.low_ns)

    def do_last(self, count: int) -> None:
        self.go_to_time(self.viewport.high_ns)

    def do_far_right(self, count: int) -> None:
        self.state = replace(self.viewport.panned(count * max(self.viewport.cells // 2, 1)), chosen=None)

    def do_zoom_in(self, count: int) -> None:
        time = self.viewport.time_ns
        self.state = replace(self.viewport.zoomed(2.0 ** -max(min(count, 64), -64), time), time_ns=time)

    def do_zoom_out(self, count: int) -> None:
        self.do_zoom_in(-count)

    def do_zoom_whole(self, count: int) -> None:
        self.context.jumped = True
        self.update(length_ns=None, time_ns=self.viewport.time_ns)

    def do_centre(self, count: int) -> None:
        time = self.viewport.time_ns
        self.state = replace(
            self.viewport.fitting(time, time), time_ns=time, top=max(self.line - len(self.visible) // 2, 0)
        )

    def do_enter(self, count: int) -> None:
        if finding := self.finding:
            self.state, self.context.jumped = self.viewport.fitting(*finding.site[1:3]), True
            self.show_finding(finding)
            return
        if not self.selection and self.entry.row < 0 and self.event is None:
            self.do_toggle_fold(1)
            return
        id = None if self.selection else self._current()
        start, end = self.take_range() or self._extent(self._current())
        self.context.jumped = True
        if id is not None and self.entry.row < 0:
            self.show(id)
        self.state = replace(self.viewport.fitting(start, end), time_ns=start)
        self._choose(id)
        self.rearrange()

    # Ranges and scope

    def do_select(self, count: int) -> None:
        if not self.take_range():
            self.update(anchor_ns=self.viewport.time_ns)
            if self.state.is_by_cell and not self.state.chosen:
                self.do_right(0)  # it snaps, now that a range is open
                self.update(anchor_ns=self.viewport.time_ns)

    def do_reselect(self, count: int) -> None:
        if not (last := self.state.last_range):
            raise TraceError("no range has been selected yet; v starts one")
        self.update(anchor_ns=last[0])
        self.go_to_time(last[1])

    def take_range(self) -> tuple[int, int] | None:
        """Close the range being selected, if there is one."""
        if selection := self.selection:
            self.update(last_range=selection, anchor_ns=None)
        return selection

    def do_focus(self, count: int) -> None:
        """The range, the finding or the span; on the head of a group with several rows, or on nothing, the group."""
        extent = self.take_range() or (self.finding and self.finding.site[1:3])
        if not extent:
            entry = self.entry
            is_head = entry.row < 0 and (entry.group < 0 or self.outline.sizes[entry.group] > 0)
            extent = None if is_head or (id := self.event) is None else self._extent(id)
            if not extent or extent[0] == extent[1]:
                self.context.narrow(only=frozenset([self.outline.path_of(entry.group)]))
                return
        if extent[0] < extent[1]:
            self.context.narrow(start_ns=extent[0], end_ns=extent[1])
            self.update(length_ns=None)
            if self.context.scope.tracks is None and len(self.groups.groups) > 1:
                self.context.say("on all threads; :threads keeps to this one", beside=True)

    def do_hide(self, count: int) -> None:
        path, line = self.outline.path_of(self.entry.group), self.outline.first_line(self.line)
        self.context.narrow(hidden=self.context.spec.hidden | {path})
        self.update(chosen=None)
        self.go_to_line(line)

    # Tracks

    def _arrange(self, **changes: Any) -> None:
        if len(self.outline):
            self.update(group=self.state.group or self.outline.path_of(self.entry.group))
        self.update(arrangement=replace(self.state.arrangement, **changes))

    def _set_fold(self, path: str, folded: bool) -> None:
        self._arrange(folds=tuple((dict(self.state.arrangement.folds) | {path: folded}).items()))

    def do_toggle_fold(self, count: int) -> None:
        outline, group = self.outline, self.entry.group
        self._set_fold(outline.path_of(group), not (outline.is_folded(group) if group < 0 else outline.left_out[group]))

    def do_unfold(self, count: int) -> None:
        self._set_fold(self.outline.path_of(self.entry.group), False)

    def do_fold(self, count: int) -> None:
        outline, group = self.outline, self.entry.group
        if group >= 0 and (outline.is_folded(group)):
            group = -1 - self.groups.groups[group].process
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

    def sort_by(self, key: str, reverse: bool) -> None:
        if key not in ORDERS or reverse:
            raise TraceError(f"tracks are in order of {' or '.join(ORDERS)}")
        self._arrange(order=key)

    def do_sort(self, count: int) -> None:
        self._arrange(order=cycled(ORDERS, self.state.arrangement.order, count))
        self.context.say(f"tracks by {self.state.arrangement.order}")

    # The mouse

    def mouse(self, mouse: Mouse) -> None:
        viewport, on_label = self.viewport, mouse.x < self.label_cells
        cell = clamp(mouse.x - self.label_cells, 0, viewport.cells - 1)
        shown = dict(enumerate(self.screen_lines, self.top_lines)).get(mouse.y)
        line = shown if isinstance(shown, int) else None
        match mouse.action:
            case "down" if isinstance(shown, Markers):
                self.take_range()
                self.show_finding(shown.nearest(cell), zooms=False)
            case "wheel" if on_label:
                self.do_down(3 * mouse.turn)
            case "wheel":
                self.state = viewport.zoomed(2.0**mouse.turn, viewport.window.time_of(cell))
            case "move":
                self.hovered = None if line is None or on_label else self.event_in(self.outline[line], cell)
            case "down":
                self._grabbed = (mouse, self.state)
                self._press(mouse, cell, line)
            case "drag" if self._grabbed and self._grabbed[0].x >= self.label_cells:
                self._drag(*self._grabbed, mouse, cell)
            case "up":
                self._grabbed = None

    def _press(self, mouse: Mouse, cell: int, line: int | None) -> None:
        if line is not None:
            self.go_to_line(line)
        if mouse.x < self.label_cells:
            if line is not None and mouse.x < 2:
                self.do_toggle_fold(1)
        elif mouse.y == self.top_lines - 2:
            self.context.jumped = True
            self._centre_on_overview(cell)
        else:
            self.take_range()
            self.go_to_cell(cell)

    def _drag(self, start: Mouse, state: TimelineState, mouse: Mouse, cell: int) -> None:
        if start.y == self.top_lines - 2:
            self._centre_on_overview(cell)
        elif start.y == self.top_lines - 1:
            if not self.selection:
                self.do_select(1)
            self.go_to_cell(cell)
        else:
            moved = replace(self.viewport, state=state).panned(start.x - mouse.x)
            self.update(start_ns=moved.start_ns, length_ns=moved.length_ns)

    def _centre_on_overview(self, cell: int) -> None:
        time = min(self.viewport.whole.time_of(cell), self.viewport.high_ns)
        self.state = self.viewport.fitting(time, time)
        self.go_to_time(time)
