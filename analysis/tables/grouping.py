"""What statistics are grouped by. A key of `--by` is a class here, and an entry in `_BY_KEY`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, cast

import numpy as np

from ...core.arrays import distinct, unique
from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...core.numbering import integers, number, numbering
from ...index.reading.args import encoded_args
from ...index.reading.store import EventColumn, Events, Index
from ..events.listing import list_by
from ..events.ordering import FILE_ORDER
from ..scope.arg_values import arg_text
from ..scope.filter_syntax import quote
from ..scope.name_patterns import pattern_of
from ..scope.selection import Scope, counted_once, select

MAX_VALUES = 1_000_000
KEY_SEPARATOR = " | "

_ARGS_AT_ONCE = 1 << 15


class Grouping:
    """Gives each event a small number, and each number a name. This one goes by a column of strings."""

    def __init__(self, index: Index, by: str, across_traces: bool = False) -> None:
        """With `across_traces`, names have no ids in them, as those change from run to run."""
        self.index, self.by, self._across_traces = index, by, across_traces
        self.merged = self._merged()
        """Each id's group, where several have one name: addresses in one function, or threads."""

    @property
    def is_by_name(self) -> bool:
        return self.by in ("name", "pattern")

    def _merged(self) -> Array | None:
        aliases = self.index.aliases
        if self.by != "name" or len(firsts := {name: id for id, name in aliases.items()}) == len(aliases):
            return None
        merged = np.arange(self.index.string_count)
        merged[list(aliases)] = [firsts[name] for name in aliases.values()]
        return merged

    def counted(self, scope: Scope) -> Scope:
        """What two sources both recorded counts once, unless each source has groups of its own."""
        return scope if "source" in map(str.strip, self.by.split(",")) else counted_once(self.index, scope)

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


class ByProcess(Grouping):
    """A process's group is its first thread."""

    def _merged(self) -> Array:
        threads = self.index.catalog.threads
        names = self.names(np.arange(len(threads)))
        _, places = number(names if self._across_traces else [thread.process_key for thread in threads])
        return np.unique(places, return_index=True)[1].take(places)

    def of(self, events: Events) -> Array:
        return cast(Array, self.merged).take(events["thread"])

    def names(self, groups: Array) -> list[str]:
        threads = map(self.index.catalog.threads.__getitem__, groups.tolist())
        return [each.process if self._across_traces and each.process else each.process_label for each in threads]

    def ids(self, groups: Array) -> dict[str, Array]:
        return {"pid": self.index.thread_facts["pid"][groups]}

    def term(self, group: int) -> str:
        pid = self.index.catalog.threads[group].pid
        return super().term(group) + ("" if pid is None else f" pid={quote(str(pid))}")


class BySource(Grouping):
    def names(self, groups: Array) -> list[str]:
        return [self.index.header.sources[source].name for source in groups.tolist()]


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


class _AsMet(Grouping):
    """Values are numbered as they are met."""

    def __init__(self, index: Index, by: str, across_traces: bool = False) -> None:
        super().__init__(index, by, across_traces)
        self._numbers: defaultdict[Hashable, int] = numbering()
        self._listed: list[Any] = []

    def _number(self, values: Iterable[Hashable]) -> Array:
        groups = integers([self._numbers[value] for value in values])
        if len(self._numbers) > MAX_VALUES:
            raise TraceError(f"{self.by} has over {MAX_VALUES:,} values; narrow the scope to group by it")
        return groups

    def _values(self, groups: Array) -> list[Any]:
        if len(self._listed) < len(self._numbers):
            self._listed = list(self._numbers)
        return [self._listed[group] for group in groups.tolist()]

    def names(self, groups: Array) -> list[str]:
        return self._values(groups)


class ByArg(_AsMet):
    def events(self, scope: Scope, kind: Kind) -> Iterator[Events]:
        return list_by(self.index, scope, [kind], FILE_ORDER).batches(size=_ARGS_AT_ONCE)

    def of(self, events: Events) -> Array:
        texts, places = number(encoded_args(events).tolist())
        key = self.by.removeprefix("args.")
        return self._number(arg_text(args, key) or "" for args in texts).take(places)

    def term_for_name(self, name: str) -> str:
        key = f"args.{quote(self.by.removeprefix('args.'))}"
        return f"{key}={quote(name)}" if name else f"!{key}~."


