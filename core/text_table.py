"""Rows as a table of plain text."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from .text import printable, shorten, width
from .units import format_value

_MIN_TEXT_CELLS = 24
_MEASURED_ROWS = 2000


def table_lines(
    rows: Iterable[Mapping[str, Any]], keys: Sequence[str], right: Sequence[str], columns: int | None
) -> Iterator[str]:
    """Numbers, and the text under the keys in `right`, are aligned right. Text is cut to fit `columns`."""
    remaining = iter(rows)
    measured = list(islice(remaining, _MEASURED_ROWS))
    is_text = [key not in right and any(isinstance(row[key], str) for row in measured) for key in keys]
    titles = [key.removesuffix("_ns").replace("_", " ") for key in keys]
    cells = [[printable(format_value(key, row[key])) for key in keys] for row in measured]
    widths = [max(map(width, column)) for column in zip(titles, *cells, strict=True)]
    room = columns or sys.maxsize
    gap = "  " if sum(widths) + 2 * len(keys) - 2 <= room else " "
    limit = min(room, max(widths))
    while limit > _MIN_TEXT_CELLS and room < sum(_fitted(widths, is_text, limit)) + len(gap) * (len(keys) - 1):
        limit -= 1
    widths = _fitted(widths, is_text, limit if columns else 100)

    def line(texts: list[str]) -> str:
        parts = []
        for text, cells_wide, left in zip(texts, widths, is_text, strict=True):
            text = shorten(text, cells_wide) if left and columns else printable(text)
            padding = " " * (cells_wide - width(text))
            parts.append(text + padding if left else padding + text)
        return gap.join(parts).rstrip()

    later = ([format_value(key, row[key]) for key in keys] for row in remaining)
    return map(line, chain([titles], cells, later))


def _fitted(widths: list[int], is_text: list[bool], limit: int) -> list[int]:
    return [min(cells, limit) if text else cells for cells, text in zip(widths, is_text, strict=True)]
