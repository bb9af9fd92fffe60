"""Sorting more rows than fit in memory: sorted runs on disk, read back as blocks of one overall order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .arrays import Columns, concatenate, constant, is_constant, take, unique
from .columns import bounds, length, sort_order, sort_table, widen, width_for
from .model import Array

_MAX_STRIDE = 256


@dataclass
class Stored:
    """Rows on disk, each column as narrow as its values allow."""

    path: str
    offset: int
    count: int
    record: np.dtype[np.void]
    bases: dict[str, int]

    @classmethod
    def write(cls, path: Path, table: Columns) -> "Stored":
        """Append to a file that only this process writes."""
        bases, fields = {}, []
        for name, values in table.items():
            low, high = bounds(values)
            bases[name] = low
            if high > low:
                fields.append((name, f"u{width_for(high - low)}"))
        records = np.empty(length(table), fields or [("", "u1")])
        for name, _ in fields:
            np.subtract(table[name], bases[name], out=records[name], casting="unsafe")
        with path.open("ab") as file:
            offset = file.tell()
            file.write(records.view(np.uint8).data)
        return cls(str(path), offset, len(records), records.dtype, bases)

    def part(self, start: int, stop: int) -> "Stored":
        return replace(self, offset=self.offset + start * self.record.itemsize, count=stop - start)

    def read(self, start: int, stop: int) -> Columns:
        size = self.record.itemsize
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            records = np.frombuffer(
                os.pread(descriptor, (stop - start) * size, self.offset + start * size), self.record
            )
        finally:
            os.close(descriptor)
        names = self.record.names or ()
        return {
            name: widen(records[name], base) if name in names else constant(base, stop - start)
            for name, base in self.bases.items()
        }


class Run(NamedTuple):
    """Some rows on disk, at least one, in order of `keys`."""

    rows: Stored
    keys: tuple[str, ...]
    stride: int
    samples: Array
    """The keys of every `stride`-th row."""
    last: tuple[int, ...]
    """The keys of the last row."""

    @property
    def first(self) -> tuple[int, ...]:
        return tuple(self.samples[0].tolist())


def write_run(path: Path, table: Columns, keys: tuple[str, ...], block_rows: int) -> Run:
    table = sort_table(table, *keys)
    return _sampled(Stored.write(path, table), table, keys, min(max(block_rows // 256, 1), _MAX_STRIDE))


def _sampled(rows: Stored, table: Columns, keys: tuple[str, ...], stride: int) -> Run:
    samples = np.stack([table[key][::stride] for key in keys], axis=1)
    return Run(rows, keys, stride, samples, tuple(int(table[key][-1]) for key in keys))


def split_runs(runs: Iterable[Run], bound: int | None) -> tuple[list[Run], list[Run]]:
    """The rows whose first key is below `bound` (all, with None), and the others. Nothing is written."""
    below: list[Run] = []
    others: list[Run] = []
    for run in runs:
        if bound is None or run.last[0] < bound:
            below.append(run)
        elif run.first[0] >= bound:
            others.append(run)
        else:
            table = run.rows.read(0, run.rows.count)
            cut = int(table[run.keys[0]].searchsorted(bound))
            for side, start, stop in (below, 0, cut), (others, cut, run.rows.count):
                side.append(_sampled(run.rows.part(start, stop), take(table, slice(start, stop)), run.keys, run.stride))
    return below, others


class _Cut(NamedTuple):
    """A place in the overall order: just before this row of this run."""

    key: tuple[int, ...]
    run: int
    row: int


class Merge:
    """Some runs, cut into blocks of about `block_rows` that follow one another in the order of their keys."""

    def __init__(self, runs: Sequence[Run], block_rows: int) -> None:
        self._runs, self._keys = runs, runs[0].keys if runs else ()
        self._cuts: list[_Cut | None] = [None]
        if not runs:
            return
        counts = [len(run.samples) for run in runs]
        firsts = np.cumsum([0, *counts])
        samples = np.concatenate([run.samples for run in runs])
        order = np.arange(len(samples))[sort_order(*np.ascontiguousarray(samples.T))]
        weights = np.concatenate([np.diff(np.arange(0, r.rows.count, r.stride), append=r.rows.count) for r in runs])
        blocks = -(-int(weights.sum()) // block_rows)
        before = np.cumsum(weights[order]) - weights[order]
        chosen = unique(np.searchsorted(before, np.arange(1, blocks) * int(weights.sum()) // blocks))
        chosen = chosen[chosen < len(order)]
        for sample in order[chosen].tolist():
            run = int(np.searchsorted(firsts, sample, "right")) - 1
            self._cuts.append(_Cut(tuple(samples[sample].tolist()), run, int(sample - firsts[run]) * runs[run].stride))
        self._cuts.append(None)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        edges = [0, *chosen.tolist(), len(order)]
        self._samples_before = [np.searchsorted(ranks[start:stop], edges) for start, stop in pairwise(firsts)]

    def __len__(self) -> int:
        return len(self._cuts) - 1

    def __iter__(self) -> Iterator[Columns]:
        return map(self.load, range(len(self)))

    def first_key(self, block: int) -> tuple[int, ...] | None:
        """The keys of a block's first row; None for the first block and past the last."""
        cut = self._cuts[block]
        return cut.key if cut else None

    def load(self, block: int) -> Columns:
        parts = []
        for number, (run, before) in enumerate(zip(self._runs, self._samples_before, strict=True)):
            start = max((int(before[block]) - 1) * run.stride + 1, 0)
            stop = min(int(before[block + 1]) * run.stride, run.rows.count)
            low, high = self._cuts[block : block + 2]
            if start >= stop or (low and run.last < low.key):
                continue
            table = run.rows.read(start, stop)
            first = self._position(table, low, number, start) if low else 0
            last = self._position(table, high, number, start) if high else stop - start
            if first < last:
                parts.append(take(table, slice(first, last)))
        parts.sort(key=lambda part: [int(part[key][0]) for key in self._keys])
        return parts[0] if len(parts) == 1 else sort_table(concatenate(parts), *self._keys)

    def _position(self, table: Columns, cut: _Cut, run: int, start: int) -> int:
        if run == cut.run:
            return cut.row - start
        low, high = 0, length(table)
        for name, value in zip(self._keys, cut.key, strict=True):
            values = table[name][low:high]
            if is_constant(values):
                if values[0] != value:
                    return low if values[0] > value else high
                continue
            low, high = low + int(values.searchsorted(value)), low + int(values.searchsorted(value, "right"))
            if low == high:
                break
        return high if run < cut.run else low
