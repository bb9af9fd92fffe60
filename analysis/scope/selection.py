"""The part of a trace that a question is about: a time range, some tracks and a filter."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...core.model import MAX_TIME_NS, Array, Kind
from ...core.progress import checkpoint, silenced
from ...index.reading.search import busy_between
from ...index.reading.store import BlockEvents, Events, Index, kept_on_index, lookup
from ..sources import track_recorders
from .filter_syntax import Term, parse_filter
from .filters import Filter

if TYPE_CHECKING:
    from .twins import Twins

E = TypeVar("E", bound=Events)

LISTED_KINDS = (Kind.SPAN, Kind.INSTANT, Kind.COUNTER, Kind.SAMPLE)


@dataclass(frozen=True)
class Scope:
    """An event is in range if some of it is inside; one of no length also if it is on an edge."""

    start_ns: int | None = None
    end_ns: int | None = None
    """On the trace's own clock; None for no limit."""
    tracks: frozenset[int] | None = None
    where: str = ""
    once: bool = False
    """Whether to leave out an event whose twin is in scope and counts for it. `counted_once` sets this."""

    @property
    def has_range(self) -> bool:
        return self.start_ns is not None or self.end_ns is not None

    def narrowed(self, where: str) -> "Scope":
        return replace(self, where=f"{self.where} {where}".strip())

    def limits(self, index: Index) -> tuple[int, int]:
        """The range, with the trace's ends for those that are open."""
        start = index.header.start_ns if self.start_ns is None else self.start_ns
        return start, max(index.header.end_ns if self.end_ns is None else self.end_ns, start)


def select(
    index: Index,
    scope: Scope,
    kinds: Iterable[Kind],
    starting: tuple[int, int] | None = None,
    order: Callable[[int], Any] | None = None,
) -> Iterator[BlockEvents]:
    """The events in scope, a block at a time. A row's events come in order of time.

    `starting` keeps to the events that start between two times, both included. `order` is a sort key for blocks.
    """
    blocks = index.find_blocks(kinds, scope.start_ns, scope.end_ns, _track_mask(index, scope.tracks))
    if starting:
        first, last = index.blocks["first"], index.blocks["last"]
        blocks = [block for block in blocks if first[block] <= starting[1] and last[block] >= starting[0]]
    if scope.where and (filter := compiled(index, scope.where)).verdicts and not starting:
        from .args_search import judge_ahead

        judge_ahead(filter, blocks, partial(restrict, scope=replace(scope, where="")), compiled)
    for done, block in enumerate(sorted(blocks, key=order)):
        checkpoint(done / len(blocks))
        events = BlockEvents(index, block)
        if starting:
            events = events.where((events["start"] >= starting[0]) & (events["start"] <= starting[1]))
        if len(events := restrict(events, scope)):
            yield events


def restrict(events: E, scope: Scope) -> E:
    """Those of any events that are in scope."""
    index = events.index
    if (tracks := _track_mask(index, scope.tracks)) is not None:
        events = events.where(lookup(tracks, events["track"]))
    if scope.has_range and not _all_inside(events, scope):
        low, high = _limits(scope)
        start, end = events["start"], events["end"]
        events = events.where(((start < high) & (end > low)) | ((start == end) & (start >= low) & (start <= high)))
    if scope.where:
        events = compiled(index, scope.where).apply(events)
    if scope.once and (twins := _twins(index)) and (has_twin := (ids := twins.of(events)) >= 0).any():
        counted = restrict(index.events(ids[has_twin]), replace(scope, once=False))
        events = events.where(~(has_twin if len(counted) == has_twin.sum() else np.isin(ids, counted["id"])))
    return events


def counted_once(index: Index, scope: Scope) -> Scope:
    """For adding up: the same scope, less what a second source recorded again."""
    return replace(scope, once=True) if _twins(index) else scope


@kept_on_index(1)
def _twins(index: Index) -> "Twins | None":
    if not (recorders := track_recorders(index)):
        return None
    from .twins import Twins

    with silenced():
        return twins if len((twins := Twins(index, recorders)).blocks) else None


def time_inside(spans: Events, scope: Scope) -> tuple[Array, Array]:
    """How much of each span's duration, and of its self time, lies in the scope's range."""
    if not scope.has_range or _all_inside(spans, scope):
        return spans["duration"], spans["self"]
    low, high = _limits(scope)
    start, end = np.maximum(spans["start"], low), np.minimum(spans["end"], high)
    inside = end - start
    own = np.minimum(spans["self"], inside)
    parents = (inside < spans["duration"]) & (spans["inner"] > 0)
    if parents.any():
        rows_below = spans.where(parents)["row"] + 1
        busy = busy_between(spans.index, rows_below, start[parents], end[parents])
        own[parents] = np.maximum(inside[parents] - busy, 0)  # a child may overrun by the rounding of the file's times
    return inside, own


@kept_on_index(8)
def compiled(index: Index, where: str) -> Filter:
    return Filter(index, where, partial(parse_filter, occurs=partial(occurs, index)))


@kept_on_index(64)
def occurs(index: Index, term: Term) -> bool:
    """Whether any event of the trace passes. For `inside`, whether one has its value as a name."""
    where = str(term._replace(key="name") if term.key == "inside" else term)
    with silenced():
        return any(select(index, Scope(where=where), (*LISTED_KINDS, Kind.ACTIVITY)))


@kept_on_index(4)
def _track_mask(index: Index, tracks: frozenset[int] | None) -> Array | None:
    return None if tracks is None else np.isin(np.arange(len(index.catalog.tracks)), list(tracks))


def _limits(scope: Scope) -> tuple[int, int]:
    return (
        -MAX_TIME_NS if scope.start_ns is None else scope.start_ns,
        MAX_TIME_NS if scope.end_ns is None else scope.end_ns,
    )


def _all_inside(events: Events, scope: Scope) -> bool:
    if not isinstance(events, BlockEvents):
        return False
    low, high = _limits(scope)
    return bool(
        low <= events.index.blocks["first"][events.block] and events.index.blocks["reach"][events.block] <= high
    )


@kept_on_index(4)
def possible_tracks(index: Index, scope: Scope) -> frozenset[int] | None:
    """The scope's tracks, less those that its filter rules out by thread, process or track. None for all."""
    mask = compiled(index, scope.where).track_mask() if scope.where else None
    if mask is None:
        return scope.tracks
    tracks = frozenset(np.flatnonzero(mask).tolist())
    return tracks if scope.tracks is None else tracks & scope.tracks
