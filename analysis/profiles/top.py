"""Where the samples are: by function, module, address, process or thread."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...parsers.arrays import Columns, run_numbers, run_starts
from ...parsers.errors import TraceError
from ...parsers.model import Array
from ...parsers.numbering import number
from ..scope import Scope
from ..table import Table
from .paths import add_up
from .profile import Profile, Samples
from .stacks import Stacks, indexed_stacks
from .transforms import Transforms

GROUPINGS = ("function", "module", "process", "thread", "address")

Names = Callable[[Array], list[str]]


class Leaves(NamedTuple):
    """What the samples in scope end in."""

    weights: Array
    """By the id of the innermost frame. Frame 0 has those with no stack."""
    stacks: int
    deepest: int


class Top:
    """The tables of one scope. `self` counts a sample's innermost frame, and `total` any frame, once a sample."""

    def __init__(self, profile: Profile, scope: Scope, transforms: Transforms = ()) -> None:
        """`transforms` apply to functions and modules."""
        self.profile, self.samples, self._transforms = profile, Samples(profile, scope), transforms

    def table(self, by: str = "function", sort: str = "self", top: int | None = None) -> Table:
        """With `by="function"` the table's groups are ids in `profile.functions`."""
        if by not in GROUPINGS:
            raise TraceError(f"cannot group samples by {by!r}; choose from {', '.join(GROUPINGS)}")
        functions, of_frame = self.profile.functions, self.profile.frame_functions
        if by in ("function", "module"):
            table = self._by_function_and_module[by == "module"]
        else:
            table = self._by_address() if by == "address" else self._by_thread(by == "process")
        key = table.key_for(sort).removesuffix("_percent")
        if key in ("self", "total"):  # ties keep the order of symbols: ordering by name would demangle them all
            table = table.take(np.lexsort([-table.columns[each] for each in ("self", "total", key)])[:top])
        else:
            table = table.sorted(key, top=top)
        if by not in ("function", "address"):
            return table
        ids = table.groups if by == "function" else of_frame[table.groups]
        columns = {"module": np.array(functions.module_names, object)[functions.module[ids]], **table.columns}
        if by == "function":
            columns["address"] = _hex(functions.address[ids], functions.address[ids] != 0)
        else:
            addresses, naming = self.profile.index.frames["address"][table.groups], self.profile.naming
            starts = np.array([*(each.start for each in naming.symbols), 0], np.uint64)[naming.symbol[table.groups]]
            columns["address"] = _hex(addresses, addresses != 0)
            columns["offset"] = _hex(naming.value[table.groups] - starts, naming.symbol[table.groups] >= 0)
        return Table(table.groups, table.names, columns)

    @cached_property
    def leaves(self) -> Leaves:
        def compute() -> Columns:
            tree, (stacks, weights) = indexed_stacks(self.profile.index), self._stack_weights
            sums = add_up(tree.innermost(stacks), weights, len(self.profile.index.frames))
            return {"weights": sums, "counts": np.array([len(stacks), tree.depth[stacks].max(initial=0)])}

        found = self.samples.stored("leaves", compute)
        return Leaves(found["weights"], *found["counts"].tolist())

    @cached_property
    def _stack_weights(self) -> tuple[Array, Array]:
        """The stacks that have samples, and their weights."""
        weights = self.samples.weights(len(self.profile.index.stacks))
        stacks = np.flatnonzero(weights).astype(np.int32)
        return stacks, weights[stacks]

    @cached_property
    def _by_function_and_module(self) -> list[Table]:
        functions = self.profile.functions
        if self._transforms:
            (paths, of_stack), (stacks, weights) = self.profile.paths(self._transforms), self._stack_weights
            ends = of_stack[stacks]
            sums = _tally(paths, ends[ends > 0], weights[ends > 0], functions.module)
        else:
            sums = self._by_frame("functions", self.profile.frame_functions, functions.module)
        return [_table(sums, "label", functions.names), _table(sums, "group", _picker(functions.module_names))]

    def _by_frame(self, name: str, labels: Array, groups: Array) -> Columns:
        """`labels` has one for each frame."""
        tree = indexed_stacks(self.profile.index, labels)
        return self.samples.stored(name, lambda: _tally(tree, *self._stack_weights, groups), [labels, groups])

    def _by_address(self) -> Table:
        """A group is known by one of its frames."""
        addresses, of_frame = self.profile.index.frames["address"], self.profile.frame_functions
        order = np.lexsort([addresses, of_frame])
        firsts = run_starts(addresses[order], of_frame[order])
        group_of_frame = np.empty(len(order), np.int32)
        group_of_frame[order] = run_numbers(firsts, len(order))
        sums = self._by_frame("addresses", group_of_frame, np.zeros(len(firsts), np.int32))
        table = _table(sums, "label", lambda frames: self.profile.functions.names(of_frame[frames]))
        return Table(order[firsts][table.groups], table.names, table.columns)

    def _by_thread(self, whole_processes: bool) -> Table:
        threads = self.profile.index.catalog.threads
        weights = self.samples.stored("threads", partial(_thread_weights, self.samples, len(threads)))["weights"]
        if whole_processes:
            _, process = number(thread.process_key for thread in threads)
            first_threads = np.unique(process, return_index=True)[1]
            weights = np.bincount(first_threads[process], weights, len(threads))
        names = [each.process or each.process_label if whole_processes else each.name or each.label for each in threads]
        groups = np.array(sorted(np.flatnonzero(weights), key=lambda id: (names[id], threads[id].label)), np.int64)
        ids: dict[str, Array] = {
            key: np.array([getattr(threads[id], key) for id in groups], object)
            for key in (("pid",) if whole_processes else ("pid", "tid"))
        }
        own = weights[groups].astype(self.profile.weight_type)
        return Table(groups, _picker(names), ids | _weight_columns(own, own, float(weights.sum())))


