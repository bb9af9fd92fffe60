"""Views that are lines of text: help, and details that need the whole screen. Info builds on them."""

import textwrap
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from ...analysis.scope.filter_syntax import Term
from ...core.errors import TraceError
from ..draw.line import Line, facts, plain_text
from ..draw.styles import BOLD, DIM, HEADING, PLAIN
from ..input.keys import EVERYWHERE, TABLES, TIMELINE, TREES, key_rows
from .context import Context
from .view import View, clamp

MOUSE_HELP = (
    ("click", "select; on a selected row of a table, drill down"),
    ("wheel", "zoom; over the labels or a table, scroll"),
    ("drag", "pan; on the ruler, select a range; on the overview, go there"),
)
FILTER_HELP = (
    ("Layout", "the name holds this; case matters only if you type a capital"),
    ("key:text key=text key~re", "holds, equals, matches; quotes protect spaces"),
    ("keys", "name detail category thread process track source pid tid args args.KEY"),
    ("dur>16ms self<1us", "also depth, value, and args.KEY when it is a number"),
    ("cpu>1ms", "a span's CPU time, where the trace has it"),
    ("pattern=step#N", "the name, with each number as N"),
    ("!kind:async", "! negates; kinds: span async instant counter sample unfinished"),
    ("inside:Layout", "within a span that passes this filter, on the same thread"),
    ("a or (b c)", "either; all other terms must hold together"),
)


@dataclass(frozen=True)
class TextState:
    cursor: int = 0
    top: int = 0


class TextView(View[TextState]):
    def __init__(self, context: Context) -> None:
        super().__init__(context, TextState())

    @abstractmethod
    def lines(self) -> list[Line]: ...

    def draw(self) -> list[Line]:
        return self.lines()[self.state.top : self.state.top + self.context.height]

    def do_down(self, count: int) -> None:
        self.update(cursor=max(self.state.cursor + count, 0))

    def searched(self) -> list[str]:
        """The text at each place of the cursor."""
        return list(map(plain_text, self.lines()))

    def find(self, text: str, count: int) -> None:
        test, cursor = Term("name", ":", text).text_test(), self.state.cursor
        hits = [place for place, line in enumerate(self.searched()) if test(line)]
        if not hits:
            raise TraceError(f"no line holds {text}")
        passed = sum(hit <= cursor if count > 0 else hit < cursor for hit in hits)
        self.update(cursor=hits[(passed + count - (count > 0)) % len(hits)])


class Pager(TextView):
    """Its cursor is its first line."""

    title = "Page"

    def __init__(self, context: Context, name: str, lines: Callable[[int], list[Line]]) -> None:
        super().__init__(context)
        self._name, self._lines = name, lru_cache(1)(lines)

    def lines(self) -> list[Line]:
        return self._lines(self.context.width)

    def settle(self) -> None:
        top = clamp(self.state.cursor, 0, len(self.lines()) - self.context.height)
        self.state = TextState(top, top)

    def status(self, width: int) -> Line:
        top, total = self.state.top, len(self.lines())
        place = f"lines {top + 1:,} to {min(top + self.context.height, total):,} of {total:,}"
        return facts(self._name, "", [place if total > self.context.height else ""], width, BOLD)

    def hints(self) -> list[str]:
        return ["q close", *(["jk scroll", "PgDn page"] if len(self.lines()) > self.context.height else []), "/ find"]


def help_lines(first: str, commands: list[tuple[str, str]], width: int) -> list[Line]:
    """The keys of the current view come first."""
    sections = {
        where: [(" ".join(keys), text) for keys, text in key_rows(where, aliases=width >= 100)]
        for where in (first, EVERYWHERE, TIMELINE, TABLES, TREES)
    }
    sections |= {"Filters and searches": list(FILTER_HELP), "Commands": commands, "Mouse": list(MOUSE_HELP)}
    lines: list[Line] = [
        [("What is slow, and why: ", BOLD), ("]s goes to each finding; Enter zooms, X explains.", PLAIN)],
        [("The slowest of a name: ", BOLD), ("S, pick it, Enter, Enter; o goes inside, u back.", PLAIN)],
    ]
    for title, rows in sections.items():
        left = min(max(len(keys) for keys, _ in rows) + 2, 26)
        lines.append([(title, HEADING), ("  (counts work: 12w)" if title == first else "", DIM)])
        for keys, text in rows:
            parts = textwrap.wrap(text, max(width - left - 1, 10))
            parts = ["", *parts] if len(keys) >= left else parts
            lines += [[(f" {'' if n else keys:<{left - 1}} ", BOLD), (part, PLAIN)] for n, part in enumerate(parts)]
        lines.append([])
    return lines[:-1]
