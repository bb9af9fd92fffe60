"""The Stats view."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ....analysis.display import ShownColumn, change_columns, shown_column
from ....analysis.events.listing import list_events
from ....analysis.profiles.advice import advice
from ....analysis.profiles.functions import label
from ....analysis.scope.filter_syntax import Term
from ....analysis.scope.selection import Scope
from ....analysis.tables.kinds import FUNCTIONS, SPANS, STATES, GroupedRows, Statistics, StatKind, kinds_in
from ....analysis.tables.table import Row, Table, first_rows, measure_name
from ....core.errors import TraceError
from ....core.model import Role
from ....core.text import shorten
from ....core.units import format_number
from ...draw.line import Line, facts
from ...draw.styles import BOLD, DIM
from ..context import Context, Subject
from ..view import Jump, ListInstances, ShowCallers, ShowEvent, cycled
from .table import Column, Content, TableState, TableView

_WIDE = 112
_MAX_ROWS = 100_000


@dataclass(frozen=True)
class StatsState(TableState):
    kind: StatKind | None = None
    """By default the first that the trace has."""
    by: str = "name"
    sort: str = ""
    reverse: bool = False


class StatsView(TableView[StatsState]):
    title = "Stats"

    def __init__(self, context: Context) -> None:
        super().__init__(context, StatsState())

    @property
    def kinds(self) -> dict[str, StatKind]:
        return {kind.name: kind for kind in kinds_in(self.index) or [SPANS]}

    @property
    def kind(self) -> StatKind:
        return self.state.kind or next(iter(self.kinds.values()))

    def table(self) -> tuple[Table, GroupedRows]:
        context, state, kind = self.context, self.state, self.kind
        query, base = context.shown_side, context.compared_side
        question = (kind, state.by, context.spec.transforms if kind is FUNCTIONS else ())
        asked = query.diff(base, *question) if base else query.stats(*question)
        table, made_by = self.queries.need("statistics", asked, partial(_first_rows, asked), patient=True)
        if (order := (self._sort(table), state.reverse)) == (self._default_sort, False):
            return table, made_by

        def again() -> tuple[Table, GroupedRows]:
            return _first_rows(asked, *order) if table.left_out else (asked.order(*order)(table, None), made_by)

        return self.queries.need("sorting", (asked, *order), again)

    def place_of(self, subject: Subject) -> int | None:
        is_own = not self.context.base or self.context.side == "new"
        key = (*self.table(), subject, self.context.event_of(subject) if is_own else None)
        return self.queries.need("looking", key, partial(_place_of, *key))

    def _columns(self, table: Table) -> list[ShownColumn]:
        """Those after the name."""
        kind = self.kind
        if self.context.compared_side:
            return change_columns(kind)
        first = kind.columns if kind is FUNCTIONS else kind.narrow if self.context.width < _WIDE else ()
        return list(map(shown_column, dict.fromkeys([*first, *table.columns])))

    @property
    def _default_sort(self) -> str:
        return measure_name(self.kind.compared[0] if self.context.compared_side else self.kind.sort)

    def _sort(self, table: Table) -> str:
        """A column that this table has: the one chosen may be of the difference, or only of one trace."""
        sorts, chosen = {"name", *(column.sort for column in self._columns(table))}, self.state.sort
        return next((sort for sort in (chosen, measure_name(chosen)) if sort in sorts), self._default_sort)

    def content(self) -> Content:
        table, kind = self.table()[0], self.kind
        shown, sort = self._columns(table), self._sort(table)

        def rows(first: int, stop: int) -> list[list[str]]:
            return [
                [label(row["name"], row.get("module", "")) or "(none)", *(column.text(row) for column in shown)]
                for row in table.take(slice(first, stop)).rows()
            ]

        columns = [
            Column(kind.name if kind.fixed_grouping else f"{kind.name} by {self.state.by}", is_text=True, key="name"),
            *(Column(title, 14, True, key) if key == "module" else Column(title, key=key) for title, key, _ in shown),
        ]
        return Content(
            columns,
            len(table),
            rows,
            next(column.title for column in columns if column.key == sort),
            self.state.reverse != (sort == "name"),
            [[(shorten(text, self.context.width), DIM)] for text in self._advice()[:1]],
            why_empty=f"This trace has no {kind.name}."
            if self.context.scope == Scope()
            else f"No {kind.name} are in scope. U resets it.",
        )

    def _advice(self) -> list[str]:
        if self.kind is not FUNCTIONS:
            return []
        query = self.context.shown_side
        return self.queries.need("symbols", query, lambda: list(advice(query.top(), ":")), patient=True)

    def _row(self) -> tuple[Row, str] | None:
        """The row under the cursor, and a filter for its events."""
        table, asked = self.table()
        return asked.describe(table, self.state.cursor) if len(table) else None

    def status(self, width: int) -> Line:
        if not (found := self._row()):
            return []
        table = self.table()[0]
        more = f", and {format_number(table.left_out)} more" if table.left_out else ""
        place = f"({self.state.cursor + 1:,} of {format_number(len(table))}{more})"
        hints = [
            "Enter: callers" if self.kind is FUNCTIONS else "Enter: instances",
            "&!kind:async hides async" if self._shows_async else "",
            "s: sort",
            "a: group",
            "d: by detail" if self.kind is SPANS else "",
            f"t: {cycled(list(self.kinds), self.kind.name, 1)}" if len(self.kinds) > 1 else "",
        ]
        return facts(found[0]["name"] or "(none)", place, hints, width, BOLD)

    @property
    def _shows_async(self) -> bool:
        return self.kind is SPANS and Role.ASYNC in self.index.track_roles and "async" not in self.context.spec.where

    def subject(self) -> Subject | None:
        if not (found := self._row()):
            return None
        (row, term), by = found, self.state.by
        module = row.get("module", "" if self.kind is FUNCTIONS and not term else None)
        return Subject(row["name"], term, module=module, is_by_name=by == "name" and self.kind is not STATES)

    def record(self) -> Row | None:
        notes = {"note": "\n".join(lines)} if (lines := self._advice()) else {}
        return (found := self._row()) and found[0] | notes

    def arrive(self, subject: Subject | None) -> None:
        self.update(wanted=subject)

    def find(self, text: str, count: int) -> None:
        table = self.table()[0]
        hits = self.queries.need(
            "searching", (table, text), partial(table.holding, Term("name", ":", text).text_test())
        )
        if not hits:
            among = f" among the first {len(table):,}; & filters all" if table.left_out else ""
            raise TraceError(f"no row holds {text}{among}")
        place = (
            int(np.searchsorted(hits, self.state.cursor, "right" if count > 0 else "left")) + count - (count > 0)
        ) % len(hits)
        self.do_down(hits[place] - self.state.cursor)
        self.context.say(f"match {place + 1:,} of {len(hits):,}", beside=True)

    def sort_by_column(self, key: str, reverse: bool | None) -> None:
        turned = key == self._sort(self.table()[0]) and not self.state.reverse
        self.update(sort=key, reverse=turned if reverse is None else reverse, cursor=0)

    def group_by(self, by: str) -> None:
        _ = Statistics(self.context.trace, Scope(), self.kind, by).grouping  # refuses an unknown key
        self.context.jumped = True
        self.update(by=by, cursor=0, wanted=None, sort="" if self.state.sort in ("pid", "tid") else self.state.sort)

    def do_group(self, count: int) -> None:
        self.group_by(cycled(self.kind.groupings, self.state.by, count))

    def do_kind(self, count: int) -> None:
        self.state = StatsState(kind=self.kinds[cycled(list(self.kinds), self.kind.name, count)])

    def do_enter(self, count: int) -> Jump:
        subject = self.need_subject()
        return ListInstances(subject, self.kind.events) if subject.module is None else ShowCallers(subject)

    def item(self) -> ShowEvent | None:
        """The slowest instance of the row under the cursor."""
        if not (subject := self.subject()) or not subject.term:
            return None
        key = (self.context.scope.narrowed(subject.term), "duration", (self.kind.events,))
        listing = list_events(self.index, *key)
        return next(map(ShowEvent, self.queries.need("looking", key, lambda: listing.ids(0, 1).tolist())), None)

    def commands(self) -> list[str]:
        state = self.state
        chosen = {"view": "stats", "kind": state.kind and state.kind.name, "by": "" if state.by == "name" else state.by}
        chosen["sort!" if state.reverse else "sort"] = state.sort
        return [f"{command} {value}" for command, value in chosen.items() if value]


def _first_rows(asked: GroupedRows, sort: str | None = None, reverse: bool = False) -> tuple[Table, GroupedRows]:
    return first_rows(asked.parts(), asked.order(sort, reverse), _MAX_ROWS), asked


def _place_of(table: Table, asked: GroupedRows, subject: Subject, id: int | None) -> int | None:
    if id is not None and isinstance(asked, Statistics) and asked.kind is not FUNCTIONS:
        return next(map(int, asked.places_of(table, id)), None)
    rows, modules = table.holding(subject.name.__eq__), table.columns.get("module")
    return min(rows, key=lambda row: modules is not None and modules[row] != subject.module, default=None)
