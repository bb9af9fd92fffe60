"""Running a reader's tasks, and the index's own, in workers."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from ...core.arrays import Columns, concatenate
from ...core.byte_ranges import Range
from ...core.external_sort import Run
from ...core.workers import Link, Service, run_here, run_tasks
from ...parsers.contract import Cursor, Piece, Scanned, Sink
from ...parsers.source import SMALL_BYTES, Source
from ..budget import Budget
from .interning import Tables
from .run_columns import Table
from .sink import SpillSink, TaskOutput
from .updates import Progress, Report

T = TypeVar("T")
U = TypeVar("U")

_MIN_PIECE_BYTES = 1 << 20
_MANY_THREADS = 100_000
"""Their tables are then most of this process, and each worker would end up with its own copy of half of it."""
_MARGIN_BYTES = 1 << 14
"""The end of a growing file is not read for good: a record there may be cut short, or be written again."""

KeptPieces = dict[Piece, tuple[bytes, TaskOutput]]
"""What some pieces returned and emitted. The first is pickled, since each reader that takes it may change it."""


class TaskRunner:
    """The `Work` that readers are given. `output` gathers all that their sinks took."""

    def __init__(
        self, folder: Path, budget: Budget, input_bytes: int, report: Report, tables: Tables, source: int = 0
    ) -> None:
        self.folder, self.budget, self.input_bytes, self.report = folder, budget, input_bytes, report
        self.tables = tables
        self.is_growing = False
        self.has_little_work = False
        """Whether tasks are run in this process whatever the size of the input, since a fork would cost more."""
        self.disposable: Path | None = None
        """The folder of the spill, if no later index will need it."""
        self.excerpts: list[Range] = []
        """If `scan` is to read only these."""
        self.kept_pieces: KeptPieces = {}
        """Those that were read as excerpts, and are not read again."""
        self.output = TaskOutput()
        self._own = SpillSink(folder, budget.block_rows, tables, source)
        self.out: Sink = self._own
        self.chunk_bytes = budget.chunk_bytes
        self.piece_bytes = self._scan_bytes = self._piece_bytes(input_bytes // 16)
        self._read_bytes = 0

    def resume(self, input_bytes: int, report: Report, is_growing: bool) -> None:
        """Get ready for more of the same input."""
        self.piece_bytes = self._piece_bytes(input_bytes // 16)
        self._scan_bytes = self._piece_bytes((input_bytes - self._read_bytes) // 4)
        self.input_bytes, self.report, self.is_growing = input_bytes, report, is_growing

    def with_outputs(self, *outputs: TaskOutput, folder: Path | None = None) -> "TaskRunner":
        """A new runner with the same tables, whose output starts as a copy of these."""
        other = TaskRunner(folder or self.folder, self.budget, self.input_bytes, self.report, self.tables)
        other.disposable = self.disposable
        for output in outputs:
            other.output.add(output)
        return other

    def map(self, run: Callable[[T, Sink], U], tasks: Sequence[T], sizes: Sequence[int] | None = None) -> list[U]:
        def count(task: int) -> None:
            self._count_read(sizes[task] if sizes else 0)

        return self.each(lambda task, out, _: run(tasks[task], out), len(tasks), count)

    def scan(self, source: Source, run: Callable[[Piece, Sink], Scanned[U]], start: int | Cursor = 0) -> list[U]:
        def attempt(piece: Piece, out: Sink) -> Scanned[U] | None:
            try:
                return run(piece, out)
            except Exception:  # a wrong guess can read as anything; the second run, from a proved start, reports it
                if piece.proved:
                    raise
                return None

        def repeat(piece: Piece, _task: int, out: Sink, _link: Link) -> Scanned[U]:
            return run(piece, out)

        cursor = start if isinstance(start, Cursor) else Cursor(start)
        if cursor.position is None or (self.is_growing and source.size < cursor.retry_size):
            return []
        margin = min(_MARGIN_BYTES, self.budget.piece_bytes)
        end = source.size - margin if self.is_growing else max(source.size, cursor.position + 1)
        pieces = self._pieces(cursor.position, end)
        results = self._read_once(pieces, attempt)
        values: list[U] = []
        if self.excerpts:  # guesses stay unproved until the bytes before them have been read
            for scanned, output in results:
                if scanned:
                    self.output.add(output)
                    values.append(scanned.value)
            return values
        for piece, (scanned, output) in zip(pieces, results, strict=True):
            if (position := cursor.position) is None:
                break
            if position >= piece.stop:
                continue
            if not scanned or not (piece.proved or scanned.first == position):
                [(scanned, output)] = self._run(partial(repeat, Piece(position, piece.stop, True)), 1)
                assert scanned
            if self.is_growing and (scanned.end is None or scanned.end > source.size - margin // 2):
                cursor.retry_size = 2 * source.size - position  # doubling keeps the wasted work linear
                break
            self.output.add(output)
            values.append(scanned.value)
            cursor.position = scanned.end
        return values

    def _pieces(self, start: int, end: int) -> list[Piece]:
        """Each costs some milliseconds, so most are large. The last are small, so that the workers end together."""
        fixed = {edge for each in (*self.kept_pieces, *self.excerpts) for edge in each[:2] if start < edge < end}
        edges = sorted({start, *fixed, max(start, end)})
        cuts = []
        for cut, stop in pairwise(edges):
            while cut < stop:
                cuts.append(cut)
                cut += max(self._piece_bytes((end - cut) // 3), self._scan_bytes)
        pieces = [Piece(first, stop, first == start) for first, stop in pairwise([*cuts, end])]
        wanted = self.excerpts or [(start, end)]
        return [piece for piece in pieces if any(first <= piece.start < stop for first, stop in wanted)]

    def _read_once(self, pieces: list[Piece], read: Callable[[Piece, Sink], U]) -> list[tuple[U, TaskOutput]]:
        kept = self.kept_pieces
        results = {piece: (pickle.loads(kept[piece][0]), kept[piece][1]) for piece in pieces if piece in kept}
        self._read_bytes += sum(piece.stop - piece.start for piece in results)
        new = [piece for piece in pieces if piece not in kept]
        done = self._run(
            lambda task, out, _: read(new[task], out),
            len(new),
            lambda task: self._count_read(new[task].stop - new[task].start),
        )
        results.update(zip(new, done, strict=True))
        if self.excerpts:
            kept.update({piece: (pickle.dumps(results[piece][0]), results[piece][1]) for piece in new})
        return [results[piece] for piece in pieces]

    def each(
        self, run: Callable[[int, SpillSink, Link], U], count: int, finished: Callable[[int], None] | None = None
    ) -> list[U]:
        """Run tasks by number, and keep what they emit."""
        results = self._run(run, count, finished)
        for _, output in results:
            self.output.add(output)
        return [value for value, _ in results]

    def rewrite(self, runs: dict[Table, list[Run]], change: Callable[[Table, Columns], Columns]) -> None:
        """Emit the rows of some runs again. Small runs become few."""
        tasks: list[tuple[Table, list[Run]]] = []
        for table, own in runs.items():
            rows = self.budget.block_rows
            for run in own:
                if (rows := rows + run.rows.count) > self.budget.block_rows:
                    tasks.append((table, []))
                    rows = run.rows.count
                tasks[-1][1].append(run)

        def emit(task: int, out: SpillSink, _link: Link) -> None:
            table, own = tasks[task]
            out.add(table, **change(table, concatenate([run.rows.read(0, run.rows.count) for run in own])))

        self.each(emit, len(tasks))

    def join_small_runs(self) -> None:
        """Each block of the index costs a read of each run."""
        runs, least = self.collect().runs, self.budget.block_rows // 8
        small = {table: [run for run in own if run.rows.count < least] for table, own in runs.items()}
        runs.update({table: [run for run in own if run.rows.count >= least] for table, own in runs.items()})
        self.rewrite(small, lambda _, rows: rows)

    def collect(self) -> TaskOutput:
        """Everything so far, the coordinator's own included."""
        self.output.add(self._own.take_output())
        return self.output

    def run_in_copy(self, run: Callable[["TaskRunner"], U], folder: Path) -> tuple[U, TaskOutput]:
        """What `run` returns and emits in a forked process, which spills to `folder`. Only new ids stay behind."""
        report = Service(self.report)

        def in_copy(_task: int, _link: Link) -> tuple[U, TaskOutput]:
            # These change only the copy. A new runner would not do, since the reader may have kept `out`.
            self.folder = self._own.folder = folder
            self.output, self.report = TaskOutput(), report
            return run(self), self.collect()

        self.collect()
        [(_, result)] = run_tasks(in_copy, 1, 1)
        return result

    def _run(
        self, run: Callable[[int, SpillSink, Link], U], count: int, finished: Callable[[int], None] | None = None
    ) -> list[tuple[U, TaskOutput]]:
        """The sink is empty as each task starts, so its output afterwards is that task's alone."""

        def with_output(task: int, link: Link) -> tuple[U, TaskOutput]:
            return run(task, self._own, link), self._own.take_output()

        self.collect()
        results: list[Any] = [None] * count
        is_small = self.has_little_work or self.input_bytes <= min(SMALL_BYTES, self.budget.piece_bytes)
        if is_small or len(self.tables.values["threads"]) > _MANY_THREADS:
            done = run_here(with_output, count)
        else:
            done = run_tasks(with_output, count, self.budget.jobs)
        for task, result in done:
            results[task] = result
            if finished:
                finished(task)
        return results

    def _piece_bytes(self, bytes_at_once: int) -> int:
        return min(max(bytes_at_once // self.budget.jobs, _MIN_PIECE_BYTES), self.budget.piece_bytes)

    def _count_read(self, size: int) -> None:
        self._read_bytes = min(self._read_bytes + size, self.input_bytes)
        self.report(Progress("reading", self._read_bytes, self.input_bytes))