def _thread_weights(samples: Samples, count: int) -> Columns:
    weights = np.zeros(count)
    for events in samples:
        weights += np.bincount(events["thread"], events["value"], count)
    return {"weights": weights}


def _tally(stacks: Stacks, ends: Array, weights: Array, groups: Array) -> Columns:
    """Self and total by label and by group, given each label's group; and the `whole`.

    Labels are ranked by group, so that one sort of a stack brings together the repeats of both.
    """
    by_rank = np.argsort(groups, kind="stable")
    rank_groups, ranks = groups[by_rank].astype(np.intp), np.argsort(by_rank).astype(np.int32)
    total, group_total = np.zeros(len(groups)), np.zeros(groups.max() + 1)
    for batch, rows in replace(stacks, frames=stacks.frames.labelled(ranks)).unwind_in_batches(ends):
        rows.sort()
        labels, width = rows.ravel().astype(np.intp), rows.shape[1]
        once = weights[batch].astype(np.float64).repeat(width)
        is_first = _starts_run(rank_groups.take(labels), width)
        np.add.at(group_total, rank_groups.take(labels[is_first]), once[is_first])
        once *= _starts_run(rows.ravel(), width)
        np.add.at(total, labels, once)
    own = add_up(stacks.innermost(ends), weights, len(groups))
    sums = {"label_self": own, "label_total": total[ranks], "whole": weights.sum(keepdims=True)}
    sums |= {"group_self": add_up(groups, own, len(group_total)), "group_total": group_total}
    return {name: values.astype(weights.dtype) for name, values in sums.items()}


def _starts_run(values: Array, width: int) -> Array:
    """In rows of this width, end to end."""
    mask = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=mask[1:])
    mask[::width] = True
    return mask


def _table(sums: Columns, by: str, names: Names) -> Table:
    """Label and group 0, the root's, are left out."""
    own, total = sums[f"{by}_self"], sums[f"{by}_total"]
    used = np.flatnonzero((own[1:] != 0) | (total[1:] != 0)) + 1
    return Table(used, names, _weight_columns(own[used], total[used], float(sums["whole"][0])))


def _weight_columns(own: Array, total: Array, whole: float) -> dict[str, Array]:
    scale = 100 / (whole or 1)
    return {
        "self": own,
        "total": total,
        "self_percent": np.round(own * scale, 3),
        "total_percent": np.round(total * scale, 3),
    }


def _picker(names: list[str]) -> Names:
    return lambda ids: [names[id] for id in ids.tolist()]


def _hex(values: Array, known: Array) -> Array:
    return np.array([hex(value) * has for value, has in zip(values.tolist(), known.tolist(), strict=True)], object)
