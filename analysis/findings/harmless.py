"""What looks like a loss and is none: the recorder's own work, a modest set-up, and a thread with nothing to do."""

import re

from ..explain.hops import Doing, Hop
from ..explain.stretch import ITSELF, Stretch
from ..explain.threads import event_of, threads_of
from ..explain.wording import retried_call
from ..timeline.busy import busy_of
from .slow import is_first
from .suspect import Case, Loop, Run, Suspect
from .turns import is_a_turn
from .waits import is_a_pause

_MODEST_SHARE = 0.3
"""Of the run, for a set-up before a steady loop."""
_IDLE_BEATS = 10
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
    if suspect.lost_ns >= run.duration * _MODEST_SHARE or suspect.kind == "late":
        return False
    catalog, place = run.index.catalog.threads, suspect.subject.this
    steady = [loop for loop in loops if (loop.end - loop.start) * 4 >= run.duration]
    own = [loop for loop in steady if catalog[loop.thread].pid == catalog[place.thread].pid]
    if steady and place.start < min(loop.start for loop in own or steady):
        return True
    is_early = place.start < run.start + run.duration * _MODEST_SHARE
    return is_early and place.span is not None and is_first(run.index, event_of(run.index, place.span))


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
    if len(chain) > 1 and (chain[0].is_needed or root.is_one_of_many):  # many short waits are work, as on a disk
        return False
    is_asleep = root.doing is Doing.SLEEPING and len(chain) == 1 and not retried_call(root)
    if is_asleep or (root.doing in _AT_REST and not root.is_needed):
        return often_pauses or late.is_indirect or len(chain) > 1 or late.lost_ns > _IDLE_BEATS * typical.duration
    return often_pauses and chain[0].doing in _AT_REST and not root.is_needed
