"""What statistics are grouped by. A key of `--by` is a class here, and an entry in `_BY_KEY`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...core.numbering import integers, number, numbering
from ...index.reading.args import encoded_args
from ...index.reading.store import EventColumn, Events, Index
from ..events.listing import list_by
from ..events.ordering import FILE_ORDER
from ..scope.arg_values import arg_text
from ..scope.filter_syntax import quote
from ..scope.selection import Scope, select

MAX_ARG_VALUES = 1_000_000

_ARGS_AT_ONCE = 1 << 15


class Grouping:
    """Gives each event a small number, and each number a name. This one goes by a column of strings."""

    def __init__(self, index: Index, by: str, across_traces: bool = False) -> None:
        """With `across_traces`, names have no ids in them, as those change from run to run."""
        self.index, self.by, self._across_traces = index, by, across_traces
        self.merged = self._merged()
        """Each id's group, where several have one name: addresses in one function, or threads."""

    def _merged(self) -> Array | None:
        aliases = self.index.aliases
        if self.by != "name" or len(firsts := {name: id for id, name in aliases.items()}) == len(aliases):
            return None
        merged = np.arange(self.index.string_count)
        merged[list(aliases)] = [firsts[name] for name in aliases.values()]
        return merged

    def events(self, scope: Scope, kind: Kind) -> Iterator[Events]:
        """Those in scope, in the batches in which `of` is quickest."""
        return select(self.index, scope, [kind])

    def of(self, events: Events) -> Array:
        ids = events[cast(EventColumn, self.by)]
        return ids if self.merged is None else self.merged.take(ids)

    def names(self, groups: Array) -> list[str]:
        return self.index.strings(groups)

    def ids(self, groups: Array) -> dict[str, Array]:
        """Columns that tell apart groups of one name."""
        return {}

    def term(self, group: int) -> str:
        """A filter that keeps just this group."""
        return self.term_for_name(*self.names(np.array([group])))

    def term_for_name(self, name: str) -> str:
        """A filter that keeps the groups of this name, in any trace."""
        return f"{self.by}={quote(name)}"


class ByThread(Grouping):
    def _merged(self) -> Array | None:
        if not self._across_traces:
            return None
        _, places = number(self.short_names(np.arange(len(self.index.catalog.threads))))
        return np.unique(places, return_index=True)[1].take(places)

    def short_names(self, groups: Array) -> list[str]:
        threads = self.index.catalog.threads
        return [threads[id].name or threads[id].label for id in groups.tolist()]

    def names(self, groups: Array) -> list[str]:
        threads = self.index.catalog.threads
        return self.short_names(groups) if self._across_traces else [threads[id].label for id in groups.tolist()]

    def ids(self, groups: Array) -> dict[str, Array]:
        return {key: self.index.thread_facts[key][groups] for key in ("pid", "tid")}

    def term(self, group: int) -> str:
        thread = self.index.catalog.threads[group]
        if thread.tid is None:
            return f"process={quote(thread.label)}"
        return f"thread={quote(thread.label)} pid={quote(str(thread.pid))}"


class BySeries(Grouping):
    """Each counter of each process."""

    def of(self, events: Events) -> Array:
        return events["track"]

    def names(self, groups: Array) -> list[str]:
        return [self.index.catalog.tracks[track].name for track in groups.tolist()]

    def ids(self, groups: Array) -> dict[str, Array]:
        return {"pid": self.index.thread_facts["pid"][self.index.track_threads[groups]]}

    def term(self, group: int) -> str:
        [pid] = self.ids(np.array([group]))["pid"]
        return super().term(group) + ("" if pid is None else f" pid={quote(str(pid))}")


class ByArg(Grouping):
    """Values are numbered as they are met."""

    def __init__(self, index: Index, by: str) -> None:
        super().__init__(index, by)
        self._key = by.removeprefix("args.")
        self._values: defaultdict[str, int] = numbering()
        self._names: list[str] = []

    def events(self, scope: Scope, kind: Kind) -> Iterator[Events]:
        return list_by(self.index, scope, [kind], FILE_ORDER).batches(size=_ARGS_AT_ONCE)

    def of(self, events: Events) -> Array:
        distinct, places = number(encoded_args(events).tolist())
        groups = integers([self._values[arg_text(args, self._key) or ""] for args in distinct]).take(places)
        if len(self._values) > MAX_ARG_VALUES:
            raise TraceError(f"{self.by} has over {MAX_ARG_VALUES:,} values; narrow the scope to group by it")
        return groups

    def names(self, groups: Array) -> list[str]:
        if len(self._names) < len(self._values):
            self._names = list(self._values)
        return [self._names[group] for group in groups.tolist()]

    def term_for_name(self, name: str) -> str:
        key = f"args.{quote(self._key)}"
        return f"{key}={quote(name)}" if name else f"!{key}~."


_BY_KEY = {"name": Grouping, "detail": Grouping, "category": Grouping, "thread": ByThread}
GROUPINGS = tuple(_BY_KEY)


def grouping_by(index: Index, by: str, across_traces: bool = False) -> Grouping:
    if by in _BY_KEY:
        return _BY_KEY[by](index, by, across_traces)
    if by.startswith("args.") and by != "args.":
        return ByArg(index, by)
    raise TraceError(f"cannot group by {by!r}; choose from {', '.join(GROUPINGS)} or args.KEY")
