"""Samples of `traced_perf` and of Chromium's own profiler, and the interned stacks that they name."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Columns, take
from ...core.model import ON_CPU, UNKNOWN_CPU, Array, FrameKind, Mapping, Problem, Track
from ...core.numbering import integers
from ..contract import Sink, Work
from ..protobuf.message import BYTES
from .chunks import Chunk, distinct_rows, map_distinct
from .interned import Entries, Lookups, entry_keys
from .placing import Known, Placed
from .schema import Entry, Packet

LOST_SAMPLES = Problem("lost_samples", "The kernel dropped samples while recording; use a lower rate or more pages.")

_PID, _TID, _CALLSTACK_IID, _LOST, _PRODUCER_EVENT = 2, 3, 4, 17, 19
_BUILD_ID, _PATH_PARTS = 2, 7
_KERNEL = "kernel"


def has_samples(chunk: Chunk) -> bool:
    return "profile" in chunk.tables or f"payloads {Packet.SAMPLE}" in chunk.tables


class Stacks:
    """Frames and stacks are given to the index only once there are samples, as Chromium writes some without."""

    def __init__(self, known: Known) -> None:
        self._known = known
        self._ids = Entries.with_columns("value")
        self._waiting: list[Chunk] = []

    def add(self, chunks: Sequence[Chunk], work: Work) -> None:
        self._waiting += [chunk for chunk in chunks if "frames" in chunk.tables or "callstacks" in chunk.tables]
        if any(map(has_samples, chunks)):
            for name, intern in ("frames", self._frames), ("callstacks", self._callstacks):
                self._ids.add(work.map(intern, [chunk for chunk in self._waiting if name in chunk.tables]))
            self._waiting = []

    def _frames(self, chunk: Chunk, out: Sink) -> Columns:
        frames = chunk.get("frames")
        generation = chunk.get("states")["generation"].take(frames["segment"])
        firsts, places = distinct_rows(generation, frames["mapping"])
        pairs = zip(generation[firsts].tolist(), frames["mapping"][firsts].tolist(), strict=True)
        mappings = [_mapping(self._known.lookups, *pair) for pair in pairs]
        kinds = integers([FrameKind.KERNEL if each.module == _KERNEL else FrameKind.NATIVE for each in mappings])
        name = self._known.entries.get(generation, Entry.FUNCTION, frames["function"])
        address = (frames["address"] * (name == 0)).view(np.uint64)
        ids = out.frames(name, out.mappings(mappings).take(places), kinds.take(places), address)
        return {"key": entry_keys(generation, Entry.FRAME, frames["iid"]), "value": ids + 1}

    def _callstacks(self, chunk: Chunk, out: Sink) -> Columns:
        stacks, calls = chunk.get("callstacks"), chunk.get("calls").get("frame", integers([]))
        stacks = take(stacks, stacks["length"].nonzero()[0])
        generation = chunk.get("states")["generation"].take(stacks["segment"])
        frames = self._ids.get(generation.repeat(stacks["length"]), Entry.FRAME, calls)
        ids = out.stacks(np.where(frames, frames - 1, _unknown_frame(out)), stacks["length"]) if len(calls) else calls
        return {"key": entry_keys(generation, Entry.CALLSTACK, stacks["iid"]), "value": ids}

    def emit(self, placed: Placed) -> None:
        threads, out = self._known.threads, placed.out
        if samples := placed.payloads(Packet.SAMPLE):
            at, lost = samples.parent, samples.number(_LOST).clip(0, 1 << 32)
            if len(rows := lost.nonzero()[0]):
                out.problem(LOST_SAMPLES, self._known.stream.offset(int(placed.locator[at[rows[0]]])), int(lost.sum()))
            rows = (~samples.has(_LOST) & ~samples.has(_PRODUCER_EVENT, BYTES)).nonzero()[0]
            pid, tid, callstack = (samples.number(number).take(rows) for number in (_PID, _TID, _CALLSTACK_IID))
            self._emit(placed, at.take(rows), threads.of(pid, tid), callstack, ON_CPU)
        if profile := placed.chunk.get("profile"):
            at, callstack = take(profile, placed.usable(profile["at"]).nonzero()[0]).values()
            self._emit(placed, at, threads.of(placed.state("pid", at), placed.state("tid", at)), callstack, UNKNOWN_CPU)

    def _emit(self, placed: Placed, at: Array, thread: Array, callstack: Array, cpu: int) -> None:
        out, time = placed.out, placed.time.take(at)
        stack = self._ids.get(placed.state("generation", at), Entry.CALLSTACK, callstack)
        if not stack.all():
            stack[stack == 0] = out.stacks(_unknown_frame(out), integers([1]))
        thread = self._known.threads.at(thread, time)
        track = map_distinct(lambda rows: out.tracks([Track(id) for (id,) in rows]), thread)
        out.samples(
            time, stack, cpu=cpu, track=track, name=placed.state("sampled", at), locator=placed.locator.take(at)
        )


def _unknown_frame(out: Sink) -> Array:
    return out.frames(out.strings(["[unknown]"]), 0, FrameKind.NATIVE)


def _mapping(lookups: Lookups, generation: int, iid: int) -> Mapping:
    mapping = lookups.message(generation, Entry.MAPPING, iid)
    parts = [lookups.text(generation, Entry.PATH_PART, part) for part in mapping.numbers(_PATH_PARTS)]
    if not (path := "/".join(parts)):
        return Mapping()
    module = path.replace("\\", "/").rpartition("/")[2]
    build_id = b"".join(lookups.message(generation, Entry.BUILD_ID, mapping.number(_BUILD_ID)).strings(Entry.TEXT))
    is_hex = len(build_id) > 20 and build_id.isalnum()  # Chromium spells it out, with an id of its own making
    path = "" if module == _KERNEL else f"/{path}" if len(parts) > 1 and parts[0] else path
    return Mapping(module, path, "" if is_hex else build_id.hex(), addressing="value")
