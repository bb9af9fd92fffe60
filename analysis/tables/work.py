"""The busy time and the CPU time of each group of spans."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...core.arrays import Columns, take
from ...core.columns import bounds
from ...core.model import Array, Kind
from ...index.reading.name_statistics import span_names
from ...index.reading.store import Events, Index, kept_on_index
from ..scope.selection import Scope, select, time_inside

WORK_COLUMNS = ("busy_ns", "cpu_ns")

_MAX_KEPT_NAMES = 1 << 20
"""Storing the sums takes several copies of them in memory."""


@kept_on_index(1)
def has_cpu_time(index: Index) -> bool:
    """A column that is one value throughout its block is not read, so a trace without any takes no time."""
    return any(bounds(index.read_column(block, "cpu"))[1] >= 0 for block in index.find_blocks([Kind.SPAN]))


def busy_inside(spans: Events, scope: Scope, own: Array | None = None) -> Array:
    """Of each span's busy self time, the share that its self time has in range. That is `own`, if it is known."""
    from ..timeline.busy import busy_of

    own = time_inside(spans, scope)[1] if own is None else own
    return _in_proportion(busy_of(spans.index).own_work(spans), own, spans["self"])


def _in_proportion(amounts: Array, parts: Array, wholes: Array) -> Array:
    if parts is wholes:
        return amounts
    return np.where(parts == wholes, amounts, np.rint(amounts / np.maximum(wholes, 1) * parts).astype(np.int64))


def _are_passive(spans: Events) -> Array:
    """Waits, lifetimes, async spans and those of made-up threads."""
    from ..timeline.busy import busy_of
    from ..timeline.waits import are_waits

    busy = busy_of(spans.index)
    passive: Array = busy.is_passive[spans["track"]] | are_waits(spans) | np.isin(spans["id"], busy.wrapper)
    return passive


class WorkSums:
    """Some of `WORK_COLUMNS` by group.

    A group has no CPU time if none of its spans has; and no busy time if all are passive, and none is busy.
    """

    def __init__(self, index: Index, keys: Sequence[str]) -> None:
        self._keys, shape = keys, (len(keys), index.string_count)  # only the pages that are written take memory
        self._sums, self._has = np.zeros(shape, np.int64), np.zeros(shape, bool)

    def add(self, groups: Array, spans: Events, scope: Scope, inside: Array, own: Array) -> None:
        """`inside` and `own` are from `time_inside`."""
        if self._keys and (missing := bounds(groups)[1] + 1 - self._sums.shape[1]) > 0:
            more = ((0, 0), (0, missing + self._sums.shape[1] // 4))
            self._sums, self._has = np.pad(self._sums, more), np.pad(self._has, more)
        for key, sums, has in zip(self._keys, self._sums, self._has, strict=True):
            if key == "busy_ns":
                amounts = busy_inside(spans, scope, own)
            else:
                amounts = _in_proportion(spans["cpu"].clip(0), inside, spans["duration"])
            np.add.at(sums, np.ascontiguousarray(groups), np.ascontiguousarray(amounts))
            if (unknown := (sums.take(groups) == 0) & ~has.take(groups)).any():
                counts = ~_are_passive(spans.where(unknown)) if key == "busy_ns" else spans["cpu"][unknown] >= 0
                has[groups[unknown][counts]] = True

    def of(self, groups: Array) -> Columns:
        """With -1 where a group has none."""
        return {
            key: np.where(has[groups] | (sums[groups] != 0), sums[groups], -1)
            for key, sums, has in zip(self._keys, self._sums, self._has, strict=True)
        }


def work_by_name(index: Index, keys: Sequence[str]) -> Callable[[slice], Columns]:
    """`WorkSums.of` for a stretch of `span_names`, in the whole trace. It takes one pass, and is then kept."""
    if not keys:
        return lambda rows: {}
    from ..profiles.stored import stored

    def add_up() -> WorkSums:
        sums = WorkSums(index, keys)
        for spans in select(index, Scope(), [Kind.SPAN]):
            sums.add(spans["name"], spans, Scope(), spans["duration"], spans["self"])
        return sums

    if len(names := span_names(index)) > _MAX_KEPT_NAMES:
        sums = add_up()
        return lambda rows: sums.of(names[rows])
    renamed = np.frombuffer(repr(index.aliases).encode(), np.uint8)  # a wait is known by its name
    return partial(take, stored(index, "-".join(keys), lambda: add_up().of(names), [renamed], kinds=[Kind.SPAN]))
