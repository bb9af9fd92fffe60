"""A span, a period, a state or a range of one thread, set against a typical one where it has a like."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.units import format_duration, format_number, format_time
from ...index.reading.store import Index
from ..profiles.profile import Profile
from ..tables.table import Row
from ..timeline.busy import busy_of
from .chain import follow
from .hops import Doing, Hop
from .links.scheduler import rival_of, woken_by
from .parts import Part, by_function, compared, paired
from .stretch import ITSELF, NO_SPAN, Share, Stretch
from .threads import event_of
from .wording import CAUSE_LENGTH, advice_on, cause_of, doing, thread_name

SECTIONS = ("spans", "thread", "calls", "functions", "meanwhile")
_WAITS_LOOKED_INTO = 4
_OTHERS_SHOWN = 5
_USUAL_SPREAD, _SHORT_SPREAD, _SHORT_NS = 0.2, 0.6, 5_000_000
"""By how much of the median an instance may exceed it and still be ordinary. A span may by more, if that is short."""


@dataclass
class Explanation:
    """The chain is quick, and the sections take a pass over all of the stretch: each is found when asked for."""

    profile: Profile
    name: str
    this: Stretch
    typical: Stretch | None = None
    instances: int = 1
    pattern: str = ""
    """That of the instances, if they are not just those of its name."""
    noun: str = ""
    """What it is, unless it is a span: `period`, or `stretch`."""
    late: "Explanation | None" = None
    """Of a period of its name that lost far more than it did."""

    @property
    def index(self) -> Index:
        return self.this.index

    @property
    def extra_ns(self) -> int:
        return self.this.duration - (self.typical.duration if self.typical else 0)

    @property
    def headline(self) -> str:
        this, start = self.this, format_time(self.this.start - self.index.header.start_ns)
        place = f"{format_duration(this.duration)} at {start} on {self.index.catalog.threads[this.thread].label}"
        if self.noun == "stretch":
            return f"{self.name + ' for ' if self.name else 'The '}{place}."
        text = f"{self.name} took {place}" if not self.noun else f"From one {self.name} to the next took {place}"
        if not self.typical:
            return f"{text}. It is the only one, so there is nothing typical to set it against."
        instances = f"{format_number(self.instances)} {self.pattern}".rstrip()
        return f"{text}; the median of {instances} took {format_duration(self.typical.duration)}."

    @property
    def is_ordinary(self) -> bool:
        spread = _SHORT_SPREAD if self.extra_ns < _SHORT_NS and not self.noun else _USUAL_SPREAD
        return self.extra_ns <= (self.typical.duration * spread if self.typical else 0)

    @cached_property
    def chain(self) -> list[Hop]:
        if self.late or self.is_ordinary:
            return self.late.chain if self.late else []
        return follow(self.profile, self.this, self.typical)

    @property
    def cause(self) -> str:
        if late := self.late:
            start = format_time(late.this.end - self.index.header.start_ns, 10**6)
            lead = f"More was lost at {start}, where one began {format_duration(late.extra_ns)} late: "
            return lead + cause_of(self.chain, late.extra_ns, True, CAUSE_LENGTH - len(lead))
        if self.chain:
            return cause_of(self.chain, self.extra_ns, self.typical is not None)
        return "Nothing is unusual: it took about as long as the others." if self.typical else "It took no time."

    @cached_property
    def sections(self) -> dict[str, list[Part]]:
        """Each is sorted by how much it adds. `spans` and `thread` each add up to the whole."""
        this, typical, found = self.this, self.typical, {"spans": compared("spans", self.this, self.typical)}
        if this.is_async:
            return found
        found["thread"] = compared("states", this, typical) or self._by_cpu_time()
        for part in found["thread"][:_WAITS_LOOKED_INTO]:
            part.note = _ended_by(self.index, part.this.evidence) if part.is_state else ""
        found["calls"] = [p for p in compared("calls", this, typical) if this.id is None or p.this.evidence != this.id]
        own = by_function(self.profile, this) if len(this.rows.samples) else {}
        found["functions"] = paired(own, by_function(self.profile, typical) if typical else {}) if own else []
        found["meanwhile"] = _meanwhile(self.chain[-1]) if self.chain else []
        return {section: parts for section, parts in found.items() if parts}

    @property
    def missing(self) -> list[str]:
        """What the trace does not tell."""
        if self.this.is_async:
            return ["An async span has no thread of its own, so waits and samples are not laid to it."]
        lacks = {
            "thread": "No scheduler events cover it, so whether the thread ran or waited is not known.",
            "functions": "No samples fall inside it, so no function is named.",
        }
        if self.chain and self.chain[0].doing in (Doing.WAITING, Doing.SLEEPING):  # the name of the span tells
            del lacks["thread"]
        advice = [text for text in (advice_on(self.chain) if self.chain else ()) if text not in self.cause]
        return advice + [text for section, text in lacks.items() if section not in self.sections]

    def _by_cpu_time(self) -> list[Part]:
        """Without the scheduler, a span's CPU time still tells running from not."""

        def shares(span: Stretch | None) -> dict[tuple[str, str], Share]:
            if not span or (cpu := span.cpu_ns) is None:
                return {}
            cpu = min(cpu, span.duration)
            return {("running", ""): Share(cpu, 1), ("off the CPU", ""): Share(span.duration - cpu, 1)}

        own, usual = shares(self.this), shares(self.typical)
        return sorted(paired(own, usual), key=lambda part: -part.extra) if own and (usual or not self.typical) else []

    def parts(self, section: str, top: int | None) -> list[Part]:
        """The first few, and one for all the others, so that they still add up."""
        parts = self.sections[section]
        if top is None or len(parts) <= top + 1:
            return parts
        this, typical = (
            Share(sum(share.amount for share in shares), sum(share.events for share in shares))
            for shares in zip(*((part.this, part.typical) for part in parts[top:]), strict=True)
        )
        return [*parts[:top], Part(f"({len(parts) - top:,} others)", "", this, typical)]

    def rows(self, section: str, top: int | None = None) -> list[Row]:
        unit, events = "" if section == "functions" else "_ns", self.index.events
        return [
            {
                "name": part.name,
                "detail": part.detail,
                "note": part.note,
                f"this{unit}": part.this.amount,
                f"typical{unit}": part.typical.amount,
                f"extra{unit}": part.extra,
                "count": part.this.events,
                "typical_count": part.typical.events,
                "evidence_ns": None if part.this.evidence is None else int(events(part.this.evidence)["start"][0]),
            }
            for part in self.parts(section, top)
        ]

    def hops(self) -> list[Row]:
        """The chain, from the waiter to the root."""
        threads = [self.index.catalog.threads[hop.thread] for hop in self.chain]
        return [
            {
                "pid": thread.pid,
                "tid": thread.tid,
                "thread": thread.name,
                "start_ns": hop.times[0],
                "duration_ns": hop.times[1] - hop.times[0],
                "doing": doing(hop),
                "link": hop.link and hop.link.how,
                "inferred": bool(hop.link and hop.link.advice),
            }
            for hop, thread in zip(self.chain, threads, strict=True)
        ]

    def as_dict(self, top: int | None = None) -> dict[str, Any]:
        thread = self.index.catalog.threads[self.this.thread]
        return {
            "name": self.name,
            "cause": self.cause,
            "chain": self.hops(),
            "pid": thread.pid,
            "tid": thread.tid,
            "start_ns": self.this.start,
            "duration_ns": self.this.duration,
            "instances": self.instances,
            "pattern": self.pattern or None,
            "typical_start_ns": self.typical and self.typical.start,
            "typical_ns": self.typical and self.typical.duration,
            "extra_ns": self.extra_ns,
            **{section: self.rows(section, top) if section in self.sections else [] for section in SECTIONS},
            "left_out": {
                section: len(parts) - top
                for section, parts in self.sections.items()
                if top is not None and len(parts) > top + 1
            },
            "missing": self.missing,
        }


