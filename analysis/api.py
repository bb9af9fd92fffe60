"""The Python API."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ..core.errors import TraceError
from ..core.units import parse_duration
from ..index.reading.store import Index
from .events.listing import list_events
from .events.records import Event, records
from .overview import info
from .scope.filter_syntax import quote
from .scope.selection import Scope, compiled
from .scope.time_range import parse_range
from .tables.grouping import Grouping
from .tables.statistics import statistics
from .tables.table import Row, first_rows

if TYPE_CHECKING:
    from .profiles.profile import Profile
    from .tables.comparison import Side


def make_scope(index: Index, range: str | None = None, where: str | None = None, name: str | None = None) -> Scope:
    """A scope from the texts of `--range`, `--where` and `--name`."""
    if where:
        compiled(index, where)  # a mistake is pointed at in the text as it was typed
    start_ns, end_ns = parse_range(index, range) if range else (None, None)
    scope = Scope(start_ns, end_ns, where=(where or "").strip())
    return scope if name is None else scope.narrowed(f"name={quote(name)}")


class Trace:
    """An indexed trace. `range` and `where` take the same text as on the command line; results have its JSON keys."""

    def __init__(
        self,
        index: Index,
        symbols: Sequence[str | os.PathLike[str]] = (),
        sysroot: str | os.PathLike[str] | None = None,
    ) -> None:
        self.index = index
        self._symbols = [os.fspath(file) for file in symbols], None if sysroot is None else os.fspath(sysroot)
        if symbols or sysroot or index.header.format == "ctf":
            from .symbols.span_names import name_spans

            name_spans(index, *self._symbols)

    @cached_property
    def profile(self) -> "Profile":
        from .profiles.profile import Profile

        return Profile(self.index, *self._symbols)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.index.close()

    def info(self, *, range: str | None = None, where: str | None = None) -> dict[str, Any]:
        """Format, times, counts, threads and problems."""
        return info(self.index, make_scope(self.index, range, where))

    def stats(
        self,
        kind: str = "spans",
        *,
        by: str = "name",
        sort: str | None = None,
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> list[Row]:
        """Statistics of `spans`, `instants`, `counters` or `states`, largest first."""
        scope = make_scope(self.index, range, where)
        return list(statistics(self.index, scope, kind, Grouping(self.index, by), sort, top).rows())

    def top(
        self,
        by: str = "function",
        *,
        sort: str = "self",
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> list[Row]:
        """Where the samples are, by `function`, `module`, `process`, `thread` or `address`."""
        from .profiles.top import Top

        return list(Top(self.profile, make_scope(self.index, range, where)).table(by, sort, top).rows())

    def tree(
        self,
        *,
        invert: bool = False,
        source: str | None = None,
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> Iterator[Row]:
        """The call tree of `samples` or `spans`, each row followed by those below it."""
        from .profiles.branches import heaviest, roots
        from .profiles.call_tree import call_tree

        tree = call_tree(self.profile, make_scope(self.index, range, where), source=source)
        return (branch.row() for branch in heaviest(roots(tree, invert), top))

    def explain(
        self, name: str, *, top: int | None = None, range: str | None = None, where: str | None = None
    ) -> dict[str, Any]:
        """Why the slowest span of this name took longer than the median one."""
        from .explain.explanation import explain

        return explain(self.profile, make_scope(self.index, range, where), name).as_dict(top)

    def periods(
        self,
        name: str,
        *,
        budget: str | None = None,
        top: int | None = 30,
        range: str | None = None,
        where: str | None = None,
    ) -> dict[str, Any]:
        """The time from each event of this name to the next: figures, a histogram, and the `top` slowest."""
        from .tables.periods import Periods

        budget_ns = None if budget is None else parse_duration(budget)
        return Periods(self.index, make_scope(self.index, range, where), name, top).as_dict(budget_ns)

    def diff(
        self,
        old: "Trace",
        kind: str | None = None,
        *,
        by: str = "name",
        sort: str | None = None,
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> list[Row]:
        """What changed from `old` to this trace, biggest first."""
        from .tables.comparison import MEASURES, biggest_first, changes, common_kind

        if (kind := kind or common_kind(old.index, self.index)) not in MEASURES:
            raise TraceError(f"cannot compare {kind!r}; choose from {', '.join(MEASURES)}")
        parts = changes(old._side(range, where), self._side(range, where), kind, by)
        return list(first_rows(parts, biggest_first(kind, sort), top).rows())

    def check(
        self,
        *rules: str,
        base: "Trace | None" = None,
        range: str | None = None,
        where: str | None = None,
        allow_missing: bool = False,
    ) -> list[Row]:
        """A row for each rule, with `passed` and its figures."""
        from .tables.rules import check, parse_rule

        old = base._side(range, where) if base else None
        return check(list(map(parse_rule, rules)), self._side(range, where), old, allow_missing)

    def _side(self, range: str | None, where: str | None) -> "Side":
        from .tables.comparison import Side

        return Side(self.profile, make_scope(self.index, range, where))

    def events(
        self,
        name: str | None = None,
        *,
        sort: str = "time",
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
        args: bool = True,
    ) -> Iterator[Event]:
        """Events by `time`, or longest first by `duration` or `self`. Without `args` the trace itself is not read."""
        listing = list_events(self.index, make_scope(self.index, range, where, name), sort)
        return (event for events in listing.batches(top) for batch in records(events, args) for event in batch)

    def cut(
        self, path: str | os.PathLike[str], *, range: str | None = None, where: str | None = None, force: bool = False
    ) -> int:
        """Save the scope as Chrome JSON. Returns the number of events."""
        return self.export(path, "chrome", range=range, where=where, force=force)

    def export(
        self,
        path: str | os.PathLike[str],
        to: str,
        *,
        source: str | None = None,
        range: str | None = None,
        where: str | None = None,
        force: bool = False,
    ) -> int:
        """Write the scope as `chrome`, `sqlite`, `callgrind` or `folded`. Returns how many events or call paths."""
        from ..export.formats import export

        scope = make_scope(self.index, range, where)
        return export(self.profile, scope, to, os.fspath(path), force=force, source=source)
