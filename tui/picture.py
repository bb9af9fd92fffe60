"""The lines of each part of the screen. Nothing here changes the explorer."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..core.errors import TraceError
from ..core.text import printable, shorten, to_ascii
from ..core.text import width as text_width
from .draw.details import detail_lines
from .draw.line import Line, fit, line_width, plain_text, restyle, sentence
from .draw.styles import BOLD, DIM, PLAIN, Style, Theme
from .input.explorer import Explorer
from .state.jobs import Pending
from .top_row import TopRow, top_row
from .views.context import Message
from .views.text import TextView


class Picture(NamedTuple):
    top: TopRow
    view: list[Line]
    details: list[Line]
    status: list[Line]
    hints: Line
    """The last line, which a prompt covers. On a low screen the status is here."""


def draw(explorer: Explorer) -> Picture:
    with explorer.previewing():
        return _draw(explorer)


def as_text(explorer: Explorer) -> str:
    """The screen without its hints. The view is drawn again, so that characters alone show its bars."""
    view, width = copy(explorer.session.tab.view), explorer.size[0]
    ascii = explorer.session.theme.ascii
    view.context = replace(view.context, theme=Theme(0, ascii))
    view.theme = view.context.theme
    view.reindexed()
    body, picture = view.settled().draw()[: view.context.height], draw(explorer)
    lines = [picture.top.line, *body, *picture.details, *(picture.status if explorer.has_hints else [picture.hints])]
    text = "\n".join(plain_text(fit(line, width)).rstrip() for line in lines)
    return to_ascii(text) if ascii else text


def _draw(explorer: Explorer) -> Picture:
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
    if (text := tab.context.search) and tab.context.highlight not in ("", text):  # it is a phrase, and not a filter
        left = tab.views.timeline.label_cells if tab.view is tab.views.timeline else 0
        top = 0 if isinstance(tab.view, TextView) else 1
        view = [*view[:top], *(_marked(line, text, left, theme) for line in view[top:])]
    notes = [[(shorten(loading.trouble, width), theme.warning)]] if loading.trouble else []
    if (report := session.tasks.report) and (session.message or (explorer.prompt and not explorer.has_hints)):
        notes.append([(shorten(report.text, width), _style(report, theme))])
    last = status = _status(explorer, lambda room: settled().status(room))
    if explorer.prompt and (choices := explorer.prompt.hint(width, theme.warning)):
        notes.append(choices)
    elif explorer.has_hints:
        notes.append(status)
    details, height = _details(explorer), explorer.pane_height
    if explorer.has_hints:
        hints = []
        with suppress(Pending, TraceError):
            hints = settled().hints()
        if height:
            hints = ["K all of it", "q close", *(hint for hint in hints if not hint.startswith("K "))]
        last = _hints(hints, width)
    return Picture(top_row(tab, title, loading, width), view, [*details, *[[]] * height][:height], notes, last)


def _marked(line: Line, phrase: str, left: int, theme: Theme) -> Line:
    """Wherever the phrase shows, from a column on. As in a search, case matters only if it has a capital."""
    text = plain_text(line)
    for found in re.finditer(re.escape(phrase), text, re.IGNORECASE if phrase == phrase.lower() else 0):
        if (start := text_width(text[: found.start()])) >= left:
            line = restyle(line, start, start + text_width(found[0]), theme.match)
    return line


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
    return _attempt(lambda: detail_lines(explorer.details(), explorer.session.theme, width), width)


def _status(explorer: Explorer, of_view: Callable[[int], Line]) -> Line:
    session, width, theme = explorer.session, explorer.size[0], explorer.session.theme
    notes: Line = []
    if message := session.message or session.tasks.report:
        if not message.beside:
            text = message.text
            if message is session.message and not message.is_warning and text_width(text) > width:
                text = text.rsplit("; ", 1)[0]  # a hint gives way before a figure is cut
            return [(shorten(text, width), _style(message, theme))]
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
