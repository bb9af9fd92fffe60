"""Events put aside on disk by many workers, and read back in one order of time, in flat memory."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import pick, take, unique
from ...core.model import Array
from ..contract import Sink, Stash
from .rows import COLUMNS, Rows

_PAGE_ROWS = 1 << 13
_KEYS = ("time", "locator")


class Page(NamedTuple):
    """Rows in order, each column as narrow as its values allow."""

    first: tuple[int, ...]
    """The time and locator of the first."""
    stash: Stash
    bases: dict[str, int]
    """What to add to each column; one that is left out has this in every row."""


def time_order(rows: Rows) -> Array | slice:
    """By time, then locator; `slice(None)` if that is the present order."""
    time, locator = rows["time"], rows["locator"]
    if ((time[1:] >= time[:-1]) & (locator[1:] >= locator[:-1])).all():
        return slice(None)
    order = np.argsort(time, kind="stable")
    time = time.take(order)
    if len(tied := np.flatnonzero(time[1:] == time[:-1])):
        tied = unique(tied, tied + 1)
        some = order.take(tied)
        order[tied] = some.take(np.lexsort((locator.take(some), time.take(tied))))
    return order


def put_aside(out: Sink, rows: Rows) -> list[Page]:
    order, count = time_order(rows), len(rows["time"])
    limits = {name: (int(values.min()), int(values.max())) for name, values in rows.items()}
    narrow = {
        name: pick((rows[name] - low).astype(np.min_scalar_type(high - low)), order)
        for name, (low, high) in limits.items()
        if high > low or name in _KEYS
    }
    bases = {name: low for name, (low, _) in limits.items()}
    parts = (take(narrow, slice(start, start + _PAGE_ROWS)) for start in range(0, count, _PAGE_ROWS))
    return [Page(_key(part, bases, 0), out.stash(part), bases) for part in parts]


def _key(columns: Rows, bases: dict[str, int], row: int) -> tuple[int, ...]:
    return tuple(int(columns[name][row]) + bases[name] for name in _KEYS)


def in_order(pages: Sequence[Page], window_pages: int) -> Iterator[Rows]:
    """All rows by time and locator, in windows of about this many pages. None is empty."""
    pages = sorted(pages, key=lambda page: page.first)
    opened: list[_Part] = []
    for start in range(0, len(pages), window_pages):
        stop = start + window_pages
        opened += (_Part(page.stash.load(), page.bases) for page in pages[start:stop])
        halves = [part.split(pages[stop].first if stop < len(pages) else None) for part in opened]
        opened = [later for _, later in halves if later.size]
        if parts := [earlier for earlier, _ in halves if earlier.size]:
            rows = _widened(parts)
            yield take(rows, time_order(rows))


class _Part(NamedTuple):
    """Some rows of a page."""

    columns: Rows
    bases: dict[str, int]

    @property
    def size(self) -> int:
        return len(self.columns["time"])

    def split(self, limit: tuple[int, ...] | None) -> tuple["_Part", "_Part"]:
        """The rows before a time and locator, and the others."""
        key = partial(_key, self.columns, self.bases)
        count = self.size if not limit or key(-1) < limit else bisect_left(range(self.size), limit, key=key)
        earlier, later = (take(self.columns, rows) for rows in (slice(count), slice(count, None)))
        return _Part(earlier, self.bases), _Part(later, self.bases)


def _widened(parts: list[_Part]) -> Rows:
    stops = list(accumulate((part.size for part in parts), initial=0))
    rows = {name: np.empty(stops[-1], np.int64) for name in COLUMNS}
    for (columns, bases), (start, stop) in zip(parts, pairwise(stops), strict=True):
        for name, base in bases.items():
            own = rows[name][start:stop]
            own[:] = columns.get(name, base)
            if base and name in columns:
                own += base
    return rows
