"""How long a run is, in seconds or in instances of a name, so that runs of unequal length can be compared."""

from ...core.errors import TraceError
from ...index.reading.store import Index
from ..scope.filter_syntax import quote
from ..scope.selection import Scope
from .kinds import INSTANTS, SPANS, Statistics
from .statistics import STATE_COLUMNS

SUMS = frozenset({"total_ns", "self_ns", "count", "points", *STATE_COLUMNS})
"""The figures that grow with the length of a run."""


def duration_ns(index: Index, scope: Scope) -> int:
    """A range may reach beyond the trace, and that part does not count."""
    start, end = scope.limits(index)
    return max(min(end, index.header.end_ns) - max(start, index.header.start_ns), 0)


def run_lengths(old: Statistics, new: Statistics, per: str) -> tuple[float, float]:
    return run_length(old, per, "the old trace"), run_length(new, per, "the new trace")


def run_length(run: Statistics, per: str, title: str) -> float:
    """`per` is `second`, the name of a span or an instant, or a filter that starts with `name=` or `pattern=`.

    Only the range of the scope applies: a filter that picks the layouts must not hide the frames that they are per.
    """
    index, scope = run.trace.index, Scope(run.scope.start_ns, run.scope.end_ns)
    if per == "second":
        if not (length_ns := duration_ns(index, scope)):
            raise TraceError(f"{title} has no length, so it has nothing per second")
        return length_ns / 1e9
    for kind in (SPANS, INSTANTS):
        if per.startswith(("name=", "pattern=")):
            rows = list(Statistics(run.trace, scope.narrowed(per), kind).rows())
        elif not (rows := Statistics(run.trace, scope, kind).named(per)) and "N" in per:
            rows = list(Statistics(run.trace, scope.narrowed(f"pattern={quote(per)}"), kind).rows())
        if rows:
            return int(sum(row["count"] for row in rows))
    from ..scope.naming_hint import no_such_name

    raise no_such_name(index, scope, per, f"span or instant in {title}")
