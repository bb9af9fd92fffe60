"""One open trace: its scope, its views, what is selected, and the history of all that."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import msgspec

from ..analysis.filter_syntax import parse_filter
from ..analysis.profiles.profile import Profile
from ..analysis.scope import Scope, possible_tracks
from ..analysis.symbols.span_names import name_spans
from ..analysis.time_range import parse_range
from ..index.requests import Request
from ..index.store import Index
from ..parsers.errors import TraceError
from ..parsers.model import Kind
from .base import SIDES, Base
from .events import EventsView
from .groups import Groups, Spot
from .history import History
from .jobs import Jobs, Pending
from .keeping import Keeping
from .keys import VIEW_KEYS
from .pages import Pager
from .searching import Searching
from .stats import StatsState, StatsView
from .styles import Theme
from .tables import TableView
from .timeline import TimelineView
from .view import Subject, View

if TYPE_CHECKING:
    from .explorer import Explorer

VIEWS = {
    "Info": "pages:InfoView",
    "Timeline": "timeline:TimelineView",
    "Stats": "stats:StatsView",
    "Events": "events:EventsView",
    "Calls": "calls:CallsView",
    "Flame": "flame:FlameView",
    "Periods": "periods:PeriodsView",
    "Explain": "explain:ExplainView",
}


@dataclass(frozen=True)
class Focus:
    """The scope, in terms that outlast the index: tracks are paths of groups and processes."""

    start_ns: int | None = None
    end_ns: int | None = None
    range_text: str = ""
    """As it was typed, if it was: its anchors apply to a base trace on their own."""
    where: str = ""
    only: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    transforms: tuple[Any, ...] = ()
    """Of stacks, for call trees."""


class Settings(NamedTuple):
    """From the command line."""

    range: str = ""
    where: str = ""
    symbols: tuple[str, ...] = ()
    sysroot: str | None = None
    base: str | None = None


class _Views(dict[str, View]):
    """Each is made, and its module imported, when it is first shown."""

    def __init__(self, tab: "Tab") -> None:
        self._tab = tab
        self.first_states: dict[str, Any] = {}

    def __missing__(self, name: str) -> View:
        module, class_name = VIEWS[name].split(":")
        view: View = getattr(import_module(f".{module}", __package__), class_name)(self._tab)
        self[name], self.first_states[name] = view, view.state
        return view


class Tab:
    def __init__(self, explorer: "Explorer", request: Request, index: Index) -> None:
        self.explorer, self.request, self.settings = explorer, request, explorer.settings
        self.opening_range = self.settings.range
        self.theme: Theme = explorer.theme
        self.jobs = Jobs(explorer.wake)
        self.size = (80, 22)
        self.full_height = 22
        """The height without the details pane."""
        self.focus: Focus = Focus(where=self.settings.where)
        self.views: _Views = _Views(self)
        self.pager: Pager | None = None
        self.chosen: int | None = None
        """The event that the timeline's cursor was put on."""
        self.last_list: TableView | None = None
        self.highlight = ""
        self.base: Base | None = None
        self.carried: Subject | None = None
        """What the user last chose, which goes along from view to view."""
        self.history, self.searching = History(self), Searching(self)
        self.parts = (self.history, self.searching, Keeping(self), self)
        """These answer the keys that the view does not."""
        self._profile: Profile | None = None
        self._adopt(index)
        self.compare_with(self.settings.base or "")
        self.current = "Stats" if self.base else "Calls" if index.header.is_untimed else "Timeline"

    def reindex(self, index: Index, following: bool = False) -> None:
        """Go on, at the same place, with an index of more of the trace."""
        spot = self.chosen_spot
        at_end = following and self.timeline.viewport.window.end_ns > self.index.header.end_ns
        self.jobs.clear()
        self._adopt(index)
        self.chosen, self.carried = spot and self.groups.event_at(spot), None
        for view in self.views.values():
            view.reindexed()
        if at_end and self.chosen is None and self.timeline.state.length_ns is not None:
            self.timeline.state = replace(
                self.timeline.state, start_ns=index.header.end_ns, time_ns=index.header.end_ns
            )

    def close(self) -> None:
        self.jobs.cancel()
        self.jobs.wait()
        if self.base:
            self.base.loading.build.close()

    def compare_with(self, path: str) -> None:
        """With no path, stop comparing."""
        if self.base:
            self.base.loading.build.close()
        self.base = Base(self, self.explorer.load(Request(path, jobs=self.request.jobs))) if path else None
        self.settings = self.settings._replace(base=path or None)

    def do_difference(self, count: int) -> None:
        if not self.base:
            raise TraceError("there is nothing to compare with: use --base OLD, or :base FILE")
        if self.current in ("Stats", "Calls", "Flame"):
            self.base.shown = SIDES[(SIDES.index(self.base.shown) + count) % len(SIDES)]
        else:
            self.switch("Stats")

    def use_symbols(self, settings: Settings) -> None:
        """Names change; the index stays."""

        def checked() -> tuple[Profile, list[str]]:
            profile = Profile(self.index, settings.symbols, settings.sysroot)
            return profile, profile.warnings

        profile, warnings = self.jobs.need("reading symbols", settings, checked)
        self.settings = settings
        self.reindex(self.index)
        self._profile = profile
        self.compare_with(settings.base or "")
        self.say("; ".join(warnings) or "symbols added")

    def parse_range(self, text: str) -> tuple[int | None, int | None]:
        return (
            self.jobs.need("anchoring", text, partial(parse_range, self.index, text), patient=True)
            if text
            else (None, None)
        )

    def _adopt(self, index: Index) -> None:
        self.index, self.groups = index, Groups(index)
        self._profile = None
        with suppress(TraceError):  # the views that need symbols say what is wrong with them
            name_spans(index, self.settings.symbols, self.settings.sysroot)
        self._scope_of = lru_cache(maxsize=4)(partial(_scope_of, self.groups))

    @property
    def profile(self) -> Profile:
        self._profile = self._profile or Profile(self.index, self.settings.symbols, self.settings.sysroot)
        return self._profile

    @property
    def scope(self) -> Scope:
        return self._scope_of(self.focus)

    @property
    def chosen_spot(self) -> Spot | None:
        return None if self.chosen is None else self.groups.spot_of(self.chosen)

    @property
    def view(self) -> View:
        return self.pager or self.views[self.current]

    @property
    def timeline(self) -> TimelineView:
        return cast(TimelineView, self.views["Timeline"])

    def say(self, text: str, beside: bool = False) -> None:
        """Until the next key: in place of the status line, or `beside` it."""
        self.explorer.say(text, beside)

    def need_subject(self) -> Subject:
        if not (subject := self.view.subject()) or not subject.term:
            raise TraceError("nothing is under the cursor")
        return subject

    # Views

    def switch(self, name: str, subject: Subject | None = None) -> View:
        """Go to a view, taking along `subject`, or else whatever the user last chose."""
        self.pager = None
        if self.current == "Timeline" and self.timeline.selection:
            self.timeline.do_focus(1)
        elif name != self.current:
            self.history.remember()
        if self.view.touched:
            with suppress(Pending, TraceError):
                self.carried = self.view.subject()
        if name != self.current or subject:
            self.view.touched, self.current = False, name
            self.view.arrive(subject or self.carried)
        return self.view

    def do_view(self, count: int, name: str) -> None:
        if name == self.current == "Events" and not self.pager:
            cast(EventsView, self.view).list_all()
        subject = None
        if name == "Periods" != self.current:
            with suppress(TraceError):
                subject = self.view.subject()
        self.switch(name, subject)

    def do_explain(self, count: int) -> None:
        if not (subject := self.view.subject()) or not subject.name:
            raise TraceError("nothing is under the cursor")
        self.explain(subject)

    def explain(self, subject: Subject) -> None:
        self.history.remember()
        self.current, self.pager = "Explain", None
        cast(Any, self.view).explain(subject)

    def do_next_view(self, count: int) -> None:
        names = list(VIEW_KEYS.values())
        self.switch(names[((names.index(self.current) if self.current in names else 0) + count) % len(names)])

    def do_previous_view(self, count: int) -> None:
        self.do_next_view(-count)

    def list_instances(self, subject: Subject, kind: Kind) -> None:
        self.history.remember()
        self.current, self.carried = "Events", subject
        self.last_list = events = cast(EventsView, self.view)
        events.list_instances(subject, kind)

    def do_split(self, count: int) -> None:
        """One name's events by their detail: every GLib dispatch has the same name."""
        subject, stats = self.need_subject(), cast(StatsView, self.views["Stats"])
        kind = (
            stats.kind
            if subject.event is None
            else "instants"
            if self.index.events(subject.event)["kind"][0] == Kind.INSTANT
            else "spans"
        )
        self.history.remember()
        self.focus = replace(self.focus, where=f"{self.focus.where} {subject.term}".strip())
        self.current, self.pager, stats.state = "Stats", None, StatsState(kind=kind, by="detail")

    def do_callers(self, count: int) -> None:
        self.in_calls("callers")

    def in_calls(self, action: str) -> None:
        """Have the Calls view do `callers`, `focus` or `hide` for the function or span under the cursor."""
        if not (subject := self.view.subject()) or not subject.name:
            raise TraceError("nothing is under the cursor")
        cast(Any, self.views["Calls"]).act_on(action, subject)

    def to_timeline(self) -> TimelineView:
        self.history.remember()
        self.current, self.pager = "Timeline", None
        return self.timeline

    def show_on_timeline(self, id: int, length_ns: int | None = None) -> None:
        self.to_timeline().show(id, length_ns=length_ns)

    def show_time(self, time_ns: int) -> None:
        timeline = self.to_timeline()
        self.widen(time_ns, time_ns)
        timeline.go_to_time(time_ns)
        timeline.rise_to_an_event()

    def show_group(self, path: str, line: str = "") -> None:
        timeline = self.to_timeline()
        timeline.go_to_mark(msgspec.structs.replace(timeline.mark(), group=path, line=line))

    def do_next_item(self, count: int) -> None:
        listed = self.last_list
        if not listed:
            raise TraceError("no list has been used yet; S and Enter make one")
        before = listed.state
        listed.state = replace(before, cursor=max(min(before.cursor + count, listed.content().size - 1), 0))
        try:
            id, length = listed.item(), listed.item_length()
        except Pending:
            listed.state = before
            raise
        if listed.state == before:
            raise TraceError(f"this is the {'last' if count > 0 else 'first'} of the list")
        if self.current == "Timeline" and id is not None:
            self.timeline.show(id, length_ns=length)
        self.say(f"{listed.state.cursor + 1:,} of the list", beside=True)

    def do_previous_item(self, count: int) -> None:
        self.do_next_item(-count)

    # Scope

    def narrow(self, **changes: Any) -> None:
        """Change fields of the `Focus`."""
        parse_filter(changes.get("where", ""))
        changes = {"range_text": ""} | changes if "start_ns" in changes else changes
        if (focus := replace(self.focus, **changes)) != self.focus:
            self.history.remember()
            self.focus = focus
            self.chosen = self.chosen if changes.keys() <= {"start_ns", "end_ns", "range_text", "only"} else None

    def widen(self, start_ns: int, end_ns: int, group: str | None = None) -> None:
        """Drop the parts of the scope that keep the timeline from showing this."""
        focus, (low, high) = self.focus, self.scope.limits(self.index)
        if self.scope.has_range and (end_ns < low or start_ns > high):
            focus = replace(focus, start_ns=None, end_ns=None, range_text="")
        if group in self.groups.by_path and self.scope.tracks is not None:
            own = self.groups.groups[self.groups.by_path[group]]
            if own.tracks[0] not in self.scope.tracks:
                hidden = focus.hidden - {group, self.groups.processes[own.process].path}
                focus = replace(focus, hidden=hidden, only=focus.only and focus.only | {group})
        if group in self.groups.by_path and focus.where:
            allowed = possible_tracks(self.index, Scope(where=focus.where))
            if allowed is not None and not allowed.intersection(self.groups.groups[self.groups.by_path[group]].tracks):
                focus = replace(focus, where="")
        if focus != self.focus:
            self.focus = focus
            self.say("scope widened", beside=True)

    def widen_for(self, id: int) -> None:
        event = self.index.events(id)
        group = self.groups.groups[self.groups.of_track[event["track"][0]]]
        self.widen(int(event["start"][0]), int(event["end"][0]), group.path)

    def do_focus(self, count: int) -> None:
        self.narrow(where=f"{self.focus.where} {self.need_subject().term}".strip())

    def do_hide(self, count: int) -> None:
        self.narrow(where=f"{self.focus.where} {_negated(self.need_subject().term)}".strip())

    def do_reset_scope(self, count: int) -> None:
        self.narrow(**vars(Focus()))

    def show_page(self, title: str, lines: Callable[[int], Any]) -> None:
        self.pager = Pager(self, title, lines)


def _scope_of(groups: Groups, focus: Focus) -> Scope:
    tracks = None
    if focus.only or focus.hidden:
        shown = (groups.under(focus.only) if focus.only else set(range(len(groups.groups)))) - groups.under(
            focus.hidden
        )
        tracks = frozenset(track for group in shown for track in groups.groups[group].tracks)
    return Scope(focus.start_ns, focus.end_ns, tracks, focus.where)


def _negated(where: str) -> str:
    """Of a filter with no `or`."""
    return " or ".join(str(term._replace(negated=not term.negated)) for [term] in parse_filter(where))
