"""What pass 1 has made of one source, on its own clock and before it meets the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, run_starts, unique
from ...core.columns import sort_table
from ...core.external_sort import Run
from ...core.model import TRUNCATED, Array, Kind, Thread
from ..layout import Origin
from .run_columns import EDGES, UNFINISHED, Table
from .sink import TaskOutput


class Extent(NamedTuple):
    """When some events start and end. An edge, or a span that never ends, counts as a moment."""

    first_start: int
    last_start: int
    first_end: int
    last_end: int


class Survey(NamedTuple):
    """What a source's runs hold."""

    extents: dict[int, Extent]
    """By track."""
    threads: set[int]
    """Those that events name apart from their tracks."""
    locators: int
    """1 more than the greatest."""
    end_locators: int
    """The same, with those of the ends of spans."""


@dataclass
class Recording:
    """One source; or a rotated recording, of which all fields but `parts` tell as if it were one."""

    origin: Origin
    format: str
    saved: bytes
    output: TaskOutput
    survey: Survey
    number: int
    """Its place among all that were read."""
    threads: dict[int, Thread] = field(default_factory=dict)
    """By id, those that it has events of or describes."""
    parts: "list[Recording]" = field(default_factory=list)
    """The sources that it is made of, in order of time, if there are several."""

    @property
    def sources(self) -> "list[Recording]":
        return self.parts or [self]

    @property
    def is_cut_short(self) -> bool:
        return any(each.problem.kind == TRUNCATED.kind for each in self.output.problems)

    @property
    def range_ns(self) -> tuple[int, int] | None:
        extents = self.survey.extents.values()
        first = min([self.output.first_ns, *(each.first_start for each in extents)])
        last = max([self.output.last_ns, *(each.last_end for each in extents)])
        return (first, last) if first <= last else None


def survey_run(table: Table, run: Run) -> Columns:
    """A row for each track, for `sum_up`."""
    records = run.rows.records(0, run.rows.count)

    def column(name: str) -> Array:
        return run.rows.column(records, name) if name in run.rows.bases else np.zeros(len(records), np.int64)

    start, locator, neg_duration = column("start"), column("locator"), column("neg_duration")
    end = start if table in (EDGES, Kind.FLOW) else start - np.where(neg_duration == UNFINISHED, 0, neg_duration)
    times = dict(zip(Extent._fields, (start, start, end, end), strict=True))
    tracks = _by_track({"track": column("track"), **times})
    limits = np.array([[locator.max(), (locator + column("to_end")).max()]])
    return tracks | {"threads": unique(column("thread")), "limits": limits}


def sum_up(runs: list[Columns]) -> Survey:
    if not runs:
        return Survey({}, set(), 1, 1)
    table = _by_track(concatenate([{name: run[name] for name in ("track", *Extent._fields)} for run in runs]))
    extents = map(Extent, *(table[name].tolist() for name in Extent._fields))
    threads = unique(*(run["threads"] for run in runs)).tolist()
    begins, ends = np.concatenate([run["limits"] for run in runs]).max(axis=0).tolist()
    by_track = dict(zip(table["track"].tolist(), extents, strict=True))
    return Survey(by_track, set(threads), begins + 1, max(begins, ends) + 1)


def widest(one: Extent, other: Extent) -> Extent:
    return Extent(*(bound(a, b) for bound, a, b in zip((min, max, min, max), one, other, strict=True)))


def _by_track(table: Columns) -> Columns:
    table = sort_table(table, "track")
    firsts = run_starts(table["track"])
    bounds = zip(Extent._fields, (np.minimum, np.maximum) * 2, strict=True)
    return {"track": table["track"][firsts]} | {name: bound.reduceat(table[name], firsts) for name, bound in bounds}


def short_names(paths: Iterable[str]) -> list[str]:
    """As few of the last steps of each path as tell them all apart."""
    steps = [path.split("/") for path in paths]
    for count in range(1, max(map(len, steps)) + 1):
        if len(set(names := ["/".join(each[-count:]) for each in steps])) == len(set(map(tuple, steps))):
            break
    return names
