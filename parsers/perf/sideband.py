"""The records between the samples: maps, thread names, losses, and more of the header."""

import struct
from array import array
from collections import Counter

from ...core.model import Problem
from ..common.address_maps import KERNEL_PID, MapLog
from ..common.call_chains import Mode
from ..contract import Sink
from .records import Type, text_at
from .threads import Naming

LOST = Problem("lost_samples", "Samples came faster than perf saved them; record with a lower -F or a larger -m.")
LOST_EVENTS = Problem("lost_events", "Events came faster than perf saved them; record with a larger -m.")
NOT_UNWOUND = Problem(
    "stacks_not_unwound",
    "These samples have no user call chain until perf works it out; for it, use: perf script -i FILE | tracedive -",
)
SHORT_RECORD = Problem("bad_record", "A record too short for its fields, or of an unknown event, was skipped.")
_PROBLEMS: dict[int, Problem] = {
    Type.THROTTLE: Problem("throttled", "The kernel paused sampling, so some time has no samples; use a lower -F."),
    Type.AUXTRACE: Problem("hardware_trace_skipped", "Hardware trace data was skipped; perf script can decode it."),
    Type.DEFERRED_CALLCHAIN: NOT_UNWOUND,
}

_IS_DATA = _IS_EXEC = 0x2000
_HAS_BUILD_ID = 0x4000
_GUEST_MODES = (4, 5)
_UNREGISTERED = 1


class Sideband:
    """What some records said."""

    TYPES = tuple(
        type for type in Type if type not in (Type.SAMPLE, Type.TRACING_DATA, Type.SWITCH, Type.SWITCH_CPU_WIDE)
    )

    def __init__(self, order: str) -> None:
        self._order = order
        self.maps = MapLog()
        self.namings: list[Naming] = []
        self.lost: Counter[int] = Counter()
        """By the type of record that said so."""
        self.first_loss: int | None = None
        self.header_records: list[tuple[bytes, int | None]] = []
        self.payloads = array("q")
        """The start and end of each part of the compressed stream."""
        self.round_ends = array("q")
        self.tids: dict[int, int] = {}
        """From tracepoints: the tid that perf saw, by the kernel's own. They differ if perf ran in a container."""

    def add(self, out: Sink, type: int, record: bytes, time: int, offset: int | None) -> None:
        """A record that was compressed has no `offset`."""
        try:
            self._add(out, type, record, time, offset)
        except struct.error:
            out.problem(SHORT_RECORD, offset)

    def _add(self, out: Sink, type: int, record: bytes, time: int, offset: int | None) -> None:
        order = self._order
        if type in (Type.MMAP2, Type.MMAP):
            misc, _, pid, _, start, length, file_offset = struct.unpack_from(order + "HHiiQQQ", record, 4)
            if not misc & _IS_DATA and misc & 7 not in _GUEST_MODES:
                has_id = type == Type.MMAP2 and misc & _HAS_BUILD_ID
                id_length, id = struct.unpack_from("B3x20s", record, 40) if has_id else (0, b"")
                path = text_at(record, 72 if type == Type.MMAP2 else 40)
                pid = KERNEL_PID if misc & 7 == Mode.KERNEL else pid
                self.maps.map(time, pid, start, length, path, file_offset, id[:id_length].hex())
        elif type == Type.COMM:
            # Maps outlive an exec, as in perf: until that call returns, its samples have the old program's stack.
            misc, _, pid, tid = struct.unpack_from(order + "HHii", record, 4)
            self.namings.append(Naming(time, tid, text_at(record, 16), None, pid, bool(misc & _IS_EXEC)))
            if misc & _IS_EXEC and time:  # what perf makes up for threads that were there has no time
                out.sync_point("exec", tid, time)
        elif type == Type.FORK:
            misc, _, pid, parent_pid, tid, parent_tid = struct.unpack_from(order + "HHiiii", record, 4)
            self.namings.append(Naming(time, tid, parent=parent_tid, pid=pid))
            if pid != parent_pid and not misc & _IS_EXEC:
                self.maps.fork(time, pid, parent_pid)
            if time:
                out.sync_point("fork", parent_tid, time)
        elif type == Type.EXIT:
            out.sync_point("exit", struct.unpack_from(order + "i", record, 16)[0], time)
        elif type == Type.KSYMBOL:  # code that the kernel made, such as a BPF program; perf calls it a module
            start, length, _, flags = struct.unpack_from(order + "QIHH", record, 8)
            if not flags & _UNREGISTERED:
                self.maps.map(time, KERNEL_PID, start, length, text_at(record, 24))
        elif type in (Type.LOST, Type.LOST_SAMPLES):
            if count := struct.unpack_from(order + "Q", record, 16 if type == Type.LOST else 8)[0]:
                self.lost[type] += count
                self.first_loss = self.first_loss or offset
        elif type in _PROBLEMS:
            out.problem(_PROBLEMS[type], offset)
        elif type == Type.FINISHED_ROUND and offset:
            self.round_ends.append(offset)
        elif type == Type.COMPRESSED and offset:
            self.payloads.extend((offset + 8, offset + len(record)))
        elif type == Type.COMPRESSED2 and offset:
            (length,) = struct.unpack_from(order + "Q", record, 8)
            self.payloads.extend((offset + 16, offset + min(16 + length, len(record))))
        else:
            self.header_records.append((record, offset))

    def extend(self, later: "Sideband") -> None:
        self.maps.extend(later.maps)
        self.namings += later.namings
        self.lost += later.lost
        self.first_loss = self.first_loss or later.first_loss
        self.header_records += later.header_records
        self.payloads += later.payloads
        self.round_ends += later.round_ends
        self.tids |= later.tids

    def first_effect(self) -> int:
        """The earliest time at which a map or a name changes, or `MAX_TIME_NS`."""
        return min([self.maps.first_effect(), *(naming.time for naming in self.namings)])

    def report_losses(self, out: Sink, has_tracepoints: bool) -> None:
        """perf 6.1 ends a file with totals that repeat what the kernel said along the way."""
        out.problem(
            LOST_EVENTS if has_tracepoints else LOST, self.first_loss, min(max(self.lost.values(), default=0), 1 << 62)
        )
