"""The Stats view."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....analysis.events.listing import list_events
from ....analysis.profiles.advice import advice
from ....analysis.profiles.functions import label
from ....analysis.profiles.top import Top
from ....analysis.profiles.transforms import Transforms
from ....analysis.scope.filter_syntax import Term, quote
from ....analysis.scope.selection import Scope
from ....analysis.tables.comparison import Side, biggest_first, change_cells, changes
from ....analysis.tables.grouping import GROUPINGS, Grouping
from ....analysis.tables.statistics import DEFAULT_SORTS, kinds_in, statistics_parts
from ....analysis.tables.table import Order, Row, Table, by_column, first_rows, join_tables
from ....core.errors import TraceError
from ....core.model import Kind, Role
from ....core.text import shorten
from ....core.units import format_number, format_value
from ....index.reading.store import Index
from ...draw.changes import change_order, change_titles, sort_title
from ...draw.line import Line, facts
from ...draw.styles import BOLD, DIM
from ..context import Context, Subject
from ..view import Jump, ListInstances, ShowCallers, ShowEvent, cycled
from .table import Column, Content, TableState, TableView

_FIRST_WHEN_NARROW = ("count", "total_ns", "self_ns", "p99_ns", "max_ns", "p50_ns", "p90_ns", "mean_ns", "min_ns")
_FUNCTION_COLUMNS = ("self", "self_percent", "total", "total_percent", "module")
_FUNCTION_GROUPINGS = ("name", "module", "address", "thread", "process")
_BY_SHARE = {"self": "self_percent", "total": "total_percent"}
"""Samples are in order of their weights, which their counts need not follow."""
_WIDE = 112
_MAX_ROWS = 100_000
_SORTS = DEFAULT_SORTS | {"functions": "self"}
_EVENT_KINDS = {
    "spans": Kind.SPAN,
    "functions": Kind.SAMPLE,
    "instants": Kind.INSTANT,
    "counters": Kind.COUNTER,
    "states": Kind.ACTIVITY,
}


@dataclass(frozen=True)
class StatsState(TableState):
    kind: str = ""
    """By default the first that the trace has."""
    by: str = "name"
    sort: str = ""
    reverse: bool = False


class StatsView(TableView[StatsState]):
    title = "Stats"

    def __init__(self, context: Context) -> None:
        super().__init__(context, StatsState())

    @property
    def kinds(self) -> list[str]:
        index = self.index
        present = [*kinds_in(index), *(["functions"] if index.header.counts[Kind.SAMPLE] else [])]
        return [kind for kind in _EVENT_KINDS if kind in present] or ["spans"]

    @property
    def kind(self) -> str:
        return self.state.kind or self.kinds[0]

    def table(self) -> tuple[Table, Grouping]:
        context, state, kind = self.context, self.state, self.kind
        side, base = context.shown_side, context.compared_side
        key = (side, base, kind, state.by, context.spec.transforms if kind == "functions" else ())
        table, grouping = self.queries.need("statistics", key, partial(_compute, *key), patient=True)
        if (sort := (self._sort(table), state.reverse)) != (sort_title(kind, "") if base else _SORTS[kind], False):
            order = (
                change_order(kind, *sort)
                if base
                else by_column(_BY_SHARE.get(sort[0], sort[0]) if kind == "functions" else sort[0], sort[1])
            )
            again = partial(_compute, *key, order) if table.left_out else partial(_sorted, table, grouping, order)
            table, grouping = self.queries.need("sorting", (*key, *sort), again)
        return table, grouping

    def place_of(self, subject: Subject) -> int | None:
        table, grouping = self.table()
        is_own = not self.context.base or self.context.side == "new"
        key = (self.index, table, grouping, self.kind, subject, self.context.event_of(subject) if is_own else None)
        return self.queries.need("looking", key, partial(_place_of, *key))

    def _sort(self, table: Table) -> str:
        """A column that this table has: the one chosen may be of the difference, or only of one trace."""
        if "change" in table.columns:
            return sort_title(self.kind, self.state.sort)
        sort = self.state.sort.removeprefix("Δ ")
        return sort if sort == "name" or {sort, f"{sort}_ns"} & table.columns.keys() else _SORTS[self.kind]

    def content(self) -> Content:
        table, kind = self.table()[0], self.kind
        is_difference = "change" in table.columns
        keys = change_titles(kind) if is_difference else list(table.columns)
        if kind == "functions" and not is_difference:
            keys = sorted(keys, key=lambda key: _FUNCTION_COLUMNS.index(key) if key in _FUNCTION_COLUMNS else 99)
        if kind == "spans" and not is_difference and self.context.width < _WIDE:
            keys = [*_FIRST_WHEN_NARROW, *(key for key in keys if key not in _FIRST_WHEN_NARROW)]

        def rows(first: int, stop: int) -> list[list[str]]:
            return [
                list(change_cells(row, kind).values())
                if is_difference
                else [
                    label(row["name"], row.get("module", "")) or "(none)",
                    *(format_value(key, row[key]) for key in keys),
                ]
                for row in table.take(slice(first, stop)).rows()
            ]

        sort = self._sort(table)
        return Content(
            [
                Column(self._name_title, is_text=True, key="name"),
                *(
                    Column(key, 14, True) if key == "module" else Column(_title(key), key=key.removesuffix("_ns"))
                    for key in keys
                ),
            ],
            len(table),
            rows,
            self._name_title if sort == "name" else _title(sort),
            self.state.reverse != (sort == "name"),
            [[(shorten(text, self.context.width), DIM)] for text in self._advice()[:1]],
            why_empty=f"This trace has no {kind}."
            if self.context.scope == Scope()
            else f"No {kind} are in scope. U resets it.",
        )

    def _advice(self) -> list[str]:
        if self.kind != "functions":
            return []
        return self.queries.need("symbols", side := self.context.shown_side, partial(_advice, side), patient=True)

    @property
    def _name_title(self) -> str:
        return f"{self.kind} by {self.state.by}" if self.kind in ("spans", "functions", "instants") else self.kind

    def _row(self) -> tuple[Row, str] | None:
        """The row under the cursor, and a filter for its events."""
        table, grouping = self.table()
        if not len(table):
            return None
        place = self.state.cursor
        [row] = table.take(slice(place, place + 1)).rows()
        if "change" in row:
            return self._changed_row(row, grouping)
        if self.kind == "functions" and self.state.by != "thread":
            return row, f"pid={quote(str(row['pid']))}" if self.state.by == "process" else ""
        if self.kind == "counters":
            return row, f"name={quote(row['name'])}" + (
                f" pid={quote(str(row['pid']))}" if row["pid"] is not None else ""
            )
        if self.kind == "states":
            return row, Grouping(self.context.shown_side.index, "thread").term(int(table.groups[place])) + " kind:state"
        return row, grouping.term(int(table.groups[place]))

    def _changed_row(self, row: Row, grouping: Grouping) -> tuple[Row, str]:
        """Two traces have only names in common."""
        by, name = self.state.by, row["name"]
        if self.kind == "functions" and by in ("name", "address"):
            function, _, module = name.rpartition(" in ")
            is_qualified = function and module in self.context.trace.profile.functions.module_names
            return row | ({"name": function, "module": module} if is_qualified else {"module": ""}), ""
        if self.kind == "functions" and by == "module":
            return row, ""
        key = {"counters": "name", "states": "thread"}.get(self.kind, by)
        return row, f"{key}={quote(name)}" if key in (*GROUPINGS, "process") else grouping.args_term(name)

    def status(self, width: int) -> Line:
        if not (found := self._row()):
            return []
        table = self.table()[0]
        more = f", and {format_number(table.left_out)} more" if table.left_out else ""
        place = f"({self.state.cursor + 1:,} of {format_number(len(table))}{more})"
        hints = [
            "Enter: callers" if self.kind == "functions" else "Enter: instances",
            "&!kind:async hides async" if self._shows_async else "",
            "s: sort",
            "a: group",
            "d: by detail" if self.kind == "spans" else "",
            f"t: {cycled(self.kinds, self.kind, 1)}" if len(self.kinds) > 1 else "",
        ]
        return facts(found[0]["name"] or "(none)", place, hints, width, BOLD)

    @property
    def _shows_async(self) -> bool:
        return self.kind == "spans" and Role.ASYNC in self.index.track_roles and "async" not in self.context.spec.where

    def subject(self) -> Subject | None:
        if not (found := self._row()):
            return None
        (row, term), by = found, self.state.by
        module = row.get("module", "" if (self.kind, by) == ("functions", "module") else None)
        return Subject(row["name"], term, module=module, is_by_name=by == "name" and self.kind != "states")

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
        if self.kind != "functions":
            Grouping(self.index, by)
        self.context.jumped = True
        self.update(by=by, cursor=0, wanted=None, sort="" if self.state.sort in ("pid", "tid") else self.state.sort)

    def do_group(self, count: int) -> None:
        self.group_by(cycled(_FUNCTION_GROUPINGS if self.kind == "functions" else GROUPINGS, self.state.by, count))

    def do_kind(self, count: int) -> None:
        self.state = StatsState(kind=cycled(self.kinds, self.kind, count))

    def do_enter(self, count: int) -> Jump:
        subject = self.need_subject()
        return ListInstances(subject, _EVENT_KINDS[self.kind]) if subject.module is None else ShowCallers(subject)

    def item(self) -> ShowEvent | None:
        """The slowest instance of the row under the cursor."""
        if not (subject := self.subject()) or not subject.term:
            return None
        key = (self.context.scope.narrowed(subject.term), "duration", (_EVENT_KINDS[self.kind],))
        listing = list_events(self.index, *key)
        return next(map(ShowEvent, self.queries.need("looking", key, lambda: listing.ids(0, 1).tolist())), None)

    def commands(self) -> list[str]:
        state = self.state
        chosen = {"view": "stats", "kind": state.kind, "by": "" if state.by == "name" else state.by}
        chosen["sort!" if state.reverse else "sort"] = state.sort
        return [f"{command} {value}" for command, value in chosen.items() if value]


def _title(key: str) -> str:
    return key.removesuffix("_ns").replace("_percent", "%")


def _advice(side: Side) -> list[str]:
    return list(advice(Top(side.profile, side.scope), ":"))


def _compute(
    side: Side, base: Side | None, kind: str, by: str, transforms: Transforms, order: Order | None = None
) -> tuple[Table, Grouping]:
    grouping = Grouping(side.index, "thread" if kind == "functions" else by)
    parts: Iterable[Table]
    if base:
        parts, order = changes(base, side, kind, by, transforms), order or biggest_first(kind)
    elif kind == "functions":
        return join_tables(side.parts(kind, by, transforms)), grouping
    else:
        parts, order = statistics_parts(side.index, side.scope, kind, grouping), order or by_column(_SORTS[kind])
    return first_rows(parts, order, _MAX_ROWS), grouping


def _sorted(table: Table, grouping: Grouping, order: Order) -> tuple[Table, Grouping]:
    return order(table, None), grouping


def _place_of(
    index: Index, table: Table, grouping: Grouping, kind: str, subject: Subject, id: int | None
) -> int | None:
    if id is None or kind == "functions":
        rows = table.holding(subject.name.__eq__)
        modules = table.columns.get("module")
        return min(rows, key=lambda row: modules is not None and modules[row] != subject.module, default=None)
    event = index.events(id)
    group = event["track"] if kind == "counters" else event["thread"] if kind == "states" else grouping.of(event)
    return next(map(int, np.flatnonzero(table.groups == group[0])), None)
