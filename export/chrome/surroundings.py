"""What explanations inside a range need to know of the trace outside it. No event from there is copied."""

from collections.abc import Iterator

import numpy as np

from ...analysis.explain.hops import wait_at
from ...analysis.explain.links import link_of
from ...analysis.explain.links.link import INFERRED_NS, Link
from ...analysis.explain.links.scheduler import has_wake_ups, rival_of
from ...analysis.explain.stretch import Stretch
from ...analysis.explain.subjects import busy_in_all
from ...analysis.explain.threads import Event, listed, threads_of
from ...analysis.explain.wording import script_of
from ...core.model import Array, Kind, Role
from ...index.reading.search import page_events, pages_between
from ...index.reading.store import Index
from ...parsers.chrome.legend import Ending, Life, Surroundings

_MOST_SCRIPTS = 64
_MOST_ENDINGS = 48
_LEAST_WAIT_NS = 500_000


def surroundings_of(index: Index, threads: set[int], low: int, high: int) -> Surroundings | None:
    """For the threads that have events in the cut. The busiest, and the longest waits, are looked into."""
    catalog, known = index.catalog.threads, threads_of(index)
    has_kernel = known.has_calls or bool(index.header.counts[Kind.ACTIVITY])
    chosen = [t for t in sorted(threads) if catalog[t].tid is not None and not catalog[t].is_idle]
    if not (chosen := [t for t in chosen if known.born[t] <= known.died[t]]) or not (has_kernel or len(chosen) > 1):
        return None
    busy = busy_in_all(index)
    places = {thread: place for place, thread in enumerate(sorted(chosen, key=lambda thread: -busy[thread]))}
    lives = [
        Life(
            (catalog[thread].pid, catalog[thread].tid, catalog[thread].process_serial),
            int(known.born[thread]),
            int(known.died[thread]),
            int(busy[thread]),
            script_of(index, thread) if has_kernel and place < _MOST_SCRIPTS else "",
        )
        for thread, place in places.items()
    ]

    def place_of(thread: int) -> int | None:
        return next((places[each] for each in (thread, *known.programs(thread)[::-1]) if each in places), None)

    endings = []
    for wait, link in _links_at_end(index, set(places), low, high, has_kernel):
        by = None if link.thread is None else place_of(link.thread)
        if link.thread is None or by is not None:
            endings.append(Ending(places[wait.thread], wait.name == "runnable", wait.start, wait.end, by, *link[1:]))
    return Surroundings(lives, endings)


def _near_an_edge(index: Index, low: int, high: int) -> Array:
    """The pages that may hold a state which is longer than its distance from an edge of the range."""
    pages, _ = pages_between(index, threads_of(index).live_rows(Kind.ACTIVITY, low, high, Role.STATE), low, high)
    margins = np.minimum(index.pages["start"][pages] - low, high - index.pages["reach"][pages])
    return pages.compress(index.pages["peak"][pages] > margins)


def _links_at_end(
    index: Index, threads: set[int], low: int, high: int, has_kernel: bool
) -> Iterator[tuple[Event, Link]]:
    """Who ended the waits that reach the end of the range, or nearly. What tells that comes just after a wait.

    Without the kernel's events, any span with nothing in it may be a wait. Without wake-ups, a link is inferred from
    as much time again on either side of a sleep.
    """
    known, since = threads_of(index), max(high - INFERRED_NS, low)
    rows = np.append(known.live_rows(Kind.SPAN, since, high), known.live_rows(Kind.ACTIVITY, since, high, Role.STATE))
    pages = pages_between(index, rows, since, high)[0]
    if needs_margins := bool(index.header.counts[Kind.ACTIVITY]) and not has_wake_ups(index):
        pages = np.union1d(pages, _near_an_edge(index, low, high))
    events = index.events(page_events(index, pages))
    is_state = (events["kind"] == Kind.ACTIVITY) & np.isin(events["name"], known.asleep + known.runnable)
    inside = np.minimum(events["end"], high) - np.maximum(events["start"], low)
    is_wait = is_state | known.are_calls(events) if has_kernel else events["inner"] == 0
    is_wait &= np.isin(events["thread"], list(threads))
    margins = np.minimum(events["start"] - low, high - events["end"])
    is_near = (events["end"] >= since) | (is_state & needs_margins & (margins < events["duration"]))
    rows = np.flatnonzero(is_wait & is_near & (inside >= min(_LEAST_WAIT_NS, (high - low) // 4 + 1)))
    for event in listed(index.events(events["id"][rows[np.argsort(-inside[rows], kind="stable")][:_MOST_ENDINGS]])):
        stretch = Stretch(index, event.thread, max(event.start, low), min(event.end, high))
        if link := rival_of(stretch) if event.name == "runnable" else link_of(index, wait_at(stretch, event.id)):
            yield event, link
