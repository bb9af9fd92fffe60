"""The frames of a tree of stacks, end to end. There can be hundreds of millions, so a long list stays on disk."""

import mmap
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...index.budget import mapped_allowance
from ...parsers.arrays import group_order, run_starts
from ...parsers.model import Array

_WINDOW_BITS = 22


@dataclass(frozen=True, eq=False)
class FrameList:
    """A frame is known by its position, and has a *label*, such as its function. The root's are both 0."""

    values: Array
    folder: Path
    """Where a list made from this one may be put."""
    release: Callable[[], None] = lambda: None
    """Lets go of the pages that `values` is mapped to, which count as resident memory."""
    labels: Array | None = None
    """For each value, unless the values are the labels."""

    def labelled(self, labels: Array) -> "FrameList":
        """The same frames, with `labels[label]` for each label."""
        return replace(self, labels=labels if self.labels is None else labels.take(self.labels))

    def take(self, positions: Array) -> Array:
        values = self.values.take(positions) if _is_short(self.values.nbytes) else self._take_by_window(positions)
        return values if self.labels is None else self.labels.take(values)

    def _take_by_window(self, positions: Array) -> Array:
        windows = positions >> _WINDOW_BITS
        order = group_order(windows)
        values = np.empty(len(positions), self.values.dtype)
        for start, stop in pairwise([*run_starts(windows.take(order)).tolist(), len(order)]):
            rows = order[start:stop]
            values[rows] = self.values.take(positions.take(rows))
            self.release()
        return values

    def rewritten(self, parts: Iterable[Array]) -> "FrameList":
        """A list of the root's frame and then these labels, of which there are about as many as here."""
        root = np.zeros(1, np.int32)
        if _is_short(4 * self.values.nbytes):
            return FrameList(np.concatenate([root, *parts], dtype=root.dtype), self.folder)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            file.write(root.data)
            file.writelines(part.astype(root.dtype).data for part in parts)
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.release()
        return FrameList(np.frombuffer(pages, root.dtype), self.folder, partial(pages.madvise, mmap.MADV_DONTNEED))


def _is_short(size: int) -> bool:
    return 3 * size <= 2 * mapped_allowance()