class ByPattern(_AsMet):
    """Names with their numbers folded. Within one trace, a name that is alone in its pattern stays as it is."""

    def __init__(self, index: Index, by: str, across_traces: bool = False) -> None:
        super().__init__(index, by, across_traces)
        self._groups = np.zeros(index.string_count, np.int32)  # 1 more than the group; 0 until met
        self._only_name: dict[int, str | None] = {}

    def of(self, events: Events) -> Array:
        if len(new := unique(events["name"][self._groups.take(events["name"]) == 0])):
            names = self.index.strings(new)
            groups = self._number(map(pattern_of, names))
            for group, name in zip(groups.tolist(), names, strict=True):
                if self._only_name.setdefault(group, name) != name:
                    self._only_name[group] = None
            self._groups[new] = groups + 1
        return self._groups.take(events["name"]).astype(np.int64) - 1

    def names(self, groups: Array) -> list[str]:
        patterns = self._values(groups)
        if self._across_traces:
            return patterns
        return [self._only_name[group] or pattern for group, pattern in zip(groups.tolist(), patterns, strict=True)]

    def term_for_name(self, name: str) -> str:
        return f"pattern={quote(pattern_of(name))}"


class ByKeys(_AsMet):
    """Each combination of the groups of several keys."""

    def __init__(self, index: Index, by: str, across_traces: bool = False) -> None:
        super().__init__(index, by, across_traces)
        self._parts = [grouping_by(index, key.strip(), across_traces) for key in by.split(",")]

    def events(self, scope: Scope, kind: Kind) -> Iterator[Events]:
        return max(self._parts, key=lambda part: isinstance(part, ByArg)).events(scope, kind)

    def of(self, events: Events) -> Array:
        columns = [part.of(events) for part in self._parts]
        firsts = places = np.zeros(len(events), np.int64)
        for column in columns:
            firsts, places = distinct(places.astype(np.int64) << 32 | column)
        return self._number(zip(*(column[firsts].tolist() for column in columns), strict=True)).take(places)

    def by_key(self, groups: Array) -> dict[str, list[str]]:
        """The name that each key gives these groups."""
        columns = np.array(self._values(groups), np.int64).reshape(-1, len(self._parts)).T
        return {part.by: part.names(column) for part, column in zip(self._parts, columns, strict=True)}

    def names(self, groups: Array) -> list[str]:
        return list(map(KEY_SEPARATOR.join, zip(*self.by_key(groups).values(), strict=True)))

    def term(self, group: int) -> str:
        [groups] = self._values(np.array([group]))
        return " ".join(part.term(each) for part, each in zip(self._parts, groups, strict=True))

    def term_for_name(self, name: str) -> str:
        names = name.split(KEY_SEPARATOR)
        if len(names) != len(self._parts):  # a value holds the separator
            known = zip(*self.by_key(np.arange(len(self._numbers))).values(), strict=True)
            names = list(next((each for each in known if KEY_SEPARATOR.join(each) == name), names))
        return " ".join(part.term_for_name(each) for part, each in zip(self._parts, names, strict=False))


_BY_KEY = {
    "name": Grouping,
    "detail": Grouping,
    "category": Grouping,
    "thread": ByThread,
    "process": ByProcess,
    "pattern": ByPattern,
    "source": BySource,
}
GROUPINGS = tuple(_BY_KEY)


def grouping_by(index: Index, by: str, across_traces: bool = False) -> Grouping:
    """`by` is a key, or several with commas between them."""
    if by in _BY_KEY:
        return _BY_KEY[by](index, by, across_traces)
    keys = [key.strip() for key in by.split(",")]
    is_one_arg = by.startswith("args.") and not any(key in _BY_KEY or key.startswith("args.") for key in keys[1:])
    if is_one_arg and by != "args.":
        return ByArg(index, by)
    if len(keys) > 1:
        return ByKeys(index, by, across_traces)
    raise TraceError(f"cannot group by {by!r}; choose from {', '.join(GROUPINGS)} or args.KEY")
