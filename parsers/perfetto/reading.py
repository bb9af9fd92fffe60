"""All that has been read of a trace, and the order in which its parts reach the index."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import unique
from ...core.columns import return_freed_memory
from ...core.external_sort import Run
from ...core.model import Array
from ...core.numbering import integers
from ..contract import Cursor, Piece, Scanned, Sink, StartOver, Work
from ..source import Source
from .args import Saved
from .chunks import Chunk, batched
from .clocks import Clocks
from .decoding import Decoder
from .events import TrackEvents, emit_states
from .framing import Framing
from .interned import Entries, Lookups, keyed_entries
from .losses import emit_losses
from .placing import Known, Placed, Reliance
from .samples import Stacks
from .scanning import Scan
from .sequences import Sequences
from .stream import Insert, Stream
from .system import emit_system
from .threads import Threads
from .tracks import Tracks

if TYPE_CHECKING:
    from ..chrome.samples import Sampled, Samples
    from .kernel import Kernel

_CHUNK_SCALE = 27
"""A chunk costs about 7 ms however small it is, for each kind of message in it takes some tens of numpy calls."""


class _Emitted(NamedTuple):
    state_changes: list[Run]
    sampled: "list[Sampled]"
    reliances: list[Reliance]


class Reading:
    def __init__(self, source: Source, out: Sink) -> None:
        stream, clocks, threads = Stream(source), Clocks(), Threads(out)
        entries = Entries.with_columns("value", "place")
        self._known = Known(stream, clocks, threads, Tracks(threads), entries, Lookups(entries, stream), {})
        self._cursor, self._sequences = Cursor(), Sequences(clocks, stream, out)
        self._stacks = Stacks(self._known)
        self._kernel: Kernel | None = None
        self._v8: Samples | None = None
        self._new: list[Chunk] = []
        self._waiting: list[Chunk] = []
        """Those whose events, but for the kernel's, have not been given."""
        self._state_changes: list[Run] = []
        self._relied = _Relied(self._known)

    def scan(self, source: Source, work: Work) -> None:
        stream = self._known.stream
        stream.source = source
        for chunks, inserts in work.scan(source, partial(_scan, source, work.chunk_bytes * _CHUNK_SCALE), self._cursor):
            self._new += [chunk._replace(locator=chunk.locator + stream.inserted) for chunk in chunks]
            for insert in inserts:
                stream.add(insert)

    def settle(self, work: Work) -> None:
        """With kernel events, the others wait for the end: only then is it known which threads had their tids."""
        self._take_in(work)
        if self._kernel:
            self._kernel.settle(work)
        else:
            self._relied.add(self._emit(work, relies=True), has_events=True)
            if self._v8:
                self._v8.settle(work)

    def finish(self, work: Work) -> bytes:
        known = self._known
        self._take_in(work)
        if self._kernel:
            known.threads.meet(self._kernel.finish(work))
        self._emit(work, relies=False)
        emit_states(self._state_changes, work.out)
        if self._v8:
            self._v8.finish(known.stream.source, {}, work)
        known.threads.finish()
        known.clocks.describe(work.out, has_kernel=bool(self._kernel))
        entries = {key: known.entries.table[key].astype(np.int64, copy=False).data for key in ("key", "place")}
        bundles = self._kernel.bundles.tobytes() if self._kernel else b""
        return msgspec.msgpack.encode(Saved(known.stream.inserts, entries, self._sequences.clears.tobytes(), bundles))

    def _take_in(self, work: Work) -> None:
        """Learn what the new chunks tell, and record their kernel events."""
        chunks, self._new, tables = self._new, [], []
        for chunk in chunks:
            generations = self._sequences.follow(chunk)["generation"]
            if "entries" in chunk.tables:
                tables.append(keyed_entries(chunk, generations))
        self._known.entries.add(tables)
        self._known.tracks.add(chunks)
        self._relied.check()
        return_freed_memory()
        self._waiting += chunks
        if not self._kernel and any("bundles" in chunk.tables for chunk in chunks):
            from .kernel import Kernel

            if self._relied.has_events:
                raise StartOver
            self._kernel = Kernel(self._known)
        if self._kernel:
            self._relied.add(self._kernel.add(chunks, work))

    def _emit(self, work: Work, relies: bool) -> list[Reliance]:
        def emit_one(placed: Placed, emitted: _Emitted) -> None:
            if "events" in placed.chunk.tables:
                _emit_events(placed, emitted)
            self._stacks.emit(placed)
            emit_system(placed)
            emit_losses(placed)
            if relies:
                emitted.reliances.append(placed.reliance)

        def emit(chunks: Sequence[Chunk], out: Sink) -> _Emitted:
            emitted = _Emitted([], [], [])
            for chunk in chunks:
                emit_one(Placed(chunk, self._known, out), emitted)
            return emitted

        chunks, self._waiting = self._waiting, []
        self._stacks.add(chunks, work)
        if any("legacy" in chunk.tables for chunk in chunks):
            from ..chrome.samples import Samples

            self._v8 = self._v8 or Samples()
        results = work.map(emit, batched(chunks, work))
        for each in results:
            self._state_changes += each.state_changes
            for sampled in each.sampled:
                assert self._v8
                self._v8.add(sampled)
        return [reliance for each in results for reliance in each.reliances]


def _scan(source: Source, batch_bytes: int, piece: Piece, out: Sink) -> Scanned[tuple[list[Chunk], list[Insert]]]:
    first = piece.start if piece.proved else Framing(source.read, source.size).find(piece.start, piece.stop)
    if first is None:
        return Scanned(None, None, ([], []))
    scan = Scan(source, first, batch_bytes, out)
    chunks = scan.run(piece.stop, lambda batch, packets: Decoder(batch, packets, scan.stream, out).decode())
    return Scanned(first, scan.position, ([chunk for chunk in chunks if chunk.tables], scan.stream.inserts))


def _emit_events(placed: Placed, emitted: _Emitted) -> None:
    events = TrackEvents(placed)
    emitted.state_changes.extend(events.emit())
    if table := events.table("legacy"):
        from .legacy import emit_legacy

        emitted.sampled.append(emit_legacy(placed, events, table))


class _Relied:
    """What the events that are settled took for granted."""

    def __init__(self, known: Known) -> None:
        self._known = known
        self.has_events = False
        self._uuids = integers([])
        self._times: dict[int, Array] = {}
        self._answers = self._ask()

    def add(self, reliances: Sequence[Reliance], has_events: bool = False) -> None:
        self.has_events |= has_events and bool(reliances)
        self._uuids = unique(self._uuids, *(uuids for each in reliances for uuids in each.uuids))
        for clock, times in (pair for each in reliances for pair in each.times):
            self._times[clock] = unique(times, self._times.get(clock, times))[[0, -1]]
        self._answers = self._ask()

    def check(self) -> None:
        if self._ask() != self._answers:
            raise StartOver

    def _ask(self) -> list[bytes | None]:
        times = (self._known.clocks.convert(*each) for each in self._times.items())
        return [None if each is None else each.tobytes() for each in (*self._known.tracks.look_up(self._uuids), *times)]
