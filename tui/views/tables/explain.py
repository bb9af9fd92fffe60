"""The Explain view: why one span was slow. Each line leads to its evidence."""

import textwrap
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ....analysis.display import PART_TITLES, SECTION_TITLES, part_cells
from ....analysis.explain.explanation import Explanation
from ....analysis.query import Query
from ....analysis.timeline.groups import Spot
from ....core.errors import TraceError
from ....core.text import printable
from ....core.units import exact_time
from ...draw.details import event_status
from ...draw.line import Line
from ...draw.styles import BOLD, DIM, PLAIN
from ..context import Context, Subject
from ..view import ShowEvent
from .table import NAME_CELLS, Column, Content, TableState, TableView

_ROWS = 6


class _Row(NamedTuple):
    cells: list[str]
    evidence: int | None = None
    is_title: bool = False


@dataclass(frozen=True)
class ExplainState(TableState):
    name: str = ""
    spot: Spot | None = None
    """Without one, the slowest of the name."""


class ExplainView(TableView[ExplainState]):
    title = "Explain"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ExplainState())

    def explain(self, subject: Subject) -> None:
        self.state = ExplainState(name=subject.name, spot=subject.spot)

    def _explained(self) -> tuple[Explanation, list[_Row]]:
        context, state = self.context, self.state
        if not state.name:
            raise TraceError("Put the cursor on a span and press X.")
        # The scope is often the span itself; what is typical is then found outside it.
        scope = replace(context.scope, start_ns=None, end_ns=None) if state.spot else context.scope
        key = (Query(context.trace, scope), state.name, state.spot and self.groups.event_at(state.spot))
        return self.queries.need("explaining", key, partial(_explain, *key), patient=True)

    def content(self) -> Content:
        (found, rows), width = self._explained(), max(self.context.width, 8)
        texts = [(found.headline, PLAIN), (found.cause, BOLD), *((text, DIM) for text in found.missing)]
        heading = [
            [(part, style)]
            for text, style in texts
            for part in textwrap.wrap(printable(text[:600]), width, max_lines=3)
        ]
        columns = [Column(SECTION_TITLES["spans"], is_text=True), *map(Column, PART_TITLES)]
        cells, titles = [row.cells for row in rows], {place for place, row in enumerate(rows) if row.is_title}
        return Content(
            columns,
            len(rows),
            lambda first, stop: cells[first:stop],
            heading=heading,
            titles=titles,
            longest_name=max(NAME_CELLS, *(len(row[0]) + 1 for row in cells)),
        )

    def item(self) -> ShowEvent | None:
        rows = self._explained()[1][self.state.cursor :]
        return ShowEvent(rows[0].evidence) if rows and rows[0].evidence is not None else None

    def status(self, width: int) -> Line:
        return event_status(self.index, item.id, width) if (item := self.item()) else []

    def hints(self) -> list[str]:
        evidence = ["Enter show it", "X why that", "K details"] if self.item() else []
        return [*evidence, "j next line", "u back", "T timeline"]

    def commands(self) -> list[str]:
        if not (spot := self.state.spot):
            return [f"explain {self.state.name}".strip()]
        return [exact_time(spot.start_ns - self.index.header.start_ns), f"row {spot.group} {spot.row_name}", "explain"]


def _explain(query: Query, name: str, id: int | None) -> tuple[Explanation, list[_Row]]:
    found, rows = query.explain(name if id is None else id), list[_Row]()
    for section in found.sections:
        if rows:
            rows.append(_Row([SECTION_TITLES[section], "", "", "", ""], is_title=True))
        for part in found.parts(section, _ROWS):
            label, *cells = part_cells(found, section, part)
            evidence = part.typical.evidence if part.this.evidence is None else part.this.evidence
            rows.append(_Row([f" {label}", *cells], evidence))
    if found.typical:
        rows.append(_Row([" (go to the median instance)", "", "", "", ""], found.typical.id))
    return found, rows
