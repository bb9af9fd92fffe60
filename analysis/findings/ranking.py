"""From suspects to findings: one for each cause, most time lost first."""

from collections import Counter, defaultdict

from ...core.progress import checkpoint
from ...index.reading.store import Index
from ..explain.hops import Hop
from ..explain.subjects import explain
from ..explain.threads import event_of
from ..explain.wording import thread_name
from ..scope.name_patterns import pattern_of
from .echoes import one_for_each_moment, threads_first, without_echoes, without_idle_workers
from .finding import Finding, finding_of
from .harmless import is_idle, is_set_up, is_the_systems
from .pools import idle_pools, stalled_pools
from .slow import slow_instances
from .storms import storms
from .suspect import MOST_REPEATS, Case, Loop, Run, Suspect
from .turns import slow_turns
from .waits import LEAST_NS, LEAST_SHARE, waits_on_the_path

_EXPLAINED, _EXPLAINED_OF_A_NAME = 40, 16
_MOST_FINDINGS = 12
_LEAST_OF_THE_FIRST = 0.12

_Name = tuple[str, str, int]


def findings(run: Run, late: list[Suspect], loops: list[Loop]) -> list[Finding]:
    slow = list(slow_instances(run))
    suspects = [*late, *slow, *slow_turns(run, loops), *storms(run), *idle_pools(run), *stalled_pools(run, slow)]
    suspects += waits_on_the_path(run, loops)
    suspects = [s for s in suspects if not (is_the_systems(run, s) or is_set_up(run, s, loops))]
    crowded = {name for name, count in Counter(map(_name, suspects)).items() if count >= MOST_REPEATS - 1}

    cases, others, explained = list[Case](), list[Suspect](), Counter[_Name]()
    for suspect in one_for_each_moment(threads_first(run, without_idle_workers(suspects))):
        checkpoint()
        is_its_turn = suspect.kind == "wait" or explained[_name(suspect)] < _EXPLAINED_OF_A_NAME
        if is_its_turn and explained.total() < _EXPLAINED:
            explained[_name(suspect)] += 1
            cases.append(Case(suspect, explain(run.profile, suspect.subject, exact=False)))
        else:
            others.append(suspect)

    found = []
    for group in _by_cause(run.index, without_echoes(run, [case for case in cases if not is_idle(run, case)])):
        # Those that were not looked into are counted with a cause only if all of their name that were have it.
        names = Counter(_name(case.suspect) for case in group)
        alike = [each for each in others if _name(each) in names and _is_repeat(group[0].suspect, each)]
        counted = [each for each in alike if names[_name(each)] == explained[_name(each)]]
        finding = finding_of(run.index, group, counted, len(counted) == len(alike) and not crowded & names.keys())
        if finding.kind != "wait" or finding.lost_ns >= max(run.duration * LEAST_SHARE, LEAST_NS):
            found.append(finding)
    found.sort(key=lambda finding: -finding.lost_ns)
    return [each for each in found if each.lost_ns >= found[0].lost_ns * _LEAST_OF_THE_FIRST][:_MOST_FINDINGS]


def _name(suspect: Suspect) -> _Name:
    return suspect.kind, suspect.subject.pattern or suspect.subject.name, suspect.subject.this.thread


def _is_repeat(worst: Suspect, other: Suspect) -> bool:
    """A far smaller loss in the same place is jitter. Waits on the path all add up."""
    return worst.kind == "wait" or other.lost_ns * 4 >= worst.lost_ns


def _by_cause(index: Index, cases: list[Case]) -> list[list[Case]]:
    """In each group the worst is first."""
    groups: defaultdict[object, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda each: -each.suspect.lost_ns):
        suspect, chain = case.suspect, case.explanation.chain
        cause = suspect.title if suspect.cause else _root_of(index, chain[-1].also or chain[-1])
        groups[suspect.kind == "wait", cause].append(case)
    return [[case for case in group if _is_repeat(group[0].suspect, case.suspect)] for group in groups.values()]


def _root_of(index: Index, root: Hop) -> tuple[object, ...]:
    name = event_of(index, root.evidence).name if root.evidence is not None and not root.functions else ""
    return pattern_of(thread_name(index, root.thread)), root.doing, name, root.part.detail, root.functions[:1]
