"""Where readers get their bytes: a plain file, or one kept as independent zstd frames.

A source holds no descriptor between calls, so a folder of thousands of files needs none, and its size is fixed:
a file that is still growing, or only partly here, looks like one cut short.
"""

import mmap
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np

from ..core import processes
from ..core.errors import TraceError

HEAD_BYTES = 1 << 16
SMALL_BYTES = 1 << 20
"""Input up to this size is read rather than mapped, and so needs no workers."""


def zstd() -> ModuleType:
    """The standard library's zstd module, imported when first needed."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    module: ModuleType = zstd
    return module


@dataclass(frozen=True)
class Source:
    """The first `size` bytes of a plain file."""

    name: str
    """The file's own name; inside a folder, its path from there, with `/` between the parts."""
    path: Path
    size: int
    whole_size: int = field(default=0, kw_only=True)
    """How much of it is there, if `size` leaves some out so that a first screen comes sooner."""

    def whole(self) -> "Source":
        """For a format that describes its records at the end of the file."""
        return replace(self, size=self.whole_size) if self.whole_size > self.size else self

    def read(self, start: int, stop: int) -> bytes:
        """The bytes from `start` up to `stop` or the end. Safe in any process."""
        wanted = max(min(stop, self.size) - start, 0)
        with self.path.open("rb", buffering=0) as file:
            data = os.pread(file.fileno(), wanted, start)
        if len(data) < wanted:
            raise self._shrunk()
        return data

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        """The same bytes; in a worker without a copy. Only there, since touching a map of a shrunk file is fatal."""
        stop = min(stop, self.size)
        if stop <= start or self.size <= SMALL_BYTES or not processes.is_forked:
            yield memoryview(self.read(start, stop))
            return
        aligned = start - start % mmap.ALLOCATIONGRANULARITY
        with self.path.open("rb", buffering=0) as file:
            try:
                mapped = mmap.mmap(file.fileno(), stop - aligned, prot=mmap.PROT_READ, offset=aligned)
            except ValueError:
                raise self._shrunk() from None
        view = memoryview(mapped)[start - aligned :]
        try:
            yield view
        finally:
            with suppress(BufferError):  # an array still looks at it, and unmaps it when it goes
                view.release()
                mapped.close()

    @cached_property
    def head(self) -> bytes:
        """The first 64 kB, for detection."""
        return self.read(0, HEAD_BYTES)

    def _shrunk(self) -> TraceError:
        return TraceError(f"{self.name} became shorter while it was being read")


class FramedSource(Source):
    """Bytes kept as zstd frames. A table beside them has a pair of u64 for each: its end, plain and packed.

    While more are arriving, those too few for a frame lie in a plain file, which goes once the table covers them.
    """

    @cached_property
    def _ends(self) -> tuple[list[int], list[int]]:
        table = frame_files(self.path)[1].read_bytes()
        pairs = np.frombuffer(table, "<u8", len(table) // 16 * 2)
        return [0, *pairs[0::2].tolist()], [0, *pairs[1::2].tolist()]

    def read(self, start: int, stop: int) -> bytes:
        plain, packed = self._ends
        stop = min(stop, self.size)
        parts: list[bytes] = []
        frame = bisect_right(plain, start) - 1
        while start < stop:
            if frame + 1 == len(plain):
                return b"".join([*parts, self._read_tail(plain[frame], start, stop)])
            data = _unpack(self.path, packed[frame], packed[frame + 1])
            parts.append(data[start - plain[frame] : stop - plain[frame]])
            frame += 1
            start = plain[frame]
        return b"".join(parts)

    def _read_tail(self, tail_start: int, start: int, stop: int) -> bytes:
        with suppress(FileNotFoundError), tail_path(self.path, tail_start).open("rb", buffering=0) as file:
            if len(data := os.pread(file.fileno(), stop - start, start - tail_start)) == stop - start:
                return data
        self.__dict__.pop("_ends", None)
        if self._ends[0][-1] <= tail_start:
            raise self._shrunk()
        return self.read(start, stop)

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


@dataclass(frozen=True)
class GappedSource(FramedSource):
    """A file of which the first bytes have `arrived`, and some parts ahead of those. The gaps read as zeros."""

    arrived: int

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        edge = min(max(start, self.arrived), stop)
        if edge < stop:
            with suppress(FileNotFoundError), ahead_files(self.path)[0].open("rb", buffering=0) as file:
                ahead = os.pread(file.fileno(), stop - edge, edge).ljust(stop - edge, b"\0")
                return super().read(start, edge) + ahead
        return super().read(start, stop)  # that file goes once all has come


def ahead_files(frames: Path) -> tuple[Path, Path]:
    """The parts, and their table."""
    return frames.with_name(f"{frames.name}.ahead"), frames.with_name(f"{frames.name}.ahead.table")


def frame_files(path: Path) -> tuple[Path, Path]:
    """The frames, and their table."""
    return path, path.with_name(f"{path.name}.table")


def tail_path(frames: Path, start: int) -> Path:
    return frames.with_name(f"{frames.name}.from-{start}")


@lru_cache(maxsize=4)
def _unpack(path: Path, start: int, stop: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        data: bytes = zstd().decompress(os.pread(file.fileno(), stop - start, start))
    return data


@dataclass(frozen=True)
class Input:
    """One trace: a single file, or every plain file under a folder, in order of name."""

    name: str
    """What the user called it."""
    files: tuple[Source, ...]
    is_folder: bool = False

    @property
    def file(self) -> Source:
        return self.files[0]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)
