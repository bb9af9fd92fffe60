"""From a run of packets to batches of events, with their classes and times."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import groups
from ...core.model import MAX_TIME_NS, TRUNCATED, Array, Problem
from ...core.numbering import integers
from ..contract import Sink
from .clock import nanoseconds, unwind
from .columns import PADDING, Columns, wrapped
from .decoder import Decoder, Overrun, Undecodable, Values, only_id
from .layout import parts_of
from .packets import ABSENT, Blocks, Packet, Sections, packet_sections
from .schema import EventClass, Integer, Purpose, Section, StreamClass, Struct
from .streams import Run
from .walking import Walker

MAX_EVENT_BYTES = 16 << 20
NO_TIMES = Problem("no_times", "The events have no timestamps, so they are all at time 0.")
TIME_GOES_BACK = Problem("time_goes_back", "An event is earlier than the one before it in its stream; it was kept.")
TIME_OUT_OF_RANGE = Problem("bad_time", "An event more than 146 years from the clock's zero was skipped.")

_WINDOWS_IN_BATCH = 24
_BATCH_EVENTS = 1 << 17
_BATCH_STRETCHES = 1 << 12

walker_for = lru_cache(maxsize=16)(Walker)


class Stretch(NamedTuple):
    """The whole events in a part of a packet."""

    packet: Packet
    skipped: int
    """Bytes of the packet before `data`."""
    data: bytes
    starts: Array
    is_first: bool = False
    error: Undecodable | None = None
    """Why the rest of the packet, from bit `stop`, cannot be read."""
    stop: int = 0


class Batch:
    """Events of one stream, in its order. Each column has a row for each."""

    def __init__(self, stream_class: StreamClass, sections: Sections, stretches: list[Stretch]) -> None:
        self._class, self._sections = stream_class, sections
        self._packets = [stretch.packet for stretch in stretches]
        grain = self._class.grain
        pieces = [piece for each in stretches for piece in (each.data, bytes(-len(each.data) % grain))]
        self._data = b"".join([*pieces, PADDING])
        sizes = integers([len(each.data) + -len(each.data) % grain for each in stretches])
        self.counts = integers([len(stretch.starts) for stretch in stretches])
        starts = np.concatenate([stretch.starts for stretch in stretches])
        self._starts = starts + np.repeat((np.cumsum(sizes) - sizes) * 8, self.counts)
        self.locator = starts + np.repeat([each.packet.locator + each.skipped * 8 for each in stretches], self.counts)
        self.cpu = np.repeat([-1 if packet.cpu == ABSENT else packet.cpu for packet in self._packets], self.counts)
        self.id = np.full(len(starts), wrapped([only_id(self._class)])[0])
        self.stamp, self.stamp_bits, self._bodies = (np.zeros(len(starts), np.int64) for _ in range(3))
        self.has_own_stamps = False
        """Whether times come from the payloads."""
        if len(starts):
            self._read_headers()
            if not self.stamp_bits.any():
                self._read_payload_stamps()
        self.time = self.stamp
        """In ns, once the stream's clock has been through it."""

    def _read_headers(self) -> None:
        if not (header := walker_for(self._class).header):
            self._decode_headers()
            return
        left = np.ones(len(self.id), bool)
        keys = None
        for form in header.forms:
            rows: Array | slice = slice(None)
            if form.chosen_by is not None:
                assert header.key is not None
                if keys is None:
                    keys = Columns(self._data, form.parts, lambda: self._starts, list).integers_at(header.key)
                chosen = np.zeros_like(left)
                for low, high in form.chosen_by:
                    chosen |= (keys.view(np.uint64) >= low) & (keys.view(np.uint64) <= high)
                if not (chosen := chosen & left).any():
                    continue
                rows = rows if chosen.all() else np.flatnonzero(chosen)
                left &= ~chosen
            columns = Columns(self._data, form.parts, partial(self._starts.__getitem__, rows), list)
            if (at := form.last(Purpose.EVENT_CLASS)) is not None:
                self.id[rows] = keys[rows] if keys is not None and at == header.key else columns.integers_at(at, True)
            if (at := form.last(Purpose.TIME)) is not None:
                self.stamp[rows], self.stamp_bits[rows] = columns.integers_at(at, True), form.parts[at].bits
            ends = columns.end()
            assert ends is not None
            self._bodies[rows] = ends

    def _read_payload_stamps(self) -> None:
        """Zephyr's function instrumentation has no time in its header, but a field `timestamp` in each payload."""
        for event, rows in self.by_class(np.arange(len(self.id))):
            if isinstance(field := event.payload.members.get("timestamp"), Integer):
                self.stamp[rows] = self.columns(rows, Section.PAYLOAD, event).integers("timestamp")
                self.stamp_bits[rows], self.has_own_stamps = min(field.bits or 64, 64), True

    def _decode_headers(self) -> None:
        found: list[int] = []
        for row in range(len(self.id)):
            decoder = self._decoder(row)
            decoder.section(Section.EVENT_HEADER, self._class.header)
            id = decoder.get(Purpose.EVENT_CLASS, only_id(self._class))
            found += (id, *decoder.found.get(Purpose.TIME, (0, 0)), decoder.position)
        self.id, self.stamp, self.stamp_bits, self._bodies = wrapped(found).reshape(-1, 4).T.copy()

    @cached_property
    def _stops(self) -> Array:
        return np.cumsum(self.counts)

    def _decoder(self, row: int) -> Decoder:
        packet = self._packets[np.searchsorted(self._stops, row, "right")]
        return Decoder(self._data, int(self._starts[row]), len(self._data) * 8, self._sections(packet.offset))

    def packet_context(self) -> Values:
        """Of the first packet."""
        return self._sections(self._packets[0].offset)[Section.PACKET_CONTEXT]

    def decode(self, rows: Array, section: Section) -> list[Values]:
        found = []
        for decoder in map(self._decoder, rows.tolist()):
            with suppress(Undecodable):  # an array can be stepped over and yet be too long to decode
                decoder.event(self._class)
            found.append(decoder.sections.get(section, {}))
        return found

    def columns(self, rows: Array, section: Section, event: EventClass | None = None) -> Columns:
        """A context or the payload of some events, which for any but the common context are of the class `event`."""
        structs: list[Struct] = [self._class.context, *((event.context, event.payload) if event else ())]

        def starts() -> Array | None:
            if section is Section.COMMON_CONTEXT:
                return self._bodies.take(rows)
            return self.columns(rows, Section(section - 1), event).end()

        parts = parts_of(structs[section - Section.COMMON_CONTEXT], section)
        return Columns(self._data, parts, starts, lambda: self.decode(rows, section))

    def by_class(self, rows: Array) -> Iterator[tuple[EventClass, Array]]:
        """Each class among `rows`, which ascend, and where in `rows` its events are."""
        ids = (self.id if len(rows) == len(self.id) else self.id.take(rows)).view(np.uint64)
        for id, places in groups(ids.astype(np.min_scalar_type(ids.max()))):
            if event := self._class.events.get(id):
                yield event, places


