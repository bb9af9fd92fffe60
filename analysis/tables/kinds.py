"""The kinds of statistics. All that `stats`, `diff`, `check` and the Stats view know of one is in its `StatKind`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array, Kind, Role
from ...index.reading.store import Index
from ..scope.filter_syntax import quote
from ..scope.selection import Scope
from ..symbolized import Symbolized
from . import statistics
from .flow_time import FLOW_COLUMNS, has_flows, of_flows
from .grouping import GROUPINGS, ByKeys, BySeries, ByThread, Grouping, grouping_by
from .table import Order, Row, Rows, Table, by_column, sorted_parts
from .work import WORK_COLUMNS, has_cpu_time

if TYPE_CHECKING:
    from ..profiles.transforms import Transforms
    from .over_time import OverTime


@dataclass(frozen=True, eq=False)
class StatKind:
    """Columns go by their JSON keys. One that is not in `columns` is an error, here and in a computed table."""

    name: str
    events: Kind
    add_up: Callable[[Grouping, Scope], Iterable[Table]] | None
    """None for samples, which `Top` adds up."""
    columns: tuple[str, ...]
    """The figures. A table also has a name, and may have ids."""
    sort: str
    compared: tuple[str, ...]
    """Those that `diff` has. The first sorts by default."""
    telling: tuple[str, ...] = ()
    """Those whose change is shown and counts as a change, if not all. The most telling are first."""
    leading: int = 1
    """The default order of `diff` is by the greatest change among so many of the compared."""
    narrow: tuple[str, ...] = ()
    """The order in which to show columns where not all fit."""
    in_rules: dict[str, str] = field(default_factory=dict)
    """The column of each statistic that a rule can name."""
    groupings: tuple[str, ...] = GROUPINGS
    fixed_grouping: Callable[[Index], Grouping] | None = None
    where: str = ""
    """What tells its events from others of their `Kind`."""
    is_present: Callable[[Index], bool] | None = None
    """By default, whether the trace has any event of its `Kind`."""

    def __post_init__(self) -> None:
        self.check([self.sort, *self.compared, *self.telling, *self.narrow, *self.in_rules.values()])

    def check(self, keys: Iterable[str]) -> None:
        if unknown := set(keys) - set(self.columns):
            raise KeyError(f"{self.name} have no column {', '.join(sorted(unknown))}")

    def is_in(self, index: Index) -> bool:
        return self.is_present(index) if self.is_present else bool(index.header.counts[self.events])


def _by_title(keys: Iterable[str]) -> dict[str, str]:
    return {key.removesuffix("_ns"): key for key in keys}


SPANS = StatKind(
    "spans",
    Kind.SPAN,
    statistics.of_spans,
    (*statistics.SPAN_COLUMNS, *WORK_COLUMNS),
    sort="total_ns",
    # Self time names the cause, where total names its callers.
    compared=("self_ns", "total_ns", "count", "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"),
    telling=("self_ns", "total_ns", "count", "p99_ns", "mean_ns", "p50_ns", "p90_ns", "max_ns"),
    narrow=("count", "total_ns", "self_ns", "p99_ns", "max_ns", "p50_ns", "p90_ns", "mean_ns", "min_ns"),
    in_rules=_by_title(statistics.SPAN_COLUMNS),
)
FUNCTIONS = StatKind(
    "functions",
    Kind.SAMPLE,
    None,
    ("self", "self_percent", "total", "total_percent"),
    sort="self",
    compared=("self_percent", "total_percent", "self", "total"),
    telling=("self_percent", "total_percent"),
    in_rules={"self": "self_percent", "total": "total_percent", "samples": "self"},
    groupings=("name", "module", "address", "thread", "process"),
)
INSTANTS = StatKind(
    "instants",
    Kind.INSTANT,
    statistics.of_instants,
    ("count",),
    sort="count",
    compared=("count",),
    in_rules={"count": "count"},
)
COUNTERS = StatKind(
    "counters",
    Kind.COUNTER,
    statistics.of_counters,
    ("points", "min", "max", "last"),
    sort="points",
    compared=("max", "min", "points"),
    in_rules={"count": "points", "points": "points", "min": "min", "max": "max", "last": "last"},
    fixed_grouping=lambda index: BySeries(index, "name"),
)
STATES = StatKind(
    "states",
    Kind.ACTIVITY,
    statistics.of_states,
    statistics.STATE_COLUMNS,
    sort="running_ns",
    compared=("runnable_ns", "blocked_ns", "running_ns", "sleeping_ns", "switches"),
    leading=3,
    in_rules=_by_title(statistics.STATE_COLUMNS),
    fixed_grouping=lambda index: ByThread(index, "thread"),
    where="kind:state",
    is_present=lambda index: Role.STATE in index.track_roles,
)
FLOWS = StatKind(
    "flows",
    Kind.SPAN,  # the rows are groups of the spans that flows leave
    of_flows,
    FLOW_COLUMNS,
    sort="total_ns",
    compared=("total_ns", "self_ns", "count"),
    is_present=has_flows,
)
KINDS = (SPANS, FUNCTIONS, INSTANTS, COUNTERS, STATES, FLOWS)

_IDS = {"pid", "tid", "module", "address", "offset", "to"}


def kind_named(name: str) -> StatKind:
    if not (found := next((kind for kind in KINDS if kind.name == name), None)):
        raise TraceError(f"no statistics of {name!r}; choose from {', '.join(kind.name for kind in KINDS)}")
    return found


def kinds_in(index: Index) -> list[StatKind]:
    return [kind for kind in KINDS if kind.is_in(index)]


def common_kind(old: Index, new: Index) -> StatKind:
    if not (found := next(filter(lambda kind: kind.is_in(old), kinds_in(new)), None)):
        raise TraceError("these traces have no kind of event in common")
    return found


class GroupedRows(ABC):
    """A row for each group of one kind of event. Nothing is computed until rows are asked for.

    Equal ones have equal rows, but a table can be described only by the one that made it.
    """

    trace: Symbolized
    kind: StatKind

    @abstractmethod
    def parts(self) -> Iterable[Table]:
        """In no order."""

    @abstractmethod
    def order(self, sort: str | None = None, reverse: bool = False) -> Order: ...

    @abstractmethod
    def describe(self, table: Table, place: int) -> tuple[Row, str]:
        """One row of a table of these, and a filter for its events. A function or a module has no filter."""

    def rows(self, sort: str | None = None, top: int | None = None) -> Rows:
        return Rows(sorted_parts(self.parts(), self.order(sort), top, self.trace.index.path.parent))


@dataclass(frozen=True)
class Statistics(GroupedRows):
    trace: Symbolized
    scope: Scope
    kind: StatKind
    by: str = "name"
    transforms: "Transforms" = ()
    across_traces: bool = False
    by_work: bool = False
    """Whether waiting comes last in the default order. Spans then have their busy time, and go by it."""

    @cached_property
    def grouping(self) -> Grouping:
        index, kind = self.trace.index, self.kind
        grouping = grouping_by(index, "thread" if kind is FUNCTIONS else self.by, self.across_traces)
        return kind.fixed_grouping(index) if kind.fixed_grouping else grouping

    def parts(self) -> Iterable[Table]:
        add_up = partial(statistics.of_spans, work=self._work_columns) if self.kind is SPANS else self.kind.add_up
        for part in add_up(self.grouping, self.grouping.counted(self.scope)) if add_up else [self._of_samples()]:
            self.kind.check(part.columns.keys() - _IDS)
            yield part

    @property
    def _work_columns(self) -> list[str]:
        wanted = (self.by_work, not self.across_traces and has_cpu_time(self.trace.index))
        return list(compress(WORK_COLUMNS, wanted))

    def rows(self, sort: str | None = None, top: int | None = None) -> Rows:
        """Busy time is worked out only to sort by it. Of several keys, each but the name also has a column."""
        if self.kind is SPANS and sort in ("busy", "busy_ns") and not self.by_work:
            return replace(self, by_work=True).rows(sort, top)
        parts = sorted_parts(self.parts(), self.order(sort), top, self.trace.index.path.parent)
        return Rows(map(partial(_with_keys, self.grouping), parts) if isinstance(self.grouping, ByKeys) else parts)

    def are_waiting(self, table: Table) -> Array:
        """The rows that `by_work` puts last."""
        from ..timeline.waits import is_wait

        waiting = np.zeros(len(table), bool)
        if "busy_ns" in table.columns:
            waiting[:] = [busy is None for busy in table.columns["busy_ns"]]
        elif self.by_work and self.kind is FUNCTIONS and self.by == "name":
            waiting[table.holding(is_wait)] = True
        return waiting

    def over_time(self, table: Table) -> "OverTime":
        """For a few rows, of spans or instants."""
        from .over_time import over_time

        is_busy = np.array([bool(busy) for busy in table.columns.get("busy_ns", [0] * len(table))], bool)
        return over_time(self.grouping, self.grouping.counted(self.scope), self.kind.events, table.groups, is_busy)

    def _of_samples(self) -> Table:
        from ..profiles.top import Top

        top = Top(self.trace.profile, self.scope, self.transforms)
        return top.table("function" if self.by == "name" else self.by)

    def order(self, sort: str | None = None, reverse: bool = False) -> Order:
        if self.by_work and self.kind is SPANS and sort in (None, "busy", "busy_ns"):
            return lambda table, top: table.ordered([key if reverse else -key for key in _work_ranks(table)], top)
        sort = sort or self.kind.sort
        if self.kind is not FUNCTIONS:
            return by_column(sort, reverse)
        # Samples go by their weights, which their counts need not follow. They come in the default order.
        if (sort, reverse) == (FUNCTIONS.sort, False):
            return lambda table, top: table.take(np.argsort(self.are_waiting(table), kind="stable")[:top])
        return by_column(f"{sort}_percent" if sort in ("self", "total") else sort, reverse)

    def named(self, name: str) -> list[Row]:
        """Counters, threads and functions can share a name."""
        if not self.kind.is_in(self.trace.index):
            return []
        if self.kind is SPANS:
            return statistics.of_spans_named(self.trace.index, self.scope, name)
        scope = self.scope.narrowed(f"name={quote(name)}") if self.kind in (INSTANTS, COUNTERS) else self.scope
        return [row for part in replace(self, scope=scope).parts() for row in part.named(name)]

    def describe(self, table: Table, place: int) -> tuple[Row, str]:
        row = table.row(place)
        if self.kind is FUNCTIONS and self.by != "thread":
            return row, f"pid={quote(str(row['pid']))}" if self.by == "process" else ""
        return row, f"{self.grouping.term(int(table.groups[place]))} {self.kind.where}".rstrip()

    def term_for_name(self, name: str) -> str:
        if self.kind is FUNCTIONS:
            return f"{self.by}={quote(name)}" if self.by in ("thread", "process") else ""
        return f"{self.grouping.term_for_name(name)} {self.kind.where}".rstrip()

    def places_of(self, table: Table, id: int) -> Array:
        """The row that an event counts in, if there is one. Not for samples."""
        return np.flatnonzero(table.groups == self.grouping.of(self.trace.index.events(id))[0])


def _work_ranks(table: Table) -> list[Array]:
    """Waits, lifetimes and async spans come after all work, by their total."""
    busy = np.array([-1 if each is None else each for each in table.columns["busy_ns"]], np.int64)
    return [busy, table.columns["total_ns"].astype(np.float64)]


def _with_keys(grouping: ByKeys, table: Table) -> Table:
    keys = {key: np.array(names, object) for key, names in grouping.by_key(table.groups).items() if key != "name"}
    return replace(table, columns=table.columns | keys)
