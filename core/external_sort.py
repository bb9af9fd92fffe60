"""Sorting more rows than fit in memory: sorted runs on disk, read back as blocks of one overall order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from .arrays import Columns, constant, take, unique
from .columns import bounds, length, sort_order, sort_table, widen, width_for
from .model import Array

_MAX_STRIDE = 256


class Renumbering(NamedTuple):
    """A new value for each of some old ones, which ascend."""

    old: Array
    new: Array

    @classmethod
    def of(cls, new_by_old: dict[int, int]) -> "Renumbering":
        return cls(*np.array(sorted(new_by_old.items()), np.int64).reshape(-1, 2).T.copy())

    def __call__(self, values: Array) -> Array:
        return self.new.take(self.old.searchsorted(values))


class Stored(msgspec.Struct):
    """Rows on disk, each column as narrow as its values allow."""

    path: str
    offset: int
    count: int
    record: np.dtype[np.void]
    bases: dict[str, int]
    renumberings: dict[str, Renumbering] | None = None
    """Of some columns that vary. They are done as those are read, after the base is added."""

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
        return _widened([(self, self.records(start, stop))])

    def records(self, start: int, stop: int) -> Array:
        size, descriptor = self.record.itemsize, os.open(self.path, os.O_RDONLY)
        try:
            return np.frombuffer(os.pread(descriptor, (stop - start) * size, self.offset + start * size), self.record)
        finally:
            os.close(descriptor)

    def varies(self, name: str) -> bool:
        return name in (self.record.names or ())

    def column(self, records: Array, name: str) -> Array:
        if not self.varies(name):
            return constant(self.bases[name], len(records))
        values = widen(records[name], self.bases[name])
        return self.renumberings[name](values) if self.renumberings and name in self.renumberings else values


def _widened(parts: Sequence[tuple[Stored, Array]]) -> Columns:
    """One table of some records, end to end. Adding a base wraps round, as subtracting it did."""
    table, edges = {}, [0, *accumulate(len(records) for _, records in parts)]
    for name, base in parts[0][0].bases.items():
        if not any(rows.varies(name) or rows.bases[name] != base for rows, _ in parts):
            table[name] = constant(base, edges[-1])
            continue
        table[name] = np.empty(edges[-1], np.int64)
        for (rows, records), (start, stop) in zip(parts, pairwise(edges), strict=True):
            values = table[name][start:stop]
            values[:] = records[name] if rows.varies(name) else rows.bases[name]
            if rows.varies(name) and rows.bases[name]:
                values += rows.bases[name]
            if rows.renumberings and name in rows.renumberings:
                values[:] = rows.renumberings[name](values)
    return table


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


def moved(run: Run, offsets: dict[str, int], renumberings: dict[str, Renumbering] | None = None) -> Run:
    """With offsets added to some columns, and others renumbered for good. Keys must keep their order."""
    rows, renumberings = run.rows, renumberings or {}

    def move(name: str, values: Array) -> Array:
        return renumberings[name](values) if name in renumberings else values + offsets.get(name, 0)

    varying = {name: each for name, each in renumberings.items() if rows.varies(name)}
    changed = (offsets.keys() | renumberings.keys()) - varying.keys()
    bases = rows.bases | {name: int(move(name, np.array([rows.bases[name]]))[0]) for name in changed}
    keys = np.vstack([run.samples, run.last])
    keys = np.stack([move(name, values) for name, values in zip(run.keys, keys.T, strict=True)], axis=1)
    rows = replace(rows, bases=bases, renumberings=varying or None)
    return Run(rows, run.keys, run.stride, keys[:-1], tuple(keys[-1].tolist()))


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
        low, high = self._cuts[block : block + 2]
        for number, (run, before) in enumerate(zip(self._runs, self._samples_before, strict=True)):
            start = max((int(before[block]) - 1) * run.stride + 1, 0)
            stop = min(int(before[block + 1]) * run.stride, run.rows.count)
            if start >= stop or (low and run.last < low.key):
                continue
            records = run.rows.records(start, stop)
            # Each cut lies between two samples, so in the first or the last stride.
            first, last, near = 0, len(records), max(len(records) - run.stride, 0)
            if low and start:
                first = self._position(records[: run.stride], low, number, start)
            if high and run.last >= high.key:
                last = near + self._position(records[near:], high, number, start + near)
            if first < last:
                parts.append((run.rows, records[first:last]))
        parts.sort(key=lambda part: [int(part[0].column(part[1][:1], key)[0]) for key in self._keys])
        return _widened(parts) if len(parts) == 1 else sort_table(_widened(parts), *self._keys)

    def _position(self, records: Array, cut: _Cut, run: int, start: int) -> int:
        if run == cut.run:
            return cut.row - start
        rows, low, high = self._runs[run].rows, 0, len(records)
        for name, value in zip(self._keys, cut.key, strict=True):
            if not rows.varies(name) and rows.bases[name] == value:
                continue
            values = rows.column(records[low:high], name)
            low, high = low + int(values.searchsorted(value)), low + int(values.searchsorted(value, "right"))
            if low == high:
                break
        return high if run < cut.run else low
