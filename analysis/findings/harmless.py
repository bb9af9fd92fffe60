"""What looks like a loss and is none: the recorder's own work, a modest set-up, and a thread with nothing to do."""

import re

from ..explain.hops import Doing, Hop
from ..explain.stretch import ITSELF, Stretch
from ..explain.threads import event_of, threads_of
from ..explain.wording import retried_call
from ..timeline.busy import busy_of
from .slow import is_first
from .suspect import IDLE_BEATS, Case, Loop, Run, Suspect
from .turns import is_a_turn
from .waits import is_a_pause

_MODEST_SHARE = 0.3
"""Of the run, for a set-up before a steady loop."""
_AS_QUICK, _AT_WORK = 4, 0.01
_RECORDERS = re.compile(
    r"tracing\.Cr\w+|traced(?:_probes|_perf)?|perfetto|trace-cmd|[sl]trace|perf|lttng-\w+|sysprofd?(?:-cli)?"
)
_AT_REST = (Doing.WAITING, Doing.UNRECORDED)


def is_the_systems(run: Run, suspect: Suspect) -> bool:
    """On a thread of the kernel or of a recorder. Those matter only where a program waits for them."""
    thread = suspect.subject.this.thread
    return threads_of(run.index).is_kernel(thread) or bool(_RECORDERS.fullmatch(run.index.catalog.threads[thread].name))


def is_set_up(run: Run, suspect: Suspect, loops: list[Loop]) -> bool:
    """Modest, and either before the steady loop of its process, or the first of its like."""
    share = _MODEST_SHARE / 2 if suspect.kind == "storm" else _MODEST_SHARE  # a storm is waste wherever it is
    if suspect.lost_ns >= run.duration * share or suspect.kind == "late":
        return False
    place = suspect.subject.this
    if place.start < _start_of_main_loop(run, place.thread, loops):
        return True
    is_early = place.start < run.start + run.duration * _MODEST_SHARE
    return is_early and place.span is not None and is_first(run.index, event_of(run.index, place.span))


def _start_of_main_loop(run: Run, thread: int, loops: list[Loop]) -> int:
    """The thread's own, or else its process's, or else any. Of those it is the quickest on the busiest thread: a slow
    timer, or a thread that only ticks, may run all through a set-up. One that begins late only stands in for none."""
    catalog, busy = run.index.catalog.threads, busy_of(run.index).total
    steady = [loop for loop in loops if (loop.end - loop.start) * 4 >= run.duration]
    at_work = [loop for loop in steady if busy[loop.thread] >= run.duration * _AT_WORK]
    of_process = [loop for loop in at_work if catalog[loop.thread].pid == catalog[thread].pid]
    near = [loop for loop in steady if loop.thread == thread] or of_process or steady
    if not (early := [loop for loop in near if (loop.start - run.start) * 2 <= run.duration]):
        return min((loop.start for loop in near), default=run.index.header.start_ns)
    main = max(early, key=lambda loop: (busy[loop.thread], -loop.period))
    return min(loop.start for loop in early if loop.thread == main.thread and loop.period <= _AS_QUICK * main.period)


def is_idle(run: Run, case: Case) -> bool:
    """It only paused, with nothing to show that it wanted to go on."""
    suspect, chain, typical = case.suspect, case.explanation.chain, case.explanation.typical
    if not (chain and typical):
        return not (chain or suspect.cause)
    if suspect.kind == "late" or is_a_turn(suspect):
        return _is_a_rest(suspect, chain, typical)
    return _always_waits(run, chain, typical)


def _always_waits(run: Run, chain: list[Hop], typical: Stretch) -> bool:
    """A span whose like do no work either: a wait for the next job, or the mark of something pending."""
    root = chain[-1]
    if root.stretch.is_async:
        return root.part.name == ITSELF
    if root.is_by_samples:
        return typical.duration >= max(8 * busy_of(typical.index).sample_ns, 4 * typical.sampled_ns)
    first = chain[0]
    if first.doing is not Doing.WAITING or first.part.typical.amount * 2 < typical.duration or first.is_needed:
        return False
    return len(chain) == 1 or (root.doing is Doing.SLEEPING and not is_a_pause(run, root))


def _is_a_rest(late: Suspect, chain: list[Hop], typical: Stretch) -> bool:
    """With no cause, a late beat counts only if it is the program's own, it is rare, and it soon comes."""
    root, often_pauses = chain[-1], late.spread > 0
    is_at_work = root.is_one_of_many and root.doing is not Doing.UNRECORDED  # many short waits, as on a disk
    if len(chain) > 1 and (chain[0].is_needed or is_at_work):
        return False
    is_asleep = root.doing is Doing.SLEEPING and len(chain) == 1 and not retried_call(root)
    if is_asleep or (root.doing in _AT_REST and not root.is_needed):
        return often_pauses or late.is_indirect or len(chain) > 1 or late.lost_ns > IDLE_BEATS * typical.duration
    return often_pauses and chain[0].doing in _AT_REST and not root.is_needed
