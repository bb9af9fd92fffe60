"""Who ended a wait. The surest link that the trace has is taken:

1. the scheduler's wake-up;
2. the system calls: a reaped child, a signal's sender, a futex's address, the other end of a pipe or a socket;
3. a flow;
4. a call of the right kind, or the end of a span, just as the wait ended. These are *inferred*, and are given only
   if one thread alone fits.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.model import BY_THREAD, FlowStep, Kind, Role
from ...index.reading.store import Events, Index
from ..timeline.busy import Basis, busy_of
from ..timeline.flows import flow_points, other_end
from ..timeline.navigation import events_at
from ..timeline.waits import are_waits, sounds_idle
from . import system_calls as calls
from .processes import birth_of
from .stretch import Stretch
from .system_calls import Call, are_ends, call_of, calls_of, kind_of, plain
from .threads import Event, event_of, listed, threads_of

_INTERRUPT = re.compile(
    r"irq_handler|softirq|ipi|x86_irq_vectors_\w+|local_timer|reschedule|call_function(?:_single)?|irq_work|x86_platform_ipi"
)
"""The names of the kernel's spans that are interrupts."""
_RELEASES = re.compile(
    r"(?i).*(?:unlock|signal|broadcast|post|release|notify\w*|put\w*|wake(?:one|all)|lock\.__exit__)"
)
"""Library calls that let another thread go on."""
_JOIN = re.compile(r"(?i).*join(?:_np)?\b.*")

TIMER = "a timer"

_SURE_NS = 100_000_000
"""How long after its release a thread may take to be seen going on, on a loaded machine."""
_INFERRED_NS = 5_000_000
_RECENT_CALLS = 48
_CANDIDATES = 64
_REAPED_IN_A_ROW = 16
_RUNNABLE_WAITS = 8


class Wait(NamedTuple):
    thread: int
    start: int
    end: int
    call: Event | None = None
    """The system call, or else the span, that it was in."""
    state: Event | None = None


class Link(NamedTuple):
    thread: int | None
    """None if it was no thread: an interrupt, or a timeout."""
    time: int
    how: str
    advice: str = ""
    """For an inferred link, what to record to be sure."""


def link_of(index: Index, wait: Wait) -> Link | None:
    call = call_of(index, wait.call) if wait.call else None
    if call and (call.timed_out or call.name in calls.SLEEPS or kind_of(call.file) == "timerfd"):
        return Link(None, wait.end, "a timeout" if call.timed_out else TIMER)
    by_calls = bool(call and threads_of(index).are_calls(index.events(call.event.id))[0])
    if call and call.name in calls.CHILD_WAITS and (link := _last_to_exit(index, call)):
        return link
    if wait.state and (link := woken_by(index, wait.state)):
        return link if by_calls else _last_to_wake_by_exit(index, wait.state, link)
    if call and by_calls:
        return _by_signal(index, call) or _by_system_call(index, call) or _by_flow(index, wait)
    return _by_flow(index, wait) or (call and _by_library_call(index, call)) or _by_span_end(index, wait)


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


def rival_of(stretch: Stretch) -> Link | None:
    """Who had the CPU while a thread was runnable, if one thread had it for half of that time.

    Each of its longest waits is laid to the CPU on which it ran next.
    """
    index, threads, had = stretch.index, stretch.threads, Counter[tuple[int, int]]()
    waits = [each for states, _ in stretch.events(stretch.rows.states) for each in _longest_runnable(states)]
    waits = sorted(waits, key=lambda state: state.start - state.end)[:_RUNNABLE_WAITS]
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


def awaited_file(index: Index, call: Call) -> str:
    """Its own; for a poll, the one that ended it."""
    if call.name not in calls.POLLS:
        return call.file
    if ready := call.ready_files:
        return ready[0]
    following = threads_of(index).calls_after(call.event.thread, call.event.end, 4)
    for event in following if not call.timed_out else ():
        if plain(event.name) in calls.READS | calls.ACCEPTS:
            return event.detail
        if plain(event.name) in calls.POLLS:
            break
    return "" if ", " in call.file or kind_of(call.file) == "eventpoll" else call.file


def _exit_of(index: Index, tid: int | None, time: int, how: str) -> Link | None:
    threads = threads_of(index)
    thread = None if tid is None else threads.with_tid(tid, time)
    return None if thread is None else Link(thread, min(int(threads.died[thread]), time), how)


