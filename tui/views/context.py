"""What a view may know and change besides its own state: the trace, the scope, the search, and its size."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from ...analysis.events.listing import list_events
from ...analysis.events.ordering import Listing
from ...analysis.marks.storage import Note, load_notes
from ...analysis.profiles.functions import label
from ...analysis.profiles.transforms import Transform, Transforms
from ...analysis.query import Query
from ...analysis.scope.filter_syntax import quote
from ...analysis.scope.selection import LISTED_KINDS, Scope, compiled, possible_tracks
from ...analysis.scope.time_range import parse_range, range_text
from ...analysis.symbolized import Symbolized
from ...analysis.tables.comparison import UNITS
from ...analysis.tables.histograms import Histograms, overlay
from ...analysis.tables.kinds import SPANS
from ...analysis.tables.run_length import run_lengths
from ...analysis.timeline.busy import busy_of
from ...analysis.timeline.groups import Groups, Spot
from ...core.errors import TraceError
from ...core.model import Kind
from ...index.reading.ranking import Ranking
from ...index.reading.store import Index, kept_on_index
from ..draw.histograms import BUCKET_CELLS
from ..draw.styles import Theme
from ..state.jobs import Pending, Queries
from ..state.loading import Loading

SIDES = ("difference", "new", "old")
Growth: TypeAlias = Literal["", "reading", "following"]

_NEAR_MATCHES = 16
_near_last_match: WeakKeyDictionary[Listing, tuple[int, list[int]]] = WeakKeyDictionary()
"""A place, and the ids from there on. Finding any one of them reads whole blocks."""


class Settings(NamedTuple):
    """From the command line."""

    range: str = ""
    where: str = ""
    symbols: tuple[str, ...] = ()
    sysroot: str | None = None
    base: str | None = None
    remembers: bool = False
    """Whether bookmarks and history are read and written."""


@dataclass(frozen=True)
class ScopeSpec:
    """A scope in terms that outlast the index: tracks are paths of groups and processes."""

    start_ns: int | None = None
    end_ns: int | None = None
    range_text: str = ""
    """As it was typed, if it was: its anchors apply to a base trace on their own."""
    where: str = ""
    only: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    transforms: Transforms = ()


class Subject(NamedTuple):
    """The thing under the cursor, in terms that outlast the index."""

    name: str
    term: str
    """A filter that keeps it and its like."""
    spot: Spot | None = None
    """Set for a single event."""
    module: str | None = None
    """Set for a sampled function, which has no filter term."""
    is_by_name: bool = True
    """Whether `name` is the name of events, and not their detail, thread or the like."""

    @property
    def label(self) -> str:
        return label(self.name, self.module or "")


class Message(NamedTuple):
    """It lasts until the next key."""

    text: str
    beside: bool = False
    """Whether it goes beside the status line, and not in its place."""
    is_warning: bool = False


class Indexed(Symbolized):
    """An index, with the groups and the symbols that the explorer shows it by."""

    def __init__(self, index: Index, settings: Settings) -> None:
        super().__init__(index, settings.symbols, settings.sysroot)
        self.settings = settings
        with suppress(TraceError):  # the views that need symbols say what is wrong with them
            self.name_spans()
        self.groups = Groups(self.index)
        self.scope_of = lru_cache(maxsize=4)(partial(_scope_of, self.groups))


@kept_on_index(1)
def prepared(index: Index, *, settings: Settings) -> Indexed:
    """With all that its first screen needs of the whole trace. `Loading` calls this first, so that no key waits."""
    trace = Indexed(index, settings)
    busy_of(trace.index)
    return trace


def _scope_of(groups: Groups, spec: ScopeSpec) -> Scope:
    tracks = None
    if spec.only or spec.hidden:
        shown = groups.under(spec.only) if spec.only else set(range(len(groups.groups)))
        tracks = frozenset(id for group in shown - groups.under(spec.hidden) for id in groups.groups[group].tracks)
    return Scope(spec.start_ns, spec.end_ns, tracks, spec.where)


@dataclass
class Base:
    """The trace that a tab is compared with."""

    loading: Loading
    settings: Settings

    @cached_property
    def trace(self) -> Indexed:
        if self.loading.error:
            raise TraceError(self.loading.error)
        if not self.loading.is_whole or not self.loading.newest:
            raise Pending
        return Indexed(self.loading.newest, self.settings)


@dataclass
class Context:
    """Actions give its fields new values, and never change a value in place, so that they can be undone."""

    trace: Indexed
    queries: Queries
    theme: Theme
    spec: ScopeSpec
    width: int = 80
    height: int = 22
    full_height: int = 22
    """The height without the details pane."""
    base: Base | None = None
    side: str = SIDES[0]
    """Which of `SIDES` the Stats, Calls and Flame views show, if there is a base."""
    per: str = "run"
    """What the sums of a difference are divided by."""
    search: str = ""
    """The last one, as it was typed."""
    highlight: str = ""
    touched: bool = False
    """Whether the cursor has been moved in this view. Only then does its subject go on to the next."""
    jumped: bool = False
    """Set by an action that `u` should undo."""
    message: Message | None = None
    growth: Growth = ""
    """Why the index is about to be replaced, if it is."""
    notes_read: int = 0
    """Raised to have them read again."""

    @property
    def scope(self) -> Scope:
        return self.trace.scope_of(self.spec)

    @property
    def notes(self) -> dict[str, Note]:
        return self.queries.need("reading notes", self.notes_read, partial(load_notes, self.trace.index))

    def refuse_gaps(self) -> None:
        """For an answer that would take what is not read yet for time in which nothing happened."""
        if self.trace.index.header.excerpts:
            raise TraceError("this comes once all of the trace is read")

    def reload_notes(self) -> None:
        self.notes_read += 1

    def say(self, text: str, beside: bool = False) -> None:
        self.message = Message(text, beside)

    def subject_of(self, id: int) -> Subject:
        name = self.trace.index.string(int(self.trace.index.events(id)["name"][0]))
        return Subject(name, f"name={quote(name)}", self.trace.groups.spot_of(id))

    def event_of(self, subject: Subject | None) -> int | None:
        return self.trace.groups.event_at(subject.spot) if subject and subject.spot else None

    # The scope

    def check_filter(self, text: str) -> None:
        """What a filter means, and so whether it is valid, can depend on the names in the trace."""
        self.queries.need("reading the filter", text, partial(compiled, self.trace.index, text), patient=True)

    def parse_range(self, text: str) -> tuple[int | None, int | None]:
        if not text:
            return None, None
        return self.queries.need("anchoring", text, partial(parse_range, self.trace.index, text), patient=True)

    def narrow(self, **changes: Any) -> None:
        """Change fields of the `ScopeSpec`."""
        if changes.get("where"):
            self.check_filter(changes["where"])
        if "start_ns" in changes:
            changes.setdefault("range_text", "")
        spec = replace(self.spec, **changes)
        self.spec, self.jumped = spec, self.jumped or spec != self.spec

    def transform(self, transform: Transform) -> None:
        self.narrow(transforms=(*self.spec.transforms, transform))

    def widen(self, start_ns: int, end_ns: int, path: str = "") -> None:
        """Drop the parts of the scope that keep the timeline from showing this stretch of this group."""
        index, groups, spec, scope = self.trace.index, self.trace.groups, self.spec, self.scope
        low, high = scope.limits(index)
        if scope.has_range and (end_ns < low or start_ns > high):
            spec = replace(spec, start_ns=None, end_ns=None, range_text="")
        if path in groups.by_path:
            group = groups.groups[groups.by_path[path]]
            if scope.tracks is not None and group.tracks[0] not in scope.tracks:
                hidden = spec.hidden - {path, groups.processes[group.process].path}
                spec = replace(spec, hidden=hidden, only=spec.only and spec.only | {path})
            allowed = possible_tracks(index, Scope(where=spec.where))
            if allowed is not None and not allowed.intersection(group.tracks):
                spec = replace(spec, where="")
        if spec != self.spec:
            self.spec = spec
            self.say("scope widened", beside=True)

    # Comparing

    @property
    def shown_side(self) -> Query:
        return self._base_side(self.base) if self.base and self.side == "old" else Query(self.trace, self.scope)

    @property
    def compared_side(self) -> Query | None:
        """The base, while the difference is shown."""
        return self._base_side(self.base) if self.base and self.side == "difference" else None

    @property
    def overlaid_side(self) -> Query | None:
        """The base, for views that list only the new trace's events, under both histograms."""
        return self._base_side(self.base) if self.base and self.side != "new" else None

    def compare_per(self, per: str) -> None:
        if not self.base:
            raise TraceError("this is for the difference from a base trace: use --base OLD, or :base FILE")
        self.per, self.side = per, SIDES[0]
        if (lengths := self.run_lengths()) and per not in UNITS:
            self.say(f"{per}: {lengths[0]:,} in the base, {lengths[1]:,} in this trace")

    def run_lengths(self) -> tuple[float, float]:
        """Of the base and of this trace, in what the difference is per."""
        if not (base := self.compared_side) or self.per in ("run", "instance"):
            return 1, 1
        key = (base.stats(SPANS), self.shown_side.stats(SPANS), self.per)
        return self.queries.need("counting", key, partial(run_lengths, *key), patient=True)

    def overlaid(self, old: Ranking, new: Ranking) -> Histograms:
        key = (old, new, max((self.width - 2) // BUCKET_CELLS, 2))
        return self.queries.need("histograms", key, partial(overlay, *key), patient=True)

    def _base_side(self, base: Base) -> Query:
        """The scope as it applies to the base: a range by its own text, and tracks by their names."""
        old, own = base.trace, self.scope
        start = end = tracks = None
        if own.has_range:
            key = (old.index, self.spec.range_text or range_text(self.trace.index, own))
            start, end = self.queries.need("anchoring the base", key, partial(parse_range, *key))
        if own.tracks is not None:
            known = {group.name for group in self.trace.groups.groups}
            shown = {group.name for group in self.trace.groups.groups if group.tracks[0] in own.tracks}
            groups = [g for g in old.groups.groups if g.name in shown or not (g.name in known or self.spec.only)]
            tracks = frozenset(track for group in groups for track in group.tracks)
        return Query(old, Scope(start, end, tracks, own.where))

    # Searching

    def listing(
        self, label: str, scope: Scope, order: str, kinds: tuple[Kind, ...], index: Index | None = None
    ) -> Listing:
        """One whose long first pass has been made."""
        key = (index or self.trace.index, scope, order, kinds)
        return self.queries.need(label, key, partial(_counted, *key), patient=True)

    def match(
        self,
        where: str,
        current: int | None,
        time_ns: int,
        count: int = 1,
        order: str = "time",
        kinds: tuple[Kind, ...] = (*LISTED_KINDS, Kind.ACTIVITY),
    ) -> tuple[int, str] | None:
        """The match `count` places on from an event, or else from a time, round the ends of the scope; and which."""
        if not len(listing := self.listing("searching", self.scope.narrowed(where), order, kinds)):
            return None
        key = (listing, current, time_ns, count)
        return self.queries.need("finding the next", key, partial(_match_from, *key), patient=True)

    def announce(self, match: tuple[int, str] | None) -> int:
        so_far = " so far" if self.growth == "reading" else ""
        if not match:
            advice = "more is being read" if so_far else "args:TEXT searches args"
            raise TraceError(f"no match{'' if self.scope == Scope() else ' in scope'}{so_far}; {advice}")
        self.say(match[1] + so_far, beside=True)
        return match[0]


def _counted(index: Index, scope: Scope, order: str, kinds: tuple[Kind, ...]) -> Listing:
    listing = list_events(index, scope, order, kinds)
    len(listing)
    return listing


def _match_from(listing: Listing, current: int | None, time_ns: int, count: int) -> tuple[int, str]:
    first, near = _near_last_match.get(listing, (0, []))
    if current is not None and current in near:
        place, on_a_match = first + near.index(current), True
    else:
        place = listing.count_below(time_ns) if current is None else listing.place_of(current)
        on_a_match = current is not None and current in listing.ids(place, place + 1)
    wraps, place = divmod(place + count - (count > 0 and not on_a_match), len(listing))
    if not first <= place < first + len(near):
        first = max(place - _NEAR_MATCHES, 0)
        near = listing.ids(first, place + _NEAR_MATCHES).tolist()
        _near_last_match[listing] = first, near
    return near[place - first], f"{place + 1:,} of {len(listing):,}{', wrapped' if wraps else ''}"
