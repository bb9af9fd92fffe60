"""Where the samples are: by function, module, address, process or thread."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, run_numbers, run_starts
from ...core.errors import TraceError
from ...core.model import Array
from ...core.numbering import number
from ..scope.selection import Scope
from ..tables.table import Table
from .paths import add_up
from .profile import COUNT_DECIMALS, Profile, Samples
from .stacks import Stacks, indexed_stacks
from .transforms import Transforms

GROUPINGS = ("function", "module", "process", "thread", "address")

Names = Callable[[Array], list[str]]


class Leaves(NamedTuple):
    """What the samples in scope end in."""

    counts: Array
    """By the id of the innermost frame. Frame 0 has those with no stack."""
    stacks: int
    deepest: int


class _Weighed(NamedTuple):
    table: Table
    weights: Columns
    """Of `self` and `total`, which in the table are counts."""


class Top:
    """The tables of one scope. `self` counts a sample's innermost frame, and `total` any frame, once a sample.

    Percentages and order follow the samples' weights.
    """

    def __init__(self, profile: Profile, scope: Scope, transforms: Transforms = ()) -> None:
        """`transforms` apply to functions and modules."""
        self.profile, self.samples, self._transforms = profile, Samples(profile, scope), transforms

    def table(self, by: str = "function", sort: str = "self", top: int | None = None) -> Table:
        """With `by="function"` the table's groups are ids in `profile.functions`."""
        if by not in GROUPINGS:
            raise TraceError(f"cannot group samples by {by!r}; choose from {', '.join(GROUPINGS)}")
        functions, of_frame = self.profile.functions, self.profile.frame_functions
        if by in ("function", "module"):
            table, weights = self._by_function_and_module[by == "module"]
        else:
            table, weights = self._by_address() if by == "address" else self._by_thread(by == "process")
        key = table.key_for(sort).removesuffix("_percent")
        if key in ("self", "total"):  # ties keep the order of symbols: ordering by name would demangle them all
            table = table.take(np.lexsort([-weights[each] for each in ("self", "total", key)])[:top])
        else:
            table = table.sorted(key, top=top)
        table = replace(table, unit=self.samples.count_unit)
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
        return replace(table, columns=columns)

    @cached_property
    def leaves(self) -> Leaves:
        def compute() -> Columns:
            tree, (stacks, sums) = indexed_stacks(self.profile.index), self._stack_sums
            counts = add_up(tree.innermost(stacks), sums[0], len(self.profile.index.frames))
            return {"counts": counts, "sizes": np.array([len(stacks), tree.depth[stacks].max(initial=0)])}

        found = self.samples.stored("leaves", compute)
        return Leaves(found["counts"], *found["sizes"].tolist())

    @cached_property
    def _stack_sums(self) -> tuple[Array, list[Array]]:
        """The stacks that have samples, and their `Samples.sums`."""
        sums = self.samples.sums_by_stack()
        stacks = np.flatnonzero(sums[0]).astype(np.int32)
        return stacks, [values[stacks] for values in sums]

    @cached_property
    def _by_function_and_module(self) -> list[_Weighed]:
        functions = self.profile.functions
        if self._transforms:
            (paths, of_stack), (stacks, of_stacks) = self.profile.paths(self._transforms), self._stack_sums
            ends = of_stack[stacks]
            sums = _tally(paths, ends[ends > 0], [values[ends > 0] for values in of_stacks], functions.module)
        else:
            sums = self._by_frame("functions", self.profile.frame_functions, functions.module)
        return [_table(sums, "label", functions.names), _table(sums, "group", _picker(functions.module_names))]

    def _by_frame(self, name: str, labels: Array, groups: Array) -> Columns:
        """`labels` has one for each frame."""
        tree = indexed_stacks(self.profile.index, labels)
        return self.samples.stored(name, lambda: _tally(tree, *self._stack_sums, groups), [labels, groups])

    def _by_address(self) -> _Weighed:
        """A group is known by one of its frames."""
        addresses, of_frame = self.profile.index.frames["address"], self.profile.frame_functions
        order = np.lexsort([addresses, of_frame])
        firsts = run_starts(addresses[order], of_frame[order])
        group_of_frame = np.empty(len(order), np.int32)
        group_of_frame[order] = run_numbers(firsts, len(order))
        sums = self._by_frame("addresses", group_of_frame, np.zeros(len(firsts), np.int32))
        table, weights = _table(sums, "label", lambda frames: self.profile.functions.names(of_frame[frames]))
        return _Weighed(Table(order[firsts][table.groups], table.names, table.columns), weights)

    def _by_thread(self, whole_processes: bool) -> _Weighed:
        threads = self.profile.index.catalog.threads

        def compute() -> Columns:
            sums = self.samples.sums(len(threads), lambda events: events["thread"])
            return {"counts": sums[0], "weights": sums[-1]}

        sums = self.samples.stored("threads", compute)
        if whole_processes:
            _, process = number(thread.process_key for thread in threads)
            first_threads = np.unique(process, return_index=True)[1]
            sums = {key: add_up(first_threads[process], values, len(threads)) for key, values in sums.items()}
        names = [each.process or each.process_label if whole_processes else each.name or each.label for each in threads]
        used = sorted(np.flatnonzero(sums["counts"]), key=lambda id: (names[id], threads[id].label))
        groups = np.array(used, np.int64)
        facts = self.profile.index.thread_facts
        ids = {key: facts[key][groups] for key in (("pid",) if whole_processes else ("pid", "tid"))}
        counts, weights = (dict.fromkeys(("self", "total"), sums[key][groups]) for key in ("counts", "weights"))
        columns = ids | _columns(counts, weights, float(sums["weights"].sum()))
        return _Weighed(Table(groups, _picker(names), columns), weights)


