"""The Stats view."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ....analysis.display import ShownColumn, change_columns, shown_column
from ....analysis.events.listing import list_events
from ....analysis.profiles.advice import advice
from ....analysis.profiles.functions import label
from ....analysis.scope.filter_syntax import Term
from ....analysis.scope.name_patterns import pattern_of
from ....analysis.scope.selection import Scope
from ....analysis.tables.comparison import UNITS, can_be_per, require_per
from ....analysis.tables.kinds import FUNCTIONS, INSTANTS, SPANS, STATES, GroupedRows, Statistics, StatKind, kinds_in
from ....analysis.tables.over_time import OverTime
from ....analysis.tables.table import Row, Table, first_rows, measure_name
from ....core.errors import TraceError
from ....core.model import Array
from ....core.text import shorten, width
from ....core.units import counted, format_duration, format_number
from ...draw.bars import graph
from ...draw.labels import abbreviate_in_list, percent
from ...draw.line import Line, facts
from ...draw.styles import BOLD, DIM, PLAIN, Theme
from ...state.jobs import Pending
from ..context import SIDES, Context, Subject
from ..view import Jump, ListInstances, ShowCallers, ShowEvent, cycled
from .table import Cell, Column, Content, TableState, TableView

_WIDE = 112
_MAX_ROWS = 100_000
_MEASURED_NAMES = 200
_LONGEST_NAME = 56
_STRETCH = 32
_NARROW = ("busy_ns", "share", "count", "p50_ns", "max_ns", "when", "total_ns", "self_ns", "cpu_ns", "p99_ns")
_ROOMY = ("busy_ns", "share", "count", "total_ns", "self_ns", "cpu_ns", "p50_ns", "p99_ns", "max_ns", "when")
_IN_STATUS = {"total_ns": "total", "self_ns": "self", "cpu_ns": "CPU", "p99_ns": "p99"}
_WAITING = "waits, lifetimes and async spans"
_FELT_NS, _FELT_SHARE = 100_000_000, 0.005
"""A span is long enough to matter if it lasts this long, or for this share of the scope."""


@dataclass(frozen=True)
class StatsState(TableState):
    kind: StatKind | None = None
    """By default the first that the trace has."""
    by: str = "name"
    sort: str = ""
    reverse: bool = False


class _Summary(NamedTuple):
    busy_ns: int
    most_busy_ns: int
    waiting: int
    """How many rows are waits, lifetimes and async spans."""
    longest_name: int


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

    @property
    def _per(self) -> str:
        return self.context.per if can_be_per(self.kind, self.context.per) else "run"

    @property
    def _next_per(self) -> str:
        units = [unit for unit in UNITS if can_be_per(self.kind, unit)]
        return cycled(units, self._per, 1) if self._per in units else "run"

    def table(self) -> tuple[Table, GroupedRows]:
        context, state, kind = self.context, self.state, self.kind
        query, base = context.shown_side, context.compared_side
        question = (kind, state.by, context.spec.transforms if kind is FUNCTIONS else ())
        asked = query.diff(base, *question, self._per) if base else query.stats(*question, by_work=True)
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
        if kind is SPANS:
            first: tuple[str, ...] = _NARROW if self.context.width < _WIDE else _ROOMY
        else:
            first = kind.columns if kind is FUNCTIONS else ("count", "when") if kind is INSTANTS else ()
        keys = [key for key in first if key in (*table.columns, "share", "when")]
        return [shown_column(key, unit=table.unit) for key in dict.fromkeys([*keys, *table.columns])]

    @property
    def _default_sort(self) -> str:
        if self.context.compared_side:
            return measure_name(self.kind.compared[0])
        return "busy" if self.kind is SPANS else measure_name(self.kind.sort)

    def _sort(self, table: Table) -> str:
        """A column that this table has: the one chosen may be of the difference, or only of one trace."""
        sorts, chosen = {"name", *(column.sort for column in self._columns(table))}, self.state.sort
        return next((sort for sort in (chosen, measure_name(chosen)) if sort in sorts), self._default_sort)

    def _over_time(self, top: int) -> tuple[int, OverTime] | None:
        """For the rows in view and some more, and the first of them. It takes a pass over the scope."""
        table, asked = self.table()
        if not (isinstance(asked, Statistics) and self.kind in (SPANS, INSTANTS) and len(table)):
            return None
        first = top - top % _STRETCH
        stop = first + _STRETCH + self.context.full_height
        compute = partial(asked.over_time, table.take(slice(first, stop)))
        return first, self.queries.need("placing in time", (table, first, stop), compute)

    def _total_once(self) -> int | None:
        """For the name under the cursor, if it nests in itself."""
        if not (timed := self._over_time(self.state.top)):
            return None
        return _counted_once(self.table()[0].row(self.state.cursor), self.state.cursor - timed[0], timed[1])

    def _rows(self, shown: list[ShownColumn], first: int, stop: int) -> list[list[Cell]]:
        table, theme, summary, timed = self.table()[0], self.theme, self._summary(), None
        with suppress(Pending, TraceError):
            timed = self._over_time(first)
        is_difference, (bar_cells, strip_cells) = bool(self.context.compared_side), self._graph_cells
        rows: list[list[Cell]] = []
        for place, row in enumerate(table.take(slice(first, stop)).rows(), first):
            name, is_waiting = label(row["name"], row.get("module", "")) or "(none)", row.get("busy_ns", 0) is None
            if timed and _counted_once(row, place - timed[0], timed[1]) is not None:
                name = f"{'@' if theme.ascii else '↻'} {name}"
            cells: list[Cell] = [name]
            for column in shown:
                if column.sort == "share" and is_waiting:
                    cells.append((f"total {format_duration(row['total_ns'])}", theme.quiet))
                elif column.sort == "share":
                    cells.append((_share_bar(row["busy_ns"], summary, bar_cells, theme), theme.load))
                elif column.sort == "when":
                    strip = _strip(timed[1].amounts[place - timed[0]], strip_cells, theme) if timed else ""
                    cells.append((strip, theme.quiet if is_waiting else theme.load))
                elif column.sort == "max" and self._marks_outliers:
                    text = column.text(row)
                    is_outlier = not is_waiting and self._has_outlier(row)
                    cells.append((text + "!", theme.warning) if is_outlier else text + " ")
                else:
                    text = column.text(row)
                    cells.append(
                        _coloured(text, theme) if is_difference and not column.sort.startswith(("old", "new")) else text
                    )
            rows.append(cells)
        return rows

    @property
    def _marks_outliers(self) -> bool:
        return self.kind is SPANS and not self.context.compared_side

    def _has_outlier(self, row: Row) -> bool:
        """Whether the longest span stands far from the others, and is long enough to matter."""
        start, end = self.context.scope.limits(self.index)
        felt = min(_FELT_NS, (end - start) * _FELT_SHARE)
        others = (row["total_ns"] - row["max_ns"]) / max(row["count"] - 1, 1)
        return bool(row["count"] > 2 and row["max_ns"] >= max(10 * row["p50_ns"], 10 * others, felt, 1))

    @property
    def _graph_cells(self) -> tuple[int, int]:
        """For the bar of the share, and for the strip."""
        return (7, 10) if self.context.width < _WIDE + 20 else (10, 20) if self.context.width < 180 else (16, 30)

    def _summary(self) -> _Summary:
        key = self.table()
        return self.queries.need("adding up", key, partial(_summary_of, *key), patient=True)

    def content(self) -> Content:
        table, kind = self.table()[0], self.kind
        shown, sort, summary = self._columns(table), self._sort(table), self._summary()
        rows = partial(self._rows, shown)
        title = kind.name if kind.fixed_grouping else f"{kind.name} by {self.state.by}"
        if self.context.compared_side and self._per != "run":
            title = f"{self.state.by}, per {shorten(self._per, 20)}"
        number_cells = 7 if self.context.width < _WIDE + 20 else 8
        special = {
            "module": Column("module", 14, is_text=True),
            "to": Column("to", 18, is_text=True),
            "share": Column("share", self._graph_cells[0] + 5, is_graph=True),
            "when": Column("when", self._graph_cells[1], is_graph=True),
        }
        columns = [
            Column(title, is_text=True, key="name"),
            *(
                special.get(key) or Column(title, 6 if key == "busy" else number_cells, key=key)
                for title, key, _ in shown
            ),
        ]
        divider = None
        if sort == self._default_sort and not self.state.reverse and summary.waiting:
            how_many = counted(summary.waiting, "name" if self.state.by == "name" else "row")
            text = f"  {_WAITING if kind is SPANS else 'waits'}, {how_many}"
            divider = (len(table) - summary.waiting, f"{text}:", f"{text}, are below")
        return Content(
            columns,
            len(table),
            rows,
            next(column.title for column in columns if (column.key or column.title) == sort),
            self.state.reverse != (sort == "name"),
            [[(shorten(text, self.context.width), DIM)] for text in self._advice()[:1]],
            why_empty=f"This trace has no {kind.name}."
            if self.context.scope == Scope()
            else f"No {kind.name} are in scope. U resets it.",
            name_cells=min(summary.longest_name, 36 if self.context.width >= _WIDE or kind is not SPANS else 20),
            longest_name=summary.longest_name,
            divider=divider,
            fit_name=abbreviate_in_list if kind is SPANS and self.state.by in ("name", "pattern") else shorten,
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
        row = found[0]
        figures = [f"{title} {format_duration(row[key])}" for key, title in _IN_STATUS.items() if row.get(key)]
        with suppress(Pending):
            if (once := self._total_once()) is not None:
                figures.insert(1, f"{format_duration(once)} counted once")
        return facts(row["name"] or "(none)", place, figures, width, BOLD)

    def hints(self) -> list[str]:
        if not (found := self._row()):
            return ["U reset", "T timeline"]
        kind, name = self.kind, found[0]["name"]
        hints = ["Enter callers" if kind is FUNCTIONS else "Enter instances"]
        if self.context.compared_side and kind is not FUNCTIONS:
            hints.append(f"r per {self._next_per}")
        if self.context.base:
            hints.append(f"D {cycled(SIDES, self.context.side, 1)}")
        if self.context.compared_side and kind is not FUNCTIONS:
            hints.append(":compare NAME per NAME")
        if kind is SPANS and self.state.by in ("name", "pattern"):
            hints.append("X why")
        if kind in (SPANS, INSTANTS) and self.state.by == "name" and pattern_of(name) != name:
            hints.append("R fold numbers")
        hints += ["s sort"] if kind.fixed_grouping else ["s sort", "a group"]
        if len(self.kinds) > 1:
            hints.append(f"t {cycled(list(self.kinds), kind.name, 1)}")
        return [*hints, *(["d by detail"] if kind is SPANS else []), "l more columns", "/ find"]

    def subject(self) -> Subject | None:
        if not (found := self._row()):
            return None
        (row, term), by = found, self.state.by
        module = row.get("module", "" if self.kind is FUNCTIONS and not term else None)
        return Subject(
            row["name"], term, module=module, is_by_name=by in ("name", "pattern") and self.kind is not STATES
        )

    def record(self) -> Row | None:
        notes = {"note": "\n".join(lines)} if (lines := self._advice()) else {}
        once = {} if (total := self._total_once()) is None else {"total_counted_once_ns": total}
        return (found := self._row()) and found[0] | once | notes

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
        if key == "when":
            raise TraceError("this column has no order")
        key = "busy" if key == "share" else key
        turned = key == self._sort(self.table()[0]) and not self.state.reverse
        self.update(sort=key, reverse=turned if reverse is None else reverse, cursor=0)

    def group_by(self, by: str) -> None:
        _ = Statistics(self.context.trace, Scope(), self.kind, by).grouping  # refuses an unknown key
        self.context.jumped = True
        self.update(by=by, cursor=0, wanted=None, sort="" if self.state.sort in ("pid", "tid") else self.state.sort)

    def do_group(self, count: int) -> None:
        self.group_by(cycled(self.kind.groupings, self.state.by, count))

    def do_fold_numbers(self, count: int) -> None:
        if "pattern" not in self.kind.groupings or self.kind.fixed_grouping:
            raise TraceError("only the names of spans and instants fold")
        subject = self.subject()
        self.group_by("name" if self.state.by == "pattern" else "pattern")
        self.update(wanted=subject)

    def do_per(self, count: int) -> None:
        require_per(self.kind, "second")
        for _ in range(count):
            self.context.compare_per(self._next_per)
        self.update(cursor=0)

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


def _summary_of(table: Table, asked: GroupedRows) -> _Summary:
    busy = [each for each in table.columns.get("busy_ns", ()) if each is not None]
    waiting = int(asked.are_waiting(table).sum()) if isinstance(asked, Statistics) else 0
    rows = table.take(slice(_MEASURED_NAMES)).rows()
    longest = max((width(label(row["name"][:_LONGEST_NAME], row.get("module", ""))) for row in rows), default=0)
    room = min(longest + 2, _LONGEST_NAME) if len(table) <= _MEASURED_NAMES else _LONGEST_NAME
    return _Summary(sum(busy), max(busy, default=0), waiting, max(room, 16))


def _counted_once(row: Row, place: int, timed: OverTime) -> int | None:
    """The total of a name that nests in itself."""
    once = None if timed.total_once is None else int(timed.total_once[place])
    return once if once is not None and once < row["total_ns"] else None


def _share_bar(busy_ns: int, summary: _Summary, cells: int, theme: Theme) -> str:
    """The busiest row fills it."""
    whole, eighths = divmod(round(8 * cells * busy_ns / max(summary.most_busy_ns, 1)), 8)
    bar = "#" * (whole + (eighths >= 4)) if theme.ascii else "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
    return f"{bar:{cells}} {percent(busy_ns / max(summary.busy_ns, 1)):>4}"


def _strip(amounts: Array, cells: int, theme: Theme) -> str:
    amounts = amounts.reshape(cells, -1).sum(axis=1)
    return graph(np.where(amounts > 0, amounts / max(amounts.max(), 1e-9) * 6 / 8, np.nan), theme)


def _coloured(change: str, theme: Theme) -> Cell:
    """More is red and less is green."""
    if change.startswith(("+", "new")):
        return change, theme.bad._replace(bold=False)
    return change, theme.good._replace(bold=False) if change.startswith(("-", "vanished")) else PLAIN


def _first_rows(asked: GroupedRows, sort: str | None = None, reverse: bool = False) -> tuple[Table, GroupedRows]:
    return first_rows(asked.parts(), asked.order(sort, reverse), _MAX_ROWS), asked


def _place_of(table: Table, asked: GroupedRows, subject: Subject, id: int | None) -> int | None:
    if id is not None and isinstance(asked, Statistics) and asked.kind is not FUNCTIONS:
        return next(map(int, asked.places_of(table, id)), None)
    rows, modules = table.holding(subject.name.__eq__), table.columns.get("module")
    if not rows and isinstance(asked, Statistics) and asked.grouping.is_by_name:  # it may be folded on one side
        pattern = pattern_of(subject.name)
        if asked.by == "pattern" or subject.term.startswith("pattern="):
            rows = table.holding(lambda name: pattern_of(name) == pattern)
    return min(rows, key=lambda row: modules is not None and modules[row] != subject.module, default=None)
