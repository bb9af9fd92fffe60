"""Adding up the events of each group. Rows come in no order, in at least one part; a part has a bounded size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from ...core.arrays import Columns, run_starts
from ...core.model import MAX_TIME_NS, THREAD_STATES, Kind
from ...core.numbering import integers
from ...index.reading.name_statistics import has_statistics, stored_for, stored_tables
from ...index.reading.store import Index
from ...index.reading.tally import GROUP_BITS, STATISTICS, Measures, tally
from ..scope.filter_syntax import quote
from ..scope.selection import Scope, select, time_inside
from .grouping import ByThread, Grouping
from .table import Row, Table
from .work import WorkSums, work_by_name

SPAN_COLUMNS = ("count", "total_ns", "self_ns", "min_ns", "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns")
STATE_COLUMNS = (*(f"{state}_ns" for state in THREAD_STATES), "switches")


def of_spans(grouping: Grouping, scope: Scope, work: Sequence[str] = ()) -> Iterator[Table]:
    """`work` is those of `WORK_COLUMNS` that are wanted too."""
    index, sums, passes = grouping.index, WorkSums(grouping.index, work), count()

    def batches() -> Iterator[Measures]:
        is_first = not next(passes)
        for spans in grouping.events(scope, Kind.SPAN):
            measures = Measures(grouping.of(spans), spans["duration"], *time_inside(spans, scope))
            if is_first:
                sums.add(measures.group, spans, scope, measures.inside, measures.own)
            yield measures

    kept, done = work_by_name(index, work) if _is_stored(grouping, scope) else None, 0
    for tallied in tally(batches, index.path.parent) if kept is None else stored_tables(index):
        rows = slice(done, done := done + len(tallied["group"]))
        yield _span_table(tallied, grouping, sums.of(tallied["group"]) if kept is None else kept(rows))
    if not done:
        empty = np.zeros(0, np.int64)
        yield _span_table(dict.fromkeys(STATISTICS, empty), grouping, sums.of(empty))


def of_spans_named(index: Index, scope: Scope, name: str) -> list[Row]:
    scope = (grouping := Grouping(index, "name")).counted(scope)
    if _is_stored(grouping, scope):
        stored = filter(None, (stored_for(index, id) for id in index.ids_of(name)))
        return [row for tallied in stored for row in _span_table(tallied, grouping, {}).rows()]
    return [row for part in of_spans(grouping, scope.narrowed(f"name={quote(name)}")) for row in part.named(name)]


def _is_stored(grouping: Grouping, scope: Scope) -> bool:
    return scope == Scope() and grouping.by == "name" and grouping.merged is None and has_statistics(grouping.index)


def _span_table(tallied: Columns, grouping: Grouping, work: Columns) -> Table:
    columns = {key: tallied[key.removesuffix("_ns")] for key in SPAN_COLUMNS}
    for name in ("total", "self"):
        if tallied[f"{name}_wraps"].any():
            columns[f"{name}_ns"] = tallied[name].astype(object) + (tallied[f"{name}_wraps"].astype(object) << 64)
    columns |= {key: np.where(values < 0, None, values) for key, values in work.items()}  # type: ignore[call-overload]
    return Table(tallied["group"], grouping.names, grouping.ids(tallied["group"]) | columns)


def of_instants(grouping: Grouping, scope: Scope) -> Iterator[Table]:
    counts = np.zeros(1, np.int64)
    for events in grouping.events(scope, Kind.INSTANT):
        groups = grouping.of(events)
        if groups.max() >= len(counts):
            counts = np.pad(counts, (0, groups.max() * 5 // 4 + 1 - len(counts)))
        np.add.at(counts, groups, 1)
    groups = np.flatnonzero(counts)
    for part in np.array_split(groups, (len(groups) >> GROUP_BITS) + 1):
        yield Table(part, grouping.names, grouping.ids(part) | {"count": counts[part]})


def of_counters(grouping: Grouping, scope: Scope) -> Iterator[Table]:
    size = len(grouping.index.catalog.tracks)
    points = np.zeros(size, np.int64)
    least, greatest, last = (np.full(size, start) for start in (np.inf, -np.inf, 0.0))
    for events in grouping.events(scope, Kind.COUNTER):
        starts, values = run_starts(events["track"]), events["value"]
        series, stops = events["track"][starts], np.append(starts[1:], len(events))
        points[series] += stops - starts
        least[series] = np.minimum(least[series], np.minimum.reduceat(values, starts))
        greatest[series] = np.maximum(greatest[series], np.maximum.reduceat(values, starts))
        last[series] = values[stops - 1]
    series = np.flatnonzero(points)
    columns = {"points": points[series], "min": least[series], "max": greatest[series], "last": last[series]}
    yield Table(series, grouping.names, columns | grouping.ids(series))


def of_states(grouping: Grouping, scope: Scope) -> Iterator[Table]:
    index, size = grouping.index, len(grouping.index.catalog.tracks)
    sums = np.zeros((len(STATE_COLUMNS), size), np.int64)
    first, last = np.full(size, MAX_TIME_NS), np.full(size, -MAX_TIME_NS)
    _, end_ns = scope.limits(index)
    for states in select(index, scope.narrowed("kind:state"), [Kind.ACTIVITY]):
        names, places = np.unique(states["name"], return_inverse=True)
        which = np.array([THREAD_STATES.index(name) for name in index.strings(names)])[places]
        np.add.at(sums, (which, states["track"]), time_inside(states, scope)[0])
        np.add.at(sums[-1], states["track"], states["key"] * (states["end"] <= end_ns))
        np.minimum.at(first, states["track"], states["start"])
        np.maximum.at(last, states["track"], states["end"])
    # Where two sources have a thread's states at one time, the one counts that tells more of them apart, or is longer.
    tracks, counted = np.flatnonzero(first <= last), defaultdict[int, list[int]](list)
    times = sums[:-1, tracks]
    for track in tracks[np.lexsort((-times.sum(axis=0), -np.count_nonzero(times, axis=0)))].tolist():
        others = counted[int(index.track_threads[track])]
        if all(last[other] <= first[track] or last[track] <= first[other] for other in others):
            others.append(track)
    groups, tracks = integers(sorted(counted)), integers([track for own in counted.values() for track in own])
    by_thread = np.zeros((len(groups), len(sums)), np.int64)
    np.add.at(by_thread, groups.searchsorted(index.track_threads[tracks]), sums.T[tracks])
    columns = dict(zip(STATE_COLUMNS, by_thread.T, strict=True))
    yield Table(groups, ByThread(index, "thread").short_names, grouping.ids(groups) | columns)
