"""Exact ids for more hashes than fit in memory."""

import mmap
import tempfile
from pathlib import Path

import numpy as np

from .model import Array

_HASHES_ON_DISK = 1 << 19


class HashIds:
    """Numbers hashes in order of appearance. They are kept in sorted levels, of which the large ones live on disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._on_disk: list[tuple[Array, Array, mmap.mmap]] = []
        self._levels: list[tuple[Array, Array]] = []
        self.count = 0

    def find(self, hashes: Array) -> Array:
        """The id of each hash, or -1."""
        order = np.argsort(hashes)
        wanted = hashes[order]
        ids = np.full(len(hashes), -1)
        for known, known_ids, pages in [*self._on_disk, *((*level, None) for level in self._levels)]:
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
        if len(hashes) < _HASHES_ON_DISK:
            self._levels.append((hashes, ids))
            return
        with tempfile.TemporaryFile(dir=self._folder) as file:
            file.writelines([hashes.data, ids.data])
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        mapped_ids = np.frombuffer(pages, np.uint32, offset=hashes.nbytes)
        self._on_disk.append((np.frombuffer(pages, hashes.dtype, len(hashes)), mapped_ids, pages))
