"""Between the two passes: what each recording tells of its clock, and the shifts that follow."""

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from ...core.errors import TraceError
from ...core.model import ClockId, Kind
from ..clocks.line_up import Timing, line_up
from ..layout import Alignment
from .interning import Tables
from .recording import Recording
from .sink import Occurrence
from .sync_events import SyncEvents


def align(
    recordings: Sequence[Recording],
    names: Sequence[str],
    tables: Tables,
    shifts: Sequence[tuple[str, int]],
    may_be_absent: Callable[[str], bool],
) -> list[Alignment]:
    """`shifts` are the user's, each for a file. What is doubtful is added to a recording's problems."""
    paths = {source.origin.name: number for number, each in enumerate(recordings) for source in each.sources}
    given: dict[int, int] = {}
    for file, shift_ns in shifts:
        if not (meant := _meant_by(file, list(paths))) and not may_be_absent(file):
            listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
            raise TraceError(f"--shift {file} is none of the sources: {listed}")
        given |= {paths[path]: shift_ns for path in meant}
    tracks, timings = list(tables.values["tracks"]), []
    for number, (recording, name) in enumerate(zip(recordings, names, strict=True)):
        output, range_ns = recording.output, recording.range_ns
        clock, anchors = output.clock or (ClockId.UNKNOWN, ())
        if range_ns == (0, 0) and output.runs.get(Kind.SAMPLE):
            range_ns = None
        tids = {thread.tid for thread in recording.threads.values() if thread.tid}
        tids.update(tid for _, tid, _ in output.sync_points)
        events = SyncEvents(recording, tables, tracks)
        timings.append(Timing(name, recording.format, clock, anchors, range_ns, tids, events, given.get(number)))
    alignments = []
    for recording, (alignment, problems) in zip(recordings, line_up(timings), strict=True):
        if recording.range_ns:
            recording.output.problems += [Occurrence(problem, 1) for problem in problems]
        alignments.append(alignment)
    return alignments


def _meant_by(file: str, paths: Sequence[str]) -> list[str]:
    """A path, the end of one; or a pattern or a folder, for several."""
    wanted = file.rstrip("/")
    here = (wanted, os.path.abspath(wanted), os.path.realpath(wanted))  # noqa: PTH100
    ending = [path for path in paths if path.endswith((f"/{wanted}", f":{wanted}"))]
    found = [path for path in paths if path in here] or ending
    if len(found) > 1:
        raise TraceError(f"--shift {file} could mean {found[0]} or {found[1]}; give more of its path")
    folders = tuple(f"{each}/" for each in here)
    return found or [path for path in paths if fnmatchcase(f"/{path}", f"*/{wanted}") or path.startswith(folders)]
