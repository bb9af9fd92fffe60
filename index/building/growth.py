"""Indexing a trace once, or again and again as its bytes arrive.

    | settled: what `Reader.advance` and `settle` gave | provisional: the last bytes, and all that is still open |

One reader stays with a growing file, and what it gives is kept. For a snapshot, a forked copy of it is told that the
trace ends here. What the copy gives is in that snapshot alone, so nothing ever has to be taken back.
"""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from ...capture.archives import is_archive
from ...core.byte_ranges import total
from ...core.errors import TraceError
from ...core.model import Problem
from ...parsers.contract import LOCATORS_PER_BYTE, Reader, StartOver
from ...parsers.registry import find_reader
from ...parsers.source import HEAD_BYTES, Input
from ..budget import Budget
from ..layout import FILE_NAME, Origin
from ..origin import open_input
from ..requests import Shifts
from .early_pairs import pair_early, settle_early_pairs
from .interning import Tables
from .sealing import Seals, count_rows
from .sink import Occurrence, TaskOutput
from .tasks import KeptPieces, TaskRunner
from .updates import Report
from .writer import Blocks, Sealed, Sources, one_source, pair_edges, write_index

Problems = Iterable[tuple[Problem, int | None]]

_MIN_ADVANCE_BYTES = 1 << 16
_MAX_REREAD_BYTES = 1 << 20


class _Reading(NamedTuple):
    """A reader on its way through a growing file. The runner's output is all that is settled."""

    reader: Reader
    runner: TaskRunner
    seals: Seals


