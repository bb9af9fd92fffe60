"""Changes to every stack: focus on a function, hide or remove one, fold recursion, keep one kind of frame."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import group_order, run_lengths, run_starts
from ...core.errors import TraceError
from ...core.model import Array, FrameKind
from .calls import Calls, calls_in_batches
from .functions import Functions
from .paths import Paths, merge_paths
from .stacks import Batch

_OF_FUNCTIONS = ("focus", "hide", "remove")


class Transform(NamedTuple):
    """`only` takes `js` or `native`, `fold-recursion` nothing, and the others a function's name."""

    action: Literal["focus", "hide", "remove", "only", "fold-recursion"]
    subject: str = ""

    @classmethod
    def parse(cls, text: str) -> "Transform":
        """The reverse of `str`."""
        action, _, subject = text.partition(" ")
        if (action in _OF_FUNCTIONS and subject) or text in ("only js", "only native", "fold-recursion"):
            return cls(action, subject)  # type: ignore[arg-type]
        raise TraceError("choose from focus NAME, hide NAME, remove NAME, only js, only native, fold-recursion")

    def __str__(self) -> str:
        return f"{self.action} {self.subject}" if self.subject else self.action


Transforms: TypeAlias = tuple[Transform, ...]
"""They apply in order."""


def require_subjects(functions: Functions, transforms: Transforms) -> None:
    """A misspelt name must not pass for an empty result."""
    for action, subject in transforms:
        if action in _OF_FUNCTIONS:
            functions.require(subject)


def transformed(paths: Paths, functions: Functions, transforms: Transforms) -> tuple[Paths, Array]:
    """The new paths, and each old one's: 0 if it has no frames left."""
    path = np.arange(len(paths), dtype=np.int32)
    for action, subject in transforms:
        if action == "fold-recursion":
            paths, moved = _fold_recursion(paths)
        elif action == "only":
            paths, moved = keep_functions(paths, (functions.kind == FrameKind.JS) == (subject == "js"))
        elif action == "remove":
            paths, moved = keep_functions(paths, ~functions.named(subject))
        else:
            paths, moved = (_focus if action == "focus" else _hide)(paths, functions.named(subject))
        path = moved.take(path)
    return paths, path


def _focus(paths: Paths, functions: Array) -> tuple[Paths, Array]:
    counts, steps = paths.calls_of(functions)
    is_below = paths.with_ancestors(counts > 0).take(paths.parent)
    skipped = np.where(is_below, 0, np.where(counts > 0, steps, paths.length))
    del counts, steps
    start = paths.start + skipped.view(np.uint32)
    return merge_paths(paths.parent * is_below, start, paths.length - skipped, paths.frames)


def _hide(paths: Paths, functions: Array) -> tuple[Paths, Array]:
    is_hidden = paths.with_ancestors(paths.calls_of(functions)[0] > 0)
    return merge_paths(paths.parent, paths.start, paths.length * ~is_hidden, paths.frames)


def keep_functions(paths: Paths, functions: Array) -> tuple[Paths, Array]:
    """Without the calls of functions that are not in the mask."""
    return _rewrite(paths, lambda batch: batch.labels * functions.take(batch.labels))


def settle_links(paths: Paths, functions: int) -> tuple[Paths, Array]:
    """A frame from a link register is labelled with its function plus `functions`; afterwards, like any other.

    Once a function has made a call, the register points into that function itself, and the two frames are one.
    """

    def relabel(batch: Batch) -> Array:
        labels: Array = batch.labels % functions * (_callers(paths, batch) != batch.labels + functions)
        return labels

    return _rewrite(paths, relabel)


def _callers(paths: Paths, batch: Batch) -> Array:
    """The label above each of a batch's; the root's is 0."""
    callers = np.roll(batch.labels, 1)
    callers[batch.firsts] = paths.function[paths.parent[batch.nodes]]
    return callers


