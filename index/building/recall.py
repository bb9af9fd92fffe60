"""Going on with a reader that has only `read`, by running it from the top each time.

Its first `Work.scan` goes on from where it stopped, as long as the reader has looked at the same bytes on its way
there: those are all that its function can depend on.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ...parsers.contract import Cursor, Piece, Reader, Scanned, Sink, StartOver
from ...parsers.source import Input, Source
from .tasks import TaskRunner

T = TypeVar("T")
U = TypeVar("U")


class _ReadAhead(BaseException):
    """Ends a reader's run once all that can be remembered has been read."""


@dataclass(frozen=True)
class _Watched(Source):
    inner: Source
    looks: list[tuple[int, int]] = field(compare=False)

    def read(self, start: int, stop: int) -> bytes:
        self.looks.append((start, min(stop, self.size)))
        return self.inner.read(start, min(stop, self.size))

    def window(self, start: int, stop: int) -> AbstractContextManager[memoryview]:  # type: ignore[override]
        self.looks.append((start, min(stop, self.size)))
        return self.inner.window(start, min(stop, self.size))


class Recall:
    """Stands in for the reader, and for the `Work` that the reader is given."""

    def __init__(self, reader: type[Reader], input: Input) -> None:
        self._reader, self.format = reader, reader.format
        self._looks: object = None
        self._values: list[Any] = []
        self.grow(input)

    def grow(self, input: Input) -> None:
        self._file = _Watched(input.file.name, input.file.path, input.file.size, input.file, [])
        self._input = replace(input, files=(self._file,))

    def advance(self, runner: TaskRunner) -> None:
        with suppress(_ReadAhead):
            self.read(runner)

    def settle(self, runner: TaskRunner) -> None:
        pass

    def read(self, runner: TaskRunner) -> bytes:
        self._runner, self._has_scanned = runner, False
        self.out, self.is_growing = runner.out, runner.is_growing
        self.piece_bytes, self.chunk_bytes = runner.piece_bytes, runner.chunk_bytes
        saved = self._reader(self._input).read(self)
        if not self._has_scanned:
            raise StartOver
        return saved

    def map(self, run: Callable[[T, Sink], U], tasks: Sequence[T], sizes: Sequence[int] | None = None) -> list[U]:
        if not self._has_scanned:
            raise StartOver
        return self._runner.map(run, tasks, sizes)

    def scan(self, source: Source, run: Callable[[Piece, Sink], Scanned[U]], start: int | Cursor = 0) -> list[U]:
        if self._has_scanned:
            return self._runner.scan(source, run, start)
        self._has_scanned = True
        looks = type(source), source.size - self._file.size, start, self._file.looks.copy()
        if self._looks is None:
            self._looks, self._cursor = looks, start if isinstance(start, Cursor) else Cursor(start)
        elif looks == self._looks:
            self._runner.discard_own()  # the first run said the same
        else:
            raise StartOver
        self._values += self._runner.scan(source, run, self._cursor)
        if self.is_growing:
            raise _ReadAhead
        return self._values
