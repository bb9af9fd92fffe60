"""Tables that others refer to by row. Workers decode a large one ahead, into pages that wait on disk."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, takewhile
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...core.arrays import Columns
from ...core.model import Array
from ..contract import Sink, Stash, Work
from ..json.layout import Extent
from ..json.values import Document
from .tables import Table

T = TypeVar("T")

NULL = np.iinfo(np.int32).min
"""In a `Lookup`, for whatever is no number."""

_NULLS: dict[str, tuple[float, Any]] = {"address": (np.nan, np.float64)}
_PAGE_BYTES = 1 << 19
_KEPT_PAGES = 8


class Job(NamedTuple):
    size: int
    run: Callable[[Sink], Any]
    finish: Callable[[Any], object] = lambda _: None
    """Takes the result, in the coordinating process and in the order of the jobs."""


class Pages(Generic[T]):
    """A table in parts of these sizes. `load` gives the part with a number."""

    def __init__(self, sizes: Sequence[int], load: Callable[[int], T]) -> None:
        self.firsts, self.load = np.cumsum([0, *sizes]), load
        self.size = int(self.firsts[-1])

    def split(self, rows: Array) -> Iterator[tuple[T, Array | slice, Array]]:
        """Each part that holds some of these rows, their places among `rows`, and what rows of the part they are."""
        order = rows.argsort(kind="stable") if (rows[1:] < rows[:-1]).any() else None
        rows = rows if order is None else rows.take(order)
        cuts = rows.searchsorted(self.firsts)
        for number in (cuts[1:] > cuts[:-1]).nonzero()[0].tolist():
            own = slice(cuts[number], cuts[number + 1])
            yield self.load(number), own if order is None else order[own], rows[own] - self.firsts[number]


class Unbroken:
    """An array's items as columns, up to the first slice that `decode` gives None for: later rows have no place.

    The first column has a row for each item.
    """

    def __init__(self, document: Document, array: Extent | None, decode: Callable[[Extent], Columns | None]) -> None:
        self._document, self._decode = document, decode
        self._array = array if array and document.first_byte(array.start) == "[" else None
        self._ahead: list[list[tuple[int, Stash] | None]] = []

    def jobs(self, work: Work) -> list[Job]:
        """A small array has none, and is decoded when its pages are asked for."""
        if not self._array or self._array.size < work.piece_bytes // 4:
            return []
        pieces = self._document.slices(self._array, work.piece_bytes)
        return [Job(piece.size, partial(self._stash, piece), self._ahead.append) for piece in pieces]

    def pages(self, convert: Callable[[Columns], T]) -> Pages[T]:
        if not self._ahead:
            held = list(filter(None, self._decoded(None)))
            return Pages(list(map(_length, held)), list(map(convert, held)).__getitem__)
        stashed = list(filter(None, takewhile(bool, chain.from_iterable(self._ahead))))
        return Pages([size for size, _ in stashed], lru_cache(_KEPT_PAGES)(lambda at: convert(stashed[at][1].load())))

    def _stash(self, piece: Extent, out: Sink) -> list[tuple[int, Stash] | None]:
        return [(_length(page), out.stash(page)) if page else None for page in self._decoded(piece)]

    def _decoded(self, piece: Extent | None) -> Iterator[Columns | None]:
        for part in self._document.slices(self._array, _PAGE_BYTES, piece) if self._array else ():
            yield (columns := self._decode(part))
            if columns is None:
                return


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


class Lookup:
    """Some columns of a table, as int32; but `address` stays a float."""

    def __init__(self, table: Table, *names: str) -> None:
        self.table, self._names = table, names
        self._arrays = [
            (held, Unbroken(table.document, array, partial(self._decode, held))) for array, held in table.arrays(names)
        ]

    def jobs(self, work: Work) -> list[Job]:
        return [job for _, array in self._arrays for job in array.jobs(work)]

    def open(self) -> "OpenLookup":
        return OpenLookup(self._names, [(held, array.pages(dict)) for held, array in self._arrays])

    def _decode(self, names: list[str], part: Extent) -> Columns | None:
        rows = self.table.decode(part, names, skipping=False)
        return rows and {name: _narrowed(name, rows.numbers(name)) for name in names}


class OpenLookup(NamedTuple):
    names: tuple[str, ...]
    arrays: list[tuple[list[str], Pages[Columns]]]
    """Each with the names of the columns that it holds."""

    @property
    def size(self) -> int:
        """That of the first column."""
        return self.arrays[0][1].size if self.arrays else 0

    def take(self, rows: Array, *names: str) -> Columns:
        """These columns, or all. A row that is not in the table is null."""
        rows = np.where(rows < self.size, rows.astype(np.int64, copy=False), -1)
        found = {name: np.full(len(rows), *_NULLS.get(name, (NULL, np.int32))) for name in names or self.names}
        for held, pages in self.arrays:
            if wanted := found.keys() & held:
                for page, places, own in pages.split(rows):
                    for name in wanted:
                        found[name][places] = page[name].take(own)
        return found


def _narrowed(name: str, values: Array) -> Array:
    return values if name in _NULLS else np.fmax(np.minimum(values, -1 - NULL), NULL).astype(np.int32)


def among(rows: Array, count: int) -> tuple[Array, Array]:
    """The distinct ones of some rows of a table, and each row's place among those. They ascend, but -1 comes last."""
    is_used = np.zeros(count + 1, bool)
    is_used[rows] = True
    used, places = np.flatnonzero(is_used), np.empty(count + 1, np.int64)
    places[used] = np.arange(len(used))
    used[-1:][used[-1:] == count] = -1
    return used, places.take(rows)
