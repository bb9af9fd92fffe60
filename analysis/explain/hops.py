"""The one thing that takes most of a stretch, or most of what it has over a typical one."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ...core.model import Kind, Role
from ...index.reading.store import Index
from ..profiles.profile import Profile
from ..timeline.busy import busy_of
from ..timeline.navigation import events_at, parent
from ..timeline.waits import are_waits, is_wait, sounds_idle
from .links import link_of
from .links.link import TIMER, TRACER, Link, Wait
from .links.scheduler import rival_of
from .links.spans import by_lock_events, ends_with_a_reply
from .needs import is_needed
from .parts import Part, compared, hot_stack
from .stretch import ITSELF, NO_SPAN, Share, Stretch
from .threads import Event, event_of, listed, threads_of

_LEAST_SAMPLES = 8
_MAY_WAIT = re.compile(r"(?i)(?<!b)lock|mutex|acquire|sync|fence|barrier|recv|receive")
_ON_FILES = re.compile(r"[fp]?(?:read|write)v?(?:64)?|(?:f|fdata|m)?sync|fflush")
_MOST = 0.5
"""The share of the time to be explained that makes a part the reason."""


class Doing(Enum):
    RUNNING = auto()
    CALLING = auto()
    """In system calls that no thread is known to have ended: on a file, as a rule."""
    WAITING = auto()
    SLEEPING = auto()
    """Until a timer."""
    RUNNABLE = auto()
    OFF_CPU = auto()
    """For a reason that the trace does not have."""
    UNRECORDED = auto()
    """In no span, on a thread of which there is nothing else."""


@dataclass(frozen=True)
class Hop:
    stretch: Stretch
    doing: Doing
    part: Part
    """What took the time. Its name is that of a span or a call, if it has one."""
    wait: Wait | None = None
    """The longest of the part."""
    link: Link | None = None
    within: str = ""
    """The innermost span that holds most of the time, unless that is the part."""
    functions: tuple[str, ...] = ()
    """Innermost first."""
    sample: int | None = None
    second: Part | None = None
    """Another span or call that adds much, at the end of a chain."""
    also: "Hop | None" = None
    """If it was kept off the CPU but also had far more to do than usual, what that was."""
    is_by_samples: bool = False
    """Whether it is taken to be off the CPU only because it was not sampled."""

    @property
    def thread(self) -> int:
        return self.stretch.threads.during(self.stretch.thread, *self.times)

    @property
    def times(self) -> tuple[int, int]:
        """Of its wait, if one takes most of the part."""
        if self.wait and not self.is_one_of_many:
            return max(self.wait.start, self.stretch.start), min(self.wait.end, self.stretch.end)
        return self.stretch.start, self.stretch.end

    @property
    def is_one_of_many(self) -> bool:
        """Whether its longest wait is less than half of the part."""
        return self.wait is not None and (self.wait.end - self.wait.start) * 2 < self.part.extra

    @property
    def is_needed(self) -> bool:
        """Whether its thread had need of what it waited for, and was not merely idle."""
        return bool(self.wait and self.wait.call and is_needed(self.stretch.index, self.wait.call))

    @property
    def evidence(self) -> int | None:
        return self.sample if self.part.this.evidence is None else self.part.this.evidence


def hop_of(profile: Profile, this: Stretch, typical: Stretch | None, is_rival: bool = False) -> Hop:
    """A rival is known to have been running."""
    extra = this.duration - (typical.duration if typical else 0)
    held = None if is_rival or this.is_async else _held_up(this, typical, extra)
    hop = held or _running(profile, this, typical, extra)
    if typical and hop.doing in (Doing.RUNNABLE, Doing.OFF_CPU):
        more = extra - hop.part.extra
        hop = (
            replace(hop, also=_running(profile, this, typical, extra))
            if more >= max(2 * typical.duration, extra / 20)
            else hop
        )
    if hop.wait and not hop.within:
        hop = replace(hop, within=_span_around(this, *hop.times))
    return hop


def _held_up(this: Stretch, typical: Stretch | None, extra: int) -> Hop | None:
    """By the surest of what the trace has: states, calls, the names of spans, CPU time, and the gaps between spans."""
    index, states, calls = this.index, compared("states", this, typical), compared("calls", this, typical)
    runnable = next((part for part in states if part.name == "runnable"), None)
    asleep = [part for part in states if part.name in ("sleeping", "blocked")]
    stopped = sum(part.extra for part in [*asleep, *filter(None, [runnable])])
    if runnable and runnable.this.evidence is not None and runnable.extra * 2 >= stopped >= extra * _MOST:
        state = event_of(index, runnable.this.evidence)
        is_one = (state.end - state.start) * 2 >= runnable.extra
        wait = Wait(state.thread, *((state.start, state.end) if is_one else (this.start, this.end)), None, state)
        return Hop(this, Doing.RUNNABLE, runnable, wait, rival_of(this))
    if _take_most(calls, extra):
        hop = _waiting(this, _by_name(calls))
        second = next((part for part in calls if part.name != hop.part.name and part.extra * 5 >= extra), None)
        return replace(hop, second=None if hop.link and hop.link.thread is not None else second)
    if asleep and stopped >= extra * _MOST:
        return _waiting(this, asleep[0])
    if any(part.name == "running" and part.extra >= extra * _MOST for part in states):
        return None
    if _take_most(waits := compared("waits", this, typical), extra):
        return _waiting(this, waits[0])
    if _take_most(off_cpu := compared("off_cpu", this, typical), extra):
        hop, total = _guessed(this, Doing.OFF_CPU, off_cpu[0]), sum(part.extra for part in off_cpu)
        # Each part is rounded up to 0 where the two clocks disagree.
        total = min(total, this.duration - (this.cpu_ns or 0))
        return hop if hop.part.extra >= total * 0.8 else Hop(this, hop.doing, Part(NO_SPAN, "", Share(total), Share(0)))
    spans, sampled = compared("spans", this, typical), _sampled_ns(this, typical, extra)
    between = [part for part in spans if part.name == NO_SPAN and part.extra * 4 >= extra]
    if off_cpu and between and between[0].extra < extra * _MOST and _take_most([*between, *off_cpu], extra):
        return Hop(
            this,
            Doing.OFF_CPU,
            replace(between[0], this=Share(sum(p.extra for p in between + off_cpu)), typical=Share(0)),
        )
    if not spans or (sampled is not None and sampled >= extra * (1 - _MOST) * 0.7):
        return None
    if spans[0].name == NO_SPAN and spans[0].extra >= extra * _MOST and not len(this.rows.calls):
        return _unrecorded(this, spans[0])
    if sampled is None or off_cpu:
        return None
    return replace(_guessed(this, Doing.OFF_CPU, spans[0]), is_by_samples=True)


def _sampled_ns(this: Stretch, typical: Stretch | None, extra: int) -> float | None:
    """How much more its samples stand for. None unless its thread was being sampled, often enough to tell."""
    if not len(rows := this.rows.samples) or extra < _LEAST_SAMPLES * busy_of(this.index).sample_ns:
        return None
    added = this.sampled_ns - (typical.sampled_ns if typical else 0)
    is_between = len(this.threads.before(rows, this.start, 1)) and len(this.threads.after(rows, this.end, 1))
    return added if is_between or added >= extra * _MOST else None


def _take_most(parts: list[Part], extra: int) -> bool:
    return sum(part.extra for part in parts) >= extra * _MOST > 0


def _by_name(calls: list[Part]) -> Part:
    """The first; or if that is only one of many files, all calls of its name."""
    alike = [part for part in calls if part.name == calls[0].name]
    if calls[0].extra * 3 >= sum(part.extra for part in alike):
        return calls[0]
    this, typical = (
        shares[0]._replace(amount=sum(share.amount for share in shares), events=sum(share.events for share in shares))
        for shares in zip(*((part.this, part.typical) for part in alike), strict=True)
    )
    return Part(calls[0].name, "", this, typical)


def _waiting(this: Stretch, part: Part) -> Hop:
    if part.this.evidence is None:
        return Hop(this, Doing.WAITING, part)
    index, wait = this.index, wait_at(this, part.this.evidence)
    if wait.call and not part.is_state and (outer := _waiting_caller(index, wait.call)):
        part, wait = replace(part, name=outer.name, detail=outer.detail), wait._replace(call=outer)
    if part.is_state:
        part = replace(part, name=wait.call.name if wait.call else "", detail=wait.call.detail if wait.call else "")
    only_waits = not wait.call or bool(are_waits(index.events(wait.call.id))[0])
    # One of many short calls stands for nothing, and one on a file is ended by the disk.
    link = link_of(index, wait) if (wait.end - wait.start) * 200 >= part.extra or only_waits else None
    if link and link.thread is not None:
        return Hop(this, Doing.WAITING, part, wait, link)
    link = None if link and link.how == TRACER else link
    if wait.state and not wait.call:  # without calls, only an interrupt tells a timer from a wait for someone
        doing = Doing.CALLING if wait.state.name == "blocked" else Doing.SLEEPING if link else Doing.WAITING
        return Hop(this, doing, part, wait, link)
    if link and link.how == TIMER:
        return Hop(this, Doing.SLEEPING, part, wait)
    return Hop(this, Doing.WAITING if only_waits else Doing.CALLING, part, wait, link)


def _waiting_caller(index: Index, wait: Event) -> Event | None:
    """The library's call around it, where a tracer adds spans of its own for the time that a thread is switched out."""
    if (caller := parent(index, wait.id)) is None or threads_of(index).are_calls(index.events(wait.id))[0]:
        return None
    span = index.events(caller)
    outer = event_of(index, caller)
    may_block = are_waits(span)[0] or _ON_FILES.fullmatch(outer.name)
    return outer if may_block and span["duration"][0] < 2 * (wait.end - wait.start) else None


