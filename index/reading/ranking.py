"""The values at given ranks among more int64 keys than fit in memory."""

import os
from bisect import bisect_right
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ...core.arrays import is_constant
from ...core.columns import sorted_narrow, widen
from ...core.model import Array

RUN_KEYS = 1 << 20
_LEAST_CONSTANT_RUN = 1 << 14
_STRIDE = 256
_SAMPLES_PER_STRETCH = 256


class _Run(NamedTuple):
    offset: int | None
    """None if all its keys are its base."""
    size: int
    dtype: np.dtype[Any]
    base: int
    samples: Array


class Ranking:
    """Keys are sorted in runs, which go to an unnamed file. A rank is found by reading one short stretch of each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pending: list[Array] = []
        self._file: IO[bytes] | None = None
        self._runs: list[_Run] = []
        self._places: dict[int, Array] = {}
        self._written = self.count = 0

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def add(self, keys: Array) -> None:
        """All keys are added before any question is asked."""
        if is_constant(keys) and len(keys) >= _LEAST_CONSTANT_RUN:
            self._runs.append(_Run(None, len(keys), keys.dtype, int(keys[0]), keys[::_STRIDE]))
            self._written += len(keys)
        else:
            if self.count - self._written + len(keys) > RUN_KEYS and self._pending:
                self._spill()
            self._pending.append(keys)
        self.count += len(keys)

    def select(self, ranks: Array) -> Array:
        """The keys that would stand at these places, which ascend, if all were sorted."""
        if not self._runs:
            found: Array = self._last_run[ranks]
            return found
        found = np.empty(len(ranks), np.int64)
        splitters, done = self._splitters, 0
        while done < len(ranks):
            stretch = bisect_right(splitters, int(ranks[done]), key=lambda key: self.span_of(key)[0]) - 1
            after = self._positions(splitters[stretch])[1]
            is_last = stretch + 1 == len(splitters)
            until = self._sizes if is_last else self._positions(splitters[stretch + 1])[0]
            tied, stop = np.searchsorted(ranks, [after.sum(), until.sum()]).tolist()
            found[done:tied] = splitters[stretch]
            if (tied := max(tied, done)) < stop:
                keys = np.concatenate([self._read(run, after[run], until[run]) for run in range(len(after))])
                keys.sort()
                found[tied:stop] = keys[ranks[tied:stop] - after.sum()]
            done = stop
        return found

    def span_of(self, key: int) -> tuple[int, int]:
        """How many keys are below this one, and how many are not above it."""
        below, through = self._positions(key).sum(axis=1).tolist()
        return below, through

    def _spill(self) -> None:
        import tempfile

        stored, base = self._sort_pending()
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._runs.append(_Run(self._file.tell(), len(stored), stored.dtype, base, widen(stored[::_STRIDE], base)))
        self._file.write(stored.data)
        self._file.flush()
        self._written += len(stored)

    def _sort_pending(self) -> tuple[Array, int]:
        pending, self._pending = self._pending, []
        return sorted_narrow(*pending)

    @cached_property
    def _last_run(self) -> Array:
        return widen(*self._sort_pending())

    @cached_property
    def _sizes(self) -> Array:
        return np.array([*(run.size for run in self._runs), len(self._last_run)])

    @cached_property
    def _splitters(self) -> list[int]:
        samples = np.sort(np.concatenate([*(run.samples for run in self._runs), self._last_run[::_STRIDE]]))
        return list(dict.fromkeys(samples[::_SAMPLES_PER_STRETCH].tolist()))

    def _positions(self, key: int) -> Array:
        """In each run, where the keys equal to this one start (first row) and stop (second)."""
        if key not in self._places:
            runs = range(len(self._runs) + 1)
            self._places[key] = np.array([[self._search(run, wanted) for run in runs] for wanted in (key, key + 1)])
        return self._places[key]

    def _search(self, run: int, key: int) -> int:
        if run == len(self._runs):
            return int(self._last_run.searchsorted(key))
        _, count, _, _, samples = self._runs[run]
        start = max(int(samples.searchsorted(key)) - 1, 0) * _STRIDE
        return start + int(self._read(run, start, min(start + _STRIDE, count)).searchsorted(key))

    def _read(self, run: int, start: int, stop: int) -> Array:
        if run == len(self._runs):
            return self._last_run[start:stop]
        offset, _, dtype, base, _ = self._runs[run]
        if offset is None:
            return np.full(stop - start, base)
        assert self._file
        data = os.pread(self._file.fileno(), (stop - start) * dtype.itemsize, offset + start * dtype.itemsize)
        return widen(np.frombuffer(data, dtype), base)
