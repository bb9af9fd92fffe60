"""Colours and glyphs. Text keeps the terminal's own colours, so light and dark backgrounds both work."""

import os
import zlib
from typing import NamedTuple


class Style(NamedTuple):
    """Colours are numbers in the terminal's palette."""

    fg: int | None = None
    bg: int | None = None
    bold: bool = False
    dim: bool = False
    underline: bool = False
    reverse: bool = False


PLAIN = Style()
BOLD = Style(bold=True)
DIM = Style(dim=True)
REVERSE = Style(reverse=True)
HEADING = Style(bold=True, underline=True)


class Glyphs(NamedTuple):
    shade: str = "░"
    sample: str = "·"
    levels: str = "▁▂▃▄▅▆▇█"
    edge: str = "▏"
    instant: str = "◆"
    tick: str = "╷"
    down: str = "▼"
    up: str = "▲"
    open: str = "▾"
    folded: str = "▸"
    rule: str = "─"
    pin: str = "•"
    note: str = "¶"
    unread: str = "░"


ASCII_GLYPHS = Glyphs(".", ":", "__..oo##", "|", "*", "|", "v", "^", "-", "+", "-", "*", "#", "?")

# A pale background for bars, and a middle tone of the same hue for shading, which shows on black and on white.
_HUES_256 = (
    (110, 68), (114, 71), (180, 137), (182, 133), (116, 73), (174, 131), (150, 107),
    (147, 104), (216, 173), (152, 66), (186, 143), (218, 168), (117, 32), (115, 36),
)  # fmt: skip
_TEXT_TONES = dict(_HUES_256) | {220: 172, 221: 136, 227: 142, 7: None}
_HUES_16 = ((0, 2), (0, 6), (0, 3), (15, 4), (15, 5), (0, 7))
_STATE_COLOURS = {"running": (114, 2), "runnable": (117, 6), "blocked": (209, 3)}


class Theme:
    def __init__(self, colours: int = 256, ascii: bool = False) -> None:
        """`colours` is 256, 16 or 0."""
        self.colours, self.ascii = colours, ascii
        self.glyphs = ASCII_GLYPHS if ascii else Glyphs()
        self.is_plain = ascii or not colours
        """Whether bars must show where they start and stop by their characters."""
        self.load = Style({256: 68, 16: 6}.get(colours))
        self.neutral = Style({256: 245}.get(colours))
        self.quiet = Style(242) if colours == 256 else DIM
        """For waiting."""
        self.accent = Style({256: 32, 16: 6}.get(colours), bold=True)
        self.warning = Style({256: 166, 16: 1}.get(colours), bold=True)
        self.good = Style({256: 34, 16: 2}.get(colours), bold=True)
        self.bad = Style({256: 160, 16: 1}.get(colours), bold=True)
        self.cursor = Style(15, 160 if colours == 256 else 1, bold=True) if colours else HEADING._replace(reverse=True)
        self.match = Style(0, 226 if colours == 256 else 11) if colours else Style(underline=True, reverse=True)
        if colours == 256:
            self._hues = [(Style(0, bar), Style(shade)) for bar, shade in _HUES_256]
        elif colours:
            self._hues = [(Style(text, hue), Style(hue if hue != 7 else None)) for text, hue in _HUES_16]
        else:
            self._hues = [(PLAIN, PLAIN)]

    @classmethod
    def for_terminal(cls, ascii: bool) -> "Theme":
        term = os.environ.get("TERM", "")
        if os.environ.get("NO_COLOR") or term.startswith("vt"):
            return cls(0, ascii)
        many = "256color" in term or term.endswith(("kitty", "direct", "ghostty")) or term in ("alacritty", "foot")
        return cls(256 if many or os.environ.get("COLORTERM") in ("truecolor", "24bit") else 16, ascii)

    def of_name(self, name: str) -> tuple[Style, Style]:
        """The style of a name's bars, and of its shading. They are the same in every run."""
        return self._hues[zlib.crc32(name[:200].encode()) % len(self._hues)]

    def as_text(self, bar: Style) -> Style:
        """A bar's hue, for text on the terminal's own background."""
        return Style(_TEXT_TONES.get(bar.bg or 0, bar.bg))

    @staticmethod
    def selected(style: Style) -> Style:
        """It keeps its colour."""
        return style._replace(bold=True, underline=True, dim=False)

    def of_state(self, state: str) -> tuple[Style, Style]:
        if state not in _STATE_COLOURS:
            return self.quiet, self.quiet
        colour = _STATE_COLOURS[state][self.colours != 256]
        return (Style(0, colour), Style(colour)) if self.colours else (PLAIN, PLAIN)
