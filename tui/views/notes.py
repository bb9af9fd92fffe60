"""The user's notes: their line on the timeline, and their list."""

import textwrap

from ...analysis.marks.notes import noted_event
from ...analysis.marks.storage import Note
from ...analysis.timeline.cells import Window
from ...analysis.timeline.groups import Groups
from ...core.text import crop, elide, printable, shorten, width
from ...core.units import format_duration, format_time
from ..draw.line import Line, facts, overlay
from ..draw.styles import BOLD, PLAIN, REVERSE, Theme
from .context import Context
from .text import Pager, TextState
from .topics import Site
from .view import ShowNote, clamp, scrolled


def note_place(groups: Groups, note: Note) -> str:
    """Such as `Layout, 21ms at 3.100s on main`."""
    what = ", ".join(filter(None, [shorten(note.name, 60), format_duration(note.duration_ns) * (note.duration_ns > 0)]))
    group = groups.group_like(note.group)
    where = note.group if group is None else groups.groups[group].name
    return f"{what} at {format_time(note.time_ns - groups.index.header.start_ns)} on {where}".lstrip()


def site_of_note(groups: Groups, note: Note) -> Site:
    path, event = groups.path_like(note.group), noted_event(groups, note)
    return Site(path, note.time_ns, note.time_ns + note.duration_ns, None if event is None else groups.spot_of(event))


def notes_line(notes: list[Note], window: Window, label_cells: int, theme: Theme) -> list[Line]:
    """If any are in view: `¶1 text ───` from each one's start to its end. `¶2-4` are too close to part."""
    heaps: list[tuple[int, int, int]] = []  # a cell, and the numbers of its first and last note
    for number, note in enumerate(notes, 1):
        if note.time_ns < window.end_ns and note.time_ns + note.duration_ns >= window.start_ns:
            x = max(window.cell_of(note.time_ns), 0)
            if heaps and x <= heaps[-1][0] + len(_sign(*heaps[-1][1:], theme)):
                heaps[-1] = (*heaps[-1][:2], number)
            else:
                heaps.append((x, number, number))
    line: Line = [(" " * window.cells, PLAIN)]
    free = 0
    for (x, first, last), stop in zip(heaps, [*(x for x, *_ in heaps[1:]), window.cells], strict=False):
        note, sign = notes[first - 1], _sign(first, last, theme)
        x, text = max(min(x, window.cells - len(sign)), 0), printable(note.text[:400])
        after, before = stop - x - len(sign) - 2, x - free - 1
        if after < min(width(text), before) and before > 1:  # there is more room to its left
            text = elide(text, before)
            line = overlay(line, x - width(text) - 1, text, theme.accent)
        elif after > 1:
            length = min(window.cell_of(note.time_ns + note.duration_ns) + 1, stop) - x
            sign += f" {elide(text, after)} "
            sign += theme.glyphs.rule * (length - width(sign))
        line, free = overlay(line, x, sign, theme.accent), x + width(sign) + 1
    return [[(crop(" notes", label_cells), theme.accent), *line]] if heaps else []


def _sign(first: int, last: int, theme: Theme) -> str:
    return f"{theme.glyphs.note}{first}" + (f"-{last}" if last > first else "")


class NoteList(Pager):
    """Its cursor is a note."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, "notes", lambda _: [])

    def _paragraphs(self) -> list[list[Line]]:
        groups, cells = self.groups, max(self.context.width - 4, 8)
        return [
            [
                [(crop(f"{n:<3} {note_place(groups, note)}", cells + 4), REVERSE if n == self.number else BOLD)],
                *([("    " + part, PLAIN)] for part in textwrap.wrap(printable(note.text), cells)),
            ]
            for n, note in enumerate(self.context.notes.values(), 1)
        ]

    @property
    def number(self) -> int:
        return clamp(self.state.cursor + 1, 1, len(self.context.notes))

    def lines(self) -> list[Line]:
        lines = [line for paragraph in self._paragraphs() for line in paragraph]
        return lines or [[], [(" No notes yet. M writes one on the event or the range under the cursor.", PLAIN)]]

    def settle(self) -> None:
        sizes, top = list(map(len, self._paragraphs())), self.state.top
        for line in (sum(sizes[: self.number]) - 1, sum(sizes[: self.number - 1])):
            top = scrolled(top, line, self.context.height, sum(sizes))
        self.state = TextState(self.number - 1, top)

    def searched(self) -> list[str]:
        return [f"{note_place(self.groups, note)} {note.text}" for note in self.context.notes.values()]

    def do_enter(self, count: int) -> ShowNote | None:
        return ShowNote(self.number) if self.context.notes else None

    def status(self, width: int) -> Line:
        total = len(self.context.notes)
        return facts("notes", f"{self.number} of {total}" if total else "", [], width, BOLD)

    def hints(self) -> list[str]:
        return [*(["Enter show it", "M edit", ":unnote remove"] if self.context.notes else []), "q close"]
