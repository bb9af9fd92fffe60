"""A stack table is a prefix tree already: the rows that samples use get stack ids.

Writers add a new stack's rows one after another, so most rows have the one before as their parent. Such a *chain* is
followed in one step, and is cut into nodes only where a stack leaves it.

    row      0  1  2  3  4  5      with samples at 3 and 5, the callers are the nodes 0-1, 2 and 4;
    parent   -  0  1  2  1  4      each sample's own row is a node too, since its address is no return address
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...core.arrays import Columns, concatenate, ranges, unique, where
from ...core.model import Array
from ..contract import CHAINED, Sink, Work
from .frames import FrameTable
from .locations import Names, frame_ids
from .lookups import NULL, Job, Lookup
from .outline import Entry

_TREE_ROWS = 1 << 18
_ROOT, _DAMAGED = -1, -2


class StackTable:
    def __init__(self, entry: Entry) -> None:
        table = entry.table("stackTable")
        self.size, self.frames = table.size, FrameTable(entry)
        self._rows = Lookup(table, "frame", "prefixOffset" if "prefixOffset" in table else "prefix")

    def jobs(self, work: Work) -> list[Job]:
        return self._rows.jobs(work) + self.frames.jobs(work)

    def load(self) -> tuple[Array, Array]:
        """Each row's frame and parent. One more row, whose frame is null, stands for any that is missing."""
        columns = self._rows.load()
        if (parents := columns.get("prefix")) is None:
            offsets = columns["prefixOffset"]
            parents = np.arange(len(offsets), dtype=np.int32) - offsets  # an overflow comes out negative
            parents[parents < 0], parents[offsets == 0] = _DAMAGED, _ROOT
        odd = np.flatnonzero(parents.view(np.uint32) >= len(parents))
        parents[odd] = np.where((parents[odd] == NULL) | (parents[odd] == _ROOT), _ROOT, len(parents) - 1)
        return columns["frame"], parents


class Forest:
    """Stack tables end to end, so that many small ones cost as one. `firsts` are the rows at which they start."""

    def __init__(self, tables: Sequence[StackTable]) -> None:
        counts, self._describers = zip(*(table.frames.load() for table in tables), strict=True)
        self._first_frames = np.cumsum([0, *counts])
        trees: list[Columns] = []
        self.firsts = [0]
        for table, count, first_frame in zip(tables, counts, self._first_frames.tolist(), strict=False):
            frames, parents = table.load()
            np.minimum(frames.view(np.uint32), count - 1, out=frames.view(np.uint32))
            if trees:
                frames, parents = frames + first_frame, np.where(parents < 0, parents, parents + self.firsts[-1])
            trees.append({"frame": frames, "parent": parents})
            self.firsts.append(self.firsts[-1] + len(frames))
        self._frames, self._parents = (concatenate(trees) if len(trees) > 1 else trees[0]).values()
        follows = self._parents == np.arange(-1, len(self._parents) - 1, dtype=np.int32)
        follows[0] = False
        self._heads = np.flatnonzero(~follows)
        """The first row of each chain."""
        # By twice a frame's row, plus 1 for a caller. An id is 0 until it is known, and -1 for a damaged frame.
        self._ids = np.zeros(2 * self._first_frames[-1], np.int32)
        self._idle = np.zeros(len(self._ids), np.int8)

    def stack_ids(self, used: Array, out: Sink) -> tuple[Array, Array]:
        """The stack of each of the `used` rows, which ascend, and whether it is idle.

        The stack is 0 where the row or one of its callers is damaged.
        """
        ids, idle = np.zeros(len(used), np.uint32), np.zeros(len(used), bool)
        for first, stop in pairwise(used.searchsorted(range(0, self.firsts[-1] + _TREE_ROWS, _TREE_ROWS)).tolist()):
            if first < stop:
                ids[first:stop], idle[first:stop] = self._stack_ids(used[first:stop], out)
        return ids, idle

    def _stack_ids(self, leaves: Array, out: Sink) -> tuple[Array, Array]:
        ends = self._ends_of_callers(leaves)
        starts = np.concatenate([np.maximum(self._heads.take(self._chains(ends)), np.append(0, ends + 1)[:-1]), leaves])
        lengths = np.concatenate([ends, leaves]) + 1 - starts
        above = self._parents.take(starts)
        parents = np.where(above < 0, _ROOT, ends.searchsorted(above))

        keys = self._frames.take(ranges(starts, lengths)).astype(np.int64) * 2
        keys[: len(keys) - len(leaves)] += 1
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

    def _ends_of_callers(self, leaves: Array) -> Array:
        """The rows at which the stacks of these leaves leave a chain, ascending."""
        unseen = np.ones(len(self._heads), bool)
        ends, starts = [], leaves
        while len(starts):
            level = unique(self._parents.take(starts)).astype(np.int64)
            ends.append(level := level[level >= 0])
            chains = self._chains(level)
            chains = chains[unseen.take(chains)]
            unseen[chains] = False
            starts = self._heads.take(chains)
        return unique(*ends)

    def _frame_ids(self, keys: Array, out: Sink) -> Array:
        is_new = np.zeros(len(self._ids), bool)
        is_new[keys] = True
        new = np.flatnonzero(is_new)
        if len(new := new[self._ids.take(new) == 0]):
            parts = np.split(new >> 1, new.searchsorted(2 * self._first_frames[1:-1]))
            owners = zip(self._describers, parts, self._first_frames, strict=False)
            names = Names()
            frames = concatenate([describe(rows - first, names, out) for describe, rows, first in owners if len(rows)])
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
