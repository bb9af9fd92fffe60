"""What statistics are grouped by."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...core.numbering import integers, number, numbering
from ...index.reading.args import encoded_args
from ...index.reading.events import Events
from ...index.reading.store import Index
from ..events.listing import list_for_args
from ..scope.arg_values import arg_text
from ..scope.filter_syntax import quote
from ..scope.selection import Scope, select

GROUPINGS = ("name", "detail", "category", "thread")
MAX_ARG_VALUES = 1_000_000

_ARGS_AT_ONCE = 1 << 15


class Grouping:
    """Gives each event a small number, and each number a name. `by` is one of `GROUPINGS`, or `args.KEY`."""

    def __init__(self, index: Index, by: str, threads_by_name: bool = False) -> None:
        """With `threads_by_name`, threads of one name are one group, as ids change from run to run."""
        if by not in GROUPINGS and not (by.startswith("args.") and by[5:]):
            raise TraceError(f"cannot group by {by!r}; choose from {', '.join(GROUPINGS)} or args.KEY")
        self._index, self.by = index, by
        self._arg_values: defaultdict[str, int] = numbering()
        self._arg_names: list[str] = []
        self.merged: Array | None = None
        """Each id's group, where several have one name: addresses in one function, or threads."""
        self._threads_by_name = threads_by_name
        if by == "thread" and threads_by_name:
            _, places = number(thread.name or thread.label for thread in index.catalog.threads)
            self.merged = np.unique(places, return_index=True)[1][places]
        if by == "name" and len(firsts := {name: id for id, name in index.aliases.items()}) < len(index.aliases):
            self.merged = np.arange(index.string_count)
            self.merged[list(index.aliases)] = [firsts[name] for name in index.aliases.values()]

    def of(self, events: Events) -> Array:
        if self.merged is not None:
            return self.merged.take(events[self.by])
        if self.by in GROUPINGS:
            return events[self.by]
        distinct, places = number(encoded_args(events).tolist())
        groups = integers([self._arg_values[arg_text(args, self.by[5:]) or ""] for args in distinct]).take(places)
        if len(self._arg_values) > MAX_ARG_VALUES:
            raise TraceError(f"{self.by} has over {MAX_ARG_VALUES:,} values; narrow the scope to group by it")
        return groups

    def events(self, scope: Scope, kind: Kind) -> Iterator[Events]:
        """Those in scope, in the batches in which `of` is quickest."""
        if self.by in GROUPINGS:
            return select(self._index, scope, [kind])
        return list_for_args(self._index, scope, [kind]).batches(size=_ARGS_AT_ONCE)

    def names(self, groups: Array) -> list[str]:
        if self.by == "thread":
            threads = [self._index.catalog.threads[thread] for thread in groups.tolist()]
            return [thread.name if self._threads_by_name and thread.name else thread.label for thread in threads]
        if self.by in GROUPINGS:
            return self._index.strings(groups)
        if len(self._arg_names) < len(self._arg_values):
            self._arg_names = list(self._arg_values)
        return [self._arg_names[group] for group in groups.tolist()]

    def term(self, group: int) -> str:
        """A filter that keeps just this group."""
        [name] = self.names(np.array([group]))
        if self.by == "thread":
            thread = self._index.catalog.threads[group]
            return (
                f"thread={quote(name)} pid={quote(str(thread.pid))}"
                if thread.tid is not None
                else f"process={quote(name)}"
            )
        if self.by in GROUPINGS:
            return f"{self.by}={quote(name)}"
        return self.args_term(name)

    def args_term(self, name: str) -> str:
        key = f"args.{quote(self.by[5:])}"
        return f"{key}={quote(name)}" if name else f"!{key}~."
