"""A call tree as it is read: top-down, inverted, or outwards from one function. Branches grow when they are opened.

A branch stands for several calls of the tree, all of one function. Its children are their callees or, going
up, their callers, grouped by function.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges, run_starts
from ...core.columns import sort_order
from ...core.model import Array
from ...core.progress import checkpoint
from ..tables.table import Row
from .call_tree import CallTree
from .functions import Key
from .packed_names import PackedNames
from .profile import COUNT_DECIMALS

SORTS = ("total", "self", "calls", "name")


def _each_once(change: Callable[[Array], Array], columns: Sequence[Array]) -> list[Array]:
    """Columns that are one array stay one, as most are."""
    changed = {key: change(values) for key, values in {id(values): values for values in columns}.items()}
    return [changed[id(values)] for values in columns]


class _Members(NamedTuple):
    nodes: Array
    steps: Array
    total: Array
    own: Array
    calls: Array
    total_count: Array
    own_count: Array
    waiting: Array
    """It means nothing unless the tree has `waiting`."""

    def take(self, rows: Array | slice) -> "_Members":
        return _Members(*_each_once(lambda values: values[rows], self))

    def reorder(self, order: Array | slice) -> None:
        """In place, since there may be millions."""
        if not isinstance(order, slice):
            for values in {id(values): values for values in self}.values():
                values[:] = values[order]


class Branches:
    """The children of one branch, or the roots, as columns in the order `sort` (largest first, names from A)."""

    def __init__(
        self, tree: CallTree, members: _Members, upward: bool, sort: str, parent: "Branch | None" = None
    ) -> None:
        self.tree, self.upward, self.sort, self.parent = tree, upward, sort, parent
        self.depth: int = parent.siblings.depth + 1 if parent else 0
        self.parent_key = tree.functions.key(parent.function if parent else 0)
        self.mark: int = hash((parent.siblings.mark, self.parent_key)) if parent else int(upward)
        """Stands for the way here from the root, in any tree of this trace."""
        function = tree.paths.frames.take(tree.paths.start[members.nodes] + members.steps.view(np.uint32))
        self._bounds: Array | None = None
        """Where each branch's members start and stop, unless each has just the one in its own place."""
        if len(function) > 1 and not (function[1:] > function[:-1]).all():
            order = sort_order(function)
            members.reorder(order)
            function = function[order]
            starts = run_starts(function)
            function, sums = function[starts], _each_once(lambda values: np.add.reduceat(values, starts), members[2:])
            order = self._order(function, sums)
            self._bounds = np.stack([starts, np.append(starts[1:], len(members.nodes))], 1)[order]
            sums = _each_once(lambda values: values[order], sums)
        else:
            members.reorder(order := self._order(function, members[2:]))
            sums = list(members[2:])
        self.total, self.own, self.calls, self.total_count, self.own_count, self.waiting = sums
        """Widths, shares and order follow the first two, which are weights. The counts are the figures to show."""
        self.function, self._members = function[order], members
        self._opened: dict[int, Branches] = {}

    def _order(self, function: Array, sums: Sequence[Array]) -> Array | slice:
        if len(function) < 2:
            return slice(None)
        if self.sort != "name":
            key = -sums[SORTS.index(self.sort)]
            order: Array = np.lexsort((-sums[-1], key)) if self.tree.hides_waiting else key.argsort(kind="stable")
            return order
        return np.argsort(PackedNames.of(map(self.tree.functions.name, map(int, function))).ranks(), kind="stable")

    @cached_property
    def before(self) -> Array:
        """For each, the sum of the totals above 0 of those that come before it."""
        return np.concatenate([[0], np.maximum(self.total, 0).cumsum()])

    def __len__(self) -> int:
        return len(self.function)

    def __getitem__(self, place: int) -> "Branch":
        return Branch(self, range(len(self))[place])

    def find(self, function: int) -> "Branch | None":
        places = np.flatnonzero(self.function == function)
        return Branch(self, int(places[0])) if len(places) else None

    def heaviest(self, limit: int) -> list[int]:
        """The places of those with the greatest totals."""
        if self.sort == "total":
            return list(range(min(limit, len(self))))
        return list(map(int, np.argsort(-self.total, kind="stable")[:limit]))

    def members(self, place: int) -> _Members:
        start, stop = (place, place + 1) if self._bounds is None else self._bounds[place]
        return self._members.take(slice(start, stop))

    def children(self, place: int) -> "Branches":
        if place not in self._opened:
            step = _callers if self.upward else _callees
            members = step(self.tree, self.members(place))
            self._opened.setdefault(place, Branches(self.tree, members, self.upward, self.sort, Branch(self, place)))
        return self._opened[place]

    def forget(self, place: int) -> None:
        self._opened.pop(place, None)


