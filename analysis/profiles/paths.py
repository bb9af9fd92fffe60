"""Call paths: stacks of functions in which no two children of a node start with the same function. No weights.

Nodes are numbered by level, then parent, then function. So a level is a slice, so are a node's children, and any
pass over the tree is a few numpy calls for each level. A *call* is one frame of a node, known by its *step* from 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import ranges, run_lengths, run_starts
from ...core.columns import sort_order
from ...core.model import Array
from ...core.progress import checkpoint
from .frame_list import FrameList
from .stacks import Stacks

_MERGED_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Paths(Stacks):
    levels: list[slice]
    """The root's children, then theirs, and so on."""

    @cached_property
    def function(self) -> Array:
        """Each node's innermost."""
        return self.innermost(np.arange(len(self), dtype=np.int32))

    @cached_property
    def deepest(self) -> int:
        return int(self.depth.max())

    def in_stored_order(self) -> Array:
        """All nodes but the root, in the order in which their frames are quickest to read."""
        return np.add(self.start[1:].argsort(), 1, dtype=np.int32, casting="unsafe")

    @cached_property
    def first_child(self) -> Array:
        """The children of node `n` run from `first_child[n]` up to `first_child[n + 1]`."""
        return _first_children(self.parent[1:], len(self), first=1)

    def functions_to(self, node: int) -> list[int]:
        """From the outermost in."""
        functions: list[int] = self.unwind(np.array([node]))[0].tolist()
        return functions

    def calls_of(self, functions: Array) -> tuple[Array, Array]:
        """For each node, how many calls of the functions in a mask it has; and if any, the step of the first."""
        counts, steps = np.zeros((2, len(self)), np.int32)
        for nodes, labels, firsts in self.batches(self.in_stored_order()):
            calls = np.flatnonzero(functions.take(labels))
            before = calls.searchsorted(firsts)
            counts[nodes], steps[nodes] = run_lengths(before, len(calls)), np.append(calls, 0)[before] - firsts
        return counts, steps

    def with_descendants(self, values: Array) -> Array:
        """Each node's value plus those of all nodes below it."""
        sums = values.copy()
        for level in reversed(self.levels):
            np.add.at(sums[: level.start], self.parent[level], sums[level])
        return sums

    def with_ancestors(self, values: Array) -> Array:
        """Each node's value plus those of all nodes above it; for a mask, whether any of them is set."""
        sums = values.copy()
        for level in self.levels:
            sums[level] += sums.take(self.parent[level])
        return sums

    @cached_property
    def preorder(self) -> tuple[Array, Array]:
        """Calls are numbered depth first, from 1. For each node, the number of its last, and of the last below it."""
        length = self.length.view(np.uint32)
        sizes = self.with_descendants(length)
        before = np.cumsum(sizes, dtype=np.uint32) - sizes  # it may wrap round, but differences come out right
        before -= before[self.first_child[self.parent].clip(max=len(self) - 1)]
        before[0] = 0
        lasts = self.with_ancestors(before + length)
        return lasts, lasts - length + sizes

    def depth_first(self, chosen: Array) -> Array:
        """The nodes in a mask, less the root."""
        nodes = np.arange(1, len(self), dtype=np.int32)[chosen[1:]]
        return nodes[self.preorder[0][nodes].argsort()]


def _first_children(parents: Array, count: int, first: int) -> Array:
    """Where the children of each of `count` nodes start, and the last stop, once they are in order of parent."""
    bounds = np.zeros(count + 1, np.int32)
    np.add.at(bounds[1:], parents, np.int32(1))
    bounds[0] = first
    return np.cumsum(bounds, dtype=np.int32, out=bounds)


def add_up(path: Array, values: Array, count: int) -> Array:
    sums = np.zeros(count, values.dtype)
    np.add.at(sums, path, values)
    return sums


