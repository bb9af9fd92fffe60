"""Views that are lines of text: Info, help, and details that need the whole screen."""

import textwrap
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ..analysis.filter_syntax import Term
from ..analysis.overview import describe, info
from ..analysis.text import crop, printable
from ..analysis.units import format_time
from ..parsers.errors import TraceError
from .canvas import Line, plain_text
from .keys import EVERYWHERE, TABLES, TIMELINE, TREES, key_rows
from .styles import BOLD, DIM, HEADING, PLAIN, REVERSE
from .view import Mouse, Subject, View, scrolled

if TYPE_CHECKING:
    from .tab import Tab

MOUSE_HELP = (
    ("click", "select; on a selected row of a table, drill down"),
    ("wheel", "zoom; over the labels or a table, scroll"),
    ("drag", "pan; on the ruler, select a range; on the overview, go there"),
)
FILTER_HELP = (
    ("Layout", "the name holds this; case matters only if you type a capital"),
    ("key:text key=text key~re", "holds, equals, matches; quotes protect spaces"),
    ("keys", "name detail category thread process track pid tid args args.KEY"),
    ("dur>16ms self<1us", "also depth, value, and args.KEY when it is a number"),
    ("!kind:async", "! negates; kinds: span async instant counter sample unfinished"),
    ("inside:Layout", "within a span that passes this filter, on the same thread"),
    ("a or b", "either; all other terms must hold together"),
)


class TextView(View):
    """Its state is the cursor and the first line shown."""

    has_cursor = False

    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab)
        self.state = (0, 0)

    @abstractmethod
    def lines(self) -> list[Line]: ...

    def draw(self, width: int, height: int) -> list[Line]:
        lines, (cursor, top) = self.lines(), self.state
        cursor = max(min(cursor, len(lines) - (1 if self.has_cursor else height)), 0)
        top = scrolled(top, cursor, height, len(lines)) if self.has_cursor else cursor
        self.state = (cursor, top)
        shown = lines[top : top + height]
        if self.has_cursor and shown:
            shown[cursor - top] = [(crop(plain_text(lines[cursor]), width), REVERSE)]
        return shown

    def move(self, rows: int) -> None:
        self.state = (max(self.state[0] + rows, 0), self.state[1])

    def find(self, text: str, count: int) -> None:
        test, cursor = Term("name", ":", text).text_test(), self.state[0]
        hits = [place for place, line in enumerate(self.lines()) if test(plain_text(line))]
        if not hits:
            raise TraceError(f"no line holds {text}")
        passed = sum(hit <= cursor if count > 0 else hit < cursor for hit in hits)
        self.move(hits[(passed + count - (count > 0)) % len(hits)] - cursor)

    def mouse(self, mouse: Mouse) -> None:
        if mouse.what.startswith("wheel"):
            self.move(-3 if mouse.what == "wheel_up" else 3)
        elif mouse.what == "down" and self.has_cursor:
            self.move(self.state[1] + mouse.y - self.state[0])


class Pager(TextView):
    """Covers the current view until it is closed."""

    def __init__(self, tab: "Tab", title: str, lines: Callable[[int], list[Line]]) -> None:
        super().__init__(tab)
        self.title, self._lines = title, lru_cache(1)(lines)

    def lines(self) -> list[Line]:
        return self._lines(self.tab.size[0])

    def status(self, width: int) -> Line:
        more = self.state[1] + self.tab.size[1] < len(self.lines())
        return [(self.title, BOLD), (f"  {'j k PgDn: more · ' * more}/: search · q: close", DIM)]

    def subject(self) -> Subject | None:
        return self.tab.views[self.tab.current].subject()


class _Page(NamedTuple):
    lines: list[Line]
    actions: list[Callable[[], None] | None]
    """What Enter does on each line."""


class InfoView(TextView):
    has_cursor = True

    def _content(self) -> "_Page":
        tab = self.tab
        found = tab.jobs.need("counting", tab.scope, partial(info, tab.index, tab.scope), patient=True)
        return tab.jobs.need(
            "describing", (tab.scope, tab.size[0]), partial(self._describe, found, tab.size[0]), patient=True
        )

    def _describe(self, found: dict[str, Any], width: int) -> "_Page":
        tab = self.tab
        lines: list[tuple[str, Callable[[], None] | None]] = []
        threads = iter(found["threads"])
        for text in describe(found, width):
            if text.startswith("threads "):
                for problem in tab.index.header.problems:
                    for time in problem.times_ns[:20]:
                        place = format_time(time - tab.index.header.start_ns)
                        lines.append((f"          {problem.kind} at {place}", partial(tab.show_time, time)))
            thread = next(threads, None) if len(text) - len(text.lstrip(" ")) == 4 else None
            lines.append((printable(text), thread and partial(tab.show_group, f"{thread['pid']}/{thread['tid']}")))
        parts = (text.partition(" ") for text, _ in lines)
        return _Page(
            [[(key, DIM), (space + text, PLAIN)] for key, space, text in parts], [action for _, action in lines]
        )

    def lines(self) -> list[Line]:
        return self._content().lines

    def status(self, width: int) -> Line:
        return [("Enter: show this thread or place on the timeline", DIM)]

    def subject(self) -> Subject | None:
        return Subject("", "", text="\n".join(map(plain_text, self.lines())))

    def do_enter(self, count: int) -> None:
        actions = self._content().actions
        if action := actions[min(self.state[0], len(actions) - 1)]:
            action()


def help_lines(first: str, commands: list[tuple[str, str]], width: int) -> list[Line]:
    """The keys of the current view come first."""
    sections = {
        where: [(" ".join(keys), text) for keys, text in key_rows(where, aliases=width >= 100)]
        for where in (first, EVERYWHERE, TIMELINE, TABLES, TREES)
    }
    sections |= {"Filters and searches": list(FILTER_HELP), "Commands": commands, "Mouse": list(MOUSE_HELP)}
    lines: list[Line] = [
        [("The slowest of a name: ", BOLD), ("S, pick it, Enter, Enter; o goes inside, u back.", PLAIN)],
    ]
    for title, rows in sections.items():
        left = min(max(len(keys) for keys, _ in rows) + 2, 26)
        lines.append([(title, HEADING), ("  (counts work: 12w)" * (title == first), DIM)])
        for keys, text in rows:
            parts = textwrap.wrap(text, max(width - left - 1, 10))
            parts = ["", *parts] if len(keys) >= left else parts
            lines += [[(f" {'' if n else keys:<{left - 1}} ", BOLD), (part, PLAIN)] for n, part in enumerate(parts)]
        lines.append([])
    return lines[:-1]
