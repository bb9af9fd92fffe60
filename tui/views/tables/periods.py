"""The Periods view."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ....analysis.display import period_phrases
from ....analysis.query import Query
from ....analysis.tables.distribution import histogram
from ....analysis.tables.periods import Periods
from ....core.errors import TraceError
from ....core.model import Array
from ....core.text import printable
from ....core.units import exact_time, format_duration, format_time
from ...draw.bars import graph
from ...draw.histograms import draw_histogram, draw_overlaid
from ...draw.line import Line, facts
from ...draw.styles import BOLD, DIM, PLAIN
from ..context import Context, Subject
from ..topics import Topic, topic_of
from ..view import ShowEvent
from .table import Column, Content, TableState, TableView

_LISTED = 100_000
_STRIP_ROWS = 2


@dataclass(frozen=True)
class PeriodsState(TableState):
    name: str = ""
    budget_ns: int | None = None


class PeriodsView(TableView[PeriodsState]):
    title = "Periods"

    def __init__(self, context: Context) -> None:
        super().__init__(context, PeriodsState())

    def arrive(self, subject: Subject | None) -> None:
        if subject and subject.is_by_name and subject.name != self.state.name:
            self.state = PeriodsState(name=subject.name, budget_ns=self.state.budget_ns)

    def periods(self) -> Periods:
        if not self.state.name:
            raise TraceError(
                "Put the cursor on a frame, a tick or any event that repeats, and press P. Or type :period NAME 16.7ms."
            )
        key = (Query(self.context.trace, self.context.scope), self.state.name, _LISTED)
        self.context.refuse_gaps()
        return self.queries.need("periods", key, partial(Query.periods, *key), patient=True)

    def content(self) -> Content:
        periods, budget, width, origin = (
            self.periods(),
            self.state.budget_ns,
            self.context.width,
            self.index.header.start_ns,
        )

        def figures() -> tuple[dict[str, Any], tuple[Array, Array]]:
            return periods.summary(budget), histogram(periods.longest_first, max(width - 2, 2))

        summary, (edges, counts) = self.queries.need("histogram", (periods, budget, width), figures)
        first, second = period_phrases(summary)
        limit = summary["p50_ns"] if budget is None else budget

        def rows(start: int, stop: int) -> list[list[str]]:
            return [
                [
                    row["thread"],
                    format_duration(row["period_ns"]),
                    format_duration(over) if over > 0 else "",
                    format_time(row["start_ns"] - origin),
                ]
                for row in periods.rows(start, stop)
                for over in [row["period_ns"] - limit]
            ]

        current = int(periods.lengths[min(self.state.cursor, len(periods.lengths) - 1)])
        heading = [
            facts(periods.name, first[0], first[1:], width, BOLD),
            facts("", second[0], second[1:], width),
            *(self._overlaid(periods, current) or draw_histogram(edges, counts, current, self.theme)),
        ]
        if self.context.height > len(heading) + 10:
            heading += self._strip(periods, summary["p90_ns"] * 3 // 2 if budget is None else budget)
        over = Column("over p50" if budget is None else "over budget")
        columns = [Column("thread", is_text=True), Column("period"), over, Column("start", 10)]
        return Content(columns, len(periods.lengths), rows, "period", heading=heading)

    def _overlaid(self, periods: Periods, current: int) -> list[Line]:
        """Nothing, unless there is a base in which the name repeats too."""
        if base := self.context.overlaid_side:
            with suppress(TraceError):
                key = (base, periods.name, 1)
                old = self.queries.need("periods of the base", key, partial(Query.periods, *key), patient=True)
                both = self.context.overlaid(old.longest_first, periods.longest_first)
                return draw_overlaid(both, current, self.context.width, self.theme)
        return []

    def _strip(self, periods: Periods, limit_ns: int) -> list[Line]:
        """The longest period at each time, in the warning colour where that is over the limit."""
        theme, origin = self.theme, self.index.header.start_ns
        window, longest = periods.over_time(max(self.context.width - 2, 2))
        heights = longest / max(longest.max(), 1) * _STRIP_ROWS
        styles = [theme.warning if period > limit_ns else theme.load for period in longest.tolist()]
        lines: list[Line] = []
        for floor in reversed(range(_STRIP_ROWS)):
            text = graph(np.where(heights > floor, heights - floor, np.nan), theme)
            lines.append([(" ", PLAIN), *zip(text, styles, strict=True)])
        first, last = (format_duration(time - origin) for time in self.context.scope.limits(self.index))
        middle = "longest period over time".center(window.cells - len(first + last) - 2)
        axis: Line = [(f" {theme.glyphs.tick}{first}{middle}{last}{theme.glyphs.tick}", DIM)]
        cell = window.cell_of(int(periods.starts[min(self.state.cursor, len(periods.starts) - 1)]))
        return [[(" " * (cell + 1), PLAIN), (theme.glyphs.down, theme.warning)], *lines, axis]

    def status(self, width: int) -> Line:
        place = f"{self.state.cursor + 1:,}/{self.periods().longest_first.count:,}"
        [row], origin = self.periods().rows(self.state.cursor, self.state.cursor + 1), self.index.header.start_ns
        period = f"{format_duration(row['period_ns'])} from {format_time(row['start_ns'] - origin)}"
        others = [printable(row["thread"][:200])]
        return [(f"{place} ", DIM), *facts(self.periods().name, period, others, width - len(place) - 1, BOLD)]

    def hints(self) -> list[str]:
        return ["Enter timeline", "X why", "]q next, from there", ":period 16.7ms sets a budget", "S stats"]

    def item(self) -> ShowEvent | None:
        periods, place = self.periods(), self.state.cursor
        id = self.queries.need("looking", (periods, place), partial(periods.opener, place), patient=True)
        return ShowEvent(id, int(periods.lengths[place]))

    def topic(self) -> Topic:
        return self._topic(self.state.cursor)

    def starting_at(self, time_ns: int) -> Topic | None:
        return next(map(self._topic, np.flatnonzero(self.periods().starts == time_ns)[:1].tolist()), None)

    def _topic(self, place: int) -> Topic:
        periods, groups = self.periods(), self.groups

        def compute() -> Topic:
            from ....analysis.explain.subjects import a_slow_period

            return topic_of(groups, a_slow_period(periods, place))

        topic = self.queries.need("finding its like", (periods, place), compute, patient=True)
        return topic._replace(
            commands=(*self.commands(), f"explain {topic.this.range_text(self.index.header.start_ns)}")
        )

    def commands(self) -> list[str]:
        budget = self.state.budget_ns
        return [f"period {self.state.name} {'' if budget is None else exact_time(budget)}".strip()]
