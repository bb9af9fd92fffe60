"""The few records that give others their meaning: processes, maps, counter definitions, symbols and metadata.

Any of them may come after the records that need it, so each piece gathers its own and they are joined afterwards.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, where
from ...core.model import Array
from ...core.numbering import integers
from ..common.address_maps import AddressMaps, MapLog
from ..contract import Sink
from .marks import Label, process_name
from .processes import Processes
from .records import Records, Type, text
from .symbols import SYMBOL_FILES, FileChunk

_COUNTER_ID_MASK = (1 << 24) - 1
_MAX_NOTES = 100


class Definition(NamedTuple):
    """Of a counter."""

    label: Label
    is_double: bool
    time: int


@dataclass
class Setting:
    metadata: dict[str, str] = field(default_factory=dict)
    changes: list[Columns] = field(default_factory=list)
    counters: dict[tuple[int, int], Definition] = field(default_factory=dict)
    """By pid and id."""
    jit_names: dict[int, str] = field(default_factory=dict)
    files: defaultdict[str, list[FileChunk]] = field(default_factory=lambda: defaultdict(list))
    maps: MapLog = field(default_factory=MapLog)

    def update(self, later: "Setting") -> None:
        self._add_metadata(later.metadata)
        self.changes += later.changes
        self.counters |= later.counters
        self.jit_names |= later.jit_names
        self.maps.extend(later.maps)
        for path, chunks in later.files.items():
            self.files[path] += chunks

    def processes(self) -> Processes:
        times, pids = (np.frombuffer(self.maps.changes, np.int64)[column::4] for column in (0, 1))
        latest_first = np.argsort(times)[::-1]
        return Processes(
            self.changes, dict(zip(pids[latest_first].tolist(), times[latest_first].tolist(), strict=True))
        )

    def address_maps(self, processes: Processes) -> AddressMaps:
        """The maps of a process that was running already are read from /proc after its first samples were taken."""
        early = self.maps.backdated(processes.first_birth_ns)
        return AddressMaps([early, processes.births, self.maps], self.build_ids())

    def bundle_maps(self) -> AddressMaps:
        """As Sysprof saw them when it named addresses: one map for a pid, whatever processes had it."""
        return AddressMaps([self.maps], self.build_ids())

    def build_ids(self) -> dict[str, str]:
        """The first of each path, or "". Maps that were read from /proc have none."""
        files = self.maps.files
        return {path: "" for path, _ in files} | {path: build_id for path, build_id in reversed(files) if build_id}

    def definitions(self, keys: list[int]) -> list[Definition | None]:
        """A key is `pid << 32 | id`. Processes can share an id, and one may set a counter that another defined."""
        by_id = {id: counter for (_, id), counter in reversed(self.counters.items())}
        ids = [(key >> 32, key & _COUNTER_ID_MASK) for key in keys]
        return [self.counters.get((pid, id)) or by_id.get(id) for pid, id in ids]

    def add(self, type: int, records: Records) -> None:
        """Take whole records of one type. Other types than these say nothing that is shown."""
        match type:
            case Type.METADATA:
                self._add_metadata({text(record[24:64]): text(record[64:]).strip() for record in records.each()})
            case Type.PROCESS:
                command_lines, places = records.tails(24)
                names = np.array(list(map(process_name, command_lines)), object)[places]
                self._add_changes(records, records.pids, names, names != "")
            case Type.FORK:
                children = records.field(24, "i4")
                self._add_changes(records, children, np.full(len(records), "", object), children != records.pids)
            case Type.EXIT:
                self._add_changes(records, records.pids, np.full(len(records), "", object), True)
            case Type.MAP:
                self._add_maps(records)
            case Type.COUNTER_DEFINITIONS:
                self._add_counters(records)
            case Type.JIT_MAP:
                self._add_jit_names(records)
            case Type.FILE_CHUNK:
                self._add_file_chunks(records)

    def _add_metadata(self, metadata: dict[str, str]) -> None:
        for key, value in metadata.items():
            if len(self.metadata) < _MAX_NOTES:
                self.metadata[key] = value

    def _add_changes(self, records: Records, pids: Array, names: Array, wanted: Array | bool) -> None:
        changes = {"time": records.times, "pid": pids, "type": records.types, "parent": records.pids, "name": names}
        self.changes.append(where(changes, wanted & (pids >= 0)))

    def _add_maps(self, records: Records) -> None:
        def file_number(tail: bytes) -> int:
            path, _, rest = tail.partition(b"\0")
            build_id = text(rest[1:]) if rest.startswith(b"@") and len(rest) > 8 else ""  # less is stale padding
            return self.maps.files.setdefault((text(path), build_id), len(self.maps.files))

        files = integers(list(map(cache(file_number), records.each(56))))
        start, end, offset = (records.field(at, "u8") for at in (24, 32, 40))
        self.maps.changes.frombytes(np.stack([records.times, records.pids, files, np.zeros_like(files)], 1).tobytes())
        self.maps.places.frombytes(np.stack([start, np.maximum(start, end), offset], 1).tobytes())

    def _add_counters(self, records: Records) -> None:
        columns = (records.times, records.pids, records.field(24, "u2"))
        for record, time, pid, count in zip(records.each(), *(c.tolist() for c in columns), strict=True):
            for start in range(32, 32 + 128 * count, 128):
                counter = record[start : start + 128]
                label = Label(pid, text(counter[:32]), text(counter[32:64]))
                id = int.from_bytes(counter[116:119], records.order)
                self.counters[pid, id] = Definition(label, counter[119] == 1, time)

    def _add_jit_names(self, records: Records) -> None:
        for record, count in zip(records.each(), records.field(24, "u4").tolist(), strict=True):
            start = 28
            while count and (end := record.find(b"\0", start + 8)) >= 0:
                self.jit_names[int.from_bytes(record[start : start + 8], records.order)] = text(record[start + 8 : end])
                start, count = end + 1, count - 1

    def _add_file_chunks(self, records: Records) -> None:
        starts = records.offsets + 284
        columns = (starts, starts + records.field(26, "u2"), records.flags(24, 1) == 1)
        for record, start, stop, is_last in zip(records.each(), *(c.tolist() for c in columns), strict=True):
            if (path := text(record[28:284])) in SYMBOL_FILES:
                self.files[path].append((start, stop, is_last))


def note_metadata(out: Sink, key: str, value: str) -> None:
    """Sysprof also records the command's whole environment, which may hold secrets: `info` does not print that."""
    if key != "local-profiler" and "environ" not in key:
        out.note(key, value)
