"""A process that takes in a trace's bytes while the coordinator indexes those that have come.

It is a process because the coordinator forks, and so cannot have threads.
"""

import os
import shutil
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...capture.archives import is_archive, is_zip, tar_members, zip_members
from ...capture.compression import FREE_EXPANSION_BYTES, MAX_EXPANSION, too_expansive
from ...core.byte_ranges import Range
from ...core.errors import TraceError
from ...core.model import Problem
from ...core.processes import Channel, Forked
from ...core.units import format_bytes
from ...parsers.folders import is_in_symbols_folder
from ...parsers.source import FramedSource, Source
from .. import cache
from ..layout import Origin, SourceFile
from ..origin import check_file_count
from .zstd_frames import DAMAGED_STREAM, Arriving, chunks_of, may_be_compressed, new_frames_path

STOPPED = Problem("cache_limit", "The input was stopped at the cache's limit; all before that was kept.")

_MEASURE_SPACING = 100
"""Measuring the folder takes a hundredth of the time."""


class Arrived(msgspec.Struct):
    """How things stand."""

    origin: Origin
    finished: bool = False
    received: int = 0
    expected: int | None = None
    generation: int = 0
    """Rises when bytes that had arrived no longer hold."""
    notices: list[str] = []
    """Those since the last time."""
    problems: list[tuple[Problem, int | None]] = []
    trouble: str = ""
    """Why nothing is coming."""
    ahead: list[Range] | None = None
    """Parts that were `wanted`, and have come before the bytes that precede them. None if it can come only in order."""


