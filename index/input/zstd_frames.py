"""Keeping input that cannot be mapped, such as a compressed file, as independent zstd frames in the cache."""

import os
import secrets
import struct
import threading
from collections.abc import Iterator
from pathlib import Path

from ...capture.compression import Unpacker
from ...core.model import Problem
from ...parsers.source import FRAME_TABLE_SUFFIX, FramedSource, Source, zstd
from ..layout import SourceFile

FRAME_BYTES = 1 << 18
DAMAGED_STREAM = Problem("truncated", "The compressed data is cut short or damaged; all that unpacks was kept.")

_ENDS = struct.Struct("<QQ")


def may_be_compressed(name: str, in_folder: bool) -> bool:
    """A binary stream in a folder can start with any bytes, so there the name has to agree."""
    return not in_folder or name.endswith((".gz", ".xz", ".bz2", ".zst"))


def chunks_of(source: Source, start: int = 0) -> Iterator[bytes]:
    return (source.read(offset, offset + FRAME_BYTES) for offset in range(start, source.size, FRAME_BYTES))


def new_frames_path(folder: Path) -> Path:
    """Frames are cached by path once read, so no path is used twice."""
    return folder / f"source-{secrets.token_hex(8)}"


def frame_files(path: Path) -> tuple[Path, Path]:
    return path, path.with_name(path.name + FRAME_TABLE_SUFFIX)


class FrameWriter:
    """Writes what `FramedSource` reads, going on after the last whole frame already there. Safe from two threads."""

    def __init__(self, path: Path) -> None:
        self.path, self._table = frame_files(path)
        self._pending = bytearray()
        self._lock = threading.Lock()
        with self.path.open("ab") as frames, self._table.open("a+b") as table:
            table.seek(0)
            ends = table.read()
            written = frames.tell()
            whole = [end for end in _ENDS.iter_unpack(ends[: len(ends) & -_ENDS.size]) if end[1] <= written]
            self.size, self.packed_size = whole[-1] if whole else (0, 0)
            table.truncate(len(whole) * _ENDS.size)
            frames.truncate(self.packed_size)

    def write(self, data: bytes) -> None:
        with self._lock:
            self._pending += data
        if len(self._pending) >= FRAME_BYTES:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if self._pending:
                frame = zstd().compress(self._pending, 1)
                ends = self.size + len(self._pending), self.packed_size + len(frame)
                for path, data in ((self.path, frame), (self._table, _ENDS.pack(*ends))):
                    with path.open("ab") as file:
                        file.write(data)
                self.size, self.packed_size = ends
                self._pending.clear()

    def source(self) -> Source:
        """All that has been written."""
        self.flush()
        return FramedSource(self.path.name, self.path, self.size)

    def delete(self) -> None:
        with self._lock:
            self._pending.clear()
            for path in frame_files(self.path):
                path.unlink(missing_ok=True)


class Arriving:
    """One file whose bytes are still coming, compressed or not."""

    def __init__(self, name: str, frames: FrameWriter, unpack: bool = True) -> None:
        self.name, self.frames = name, frames
        self.unpacker = Unpacker(name, unpack)
        self.received = 0
        self._modified_ns: int | None = None

    def write(self, data: bytes) -> None:
        self.received += len(data)
        for plain in self.unpacker.feed(data):
            self.frames.write(plain)

    def finish(self) -> None:
        for plain in self.unpacker.finish():
            self.frames.write(plain)
        self.frames.flush()
        self._modified_ns = max(path.stat().st_mtime_ns for path in frame_files(self.frames.path))

    def describe(self) -> SourceFile:
        """All that has come."""
        self.frames.flush()
        return SourceFile(self.name, os.fsencode(self.frames.path.name), self.frames.size, True, self._modified_ns)
