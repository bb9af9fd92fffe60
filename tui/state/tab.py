"""One open trace: its views, the ways from one to another, and the history of those jumps."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from ...analysis.marks.storage import load_marks, save_mark
from ...analysis.profiles.transforms import Transform
from ...analysis.scope.filter_syntax import parse_filter, search_filter
from ...analysis.tables.kinds import INSTANTS, SPANS
from ...core.errors import TraceError
from ...index.reading.store import Index
from ..draw.line import Line
from ..draw.styles import Theme
from ..input.keys import VIEW_KEYS
from ..views import findings
from ..views.context import SIDES, Base, Context, Indexed, ScopeSpec, Settings, Subject, prepared
from ..views.info import InfoView
from ..views.notes import site_of_note
from ..views.tables.events import EventsView
from ..views.tables.explain import ExplainView
from ..views.tables.periods import PeriodsView
from ..views.tables.stats import StatsState, StatsView
from ..views.tables.table import TableView
from ..views.text import Pager
from ..views.timeline.actions import TimelineView
from ..views.timeline.viewport import TimelineState
from ..views.topics import Topic
from ..views.trees.calls import CallsView
from ..views.trees.flame import FlameView
from ..views.trees.tree import TreeView
from ..views.view import (
    Jump,
    ListInstances,
    ShowCallers,
    ShowEvent,
    ShowFinding,
    ShowGroup,
    ShowLongestRun,
    ShowNote,
    ShowSite,
    ShowTime,
    View,
    cycled,
)
from .jobs import Pending, Queries

_MAX_HISTORY = 500


class Views(NamedTuple):
    info: InfoView
    timeline: TimelineView
    stats: StatsView
    events: EventsView
    calls: CallsView
    flame: FlameView
    periods: PeriodsView
    explain: ExplainView


VIEW_NAMES = list(Views._fields)
_TABBED = [name.lower() for name in VIEW_KEYS.values()]


class Place(NamedTuple):
    """What history keeps."""

    view: View[Any]
    spec: ScopeSpec
    states: tuple[object, ...]


class Tab:
    """Actions give its fields new values, and never change a value in place, so that they can be undone."""

    def __init__(self, index: Index, settings: Settings, theme: Theme, wake: Callable[[], None]) -> None:
        self.context = Context(
            prepared(index, settings=settings), Queries(wake), theme, ScopeSpec(where=settings.where)
        )
        self.waiting_range = settings.range
        """A range that was asked for, until the part of the trace that it means has been read."""
        self.views = views = Views._make(kind(self.context) for kind in Views.__annotations__.values())
        self.current: View[Any] = views.calls if index.header.is_untimed else views.timeline
        if settings.base:
            self.current = views.stats
        self._opens_on_finding = not settings.range
        self._opened = TimelineState()
        """The timeline's state until the user moves. It holds still while excerpts fill in."""
        self.pager: Pager | None = None
        """It covers the current view until it is closed."""
        self._carried: Subject | None = None
        """What the user last chose, which goes along from view to view."""
        self._last_list: TableView[Any] | None = None
        self._past: tuple[Place, ...] = ()
        self._future: tuple[Place, ...] = ()
        self._fresh = self.place._replace(spec=ScopeSpec())

    @property
    def view(self) -> View[Any]:
        return self.pager or self.current

    @property
    def place(self) -> Place:
        return Place(self.current, self.context.spec, tuple(view.state for view in self.views))

    def act(self, action: Callable[[], Jump | None]) -> None:
        """Do all of it, or if it raises, none."""
        before, self.context.jumped = self.place, False
        saved = [(part, vars(part).copy()) for part in (self, self.context, self.view, *self.views)]
        try:
            with self.context.queries.holding():
                self.follow(action())
        except (Pending, TraceError):
            for part, fields in saved:
                part.__dict__ = fields
            raise
        if self.context.jumped and self.place != before:
            self._past, self._future = (*self._past[-_MAX_HISTORY:], before), ()

    def in_view(self, action: Callable[[], Jump | None]) -> Jump | None:
        """Run one of the view's own actions, which starts from what is on the screen."""
        self.view.settle()
        jump = action()
        if isinstance(self.view, TableView) and (self.context.touched or jump):
            self._last_list = self.view
        return jump

    def reindex(self, trace: Indexed, following: bool = False) -> None:
        """Go on, at the same place, with more of the trace or other symbols."""
        timeline = self.views.timeline
        keeps_up = following and timeline.shows_the_end
        is_unused = timeline.state == self._opened
        if is_unused and self.context.trace.index.header.excerpts:
            with suppress(Pending, TraceError):
                timeline.state = timeline.settled().state
        self.context.queries.clear()
        old, self.context.trace = self.context.trace, trace
        for view in self.views:
            view.reindexed()
        if is_unused and not trace.index.header.excerpts:
            timeline.state = TimelineState()
        timeline.carry_over(old.groups)
        self._rename_groups(trace.groups.path_like)
        if self.context.growth == "reading" and trace.index.header.start_ns != old.index.header.start_ns:
            self.waiting_range = self.waiting_range or self.context.spec.range_text  # it counts from the start
        self._opened = timeline.state if is_unused else TimelineState()
        if keeps_up:
            timeline.update(start_ns=trace.index.header.end_ns, time_ns=trace.index.header.end_ns)

    def _rename_groups(self, renamed: Callable[[str], str]) -> None:
        """A thread's path changes once its process is known."""
        context, timeline = self.context, self.views.timeline
        only, hidden = (frozenset(map(renamed, paths)) for paths in (context.spec.only, context.spec.hidden))
        context.spec = replace(context.spec, only=only, hidden=hidden)
        timeline.update(arrangement=timeline.state.arrangement.with_paths(renamed))

    def cursor_offset(self) -> int | None:
        """Where in the file the user is looking, if that is on a timeline of excerpts."""
        timeline, groups = self.views.timeline, self.context.trace.groups
        coverage, state = timeline.painter.coverage, timeline.state
        if not coverage or state == self._opened or state.time_ns is None:
            return None
        group = groups.groups[groups.by_path.get(state.group, 0)]
        return coverage.offset_of(group.tracks[0], timeline.viewport.time_ns)

    def apply_waiting_range(self, is_final: bool) -> None:
        with suppress(Pending):
            try:
                start, end = self.context.parse_range(self.waiting_range)
            except TraceError:
                if not is_final:
                    return
                self.waiting_range = ""
                raise
            self.context.spec = replace(self.context.spec, start_ns=start, end_ns=end, range_text=self.waiting_range)
            self.waiting_range = ""

    def open_on_finding(self, waits: bool = False) -> None:
        """Start the search for findings. Once they are known go to the first, if the timeline is as it opened."""
        if waits and self._opens_on_finding and not self.context.growth:
            with suppress(TraceError), self.context.queries.holding():
                findings.needed(self.context)
                self.views.timeline.settled()
        if self.waiting_range or not (found := findings.known(self.context)) or not self._opens_on_finding:
            return
        timeline, context = self.views.timeline, self.context
        is_unused = timeline.state == TimelineState() and self.current is not self.views.explain
        with suppress(Pending, TraceError):
            if found.occurrences and is_unused and not context.scope.has_range and context.scope.tracks is None:
                self.act(lambda: timeline.open_on(found.occurrences[0]))
            self._opens_on_finding = False

    def compare_with(self, base: Base | None) -> None:
        if self.context.base:
            self.context.base.loading.close()
        self.context.base, self.context.side, self.context.per = base, SIDES[0], "run"

    def subject(self) -> Subject:
        return self.current.settled().need_subject()

    def _named_subject(self) -> Subject:
        """One whose like a filter can find."""
        if not (subject := self.subject()).term:
            raise TraceError("this has no events of its own; c shows its callers")
        return subject

    # From view to view

    def _go(self, view: View[Any]) -> None:
        if isinstance(self.current, TreeView) and view is not self.current:
            other = self.views.flame if self.current is self.views.calls else self.views.calls
            other.take_shape(self.current.state)
        self.context.touched = self.context.touched and view is self.current
        self.current, self.pager, self.context.jumped = view, None, True

    def switch(self, view: View[Any], subject: Subject | None = None) -> None:
        """Go to a view, taking along `subject`, or else whatever the user last chose."""
        if view is not self.current and self.current is self.views.timeline and self.views.timeline.selection:
            self.views.timeline.do_focus(1)
        if view is not self.current and self.context.touched:
            with suppress(TraceError):
                self._carried = self.current.settled().subject()
        if view is not self.current or subject:
            self._go(view)
            view.arrive(subject or self._carried)
        self.pager = None

    def follow(self, jump: Jump | None) -> None:
        views = self.views
        match jump:
            case ListInstances(subject, kind):
                self._go(views.events)
                self._carried, self._last_list = subject, views.events
                views.events.list_instances(subject, kind)
            case ShowCallers(subject):
                by = self.current.state.by if isinstance(self.current, TreeView) else ""
                self.switch(views.calls)
                self._go(views.calls)
                views.calls.show_callers(subject, by)
            case ShowEvent(id, length_ns):
                self.to_timeline().show(id, length_ns=length_ns)
            case ShowTime(time_ns):
                self.to_timeline().show_time(time_ns)
            case ShowGroup(path, line):
                self.to_timeline().show_group(path, line)
            case ShowSite(site):
                self.to_timeline().show_site(site)
            case ShowFinding(occurrence):
                self.to_timeline().show_finding(occurrence)
            case ShowNote(number):
                self._show_note(number)
            case ShowLongestRun(function):
                self.to_timeline().show_longest_run(function)

    def _show_note(self, number: int) -> None:
        """A note's range is selected again, so that it can be explained or cut."""
        notes, timeline = [*self.context.notes.values()], self.to_timeline()
        note = notes[number - 1]
        site = site_of_note(self.context.trace.groups, note)
        timeline.take_range()
        timeline.update(start_ns=note.view_start_ns, length_ns=note.view_length_ns)
        timeline.show_site(site)
        timeline.update(anchor_ns=site.end_ns if note.duration_ns and not site.spot else None)
        self.context.say(f"note {number} of {len(notes)}: {note.text}")

    def to_timeline(self) -> TimelineView:
        self._go(self.views.timeline)
        self.views.timeline.settle()
        return self.views.timeline

    def show_page(self, title: str, lines: Callable[[int], list[Line]]) -> None:
        self.pager = Pager(self.context, title, lines)

    def do_view(self, count: int, name: str) -> None:
        view, subject = self.views[VIEW_NAMES.index(name)], None
        if view is self.view is self.views.events:
            self.views.events.list_all()
        elif view is self.views.periods is not self.current:
            with suppress(TraceError):
                subject = self.subject()
        self.switch(view, subject)

    def do_next_view(self, count: int) -> None:
        self.switch(self.views[VIEW_NAMES.index(cycled(_TABBED, self.current.title.lower(), count))])

    def do_difference(self, count: int) -> None:
        if not self.context.base:
            raise TraceError("there is nothing to compare with: use --base OLD, or :base FILE")
        if sides := self.sides:
            self.context.side = cycled(sides, self.side, count)
        else:
            self.switch(self.views.stats)

    @property
    def sides(self) -> tuple[str, ...]:
        """Those that the current view can show. A list of events is always the new trace's."""
        view, views = self.current, self.views
        if not self.context.base:
            return ()
        if view is views.periods or (view is views.events and views.events.has_histogram):
            return SIDES[:2]
        return SIDES if isinstance(view, StatsView | TreeView) else ()

    @property
    def side(self) -> str:
        return self.context.side if self.context.side in self.sides else SIDES[0]

    def do_explain(self, count: int) -> None:
        view = self.current.settled()
        self.explain(view.topic() or view.need_subject())

    def explain(self, what: Topic | Subject) -> None:
        if self.current is self.views.timeline:
            self.views.timeline.take_range()
        self._go(self.views.explain)
        self.views.explain.explain(what)

    def finding(self, number: int) -> ShowFinding:
        """Counted from 1, and round the ends."""
        if not (occurrences := findings.needed(self.context).occurrences):
            raise TraceError(f"nothing stands out{'' if self.context.spec == ScopeSpec() else ' in scope'}")
        self.views.timeline.take_range()
        return ShowFinding(occurrences[(number - 1) % len(occurrences)])

    def do_finding(self, count: int) -> Jump:
        """From the last that was gone to."""
        sites, last = (
            [each.site for each in findings.needed(self.context).occurrences],
            self.views.timeline.state.finding,
        )
        return self.finding(count + (sites.index(last.site) + 1 if last and last.site in sites else count < 0))

    def do_callers(self, count: int) -> Jump:
        return ShowCallers(self.subject())

    def do_split(self, count: int) -> None:
        """One name's events by their detail: every GLib dispatch has the same name."""
        subject, stats = self._named_subject(), self.views.stats
        id = self.context.event_of(subject)
        events = stats.kind.events if id is None else self.context.trace.index.events(id)["kind"][0]
        if not (kind := next((each for each in (SPANS, INSTANTS) if each.events == events), None)):
            raise TraceError("only spans and instants have details")
        self.context.narrow(where=self.context.scope.narrowed(subject.term).where)
        self._go(stats)
        stats.state = StatsState(kind=kind, by="detail")

    def do_item(self, count: int) -> None:
        if not (listed := self._last_list):
            raise TraceError("no list has been used yet; S and Enter make one")
        if (jump := listed.step(count)) and self.current is self.views.timeline:
            self.views.timeline.settle()
            self.views.timeline.show(jump.id, length_ns=jump.length_ns)
        self.context.say(f"{listed.state.cursor + 1:,} of the list", beside=True)

    def do_back(self, count: int) -> None:
        places, here = (*self._past, self.place, *self._future), len(self._past)
        if (there := max(min(here - count, len(places) - 1), 0)) == here:
            raise TraceError(f"this is the {'oldest' if count > 0 else 'newest'} place")
        self._past, self._future = places[:there], places[there + 1 :]
        self._return_to(places[there])

    def start_afresh(self) -> None:
        self._return_to(self._fresh)
        self.context.jumped, self.context.touched, self._opens_on_finding = True, False, True

    def _return_to(self, place: Place) -> None:
        self.current, self.context.spec, states = place
        self.pager = self._carried = None
        for view, state in zip(list[View[Any]](self.views), states, strict=True):
            view.state = state

    # The scope

    def narrow(self, **changes: Any) -> None:
        """What is under a table's cursor stays there, or else its nearest neighbour comes there."""
        table, subject = self.current, None
        if isinstance(table, StatsView | EventsView):
            subject = table.state.wanted
            if not subject and (self.context.touched or table.state.cursor):
                with suppress(TraceError):
                    subject = table.settled().subject()
            table.update(wanted=subject)
        self.context.narrow(**changes)
        if any(changes.get(key) for key in ("where", "hidden")) and self.context.jumped:
            self.views.timeline.update(chosen=None)

    def do_focus(self, count: int) -> None:
        if (subject := self.subject()).module is not None:
            self.context.transform(Transform("focus", subject.label))
        else:
            self.narrow(where=self.context.scope.narrowed(self._named_subject().term).where)

    def do_hide(self, count: int) -> None:
        if (subject := self.subject()).module is not None:
            self.context.transform(Transform("hide", subject.label))
        else:
            self.narrow(where=self.context.scope.narrowed(_negated(self._named_subject().term)).where)

    def do_reset_scope(self, count: int) -> None:
        self.narrow(**vars(ScopeSpec()))

    # Searching and marks

    def do_match(self, count: int) -> None:
        if not (text := self.context.search):
            raise TraceError("nothing has been searched for yet; / starts")
        self.context.check_filter(where := search_filter(text))
        self.in_view(lambda: self.view.find(text, count))
        self.context.highlight = where

    def do_same(self, count: int) -> Jump | None:
        context, subject = self.context, self._named_subject()
        context.search = context.highlight = subject.term
        self.pager = None
        if self.current is self.views.events:
            self.do_match(count)
            return None
        found = context.match(subject.term, context.event_of(subject), self.views.timeline.viewport.time_ns, count)
        return ShowEvent(context.announce(found))

    def do_set_mark(self, count: int, letter: str) -> None:
        (timeline := self.views.timeline).settle()
        if self.current is not timeline and (id := self.context.event_of(self.current.settled().subject())) is not None:
            timeline.show(id)
        save_mark(self.context.trace.index, letter, timeline.mark())
        self.context.say(f"mark {letter} set", beside=True)

    def do_go_to_mark(self, count: int, letter: str) -> None:
        if not (mark := load_marks(self.context.trace.index).get(letter)):
            raise TraceError(f"mark {letter} is not set")
        groups = self.context.trace.groups  # it may have been set before its event's parents were read
        if mark.name and (id := groups.event_like(mark.group, mark.line, mark.time_ns, -1, mark.name)) is not None:
            mark = structs.replace(mark, line=groups.spot_of(id).row_name)
        self.to_timeline().go_to_mark(mark)


def _negated(where: str) -> str:
    """Of a filter with no `or`."""
    return " or ".join(str(term._replace(negated=not term.negated)) for [term] in parse_filter(where))
