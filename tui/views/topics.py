"""Stretches of time to show and to explain, in terms that outlast the index."""

from typing import TYPE_CHECKING, NamedTuple

from ...analysis.timeline.groups import Groups, Spot
from ...core.errors import TraceError
from ...core.units import exact_time

if TYPE_CHECKING:
    from ...analysis.explain import subjects
    from ...analysis.query import Query


class Site(NamedTuple):
    """A stretch of one group."""

    group: str
    start_ns: int
    end_ns: int
    spot: Spot | None = None
    """The event that stands for it."""

    @property
    def cursor(self) -> tuple[str, str, int]:
        """The group, the row and the time at which the timeline's cursor is on it."""
        if not (spot := self.spot):
            return self.group, "", self.start_ns
        return self.group, spot.row_name, max(min(spot.start_ns, self.end_ns), self.start_ns)

    def range_text(self, origin_ns: int) -> str:
        return "..".join(exact_time(max(time - origin_ns, 0)) for time in (self.start_ns, self.end_ns))


class Topic(NamedTuple):
    """What is explained, if that is more than an event or a name: a range, a period or a finding."""

    this: Site
    """A range with no group is the main thread's."""
    typical: Site | None = None
    name: str = ""
    instances: int = 1
    pattern: str = ""
    noun: str = "stretch"
    title: str = ""
    cause: str = ""
    """These two take the place of the explanation's own."""
    commands: tuple[str, ...] = ()
    """Those that explain it again in the same scope, unless it is just a range."""


def site_of(groups: Groups, thread: int, start_ns: int, end_ns: int, event: int | None) -> Site:
    spot = None if event is None else groups.spot_of(event)
    return Site(spot.group if spot else groups.thread_paths.get(thread, ""), start_ns, end_ns, spot)


def site_of_event(groups: Groups, id: int) -> Site:
    spot = groups.spot_of(id)
    return Site(spot.group, spot.start_ns, int(groups.index.events(id)["end"][0]), spot)


def topic_of(groups: Groups, subject: "subjects.Subject") -> Topic:
    this, typical = site_of(groups, *subject.this), subject.typical and site_of(groups, *subject.typical)
    return Topic(this, typical, subject.name, subject.instances, subject.pattern, subject.noun)


def subject_of(groups: Groups, query: "Query", topic: Topic) -> "subjects.Subject":
    from ...analysis.explain.subjects import Place, Subject, a_range, place_of

    def place(site: Site) -> Place:
        if site.spot and (span := groups.event_at(site.spot)) is not None:
            return place_of(index, span)
        if site.group not in groups.by_path:
            raise TraceError("its thread is no longer in the trace")
        track = groups.groups[groups.by_path[site.group]].tracks[0]
        return Place(index.catalog.tracks[track].thread, site.start_ns, site.end_ns)

    index, this, typical = groups.index, topic.this, topic.typical
    if not this.group:
        return a_range(index, query.scope, this.start_ns, this.end_ns)
    return Subject(topic.name, place(this), typical and place(typical), topic.instances, topic.pattern, topic.noun)
