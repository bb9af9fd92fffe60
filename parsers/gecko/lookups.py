"""Tables that others refer to by row. They are needed whole, so workers decode a large one ahead, in pieces."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, take
from ...core.model import Array
from ..contract import Sink, Stash, Work
from ..json.layout import Extent
from ..json.values import Document
from .tables import Table

NULL = np.iinfo(np.int32).min
"""In a `Lookup`, for whatever is no number."""

_CHUNK_BYTES = 1 << 18


class Job(NamedTuple):
    size: int
    run: Callable[[Sink], Any]
    finish: Callable[[Any], object] = lambda _: None
    """Takes the result, in the coordinating process and in the order of the jobs."""


class _Piece(NamedTuple):
    stash: Stash
    sizes: Counter[str]
    is_last: bool
    """Whether it ends in what is unreadable."""


class Unbroken:
    """An array's items as columns, up to the first slice that `decode` gives None for: later rows have no place."""

    def __init__(self, document: Document, array: Extent | None, decode: Callable[[Extent], Columns | None]) -> None:
        self._document, self._decode = document, decode
        self._array = array if array and document.first_byte(array.start) == "[" else None
        self._ahead: list[_Piece] = []

    def jobs(self, work: Work) -> list[Job]:
        """A small array has none, and is decoded when it is loaded."""
        if not self._array or self._array.size < work.piece_bytes // 4:
            return []
        pieces = self._document.slices(self._array, work.piece_bytes)
        return [Job(piece.size, partial(self._stash, piece), self._ahead.append) for piece in pieces]

    def load(self, before: Columns, after: Columns) -> Columns:
        """The columns of `before`, with the array's rows and those of `after` added."""
        if not self._ahead:
            return concatenate([before, *filter(None, self._chunks(None)), after])
        pieces = self._ahead[: next((place + 1 for place, each in enumerate(self._ahead) if each.is_last), None)]
        # Each piece is let go once it is in place, since fresh memory costs more than reading.
        sizes = {name: sum(each.sizes[name] for each in pieces) for name in before}
        columns = {
            name: np.empty(len(first) + sizes[name] + len(after[name]), first.dtype) for name, first in before.items()
        }
        done: Counter[str] = Counter()
        for part in chain([before], (each.stash.load() for each in pieces), [after]):
            for name, values in part.items():
                columns[name][done[name] : done[name] + len(values)] = values
                done[name] += len(values)
        return columns

    def _stash(self, piece: Extent, out: Sink) -> _Piece:
        chunks = list(self._chunks(piece))
        columns = concatenate(good) if (good := list(filter(None, chunks))) else {}
        sizes = Counter({name: len(values) for name, values in columns.items()})
        return _Piece(out.stash(columns), sizes, len(good) < len(chunks))

    def _chunks(self, piece: Extent | None) -> Iterator[Columns | None]:
        for part in self._document.slices(self._array, _CHUNK_BYTES, piece) if self._array else ():
            yield (columns := self._decode(part))
            if columns is None:
                return


class Lookup:
    """Some columns of a table, as int32; but `address` stays a float. They have the length of the first."""

    def __init__(self, table: Table, *names: str) -> None:
        self.table, self._names = table, names
        self._arrays = [
            (held, Unbroken(table.document, array, partial(self._decode, held))) for array, held in table.arrays(names)
        ]

    def jobs(self, work: Work) -> list[Job]:
        return [job for _, array in self._arrays for job in array.jobs(work)]

    def load(self) -> Columns:
        """With one more row, all null, for the index -1."""
        nulls = {name: _narrowed(name, np.array([np.nan])) for name in self._names}
        columns: Columns = {}
        for held, array in self._arrays:
            last = {name: nulls[name] for name in held}
            columns |= array.load(take(last, slice(0)), last)
        size = len(next(iter(columns.values()), [0]))
        return {name: _resized(columns.get(name, null), size) for name, null in nulls.items()}

    def _decode(self, names: list[str], part: Extent) -> Columns | None:
        rows = self.table.decode(part, names, skipping=False)
        return rows and {name: _narrowed(name, rows.numbers(name)) for name in names}


def _narrowed(name: str, values: Array) -> Array:
    return values if name == "address" else np.fmax(np.minimum(values, -1 - NULL), NULL).astype(np.int32)


def _resized(column: Array, size: int) -> Array:
    """Its last row is null, and stays so."""
    if len(column) == size:
        return column
    return np.concatenate([column[: size - 1], column[-1:].repeat(max(size - len(column), 1))])


def among(rows: Array, count: int) -> tuple[Array, Array]:
    """The distinct ones of some rows of a table, and each row's place among those. They ascend, but -1 comes last."""
    is_used = np.zeros(count + 1, bool)
    is_used[rows] = True
    used, places = np.flatnonzero(is_used), np.empty(count + 1, np.int64)
    places[used] = np.arange(len(used))
    used[-1:][used[-1:] == count] = -1
    return used, places.take(rows)
