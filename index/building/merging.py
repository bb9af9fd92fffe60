"""One index of several sources.

Each is read as if it were alone, but with the same tables of ids. How they belong together shows only afterwards, so
their runs are then moved, without being written again:

    locator    each source gets a stretch of its own, so a locator also tells the source
    start      onto the first source's clock
    track      each recording gets tracks of its own
    thread     those that are the same get one id
    key        of flows, so that those of two recordings do not meet
"""

import posixpath
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from ...core.arrays import Columns, scramble
from ...core.errors import TraceError
from ...core.external_sort import Renumbering, moved
from ...core.model import CUT_NOTE, MAX_TIME_NS, Array, ClockId, Kind, Problem, Track
from ...core.workers import run_here, run_tasks
from ...parsers.contract import Reader
from ...parsers.registry import reader_named
from ...parsers.source import SMALL_BYTES
from ..division import Division, Found
from ..layout import Alignment, Origin, SourceInfo
from ..origin import open_input
from ..requests import Shifts
from .alignment import align
from .joining import Joiner
from .recording import Recording, Survey, short_names, sum_up, survey_run
from .rotation import as_one, series
from .run_columns import EDGES
from .sink import Occurrence, TaskOutput
from .tasks import TaskRunner
from .updates import Progress
from .writer import Sources, dispose, pair_edges

T = TypeVar("T")

_MIN_PREVIEWED = 8


