"""The durations of one name in two traces, or its periods, in the same buckets."""

from typing import Any, NamedTuple

from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...index.reading.ranking import Ranking
from ..events.listing import list_events
from ..query import Query
from ..scope.filter_syntax import quote
from ..scope.naming_hint import no_such_name
from ..scope.selection import counted_once, select
from .distribution import bucket_counts, bucket_edges, percentiles
from .table import Row

_PERCENTS = {"max_ns": 100, "p99_ns": 99, "p90_ns": 90, "p50_ns": 50, "min_ns": 0}
_BUCKETS = 14


class Histogram(NamedTuple):
    figures: Row
    """`count` and percentiles, which are None if the count is 0."""
    counts: Array

    @property
    def shares(self) -> Array:
        """Of its own run, whose length then makes no difference."""
        shares: Array = self.counts / max(self.figures["count"], 1)
        return shares


class Histograms(NamedTuple):
    edges: Array
    old: Histogram
    new: Histogram

    def buckets(self) -> list[Row]:
        old, new = self.old, self.new
        columns = {"from_ns": self.edges[:-1], "to_ns": self.edges[1:], "old_count": old.counts}
        columns |= {"new_count": new.counts, "old_percent": 100 * old.shares, "new_percent": 100 * new.shares}
        rows = zip(*(values.round(3).tolist() for values in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows if row[0] < row[1]]


def overlay(old: Ranking, new: Ranking, buckets: int) -> Histograms:
    """Of two rankings, longest first. One of them may be empty."""
    edges = bucket_edges([each for each in (old, new) if each.count], buckets)

    def side(ranking: Ranking) -> Histogram:
        if not ranking.count:
            return Histogram({"count": 0} | dict.fromkeys(reversed(_PERCENTS)), 0 * edges[1:])
        figures = zip(_PERCENTS, percentiles(ranking, list(_PERCENTS.values())), strict=True)
        return Histogram({"count": ranking.count} | dict(reversed(list(figures))), bucket_counts(ranking, edges))

    return Histograms(edges, side(old), side(new))


def compare_histograms(old: Query, new: Query, name: str, period: bool) -> dict[str, Any]:
    """An instant has no duration, so its periods are compared unasked."""
    term = f"name={quote(name)}"
    if not period:
        scopes = [(each.index, counted_once(each.index, each.scope.narrowed(term))) for each in (old, new)]
        rankings = [list_events(*scope, "duration", (Kind.SPAN,)).ranking for scope in scopes]
        period = not any(ranking.count for ranking in rankings)
        if period and not any(any(select(*scope, [Kind.INSTANT])) for scope in scopes):
            raise no_such_name(new.index, new.scope, name)
    if period:
        rankings = [_periods(old, name, "the old trace"), _periods(new, name, "the new trace")]
    found = overlay(rankings[0], rankings[1], _BUCKETS)
    of = "periods" if period else "durations"
    return {"name": name, "of": of, "old": found.old.figures, "new": found.new.figures, "histogram": found.buckets()}


def _periods(query: Query, name: str, title: str) -> Ranking:
    try:
        return query.periods(name, keep=1).longest_first
    except TraceError as error:
        raise TraceError(f"{title}: {error}") from error
