"""The busy time and the CPU time of each group of spans."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Columns
from ...core.columns import bounds
from ...core.model import Array, Kind, Role
from ...index.reading.name_statistics import span_names
from ...index.reading.store import Events, Index, kept_on_index
from ..scope.selection import Scope, select, time_inside

WORK_COLUMNS = ("busy_ns", "cpu_ns")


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


def _are_working(spans: Events, busy: Array) -> Array:
    """All but the waits, lifetimes and async spans that have no busy time."""
    from ..timeline.busy import busy_of
    from ..timeline.waits import are_waits

    working: Array = busy > 0
    if len(rest := spans.where(~working)):
        is_async = spans.index.track_roles[rest["track"]] == Role.ASYNC
        working[~working] = ~(is_async | are_waits(rest) | np.isin(rest["id"], busy_of(spans.index).wrapper))
    return working


class WorkSums:
    """Some of `WORK_COLUMNS` by group. One is None for a group in which no span counts towards it."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._sums, self._counted = np.zeros((len(keys), 0), np.int64), np.zeros((len(keys), 0), bool)

    def add(self, groups: Array, spans: Events, scope: Scope, inside: Array, own: Array) -> None:
        """`inside` and `own` are from `time_inside`."""
        if self._keys and (missing := bounds(groups)[1] + 1 - self._sums.shape[1]) > 0:
            more = ((0, 0), (0, missing + self._sums.shape[1] // 4))
            self._sums, self._counted = np.pad(self._sums, more), np.pad(self._counted, more)
        for key, sums, counted in zip(self._keys, self._sums, self._counted, strict=True):
            if key == "busy_ns":
                counts = _are_working(spans, amounts := busy_inside(spans, scope, own))
            else:
                counts, amounts = spans["cpu"] >= 0, _in_proportion(spans["cpu"].clip(0), inside, spans["duration"])
            np.add.at(sums, np.ascontiguousarray(groups), np.ascontiguousarray(amounts))
            counted[groups[counts]] = True

    def of(self, groups: Array) -> Columns:
        """With -1 for None."""
        return {
            key: np.where(counted[groups], sums[groups], -1)
            for key, sums, counted in zip(self._keys, self._sums, self._counted, strict=True)
        }


def stored_work(index: Index, keys: Sequence[str]) -> Columns:
    """As `WorkSums.of`, for the whole trace and each of `span_names`. It takes one pass, and is then kept."""
    if not keys:
        return {}
    from ..profiles.stored import stored

    def add_up() -> Columns:
        sums = WorkSums(keys)
        for spans in select(index, Scope(), [Kind.SPAN]):
            sums.add(spans["name"], spans, Scope(), spans["duration"], spans["self"])
        return sums.of(span_names(index))

    renamed = np.frombuffer(repr(index.aliases).encode(), np.uint8)  # a wait is known by its name
    return stored(index, "-".join(keys), add_up, [renamed], kinds=[Kind.SPAN])
