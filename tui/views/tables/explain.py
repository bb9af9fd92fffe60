"""The Explain view: the cause, the chain of waits that leads to it, and where the time went.

Each line leads to its evidence.
"""

import textwrap
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ....analysis.display import HOP_TITLES, PART_TITLES, SECTION_TITLES, hop_cells, part_cells
from ....analysis.query import Query
from ....analysis.timeline.groups import Groups, Spot
from ....core.errors import TraceError
from ....core.text import crop, printable, shorten, width
from ....core.units import exact_time, format_duration, format_time
from ...draw.details import event_status
from ...draw.line import Line, facts
from ...draw.styles import BOLD, DIM, PLAIN
from ..context import Context, ScopeSpec, Subject
from ..topics import Site, Topic, site_of, subject_of
from ..view import Jump, Mouse, ShowEvent, ShowSite, clamp
from .table import NAME_CELLS, Cell, Column, Content, TableState, TableView

if TYPE_CHECKING:
    from ....analysis.explain.explanation import Explanation

_ROWS = 6
_THREAD_CELLS = 22
_COPIED_CELLS = 100
_ALL = 1 << 40


class _Row(NamedTuple):
    cells: list[Cell]
    evidence: int | None = None
    site: Site | None = None
    """What Enter shows, if that is more than the evidence."""
    is_title: bool = False
    is_passed: bool = False
    """Whether the cursor passes over it."""


class _Explained(NamedTuple):
    found: "Explanation"
    headline: str
    cause: str
    hops: list[tuple[dict[str, str], int | None, Site]]


@dataclass(frozen=True)
class ExplainState(TableState):
    what: Topic | Spot | str = ""
    """Of a name, the slowest."""
    spec: ScopeSpec | None = None
    """The scope in which it was asked for."""


