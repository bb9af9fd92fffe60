"""The frames of a tree of stacks, end to end. There can be hundreds of millions, so a long list stays on disk."""

import mmap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...core.arrays import run_starts
from ...core.model import Array
from ...index.budget import mapped_allowance, mapped_bytes

_WINDOW_BITS = 22
_TAKEN_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class FrameList:
    """A frame is known by its position, and has a *label*, such as its function. The root's are both 0."""

    values: Array
    folder: Path
    """Where a list made from this one may be put."""
    release: Callable[[], None] | None = None
    """Lets go of the pages of a long list, which count as resident memory."""
    labels: Array | None = None
    """For each value, unless the values are the labels."""

    def labelled(self, labels: Array) -> "FrameList":
        """The same frames, with `labels[label]` for each label."""
        return replace(self, labels=labels if self.labels is None else labels.take(self.labels))

    def take(self, positions: Array) -> Array:
        values = self._take_by_window(positions, self.release) if self.release else self.values.take(positions)
        return values if self.labels is None else self.labels[values]

    def _take_by_window(self, positions: Array, release: Callable[[], None]) -> Array:
        values = np.empty(len(positions), self.values.dtype)
        for first in range(0, len(positions), _TAKEN_AT_ONCE):
            windows = (positions[first : first + _TAKEN_AT_ONCE] >> _WINDOW_BITS).astype(np.uint16)
            order = windows.argsort(kind="stable")
            for start, stop in pairwise([*run_starts(windows.take(order)).tolist(), len(order)]):
                rows = order[start:stop] + first
                values[rows] = self.values.take(positions.take(rows))
                if not 0 < mapped_bytes() < mapped_allowance():
                    release()
        return values

    def rewritten(self, parts: Iterable[Array]) -> "FrameList":
        """A list of the root's frame and then these labels, of which there are about as many as here."""
        root = np.zeros(1, np.int32)
        if is_short(4 * self.values.nbytes):
            return FrameList(np.concatenate([root, *parts], dtype=root.dtype), self.folder)
        import tempfile

        with tempfile.TemporaryFile(dir=self.folder) as file:
            file.write(root.data)
            file.writelines(part.astype(root.dtype).data for part in parts)
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        return FrameList(
            np.frombuffer(pages, root.dtype),
            self.folder,
            None if is_short(len(pages)) else partial(pages.madvise, mmap.MADV_DONTNEED),
        )


def is_short(size: int) -> bool:
    """Whether so many bytes may stay in memory."""
    return 3 * size <= 2 * mapped_allowance()
