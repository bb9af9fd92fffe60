"""Sysprof's binary captures (`.syscap`).

The first round stashes marks, and notes where other events lie. Later ones emit them, once the processes, maps, symbols
and definitions are known: those of the whole file, or of a followed one up to a little after the event.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from ...core.arrays import run_starts
from ...core.errors import TraceError
from ...core.model import Anchor, ClockId, Problem
from ...core.numbering import integers
from ..contract import Args, Cursor, Piece, Reader, Scanned, Sink, StartOver, Work
from ..source import Input
from . import events
from .marks import LAG_NS, Marks, Stashed
from .processes import Processes
from .records import HEADER_BYTES, Capture, Records, Type, text
from .setting import Setting, note_metadata
from .symbols import BAD_SYMBOLS
from .waiting import WAITING_TYPES, Batch, Waiting

UNKNOWN_RECORD = Problem("unknown_frame", "A record of a type that is not known was skipped.")
TRACE_RECORD = Problem("trace_frame", "A function trace record was skipped, as Sysprof itself does.")

_MAGIC = b"\x5e\x97\xca\xfd"  # in both byte orders
_VERSION = 1
_CHUNKS_IN_BATCH = 8
_MAX_WAITING_BYTES = 5 << 18
"""Of samples read at once: turning them into stacks takes a dozen times as much memory."""
_ARGS_BATCH_BYTES = 1 << 20
_HALF_SECOND_NS = 5 * 10**8


class _Found(NamedTuple):
    """What the first round learnt from a piece."""

    records: int
    setting: Setting
    marks: list[Stashed]
    waiting: list[Batch]


class SysprofReader(Reader):
    format = "sysprof"
    names_frames_late = True

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor(HEADER_BYTES)
        self._is_empty = True
        self._setting, self._new_setting = Setting(), Setting()
        """The second has the records that have not been checked against emitted events yet."""
        self._processes, self._marks, self._waiting = Processes(), Marks(), Waiting()
        self._settled_ns: int | None = None

    @classmethod
    def detect(cls, input: Input) -> bool:
        return input.file.head.startswith(_MAGIC)

    def reads_any_part(self) -> bool:
        return True

    def advance(self, work: Work) -> None:
        capture = self._open()
        batch_bytes = work.chunk_bytes * _CHUNKS_IN_BATCH
        for found in work.scan(capture.source, lambda each, out: _scan(capture, each, batch_bytes, out), self._cursor):
            self._is_empty &= not found.records
            self._new_setting.update(found.setting)
            self._marks.add(found.marks)
            if found.waiting:
                self._waiting.tasks.append(found.waiting)

    def settle(self, work: Work) -> None:
        self._update_setting()
        marks, waiting = self._marks, self._waiting
        marks.settle(self._processes, work)
        horizon_ns = max([marks.horizon_ns, *(batch.last_ns - LAG_NS for task in waiting.tasks for batch in task)])
        waiting.emit(self._open(), self._setting, self._processes, work, horizon_ns)
        self._settled_ns = max(marks.horizon_ns, waiting.emitted_ns)

    def finish(self, work: Work) -> bytes:
        capture, out = self._open(), work.out
        if self._is_empty:
            raise TraceError(
                f"{self.input.name} is an empty Sysprof capture: sysprof-cli probably had no Polkit authorization "
                "or no system bus; record as root, or start a Polkit agent"
            )
        self._update_setting()
        self._marks.finish(self._processes, work)
        self._waiting.emit(capture, self._setting, self._processes, work, None)
        self._processes.describe(self._marks.members | self._waiting.used.members, out)
        for key, value in self._setting.metadata.items():
            note_metadata(out, key, value)
        for offset in self._waiting.symbols.damaged if self._waiting.symbols else ():
            out.problem(BAD_SYMBOLS, offset)
        out.clock(ClockId.MONOTONIC, *_anchors(capture))
        return b""

    def _update_setting(self) -> None:
        new, self._new_setting = self._new_setting, Setting()
        self._setting.update(new)
        if new.changes or new.maps.files:
            before, self._processes, until_ns = self._processes, self._setting.processes(), self._settled_ns
            if until_ns is not None and before.history(until_ns) != self._processes.history(until_ns):
                raise StartOver
        self._waiting.update(new, self._setting, self._processes)

    def args(self, locators: Sequence[int]) -> list[Args]:
        found: list[Args] = msgspec.json.decode(b"[%b]" % b",".join(self.encoded_args(locators)))
        return found

    def encoded_args(self, locators: Sequence[int]) -> list[bytes]:
        capture, offsets = self._open(), integers(locators)
        batches = np.split(offsets, run_starts(offsets // _ARGS_BATCH_BYTES))[1:]
        return list(chain.from_iterable(events.encoded_args(capture.at(batch)) for batch in batches))

    def _open(self) -> Capture:
        name, head = self.input.name, self.input.file.head
        if not head.startswith(_MAGIC):
            raise TraceError(f"{name} is not a Sysprof capture: it does not start with Sysprof's signature")
        if len(head) < HEADER_BYTES:
            raise TraceError(f"{name} is a Sysprof capture that was cut short within its header")
        if head[4] != _VERSION:
            raise TraceError(f"{name} is a Sysprof capture of version {head[4]}; only version {_VERSION} is known")
        return Capture(self.input.file, "little" if head[5] & 1 else "big")


def _anchors(capture: Capture) -> list[Anchor]:
    """The header has the moment of its writing on both clocks, but the date is cut to whole seconds."""
    head = capture.source.head
    with suppress(ValueError):
        if (date := datetime.fromisoformat(text(head[8:72]))).tzinfo:
            time_ns = int.from_bytes(head[72:80], capture.order, signed=True)
            return [Anchor(time_ns, ClockId.WALL, int(date.timestamp()) * 10**9 + _HALF_SECOND_NS, _HALF_SECOND_NS)]
    return []


def _scan(capture: Capture, piece: Piece, batch_bytes: int, out: Sink) -> Scanned[_Found]:
    found, count = _Found(0, Setting(), [], []), 0
    first = position = piece.start if piece.proved else capture.find_start(piece.start, piece.stop)
    while position is not None and position < piece.stop:
        records, position = capture.walk(position, min(position + batch_bytes, piece.stop), out)
        count += len(records)
        _sort_out(records, found, out)
    return Scanned(first, position, found._replace(records=count))


def _sort_out(batch: Records, found: _Found, out: Sink) -> None:
    types = batch.types
    known = (types >= min(Type)) & (types <= max(Type))
    batch[~known].report(UNKNOWN_RECORD, out)
    for type in map(Type, np.flatnonzero(np.bincount(types[known])).tolist()):
        records = batch[types == type].whole(type, out)
        if not len(records):
            continue
        if type is Type.MARK:
            found.marks.extend(events.marks(records, out))
        elif type in WAITING_TYPES:
            for rows in np.array_split(np.arange(len(records)), 1 + records.lengths.sum() // _MAX_WAITING_BYTES):
                part = records[rows]
                found.waiting.append(Batch(type, out.stash({"offsets": part.offsets}), int(part.times.max())))
        elif type is Type.TRACE:
            records.report(TRACE_RECORD, out)
        else:
            found.setting.add(type, records)
