"""A trace on another machine, copied into the cache. What an earlier run fetched is not fetched again."""

import hashlib
import os
import posixpath
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from ...capture.compression import MAGIC_BYTES, is_compressed, is_too_short
from ...capture.remote import Changed, Fetcher, Listing, RemoteFile, Stretch, list_path, md5
from ...capture.ssh import Address, Connection, ConnectionLost, shell_path
from ...core.byte_ranges import Range, joined, missing, total
from ...core.errors import TraceError
from ...parsers.folders import GLANCE_BYTES, WHOLE_FOLDER, Folder
from ...parsers.registry import companions
from ...parsers.source import ahead_files, frame_files
from .. import cache
from ..layout import Origin
from ..origin import check_file_count, is_kernel_file, text_of
from ..requests import Request
from .ahead import Ahead
from .feeds import PipeFeed
from .receiver import Feed
from .zstd_frames import Arriving, chunks_of, may_be_compressed, new_frames_path

RETRY_DELAYS_S = (1, 1, 2, 4, 8, 15)
"""Never at once: a hang-up ends ssh a moment before it ends us."""

_POLL_S = 0.1
_SAMPLE_BYTES = 1 << 12
_HEAD_BYTES = 1 << 18
_TURN_S, _LEAST_TURN_BYTES = 0.5, 2 << 20
"""So much is asked for at a time while other bytes may become more urgent."""
_Manifest = dict[str, tuple[str, str]]
"""By each remote file's name: the frames that hold its first bytes, and its stamp when they were read."""


class Hosts:
    """A connection to each, made when it is first needed and ended by `closing`."""

    def __init__(self, closing: ExitStack) -> None:
        self._closing = closing
        self._connections: dict[str, Connection | TraceError] = {}

    def open(self, request: Request, address: Address) -> Feed:
        name, path, connection = text_of(request.path), address.path, self._connect(address.host)
        listing = list_path(connection, path)
        if listing.kind == "pipe" or (listing.kind == "file" and is_kernel_file(path)):
            return PipeFeed(name, connection.stream(f"exec cat {shell_path(path)}"), request.save)
        parent, file = posixpath.split(path)
        folder = Folder(partial(_head, connection, parent))
        if listing.kind == "file" and WHOLE_FOLDER in companions([file], folder, request.format):
            path = parent
            listing = list_path(connection, path)
        check_file_count(len(listing.files), name)
        return SshFeed(request, connection, path, listing)

    def _connect(self, host: str) -> Connection:
        if host not in self._connections:
            try:
                self._connections[host] = self._closing.enter_context(Connection(host))
            except TraceError as error:
                self._connections[host] = error
        if isinstance(found := self._connections[host], TraceError):
            raise found
        return found


def _head(connection: Connection, folder: str, name: str) -> bytes:
    path = shell_path(posixpath.join(folder, name))
    return connection.run(f"[ -f {path} ] && dd if={path} bs={GLANCE_BYTES} count=1; true")


class _Copy(Arriving):
    """The first bytes of one remote file as they are there. If they are compressed, `plain` has them unpacked."""

    def __init__(self, name: str, path: Path, stamp: str, in_folder: bool) -> None:
        super().__init__(name, path, unpack=False)
        self.stamp = stamp
        self.plain: Arriving | None = None
        self.ahead = Ahead(path)
        self._undecided = may_be_compressed(name, in_folder)

    def receive(self, data: bytes) -> None:
        super().receive(data)
        if self._undecided and not is_too_short(head := (source := self.source()).read(0, MAGIC_BYTES)):
            self._undecided = False
            if is_compressed(head):
                self.plain = Arriving(self.name, new_frames_path(self.path.parent))
                for earlier in chunks_of(source):
                    self.plain.receive(earlier)
        elif self.plain:
            self.plain.receive(data)

    @property
    def held(self) -> list[Range]:
        return joined([(0, self.size), *self.ahead.ranges])

    def md5(self, stretches: list[Stretch]) -> str:
        source, digest = self.source(), hashlib.md5(usedforsecurity=False)
        for _, start, stop in stretches:
            for data in chunks_of(source, start, stop):
                digest.update(data)
        return digest.hexdigest()

    def delete(self) -> None:
        super().delete()
        self.ahead.delete()


