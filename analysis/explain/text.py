"""An explanation as plain text, for the command, the clipboard and reports."""

import sys
import textwrap
from collections.abc import Iterator

from ...core.text import printable
from ...core.text_table import table_lines
from ..display import HOP_TITLES, PART_TITLES, SECTION_TITLES, hop_cells, part_cells
from .explanation import Explanation


def explanation_lines(
    found: Explanation, columns: int | None, top: int | None, lead: tuple[str, str] | None = None
) -> Iterator[str]:
    """With at most `top` rows in each section. `lead` takes the place of its own headline and cause."""
    for text in lead or (found.headline, found.cause):
        yield from textwrap.wrap(printable(text), columns or sys.maxsize)
    if chain := chain_lines(found, columns):
        yield from ("", *chain)
    for section in found.sections:
        yield from ("", *section_lines(found, section, columns, top))
    yield from ["", *map(printable, found.missing)] if found.missing else []


def chain_lines(found: Explanation, columns: int | None) -> list[str]:
    """None unless the thread waited for another."""
    hops = [hop_cells(found.index, hop) for hop in found.chain]
    return list(table_lines(hops, HOP_TITLES, HOP_TITLES[1:3], columns)) if len(hops) > 1 else []


def section_lines(found: Explanation, section: str, columns: int | None, top: int | None) -> Iterator[str]:
    keys = (SECTION_TITLES[section], *PART_TITLES)
    rows = (dict(zip(keys, part_cells(found, section, part), strict=True)) for part in found.parts(section, top))
    return table_lines(rows, keys if found.typical else (*keys[:2], keys[4]), keys[1:], columns)
