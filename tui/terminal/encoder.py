"""Screens to terminal codes: only the cells that changed, and only the parts of a style that changed."""

from collections import defaultdict
from functools import lru_cache

from ...core.text import is_narrow, width
from ..draw.line import Line, line_width
from ..draw.styles import PLAIN, Style

_Row = tuple[str, list[Style]]
_WORTH_SKIPPING = 6  # unchanged cells; fewer cost less to write again than to move over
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
                before, after = _cells(old), _cells(new)
                if before and after:
                    self._patch(out, y, before, after)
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

    def _patch(self, out: list[str], y: int, before: _Row, after: _Row) -> None:
        text, styles = after
        changed = [
            x
            for x, (was, now, old, new) in enumerate(zip(before[0], text, before[1], styles, strict=True))
            if was != now or (old is not new and old != new)
        ]
        blank_from = len(text)
        while blank_from and text[blank_from - 1] == " " and styles[blank_from - 1] == PLAIN:
            blank_from -= 1
        at, current = -1, self._style
        for x in changed:
            if at < 0:
                out.append(f"\x1b[{y + 1};{x + 1}H")
            elif x - at >= _WORTH_SKIPPING or (x > at and any(style != current for style in styles[at:x])):
                out.append(f"\x1b[{x - at}C")
            elif x > at:
                out.append(text[at:x])
            if (style := styles[x]) is not current and not (text[x] == " " and _is_bare(style) and _is_bare(current)):
                out.append(_transition(current, style))
                current = style
            if x >= blank_from and changed[-1] - x > 3:
                out.append("\x1b[K")
                break
            out.append(text[x])
            at = x + 1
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


def _cells(line: Line) -> _Row | None:
    """None unless each character takes one cell."""
    text = "".join(text for text, _ in line)
    styles: list[Style] = []
    for part, style in line:
        styles += [style] * len(part)
    return (text, styles) if is_narrow(text) else None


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
