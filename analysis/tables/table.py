"""A result with many rows, kept as columns. Names are looked up only for the rows that are shown."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...core.arrays import concatenate, group_order, run_lengths, run_numbers, run_starts
from ...core.errors import TraceError
from ...core.model import Array
from ...core.progress import checkpoint

Row = dict[str, Any]

_BATCH = 4096
_CHUNK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Table:
    groups: Array
    names: Callable[[Array], list[str]]
    """The names of some of the groups."""
    columns: dict[str, Array]
    """By JSON key. The key of a time ends in `_ns`."""
    left_out: int = 0
    """How many more rows there are than `first_rows` kept."""
    unit: str = ""
    """Of `self` and `total`, in a table of samples."""

    def __len__(self) -> int:
        return len(self.groups)

    def key_for(self, column: str) -> str:
        """A column's key, from its title or itself."""
        titles = {key.removesuffix("_ns"): key for key in ("name", *self.columns)}
        if column.removesuffix("_ns") not in titles:
            raise TraceError(f"cannot sort by {column!r}; choose from {', '.join(titles)}")
        return titles[column.removesuffix("_ns")]

    def take(self, rows: Array | slice) -> "Table":
        return replace(
            self, groups=self.groups[rows], columns={key: values[rows] for key, values in self.columns.items()}
        )

    def sorted(self, column: str, reverse: bool = False, top: int | None = None) -> "Table":
        """Numbers largest first and names from A, unless reversed."""
        key = self.key_for(column)
        if key == "name":
            order = self._by_name(np.arange(len(self)))
            return self.take((order[::-1] if reverse else order)[:top])
        values = self.columns[key]
        if values.dtype == object:
            values = np.array([value if isinstance(value, int | float) else 0 for value in values], np.float64)
        return self.ordered([values if reverse else -values], top)

    def ordered(self, keys: Sequence[Array], top: int | None = None) -> "Table":
        """Least first, by each key in turn. Ties go by name, so that results repeat."""
        rows = np.arange(len(self))
        if top is not None and 0 < top < len(self):
            rows = np.flatnonzero(keys[0] <= np.partition(keys[0], top - 1)[top - 1])
        rows = rows[np.lexsort([key[rows] for key in reversed(keys)])]
        starts = run_starts(*(key[rows] for key in keys))
        tie = run_numbers(starts, len(rows))
        places = np.flatnonzero(run_lengths(starts, len(rows))[tie] > 1)
        by_name = self._by_name(rows[places])
        rows[places] = rows[places][by_name[group_order(tie[places][by_name])]]
        return self.take(rows[:top])

    def holding(self, test: Callable[[str], Any]) -> list[int]:
        """The rows whose name passes."""
        hits: list[int] = []
        for first in range(0, len(self), _BATCH):
            checkpoint(first / len(self))
            names = self.names(self.groups[first : first + _BATCH])
            hits += [place for place, name in enumerate(names, first) if test(name)]
        return hits

    def named(self, name: str) -> Iterator[Row]:
        return map(self.row, self.holding(name.__eq__))

    def row(self, place: int) -> Row:
        return next(self.take(slice(place, place + 1)).rows())

    def rows(self) -> Iterator[Row]:
        for start in range(0, len(self), _BATCH):
            part = self.take(slice(start, start + _BATCH))
            for values in zip(
                part.names(part.groups), *(column.tolist() for column in part.columns.values()), strict=True
            ):
                yield dict(zip(("name", *self.columns), values, strict=True))

    def _by_name(self, rows: Array) -> Array:
        """The order of some rows."""
        names = self.names(self.groups[rows])
        return np.array(sorted(range(len(names)), key=names.__getitem__), np.int64)


class Rows:
    """The rows of a table that comes in one or more parts. They can be read once."""

    def __init__(self, parts: Iterator[Table]) -> None:
        self.first, self._rest = next(parts), parts
        self.keys, self.left_out = ["name", *self.first.columns], self.first.left_out

    def __bool__(self) -> bool:
        return bool(self.first)

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(map(Table.rows, chain([self.first], self._rest)))


Order = Callable[[Table, int | None], Table]
"""Sorts a table, and keeps so many of its first rows."""


def measure_name(key: str) -> str:
    """What `--sort` calls it."""
    return key.removesuffix("_ns").removesuffix("_percent")


def by_column(column: str, reverse: bool = False) -> Order:
    return lambda table, top: table.sorted(column, reverse, top)


def first_rows(parts: Iterable[Table], order: Order, top: int | None) -> Table:
    """Of a table that comes in one or more parts. With `top`, memory follows a part and not the whole."""
    if top is None:
        return order(join_tables(parts), None)
    kept: list[Table] = []
    total = 0
    for part in parts:
        checkpoint()
        total += len(part)
        kept = [order(join_tables([*kept, part]), top)]
    return replace(kept[0], left_out=total - len(kept[0]))


def sorted_parts(parts: Iterable[Table], order: Order, top: int | None, folder: Path) -> Iterator[Table]:
    """The rows of `first_rows`, in at least one part. Even without `top`, memory follows a part and not the whole."""
    if top is not None:
        yield first_rows(parts, order, top)
        return
    rest = iter(parts)
    heads = list(islice(rest, 2))
    if len(heads) == 1:
        yield order(heads.pop(), None)
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        yield from _merged(chain((heads.pop() for _ in range(2)), rest), order, Spill(file))


class Spill:
    """Parts of one table, kept in a file. Each is known by its offset."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, part: Table) -> int:
        self._names, offset = part.names, self._file.seek(0, os.SEEK_END)
        pickle.dump((part.groups, part.columns), self._file, pickle.HIGHEST_PROTOCOL)
        return offset

    def read(self, offset: int) -> Table:
        self._file.seek(offset)
        groups, columns = pickle.load(self._file)
        return Table(groups, self._names, columns)


def _merged(parts: Iterable[Table], order: Order, spill: Spill) -> Iterator[Table]:
    """Each part is sorted and stored in chunks, which are read back in the order of their first rows."""
    firsts, part_count = [], 0
    for part in parts:
        checkpoint()
        part, part_count = order(part, None), part_count + 1
        starts = np.arange(0, len(part), _CHUNK_ROWS)
        offsets = [spill.write(part.take(slice(start, start + _CHUNK_ROWS))) for start in starts]
        firsts.append(_with_offsets(part.take(starts), offsets))
    chunks = order(join_tables(firsts), None)

    # No unread row comes before the first row of the next chunk, so all rows before that one are in their final order.
    # Those after it wait for the next round: at most a chunk from each part.
    waiting = chunks.take(slice(0))
    for start in range(0, max(len(chunks), 1), part_count):
        stop = start + part_count
        following = chunks.take(slice(stop, stop + 1))
        read = [_with_offsets(spill.read(offset), -1) for offset in chunks.columns["file_offset"][start:stop].tolist()]
        rows = order(join_tables([waiting, *read, following]), None)
        ready = int(rows.columns["file_offset"].argmax()) if len(following) else len(rows)
        waiting = rows.take(np.arange(ready + 1, len(rows)))
        del rows.columns["file_offset"]
        yield rows.take(slice(ready))


def _with_offsets(table: Table, offsets: list[int] | int) -> Table:
    return replace(table, columns=table.columns | {"file_offset": np.full(len(table), offsets, np.int64)})


def join_tables(tables: Iterable[Table]) -> Table:
    first, *others = tables
    if not others:
        return first
    columns = concatenate([table.columns for table in (first, *others)])
    return Table(np.concatenate([table.groups for table in (first, *others)]), first.names, columns)
