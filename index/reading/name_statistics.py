"""What an index stores about the whole trace, by name of span and by stack. A live snapshot has none."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ...core.arrays import Columns
from ...core.model import Array, Kind
from .store import BlockEvents, Index
from .tally import STATISTICS, Measures, add_at, tally

_PART_ROWS = 1 << 17
_SAMPLES_PER_STACK = 16
_ROW_BYTES = 8 * len(STATISTICS)


def store_statistics(index: Index, add_section: Callable[[str, Iterable[memoryview]], None]) -> None:
    """A row of `STATISTICS` for each name; and the names again on their own, where one is found quickly."""
    names = []

    def batches() -> Iterator[Measures]:
        for block in index.find_blocks([Kind.SPAN]):
            spans = BlockEvents(index, block)
            yield Measures(spans["name"], spans["duration"], spans["duration"], spans["self"])

    def rows() -> Iterator[memoryview]:
        for table in tally(batches, index.path.parent):
            names.append(table["group"].astype("<u4").data)
            yield np.stack([table[name] for name in STATISTICS], 1, dtype="<i8").data

    add_section("statistics", rows())
    add_section("statistics.names", names)
    if index.header.counts[Kind.SAMPLE] >= _SAMPLES_PER_STACK * len(index.stacks):
        counts = np.zeros(len(index.stacks), "<f8")
        for samples in (BlockEvents(index, block) for block in index.find_blocks([Kind.SAMPLE])):
            add_at(counts, samples["key"], samples["value"])
        add_section("statistics.stacks", [counts.data])


def stack_counts(index: Index) -> Array | None:
    """The sum of each stack's samples, of all events. It is stored only where stacks are far fewer than samples."""
    return index.section("statistics.stacks", "<f8") if "statistics.stacks" in index.header.sections else None


def has_statistics(index: Index) -> bool:
    return "statistics" in index.header.sections


def span_names(index: Index) -> Array:
    return index.section("statistics.names", "<u4") if has_statistics(index) else np.zeros(0, np.uint32)


def stored_tables(index: Index) -> Iterator[Columns]:
    return (_read(index, first, first + _PART_ROWS) for first in range(0, len(span_names(index)), _PART_ROWS))


def stored_for(index: Index, name: int) -> Columns | None:
    """A table of one row, if a span has this name."""
    rows = np.flatnonzero(span_names(index) == name).tolist()
    return _read(index, rows[0], rows[0] + 1) if rows else None


def _read(index: Index, first: int, stop: int) -> Columns:
    rows = np.frombuffer(index.read_section("statistics", first * _ROW_BYTES, stop * _ROW_BYTES), "<i8")
    return dict(zip(STATISTICS, rows.reshape(-1, len(STATISTICS)).T, strict=True))
