"""Keeping input that cannot be mapped, such as a compressed file, as independent zstd frames in the cache."""

import os
import struct
import threading
from collections.abc import Iterator
from pathlib import Path

from ...capture.compression import Unpacker
from ...core.errors import TraceError
from ...core.model import Problem
from ...parsers.folders import unpacked_name
from ...parsers.source import FramedSource, Source, frame_files, tail_path, zstd
from ..layout import SourceFile

FRAME_BYTES = 1 << 18
DAMAGED_STREAM = Problem("truncated", "The compressed data is cut short or damaged; all that unpacks was kept.")

_NO_STREAM_SUFFIXES = (".json", ".txt", ".log", ".csv", ".folded", ".prof", ".pprof", ".atrace", ".ctrace")
_ENDS = struct.Struct("<QQ")


def may_be_compressed(name: str, in_folder: bool) -> bool:
    """A binary stream in a folder can start with any bytes, so there the name has to agree."""
    return not in_folder or unpacked_name(name) != name or name.endswith(_NO_STREAM_SUFFIXES)


def chunks_of(source: Source, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    stop = source.size if stop is None else stop
    return (source.read(offset, min(offset + FRAME_BYTES, stop)) for offset in range(start, stop, FRAME_BYTES))


def new_frames_path(folder: Path) -> Path:
    """Frames are cached by path once read, so no path is used twice."""
    return folder / f"source-{os.urandom(8).hex()}"


class FrameWriter:
    """Writes what `FramedSource` reads, going on after the last whole frame already there. Safe from two threads."""

    def __init__(self, path: Path) -> None:
        self.path, self._table = frame_files(path)
        self._pending = bytearray()
        self._lock = threading.RLock()
        with self.path.open("ab") as frames, self._table.open("a+b") as table:
            table.seek(0)
            ends = table.read()
            written = frames.tell()
            whole: list[tuple[int, int]]
            whole = [end for end in _ENDS.iter_unpack(ends[: len(ends) & -_ENDS.size]) if end[1] <= written]
            self._plain_end, self._packed_end = whole[-1] if whole else (0, 0)
            table.truncate(len(whole) * _ENDS.size)
            frames.truncate(self._packed_end)
        self.size, self._tail_bytes = self._plain_end, 0

    @property
    def stored_bytes(self) -> int:
        return self._packed_end + self._tail_bytes

    @property
    def _tail(self) -> Path:
        return tail_path(self.path, self._plain_end)

    def write(self, data: bytes) -> None:
        with self._lock:
            self._pending += data
            self.size += len(data)
            if self.size - self._plain_end >= FRAME_BYTES:
                self.flush()

    def flush(self) -> None:
        """End the frame."""
        with self._lock:
            if self.size > self._plain_end:
                tail = self._tail if self._tail_bytes else None
                frame = zstd().compress(tail.read_bytes() + self._pending if tail else self._pending, 1)
                _append(self.path, frame)
                _append(self._table, _ENDS.pack(self.size, self._packed_end + len(frame)))
                self._plain_end, self._packed_end, self._tail_bytes = self.size, self._packed_end + len(frame), 0
                self._pending.clear()
                if tail:
                    tail.unlink()

    def source(self) -> Source:
        """All that has been written, for any process to read. The frame goes on, or a slow pipe would make millions."""
        with self._lock:
            if self._pending:
                _append(self._tail, self._pending)
                self._tail_bytes += len(self._pending)
                self._pending.clear()
            return FramedSource(self.path.name, self.path, self.size)

    def delete(self) -> None:
        with self._lock:
            self._pending.clear()
            self.size = self._plain_end
            for path in (*frame_files(self.path), self._tail):
                path.unlink(missing_ok=True)


def _append(path: Path, data: bytes | bytearray) -> None:
    with path.open("ab") as file:
        file.write(data)


class Arriving(FrameWriter):
    """One file whose bytes are still coming. With `unpack`, they are unpacked if they are compressed."""

    def __init__(self, name: str, path: Path, unpack: bool = True) -> None:
        super().__init__(path)
        self.name, self.unpacker = name, Unpacker(name, unpack)
        self.received = self.size
        self.failure = ""
        """Why it cannot be unpacked. The rest of it is then ignored."""
        self._modified_ns: int | None = None

    def receive(self, data: bytes) -> None:
        self.received += len(data)
        self._write_all(self.unpacker.feed(data))

    def finish(self) -> None:
        self._write_all(self.unpacker.finish())
        if not self.failure:
            self.flush()
            self._modified_ns = max(path.stat().st_mtime_ns for path in frame_files(self.path))

    def _write_all(self, unpacked: Iterator[bytes]) -> None:
        try:
            for plain in () if self.failure else unpacked:
                self.write(plain)
        except TraceError as error:
            self.failure = str(error)
            self.delete()

    def describe(self) -> SourceFile:
        """All that has come."""
        return SourceFile(self.name, os.fsencode(self.path.name), self.source().size, True, self._modified_ns)
