"""What a scope holds, found before any of it is written."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..analysis.profiles.calls import calls_in_batches
from ..analysis.profiles.functions import UNKNOWN
from ..analysis.profiles.profile import Profile
from ..analysis.scope.selection import Scope, restrict
from ..core.model import Array, Kind
from ..index.reading.search import ids_at, row_ordinals, search_rows
from ..index.reading.store import Events, Index


def counters_at_start(index: Index, scope: Scope) -> Events:
    """The last point before the range of each counter in scope that has none at its very start."""
    rows = np.flatnonzero(index.rows.kind == Kind.COUNTER)
    if scope.start_ns is None or not len(rows):
        return index.events([])
    last = search_rows(index, rows, scope.start_ns, "right") - 1
    points = index.events(ids_at(index, last[last >= row_ordinals(index, rows)[0]]))
    points = points.where(points["start"] < scope.start_ns)
    return restrict(points, Scope(tracks=scope.tracks, where=scope.where)) if len(points) else points


class Function(NamedTuple):
    name: str
    module: str
    kind: int
    line: int


class Frames:
    """The call paths of some samples, with their functions named. A frame's id is its number in `Paths.preorder`."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._used = np.zeros(len(profile.index.stacks) if profile.has_samples else 0, bool)

    def __bool__(self) -> bool:
        return bool(self._used.any())

    def add(self, stacks: Array) -> None:
        self._used[stacks] = True

    def of(self, stacks: Array) -> Array:
        """The innermost frame of each stack."""
        paths, of_stack = self._profile.paths()
        return paths.preorder[0].take(of_stack.take(stacks))

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        """The id, the caller's id or 0, and the function of each. Callers come first; frame 0 is an empty stack."""
        return chain.from_iterable(self._batches())

    def function(self, id: int) -> Function:
        functions = self._profile.functions
        if id < 0:
            return Function(UNKNOWN, UNKNOWN, 0, 0)
        return Function(functions.name(id), functions.module_of(id), int(functions.kind[id]), int(functions.line[id]))

    def _batches(self) -> Iterator[Iterable[tuple[int, int, int]]]:
        if not self:
            return
        paths, of_stack = self._profile.paths()
        used = np.zeros(len(paths), bool)
        used[of_stack[self._used]] = True
        if used[0]:
            yield [(0, 0, -1)]
        for calls in calls_in_batches(paths, paths.with_descendants(used)):
            ids = paths.preorder[0][calls.node] - (paths.depth[calls.node] - calls.depth)
            columns = (values[calls.first :].tolist() for values in (ids, ids[calls.caller], calls.function))
            yield zip(*columns, strict=True)