def merge_paths(parent: Array, start: Array, length: Array, frames: FrameList) -> tuple[Paths, Array]:
    """Join the nodes of a tree as far as they have the same functions from the root down. Returns each one's path too.

    The root is node 0. Any other node of length 0 is no part of the tree, and gets the root's path.
    """
    merging = _Merging(parent, start, length, frames)
    levels: list[slice] = []
    while merging.waiting.shape[1]:
        checkpoint(None)
        first = merging.count
        merging.add_level()
        levels.append(slice(first, merging.count))
    path, columns = merging.path, merging.columns
    del merging
    parent, start, length = (np.concatenate(columns.pop(0)) for _ in range(3))
    depth = length.copy()
    for level in levels:
        depth[level] += depth.take(parent[level])
    return Paths(parent, start, length, depth, frames, levels), path


class _Merging:
    """Old nodes *wait* as three rows: the node, how many of its frames are merged, and the path that those led to."""

    def __init__(self, parent: Array, start: Array, length: Array, frames: FrameList) -> None:
        self._start, self._length, self._frames = start, length, frames
        nodes = np.flatnonzero(length).astype(np.int32)
        parent = parent[nodes]
        self._by_parent = nodes[sort_order(parent)]
        self._first_child = _first_children(parent, len(length), first=0)
        self.path, self.count = np.zeros(len(length), np.int32), 1
        self.columns: list[list[Array]] = [[np.zeros(1, np.int32)], [np.ones(1, np.uint32)], [np.zeros(1, np.int32)]]
        """The parents, starts and lengths of the paths, in parts."""
        self.waiting = self._children(np.zeros(1, np.int32), np.zeros(1, np.int32))

    def _children(self, nodes: Array, paths: Array) -> Array:
        firsts = self._first_child.take(nodes)
        counts = self._first_child.take(nodes + 1) - firsts
        waiting = np.zeros((3, counts.sum()), np.int32)
        waiting[0], waiting[2] = self._by_parent.take(ranges(firsts, counts)), paths.repeat(counts)
        return waiting

    def add_level(self) -> None:
        firsts, rest, first = self._group(), [], 0
        while first < len(firsts) - 1:
            stop = max(firsts.searchsorted(firsts[first] + _MERGED_AT_ONCE, "right") - 1, first + 1)
            rest += self._add_paths(self.waiting[:, firsts[first] : firsts[stop]], firsts[first:stop] - firsts[first])
            first = stop
        del self.waiting
        self.waiting = np.concatenate(rest, axis=1)

    def _group(self) -> Array:
        """Sorts what waits by its path and its next function. Returns the bounds of the groups."""
        nodes, done, above = self.waiting
        function = self._frames.take(self._positions(nodes, done))
        order = sort_order(above, function)
        for row in (nodes, done, above, function):
            row[:] = row[order]
        return np.append(run_starts(above, function), len(function)).astype(np.int32)

    def _positions(self, nodes: Array, done: Array) -> Array:
        return np.add(self._start[nodes], done, dtype=np.uint32, casting="unsafe")

    def _add_paths(self, waiting: Array, firsts: Array) -> list[Array]:
        """One for each group of nodes that go on with the same function."""
        nodes, done, above = waiting
        sizes, positions, left = (
            run_lengths(firsts, len(nodes)),
            self._positions(nodes, done),
            self._length[nodes] - done,
        )
        shared = self._shared_lengths(positions, np.minimum.reduceat(left, firsts), firsts, sizes)
        for parts, values in zip(self.columns, (above[firsts], positions[firsts], shared), strict=True):
            parts.append(values.astype(parts[0].dtype))
        above[:] = np.arange(self.count, self.count + len(firsts)).repeat(sizes)
        self.count += len(firsts)
        done += (shared := shared.repeat(sizes))
        nodes, paths = nodes[shared == left], above[shared == left]
        self.path[nodes] = paths
        return [waiting[:, shared < left], self._children(nodes, paths)]

    def _shared_lengths(self, positions: Array, limits: Array, firsts: Array, sizes: Array) -> Array:
        """For how many frames, up to its limit, each group stays together."""
        shared, step = limits.copy(), 1
        groups = np.flatnonzero(sizes > 1)
        while len(groups := groups[shared[groups] > step]):
            counts = sizes[groups]
            function = self._frames.take(positions.take(ranges(firsts[groups], counts)) + step)
            starts = np.cumsum(counts) - counts
            shared[groups[np.minimum.reduceat(function, starts) < np.maximum.reduceat(function, starts)]] = step
            step += 1
        return shared
