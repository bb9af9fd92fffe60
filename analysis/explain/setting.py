"""What lies around a span, for when its own name and its parts tell little. Neither is blamed."""

import numpy as np

from ...core.model import Kind
from ...index.reading.name_statistics import stored_for
from ...index.reading.search import page_events, pages_between
from ..timeline.busy import Basis, busy_of
from ..timeline.navigation import events_at
from .hops import Hop
from .links.link import Wait, in_one_process
from .links.spans import by_span_end
from .stretch import Stretch
from .threads import Event, event_of, listed

_ANCESTORS_TRIED = 8
_TIMES_AS_LONG = 4


def job_of(span: Stretch) -> Event | None:
    """The innermost span around it with a name of its own, such as a build's target, unless that is far longer."""
    index = span.index
    around = events_at(index, span.rows.spans, (span.start + span.end) // 2)
    holds = (around["start"] <= span.start) & (around["end"] >= span.end) & (around["id"] != span.id)
    is_lifetime = np.isin(around["id"], busy_of(index).wrapper)
    around = around.where(holds & ~is_lifetime & (around["duration"] <= span.duration * _TIMES_AS_LONG))
    for row in np.argsort(around["duration"], kind="stable")[:_ANCESTORS_TRIED].tolist():
        if (figures := stored_for(index, int(around["name"][row]))) and figures["count"][0] == 1:
            return listed(around)[int(row)]
    return None


def forerunner_of(hop: Hop) -> Stretch | None:
    """The time of another thread of its process that finished a task just before a span did. Locks leave no more.

    None if anything shows whether the span's own thread ran.
    """
    index, id = hop.stretch.index, hop.part.this.evidence
    is_a_thread = isinstance(index.catalog.threads[hop.thread].tid, int)  # and not a group of marks
    if id is None or not is_a_thread or busy_of(index).basis[hop.thread] != Basis.SPANS:
        return None
    span = event_of(index, id)
    if index.events(id)["self"][0] * 2 < hop.part.extra or index.events(id)["inner"][0] * 2 > span.end - span.start:
        return None
    for end in (span.end, span.end - int(hop.part.typical.amount)):  # after a wait, it has its usual work to do
        link = by_span_end(index, Wait(span.thread, span.start, end, span))
        if link and link.thread is not None and in_one_process(index, span, span._replace(thread=link.thread)):
            other = Stretch(index, link.thread, span.start, link.time)
            begun = events_at(index, other.span_rows, span.start)  # a holder has the lock first
            return other if (np.abs(begun["end"] - link.time) <= other.duration // 20).any() else None
    return None


def crew_of(span: Stretch) -> tuple[int, Event] | None:
    """How many threads of its process worked only during it, and their longest span.

    None unless they are several, did enough to fill half of it, and nothing shows that its own thread ran.
    """
    index, threads, busy = span.index, span.threads, busy_of(span.index)
    catalog, lived_in_it = index.catalog.threads, (threads.born >= span.start) & (threads.died <= span.end)
    working = np.flatnonzero(lived_in_it & (busy.total > 0)).tolist()
    crew = [each for each in working if each != span.thread and catalog[each].pid == catalog[span.thread].pid]
    if busy.basis[span.thread] != Basis.SPANS or len(crew) < 2 or busy.total[crew].sum() * 2 < span.duration:
        return None
    rows = threads.live_rows(Kind.SPAN, span.start, span.end)
    pages, _ = pages_between(index, rows[np.isin(threads.of_row[rows], crew)], span.start, span.end)
    if not len(pages):
        return None
    spans = index.events(page_events(index, pages[[index.pages["peak"][pages].argmax()]]))
    return len(crew), max(listed(spans), key=lambda each: each.end - each.start)
