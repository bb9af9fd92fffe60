"""The call graph in `sysprof-cat`'s text. A node stands for as many samples of its stack as its `self` says.

A node belongs to the last one before it that is indented less. Below the root come processes, then functions, among
which marks such as `- - Kernel - -` give the mode of those below.
"""

import re
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import ON_CPU, Array, FrameKind, Thread
from ...core.numbering import integers
from ..contract import Sink
from .blocks import Blocks, BlockText
from .marks import process_name
from .symbols import SAMPLE_NAME, known_name

_MODE = re.compile(r"- - .* - -")
_ROOT_INDENT = 6

OpenNodes = list[tuple[int, bytes]]
"""The indent and symbol of each, outermost first."""


class Nodes(NamedTuple):
    symbols: list[bytes]
    symbol: Array
    """Places in `symbols`."""
    indent: Array
    weight: Array

    @classmethod
    def read(cls, text: BlockText) -> "Nodes":
        blocks = Blocks(text, b"node", end=b",")
        indent = blocks.indents()
        (start, stop), weight = blocks.unescaped_string(b"symbol"), blocks.integer(b"self")
        rows = np.flatnonzero(blocks.whole & (weight >= 0))
        return cls(*text.number(start[rows], stop[rows]), indent[rows], weight[rows])

    def left_open(self) -> OpenNodes:
        least_from = np.minimum.accumulate(self.indent[::-1])[::-1]
        rows = np.flatnonzero(self.indent < np.append(least_from[1:], np.inf))
        return [(int(self.indent[row]), self.symbols[self.symbol[row]]) for row in rows.tolist()]

    def under(self, path: OpenNodes) -> "Nodes":
        return Nodes(
            self.symbols + [symbol for _, symbol in path],
            np.append(np.arange(len(path)) + len(self.symbols), self.symbol),
            np.append(integers([indent for indent, _ in path]), self.indent),
            np.append(np.zeros(len(path), np.int64), self.weight),
        )


def joined(earlier: OpenNodes, later: OpenNodes) -> OpenNodes:
    return [node for node in earlier if not later or node[0] < later[0][0]] + later


def emit_nodes(nodes: Nodes, time_ns: int, offset: int, out: Sink) -> None:
    """The text has no sample times, so all get one."""
    if not len(sampled := np.flatnonzero(nodes.weight)):
        return
    names, symbol = [each.decode(errors="replace") for each in nodes.symbols], nodes.symbol
    parents, below_root = _parents(nodes.indent), nodes.indent > _ROOT_INDENT
    is_process = below_root & ~np.append(below_root, False)[parents]
    modes = [name if name.startswith("- - ") and _MODE.fullmatch(name) else "" for name in names]
    is_mode = below_root & ~is_process & np.array(list(map(bool, modes)))[symbol]
    is_function = below_root & ~is_process & ~is_mode
    in_kernel = np.append(np.array(["Kernel" in mode for mode in modes])[symbol], False)[_nearest(is_mode, parents)]

    # The last function is the whole stack of a sample that has none.
    functions = np.flatnonzero(is_function)
    place = np.append(np.cumsum(is_function) - 1, -1)[np.append(_nearest(is_function, parents), -1)]
    used = unique(symbol[functions])
    name_ids = np.zeros(len(names), np.int64)
    name_ids[used] = out.strings([known_name(names[each]) for each in used.tolist()])
    kinds = np.where(np.append(in_kernel[functions], False), FrameKind.KERNEL, FrameKind.NATIVE)
    frames = out.frames(np.append(name_ids[symbol[functions]], 0), 0, kinds)
    stacks = out.stack_tree(frames, np.append(place[parents[functions]], -1))

    process = np.append(symbol, -1)[_nearest(is_process, parents)[sampled]]
    used = unique(process)
    owners = [(process_name(names[each]) if each >= 0 else "") or "[unknown]" for each in used.tolist()]
    out.samples(
        np.full(len(sampled), time_ns),
        stacks[place[sampled]],
        nodes.weight[sampled],
        cpu=ON_CPU,
        track=out.own_tracks([Thread(name, name) for name in owners])[used.searchsorted(process)],
        name=out.string(SAMPLE_NAME),
        locator=offset + np.arange(len(sampled)),
    )


def _parents(indents: Array) -> Array:
    """The last row before each that is indented less, or -1."""
    rows = np.arange(len(indents))
    parents, indents = rows - 1, np.append(indents, -1)
    while len(rows := rows[indents[parents[rows]] >= indents[rows]]):
        parents[rows] = parents[parents[rows]]
    return parents


def _nearest(wanted: Array, parents: Array) -> Array:
    """For each row, the first that is wanted on the way from it to the root, or -1."""
    found = np.append(np.where(wanted, np.arange(len(parents)), parents), -1)
    while not np.array_equal(further := found[found], found):
        found = further
    return found[:-1]
