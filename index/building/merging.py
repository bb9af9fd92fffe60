"""One index of several sources.

How they belong together shows only after pass 1. So their runs are then moved, without being written again:

    locator    each source gets a stretch of its own, so a locator also tells the source
    start      onto the first source's clock
    track      each recording gets tracks of its own
    thread     those that are the same get one id
    key        of flows, so that those of two recordings do not meet
"""

import posixpath
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...core.arrays import Columns, scramble
from ...core.errors import TraceError
from ...core.external_sort import Renumbering, moved
from ...core.model import CUT_NOTE, MAX_TIME_NS, Array, ClockId, Kind, Problem, Track
from ...parsers.contract import Reader
from ...parsers.registry import reader_named
from ..division import Division
from ..layout import Alignment, Origin, SourceInfo
from ..origin import open_input
from ..requests import Shifts
from .alignment import align
from .joining import Joiner
from .recording import Recording, short_names
from .rotation import as_one, series
from .several import pair_recordings, read_sources
from .sink import Occurrence, TaskOutput
from .tasks import TaskRunner
from .writer import Sources


def merge(
    runner: TaskRunner, origin: Origin, folder: Path, format: str | None, shifts: Shifts, limit_bytes: int | None
) -> Sources:
    """Read the sources of `origin`, whose framed files are in `folder`, and leave their runs with `runner`."""
    division = Division(origin, folder, format)
    read = read_sources(runner, division, folder, limit_bytes, bool(shifts))
    groups = series(read, list(runner.tables.values["tracks"]))
    sources = [source for parts in groups for source in parts]
    infos = _number_sources(groups)
    recordings = list(map(as_one, groups))
    pair_recordings(runner, recordings)

    # A mapping names its source by the place in which that was read. Those of others only need to stay distinct.
    places = {source.number: place for place, source in enumerate(sources)}
    mappings = runner.tables.values["mappings"]
    runner.tables = runner.tables.with_values(
        mappings=[each._replace(source=places.get(each.source, ~each.source)) for each in mappings]
    )

    def may_be_absent(file: str) -> bool:
        return origin.partial or any(Path(file).name in why for why in division.failures)

    own_ends = None
    if len(sources) == 1 and not shifts:
        runner.output.add(recordings[0].output)
    else:
        leaders = sorted({info.recording for info in infos})
        titles = [infos[leader].name for leader in leaders]
        alignments = align(recordings, titles, runner.tables, shifts, may_be_absent)
        by_leader = dict(zip(leaders, zip(recordings, alignments, strict=True), strict=True))
        _put_together(runner, by_leader, infos)
        ends = []
        for source, info in zip(sources, infos, strict=True):
            recording, info.alignment = by_leader[info.recording]
            ends.append([each.output.last_ns + info.alignment.shift_ns for each in (source, recording)])
        firsts = np.array([info.locators[0] for info in infos])
        own_ends = partial(_own_ends, firsts, np.array(ends).clip(max=MAX_TIME_NS))
    runner.output.problems += [Occurrence(Problem("unreadable_source", f"{why}."), 1) for why in division.failures]

    def reader(place: int) -> Reader:
        return reader_named(infos[place].format)(open_input(infos[place].origin, folder), sources[place].saved)

    saved = [source.saved for source in sources]
    return Sources(infos, saved, reader, _flattened(origin), dict(division.passed_over), own_ends)


def _number_sources(groups: list[list[Recording]]) -> list[SourceInfo]:
    """Give each source its place and its stretch of locators."""
    names = short_names(source.origin.name for parts in groups for source in parts)
    infos: list[SourceInfo] = []
    stop = 0
    for parts in groups:
        leader = len(infos)
        for place, source in enumerate(parts, leader):
            first, output = stop, source.output
            stop += source.survey.end_locators if len(parts) > 1 else source.survey.locators
            if stop >= 1 << 63:
                raise TraceError("these sources are too large to be opened as one")
            for runs in output.runs.values():
                runs[:] = [moved(run, {"locator": first}) for run in runs]
            output.problems = [
                each._replace(source=place, locator=None if each.locator is None else each.locator + first)
                for each in output.problems
            ]
            infos.append(info := SourceInfo(source.format, source.origin, *(output.clock or (ClockId.UNKNOWN, ()))))
            info.name, info.locators, info.recording, info.notes = names[place], (first, stop), leader, output.notes
    return infos


def _put_together(
    runner: TaskRunner, by_leader: dict[int, tuple[Recording, Alignment]], infos: list[SourceInfo]
) -> None:
    """Each recording comes under the place of its first source."""
    tracks: list[Track] = list(runner.tables.values["tracks"])
    recordings, alignments = zip(*by_leader.values(), strict=True)
    joined = Joiner(recordings, alignments, tracks).join([infos[leader].name for leader in by_leader])
    whole, new_tracks = runner.output, list[tuple[object, ...]]()
    salts = scramble(np.arange(len(infos))).view(np.int64).tolist()
    for (leader, (recording, alignment)), ids in zip(by_leader.items(), joined.ids, strict=True):
        output, shift, own = recording.output, alignment.shift_ns, sorted(recording.survey.extents)
        if output.first_ns <= output.last_ns:
            whole.add(TaskOutput(first_ns=output.first_ns + shift, last_ns=output.last_ns + shift))
        new_ids = {id: new for new, id in enumerate(own, len(new_tracks))}
        # No two threads of one recording are joined, so its tracks stay distinct.
        new_tracks += [(ids[thread], role, name, leader) for thread, role, name in map(tracks.__getitem__, own)]
        renumberings = {"track": Renumbering.of(new_ids), "thread": Renumbering.of(ids)}
        for kind, runs in output.runs.items():
            offsets = {"start": shift} | ({"key": salts[leader]} if kind == Kind.FLOW else {})
            whole.runs[kind] += [moved(run, offsets, renumberings) for run in runs]
        whole.problems += [_shifted(each, shift, leader) for each in output.problems]
        whole.listed.update(ids[thread] for thread in output.listed)
        whole.notes |= {key: text for key, text in output.notes.items() if key not in (*whole.notes, CUT_NOTE)}
        whole.weight_units |= output.weight_units
    whole.descriptions += joined.descriptions
    runner.tables = runner.tables.with_values(threads=joined.threads, tracks=new_tracks)


def _shifted(occurrence: Occurrence, shift: int, source: int) -> Occurrence:
    time_ns = None if occurrence.time_ns is None else occurrence.time_ns + shift
    is_placed = occurrence.source is not None or occurrence.locator is not None
    return occurrence._replace(time_ns=time_ns, source=occurrence.source if is_placed else source)


def _own_ends(first_locators: Array, ends: Array, spans: Columns) -> Array:
    """A span that never ends lasts as long as its source; a begin with no end, as long as its rotated recording."""
    own: Array = ends[first_locators.searchsorted(spans["locator"], "right") - 1, spans["open"]]
    return own


def _flattened(origin: Origin) -> Origin:
    """Several arguments, as if they were the files of one folder."""
    if not origin.parts:
        return origin
    files = [
        replace(file, name=posixpath.join(name, file.name) if part.is_folder else name)
        for part, name in zip(origin.parts, short_names(part.name for part in origin.parts), strict=True)
        for file in part.files
    ]
    paths = [path for part in origin.parts for path in part.local_paths]
    return Origin(origin.name, True, files, origin.partial, paths)
