"""A set of events, whose columns are read from the index as they are asked for."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

import numpy as np

from ...core.arrays import constant, is_constant, pick
from ...core.model import UNKNOWN_CPU, Array, Kind
from ..layout import row_key

if TYPE_CHECKING:
    from .store import Index


class Events(ABC):
    """`events[name]` is an int64 column, not to be changed: one of `layout.COLUMNS`, or

    `id`, `kind`, `row`, `end`, `self`, `self_cpu`.
    `thread` is always the event's thread, and `value` and `weight` are float64.
    """

    def __init__(self, index: "Index") -> None:
        self.index = index
        self._columns: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self._derive(name)
        return self._columns[name]

    def where(self, mask: Array) -> Self:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        fewer = self._subset(rows)
        if len(rows) * 8 > len(mask):
            fewer._columns |= {name: pick(values, rows) for name, values in self._columns.items() if name == "start"}
        return fewer

    def _derive(self, name: str) -> Array:
        values: Array
        if name == "end":
            values = self["start"] + self["duration"]
        elif name == "self":
            values = self["duration"] - self["inner"]
        elif name == "self_cpu":
            values = np.where(self["cpu"] < 0, UNKNOWN_CPU, (self["cpu"] - self["inner_cpu"]).clip(0))
        elif name == "row":
            values = self.index.rows.find(row_key(self["track"], self["kind"], self["lane"], self["depth"]))
        elif name == "thread":
            own, of_track = self._load("thread"), lookup(self.index.track_threads, self["track"])
            values = np.where(own, own, of_track) if own.any() else of_track
        elif name in ("value", "weight"):
            values = self._load(name).view(np.float64)
        else:
            values = self._load(name)
        return values

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _load(self, name: str) -> Array: ...

    @abstractmethod
    def _subset(self, rows: Array) -> Self: ...


def lookup(table: Array, ids: Array) -> Array:
    """`table[ids]`, at no cost where the ids are one constant."""
    return np.broadcast_to(table[ids[0]], len(ids)) if is_constant(ids) and len(ids) else table.take(ids)


class BlockEvents(Events):
    """Some or all events of one block, in order of row and time."""

    def __init__(self, index: "Index", block: int, positions: Array | None = None) -> None:
        super().__init__(index)
        self.block, self._positions = block, positions
        self.kind = Kind(index.blocks["kind"][block])

    def __len__(self) -> int:
        return int(self.index.blocks["count"][self.block]) if self._positions is None else len(self._positions)

    def _load(self, name: str) -> Array:
        if name == "kind":
            return constant(self.kind, len(self))
        if name == "id":
            return (np.arange(len(self)) if self._positions is None else self._positions) + (self.block << 32)
        return self.index.read_column(self.block, name, self._positions)

    def _subset(self, rows: Array) -> Self:
        return type(self)(self.index, self.block, rows if self._positions is None else self._positions[rows])


class ScatteredEvents(Events):
    def __init__(self, index: "Index", ids: Array) -> None:
        super().__init__(index)
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    def _load(self, name: str) -> Array:
        if name == "kind":
            return self.index.blocks["kind"].take(self._ids >> 32)
        return self._ids if name == "id" else self.index.gather(name, self._ids)

    def _subset(self, rows: Array) -> Self:
        return type(self)(self.index, self._ids[rows])
