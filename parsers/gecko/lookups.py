"""Tables that others refer to by row. They are needed whole, so workers decode a large one ahead, in pieces."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate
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


class Unbroken:
    """An array's items as columns, up to the first slice that `decode` gives None for: later rows have no place."""

    def __init__(self, document: Document, array: Extent | None, decode: Callable[[Extent], Columns | None]) -> None:
        self._document, self._decode = document, decode
        self._array = array if array and document.first_byte(array.start) == "[" else None
        self._ahead: list[tuple[Stash | None, bool]] = []

    def jobs(self, work: Work) -> list[Job]:
        """A small array has none, and is decoded when it is loaded."""
        if not self._array or self._array.size < work.piece_bytes // 4:
            return []
        pieces = self._document.slices(self._array, work.piece_bytes)
        return [Job(piece.size, partial(self._stash, piece), self._ahead.append) for piece in pieces]

    def load(self) -> list[Columns]:
        if not self._ahead:
            return list(filter(None, self._chunks(None)))
        parts = []
        for stash, is_whole in self._ahead:
            parts += [stash.load()] if stash else []
            if not is_whole:
                break
        return parts

    def _stash(self, piece: Extent, out: Sink) -> tuple[Stash | None, bool]:
        chunks = list(self._chunks(piece))
        good = list(filter(None, chunks))
        return out.stash(concatenate(good)) if good else None, len(good) == len(chunks)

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
            Unbroken(table.document, array, partial(self._decode, held)) for array, held in table.arrays(names)
        ]

    def jobs(self, work: Work) -> list[Job]:
        return [job for array in self._arrays for job in array.jobs(work)]

    def load(self) -> Columns:
        """With one more row, all null, for the index -1."""
        parts: dict[str, list[Array]] = {name: [] for name in self._names}
        for array in self._arrays:
            for part in array.load():
                for name, values in part.items():
                    parts[name].append(values)
        size = next((sum(map(len, parts[name])) for name in self._names if name in self.table), 0)
        return {name: _padded(parts.pop(name), size, _narrowed(name, np.array([np.nan]))) for name in self._names}

    def _decode(self, names: list[str], part: Extent) -> Columns | None:
        rows = self.table.decode(part, names, skipping=False)
        return rows and {name: _narrowed(name, rows.numbers(name)) for name in names}


def _narrowed(name: str, values: Array) -> Array:
    return values if name == "address" else np.fmax(np.minimum(values, -1 - NULL), NULL).astype(np.int32)


def _padded(parts: list[Array], size: int, null: Array) -> Array:
    column = np.concatenate([*parts, null.repeat(max(size - sum(map(len, parts)), 0) + 1)])[: size + 1]
    column[size:] = null
    return column


def among(rows: Array, count: int) -> tuple[Array, Array]:
    """The distinct ones of some rows of a table, and each row's place among those. They ascend, but -1 comes last."""
    is_used = np.zeros(count + 1, bool)
    is_used[rows] = True
    used, places = np.flatnonzero(is_used), np.empty(count + 1, np.int64)
    places[used] = np.arange(len(used))
    used[-1:][used[-1:] == count] = -1
    return used, places.take(rows)
