"""perf.data, in two rounds. CPUs' buffers are saved in turn, so a sample can come before the map that explains it.

The first round finds the records and notes all but the samples; the second decodes those and looks up their stacks.
A locator is a record's position: in the file, or from `UNPACKED` on, in the stream of compressed records.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import filterfalse
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import Columns, distinct, numbers_at
from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS, TRUNCATED, Array, Problem, Thread
from ..common.address_maps import AddressMaps
from ..common.call_chains import Chains, ChainStacks, with_link_registers
from ..contract import Args, Cursor, EventFields, Piece, Reader, Scanned, Sink, StartOver, Stash, Work
from ..source import Input, Source
from .clock import give_clock
from .compression import UNPACKED, Rereader, Unpacker, file_offset
from .events import period_unit, sample_cpu
from .header import BYTE_ORDERS, Event, Header, read_header
from .records import MAX_RECORD_BYTES, SWITCH_TYPES, Type, guess_start, walk
from .samples import CALLCHAIN, STACK_USER, Decoder, is_thinned
from .sideband import NOT_UNWOUND, SHORT_RECORD, Sideband
from .threads import Names, ThreadHistory, describe_threads

if TYPE_CHECKING:
    from ..kernel.row_writer import Recording
    from .scheduling import Plan, Scheduling

THINNED = Problem(
    "tracepoints_sampled",
    "perf record -F also thins out tracepoints, so they are only samples; give it to one event: -e cpu-clock/freq=999/",
)
UNDESCRIBED = Problem(
    "tracepoints_not_described",
    "The file lacks the layout or the fields of these tracepoints, so they are only samples.",
)

_CHUNKS_IN_BATCH = 6
_ARGS_BATCH_BYTES = 1 << 20


class _Batch(NamedTuple):
    """Some samples and switches, and the positions between which they lie."""

    start: int
    stop: int
    starts: Stash
    first_ns: int
    """Of a recording that `has_scheduling`."""


class _Context(NamedTuple):
    """What the first round found."""

    header: Header
    decoder: Decoder
    stacks: ChainStacks
    threads: ThreadHistory


class _Given(NamedTuple):
    """What a sink has got of a batch."""

    threads: dict[Thread, Names]
    first_ns: int
    latest: int
    """In the order of the other records: a time, or where they have none, a position."""
    recording: "Recording | None"


class _Saved(msgspec.Struct):
    order: str
    events: list[Event]
    payloads: list[int]
    descriptions_at: int | None


class PerfDataReader(Reader):
    format = "perf-data"
    names_frames_late = True

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._header = Header("")
        self._cursor: Cursor | None = None
        self._unpacker, self._unpacked_cursor = Unpacker(), Cursor(UNPACKED)
        self._sideband = Sideband("")
        self._waiting: list[_Batch] = []
        self._context: _Context | None = None
        """None while it is out of date."""
        self._scheduling: Scheduling | None = None
        self._described: set[Thread] = set()
        self._first_ns, self._latest = MAX_TIME_NS, -math.inf

    @classmethod
    def detect(cls, input: Input) -> bool:
        if input.file.head.startswith(b"PERFFILE"):
            raise TraceError(f"{input.name} is perf.data version 1; use: perf script -i FILE | tracedive -")
        return input.file.head[:8] in BYTE_ORDERS

    def reads_any_part(self) -> bool:
        return read_header(self.input.file).is_plain_file

    def advance(self, work: Work) -> None:
        header = read_header(source := self.input.file)
        if work.is_growing and source.size < header.start + MAX_RECORD_BYTES:
            return  # more of a pipe's header may follow
        if not self._cursor:
            self._cursor = Cursor(header.start)
            if Decoder(header).has_scheduling:
                from .scheduling import Scheduling

                self._scheduling = Scheduling()
        elif header.descriptions_at != self._header.descriptions_at:
            raise StartOver  # a file gets them as its recording ends
        new = self._find_records(work, header, source, header.stop, self._cursor)
        self._unpacker.add(work.out, source, new.payloads)
        if (unpacked := self._unpacker.unpacked(source)).parts:
            new.extend(self._find_records(work, header, unpacked, unpacked.size, self._unpacked_cursor))
        self._sideband.extend(new)
        for record, offset in self._sideband.header_records:
            header.add_record(record, offset)

        changed_at = new.first_effect() if header == self._header else -MAX_TIME_NS
        if changed_at < MAX_TIME_NS:
            self._context = None
            if changed_at <= self._latest:
                raise StartOver
        self._header = header
        if self._scheduling:
            self._scheduling.add(new.namings, new.tids)

    def _find_records(self, work: Work, header: Header, source: Source, stop: int, cursor: Cursor) -> Sideband:
        """The samples are left waiting. `stop` is where the records should end."""
        source, found = replace(source, size=min(stop, source.size)), Sideband(header.order)
        scan = partial(_scan, header, Decoder(header), source, stop, _CHUNKS_IN_BATCH * work.chunk_bytes)
        for batches, sideband in work.scan(source, scan, cursor):
            self._waiting += batches
            found.extend(sideband)
        return found

    def settle(self, work: Work) -> None:
        """perf saves every CPU's buffer once in a round. What explains a sample is in its own round or the next."""
        round_ends, plain_end = self._sideband.round_ends, self._unpacker.plain_end
        # A round has been read once its compressed records have too. All before the last but one are ready.
        if (count := bisect_right(round_ends, self._unpacked_cursor.position or UNPACKED, key=plain_end)) < 2:
            return
        del round_ends[: count - 2]

        def is_ready(batch: _Batch) -> bool:
            return batch.stop <= (round_ends[0] if batch.start < UNPACKED else plain_end(round_ends[0]))

        self._emit(work, list(filter(is_ready, self._waiting)))
        self._waiting = list(filterfalse(is_ready, self._waiting))
        if self._scheduling and self._latest > -math.inf:
            self._scheduling.settle(work, min([int(self._latest), *(batch.first_ns for batch in self._waiting)]))

    def finish(self, work: Work) -> bytes:
        header, out = self._header, work.out
        self._emit(work, self._waiting)
        if self._scheduling:
            self._scheduling.finish(work)
        give_clock(out, header.clock_id, header.clock_reference, self._first_ns)
        self._sideband.report_losses(out, header.descriptions is not None)
        for problem, offset in header.problems:
            out.problem(problem, offset)
        for key, text in header.notes.items():
            out.note(key, text)
        saved = _Saved(header.order, header.events, self._sideband.payloads.tolist(), header.descriptions_at)
        return msgspec.msgpack.encode(saved)

    def _emit(self, work: Work, batches: list[_Batch]) -> None:
        header, source, sideband = self._header, self.input.file, self._sideband
        if not self._context:
            maps, threads = AddressMaps([sideband.maps], header.build_ids), ThreadHistory(sideband.namings)
            self._context = _Context(header, Decoder(header), ChainStacks(maps), threads)
        context, unpacked = self._context, self._unpacker.unpacked(source)
        tasks = [(source if batch.start < UNPACKED else unpacked, batch) for batch in batches]
        plan = self._scheduling.plan(header) if self._scheduling else None
        for seen, first_ns, latest, recording in work.map(
            lambda task, out: _emit_batch(out, context, plan, *task), tasks
        ):
            if self._scheduling and recording:
                self._scheduling.replay.add(recording)
            describe_threads(work.out, {thread: seen[thread] for thread in seen if thread not in self._described})
            self._described.update(seen)
            self._first_ns, self._latest = min(self._first_ns, first_ns), max(self._latest, latest)

    @cached_property
    def _reopened(self) -> tuple[Header, Decoder, Rereader]:
        saved = msgspec.msgpack.decode(self.saved, type=_Saved)
        header = Header(saved.order, events=saved.events)
        if saved.descriptions_at is not None:
            header.add_descriptions(self.input.file, saved.descriptions_at)
        return header, Decoder(header), Rereader(self.input.file, saved.payloads)

    def args(self, locators: Sequence[int]) -> list[Args]:
        header, decoder, unpacked = self._reopened
        found: dict[int, Args] = {}
        first = 0
        while first < len(locators):
            start = locators[first]
            batch = locators[first : bisect_left(locators, start + _ARGS_BATCH_BYTES)]
            source = self.input.file if start < UNPACKED else unpacked
            data = memoryview(source.read(start, batch[-1] + MAX_RECORD_BYTES))
            starts = np.array(batch) - start
            for _, columns in decoder.samples(
                data, starts[numbers_at(data, starts, header.order + "u4") == Type.SAMPLE]
            ):
                found.update(zip((columns["start"] + start).tolist(), _args(header, data, columns), strict=True))
            first += len(batch)
        return [found.get(locator, {}) for locator in locators]

    def offset(self, locator: int) -> int | None:
        return file_offset(locator)


