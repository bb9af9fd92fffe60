"""What all tables share: a cursor, columns that scroll, and one wide column of text."""

import re
from abc import abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, TypeAlias, TypeVar

from ....core.errors import TraceError
from ....core.text import crop, printable, shorten, width
from ...draw.line import Line, cut, plain_text, sentence
from ...draw.styles import BOLD, DIM, HEADING, PLAIN, REVERSE, Style
from ..context import Subject
from ..view import Jump, Mouse, ShowEvent, View, clamp, scrolled

NAME_CELLS = 36
_NAME_STEP = 24

Cell: TypeAlias = str | tuple[str, Style]

_DURATION = re.compile(r"[-+]?[\d.]{1,4}(ns|µs|ms|s|h|y)\+? ?")
_UNIT_STYLES = {"ns": DIM, "µs": DIM, "ms": PLAIN}


class Column(NamedTuple):
    title: str
    cells: int = 7
    """The least; it grows to hold any number on the screen."""
    is_text: bool = False
    key: str = ""
    """What it is sorted by, if that is not its title."""
    is_graph: bool = False
    """Its cells have just its width, and keep their style under the cursor."""


class Content(NamedTuple):
    columns: Sequence[Column]
    """The first is the name, which takes the room that is left, up to `longest_name`."""
    size: int
    rows: Callable[[int, int], Sequence[Sequence[Cell]]]
    """The cells of the rows from one place up to another. A row of one cell takes the whole width."""
    sorted_by: str = ""
    ascending: bool = False
    heading: Sequence[Line] = ()
    why_empty: str = "Nothing is in scope. U resets it."
    name_cells: int = NAME_CELLS
    titles: Container[int] = ()
    """The rows that head a section."""
    longest_name: int = 0
    """By default, about that on the screen."""
    divider: tuple[int, str, str] | None = None
    """A row, and the line that goes before it: as it reads there, and at the foot while the row is further down."""
    fit_name: Callable[[str, int], str] = shorten
    has_header: bool = True


@dataclass(frozen=True)
class TableState:
    cursor: int = 0
    top: int = 0
    column: str = ""
    """The title of the column under the cursor; by default the one sorted by."""
    first_column: int = 1
    name_offset: int = 0
    wanted: Subject | None = None
    """What the cursor should go to, once the content is known."""


class _Layout(NamedTuple):
    content: Content
    heading: Sequence[Line]
    rows: Sequence[Sequence[Cell]]
    """Those on the screen."""
    columns: list[tuple[int, int]]
    """The place and the width of each column on the screen."""


State = TypeVar("State", bound=TableState)


