"""The file of each descriptor, in a log recorded without `-y`."""

from itertools import pairwise

import numpy as np

from ...core.arrays import Columns, concatenate, take
from ..common.descriptor_calls import Action, changes
from ..common.descriptors import DescriptorTables, distinct_questions, files_at
from ..contract import Sink, Stash
from .syntax import Body

_SAMPLE_STEP = 1 << 8
_SAMPLES_IN_WINDOW = 1 << 7
_FOREVER = np.iinfo(np.int64).max


class Files:
    """Gathers what calls do to descriptors, replays that in order, and then answers in any process.

    Changes do not come in order: a child runs before its `fork` returns, and `-ff` has a file for each thread.
    They wait on disk, and are replayed a window of moments at a time.
    """

    def __init__(self, out: Sink) -> None:
        self._out = out
        self._changes: list[tuple[int, int, Stash]] = []
        self._samples: list[int] = []
        self._questions: list[tuple[int, int, Stash]] = []
        """Like the changes: for each table of calls, a first and a last moment, and its threads and descriptors."""
        self._cuts: list[int] = []
        self._histories: list[Stash] = []

    def add(self, calls: Columns) -> None:
        if len(rows := np.flatnonzero(calls["fd"] >= 0)):
            asked, moments = {key: calls[key].take(rows) for key in ("tid", "fd")}, calls["moment"].take(rows)
            asked = take(asked, distinct_questions(*asked.values()))
            self._questions.append((int(moments.min()), int(moments.max()), self._out.stash(asked)))
        # With `-qq` there is no such line, and a thread's `exit` is the last that is heard of it.
        found = changes(np.where(calls["body"] == int(Body.EXIT), np.int8(Action.LEAVE), calls["effect"]), calls)
        if len(when := found["when"]):
            self._changes.append((int(when.min()), int(when.max()), self._out.stash(found)))
            self._samples += np.sort(when)[_SAMPLE_STEP // 2 :: _SAMPLE_STEP].tolist()

    def replay(self) -> None:
        if not self._changes:
            return
        self._cuts = sorted(set(sorted(self._samples)[_SAMPLES_IN_WINDOW::_SAMPLES_IN_WINDOW]))
        tables = DescriptorTables()
        for start, stop in pairwise([-_FOREVER, *self._cuts, _FOREVER]):
            stashed = (stash.load() for first, last, stash in self._changes if first < stop and last >= start)
            found = concatenate(
                [take(part, np.flatnonzero((part["when"] >= start) & (part["when"] < stop))) for part in stashed]
            )
            asked = [stash.load() for first, last, stash in self._questions if first < stop and last >= start]
            tids, fds = (
                np.concatenate([np.zeros(0, np.int32), *(part[key] for part in asked)]) for key in ("tid", "fd")
            )
            history = tables.replay(**take(found, np.argsort(found["when"], kind="stable")), asking=(tids, fds))
            self._histories.append(self._out.stash(history))

    def fill(self, calls: Columns) -> None:
        """Give the calls on a descriptor their detail."""
        if not self._histories:
            return
        asking = np.flatnonzero(calls["fd"] >= 0)
        windows = np.searchsorted(self._cuts, calls["moment"][asking], "right")
        for window in np.flatnonzero(np.bincount(windows)).tolist():
            rows = asking.compress(windows == window)
            history = self._histories[window].load()
            calls["detail"][rows] = files_at(history, *(calls[key].take(rows) for key in ("tid", "moment", "fd")))
