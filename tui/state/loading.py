"""A trace that is being indexed, or followed, by another process."""

import gc
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path
from weakref import WeakSet

from ...analysis.timeline.coverage import Coverage, coverage_of
from ...core.errors import TraceError
from ...core.progress import checkpoint
from ...core.units import format_bytes, format_duration
from ...index.building.background import BackgroundBuild
from ...index.building.updates import Done, Failed, Notice, Progress, Snapshot, Trouble, Update
from ...index.reading.store import Index, UnusableIndex
from ...index.requests import Request

_MAX_OPEN_SNAPSHOTS = 4
_CANCEL_CHECK_S = 0.05


class Stage(StrEnum):
    STARTING = auto()
    PARTIAL = auto()
    LIVE = auto()
    DONE = auto()
    FAILED = auto()


class Loading:
    """A thread keeps the newest of what the indexer has said; the explorer takes it when it next draws.

    An index is never closed from here, as a query or a write may still be reading it. Its descriptors and its
    deleted file go with the last reference to it.
    """

    def __init__(
        self, request: Request, build: BackgroundBuild | None = None, prepare: Callable[[Index], object] | None = None
    ) -> None:
        self.request = request
        self.prepare = prepare
        """Run on each index before it can be taken."""
        self.build = build or BackgroundBuild(*request)
        self.wake: Callable[[], None] = lambda: None
        self.opened = threading.Event()
        """The terminal is not needed for a password any more."""
        self.answered = threading.Event()
        """There is an index or an error."""
        self.newest: Index | None = None
        self.stage = Stage.STARTING
        self.error = ""
        self.notices: list[str] = []
        self.paused = False
        self._progress = Progress("reading", 0, None)
        self._indexer_trouble = self._own_trouble = ""
        self._taken: Index | None = None
        self._offset: int | None = None
        self._open_snapshots: WeakSet[Index] = WeakSet()
        self._ended = threading.Event()
        threading.Thread(target=self._listen, name="loading", daemon=True).start()

    @property
    def is_whole(self) -> bool:
        return self.stage is Stage.DONE

    @property
    def trouble(self) -> str:
        """Why new events are not being shown, for as long as that lasts."""
        return self.error or self._own_trouble or self._indexer_trouble

    @property
    def progress(self) -> str:
        stage, done, total = self._progress
        amount = f" {done / total:.0%}" if total else f" {format_bytes(done)}" if done else ""
        return self.trouble or stage + amount

    @property
    def label(self) -> str:
        """In a word, how much of the trace is on the screen, unless that is all of it."""
        if self.error or (self.is_whole and self.newest and _is_stopped(self.newest)):
            return "stopped"
        if self.stage is Stage.LIVE:
            return "paused" if self.paused else "waiting" if self.trouble else "following"
        # The indexer may be done while excerpts are still on the screen.
        return "" if self.is_whole and not self._coverage else "partial"

    @property
    def long_label(self) -> str:
        if (label := self.label) != "partial":
            return label
        coverage = self._coverage
        return f"partial: {coverage.percent} shown, {self.progress}" if coverage else f"partial: {self.progress}"

    @property
    def _coverage(self) -> Coverage | None:
        return coverage_of(self._taken) if self._taken else None

    def take(self) -> Index | None:
        """The index to show from now on. A pause ends with the trace, as its snapshots can no longer give args."""
        if self.newest is not self._taken and not (self._taken and self.paused and not self.is_whole):
            if self._taken:
                self._taken.kept.clear()  # these results refer back to it
            self._taken = self.newest
        return self._taken

    def look_at(self, offset: int | None) -> None:
        """Have that part of a file that is still being fetched come next."""
        if offset is not None and offset != self._offset and self._progress.stage == "receiving":
            self._offset = offset
            self.build.look_at(offset)

    def to_write(self) -> Index:
        """Wait for the whole trace. A live source has no end to wait for, and gives what is on the screen."""
        while self.stage in (Stage.STARTING, Stage.PARTIAL):
            checkpoint()
            self._ended.wait(_CANCEL_CHECK_S)
        if self.error:
            raise TraceError(self.error)
        index = self._taken if self.paused and self._taken and not self.is_whole else self.newest
        assert index
        return index

    def close(self) -> None:
        """End the indexer."""
        self.build.close()

    def _listen(self) -> None:
        for update in self.build.updates():
            try:
                self._handle(update)
            except Exception as error:  # this thread must go on, or the screen would freeze and say nothing
                self._fail(update, error)
            self.opened.set()
            if self.newest or self.error:
                self.answered.set()
            self.wake()
        self._ended.set()

    def _handle(self, update: Update) -> None:
        match update:
            case Progress():
                self._progress = update
            case Notice(text):
                self.notices.append(text)
            case Trouble(text):
                self._indexer_trouble = text
            case Failed(text):
                self.error, self.stage = text, Stage.FAILED
            case Snapshot(path) | Done(path):
                if len(self._open_snapshots) >= _MAX_OPEN_SNAPSHOTS:
                    gc.collect()  # only reference cycles keep so many, and the collector does not count descriptors
                self._open_snapshots.add(index := Index(Path(path)))
                if self.prepare:
                    with suppress(TraceError):  # the explorer meets it again, and reports it
                        self.prepare(index)
                passed_over, self.newest = self.newest, index
                if passed_over and passed_over is not self._taken:
                    passed_over.kept.clear()
                self.stage = Stage.DONE if isinstance(update, Done) else Stage.LIVE if update.is_live else Stage.PARTIAL
                self._own_trouble = ""

    def _fail(self, update: Update, error: Exception) -> None:
        cause = error.__cause__ if isinstance(error, UnusableIndex) else error
        reason = cause.strerror if isinstance(cause, OSError) else repr(cause) if cause else "it is damaged"
        if isinstance(update, Done):
            self.error, self.stage = f"cannot open the index: {reason}", Stage.FAILED
        elif not isinstance(cause, FileNotFoundError):  # or else it is gone because newer ones are waiting
            self._own_trouble = f"cannot show new events: {reason}"


def extent(index: Index) -> str:
    """How much of its trace an index holds; nothing if that is all of it."""
    header = index.header
    if not any(source.origin.partial for source in header.sources) and not _is_stopped(index):
        return ""
    size = format_bytes(sum(file.size for source in header.sources for file in source.origin.files))
    return f"the first {size}" + ("" if header.is_untimed else f" ({format_duration(header.end_ns - header.start_ns)})")


def _is_stopped(index: Index) -> bool:
    return any(problem.kind == "cache_limit" for problem in index.header.problems)