def _ended_by(index: Index, state_id: int | None) -> str:
    """Who ended a wait, or who had the CPU meanwhile; nothing if the trace does not say."""
    if state_id is None or (state := event_of(index, state_id)).name == "running":
        return ""
    link = (
        rival_of(Stretch(index, state.thread, state.start, state.end))
        if state.name == "runnable"
        else woken_by(index, state)
    )
    if not link or (link.advice and state.name == "runnable"):
        return ""
    who = link.how if link.thread is None else index.catalog.threads[link.thread].label
    return f"while {who} had {link.how}" if state.name == "runnable" else f"woken by {who}"


def _meanwhile(last: Hop) -> list[Part]:
    """Where a wait leads to nobody, the busiest other threads and their longest spans. None of them is blamed."""
    if last.doing in (Doing.RUNNING, Doing.SLEEPING, Doing.CALLING) or last.link:
        return []
    index, (start, end) = last.stretch.index, last.times
    busy, parts = busy_of(index).between(start, end), []
    for thread in np.argsort(-busy, kind="stable")[: _OTHERS_SHOWN + 1].tolist():
        if thread != last.thread and busy[thread] * 20 >= end - start > 0:
            spans = compared("spans", Stretch(index, thread, start, end), None)
            span = next((part for part in spans if part.name not in (NO_SPAN, ITSELF)), None)
            share = Share(int(busy[thread]), 1, span.this.evidence if span else None)
            parts.append(Part(thread_name(index, thread), f"in {span.name}" if span else "", share, Share(0)))
    return parts
