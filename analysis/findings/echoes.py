"""One stall shows in many ways, on many threads. The view that tells most is kept."""

from bisect import bisect
from itertools import compress, count, takewhile

from ..explain.hops import Doing
from ..explain.stretch import ITSELF, is_async
from .suspect import Case, Run, Suspect
from .turns import is_a_turn

_SAME_LOSS = 0.9


def one_for_each_moment(suspects: list[Suspect]) -> list[Suspect]:
    """On each thread, most time lost first. A stall makes every span around it slow, and every beat late."""
    kept: dict[int, list[Suspect]] = {}
    for suspect in sorted(suspects, key=lambda each: -each.lost_ns):
        own, start = kept.setdefault(suspect.subject.this.thread, []), suspect.subject.this.start
        after = bisect(own, start, key=lambda each: each.subject.this.start)  # they are kept in order of time
        near = range(max(after - 2, 0), min(after + 2, len(own)))
        if (place := next((place for place in near if _overlap(suspect, own[place])), None)) is None:
            own.insert(after, suspect)
        elif _tells_more(suspect, own[place]):
            own[place] = suspect
    return sorted((each for own in kept.values() for each in own), key=lambda each: -each.lost_ns)


def threads_first(run: Run, suspects: list[Suspect]) -> list[Suspect]:
    """An async span counts only where nothing else is suspected: whatever stalls a thread also keeps those open."""
    kept = [each for each in suspects if (span := each.subject.this.span) is None or not is_async(run.index, span)]
    for each in () if kept else suspects:
        kept += [] if any(_overlap(each, other) for other in kept) else [each]
    return kept


def without_idle_workers(suspects: list[Suspect]) -> list[Suspect]:
    """The task that a pool waits for stands for each worker's own wait, or late beat."""
    for task in [each for each in suspects if each.workers]:
        suspects = [
            each
            for each in suspects
            if each.workers or each.subject.this.thread not in task.workers or not _overlap(each, task)
        ]
    return suspects


def without_echoes(run: Run, cases: list[Case]) -> list[Case]:
    """A stall is felt by every thread along its chain. Two cases are one if their chains meet.

    A case that says nothing of its cause adds nothing to a simultaneous one that does.
    """
    explained, kept = [case for case in cases if not _is_unexplained(case)], list[Case]()
    for case in cases:
        if _is_unexplained(case) and any(_is_simultaneous(run, case, other) for other in explained):
            continue
        meets = (_overlap(case.suspect, other.suspect) and case.threads & other.threads for other in kept)
        if (place := next(compress(count(), meets), None)) is None:
            kept.append(case)
        elif _tells_more(case.suspect, kept[place].suspect, (len(case.threads), len(kept[place].threads))):
            kept[place] = _felt_by(case, kept[place])
        else:
            kept[place] = _felt_by(kept[place], case)
    return kept


def _felt_by(case: Case, echo: Case) -> Case:
    """The echo's chain up to the case's thread, if each link is a sure wait and the echo is in its own spans."""
    chain, thread = echo.explanation.chain, case.suspect.subject.this.thread
    hops = list(takewhile(lambda hop: hop.thread != thread, chain))
    is_sure = all(hop.doing is Doing.WAITING and hop.link and not hop.link.advice for hop in hops)
    if not is_sure or len(hops) == len(chain) or echo.suspect.is_indirect or echo.suspect.cause or case.suspect.cause:
        return case
    if (typical := echo.explanation.typical) and chain[0].part.typical.amount * 2 >= typical.duration:
        return case  # it always waits there, for work
    waiters = tuple(hop.thread for hop in hops if hop.thread not in case.threads)
    return case._replace(waiters=max(case.waiters, waiters, key=len))


def _overlap(one: Suspect, other: Suspect) -> bool:
    first, second = one.subject.this, other.subject.this
    shared = min(first.end, second.end) - max(first.start, second.start)
    lost = max(one.lost_ns, other.lost_ns)
    if one.kind == other.kind == "late" and min(shared, one.lost_ns, other.lost_ns) >= lost * _SAME_LOSS:
        return True  # two beats of a slow loop share little more than the stall
    return shared * 2 >= min(first.end - first.start, second.end - second.start)


def _tells_more(one: Suspect, other: Suspect, chains: tuple[int, int] = (2, 2)) -> bool:
    """Of two views of one loss. If one holds much more of it, that one. `chains` are their lengths, if known."""

    def rank(suspect: Suspect, hops: int) -> tuple[object, ...]:
        """Of slow spans, the outermost has the longest usual time. Of beats, the quickest missed most."""
        typical, is_late = suspect.subject.typical, suspect.kind == "late"
        usual = typical.end - typical.start if typical else 0
        kind = not suspect.is_indirect, suspect.kind in ("storm", "serial"), not (is_late or is_a_turn(suspect))
        is_request = suspect.kind == "slow" and hops > 1  # it says more than that some ancestor waited for it all
        return *kind, is_request, hops, -suspect.spread, -suspect.source, -usual if is_late else usual

    is_better = rank(one, chains[0]) > rank(other, chains[1])
    better, worse = (one, other) if is_better else (other, one)
    is_clearer = (
        better.kind == "slow" and not better.is_indirect and (worse.kind, worse.spread) != ("slow", better.spread)
    ) or (better.kind, worse.kind) == ("storm", "wait")
    return is_better == (better.lost_ns * (5 if is_clearer else 2) >= worse.lost_ns)


def _is_unexplained(case: Case) -> bool:
    if case.suspect.cause or not (chain := case.explanation.chain):
        return False
    if len(chain) > 1:
        return chain[-1].doing is Doing.UNRECORDED
    hop = chain[0]
    is_own_time = hop.doing is Doing.RUNNING and hop.part.name == ITSELF and not hop.functions
    return is_own_time or (hop.doing in (Doing.UNRECORDED, Doing.OFF_CPU) and not hop.also)


def _is_simultaneous(run: Run, case: Case, other: Case) -> bool:
    """A span that may have been running is taken for another's only if they are one process's, and nearly one time."""
    if not _overlap(case.suspect, other.suspect) or case.explanation.chain[0].doing is not Doing.RUNNING:
        return _overlap(case.suspect, other.suspect)
    pids = {run.index.catalog.threads[each.suspect.subject.this.thread].pid for each in (case, other)}
    return len(pids) == 1 and abs(case.suspect.lost_ns - other.suspect.lost_ns) * 8 <= case.suspect.lost_ns
