"""Sysprof's binary captures (`.syscap`).

The first round stashes marks, and notes where other events lie. Later ones emit them, once the processes, maps, symbols
and definitions of the whole file are known.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from ...core.arrays import run_starts
from ...core.errors import TraceError
from ...core.model import Problem
from ...core.numbering import integers
from ...core.recent_ids import RecentIds
from ..contract import Args, Cursor, Piece, Reader, Scanned, Sink, Stash, Work
from ..source import Input
from . import events
from .frames import HEADER_BYTES, Capture, Frames, Type
from .marks import Stashed, emit_marks
from .processes import Processes
from .setting import Setting, note_metadata
from .symbols import EmbeddedSymbols

UNKNOWN_FRAME = Problem("unknown_frame", "A frame of a type that is not known was skipped.")
TRACE_FRAME = Problem("trace_frame", "A function trace frame was skipped, as Sysprof itself does.")

_MAGIC = b"\x5e\x97\xca\xfd"  # in both byte orders
_VERSION = 1
_CHUNKS_IN_BATCH = 8
_MAX_WAITING_BYTES = 5 << 18
"""Of samples read at once: turning them into stacks takes a dozen times as much memory."""
_ARGS_BATCH_BYTES = 1 << 20
_WAITING = (Type.SAMPLE, Type.COUNTER_VALUES, Type.LOG, Type.DBUS, Type.ALLOCATION)


class _Found(NamedTuple):
    """What the first round learnt from a piece."""

    frames: int
    setting: Setting
    marks: list[Stashed]
    waiting: list[tuple[Type, Stash]]
    """The offsets of each batch's other events."""


class SysprofReader(Reader):
    format = "sysprof"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor(HEADER_BYTES)
        self._pieces: list[_Found] = []

    @classmethod
    def detect(cls, input: Input) -> bool:
        return input.file.head.startswith(_MAGIC)

    def advance(self, work: Work) -> None:
        capture = self._open()
        batch_bytes = work.chunk_bytes * _CHUNKS_IN_BATCH
        self._pieces += work.scan(
            capture.source, lambda each, out: _scan(capture, each, batch_bytes, out), self._cursor
        )

    def finish(self, work: Work) -> bytes:
        capture, pieces = self._open(), self._pieces
        if not any(found.frames for found in pieces):
            raise TraceError(
                f"{self.input.name} is an empty Sysprof capture: sysprof-cli probably had no Polkit authorization "
                "or no system bus; record as root, or start a Polkit agent"
            )
        setting = Setting.join([found.setting for found in pieces])
        for key, value in setting.metadata.items():
            note_metadata(work.out, key, value)
        processes = Processes(setting.changes, setting.first_map_ns)
        processes.describe(work.out)
        for each in (setting, *(found.setting for found in pieces)):
            each.changes.clear()  # a build of many short processes has tens of megabytes of them
        emit_marks([batch for found in pieces for batch in found.marks], processes, work)
        _read_waiting(capture, [found.waiting for found in pieces if found.waiting], setting, processes, work)
        return b""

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


def _scan(capture: Capture, piece: Piece, batch_bytes: int, out: Sink) -> Scanned[_Found]:
    found, count = _Found(0, Setting(), [], []), 0
    first = position = piece.start if piece.proved else capture.find_start(piece.start, piece.stop)
    while position is not None and position < piece.stop:
        frames, position = capture.walk(position, min(position + batch_bytes, piece.stop), out)
        count += len(frames)
        _sort_out(frames, found, out)
    return Scanned(first, position, found._replace(frames=count))


def _sort_out(batch: Frames, found: _Found, out: Sink) -> None:
    types = batch.types
    known = (types >= min(Type)) & (types <= max(Type))
    batch[~known].report(UNKNOWN_FRAME, out)
    for type in map(Type, np.flatnonzero(np.bincount(types[known])).tolist()):
        frames = batch[types == type].whole(type, out)
        if not len(frames):
            continue
        if type is Type.MARK:
            found.marks.extend(events.marks(frames, out))
        elif type in _WAITING:
            parts = np.array_split(frames.offsets, 1 + frames.lengths.sum() // _MAX_WAITING_BYTES)
            found.waiting.extend((type, out.stash({"offsets": part})) for part in parts if len(part))
        elif type is Type.TRACE:
            frames.report(TRACE_FRAME, out)
        else:
            found.setting.add(type, frames)


def _read_waiting(
    capture: Capture, tasks: list[list[tuple[Type, Stash]]], setting: Setting, processes: Processes, work: Work
) -> None:
    files = setting.files if any(type is Type.SAMPLE for task in tasks for type, _ in task) else {}
    maps, recent = setting.address_maps(processes), RecentIds(slot_bits=19)
    symbols = EmbeddedSymbols(capture, setting.jit_names, files, setting.bundle_maps(), work.out)

    def read(task: list[tuple[Type, Stash]], out: Sink) -> events.ThreadNames:
        names: events.ThreadNames = {}
        for type, stash in task:
            frames = capture.at(stash.load()["offsets"])
            match type:
                case Type.SAMPLE:
                    events.samples(frames, maps, symbols, recent, processes, names, out)
                case Type.COUNTER_VALUES:
                    events.counter_values(frames, setting, processes, out)
                case Type.LOG:
                    events.logs(frames, processes, out)
                case Type.DBUS:
                    events.dbus_messages(frames, processes, out)
                case Type.ALLOCATION:
                    events.allocations(frames, processes, names, out)
        return names

    for thread, name in dict(chain.from_iterable(names.items() for names in work.map(read, tasks))).items():
        work.out.describe(thread, name=name)
