"""What changed between two traces, by name."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...core.numbering import number
from ...core.units import format_value
from ...index.reading.store import Index
from ..scope.selection import Scope
from .grouping import Grouping
from .matching import matched
from .statistics import statistics_parts
from .table import Order, Row, Table, by_column

if TYPE_CHECKING:
    from ..profiles.profile import Profile
    from ..profiles.transforms import Transforms

# What is compared for each kind; the first sorts by default. Self time names the cause, where total names its callers.
MEASURES = {
    "spans": ("self_ns", "total_ns", "count", "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"),
    "functions": ("self_percent", "total_percent", "self", "total"),
    "instants": ("count",),
    "counters": ("max", "min", "points"),
    "states": ("runnable_ns", "blocked_ns", "running_ns", "sleeping_ns", "switches"),
}
_LESS_WANTED = ("mean_ns", "p50_ns", "p90_ns", "max_ns")
_NOT_ADDED = {"min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Side:
    """One of two traces, with the scope as it applies there."""

    profile: "Profile"
    scope: Scope

    @property
    def index(self) -> Index:
        return self.profile.index

    def parts(self, kind: str, by: str = "name", transforms: "Transforms" = ()) -> Iterable[Table]:
        if kind == "functions":
            from ..profiles.top import Top

            return [Top(self.profile, self.scope, transforms).table("function" if by == "name" else by)]
        return statistics_parts(self.index, self.scope, kind, Grouping(self.index, by, threads_by_name=True))


def common_kind(old: Index, new: Index) -> str:
    for name, kind in (
        ("spans", Kind.SPAN),
        ("functions", Kind.SAMPLE),
        ("instants", Kind.INSTANT),
        ("counters", Kind.COUNTER),
    ):
        if old.header.counts[kind] and new.header.counts[kind]:
            return name
    raise TraceError("these traces have no kind of event in common")


def changes(old: Side, new: Side, kind: str, by: str, transforms: "Transforms" = ()) -> Iterator[Table]:
    """For each measure M: `old_M`, `new_M` and `delta_M`; and `change`: `new`, `vanished`, `changed` or `same`.

    Samples are compared as shares of their own profile, so that its length and sampling rate make no difference.
    """
    for before, after in matched(
        old.parts(kind, by, transforms), new.parts(kind, by, transforms), new.index.path.parent
    ):
        yield _compare(before, after, kind)


def _compare(old: Table, new: Table, kind: str) -> Table:
    names, places = number([*_labels(old, new), *_labels(new, old)])
    sides = (("old", old, places[: len(old)]), ("new", new, places[len(old) :]))
    columns: dict[str, Array] = {}
    changed = np.zeros(len(names), bool)
    for key in MEASURES[kind]:
        for side, table, rows in sides:
            columns[f"{side}_{key}"] = values = np.zeros(len(names), table.columns[key].dtype)
            if key in _NOT_ADDED:
                values[rows] = table.columns[key]
            _NOT_ADDED.get(key, np.add).at(values, rows, table.columns[key])  # threads and counters can share a name
        delta = columns[f"new_{key}"] - columns[f"old_{key}"]
        columns[f"delta_{key}"] = np.round(delta, 3) if key.endswith("percent") else delta
        changed |= (delta != 0) & (kind != "functions" or key.endswith("percent"))
    was, now = (np.bincount(rows, minlength=len(names)) > 0 for _, _, rows in sides)
    change = np.array(["same", "changed", "vanished", "new"], object)[np.select([~was, ~now, changed], [3, 2, 1])]
    return Table(np.array(names, object), list, {"change": change} | columns)


def biggest_first(kind: str, measure: str | None = None) -> Order:
    """By the size of the change in one measure, up or down; then in the others."""
    keys = {measure_title(key): key for key in reversed(MEASURES[kind])}
    if measure == "name":
        return by_column("name")
    if measure and measure not in (*keys, *MEASURES[kind]):
        raise TraceError(f"cannot sort by {measure!r}; choose from name, {', '.join(reversed(keys))}")
    order = [keys.get(measure or "", measure or MEASURES[kind][0]), *MEASURES[kind]]

    def sort(table: Table, top: int | None) -> Table:
        sizes = [-np.abs(table.columns[f"delta_{key}"].astype(np.float64)) for key in order]
        if kind == "states" and not measure:
            sizes.insert(0, np.minimum.reduce(sizes[1:4]))
        return table.ordered(sizes, top)

    return sort


def _labels(table: Table, other: Table) -> list[str]:
    """A function has its module only where its name is not enough, since the two builds may be named differently."""
    names = table.names(table.groups)
    if "module" not in table.columns:
        return names
    shared = {"[unknown]"} | {
        n for each in (table, other) for n, uses in Counter(each.names(each.groups)).items() if uses > 1
    }
    return [
        f"{name} in {module}" if name in shared else name
        for name, module in zip(names, table.columns["module"], strict=True)
    ]


def change_cells(row: Row, kind: str) -> dict[str, str]:
    """A row of `changes` as text by title: the first measure in full, and how the others changed."""

    def signed(key: str) -> str:
        delta = row[f"delta_{key}"]
        return "+" * (delta > 0) + format_value(key, delta) if delta else ""

    first, *others = (key for key in MEASURES[kind] if kind != "functions" or key.endswith("percent"))
    title, old = measure_title(first), row[f"old_{first}"]
    relative = f"{row[f'delta_{first}'] / abs(old):+.0%}" if old and row[f"delta_{first}"] else ""
    cells = {"name": row["name"] or "(none)", f"Δ {title}": signed(first)}
    cells["change"] = row["change"] if row["change"] in ("new", "vanished") else relative
    cells |= {f"Δ {measure_title(key)}": signed(key) for key in sorted(others, key=lambda key: key in _LESS_WANTED)}
    return cells | {f"{side} {title}": format_value(first, row[f"{side}_{first}"]) for side in ("old", "new")}


def measure_title(key: str) -> str:
    return key.removesuffix("_ns").removesuffix("_percent")