def _args(header: Header, data: memoryview, columns: Columns) -> list[Args]:
    if "raw" in columns and header.descriptions:
        from ..tracepoints.args import record_args

        places = zip(columns["raw"].tolist(), columns["raw_bytes"].tolist(), strict=True)
        return [record_args(header.descriptions, bytes(data[start : start + size])) for start, size in places]
    shown: Args = {name: columns[name].tolist() for name in ("period", "cpu") if name in columns}
    if "addr" in columns:
        shown["addr"] = list(map(hex, columns["addr"].view(np.uint64).tolist()))
    return [dict(zip(shown, row, strict=True)) for _, *row in zip(columns["start"], *shown.values(), strict=True)]


def _scan(
    header: Header, decoder: Decoder, source: Source, stop: int, batch_bytes: int, piece: Piece, out: Sink
) -> Scanned[tuple[list[_Batch], Sideband]]:
    batches, sideband, damage = [], Sideband(header.order), None
    position = first = piece.start if piece.proved else guess_start(source, piece.start, header.order)
    while position is not None and position < min(piece.stop, source.size) and not damage:
        length = min(batch_bytes, piece.stop - position)
        with source.window(position, position + length + MAX_RECORD_BYTES) as data:
            starts, types, walked, damage = walk(data, length, header.order)
            others = np.flatnonzero(np.isin(types, Sideband.TYPES))
            firsts = starts[others]
            ends = firsts + numbers_at(data, firsts + 6, header.order + "u2")
            times = decoder.endings(data, ends, "time")[0] if decoder.has_times and len(ends) else firsts + position
            for type, start, end, time in np.stack([types[others], firsts, ends, times], 1).tolist():
                sideband.add(out, type, bytes(data[start:end]), time, file_offset(position + start))
            samples, switches, first_ns = starts[types == Type.SAMPLE], starts[:0], MAX_TIME_NS
            if decoder.has_scheduling:
                switches = starts[np.isin(types, SWITCH_TYPES)]
                first_ns = _survey(header.order, decoder, data, samples, switches, sideband.tids)
        if len(samples) or len(switches):
            end = position + min(walked, int(max([*samples[-1:], *switches[-1:]])) + MAX_RECORD_BYTES)
            stash = out.stash({"samples": samples.astype(np.uint32), "switches": switches.astype(np.uint32)})
            batches.append(_Batch(position, end, stash, first_ns))
        position += walked
    if position is not None and (damage or position > source.size or position == source.size < stop):
        out.problem(damage or TRUNCATED, file_offset(min(position, source.size)))
        position = None
    return Scanned(first, position, (batches, sideband))