def _last_to_exit(index: Index, call: Call) -> Link | None:
    """A shell that waits for one child reaps any other that exits first, and then waits on."""
    reaping = [last := call.event]
    for event in threads_of(index).calls_after(last.thread, last.end, _RECENT_CALLS):
        if event.name not in calls.CHILD_WAITS | calls.SIGNAL_WAITS and "sig" not in event.name:
            break
        if event.start - last.end > _INFERRED_NS:
            break
        reaping += [last := event] * (event.name in calls.CHILD_WAITS)
    exits = (_exit_of(index, each.child, each.event.end, "its exit") for each in calls_of(index, reaping))
    found = max(filter(None, exits), key=lambda link: link.time, default=None)
    return found and found._replace(time=min(found.time, call.event.end))


def _last_to_wake_by_exit(index: Index, state: Event, link: Link) -> Link:
    """The same, where only the scheduler was recorded: the parent sleeps again at once, having started nothing."""
    threads, found = threads_of(index), link

    def is_exit(each: Link | None) -> bool:
        return each is not None and each.thread is not None and threads.died[each.thread] - each.time < _INFERRED_NS

    for _ in range(_REAPED_IN_A_ROW if is_exit(link) else 0):
        states = listed(threads.after(threads.rows(state.thread).states, state.end, 4))
        again = next((each for each in states if each.name == "sleeping"), None)
        if (
            not again
            or sum(each.end - each.start for each in states if each.name == "running" and each.end <= again.start)
            > _INFERRED_NS // 5
        ):
            break
        later = woken_by(index, again)
        if not later or not is_exit(later) or threads.life(later.thread or 0)[0] >= state.end:
            break
        state, found = again, later
    return found._replace(time=link.time)


def _by_signal(index: Index, call: Call) -> Link | None:
    threads, wait = threads_of(index), call.event
    if call.name == "rt_sigtimedwait":
        return _exit_of(index, call.child if "si_pid" in call.text else None, wait.end, "a signal")
    if call.error == "EINTR" or call.error.startswith("ERESTART"):
        for signal in calls_of(index, listed(threads.after(threads.rows(wait.thread).instants, wait.end, 1))[:1]):
            if signal.event.name.startswith("SIG") and signal.event.start - wait.end < _SURE_NS:
                return _exit_of(index, signal.child, wait.end, signal.event.name) or Link(None, wait.end, "a signal")
    return None


def _by_system_call(index: Index, call: Call) -> Link | None:
    wait = call.event
    if call.name == "vfork" or (call.name in calls.FORKS and "CLONE_VFORK" in call.text):
        return _exit_of(index, call.child, wait.end, "its exec")
    if call.name == "futex":
        address, value = call.futex
        wakes = calls_of(index, _recent(index, wait, _SURE_NS, {"futex"}))
        wakes = [each for each in wakes if each.wakes_futex and each.futex[0] == address and address is not None]
        if wake := next(
            (each for each in wakes if _is_near(index, wait, each.event) or "PRIVATE" not in each.text), None
        ):
            return Link(wake.event.thread, wake.event.start, "the futex")
        joined = _exit_of(index, value, wait.end, "its exit")  # a thread's tid is in the futex that joins it
        if not joined or joined.thread in (None, wait.thread) or wait.end - joined.time > _SURE_NS:
            return None
        return joined if _is_near(index, wait, wait._replace(thread=joined.thread or 0)) else None
    if call.name in ("semop", "semtimedop"):
        posts = calls_of(index, _recent(index, wait, _INFERRED_NS, {"semop", "semtimedop"}))
        same = (each.event for each in posts if each.argument(0, "semid") == call.argument(0, "semid"))
        return _only(same, "the semaphore", "record the scheduler")
    return _by_file(index, call)


