"""Telling the parts of one rotated recording, such as node_trace.1.log and node_trace.2.log, from separate recordings.

Parts have one format and one clock, and go on with the same threads where the part before left off. Names alone
would not do: the ranks of a PyTorch job are numbered too.
"""

import re
from collections.abc import Sequence

from ...core.model import ClockId, Track
from ...parsers.folders import unpacked_name
from .joining import are_unrelated, process_names
from .recording import Extent, Recording, Survey, widest
from .sink import TaskOutput

_MAX_LOCATORS = 1 << 46
"""strace's ends have greater ones, which could not be told from those of a later part."""
_SAME_ZERO_NS = 10**6


def series(recordings: Sequence[Recording], tracks: Sequence[Track]) -> list[list[Recording]]:
    """The sources by recording, in the order in which each first appears. Parts are in order of time."""
    found: list[list[int]] = []
    latest: dict[tuple[str, int], list[int]] = {}  # by format and track
    for number in sorted(range(len(recordings)), key=lambda number: _middle(recordings[number])):
        part = recordings[number]
        keys = [(part.format, track) for track in part.survey.extents if tracks[track][0]]
        earlier = {id(each): each for each in map(latest.get, keys) if each}.values()
        own = next((each for each in earlier if _continues(recordings[each[-1]], part)), None)
        if own is None:
            found.append(own := [])
        own.append(number)
        latest |= dict.fromkeys(keys, own)
    return [[recordings[number] for number in numbers] for numbers in sorted(found, key=min)]


def as_one(parts: list[Recording]) -> Recording:
    first = parts[0]
    if len(parts) == 1:
        return first
    output, extents = TaskOutput(), dict[int, Extent]()
    for part in parts:
        output.add(part.output)
        extents |= {track: widest(extents.get(track, each), each) for track, each in part.survey.extents.items()}
    output.clock = next((part.output.clock for part in parts if part.output.clock), None)
    survey = Survey(extents, {thread for part in parts for thread in part.survey.threads}, 0, 0)
    threads = {id: thread for part in parts for id, thread in part.threads.items()}
    return Recording(first.origin, first.format, b"", output, survey, first.number, threads, parts)


def _middle(recording: Recording) -> int:
    """Of the starts and the ends, of which a long span can stretch either."""
    extents = recording.survey.extents.values()
    return max((each.last_start for each in extents), default=0) + min((each.first_end for each in extents), default=0)


def _continues(before: Recording, after: Recording) -> bool:
    """Spans are written as they start or as they end, so either may be in order. Threads flush at their own times."""
    if max(before.survey.end_locators, after.survey.end_locators) > _MAX_LOCATORS or not _on_one_clock(before, after):
        return False
    if before.origin.partial and before.is_cut_short:  # a preview has only the start of each
        return False
    names = process_names(after)
    if are_unrelated(before, after) or any(names.get(key, name) != name for key, name in process_names(before).items()):
        return False
    old, new = before.survey.extents, after.survey.extents
    shared = [(old[track], new[track]) for track in old.keys() & new.keys()]
    in_order = sum(a != b and (b.first_start >= a.last_start or b.first_end >= a.last_end) for a, b in shared)
    goes_further = max(b.last_start for _, b in shared) >= max(a.last_end for a, _ in shared) if shared else False
    return 2 * in_order > len(shared) and (goes_further or _stem(before) == _stem(after))


def _on_one_clock(one: Recording, other: Recording) -> bool:
    """Only some parts may say which clock it is."""
    clocks = [each.output.clock or (ClockId.UNKNOWN, ()) for each in (one, other)]
    zeros = [{anchor.clock: anchor.clock_ns - anchor.time_ns for anchor in anchors} for _, anchors in clocks]
    apart = [abs(zeros[0][clock] - zeros[1][clock]) for clock in zeros[0].keys() & zeros[1].keys()]
    named = {clock for clock, _ in clocks} - {ClockId.UNKNOWN}
    if ClockId.OWN in named:
        return bool(apart) and not any(apart)
    return len(named) <= 1 and max(apart, default=0) <= _SAME_ZERO_NS


def _stem(recording: Recording) -> str:
    return re.sub(r"[._-]?\d+", "", unpacked_name(recording.origin.name))
