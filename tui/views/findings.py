"""The findings in scope. They are looked for in the background, so only what asks for them ever waits."""

import textwrap
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ...analysis.findings.kinds import FindingKind
from ...analysis.query import Query
from ...analysis.timeline.groups import Groups
from ...core.errors import TraceError
from ...core.text import printable, width
from ...core.units import format_duration
from ..draw.details import headline
from ..draw.line import Line
from ..draw.styles import BOLD, Theme
from .context import Context, ScopeSpec
from .topics import Site, Topic, site_of, topic_of

if TYPE_CHECKING:
    from ...analysis.findings.summary import Summary

_LABEL = "finding what is slow"


class Occurrence(NamedTuple):
    """Of a finding, in terms that outlast the index."""

    site: Site
    topic: Topic
    kind: FindingKind
    lost_ns: int
    finding: int
    title: str
    """The finding's, if this is its worst."""
    number: int = 0
    total: int = 0
    spec: ScopeSpec = ScopeSpec()
    """It is this one of so many in this scope."""

    @property
    def length(self) -> str:
        """As its title has it."""
        if self.kind == "late":
            return f"{format_duration(self.lost_ns)} late"
        return format_duration(self.lost_ns if self.kind == "storm" else self.site.end_ns - self.site.start_ns)


class Found(NamedTuple):
    summary: "Summary"
    occurrences: list[Occurrence]
    """Finding by finding, and of each the worst first."""


def known(context: Context) -> Found | None:
    """Without waiting. A trace that grows is not searched unasked, as each snapshot would start that again."""
    key = _key(context)
    return context.queries.peek(_LABEL, key, None if context.growth else partial(_find, *key))


def needed(context: Context) -> Found:
    if context.growth == "reading":
        raise TraceError("findings come once all of the trace is read")
    key = _key(context)
    return context.queries.need(_LABEL, key, partial(_find, *key))


def _key(context: Context) -> tuple[Groups, Query, ScopeSpec]:
    return context.trace.groups, Query(context.trace, context.scope), context.spec


def _find(groups: Groups, query: Query, spec: ScopeSpec) -> Found:
    summary, found = query.summary(), list[Occurrence]()
    total = sum(len(finding.occurrences) for finding in summary.findings)
    for place, finding in enumerate(summary.findings):
        for each in finding.occurrences:
            number, title = len(found) + 1, finding.title if each is finding.occurrences[0] else ""
            topic = topic_of(groups, each.subject)._replace(commands=(f"finding {number}", "explain"))
            if finding.kind in ("storm", "serial"):
                topic = topic._replace(title=finding.title, cause=finding.cause)
            elif finding.kind != "slow":
                topic = topic._replace(title=title)
            site = site_of(groups, each.subject.this.thread, each.start_ns, each.end_ns, each.event)
            found.append(Occurrence(site, topic, finding.kind, each.lost_ns, place, title, number, total, spec))
    return Found(summary, found)


def status(found: Occurrence, spec: ScopeSpec, theme: Theme, cells: int) -> Line:
    """Its finding's title if that fits, or else its own figures."""
    lead = theme.glyphs.up + (f"{found.number}/{found.total} " if found.spec == spec and found.total > 1 else " ")
    room, topic, title = max(cells - len(lead), 2), found.topic, printable(found.topic.title or found.title)
    if typical := topic.typical if not 0 < width(title) <= room else None:
        usual = format_duration(typical.end_ns - typical.start_ns)
        verb, against = ("came", f"its beat is {usual}") if found.kind == "late" else ("took", f"usually {usual}")
        text = headline(topic.name, [f"{verb} {found.length}", against], [], room)
    elif title:
        text = [(textwrap.shorten(title, room, placeholder="…"), BOLD)]
    else:
        text = headline(topic.name or "A wait", [f"held up the run for {found.length}"], [], room)
    return [(lead, theme.warning), *text]
