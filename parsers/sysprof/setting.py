"""The few frames that give others their meaning: processes, maps, counter definitions, symbols and metadata.

Any of them may come after the frames that need it, so each piece gathers its own and they are joined afterwards.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..common.address_maps import AddressMaps, MapLog
from ..contract import Sink
from .frames import Frames, Type, text
from .marks import Label, process_name
from .processes import Change, Processes
from .symbols import SYMBOL_FILES, FileChunk

COUNTER_ID_MASK = (1 << 24) - 1

_MAX_NOTES = 100


class Definition(NamedTuple):
    """Of a counter."""

    label: Label
    is_double: bool
    time: int


@dataclass
class Setting:
    metadata: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    counters: dict[tuple[int, int], Definition] = field(default_factory=dict)
    """By pid and id."""
    jit_names: dict[int, str] = field(default_factory=dict)
    files: defaultdict[str, list[FileChunk]] = field(default_factory=lambda: defaultdict(list))
    map_logs: list[MapLog] = field(default_factory=lambda: [MapLog()])
    first_map_ns: dict[int, int] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence["Setting"]) -> "Setting":
        whole = cls()
        for part in parts:
            whole._add_metadata(part.metadata)
            whole.changes += part.changes
            whole.counters |= part.counters
            whole.jit_names |= part.jit_names
            whole.map_logs += part.map_logs
            for path, chunks in part.files.items():
                whole.files[path] += chunks
            for pid, time in part.first_map_ns.items():
                whole._mapped(pid, time)
        return whole

    def address_maps(self, processes: Processes) -> AddressMaps:
        """The maps of a process that was running already are read from /proc after its first samples were taken."""
        early = [log.backdated(processes.first_birth_ns) for log in self.map_logs]
        return AddressMaps([*early, processes.births, *self.map_logs], self._build_ids())

    def bundle_maps(self) -> AddressMaps:
        """As Sysprof saw them when it named addresses: one map for a pid, whatever processes had it."""
        return AddressMaps(self.map_logs, self._build_ids())

    def _build_ids(self) -> dict[str, str]:
        """Maps that were read from /proc have none."""
        return {path: build_id for log in reversed(self.map_logs) for path, build_id in log.files if build_id}

    def add(self, type: int, frames: Frames) -> None:
        """Take whole frames of one type. Other types than these say nothing that is shown."""
        match type:
            case Type.METADATA:
                self._add_metadata({text(frame[24:64]): text(frame[64:]).strip() for frame in frames.each()})
            case Type.PROCESS:
                names = (process_name(text(frame[24:])) for frame in frames.each())
                rows = zip(frames.times.tolist(), frames.pids.tolist(), names, strict=True)
                self.changes += (Change(time, pid, type, name=name) for time, pid, name in rows if name and pid >= 0)
            case Type.FORK:
                forks = zip(frames.times.tolist(), frames.field(24, "i4").tolist(), frames.pids.tolist(), strict=True)
                self.changes += (Change(time, pid, type, parent) for time, pid, parent in forks if 0 <= pid != parent)
            case Type.EXIT:
                exits = zip(frames.times.tolist(), frames.pids.tolist(), strict=True)
                self.changes += (Change(time, pid, type) for time, pid in exits)
            case Type.MAP:
                self._add_maps(frames)
            case Type.COUNTER_DEFINITIONS:
                self._add_counters(frames)
            case Type.JIT_MAP:
                self._add_jit_names(frames)
            case Type.FILE_CHUNK:
                self._add_file_chunks(frames)

    def _add_metadata(self, metadata: dict[str, str]) -> None:
        for key, value in metadata.items():
            if len(self.metadata) < _MAX_NOTES:
                self.metadata[key] = value

    def _mapped(self, pid: int, time: int) -> None:
        self.first_map_ns[pid] = min(self.first_map_ns.get(pid, time), time)

    def _add_maps(self, frames: Frames) -> None:
        columns = (frames.times, frames.pids, *(frames.field(offset, "u8") for offset in (24, 32, 40)))
        for frame, time, pid, start, end, offset in zip(frames.each(), *(c.tolist() for c in columns), strict=True):
            path, _, rest = frame[56:].partition(b"\0")
            build_id = text(rest[1:]) if rest.startswith(b"@") and len(rest) > 8 else ""  # less is stale padding
            self.map_logs[0].map(time, pid, start, end - start, text(path), offset, build_id)
            self._mapped(pid, time)

    def _add_counters(self, frames: Frames) -> None:
        columns = (frames.times, frames.pids, frames.field(24, "u2"))
        for frame, time, pid, count in zip(frames.each(), *(c.tolist() for c in columns), strict=True):
            for start in range(32, 32 + 128 * count, 128):
                counter = frame[start : start + 128]
                label = Label(pid, text(counter[:32]), text(counter[32:64]))
                id = int.from_bytes(counter[116:119], frames.order)
                self.counters[pid, id] = Definition(label, counter[119] == 1, time)

    def _add_jit_names(self, frames: Frames) -> None:
        for frame, count in zip(frames.each(), frames.field(24, "u4").tolist(), strict=True):
            start = 28
            while count and (end := frame.find(b"\0", start + 8)) >= 0:
                self.jit_names[int.from_bytes(frame[start : start + 8], frames.order)] = text(frame[start + 8 : end])
                start, count = end + 1, count - 1

    def _add_file_chunks(self, frames: Frames) -> None:
        starts = frames.offsets + 284
        columns = (starts, starts + frames.field(26, "u2"), frames.flags(24, 1) == 1)
        for frame, start, stop, is_last in zip(frames.each(), *(c.tolist() for c in columns), strict=True):
            if (path := text(frame[28:284])) in SYMBOL_FILES:
                self.files[path].append((start, stop, is_last))


def note_metadata(out: Sink, key: str, value: str) -> None:
    """Sysprof also records the command's whole environment, which may hold secrets: `info` does not print that."""
    if key != "local-profiler" and "environ" not in key:
        out.note(key, value)