class ExplainView(TableView[ExplainState]):
    title = "Explain"

    def __init__(self, context: Context) -> None:
        super().__init__(context, ExplainState())

    def explain(self, what: Topic | Subject) -> None:
        self.state = ExplainState(
            what=what if isinstance(what, Topic) else what.spot or what.name, spec=self.context.spec
        )

    @property
    def _key(self) -> tuple[Groups, Query, Topic | Spot | str]:
        context, what = self.context, self.state.what
        if not what:
            raise TraceError("Put the cursor on a span, a period or a thread's state, or select a range, and press X.")
        # The scope is often the span itself; what is typical is then found outside it.
        scope = context.scope if isinstance(what, str) else replace(context.scope, start_ns=None, end_ns=None)
        return self.groups, Query(context.trace, scope), what

    def _explained(self) -> _Explained:
        self.context.refuse_gaps()
        return self.queries.need("explaining", self._key, partial(_explain, *self._key), patient=True)

    def _rows(self, needed: int | None = None) -> list[_Row]:
        """The chain is quick, and does not wait for the sections."""
        explained, cells = self._explained(), self.context.width

        def sections() -> list[_Row]:
            add_up = partial(_sections, self.groups, explained.found)
            rows, notes = self.queries.need("adding up", self._key, add_up, patient=True)
            parts = (part for note in notes for part in _wrapped(note, cells - 1))
            return [*rows, _Row([""], is_passed=True), *(_Row([(part, DIM)]) for part in parts)]

        parts = (partial(_chain, explained, cells), sections)
        return self.in_parts(parts, self.state.cursor if needed is None else needed, lambda text: _Row([(text, DIM)]))

    def content(self) -> Content:
        explained, rows, cells = self._explained(), self._rows(), self.context.width
        texts = ((explained.headline, PLAIN), (explained.cause, BOLD))
        heading: list[Line] = [[(part, style)] for text, style in texts for part in _wrapped(text, cells)]
        return Content(
            [Column("", is_text=True), *map(Column, PART_TITLES if explained.found.typical else PART_TITLES[::3])],
            len(rows),
            lambda first, stop: [row.cells for row in rows[first:stop]],
            heading=[*heading, []],
            titles={place for place, row in enumerate(rows) if row.is_title},
            longest_name=max(NAME_CELLS, cells // 2, *(len(row.cells[0]) + 1 for row in rows if row.cells[1:])),
            has_header=False,
        )

    def settle(self) -> None:
        stops = _stops(self._rows())
        self.update(cursor=max((place for place in stops if place <= self.state.cursor), default=min(stops, default=0)))
        self.update(top=self.state.top if self.state.cursor > 1 else 0)
        super().settle()

    def do_down(self, count: int) -> None:
        chain = _stops(_chain(self._explained(), self.context.width))
        stays = self.state.cursor in chain and chain.index(self.state.cursor) + count < len(chain)
        if stops := chain if stays else _stops(self._rows(_ALL)):
            place = sum(stop < self.state.cursor for stop in stops)
            super().do_down(stops[clamp(place + count, 0, len(stops) - 1)] - self.state.cursor)

    def mouse(self, mouse: Mouse) -> Jump | None:
        if mouse.action != "down" or (line := mouse.y - len(self._layout.heading)) < 0:
            return super().mouse(mouse)
        if self.state.top + line == self.state.cursor:
            return self.do_enter(1)
        self.update(cursor=self.state.top + line)
        return None

    @property
    def _row(self) -> _Row:
        return next(iter(self._rows()[self.state.cursor :]), _Row([]))

    def site(self) -> Site:
        this = self._explained().found.this
        return site_of(self.groups, this.thread, this.start, this.end, this.id)

    def as_text(self) -> str:
        """All of it, as the command prints it."""
        return self.queries.need("wording", self._key, partial(_as_text, self._explained()), patient=True)

    def item(self) -> ShowEvent | None:
        return None if (id := self._row.evidence) is None else ShowEvent(id)

    def do_enter(self, count: int) -> Jump | None:
        return ShowSite(site) if (site := self._row.site) else self.item()

    def status(self, width: int) -> Line:
        if item := self.item():
            return event_status(self.index, item.id, width)
        if not (site := self._row.site) or site.group not in self.groups.by_path:
            return []
        at = f"at {format_time(site.start_ns - self.index.header.start_ns)}"
        label = self.groups.groups[self.groups.by_path[site.group]].label
        return facts(label, f"{format_duration(site.end_ns - site.start_ns)} {at}", [], width, BOLD)

    def hints(self) -> list[str]:
        evidence = ["X why that", "K details"] if self.item() else []
        return [
            *(["Enter show it"] if self.do_enter(1) else []),
            "jk move",
            *evidence,
            "u back",
            "M note",
            "y copy",
            "]s next finding",
        ]

    def commands(self) -> list[str]:
        what, origin = self.state.what, self.index.header.start_ns
        if isinstance(what, str):
            return [f"explain {what}" if what else "view explain"]
        if isinstance(what, Topic) and what.commands and self.state.spec == self.context.spec:
            return list(what.commands)
        if isinstance(what, Topic) and not what.this.spot:
            return [*([f"row {what.this.group}"] if what.this.group else []), f"explain {what.this.range_text(origin)}"]
        spot = what.this.spot if isinstance(what, Topic) else what
        assert spot
        return [exact_time(spot.start_ns - origin), f"row {spot.group} {spot.row_name}", "explain"]


def _stops(rows: list[_Row]) -> list[int]:
    return [place for place, row in enumerate(rows) if not row.is_passed]


def _wrapped(text: str, cells: int) -> list[str]:
    return textwrap.wrap(printable(text[:600]), max(cells, 8), max_lines=5, break_on_hyphens=False)


def _explain(groups: Groups, query: Query, what: Topic | Spot | str) -> _Explained:
    title = cause = ""
    if isinstance(what, Topic):
        found, cause = query.explain(subject_of(groups, query, what)), what.cause
        title = what.title and f"{what.title}."
    elif (asked := what if isinstance(what, str) else groups.event_at(what)) is None:
        raise TraceError("that event is no longer in the trace")
    else:
        found = query.explain(asked)
    hops = [
        (hop_cells(query.index, hop), hop.evidence, site_of(groups, hop.thread, *hop.times, hop.evidence))
        for hop in found.chain
        if not cause or len(found.chain) > 1  # one hop adds nothing to a finding's own cause
    ]
    return _Explained(found, title or found.headline, cause or found.cause, hops)


def _as_text(explained: _Explained) -> str:
    from ....analysis.explain.text import explanation_lines

    return "\n".join(explanation_lines(explained.found, _COPIED_CELLS, _ROWS, (explained.headline, explained.cause)))


def _chain(explained: _Explained, cells: int) -> list[_Row]:
    """A hop is its thread and what it did, on as many lines as that takes."""
    if not explained.hops:
        return []
    thread, *_, did = HOP_TITLES
    left = min(max(len(thread), *(width(printable(hop[thread])) + 1 for hop, *_ in explained.hops)), _THREAD_CELLS)
    rows = [_Row([f"{thread:<{left}}  {did}"], is_title=True, is_passed=True)]
    for hop, evidence, site in explained.hops:
        lead = f" {crop(shorten(hop[thread], left - 1), left - 1)}  "
        for line, text in enumerate(_wrapped(hop[did], cells - left - 3)):
            rows.append(_Row([(" " * (left + 2) if line else lead) + text], evidence, site, is_passed=line > 0))
    return [*rows, _Row([""], is_passed=True)]


def _sections(groups: Groups, found: "Explanation") -> tuple[list[_Row], list[str]]:
    """And what the trace does not tell."""
    rows, shown = list[_Row](), slice(None, None, 1 if found.typical else 3)
    for section in found.sections:
        titles = [""] * len(PART_TITLES) if rows else PART_TITLES
        rows.append(_Row([SECTION_TITLES[section], *titles[shown]], is_title=True, is_passed=True))
        for part in found.parts(section, _ROWS):
            label, *cells = part_cells(found, section, part)
            evidence = part.typical.evidence if part.this.evidence is None else part.this.evidence
            rows.append(_Row([f" {label}", *cells[shown]], evidence))
    if typical := found.typical:
        site = site_of(groups, typical.thread, typical.start, typical.end, typical.id)
        rows.append(_Row([f" (go to the median {found.noun or 'instance'})"], typical.id, site))
    return rows, found.missing
