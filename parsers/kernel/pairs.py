"""The rule that makes spans from the names of tracepoints, such as `load_entry` and `load_exit`."""

import re
from collections.abc import Container, Iterator

from ...core.model import Edge

INSTANT = -1
"""In place of an `Edge`."""

_PARTNERS = {
    "entry": ("exit",),
    "enter": ("exit",),
    "begin": ("end",),
    "start": ("end", "finish"),
    "before": ("after",),
    "exit": ("entry", "enter"),
    "end": ("begin", "start"),
    "finish": ("start",),
    "after": ("before",),
}
_ENDS = ("exit", "end", "finish", "after")
_WORD = re.compile(r"([_.])([^_.]*)")
"""Any but the first. DPDK parts its words with dots."""
_ALIASES = {"isr_exit_to_scheduler": "isr_exit"}  # Zephyr


def partners(name: str) -> Iterator[tuple[str, str, Edge]]:
    """Each name that would pair with this one, the span that they would make, and this one's side of it."""
    provider, colon, event = _ALIASES.get(name, name).rpartition(":")
    for found in reversed(list(_WORD.finditer(event))):
        mark, word = found.groups()
        for other in _PARTNERS.get(word, ()):
            before, after = provider + colon + event[: found.start()], event[found.end() :]
            yield before + mark + other + after, before + after, Edge.UNWINDING_END if word in _ENDS else Edge.BEGIN


def pairing(name: str, declared: Container[str]) -> tuple[str, int]:
    """The span that an event begins or ends, and its `Edge`; or its own name and `INSTANT`."""
    return next(((span, edge) for partner, span, edge in partners(name) if partner in declared), (name, INSTANT))


def category_of(name: str) -> str:
    """The provider, or else the first word."""
    return re.split(":" if ":" in name else "[_.]", name)[0]
