"""Marking what has not been read yet, while the timeline shows excerpts of a file."""

import re

from ....analysis.timeline.coverage import Coverage
from ....core.model import Array
from ...draw.line import Line
from ...draw.styles import DIM, Theme


def filled(text: str, is_unread: Array, theme: Theme) -> str:
    """With a mark in each of those cells that is blank."""
    marks = zip(text, is_unread.tolist(), strict=True)
    return "".join(theme.glyphs.unread if unread and glyph == " " else glyph for glyph, unread in marks)


def dimmed(line: Line, theme: Theme) -> Line:
    """The marks do not take the colour of the events around them."""
    marks = re.compile(f"({re.escape(theme.glyphs.unread)}+)")
    return [
        (part, DIM if place % 2 and style.bg is None else style)
        for text, style in line
        for place, part in enumerate(marks.split(text))
        if part
    ]


def legend(coverage: Coverage, theme: Theme) -> str:
    return f"{theme.glyphs.unread} not read yet, ~ estimated from {coverage.percent} of the file"