class TableView(View[State]):
    _layout: _Layout
    """As `settle` found it."""

    @abstractmethod
    def content(self) -> Content: ...

    def place_of(self, subject: Subject) -> int | None:
        """The row for something that was chosen elsewhere."""
        return None

    def item(self) -> ShowEvent | None:
        """The event that the row under the cursor leads to."""
        return None

    def subject(self) -> Subject | None:
        return (item := self.item()) and self.context.subject_of(item.id)

    def settle(self) -> None:
        if self.state.wanted and (place := self.place_of(self.state.wanted)) is not None:
            self.update(cursor=place)
        content, state, height = self.content(), self.state, self.context.height
        cursor = clamp(state.cursor, 0, content.size - 1)
        heading = content.heading if height - len(content.heading) > 5 else ()
        room = max(height - len(heading) - content.has_header - bool(content.divider), 1)
        top = scrolled(state.top, cursor, room, content.size)
        rows = content.rows(top, min(top + room, content.size)) if content.size else []
        first, columns = self._fit_columns(content, rows)
        self._layout = _Layout(content, heading, rows, columns)
        self.update(cursor=cursor, top=top, first_column=first, wanted=None)

    def _fit_columns(self, content: Content, rows: Sequence[Sequence[Cell]]) -> tuple[int, list[tuple[int, int]]]:
        """The first column to show after the name, which keeps the cursor's in view; and `_Layout.columns`."""
        room, rows = self.context.width, [row for row in rows if len(row) > 1]
        widths = [
            max(
                column.cells,
                len(column.title) + 1,
                *(0 if column.is_text else len(_shown(row[place])[0]) for row in rows),
            )
            for place, column in enumerate(content.columns)
        ]
        spare, current = room - min(content.name_cells, room // 2) - 1, max(self._column(content), 1)

        def fitting(first: int) -> list[int]:
            return [p for p in range(first, len(widths)) if sum(widths[first : p + 1]) + p + 1 - first <= spare]

        first = min(self.state.first_column, current)
        while first < current and current not in fitting(first):
            first += 1
        while first > 1 and len(widths) - 1 in fitting(first - 1):
            first -= 1
        others = [(place, widths[place]) for place in fitting(first)]
        on_screen = max((width(_shown(row[0])[0][:room]) for row in rows), default=0)
        longest = max(
            content.longest_name or (on_screen // _NAME_STEP + 1) * _NAME_STEP, len(content.columns[0].title) + 1
        )
        return first, [(0, clamp(room - sum(cells + 1 for _, cells in others) - 1, 1, longest)), *others]

    def _column(self, content: Content) -> int:
        titles, wanted = [column.title for column in content.columns], self.state.column or content.sorted_by
        return titles.index(wanted) if wanted in titles else 0

    def draw(self) -> list[Line]:
        content, heading, rows, columns = self._layout
        if not content.size:
            return sentence(content.why_empty, self.context.width)
        arrow = self.theme.glyphs.up if content.ascending else self.theme.glyphs.down
        header: Line = []
        for place, cells in columns:
            column = content.columns[place]
            title = column.title + arrow if column.title == content.sorted_by else column.title
            style = HEADING._replace(reverse=place == self._column(content))
            header += [
                (crop(title, cells) if column.is_text or column.is_graph else title.rjust(cells), style),
                (" ", HEADING),
            ]
        goes_on = columns[-1][0] + 1 < len(content.columns)
        header[-1] = (">" if goes_on else "<" if self.state.first_column > 1 else " ", BOLD)
        lines = [*heading, header] if content.has_header else [*heading]
        for place, row in enumerate(rows, self.state.top):
            whole = REVERSE if place == self.state.cursor else HEADING if place in content.titles else None
            line: Line = []
            for shown, cells in columns if len(row) > 1 else [(0, self.context.width - 1)]:
                text, style = self._cell(content, shown, row[shown], cells)
                line += [(text, style if content.columns[shown].is_graph else whole or style), (" ", whole or PLAIN)]
            lines.append(line)
        if content.divider and (at := self._divider_line()) is not None:
            first, here, below = content.divider
            text = below if first > self.state.top + len(rows) else here
            lines.insert(len(heading) + 1 + at, [(shorten(text, self.context.width), DIM)])
        return lines

    def _divider_line(self) -> int | None:
        """Counted from the first row on the screen."""
        divider = self._layout.content.divider
        return clamp(divider[0] - self.state.top, 0, len(self._layout.rows)) if divider else None

    def _cell(self, content: Content, place: int, cell: Cell, cells: int) -> tuple[str, Style]:
        if not content.columns[place].is_text:
            text, style = _shown(cell)
            return text.rjust(cells), style
        (text, style), offset = (cell, PLAIN) if isinstance(cell, str) else cell, self.state.name_offset
        if not place and offset and width(whole := printable(text[: offset + 4 * cells])) > cells:
            offset = min(offset, width(whole) - cells + 1)
            return crop("…" + plain_text(cut([(whole, PLAIN)], offset, offset + cells)), cells), style
        return crop((shorten if place else content.fit_name)(text, cells), cells), style

    def step(self, count: int) -> ShowEvent | None:
        """Go on through the list from another view."""
        self.settle()
        cursor, touched = self.state.cursor, self.context.touched
        self.do_down(count)
        self.context.touched = touched
        if self.state.cursor == cursor:
            raise TraceError(f"this is the {'last' if count > 0 else 'first'} of the list")
        return self.item()

    def do_enter(self, count: int) -> Jump | None:
        return self.item()

    def do_down(self, count: int) -> None:
        self.update(cursor=clamp(self.state.cursor + count, 0, self._layout.content.size - 1))
        self.context.touched = True

    def do_right(self, count: int) -> None:
        content = self._layout.content
        self.update(column=content.columns[clamp(self._column(content) + count, 0, len(content.columns) - 1)].title)

    def do_first(self, count: int) -> None:
        self.do_right(-99)

    def do_last(self, count: int) -> None:
        self.do_right(99)

    def do_far_right(self, count: int) -> None:
        longest = max((len(_shown(row[0])[0]) for row in self._layout.rows), default=0)
        self.update(name_offset=clamp(self.state.name_offset + count * NAME_CELLS // 2, 0, longest))

    def sort_by_column(self, key: str, reverse: bool | None) -> None:
        """With no `reverse`, the column that is sorted by already is turned round."""
        raise TraceError("this table has one order")

    def sort_by(self, key: str, reverse: bool) -> None:
        keys = {column.key or column.title: column for column in self._layout.content.columns}
        titled = {column.title: key for key, column in keys.items()}
        if key not in keys | titled:
            raise TraceError(f"the columns are {', '.join(keys)}")
        self.sort_by_column(key if key in keys else titled[key], reverse)

    def do_sort(self, count: int) -> None:
        column = self._layout.content.columns[self._column(self._layout.content)]
        self.sort_by_column(column.key or column.title, None)

    def mouse(self, mouse: Mouse) -> Jump | None:
        content, heading, _, columns = self._layout
        if mouse.action != "down" or mouse.y < len(heading):
            return super().mouse(mouse)
        if mouse.y == len(heading):
            passed = sum(edge <= mouse.x for edge in accumulate(cells + 1 for _, cells in columns[:-1]))
            self.update(column=content.columns[columns[passed][0]].title)
            self.do_sort(1)
        elif (line := mouse.y - len(heading) - 1) == (divider := self._divider_line()):
            assert content.divider
            self.do_down(content.divider[0] - self.state.cursor)
        elif steps := self.state.top + line - (divider is not None and line > divider) - self.state.cursor:
            self.do_down(steps)
        else:
            return self.do_enter(1)
        return None


def _shown(cell: Cell) -> tuple[str, Style]:
    """A number's cell. Seconds are bold and less than a millisecond is dim, unless it has a style of its own."""
    if not isinstance(cell, str):
        return cell
    return cell, _UNIT_STYLES.get(found[1], BOLD) if (found := _DURATION.fullmatch(cell)) else PLAIN
