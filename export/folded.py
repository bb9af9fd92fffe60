"""Folded stacks, as `flamegraph.pl` and speedscope read them: `main;parse;read 12`."""

from functools import lru_cache
from typing import BinaryIO

from ..analysis.profiles.call_tree import CallTree
from ..core.text import printable


def write_folded(stream: BinaryIO, tree: CallTree) -> None:
    """A line for each path with a weight of its own: that of its samples, or nanoseconds of self time."""
    paths = tree.paths

    @lru_cache(1 << 16)
    def name(function: int) -> bytes:
        return printable(tree.functions.name(function)).replace(";", ":").encode()

    frames: list[bytes] = []
    for nodes, labels, firsts in paths.batches(paths.depth_first(tree.is_used)):
        names = list(map(name, labels.tolist()))
        columns = (firsts, paths.length[nodes], paths.depth[nodes], tree.own[nodes])
        for first, length, depth, weight in zip(*(values.tolist() for values in columns), strict=True):
            frames[depth - length :] = names[first : first + length]
            if weight:
                number = str(weight) if isinstance(weight, int) else f"{weight:.9f}".rstrip("0").rstrip(".")
                stream.write(b"%b %b\n" % (b";".join(frames), number.encode()))
