"""One constant shift for each recording, onto the clock of the first.

Recordings and clocks are tied together by the best evidence first, so the order of the recordings does not matter:

    1. the clock that a recording names, and its anchors    4. a guess, where the recordings then overlap
    2. sync points that two recordings share                5. the user's shift of one, for those tied to it
    3. anchors that are only roughly right

The user's shift always decides for its own recording. What is still apart is put after the rest, never over it.
"""

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from itertools import combinations, product
from typing import NamedTuple, Protocol

from ...core.model import Anchor, Array, ClockId, Id, Problem
from ...core.units import format_duration
from ..layout import Alignment
from .sync_points import MARK_ERROR_NS, Match, SyncPoints, match, narrow
from .ties import Base, Group, Tie, Ties

_EXACT_NS = 10**6
"""An anchor that may be further off is rough, and two that differ by more disagree."""
_NEAR_A_MARK_NS = 2 * 10**9
_HOUR_NS = 3600 * 10**9
_WEAKEST_LAST = ("first", "clock", "anchor", "event", "mark", "user", "guess")
_OF_ONE_RECORDING = (ClockId.UNKNOWN, ClockId.TIME_OF_DAY, ClockId.OWN)
_SINCE_BOOT = (ClockId.MONOTONIC, ClockId.BOOT, ClockId.SCHEDULER, ClockId.RAW)


class _Likeness(NamedTuple):
    """A time on one clock may be the time on the other, after adding `offset_ns` and a multiple of `period_ns`."""

    clock: ClockId
    other: ClockId
    offset_ns: int = 0
    period_ns: int = 0


