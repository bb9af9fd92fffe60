"""Finding the next event that passes a search."""

from functools import partial
from typing import TYPE_CHECKING, cast

from ..analysis.filter_syntax import parse_filter, search_filter
from ..analysis.listing import Listing
from ..analysis.scope import LISTED_KINDS, Scope
from ..parsers.errors import TraceError
from ..parsers.model import Kind
from .events import counted

if TYPE_CHECKING:
    from .tab import Tab


def _match_from(listing: Listing, current: int | None, time_ns: int, count: int) -> tuple[int, int]:
    place = listing.count_below(time_ns) if current is None else listing.place_of(current)
    on_a_match = current is not None and current in listing.ids(place, place + 1)
    place += count - (count > 0 and not on_a_match)
    return place, int(listing.ids(place % len(listing), place % len(listing) + 1)[0])


class Searching:
    def __init__(self, _tab: "Tab") -> None:
        self._tab = _tab

    def search(self, text: str, count: int) -> None:
        where = search_filter(text)
        parse_filter(where)
        self._tab.view.find(
            where if self._tab.view in (self._tab.views.get("Timeline"), self._tab.views.get("Events")) else text, count
        )
        self._tab.highlight = where

    def match(
        self,
        where: str,
        current: int | None,
        time_ns: int,
        count: int,
        order: str = "time",
        kinds: tuple[Kind, ...] = (*LISTED_KINDS, Kind.ACTIVITY),
        quiet: bool = False,
    ) -> int | None:
        """The match `count` places on from an event, or else from a time, round the ends of the scope."""
        key = (self._tab.scope.narrowed(where), order, kinds)
        listing = self._tab.jobs.need("searching", key, partial(counted, self._tab.index, *key), patient=True)
        if not len(listing):
            if quiet:
                return None
            raise TraceError(f"no match{' in scope' * (self._tab.scope != Scope())}; args:TEXT searches args")
        compute = partial(_match_from, listing, current, time_ns, count)
        place, id = self._tab.jobs.need("looking", (listing, current, time_ns, count), compute, patient=True)
        if not quiet:
            wrapped = "" if 0 <= place < len(listing) else ", wrapped"
            self._tab.say(f"{place % len(listing) + 1:,} of {len(listing):,}{wrapped}", beside=True)
        return id

    def do_next_same(self, count: int) -> None:
        subject = self._tab.need_subject()
        self._tab.explorer.last_search = subject.term
        if subject.event is None:
            id = self.match(subject.term, None, self._tab.timeline.viewport.time_ns, count)
            self._tab.highlight = subject.term
            self._tab.show_on_timeline(cast(int, id))
        else:
            self._tab.chosen = subject.event if self._tab.current == "Timeline" else self._tab.chosen
            self.search(subject.term, count)

    def do_previous_same(self, count: int) -> None:
        self.do_next_same(-count)
