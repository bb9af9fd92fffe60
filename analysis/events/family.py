"""What a span lies in, and what lies in it."""

from typing import NamedTuple

import numpy as np

from ...index.layout import row_key
from ...index.reading.search import ids_at, search_rows
from ...index.reading.store import Index
from ..timeline.navigation import longest_child, parent

_MAX_CHILDREN = 1 << 16


class Children(NamedTuple):
    name: str
    spans: int
    total_ns: int


def ancestors(index: Index, id: int, most: int) -> list[int]:
    """Innermost first."""
    found = [id]
    while len(found) <= most and (above := parent(index, found[-1])) is not None:
        found.append(above)
    return found[1:]


def longest_children(index: Index, id: int, most: int) -> list[Children]:
    """Added up by name. Where there are too many to read at once, only the longest one."""
    span = index.events(id)
    row = index.rows.find(row_key(span["track"], span["kind"], span["lane"], span["depth"] + 1))
    if row[0] < 0 or not span["inner"][0]:
        return []
    first, stop = (int(search_rows(index, row, span[edge])[0]) for edge in ("start", "end"))
    is_few = stop - first <= _MAX_CHILDREN
    children = index.events(ids_at(index, np.arange(first, stop)) if is_few else longest_child(index, id))
    names, places, counts = np.unique(children["name"], return_inverse=True, return_counts=True)
    totals = np.zeros(len(names), np.int64)
    np.add.at(totals, places, children["duration"])
    order = np.argsort(-totals, kind="stable")[:most]
    return list(map(Children, index.strings(names[order]), counts[order].tolist(), totals[order].tolist()))
