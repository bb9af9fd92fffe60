"""The Python API."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from ..core.errors import TraceError
from ..core.model import Array
from ..core.units import parse_duration
from ..index.reading.store import Index
from .events.records import Event, records
from .query import Query, make_scope
from .symbolized import Symbolized
from .tables.kinds import kind_named
from .tables.table import Row

if TYPE_CHECKING:
    from .profiles.transforms import Transforms


def _parsed(transforms: Iterable[str]) -> "Transforms":
    from .profiles.transforms import Transform

    return tuple(map(Transform.parse, [transforms] if isinstance(transforms, str) else transforms))


class Trace(Symbolized):
    """An indexed trace. `range` and `where` take the same text as on the command line; results have its JSON keys."""

    def __init__(
        self,
        index: Index,
        symbols: Sequence[str | os.PathLike[str]] = (),
        sysroot: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(index, [os.fspath(file) for file in symbols], None if sysroot is None else os.fspath(sysroot))
        self.name_spans()

    def _query(self, range: str | None, where: str | None, name: str | None = None) -> Query:
        return Query(self, make_scope(self.index, range, where, name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.index.close()

    def info(self, *, range: str | None = None, where: str | None = None) -> dict[str, Any]:
        """Format, times, counts, threads and problems."""
        return self._query(range, where).info()[0]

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
        """Statistics of `spans`, `instants`, `counters`, `states` or `flows`, largest first."""
        return list(self._query(range, where).stats(kind_named(kind), by).rows(sort, top))

    def top(
        self,
        by: str = "function",
        *,
        sort: str = "self",
        transforms: Iterable[str] = (),
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> list[Row]:
        """Where the samples are, by `function`, `module`, `process`, `thread` or `address`."""
        return list(self._query(range, where).top(_parsed(transforms)).table(by, sort, top).rows())

    def tree(
        self,
        *,
        invert: bool = False,
        callers: str | None = None,
        source: str | None = None,
        by: str | None = None,
        transforms: Iterable[str] = (),
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> Iterator[Row]:
        """The call tree of `samples` or `spans`, each row followed by those below it."""
        from .profiles.branches import heaviest

        if invert and callers is not None:
            raise TraceError("give either invert or callers, not both")
        first = self._query(range, where).branches(source, by, _parsed(transforms), invert, callers)
        return (branch.row() for branch in heaviest(first, top))

    def summary(self, *, top: int | None = None, range: str | None = None, where: str | None = None) -> dict[str, Any]:
        """What is slow and why, most time lost first; where the busy time went; a start-up, and its processes."""
        return self._query(range, where).summary().as_dict(top)

    def explain(
        self,
        name: str | None = None,
        *,
        at: str | None = None,
        period: bool = False,
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> dict[str, Any]:
        """Why the slowest span, or `period`, of this name took longer than the median; or where a range `at` went."""
        return self._query(range, where).explain_asked(name, at, period).as_dict(top)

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
        budget_ns = None if budget is None else parse_duration(budget)
        return self._query(range, where).periods(name, top).as_dict(budget_ns)

    def diff(
        self,
        old: "Trace",
        kind: str | None = None,
        *,
        by: str = "name",
        per: str = "run",
        sort: str | None = None,
        top: int | None = None,
        range: str | None = None,
        where: str | None = None,
    ) -> list[Row]:
        """What changed from `old` to this trace, biggest first. `per` is `run`, `second`, `instance` or a name."""
        found = self._query(range, where).diff(
            old._query(range, where), kind_named(kind) if kind else None, by, per=per
        )
        return list(found.rows(sort, top))

    def histograms(
        self, old: "Trace", name: str, *, period: bool = False, range: str | None = None, where: str | None = None
    ) -> dict[str, Any]:
        """The durations of a name, or each `period`, in `old` and in this trace, in the same buckets."""
        from .tables.histograms import compare_histograms

        return compare_histograms(old._query(range, where), self._query(range, where), name, period)

    def check(
        self,
        *rules: str,
        base: "Trace | None" = None,
        per: str = "run",
        range: str | None = None,
        where: str | None = None,
        allow_missing: bool = False,
    ) -> list[Row]:
        """A row for each rule, with `passed` and its figures."""
        from .tables.rules import check, parse_rule

        old = base._query(range, where) if base else None
        return check([parse_rule(rule, per) for rule in rules], self._query(range, where), old, allow_missing)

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
        listing = self._query(range, where, name).events(sort)
        return (event for events in listing.batches(top) for batch in records(events, args) for event in batch)

    def columns(
        self, *, range: str | None = None, where: str | None = None, args: Iterable[str] = ()
    ) -> dict[str, Array]:
        """The same events by time, as an array for each key, for a DataFrame. `args` are paths such as `data.url`."""
        paths = [args] if isinstance(args, str) else list(args) if isinstance(args, Iterable) else [args]
        if not all(isinstance(path, str) and path for path in paths):
            raise TraceError("args is a list of the args to make columns of, such as ['url', 'data.size']")
        return self._query(range, where).columns(paths)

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
        transforms: Iterable[str] = (),
        range: str | None = None,
        where: str | None = None,
        force: bool = False,
    ) -> int:
        """Write the scope as `chrome`, `sqlite`, `callgrind` or `folded`. Returns how many events or call paths."""
        from ..export.formats import export

        if (changes := _parsed(transforms)) and to in ("chrome", "sqlite"):
            raise TraceError("transforms go with callgrind or folded; try where")
        scope = make_scope(self.index, range, where)
        return export(self.profile, scope, to, os.fspath(path), force=force, transforms=changes, source=source)
