"""Counting the calls whose file is unknown only because the trace does not say which threads share a process."""

import numpy as np

from ...core.arrays import take, where
from ...core.model import Array, Problem
from ..common.descriptors import Change, DescriptorTables, files_at
from ..contract import Sink, StartOver
from .lookup import Lookup
from .rows import Rows
from .threads import ThreadTable

UNKNOWN_PROCESS = Problem(
    "unknown_process",
    "A descriptor may be one that another thread opened, but the trace does not say which threads share a process;"
    " record with options/record-tgid.",
)


class UnplacedThreads:
    """Keeps one table of descriptors for all threads together."""

    def __init__(self, out: Sink) -> None:
        self._out = out
        self._table = DescriptorTables()
        self._placed: set[int] = set()
        self._counted: set[int] = set()

    def resume(self, table: ThreadTable) -> None:
        if self._placed - table.placed or self._counted & table.placed:
            raise StartOver
        self._placed, self._is_unplaced = table.placed, table.column(lambda thread: thread not in table.placed) > 0

    def add(self, changes: Rows, asking: Rows, files: Array, unknown_files: Lookup) -> None:
        """What a window's calls do to tables; and the calls that use a descriptor, with the file found for each."""
        asking = where(asking | {"file": files}, self._is_unplaced.take(asking["thread"]))
        asking = where(asking, asking["file"] == unknown_files(asking["fd"]))
        changes = where(changes, (changes["change"] == Change.OPEN) | (changes["change"] == Change.CLOSE))
        changes = take(changes | {"owner": np.ones_like(changes["owner"])}, np.argsort(changes["when"], kind="stable"))
        everyone = np.ones_like(asking["fd"])
        history = self._table.replay(**changes, asking=(everyone, asking["fd"]))
        is_open = files_at(history, everyone, asking["moment"], asking["fd"]) > 0
        self._counted.update(asking["thread"][is_open].tolist())
        self._out.problem(UNKNOWN_PROCESS, None, int(is_open.sum()))
