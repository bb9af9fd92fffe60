"""Lines of styled text. Whatever comes from a trace goes through `text.printable` or `text.shorten` first."""

import textwrap
from collections.abc import Callable, Iterable
from typing import TypeAlias

from ...core.text import crop, is_narrow, printable, shorten, width
from .styles import DIM, PLAIN, Style

Line: TypeAlias = list[tuple[str, Style]]

SEPARATOR = " · "


def line_width(line: Line) -> int:
    return len(text) if is_narrow(text := plain_text(line)) else sum(width(text) for text, _ in line)


def plain_text(line: Line) -> str:
    return "".join([text for text, _ in line])


def cut(line: Line, start: int, stop: int) -> Line:
    """The cells from `start` up to `stop`; half of a wide character becomes a space."""
    parts: Line = []
    x = 0
    for text, style in line:
        cells = width(text)
        if x + cells > start and x < stop:
            if x + cells > stop:
                text = crop(text, stop - x)
            if x < start:
                wanted = min(x + cells, stop) - start
                text = text[len(crop(text, start - x).rstrip(" ")) :] if len(text) != width(text) else text[start - x :]
                while width(text) > wanted:
                    text = text[1:]
                text = " " * (wanted - width(text)) + text
            parts.append((text, style))
        x += cells
    return parts


def fit(line: Line, cells: int, fill: Style = PLAIN) -> Line:
    """Exactly this wide."""
    missing = cells - line_width(line)
    return line if not missing else [*line, (" " * missing, fill)] if missing > 0 else cut(line, 0, cells)


def restyle(line: Line, start: int, stop: int, style: Style | Callable[[Style], Style]) -> Line:
    middle = [(text, style if isinstance(style, Style) else style(old)) for text, old in cut(line, start, stop)]
    return [*cut(line, 0, start), *middle, *cut(line, stop, 1 << 20)]


def overlay(line: Line, x: int, text: str, style: Style) -> Line:
    return [*cut(line, 0, x), (text, style), *cut(line, x + width(text), 1 << 20)]


def facts(subject: str, first: str, others: Iterable[str], cells: int, style: Style = PLAIN) -> Line:
    """`subject first · other · other`. The subject is shortened and later facts are left out; no number is cut."""
    tail = f" {first}" if first else ""
    least = min(width(printable(subject[:200])), max(cells // 3, 12))
    for other in filter(None, others):
        if least + width(tail + SEPARATOR + other) <= cells:
            tail += SEPARATOR + other
    return [(shorten(subject, max(cells - width(tail), 1)), style), (tail, PLAIN)]


def sentence(text: str, cells: int, style: Style = DIM) -> list[Line]:
    """A view's explanation of why it is empty."""
    return [[], *([(" " + part, style)] for part in textwrap.wrap(printable(text), max(cells - 2, 8)))]