def _survey(
    order: str, decoder: Decoder, data: memoryview, samples: Array, switches: Array, tids: dict[int, int]
) -> int:
    """Returns the time of the earliest. A tracepoint has the kernel's own tid beside perf's, which go into `tids`."""
    [times] = decoder.endings(data, switches + numbers_at(data, switches + 6, order + "u2"), "time")
    first_ns = times.min(initial=MAX_TIME_NS)
    for _, columns in decoder.samples(data, samples):
        first_ns = columns["time"].min(initial=first_ns)
        if "raw" in columns:
            rows = np.flatnonzero(columns["tid"] > 0)
            rows = rows.take(distinct(columns["tid"].take(rows))[0])
            tids.update(zip(columns["own_tid"][rows].tolist(), columns["tid"][rows].tolist(), strict=True))
    return int(first_ns)


def _emit_batch(out: Sink, context: _Context, plan: "Plan | None", source: Source, batch: _Batch) -> _Given:
    decoder, threads = context.decoder, context.threads
    starts, switches = (values.astype(np.int64) for values in batch.starts.load().values())
    skipped, seen, first_ns, latest = np.ones(len(starts), bool), dict[Thread, Names](), MAX_TIME_NS, -MAX_TIME_NS
    with source.window(batch.start, batch.stop) as data:
        recorder = plan.recorder(out, data, batch.start) if plan else None
        for event, columns in decoder.samples(data, starts):
            if not (count := len(columns["start"])):
                continue
            skipped[np.searchsorted(starts, columns["start"])] = False
            locators = columns["start"] + batch.start
            columns = dict.fromkeys(("pid", "tid", "time", "ip"), np.zeros(count, np.int64)) | columns
            clock = columns["time"] if decoder.has_times else locators
            first_ns, latest = min(first_ns, int(columns["time"].min())), max(latest, int(clock.max()))
            if recorder and "raw" in columns:
                recorder.tracepoints(columns)
                if not event.sample_type & CALLCHAIN:
                    continue
            stacks = _stacks(out, context, data, columns, clock)
            weight = np.maximum(columns["period"] if "period" in columns else float(event.period), 1)
            if "period" in columns or event.period:
                out.weight_unit(event.name, period_unit(event.name))
            if recorder:
                recorder.samples(event, columns, stacks, weight)
            else:
                tracks, names = threads.tracks(out, columns["pid"], columns["tid"], clock)
                seen |= names
                name, category = out.strings([event.name, "perf"]).tolist()
                fields = EventFields(track=tracks, name=name, category=category, locator=locators)
                out.samples(columns["time"], stacks, weight, 1, sample_cpu(event.name), **fields)
            if event.sample_type & CALLCHAIN and (event.sample_type & STACK_USER or event.lacks_user_chain):
                out.problem(NOT_UNWOUND, file_offset(locators[0]), count)
            if event.format_id is not None and "raw" not in columns:
                out.problem(THINNED if is_thinned(event) else UNDESCRIBED, file_offset(locators[0]), count)
        if recorder and len(switches):
            times = recorder.switches(decoder, switches)
            first_ns, latest = min(first_ns, int(times.min())), max(latest, int(times.max()))
        recording = recorder.finish() if recorder else None
    if skipped.any():
        out.problem(SHORT_RECORD, file_offset(batch.start + starts[skipped][0]), skipped.sum())
    return _Given(seen, first_ns, latest, recording)


def _stacks(out: Sink, context: _Context, data: memoryview, columns: Columns, clock: Array) -> Array:
    words, starts = _aligned_words(data, columns["chain"], context.header.order)
    chains = Chains(
        words, starts, columns["chain_length"], columns["pid"], clock, columns["mode"], columns["ip"].view("u8")
    )
    if "link" in columns:
        chains = with_link_registers(chains, columns["link"].view(np.uint64), context.stacks.maps)
    return context.stacks.ids(out, chains)


def _aligned_words(data: memoryview, positions: Array, order: str) -> tuple[Array, Array]:
    """The data as uint64, and these byte positions in it. A record of odd size shifts all that follow it."""
    shifts = np.flatnonzero(np.bincount(positions & 7)).tolist()
    parts = [np.frombuffer(data, order + "u8", (len(data) - shift) // 8, shift) for shift in shifts]
    before = np.zeros(8, np.int64)
    before[shifts] = np.cumsum([0, *map(len, parts[:-1])])
    return np.concatenate(parts, dtype=np.uint64), before[positions & 7] + (positions >> 3)
