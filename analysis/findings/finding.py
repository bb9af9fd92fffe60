"""A finding: every time that one cause struck, under one title."""

from typing import Any, NamedTuple

from ...core.units import format_duration
from ...index.reading.store import Index
from ..explain.hops import Doing
from ..explain.subjects import Subject
from ..explain.threads import threads_of
from ..explain.wording import CAUSE_LENGTH, bare, clipped, thread_name
from ..scope.completeness import loss_times
from .kinds import FindingKind
from .suspect import Case, Suspect
from .turns import is_a_turn

TITLE_LENGTH = 120
_DOUBT = " The recorder lost events meanwhile, so this may be wrong."


class Occurrence(NamedTuple):
    subject: Subject
    event: int | None
    start_ns: int
    end_ns: int
    lost_ns: int


class Finding(NamedTuple):
    kind: FindingKind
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


def finding_of(index: Index, cases: list[Case], alike: list[Suspect], is_all: bool) -> Finding:
    """`alike` are repeats that were not looked into. Unless `is_all`, there may be more."""
    worst = cases[0].suspect
    occurrences = list(map(_occurrence, cases))
    occurrences += [Occurrence(each.subject, each.event, *each.subject.this[1:3], each.lost_ns) for each in alike]
    total = format_duration(sum(each.lost_ns for each in occurrences))
    repeats = f" ({'' if is_all else 'at least '}{len(occurrences):,} times, {total} lost)" * (len(occurrences) > 1)
    for width in (64, 48, 36, 24):
        if len((title := worst.title or _title(index, cases[0], width)) + repeats) <= TITLE_LENGTH:
            break
    title = clipped(title, TITLE_LENGTH - len(repeats)) + repeats
    cause, losses = worst.cause or cases[0].explanation.cause, loss_times(index, worst.subject.this.thread)
    if waiters := [clipped(thread_name(index, thread), 30) for thread in cases[0].waiters]:
        sentence = f" It held up {', and so '.join(reversed(waiters))}."
        cause += sentence * (len(cause) + len(sentence) <= CAUSE_LENGTH)
    if ((losses >= occurrences[0].start_ns) & (losses <= occurrences[0].end_ns)).any():
        cause = clipped(cause, CAUSE_LENGTH - len(_DOUBT)) + _DOUBT
    return Finding(worst.kind, title, cause, occurrences)


def _occurrence(case: Case) -> Occurrence:
    """A wait for a whole child lies where that child's own wait does."""
    suspect, start, end = case.suspect, *case.suspect.subject.this[1:3]
    if suspect.kind == "wait":
        start, end = next((hop.times for hop in case.explanation.chain[-2::-1]), (start, end))
        if suspect.lost_ns * 2 < end - start:  # it was only one of many waits
            start, end = case.explanation.chain[-1].times
    return Occurrence(suspect.subject, suspect.event, start, end, suspect.lost_ns)


def _title(index: Index, case: Case, width: int) -> str:
    suspect, chain = case.suspect, case.explanation.chain
    this, typical = suspect.subject.this, suspect.subject.typical or suspect.subject.this
    took, usual = this.end - this.start, typical.end - typical.start
    name = clipped(bare(suspect.subject.name), width)
    thread = clipped(thread_name(index, threads_of(index).during(this.thread, this.start, this.end)), width // 2)
    if is_a_turn(suspect):
        return f"A turn of the loop of {thread} took {format_duration(took)}, against a usual {format_duration(usual)}"
    if suspect.kind == "slow" and suspect.is_indirect and len(chain) > 1 and chain[0].doing is Doing.WAITING:
        peer = clipped(thread_name(index, chain[1].thread), width // 2)
        return f"{thread} waited {format_duration(took)} for {peer}, against a usual {format_duration(usual)}"
    if suspect.kind == "slow":
        return f"{name} took {format_duration(took)} on {thread}, against a usual {format_duration(usual)}"
    what = f"The loop of {thread}" if suspect.is_indirect else f"{name} on {thread}"
    return f"{what} came {format_duration(took - usual)} late on its {format_duration(usual)} beat"
