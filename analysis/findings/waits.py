"""Long waits on the path that the run depends on."""

from collections.abc import Iterator
from itertools import pairwise

from ...core.units import format_duration
from ..explain.chain import Doing, Hop, behind, follow
from ..explain.links import Wait, link_of
from ..explain.needs import is_needed
from ..explain.path import first_thread, long_waits
from ..explain.processes import started_by
from ..explain.stretch import Stretch
from ..explain.subjects import Place, Subject
from ..explain.wording import retried_call, thread_name
from ..timeline.waits import are_waits
from .suspect import Loop, Run, Suspect

MS = 1_000_000
_LIFETIME = 0.85
_PART_OF_A_CAUSE = 0.015
"""Shorter waits are not looked at. Those of one cause are added up later, and must then reach `LEAST_SHARE`."""
LEAST_SHARE, LEAST_NS = 0.2, 50 * MS
_MOST_WRAPPERS = 8
_LOOP_SLEEPS = 10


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
            if _holds_up_the_run(run, wait, chain, loops):
                lost = min(
                    end - start,
                    *(hop.times[1] - hop.times[0] for hop in chain if hop.link and hop is not chain[-1]),
                    end - start,
                )
                title = _title(chain, lost)
                event = wait.call or wait.state
                subject = Subject(event.name if event else "", Place(wait.thread, start, end), noun="stretch")
                yield Suspect("wait", subject, lost, event and event.id, title, is_indirect=True)


def _holds_up_the_run(run: Run, wait: Wait, chain: list[Hop], loops: list[Loop]) -> bool:
    index, first, root = run.index, chain[0], chain[-1]
    if len(chain) == 1:
        is_last = not first.stretch.threads.calls_after(wait.thread, wait.end, 1) and len(first.stretch.rows.calls)
        if not wait.call or is_last or first.doing is Doing.RUNNING:
            return not wait.call and first.doing is Doing.CALLING
        if first.doing is Doing.SLEEPING:
            return _is_a_pause(run, first)
        return not are_waits(index.events(wait.call.id))[0] or is_needed(index, wait.call)
    if root.doing in (Doing.WAITING, Doing.UNRECORDED) and not (
        root.wait and root.wait.call and is_needed(index, root.wait.call)
    ):
        return False
    start, end = root.stretch.start, root.stretch.end
    lasts_the_run = end - start >= run.duration * _LIFETIME
    if root.doing is Doing.SLEEPING and root.part.this.events >= _LOOP_SLEEPS:
        return bool(retried_call(root))
    if _is_in_a_loop(root.thread, start, end, loops, run):
        return False
    if (
        lasts_the_run and root.doing is not Doing.SLEEPING
    ):  # as `time` and `sh -c` wait: that is just the program running
        return any(started_by(index, hop.thread) > 1 for hop in chain[:-1]) and _is_another_process(run, first, root)
    return True


def _is_a_pause(run: Run, sleep: Hop) -> bool:
    """As against one turn of a loop that sleeps."""
    whole = Stretch(run.index, sleep.thread, run.start, run.end)
    shares = whole.calls or whole.waits
    count = sum(share.events for (name, _), share in shares.items() if name == sleep.part.name)
    is_long = sleep.part.extra * 3 >= sum(
        share.amount for (name, _), share in shares.items() if name == sleep.part.name
    )
    return count < _LOOP_SLEEPS or is_long or bool(retried_call(sleep))


def _is_another_process(run: Run, one: Hop, other: Hop) -> bool:
    return run.index.catalog.threads[one.thread].pid != run.index.catalog.threads[other.thread].pid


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
