"""Who ended a wait. The surest link that the trace has is taken:

1. the scheduler's wake-up;
2. the system calls: a reaped child, a signal's sender, a futex's address, the other end of a pipe or a socket;
3. a flow;
4. a call of the right kind, or the end of a span or of a thread's work, just as the wait ended. These are *inferred*,
   and are given only if one thread alone fits.
"""

from ....index.reading.store import Index
from .. import system_calls as calls
from ..system_calls import call_of
from ..threads import threads_of
from .link import TIMER, TRACER, Link, Wait, told_link
from .scheduler import by_states_alone, last_to_wake_by_exit, woken_by
from .spans import by_flow, by_library_call, by_lock_events, by_span_end
from .system import by_next_poll, by_restart, by_signal, by_system_call, last_to_exit


def link_of(index: Index, wait: Wait) -> Link | None:
    if told := told_link(index, wait.thread, wait.start, wait.end):
        return told
    call = call_of(index, wait.call) if wait.call else None
    if call and call.sleeps:
        return Link(None, wait.end, TIMER)
    if call and call.timed_out:
        return by_next_poll(index, call) or Link(None, wait.end, "a timeout")
    by_calls = bool(call and threads_of(index).are_calls(index.events(call.event.id))[0])
    if call and call.name in calls.CHILD_WAITS and (link := last_to_exit(index, call)):
        return link
    if wait.state and (link := woken_by(index, wait.state)) and not (by_calls and link.how == TRACER):
        return link if by_calls else last_to_wake_by_exit(index, wait.state, link)
    if call and by_calls:
        return by_restart(index, call) or by_signal(index, call) or by_system_call(index, call) or by_flow(index, wait)
    return (
        by_flow(index, wait)
        or (call and (by_library_call(index, call) or by_lock_events(index, call.event)))
        or by_span_end(index, wait)
        or (wait.state and by_states_alone(index, wait.state))
    )
