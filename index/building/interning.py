"""Ids for strings, threads, tracks, frames and stacks. The coordinator hands them out to all workers.

There can be millions of strings and frames, so they go straight to disk and only a 64-bit hash of each is
kept. Two of five million share one about once in a million traces; string hashes are keyed afresh for each build.
"""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import distinct
from ...core.hash_ids import HashIds
from ...core.model import Array, Mapping, Thread
from ...core.numbering import integers, numbering
from ...core.recent_ids import RecentIds
from ...core.workers import Shared, served
from ..layout import FRAME
from .stack_files import StackFiles


def pack_strings(texts: Sequence[str]) -> tuple[Array, Array, bytes]:
    """Hashes, lengths and bytes. Hashes are of UTF-8, which for ASCII is what a `str` hashes already."""
    parts: Sequence[str | bytes] = texts
    if (joined := "".join(texts)).isascii():
        data = joined.encode()
    else:
        parts = encoded = [text.encode("utf-8", "backslashreplace") for text in texts]
        data = b"".join(encoded)
    return integers(list(map(hash, parts))), integers(list(map(len, parts))), data


class Tables(Shared):
    """All that has an id. Files named after the index's sections grow in `folder`."""

    FILES = ("strings", "string_ends", "frames", *StackFiles.NAMES)

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.values: dict[str, defaultdict[Any, int]] = {
            name: numbering() for name in ("threads", "tracks", "mappings")
        }
        self._strings, self._frames = HashIds(folder), HashIds(folder)
        self.stacks = StackFiles(folder)
        self.recent_frames = RecentIds(slot_bits=18)
        """What workers need not ask for."""
        self._string_bytes = 0
        self._append("string_ends", np.zeros(1, "<i8").data)
        self.strings(*pack_strings([""]))
        self.number("threads", [Thread(None)])
        self.number("mappings", [Mapping()])
        self.frames(np.zeros(1, np.uint64), np.zeros(1, FRAME))

    def with_values(self, **values: Sequence[Hashable]) -> "Tables":
        """For pass 2: the same files, with other threads or tracks."""
        other = copy(self)
        other.values = self.values | {name: defaultdict(None, zip(own, count())) for name, own in values.items()}
        return other

    @served
    def number(self, table: str, values: Sequence[Hashable]) -> list[int]:
        return list(map(self.values[table].__getitem__, values))

    @served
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

    def texts(self, strings: Sequence[int]) -> list[str]:
        """A string is on disk before its id is handed out, so any process can read it."""
        ends = np.memmap(self.folder / "string_ends", "<i8", "r", shape=max(strings, default=0) + 2)
        with (self.folder / "strings").open("rb") as file:
            return [os.pread(file.fileno(), ends[id + 1] - ends[id], ends[id]).decode() for id in strings]

    @served
    def frames(self, hashes: Array, records: Array) -> Array:
        ids, new = self._frames.assign(hashes)
        self._append("frames", records[new].data)
        return ids

    def _append(self, name: str, data: bytes | memoryview) -> None:
        with (self.folder / name).open("ab") as file:
            file.write(data)