def _tally(stacks: Stacks, ends: Array, sums: list[Array], groups: Array) -> Columns:
    """Self and total counts and weights, by label and by group, given each label's group; and the `whole` weight.

    Labels are ranked by group, so that one sort of a stack brings together the repeats of both.
    """
    by_rank = np.argsort(groups, kind="stable")
    rank_groups, ranks = groups[by_rank].astype(np.intp), np.argsort(by_rank).astype(np.int32)
    totals, group_totals = np.zeros((len(sums), len(groups))), np.zeros((len(sums), groups.max() + 1))
    for batch, rows in replace(stacks, frames=stacks.frames.labelled(ranks)).unwind_in_batches(ends):
        rows.sort()
        labels, width = rows.ravel().astype(np.intp), rows.shape[1]
        in_groups = rank_groups.take(labels)
        firsts = np.flatnonzero(_starts_run(in_groups, width))
        in_groups, of_firsts = in_groups.take(firsts), firsts // width
        labels *= _starts_run(rows.ravel(), width)  # a repeat becomes the root
        for values, total, group_total in zip(sums, totals, group_totals, strict=True):
            each = values[batch].astype(np.float64)
            np.add.at(group_total, in_groups, each.take(of_firsts))
            np.add.at(total, labels, each.repeat(width))
    totals[:, 0] = 0
    found, leaves = {"whole": sums[-1].sum(keepdims=True)}, stacks.innermost(ends)
    for measure, place in (("counts", 0), ("weights", -1)):
        own = add_up(leaves, sums[place], len(groups))
        columns = {"label_self": own, "label_total": totals[place, ranks]}
        columns |= {"group_self": add_up(groups, own, group_totals.shape[1]), "group_total": group_totals[place]}
        found |= {f"{name}_{measure}": values.astype(own.dtype) for name, values in columns.items()}
    return found


def _starts_run(values: Array, width: int) -> Array:
    """In rows of this width, end to end."""
    mask = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=mask[1:])
    mask[::width] = True
    return mask


def _table(sums: Columns, by: str, names: Names) -> _Weighed:
    """Label and group 0, the root's, are left out."""
    used = np.flatnonzero((sums[f"{by}_self_counts"][1:] != 0) | (sums[f"{by}_total_counts"][1:] != 0)) + 1
    counts, weights = (
        {key: sums[f"{by}_{key}_{measure}"][used] for key in ("self", "total")} for measure in ("counts", "weights")
    )
    return _Weighed(Table(used, names, _columns(counts, weights, float(sums["whole"][0]))), weights)


def _columns(counts: Columns, weights: Columns, whole: float) -> Columns:
    scale = 100 / (whole or 1)
    shown = {key: np.round(values, COUNT_DECIMALS) for key, values in counts.items()}
    return shown | {f"{key}_percent": np.round(values * scale, 3) for key, values in weights.items()}


def _picker(names: list[str]) -> Names:
    return lambda ids: [names[id] for id in ids.tolist()]


def _hex(values: Array, known: Array) -> Array:
    return np.array(
        [hex(value) if has else "" for value, has in zip(values.tolist(), known.tolist(), strict=True)], object
    )
