"""What the first round leaves for the second: for each batch of packets, some tables on disk."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from ...core.arrays import MIXER, Columns, constant, distinct, is_constant, ranges, run_lengths, run_starts
from ...core.model import Array
from ..contract import Sink, Stash, Work

T = TypeVar("T")

_TASK_PACKETS = 1 << 17


class Chunk(NamedTuple):
    """Positions in its tables count from `locator`. `decoding` says what they hold."""

    locator: int
    size: int
    packets: int
    tables: dict[str, Stash]
    """Only those that have rows."""

    def put(self, out: Sink, name: str, columns: Mapping[str, Array]) -> None:
        if len(next(iter(columns.values()))):
            self.tables[name] = out.stash({key: _narrow(values) for key, values in columns.items()})

    def put_packed(self, out: Sink, name: str, objects: Sequence[Any]) -> None:
        if objects:
            self.tables[name] = out.stash({"bytes": np.frombuffer(msgspec.msgpack.encode(objects), np.uint8)})

    def get_packed(self, name: str, kind: type[T]) -> list[T]:
        if name not in self.tables:
            return []
        return msgspec.msgpack.decode(self.tables[name].load()["bytes"].data, type=list[kind])  # type: ignore[valid-type]

    def get(self, name: str) -> Columns:
        """With int64 for all integers; no columns if it has no rows."""
        columns = self.tables[name].load() if name in self.tables else {}
        return {key: each.astype(np.int64) if each.dtype.kind == "u" else each for key, each in columns.items()}


def batched(chunks: Sequence[Chunk], work: Work) -> list[list[Chunk]]:
    """Neighbours in tasks of at most a piece, and of so few packets that a sink sorts them only afterwards."""
    tasks: list[list[Chunk]] = []
    size = packets = 0
    for chunk in chunks:
        size, packets = size + chunk.size, packets + chunk.packets
        if not tasks or size > work.piece_bytes or packets > _TASK_PACKETS:
            tasks.append([])
            size, packets = chunk.size, chunk.packets
        tasks[-1].append(chunk)
    return tasks


def _narrow(values: Array) -> Array:
    if values.dtype != np.int64 or len(values) < 1 << 10:
        return values
    bits = int(np.bitwise_or.reduce(values))
    return values.astype(np.min_scalar_type(bits)) if 0 <= bits < 1 << 32 else values


def row_hashes(*columns: Array) -> Array:
    """For telling apart the rows of one table: a constant column is left out."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        if not is_constant(values):
            hashes ^= hashes >> 29
            hashes += values.astype(np.int64, copy=False).view(np.uint64)
            hashes *= MIXER
    return hashes


def distinct_rows(*columns: Array) -> tuple[Array, Array]:
    """Where each distinct row first stands, and each row's place among those."""
    return distinct(row_hashes(*columns))


def map_distinct(ids_of: Callable[[list[tuple[int, ...]]], Array | Sequence[int]], *columns: Array) -> Array:
    """An integer for each row, from a function that is given the distinct rows."""
    if not len(columns[0]):
        return np.zeros(0, np.int64)
    firsts, places = distinct_rows(*columns)
    rows = list(zip(*(values.take(firsts).tolist() for values in columns), strict=True))
    return np.asarray(ids_of(rows), np.int64).take(places)


def repeated(owners: Array, uses: Array, count: int) -> tuple[Array, Array]:
    """A table's rows belong to ascending `owners`, below `count`. Gives its rows for each use of one, and that use."""
    counts = np.bincount(owners, minlength=count)
    used = (counts > 0).take(uses).nonzero()[0]
    owner = uses if len(used) == len(uses) else uses.take(used)
    rows = (counts.cumsum() - counts).take(owner)
    if counts.max(initial=0) <= 1:
        return rows, used
    counts = counts.take(owner)
    return ranges(rows, counts), used.repeat(counts)


def ordinals(rows: Array) -> Array:
    """For each value in runs of equal ones, how many of its run come before it."""
    if not (rows[1:] == rows[:-1]).any():
        return constant(0, len(rows))
    starts = run_starts(rows)
    places: Array = np.arange(len(rows)) - starts.repeat(run_lengths(starts, len(rows)))
    return places


def find(keys: Array, wanted: Array) -> Array:
    """The first row of each wanted key among sorted ones, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    firsts, places = distinct(wanted)
    wanted = wanted.take(firsts)
    order, rows = wanted.argsort(), np.empty(len(wanted), np.int64)
    rows[order] = keys.searchsorted(wanted.take(order))
    return np.where(keys.take(rows, mode="clip") == wanted, rows, -1).take(places)
