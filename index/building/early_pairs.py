"""Pairing in pass 1, which spares most edges of a trace that is in order their way to disk and back.

    batch 1                     batch 2
    E  B [B E] [B [B E] E]      [B E] E  B          those in brackets are paired early

That is right unless another batch has an edge of the same track in between, or an end that does not simply close the
innermost span. Only when all have been read can this be known; if so, the spans are turned back into edges.
"""

import numpy as np

from ...core.arrays import Columns, concatenate, constant, run_edges, take
from ...core.columns import bounds, complete, length, only, sort_table
from ...core.external_sort import Run
from ...core.model import UNKNOWN_CPU, Edge, Kind
from .pairing import find_closers, spans_of
from .run_columns import BEGIN, EDGES, RUN_COLUMNS
from .sink import EarlyPairs, SpillSink
from .tasks import TaskRunner

_KEYS = ("track", "start", "locator")
_MAX_TRACKS = 256
"""In a batch. The first and last edge of each stay in memory."""


def pair_early(runner: TaskRunner) -> None:
    """Nothing may use the runs that it gathers before `settle_early_pairs`."""
    assert isinstance(runner.out, SpillSink)
    runner.out.pair_early = _pair


def _pair(edges: Columns, out: SpillSink) -> tuple[EarlyPairs, Columns] | None:
    """Also gives the edges that are left. None if they are not plain, or far from in order."""
    if bounds(edges["cpu_clock"])[1] != UNKNOWN_CPU or not np.array_equal(edges["pair_key"], edges["track"]):
        return None
    if bounds(edges["edge"])[1] > Edge.END or (edges["edge"] * edges["name"]).any():
        return None
    if np.count_nonzero(edges["start"][1:] < edges["start"][:-1]) > length(edges) // 8 + _MAX_TRACKS:
        return None
    # Columns that say nothing are not moved.
    edges = sort_table({name: edges[name] for name in edges.keys() - {"pair_key", "cpu_clock"}}, *_KEYS)
    edges |= {"pair_key": edges["track"], "cpu_clock": constant(UNKNOWN_CPU, length(edges))}
    firsts, lasts = run_edges(edges["track"])
    if len(firsts) > _MAX_TRACKS:
        return None

    closers, _ = find_closers(edges["track"], edges["edge"], None)
    is_left = closers < 0
    begins = np.flatnonzero(~is_left)
    is_left[ends := closers.take(begins)] = False
    left = take(edges, np.flatnonzero(is_left))
    limits = take(only(edges, _KEYS), np.column_stack([firsts, lasts]).ravel())
    if not len(begins):
        return EarlyPairs(None, (0, 0), limits, length(left)), left
    spans = complete(spans_of(edges, begins, ends), RUN_COLUMNS[Kind.SPAN])
    covered = int(spans["start"].min()), int((spans["start"] - spans["neg_duration"]).max())
    return EarlyPairs(out.write(Kind.SPAN, spans), covered, limits, length(left)), left


def settle_early_pairs(runner: TaskRunner) -> None:
    runner.output.runs[Kind.SPAN] += take_early_pairs(runner)


def take_early_pairs(runner: TaskRunner) -> list[Run]:
    """Their spans, if they are right. If not, the runner has them as edges again."""
    output = runner.collect()
    batches, output.early_pairs = output.early_pairs, []
    if not (runs := [batch.spans for batch in batches if batch.spans]):
        return []
    if _hold(batches, sum(run.rows.count for run in output.runs[EDGES])):
        for batch in batches:
            if batch.spans:
                runner.out.cover(*batch.covered_ns)
        return runs
    runner.each(lambda task, out, _: _unpair(runs[task].rows.read(0, runs[task].rows.count), out), len(runs))
    return []


def _hold(batches: list[EarlyPairs], edge_count: int) -> bool:
    if edge_count != sum(batch.left for batch in batches):  # some were not plain
        return False
    limits = concatenate([batch.limits for batch in batches])
    limits["stretch"] = np.arange(length(limits)) // 2
    limits = sort_table(limits, *_KEYS)
    # Of edges with equal keys, only their runs tell the order.
    are_tied = np.logical_and.reduce([limits[key][1:-1:2] == limits[key][2::2] for key in _KEYS])
    return np.array_equal(limits["stretch"][::2], limits["stretch"][1::2]) and not are_tied.any()


def _unpair(spans: Columns, out: SpillSink) -> None:
    edges = only(spans, BEGIN) | {"pair_key": spans["track"], "cpu_clock": spans["cpu"]}
    out.add(EDGES, **edges, edge=Edge.BEGIN)
    ends = {"start": spans["start"] - spans["neg_duration"], "locator": spans["locator"] + spans["to_end"], "name": 0}
    out.add(EDGES, **edges | ends, edge=Edge.END)
