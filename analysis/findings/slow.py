"""Instances that are far slower than their like."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median_low
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import Array, Kind, Role
from ...index.reading.search import ids_at, ordinal_of, page_events, row_ordinals
from ...index.reading.store import Events, Index
from ..explain.needs import is_needed
from ..explain.subjects import Subject, lasting, place_of
from ..explain.threads import Event, listed, threads_of
from ..scope.filter_syntax import quote
from ..scope.name_patterns import pattern_of
from ..scope.selection import Scope, restrict
from ..tables.grouping import Grouping
from ..tables.statistics import of_spans
from ..timeline.busy import busy_of
from ..timeline.waits import are_waits, sounds_idle
from .suspect import MOST_REPEATS, MS, Run, Suspect

_LEAST_INSTANCES = 5
_MANY = 40
"""Of fewer instances, the slow ones themselves can be the p90."""
_TIMES_THE_MEDIAN = 2.5
_TIMES_P90 = 1.8
_PAGES_READ = 2048
_SPANS_JUDGED = 3 * MOST_REPEATS
_NEIGHBOURS = 256
_PATTERNED_NAMES = 20_000
_TINY = MS // 10
_LONG_TASK = 50 * MS
"""The least loss of a name whose instances differ widely, or are so tiny that any pre-emption dwarfs them."""


class _Like(NamedTuple):
    instances: int
    median: int
    p90: int
    name: str
    """That of a median instance."""
    pattern: str = ""

    @property
    def spread(self) -> int:
        """How many times p90 triples the median."""
        return int(math.log(max(self.p90, self.median, _TINY * 3) / max(self.median, 1), 3.01))

    @property
    def is_regular(self) -> bool:
        return not self.spread


def least_loss(run: Run) -> int:
    """Below this, an instance is ordinary jitter whatever its like take."""
    return max(min(max(run.duration // 200, 10 * MS), 50 * MS, run.duration // 20), MS)


def slow_instances(run: Run) -> Iterator[Suspect]:
    index, least = run.index, least_loss(run)
    spans = _long_spans(run, least)
    likes = _likes(index, unique(spans["name"]))
    names, places = np.unique(spans["name"], return_inverse=True)
    limits = np.array([_limit(run, likes.get(name)) for name in names.tolist()], np.float64)
    is_regular = np.array([name in likes and likes[name].is_regular for name in names.tolist()], bool)
    is_async = index.track_roles[spans["track"]] == Role.ASYNC  # most only say how long something was pending
    spans = spans.where((spans["duration"] >= limits[places]) & (is_regular[places] | ~is_async))
    spans = _longest_of_each_name(spans)
    facts = (spans["name"].tolist(), are_waits(spans).tolist(), threads_of(index).are_calls(spans).tolist())
    for span, name, is_wait, is_call in zip(listed(spans), *facts, strict=True):
        like, duration = likes[name], span.end - span.start
        if is_wait and not is_needed(index, span, among_others=True):
            continue
        if sounds_idle(span.name) and not (is_call or like.is_regular):
            continue
        nearby = _nearby(index, span.id)
        if len(nearby) >= _LEAST_INSTANCES and not like.pattern:
            order = np.argsort(nearby["duration"], kind="stable")
            count, typical = len(nearby), int(nearby["id"][order[(len(order) - 1) // 2]])
            if like.instances < _MANY:
                like = like._replace(p90=int(nearby["duration"][order[len(order) * 3 // 4]]))
        else:
            count, typical = like.instances, lasting(index, Scope(where=f"name={quote(like.name)}"), like.median)
        usual = place_of(index, typical)
        lost = duration - (usual.end - usual.start)
        if lost >= least and duration >= _TIMES_THE_MEDIAN * (usual.end - usual.start):
            subject = Subject(span.name, place_of(index, span.id), usual, count, like.pattern)
            yield Suspect(
                "slow",
                subject,
                lost,
                span.id,
                is_indirect=is_wait or is_call,
                spread=like.spread,
                source=int(index.events(span.id)["source"][0]),
            )


def is_first(index: Index, span: Event) -> bool:
    """Whether it is the first of its name on its row, as far as its neighbours show."""
    return not (_nearby(index, span.id)["start"] < span.start).any()


def _longest_of_each_name(spans: Events) -> Events:
    order = np.lexsort((-spans["duration"], spans["name"]))
    names = spans["name"][order]
    order = order[np.arange(len(order)) - names.searchsorted(names) < MOST_REPEATS]
    return spans.index.events(spans["id"][order[np.argsort(-spans["duration"][order], kind="stable")[:_SPANS_JUDGED]]])


def _limit(run: Run, like: _Like | None) -> float:
    if not like or like.instances < _LEAST_INSTANCES:
        return np.inf
    least = least_loss(run) if like.is_regular else max(min(_LONG_TASK, run.duration // 10), least_loss(run))
    p90 = like.p90 * _TIMES_P90 if like.instances >= _MANY else 0
    return max(like.median * _TIMES_THE_MEDIAN, like.median + least, p90)


def _long_spans(run: Run, least: int) -> Events:
    """From the pages that hold the longest."""
    index, peaks = run.index, run.index.pages["peak"]
    pages = np.flatnonzero(run.pages(index.rows.kind == Kind.SPAN) & (peaks >= least))
    spans = index.events(page_events(index, np.sort(pages[np.argsort(-peaks[pages], kind="stable")[:_PAGES_READ]])))
    spans = spans.where(spans["duration"] >= least)
    is_whole = (spans["unfinished"] == 0) & (spans["duration"] < run.duration * 0.9)
    return restrict(spans.where(is_whole & ~np.isin(spans["id"], busy_of(index).wrapper)), run.scope)


def _likes(index: Index, names: Array) -> dict[int, _Like]:
    """In the whole trace, whatever the scope. A name that occurs once is like those of its pattern."""
    if not len(names):
        return {}
    likes: dict[int, _Like] = {}
    lone: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for table in of_spans(Grouping(index, "name"), Scope()):
        figures = np.stack([table.columns[key] for key in ("count", "p50_ns", "p90_ns")], 1)
        rows = np.flatnonzero(np.isin(table.groups, names))
        for name, text, row in zip(table.groups[rows].tolist(), index.strings(table.groups[rows]), rows, strict=True):
            likes[name] = _Like(*figures[row].tolist(), text)  # type: ignore[call-arg]
        if any(like.instances == 1 and pattern_of(like.name) != like.name for like in likes.values()):
            rows = np.flatnonzero(figures[:, 0] == 1)[:_PATTERNED_NAMES]
            for text, duration in zip(index.strings(table.groups[rows]), figures[rows, 1].tolist(), strict=True):
                lone[pattern_of(text)].append((duration, text))
    for name, like in likes.items():
        if like.instances == 1 and (alike := sorted(lone.get(pattern := pattern_of(like.name), ()))):
            median = median_low(alike)
            likes[name] = _Like(len(alike), median[0], alike[len(alike) * 9 // 10][0], median[1], pattern)
    return likes


def _nearby(index: Index, id: int) -> Events:
    """Of its neighbours in its row, those of its name; and of its detail too, if there are enough."""
    span, ordinal = index.events(id), ordinal_of(index, id)
    first, stop = (int(edge[0]) for edge in row_ordinals(index, span["row"]))
    near = index.events(ids_at(index, np.arange(max(ordinal - _NEIGHBOURS, first), min(ordinal + _NEIGHBOURS, stop))))
    near = near.where(near["name"] == span["name"][0])
    alike = near.where(near["detail"] == span["detail"][0])
    return alike if len(alike) >= _LEAST_INSTANCES else near
