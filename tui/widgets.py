"""The parts of the screen, as Textual widgets. They show the lines that they are given, and report the mouse."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style as RichStyle
from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from ..core.text import to_ascii
from .draw.line import Line, fit
from .draw.styles import PLAIN, Style
from .views.view import Mouse, MouseAction


class _LineStrip(Strip):
    """It remembers its line, so that this need not be read back from it."""

    __slots__ = ("line",)

    def __init__(self, line: Line, cells: int, ascii: bool) -> None:
        self.line = [(to_ascii(text) if ascii else text, style) for text, style in fit(line, cells) if text]
        super().__init__([Segment(text, _rich_style(style)) for text, style in self.line], cells)

    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        """Textual would keep the strip in its own cache: a cycle for each line, and a long pause to collect them."""
        return [self] if (cuts := list(cuts)) == [self.cell_length] else super().divide(cuts)


class Lines(Widget):
    def __init__(self, ascii: bool, id: str) -> None:
        super().__init__(id=id)
        self._ascii = ascii
        self._lines: list[Line] = []
        self._strips: dict[int, tuple[Line, Strip]] = {}

    def show(self, lines: list[Line]) -> None:
        if lines != self._lines:
            grows = len(lines) != len(self._lines) and self.styles.auto_dimensions
            self._lines = lines
            self.refresh(layout=grows)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines)

    def render_line(self, y: int) -> Strip:
        line, cells = self._lines[y] if y < len(self._lines) else [], self.outer_size.width
        if (kept := self._strips.get(y)) is None or kept[0] != line or kept[1].cell_length != cells:
            kept = self._strips[y] = line, _LineStrip(line, cells, self._ascii)
        return kept[1]

    def render_lines(self, crop: Region) -> list[Strip]:
        """There is no border, padding or background to add. Looking for them takes longer than drawing a line."""
        return [self.render_line(y).crop(crop.x, crop.right) for y in crop.line_range]


class TopBar(Lines):
    def __init__(self, ascii: bool, clicked: Callable[[int], None]) -> None:
        super().__init__(ascii, "top")
        self._clicked = clicked

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._clicked(event.x)


class ViewPane(Lines):
    def __init__(self, ascii: bool, pointed: Callable[[Mouse], None]) -> None:
        super().__init__(ascii, "view")
        self._pointed = pointed

    def _report(self, action: MouseAction, event: events.MouseEvent, turn: int = 0) -> None:
        """A held button brings events from all over the screen. Only its drag and its release count out there."""
        if action in ("drag", "up") or self.size.contains(event.x, event.y):
            self._pointed(Mouse(action, event.x, event.y, turn))
        elif action == "down":  # the release may have been lost
            self.release_mouse()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.capture_mouse()
        self._report("down", event)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        self._report("up", event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._report("drag" if event.button else "move", event)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._report("wheel", event, -1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._report("wheel", event, 1)


def line_of(strip: Strip) -> Line:
    """Back from Textual's terms to the encoder's."""
    if isinstance(strip, _LineStrip):
        return strip.line
    return [(text, _own_style(style)) for text, style, _ in strip if text]


@lru_cache(maxsize=256)
def _rich_style(style: Style) -> RichStyle:
    fg, bg = (None if colour is None else f"color({colour})" for colour in style[:2])
    return RichStyle(
        color=fg, bgcolor=bg, bold=style.bold, dim=style.dim, underline=style.underline, reverse=style.reverse
    )


@lru_cache(maxsize=256)
def _own_style(style: RichStyle | None) -> Style:
    if not style:
        return PLAIN
    fg, bg = (colour.number if colour else None for colour in (style.color, style.bgcolor))
    return Style(fg, bg, bool(style.bold), bool(style.dim), bool(style.underline), bool(style.reverse))
