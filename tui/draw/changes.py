"""How Calls and Flame show a change from a base trace."""

import numpy as np

from ...analysis.profiles.difference import Change
from ...core.units import format_value
from .styles import REVERSE, Style, Theme

_STEPS = (0.05, 0.2, 0.5)
"""The relative changes at which a box takes each shade."""
_GREW, _SHRANK, _STEADY = (224, 217, 203), (194, 157, 77), 252


def signed(amount: float, source: str) -> str:
    """A change in a call tree; nothing if it rounds to none."""
    text = format_value("total_ns" if source == "spans" else "percent", amount)
    return f"{'+' if amount > 0 else ''}{text}" if round(amount, 0 if source == "spans" else 1) else ""


def change_label(name: str, change: Change, source: str, theme: Theme) -> tuple[str, Style]:
    """Red grew and green shrank, deeper with the change. A mark before the name says the same."""
    step, grew = int(np.searchsorted(_STEPS, abs(change.relative), "right")), change.total > 0
    if step:
        mark = theme.glyphs.up if grew else theme.glyphs.down
        name = f"{mark}{name} {'new' if change.is_new else signed(change.total, source)}"
    if theme.colours == 256:
        return name, Style(0, (_GREW if grew else _SHRANK)[step - 1] if step else _STEADY)
    return name, Style(*((0, 7) if not step else (15, 1) if grew else (0, 2))) if theme.colours else REVERSE
