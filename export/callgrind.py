"""Callgrind files, for KCachegrind and `callgrind_annotate`.

Both take a function's inclusive cost to be the sum of the calls to it. So every stack starts at one made-up root,
and a call to a function that is already on the stack is left out: the costs are then those of `tracedive top`.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np

from ..analysis.profiles.call_tree import CallTree
from ..analysis.profiles.calls import calls_in_batches
from ..analysis.profiles.functions import Functions
from ..analysis.profiles.paths import add_up
from ..analysis.text import printable
from ..analysis.watch import checkpoint
from ..index.columns import concat, length, sort_table
from ..parsers.arrays import Columns, run_lengths, run_starts, unique
from ..parsers.model import Array

CYCLES_ADVICE = "KCachegrind groups functions that call each other; turn off its cycle detection for exact totals"

_BATCH = 4096


def write_callgrind(stream: BinaryIO, tree: CallTree) -> None:
    unit = "Samples" if tree.calls is None else "Nanoseconds"
    if tree.own.dtype.kind == "f":  # costs are whole, and profilers' fractional weights are milliseconds
        tree, unit = replace(tree, own=np.rint(tree.own * 1e6).astype(np.int64)), "Nanoseconds"
    if tree.own.dtype != np.int64 or tree.own.min() < 0:
        tree = replace(tree, own=tree.own.clip(0).astype(np.int64))
    own, edges = add_up(tree.paths.function, tree.own, len(tree.functions)), _edges(tree)
    pairs, counts = edges["pair"], edges["cost"] * (unit == "Samples") if tree.calls is None else edges["count"]
    used = unique(pairs & 0xFFFFFFFF, [0])
    # With a count of 0, callgrind_annotate adds the call's cost to the caller's own.
    names, calls = _Names(tree.functions, used), _rows(pairs & 0xFFFFFFFF, counts.clip(1), edges["cost"])
    header = f"# callgrind format\nversion: 1\ncreator: tracedive\npositions: line\nevents: {unit}\n"
    stream.write(f"{header}summary: {own.sum()}\n".encode())
    for function, own_cost, callees in _rows(used, own[used], run_lengths(pairs.searchsorted(used << 32), len(pairs))):
        checkpoint(function / len(own))
        stream.write(f"\n{names.lines(function, 'ob', 'fl', 'fn')}0 {own_cost}\n".encode())
        for callee, count, cost in islice(calls, callees):
            stream.write(f"{names.lines(callee, 'cob', 'cfi', 'cfn')}calls={count} 0\n0 {cost}\n".encode())


def _rows(*columns: Array) -> Iterator[tuple[int, ...]]:
    for first in range(0, len(columns[0]), _BATCH):
        yield from zip(*(values[first : first + _BATCH].tolist() for values in columns), strict=True)


def _edges(tree: CallTree) -> Columns:
    """Each `pair` of a caller and a callee, in order, with its `cost` and for spans its `count`."""
    weights = {"cost": tree.total} | ({} if tree.calls is None else {"count": tree.calls})
    parts = [dict.fromkeys(("pair", *weights), np.zeros(0, np.int64))]
    for calls in calls_in_batches(tree.paths, tree.is_used):
        rows = np.flatnonzero(~calls.is_recursive[calls.first :]) + calls.first
        pairs, nodes = calls.function[calls.caller[rows]] << 32 | calls.function[rows], calls.node[rows]
        parts.append({"pair": pairs} | {name: values[nodes] for name, values in weights.items()})
        if sum(map(length, parts)) > 2 * length(parts[0]):
            parts = [_by_pair(parts)]
    return _by_pair(parts)


def _by_pair(parts: list[Columns]) -> Columns:
    table = sort_table(concat(parts), "pair")
    firsts = run_starts(table["pair"])
    return {name: np.add.reduceat(values, firsts) for name, values in table.items()} | {"pair": table["pair"][firsts]}


class _Names:
    """Each name is written once, as `(ID) name`, and after that as `(ID)`."""

    def __init__(self, functions: Functions, used: Array) -> None:
        self._functions, self._modules = functions, list(map(_clean, functions.module_names))
        self._module_ids: tuple[dict[str, int], ...] = ({}, {})
        self._ids, self._count = np.zeros(len(functions), np.int32), 0
        bases = [module.rpartition("/")[2] for module in self._modules]  # with the name, all that KCachegrind goes by
        keys = (hash((_clean(functions.name(id)), bases[module])) for id, module in _rows(used, functions.module[used]))
        hashes = np.fromiter(keys, np.int64, len(used))
        order = hashes.argsort(kind="stable")
        starts = run_starts(hashes[order])
        self._namesakes = np.zeros(len(functions), np.int32)
        """How many earlier functions would be taken for each."""
        self._namesakes[used[order]] = np.arange(len(used)) - starts.repeat(run_lengths(starts, len(used)))

    def lines(self, function: int, *keys: str) -> str:
        text, module = "", self._modules[self._functions.module.item(function)]
        for key, ids in zip(keys, self._module_ids, strict=False):
            text += f"{key}=({ids[module]})\n" if module in ids else f"{key}=({len(ids) + 1}) {module}\n"
            ids.setdefault(module, len(ids) + 1)
        if id := self._ids.item(function):
            return f"{text}{keys[2]}=({id})\n"
        self._ids[function] = self._count = self._count + 1
        name, line = _clean(self._functions.name(function)), self._functions.line.item(function)
        if namesakes := self._namesakes.item(function):
            name += f" (line {line})" * bool(line) + f" #{namesakes + 1}"
        return f"{text}{keys[2]}=({self._count}) {name}\n"


def _clean(name: str) -> str:
    return printable(name).strip() or "???"
