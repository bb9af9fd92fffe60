"""What can be explained, and what is typical of each."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.errors import TraceError
from ...core.model import Array, Kind, Role
from ...index.reading.store import BlockEvents, Index
from ..profiles.profile import Profile
from ..scope.filter_syntax import quote
from ..scope.name_patterns import pattern_instead
from ..scope.naming_hint import no_such_name
from ..scope.selection import Scope, possible_tracks, restrict
from ..surroundings import surroundings
from ..tables.grouping import grouping_by
from ..tables.periods import Periods
from ..tables.statistics import of_spans, of_spans_named
from ..timeline.busy import busy_of
from .explanation import Explanation
from .path import strangers
from .stretch import Stretch
from .threads import event_of, threads_of

_LEAST_BEATS, _MOST_BEATS = 12, 200_000


class Place(NamedTuple):
    thread: int
    start: int
    end: int
    span: int | None = None
    """If it is just that."""


class Subject(NamedTuple):
    """All that an explanation starts from, in terms that can be stored beside an index."""

    name: str
    this: Place
    typical: Place | None = None
    instances: int = 1
    pattern: str = ""
    noun: str = ""


def explain(profile: Profile, subject: Subject, exact: bool = True) -> Explanation:
    this = Stretch(profile.index, *subject.this, exact)
    typical = subject.typical and Stretch(profile.index, *subject.typical, exact)
    return Explanation(profile, subject.name, this, typical, subject.instances, subject.pattern, subject.noun)


def explain_name(profile: Profile, scope: Scope, name: str) -> Explanation:
    """The slowest; but if the name keeps a beat and a late one lost far more, the cause given is that one's."""
    found = explain(profile, slowest(profile.index, scope, name))
    if _LEAST_BEATS <= found.instances <= _MOST_BEATS:
        with suppress(TraceError):
            periods = Periods(profile.index, scope, found.pattern or name, 1)
            usual = periods.summary()
            late = usual["max_ns"] - usual["p50_ns"]
            if usual["p90_ns"] <= usual["p50_ns"] * 1.2 and late >= max(3 * found.extra_ns, usual["p50_ns"] * 0.35):
                found.late = explain(profile, a_slow_period(periods, 0), exact=False)
    return found


def place_of(index: Index, span: int) -> Place:
    event = event_of(index, span)
    return Place(event.thread, event.start, event.end, span)


def slowest(index: Index, scope: Scope, name: str, id: int | None = None) -> Subject:
    """The span `id`, or else the slowest of this name or pattern in scope. A lone one is set against its pattern."""
    named = scope.narrowed(f"name={quote(name)}")
    figures, pattern = next(iter(of_spans_named(index, scope, name)), {}), ""
    if figures and id is None:
        id = lasting(index, named, figures["max_ns"])
    if figures.get("count", 0) < 2 and (wanted := pattern_instead(name, occurs=id is not None)):
        alike = scope.narrowed(f"pattern={quote(wanted)}")
        row = next((row for part in of_spans(grouping_by(index, "pattern"), alike) for row in part.rows()), {})
        if row.get("count", 0) > figures.get("count", 0):
            figures, named, pattern = row, alike, wanted
    if not figures and id is None:
        raise no_such_name(index, scope, name, "span")
    id = lasting(index, named, figures["max_ns"]) if id is None else id
    typical = place_of(index, lasting(index, named, figures["p50_ns"])) if figures.get("count", 0) > 1 else None
    name = event_of(index, id).name if pattern else name
    return Subject(name, place_of(index, id), typical, figures.get("count", 1), pattern)


def an_event(index: Index, scope: Scope, id: int) -> Subject:
    """A span, a thread's state, or its turn on a CPU."""
    event, kind = event_of(index, id), index.events(id)["kind"][0]
    if kind == Kind.SPAN:
        return slowest(index, scope, event.name, id)
    if kind != Kind.ACTIVITY or index.catalog.threads[event.thread].tid is None:
        raise TraceError("only a span, a period, a thread's state or a range can be explained")
    is_state = index.track_roles[index.events(id)["track"][0]] == Role.STATE
    return Subject(event.name if is_state else "running", Place(event.thread, event.start, event.end), noun="stretch")


def a_period(name: str, thread: int, times: tuple[int, int], usual: tuple[int, int] | None, count: int) -> Subject:
    return Subject(name, Place(thread, *times), usual and Place(thread, *usual), count, noun="period")


def a_slow_period(periods: Periods, place: int) -> Subject:
    """One of those that are kept, against the neighbour that is nearest to the median."""
    start, length, usual = int(periods.starts[place]), int(periods.lengths[place]), periods.summary()
    starts = periods.starts_near(place, 32 * usual["p50_ns"])
    nearest = int(np.abs(np.diff(starts) - usual["p50_ns"]).argmin())
    typical = (int(starts[nearest]), int(starts[nearest + 1])) if usual["count"] > 1 else None
    thread = event_of(periods.index, periods.opener(place)).thread
    return a_period(periods.name, thread, (start, start + length), typical, usual["count"])


def a_range(index: Index, scope: Scope, start: int, end: int, thread: int | None = None) -> Subject:
    """By default of the one thread that the scope leaves; else of the busiest main thread, or the busiest of all."""
    if start >= end:
        raise TraceError("that range is empty")
    if thread is None:
        tracks, threads, busy = possible_tracks(index, scope), threads_of(index), busy_in_all(index)
        wanted = range(len(busy)) if tracks is None else set(index.track_threads[list(tracks)].tolist())
        catalog = index.catalog.threads
        alive = [t for t in wanted if threads.born[t] < end and threads.died[t] > start and not catalog[t].is_idle]
        if not alive:
            raise TraceError("no thread in scope has events in that range")
        alive = [t for t in alive if busy[t] and catalog[t].tid is not None] or alive
        thread = max(alive, key=lambda t: (catalog[t].tid is not None, catalog[t].tid == catalog[t].pid, busy[t], -t))
    return Subject("", Place(thread, start, end), noun="stretch")


def busy_in_all(index: Index) -> Array:
    """Each thread's busy time; for a cut, in the trace that it was cut from. Other programs' threads have none."""
    busy: Array = busy_of(index).total * ~strangers(index)
    for thread, life in surroundings(index).lives.items():
        busy[thread] = life.busy_ns
    return busy


def lasting(index: Index, scope: Scope, duration_ns: int) -> int:
    """A span in scope of just this duration. The directory of pages says which blocks can have one."""
    blocks = unique(index.pages["event"][index.pages["peak"] >= duration_ns] >> 32).tolist()
    for block in sorted(set(blocks) & set(index.find_blocks([Kind.SPAN]))):
        events = BlockEvents(index, block)
        if len(found := restrict(events.where(events["duration"] == duration_ns), scope)):
            return int(found["id"][found["start"].argmin()])
    raise AssertionError("statistics name a duration that no span has")
