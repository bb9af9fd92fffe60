"""The Info view: the findings, where the busy time went, the start-up, and what the trace holds."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ...analysis.display import info_lines
from ...analysis.query import Query
from ...analysis.timeline.groups import Groups
from ...core.text import crop, printable
from ...core.units import counted, format_duration, format_time
from ..draw.line import Line, facts, plain_text
from ..draw.styles import BOLD, DIM, PLAIN, REVERSE
from . import findings
from .text import TextState, TextView
from .topics import Topic
from .view import Jump, Mouse, ShowFinding, ShowGroup, ShowTime, clamp, scrolled

if TYPE_CHECKING:
    from ...analysis.findings.display import SummaryLine

_PROCESSES = 20
_NOT_YET = {
    "reading": "Findings come once all of the trace is read. Below is only what is read so far.",
    "following": "The trace is growing: ]s looks for findings now, and :follow pauses it.",
}


class _Row(NamedTuple):
    line: Line
    jump: Jump | None = None
    """Where Enter leads."""


class InfoView(TextView):
    title = "Info"

    def _rows(self, needed: int) -> list[_Row]:
        parts = (self._findings, self._background, lambda: self._contents()[1])
        return self.in_parts(parts, needed, lambda text: _Row([(text, DIM)]))

    def _findings(self) -> list[_Row]:
        if growth := self.context.growth:
            return [_Row([(_NOT_YET[growth], DIM)]), _Row([])]
        found = findings.needed(self.context)
        from ...analysis.findings.display import finding_lines

        return [*_summary_rows(self.groups, found, finding_lines(found.summary, self.context.width)), _Row([])]

    def _background(self) -> list[_Row]:
        if self.context.growth or not (found := findings.known(self.context)):
            return []
        groups, width = self.groups, self.context.width

        def compute() -> list[_Row]:
            from ...analysis.findings.display import background_lines

            rows = _summary_rows(groups, found, background_lines(found.summary, width, _PROCESSES))
            return [*rows, _Row([])] if rows else []

        return self.queries.need("summing up", (found.summary, width), compute, patient=True)

    def _contents(self) -> tuple[dict[str, Any], list[_Row]]:
        key = (self.groups, Query(self.context.trace, self.context.scope), self.context.width)
        return self.queries.need("counting", key, partial(_describe, *key), patient=True)

    def lines(self) -> list[Line]:
        return [row.line for row in self._rows(1 << 40)]

    def settle(self) -> None:
        total = len(self._rows(self.state.cursor))
        cursor = clamp(self.state.cursor, 0, total - 1)
        self.state = TextState(cursor, scrolled(self.state.top, cursor, self.context.height, total))

    def draw(self) -> list[Line]:
        lines, place = super().draw(), self.state.cursor - self.state.top
        return [
            [(crop(plain_text(line), self.context.width), REVERSE)] if at == place else line
            for at, line in enumerate(lines)
        ]

    def status(self, width: int) -> Line:
        found = self.record()
        sizes = [counted(len(found["threads"]), "thread"), counted(len(found["problems"]), "kind") + " of problem"]
        extent = format_duration(found["end_ns"] - found["start_ns"])
        return facts(found["format"], extent, sizes if found["problems"] else sizes[:1], width, BOLD)

    def hints(self) -> list[str]:
        own = ["Enter show on the timeline"] if self.do_enter(1) else []
        return [*own, *(["X why", "]s next finding"] if self.topic() else []), *super().hints(), "y copy"]

    def record(self) -> dict[str, Any]:
        return self._contents()[0]

    def topic(self) -> Topic | None:
        return jump.occurrence.topic if isinstance(jump := self.do_enter(1), ShowFinding) else None

    def do_enter(self, count: int) -> Jump | None:
        return next((row.jump for row in self._rows(self.state.cursor)[self.state.cursor :]), None)

    def mouse(self, mouse: Mouse) -> Jump | None:
        if mouse.action == "down":
            self.update(cursor=self.state.top + mouse.y)
        return super().mouse(mouse)


def _summary_rows(groups: Groups, found: findings.Found, lines: Iterable["SummaryLine"]) -> list[_Row]:
    def jump(line: "SummaryLine") -> Jump | None:
        if line.finding is not None:
            return ShowFinding(next(each for each in found.occurrences if each.finding == line.finding))
        return ShowGroup(groups.thread_paths[line.thread]) if line.thread in groups.thread_paths else None

    return [_Row([(line.text, PLAIN if line.role == "plain" else BOLD)], jump(line)) for line in lines]


def _describe(groups: Groups, query: Query, width: int) -> tuple[dict[str, Any], list[_Row]]:
    header, (found, ids), rows = groups.index.header, query.info(), list[_Row]()
    for key, text, thread, problem in info_lines(found, width):
        path = None if thread is None else groups.thread_paths.get(ids[thread])
        rows.append(_Row([(key, DIM), (printable(text), PLAIN)], ShowGroup(path) if path else None))
        for time in () if problem is None else header.problems[problem].times_ns[:20]:
            place = f"{header.problems[problem or 0].kind} at {format_time(time - header.start_ns)}"
            rows.append(_Row([(" " * len(key) + place, PLAIN)], ShowTime(time)))
    return found, rows
