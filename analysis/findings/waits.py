"""Long waits on the path that the run depends on."""

from collections.abc import Iterator
from itertools import pairwise, takewhile

import numpy as np

from ...core.model import Kind, Role
from ...core.units import format_duration
from ...index.reading.search import search_rows
from ..explain.chain import behind, follow
from ..explain.hops import Doing, Hop
from ..explain.links import link_of
from ..explain.links.link import INFERRED_NS, Wait
from ..explain.path import first_thread, long_waits
from ..explain.processes import started_by
from ..explain.stretch import Stretch, stretch_of
from ..explain.subjects import Place, Subject
from ..explain.system_calls import ACCEPTS, calls_of
from ..explain.wording import retried_call, thread_name
from ..timeline.busy import busy_of
from ..timeline.waits import is_wait
from .suspect import MS, Loop, Run, Suspect

_LIFETIME = 0.85
_PART_OF_A_CAUSE = 0.015
"""Shorter waits are not looked at. Those of one cause are added up later, and must then reach `LEAST_SHARE`."""
LEAST_SHARE, LEAST_NS = 0.2, 50 * MS
_MOST_WRAPPERS = 8
_FLAT_OUT = 0.8
_LOOP_SLEEPS = 10
_CALLS_OF_A_TURN = 32
_ROWS_LOOKED_AT = 64
_LEAST_CREW, _AS_MUCH = 4, 2.5


def waits_on_the_path(run: Run, loops: list[Loop]) -> Iterator[Suspect]:
    """Of the first thread; and where that only waits for another from start to end, of that one too."""
    index = run.index
    if run.duration < LEAST_NS or (first := first_thread(index, run.start, run.end, run.has_thread)) is None:
        return
    stretch: Stretch | None = Stretch(index, first, run.start, run.end)
    for _ in range(_MOST_WRAPPERS):
        if not stretch:
            return
        waiter, stretch = stretch, None
        waits = list(long_waits(waiter, int(run.duration * _PART_OF_A_CAUSE)))
        if sum(wait.end - wait.start for wait in waits) < run.duration * LEAST_SHARE:
            return
        for wait in waits:
            start, end = max(wait.start, waiter.start), min(wait.end, waiter.end)
            if end - start >= run.duration * _LIFETIME and (link := link_of(index, wait)):
                stretch = behind(waiter, wait, link)
            if _is_in_a_loop(wait.thread, start, end, loops, run):
                continue
            chain = follow(run.profile, Stretch(index, wait.thread, start, end))
            if _holds_up_the_run(run, wait, chain, loops) and not _only_bides_time(run, wait, chain, waits):
                lost = min([end - start, *(_awaited_ns(run, hop, peer) for hop, peer in pairwise(chain))])
                event = wait.call or wait.state
                subject = Subject(event.name if event else "", Place(wait.thread, start, end), noun="stretch")
                yield Suspect("wait", subject, lost, event.id if event else None, _title(chain, lost), is_indirect=True)


