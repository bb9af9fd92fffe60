"""Finding a function among the calls of a tree."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..analysis.profiles.branches import Branch
from ..analysis.profiles.call_tree import CallTree
from ..analysis.profiles.functions import Key, label
from ..parsers.errors import TraceError
from ..parsers.model import Array
from .view import Subject

if TYPE_CHECKING:
    from .trees import TreeView


class Trail(NamedTuple):
    """The way to a branch, in terms that outlast the tree."""

    section: int = 0
    """Of callers and callees, which."""
    keys: tuple[Key, ...] = ()


class TreeSearch:
    def __init__(self, _view: "TreeView") -> None:
        self._view = _view

    def functions_holding(self, text: str) -> Array:
        functions = self._view.tree.functions
        return self._view.tab.jobs.need("searching", (functions, text), partial(functions.holding, text), patient=True)

    def named(self, subject: Subject) -> Array:
        key = (self._view.tree.functions, label(subject.name, subject.module or ""))
        return self._view.tab.jobs.need("looking", key, partial(key[0].named, key[1]), patient=True)

    def step_through(self, functions: Array, count: int, text: str) -> None:
        trails, place, total = self.matches(functions, count, self._view.branch)
        if not trails:
            raise TraceError(f"no {'row that is shown' if self._view.state.around else 'call in scope'} holds {text}")
        self._view.tab.history.remember()
        self._view.go_to(trails[0])
        self._view.tab.say(f"match {place + 1:,} of {total:,}", beside=True)

    def matches(self, functions: Array, count: int, after: Branch | None = None) -> tuple[list[Trail], int, int]:
        """The match `count` on from a branch, if there is one; its place; and how many there are.

        Top-down, every call is a match, heaviest first. Otherwise those that can be seen are.
        """
        view = self._view
        if not (view.state.inverted or view.state.around):
            return _among_calls(view.tree, functions, count, after)
        found = [
            Branch(each, place) for each in view.shown() for place in np.flatnonzero(functions[each.function]).tolist()
        ]
        if not found:
            return [], 0, 0
        place = _step(found.index(after) if after and after in found else None, count, len(found))
        return [view.trail(found[place])], place, len(found)


def _step(here: int | None, count: int, total: int) -> int:
    return (count - (count > 0) if here is None else here + count) % total


def _among_calls(tree: CallTree, functions: Array, count: int, after: Branch | None) -> tuple[list[Trail], int, int]:
    paths = tree.paths

    def steps_in(node: int) -> list[int]:
        return list(map(int, np.flatnonzero(functions[paths.labels(np.array([node]))])))

    counts = paths.calls_of(functions)[0]
    if not len(nodes := np.flatnonzero(counts * tree.is_used)):
        return [], 0, 0
    nodes = nodes[np.argsort(-tree.total[nodes], kind="stable")]
    before, here = np.append(0, np.cumsum(counts[nodes])), None
    if after and functions[after.function]:
        members = after.siblings.members(after.place)
        node = members.nodes.item(0)
        here = before.item((nodes == node).argmax()) + steps_in(node).index(members.steps.item(0))
    place = _step(here, count, before.item(-1))
    rank = before.searchsorted(place, "right") - 1
    node = nodes.item(rank)
    depth = paths.depth[node] - paths.length[node] + steps_in(node)[place - before[rank]]
    return [Trail(0, tuple(map(tree.functions.key, paths.functions_to(node)[: depth + 1])))], place, before.item(-1)
