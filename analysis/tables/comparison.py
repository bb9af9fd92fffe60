"""What changed between two traces, by name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array
from ...core.numbering import number
from ..symbolized import Symbolized
from .kinds import FUNCTIONS, SPANS, GroupedRows, Statistics, StatKind
from .matching import matched
from .run_length import SUMS, run_lengths
from .table import Order, Row, Table, by_column, measure_name

_NOT_ADDED = {"min": np.minimum, "max": np.maximum}
UNITS = ("run", "second", "instance")
"""What sums can be per, besides a name."""


def can_be_per(kind: StatKind, per: str) -> bool:
    """Samples are shares already, and only spans have both sums and instances."""
    return per == "run" or (kind is SPANS if per == "instance" else kind is not FUNCTIONS)


def require_per(kind: StatKind, per: str) -> None:
    if not can_be_per(kind, per):
        why = "are compared as shares of their own run" if kind is FUNCTIONS else "can be per second or per a name"
        raise TraceError(f"{kind.name} {why}, not per {per}")


class _InModule(NamedTuple):
    name: str
    module: str

    def __str__(self) -> str:
        return f"{self.name} in {self.module}"


class _LeadingTo(NamedTuple):
    name: str
    to: str

    def __str__(self) -> str:
        return f"{self.name} to {self.to}"


@dataclass(frozen=True)
class Comparison(GroupedRows):
    """For each measure M: `old_M`, `new_M` and `delta_M`; and `change`: `new`, `vanished`, `changed` or `same`.

    Samples are compared as shares of their own profile, so that its length and sampling rate make no difference.
    """

    old: Statistics
    new: Statistics
    trace: Symbolized
    kind: StatKind
    per: str = "run"
    """Sums are of the whole `run`, or divided by the row's own count (`instance`), or else by `run_length`."""

    def __post_init__(self) -> None:
        require_per(self.kind, self.per)

    @cached_property
    def lengths(self) -> tuple[float, float] | None:
        """Of the old run and the new, if sums are divided by them."""
        return None if self.per in ("run", "instance") else run_lengths(self.old, self.new, self.per)

    def parts(self) -> Iterator[Table]:
        old_length, new_length = self.lengths or (None, None)
        for old, new in matched(self.old.parts(), self.new.parts(), self.trace.index.path.parent):
            yield _compare(self._divided(old, old_length), self._divided(new, new_length), self.kind)

    def _divided(self, table: Table, length: float | None) -> Table:
        if self.per == "run":
            return table
        divisor = length or table.columns["count"]
        columns = dict(table.columns)
        for key in SUMS & columns.keys():
            if key.endswith("_ns"):
                columns[key] = np.rint(columns[key].astype(np.float64) / divisor).astype(np.int64)
            elif length:
                columns[key] = columns[key] / divisor
        return replace(table, columns=columns)

    def order(self, sort: str | None = None, reverse: bool = False) -> Order:
        """By the size of the change in a measure, up or down; by `change` in proportion; or by `old_M` or `new_M`."""
        measures = self.kind.compared
        keys = {measure_name(key): key for key in reversed(measures)}
        if sort in ("name", *(f"{side}_{key.removesuffix('_ns')}" for side in ("old", "new") for key in measures)):
            return by_column(sort, reverse)
        if sort and sort not in ("change", *keys, *measures):
            raise TraceError(f"cannot sort by {sort!r}; choose from name, {', '.join(reversed(keys))}")
        first = measures[: self.kind.leading] if not sort or sort == "change" else [keys.get(sort, sort)]

        def ordered(table: Table, top: int | None) -> Table:
            sizes = {key: np.abs(table.columns[f"delta_{key}"].astype(np.float64)) for key in measures}
            greatest = [np.maximum.reduce([sizes[key] for key in first]), *sizes.values()]
            if sort == "change":
                old, delta = (table.columns[f"{side}_{measures[0]}"].astype(np.float64) for side in ("old", "delta"))
                greatest.insert(0, np.divide(delta, np.abs(old), out=np.where(delta > 0, np.inf, 0), where=old != 0))
            return table.ordered([values if reverse else -values for values in greatest], top)

        return ordered

    def describe(self, table: Table, place: int) -> tuple[Row, str]:
        """Two traces have only names in common."""
        row, label = table.row(place), table.groups[place]
        row |= {} if isinstance(label, str) else label._asdict()
        return row, self.new.term_for_name(row["name"])


def _compare(old: Table, new: Table, kind: StatKind) -> Table:
    labels, places = number([*_labels(old, new), *_labels(new, old)])
    sides = (("old", old, places[: len(old)]), ("new", new, places[len(old) :]))
    columns: dict[str, Array] = {}
    changed = np.zeros(len(labels), bool)
    for key in kind.compared:
        for side, table, rows in sides:
            columns[f"{side}_{key}"] = values = np.zeros(len(labels), table.columns[key].dtype)
            if key in _NOT_ADDED:
                values[rows] = table.columns[key]
            _NOT_ADDED.get(key, np.add).at(values, rows, table.columns[key])  # threads and counters can share a name
        delta = columns[f"new_{key}"] - columns[f"old_{key}"]
        columns[f"delta_{key}"] = np.round(delta, 3) if key.endswith("percent") else delta
        if key in (kind.telling or kind.compared):
            changed |= delta != 0
    was, now = (np.bincount(rows, minlength=len(labels)) > 0 for _, _, rows in sides)
    change = np.array(["same", "changed", "vanished", "new"], object)[np.select([~was, ~now, changed], [3, 2, 1])]
    return Table(np.fromiter(labels, object), lambda some: list(map(str, some)), {"change": change} | columns)


def _labels(table: Table, other: Table) -> Sequence[str | _InModule | _LeadingTo]:
    """A function has its module only where its name is not enough, since the two builds may be named differently."""
    names = table.names(table.groups)
    if "to" in table.columns:
        return list(map(_LeadingTo, names, table.columns["to"]))
    if "module" not in table.columns:
        return names
    shared = {"[unknown]"} | {
        n for each in (table, other) for n, uses in Counter(each.names(each.groups)).items() if uses > 1
    }
    pairs = zip(names, table.columns["module"], strict=True)
    return [_InModule(name, module) if name in shared else name for name, module in pairs]
