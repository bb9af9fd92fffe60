"""One log, or the files of `strace -ff`, as a single text."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from ..source import Input, Source
from ..text.escapes import original_places, without_escapes
from ..text.lines import line_start
from .companions import thread_of
from .syntax import CUT

_GAP = CUT + b"\n"
_RECORD_START = re.compile(rb"^[^\n\"]{0,120}?[\d\])] (?:[a-z_]\w*\(|<\.\.\. |--- |\+\+\+ )", re.MULTILINE)
_MAX_RECORD_BYTES = 1 << 19


@dataclass(frozen=True)
class Logs(Source):
    """Files end to end, each followed by a line that holds only `CUT`. An offset in this is an event's locator."""

    files: tuple[Source, ...]
    starts: tuple[int, ...]
    tids: tuple[int, ...]
    """The thread of each file; empty for a single log."""

    @classmethod
    def of(cls, input: Input) -> "Logs":
        files, tids = list(input.files), []
        if input.is_folder:
            named = _thread_files(files)
            files, tids = [file for _, file in named], [tid for tid, _ in named]
        *starts, size = accumulate((file.size + len(_GAP) for file in files), initial=0)
        return cls(input.name, input.file.path, size, tuple(files), tuple(starts), tuple(tids))

    def read(self, start: int, stop: int) -> bytes:
        parts = []
        for index in range(bisect_right(self.starts, start) - 1, bisect_right(self.starts, stop - 1)):
            file, first, last = self.files[index], max(start - self.starts[index], 0), stop - self.starts[index]
            parts.append(file.read(first, last))
            if gap := _GAP[max(first - file.size, 0) : max(last - file.size, 0)]:
                parts.append(gap)
        return b"".join(parts)

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.read(start, stop))


def _thread_files(files: list[Source]) -> list[tuple[int, Source]]:
    """Each `NAME.TID` with its id, in order of that. Others with such names, like `libc.so.6`, are left out."""
    sets = defaultdict(list)
    for file in files:
        if thread := thread_of(file.name):
            sets[thread[0]].append((thread[1], file))
    logs = [each for each in sets.values() if any(_first_record(file.read(0, 1 << 12)) >= 0 for _, file in each)]
    return sorted(chain.from_iterable(logs or sets.values()), key=lambda pair: pair[0])


def _first_record(data: bytes) -> int:
    match = _RECORD_START.search(plain := without_escapes(data))
    return int(original_places(data, plain, np.array(match.start()))) if match else -1


def record_start(source: Source, offset: int) -> int:
    """The first line from `offset` on that looks like a record's first; any line if there is none nearby."""
    start, size = line_start(source, offset), 1 << 10
    while start and size <= _MAX_RECORD_BYTES:
        data = source.read(start, start + size)
        if (found := _first_record(data)) >= 0:
            return start + found
        if len(data) < size:
            return source.size
        size *= 8
    return start