class SshFeed(Feed):
    def __init__(self, request: Request, connection: Connection, path: str, listing: Listing) -> None:
        stamps = [(file.name, file.stamp) for file in listing.files]
        entry = cache.entry_folder([(connection.host, path, request.format)], [stamps])
        super().__init__(Origin(text_of(f"{connection.host}:{path}"), listing.kind == "folder", []), entry)
        self._connection, self._path, self._listing, self._follow = connection, path, listing, request.follow
        self._is_lone_file = listing.kind == "file" and not request.follow
        self.state.ahead = [] if self._is_lone_file else None
        self._fetcher = Fetcher(connection, listing.packer)
        self._copies: dict[str, _Copy] = {}
        self._manifest = f"copies-{entry.name.partition('-')[0]}.json"

    def receive(self, folder: Path) -> None:
        self._adopt(folder)
        files: list[RemoteFile] | None = self._listing.files
        failures, thorough = 0, True
        is_full = self.limit(folder) if self._follow else lambda: False
        while True:
            before = self.state.received
            try:
                if failures:
                    self._connection.open(prompt=False)  # the terminal may be the explorer's by now
                self._catch_up(self._list() if files is None else files, folder, thorough, is_full)
                if not self._follow or is_full():
                    break
                failures, thorough, self.state.trouble = 0, False, ""
                time.sleep(_POLL_S)
            except ConnectionLost as error:
                failures, thorough = 1 if self.state.received > before else failures + 1, True
                if failures > len(RETRY_DELAYS_S) and not self._follow:
                    raise TraceError(f"{error}; the same command will go on from where it stopped") from error
                self.state.trouble = f"{error}; connecting again"
                if failures == 1:
                    self.state.notices.append(self.state.trouble)
                time.sleep(RETRY_DELAYS_S[min(failures, len(RETRY_DELAYS_S)) - 1])
            except Changed as error:
                for copy in self._copies.values():  # whatever came in place of the missing bytes must not be trusted
                    copy.stamp = ""
                self._write_manifest(folder)
                if not self._follow:
                    raise
                self.state.trouble, thorough = str(error), True
                time.sleep(_POLL_S)
            files = None
        for copy in self._copies.values():
            if copy.plain:
                copy.delete()

    def stored_bytes(self) -> int:
        return super().stored_bytes() + sum(copy.stored_bytes for copy in self._copies.values() if copy.plain)

    def stop(self) -> None:
        self._connection.close()
        for copy in list(self._copies.values()):  # the next run goes on from what is on disk
            copy.flush()

    def resumable(self, folder: Path) -> list[Path]:
        """What has come, unless that is next to nothing."""
        manifest = _read_manifest(folder / self._manifest)
        paths = [path for frames, _ in manifest.values() for path in _copy_files(folder / frames) if path.exists()]
        return [*paths, folder / self._manifest] if sum(path.stat().st_size for path in paths) >= _SAMPLE_BYTES else []

    def discard(self, name: str, is_replaced: bool = False) -> None:
        super().discard(name, is_replaced)
        self._copies.pop(name).delete()

    def _list(self) -> list[RemoteFile]:
        try:
            return list_path(self._connection, self._path).files
        except ConnectionLost:
            raise
        except TraceError as error:  # a file that is being replaced is missing for a moment
            raise Changed(str(error)) from error

    def _adopt(self, folder: Path) -> None:
        """Take over the copies of an interrupted run, or else those of the trace's earlier contents."""
        for earlier in cache.entries_beside(self.entry):
            for name, (frames, stamp) in _read_manifest(earlier / self._manifest).items():
                if name not in self._copies:
                    path = new_frames_path(folder)
                    with suppress(FileNotFoundError):
                        for old, new in zip(_copy_files(earlier / frames), _copy_files(path), strict=True):
                            if new in frame_files(path) or old.exists():
                                old.rename(new) if cache.is_interrupted(earlier) else shutil.copyfile(old, new)
                        self._copies[name] = _Copy(name, path, stamp, self.origin.is_folder)

    def _catch_up(self, files: list[RemoteFile], folder: Path, thorough: bool, is_full: Callable[[], bool]) -> None:
        if thorough and any(file.is_fresh for file in files):
            time.sleep(1)  # a stamp holds only for bytes that are read once its second is over
        named = {text_of(file.name): file for file in files}
        for name, copy in list(self._copies.items()):
            if name not in named or not self._is_start_of(copy, named[name], thorough):
                self.discard(name, is_replaced=True)
        started = thorough or named.keys() != self._copies.keys()
        for name, file in named.items():
            if name not in self._copies:
                self._copies[name] = _Copy(name, new_frames_path(folder), file.stamp, self.origin.is_folder)
            if self._copies[name].stamp != file.stamp:  # only its first bytes were compared
                self._copies[name].ahead.delete()
            self._copies[name].stamp = "" if file.is_fresh and not thorough else file.stamp
            self._add(name, b"")
        if started:
            self._write_manifest(folder)
        self.state.received = sum(copy.size for copy in self._copies.values())
        self.state.expected = sum(file.size for file in files)
        if self._is_lone_file:
            [(name, file)] = named.items()
            self._fetch_as_wanted(self._copies[name], file)
            return
        wanted = [Stretch(file, self._copies[name].size, file.size) for name, file in named.items()]
        for file, data in self._fetcher.fetch(sorted(wanted, key=lambda each: each.stop)):  # metadata comes early
            self._add(text_of(file.name), data)
            self.state.trouble = ""
            if is_full():
                break

    def _fetch_as_wanted(self, copy: _Copy, file: RemoteFile) -> None:
        """No byte is fetched twice."""
        most = _LEAST_TURN_BYTES
        self._note_held(copy)
        is_long = file.size - copy.size > _LEAST_TURN_BYTES
        while ranges := self._next_turn(copy, file.size, most):
            began, waiting = time.monotonic(), ranges[::-1]
            for _, data in self._fetcher.fetch([Stretch(file, *each) for each in ranges]):
                start, stop = waiting.pop()
                waiting += [(start + len(data), stop)] if start + len(data) < stop else []
                if start == copy.size:
                    self._add(copy.name, data)
                else:
                    copy.ahead.write(start, data)
                self._note_held(copy)
                self.state.trouble = ""
            rate = total(ranges) / (time.monotonic() - began)
            most = max(int(rate * _TURN_S) & -_HEAD_BYTES, _LEAST_TURN_BYTES)
        if is_long:
            self._check_not_replaced(copy, file)

    def _check_not_replaced(self, copy: _Copy, file: RemoteFile) -> None:
        """A file is opened again for each stretch, so one that was recorded anew meanwhile came as a mixture.

        Its header and its later half are left out: a recorder that is still at work may have gone back over those.
        """
        starts = [(file.size * eighth // 8 & -_SAMPLE_BYTES) + _SAMPLE_BYTES for eighth in range(4)]
        samples = [Stretch(file, start, start + _SAMPLE_BYTES) for start in starts]
        if md5(self._connection, samples) not in ("", copy.md5(samples)):
            raise Changed(f"{file.path} on {self._connection.host} changed while it was being fetched; try again")

    def _next_turn(self, copy: _Copy, size: int, most: int) -> list[Range]:
        wanted, ranges, held = None if copy.plain else self.wanted, list[Range](), copy.held
        left = size if wanted is None else most if wanted and copy.size else _HEAD_BYTES
        for first, last in [*(wanted or []), (0, size)]:
            for start, stop in list(missing((first, min(last, size)), held)):
                ranges.append((start, min(stop, start + left)))
                held = joined([*held, (start, stop)])
                if (left := left - (stop - start)) <= 0:
                    return ranges
        return ranges

    def _note_held(self, copy: _Copy) -> None:
        for data in copy.ahead.from_offset(copy.size):
            self._add(copy.name, data)
        self.state.received = total(held := copy.held)
        self.state.ahead = None if copy.plain else [each for each in held if each[0]]

    def _write_manifest(self, folder: Path) -> None:
        manifest = {name: (copy.path.name, copy.stamp) for name, copy in self._copies.items()}
        (folder / self._manifest).write_bytes(msgspec.json.encode(manifest))

    def _add(self, name: str, data: bytes) -> None:
        copy = self._copies[name]
        copy.receive(data)
        self.files[name] = copy.plain or copy
        self.state.received += len(data)

    def _is_start_of(self, copy: _Copy, file: RemoteFile, thorough: bool) -> bool:
        """Both ends of the copy are compared first, since the board has to read all that is compared."""
        if copy.stamp == file.stamp or not copy.size:
            return True
        if copy.size > file.size:
            return False
        size = copy.size
        ends = [Stretch(file, 0, min(_SAMPLE_BYTES, size)), Stretch(file, max(size - _SAMPLE_BYTES, 0), size)]
        is_rewritten = size == file.size and bool(copy.stamp)  # it has changed, and not by growing
        compared = [ends, [Stretch(file, 0, size)]] if thorough or is_rewritten else [ends]
        return all(copy.md5(stretches) == md5(self._connection, stretches) for stretches in compared)


def _copy_files(frames: Path) -> list[Path]:
    return [*frame_files(frames), *ahead_files(frames)]


def _read_manifest(path: Path) -> _Manifest:
    with suppress(OSError, msgspec.DecodeError):
        if path.parent.stat().st_uid == os.geteuid():
            return msgspec.json.decode(path.read_bytes(), type=_Manifest)
    return {}
