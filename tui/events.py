"""The Events view: everything in scope by time, or the instances of a name under their histogram."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..analysis.distribution import histogram, percentiles
from ..analysis.listing import Listing, list_events
from ..analysis.records import records, summary_row
from ..analysis.scope import LISTED_KINDS, Scope, restrict
from ..analysis.text import crop
from ..analysis.units import format_duration, format_number, format_time
from ..index.store import Index
from ..parsers.errors import TraceError
from ..parsers.model import Array, Kind
from .bars import columns
from .canvas import Line, facts, overlay, restyle
from .details import event_status
from .styles import BOLD, DIM, Theme
from .tables import Column, Content, TableState, TableView
from .view import Subject

if TYPE_CHECKING:
    from .tab import Tab

_STRETCH = 2048
_ORDERS = {"start": "time", "duration": "duration", "self": "self"}
_HISTOGRAM_ROWS = 3


@dataclass(frozen=True)
class EventsState(TableState):
    of: Subject | None = None
    """Only the instances of this."""
    kinds: tuple[Kind, ...] = LISTED_KINDS
    sort: str = "start"
    reverse: bool = False


def counted(index: Index, scope: Scope, order: str, kinds: tuple[Kind, ...]) -> Listing:
    """A listing whose one long pass has been made."""
    listing = list_events(index, scope, order, kinds)
    len(listing)
    return listing


class EventsView(TableView):
    state: EventsState

    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab, EventsState())
        self._wanted: Subject | None = None

    def reindexed(self) -> None:
        self._wanted = None

    @property
    def scope(self) -> Scope:
        return self.tab.scope.narrowed(self.state.of.term) if self.state.of else self.tab.scope

    def listing(self) -> Listing:
        tab, key = self.tab, (self.scope, _ORDERS[self.state.sort], self.state.kinds)
        listing = tab.jobs.need("listing", key, partial(counted, tab.index, *key), patient=True)
        if wanted := self._wanted:
            id = wanted.event if wanted.event is not None else tab.searching.match(wanted.term, None, 0, 1, quiet=True)
            if id is not None:
                self._go_to(listing, id)
            self._wanted = None
        return listing

    def _go_to(self, listing: Listing, id: int) -> None:
        place = self.tab.jobs.need("looking", (listing, id), partial(listing.place_of, id))
        self.update(cursor=max(len(listing) - 1 - place, 0) if self.state.reverse else place)

    def ids(self, first: int, stop: int) -> Array:
        """Long stretches are fetched, and the next before it is reached, so that scrolling does not wait."""
        listing, jobs = self.listing(), self.tab.jobs
        if self.state.reverse:
            first, stop = len(listing) - stop, len(listing) - first

        def fetch(number: int) -> tuple[str, object, partial[Array]]:
            return "paging", (listing, number), partial(listing.ids, number * _STRETCH, (number + 2) * _STRETCH)

        number, offset = divmod(max(first, 0), _STRETCH)
        ids = jobs.need(*fetch(number), patient=True)[offset : offset + stop - first]
        if 0 <= (nearest := number + (1 if offset > _STRETCH // 2 else -1)) <= len(listing) // _STRETCH:
            jobs.prepare(*fetch(nearest))
        return ids[::-1] if self.state.reverse else ids

    def item(self) -> int | None:
        cursor = self.cursor_in(size := len(self.listing()))
        return int(self.ids(cursor, cursor + 1)[0]) if size else None

    def content(self) -> Content:
        index, listing, state = self.tab.index, self.listing(), self.state

        def rows(first: int, stop: int) -> list[list[str]]:
            events = [
                event for batch in records(index.events(self.ids(first, stop)), with_args=False) for event in batch
            ]
            return [
                [
                    row["name"],
                    row["start"],
                    row["duration"],
                    format_duration(event.self_ns) * (event.kind == "span"),
                    row["thread"],
                ]
                for event in events
                for row in [summary_row(event, index.header.start_ns)]
            ]

        start_cells = len(format_time(index.header.end_ns - index.header.start_ns))
        thread = Column("thread", max(self.tab.size[0] // 5, 8), is_text=True)
        return Content(
            [
                Column("name", is_text=True),
                Column("start", max(start_cells, 9)),
                Column("duration", 8),
                Column("self", 6),
                thread,
            ],
            len(listing),
            rows,
            state.sort,
            state.reverse != (state.sort == "start"),
            self._heading(listing) if state.of and len(listing) else (),
            "This trace has no events." if self.scope == Scope() else "No events are in scope. U resets it.",
            name_cells=24,
        )

    def _heading(self, listing: Listing) -> list[Line]:
        assert self.state.of
        tab, width = self.tab, self.tab.size[0]
        count = f"× {format_number(len(listing))}"
        if self.state.kinds not in ((Kind.SPAN,), (Kind.ACTIVITY,)):
            return [facts(self.state.of.name, count, ["E: all events"], width, BOLD)]
        key = (self.scope, "duration", self.state.kinds)
        longest_first = tab.jobs.need("listing", key, partial(counted, tab.index, *key))
        ranking = longest_first.ranking
        (edges, counts), (p99, p50) = tab.jobs.need(
            "histogram",
            (ranking, width),
            lambda: (histogram(ranking, max(width - 2, 2)), percentiles(ranking, (99, 50))),
        )
        figures = [f"p50 {format_duration(p50)}", f"p99 {format_duration(p99)}", "Enter: timeline", "E: all events"]
        id = self.item()
        current = None if id is None else int(tab.index.events(id)["duration"][0])
        return [
            facts(self.state.of.name, count, figures, width, BOLD),
            *draw_histogram(edges, counts, current, self.theme),
        ]

    def status(self, width: int) -> Line:
        if (id := self.item()) is None:
            return []
        size = len(self.listing())
        place = f"{self.cursor_in(size) + 1:,}/{size:,} "
        return [(place, DIM), *event_status(self.tab.index, id, width - len(place))]

    def list_instances(self, subject: Subject, kind: Kind) -> None:
        sort = "duration" if kind in (Kind.SPAN, Kind.ACTIVITY) else "start"
        self.state, self._wanted, self.touched = (
            EventsState(of=subject._replace(event=None), kinds=(kind,), sort=sort),
            None,
            True,
        )

    def list_all(self) -> None:
        """From the instances of a name to their surroundings."""
        if self.state.of:
            subject = self.subject()
            self.tab.history.remember()
            self.state, self._wanted = EventsState(), subject

    def arrive(self, subject: Subject | None) -> None:
        self._wanted, of = subject, self.state.of
        if subject and of:
            event = None if subject.event is None else self.tab.index.events(subject.event)
            is_listed = subject.term == of.term or (
                event is not None and "args" not in of.term and len(restrict(event, self.scope))
            )
            self.state = self.state if is_listed else EventsState()

    def find(self, text: str, count: int) -> None:
        listing, state = self.listing(), self.state
        where = f"{state.of.term} {text}" if state.of else text
        found = self.tab.searching.match(
            where, self.item(), 0, -count if state.reverse else count, _ORDERS[state.sort], state.kinds
        )
        if found is not None:
            self._go_to(listing, found)
            self.touched = True

    def sort_by(self, title: str) -> None:
        if title not in _ORDERS:
            raise TraceError("events sort by start, duration or self")
        self.update(sort=title, reverse=title == self.state.sort and not self.state.reverse, cursor=0)

    def commands(self) -> list[str]:
        state = self.state
        return [*([f"instances {state.of.term}"] if state.of else []), f"sort {state.sort}"]


def draw_histogram(edges: Array, counts: Array, current: int | None, theme: Theme) -> list[Line]:
    cells = len(counts)
    lines: list[Line] = [
        [(" " + text, theme.accent._replace(bold=False))] for text in columns(counts, _HISTOGRAM_ROWS, theme)
    ]
    axis = ""
    for cell in range(0, cells - 16, 12):
        axis = crop(axis, cell) + theme.glyphs.tick + format_duration(int(edges[cell]))
    last = format_duration(int(edges[-1]) - 1) + theme.glyphs.tick
    lines.append([(" " + crop(axis, cells - len(last)) + last, DIM)])
    if current is not None:
        cell = min(int(np.searchsorted(edges, current, "right")), cells)
        lines[:-1] = [restyle(line, cell, cell + 1, theme.warning) for line in lines[:-1]]
        lines[0] = (
            lines[0]
            if lines[0][1:] and lines[0][1][0].strip()
            else overlay(lines[0], cell, theme.glyphs.down, theme.warning)
        )
    return lines
