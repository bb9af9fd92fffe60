"""The recordings that a trace is made of."""

import re
from collections.abc import Iterable
from typing import Any

from ..core.model import Anchor, ClockId, Role
from ..index.reading.store import Index

_FROM = re.compile(r"\bfrom (.+?)(?:: overlapping[ \d]*)?$")
_FIRST_ORDINARY_TID = 300
"""Lower ones are the kernel's, or made up by a program."""


def source_rows(index: Index) -> list[dict[str, Any]]:
    """What `info` tells of each."""
    return [
        {
            "path": source.origin.name,
            "name": source.name,
            "format": source.format,
            "clock": str(source.clock),
            "shift_ns": source.alignment.shift_ns,
            "aligned_by": source.alignment.aligned_by,
            "error_ns": source.alignment.error_ns,
            "how": source.alignment.how,
        }
        for source in index.header.sources
    ]


def clock_of(index: Index) -> tuple[ClockId, tuple[Anchor, ...]]:
    """The clock that the trace's times are on, with the best anchor to each other clock that any source has."""
    anchors = [
        anchor._replace(time_ns=anchor.time_ns + shift_ns, error_ns=anchor.error_ns + error_ns)
        for source in index.header.sources
        for shift_ns, error_ns in [(source.alignment.shift_ns, source.alignment.error_ns)]
        if error_ns is not None and (source is index.header.sources[0] or source.alignment.aligned_by != "user")
        for anchor in source.anchors
    ]
    first, best = index.header.sources[0], sorted(anchors, key=lambda anchor: -anchor.error_ns)
    return ClockId.OWN if first.alignment.shift_ns else first.clock, tuple({each.clock: each for each in best}.values())


def distinct_track_names(index: Index, tracks: Iterable[int]) -> dict[int, str]:
    """Where a thread or a process has the like from several sources, all but one say which theirs is.

    That one is Chrome JSON, or else the first.
    """
    sources, catalog = index.header.sources, index.catalog.tracks
    if len(sources) == 1:
        return {id: catalog[id].name for id in tracks}
    names, firsts = dict[int, str](), dict[tuple[object, ...], int]()
    for id in sorted(tracks, key=lambda id: (sources[catalog[id].source].format != "chrome", catalog[id].source)):
        track = catalog[id]
        first = firsts.setdefault((track.thread, track.role, track.role is Role.THREAD or track.name), track.source)
        names[id] = track.name if first == track.source else f"{track.name} from {sources[track.source].name}".strip()
    return names


def track_recorders(index: Index) -> list[tuple[int, str]] | None:
    """For each track its source and, in a cut, the source that its name says it is from. None if all have one."""
    sources = index.header.sources
    if len(sources) == 1 and not (sources[0].format == "chrome" and re.search(b"from ", index.section("catalog").data)):
        return None
    return [
        (
            track.source,
            found[1] if track.role in (Role.THREAD, Role.STATE) and (found := _FROM.search(track.name)) else "",
        )
        for track in index.catalog.tracks
    ]


def source_suffix(index: Index, source: int) -> str:
    """What ends the name of each of its rows."""
    return f"@{index.header.sources[source].name}" if len(index.header.sources) > 1 else ""


def look_like_one_run(one: Index, other: Index) -> bool:
    """Whether different recorders saw one thread, unless their clock says that it was at different times."""
    ours, theirs = one.header, other.header
    if not {source.format for source in ours.sources}.isdisjoint(source.format for source in theirs.sources):
        return False
    is_apart = ours.end_ns < theirs.start_ns or theirs.end_ns < ours.start_ns
    if ours.is_untimed or theirs.is_untimed or (is_apart and ours.sources[0].clock is theirs.sources[0].clock):
        return False
    tids = ({thread.tid for thread in index.catalog.threads if thread.listed} for index in (one, other))
    return any(isinstance(tid, int) and tid >= _FIRST_ORDINARY_TID for tid in set.intersection(*tids))
