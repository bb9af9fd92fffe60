"""Ids for strings, threads, tracks, frames and stacks. The coordinator hands them out to all workers.

There can be millions of strings and frames, so they go straight to disk and only a 64-bit hash of each is
kept. Two of five million share one about once in a million traces; string hashes are keyed afresh for each build.
"""

import mmap
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import distinct
from ...core.model import Array, Mapping, Thread
from ...core.numbering import integers, numbering
from .stack_files import StackFiles

FRAME = np.dtype([("address", "<u8"), ("line", "<u8"), ("name", "<u4"), ("mapping", "<u4"), ("kind", "<u4")])

_SEALED_HASHES = 1 << 19


class HashIds:
    """Numbers hashes in order of appearance. They are kept in sorted levels, of which the large ones live on disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sealed: list[tuple[Array, Array, mmap.mmap]] = []
        self._levels: list[tuple[Array, Array]] = []
        self.count = 0

    def find(self, hashes: Array) -> Array:
        """The id of each hash, or -1."""
        order = np.argsort(hashes)
        wanted = hashes[order]
        ids = np.full(len(hashes), -1)
        for known, known_ids, pages in [*self._sealed, *((*level, None) for level in self._levels)]:
            places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            hits = np.flatnonzero(known[places] == wanted)
            ids[order[hits]] = known_ids[places[hits]]
            if pages:
                pages.madvise(mmap.MADV_DONTNEED)
        return ids

    def assign(self, hashes: Array) -> tuple[Array, Array]:
        """The id of each of these distinct hashes, and the positions of those that were new."""
        ids = self.find(hashes)
        new = np.flatnonzero(ids < 0)
        ids[new] = np.arange(self.count, self.count + len(new))
        self.count += len(new)
        if len(new):
            self._add(hashes[new], ids[new].astype(np.uint32))
        return ids, new

    def _add(self, hashes: Array, ids: Array) -> None:
        order = np.argsort(hashes)
        hashes, ids = hashes[order], ids[order]
        while self._levels and len(self._levels[-1][0]) < 4 * len(hashes) + 4096:
            hashes, ids = map(np.concatenate, zip(self._levels.pop(), (hashes, ids), strict=True))
            order = np.argsort(hashes, kind="stable")
            hashes, ids = hashes[order], ids[order]
        if len(hashes) < _SEALED_HASHES:
            self._levels.append((hashes, ids))
            return
        with tempfile.TemporaryFile(dir=self._folder) as file:
            file.writelines([hashes.data, ids.data])
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        sealed_ids = np.frombuffer(pages, np.uint32, offset=hashes.nbytes)
        self._sealed.append((np.frombuffer(pages, hashes.dtype, len(hashes)), sealed_ids, pages))


def pack_strings(texts: Sequence[str]) -> tuple[Array, Array, bytes]:
    """Hashes, lengths and bytes. Hashes are of UTF-8, which for ASCII is what a `str` hashes already."""
    parts: Sequence[str | bytes] = texts
    if (joined := "".join(texts)).isascii():
        data = joined.encode()
    else:
        parts = encoded = [text.encode("utf-8", "backslashreplace") for text in texts]
        data = b"".join(encoded)
    return integers(list(map(hash, parts))), integers(list(map(len, parts))), data


class Tables:
    """All that has an id. Files named after the index's sections grow in `folder`."""

    FILES = ("strings", "string_ends", "frames", *StackFiles.NAMES)

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.values: dict[str, defaultdict[Any, int]] = {
            name: numbering() for name in ("threads", "tracks", "mappings")
        }
        self._strings, self._frames = HashIds(folder), HashIds(folder)
        self._stacks = StackFiles(folder)
        self._string_bytes = 0
        self._append("string_ends", np.zeros(1, "<i8").data)
        self.strings(*pack_strings([""]))
        self.number("threads", [Thread(None)])
        self.number("mappings", [Mapping()])
        self.frames(np.zeros(1, np.uint64), np.zeros(1, FRAME))

    @property
    def services(self) -> dict[str, Callable[..., object]]:
        methods = (self.strings, self.number, self.frames, self._stacks.stack_folder, self._stacks.reserve_stacks)
        return {method.__name__: method for method in methods}

    def number(self, table: str, values: Sequence[Hashable]) -> list[int]:
        return list(map(self.values[table].__getitem__, values))

    def strings(self, hashes: Array, lengths: Array, data: bytes) -> Array:
        """For what `pack_strings` gives."""
        firsts, places = distinct(hashes)
        ids, new = self._strings.assign(hashes[firsts])
        if len(new):
            is_new = np.zeros(len(hashes), bool)
            is_new[firsts[new]] = True
            ends = np.cumsum(lengths[is_new]) + self._string_bytes
            self._string_bytes = int(ends[-1])
            self._append(
                "strings", data if is_new.all() else np.frombuffer(data, np.uint8)[is_new.repeat(lengths)].data
            )
            self._append("string_ends", ends.astype("<i8").data)
        return ids.take(places)

    def frames(self, hashes: Array, records: Array) -> Array:
        ids, new = self._frames.assign(hashes)
        self._append("frames", records[new].data)
        return ids

    def _append(self, name: str, data: bytes | memoryview) -> None:
        with (self.folder / name).open("ab") as file:
            file.write(data)
