"""A report in Markdown, for a bug tracker. Its timelines are the explorer's own, in plain text."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from ..analysis.display import info_lines
from ..analysis.explain.explanation import Explanation
from ..analysis.explain.subjects import a_range
from ..analysis.explain.text import chain_lines, section_lines
from ..analysis.findings.display import background_lines, finding_lines
from ..analysis.findings.finding import Finding
from ..analysis.marks.notes import notes_in
from ..analysis.marks.storage import Note
from ..analysis.query import Query
from ..analysis.scope.selection import Scope
from ..analysis.scope.time_range import range_text
from ..core.errors import TraceError
from ..core.markdown import block, inline
from ..core.progress import checkpoint
from ..core.units import counted, format_duration, format_time
from ..index.requests import Request
from .draw.line import Line, fit, plain_text
from .draw.styles import Theme
from .state.jobs import Queries
from .views.context import Context, Indexed, ScopeSpec
from .views.notes import note_place, site_of_note
from .views.reopening import as_given, reopening_command, shell_lines
from .views.timeline.actions import TimelineView
from .views.topics import Site, site_of

T = TypeVar("T")

_FINDINGS = 5
_COLUMNS = 90
"""Trackers show about this much of a line of code before it scrolls."""
_LINES, _LINES_A_THREAD = 8, 4
_ROWS = 4
_LISTED = 8
_HOW_TO_READ = (
    "In the timelines below, `^^^` underlines the place, `[name 5ms==]` is an event, dotted if it is a wait, and `_.o#`"
    " is how busy a row is. The command under each opens the trace there."
)


class _AtOnce(Queries):
    """No screen waits to be drawn, so nothing is ever pending."""

    def __init__(self) -> None:
        super().__init__(lambda: None)
        self._results: dict[tuple[str, Hashable], Any] = {}

    def need(self, label: str, key: Hashable, compute: Callable[[], T], patient: bool = False) -> T:
        if (label, key) not in self._results:
            self._results[label, key] = compute()
        result: T = self._results[label, key]
        return result

    def peek(self, label: str, key: Hashable, compute: Callable[[], T] | None) -> T | None:
        return None


class _Timeline(TimelineView):
    """Without what serves only someone at the keys."""

    def _with_selection(self, visible: list[int], lines: list[Line]) -> list[Line]:
        return lines

    def _details(self, room: int) -> list[Line]:
        return []


class Report:
    def __init__(self, trace: Indexed, spec: ScopeSpec, request: Request) -> None:
        self._trace, self._spec, self._request = trace, spec, request
        self._query = Query(trace, trace.scope_of(spec))
        self._summary = self._query.summary()
        self._notes = notes_in(trace.index, self._query.scope)
        self._drawn: dict[tuple[str, int, int], str] = {}
        """By a site's group and times, what it was first drawn for."""

    @property
    def contents(self) -> str:
        return f"{counted(len(self._summary.findings[:_FINDINGS]), 'finding')} and {counted(len(self._notes), 'note')}"

    def markdown(self) -> str:
        return "\n\n".join(self._blocks()) + "\n"

    def _blocks(self) -> Iterator[str]:
        findings = self._summary.findings
        yield f"# Trace report: {inline(self._request.title)}"
        yield "\n".join(f"- **{inline(key)}:** {inline(text)}" for key, text in self._facts())
        yield from self._command(self._timeline(self._spec), at_the_cursor=False)
        if findings or self._notes:
            yield _HOW_TO_READ
        yield "## Findings"
        if not findings:
            yield next(finding_lines(self._summary, _COLUMNS)).text
        for number, finding in enumerate(findings[:_FINDINGS], 1):
            yield from self._finding(number, finding)
        if findings[_FINDINGS:]:
            yield "Smaller ones:"
            yield "\n".join(f"{n}. {inline(each.title)}" for n, each in enumerate(findings[_FINDINGS:], _FINDINGS + 1))
        if self._notes:
            yield "## Notes"
        for number, note in enumerate(self._notes.values(), 1):
            yield from self._note(number, note)
        if lines := [line.text for line in background_lines(self._summary, _COLUMNS, _LISTED)]:
            yield from ("## Where the time went", block(lines))

    def _facts(self) -> Iterator[tuple[str, str]]:
        index, scope = self._query.index, self._query.scope
        for line in info_lines(self._query.info()[0], 1 << 20, _LISTED):
            if (key := line.key.strip()) not in ("", "trace"):  # threads have no key
                yield key[0].upper() + key[1:], line.text
        parts = [scope.has_range and range_text(index, scope), scope.where, scope.tracks is not None and "some threads"]
        if text := ", ".join(part for part in parts if part):
            yield "Scope of this report", text

    def _finding(self, number: int, finding: Finding) -> Iterator[str]:
        worst, count = finding.occurrences[0], len(finding.occurrences)
        found, start = (
            self._query.explain(worst.subject),
            format_time(worst.start_ns - self._query.index.header.start_ns),
        )
        when = f" in {count} places, the worst at" if count > 1 else ", at"
        yield f"### {number}. {inline(finding.title)}"
        yield f"{inline(finding.cause)} **{format_duration(finding.lost_ns)} lost**{when} {start}."
        site = site_of(self._trace.groups, worst.subject.this.thread, worst.start_ns, worst.end_ns, worst.event)
        self._drawn[site[:3]] = f"finding {number}"
        yield from self._evidence(site, found, of_all_threads=finding.kind == "serial")

    def _note(self, number: int, note: Note) -> Iterator[str]:
        groups, found = self._trace.groups, None
        site = site_of_note(groups, note)
        yield f"### Note {number}: {inline(note_place(groups, note))}"
        yield f"> {inline(note.text)}"
        if (first := self._drawn.setdefault(site[:3], f"note {number}")) != f"note {number}":
            yield f"See {first} for its cause and timeline."
            return
        with suppress(TraceError):  # not everything can be explained
            whole = Query(self._trace, Scope())
            if site.spot and (event := groups.event_at(site.spot)) is not None:
                found = whole.explain(event)
            elif site.group in groups.by_path and (thread := int(groups.thread_of[groups.by_path[site.group]])) >= 0:
                found = whole.explain(a_range(whole.index, whole.scope, site.start_ns, site.end_ns, thread))
        if found:
            yield inline(f"{found.headline} {found.cause}" if found.typical else found.cause)
        yield from self._evidence(site, found)

    def _evidence(self, site: Site, found: Explanation | None, of_all_threads: bool = False) -> Iterator[str]:
        """A timeline of the threads that took part, what each did, and the command that goes there."""
        checkpoint()
        groups, chain, (path, start, end, _) = self._trace.groups, found.chain if found else [], site
        paths = {path, *(groups.thread_paths.get(hop.thread, path) for hop in chain)}
        only = frozenset(paths & groups.by_path.keys())
        view = self._timeline(ScopeSpec() if of_all_threads else ScopeSpec(only=only))
        view.context.height = view.context.full_height = _LINES + _LINES_A_THREAD * len(paths)
        view.settle()
        view.state = view.viewport.fitting(start, end, 0.6)
        view.show_site(site)
        view.update(top=0)
        view.context.touched = False  # and so no lens
        view.settle()
        yield block(_underlined(view, start, end))
        if found and (lines := chain_lines(found, _COLUMNS) or _first_section(found)):
            yield block(lines)
        view.context.spec = ScopeSpec()
        yield from self._command(view, at_the_cursor=True)

    def _timeline(self, spec: ScopeSpec) -> TimelineView:
        return _Timeline(Context(self._trace, _AtOnce(), Theme(0, ascii=True), spec, _COLUMNS))

    def _command(self, view: TimelineView, at_the_cursor: bool) -> Iterator[str]:
        """Paths stay as they were given, since a report is read on other machines. A pipe has no command."""
        with suppress(TraceError):
            commands = view.commands() if at_the_cursor else []
            words = reopening_command(view.context, commands, self._request, as_given)
            yield block(shell_lines(words, _COLUMNS), "sh")


def _first_section(found: Explanation) -> list[str]:
    return [line for section in list(found.sections)[:1] for line in section_lines(found, section, _COLUMNS, _ROWS)]


def _underlined(view: TimelineView, start_ns: int, end_ns: int) -> list[str]:
    """Plain text cannot show a selection, so carets go below it."""
    lines, window = [plain_text(fit(line, _COLUMNS)) for line in view.draw()], view.viewport.window
    if view.line in (shown := view.screen_lines):
        first, last = (min(max(window.cell_of(time), 0), window.cells - 1) for time in (start_ns, end_ns - 1))
        carets = " " * (view.label_cells + first) + "^" * max(last + 1 - first, 1)
        lines.insert(view.top_lines + shown.index(view.line) + 1, carets)
    return lines
