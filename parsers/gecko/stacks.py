"""A stack table is a prefix tree already: the rows that samples use get stack ids.

Writers add a new stack's rows one after another, so most rows have the one before as their parent. Such a *chain* is
followed in one step, and is cut into nodes only where a stack leaves it.

    row      0  1  2  3  4  5      with samples at 3 and 5, the callers are the nodes 0-1, 2 and 4;
    parent   -  0  1  2  1  4      each sample's own row is a node too, since its address is no return address
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import concatenate, ranges, unique, where
from ...core.model import Array
from ..contract import CHAINED, Sink, Work
from .frames import Describe, FrameTable
from .locations import Names, frame_ids
from .lookups import NULL, Job, Lookup, OpenLookup, Pages
from .outline import Entry

_TREE_ROWS = 1 << 18
_ROOT = -1


class StackTable:
    def __init__(self, entry: Entry) -> None:
        table = entry.table("stackTable")
        self.size, self.frames = table.size, FrameTable(entry)
        self._rows = Lookup(table, "frame", "prefixOffset" if "prefixOffset" in table else "prefix")

    def jobs(self, work: Work) -> list[Job]:
        return self._rows.jobs(work) + self.frames.jobs(work)

    def open(self) -> "_Tree":
        rows, (frame_count, describe) = self._rows.open(), self.frames.open()
        heads, parents = [], []
        for first in range(0, rows.size, _TREE_ROWS):
            own = np.arange(first, min(first + _TREE_ROWS, rows.size))
            [given] = rows.take(own, key := rows.names[1]).values()
            above = own - given if key == "prefixOffset" else given
            starts = np.flatnonzero((above != own - 1) | (own == 0))
            given, above = given.take(starts), above.take(starts)
            is_root = given == 0 if key == "prefixOffset" else (given == NULL) | (given == -1)
            heads.append(starts + first)
            parents.append(np.where(is_root, _ROOT, np.where((above >= 0) & (above < rows.size), above, rows.size)))
        return _Tree(
            rows, frame_count, describe, np.concatenate([*heads, [rows.size]]), np.concatenate([*parents, [_ROOT]])
        )


class _Tree(NamedTuple):
    """A stack table. One more row, whose frame is null, stands for any that is missing."""

    rows: OpenLookup
    frame_count: int
    describe: Describe
    heads: Array
    """The first row of each chain."""
    parents: Array
    """Of those."""


class Forest:
    """Stack tables end to end, so that many small ones cost as one."""

    def __init__(self, tables: Sequence[StackTable]) -> None:
        trees = [table.open() for table in tables]
        self.rows = Pages([tree.rows.size + 1 for tree in trees], lambda number: number)
        self._frames = Pages([tree.frame_count for tree in trees], lambda number: number)
        self._lookups, self._describers = [tree.rows for tree in trees], [tree.describe for tree in trees]
        placed = list(zip(trees, self.rows.firsts.tolist(), strict=False))
        self._heads = np.concatenate([tree.heads + first for tree, first in placed])
        self._parents = np.concatenate(
            [np.where(tree.parents < 0, _ROOT, tree.parents + first) for tree, first in placed]
        )
        # By twice a frame's row, plus 1 for a caller. An id is 0 until it is known, and -1 for a damaged frame.
        self._ids = np.zeros(2 * self._frames.size, np.int32)
        self._idle = np.zeros(len(self._ids), np.int8)

    def stack_ids(self, used: Array, out: Sink) -> tuple[Array, Array]:
        """The stack of each of the `used` rows, which ascend, and whether it is idle.

        The stack is 0 where the row or one of its callers is damaged.
        """
        ids, idle = np.zeros(len(used), np.uint32), np.zeros(len(used), bool)
        for first, stop in pairwise(used.searchsorted(range(0, self.rows.size + _TREE_ROWS, _TREE_ROWS)).tolist()):
            if first < stop:
                ids[first:stop], idle[first:stop] = self._stack_ids(used[first:stop], out)
        return ids, idle

    def _stack_ids(self, leaves: Array, out: Sink) -> tuple[Array, Array]:
        ends = self._ends_of_callers(leaves)
        starts = np.concatenate([np.maximum(self._heads.take(self._chains(ends)), np.append(0, ends + 1)[:-1]), leaves])
        lengths = np.concatenate([ends, leaves]) + 1 - starts
        above = self._parents_of(starts)
        parents = np.where(above < 0, _ROOT, ends.searchsorted(above))

        callers = ranges(starts[: len(ends)], lengths[: len(ends)])
        keys = np.concatenate([2 * self._frames_of(callers) + 1, 2 * self._frames_of(leaves)])
        frames, stops = self._frame_ids(keys, out), np.cumsum(lengths)
        damaged = stops.searchsorted(np.flatnonzero(frames < 0), "right")
        parents[damaged] = damaged  # no stack passes through a loop
        links = np.full(len(frames), CHAINED, np.int32)
        links[stops - lengths] = np.append(stops - 1, _ROOT)[parents]
        return out.stack_tree(frames, links)[-len(leaves) :], _are_idle(
            self._idle.take(keys), stops - lengths, parents
        )[len(ends) :]

    def _chains(self, rows: Array) -> Array:
        chains: Array = self._heads.searchsorted(rows, "right") - 1
        return chains

    def _parents_of(self, rows: Array) -> Array:
        chains = self._chains(rows)
        return np.where(self._heads.take(chains) == rows, self._parents.take(chains), rows - 1)

    def _frames_of(self, rows: Array) -> Array:
        found = np.empty(len(rows), np.int64)
        for tree, places, own in self.rows.split(rows):
            first, stop = self._frames.firsts[tree : tree + 2].tolist()
            frames = self._lookups[tree].take(own, "frame")["frame"]
            found[places] = np.minimum(frames.view(np.uint32), stop - first - 1) + first  # the last one is blank
        return found

    def _ends_of_callers(self, leaves: Array) -> Array:
        """The rows at which the stacks of these leaves leave a chain, ascending."""
        unseen = np.ones(len(self._heads), bool)
        ends, level = [], self._parents_of(leaves)
        while len(level):
            ends.append(level := unique(level[level >= 0]))
            chains = self._chains(level)
            chains = chains[unseen.take(chains)]
            unseen[chains] = False
            level = self._parents.take(chains)
        return unique(*ends)

    def _frame_ids(self, keys: Array, out: Sink) -> Array:
        is_new = np.zeros(len(self._ids), bool)
        is_new[keys] = True
        new = np.flatnonzero(is_new)
        if len(new := new[self._ids.take(new) == 0]):
            names, owners = Names(), self._frames.split(new >> 1)
            frames = concatenate([self._describers[tree](rows, names, out) for tree, _, rows in owners])
            self._ids[new], self._idle[new] = -1, frames["idle"]
            frames = where(frames | {"key": new}, frames["is_sound"])
            self._ids[frames["key"]] = frame_ids(frames, frames["is_return"] & (frames["key"] & 1 == 1), names, out)
        return self._ids.take(keys)


def _are_idle(idleness: Array, firsts: Array, parents: Array) -> Array:
    """For each node. A stack has the category of the innermost of its frames that has one."""
    if idleness.max() <= 0:
        return np.zeros(len(parents), bool)
    known = np.append(-1, np.flatnonzero(idleness >= 0))
    lasts = known.take(known.searchsorted(np.append(firsts[1:], len(idleness))) - 1)
    own = np.append(np.where(lasts >= firsts, idleness.take(lasts), -1), 0)  # the last stands above every root
    # No frame from a node up to its `source` has a category. Each round doubles that distance, so a loop ends too.
    source = np.where(own < 0, np.append(parents, _ROOT), np.arange(len(own)))
    nodes = np.flatnonzero(own < 0)
    for _ in range(len(own).bit_length()):
        if not len(nodes := nodes[own[source[nodes]] < 0]):
            break
        source[nodes] = source[source[nodes]]
    found: Array = own[source[:-1]] > 0
    return found