def wait_at(stretch: Stretch, id: int) -> Wait:
    """For a state, a system call or another span that waits."""
    index, event = stretch.index, event_of(stretch.index, id)
    if index.events(id)["kind"][0] == Kind.ACTIVITY:
        call = int(stretch.calls_at(index.events(id)["start"] // 2 + event.end // 2)[0])
        return Wait(event.thread, event.start, event.end, event_of(index, call) if call >= 0 else None, event)
    return Wait(
        event.thread,
        event.start,
        event.end,
        event,
        _longest_sleep(Stretch(index, event.thread, event.start, event.end)),
    )


def _longest_sleep(call: Stretch) -> Event | None:
    asleep = (states.where(np.isin(states["name"], call.threads.asleep)) for states, _ in call.events(call.rows.states))
    longest = [int(states["id"][states["duration"].argmax()]) for states in asleep if len(states)]
    return max(listed(call.index.events(longest)), key=lambda state: state.end - state.start, default=None)


def _guessed(this: Stretch, doing: Doing, part: Part) -> Hop:
    """In a span whose own time is most of the part, it may have been waiting for another thread."""
    span = None if part.this.evidence is None else event_of(this.index, part.this.evidence)
    if not span or this.index.events(span.id)["self"][0] * 2 < part.extra:
        return Hop(this, doing, part)
    wait = Wait(span.thread, span.start, span.end, span)
    return Hop(this, doing, part, wait, link_of(this.index, wait))


def _unrecorded(this: Stretch, gap: Part) -> Hop:
    wait = Wait(this.thread, *this.longest_gap())
    following = listed(this.threads.after(this.span_rows, wait.end, 1))
    if following and wait.end == this.end:
        wait = wait._replace(end=following[0].start)
    link = link_of(this.index, wait) if (wait.end - wait.start) * 2 >= gap.extra else None
    return Hop(this, Doing.UNRECORDED, gap, wait, link)


def _running(profile: Profile, this: Stretch, typical: Stretch | None, extra: int) -> Hop:
    parts = compared("spans", this, typical)
    named = [part for part in parts if part.name != NO_SPAN and not _is_call(this, part)]
    ran = next((each.extra for each in compared("states", this, typical) if each.name == "running"), 0)
    unnamed = Part(NO_SPAN, "", Share(ran if 0 < ran < extra else extra), Share(0))
    part = named[0] if named and named[0].extra * 5 >= parts[0].extra else unnamed
    holders = [each for each in compared("totals", this, typical) if each.extra >= extra * _MOST]
    holders = sorted((each for each in holders if not _is_call(this, each)), key=lambda each: int(each.detail))
    # What the typical one lacks altogether tells more than where, deep inside it, the time went.
    new = [each for each in holders if typical and not each.typical.events]
    around = new[:1] or holders[-1 if typical else -2 :]
    within = next((each.name for each in reversed(around) if each.name != part.name), "")
    if part.name in (ITSELF, NO_SPAN) and not (this.is_async or len(this.rows.states)):
        part = _inside_on_another_row(this, extra) or part
    second = next((each for each in named[1:2] if part.extra * 2 < extra and each.extra * 8 >= extra), None)
    functions, sample = hot_stack(profile, this, typical) if len(this.rows.samples) else ([], None)
    if functions and is_wait(functions[0]):  # some profilers sample threads that sleep
        usual = hot_stack(profile, typical, None)[0][:1] if typical else []
        waited = Share(typical.duration if typical and usual == functions[:1] else 0)
        return Hop(this, Doing.WAITING, Part(functions[0], "", Share(extra + waited.amount, 1, sample), waited))
    hop = Hop(this, Doing.RUNNING, part, within=within, functions=tuple(functions), sample=sample, second=second)
    knows_it_ran = functions or len(this.rows.states) or len(this.rows.calls) or this.is_async
    if knows_it_ran or part.this.evidence is None or this.index.events(part.this.evidence)["cpu"][0] >= 0:
        return hop
    name = (span := event_of(this.index, part.this.evidence)).name
    is_named_so = sounds_idle(name) or _MAY_WAIT.search(name)
    may_wait = is_named_so or ends_with_a_reply(this.index, span.id) or by_lock_events(this.index, span)
    guess = _guessed(this, Doing.WAITING, part) if may_wait else hop
    return guess if guess.link or sounds_idle(name) else hop


def _inside_on_another_row(this: Stretch, extra: int) -> Part | None:
    """The shortest span that its thread began in it, and that holds most, without being nested in it.

    Scripts mark their own phases with async spans. And a span that overlaps another is in a lane without its children.
    """
    rows, table = this.threads.live_rows(Kind.SPAN, this.start, this.end, Role.ASYNC), this.index.rows
    if this.id is not None and (span := this.index.events(this.id))["lane"][0]:
        own = this.rows.spans
        rows = np.append(rows, own[(table.track[own] == span["track"][0]) & (table.lane[own] != span["lane"][0])])
    spans = events_at(this.index, rows, (this.start + this.end) // 2)
    is_inside = (spans["start"] >= this.start) & (spans["end"] <= this.end) & (spans["thread"] == this.thread)
    if not len(spans := spans.where(is_inside & (spans["duration"] >= extra * _MOST))):
        return None
    inner = min(listed(spans), key=lambda each: each.end - each.start)
    return Part(inner.name, "", Share(min(inner.end - inner.start, extra), 1, inner.id), Share(0, 1))


def _is_call(this: Stretch, part: Part) -> bool:
    return part.this.evidence is not None and bool(this.threads.are_calls(this.index.events(part.this.evidence))[0])


def _span_around(this: Stretch, start: int, end: int) -> str:
    """The innermost of the program's own that is about as long as this time."""
    spans = events_at(this.index, this.span_rows, (start + end) // 2)
    spans = this.index.events([*spans["id"].tolist(), *([] if this.id is None else [this.id])])
    fits = (spans["duration"] * 2 >= end - start) & (spans["duration"] <= 3 * (end - start))
    spans = spans.where(fits & ~this.threads.are_calls(spans) & ~are_waits(spans))
    return this.index.string(int(spans["name"][spans["duration"].argmin()])) if len(spans) else ""
