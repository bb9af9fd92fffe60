"""Counting the calls whose file is unknown only because the trace does not say which threads share a process."""

import numpy as np

from ...core.arrays import run_edges, where
from ...core.columns import sort_order
from ...core.model import Array, Problem
from ...core.numbering import integers
from ..common.descriptors import Change
from ..contract import Sink, StartOver
from .lookup import Lookup
from .rows import Rows, grown
from .threads import ThreadTable

UNKNOWN_PROCESS = Problem(
    "unknown_process",
    "A descriptor may be one that another thread opened, but the trace does not say which threads share a process;"
    " record with options/record-tgid.",
)


class UnplacedThreads:
    """Keeps track of which descriptors are open in any thread."""

    def __init__(self, out: Sink) -> None:
        self._out = out
        self._is_placed = self._is_counted = np.zeros(0, bool)
        self._open_fds = integers([])

    def resume(self, table: ThreadTable) -> None:
        was_placed, self._is_counted = grown(self._is_placed, table.size), grown(self._is_counted, table.size)
        self._is_placed = table.is_placed
        if np.where(self._is_placed, self._is_counted, was_placed).any():
            raise StartOver

    def add(self, changes: Rows, asking: Rows, files: Array, unknown_files: Lookup) -> None:
        """What a window's calls do to tables; and the calls that use a descriptor, with the file found for each."""
        asking = where(asking | {"file": files}, ~self._is_placed.take(asking["thread"]))
        asking = where(asking, asking["file"] == unknown_files(asking["fd"]))
        changes = where(changes, (changes["change"] == Change.OPEN) | (changes["change"] == Change.CLOSE))
        # A key sorts by descriptor and then by moment, which is 0 for what was open before the window.
        keys = np.append(self._open_fds << 32, changes["fd"].astype(np.int64) << 32 | changes["when"] + 1)
        opens = np.append(
            np.ones(len(self._open_fds), bool), (changes["change"] == Change.OPEN) & (changes["value"] > 0)
        )
        if not len(keys):
            return
        order = sort_order(keys)
        keys, opens = keys[order], opens[order]
        latest = keys.searchsorted(asking["fd"] << 32 | asking["moment"] + 1) - 1
        is_open = (latest >= 0) & (keys.take(latest) >> 32 == asking["fd"]) & opens.take(latest)
        self._is_counted[asking["thread"][is_open]] = True
        self._out.problem(UNKNOWN_PROCESS, None, int(is_open.sum()))
        lasts = run_edges(keys >> 32)[1]
        self._open_fds = keys.take(lasts[opens.take(lasts)]) >> 32