class Branch(NamedTuple):
    siblings: Branches
    place: int

    @property
    def function(self) -> int:
        return int(self.siblings.function[self.place])

    @property
    def total(self) -> float:
        total: float = self.siblings.total.item(self.place)
        return total

    @property
    def total_count(self) -> float:
        return _shown(self.siblings.total_count.item(self.place))

    @property
    def own_count(self) -> float:
        return _shown(self.siblings.own_count.item(self.place))

    @property
    def waiting(self) -> float:
        """Like `total_count`, in the tree's `waiting`."""
        return 0 if self.siblings.tree.waiting is None else max(_shown(self.siblings.waiting.item(self.place)), 0)

    @property
    def children(self) -> Branches:
        return self.siblings.children(self.place)

    @property
    def has_children(self) -> bool:
        """Without the cost of growing them."""
        tree, members = self.siblings.tree, self.siblings.members(self.place)
        if self.siblings.upward:
            return bool(members.steps.any() or tree.paths.parent.take(members.nodes).any())
        return len(_callees(tree, members).nodes) > 0

    @property
    def fold_key(self) -> tuple[int, Key]:
        return self.siblings.mark, self.siblings.tree.functions.key(self.function)

    def lineage(self) -> list["Branch"]:
        """From its root down to itself."""
        found = [self]
        while parent := found[-1].siblings.parent:
            found.append(parent)
        return found[::-1]

    def keys(self) -> tuple[Key, ...]:
        """Of the functions in its lineage."""
        return *(each.siblings.parent_key for each in self.lineage()[1:]), self.fold_key[1]

    def hot_path(self) -> list["Branch"]:
        """Itself, its heaviest child, and so on for as long as that outweighs the time spent in the branch itself."""
        found = [self]
        while len(children := found[-1].children):
            checkpoint(None)
            heaviest = children[int(children.total.argmax())]
            if heaviest.total < found[-1].total - children.total.sum() and len(found) > 1:
                break
            found.append(heaviest)
        return found

    def row(self) -> Row:
        """With the keys of `tracedive tree --json`."""
        siblings, tree = self.siblings, self.siblings.tree
        name, own = tree.functions.name(self.function), self.own_count
        percent = round(100 * self.total / (tree.total.item(0) or 1), 3)
        if tree.calls is None:
            values = {"module": tree.functions.module_of(self.function), "self": own, "total": self.total_count}
        else:
            values = {"count": siblings.calls.item(self.place), "self_ns": own, "total_ns": self.total}
        return {"name": name, "depth": siblings.depth, **values, "total_percent": percent}


def roots(tree: CallTree, inverted: bool = False, sort: str = "total") -> Branches:
    """The outermost functions; or, inverted, the functions that ran, each with its callers below it."""
    if not inverted:
        return Branches(tree, _starts_below(tree, np.zeros(1, np.intp)), False, sort)
    nodes = np.flatnonzero(tree.own if tree.calls is None else tree.calls).astype(np.int32)
    own = tree.own[nodes]
    calls = own if tree.calls is None else tree.calls[nodes]
    counts = own if tree.counts is None else tree.counts[nodes]
    waiting = own if tree.waiting is None else tree.waiting.own_count[nodes]
    members = _Members(nodes, tree.paths.length[nodes] - 1, own, own, calls, counts, counts, waiting)
    return Branches(tree, members, True, sort)


