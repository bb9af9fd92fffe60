"""The tables of a profile. A raw one has a schema and rows; a processed one has an array for each column."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import Columns
from ...core.model import MAX_TIME_NS, Array, Problem
from ..json.cells import plain_columns
from ..json.layout import Extent, Members
from ..json.values import Document, as_object, natural, numbers

BAD_ROW = Problem("bad_event", "A sample, marker or counter point with no usable time or value was skipped.")

_MAX_COLUMNS = 64
_LEFT_OFF = -(1 << 63)
"""A number stands for a missing cell, since a column with None in it takes five times as long to pack."""
# A comprehension that names its attribute is twice as fast as attrgetter.
_CELLS: list[Callable[[list[Any]], list[Any]]] = [
    lambda rows: [row.c0 for row in rows],
    lambda rows: [row.c1 for row in rows],
    lambda rows: [row.c2 for row in rows],
    lambda rows: [row.c3 for row in rows],
    lambda rows: [row.c4 for row in rows],
    lambda rows: [row.c5 for row in rows],
]


class Rows(NamedTuple):
    """Some rows of a table. A column that the table lacks reads as all null."""

    part: Extent
    """Their bytes; in a processed table, those of the first column asked for."""
    size: int
    columns: Columns
    payloads: list[Any] | None = None
    """The column `data`."""

    def numbers(self, name: str) -> Array:
        return self.columns[name] if name in self.columns else np.full(self.size, np.nan)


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

    def arrays(self, names: Sequence[str]) -> list[tuple[Extent, list[str]]]:
        """The arrays that hold these columns, and which each one holds."""
        names = [name for name in names if name in self]
        if self._data:
            return [(self._data, names)] if names else []
        return [(self._columns[name], [name]) for name in names if name in self._columns]

    def read(self, names: Sequence[str], size: int, piece: Extent | None = None, payload: Any = Any) -> Iterator[Rows]:
        """Some `size` bytes at a time. `payload` is the type of the column `data`, which must be named first.

        Unreadable rows are skipped. An unreadable cell of a processed table ends its column.
        """
        if not (
            arrays := [(self._data, [name for name in names if name in self])] if self._data else self.arrays(names)
        ):
            return
        (first, held), *others = arrays
        columns = {name: _Column(self.document.number_batches(array, size)) for array, [name] in others}
        for part in self.document.slices(first, size, piece):
            if not (rows := self.decode(part, held, payload, skipping=bool(self._data))):
                return
            if rows.size:
                rows.columns.update({name: column.take(rows.size) for name, column in columns.items()})
                yield rows

    def decode(self, part: Extent, names: list[str], payload: Any = Any, *, skipping: bool) -> Rows | None:
        """A slice of one of its `arrays`."""
        document = self.document
        if not self._data:
            if names == ["data"]:
                return None if (cells := document.decode(part, payload)) is None else Rows(part, len(cells), {}, cells)
            return None if (values := document.numbers(part)) is None else Rows(part, len(values), {names[0]: values})
        text, places = document.text(part), [self.schema[name] for name in names]
        if names and "data" not in names and (plain := plain_columns(text, places)):
            return Rows(part, len(plain[0]), dict(zip(names, plain, strict=True)))
        row = row_type(max(places, default=0), self.schema.get("data"), payload)
        if (rows := document.decode(part, row, skipping=skipping, text=text)) is None:
            return None
        columns = {name: _column_numbers(rows, self.schema[name]) for name in names if name != "data"}
        return Rows(part, len(rows), columns, column_cells(rows, self.schema["data"]) if "data" in names else None)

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


class _Column:
    """Numbers that come in batches of one size and are taken in others. Nulls follow the last."""

    def __init__(self, batches: Iterator[Array]) -> None:
        self._batches, self._rest = batches, np.zeros(0)

    def take(self, count: int) -> Array:
        parts = [self._rest]
        while (missing := count - sum(map(len, parts))) > 0:
            parts.append(np.full(missing, np.nan) if (batch := next(self._batches, None)) is None else batch)
        values = np.concatenate(parts) if len(parts) > 1 else parts[0]
        self._rest = values[count:]
        return values[:count]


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
    fields = [(f"c{at}", payload, None) if at == payload_at else (f"c{at}", Any, _LEFT_OFF) for at in range(last + 1)]
    return msgspec.defstruct("Row", fields, array_like=True, gc=False)


def column_cells(rows: list[Any], place: int) -> list[Any]:
    return _CELLS[place](rows) if place < len(_CELLS) else list(map(attrgetter(f"c{place}"), rows))


def _column_numbers(rows: list[Any], place: int) -> Array:
    values = numbers(column_cells(rows, place))
    return np.where(values == _LEFT_OFF, np.nan, values) if not values.min(initial=0) > _LEFT_OFF else values
