"""Indexes of what a test itself gives to a sink."""

from itertools import count

from tracedive.index.building.interning import Tables
from tracedive.index.building.sealing import Seals
from tracedive.index.building.tasks import TaskRunner
from tracedive.index.building.writer import one_source, pair_edges, write_index
from tracedive.index.layout import Origin
from tracedive.index.reading.store import Index


class _NoReader:
    format, saved = "chrome", b""

    def offset(self, locator):
        return locator


class ByHand:
    """Give events to `out`; ask for a `snapshot` at any time, and for the `whole` index at the end."""

    def __init__(self, folder, budget):
        (spill := folder / "spill").mkdir()
        self._folder, self._numbers, self._seals = folder, count(), Seals(folder, spill)
        self._runner = TaskRunner(spill, budget, 0, lambda _: None, Tables(spill))
        self.out = self._runner.out

    def snapshot(self):
        path, origin = self._folder / f"snapshot-{next(self._numbers)}", Origin("by hand", False, [], partial=True)
        self._seals.write_snapshot(path, self._runner.collect(), self._runner.with_outputs(), _NoReader(), origin)
        return Index(path)

    def whole(self):
        runner = self._runner.with_outputs(self._runner.collect())
        pair_edges(runner)
        write_index(self._folder / "index", runner, one_source(runner, _NoReader(), Origin("by hand", False, [])))
        return Index(self._folder / "index")
