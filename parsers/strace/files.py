"""The file of each descriptor, in a log recorded without `-y`."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, distinct, ranges, scramble, take
from ...core.columns import only
from ...core.external_sort import Run, moved, split_runs
from ...core.model import MAX_TIME_NS, Array
from ...core.numbering import integers
from ..common.descriptor_calls import Action, changes
from ..common.descriptors import DescriptorTables, distinct_questions, files_at
from ..common.polls import poll_detail
from ..contract import Sink, Stash
from .syntax import Body
from .syscalls import Effect

_NO_CHANGES = dict.fromkeys(("when", "owner", "change", "fd", "value", "close_on_exec"), np.zeros(0, np.int64))
_QUESTION = ("tid", "moment", "fd")
_NO_QUESTIONS = dict.fromkeys(("tid", "fd"), np.zeros(0, np.int32))


class _Stretch(NamedTuple):
    """Columns that concern the moments from `first` to `last`, both included."""

    first: int
    last: int
    columns: Stash


class Uses(NamedTuple):
    """What a table of calls asks of descriptors, and does to them."""

    questions: _Stretch | None
    changes: list[Run]

    @classmethod
    def of(cls, calls: Columns, fd_lists: dict[int, list[int]], out: Sink) -> "Uses":
        questions, asked = None, take(only(calls, _QUESTION), np.flatnonzero(calls["fd"] >= 0))
        if len(rows := _polls(calls)):
            asked = concatenate([asked, _polled(calls, rows, fd_lists)[0]])
        if len(moments := asked.pop("moment")):
            asked = take(asked, distinct_questions(asked["tid"], asked["fd"]))
            questions = _Stretch(int(moments.min()), int(moments.max()), out.stash(asked))
        # With `-qq` there is no such line, and a thread's `exit` is the last that is heard of it.
        found = changes(np.where(calls["body"] == int(Body.EXIT), np.int8(Action.LEAVE), calls["effect"]), calls)
        return cls(questions, out.sorted_runs(found | {"order": np.arange(len(found["when"]))}, "when", "order"))

    def by_thread(self, tid: int, out: Sink) -> "Uses":
        """Those of lines without an id, once it is known."""
        if questions := self.questions:
            asked = questions.columns.load()
            questions = questions._replace(columns=out.stash(asked | {"tid": asked["tid"] + tid}))
        return Uses(questions, [moved(run, {"owner": tid}) for run in self.changes])


class Files:
    """Gathers what calls do to descriptors, replays that in order, and then answers in any process.

    Changes do not come in order: a child runs before its `fork` returns, and `-ff` has a file for each thread.
    """

    def __init__(self) -> None:
        self.fd_lists: dict[int, list[int]] = {}
        """The descriptors that each `value` of a poll stands for."""
        self._tables = DescriptorTables()
        self._changes: list[Run] = []
        self._count = 0
        self._questions: list[_Stretch] = []
        """The threads and descriptors of each table of calls."""
        self._histories: list[_Stretch] = []
        self._until = -MAX_TIME_NS
        """Calls before this moment have their answers in the histories, and have made their changes."""

    def add(self, uses: Uses) -> None:
        if uses.questions:
            self._questions.append(uses.questions)
        for run in uses.changes:
            self._changes += split_runs([moved(run, {"order": self._count})], self._until)[1]
            self._count += run.rows.count

    def replay(self, out: Sink, until: int) -> None:
        """Every call that begins before `until` has been added, if only by its first line."""
        ready, self._changes = split_runs(self._changes, until)
        for found in out.in_order(ready):
            self._replay(out, found, int(found["when"][-1]))
        self._replay(out, _NO_CHANGES, until - 1)
        self._questions = [each for each in self._questions if each.last >= until]

    def _replay(self, out: Sink, found: Columns, last: int) -> None:
        """A change counts only after its own moment, so those that are left matter to no call up to `last`."""
        first, self._until = self._until, last + 1
        parts = (each.columns.load() for each in self._questions if each.first <= last and each.last >= first)
        asked = concatenate([_NO_QUESTIONS, *parts])
        history = self._tables.replay(**{key: found[key] for key in _NO_CHANGES}, asking=(asked["tid"], asked["fd"]))
        self._histories.append(_Stretch(first, last, out.stash(history)))

    def fill(self, calls: Columns, out: Sink) -> None:
        """Give the calls on descriptors their detail."""
        if len(rows := np.flatnonzero(calls["fd"] >= 0)):
            calls["detail"][rows] = self._files(take(only(calls, _QUESTION), rows))
        if len(rows := _polls(calls)):
            polled, counts = _polled(calls, rows, self.fd_lists)
            files, starts = self._files(polled), counts.cumsum() - counts
            # Polls with the same list and the same file for each descriptor share a detail, which is made once.
            hashes = np.add.reduceat(scramble(files << 32 | polled["fd"]), starts)
            firsts, places = distinct(hashes + calls["value"].take(rows).astype(np.uint64))
            names = iter(out.texts(files.take(ranges(starts[firsts], counts[firsts])).tolist()))
            lists = (self.fd_lists[value] for value in calls["value"][rows[firsts]].tolist())
            details = [poll_detail(fds, [next(names) for _ in fds]) for fds in lists]
            calls["detail"][rows] = out.strings(details).take(places)

    def _files(self, questions: Columns) -> Array:
        files, places = np.zeros(len(questions["fd"]), np.int64), self._places(questions["moment"])
        for place in np.flatnonzero(np.bincount(places)).tolist():
            rows = np.flatnonzero(places == place)
            history = self._histories[place].columns.load()
            files[rows] = files_at(history, *(questions[key].take(rows) for key in _QUESTION))
        return files

    def keep_only(self, since: int, moments: Array) -> None:
        """Forget what neither the calls from `since` on need, nor those at some earlier moments."""
        needed = set(self._places(moments).tolist())
        self._histories = [each for place, each in enumerate(self._histories) if each.last >= since or place in needed]

    def _places(self, moments: Array) -> Array:
        return np.searchsorted([each.last for each in self._histories], moments)


def _polls(calls: Columns) -> Array:
    """Those whose files have to be looked up."""
    rows = np.flatnonzero(calls["effect"] == int(Effect.POLL))
    return rows.compress(calls["value"].take(rows) != 0)


def _polled(calls: Columns, rows: Array, fd_lists: dict[int, list[int]]) -> tuple[Columns, Array]:
    """A question for each descriptor of some polls, and how many each poll has."""
    values = calls["value"].take(rows).astype(np.int64)
    firsts, places = distinct(values)
    lists = [fd_lists[value] for value in values.take(firsts).tolist()]
    lengths = integers(list(map(len, lists)))
    starts, counts = (lengths.cumsum() - lengths).take(places), lengths.take(places)
    fds = np.concatenate(lists, dtype=np.int32).take(ranges(starts, counts))
    return {key: calls[key].take(rows).repeat(counts) for key in ("tid", "moment")} | {"fd": fds}, counts
