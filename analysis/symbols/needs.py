"""Which of the recording machine's files would give names to a trace's addresses."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from ...core.model import FrameKind, Kind
from ...index.reading.store import Index
from .elf import UnusableFile
from .files import FILELESS
from .search import Search


class Needs:
    def __init__(self, index: Index) -> None:
        frames, mappings = index.frames, index.catalog.mappings
        unnamed = (frames["name"] == 0) & (frames["address"] != 0)
        in_kernel = frames["kind"] == FrameKind.KERNEL
        self.kernel = bool((unnamed & in_kernel).any())
        used = [mappings[id] for id in np.unique(frames["mapping"][unnamed & ~in_kernel]).tolist()]
        if not index.header.counts[Kind.SAMPLE]:  # these are listed only for spans that are named by an address
            used = [each for each in mappings if each.addressing == "relative"]
        pids = {each.pid for each in used if each.module in FILELESS and isinstance(each.pid, int)}
        self.jit_maps = [f"/tmp/perf-{pid}.map" for pid in sorted(pids)]
        self._modules = {each._replace(pid=None, bias=0) for each in used if each.module not in FILELESS}

    def missing(self, sysroot: Path) -> list[str]:
        """The paths that are looked for there in vain. With the programs in place, those of their debug files."""
        files = Search(sysroot)
        for mapping in self._modules:
            with suppress(UnusableFile, OSError):
                if (program := files.program(mapping)).is_stripped:
                    files.debug_file(mapping, program)
        return sorted(path for path, state in files.seen.items() if not state)
