"""A process that takes in a trace's bytes while the coordinator indexes those that have come.

It is a process because the coordinator forks, and so cannot have threads.
"""

import os
import shutil
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec.structs import replace

from ...core.errors import TraceError
from ...core.model import Problem
from .. import cache
from ..layout import Origin, SourceFile
from .zstd_frames import DAMAGED_STREAM, Arriving

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

STOPPED = Problem("cache_limit", "The input was stopped at the cache's limit; all before that was kept.")

_MEASURE_SPACING = 100
"""Measuring the folder takes a hundredth of the time."""


class Arrived(NamedTuple):
    """How things stand."""

    origin: Origin
    finished: bool = True
    received: int = 0
    expected: int | None = None
    generation: int = 0
    """Rises when bytes that had arrived no longer hold."""
    notices: tuple[str, ...] = ()
    """Those since the last time."""
    problems: tuple[tuple[Problem, int], ...] = ()
    trouble: str = ""
    """Why nothing is coming."""


class Feed(ABC):
    """A trace's bytes on their way. `receive` runs in the receiver, and keeps the attributes up to date."""

    stage = "receiving"
    is_pipe = False

    def __init__(self, origin: Origin, entry: Path) -> None:
        self.origin, self.entry = origin, entry
        self.files: dict[str, SourceFile | Arriving] = {}
        self.received = self.generation = 0
        self.expected: int | None = None
        self.notices: list[str] = []
        self.problems: list[tuple[Problem, int]] = []
        self.trouble = ""

    @abstractmethod
    def receive(self, folder: Path) -> None:
        """Returns when all has come, which when following is only at the `limit`."""

    def is_in_place(self) -> bool:
        """Whether `origin` can be read as it is, with nothing to receive."""
        return False

    def stop(self) -> None:  # noqa: B027
        """The receiver is about to end."""

    def abandon(self, folder: Path) -> None:  # noqa: B027
        """The build has failed or was stopped, and its folder is about to go."""

    def discard(self, name: str) -> None:
        if file := self.files.pop(name, None):
            self.generation += 1
            if isinstance(file, Arriving):
                file.frames.delete()

    def copied_bytes(self) -> int:
        """What the copies of all that has come take in the cache."""
        return sum(file.frames.packed_size for file in self.files.values() if isinstance(file, Arriving))

    def _size(self) -> int:
        return sum(file.frames.size if isinstance(file, Arriving) else file.size for file in self.files.values())

    def limit(self, folder: Path, exempt_bytes: int = 0) -> Callable[[], bool]:
        """For input with no end: a test of whether its copies and their index have filled the cache. It then says so.

        The last index is estimated. Snapshots and the spill can take more, so the folder is measured too, unless the
        index of the first `exempt_bytes` is not to count.
        """
        room = min(cache.size_limit(), shutil.disk_usage(folder).free * 3 // 4)
        measured, next_measure = 0, 0.0

        def is_reached() -> bool:
            nonlocal measured, next_measure
            if any(problem is STOPPED for problem, _ in self.problems):
                return True
            if not exempt_bytes and (began := time.monotonic()) >= next_measure:
                measured = _folder_bytes(folder)
                next_measure = began + _MEASURE_SPACING * (time.monotonic() - began)
            if max(measured, self.copied_bytes() + cache.index_bytes(max(self._size() - exempt_bytes, 0))) < room:
                return False
            self.problems.append((STOPPED, self._size()))
            self.notices.append(
                f"stopped reading {self.origin.name} after {cache.megabytes(self.received)}, at the cache's "
                f"limit of {cache.megabytes(room)}; see TRACEDIVE_CACHE_SIZE and TRACEDIVE_CACHE_DIR"
            )
            return True

        return is_reached

    def arrived(self, finished: bool) -> Arrived:
        generation, held = self.generation, [file for _, file in sorted(self.files.copy().items())]
        origin = replace(self.origin, files=[file.describe() if isinstance(file, Arriving) else file for file in held])
        damage = (file.unpacker.damaged_at for file in held if isinstance(file, Arriving))
        problems = (*self.problems, *((DAMAGED_STREAM, offset) for offset in damage if offset is not None))
        notices = tuple(self.notices.pop(0) for _ in range(len(self.notices)))
        return Arrived(origin, finished, self.received, self.expected, generation, notices, problems, self.trouble)


def _folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


class Receiver:
    def __init__(self, feed: Feed, folder: Path) -> None:
        from multiprocessing.connection import Pipe

        self._line, theirs = Pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.setsid()  # whatever it starts, such as ssh, is in its group and ends with it
                self._line.close()
                _serve(feed, folder, theirs)
            finally:
                try:
                    feed.stop()
                finally:
                    with suppress(OSError):
                        os.killpg(os.getpid(), signal.SIGKILL)
                    os._exit(0)
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()
        os.waitpid(self._pid, 0)

    def poll(self, wait_s: float) -> Arrived:
        """Answers after this long, or as soon as all has come."""
        try:
            self._line.send(wait_s)
            answer: Arrived | Exception = self._line.recv()
        except (EOFError, OSError):
            raise TraceError("the process that takes in the trace was killed, perhaps for lack of memory") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(feed: Feed, folder: Path, line: "Connection") -> None:
    """Ends when the coordinator closes the line, or dies."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: None)  # unlike SIG_IGN, this is not passed on to ssh
    failures: list[Exception] = []

    def receive() -> None:
        try:
            feed.receive(folder)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=receive, daemon=True)
    thread.start()
    with suppress(EOFError, ConnectionError):
        while True:
            thread.join(line.recv())
            finished = not thread.is_alive()
            try:
                answer = failures[0] if failures else feed.arrived(finished)
            except OSError as error:
                answer = error
            line.send(answer)