def merge_groups(paths: Paths, groups: Array) -> tuple[Paths, Array]:
    """With `groups[function]`, which is not 0, for each function. Calls within one group become one frame."""

    def relabel(batch: Batch) -> Array:
        own, callers = groups.take(batch.labels), _callers(paths, batch)
        labels: Array = own * ((own != groups.take(callers)) | (callers == 0))
        return labels

    return _rewrite(paths, relabel)


def _rewrite(paths: Paths, relabel: Callable[[Batch], Array]) -> tuple[Paths, Array]:
    """Calls whose new label is 0 are dropped. A node that has none left goes to its nearest caller that has."""
    order, length = paths.in_stored_order(), np.zeros(len(paths), np.int32)

    def kept_labels() -> Iterator[Array]:
        for batch in paths.batches(order):
            labels = relabel(batch)
            length[batch.nodes] = np.add.reduceat(labels > 0, batch.firsts, dtype=np.int32)
            yield labels[labels > 0]

    frames = paths.frames.rewritten(kept_labels())
    start = np.ones(len(paths), np.uint32)
    start[order] = _starts(length[order])
    heir = np.arange(len(paths), dtype=np.int32)
    for level in paths.levels:
        heir[level] = np.where(length[level], heir[level], heir.take(paths.parent[level]))
    merged, path = merge_paths(heir[paths.parent], start, length, frames)
    return merged, path[heir]


def _starts(lengths: Array) -> Array:
    """Of nodes whose frames follow each other in a rewritten list."""
    starts: Array = np.cumsum(lengths, dtype=np.uint32) - lengths.astype(np.uint32) + 1
    return starts


def _fold_recursion(paths: Paths) -> tuple[Paths, Array]:
    """A call to a function that is already on the stack goes back to that frame: `a;b;a;c` becomes `a;c`."""
    parents, lengths, heirs = [np.zeros(1, np.int32)], [np.zeros(1, np.int32)], np.zeros(len(paths), np.int32)

    def folded_labels() -> Iterator[Array]:
        count = 0
        for calls in calls_in_batches(paths, np.ones(len(paths), bool)):
            ends = np.append(run_starts(calls.node)[1:], len(calls.node)) - 1
            ends = ends[ends >= calls.first]
            caller, heir, rows = _fold(calls, ends)
            # What is left is cut into nodes after each call that a stack ends at, or that another node hangs from.
            closes = np.zeros(len(caller), bool)
            closes[0] = closes[heir] = closes[caller[rows][caller[rows] != np.append(0, rows[:-1])]] = True
            firsts = np.flatnonzero(np.append(True, closes[rows[:-1]]))
            node = np.zeros(len(caller), np.int32)
            node[rows[closes[rows]]] = np.arange(count + 1, count + 1 + len(firsts))
            parents.append(node[caller[rows[firsts]]])
            lengths.append(run_lengths(firsts, len(rows)).astype(np.int32))
            heirs[calls.node[ends]] = node[heir]
            count += len(firsts)
            yield calls.function[rows]

    frames = paths.frames.rewritten(folded_labels())
    length = np.concatenate(lengths)
    merged, path = merge_paths(np.concatenate(parents), _starts(length), length, frames)
    return merged, path[heirs]


def _fold(calls: Calls, ends: Array) -> tuple[Array, Array, Array]:
    """Each call's caller once recursion is folded; the calls that `ends` go back to; and those with their callers."""
    heir, caller, function = np.arange(len(calls.caller)), calls.caller.copy(), calls.function
    order = group_order(calls.depth)
    levels = [order[start:stop] for start, stop in pairwise([*run_starts(calls.depth[order]).tolist(), len(order)])]
    for rows in levels:
        caller[rows] = heir[caller[rows]]
        rows = rows[calls.is_recursive[rows]]
        above = caller[rows]
        while len(rows):
            found = function[above] == function[rows]
            heir[rows[found]] = above[found]
            climbing = ~found & (caller[above] > 0)
            rows, above = rows[climbing], caller[above[climbing]]
    is_left = np.zeros(len(heir), bool)
    is_left[heir[ends]] = True
    for rows in reversed(levels):
        is_left[caller[rows[is_left[rows]]]] = True
    return caller, heir[ends], np.flatnonzero(is_left)[1:]
