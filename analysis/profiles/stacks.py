"""Stacks as a prefix tree whose nodes each hold a run of frames.

    node     0   1          2        3       main;eval;add;carry   is node 2
    frames       main eval  add carry  log     main;eval;log         is node 3
    parent   0   0          1        1

Only the ends of nodes have samples, so memory follows the number of stacks and not their depth. Frames are read a
batch at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges
from ...core.columns import sort_order
from ...core.model import Array
from ...core.progress import checkpoint
from ...index.reading.store import Index
from .frame_list import FrameList, is_short

BATCH_FRAMES = 1 << 17

_NEIGHBOURS = 1 << 16
_MIN_BATCH_STACKS = 32


class Batch(NamedTuple):
    nodes: Array
    labels: Array
    """Of their frames, end to end."""
    firsts: Array
    """Where each node's frames start among those."""


@dataclass(frozen=True, eq=False)
class Stacks:
    """Columns as in `stack_files.STACK`."""

    parent: Array
    start: Array
    length: Array
    depth: Array
    frames: FrameList

    def __len__(self) -> int:
        return len(self.parent)

    def innermost(self, nodes: Array) -> Array:
        """The label of each node's last frame."""
        parts = np.split(nodes, range(_NEIGHBOURS, len(nodes), _NEIGHBOURS))
        lasts = (self.start[part] + (self.length[part] - 1).astype(np.int64) for part in parts)
        return np.concatenate(list(map(self.frames.take, lasts)))

    def labels(self, nodes: Array) -> Array:
        """Of the nodes' own frames, end to end."""
        start, length = self.start[nodes].astype(np.int64), self.length[nodes]
        return self.frames.take(start if (length == 1).all() else ranges(start, length))

    def batches(self, nodes: Array) -> Iterator[Batch]:
        """In the order given. The root is not among them."""
        stops, done = np.cumsum(self.length[nodes], dtype=np.uint32), 0
        while done < len(nodes):
            checkpoint(done / len(nodes))
            limit = np.uint32(min(int(stops[done]) + BATCH_FRAMES, int(stops[-1])))
            part = nodes[done : stops.searchsorted(limit, "right")]
            lengths = self.length[part]
            yield Batch(part, self.labels(part), np.cumsum(lengths) - lengths)
            done += len(part)

    def unwind(self, ends: Array) -> Array:
        """A row for each stack: its labels from the outermost in, and then zeros."""
        steps = [ends]
        while (above := self.parent[steps[-1]]).any():
            steps.append(above.astype(np.intp))
        nodes, depths = np.stack(steps[::-1], 1).ravel(), self.depth[ends]
        labels, width = self.labels(nodes if nodes.all() else nodes[nodes > 0]), depths.max(initial=0)
        if len(labels) == len(ends) * width:
            return labels.reshape(len(ends), width)
        rows = np.zeros((len(ends), width), labels.dtype)
        rows[np.arange(width) < depths[:, None]] = labels
        return rows

    def unwind_in_batches(self, ends: Array) -> Iterator[tuple[Array, Array]]:
        """Yields places in `ends`, and `unwind` of those. Neighbours of about one depth go together."""
        for first in range(0, len(ends), _NEIGHBOURS):
            depths = self.depth[ends[first : first + _NEIGHBOURS]]
            order, done = np.arange(len(depths))[sort_order(-depths)], 0
            while done < len(order) and (depth := int(depths[order[done]])):
                checkpoint((first + done) / len(ends))
                batch = order[done : done + max(BATCH_FRAMES // depth, _MIN_BATCH_STACKS)] + first
                yield batch, self.unwind(ends[batch])
                done += len(batch)


def indexed_stacks(index: Index, labels: Array | None = None) -> Stacks:
    """A frame's label is its id, or what `labels` has for that."""
    nodes, ids = index.stacks, index.stack_frames
    frames = FrameList(
        ids, index.path.parent, None if is_short(nodes.nbytes + ids.nbytes) else index.release_pages, labels
    )
    return Stacks(nodes["parent"], nodes["start"], nodes["length"], nodes["depth"], frames)
