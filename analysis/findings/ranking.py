"""From suspects to findings: one for each cause, most time lost first."""

from collections.abc import Iterator
from itertools import compress, count
from typing import Any, NamedTuple

from ...core.progress import checkpoint
from ...core.units import format_duration
from ...index.reading.store import Index
from ..explain.chain import Doing, Hop
from ..explain.explanation import Explanation
from ..explain.stretch import ITSELF, is_async
from ..explain.subjects import Subject, explain
from ..explain.threads import event_of, threads_of
from ..explain.wording import bare, clipped, thread_name
from ..scope.name_patterns import pattern_of
from ..timeline.busy import busy_of
from .pools import idle_pools
from .slow import is_first, slow_instances
from .storms import storms
from .suspect import Loop, Run, Suspect
from .waits import LEAST_NS, LEAST_SHARE, waits_on_the_path

TITLE_LENGTH = 120
_EXPLAINED = 40
_MOST_FINDINGS = 12
_MODEST_SHARE = 0.3
"""Of the run, for a set-up before a steady loop."""
_LEAST_OF_THE_FIRST = 0.12
_IDLE_BEATS = 10


class Occurrence(NamedTuple):
    subject: Subject
    event: int | None
    start_ns: int
    end_ns: int
    lost_ns: int


class Finding(NamedTuple):
    kind: str
    title: str
    cause: str
    occurrences: list[Occurrence]
    """The worst first."""

    @property
    def lost_ns(self) -> int:
        return sum(each.lost_ns for each in self.occurrences)

    def as_dict(self, index: Index) -> dict[str, Any]:
        worst = self.occurrences[0]
        thread = index.catalog.threads[worst.subject.this.thread]
        return {
            "kind": self.kind,
            "title": self.title,
            "cause": self.cause,
            "name": worst.subject.name,
            "pid": thread.pid,
            "tid": thread.tid,
            "thread": thread.name,
            "start_ns": worst.start_ns,
            "duration_ns": worst.end_ns - worst.start_ns,
            "lost_ns": self.lost_ns,
            "count": len(self.occurrences),
        }


class _Case(NamedTuple):
    suspect: Suspect
    explanation: Explanation

    @property
    def threads(self) -> set[int]:
        return {hop.stretch.thread for hop in self.explanation.chain} | {self.suspect.subject.this.thread}


def findings(run: Run, late: list[Suspect], loops: list[Loop]) -> list[Finding]:
    suspects = [*late, *slow_instances(run), *storms(run), *idle_pools(run), *waits_on_the_path(run, loops)]
    suspects = [each for each in suspects if not threads_of(run.index).is_kernel(each.subject.this.thread)]
    suspects = _one_for_each_moment(
        _threads_first(run, [each for each in suspects if not _is_set_up(run, each, loops)])
    )
    cases = []
    for suspect in suspects[:_EXPLAINED]:
        checkpoint()
        case = _Case(suspect, explain(run.profile, suspect.subject, exact=False))
        cases += [case] if not _is_idle(case) else []
    found = [finding for finding in _by_cause(run, _without_echoes(run, cases)) if _is_worth_telling(run, finding)]
    found.sort(key=lambda finding: -finding.lost_ns)
    return [each for each in found if each.lost_ns >= found[0].lost_ns * _LEAST_OF_THE_FIRST][:_MOST_FINDINGS]


def _is_set_up(run: Run, suspect: Suspect, loops: list[Loop]) -> bool:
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


def _overlap(one: Suspect, other: Suspect) -> bool:
    first, second = one.subject.this, other.subject.this
    shared = min(first.end, second.end) - max(first.start, second.start)
    return shared * 2 >= min(first.end - first.start, second.end - second.start)


def _threads_first(run: Run, suspects: list[Suspect]) -> list[Suspect]:
    """An async span counts only where nothing else is suspected: whatever stalls a thread also keeps those open."""
    kept = [each for each in suspects if (span := each.subject.this.span) is None or not is_async(run.index, span)]
    for each in () if kept else suspects:
        kept += [] if any(_overlap(each, other) for other in kept) else [each]
    return kept


