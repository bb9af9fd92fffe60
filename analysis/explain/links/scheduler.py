"""Links from the scheduler: who woke a thread, and who had its CPU."""

import re
from collections import Counter

import numpy as np

from ....core.model import BY_THREAD, Kind, Role
from ....index.reading.store import Events, Index
from ...timeline.flows import flow_points, other_end
from ...timeline.navigation import events_at
from .. import system_calls as calls
from ..stretch import Stretch
from ..system_calls import kind_of, plain
from ..threads import Event, event_of, listed, threads_of
from .link import (
    INFERRED_NS,
    TRACER,
    Link,
    told_link,
)

_INTERRUPT = re.compile(
    r"irq_handler|softirq|ipi|x86_irq_vectors_\w+|local_timer|reschedule|call_function(?:_single)?|irq_work|x86_platform_ipi"
)
"""The names of the kernel's spans that are interrupts."""
_TRACERS = ("strace", "ltrace")
_REAPED_IN_A_ROW = 16
_RUNNABLE_WAITS = 8


def woken_by(index: Index, state: Event) -> Link | None:
    """An interrupt runs on whichever thread has the CPU, which then has nothing to do with the wake."""
    points = flow_points(index, state.id, forward=False)
    if not points or (source := other_end(index, points[0], forward=False)) is None:
        return None
    wake, track = event_of(index, source), index.events(source)["track"][0]
    waker, context = index.catalog.threads[wake.thread], wake.detail
    around = events_at(index, np.flatnonzero((index.rows.kind == Kind.SPAN) & (index.rows.track == track)), wake.start)
    spans = sorted(listed(around), key=lambda span: span.start - span.end)
    handlers = [span for span in spans if _INTERRUPT.fullmatch(span.name)]
    is_timer = any(span.name.endswith("hrtimer_expire") for span in spans)
    if waker.tid != 0 and (context == BY_THREAD or not (context or handlers or is_timer)):
        if waker.name in _TRACERS:  # all that happens to a traced thread passes through its tracer
            return Link(None, wake.start, TRACER)
        if threads_of(index).is_kernel(wake.thread):  # it finishes what a device began
            return Link(None, wake.start, waker.label)
        return Link(wake.thread, wake.start, "a wake-up")
    # A packet to this machine is delivered in a softirq, inside the call that sent it.
    is_sending = any(plain(span.name) in calls.WRITES and kind_of(span.detail) in ("socket", "") for span in spans)
    if context == "softirq" and is_sending and not is_timer:
        return Link(wake.thread, wake.start, "a packet", "record net:* events")
    # Times can tie, so where the event's own flags tell the kind of interrupt, a span of another kind is not the one.
    if handlers and context in ("", "softirq" if handlers[-1].name == "softirq" else "hardirq"):
        return Link(None, wake.start, f"an interrupt ({f'{handlers[-1].name} {handlers[-1].detail}'.rstrip()})")
    return Link(None, wake.start, f"an interrupt ({context})" if context in ("softirq", "NMI") else "an interrupt")


def last_to_wake_by_exit(index: Index, state: Event, link: Link) -> Link:
    """The same, where only the scheduler was recorded: the parent sleeps again at once, having started nothing."""
    threads, found = threads_of(index), link
    end = (index.header.cut_range or (0, index.header.end_ns))[1]  # where all threads seem to die

    def is_exit(each: Link | None) -> bool:
        died = end if not each or each.thread is None else int(threads.died[each.thread])
        return each is not None and died < min(each.time + INFERRED_NS, end)

    for _ in range(_REAPED_IN_A_ROW if is_exit(link) else 0):
        states = listed(threads.after(threads.rows(state.thread).states, state.end, 4))
        again = next((each for each in states if each.name == "sleeping"), None)
        if (
            not again
            or sum(each.end - each.start for each in states if each.name == "running" and each.end <= again.start)
            > INFERRED_NS // 5
        ):
            break
        later = woken_by(index, again)
        if not later or not is_exit(later) or threads.life(later.thread or 0)[0] >= state.end:
            break
        state, found = again, later
    return found._replace(time=link.time)


def rival_of(stretch: Stretch) -> Link | None:
    """Who had the CPU while a thread was runnable, if one thread had it for half of that time.

    Each of its longest waits is laid to the CPU on which it ran next.
    """
    index, threads, had = stretch.index, stretch.threads, Counter[tuple[int, int]]()
    waits = [each for states, _ in stretch.events(stretch.rows.states) for each in _longest_runnable(states)]
    waits = sorted(waits, key=lambda state: state.start - state.end)[:_RUNNABLE_WAITS]
    if len(waits) and (told := told_link(index, waits[0].thread, waits[0].start, waits[0].end, is_runnable=True)):
        return told
    for state in waits:
        turns = events_at(index, threads.live_rows(Kind.ACTIVITY, state.end, state.end, Role.DEVICE), state.end)
        waiting = Stretch(index, state.thread, state.start, state.end)
        for others, weight in waiting.events(turns["row"][np.isin(turns["thread"], threads.programs(state.thread))]):
            times = np.bincount(others["thread"], waiting.inside(others) * weight)
            had.update({(int(thread), int(others["track"][0])): times[thread] for thread in np.flatnonzero(times)})
    for (thread, track), time in had.most_common(1):
        if time * 2 >= sum(state.end - state.start for state in waits):
            end, cpu = max(state.end for state in waits), index.catalog.tracks[track].name
            if _is_seen_to_leave(Stretch(index, thread, waits[0].start, waits[0].end)):
                return Link(thread, end, cpu)
            return Link(thread, end, f"its taking {cpu}", "record the whole system")
    return None


def _is_seen_to_leave(rival: Stretch) -> bool:
    """Else the switch that took it off its CPU was lost or filtered out, and others may have run in its turn."""
    for states, _ in rival.events(rival.rows.states):
        is_running = ~np.isin(states["name"], rival.threads.asleep + rival.threads.runnable)
        is_unsure = is_running & (states["key"] == 0) & (states["end"] < rival.index.header.end_ns)
        if rival.inside(states)[is_unsure].sum() * 2 > rival.duration:
            return False
    return True


def _longest_runnable(states: Events) -> list[Event]:
    states = states.where(np.isin(states["name"], threads_of(states.index).runnable))
    return listed(states.index.events(states["id"][np.argsort(-states["duration"])[:_RUNNABLE_WAITS]]))
