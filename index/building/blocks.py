"""Writing one block of the index, and describing its pages."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, first_of_greatest, pick, ranges, run_lengths, run_starts
from ...core.columns import NUMPY_WIDTHS, bounds, complete, length, width_for
from ...core.model import Kind
from ..layout import BLOCK_FIELDS, COLUMNS, PAGE_EVENTS, PAGE_FIELDS, WIDTHS, row_key
from .run_columns import NESTED_KINDS

PAGE_COLUMNS = {"row": "<i8"} | PAGE_FIELDS
"""Of pages on their way to the directory. `row` is their `row_key`."""


class Written(NamedTuple):
    record: list[int]
    threads: list[int]
    """Those named by events rather than by their tracks."""
    weight: float


def write_block(descriptor: int, reserve: Callable[[int], int], kind: Kind, table: Columns) -> Written:
    """`table` has `COLUMNS`, and is in order of row and time."""
    count = length(table)
    if not count:
        return Written([kind] + [0] * (len(BLOCK_FIELDS) - 1 + 3 * len(COLUMNS)), [], 0.0)
    limits = [bounds(table[name]) for name in COLUMNS]
    widths = [width_for(high - low, WIDTHS) for low, high in limits]
    sizes = [-(-width * count // 8) * 8 for width in widths]
    data = np.zeros(sum(sizes), np.uint8)
    at = reserve(len(data))
    reach = int((table["start"] + table["duration"]).max())
    record = [kind, count, *limits[0], reach, *limits[COLUMNS.index("track")]]
    offset = 0
    for name, (low, _), width, size in zip(COLUMNS, limits, widths, sizes, strict=True):
        if width not in NUMPY_WIDTHS:
            stored, values = np.frombuffer(data, f"<u4,<u{width - 4}", count, offset), table[name] - low
            stored["f0"], stored["f1"] = values, values >> 32
        elif width:
            np.subtract(table[name], low, out=np.frombuffer(data, f"<u{width}", count, offset), casting="unsafe")
        record += [at + offset, width, low]
        offset += size
    write_at(descriptor, data.data, at)
    threads = np.flatnonzero(np.bincount(table["thread"])).tolist() if limits[COLUMNS.index("thread")][1] else []
    weight = float(table["value"].view(np.float64).sum()) if kind is Kind.SAMPLE else 0.0
    return Written(record, threads, weight)


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    rest = memoryview(data).cast("B")
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def describe_pages(block: int, kind: Kind, table: Columns) -> Columns:
    count = length(table)
    places = [table[name] for name in ("track", "lane", "depth")]
    rows = run_starts(*places)
    per_row = -(-run_lengths(rows, count) // PAGE_EVENTS)
    firsts = np.repeat(rows, per_row) + ranges(np.zeros_like(rows), per_row) * PAGE_EVENTS
    counts = run_lengths(firsts, count)
    track, lane, depth = (values[firsts] for values in places)
    start = table["start"]
    pages = {
        "row": row_key(track, int(kind), lane, depth),
        "start": start[firsts],
        "last": start[firsts + counts - 1],
        "event": firsts + (block << 32),
        "count": counts,
    }
    longest = firsts
    pages["reach"] = pages["last"]
    if kind in NESTED_KINDS:
        duration = table["duration"]
        pages["reach"] = np.maximum.reduceat(start + duration, firsts)
        pages["busy"] = np.add.reduceat(duration, firsts)
        pages["peak"] = np.maximum.reduceat(duration, firsts)
        longest = first_of_greatest(duration, firsts, pages["peak"])
    elif kind is Kind.COUNTER:
        values = table["value"].view(np.float64)
        pages["busy"] = np.minimum.reduceat(values, firsts).view(np.int64)
        pages["peak"] = np.maximum.reduceat(values, firsts).view(np.int64)
    return complete(pages | {"name": pick(table["name"], longest)}, PAGE_COLUMNS)