class Merger:
    """Reads all the sources of `origin`, whose framed files are in `folder`, and leaves their runs with `runner`."""

    def __init__(self, runner: TaskRunner, origin: Origin, folder: Path, format: str | None) -> None:
        self._runner, self._origin, self._folder = runner, origin, folder
        self._division = Division(origin, folder, format)

    def merge(self, shifts: Shifts, limit_bytes: int | None) -> Sources:
        """With a limit, only the first few sources are read."""
        runner, sources = self._runner, self._read_all(self._find(limit_bytes), bool(shifts))
        tracks: list[Track] = list(runner.tables.values["tracks"])
        groups = series(sources, tracks)
        sources = [source for parts in groups for source in parts]
        counts = [
            each.survey.end_locators if len(parts) > 1 else each.survey.locators for parts in groups for each in parts
        ]
        *firsts, total = accumulate(counts, initial=0)
        if total >= 1 << 63:
            raise TraceError("these sources are too large to be opened as one")
        for number, (source, first) in enumerate(zip(sources, firsts, strict=True)):
            _move_locators(source.output, number, first)
        recordings = list(map(as_one, groups))
        dispose(runner, "*.stash")
        self._pair(recordings)
        dispose(runner, f"{EDGES}.*.run")

        is_alone = len(sources) == 1 and not shifts
        titles = short_names(recording.origin.name for recording in recordings)
        alignments = [Alignment()] if is_alone else align(recordings, titles, runner.tables, shifts)
        names = short_names([source.origin.name for source in sources])
        infos: list[SourceInfo] = []
        ends = []
        for recording, alignment in zip(recordings, alignments, strict=True):
            leader = len(infos)
            for number, source in enumerate(recording.sources, leader):
                clock, anchors = source.output.clock or (ClockId.UNKNOWN, ())
                locators = firsts[number], firsts[number] + counts[number]
                own = source.origin, clock, anchors, alignment, names[number], locators, leader, source.output.notes
                infos.append(SourceInfo(source.format, *own))
                ends.append(
                    [min(each.output.last_ns + alignment.shift_ns, MAX_TIME_NS) for each in (source, recording)]
                )
        if is_alone:
            runner.output.add(recordings[0].output)
        else:
            self._put_together(recordings, alignments, tracks, infos)
        for failure in self._division.failures:
            runner.output.problems.append(Occurrence(Problem("unreadable_source", f"{failure}."), 1))
        return Sources(
            infos,
            [source.saved for source in sources],
            partial(self._reader, sources),
            _flattened(self._origin),
            dict(self._division.passed_over),
            None if is_alone else partial(_own_ends, np.array(firsts), np.array(ends)),
        )

    def _find(self, limit_bytes: int | None) -> list[Found]:
        found, size = [], 0
        for each in self._division:
            found.append(each)
            size += each.origin.size
            if limit_bytes and size >= limit_bytes and len(found) >= _MIN_PREVIEWED:
                break
        return found

    def _read_all(self, found: list[Found], is_shifted: bool) -> list[Recording]:
        """Of a folder, only what can lie on a timeline is kept, unless nothing can."""
        done = self._for_each(
            lambda number, runner: self._read(found[number], runner, len(found) > 1 or is_shifted),
            [each.origin.size for each in found],
            is_reading=True,
        )
        self._division.failures += [each for each in done if isinstance(each, str)]
        read = [(each, own.is_named) for each, own in zip(done, found, strict=True) if not isinstance(each, str)]
        if not read:
            raise TraceError("; ".join(self._division.failures[:3]) or f"{self._origin.name} is empty")
        threads, tracks = (list(self._runner.tables.values[name]) for name in ("threads", "tracks"))
        best, kept = max(_content(each) for each, _ in read), []
        for each, is_named in read:
            if is_named or _content(each) == best or (not _content(each) and each.output.problems):
                output, survey = each.output, each.survey
                described = (id for one in output.descriptions for id in (one.thread, one.process or 0))
                ids = {0, *described, *output.listed, *survey.threads, *(tracks[id][0] for id in survey.extents)}
                each.threads = {id: threads[id] for id in ids}
                kept.append(each)
            else:
                self._division.passed_over["has no times" if _content(each) else "has no events"].append(
                    each.origin.name
                )
        return kept

    def _read(self, found: Found, runner: TaskRunner, is_surveyed: bool) -> Recording | str:
        """Or else what is wrong with it."""
        input = open_input(found.origin, self._folder)
        try:
            saved = found.reader(input).read(runner)
        except TraceError as error:
            return str(error) if input.name in str(error) or not is_surveyed else f"{input.name}: {error}"
        output, survey = runner.collect(), Survey({}, set(), 1, 1)
        if is_surveyed:
            runs = [(table, run) for table, own in output.runs.items() for run in own]
            runner.has_little_work |= len(runs) < 16
            survey = sum_up(runner.map(lambda task, _: survey_run(*task), runs))
        return Recording(found.origin, found.reader.format, saved, output, survey)

    def _pair(self, recordings: list[Recording]) -> None:
        def pair(number: int, runner: TaskRunner) -> TaskOutput:
            runner.output = recordings[number].output
            pair_edges(runner)
            return runner.output

        sizes = [sum(source.origin.size for source in each.sources) for each in recordings]
        for recording, output in zip(recordings, self._for_each(pair, sizes, is_reading=False), strict=True):
            recording.output = output

    def _for_each(self, run: Callable[[int, TaskRunner], T], sizes: list[int], is_reading: bool) -> list[T]:
        """A large source is spread over all workers. A small one stays in one, which spares a fork for each step."""
        whole, budget, total, done = self._runner, self._runner.budget, sum(sizes), 0

        def report(progress: Progress) -> None:
            if is_reading:
                whole.report(Progress("reading", done + progress.done, total))

        def run_one(number: int, is_small: bool) -> T:
            runner = TaskRunner(
                whole.folder, budget, sizes[number], (lambda _: None) if is_small else report, whole.tables
            )
            runner.has_little_work = is_small
            return run(number, runner)

        limit = min(max(SMALL_BYTES, total // (4 * budget.jobs)), budget.piece_bytes // 2)
        small = [number for number, size in enumerate(sizes) if size <= limit]
        is_worth_forking = budget.jobs > 1 and sum(sizes[number] for number in small) > min(SMALL_BYTES, limit)
        spread = partial(run_tasks, jobs=budget.jobs) if is_worth_forking else run_here
        results: dict[int, T] = {}
        for task, result in spread(lambda task, _: run_one(small[task], True), len(small)):
            results[small[task]] = result
            done += sizes[small[task]]
            report(Progress("reading", 0, total))
        for number, size in enumerate(sizes):
            if number not in results:
                results[number] = run_one(number, False)
                done += size
        return [results[number] for number in range(len(sizes))]

    def _put_together(
        self, recordings: list[Recording], alignments: list[Alignment], tracks: list[Track], infos: list[SourceInfo]
    ) -> None:
        leaders = sorted({info.recording for info in infos})
        joined = Joiner(recordings, alignments, tracks).join([infos[leader].name for leader in leaders])
        whole, new_tracks = self._runner.output, list[tuple[object, ...]]()
        salts = scramble(np.arange(len(leaders))).view(np.int64).tolist()
        for recording, alignment, ids, leader, salt in zip(
            recordings, alignments, joined.ids, leaders, salts, strict=True
        ):
            output, shift, own = recording.output, alignment.shift_ns, sorted(recording.survey.extents)
            if output.first_ns <= output.last_ns:
                whole.add(TaskOutput(first_ns=output.first_ns + shift, last_ns=output.last_ns + shift))
            renumberings = {
                "track": Renumbering.of({id: new for new, id in enumerate(own, len(new_tracks))}),
                "thread": Renumbering.of(ids),
            }
            # Two lives in one recording never get one thread, so these are distinct.
            new_tracks += [(ids[thread], role, name, leader) for thread, role, name in map(tracks.__getitem__, own)]
            for kind, runs in output.runs.items():
                offsets = {"start": shift} | ({"key": salt} if kind == Kind.FLOW else {})
                whole.runs[kind] += [moved(run, offsets, renumberings) for run in runs]
            whole.problems += [_shifted(each, shift, leader) for each in output.problems]
            whole.listed.update(ids[thread] for thread in output.listed)
            whole.notes |= {key: text for key, text in output.notes.items() if key not in (*whole.notes, CUT_NOTE)}
            whole.weight_units |= output.weight_units
        whole.descriptions += joined.descriptions
        self._runner.tables = self._runner.tables.with_values(threads=joined.threads, tracks=new_tracks)

    def _reader(self, sources: list[Recording], number: int) -> Reader:
        source = sources[number]
        return reader_named(source.format)(open_input(source.origin, self._folder), source.saved)


def _content(recording: Recording) -> int:
    """0 with no events, 1 if they have no times, else 2."""
    return 0 if not any(recording.output.runs.values()) else 1 if recording.range_ns == (0, 0) else 2


def _move_locators(output: TaskOutput, source: int, first: int) -> None:
    for runs in output.runs.values():
        runs[:] = [moved(run, {"locator": first}) for run in runs]
    output.problems = [
        each._replace(source=source, locator=None if each.locator is None else each.locator + first)
        for each in output.problems
    ]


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
