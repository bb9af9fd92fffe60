"""The Events view: everything in scope by time, or the instances of a name under their histogram."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....analysis.display import summary_row
from ....analysis.events.ordering import Listing
from ....analysis.events.records import records
from ....analysis.scope.arg_keys import args_in_brief
from ....analysis.scope.filter_syntax import search_filter
from ....analysis.scope.selection import LISTED_KINDS, Scope, restrict
from ....analysis.tables.distribution import histogram, percentiles
from ....analysis.tables.work import has_cpu_time
from ....core.errors import TraceError
from ....core.model import Array, Kind
from ....core.text import elide, printable, shorten, width
from ....core.units import format_duration, format_number, format_time
from ....index.reading.args import encoded_args
from ....index.reading.search import ids_at, search_rows
from ....index.reading.store import Index
from ...draw.details import event_status
from ...draw.histograms import draw_histogram, draw_overlaid
from ...draw.labels import abbreviate
from ...draw.line import Line, facts
from ...draw.styles import BOLD, DIM
from ...state.jobs import Pending
from ..context import Context, Subject
from ..view import ShowEvent
from .table import Column, Content, TableState, TableView

_STRETCH = 2048
_ORDERS = {"start": "time", "duration": "duration", "self": "self"}
_KIND_TERMS = {Kind.INSTANT: "instant", Kind.COUNTER: "counter", Kind.SAMPLE: "sample"}
_LASTING = ((Kind.SPAN,), (Kind.ACTIVITY,))


@dataclass(frozen=True)
class EventsState(TableState):
    of: Subject | None = None
    """Only the instances of this."""
    kinds: tuple[Kind, ...] = LISTED_KINDS
    sort: str = "start"
    reverse: bool = False


class EventsView(TableView[EventsState]):
    title = "Events"

    def __init__(self, context: Context) -> None:
        super().__init__(context, EventsState())

    @property
    def scope(self) -> Scope:
        return self.context.scope.narrowed(self.state.of.term) if self.state.of else self.context.scope

    @property
    def has_histogram(self) -> bool:
        return bool(self.state.of) and self.state.kinds in _LASTING

    def _of_base(self) -> Listing | None:
        """The same instances in the base, longest first."""
        if not (self.state.of and (base := self.context.overlaid_side)):
            return None
        order = "duration" if self.has_histogram else "time"
        scope = base.scope.narrowed(self.state.of.term)
        return self.context.listing("listing the base", scope, order, self.state.kinds, base.index)

    def _why_empty(self) -> str:
        if self.state.of and (old := self._of_base()):
            return (
                f"Only the base has {shorten(self.state.of.name, 60)}, × {len(old):,}. In Stats, D shows its figures."
            )
        return "This trace has no events." if self.scope == Scope() else "No events are in scope. U resets it."

    def listing(self) -> Listing:
        return self.context.listing("listing", self.scope, _ORDERS[self.state.sort], self.state.kinds)

    def place_of(self, subject: Subject) -> int | None:
        if (id := self.context.event_of(subject)) is not None:
            return self._place_of(id)
        return (first := self.context.match(subject.term, None, 0)) and self._place_of(first[0])

    def _place_of(self, id: int) -> int:
        """For an event that is not listed, that of the next; by time, of the nearer of its neighbours."""
        listing, by_time = self.listing(), self.state.sort == "start"

        def nearest() -> int:
            place = listing.place_of(id)
            if by_time and place and id not in (around := listing.ids(place - 1, place + 1)):
                starts = listing.index.events(np.append(around, id))["start"]
                place += int(np.abs(starts[:-1] - starts[-1]).argmin()) - 1
            return place

        place = self.queries.need("looking", (listing, id), nearest)
        return len(listing) - 1 - place if self.state.reverse else place

    def ids(self, first: int, stop: int) -> Array:
        """Long stretches are fetched, and the next before it is reached, so that scrolling does not wait."""
        listing, queries = self.listing(), self.queries
        if self.state.reverse:
            first, stop = len(listing) - stop, len(listing) - first

        def fetch(number: int) -> tuple[str, object, partial[Array]]:
            return "paging", (listing, number), partial(listing.ids, number * _STRETCH, (number + 2) * _STRETCH)

        number, offset = divmod(max(first, 0), _STRETCH)
        ids = queries.need(*fetch(number), patient=True)[offset : offset + stop - first]
        if 0 <= (nearest := number + (1 if offset > _STRETCH // 2 else -1)) <= len(listing) // _STRETCH:
            queries.prepare(*fetch(nearest))
        return ids[::-1] if self.state.reverse else ids

    def item(self) -> ShowEvent | None:
        return next(map(ShowEvent, self.ids(self.state.cursor, self.state.cursor + 1).tolist()), None)

    def content(self) -> Content:
        index, listing, state = self.index, self.listing(), self.state

        has_cpu, is_one_name = has_cpu_time(index), bool(state.of and state.of.term.startswith("name="))
        places = ["thread", "source"] if len(index.header.sources) > 1 else ["thread"]

        def rows(first: int, stop: int) -> list[list[str]]:
            ids, found = self.ids(first, stop), []
            events = [event for batch in records(index.events(ids), with_args=False) for event in batch]
            for event, about in zip(events, self._about(ids), strict=True):
                row = summary_row(event, index.header.start_ns)
                if state.of and event.name == state.of.name and event.kind != "counter":
                    row["name"] = event.detail
                times = [event.self_ns if event.kind == "span" else None, *([event.cpu_ns] if has_cpu else [])]
                texts = ["" if time is None else format_duration(time) for time in times]
                where = [row[key] for key in places]
                found.append([f"{row['name']}  {about}".rstrip(), row["start"], row["duration"], *texts, *where])
            return found

        start_cells = len(format_time(index.header.end_ns - index.header.start_ns))
        cells = 6 if self.context.width < 100 else 8
        return Content(
            [
                Column("name" if not state.of else "detail and args" if is_one_name else "name and args", is_text=True),
                Column("start", max(start_cells, 9)),
                Column("duration", 8),
                Column("self", cells),
                *([Column("cpu", cells)] if has_cpu else []),
                *(
                    Column(key, max(self.context.width // (2 + 3 * len(places) + has_cpu), 8), is_text=True)
                    for key in places
                ),
            ],
            len(listing),
            rows,
            state.sort,
            state.reverse != (state.sort == "start"),
            self._heading(listing, state.of) if state.of and len(listing) else (),
            "" if len(listing) else self._why_empty(),
            name_cells=24,
            fit_name=_start_of if state.of and not is_one_name else _detail_first if state.of else shorten,
        )

    def _about(self, ids: Array) -> list[str]:
        """What tells instances apart. No key waits for it."""
        if self.state.of:
            with suppress(Pending, TraceError):
                return self.queries.need("reading args", (self.index, ids.tobytes()), partial(_about, self.index, ids))
        return [""] * len(ids)

    def _heading(self, listing: Listing, of: Subject) -> list[Line]:
        count, width = f"× {format_number(len(listing))}", self.context.width
        old = self._of_base()
        if not self.has_histogram:
            return [facts(of.name, count, [] if old is None else [f"base × {format_number(len(old))}"], width, BOLD)]
        ranking = self.context.listing("listing", self.scope, "duration", self.state.kinds).ranking
        (edges, counts), (p99, p50) = self.queries.need(
            "histogram",
            (ranking, width),
            lambda: (histogram(ranking, max(width - 2, 2)), percentiles(ranking, (99, 50))),
        )
        figures = [f"p50 {format_duration(p50)}", f"p99 {format_duration(p99)}"]
        current = (item := self.item()) and int(self.index.events(item.id)["duration"][0])
        if old is None:
            drawn = draw_histogram(edges, counts, current, self.theme)
        else:
            drawn = draw_overlaid(self.context.overlaid(old.ranking, ranking), current, width, self.theme)
        return [facts(of.name, count, figures, width, BOLD), *drawn]

    def status(self, width: int) -> Line:
        if not (item := self.item()):
            return []
        place = f"{self.state.cursor + 1:,}/{len(self.listing()):,} "
        return [(place, DIM), *event_status(self.index, item.id, width - len(place))]

    def hints(self) -> list[str]:
        if not (item := self.item()):
            return ["U reset", "S stats"]
        why = ["X why"] if self.index.events(item.id)["kind"][0] == Kind.SPAN else []
        others = "E all events" if self.state.of else "* same name"
        return ["Enter timeline", *why, "K details", others, "s sort", "P periods", "/ find"]

    def list_instances(self, subject: Subject, kind: Kind) -> None:
        sort = "duration" if (kind,) in _LASTING else "start"
        self.state = EventsState(of=subject._replace(spot=None), kinds=(kind,), sort=sort)
        self.context.touched = True

    def list_all(self) -> None:
        """From the instances of a name to their surroundings."""
        if self.state.of:
            self.state, self.context.jumped = EventsState(wanted=self.settled().subject()), True

    def arrive(self, subject: Subject | None) -> None:
        if subject and self.state.of and subject.term != self.state.of.term:
            id = self.context.event_of(subject)
            if id is None or not len(restrict(self.index.events(id), self.scope)):
                self.state = EventsState()
        self.update(wanted=subject)

    def find(self, text: str, count: int) -> None:
        state, item, where = self.state, self.item(), search_filter(text)
        where = f"{state.of.term} {where}" if state.of else where
        count = -count if state.reverse else count
        found = self.context.match(where, item and item.id, 0, count, _ORDERS[state.sort], state.kinds)
        self.do_down(self._place_of(self.context.announce(found)) - state.cursor)

    def sort_by_column(self, key: str, reverse: bool | None) -> None:
        if key not in _ORDERS:
            raise TraceError("events sort by start, duration or self")
        turned = key == self.state.sort and not self.state.reverse
        self.update(sort=key, reverse=turned if reverse is None else reverse, cursor=0)

    def commands(self) -> list[str]:
        state = self.state
        listed = f"instances {state.of.term}" if state.of else "view events"
        if state.of and state.kinds != (Kind.SPAN,) and (kind := _KIND_TERMS.get(state.kinds[0])):
            listed += f" kind:{kind}"
        return [listed, f"sort{'!' if state.reverse else ''} {state.sort}"]


def _start_of(text: str, cells: int) -> str:
    return elide(printable(text.lstrip()[: cells + 1]), cells)


def _detail_first(text: str, cells: int) -> str:
    """Args get only the room that the detail before them leaves."""
    detail = text.partition("  ")[0]
    return _start_of(text, cells) if width(printable(detail[:cells])) < cells - 1 else abbreviate(detail, cells)


def _about(index: Index, ids: Array) -> list[str]:
    """The args of each event, or else the span that it is in."""
    events = index.events(ids)
    texts = np.array([args_in_brief(args) for args in encoded_args(events).tolist()], object)
    if (wanted := (texts == "") & (events["kind"] == Kind.SPAN) & (events["depth"] > 0)).any():
        children = events.where(wanted)
        parents = ids_at(index, search_rows(index, children["row"] - 1, children["start"], "right") - 1)
        texts[wanted] = [f"in {name}" for name in index.strings(index.gather("name", parents))]
    return list(texts)
