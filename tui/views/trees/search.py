"""Finding a function among the calls of a tree."""

from typing import NamedTuple

import numpy as np

from ....analysis.profiles.branches import Branch
from ....analysis.profiles.call_tree import CallTree
from ....analysis.profiles.functions import Key
from ....core.model import Array


class Trail(NamedTuple):
    """The way to a branch, in terms that outlast the tree."""

    section: int = 0
    """Of callers and callees, which."""
    keys: tuple[Key, ...] = ()


class Match(NamedTuple):
    trail: Trail
    place: int
    total: int


def step(here: int | None, count: int, total: int) -> int:
    return (count - (count > 0) if here is None else here + count) % total


def among_calls(tree: CallTree, functions: Array, count: int, after: Branch | None) -> Match | None:
    """Every call of these functions in a top-down tree is a match, heaviest first."""
    paths = tree.paths

    def steps_in(node: int) -> list[int]:
        return list(map(int, np.flatnonzero(functions[paths.labels(np.array([node]))])))

    counts = paths.calls_of(functions)[0]
    if not len(nodes := np.flatnonzero(counts * tree.is_used)):
        return None
    nodes = nodes[np.argsort(-tree.total[nodes], kind="stable")]
    before, here = np.append(0, np.cumsum(counts[nodes])), None
    if after and functions[after.function]:
        members = after.siblings.members(after.place)
        node = members.nodes.item(0)
        here = before.item((nodes == node).argmax()) + steps_in(node).index(members.steps.item(0))
    place = step(here, count, before.item(-1))
    rank = before.searchsorted(place, "right") - 1
    node = nodes.item(rank)
    depth = paths.depth[node] - paths.length[node] + steps_in(node)[place - before[rank]]
    keys = tuple(map(tree.functions.key, paths.functions_to(node)[: depth + 1]))
    return Match(Trail(0, keys), place, before.item(-1))
