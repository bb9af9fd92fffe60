"""Screens to terminal codes: only the cells that changed, and only the parts of a style that changed."""

import re
import struct
from collections import defaultdict
from functools import lru_cache

import numpy as np

from ...core.model import Array
from ...core.text import is_narrow, width
from ..draw.line import Line, line_width, plain_text
from ..draw.styles import PLAIN, Style

_STRETCH = re.compile(rb"\x01+(?:\0{1,5}\x01+)*")
"""In a mask, changed cells. So few others between them cost less to write again than to move over."""
_WORTH_SCROLLING = 3  # lines
_FLAGS = (("bold", "1"), ("dim", "2"), ("underline", "4"), ("reverse", "7"))


class Encoder:
    def __init__(self) -> None:
        self._shown: list[Line] = []
        self._columns = 0
        self._style = PLAIN

    def forget(self) -> None:
        """The screen's contents are unknown: the next screen is sent whole."""
        self._shown = []

    def encode(self, screen: list[Line]) -> str:
        """All lines are equally wide."""
        columns = line_width(screen[0]) if screen else 0
        out: list[str] = []
        if len(screen) != len(self._shown) or columns != self._columns:
            out.append("\x1b[m\x1b[2J")
            self._shown, self._columns, self._style = [[(" " * columns, PLAIN)]] * len(screen), columns, PLAIN
        else:
            self._scroll(out, screen)
        for y, (old, new) in enumerate(zip(self._shown, screen, strict=True)):
            if old != new:
                if is_narrow(plain_text(old)) and is_narrow(plain_text(new)):
                    self._patch(out, y, new, (_cells(old) != _cells(new)).tobytes())
                else:
                    self._rewrite(out, y, new)
        self._shown = screen
        return "".join(out)

    def _scroll(self, out: list[str], screen: list[Line]) -> None:
        """Lines that have only moved up or down, as when one is inserted, are moved by the terminal. A VT100 can."""
        changed = [y for y, line in enumerate(screen) if line != self._shown[y]]
        places, moves = {tuple(self._shown[y]): y for y in changed}, defaultdict[int, list[int]](list)
        for y in changed:
            if (before := places.get(tuple(screen[y]))) is not None:
                moves[y - before].append(y)
        down, moved = max(moves.items(), key=lambda move: len(move[1]), default=(0, []))
        if len(moved) < _WORTH_SCROLLING or 2 * len(moved) <= moved[-1] - moved[0]:
            return
        top, stop = moved[0] - max(down, 0), moved[-1] + 1 - min(down, 0)
        edge, step = (top + 1, "\x1bM") if down > 0 else (stop, "\x1bD")
        out.append(f"\x1b[m\x1b[{top + 1};{stop}r\x1b[{edge}H{step * abs(down)}\x1b[r")
        blank, old = [[(" " * self._columns, PLAIN)]] * abs(down), self._shown
        region = blank + old[top : stop - down] if down > 0 else old[top - down : stop] + blank
        self._shown, self._style = old[:top] + region + old[stop:], PLAIN

    def _patch(self, out: list[str], y: int, line: Line, changed: bytes) -> None:
        """`changed` is a mask of the line's cells."""
        last, blank_from = changed.rfind(True), _inked_cells(line)
        at, stop, current = -1, 0, self._style
        for text, style in line:
            start, stop = stop, stop + len(text)
            for stretch in _STRETCH.finditer(changed, start, stop):
                x, end = stretch.span()
                if x != at:
                    out.append(f"\x1b[{y + 1};{x + 1}H" if at < 0 else f"\x1b[{x - at}C")
                erases = end > blank_from and last - max(x, blank_from) > 3
                part, at = text[x - start : (max(x, blank_from) if erases else end) - start], end
                if style != current and (part.strip(" ") or not (_is_bare(style) and _is_bare(current))):
                    out.append(_transition(current, style))
                    current = style
                out.append(part)
                if erases:
                    out.append("\x1b[K")
                    self._style = current
                    return
        self._style = current

    def _rewrite(self, out: list[str], y: int, line: Line) -> None:
        """Terminals disagree on the widths of some characters, so what follows them is placed anew."""
        out.append(f"\x1b[{y + 1}H\x1b[m\x1b[K")
        self._style, x = PLAIN, 0
        for text, style in line:
            out += [_transition(self._style, style), text]
            self._style, x = style, x + width(text)
            if not is_narrow(text) and x < self._columns:
                out.append(f"\x1b[{y + 1};{x + 1}H")


def _cells(line: Line) -> Array:
    """A number for what each cell shows. Each character must take one."""
    styles = np.frombuffer(b"".join([_number(style) * len(text) for text, style in line]), "<i8")
    cells: Array = styles | np.frombuffer(plain_text(line).encode("utf-32-le"), "<u4")
    return cells


@lru_cache(maxsize=4096)
def _number(style: Style) -> bytes:
    """Eight bytes, of which the first three are left for a character."""
    colours = (256 if colour is None else colour for colour in style[:2])
    return struct.pack("<3xHHB", *colours, sum(flag << place for place, flag in enumerate(style[2:])))


def _inked_cells(line: Line) -> int:
    """All but the plain spaces at its end."""
    cells = len(plain_text(line))
    for text, style in reversed(line):
        if text and style != PLAIN:
            break
        cells -= len(text) - len(inked := text.rstrip(" "))
        if inked:
            break
    return cells


def _is_bare(style: Style) -> bool:
    """Whether a space in this style looks like any other."""
    return style.bg is None and not style.reverse and not style.underline


@lru_cache(maxsize=4096)
def _transition(old: Style, new: Style) -> str:
    if old == new:
        return ""
    loses = any(
        was is not None and was is not False and (now is None or now is False)
        for was, now in zip(old, new, strict=True)
    )
    old = PLAIN if loses else old
    codes = [code for flag, code in _FLAGS if getattr(new, flag) and not getattr(old, flag)]
    for base, was, colour in ((30, old.fg, new.fg), (40, old.bg, new.bg)):
        if colour is not None and colour != was:
            codes.append(
                str(base + colour if colour < 8 else base + 52 + colour if colour < 16 else f"{base + 8};5;{colour}")
            )
    return f"\x1b[{';'.join(['0', *codes] if loses and codes else codes)}m"
