"""The statistics tables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.arrays import Columns, run_starts
from ...core.errors import TraceError
from ...core.model import THREAD_STATES, Kind, Role
from ...index.reading.name_statistics import has_statistics, stored_for, stored_tables
from ...index.reading.store import Index
from ...index.reading.tally import GROUP_BITS, STATISTICS, Measures, tally
from ..scope.filter_syntax import quote
from ..scope.selection import Scope, select, time_inside
from .grouping import Grouping
from .table import Row, Table, by_column, first_rows

DEFAULT_SORTS = {"spans": "total", "instants": "count", "counters": "points", "states": "running"}
SPAN_COLUMNS = ("count", "total", "self", "min", "mean", "p50", "p90", "p99", "max")


def statistics(
    index: Index,
    scope: Scope,
    kind: str = "spans",
    grouping: Grouping | None = None,
    sort: str | None = None,
    top: int | None = None,
) -> Table:
    """One row a group, sorted. Counters have a row for each series, and states one for each thread."""
    parts = statistics_parts(index, scope, kind, grouping or Grouping(index, "name"))
    return first_rows(parts, by_column(sort or DEFAULT_SORTS[kind]), top)


def statistics_parts(index: Index, scope: Scope, kind: str, grouping: Grouping) -> Iterable[Table]:
    """The same rows, in no order, in at least one part. A part has a bounded size."""
    if kind not in DEFAULT_SORTS:
        raise TraceError(f"no statistics of {kind!r}; choose from {', '.join(DEFAULT_SORTS)}")
    if kind in ("counters", "states"):
        return [(_counters if kind == "counters" else _states)(index, scope)]
    parts = (_spans if kind == "spans" else _instants)(index, scope, grouping)
    return map(partial(_with_thread_ids, index), parts) if grouping.by == "thread" else parts


def named_statistics(index: Index, scope: Scope, kind: str, name: str) -> list[Row]:
    """The rows of one name. Counters and threads can share theirs."""
    grouping = Grouping(index, "name")
    if kind == "spans" and _is_stored(index, scope, grouping):
        rows = filter(None, (stored_for(index, id) for id in index.ids_of(name)))
        return [row for tallied in rows for row in _span_table(tallied, grouping).rows()]
    table = statistics(index, scope if kind == "states" else scope.narrowed(f"name={quote(name)}"), kind, grouping)
    return [row for row in table.rows() if row["name"] == name]


def kinds_in(index: Index) -> list[str]:
    """The kinds of statistics that a trace has events for."""
    counts = {"spans": Kind.SPAN, "instants": Kind.INSTANT, "counters": Kind.COUNTER}
    has_states = Role.STATE in index.track_roles
    return [name for name, kind in counts.items() if index.header.counts[kind]] + (["states"] if has_states else [])


def _is_stored(index: Index, scope: Scope, grouping: Grouping) -> bool:
    return scope == Scope() and grouping.by == "name" and grouping.merged is None and has_statistics(index)


def _spans(index: Index, scope: Scope, grouping: Grouping) -> Iterator[Table]:
    def batches() -> Iterator[Measures]:
        for spans in grouping.events(scope, Kind.SPAN):
            yield Measures(grouping.of(spans), spans["duration"], *time_inside(spans, scope))

    tables = stored_tables(index) if _is_stored(index, scope, grouping) else tally(batches, index.path.parent)
    yield _span_table(next(tables, dict.fromkeys(STATISTICS, np.zeros(0, np.int64))), grouping)
    yield from map(partial(_span_table, grouping=grouping), tables)


def _span_table(tallied: Columns, grouping: Grouping) -> Table:
    columns = {name if name == "count" else f"{name}_ns": tallied[name] for name in SPAN_COLUMNS}
    for name in ("total", "self"):
        if tallied[f"{name}_wraps"].any():
            columns[f"{name}_ns"] = tallied[name].astype(object) + (tallied[f"{name}_wraps"].astype(object) << 64)
    return Table(tallied["group"], grouping.names, columns)


def _instants(index: Index, scope: Scope, grouping: Grouping) -> Iterator[Table]:
    counts = np.zeros(1, np.int64)
    for events in grouping.events(scope, Kind.INSTANT):
        groups = grouping.of(events)
        if groups.max() >= len(counts):
            counts = np.pad(counts, (0, groups.max() * 5 // 4 + 1 - len(counts)))
        np.add.at(counts, groups, 1)
    groups = np.flatnonzero(counts)
    for part in np.array_split(groups, (len(groups) >> GROUP_BITS) + 1):
        yield Table(part, grouping.names, {"count": counts[part]})


def _counters(index: Index, scope: Scope) -> Table:
    tracks = index.catalog.tracks
    points = np.zeros(len(tracks), np.int64)
    least, greatest, last = (np.full(len(tracks), start) for start in (np.inf, -np.inf, 0.0))
    for events in select(index, scope, [Kind.COUNTER]):
        starts, values = run_starts(events["track"]), events["value"]
        series, stops = events["track"][starts], np.append(starts[1:], len(events))
        points[series] += stops - starts
        least[series] = np.minimum(least[series], np.minimum.reduceat(values, starts))
        greatest[series] = np.maximum(greatest[series], np.maximum.reduceat(values, starts))
        last[series] = values[stops - 1]
    series = np.flatnonzero(points)
    pids = index.thread_facts["pid"][index.track_threads[series]]
    columns = {
        "points": points[series],
        "min": least[series],
        "max": greatest[series],
        "last": last[series],
        "pid": pids,
    }
    return Table(series, lambda some: [tracks[track].name for track in some.tolist()], columns)


def _states(index: Index, scope: Scope) -> Table:
    threads = index.catalog.threads
    sums = np.zeros((len(THREAD_STATES) + 1, len(threads)), np.int64)
    seen = np.zeros(len(threads), bool)
    _, end_ns = scope.limits(index)
    for states in select(index, scope.narrowed("kind:state"), [Kind.ACTIVITY]):
        names, places = np.unique(states["name"], return_inverse=True)
        which = np.array([THREAD_STATES.index(name) for name in index.strings(names)])[places]
        np.add.at(sums, (which, states["thread"]), time_inside(states, scope)[0])
        np.add.at(sums[-1], states["thread"], states["key"] * (states["end"] <= end_ns))
        seen[states["thread"]] = True
    groups = np.flatnonzero(seen)
    columns = dict(zip([*(f"{state}_ns" for state in THREAD_STATES), "switches"], sums[:, groups], strict=True))
    table = Table(
        groups, lambda some: [threads[thread].name or threads[thread].label for thread in some.tolist()], columns
    )
    return _with_thread_ids(index, table)


def _with_thread_ids(index: Index, table: Table) -> Table:
    ids = {key: index.thread_facts[key][table.groups] for key in ("pid", "tid")}
    return replace(table, columns=ids | table.columns)
