"""The questions about a trace. The API, the commands and the explorer all ask them here.

Each imports its own code, so that a command loads only what it asks.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..core.arrays import Columns
from ..core.errors import TraceError
from ..index.reading.store import Index
from .scope.filter_syntax import quote
from .scope.selection import Scope, compiled
from .scope.time_range import parse_range
from .symbolized import Symbolized

if TYPE_CHECKING:
    from .events.ordering import Listing
    from .explain.explanation import Explanation
    from .explain.subjects import Subject
    from .findings.summary import Summary
    from .profiles.branches import Branches
    from .profiles.call_tree import CallTree
    from .profiles.top import Top
    from .profiles.transforms import Transforms
    from .tables.comparison import Comparison
    from .tables.kinds import Statistics, StatKind
    from .tables.periods import Periods


def make_scope(index: Index, range: str | None = None, where: str | None = None, name: str | None = None) -> Scope:
    """A scope from the texts of `--range`, `--where` and `--name`."""
    if where:
        compiled(index, where)  # a mistake is pointed at in the text as it was typed
    start_ns, end_ns = parse_range(index, range) if range else (None, None)
    scope = Scope(start_ns, end_ns, where=(where or "").strip())
    return scope if name is None else scope.narrowed(f"name={quote(name)}")


@dataclass(frozen=True)
class Query:
    """A trace and a scope in it. Equal queries have equal answers, so one can be the key of a cache."""

    trace: Symbolized
    scope: Scope

    @property
    def index(self) -> Index:
        return self.trace.index

    def info(self) -> tuple[dict[str, Any], list[int]]:
        """What the scope holds, and the id of each thread that is listed."""
        from .overview import info

        return info(self.index, self.scope)

    def events(self, sort: str = "time") -> "Listing":
        from .events.listing import list_events

        return list_events(self.index, self.scope, sort)

    def columns(self, args: list[str]) -> Columns:
        from .events.columns import event_columns

        return event_columns(self.index, self.scope, args)

    def stats(
        self, kind: "StatKind", by: str = "name", transforms: "Transforms" = (), by_work: bool = False
    ) -> "Statistics":
        from .tables.kinds import Statistics

        return Statistics(self.trace, self.scope, kind, by, transforms, by_work=by_work)

    def diff(
        self,
        old: "Query",
        kind: "StatKind | None" = None,
        by: str = "name",
        transforms: "Transforms" = (),
        per: str = "run",
    ) -> "Comparison":
        """By default of the first kind that both traces have."""
        from .tables.comparison import Comparison
        from .tables.kinds import common_kind

        kind = kind or common_kind(old.index, self.index)
        before, after = (replace(each.stats(kind, by, transforms), across_traces=True) for each in (old, self))
        return Comparison(before, after, self.trace, kind, per)

    def top(self, transforms: "Transforms" = ()) -> "Top":
        """A transform that names no function is an error."""
        from .profiles.top import Top
        from .profiles.transforms import require_subjects

        top = Top(self.trace.profile, self.scope, transforms)
        require_subjects(top.profile.functions, transforms)
        return top

    def tree(
        self, source: str | None = None, by: str | None = None, transforms: "Transforms" = (), strict: bool = False
    ) -> "CallTree":
        """If `strict`, a transform that names nothing is an error."""
        from .profiles.call_tree import call_tree

        return call_tree(self.trace.profile, self.scope, transforms, source, by, strict)

    def branches(
        self, source: str | None, by: str | None, transforms: "Transforms", invert: bool, callers: str | None
    ) -> "Branches":
        """The first level of the tree: the outermost functions, the innermost, or the one whose `callers` follow."""
        from .profiles.branches import around, roots

        tree = self.tree(source, by, transforms, strict=True)
        return roots(tree, invert) if callers is None else around(tree, tree.functions.require(callers), upward=True)

    def summary(self) -> "Summary":
        from .findings.summary import Summary

        return Summary(self.trace, self.scope)

    def explain(self, what: "str | int | Subject") -> "Explanation":
        """The slowest span of a name, the event with an id, or a subject from a finding or from `explain.subjects`."""
        from .explain.subjects import an_event, explain, explain_name

        if isinstance(what, str):
            return explain_name(self.trace.profile, self.scope, what)
        return explain(self.trace.profile, an_event(self.index, self.scope, what) if isinstance(what, int) else what)

    def explain_asked(self, name: str | None, at: str | None, period: bool) -> "Explanation":
        """By the texts that the command and the API are given."""
        from .explain.subjects import a_range, a_slow_period

        if (name is None) == (at is None) or (period and name is None):
            raise TraceError("give either a name, or a range to explain")
        if name is not None:
            return self.explain(a_slow_period(self.periods(name, 1), 0) if period else name)
        start, end = Scope(*parse_range(self.index, at or "")).limits(self.index)
        return self.explain(a_range(self.index, self.scope, start, min(end, self.index.header.end_ns)))

    def periods(self, name: str, keep: int | None) -> "Periods":
        from .tables.periods import Periods

        return Periods(self.index, self.scope, name, keep)
