"""The recordings that a trace is made of."""

from collections.abc import Iterable
from typing import Any

from ..core.model import Anchor, ClockId
from ..index.reading.store import Index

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
    """Of tracks that differ only in their source, all but one add its name: one from Chrome JSON, or the first."""
    sources, catalog = index.header.sources, index.catalog.tracks
    if len(sources) == 1:
        return {id: catalog[id].name for id in tracks}
    names, taken = dict[int, str](), set[tuple[object, ...]]()
    for id in sorted(tracks, key=lambda id: (sources[catalog[id].source].format != "chrome", catalog[id].source)):
        track = catalog[id]
        key = track.thread, track.role, track.name
        names[id] = f"{track.name} {sources[track.source].name}".strip() if key in taken else track.name
        taken.add(key)
    return names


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
