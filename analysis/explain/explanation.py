"""One span set against the median instance of its name, part by part."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.arrays import unique
from ...core.errors import TraceError
from ...core.model import Kind, Role
from ...core.units import format_duration, format_number, format_time
from ...index.reading.store import BlockEvents, Index
from ..profiles.profile import Profile
from ..scope.filter_syntax import quote
from ..scope.name_patterns import pattern_instead
from ..scope.naming_hint import no_such_name
from ..scope.selection import Scope, restrict, select
from ..tables.grouping import grouping_by
from ..tables.statistics import of_spans, of_spans_named
from ..tables.table import Row
from .parts import ITSELF, UNKNOWN, Share, Shares, Span, by_descendant, by_state, by_system_call, culprit

SECTIONS = ("spans", "thread", "calls", "functions")
_WAITS_LOOKED_INTO = 4


@dataclass
class Part:
    name: str
    detail: str
    this: Share
    typical: Share
    is_state: bool = False
    note: str = ""

    @property
    def extra(self) -> float:
        return self.this.amount - self.typical.amount

    @property
    def label(self) -> str:
        name = "waiting for a CPU" if self.is_state and self.name == "runnable" else self.name
        detail = f" in {self.detail}" if self.is_state else f" {self.detail}"
        return name + (detail if self.detail else "") + (f", {self.note}" if self.note else "")


@dataclass
class Explanation:
    name: str
    span: Span
    typical: Span | None
    instances: int
    pattern: str = ""
    """That of the instances, if they are not just those of its name."""
    sections: dict[str, list[Part]] = field(default_factory=dict)
    """Each is sorted by how much it adds. `spans` and `thread` each add up to the whole."""
    missing: list[str] = field(default_factory=list)

    @property
    def extra_ns(self) -> int:
        return self.span.duration - (self.typical.duration if self.typical else 0)

    @property
    def headline(self) -> str:
        span = self.span
        start = format_time(span.start - span.index.header.start_ns)
        thread = span.index.catalog.threads[span.thread].label
        text = f"{self.name} took {format_duration(span.duration)} at {start} on {thread}"
        if not self.typical:
            return f"{text}. It is the only one, so there is nothing typical to set it against."
        instances = f"{format_number(self.instances)} {self.pattern}".rstrip()
        return f"{text}; the median of {instances} took {format_duration(self.typical.duration)}."

    @property
    def cause(self) -> str:
        """A wait that accounts for most of the extra time, or else the spans that add most."""
        if self.extra_ns <= 0:
            return "It is not slower than that."
        waits = [part for part in self.sections.get("thread", ()) if part.name not in ("running", UNKNOWN)]
        part = (waits or self.sections.get("calls") or self.sections["spans"])[0]
        if 2 * part.extra < self.extra_ns or part in self.sections["spans"][:1]:
            part = self.sections["spans"][0]
        label = f"{self.name} itself" if part.name == ITSELF else part.label
        whole = "the extra" if self.typical else "the"
        text = f"{label}: {format_duration(part.extra)} of {whole} {format_duration(self.extra_ns)}"
        if self.typical and part.this.events != part.typical.events:
            times = "time" if part.this.events == 1 else "times"
            text += f", {part.this.events:,} {times} where the median has {part.typical.events:,}"
        return f"{text}."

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
        unit, events = "" if section == "functions" else "_ns", self.span.index.events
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

    def as_dict(self, top: int | None = None) -> dict[str, Any]:
        thread = self.span.index.catalog.threads[self.span.thread]
        return {
            "name": self.name,
            "cause": self.cause,
            "pid": thread.pid,
            "tid": thread.tid,
            "start_ns": self.span.start,
            "duration_ns": self.span.duration,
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


def explain(profile: Profile, scope: Scope, name: str, id: int | None = None) -> Explanation:
    """The span `id`, or else the slowest of this name or pattern in scope. A lone one is set against its pattern."""
    index, named = profile.index, scope.narrowed(f"name={quote(name)}")
    if id is not None and index.events(id)["kind"][0] != Kind.SPAN:
        raise TraceError("only a span can be explained")
    figures, pattern = next(iter(of_spans_named(index, scope, name)), {}), ""
    if figures and id is None:
        id = _lasting(index, named, figures["max_ns"])
    if figures.get("count", 0) < 2 and (wanted := pattern_instead(name, occurs=id is not None)):
        alike = scope.narrowed(f"pattern={quote(wanted)}")
        row = next((row for part in of_spans(grouping_by(index, "pattern"), alike) for row in part.rows()), {})
        if row.get("count", 0) > figures.get("count", 0):
            figures, named, pattern = row, alike, wanted
    if not figures and id is None:
        raise no_such_name(index, scope, name, "span")
    span = Span(index, _lasting(index, named, figures["max_ns"]) if id is None else id)
    typical = Span(index, _lasting(index, named, figures["p50_ns"])) if figures.get("count", 0) > 1 else None
    name = index.string(int(index.events(span.id)["name"][0])) if pattern else name
    found = Explanation(name, span, typical, figures.get("count", 1), pattern)

    def compare(section: str, divide: Any) -> bool:
        if this := divide(span):
            usual: Shares = divide(typical) if typical else {}
            if section == "thread" and typical and not usual:
                usual = {(UNKNOWN, ""): Share(typical.duration)}
            parts = [
                Part(key[0], key[1], this.get(key, Share(0)), usual.get(key, Share(0)), section == "thread")
                for key in this | usual
            ]
            if section != "functions":  # those come as `top` orders them, by the weight of their samples
                parts.sort(key=lambda part: (-part.extra, part.name, part.detail))
            found.sections[section] = parts
        return bool(this)

    compare("spans", by_descendant)
    if span.is_async:
        found.missing.append("An async span has no thread of its own, so waits and samples are not laid to it.")
        return found
    if compare("thread", by_state):
        for part in found.sections["thread"][:_WAITS_LOOKED_INTO]:
            part.note = "" if part.this.evidence is None else culprit(index, part.this.evidence)
    else:
        found.missing.append("No scheduler events cover it, so whether the thread ran or waited is not known.")
    compare("calls", by_system_call)
    if not (profile.has_samples and compare("functions", lambda each: _by_function(profile, each))):
        found.missing.append("No samples fall inside it, so no function is named.")
    return found


def _lasting(index: Index, scope: Scope, duration_ns: int) -> int:
    """A span in scope of just this duration. The directory of pages says which blocks can have one."""
    blocks = unique(index.pages["event"][index.pages["peak"] >= duration_ns] >> 32).tolist()
    for block in sorted(set(blocks) & set(index.find_blocks([Kind.SPAN]))):
        events = BlockEvents(index, block)
        if len(found := restrict(events.where(events["duration"] == duration_ns), scope)):
            return int(found["id"][found["start"].argmin()])
    raise AssertionError("statistics name a duration that no span has")


def _by_function(profile: Profile, span: Span) -> Shares:
    from ..profiles.top import Top

    scope = span.on_thread(Role.THREAD)
    table = Top(profile, scope).table(top=200)
    evidence: dict[int, int] = {}
    for samples in select(profile.index, scope, [Kind.SAMPLE]):
        functions, firsts = np.unique(profile.stacks.innermost(samples["key"]), return_index=True)
        evidence = dict(zip(functions.tolist(), samples["id"][firsts].tolist(), strict=True)) | evidence
    return {
        (row["name"], row["module"] if row["name"] == "[unknown]" else ""): Share(
            row["self"], 0, evidence.get(function)
        )
        for function, row in zip(table.groups.tolist(), table.rows(), strict=True)
        if row["self"]
    }
