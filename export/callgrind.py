"""Callgrind files, for KCachegrind and `callgrind_annotate`.

Both take a function's inclusive cost to be the sum of the calls to it. So every stack starts at one made-up root,
and a call to a function that is already on the stack is left out: the costs are then those of `tracedive top`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from ..analysis.profiles.call_tree import CallTree
from ..analysis.profiles.calls import calls_in_batches
from ..analysis.profiles.functions import Functions
from ..analysis.profiles.paths import add_up
from ..core.arrays import Columns, constant, run_lengths, run_starts, unique
from ..core.columns import length, sort_order
from ..core.model import Array
from ..core.progress import checkpoint
from ..core.text import printable

CYCLES_ADVICE = "KCachegrind groups functions that call each other; turn off its cycle detection for exact totals"

_BATCH = 4096
_COST_NAMES = {"ns": "Nanoseconds", "samples": "Samples", "cycles": "Cycles", "bytes": "Bytes", "events": "Events"}


def write_callgrind(stream: BinaryIO, tree: CallTree) -> None:
    """The first cost is the weight. Where that is not the number of samples, the second is."""
    own = dict([_whole_costs(tree.own, tree.unit)])
    if tree.counts is not None:
        own.setdefault(*_whole_costs(tree.counts, "samples"))
    edges = _edges(tree, own)
    pairs = edges["pair"]
    used = unique(pairs & 0xFFFFFFFF, [0])
    own_costs = [add_up(tree.paths.function, values, len(tree.functions))[used] for values in own.values()]
    # With a count of 0, callgrind_annotate adds the call's cost to the caller's own.
    counts = edges.pop("calls", edges.get("Samples", constant(0, len(pairs)))).clip(1)
    names, calls = _Names(tree.functions, used), _rows(pairs & 0xFFFFFFFF, counts, *(edges[name] for name in own))
    header = f"# callgrind format\nversion: 1\ncreator: tracedive\npositions: line\nevents: {_words(own)}\n"
    stream.write(f"{header}summary: {_words(values.sum() for values in own_costs)}\n".encode())
    callee_counts = run_lengths(pairs.searchsorted(used << 32), len(pairs))
    for function, callees, *costs in _rows(used, callee_counts, *own_costs):
        checkpoint(function / len(tree.functions))
        stream.write(f"\n{names.lines(function, 'ob', 'fl', 'fn')}0 {_words(costs)}\n".encode())
        for callee, count, *costs in islice(calls, callees):
            stream.write(f"{names.lines(callee, 'cob', 'cfi', 'cfn')}calls={count} 0\n0 {_words(costs)}\n".encode())


def _whole_costs(values: Array, unit: str) -> tuple[str, Array]:
    """A cost's name, and its values. They cannot be negative or fractions, so those are given in millionths."""
    name = _COST_NAMES.get(unit, "Weight")
    if unit == "ms" or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
        name, values = "Nanoseconds" if unit == "ms" else f"Micro{name.lower()}", np.rint(values * 1e6)
    return name, values.clip(0).astype(np.int64, copy=False)


def _words(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


def _rows(*columns: Array) -> Iterator[tuple[int, ...]]:
    for first in range(0, len(columns[0]), _BATCH):
        yield from zip(*(values[first : first + _BATCH].tolist() for values in columns), strict=True)


def _edges(tree: CallTree, own: Columns) -> Columns:
    """Each `pair` of a caller and a callee, in order, with its inclusive sum of each cost, and perhaps its `calls`."""
    weights = {name: tree.paths.with_descendants(values) for name, values in own.items()}
    weights |= {} if tree.calls is None else {"calls": tree.calls}
    parts = [dict.fromkeys(("pair", *weights), np.zeros(0, np.int64))]
    for calls in calls_in_batches(tree.paths, tree.is_used):
        rows = np.flatnonzero(~calls.is_recursive[calls.first :]) + calls.first
        pairs, nodes = calls.function[calls.caller[rows]] << 32 | calls.function[rows], calls.node[rows]
        parts.append({"pair": pairs} | {name: values[nodes] for name, values in weights.items()})
        if sum(map(length, parts)) > 2 * length(parts[0]):
            parts = [_by_pair(parts)]
    return _by_pair(parts)


def _by_pair(parts: list[Columns]) -> Columns:
    """Empties the parts, a column at a time: with a million functions, a second table would set the peak of memory."""

    def column(name: str) -> Array:
        return np.concatenate([part.pop(name) for part in parts])

    pairs = column("pair")
    pairs = pairs[order := sort_order(pairs)]
    firsts = run_starts(pairs)
    table = {"pair": pairs[firsts]}
    return table | {name: np.add.reduceat(column(name)[order], firsts) for name in list(parts[0])}


class _Names:
    """Each name is written once, as `(ID) name`, and after that as `(ID)`."""

    def __init__(self, functions: Functions, used: Array) -> None:
        self._functions, self._modules = functions, list(map(_clean, functions.module_names))
        self._module_ids: tuple[dict[str, int], ...] = ({}, {})
        self._ids, self._count = np.zeros(len(functions), np.int32), 0
        bases = [module.rpartition("/")[2] for module in self._modules]  # with the name, all that KCachegrind goes by
        keys = (hash((_clean(functions.name(id)), bases[module])) for id, module in _rows(used, functions.module[used]))
        hashes = np.fromiter(keys, np.int64, len(used))
        ordered, seen = np.sort(hashes), Counter[int]()
        alike = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
        self._namesakes = np.zeros(len(functions), np.int32)
        """How many earlier functions would be taken for each."""
        for id, key in _rows(used[alike], hashes[alike]):
            self._namesakes[id] = seen[key]
            seen[key] += 1

    def lines(self, function: int, *keys: str) -> str:
        text, module = "", self._modules[self._functions.module.item(function)]
        for key, ids in zip(keys, self._module_ids, strict=False):
            text += f"{key}=({ids[module]})\n" if module in ids else f"{key}=({len(ids) + 1}) {module}\n"
            ids.setdefault(module, len(ids) + 1)
        if id := self._ids.item(function):
            return f"{text}{keys[2]}=({id})\n"
        self._ids[function] = self._count = self._count + 1
        name, line = _clean(self._functions.name(function)), self._functions.line_of(function)
        if namesakes := self._namesakes.item(function):
            if line:
                column = self._functions.column_of(function)
                name += f" (line {line}:{column})" if column else f" (line {line})"
            name += f" #{namesakes + 1}"
        return f"{text}{keys[2]}=({self._count}) {name}\n"


def _clean(name: str) -> str:
    return printable(name).strip() or "???"