def _tells_more(one: Suspect, other: Suspect, chains: tuple[int, int] = (2, 2)) -> bool:
    """Of two views of one loss. If one holds much more of it, that one. `chains` are their lengths, if known."""

    def rank(suspect: Suspect, hops: int) -> tuple[object, ...]:
        """Of slow spans, the outermost has the longest usual time. Of beats, the quickest missed most."""
        typical, is_late = suspect.subject.typical, suspect.kind == "late"
        usual = typical.end - typical.start if typical else 0
        kind = not suspect.is_indirect, suspect.kind in ("storm", "serial"), not is_late
        is_request = suspect.kind == "slow" and hops > 1  # it says more than that some ancestor waited for it all
        return *kind, is_request, hops, -suspect.spread, -suspect.source, -usual if is_late else usual

    is_better = rank(one, chains[0]) > rank(other, chains[1])
    better, worse = (one, other) if is_better else (other, one)
    is_clearer = (
        better.kind == "slow" and not better.is_indirect and (worse.kind, worse.spread) != ("slow", better.spread)
    )
    return is_better == (better.lost_ns * (5 if is_clearer else 2) >= worse.lost_ns)


def _one_for_each_moment(suspects: list[Suspect]) -> list[Suspect]:
    """On each thread. A stall makes every span around it slow, and every beat on its thread late."""
    kept: dict[int, list[Suspect]] = {}
    for suspect in sorted(suspects, key=lambda each: -each.lost_ns):
        own = kept.setdefault(suspect.subject.this.thread, [])
        place = next((place for place, other in enumerate(own) if _overlap(suspect, other)), None)
        if place is None:
            own.append(suspect)
        elif _tells_more(suspect, own[place]):
            own[place] = suspect
    return sorted((each for own in kept.values() for each in own), key=lambda each: -each.lost_ns)


def _is_idle(case: _Case) -> bool:
    """It only paused, with nothing to show that it wanted to go on."""
    suspect, chain = case.suspect, case.explanation.chain
    if not chain or not (typical := suspect.subject.typical):
        return not (chain or suspect.cause)
    root, usual = chain[-1], typical.end - typical.start
    if root.stretch.is_async:
        return root.part.name == ITSELF
    if suspect.kind == "slow":
        if (
            root.is_by_samples and case.explanation.typical
        ):  # as a timer's marker is: the typical one does not run either
            interval = busy_of(root.stretch.index).sample_ns
            return usual >= 8 * interval and case.explanation.typical.sampled_ns * 4 < usual
        is_a_wait = len(chain) == 1 and root.doing is Doing.WAITING and root.part.typical.amount * 2 >= usual
        return is_a_wait and not root.is_needed
    is_doubtful = suspect.spread > 0  # a beat that often pauses is probably on demand
    is_asleep = root.doing is Doing.SLEEPING and len(chain) == 1
    if root.doing in (Doing.WAITING, Doing.UNRECORDED) or is_asleep:
        return (is_asleep or not root.is_needed) and bool(
            is_doubtful or suspect.is_indirect or len(chain) > 1 or suspect.lost_ns > _IDLE_BEATS * usual
        )
    return is_doubtful and chain[0].doing in (Doing.WAITING, Doing.UNRECORDED)


def _without_echoes(run: Run, cases: list[_Case]) -> list[_Case]:
    """A stall is felt by every thread along its chain. Two cases are one if their chains meet.

    A case that says nothing of its cause adds nothing to a simultaneous one that does.
    """
    explained, kept = [case for case in cases if not _is_unexplained(case)], list[_Case]()
    for case in cases:
        if _is_unexplained(case) and any(_is_simultaneous(run, case, other) for other in explained):
            continue
        meets = (_overlap(case.suspect, other.suspect) and case.threads & other.threads for other in kept)
        if (place := next(compress(count(), meets), None)) is None:
            kept.append(case)
        elif _tells_more(case.suspect, kept[place].suspect, (len(case.threads), len(kept[place].threads))):
            kept[place] = case
    return kept


