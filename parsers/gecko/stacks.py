"""A stack table is a prefix tree already: the rows that samples use get stack ids."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, distinct, take, unique
from ...core.model import Array
from ..contract import Sink, Stash
from ..json.values import indexes
from .locations import frame_ids
from .outline import Entry

_TREE_ROWS = 1 << 17
_MAX_PARTS = 4
"""Each part loads the whole tree."""
_MAX_ROWS = (1 << 31) - 1
_LEVELS_BETWEEN_MERGES = 8
_ROOT, _DAMAGED = -1, -2


class Tree(NamedTuple):
    size: int
    rows: Stash
    """Each row's frame and parent."""

    def parts(self) -> list[range]:
        """Rows that can be given their ids apart."""
        count = min(-(-self.size // _TREE_ROWS), _MAX_PARTS)
        return [range(self.size * part // count, self.size * (part + 1) // count) for part in range(count)]


def read_tree(entry: Entry, out: Sink) -> Tree:
    table = entry.table("stackTable")
    relative = "prefixOffset" in table
    key = "prefixOffset" if relative else "prefix"
    frames, parents, size = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)], 0
    for rows in table.unbroken("frame", key):
        prefixes = rows.numbers(key)
        is_root = prefixes == 0 if relative else np.isnan(prefixes) | (prefixes == -1)
        prefixes = indexes(np.arange(size, size + rows.size) - prefixes if relative else prefixes, _MAX_ROWS)
        prefixes[prefixes < 0], prefixes[is_root] = _DAMAGED, _ROOT
        frames.append(indexes(rows.numbers("frame"), _MAX_ROWS).astype(np.int32))
        parents.append(prefixes.astype(np.int32))
        size += rows.size
    return Tree(size, out.stash({"frame": np.concatenate(frames), "parent": np.concatenate(parents)}))


def stack_ids(tree: Tree, frames: Columns, has_return_addresses: bool, used: Array, out: Sink) -> tuple[Array, Array]:
    """The stack of each of the `used` rows, which ascend, and whether it is idle.

    The stack is 0 where the row or one of its callers is damaged.
    """
    frame_rows, parents = tree.rows.load().values()
    is_sound = frames["is_sound"]
    frame_rows[frame_rows >= len(is_sound)] = -1
    damaged = np.flatnonzero(~is_sound[frame_rows] | (parents == _DAMAGED) | (parents >= tree.size))
    parents[damaged] = damaged  # no stack passes through a loop

    ids = np.zeros(len(used), np.int64)
    cuts = np.searchsorted(used, [*range(0, tree.size, _TREE_ROWS), tree.size]).tolist()
    places = np.full(tree.size + 1, _ROOT, np.int32)
    for first, stop in pairwise(cuts):
        if first < stop:
            inner = _callers_of(used[first:stop], parents)
            places[inner] = np.arange(len(inner))
            rows = np.concatenate([inner, used[first:stop]])
            keys = frame_rows[rows].astype(np.int64) * 2
            keys[: len(inner)] += has_return_addresses
            firsts, key_places = distinct(keys)
            keys = keys[firsts]
            nodes = frame_ids(take(frames, keys >> 1), keys & 1 == 1, out)[key_places]
            ids[first:stop] = out.stack_tree(nodes, places[parents[rows]].astype(np.int64))[len(inner) :]
    return ids, _are_idle(frames["idle"], frame_rows, parents, used)


def _are_idle(idleness: Array, frame_rows: Array, parents: Array, used: Array) -> Array:
    """A stack has the category of the innermost of its frames that has one."""
    if idleness.max() <= 0:
        return np.zeros(len(used), bool)
    own = np.append(idleness[frame_rows], np.int8(0))  # the last stands above every root
    # No frame from a row up to its `source` has a category. Each round doubles that distance, so a loop ends too.
    source = np.where(own < 0, np.append(parents, np.int32(_ROOT)), np.arange(len(own), dtype=np.int32))
    rows = np.flatnonzero(own < 0)
    for _ in range(len(own).bit_length()):
        rows = rows[own[source[rows]] < 0]
        source[rows] = source[source[rows]]
    found: Array = own[source[used]] > 0
    return found


def _callers_of(leaves: Array, parents: Array) -> Array:
    unseen = np.ones(len(parents) + 1, bool)
    unseen[_ROOT] = False
    level = leaves
    while len(level):
        for _ in range(_LEVELS_BETWEEN_MERGES):
            level = parents.take(level)
            level = level[unseen.take(level)]
            unseen[level] = False
        level = unique(level)
    return np.flatnonzero(~unseen[:-1])