_LIKENESSES = (
    *(_Likeness(ClockId.UNKNOWN, clock) for clock in (*_SINCE_BOOT, ClockId.WALL, ClockId.UNKNOWN)),
    *(_Likeness(later, earlier) for earlier, later in combinations(_SINCE_BOOT, 2)),
    _Likeness(ClockId.SCHEDULER, ClockId.SCHEDULER),
    _Likeness(ClockId.TAI, ClockId.WALL, -37 * 10**9),
    _Likeness(ClockId.TAI, ClockId.WALL),  # until something tells the kernel of leap seconds
    _Likeness(ClockId.TIME_OF_DAY, ClockId.WALL, period_ns=_HOUR_NS // 4),
    _Likeness(ClockId.TIME_OF_DAY, ClockId.TIME_OF_DAY, period_ns=24 * _HOUR_NS),
)
"""The likeliest first."""

_ADVICE = {
    "strace": "record with strace -ttt, beside perf record -k mono or with a mark that both hold: "
    'an instant ready, then access("MARK: ready", F_OK)',
    "perf-data": "record with perf record -k mono",
    "perf-script": "record with perf record -k mono, and print with perf script --header",
    "ftrace": "record with the trace_clock mono",
    "tracedat": "record with trace-cmd -C mono",
    "chrome": "have the program write CLOCK_MONOTONIC",
}
_STRANGERS = Problem(
    "guessed_clock", "It has no thread in common with what it was lined up with, so they may not be of one run."
)
_FROM_ZERO = Problem(
    "guessed_clock",
    f"Its times start near 0, so it may count from its own start. Next time, {_ADVICE['chrome']}. Or give --shift.",
)
_NO_TIMES = Problem("not_aligned", "It has no times, so all its samples are shown at the start.")


class Events(Protocol):
    """A recording's events, which are looked at only if clocks and anchors leave it apart."""

    @property
    def points(self) -> SyncPoints:
        """Its forks, execs and exits, and every instant as a mark; also `marks`, for those that have no tid."""

    @property
    def instants(self) -> SyncPoints:
        """Every instant as a mark, without its tid."""

    @property
    def marks(self) -> SyncPoints:
        """Those of them that a program made for lining up."""

    def calls(self, first_ns: int, last_ns: int) -> dict[Id, Array]:
        """By tid, a row of start and end for some system calls in that range."""

    def times(self, first_ns: int, last_ns: int) -> dict[Id, Array]:
        """By tid, in order, some times in that range at which a thread's events begin or end."""


class Timing(NamedTuple):
    """What is known of a recording's times."""

    name: str
    format: str
    clock: ClockId
    anchors: Sequence[Anchor]
    range_ns: tuple[int, int] | None
    """None if it has no times."""
    tids: AbstractSet[Id]
    events: Events
    shift_ns: int | None = None
    """The user's."""


def line_up(timings: Sequence[Timing]) -> list[tuple[Alignment, list[Problem]]]:
    return _LineUp(timings).run()


class _LineUp:
    def __init__(self, timings: Sequence[Timing]) -> None:
        self._timings = timings
        self._ranges = {n: each.range_ns for n, each in enumerate(timings) if each.range_ns}
        self._bases = {n: Base(timings[n].clock, 0, timings[n].format, n) for n in self._ranges}
        self._by_name = sorted(self._ranges, key=lambda n: timings[n].name)
        self._ties = Ties({self._bases[n]: self._ranges[n] for n in self._by_name})
        self._problems: list[list[Problem]] = [[] for _ in timings]

    def run(self) -> list[tuple[Alignment, list[Problem]]]:
        if not self._ranges:
            return [(Alignment(0, "first"), []) for _ in self._timings]
        # Monotonic goes before wall time, which can be set.
        stated = sorted(self._stated_ties(), key=lambda each: (max(each[0], _EXACT_NS), _is_to_wall(each[1]), each[0]))
        for error_ns, tie in stated:
            if error_ns <= _EXACT_NS:
                self._ties.join(tie)
        for tie in sorted(self._shared_ties(), key=lambda tie: (bool(tie.problem), tie.error_ns)):
            self._join_as_shown(tie, max(tie.error_ns or 0, MARK_ERROR_NS))
        for error_ns, tie in stated:
            self._join_as_shown(tie, error_ns)
        self._guess()
        return list(zip(self._place(), self._problems, strict=True))

    def _stated_ties(self) -> Iterator[tuple[int, Tie]]:
        """Each with the error that its recording gives for it."""
        boots = self._boots()
        for number, base in ((n, self._bases[n]) for n in self._by_name):
            timing, boot = self._timings[number], boots[number]
            own = [] if timing.clock in _OF_ONE_RECORDING else [Anchor(0, timing.clock, 0)]
            for anchor in (*own, *timing.anchors):
                is_wall = anchor.clock is ClockId.WALL
                # The scheduler clocks of perf and of ftrace are not the same.
                tool = timing.format.partition("-")[0] if anchor.clock is ClockId.SCHEDULER else ""
                clock = Base(anchor.clock, 0 if is_wall else boot, tool)
                by, why = ("clock", "") if anchor in own else ("anchor", f"the anchor in {timing.name}")
                error_ns = None if is_wall and boot else anchor.error_ns
                yield anchor.error_ns, Tie(base, clock, anchor.clock_ns - anchor.time_ns, by, error_ns, why)

    def _boots(self) -> dict[int, int]:
        """A number for each recording's boot. Within one, wall time is a constant from monotonic unless it is set."""
        wall, monotonic = (
            {n: found for n in self._by_name if (found := _reading(self._timings[n], clock))}
            for clock in (ClockId.WALL, ClockId.MONOTONIC)
        )
        errors = {n: wall[n][1] + monotonic[n][1] for n in monotonic if n in wall}

        def apart(one: int, other: int) -> int:
            return abs(wall[one][0] - monotonic[one][0] - wall[other][0] + monotonic[other][0])

        def run_together(one: int, other: int) -> bool:
            offset = monotonic[one][0] - monotonic[other][0] if one in monotonic else 0
            return self._share_a_thread([one], [other]) and _gap(self._ranges[one], self._ranges[other], offset) <= 0

        firsts: list[int] = []
        boots: dict[int, int] = {}
        for n in sorted(errors, key=errors.__getitem__):
            same = [first for first in firsts if apart(n, first) <= _EXACT_NS + errors[n] + errors[first]]
            if firsts and not same:
                same = [first for first in firsts if run_together(n, first)]
                other = (same or firsts)[0]
                self._problems[n].append(_disagreement(self._timings[other].name, apart(n, other), bool(same)))
            firsts += [] if same else [n]
            boots[n] = firsts.index(same[0] if same else n)
        anchored = dict(boots) if len(firsts) > 1 else {}
        for n in self._ranges.keys() - boots.keys():
            boots[n] = next((boot for other, boot in anchored.items() if run_together(n, other)), 0)
        return boots

    def _shared_ties(self) -> Iterator[Tie]:
        """Two files of one format are not compared: what they both hold is as likely to have happened twice."""
        timings, known = self._timings, set[int]()
        pairs = [pair for pair in combinations(self._by_name, 2) if timings[pair[0]].format != timings[pair[1]].format]

        def are_apart(one: int, other: int) -> bool:
            return not self._ties.are_joined(self._bases[one], self._bases[other])

        for one, other in pairs:
            if self._share_a_thread([one], [other]):
                known |= {one, other}
                if are_apart(one, other) and (found := match(timings[one].events.points, timings[other].events.points)):
                    yield self._tie_of(one, other, found)
        # A program may make up its tids, and in a container it has others than the kernel's.
        for pair in pairs:
            if not known.issuperset(pair) and are_apart(*pair):
                for one, other in pair, pair[::-1]:
                    marks = timings[one].events.marks
                    if marks and (found := match(marks, timings[other].events.instants)):
                        yield self._tie_of(one, other, found)._replace(problem=_STRANGERS)

    def _tie_of(self, one: int, other: int, found: Match) -> Tie:
        what, name, tid = found.key
        if self._timings[one].format == "strace":
            one, other, found = other, one, found._replace(offset_ns=-found.offset_ns)
        if what == "mark" and self._timings[other].format == "strace":
            time_ns = int(self._timings[other].events.points[found.key][0, 0])
            first, last = time_ns - _NEAR_A_MARK_NS, time_ns + _NEAR_A_MARK_NS
            calls = self._timings[other].events.calls(first, last)
            times = self._timings[one].events.times(first - found.offset_ns, last - found.offset_ns)
            found = narrow(found, ((times[tid], calls[tid]) for tid in times if tid in calls))
        by, why = ("mark", f"the mark {name!r}") if what == "mark" else ("event", f"the {what} of thread {tid}")
        return Tie(self._bases[one], self._bases[other], found.offset_ns, by, found.error_ns, why)

    def _join_as_shown(self, evidence: Tie, tolerance_ns: int) -> None:
        """If the evidence bears out that two clocks are one, that is more exact than the evidence itself."""
        if self._ties.are_joined(evidence.start, evidence.end):
            return
        shown = self._ties.between_groups(evidence)
        for tie, offset in self._likely_ties(self._ties.group(evidence.start), self._ties.group(evidence.end), shown):
            if (off_by := abs(offset - shown)) <= tolerance_ns and not _drifts(tie):
                by, error_ns = ("clock", 0) if tolerance_ns <= _EXACT_NS else (evidence.by, off_by + tolerance_ns)
                why = f"{evidence.why} shows that {tie.why}"
                evidence = tie._replace(by=by, error_ns=error_ns, why=why, problem=evidence.problem)
                break
        self._ties.join(evidence)

    def _likely_ties(self, one: Group, other: Group, near_ns: int) -> Iterator[tuple[Tie, int]]:
        """Guesses, each with the offset that it puts from one group to the other. `near_ns` chooses a time zone."""
        ours, theirs = _distinct_bases(one), _distinct_bases(other)
        for clock, like, offset, period in _LIKENESSES:
            for sign, starts, ends in (1, ours, theirs), (-1, theirs, ours):
                for start, end in product(starts.get(clock, ()), ends.get(like, ())):
                    tie = Tie(start, end, offset, "guess", None, self._describe(start, end))
                    if period:
                        periods = (sign * near_ns - self._ties.between_groups(tie) + period // 2) // period
                        tie = tie._replace(offset_ns=periods * period)
                    yield tie, sign * self._ties.between_groups(tie)

    def _describe(self, start: Base, end: Base) -> str:
        if start.recording is None:
            return f"the {start.clock} clock reads the same as the {end.clock} clock"
        if start.clock is end.clock and start.format == end.format:
            return f"the {start.format} files are on one clock"
        clock = f"the {end.clock} clock" if end.recording is None else f"{self._timings[end.recording].name}'s clock"
        return f"{self._timings[start.recording].name} is on {clock}"

    def _guess(self) -> None:
        tried: list[Group] = []
        # A group with a named clock goes first, as the others are likelier to be on that than on each other's.
        for group in sorted(self._ties.groups, key=lambda group: len(group.offsets) == len(group.recordings)):
            for other in list(tried):
                if tie := self._guess_between(group, other):
                    self._ties.join(tie)
                    group = self._ties.group(tie.start)
                    tried.remove(other)
            tried.append(group)

    def _guess_between(self, one: Group, other: Group) -> Tie | None:
        ours, theirs = (one.first_ns, one.last_ns), (other.first_ns, other.last_ns)
        for tie, offset in self._likely_ties(one, other, (sum(theirs) - sum(ours)) // 2):
            are_parts = tie.start.recording is not None and tie.start[:3] == tie.end[:3]
            if _gap(ours, theirs, offset) <= (_HOUR_NS if are_parts else 0):
                problem = None if self._share_a_thread(one.recordings, other.recordings) else _STRANGERS
                if _gap(ours, theirs, offset) < 0 and self._may_count_from_its_start(tie.start):
                    problem = _FROM_ZERO
                elif _drifts(tie):
                    advice = self._advice(one.recordings + other.recordings, ClockId.SCHEDULER, ClockId.RAW)
                    problem = Problem("guessed_clock", f"It may be off by tens of milliseconds or more. {advice}")
                return tie._replace(why=f"a guess that {tie.why}", problem=problem)
        return None

    def _may_count_from_its_start(self, base: Base) -> bool:
        """Hardly a program runs in the first second after boot."""
        return base.format == "chrome" and base.recording is not None and abs(self._ranges[base.recording][0]) < 10**9

    def _share_a_thread(self, ours: Sequence[int], theirs: Sequence[int]) -> bool:
        return any(not self._timings[a].tids.isdisjoint(self._timings[b].tids) for a in ours for b in theirs)

    def _advice(self, numbers: Sequence[int], *clocks: ClockId) -> str:
        """For those of some recordings that are on these clocks."""
        timings = [self._timings[number] for number in numbers]
        formats = {each.format for each in timings if each.clock in clocks and not each.anchors}
        steps = "; ".join(advice for format, advice in _ADVICE.items() if format in formats)
        return f"Next time, {steps or 'record one run, with every recorder on CLOCK_MONOTONIC'}."

    def _place(self) -> list[Alignment]:
        first = min(self._bases)
        goal, timings = self._bases[first], self._timings
        for number, base in self._bases.items():
            if (shift_ns := timings[number].shift_ns) is not None:
                self._ties.join(Tie(base, goal, shift_ns, "user", 0, f"the shift given for {timings[number].name}"))
        placed = self._alignments(goal)
        for number, timing in enumerate(timings):
            if timing.shift_ns is not None:
                placed[number] = Alignment(timing.shift_ns, "user", 0, how="the shift that was given")
                self._problems[number].clear()
        start_ns = min(self._ranges[n][0] + each.shift_ns for n, each in placed.items() if n in self._ranges)
        end_ns = max(self._ranges[n][1] + each.shift_ns for n, each in placed.items() if n in self._ranges)
        for group in sorted(self._ties.groups, key=lambda group: min(group.recordings)):
            if goal in group.offsets:
                continue
            moved = end_ns + max((group.last_ns - group.first_ns) // 20, 1) - group.first_ns
            end_ns = group.last_ns + moved
            advice = self._advice([first, *group.recordings], *set(ClockId) - {ClockId.MONOTONIC})
            message = f"Nothing ties its clock to that of {timings[first].name}, so it is shown after it. {advice}"
            for number in group.recordings:
                shift_ns = group.offsets[self._bases[number]] + moved
                placed[number] = Alignment(shift_ns, "none", None, False, "not lined up; shown after the others")
                self._problems[number].append(Problem("not_aligned", f"{message} Or give --shift FILE=TIME."))
        for number in set(range(len(timings))) - placed.keys():
            placed[number] = Alignment(start_ns, "none", None, False, "it has no times")
            self._problems[number].append(_NO_TIMES)
        return [placed[number] for number in range(len(timings))]

    def _alignments(self, goal: Base) -> dict[int, Alignment]:
        """For the recordings that are tied to one."""
        offsets, found = self._ties.group(goal).offsets, {}
        for base, way in self._ties.ways_to(goal):
            if base.recording is not None:
                by = max((tie.by for tie in way), key=_WEAKEST_LAST.index, default="first")
                errors = [tie.error_ns for tie in way if tie.error_ns is not None]
                reasons = list(dict.fromkeys(tie.why for tie in way if tie.why))
                how = "; ".join(reasons) or (f"the {base.clock} clock" if way else "it gives the trace its clock")
                error_ns = sum(errors) if len(errors) == len(way) else None
                found[base.recording] = Alignment(offsets[base] - offsets[goal], by, error_ns, how=how)
                self._problems[base.recording] += dict.fromkeys(tie.problem for tie in way if tie.problem)
        return found


def _is_to_wall(tie: Tie) -> bool:
    return tie.end.clock is ClockId.WALL


def _drifts(tie: Tie) -> bool:
    return not {tie.start.clock, tie.end.clock}.isdisjoint((ClockId.SCHEDULER, ClockId.RAW))


def _reading(timing: Timing, clock: ClockId) -> tuple[int, int] | None:
    """The offset from a recording's times to a clock, and its error, if it says."""
    offsets = [(each.clock_ns - each.time_ns, each.error_ns) for each in timing.anchors if each.clock is clock]
    return (0, 0) if timing.clock is clock else min(offsets, key=lambda each: each[1], default=None)


def _gap(ours: tuple[int, int], theirs: tuple[int, int], offset_ns: int) -> int:
    """Between two ranges, once the first is moved. It is negative if they overlap."""
    return max(ours[0] + offset_ns - theirs[1], theirs[0] - ours[1] - offset_ns)


def _distinct_bases(group: Group) -> dict[ClockId, list[Base]]:
    """By clock, those that a guess can be about. Of many files on one clock, one stands for all."""
    distinct = {
        (base.clock, base.format, offset): base
        for base, offset in group.offsets.items()
        if base.recording is None or base.clock in _OF_ONE_RECORDING
    }
    found: dict[ClockId, list[Base]] = {}
    for base in distinct.values():
        found.setdefault(base.clock, []).append(base)
    return found


def _disagreement(other: str, apart_ns: int, is_one_boot: bool) -> Problem:
    reason = (
        "The time was set between their starts, so a recording on wall time alone may be off by as much."
        if is_one_boot
        else "They are from two boots or machines, or the time was set; they were lined up by wall time."
    )
    return Problem("anchors_differ", f"Its anchor and that of {other} differ by {format_duration(apart_ns)}. {reason}")
