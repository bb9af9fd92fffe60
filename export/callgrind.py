"""Callgrind files, for KCachegrind and `callgrind_annotate`.

Both take a function's inclusive cost to be the sum of the calls to it. So every stack starts at one made-up root,
and a call to a function that is already on the stack is left out: the costs are then those of `tracedive top`.
"""

from collections import Counter
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from ..analysis.profiles.call_tree import CallTree
from ..analysis.profiles.calls import calls_in_batches
from ..analysis.profiles.functions import Functions
from ..analysis.profiles.paths import add_up
from ..analysis.text import printable
from ..analysis.watch import checkpoint
from ..index.columns import concat, length, sort_table
from ..parsers.arrays import Columns, run_starts

CYCLES_ADVICE = "KCachegrind groups functions that call each other; turn off its cycle detection for exact totals"


def write_callgrind(stream: BinaryIO, tree: CallTree) -> None:
    unit = "Samples" if tree.calls is None else "Nanoseconds"
    if tree.own.dtype.kind == "f":  # costs are whole, and profilers' fractional weights are milliseconds
        tree, unit = replace(tree, own=np.rint(tree.own * 1e6).astype(np.int64)), "Nanoseconds"
    tree = replace(tree, own=tree.own.clip(0).astype(np.int64))
    own, edges = add_up(tree.paths.function, tree.own, len(tree.functions)), _edges(tree)
    pairs, counts = edges["pair"], edges["cost"] * (unit == "Samples") if tree.calls is None else edges["count"]
    # With a count of 0, callgrind_annotate adds the call's cost to the caller's own.
    calls = np.stack([pairs & 0xFFFFFFFF, counts.clip(1), edges["cost"]], 1)

    used = np.union1d(calls[:, 0], [0]).tolist()
    names = _Names(tree.functions, used)
    header = f"# callgrind format\nversion: 1\ncreator: tracedive\npositions: line\nevents: {unit}\n"
    stream.write(f"{header}summary: {own.sum()}\n".encode())
    bounds = np.searchsorted(pairs >> 32, [*used, len(own)]).tolist()
    for place, function in enumerate(used):
        checkpoint(place / len(used))
        lines = ["\n", names.lines(function, "ob", "fl", "fn"), f"0 {own[function]}\n"]
        for callee, count, cost in calls[bounds[place] : bounds[place + 1]].tolist():
            lines += [names.lines(callee, "cob", "cfi", "cfn"), f"calls={count} 0\n0 {cost}\n"]
        stream.write("".join(lines).encode())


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

    def __init__(self, functions: Functions, used: list[int]) -> None:
        self._texts: dict[int, tuple[str, str, str]] = {}
        self._ids: tuple[dict[str, int], ...] = ({}, {}, {})
        seen: Counter[tuple[str, str]] = Counter()
        for id in used:
            name, module = (printable(text).strip() or "???" for text in (functions.name(id), functions.module_of(id)))
            key = name, module.rpartition("/")[2]  # all that KCachegrind tells functions apart by
            seen[key] += 1
            if seen[key] > 1:
                name += f" (line {functions.line[id]})" * bool(functions.line[id]) + f" #{seen[key]}"
            self._texts[id] = module, module, name

    def lines(self, function: int, *keys: str) -> str:
        text = ""
        for key, ids, name in zip(keys, self._ids, self._texts[function], strict=True):
            text += f"{key}=({ids[name]})\n" if name in ids else f"{key}=({len(ids) + 1}) {name}\n"
            ids.setdefault(name, len(ids) + 1)
        return text
