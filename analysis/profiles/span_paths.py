"""The call paths of nested spans.

A span is stored in the block where it ends, so a parent is never in an earlier block than its children. Blocks are
read last to first, and each hands the one before it the spans that were open when it began.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, distinct, run_starts, scramble, take, unique
from ...core.columns import length, sort_order, sort_table
from ...core.errors import TraceError
from ...core.hash_ids import HashIds
from ...core.model import Array, Kind
from ...core.progress import checkpoint
from ...index.reading.store import BlockEvents, Index
from ..scope.selection import Scope, restrict, time_inside
from ..tables.grouping import Grouping, grouping_by
from ..timeline.busy import busy_of
from .frame_list import FrameList
from .functions import Functions, functions_of_labels
from .paths import Paths, add_up, merge_paths
from .transforms import keep_functions

MAX_PATHS = 2_000_000

_DEPTH_BITS = 17
_FILTERED_OUT = 0
_NAMES_AT_ONCE = 1 << 14
_NODE = np.dtype([("parent", np.int32), ("label", np.uint32)])


class SpanPaths(NamedTuple):
    functions: Functions
    paths: Paths
    own_ns: Array
    calls: Array
    waiting_ns: Array | None
    """`own_ns` less busy time, if it was asked for. It can be below 0, since CPU time has a clock of its own."""


def span_paths(index: Index, scope: Scope, by: str = "name", with_waiting: bool = False) -> SpanPaths:
    """A span that the filter leaves out gives its place to its children, and its self time to its parent."""
    grouping, tree = grouping_by(index, by), _GrowingTree(index, with_waiting)
    scope = grouping.counted(scope)
    blocks = index.find_blocks([Kind.SPAN], scope.start_ns, scope.end_ns)
    tracks_recur = index.header.sealed_blocks > 0  # as they do in a trace that is being followed
    still_open: Columns = {}
    for done, block in enumerate(reversed(blocks)):
        checkpoint(done / len(blocks))
        if not len(spans := _with_ancestors(BlockEvents(index, block), scope)):
            continue
        matching = restrict(spans, replace(scope, tracks=None))
        if not (len(matching) or tracks_recur or (still_open and still_open["counts"].any())):
            # Nothing here counts, but the spans that were open at the start may be parents of some that do.
            first = spans.where(spans["track"] == spans["track"][0])
            spans = first.where(first["start"] <= first["end"].min())
        label = np.full(len(spans), _FILTERED_OUT)
        if len(matching):
            rows = slice(None) if matching is spans else np.searchsorted(spans["id"], matching["id"])
            label[rows] = grouping.of(matching) + 1
        own = {name: spans[name] for name in ("track", "lane", "depth", "start")}
        own |= {"hash": scramble(label << _DEPTH_BITS | own["depth"]).view(np.int64), "counts": label}
        table = concatenate([own, still_open]) if still_open else own
        hashes, parent_hashes = _path_hashes(table, len(spans))
        nodes = tree.add(hashes[: len(spans)], parent_hashes[: len(spans)], label)
        own_ns = np.maximum(time_inside(spans, scope)[1], 0)
        tree.count(nodes, own_ns, 1, *([_waiting(spans, own_ns)] if with_waiting else []))
        still_open = _first_in_rows(table | {"hash": hashes}, len(spans), tracks_recur)
    return tree.finish(grouping)


def _waiting(spans: BlockEvents, own_ns: Array) -> Array:
    """`own_ns` is the self time that lies in the range. Where that is not all of it, the work is spread evenly."""
    whole = spans["self"]
    waiting: Array = whole - busy_of(spans.index).own_work(spans)
    if (is_cut := own_ns < whole).any():
        waiting[is_cut] = np.rint(waiting[is_cut] / whole[is_cut] * own_ns[is_cut])
    return waiting


def _with_ancestors(spans: BlockEvents, scope: Scope) -> BlockEvents:
    """Those in the range and on the tracks. One of no length at the range's end brings the parents that start there."""
    if scope.end_ns is None:
        return restrict(spans, replace(scope, where="", once=False))
    spans = restrict(spans, replace(scope, end_ns=scope.end_ns + 1, where="", once=False))
    return spans.where(spans["start"] <= scope.end_ns)


