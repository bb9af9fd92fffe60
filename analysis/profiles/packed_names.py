"""Names end to end in one buffer. A million Python strings take several times the room of their text."""

from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise

import numpy as np

from ...core.arrays import group_order, run_numbers, run_starts
from ...core.model import Array
from ...core.progress import checkpoint

_BATCH = 1 << 14
_SORTED_AT_ONCE = 1 << 17


class PackedNames(Sequence[str]):
    def __init__(self, data: bytearray | memoryview, starts: Array, stops: Array) -> None:
        self.data, self.starts, self.stops = memoryview(data), starts, stops

    @classmethod
    def of(cls, names: Iterable[str]) -> "PackedNames":
        data, bounds, encoded = bytearray(), array("q", [0]), (name.encode(errors="surrogatepass") for name in names)
        while batch := list(islice(encoded, _BATCH)):
            bounds.extend(accumulate(map(len, batch), initial=bounds.pop()))
            data += b"".join(batch)
        edges = np.array(bounds, np.min_scalar_type(len(data)))
        return cls(data, edges[:-1], edges[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, place: int) -> str:  # type: ignore[override]
        return str(self.data[self.starts.item(place) : self.stops.item(place)], errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _BATCH):
            bounds = (edges[first : first + _BATCH].tolist() for edges in (self.starts, self.stops))
            yield from [
                str(self.data[start:stop], "utf-8", "surrogatepass") for start, stop in zip(*bounds, strict=True)
            ]

    def take(self, places: Array | slice) -> "PackedNames":
        return PackedNames(self.data, self.starts[places], self.stops[places])

    def ranks(self) -> Array:
        """Each name's place among the distinct ones in order. Very many are sorted between two dividers at a time."""
        parts = np.zeros(len(self), np.int32)
        if len(self) > _SORTED_AT_ONCE:
            dividers = sorted(self.take(np.arange(_BATCH, len(self), _BATCH)))
            parts = np.fromiter(map(partial(bisect, dividers), self), np.int32, len(self))
        by_part, ranks, count = group_order(parts), np.empty(len(self), np.int32), 0
        for start, stop in pairwise([*run_starts(parts[by_part]).tolist(), len(self)]):
            checkpoint(start / len(self))
            names = list(self.take(places := by_part[start:stop]))
            order = np.array(sorted(range(len(names)), key=names.__getitem__))
            firsts = run_starts(np.array(names, object)[order])
            ranks[places[order]] = run_numbers(firsts, len(order), first=count)
            count += len(firsts)
        return ranks