class Growth:
    """Each origin that it is given holds all the bytes of the one before. Indexes are written in `folder`."""

    def __init__(self, folder: Path, format: str | None, budget: Budget, grows: bool, shifts: Shifts = ()) -> None:
        self._shifts = shifts
        self._folder, self._format, self._budget, self._grows = folder, format, budget, grows
        self._spill = Path(tempfile.mkdtemp(prefix="spill-", dir=folder))
        self._tables = Tables(self._spill)
        self._reading: _Reading | None = None
        self._kept_pieces: KeptPieces = {}
        self._has_started_over = False
        self._advanced_bytes = self._reread_bytes = 0
        self._settles_most = False
        """Whether the last snapshot was a live one with little that was provisional."""

    def close(self) -> None:
        shutil.rmtree(self._spill)

    def recognise(self, origin: Origin) -> None:
        """Raises if the start of a file is neither a trace nor an archive."""
        if not is_archive((input := open_input(origin, self._folder)).file.head):
            find_reader(input, self._format)

    def excerpts_by(self, origin: Origin) -> Literal["place", "time"] | None:
        """How parts of the trace can be read by themselves, if it is one file and they can."""
        if origin.is_several or is_archive((input := open_input(origin, self._folder)).file.head):
            return None
        reader = find_reader(input, self._format)(input)
        return "time" if reader.reads_any_time else "place" if reader.reads_any_part() else None

    def unread_bytes(self, origin: Origin) -> int:
        """How much reading ahead would spare the final index; 0 once that has been in vain."""
        return 0 if self._has_started_over or origin.is_several else self._new_bytes(open_input(origin, self._folder))

    def read_ahead(self, origin: Origin) -> None:
        self._advance(open_input(origin, self._folder), lambda _: None, settle=False)

    def snapshot(
        self,
        origin: Origin,
        problems: Problems,
        path: Path,
        report: Report,
        live: bool = False,
        limit_bytes: int | None = None,
    ) -> None:
        """An index of a trace that goes on. A `live` one shares its older blocks with the next.

        Of many sources, only the first few are read once they have reached the limit.
        """
        if origin.is_several:
            with tempfile.TemporaryDirectory(dir=self._spill, ignore_cleanup_errors=True) as scratch:
                runner = TaskRunner(Path(scratch), self._budget, origin.size, report, self._tables)
                sources = self._merge(runner, origin, problems, limit_bytes)
                write_index(path, runner, sources, Sealed("", Blocks([], [])) if live else None)
            return
        if origin.files[0].excerpts:
            self._snapshot_excerpts(origin, path)
            return
        input = open_input(origin, self._folder)
        if is_archive(input.file.head):
            raise TraceError(f"{input.name} is an archive, which opens only once it is all here")
        # Each advance leaves runs that are kept track of for good, so a few new bytes are read again instead.
        self._reread_bytes += (new := self._new_bytes(input))
        if new >= min(_MIN_ADVANCE_BYTES, self._budget.piece_bytes) and self._reread_bytes >= self._max_reread_bytes:
            self._advance(input, report, settle=live)
        with tempfile.TemporaryDirectory(dir=self._spill, ignore_cleanup_errors=True) as scratch:
            runner = TaskRunner(Path(scratch), self._budget, input.size, report, self._tables)
            reader = self._read_rest(input, problems, runner, is_last=False)
            self._settles_most = live and count_rows(runner.collect()) <= self._budget.block_rows
            if live:
                seals = self._reading.seals if self._reading else Seals(self._folder, runner.folder)
                seals.write_snapshot(path, self._settled(), runner, reader, origin)
            else:
                self._write(path, runner, reader, origin)

    def _snapshot_excerpts(self, origin: Origin, path: Path) -> None:
        """Their pieces are kept, unless those may have run into a gap in a file that is arriving.

        Nor are they where the last index would then have stack frames that lack what the rest of the file tells, or
        where they are stretches of time.
        """
        from .excerpts import keep_apart

        input, ranges = open_input(origin, self._folder), origin.files[0].excerpts
        reader_type = find_reader(input, self._format)
        with tempfile.TemporaryDirectory(dir=self._spill, ignore_cleanup_errors=True) as scratch:
            keeps = not (self._grows or reader_type.names_frames_late or reader_type.reads_any_time)
            folder, tables = (self._spill, self._tables) if keeps else (Path(scratch), Tables(Path(scratch)))
            runner = TaskRunner(folder, self._budget, input.size, lambda _: None, tables)
            runner.excerpts, runner.kept_pieces = ranges, self._kept_pieces if keeps else {}
            runner.has_little_work = is_little = total(ranges) <= 2 * _MAX_REREAD_BYTES
            pair_early(runner)
            reader = reader_type(input, reader_type(input).read(runner))
            runner = runner.with_outputs(runner.collect(), folder=Path(scratch))
            runner.has_little_work = is_little
            excerpts, own_ends = keep_apart(runner, ranges, LOCATORS_PER_BYTE if reader.reads_any_time else 1)
            if not excerpts:
                raise TraceError(f"{input.name} has no events in the parts that were read")
            pair_edges(runner)
            sources = one_source(runner, reader, origin)
            write_index(path, runner, sources._replace(own_ends=own_ends, excerpts=excerpts))

    def finish(self, origin: Origin, problems: Problems, report: Report) -> None:
        """The index of the whole trace. The spill is deleted as soon as it has been used."""
        runner = TaskRunner(self._spill, self._budget, origin.size, report, self._tables)
        if origin.is_several:
            runner.disposable = self._spill
            write_index(self._folder / FILE_NAME, runner, self._merge(runner, origin, problems))
            return
        runner.kept_pieces = self._kept_pieces
        if not self._reading:
            pair_early(runner)
        reader = self._read_rest(open_input(origin, self._folder), problems, runner, is_last=True)
        runner.disposable = self._spill
        self._write(self._folder / FILE_NAME, runner, reader, origin)

    def _merge(self, runner: TaskRunner, origin: Origin, problems: Problems, limit_bytes: int | None = None) -> Sources:
        """Several sources are read from the top each time."""
        from .merging import merge

        runner.output.problems += [Occurrence(problem, 1, offset) for problem, offset in problems]
        return merge(runner, origin, self._folder, self._format, self._shifts, limit_bytes)

    @property
    def _max_reread_bytes(self) -> int:
        return min(_MAX_REREAD_BYTES, self._budget.piece_bytes)

    def _new_bytes(self, input: Input) -> int:
        """Readers choose by a file's head."""
        can_advance = self._grows and input.size >= HEAD_BYTES and not is_archive(input.file.head)
        return input.size - self._advanced_bytes if can_advance else 0

    def _settled(self) -> TaskOutput:
        return self._reading.runner.collect() if self._reading else TaskOutput()

    def _advance(self, input: Input, report: Report, settle: bool) -> None:
        try:
            reader_type = find_reader(input, self._format)
            if not self._reading:
                folder = Path(tempfile.mkdtemp(dir=self._spill))
                runner = TaskRunner(folder, self._budget, 0, report, self._tables)
                self._reading = _Reading(reader_type(input), runner, Seals(self._folder, folder))
            reader, runner, _ = self._resume(reader_type, input, report, is_growing=True)
            reader.advance(runner)
            if settle:
                reader.settle(runner)
            self._advanced_bytes, self._reread_bytes = input.size, 0
        except (StartOver, TraceError, FileNotFoundError):  # an error that still holds is met again by `_read_rest`
            self._start_over()

    def _read_rest(self, input: Input, problems: Problems, runner: TaskRunner, is_last: bool) -> Reader:
        """Give `runner` all that is not settled. Returns a reader that can tell the offsets of locators."""
        reader_type, saved = find_reader(input, self._format), b""
        if self._reading:
            try:
                reader, own, _ = self._resume(reader_type, input, runner.report, is_growing=False)
                if is_last:
                    saved = reader.read(own)
                else:
                    saved, runner.output = own.run_in_copy(reader.read, runner.folder)
            except StartOver:
                self._start_over()
        if not self._reading:
            saved = reader_type(input).read(runner)
        for problem, offset in problems:
            runner.out.problem(problem, offset)
        return reader_type(input, saved)

    def _resume(self, reader_type: type[Reader], input: Input, report: Report, is_growing: bool) -> _Reading:
        """A little work is done without workers, which also leaves its imports and patterns loaded for later copies."""
        assert self._reading
        reader, runner, _ = self._reading
        if reader.format != reader_type.format:
            raise StartOver
        reader.grow(input)
        runner.resume(input.size, report, is_growing)
        runner.has_little_work = self._settles_most and self._new_bytes(input) <= 2 * _MAX_REREAD_BYTES
        return self._reading

    def _write(self, path: Path, runner: TaskRunner, reader: Reader, origin: Origin) -> None:
        runner = runner.with_outputs(self._settled(), runner.collect())
        if self._kept_pieces:
            settle_early_pairs(runner)
            runner.join_small_runs()
        pair_edges(runner)
        write_index(path, runner, one_source(runner, reader, origin))

    def _start_over(self) -> None:
        if self._reading:
            shutil.rmtree(self._reading.runner.folder)
        self._reading, self._has_started_over = None, True
        self._advanced_bytes = 0
