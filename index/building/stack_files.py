"""The stacks of an index being built: a prefix tree whose nodes each hold a run of frames. Workers write it.

Deep samples bring tens of millions of frames, too many to pass through one process or to remember. A node that was
forgotten, or that two workers meet at once, is stored twice. That costs only space, since stacks are always merged
by function before they are shown.
"""

from pathlib import Path

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array
from ...core.recent_ids import RecentIds
from ...core.workers import Shared, served
from ..layout import STACK, STACK_FRAME

_MAX_FRAMES = (1 << 32) - 1


class StackFiles(Shared):
    NAMES = ("stacks", "stack_frames")

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.recent = RecentIds()
        """By the hash of a stack's frames."""
        self._nodes = self._frames = 1
        for name in self.NAMES:
            (folder / name).touch()
        self.write(0, 0, np.array([(0, 1, 0, 0)], STACK), np.zeros(1, STACK_FRAME))

    @served
    def reserve_stacks(self, nodes: int, frames: int) -> tuple[int, int]:
        """Where the caller may write so many of each."""
        places = self._nodes, self._frames
        self._nodes, self._frames = self._nodes + nodes, self._frames + frames
        if self._frames > _MAX_FRAMES:
            raise TraceError(f"the distinct stacks of this trace have over {_MAX_FRAMES:,} frames")
        return places

    def write(self, first_node: int, first_frame: int, nodes: Array, frames: Array) -> None:
        parts = (first_node, nodes), (first_frame, np.ascontiguousarray(frames, STACK_FRAME))
        for name, (first, values) in zip(self.NAMES, parts, strict=True):
            with (self._folder / name).open("r+b") as file:
                file.seek(first * values.itemsize)
                file.write(values.data)