def around(tree: CallTree, functions: Array, upward: bool, sort: str = "total") -> Branches:
    """The functions in a mask as roots, with their callers or callees. Of nested calls the outermost counts."""
    counts, steps = tree.paths.calls_of(functions)
    chosen = (counts > 0) & tree.is_used
    nodes = np.flatnonzero(chosen & ~tree.paths.with_ancestors(chosen)[tree.paths.parent]).astype(np.int32)
    return Branches(tree, _at(tree, nodes, steps.take(nodes)), upward, sort)


def heaviest(top: Branches, limit: int | None) -> Iterator[Branch]:
    """The `limit` branches with the greatest totals, each followed by its children."""
    shown: dict[Branches, list[int]] = {}
    if limit is not None:
        turns = count()
        waiting: list[tuple[float, int, Branch]] = []
        opened = top
        for _ in range(limit):
            for place in opened.heaviest(limit):
                heapq.heappush(waiting, (-opened.total.item(place), next(turns), Branch(opened, place)))
            if not waiting:
                break
            branch = heapq.heappop(waiting)[2]
            shown.setdefault(branch.siblings, []).append(branch.place)
            opened = branch.children

    def listed(siblings: Branches) -> Iterator[Branch]:
        places = range(len(siblings)) if limit is None else sorted(shown.get(siblings, ()))
        return (Branch(siblings, place) for place in places)

    pending = [listed(top)]
    while pending:
        if not (found := next(pending[-1], None)):
            pending.pop()
            continue
        yield found
        pending.append(listed(found.children))
        found.siblings.forget(found.place)  # a whole inverted tree can be far larger than the profile


def _shown(count: float) -> float:
    return round(count, COUNT_DECIMALS)


def _at(tree: CallTree, nodes: Array, steps: Array) -> _Members:
    """Only a node's last call has a weight of its own. Spans are nodes of one call each."""
    is_last = tree.paths.length[nodes] == steps + 1
    own, own_count = _each_once(lambda values: values[nodes] * is_last, [tree.own, tree.own_count])
    total, total_count = _each_once(lambda values: values[nodes], [tree.total, tree.total_count])
    calls = own if tree.calls is None else tree.calls[nodes]
    waiting = total if tree.waiting is None else tree.waiting.total_count[nodes]
    return _Members(nodes, steps, total, own, calls, total_count, own_count, waiting)


def _starts_below(tree: CallTree, parents: Array) -> _Members:
    first_child = tree.paths.first_child
    if len(parents) == 1:
        nodes = np.arange(first_child.item(parent := parents.item()), first_child.item(parent + 1), dtype=np.int32)
    else:
        nodes = ranges(first_child[parents], first_child[parents + 1] - first_child[parents])
    nodes = nodes[tree.is_used[nodes]]
    return _at(tree, nodes, np.zeros(len(nodes), np.int32))


def _callees(tree: CallTree, members: _Members) -> _Members:
    steps = members.steps + 1
    goes_on = steps < tree.paths.length.take(members.nodes)
    if not (count := np.count_nonzero(goes_on)):
        return _starts_below(tree, members.nodes)
    if count == len(steps):
        return _at(tree, members.nodes.copy(), steps)
    parts = _at(tree, members.nodes[goes_on], steps[goes_on]), _starts_below(tree, members.nodes[~goes_on])
    return _Members(*map(np.concatenate, zip(*parts, strict=True)))


def _callers(tree: CallTree, members: _Members) -> _Members:
    is_first = members.steps == 0
    nodes = np.where(is_first, tree.paths.parent.take(members.nodes), members.nodes)
    steps = np.where(is_first, tree.paths.length.take(nodes), members.steps) - 1
    own, own_count = _each_once(np.zeros_like, [members.own, members.own_count])
    return members._replace(nodes=nodes, steps=steps, own=own, own_count=own_count).take(nodes > 0)
