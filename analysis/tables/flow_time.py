"""The time that each group of spans sets off through flows, such as the GPU time of each PyTorch op.

    flow points ──sorted by key──▶ arrows ──by departure──▶ a credit for each group around it ──by row──▶ sums

The sorts go through files, so memory does not follow the number of flows.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...core.arrays import Columns, concatenate, run_numbers, run_starts, running_max, take, where
from ...core.columns import complete, length, sort_order
from ...core.external_sort import Merge, write_run
from ...core.model import Array, FlowStep, Kind, Role
from ...core.numbering import number
from ...core.progress import checkpoint
from ...index.layout import ThreadInfo
from ...index.reading.store import Events, Index
from ..scope.selection import Scope, restrict, select
from ..timeline.flow_spans import batches, receiving_spans, spans_around
from .grouping import Grouping
from .table import Table

FLOW_COLUMNS = ("count", "total_ns", "self_ns")

_BLOCK_ROWS = 1 << 15
_WORK = ("process", "lane", "begin", "end")
"""What a flow leads to: a stretch of time in a lane, which is known by its outermost row."""
_POINT = ("key", "time", "order", "id", "step", *_WORK)
_SUMS = ("process", "group", *FLOW_COLUMNS)


def has_flows(index: Index) -> bool:
    """Other than wake-ups, each of which has two points, one of them on a state track."""
    rows = index.rows
    on_states = rows.count[(rows.kind == Kind.FLOW) & (index.track_roles[rows.track] == Role.STATE)].sum()
    return bool(index.header.counts[Kind.SPAN] and index.header.counts[Kind.FLOW] > 2 * on_states)


def of_flows(grouping: Grouping, scope: Scope) -> Iterator[Table]:
    """A row for each group and each process that its flows lead `to`."""
    import tempfile

    index = grouping.index
    names, processes = number(list(map(_process_name, index.catalog.threads)))
    with tempfile.TemporaryDirectory(dir=index.path.parent) as folder:
        points = _sorted(_points(index, scope, processes), ("key", "time", "order"), Path(folder, "points"))
        arrows = _sorted(_arrows(points), ("id",), Path(folder, "arrows"))  # so that the index is read in its order
        credits = (part for some in arrows for part in _credits(some, grouping, scope))
        for sums in _sums(_sorted(credits, ("process", "group", "lane", "begin"), Path(folder, "credits"))):
            to = {"to": np.array(names, object)[sums["process"]]}
            figures = {key: sums[key] for key in FLOW_COLUMNS}
            yield Table(sums["group"], grouping.names, grouping.ids(sums["group"]) | figures | to)


def _process_name(thread: ThreadInfo) -> str:
    """Without its pid, so that it is the same in another run. PyTorch tells its GPUs apart only by their tags."""
    if not thread.process:
        return thread.process_label
    return f"{thread.process} ({thread.process_tag})" if thread.process_tag else thread.process


def _sorted(tables: Iterable[Columns], keys: tuple[str, ...], path: Path) -> Iterator[Columns]:
    merge = Merge([write_run(path, table, keys, _BLOCK_ROWS) for table in tables if length(table)], _BLOCK_ROWS)
    for done, block in enumerate(merge):
        checkpoint(done / len(merge))
        yield block


def _points(index: Index, scope: Scope, processes: Array) -> Iterator[Columns]:
    """With the work that each leads to, which for most is none: a `lane` of -1."""
    from ..timeline.busy import busy_of

    for points in select(index, Scope(scope.start_ns), [Kind.FLOW]) if has_flows(index) else ():
        arrives, leaves = (points["step"] & step > 0 for step in (FlowStep.IN, FlowStep.OUT))
        work = {name: np.full(len(points), -1) for name in _WORK}
        arrivals = np.flatnonzero(arrives)
        for batch in batches(index, points["id"][arrivals]):
            place, ids = receiving_spans(index.events(points["id"][arrivals[batch]]))
            rows, spans = arrivals[batch][place], index.events(ids)
            # The rest of a thread's life is not the work of a flow that arrives between two of its tasks.
            is_work = (busy_of(index).wrapper[spans["row"]] != ids) | (spans["start"] >= points["start"][rows])
            rows, spans = rows[is_work], spans.where(is_work)
            work["process"][rows], work["lane"][rows] = processes[spans["thread"]], spans["row"] - spans["depth"]
            work["begin"][rows], work["end"][rows] = np.maximum(spans["start"], points["start"][rows]), spans["end"]
        # Within one moment a flow starts, then steps, and then ends.
        order = arrives.astype(np.int64) + ~leaves
        yield {key: points[key] for key in ("key", "id", "step")} | {"time": points["start"], "order": order} | work


def _arrows(points: Iterable[Columns]) -> Iterator[Columns]:
    """An arrow is the work of an arrival, with the `id` of the flow's latest departure before it."""
    latest = complete({"step": FlowStep.OUT, "id": -1, "lane": -1}, _POINT)
    for block in points:
        block = concatenate([latest, block])
        departure = np.maximum.accumulate(np.where(block["step"] & FlowStep.OUT, np.arange(length(block)), 0))
        origin, arrivals = take(block, departure[:-1]), take(block, slice(1, None))
        is_arrow = (origin["key"] == arrivals["key"]) & (origin["id"] >= 0) & (arrivals["lane"] >= 0)
        latest = take(block, departure[-1:])
        yield where({name: arrivals[name] for name in _WORK} | {"id": origin["id"]}, is_arrow)


