"""Links from system calls: children, signals, futexes, and the two ends of a pipe or a socket."""

from ....index.reading.store import Index
from .. import system_calls as calls
from ..processes import birth_of
from ..system_calls import Call, are_ends, call_of, calls_of, kind_of, plain
from ..threads import listed, threads_of
from .link import INFERRED_NS, RECENT_CALLS, SURE_NS, Link, in_one_process, just_ended, only_thread, recent_calls


def last_to_exit(index: Index, call: Call) -> Link | None:
    """A shell that waits for one child reaps any other that exits first, and then waits on."""
    reaping = [last := call.event]
    for event in threads_of(index).calls_after(last.thread, last.end, RECENT_CALLS):
        if event.name not in calls.CHILD_WAITS | calls.SIGNAL_WAITS and "sig" not in event.name:
            break
        if event.start - last.end > INFERRED_NS:
            break
        reaping += [last := event] * (event.name in calls.CHILD_WAITS)
    exits = (_exit_of(index, each.child, each.event.end, "its exit") for each in calls_of(index, reaping))
    found = max(filter(None, exits), key=lambda link: link.time, default=None)
    return found and found._replace(time=min(found.time, call.event.end))


def by_restart(index: Index, call: Call) -> Link | None:
    """A signal that only interrupts a wait has not ended it: the same call is made again."""
    last, threads = call, threads_of(index)
    for event in threads.calls_after(call.event.thread, call.event.end, RECENT_CALLS) if call.was_interrupted else ():
        if (event.name, event.detail) == (call.event.name, call.event.detail):
            if not (last := call_of(index, event)).was_interrupted:
                break
        elif "sig" not in event.name:
            break
    if last.was_interrupted or last is call or last.timed_out or last.futex[0] != call.futex[0]:
        return None
    return by_system_call(index, last.since(call.event.start))


def by_next_poll(index: Index, call: Call) -> Link | None:
    """Nor has a timeout, if the same poll is made again at once."""
    last = call
    for event in threads_of(index).calls_after(call.event.thread, call.event.end, RECENT_CALLS):
        if not last.polls_again_in(event):
            break
        if not (last := call_of(index, event)).timed_out:
            return by_system_call(index, last.since(call.event.start))
    return None


def by_signal(index: Index, call: Call) -> Link | None:
    threads, wait = threads_of(index), call.event
    if call.name == "rt_sigtimedwait":
        return _exit_of(index, call.child if "si_pid" in call.text else None, wait.end, "a signal")
    if call.was_interrupted:
        for signal in calls_of(index, listed(threads.after(threads.rows(wait.thread).instants, wait.end, 1))[:1]):
            if signal.event.name.startswith("SIG") and signal.event.start - wait.end < SURE_NS:
                return _exit_of(index, signal.child, wait.end, signal.event.name) or Link(None, wait.end, "a signal")
    return None


def by_system_call(index: Index, call: Call) -> Link | None:
    wait = call.event
    if call.name == "vfork" or (call.name in calls.FORKS and "CLONE_VFORK" in call.text):
        return _exit_of(index, call.child, wait.end, "its exec")
    if call.name == "futex":
        address, value = call.futex
        wakes = calls_of(index, recent_calls(index, wait, SURE_NS, {"futex"}))
        wakes = [each for each in wakes if each.wakes_futex and each.futex[0] == address and address is not None]
        if wake := next(
            (each for each in wakes if in_one_process(index, wait, each.event) or "PRIVATE" not in each.text), None
        ):
            return Link(wake.event.thread, wake.event.start, "the futex")
        joined = _exit_of(index, value, wait.end, "its exit")  # a thread's tid is in the futex that joins it
        if not joined or joined.thread in (None, wait.thread) or wait.end - joined.time > SURE_NS:
            return None
        return joined if in_one_process(index, wait, wait._replace(thread=joined.thread or 0)) else None
    if call.name in ("semop", "semtimedop"):
        posts = calls_of(index, recent_calls(index, wait, INFERRED_NS, {"semop", "semtimedop"}))
        same = (each.event for each in posts if each.argument(0, "semid") == call.argument(0, "semid"))
        return only_thread(same, "the semaphore", "record the scheduler")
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
    recent = [(event, are_ends(file, event.detail)) for event in recent_calls(index, wait, SURE_NS, names)]
    # A path may be a FIFO's or a plain file's, which nobody waits for. Only a FIFO's other end acts just then.
    soonest = wait.end - INFERRED_NS if kind_of(file) == "file" and call.name not in calls.FILE_LOCKS else wait.start
    if sure := next((event for event, is_end in recent if is_end and event.start >= soonest), None):
        return Link(sure.thread, sure.start, f"the {kind_of(file)}")

    following = threads_of(index).calls_after(wait.thread, wait.end, 3) if call.name in calls.POLLS else []
    read = next((call_of(index, event) for event in following if plain(event.name) in calls.READS), call)
    if call.name in calls.FILE_LOCKS or (read.name in calls.READS and read.result == 0) or call.saw_a_hang_up:
        ended = just_ended(index, wait)  # an exit closes its files, and a child's follows those of its own children
        children = [each for each in ended if _is_child(index, each.thread, wait.thread)]
        return only_thread(children or ended, "its exit", "record the scheduler")
    since = wait.end - min(INFERRED_NS, (wait.end - wait.start) // 4)
    likely = calls_of(index, [event for event, is_end in recent if is_end is None and event.name != "close"])
    if kind_of(file) == "eventfd":
        likely = [each for each in likely if in_one_process(index, wait, each.event)]
    if read.name in calls.READS and (got := read.data) and kind_of(file) != "eventfd":
        same = [each.event for each in likely if (sent := each.data) and got[: len(sent)] == sent[: len(got)]]
        if same:  # what the last writer had just read, it only passed on
            reads = (
                e
                for e in threads_of(index).calls_before(same[0].thread, same[0].start, 16)
                if plain(e.name) in calls.READS
            )
            received = max((event.end for event in reads), default=wait.start)
            same = [event for event in same if event.start >= received]
        return only_thread(same, "the same bytes", "strace -yy names both ends")
    just_then = (each.event for each in likely if each.event.start >= since and (kind_of(file) or kind_of(each.file)))
    return only_thread(just_then, f"a write to the {kind_of(file) or 'file'} just then", "record the scheduler")


def _is_child(index: Index, thread: int, parent: int) -> bool:
    birth = birth_of(index, thread)
    return birth is not None and birth.parent in threads_of(index).programs(parent)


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