class Feed(ABC):
    """A trace's bytes on their way. `receive` runs in the receiver, and keeps `files` and `state` up to date."""

    stage = "receiving"
    is_pipe = False
    is_part = False
    """Whether it is one of several."""

    def __init__(self, origin: Origin, entry: Path) -> None:
        self.origin, self.entry = origin, entry
        self.files: dict[str, SourceFile | Arriving] = {}
        self.state = Arrived(origin)
        self.wanted: list[Range] | None = None
        """The bytes to take first, in order of urgency. Empty until the head has told; None if there will be none."""

    @abstractmethod
    def receive(self, folder: Path) -> None:
        """Returns when all has come, which when following is only at the `limit`."""

    def take_in(self, folder: Path) -> None:
        """Receive all, and leave it ready to be read."""
        self.receive(folder)
        for file in self.files.values():
            if isinstance(file, Arriving):
                file.finish()
        if not self.origin.is_folder and isinstance(whole := next(iter(self.files.values()), None), Arriving):
            source = FramedSource(whole.name, whole.path, 0 if whole.failure else whole.size)
            if source.size and is_archive(source.head):
                del self.files[whole.name]
                self.state.generation += 1
                self.unpack_archive(source, chunks_of(source), folder)
                whole.delete()

    def unpack_archive(self, source: Source, plain: Iterator[bytes], folder: Path) -> None:
        """Go on as if it were a folder. `plain` is what `source` holds, once that is no longer compressed."""

        def damaged(how: str) -> None:
            self.state.problems.append((Problem("truncated", f"{source.name} {how}."), None))

        self.origin = origin = replace(self.origin, is_folder=True, failures=[])
        room = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * source.size)

        def limited(chunks: Iterator[bytes]) -> Iterator[bytes]:
            nonlocal room
            for data in chunks:
                if (room := room - len(data)) < 0:
                    raise too_expansive(source.name)
                yield data

        try:
            members = zip_members(source, damaged) if is_zip(source.head) else tar_members(plain, damaged)
            for count, (name, chunks) in enumerate(members, 1):
                check_file_count(count, source.name)
                self._take_member(name, limited(chunks), folder)
        except TraceError as error:
            origin.failures.append(str(error))
            for name in list(self.files):
                Feed.discard(self, name)

    def _take_member(self, name: str, chunks: Iterator[bytes], folder: Path) -> None:
        if is_in_symbols_folder(name):  # these are read as the files that they are
            path = cache.unpacked_path(folder, f"{self.origin.name}/{name}")
            with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as copy:
                    copy.writelines(chunks)
            return
        Feed.discard(self, name)  # of two with one name, the later counts
        member = self.files[name] = Arriving(name, new_frames_path(folder), may_be_compressed(name, True))
        for data in chunks:
            member.receive(data)
        member.finish()

    def is_in_place(self) -> bool:
        """Whether `origin` can be read as it is, with nothing to receive."""
        return False

    def stop(self) -> None:  # noqa: B027
        """The receiver is about to end."""

    def resumable(self, folder: Path) -> list[Path]:
        """The files that a later run can go on from, if this build fails or is stopped."""
        return []

    def discard(self, name: str, is_replaced: bool = False) -> None:
        if file := self.files.pop(name, None):
            self.state.generation += 1
            if is_replaced:
                self.state.notices.append(f"{name} was cut or replaced; reading it from the start")
            if isinstance(file, Arriving):
                file.delete()

    def stored_bytes(self) -> int:
        """What the copies of all that has come take in the cache."""
        return sum(file.stored_bytes for file in self.files.values() if isinstance(file, Arriving))

    def limit(self, folder: Path, exempt_bytes: int = 0) -> Callable[[], bool]:
        """For input with no end: a test of whether its copies and their index have filled the cache. It then says so.

        The last index is estimated. Snapshots and the spill can take more, so the folder is measured too, unless the
        index of the first `exempt_bytes` is not to count.
        """
        room = min(cache.size_limit(), shutil.disk_usage(folder).free * 3 // 4)
        measured, next_measure = 0, 0.0

        def is_reached() -> bool:
            nonlocal measured, next_measure
            if any(problem is STOPPED for problem, _ in self.state.problems):
                return True
            if not exempt_bytes and (began := time.monotonic()) >= next_measure:
                measured = cache.folder_bytes(folder)
                next_measure = began + _MEASURE_SPACING * (time.monotonic() - began)
            size = sum(file.size for file in self.files.values())
            if max(measured, self.stored_bytes() + cache.index_bytes(max(size - exempt_bytes, 0))) < room:
                return False
            self.state.problems.append((STOPPED, size))
            self.state.notices.append(
                f"stopped reading {self.origin.name} after {format_bytes(self.state.received)}, at the cache's "
                f"limit of {format_bytes(room)}; see TRACEDIVE_CACHE_SIZE and TRACEDIVE_CACHE_DIR"
            )
            return True

        return is_reached

    def arrived(self, finished: bool) -> Arrived:
        """The generation is read first, so that files are never older than it says."""
        state = replace(self.state, finished=finished)
        held = [file for _, file in sorted(self.files.copy().items())]
        origin, problems = replace(self.origin, files=[], failures=[*self.origin.failures]), [*state.problems]
        for file in held:
            if not isinstance(file, Arriving):
                origin.files.append(file)
            elif file.failure:
                origin.failures.append(file.failure)
            else:
                origin.files.append(file.describe())
                if (offset := file.unpacker.damaged_at) is not None:
                    name = f"{file.name}: " if origin.is_folder or self.is_part else ""
                    problems.append((DAMAGED_STREAM._replace(message=name + DAMAGED_STREAM.message), offset))
        notices = [state.notices.pop(0) for _ in range(len(state.notices))]
        return replace(state, origin=origin, problems=problems, notices=notices)


class Receiver(Forked):
    def __init__(self, feed: Feed, folder: Path) -> None:
        super().__init__(partial(_serve, feed, folder))

    def poll(self, wait_s: float, wanted: list[Range] | None) -> Arrived:
        """Answers after this long, or as soon as all has come."""
        try:
            answer: Arrived | Exception = self.ask((wait_s, wanted))
        except (EOFError, OSError):
            raise TraceError("the process that takes in the trace was killed, perhaps for lack of memory") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(feed: Feed, folder: Path, channel: Channel) -> None:
    """Ends with an exception when the coordinator closes the channel, or dies."""
    os.setsid()  # whatever it starts, such as ssh, is in its group and ends with it
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: None)  # unlike SIG_IGN, this is not passed on to ssh
    failures: list[Exception] = []

    def receive() -> None:
        try:
            feed.take_in(folder)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=receive, daemon=True)
    thread.start()
    with ExitStack() as ending_all:
        ending_all.callback(os.killpg, os.getpid(), signal.SIGKILL)
        ending_all.callback(feed.stop)
        while True:
            wait_s, feed.wanted = channel.receive()
            thread.join(wait_s)
            finished = not thread.is_alive()
            try:
                answer = failures[0] if failures else feed.arrived(finished)
            except OSError as error:
                answer = error
            channel.send(answer)
