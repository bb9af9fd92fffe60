"""Links from a program's own events: a flow, or else a release or an end just as the wait ended."""

import re
from itertools import pairwise

import numpy as np

from ....core.model import FlowStep, Kind
from ....index.reading.store import Index
from ...timeline.busy import Basis, busy_of
from ...timeline.flows import flow_points, other_end
from ...timeline.navigation import events_at
from ...timeline.waits import are_waits, sounds_idle
from .. import system_calls as calls
from ..system_calls import Call
from ..threads import Event, event_of, listed, threads_of
from .link import (
    INFERRED_NS,
    RECENT_CALLS,
    Link,
    Wait,
    in_one_process,
    just_ended,
    only_thread,
    recent_calls,
    told_link,
)

_RELEASES = re.compile(
    r"(?i).*(?:unlock|signal|broadcast|post|release|notify\w*|put\w*|wake(?:one|all)|lock\.__exit__)"
)
"""Library calls that let another thread go on."""
_LOCK = re.compile(r"(?i)(?<![bc])lock|mutex")
_JOIN = re.compile(r"(?i).*join(?:_np)?\b.*")


def by_flow(index: Index, wait: Wait) -> Link | None:
    """One that enters the span that waited, or the next, and left its source late in the wait."""
    threads, middle = threads_of(index), (wait.start + wait.end) // 2
    rows = threads.rows(wait.thread)
    if not len(rows.flows):
        return None
    following = listed(threads.after(rows.spans, wait.end, 1))
    soon = [span.id for span in following if span.start - wait.end <= _slack(wait)]
    points = [point for id in soon[:2] for point in flow_points(index, id, forward=False)[:2]]
    within = threads.before(rows.flows, wait.end + 1, 2, middle)
    for point in [*within["id"][within["step"] & FlowStep.IN > 0].tolist(), *points]:
        if (source := other_end(index, point, forward=False)) is not None:
            sent = event_of(index, source)
            if middle <= sent.start <= wait.end and sent.thread != wait.thread and sent.name != "wakeup":
                return Link(sent.thread, sent.start, "a flow")
    return None


def ends_with_a_reply(index: Index, id: int) -> bool:
    """Whether a flow enters a span in its last tenth."""
    span, threads = event_of(index, id), threads_of(index)
    if told := told_link(index, span.thread, span.start, span.end):
        return told.how == "a flow"
    points = threads.before(threads.rows(span.thread).flows, span.end + 1, 4, span.end - (span.end - span.start) // 10)
    return bool((points["step"] & (FlowStep.IN | FlowStep.NEXT) == FlowStep.IN).any())


def by_library_call(index: Index, call: Call) -> Link | None:
    wait = call.event
    if not (are_waits(index.events(wait.id))[0] or call.waits_for_lock or sounds_idle(wait.name)):
        return None
    if _JOIN.fullmatch(call.name) or call.name in calls.CHILD_WAITS:
        return only_thread(just_ended(index, wait), "its end", "record the scheduler")
    recent = recent_calls(index, wait, min(2 * INFERRED_NS, (wait.end - wait.start) // 4))
    releases = (event for event in recent if _RELEASES.fullmatch(event.name) and in_one_process(index, wait, event))
    return only_thread(releases, "a release just then", "record the scheduler")


def by_lock_events(index: Index, span: Event) -> Link | None:
    """Two instants with most of a span between them ask for a lock and get it; another thread's releases it."""
    threads = threads_of(index)
    own = listed(threads.after(threads.rows(span.thread).instants, span.start, RECENT_CALLS))
    for asks, gets in pairwise(event for event in own if event.start <= span.end):
        waited = gets.start - asks.start
        if waited * 2 > span.end - span.start and _LOCK.search(asks.name) and not _RELEASES.fullmatch(asks.name):
            since = gets.start - min(2 * INFERRED_NS, waited // 4)
            rows = threads.live_rows(Kind.INSTANT, since, gets.start)
            recent = listed(threads.before(rows, gets.start + 1, RECENT_CALLS, since))
            releases = (each for each in recent if _RELEASES.fullmatch(each.name) and each.thread != span.thread)
            near = (each for each in releases if in_one_process(index, span, each))
            return only_thread(near, "a release just then", "record the scheduler")
    return None


def by_span_end(index: Index, wait: Wait) -> Link | None:
    """Another thread worked on one span through most of the wait, and finished just before it ended."""
    threads, duration = threads_of(index), wait.end - wait.start
    rows = threads.live_rows(Kind.SPAN, wait.start, wait.end)
    spans = events_at(index, rows[threads.of_row[rows] != wait.thread], wait.start + duration * 3 // 10)
    # A lock is released inside its span. But one that ends later may have waited too, unless it is known to have run.
    may_end_later = busy_of(index).basis[spans["thread"]] >= Basis.CPU
    spans = spans.where(
        (np.abs(spans["end"] - wait.end) <= _slack(wait)) & (may_end_later | (spans["end"] <= wait.end))
    )
    was_held = are_waits(spans) | ((spans["cpu"] >= 0) & (spans["cpu"] * 2 < spans["duration"]))
    spans = spans.where(~np.isin(spans["thread"], spans["thread"][was_held]))
    busy = busy_of(index).between(wait.start, wait.end, spans["thread"])
    # A task with many short waits in it is still a task.
    is_task = (spans["inner"] > 0) & (spans["duration"] <= 2 * duration) & (busy[spans["thread"]] * 10 >= duration)
    spans = spans.where(is_task | (busy[spans["thread"]] * 2 >= duration))
    ended = (span._replace(start=min(span.end, wait.end)) for span in listed(spans))
    return only_thread(ended, "a span that ended just then", "record flows or the scheduler")


def _slack(wait: Wait) -> int:
    return min((wait.end - wait.start) // 40, INFERRED_NS)
