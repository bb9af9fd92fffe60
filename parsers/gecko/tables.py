"""The tables of a profile. A raw one has a schema and rows; a processed one has an array for each column."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.model import MAX_TIME_NS, Array, Problem
from ..json.layout import Extent, Members
from ..json.values import Document, as_object, natural, numbers

BAD_ROW = Problem("bad_event", "A sample, marker or counter point with no usable time or value was skipped.")

_MAX_COLUMNS = 64
# A comprehension that names its attribute is twice as fast as attrgetter.
_CELLS: dict[int, Callable[[list[Any]], list[Any]]] = {
    0: lambda rows: [row.c0 for row in rows],
    1: lambda rows: [row.c1 for row in rows],
}


class Rows(NamedTuple):
    """Some rows of a table. A column that the table lacks reads as all null."""

    part: Extent
    """Their bytes; in a processed table, those of the first column asked for."""
    size: int
    cells: dict[str, list[Any]]

    def values(self, name: str) -> list[Any]:
        return self.cells.get(name) or [None] * self.size

    def numbers(self, name: str) -> Array:
        return numbers(self.cells[name]) if name in self.cells else np.full(self.size, np.nan)


class Table:
    def __init__(self, document: Document, extent: Extent | None, members: Members | None = None) -> None:
        self.document = document
        self.start, self.size = (extent.start, extent.size) if extent else (0, 0)
        self.members = members = members or document.members(extent)
        self.schema = {
            name: natural(place)
            for name, place in as_object(document.value(members.get("schema"))).items()
            if 0 <= natural(place) < _MAX_COLUMNS
        }
        arrays = {name: value for name, value in members.items() if document.first_byte(value.start) == "["}
        self._data = arrays.get("data") if "schema" in members else None
        self._columns = {} if "schema" in members else arrays

    def __contains__(self, name: str) -> bool:
        return name in self.schema or name in self._columns

    @property
    def is_empty(self) -> bool:
        return all(array.size <= len("[]") for array in ([self._data] if self._data else self._columns.values()))

    def pieces(self, size: int) -> Sequence[Extent | None]:
        """Parts that can be read apart. Columns are not cut at the same rows, so a processed table is one part."""
        if self._data:
            return list(self.document.slices(self._data, size))
        return [None] if self._columns else []

    def read(
        self, names: Sequence[str], size: int, piece: Extent | None = None, payload: Any = Any, skipping: bool = True
    ) -> Iterator[Rows]:
        """Some `size` bytes at a time. `payload` is the type of the column `data`.

        Unreadable rows are skipped, or else end the table. So does an unreadable cell of a processed table.
        """
        names = [name for name in names if name in self]
        if self._data:
            row = row_type(max(map(self.schema.__getitem__, names), default=0), self.schema.get("data"), payload)
            for part in self.document.slices(self._data, size, piece):
                if (rows := self.document.decode(part, row, skipping=skipping)) is None:
                    return
                if rows:
                    yield Rows(part, len(rows), {name: column_cells(rows, self.schema[name]) for name in names})
        elif names and self._columns:
            first = self._columns[names[0]]
            others = {
                name: chain(chain.from_iterable(self.document.batches(self._columns[name], size)), repeat(None))
                for name in names[1:]
            }
            for part in self.document.slices(first, size):
                if not (cells := self.document.decode(part, payload if names[0] == "data" else Any)):
                    return
                rest = {name: list(islice(column, len(cells))) for name, column in others.items()}
                yield Rows(part, len(cells), {names[0]: cells, **rest})

    def unbroken(self, *names: str) -> Iterator[Rows]:
        """The rows up to the first that are unreadable, since other tables refer to rows by place."""
        return self.read(names, 1 << 18, skipping=False)

    def load(self, *names: str) -> list[Array]:
        """Whole `unbroken` columns of numbers."""
        parts: list[list[Array]] = [[np.zeros(0)] for _ in names]
        for rows in self.unbroken(*names):
            for column, name in zip(parts, names, strict=True):
                column.append(rows.numbers(name))
        return [np.concatenate(parts.pop(0)) for _ in names]

    def timed(self, names: Sequence[str], size: int, piece: Extent | None = None) -> Iterator[tuple[Rows, Array]]:
        """Rows of samples or counter points, with their times in milliseconds."""
        if "time" in self or "timeDeltas" not in self:
            for rows in self.read([*names, "time"], size, piece):
                yield rows, rows.numbers("time")
            return
        times = np.zeros(1)
        for rows in self.read([*names, "timeDeltas"], size, piece):
            times = running_sum(rows.numbers("timeDeltas"), times[-1])
            yield rows, times


def running_sum(changes: Array, before: float) -> Array:
    """Added in order, so that rounding does not depend on where the rows were cut."""
    with np.errstate(all="ignore"):
        return np.cumsum(np.concatenate([[before], np.nan_to_num(changes)]))[1:]


def nanoseconds(milliseconds: Array, shift_ns: int) -> tuple[Array, Array]:
    """The times, and which of them are usable."""
    usable = np.abs(milliseconds) < MAX_TIME_NS / 1e6
    times = np.where(usable, milliseconds, 0)
    times *= 1e6
    return np.rint(times, out=times).astype(np.int64) + shift_ns, usable


@lru_cache(maxsize=64)
def row_type(last: int, payload_at: int | None, payload: Any) -> Any:
    """Gecko leaves trailing nulls off a row."""
    fields = [(f"c{place}", payload if place == payload_at else Any, None) for place in range(last + 1)]
    return msgspec.defstruct("Row", fields, array_like=True, gc=False)


def column_cells(rows: list[Any], place: int) -> list[Any]:
    return _CELLS[place](rows) if place in _CELLS else list(map(attrgetter(f"c{place}"), rows))
