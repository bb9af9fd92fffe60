"""What all tables share: a cursor, columns that scroll, and one wide column of text."""

from abc import abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, TypeVar

from ....core.errors import TraceError
from ....core.text import crop, printable, shorten, width
from ...draw.line import Line, cut, plain_text, sentence
from ...draw.styles import BOLD, HEADING, PLAIN, REVERSE
from ..context import Subject
from ..view import Jump, Mouse, ShowEvent, View, clamp, scrolled

NAME_CELLS = 36


class Column(NamedTuple):
    title: str
    cells: int = 7
    """The least; it grows to hold any number on the screen."""
    is_text: bool = False
    key: str = ""
    """What it is sorted by, if that is not its title."""


class Content(NamedTuple):
    columns: Sequence[Column]
    """The first is the name, which takes the room that is left."""
    size: int
    rows: Callable[[int, int], Sequence[Sequence[str]]]
    """The cells of the rows from one place up to another."""
    sorted_by: str = ""
    ascending: bool = False
    heading: Sequence[Line] = ()
    why_empty: str = "Nothing is in scope. U resets it."
    name_cells: int = NAME_CELLS
    titles: Container[int] = ()
    """The rows that head a section."""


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
    rows: Sequence[Sequence[str]]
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
        room = max(height - len(heading) - 1, 1)
        top = scrolled(state.top, cursor, room, content.size)
        rows = content.rows(top, min(top + room, content.size)) if content.size else []
        first, columns = self._fit_columns(content, rows)
        self._layout = _Layout(content, heading, rows, columns)
        self.update(cursor=cursor, top=top, first_column=first, wanted=None)

    def _fit_columns(self, content: Content, rows: Sequence[Sequence[str]]) -> tuple[int, list[tuple[int, int]]]:
        """The first column to show after the name, which keeps the cursor's in view; and `_Layout.columns`."""
        room = self.context.width
        widths = [
            max(column.cells, len(column.title) + 1, *(0 if column.is_text else len(row[place]) for row in rows))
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
        return first, [(0, max(room - sum(cells + 1 for _, cells in others) - 1, 1)), *others]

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
            header += [(crop(title, cells) if column.is_text else title.rjust(cells), style), (" ", HEADING)]
        goes_on = columns[-1][0] + 1 < len(content.columns)
        header[-1] = (">" if goes_on else "<" if self.state.first_column > 1 else " ", BOLD)
        lines = [*heading, header]
        for place, row in enumerate(rows, self.state.top):
            style = REVERSE if place == self.state.cursor else HEADING if place in content.titles else PLAIN
            lines.append([(self._row_text(content, row, columns), style)])
        return lines

    def _row_text(self, content: Content, row: Sequence[str], shown: list[tuple[int, int]]) -> str:
        texts = []
        for place, cells in shown:
            text, offset = row[place], self.state.name_offset
            if not place and offset and width(whole := printable(text[: offset + 4 * cells])) > cells:
                offset = min(offset, width(whole) - cells + 1)
                texts.append(crop("…" + plain_text(cut([(whole, PLAIN)], offset, offset + cells)), cells))
            else:
                texts.append(crop(shorten(text, cells), cells) if content.columns[place].is_text else text.rjust(cells))
        return " ".join(texts) + " "

    def step(self, count: int) -> ShowEvent | None:
        """Go on through the list from another view."""
        self.settle()
        if (cursor := clamp(self.state.cursor + count, 0, self._layout.content.size - 1)) == self.state.cursor:
            raise TraceError(f"this is the {'last' if count > 0 else 'first'} of the list")
        self.update(cursor=cursor)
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
        longest = max((len(row[0]) for row in self._layout.rows), default=0)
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
        elif steps := self.state.top + mouse.y - len(heading) - 1 - self.state.cursor:
            self.do_down(steps)
        else:
            return self.do_enter(1)
        return None