def _awaited_ns(run: Run, hop: Hop, peer: Hop) -> int:
    """A chain follows only the longest of many waits. That stands for those that are about as long; or for the
    peer's whole job, unless that is the whole run."""
    if not (hop.wait and hop.is_one_of_many):
        return hop.times[1] - hop.times[0]
    alike = sum(wait.end - wait.start for wait in long_waits(hop.stretch, (hop.wait.end - hop.wait.start) // 2))
    job = peer.stretch.duration
    return max(alike, min(int(hop.part.extra), job)) if job < run.duration * _LIFETIME else alike


def _holds_up_the_run(run: Run, wait: Wait, chain: list[Hop], loops: list[Loop]) -> bool:
    first, root = chain[0], chain[-1]
    if root.doing in (Doing.WAITING, Doing.UNRECORDED) and not root.is_needed:
        return False
    if len(chain) == 1:
        if (
            wait.call
            and len(first.stretch.rows.calls)
            and not first.stretch.threads.calls_after(wait.thread, wait.end, 1)
        ):
            return False  # the recording ended in it
        if first.doing is Doing.SLEEPING:
            return bool(wait.call) and is_a_pause(run, first) and not _lets_others_run(run, wait, loops)
        return first.doing is not Doing.RUNNING
    if first.part.name in ACCEPTS or _is_a_launcher(run, wait, chain) or _is_one_of_a_crew(root):
        return False
    if root.doing is Doing.SLEEPING and not all(map(_is_for_a_result, chain[:-1])):
        return False
    if root.doing is Doing.SLEEPING and root.part.this.events >= _LOOP_SLEEPS:
        return _only_retries(root)
    if not _is_flat_out(root) and _is_in_a_loop(root.thread, root.stretch.start, root.stretch.end, loops, run):
        return False
    works_all_along = busy_of(run.index).total[root.thread] >= run.duration * _LIFETIME
    if root.doing is Doing.SLEEPING or not (root.stretch.duration >= run.duration * _LIFETIME or works_all_along):
        return True
    # `time` and `sh -c` wait from start to end too, but that is just the program running.
    catalog = run.index.catalog.threads
    is_one_of_several = any(started_by(run.index, hop.thread) > 1 for hop in chain[:-1])
    return is_one_of_several and catalog[first.thread].pid != catalog[root.thread].pid


def _lets_others_run(run: Run, sleep: Wait, loops: list[Loop]) -> bool:
    """A main thread that starts the others, and sleeps for as long as they are to work."""
    duration, busy = sleep.end - sleep.start, busy_of(run.index).total
    if duration >= run.duration * _LIFETIME and busy.sum() > 2 * busy[sleep.thread]:
        return True
    return any(
        loop.thread != sleep.thread
        and min(loop.end, sleep.end) - max(loop.start, sleep.start) >= max(duration, loop.end - loop.start) * _LIFETIME
        for loop in loops
    )


def _only_bides_time(run: Run, wait: Wait, chain: list[Hop], waits: list[Wait]) -> bool:
    """A script runs `sleep`, and later waits long for a job that it had started before. That job sets the pace."""
    if len(chain) != 2 or chain[1].doing is not Doing.SLEEPING:
        return False
    life, slack = chain[0].stretch.threads.life, (wait.end - wait.start) // 10
    if life(chain[1].thread)[0] < wait.start - slack:  # a server, and no command of the script's
        return False
    later = ((each, link.thread) for each in waits if each.start >= wait.end and (link := link_of(run.index, each)))
    for_jobs = (each for each, job in later if job is not None and life(job)[0] <= wait.start + slack)
    return sum(each.end - each.start for each in for_jobs) >= run.duration * LEAST_SHARE


def _is_flat_out(root: Hop) -> bool:
    """It goes through its input as fast as it can, however steadily; nothing paces it."""
    return root.doing is Doing.RUNNING and root.stretch.busy_ns >= root.stretch.duration * _FLAT_OUT


def _is_a_launcher(run: Run, wait: Wait, chain: list[Hop]) -> bool:
    """It starts nothing more after this wait, and other processes are at work all through it: the run is theirs."""
    index, threads, catalog = run.index, chain[0].stretch.threads, run.index.catalog.threads
    if (
        wait.end - wait.start < run.duration * _LIFETIME / 2
        or (threads.born[threads.born <= threads.died] > wait.end).any()
    ):
        return False
    rows = threads.live_rows(Kind.SPAN, wait.start, wait.end)
    rows = np.append(rows, threads.live_rows(Kind.ACTIVITY, wait.start, wait.end, Role.STATE))
    rows = rows[np.argsort(-index.rows.count[rows], kind="stable")[:_ROWS_LOOKED_AT]]
    cuts = np.linspace(wait.start, wait.end, 9).astype(np.int64)
    eighths = np.diff(search_rows(index, rows.repeat(len(cuts)), np.tile(cuts, len(rows))).reshape(-1, len(cuts)))
    awaited = {catalog[hop.thread].pid for hop in chain}
    return any(
        catalog[thread].pid not in awaited for thread in threads.of_row[rows[(eighths >= 4).sum(1) >= 7]].tolist()
    )


def _is_one_of_a_crew(root: Hop) -> bool:
    """It did no more than other processes of its name, which worked beside it, as the jobs of a parallel build do."""
    index, own = root.stretch.index, root.stretch.index.catalog.threads[root.thread]
    if root.doing not in (Doing.RUNNING, Doing.RUNNABLE):
        return False
    busy = busy_of(index)
    alike = [t for t, other in enumerate(index.catalog.threads) if other.name == own.name and other.pid != own.pid]
    alike = [t for t in alike if busy.total[t] * _AS_MUCH >= busy.total[root.thread]]
    beside = busy.between(*root.times, np.array(alike))[alike].sum() if len(alike) >= _LEAST_CREW else 0
    return bool(beside * 10 > busy.total[root.thread])


def _is_for_a_result(hop: Hop) -> bool:
    """It is needed, or for a child to finish; and not for input, from a thread that sleeps until it has some."""
    if not hop.link or hop.link.thread is None:
        return hop.is_needed
    peer = hop.link.thread
    return hop.is_needed or hop.stretch.threads.life(peer)[1] - hop.link.time < 20 * MS or _has_asked(hop, peer)


def _has_asked(hop: Hop, peer: int) -> bool:
    """It woke the peer just as it began to wait for it."""
    index, start = hop.stretch.index, hop.times[0]
    waits = long_waits(Stretch(index, peer, start - INFERRED_NS, start + INFERRED_NS), 1)
    links = (link_of(index, wait) for wait in waits if abs(wait.end - start) <= INFERRED_NS)
    return any(link and link.thread == hop.thread for link in links)


def is_a_pause(run: Run, sleep: Hop) -> bool:
    """As against one turn of a loop that sleeps: many times, or for nearly all of the run."""
    whole = stretch_of(run.index, sleep.thread, run.start, run.end, None)
    sleeps = [share for (name, _), share in (whole.calls or whole.waits).items() if name == sleep.part.name]
    count, total = sum(share.events for share in sleeps), sum(share.amount for share in sleeps)
    is_a_loop = count >= _LOOP_SLEEPS or total >= run.duration * _LIFETIME
    return not is_a_loop or sleep.part.extra * 3 >= total or _only_retries(sleep)


def _only_retries(sleep: Hop) -> bool:
    """A loop that also writes results is at work, whatever it looks for in vain on each turn."""
    if not (sleep.wait and retried_call(sleep)):
        return False
    before = sleep.stretch.threads.calls_before(sleep.wait.thread, sleep.wait.start, _CALLS_OF_A_TURN)
    turn = calls_of(sleep.stretch.index, list(takewhile(lambda call: not is_wait(call.name), before)))
    return not any(call.writes_a_result for call in turn)


def _is_in_a_loop(thread: int, start: int, end: int, loops: list[Loop], run: Run) -> bool:
    """One that takes most of the run. A shorter one may be what the run is waiting for."""
    return any(
        loop.thread == thread
        and (min(loop.end, end) - max(loop.start, start)) * 2 >= end - start
        and (loop.end - loop.start) >= run.duration * 0.6
        for loop in loops
    )


def _title(chain: list[Hop], lost: int) -> str:
    index, first = chain[0].stretch.index, chain[0]
    waiter, time = thread_name(index, first.thread), format_duration(lost)
    awaited = [hop for before, hop in pairwise(chain) if before.doing is not Doing.RUNNABLE]
    if awaited:
        return f"{waiter} waited {time} for {thread_name(index, awaited[-1].thread)}"
    verb = "slept" if first.doing is Doing.SLEEPING else "was held up"
    return f"{waiter} {verb} for {time} in {first.part.name or 'the kernel'}"
