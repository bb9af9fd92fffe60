"""The Stats view."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..analysis.comparison import Side, biggest_first, change_cells, changes
from ..analysis.filter_syntax import Term, quote
from ..analysis.grouping import GROUPINGS, Grouping
from ..analysis.listing import list_events
from ..analysis.profiles.advice import advice
from ..analysis.profiles.functions import label
from ..analysis.profiles.top import Top
from ..analysis.profiles.transforms import Transforms
from ..analysis.scope import Scope
from ..analysis.statistics import DEFAULT_SORTS, kinds_in, statistics_parts
from ..analysis.table import Order, Row, Table, by_column, first_rows, join_tables
from ..analysis.text import shorten
from ..analysis.units import format_number, format_value
from ..index.store import Index
from ..parsers.errors import TraceError
from ..parsers.model import Kind, Role
from .canvas import Line, facts
from .changes import change_order, change_titles, compared_side, shown_side, sort_title
from .styles import BOLD, DIM
from .tables import Column, Content, TableState, TableView
from .view import Subject

if TYPE_CHECKING:
    from .tab import Tab

_FIRST_WHEN_NARROW = ("count", "total_ns", "self_ns", "p99_ns", "max_ns", "p50_ns", "p90_ns", "mean_ns", "min_ns")
_FUNCTION_COLUMNS = ("self", "self_percent", "total", "total_percent", "module")
_FUNCTION_GROUPINGS = ("name", "module", "address", "thread", "process")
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


class StatsView(TableView):
    state: StatsState

    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab, StatsState())
        self._wanted: Subject | None = None
        self._drawn: tuple[Scope, int, Subject | None] | None = None

    @property
    def kinds(self) -> list[str]:
        index = self.tab.index
        present = [*kinds_in(index), *["functions"] * bool(index.header.counts[Kind.SAMPLE])]
        return [kind for kind in _EVENT_KINDS if kind in present] or ["spans"]

    @property
    def kind(self) -> str:
        return self.state.kind or self.kinds[0]

    def table(self) -> tuple[Table, Grouping]:
        tab, state, kind = self.tab, self.state, self.kind
        side, base = shown_side(tab), compared_side(tab)
        key = (side, base, kind, state.by, tab.focus.transforms * (kind == "functions"))
        table, grouping = tab.jobs.need("statistics", key, partial(_compute, *key), patient=True)
        if (sort := (self._sort(table), state.reverse)) != (sort_title(kind, "") if base else _SORTS[kind], False):
            order = change_order(kind, *sort) if base else by_column(*sort)
            again = partial(_compute, *key, order) if table.left_out else partial(_sorted, table, grouping, order)
            table, grouping = tab.jobs.need("sorting", (*key, *sort), again)
        if self._drawn and self._drawn[0] != tab.scope and self._drawn[1] == state.cursor and not self._wanted:
            self._wanted, self._drawn = self._drawn[2], None  # the same name stays under the cursor
        if wanted := self._wanted:
            wanted = wanted._replace(event=None) if base or side.index is not tab.index else wanted
            place = tab.jobs.need(
                "looking", (id(table), wanted), partial(_place_of, tab.index, table, grouping, kind, wanted)
            )
            self._wanted = None
            self.update(cursor=state.cursor if place is None else place)
        return table, grouping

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
        if kind == "spans" and not is_difference and self.tab.size[0] < _WIDE:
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
                Column(self._name_title, is_text=True),
                *(Column(key, 14, True) if key == "module" else Column(_title(key)) for key in keys),
            ],
            len(table),
            rows,
            self._name_title if sort == "name" else _title(sort),
            self.state.reverse != (sort == "name"),
            [[(shorten(text, self.tab.size[0]), DIM)] for text in self._advice()[:1]],
            why_empty=f"This trace has no {kind}."
            if self.tab.scope == Scope()
            else f"No {kind} are in scope. U resets it.",
        )

    def _advice(self) -> list[str]:
        if self.kind != "functions":
            return []
        return self.tab.jobs.need("symbols", side := shown_side(self.tab), partial(_advice, side), patient=True)

    @property
    def _name_title(self) -> str:
        return f"{self.kind} by {self.state.by}" if self.kind in ("spans", "functions", "instants") else self.kind

    def _row(self) -> tuple[Row, str] | None:
        """The row under the cursor, and a filter for its events."""
        table, grouping = self.table()
        if not len(table):
            return None
        place = self.cursor_in(len(table))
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
            return row, Grouping(shown_side(self.tab).index, "thread").term(int(table.groups[place])) + " kind:state"
        return row, grouping.term(int(table.groups[place]))

    def _changed_row(self, row: Row, grouping: Grouping) -> tuple[Row, str]:
        """Two traces have only names in common."""
        by, name = self.state.by, row["name"]
        if self.kind == "functions" and by in ("name", "address"):
            function, _, module = name.rpartition(" in ")
            is_qualified = function and module in self.tab.profile.functions.module_names
            return row | ({"name": function, "module": module} if is_qualified else {"module": ""}), ""
        if self.kind == "functions" and by == "module":
            return row, ""
        key = {"counters": "name", "states": "thread"}.get(self.kind, by)
        return row, f"{key}={quote(name)}" if key in (*GROUPINGS, "process") else grouping.args_term(name)

    def status(self, width: int) -> Line:
        if not (found := self._row()):
            return []
        table = self.table()[0]
        more = f", and {format_number(table.left_out)} more" * bool(table.left_out)
        place = f"({self.state.cursor + 1:,} of {format_number(len(table))}{more})"
        hints = [
            "Enter: callers" if self.kind == "functions" else "Enter: instances",
            "&!kind:async hides async"
            * (self.kind == "spans" and self._has_async and "async" not in self.tab.scope.where),
            "s: sort",
            "a: group",
            "d: by detail" * (self.kind == "spans"),
            f"t: {self._next_kind(1)}" * (len(self.kinds) > 1),
        ]
        self._drawn = (self.tab.scope, self.state.cursor, self.subject()) if self.touched else None
        return facts(found[0]["name"] or "(none)", place, hints, width, BOLD)

    @property
    def _has_async(self) -> bool:
        return Role.ASYNC in self.tab.index.track_roles

    def subject(self) -> Subject | None:
        if not (found := self._row()):
            return None
        notes = [("note", text) for text in self._advice()]
        return Subject(
            found[0]["name"],
            found[1],
            text="\n".join(f"{key}\t{value}" for key, value in (*found[0].items(), *notes)),
            module=found[0].get("module", "" if (self.kind, self.state.by) == ("functions", "module") else None),
        )

    def arrive(self, subject: Subject | None) -> None:
        self._wanted = subject

    def find(self, text: str, count: int) -> None:
        table = self.table()[0]
        hits = self.tab.jobs.need(
            "searching", (id(table), text), partial(table.holding, Term("name", ":", text).text_test())
        )
        if not hits:
            raise TraceError(
                f"no row holds {text}" + f" among the first {len(table):,}; & filters all" * bool(table.left_out)
            )
        place = (
            int(np.searchsorted(hits, self.state.cursor, "right" if count > 0 else "left")) + count - (count > 0)
        ) % len(hits)
        self.move(hits[place] - self.state.cursor)
        self.tab.say(f"match {place + 1:,} of {len(hits):,}", beside=True)

    def sort_by(self, title: str) -> None:
        sort = "name" if title == self._name_title else title.replace("%", "_percent")
        again = sort == self._sort(self.table()[0])
        self.update(sort=sort, reverse=again and not self.state.reverse, cursor=0)

    def group_by(self, by: str) -> None:
        if self.kind != "functions":
            Grouping(self.tab.index, by)
        self.tab.history.remember()
        self.update(by=by, cursor=0, sort="" if self.state.sort in ("pid", "tid") else self.state.sort)

    def do_group(self, count: int) -> None:
        choices = _FUNCTION_GROUPINGS if self.kind == "functions" else GROUPINGS
        place = choices.index(self.state.by) if self.state.by in choices else -1
        self.group_by(choices[(place + count) % len(choices)])

    def _next_kind(self, count: int) -> str:
        kinds = self.kinds
        return kinds[((kinds.index(self.kind) if self.kind in kinds else 0) + count) % len(kinds)]

    def do_kind(self, count: int) -> None:
        self.state = StatsState(kind=self._next_kind(count))

    def do_enter(self, count: int) -> None:
        if (subject := self.subject()) and subject.module is not None:
            self.tab.in_calls("callers")
        else:
            self.tab.list_instances(self.tab.need_subject(), _EVENT_KINDS[self.kind])

    def do_focus(self, count: int) -> None:
        self.tab.in_calls("focus") if getattr(self.subject(), "module", None) is not None else self.tab.do_focus(count)

    def do_hide(self, count: int) -> None:
        self.tab.in_calls("hide") if getattr(self.subject(), "module", None) is not None else self.tab.do_hide(count)

    def item(self) -> int | None:
        """The slowest instance of the row under the cursor."""
        if not (subject := self.subject()) or not subject.term:
            return None
        key = (self.tab.scope.narrowed(subject.term), "duration", (_EVENT_KINDS[self.kind],))
        listing = list_events(self.tab.index, *key)
        return next(map(int, self.tab.jobs.need("looking", key, lambda: listing.ids(0, 1))), None)

    def commands(self) -> list[str]:
        state = self.state
        chosen = (("kind", state.kind), ("by", state.by * (state.by != "name")), ("sort", state.sort))
        return [f"{command} {value}" for command, value in chosen if value]


def _title(key: str) -> str:
    return key.removesuffix("_ns").replace("_percent", "%")


def _advice(side: Side) -> list[str]:
    """In the explorer's terms."""
    return [re.sub(r"pass --|--(?=sysroot)", ":", text) for text in advice(Top(side.profile, side.scope))]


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


def _place_of(index: Index, table: Table, grouping: Grouping, kind: str, subject: Subject) -> int | None:
    if subject.event is None or kind == "functions":
        rows = table.holding(subject.name.__eq__)
        modules = table.columns.get("module")
        return min(rows, key=lambda row: modules is not None and modules[row] != subject.module, default=None)
    event = index.events(subject.event)
    group = event["track"] if kind == "counters" else event["thread"] if kind == "states" else grouping.of(event)
    return next(map(int, np.flatnonzero(table.groups == group[0])), None)