def _credits(arrows: Columns, grouping: Grouping, scope: Scope) -> Iterator[Columns]:
    """Each arrow, once for each group with a span in scope around its departure. The innermost such span is its own."""
    index, in_range = grouping.index, Scope(scope.start_ns, scope.end_ns)
    arrows = where(arrows, _are_in(index.events(arrows["id"]), in_range))
    for batch in batches(index, arrows["id"]):
        checkpoint()
        pairs = spans_around(index.events(arrows["id"][batch]))
        if not len((pairs := pairs.take(_are_in(index.events(pairs.span), scope))).span):
            continue
        ids, places = np.unique(pairs.span, return_inverse=True)
        groups, is_own = grouping.of(index.events(ids))[places], np.zeros(len(places), np.int64)
        is_own[run_starts(pairs.place)] = 1
        order = np.arange(len(groups))[sort_order(pairs.place, groups)]
        rows = order[run_starts(pairs.place[order], groups[order])]
        work = {name: arrows[name][batch][pairs.place[rows]] for name in _WORK}
        yield work | {"group": groups[rows].astype(np.int64), "is_own": is_own[rows]}


def _are_in(events: Events, scope: Scope) -> Array:
    return np.isin(events["id"], restrict(events, scope)["id"])


def _sums(credits: Iterable[Columns]) -> Iterator[Columns]:
    """In at least one part. Time that several flows lead to counts once in a row."""
    last: Columns | None = None  # the sums of the row that may go on, and how far its time reaches in its last lane
    for block in credits:
        own_end = np.where(block["is_own"], block["end"], block["begin"])
        block = complete(block | {"own_end": own_end, "count": 1}, (*block, "own_end", *FLOW_COLUMNS))
        block = concatenate([last, block]) if last else block
        lanes = run_starts(block["process"], block["group"], block["lane"])
        for key, ends in (("total_ns", "end"), ("self_ns", "own_end")):
            # Within a lane `begin` ascends, so a credit adds whatever it has beyond the reach of those before it.
            block[ends] = running_max(block[ends], run_numbers(lanes, length(block)))
            before = np.maximum(np.roll(block[ends], 1), block["begin"])
            before[lanes] = block["begin"][lanes]
            added = (block[ends] - before).clip(0)
            added[0] *= last is None
            if added.sum(dtype=np.float64) + float(block[key][0]) >= 2.0**62:
                added = added.astype(object)
            block[key] = block[key] + added
        starts = run_starts(block["process"], block["group"])
        sums = take(block, starts) | {key: np.add.reduceat(block[key], starts) for key in FLOW_COLUMNS}
        last = take(block, slice(-1, None)) | {key: sums[key][-1:] for key in FLOW_COLUMNS}
        if len(starts) > 1:
            yield take(sums, slice(-1))
    yield last or dict.fromkeys(_SUMS, np.zeros(0, np.int64))
