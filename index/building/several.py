"""Pass 1 for several sources. Each is read as if it were alone, but with the same tables of ids."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from ...core.errors import TraceError
from ...core.workers import WorkerDied, run_here, run_tasks
from ...parsers.source import SMALL_BYTES
from ..division import Division, Found
from ..origin import open_input
from .recording import Recording, sum_up, survey_run
from .run_columns import EDGES
from .sink import TaskOutput
from .tasks import TaskRunner
from .updates import Progress, Report
from .writer import dispose, pair_edges

T = TypeVar("T")

_MIN_PREVIEWED = 8
_FEW_RUNS = 16


def read_sources(
    runner: TaskRunner, division: Division, folder: Path, limit_bytes: int | None, is_shifted: bool
) -> list[Recording]:
    """With a limit, only the first few. `division` is told of those that fail or turn out to be no traces."""
    found, size = [], 0
    for each in division:
        found.append(each)
        size += each.origin.size
        if limit_bytes and size >= limit_bytes and len(found) >= _MIN_PREVIEWED:
            break
    read = partial(_read, found, folder, len(found) > 1 or is_shifted)
    results = _for_each(runner, read, [each.origin.size for each in found], runner.report)
    dispose(runner, "*.stash")
    division.failures += [each for each in results if isinstance(each, str)]
    if not (sources := [each for each in results if not isinstance(each, str)]):
        raise TraceError("; ".join(division.failures[:3]))

    # Of a folder only what can lie on a timeline is kept, unless nothing can. Much text passes for a list of stacks.
    best, kept = max(map(_content, sources)), []
    for source in sources:
        if found[source.number].is_named or _content(source) == best or (source.is_cut_short and not _content(source)):
            kept.append(source)
        else:
            division.passed_over["has no times" if _content(source) else "has no events"].append(source.origin.name)
    threads, tracks = (list(runner.tables.values[name]) for name in ("threads", "tracks"))
    for source in kept:
        output, survey = source.output, source.survey
        described = (id for each in output.descriptions for id in (each.thread, each.process or 0))
        ids = {0, *described, *output.listed, *survey.threads, *(tracks[id][0] for id in survey.extents)}
        source.threads = {id: threads[id] for id in ids}
    return kept


def pair_recordings(runner: TaskRunner, recordings: Sequence[Recording]) -> None:
    """Each by itself, since a pair key means nothing outside its recording."""
    with_edges = [each for each in recordings if each.output.runs.get(EDGES)]

    def pair(number: int, own: TaskRunner) -> TaskOutput:
        own.output = with_edges[number].output
        pair_edges(own)
        return own.output

    sizes = [sum(source.origin.size for source in each.sources) for each in with_edges]
    for recording, output in zip(with_edges, _for_each(runner, pair, sizes, lambda _: None), strict=True):
        recording.output = output
    dispose(runner, f"{EDGES}.*.run")


def _read(found: list[Found], folder: Path, is_surveyed: bool, number: int, runner: TaskRunner) -> Recording | str:
    """Or else what is wrong with it."""
    origin, reader, _ = found[number]
    input = open_input(origin, folder)
    try:
        saved = reader(input).read(runner)
    except WorkerDied:
        raise
    except TraceError as error:
        return str(error) if input.name in str(error) or not is_surveyed else f"{input.name}: {error}"
    output = runner.collect()
    runs = [(table, run) for table, own in output.runs.items() for run in own if is_surveyed]
    runner.has_little_work |= len(runs) < _FEW_RUNS
    survey = sum_up(runner.map(lambda task, _: survey_run(*task), runs))
    return Recording(origin, reader.format, saved, output, survey, number)


def _content(source: Recording) -> int:
    """0 with no events, 1 if they have no times, else 2."""
    return 0 if not any(source.output.runs.values()) else 1 if source.range_ns == (0, 0) else 2


def _for_each(whole: TaskRunner, run: Callable[[int, TaskRunner], T], sizes: list[int], report: Report) -> list[T]:
    """A large source is spread over all workers. A small one stays in one, which spares a fork for each step."""
    budget, total, done = whole.budget, sum(sizes), 0
    limit = min(max(SMALL_BYTES, total // (4 * budget.jobs)), budget.piece_bytes // 2)
    small = [number for number, size in enumerate(sizes) if size <= limit]

    def run_one(number: int) -> T:
        def report_part(progress: Progress) -> None:
            if sizes[number] > limit:
                report(Progress("reading", done + progress.done, total))

        runner = TaskRunner(whole.folder, budget, sizes[number], report_part, whole.tables, number)
        runner.has_little_work = sizes[number] <= limit
        return run(number, runner)

    is_worth_forking = budget.jobs > 1 and sum(sizes[number] for number in small) > min(SMALL_BYTES, limit)
    spread = partial(run_tasks, jobs=budget.jobs) if is_worth_forking else run_here
    results: dict[int, T] = {}
    for task, result in spread(lambda task, _: run_one(small[task]), len(small)):
        results[small[task]] = result
        done += sizes[small[task]]
        report(Progress("reading", done, total))
    for number, size in enumerate(sizes):
        if size > limit:
            results[number] = run_one(number)
            done += size
    return [results[number] for number in range(len(sizes))]