def _is_unexplained(case: _Case) -> bool:
    if case.suspect.cause or len(chain := case.explanation.chain) != 1:
        return False
    hop = chain[0]
    is_own_time = hop.doing is Doing.RUNNING and hop.part.name == ITSELF and not hop.functions
    return is_own_time or (hop.doing in (Doing.UNRECORDED, Doing.OFF_CPU) and not hop.also)


def _is_simultaneous(run: Run, case: _Case, other: _Case) -> bool:
    """A span that may have been running is taken for another's only if they are one process's, and nearly one time."""
    if not _overlap(case.suspect, other.suspect) or case.explanation.chain[0].doing is not Doing.RUNNING:
        return _overlap(case.suspect, other.suspect)
    pids = {run.index.catalog.threads[each.suspect.subject.this.thread].pid for each in (case, other)}
    return len(pids) == 1 and abs(case.suspect.lost_ns - other.suspect.lost_ns) * 8 <= case.suspect.lost_ns


def _by_cause(run: Run, cases: list[_Case]) -> Iterator[Finding]:
    alike: dict[object, list[_Case]] = {}
    for case in sorted(cases, key=lambda each: -each.suspect.lost_ns):
        suspect, chain = case.suspect, case.explanation.chain
        key = (
            suspect.kind == "wait",
            _root_of(run.index, chain[-1].also or chain[-1]) if chain and not suspect.cause else suspect.title,
        )
        alike.setdefault(key, []).append(case)
    for worst, *others in alike.values():
        is_wait = worst.suspect.kind == "wait"
        others = [case for case in others if is_wait or case.suspect.lost_ns * 4 >= worst.suspect.lost_ns]
        occurrences = [_occurrence(case) for case in (worst, *others)]
        total = format_duration(sum(each.lost_ns for each in occurrences))
        repeats = f" ({len(occurrences):,} times, {total} lost)" if others else ""
        titles = (worst.suspect.title or _title(run.index, worst.suspect, width) for width in (64, 48, 36, 24))
        title = next((each for each in titles if len(each + repeats) <= TITLE_LENGTH), worst.suspect.title)
        title = clipped(title, TITLE_LENGTH - len(repeats))
        yield Finding(worst.suspect.kind, title + repeats, worst.suspect.cause or worst.explanation.cause, occurrences)


def _root_of(index: Index, root: Hop) -> tuple[object, ...]:
    name = event_of(index, root.evidence).name if root.evidence is not None and not root.functions else ""
    return pattern_of(thread_name(index, root.thread)), root.doing, name, root.part.detail, root.functions[:1]


def _occurrence(case: _Case) -> Occurrence:
    """A wait for a whole child lies where that child's own wait does."""
    suspect, start, end = case.suspect, *case.suspect.subject.this[1:3]
    if suspect.kind == "wait":
        start, end = next((hop.times for hop in case.explanation.chain[-2::-1]), (start, end))
    return Occurrence(suspect.subject, suspect.event, start, end, suspect.lost_ns)


def _title(index: Index, suspect: Suspect, width: int) -> str:
    this, typical = suspect.subject.this, suspect.subject.typical or suspect.subject.this
    took, usual = this.end - this.start, typical.end - typical.start
    name = clipped(bare(suspect.subject.name), width)
    thread = clipped(thread_name(index, threads_of(index).during(this.thread, this.start, this.end)), width // 2)
    if suspect.kind == "slow":
        return f"{name} took {format_duration(took)} on {thread}, against a usual {format_duration(usual)}"
    what = f"The loop of {thread}" if suspect.is_indirect else f"{name} on {thread}"
    return f"{what} came {format_duration(took - usual)} late on its {format_duration(usual)} beat"


def _is_worth_telling(run: Run, finding: Finding) -> bool:
    return finding.kind != "wait" or finding.lost_ns >= max(run.duration * LEAST_SHARE, LEAST_NS)
