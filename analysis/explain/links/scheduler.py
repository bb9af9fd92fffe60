"""Links from the scheduler: who woke a thread, and who had its CPU."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from ....core.model import BY_THREAD, Kind, Role
from ....index.reading.store import Events, Index, kept_on_index
from ...timeline.busy import busy_of
from ...timeline.cells import Window
from ...timeline.flows import flow_points, other_end
from ...timeline.navigation import events_at
from .. import system_calls as calls
from ..stretch import Stretch
from ..system_calls import kind_of, plain
from ..threads import Event, event_of, listed, threads_of
from .link import INFERRED_NS, TRACER, Link, just_ended, only_thread, told_link

_INTERRUPT = re.compile(
    r"irq_handler|softirq|ipi|x86_irq_vectors_\w+|local_timer|reschedule|call_function(?:_single)?|irq_work|x86_platform_ipi"
)
"""The names of the kernel's spans that are interrupts."""
_TRACERS = ("strace", "ltrace")
_REAPED_IN_A_ROW = 16
_RUNNABLE_WAITS = 8
_CELLS, _ACTIVE = 12, 0.03
"""A sleep is divided into so many parts. A thread is active in one if it runs for this share of it."""


class Rival(NamedTuple):
    """The threads of one name that had a CPU."""

    thread: int
    """The one that had it longest."""
    cpu: str
    share: float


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


def by_states_alone(index: Index, state: Event) -> Link | None:
    """Where switches were recorded and wake-ups were not: an exit just then, or work that lasted as the sleep did."""
    if has_wake_ups(index):
        return None
    threads, duration = threads_of(index), state.end - state.start
    last = max(just_ended(index, state), key=lambda each: threads.died[each.thread], default=None)
    by_exit = last and Link(last.thread, last.end, "its exit", "record sched_waking")
    was_started_for_it = last and abs(threads.life(last.thread)[0] - state.start) * 4 <= duration
    return by_exit if was_started_for_it else _ran_only_meanwhile(index, state) or by_exit


def _ran_only_meanwhile(index: Index, state: Event) -> Link | None:
    busy, duration = busy_of(index), state.end - state.start
    low, high = index.header.cut_range or (index.header.start_ns, index.header.end_ns)
    if min(state.start - low, high - state.end) * 2 < duration:  # too little is known of the time around it
        return None
    window = Window(state.start - duration, duration // _CELLS + 1, 3 * _CELLS)
    working = np.flatnonzero(busy.between(state.start, state.end) >= duration * _ACTIVE)
    lines = np.full(len(busy.total), -1)
    lines[working] = np.arange(len(working))
    is_active = busy.load(lines, window, len(working), exact=True) >= window.step_ns * _ACTIVE
    before, during, after = is_active.reshape(-1, 3, _CELLS).transpose(1, 0, 2)
    is_brief = np.maximum(before.sum(1), after.sum(1)) * 3 <= during.sum(1)
    fits = working[is_brief & (during.mean(1) >= 0.7) & during[:, -2:].any(1)]
    ends = (state._replace(thread=thread, start=state.end) for thread in fits.tolist())
    return only_thread(ends, "its running only meanwhile", "record sched_waking")


@kept_on_index(1)
def has_wake_ups(index: Index) -> bool:
    return bool(((index.rows.kind == Kind.FLOW) & (index.track_roles[index.rows.track] == Role.STATE)).any())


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
    """Who had the CPU while a thread was runnable, if threads of one name had it for half of that time."""
    index, waits = stretch.index, _runnable_waits(stretch)
    if waits and (told := told_link(index, waits[0].thread, waits[0].start, waits[0].end, is_runnable=True)):
        return told
    if not (rivals := _rivals_in(stretch, waits)) or rivals[0].share < 0.5:
        return None
    thread, end, cpu = rivals[0].thread, max(state.end for state in waits), rivals[0].cpu
    if _is_seen_to_leave(Stretch(index, thread, waits[0].start, waits[0].end)):
        return Link(thread, end, cpu)
    return Link(thread, end, f"its taking {cpu}", "record the whole system")


def rivals_of(stretch: Stretch) -> list[Rival]:
    return _rivals_in(stretch, _runnable_waits(stretch))


def _rivals_in(stretch: Stretch, waits: list[Event]) -> list[Rival]:
    """The greatest first. Each wait is laid to the CPU on which the thread ran next."""
    index, threads, had = stretch.index, stretch.threads, Counter[tuple[int, int]]()
    for state in waits:
        turns = events_at(index, threads.live_rows(Kind.ACTIVITY, state.end, state.end, Role.DEVICE), state.end)
        waiting = Stretch(index, state.thread, state.start, state.end)
        for others, weight in waiting.events(turns["row"][np.isin(turns["thread"], threads.programs(state.thread))]):
            times = np.bincount(others["thread"], waiting.inside(others) * weight)
            had.update({(int(thread), int(others["track"][0])): times[thread] for thread in np.flatnonzero(times)})
    total, found = max(sum(state.end - state.start for state in waits), 1), dict[object, Rival]()
    for (thread, track), time in had.most_common():
        name = index.catalog.threads[thread].name or thread
        rival = found.get(name, Rival(thread, index.catalog.tracks[track].name, 0))
        found[name] = rival._replace(share=rival.share + time / total)
    return sorted(found.values(), key=lambda rival: -rival.share)


def _runnable_waits(stretch: Stretch) -> list[Event]:
    waits = [each for states, _ in stretch.events(stretch.rows.states) for each in _longest_runnable(states)]
    return sorted(waits, key=lambda state: state.start - state.end)[:_RUNNABLE_WAITS]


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
