"""The Explain view: why one span was slow. Each line leads to its evidence."""

import textwrap
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ..analysis.explain.explanation import SECTIONS, Explanation, explain
from ..analysis.profiles.profile import Profile
from ..analysis.scope import Scope
from ..analysis.text import printable
from ..parsers.errors import TraceError
from .canvas import Line
from .details import event_status
from .groups import Spot
from .styles import BOLD, DIM, HEADING, PLAIN, Style
from .tables import Column, Content, TableState, TableView
from .view import Subject

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .tab import Tab

_ROWS = 6
_Lines = list[tuple[list[str], int | None]]
"""The cells of each, and the event that it leads to."""


@dataclass(frozen=True)
class ExplainState(TableState):
    name: str = ""
    spot: Spot | None = None
    """Without one, the slowest of the name."""


class ExplainView(TableView):
    state: ExplainState

    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab, ExplainState())

    def explain(self, subject: Subject) -> None:
        self.state = ExplainState(
            name=subject.name, spot=None if subject.event is None else self.tab.groups.spot_of(subject.event)
        )

    def _explained(self) -> tuple[Explanation, _Lines]:
        tab, state = self.tab, self.state
        if not state.name:
            raise TraceError("Put the cursor on a span and press X.")
        # The scope is often the span itself; what is typical is then found outside it.
        scope = replace(tab.scope, start_ns=None, end_ns=None) if state.spot else tab.scope
        id = state.spot and tab.groups.event_at(state.spot)
        return tab.jobs.need(
            "explaining", (scope, state.name, id), partial(_explain, tab.profile, scope, state.name, id), patient=True
        )

    def content(self) -> Content:
        (found, lines), width = self._explained(), max(self.tab.size[0], 8)
        texts = [(found.headline, PLAIN), (found.cause, BOLD), *((text, DIM) for text in found.missing)]
        heading = [
            [(part, style)]
            for text, style in texts
            for part in textwrap.wrap(printable(text[:600]), width, max_lines=3)
        ]
        columns = [Column(SECTIONS["spans"], is_text=True), *map(Column, ("this", "typical", "extra", "count"))]
        return Content(
            columns, len(lines), lambda first, stop: [cells for cells, _ in lines[first:stop]], heading=heading
        )

    def row_style(self, row: "Sequence[str]") -> Style:
        return PLAIN if row[0][:1] == " " else HEADING

    def item(self) -> int | None:
        lines = self._explained()[1]
        return lines[self.cursor_in(len(lines))][1]

    def status(self, width: int) -> Line:
        if (id := self.item()) is None:
            return [("Enter on a line shows its evidence · q: back", DIM)]
        return [("Enter: ", DIM), *event_status(self.tab.index, id, width - 7)]

    def commands(self) -> list[str]:
        return [f"explain {self.state.name}"]


def _explain(profile: Profile, scope: Scope, name: str, id: int | None) -> tuple[Explanation, _Lines]:
    found, lines = explain(profile, scope, name, id), _Lines()
    for section in found.sections:
        lines += [([SECTIONS[section], "", "", "", ""], None)] * bool(lines)
        for part in found.parts(section, _ROWS):
            label, *cells = found.cells(section, part)
            evidence = part.typical.evidence if part.this.evidence is None else part.this.evidence
            lines.append(([f" {label}", *cells], evidence))
    if found.typical:
        lines.append(([" (go to the median instance)", "", "", "", ""], found.typical.id))
    return found, lines
