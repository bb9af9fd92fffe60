"""Bringing the rows of one name together from two tables, of any size."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from ...core.arrays import group_order
from ...core.numbering import integers
from ...core.progress import checkpoint
from .table import Spill, Table, join_tables

_BUCKETS = 128
_MATCHED_ROWS = 1 << 17


def matched(old: Iterable[Table], new: Iterable[Table], folder: Path) -> Iterator[tuple[Table, Table]]:
    """Pairs of parts, with each name in just one pair. Larger tables go through a file, by a hash of the name."""
    rests = iter(old), iter(new)
    heads = [list(islice(rest, 2)) for rest in rests]
    if len(heads[0]) == len(heads[1]) == 1:
        yield heads[0][0], heads[1][0]
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        sides = [_Buckets(chain(heads.pop(0), rest), Spill(file)) for rest in rests]
        step = max(_BUCKETS * _MATCHED_ROWS // sum(side.rows for side in sides), 1)
        for first in range(0, _BUCKETS, step):
            checkpoint(first / _BUCKETS)
            yield sides[0].load(first, first + step), sides[1].load(first, first + step)


class _Buckets:
    def __init__(self, parts: Iterable[Table], spill: Spill) -> None:
        self._spill, self.rows = spill, 0
        self._offsets: list[list[int]] = [[] for _ in range(_BUCKETS)]
        for part in parts:
            self.rows += len(part)
            buckets = integers(list(map(zlib.crc32, map(str.encode, part.names(part.groups))))) % _BUCKETS
            order = group_order(buckets)
            edges = np.searchsorted(buckets[order], range(_BUCKETS + 1)).tolist()
            for offsets, (start, stop) in zip(self._offsets, pairwise(edges), strict=True):
                offsets.append(spill.write(part.take(order[start:stop])))

    def load(self, first: int, stop: int) -> Table:
        return join_tables(map(self._spill.read, chain.from_iterable(self._offsets[first:stop])))
