"""The ways in for a trace's bytes. Here are local files and pipes; `ssh_copy` has files over ssh."""

import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from ...capture.archives import is_tar, is_zip
from ...capture.compression import MAGIC_BYTES, Unpacker, is_compressed
from ...core.errors import TraceError
from ...core.new_files import new_file, writing
from ...parsers.source import Source
from .. import cache
from ..layout import Origin, SourceFile
from ..origin import entry_for, has_only_grown, local_origin
from ..requests import STANDARD_INPUT, Request, joint_name
from .receiver import Arrived, Feed
from .zstd_frames import FRAME_BYTES, Arriving, chunks_of, may_be_compressed, new_frames_path

_POLL_S = 0.03


class FileFeed(Feed):
    """Local files. Plain ones are read where they are."""

    stage = "unpacking"

    def __init__(self, request: Request, origin: Origin) -> None:
        super().__init__(origin, entry_for(origin, request.format))
        self._request = request

    def is_in_place(self) -> bool:
        return not (self._request.follow or any(map(self._is_compressed, self.origin.files)) or self._is_archive())

    def receive(self, folder: Path) -> None:
        if self._request.follow:
            self._follow(folder)
            return
        self.state.expected = self.origin.size
        if self._is_archive():
            source = _source(self.origin.files[0])
            self.unpack_archive(source, self._plain(source), folder)
        else:
            for file in self.origin.files:
                self._take(file, folder, lambda: False)

    def _is_archive(self) -> bool:
        """One that can be unpacked from where it is, which a zip that is compressed again cannot."""
        if self.origin.is_folder or not self.origin.files:
            return False
        source = _source(self.origin.files[0])
        return is_zip(source.head) or _holds_tar(source)

    def _plain(self, source: Source) -> Iterator[bytes]:
        unpacker = Unpacker(source.name)
        for data in chunks_of(source):
            self.state.received += len(data)
            yield from unpacker.feed(data)

    def _follow(self, folder: Path) -> None:
        seen: dict[str, tuple[int, SourceFile]] = {}
        touched: set[str] = set()
        in_place = sum(file.size for file in self.origin.files if not self._is_compressed(file))
        is_full = self.limit(folder, exempt_bytes=in_place)
        while not is_full():
            began = time.process_time()
            try:
                files = (local_origin(self._request) or self.origin).files
                for name in self.files.keys() - {file.name for file in files}:
                    self.discard(name)
                for file in files:
                    inode = os.stat(file.path).st_ino  # noqa: PTH116
                    inode_before, before = seen.get(file.name, (inode, file))
                    is_touched = file.size == before.size and file.modified_ns != before.modified_ns
                    if is_touched and file.name not in touched:  # an append moves the time just before the size
                        touched.add(file.name)
                        continue
                    touched.discard(file.name)
                    if inode != inode_before or is_touched or not has_only_grown(_growing(before)):
                        self.discard(file.name, is_replaced=True)
                    seen[file.name] = inode, file
                    self._take(_growing(file), folder, is_full)
                self.state.trouble = ""
            except (TraceError, FileNotFoundError) as error:  # one that is being replaced is missing or short a while
                if seen and all(os.path.lexists(file.path) and has_only_grown(file) for _, file in seen.values()):
                    raise
                self.state.trouble = str(error)
            time.sleep(_POLL_S + min(4 * (time.process_time() - began), 1))

    def _take(self, file: SourceFile, folder: Path, is_full: Callable[[], bool]) -> None:
        held = self.files.get(file.name)
        if not isinstance(held, Arriving):
            if not self._is_compressed(file):
                self.state.received += file.size - (held.size if held else 0)
                self.files[file.name] = file
                return
            held = self.files[file.name] = Arriving(file.name, new_frames_path(folder))
        for data in chunks_of(_source(file), held.received):
            if is_full() or held.failure:
                break
            held.receive(data)
            self.state.received += len(data)

    def _is_compressed(self, file: SourceFile) -> bool:
        """An archive in a folder is passed over, so it is left as it is."""
        source, in_folder = _source(file), self.origin.is_folder
        is_packed = may_be_compressed(file.name, in_folder) and is_compressed(source.read(0, MAGIC_BYTES))
        return is_packed and not (in_folder and _holds_tar(source))


