"""The lines of each part of the screen. Nothing here changes the explorer."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ..core.errors import TraceError
from ..core.text import printable, shorten
from .draw.details import pair_lines
from .draw.line import Line, fit, line_width, sentence
from .draw.styles import BOLD, DIM, PLAIN, Style, Theme
from .input.explorer import Explorer
from .state.jobs import Pending
from .top_row import TopRow, top_row
from .views.context import Message


class Picture(NamedTuple):
    top: TopRow
    view: list[Line]
    details: list[Line]
    status: list[Line]
    hints: Line
    """The last line, which a prompt covers. On a low screen the status is here."""


def draw(explorer: Explorer) -> Picture:
    session, width = explorer.session, explorer.size[0]
    loading, tab, theme = session.slot.loading, session.slot.tab, session.theme
    title = loading.request.title
    if len(session.slots) > 1:
        title = f"{session.slots.index(session.slot) + 1}/{len(session.slots)} {title}"
    if not tab:
        waiting = sentence(f"{loading.progress}; q quits", width)
        return Picture(TopRow([(shorten(title, width), BOLD)], []), waiting, [], [], _status(explorer, lambda _: []))
    settled = cache(tab.view.settled)
    view = _attempt(lambda: settled().draw(), width)
    notes = [[(shorten(loading.trouble, width), theme.warning)]] if loading.trouble else []
    if (report := session.tasks.report) and (session.message or (explorer.prompt and not explorer.has_hints)):
        notes.append([(shorten(report.text, width), _style(report, theme))])
    last = status = _status(explorer, lambda room: settled().status(room))
    if explorer.prompt and (choices := explorer.prompt.hint(width, theme.warning)):
        notes.append(choices)
    elif explorer.has_hints:
        notes.append(status)
    if explorer.has_hints:
        last = _hints([], width)
        with suppress(Pending, TraceError):
            last = _hints(settled().hints(), width)
    return Picture(top_row(tab, title, loading.label, width), view, _details(explorer), notes, last)


def _hints(hints: list[str], width: int) -> Line:
    """As many as fit, and then the key that lists the rest."""
    line: Line = []
    for hint in [*hints, "? keys"]:
        keys, _, meaning = hint.partition(" ")
        if hint == "? keys" or line_width(line) + len(hint + "  ? keys") <= width:
            line += [(keys, PLAIN), (f" {meaning}  ", DIM)]
    return line


def _attempt(lines: Callable[[], list[Line]], width: int) -> list[Line]:
    try:
        return lines()
    except Pending:
        return sentence("Working…", width)
    except TraceError as error:
        return sentence(str(error), width, PLAIN)


def _details(explorer: Explorer) -> list[Line]:
    width, height = explorer.size[0], explorer.pane_height
    if not height:
        return []
    lines = _attempt(lambda: pair_lines(explorer.details(), width), width)
    hint = " K: all of it · q: close " if len(lines) >= height else " q: close "
    rule = explorer.session.theme.glyphs.rule
    return [[(rule * max(width - len(hint) - 1, 0) + hint + rule, DIM)], *lines, *[[]] * height][:height]


def _status(explorer: Explorer, of_view: Callable[[int], Line]) -> Line:
    session, width, theme = explorer.session, explorer.size[0], explorer.session.theme
    notes: Line = []
    if message := session.message or session.tasks.report:
        if not message.beside:
            return [(shorten(message.text, width), _style(message, theme))]
        notes.append(("  " + printable(message.text), theme.accent))
    line: Line = []
    if tasks := session.tasks.running:
        is_waiting = session.slot.loading.stage in ("starting", "partial")
        progress = "once all is read" if is_waiting else f"{tasks[0].fraction:.0%}"
        notes.append((f"  {shorten(tasks[0].label, width // 3)} {progress}, Ctrl-C cancels", theme.warning))
    elif queries := session.jobs:
        notes.append((f"  {queries[0].label} {queries[0].fraction:.0%}, Esc cancels", theme.warning))
    if explorer.keys.pending:
        notes.append((" " + printable(explorer.keys.pending), BOLD))
    room = max(width - line_width(notes), 0)
    with suppress(Pending, TraceError):
        line = of_view(room)
    return fit(line, room) + notes


def _style(message: Message, theme: Theme) -> Style:
    return theme.warning if message.is_warning else theme.accent
