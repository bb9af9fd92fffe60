"""Fitting a name into a few cells. What tells it from its like is mostly at its end, so other parts go first."""

import re
from functools import lru_cache

from ...core.text import crop, elide, printable, width

_LONGEST = 400
_NUMBER = re.compile(r"#?[0-9]{1,8}$")
_DROPPED = [
    re.compile(pattern)
    for pattern in (
        r"(?<![^\s(\"'=])(?:\w+:/)?[\w.~@+:-]*(?:/[\w.~@+%:-]*)*/(?=[^/\s])",  # directories
        r"(?<=\w)<[^<>]*>|(?<=[\w>])\([^()]+\)(?: const)?|^void |\(anonymous namespace\)::",  # templates, parameters
        r" \([^()]*:\d+\)$",  # a place in the source
        r"^[\w<>]+(?:::|\.(?=[A-Za-z_<][\w<>.]*$))",  # the outermost namespace
    )
]


@lru_cache(maxsize=4096)
def abbreviate(name: str, cells: int) -> str:
    """Printable, and at most this wide."""
    text = printable(name[:_LONGEST])
    for pattern in _DROPPED:
        while width(text) > cells and (shorter := pattern.sub("", text)) not in (text, ""):
            text = shorter
    if width(text) <= cells or cells < 5:
        return crop(text, min(cells, width(text)))
    number = found[0] if (found := _NUMBER.search(text)) and len(found[0]) < cells - 2 else ""
    return elide(text, cells, len(number))


def abbreviate_in_list(name: str, cells: int) -> str:
    """Spare room goes to the start of a dropped namespace, which tells `Scheduler::Run` from a plain `Run`."""
    text = abbreviate(name, cells)
    outer, found, _ = printable(name[:_LONGEST]).partition(f"::{text}")
    spare = cells - width(text) - len("…::")
    return f"{crop(outer, min(spare, width(outer) - 1))}…::{text}" if found and min(spare, len(outer)) > 1 else text


def with_figures(name: str, figures: list[str], cells: int) -> str:
    """The name, and as many whole figures as leave it readable."""
    least = min(width(abbreviate(name, max(cells, 1))), max(cells // 2, 12), width(abbreviate(name, 24)))
    tail = ""
    for figure in figures:
        if least + width(tail) + 1 + width(figure) > cells:
            break
        tail += " " + figure
    return abbreviate(name, cells - width(tail)) + tail


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 or not share else "<1%"
