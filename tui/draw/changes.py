"""How Stats, Calls and Flame show a change from a base trace."""

import numpy as np

from ...analysis.profiles.difference import Change
from ...analysis.tables.comparison import MEASURES, biggest_first, change_cells, measure_title
from ...analysis.tables.table import Order, Table, by_column
from ...core.units import format_value
from .styles import REVERSE, Style, Theme

_STEPS = (0.05, 0.2, 0.5)
"""The relative changes at which a box takes each shade."""
_GREW, _SHRANK, _STEADY = (224, 217, 203), (189, 153, 75), 252


def signed(amount: float, source: str) -> str:
    """A change in a call tree; nothing if it rounds to none."""
    text = format_value("total_ns" if source == "spans" else "percent", amount)
    return "" if not text.strip("-0.%") else "+" * (amount > 0) + text


def change_label(name: str, change: Change, source: str, theme: Theme) -> tuple[str, Style]:
    """Red grew and blue shrank, deeper with the change. A mark before the name says the same."""
    step, grew = int(np.searchsorted(_STEPS, abs(change.relative), "right")), change.total > 0
    if step:
        mark = theme.glyphs.up if grew else theme.glyphs.down
        name = f"{mark}{name} {'new' if change.is_new else signed(change.total, source)}"
    if theme.colours == 256:
        return name, Style(0, (_GREW if grew else _SHRANK)[step - 1] if step else _STEADY)
    return name, Style(*((15, 1 if grew else 4) if step else (0, 7))) if theme.colours else REVERSE


def change_titles(kind: str) -> list[str]:
    """Of the columns of a table of changes, after the name."""
    blank = {f"{side}_{key}": 0 for side in ("old", "new", "delta") for key in MEASURES[kind]}
    return list(change_cells(blank | {"name": "", "change": ""}, kind))[1:]


def sort_title(kind: str, sort: str) -> str:
    """The column that a table of changes is sorted by, given the sort that was chosen for any table."""
    titles = ["name", *change_titles(kind)]
    return next((title for title in (sort, f"Δ {measure_title(sort)}") if title in titles), titles[1])


def change_order(kind: str, title: str, reverse: bool) -> Order:
    first, (word, _, measure) = MEASURES[kind][0], title.partition(" ")
    if word in ("old", "new"):
        return by_column(f"{word}_{first}", reverse)

    def sort(changes: Table, top: int | None) -> Table:
        table = biggest_first(kind, "name" if word == "name" else measure or None)(changes, None)
        if word == "change":
            old, delta = (table.columns[f"{side}_{first}"].astype(np.float64) for side in ("old", "delta"))
            growth = np.divide(delta, np.abs(old), out=np.where(delta > 0, np.inf, 0), where=old != 0)
            table = table.take(np.argsort(-growth, kind="stable"))
        return table.take(slice(None, None, -1 if reverse else 1)).take(slice(top))

    return sort