class StreamDecoder:
    """Goes through one run of packets, carrying the stream's clock."""

    def __init__(self, run: Run, window_bytes: int, out: Sink) -> None:
        self.run, self._window_bytes, self._out = run, window_bytes, out
        self._blocks = Blocks(run.source)
        self._cycles, self._last_ns = 0, -MAX_TIME_NS
        self._sections = packet_sections(run.schema, self._blocks)

    def batches(self) -> Iterator[Batch]:
        stretches: list[Stretch] = []
        size = count = 0
        for packet in self.run.packets:
            for stretch in self._stretches(Packet(*packet.item())):
                stretches.append(stretch)
                size, count = size + len(stretch.data), count + len(stretch.starts)
                if (
                    size >= self._window_bytes * _WINDOWS_IN_BATCH
                    or count >= _BATCH_EVENTS
                    or len(stretches) >= _BATCH_STRETCHES
                ):
                    yield self._batch(stretches)
                    stretches, size, count = [], 0, 0
        if stretches:
            yield self._batch(stretches)

    def _stretches(self, packet: Packet) -> Iterator[Stretch]:
        stream: StreamClass = self.run.stream_class
        position, window = packet.first, self._window_bytes
        while True:
            skipped = position // 8 // stream.grain * stream.grain
            limit = min(packet.limit, (position // 8 + window) * 8)
            data = self._blocks.read(packet.offset + skipped, packet.offset + (limit + 7) // 8)
            sections = partial(self._sections, packet.offset)
            starts, stop, error = walker_for(stream).walk(data, position - skipped * 8, limit - skipped * 8, sections)
            stop += skipped * 8
            goes_on = limit < packet.limit and (isinstance(error, Overrun) or (not error and stop < packet.limit))
            if goes_on and not len(starts):
                if window < MAX_EVENT_BYTES:
                    window *= 4
                    continue
                goes_on, error = False, Undecodable(f"is over {MAX_EVENT_BYTES >> 20} MB long")
            yield Stretch(packet, skipped, data, starts, position == packet.first, None if goes_on else error, stop)
            if not goes_on:
                return
            position, window = stop, self._window_bytes

    def _batch(self, stretches: list[Stretch]) -> Batch:
        batch = Batch(self.run.stream_class, self._sections, stretches)
        # The timestamp that starts a packet moves the clock as an event's does.
        begins = [n for n, each in enumerate(stretches) if each.is_first and each.packet.begin_bits]
        stops = np.cumsum(batch.counts)
        before = (stops - batch.counts)[begins]
        stamps = np.insert(batch.stamp, before, wrapped([stretches[n].packet.begin for n in begins]))
        bits = np.insert(batch.stamp_bits, before, [stretches[n].packet.begin_bits for n in begins])
        if len(stamps):
            cycles = unwind(stamps, bits, self._cycles)
            self._cycles = int(cycles[-1])
            batch.time = nanoseconds(self.run.stream_class.clock, np.delete(cycles, before + np.arange(len(before))))
            if not bits.any():
                batch.time = np.zeros_like(batch.time)
                self._out.problem(NO_TIMES, None, len(batch.time))
        self._report(batch, stretches, stops)
        return batch

    def _report(self, batch: Batch, stretches: list[Stretch], stops: Array) -> None:
        out, times = self._out, np.concatenate([[self._last_ns], batch.time])
        self._last_ns = int(times[-1])

        def time_before(row: int) -> int | None:
            return int(times[row]) if abs(times[row]) < MAX_TIME_NS else None

        def offset_of(row: int) -> int:
            packet = stretches[np.searchsorted(stops, row, "right")].packet
            return packet.offset + (int(batch.locator[row]) - packet.locator) // 8

        if len(rows := np.flatnonzero(batch.time < times[:-1])):
            out.problem(TIME_GOES_BACK, offset_of(rows[0]), len(rows), time_before(rows[0]))
        if len(rows := np.flatnonzero(batch.time == MAX_TIME_NS)):
            out.problem(TIME_OUT_OF_RANGE, offset_of(rows[0]), len(rows))
        for stretch, stop in zip(stretches, stops.tolist(), strict=True):
            packet, error = stretch.packet, stretch.error
            if isinstance(error, Overrun) and packet.is_open:
                if not packet.is_sized:  # else `find_packets` has said so
                    out.problem(TRUNCATED, packet.offset + stretch.stop // 8, 1, time_before(stop))
            elif error:
                problem = Problem("bad_event", f"An event {error}; the stretch to its packet's end was skipped.")
                out.problem(problem, packet.offset + stretch.stop // 8, 1, time_before(stop))
