"""perf.data, in two rounds. CPUs' buffers are saved in turn, so a sample can come before the map that explains it.

The first round finds the records and notes all but the samples; the second decodes those and looks up their stacks.
A locator is an offset in the file, or past its end, in the stream of compressed records.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from ...core.errors import TraceError
from ...core.model import TRUNCATED, Array, Thread
from ...core.recent_ids import RecentIds
from ..common.address_maps import AddressMaps
from ..common.call_chains import Chains, chain_stacks, with_link_registers
from ..contract import Args, Cursor, Piece, Reader, Scanned, Sink, Stash, Work
from ..source import Input, Source
from .compression import Rereader, unpack_aside
from .events import period_unit
from .header import BYTE_ORDERS, Event, Header, read_header
from .records import MAX_RECORD_BYTES, Type, field, guess_start, walk
from .samples import CALLCHAIN, STACK_USER, Decoder
from .sideband import NOT_UNWOUND, SHORT_RECORD, Sideband, report_losses
from .threads import Names, ThreadHistory, describe_threads

_CHUNKS_IN_BATCH = 6
_ARGS_BATCH_BYTES = 1 << 20


class _Stream(NamedTuple):
    """Records end to end."""

    source: Source
    start: int
    stop: int
    first_locator: int


class _Samples(NamedTuple):
    """Where a batch of samples lies in its stream."""

    start: int
    stop: int
    positions: Stash


class _Context(NamedTuple):
    """What the first round found."""

    header: Header
    decoder: Decoder
    maps: AddressMaps
    threads: ThreadHistory
    recent: RecentIds


class _Saved(msgspec.Struct):
    order: str
    events: list[Event]
    payloads: list[int]


class PerfDataReader(Reader):
    format = "perf-data"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor: Cursor | None = None
        self._found: list[tuple[list[_Samples], Sideband]] = []

    @classmethod
    def detect(cls, input: Input) -> bool:
        if input.file.head.startswith(b"PERFFILE"):
            raise TraceError(f"{input.name} is perf.data version 1; use: perf script -i FILE | tracedive -")
        return input.file.head[:8] in BYTE_ORDERS

    def advance(self, work: Work) -> None:
        header = read_header(source := self.input.file)
        if work.is_growing and source.size < header.start + MAX_RECORD_BYTES:
            return  # more of a pipe's header may follow
        self._cursor = self._cursor or Cursor(header.start)
        found = _find_records(work, header, _Stream(source, header.start, header.stop, 0), self._cursor)
        self._found += [(batches, sideband) for _, batches, sideband in found]

    def finish(self, work: Work) -> bytes:
        source, out = self.input.file, work.out
        header = read_header(source)
        pieces = [(_Stream(source, header.start, header.stop, 0), *found) for found in self._found]
        payloads = [position for _, _, sideband in pieces for position in sideband.payloads]
        if payloads:
            unpacked = unpack_aside(out, source, payloads)
            pieces += _find_records(work, header, _Stream(unpacked, 0, unpacked.size, source.size), Cursor())
        sidebands = [sideband for _, _, sideband in pieces]
        for sideband in sidebands:
            for record, offset in sideband.header_records:
                header.add_record(record, offset)

        maps, decoder = AddressMaps([sideband.maps for sideband in sidebands], header.build_ids), Decoder(header)
        threads = ThreadHistory(naming for sideband in sidebands for naming in sideband.namings)
        context = _Context(header, decoder, maps, threads, RecentIds())
        tasks = [(stream, batch) for stream, batches, _ in pieces for batch in batches]
        seen = work.map(lambda task, out: _emit(out, context, *task), tasks)

        describe_threads(out, {thread: names for part in seen for thread, names in part.items()})
        report_losses(out, sidebands)
        for problem, offset in header.problems:
            out.problem(problem, offset)
        for key, text in header.notes.items():
            out.note(key, text)
        return msgspec.msgpack.encode(_Saved(header.order, header.events, payloads))

    @cached_property
    def _reopened(self) -> tuple[Decoder, Rereader]:
        saved = msgspec.msgpack.decode(self.saved, type=_Saved)
        return Decoder(Header(saved.order, events=saved.events)), Rereader(self.input.file, saved.payloads)

    def args(self, locators: Sequence[int]) -> list[Args]:
        (decoder, unpacked), size = self._reopened, self.input.file.size
        found: dict[int, Args] = {}
        first = 0
        while first < len(locators):
            start = locators[first]
            read, base = (self.input.file.read, 0) if start < size else (unpacked.read, size)
            stop = start + _ARGS_BATCH_BYTES if base else min(start + _ARGS_BATCH_BYTES, size)
            batch = locators[first : bisect_left(locators, stop)]
            data = memoryview(read(start - base, batch[-1] - base + MAX_RECORD_BYTES))
            for _, columns in decoder.samples(data, np.array(batch) - start):
                shown: Args = {name: columns[name].tolist() for name in ("period", "cpu") if name in columns}
                if "addr" in columns:
                    shown["addr"] = list(map(hex, columns["addr"].view(np.uint64).tolist()))
                for position, *values in zip(columns["start"].tolist(), *shown.values(), strict=True):
                    found[start + position] = dict(zip(shown, values, strict=True))
            first += len(batch)
        return [found.get(locator, {}) for locator in locators]

    def offset(self, locator: int) -> int | None:
        return locator if locator < self.input.file.size else None


def _find_records(
    work: Work, header: Header, stream: _Stream, cursor: Cursor
) -> list[tuple[_Stream, list[_Samples], Sideband]]:
    source = replace(stream.source, size=min(stream.stop, stream.source.size))
    decoder = Decoder(header)

    def scan(piece: Piece, out: Sink) -> Scanned[tuple[list[_Samples], Sideband]]:
        batches, sideband, damage = [], Sideband(header.order), None
        position = first = piece.start if piece.proved else guess_start(source, piece.start, header.order)
        while position is not None and position < min(piece.stop, source.size):
            length = min(_CHUNKS_IN_BATCH * work.chunk_bytes, piece.stop - position)
            locator = stream.first_locator + position
            with source.window(position, position + length + MAX_RECORD_BYTES) as data:
                batch = walk(data, length, header.order)
                others = np.flatnonzero(np.isin(batch.types, Sideband.TYPES))
                starts = batch.starts[others]
                ends = starts + field(data, starts + 6, header.order + "u2")
                times = decoder.record_times(data, ends) if decoder.has_times and len(ends) else starts + locator
                for type, start, end, time in np.stack([batch.types[others], starts, ends, times], 1).tolist():
                    sideband.add(out, type, bytes(data[start:end]), time, locator + start)
            if len(starts := batch.starts[batch.types == Type.SAMPLE]):
                stop = position + min(batch.end, int(starts[-1]) + MAX_RECORD_BYTES)
                batches.append(_Samples(position, stop, out.stash({"starts": starts.astype(np.uint32)})))
            position += batch.end
            if damage := batch.damage:
                break
        if position is not None and (damage or position > source.size or position == source.size < stream.stop):
            out.problem(damage or TRUNCATED, None if stream.first_locator else min(position, source.size))
            position = None
        return Scanned(first, position, (batches, sideband))

    return [(stream, *found) for found in work.scan(source, scan, cursor)]


def _emit(out: Sink, context: _Context, stream: _Stream, batch: _Samples) -> dict[Thread, Names]:
    """Returns the threads that have samples."""
    seen: dict[Thread, Names] = {}
    header, decoder, maps, threads, recent = context
    starts = batch.positions.load()["starts"].astype(np.int64)
    skipped = np.ones(len(starts), bool)
    with stream.source.window(batch.start, batch.stop) as data:
        for event, columns in decoder.samples(data, starts):
            if not (count := len(columns["start"])):
                continue
            skipped[np.searchsorted(starts, columns["start"])] = False
            locators = columns["start"] + (stream.first_locator + batch.start)
            pids, tids, times, ips = (
                columns.get(name, np.zeros(count, np.int64)) for name in ("pid", "tid", "time", "ip")
            )
            words, chain_starts = _aligned_words(data, columns["chain"], header.order)
            clock = times if decoder.has_times else locators
            chains = Chains(words, chain_starts, columns["chain_length"], pids, clock, columns["mode"], ips.view("u8"))
            if "link" in columns:
                chains = with_link_registers(chains, columns["link"].view(np.uint64), maps)
            out.samples(
                times,
                chain_stacks(out, maps, chains, recent=recent),
                weight=np.maximum(columns["period"] if "period" in columns else float(event.period), 1),
                count=1,
                track=threads.tracks(out, pids, tids, clock, seen),
                name=out.string(event.name),
                category=out.string("perf"),
                locator=locators,
            )
            if "period" in columns or event.period:
                out.weight_unit(event.name, period_unit(event.name))
            if event.sample_type & CALLCHAIN and (event.sample_type & STACK_USER or event.lacks_user_chain):
                out.problem(NOT_UNWOUND, None if stream.first_locator else locators[0], count)
    if skipped.any():
        out.problem(SHORT_RECORD, None if stream.first_locator else batch.start + starts[skipped][0], skipped.sum())
    return seen


def _aligned_words(data: memoryview, positions: Array, order: str) -> tuple[Array, Array]:
    """The data as uint64, and these byte positions in it. A record of odd size shifts all that follow it."""
    shifts = np.flatnonzero(np.bincount(positions & 7)).tolist()
    parts = [np.frombuffer(data, order + "u8", (len(data) - shift) // 8, shift) for shift in shifts]
    before = np.zeros(8, np.int64)
    before[shifts] = np.cumsum([0, *map(len, parts[:-1])])
    return np.concatenate(parts, dtype=np.uint64), before[positions & 7] + (positions >> 3)
