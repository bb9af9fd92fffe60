"""Lines of styled text. Whatever comes from a trace goes through `text.printable` or `text.shorten` first."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from ...core.text import crop, is_narrow, printable, shorten, width
from .styles import DIM, PLAIN, Style

Line: TypeAlias = list[tuple[str, Style]]

SEPARATOR = " · "


def line_width(line: Line) -> int:
    return len(text) if is_narrow(text := plain_text(line)) else sum(width(text) for text, _ in line)


def plain_text(line: Line) -> str:
    return "".join([text for text, _ in line])


def divide(line: Line, edges: Sequence[int]) -> list[Line]:
    """What lies before, between and after these cells, which ascend."""
    parts: list[Line] = [[] for _ in range(len(edges) + 1)]
    place = stop = 0
    for text, style in line:
        x = start = stop
        stop += width(text)
        while place < len(edges) and edges[place] < stop:
            if edges[place] > x:
                parts[place].append((_cells_of(text, x - start, edges[place] - start), style))
                x = edges[place]
            place += 1
        parts[place].append((_cells_of(text, x - start, stop - start) if x > start else text, style))
    return parts


def _cells_of(text: str, start: int, stop: int) -> str:
    """Half of a wide character becomes a space."""
    if is_narrow(text):
        return text[start:stop]
    text = crop(text, stop)
    text = text[len(crop(text, start).rstrip(" ")) :]
    while width(text) > stop - start:
        text = text[1:]
    return " " * (stop - start - width(text)) + text


def cut(line: Line, start: int, stop: int) -> Line:
    return divide(line, (start, stop))[1]


def fit(line: Line, cells: int, fill: Style = PLAIN) -> Line:
    """Exactly this wide."""
    missing = cells - line_width(line)
    return line if not missing else [*line, (" " * missing, fill)] if missing > 0 else cut(line, 0, cells)


def restyle(line: Line, start: int, stop: int, style: Style | Callable[[Style], Style]) -> Line:
    return restyle_stretches(line, (start, stop), style)


def restyle_stretches(line: Line, edges: Sequence[int], style: Style | Callable[[Style], Style]) -> Line:
    """From the first edge to the second, from the third to the fourth, and so on."""
    return [
        (text, old if place % 2 == 0 else style if isinstance(style, Style) else style(old))
        for place, part in enumerate(divide(line, edges))
        for text, old in part
    ]


def overlay(line: Line, x: int, text: str, style: Style) -> Line:
    before, _, after = divide(line, (x, x + width(text)))
    return [*before, (text, style), *after]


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
