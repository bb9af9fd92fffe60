"""How a sampled function looks, on the timeline and in the flame graph."""

import zlib

from ...analysis.profiles.functions import Functions
from ...core.model import FrameKind
from .styles import Style, Theme

_MARKED_KINDS = {FrameKind.JS: ("JS", (220, 221, 227), 11), FrameKind.KERNEL: ("kernel", (203, 209, 210), 9)}
"""A word, shades among 256 colours, and one of 16 colours. No span has these colours."""


def kind_word(functions: Functions, id: int) -> str:
    return _MARKED_KINDS.get(functions.kind[id], ("",))[0]


def frame_label(functions: Functions, id: int, theme: Theme) -> tuple[str, Style]:
    """JS is yellow and the kernel red; without colours, their names say so."""
    name = functions.label(id)
    if not (marked := _MARKED_KINDS.get(functions.kind[id])):
        return name, theme.of_name(name)[0]
    word, shades, colour = marked
    if not theme.colours:
        return f"{word}:{name}", theme.of_name(name)[0]
    return name, Style(0, shades[zlib.crc32(name[:200].encode()) % len(shades)] if theme.colours == 256 else colour)
