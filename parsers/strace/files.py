"""The file of each descriptor, in a log recorded without `-y`."""

from itertools import pairwise

import numpy as np

from ..arrays import Columns, concatenate, run_edges, take
from ..contract import Sink, Stash, Values
from ..descriptors import Change, DescriptorTables, files_at
from ..model import Array
from .decoding import MAX_FD
from .syntax import Body
from .syscalls import SHARES_FILES, Effect

_SAMPLE_STEP = 1 << 8
_SAMPLES_IN_WINDOW = 1 << 7
_CHANGE_COLUMNS = ("moment", "end_moment", "owner", "result", "fd", "value", "pair", "flags")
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
        self._askers: list[tuple[Array, Array, Array]] = []
        """For each table of calls, its threads, and the first and the last moment of each."""
        self._cuts: list[int] = []
        self._histories: list[Stash] = []

    def add(self, calls: Columns) -> None:
        """Calls are in order of thread and moment."""
        if not len(calls["tid"]):
            return
        firsts, lasts = run_edges(calls["tid"])
        self._askers.append((calls["tid"][firsts], calls["moment"][firsts], calls["moment"][lasts]))
        changes = _changes(calls)
        if len(when := changes["when"]):
            self._changes.append((int(when.min()), int(when.max()), self._out.stash(changes)))
            self._samples += np.sort(when)[_SAMPLE_STEP // 2 :: _SAMPLE_STEP].tolist()

    def replay(self) -> None:
        if not self._changes:
            return
        tids, since, until = map(np.concatenate, zip(*self._askers, strict=True))
        self._cuts = sorted(set(sorted(self._samples)[_SAMPLES_IN_WINDOW::_SAMPLES_IN_WINDOW]))
        tables = DescriptorTables()
        for start, stop in pairwise([-_FOREVER, *self._cuts, _FOREVER]):
            stashed = (stash.load() for first, last, stash in self._changes if first < stop and last >= start)
            changes = concatenate(
                [take(part, np.flatnonzero((part["when"] >= start) & (part["when"] < stop))) for part in stashed]
            )
            asking = tids[(since < stop) & (until >= start)]
            history = tables.replay(**take(changes, np.argsort(changes["when"], kind="stable")), asking=asking)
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


def _changes(calls: Columns) -> Columns:
    """A descriptor is open from the end of the call that makes it, to the start of the one that closes it."""
    effect, result = calls["effect"], calls["result"]
    done, has_fd = result >= 0, calls["fd"] >= 0
    parts = []

    def succeeded(wanted: Effect, also: Array | bool = True) -> Columns:
        return some((effect == int(wanted)) & done & also)

    def some(chosen: Array) -> Columns:
        return take({key: calls[key] for key in _CHANGE_COLUMNS}, np.flatnonzero(chosen))

    def add(own: Columns, when: str, change: Values, fd: Values = 0, value: Values = 0, who: str = "owner") -> None:
        columns = {"owner": own[who], "change": change, "fd": fd, "value": value, "close_on_exec": own["flags"]}
        parts.append({"when": own[when]} | {key: np.full(len(own[when]), c, np.int32) for key, c in columns.items()})

    own = succeeded(Effect.OPEN)
    add(own, "end_moment", Change.OPEN, own["result"], own["value"])
    own = succeeded(Effect.PAIR, calls["pair"] >= 0)
    for fd in (own["pair"] >> 32, own["pair"] & MAX_FD):
        add(own, "end_moment", Change.OPEN, fd, own["value"])
    own = succeeded(Effect.DUP)
    add(own, "end_moment", Change.DUP, own["result"], own["fd"])
    own = some((effect == int(Effect.CLOSE)) & has_fd)  # Linux closes even when it reports an error
    add(own, "moment", Change.CLOSE, own["fd"])
    own = succeeded(Effect.CLOSE_RANGE, calls["pair"] >= 0)
    ranged = np.where(own["flags"], Change.FLAG_RANGE, Change.CLOSE_RANGE)
    add(own, "moment", ranged, own["pair"] >> 32, own["pair"] & MAX_FD)
    own = succeeded(Effect.SET_FLAGS, has_fd)
    add(own, "end_moment", Change.FLAG_RANGE, own["fd"], own["fd"])
    own = succeeded(Effect.SPAWN, result > 0)
    inherited = np.where(own["flags"] & SHARES_FILES, Change.SHARE, Change.FORK)
    add(own, "moment", inherited, value=own["owner"], who="result")
    add(succeeded(Effect.EXEC), "end_moment", Change.EXEC)
    # With `-qq`, a thread's `exit` is the last that is heard of it.
    add(some((calls["body"] == int(Body.EXIT)) | (effect == int(Effect.LEAVE))), "end_moment", Change.EXIT)
    return concatenate(parts)