def _holds_tar(source: Source) -> bool:
    with suppress(TraceError):
        return is_tar(next(chain.from_iterable(map(Unpacker(source.name).feed, chunks_of(source))), b""))
    return False


def _growing(file: SourceFile) -> SourceFile:
    return replace(file, modified_ns=None)


def _source(file: SourceFile) -> Source:
    return Source(file.name, Path(os.fsdecode(file.path)), file.size)


class PipeFeed(Feed):
    """Bytes that can be read only once, and may never end."""

    is_pipe = True

    def __init__(self, name: str, stream: AbstractContextManager[Iterator[bytes]], save: str | None) -> None:
        super().__init__(Origin(name, False, []), cache.passing_entry())
        self._stream, self._save = stream, save

    def receive(self, folder: Path) -> None:
        name = Path(self.origin.name).name
        arriving = self.files[name] = Arriving(name, new_frames_path(folder))
        is_full = self.limit(folder)
        # The copy is closed apart from any error, which it would take for one of its own.
        with self._stream as stream, closing(ExitStack()) as opened:
            copy = None
            for data in stream:
                if self._save:  # at once, so that the file is of use however the program ends
                    copy = copy or opened.enter_context(new_file(self._save, whole=False))
                    with writing(self._save):
                        copy.write(data)
                        copy.flush()
                arriving.receive(data)
                self.state.received = arriving.received
                if is_full():
                    break


@contextmanager
def open_pipe(request: Request) -> Iterator[PipeFeed]:
    """Waits for the first byte: until then the writer may be an ssh that is asking for a password."""
    is_standard = request.path in STANDARD_INPUT
    name = "standard input" if is_standard else request.path
    with open(0 if is_standard else request.path, "rb", buffering=0, closefd=not is_standard) as pipe:
        if pipe.isatty():
            raise TraceError(f"{name} is a terminal; pipe a trace into it, or name a file")

        def read() -> bytes:
            while (data := pipe.read(FRAME_BYTES)) is None:  # the writer's shell may have left it non-blocking
                select.select([pipe], [], [])
            return data

        select.select([pipe], [], [])
        feed = PipeFeed(name, nullcontext(iter(read, b"")), request.save)
        feed.origin.local_paths.append(os.path.realpath(b"/dev/fd/%d" % pipe.fileno()))  # `<` may have given a file
        yield feed


class JointFeed(Feed):
    """Several arguments. They are received one after the other."""

    def __init__(self, request: Request, feeds: list[Feed]) -> None:
        origin = Origin(
            joint_name([feed.origin.name for feed in feeds]), False, [], parts=[each.origin for each in feeds]
        )
        super().__init__(origin, cache.joint_entry([feed.entry for feed in feeds], request.shifts))
        self._feeds = feeds
        if all(isinstance(feed, FileFeed) for feed in feeds):
            self.stage = FileFeed.stage
        for feed in feeds:
            feed.is_part, feed.entry = True, self.entry

    def is_in_place(self) -> bool:
        return all(feed.is_in_place() for feed in self._feeds)

    def receive(self, folder: Path) -> None:
        for feed in sorted(self._feeds, key=lambda feed: (not feed.is_in_place(), feed.is_pipe)):
            feed.take_in(folder)

    def stop(self) -> None:
        for feed in self._feeds:
            feed.stop()

    def resumable(self, folder: Path) -> list[Path]:
        return [path for feed in self._feeds for path in feed.resumable(folder)]

    def arrived(self, finished: bool) -> Arrived:
        states = [feed.arrived(finished) for feed in self._feeds]
        sizes = [state.expected or feed.origin.size for state, feed in zip(states, self._feeds, strict=True)]
        return Arrived(
            replace(self.origin, parts=[state.origin for state in states]),
            finished,
            sum(state.received for state in states),
            None if any(feed.is_pipe for feed in self._feeds) else sum(sizes),
            sum(state.generation for state in states),
            [notice for state in states for notice in state.notices],
            [problem for state in states for problem in state.problems],
            next((state.trouble for state in states if state.trouble), ""),
        )