def _by_file(index: Index, call: Call) -> Link | None:
    wait, file = call.event, awaited_file(index, call)
    if call.name in calls.FILE_LOCKS:
        names = calls.FILE_LOCKS | {"close"}
    elif call.name in calls.WRITES:
        names = calls.READS if kind_of(file) != "file" else frozenset()
    elif call.name in calls.OPENS:
        names = calls.OPENS  # a FIFO opens once it has both ends
    elif call.name in calls.READS | calls.POLLS | calls.ACCEPTS:
        names = calls.WRITES | ({"connect"} if call.name not in calls.READS else {"close", "shutdown"})
    else:
        return None
    recent = [(event, are_ends(file, event.detail)) for event in _recent(index, wait, _SURE_NS, names)]
    if sure := next((event for event, is_end in recent if is_end), None):
        return Link(sure.thread, sure.start, f"the {kind_of(file)}")

    following = threads_of(index).calls_after(wait.thread, wait.end, 3) if call.name in calls.POLLS else []
    read = next((call_of(index, event) for event in following if plain(event.name) in calls.READS), call)
    if call.name in calls.FILE_LOCKS or (read.name in calls.READS and read.result == 0) or "POLLHUP" in call.outcome:
        ended = _just_ended(index, wait)  # an exit closes its files
        return _only(ended, "its exit", "record the scheduler")
    since = wait.end - min(_INFERRED_NS, (wait.end - wait.start) // 4)
    likely = calls_of(index, [event for event, is_end in recent if is_end is None and event.name != "close"])
    if kind_of(file) == "eventfd":
        likely = [each for each in likely if _is_near(index, wait, each.event)]
    if read.name in calls.READS and (got := read.data) and kind_of(file) != "eventfd":
        same = (each.event for each in likely if (sent := each.data) and got[: len(sent)] == sent[: len(got)])
        return _only(same, "the same bytes", "strace -yy names both ends")
    just_then = (each.event for each in likely if each.event.start >= since and (kind_of(file) or kind_of(each.file)))
    return _only(just_then, f"a write to a {kind_of(file) or 'file'} just then", "record the scheduler")


def _by_flow(index: Index, wait: Wait) -> Link | None:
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


def _by_library_call(index: Index, call: Call) -> Link | None:
    wait = call.event
    if not (are_waits(index.events(wait.id))[0] or call.waits_for_lock or sounds_idle(wait.name)):
        return None
    if _JOIN.fullmatch(call.name) or call.name in calls.CHILD_WAITS:
        return _only(_just_ended(index, wait), "its end", "record the scheduler")
    recent = _recent(index, wait, min(2 * _INFERRED_NS, (wait.end - wait.start) // 4))
    releases = (event for event in recent if _RELEASES.fullmatch(event.name) and _is_near(index, wait, event))
    return _only(releases, "a release just then", "record the scheduler")


def _by_span_end(index: Index, wait: Wait) -> Link | None:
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
    busy = busy_of(index).between(wait.start, wait.end) if len(spans) else np.zeros(0)
    ended = (
        span._replace(start=min(span.end, wait.end)) for span in listed(spans) if busy[span.thread] * 2 >= duration
    )
    return _only(ended, "a span that ended just then", "record flows or the scheduler")


def _slack(wait: Wait) -> int:
    return min((wait.end - wait.start) // 40, _INFERRED_NS)


def _recent(index: Index, wait: Event, within: int, names: Iterable[str] | None = None) -> list[Event]:
    """What other threads began in the last moments of a wait, the latest first."""
    threads, since = threads_of(index), max(wait.end - within, wait.start)
    rows = threads.live_rows(Kind.SPAN, since, wait.end)
    spans: Events = threads.before(rows[threads.of_row[rows] != wait.thread], wait.end + 1, _RECENT_CALLS, since)
    if names is not None:
        ids, wanted = np.unique(spans["name"]), set(names)
        spans = spans.where(np.isin(spans["name"], ids[[plain(name) in wanted for name in index.strings(ids)]]))
    return listed(index.events(spans["id"][: _CANDIDATES if names else None]))


def _just_ended(index: Index, wait: Event) -> list[Event]:
    """The last moments of other threads."""
    threads, since = threads_of(index), wait.end - min(2 * _INFERRED_NS, (wait.end - wait.start) // 4)
    near = np.flatnonzero((threads.died >= since) & (threads.died <= wait.end + _INFERRED_NS // 5)).tolist()
    ended = [t for t in near if t != wait.thread and threads.life(t)[1] == threads.died[t] < index.header.end_ns]
    return [Event(-1, t, time := min(int(threads.died[t]), wait.end), time, "", "") for t in ended]


def _is_near(index: Index, one: Event, other: Event) -> bool:
    """Whether they may be in one process. A thread that ran before its recorder came stands as a process of its own."""
    first, second = (index.catalog.threads[event.thread] for event in (one, other))
    if first.pid == second.pid or (first.pid, second.pid) != (first.tid, second.tid):
        return first.pid == second.pid
    return not any(birth_of(index, event.thread) for event in (one, other))


def _only(events: Iterable[Event], how: str, advice: str) -> Link | None:
    found = list(events)
    return Link(found[0].thread, found[0].start, how, advice) if len({each.thread for each in found}) == 1 else None
