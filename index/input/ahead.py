"""Parts of a remote file that were fetched before the bytes that precede them, to show all of it sooner."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from ...core.byte_ranges import Range, joined
from ...parsers.source import ahead_files
from .zstd_frames import FRAME_BYTES

_RANGE = struct.Struct("<QQ")


class Ahead:
    """They lie at their own offsets in a sparse file. A table beside it lists them, so that a later run has them."""

    def __init__(self, frames: Path) -> None:
        self._path, self._table = ahead_files(frames)
        table = self._table.read_bytes() if self._table.exists() else b""
        self.ranges: list[Range] = joined(_RANGE.iter_unpack(table[: len(table) & -_RANGE.size]))

    def write(self, start: int, data: bytes) -> None:
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(start)
            file.write(data)
        with self._table.open("ab") as table:
            table.write(_RANGE.pack(start, start + len(data)))
        self.ranges = joined([*self.ranges, (start, start + len(data))])

    def from_offset(self, offset: int) -> Iterator[bytes]:
        """The bytes from there to the next gap."""
        for stop in (stop for start, stop in self.ranges if start <= offset < stop):
            with self._path.open("rb") as file:
                for start in range(offset, stop, FRAME_BYTES):
                    yield os.pread(file.fileno(), min(FRAME_BYTES, stop - start), start)

    def delete(self) -> None:
        self.ranges = []
        self._table.unlink(missing_ok=True)
        self._path.unlink(missing_ok=True)
