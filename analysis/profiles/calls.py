"""Every call of some paths, depth first, in batches of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges
from ...core.columns import sort_order
from ...core.model import Array
from .paths import Paths


class Calls(NamedTuple):
    """A tree with a row for each call. Before `first` come the root, and callers from earlier batches."""

    first: int
    node: Array
    function: Array
    caller: Array
    """A row."""
    depth: Array
    is_recursive: Array
    """Whether its function is also one of its callers."""


def calls_in_batches(paths: Paths, chosen: Array) -> Iterator[Calls]:
    """`chosen` is a mask of nodes that has the parent of each."""
    lasts, stops = paths.preorder
    for nodes, labels, _ in paths.batches(paths.depth_first(chosen)):
        above = [paths.parent.item(nodes[0])]
        while above[-1]:
            above.append(paths.parent.item(above[-1]))
        nodes = np.concatenate([above[::-1], nodes])
        function = np.concatenate([[0], paths.labels(nodes[: len(above)]), labels])
        lengths = np.maximum(paths.length[nodes], 1)
        ends = np.cumsum(lengths) - 1
        caller = np.arange(-1, len(function) - 1)
        caller[ends - lengths + 1] = ends.take(lasts[nodes].searchsorted(lasts[paths.parent[nodes]]))
        last_below = ends.take(lasts[nodes].searchsorted(stops[nodes], "right") - 1).repeat(lengths)
        depth = ranges(paths.depth[nodes] - lengths + 1, lengths)
        first = len(function) - len(labels)
        yield Calls(first, nodes.repeat(lengths), function, caller, depth, _is_recursive(function, last_below))


def _is_recursive(function: Array, last_below: Array) -> Array:
    rows = np.arange(len(function))[sort_order(function)]
    base = function.take(rows) << 32
    covered = np.maximum.accumulate(base | last_below.take(rows))
    mask = np.zeros(len(rows), bool)
    mask[rows[1:]] = (base | rows)[1:] <= covered[:-1]
    return mask