def _first_in_rows(spans: Columns, own: int, every_track: bool) -> Columns:
    """Only these can have begun before the block. The first `own` spans are the block's, in row order."""
    rows = run_starts(*(spans[name][:own] for name in ("track", "lane", "depth")))
    spans = sort_table(take(spans, np.append(rows, np.arange(own, length(spans)))), "track", "lane", "depth", "start")
    rows = run_starts(spans["track"], spans["lane"], spans["depth"])
    return take(spans, rows if every_track else rows[spans["track"][rows] == spans["track"][0]])


def _path_hashes(spans: Columns, own: int) -> tuple[Array, Array]:
    """Each span's hash plus those of its ancestors, and that sum for its parent. After `own` spans, it is known.

    In time order a first child follows its parent, and in order of depth its siblings follow it.
    """
    count = length(spans)
    by_time = np.arange(count)[sort_order(spans["track"], spans["lane"], spans["start"], spans["depth"])]
    depth = spans["depth"].take(by_time)
    by_depth = np.arange(count)[sort_order(depth)]
    places = np.empty(count, np.int64)
    places[by_depth] = np.arange(count)
    firsts = np.flatnonzero(depth[1:] == depth[:-1] + 1) + 1
    parents = np.zeros(count, np.int64)
    parents[places.take(firsts)] = places.take(firsts - 1)
    np.maximum.accumulate(parents, out=parents)
    order, depth = by_time.take(by_depth), depth.take(by_depth)
    parents[(order >= own) | (depth == 0)] = count
    sums = np.append(spans["hash"].take(order), 0)
    for start, stop in pairwise([*run_starts(depth).tolist(), count]):
        sums[start:stop] += sums.take(parents[start:stop])
    hashes = np.empty(count, np.int64)
    hashes[order] = sums[:-1]
    return hashes, hashes - spans["hash"]


class _GrowingTree:
    """Distinct paths of labels, with their sums. Node 0 is the root."""

    def __init__(self, index: Index, with_waiting: bool) -> None:
        self._folder = index.path.parent
        self._ids = HashIds(self._folder)
        self._ids.assign(np.zeros(1, np.int64))
        self._records = [np.zeros(1, _NODE)]
        self._sums = np.zeros((3 if with_waiting else 2, 1), np.int64)
        """Self time, calls, and perhaps waiting."""

    def add(self, hashes: Array, parent_hashes: Array, label: Array) -> Array:
        """Each span's node."""
        firsts, places = distinct(hashes)
        ids, new = self._ids.assign(hashes[firsts])
        if self._ids.count > MAX_PATHS:
            raise TraceError(
                f"these spans have over {MAX_PATHS:,} different call paths; narrow the range or the tracks"
            )
        rows, records = firsts[new], np.empty(len(new), _NODE)
        records["parent"], records["label"] = self._ids.find(parent_hashes[rows]), label[rows]
        self._records.append(records)
        if self._ids.count > self._sums.shape[1]:
            self._sums = np.pad(self._sums, ((0, 0), (0, self._ids.count * 5 // 4 - self._sums.shape[1])))
        return ids.take(places)

    def count(self, nodes: Array, *amounts: Array | int) -> None:
        for sums, amount in zip(self._sums, amounts, strict=True):
            np.add.at(sums, nodes, amount)

    def finish(self, grouping: Grouping) -> SpanPaths:
        records = np.concatenate(self._records)
        del self._records, self._ids
        labels = unique(records["label"][records["label"] != _FILTERED_OUT])
        parts = np.split(labels, range(_NAMES_AT_ONCE, len(labels), _NAMES_AT_ONCE))
        names = (name or "(none)" for part in parts for name in grouping.names(part.astype(np.int64) - 1))
        functions, of_label = functions_of_labels(names)
        function = np.insert(of_label, 0, 0)[np.searchsorted(labels, records["label"], "right")]
        del labels, parts, of_label
        nodes = np.arange(len(records), dtype=np.int32)
        paths, path = merge_paths(records["parent"], nodes, nodes.clip(max=1), FrameList(function, self._folder))
        if not function[1:].all():
            paths, moved = keep_functions(paths, np.ones(len(functions), bool))
            path = moved[path]
        self._sums[1, : len(records)] *= function > 0
        own_ns, calls, *waiting = (add_up(path, sums[: len(records)], len(paths)) for sums in self._sums)
        return SpanPaths(functions, paths, own_ns, calls, waiting[0] if waiting else None)
