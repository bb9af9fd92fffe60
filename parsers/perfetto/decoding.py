"""The first round: a batch of packets to tables, knowing nothing of the packets before it.

A *segment* is a stretch of one sequence's packets in which its state does not change. Times and counters may be deltas,
so they are kept as *terms*, each in a *series* of one segment; `sequences` later finds what each series starts from.

    segments                    the `Segment`s, packed
    times, time_series          a term for each packet, then one for each event or sample that has a time of its own
    events, bodies, ...         see `event_tables`
    entries, frames, ...        see `interned`
    descriptors, shapes         see `tracks`
    payloads                    where the rarer kinds of packet lie, which the second round reads again
    bundles                     likewise, with what later ones need: who `arrived` last, and the clock's `shift`
    profile                     the samples of Chromium's own profiler

A column `at` is a row of `times`.
"""

import numpy as np

from ...core.arrays import concatenate, groups, run_lengths, run_starts, take
from ...core.columns import complete
from ...core.model import Array, Problem
from ..contract import Sink, Values
from ..protobuf.lockstep import Messages, Strings
from ..protobuf.message import BYTES, Message
from .chunks import Chunk, distinct_rows
from .clocks import Snapshot
from .event_tables import put_events
from .interned import put_entries
from .packets import Packets
from .scanning import BAD_PACKET, Batch
from .schema import COMPRESSIONS, Bundle, Compact, Descriptor, Event, Packet
from .sequences import DEFAULT_CLOCK, DELTA_US, NO_CLOCK, PLAIN_US, Segment
from .stream import Stream
from .tracks import put_descriptors

OTHER_MACHINE = Problem("unsupported", "Packets from another machine than the one that recorded were skipped.")
OVERWRITTEN = Problem("lost_packets", "The trace buffer filled up, and packets were overwritten or discarded.")

_CLEARS, _NEEDS_STATE = 1, 2
_PAYLOADS = (Packet.PROCESS_TREE, Packet.SYSTEM_STATS, Packet.PROCESS_STATS, Packet.SAMPLE)
_READ = (
    *_PAYLOADS,
    Packet.BUNDLE,
    Packet.SNAPSHOT,
    Packet.EVENT,
    Packet.INTERNED,
    Packet.PROCESS,
    Packet.THREAD,
    Packet.PROFILE,
)
_FACTS = (5, 33, 34, 35, 36, 45, 46, 47, 48, 51, 67, 69, 70, 72, 78, 82, 83, 89, 90, 109, 113, *range(123, 129), 134)
"""Packets about the recording, which hold no events."""
_SKIPPED = {
    37: "heap profiles",
    38: "battery counters",
    39: "Android's log",
    40: "power rails",
    Packet.ZLIB: "compressed packets inside others",
    52: "GPU counters",
    53: "GPU render stages",
    56: "Java heap dumps",
    61: "symbols",
    73: "memory dumps",
    76: "Android's frame timeline",
    117: "another kernel's scheduling",
    Packet.ZSTD: "compressed packets inside others",
    135: "stack samples",
}
_MAX_FIELD = 255
_IS_SKIPPED = np.zeros((_MAX_FIELD + 1) << 3, bool)
_IS_SKIPPED[BYTES::8] = True
_IS_SKIPPED[np.array([*_READ, *_FACTS, Packet.DEFAULTS, Packet.TRACK]) << 3 | BYTES] = False
_BUFFER_STATS, _LOSSES = 1, (3, 18, 19)
_UTSNAME, _SYSTEM_NAME, _RELEASE, _MACHINE = 1, 1, 3, 4
_CALLSTACK_IIDS, _DELTAS_US = 1, 2


class Decoder:
    def __init__(self, batch: Batch, packets: Packets, stream: Stream, out: Sink) -> None:
        self._stream, self._out, self._locator = stream, out, batch.locator
        self._packets = packets
        is_whole, is_foreign = packets.models.is_whole, packets.models.number(Packet.MACHINE) != 0
        if not (is_read := is_whole & ~is_foreign).all():
            self._count(BAD_PACKET, packets.each(~is_whole))
            self._count(OTHER_MACHINE, packets.each(is_whole & is_foreign))
            self._packets = Packets(batch.bodies().take(packets.each(is_read)))
        self._chunk = Chunk(batch.locator, batch.size, packets.count, {})

    def decode(self) -> Chunk:
        packets, chunk, out = self._packets, self._chunk, self._out
        descriptors = packets.children(Packet.TRACK)
        put_descriptors(chunk, packets, descriptors, out)
        segment = self._segments(descriptors)
        models = packets.models
        clock = models.number(Packet.CLOCK, DEFAULT_CLOCK) & 0xFFFFFFFF
        clock[~models.has(Packet.TIMESTAMP)] = NO_CLOCK
        needs_state = models.number(Packet.FLAGS) & _NEEDS_STATE
        times = {"value": models.number(Packet.TIMESTAMP), "clock": clock, "needs_state": needs_state}
        times = {key: packets.each(values) for key, values in times.items()}
        self._times = [times | {"position": packets.parent, "segment": segment}]

        events = models.strings(Packet.EVENT)
        self._events(events, *packets.rows_of(events.row), segment)
        put_entries(chunk, packets.children(Packet.INTERNED), segment, out)
        self._profile(packets.children(Packet.PROFILE))
        self._put_times()
        self._payloads()
        self._bundles(packets.strings(Packet.BUNDLE))
        self._facts()
        return chunk

    def _count(self, problem: Problem, rows: Array) -> None:
        if len(starts := self._packets.parent[rows]):
            self._out.problem(problem, self._stream.offset(self._locator + int(starts.min())), len(starts))

    def _segments(self, descriptors: Messages) -> Array:
        """Returns each packet's."""
        packets, models = self._packets, self._packets.models
        sequence, drops = packets.each(models.number(Packet.SEQUENCE)), packets.each(models.number(Packet.DROPPED) != 0)
        clears = packets.each((models.number(Packet.FLAGS) & _CLEARS | models.number(Packet.CLEARED)) != 0)
        threads = descriptors.strings(Descriptor.THREAD)
        given: list[tuple[str, Strings]] = [
            ("defaults", packets.strings(Packet.DEFAULTS)),
            ("snapshot", packets.strings(Packet.SNAPSHOT)),
            ("thread", packets.strings(Packet.THREAD)),
            ("thread", threads._replace(row=descriptors.parent.take(threads.row))),
        ]
        changes = clears | drops
        for _, strings in given:
            changes[strings.row] = True
        # A run of neighbours goes on with the segment of its sequence's run before, unless it starts with a change.
        runs = run_starts(sequence, changes.cumsum(dtype=np.int32))
        order = np.argsort(sequence.take(runs), kind="stable")
        opens = changes.take(runs.take(order))
        opens[run_starts(sequence.take(runs.take(order)))] = True
        firsts = runs.take(order[opens])
        of_runs = np.empty_like(runs)
        of_runs[order] = opens.cumsum() - 1
        segment = of_runs.repeat(run_lengths(runs, packets.count))

        columns = (values.take(firsts).tolist() for values in (sequence, packets.parent, clears, drops))
        segments = list(map(Segment, *columns))
        for key, (wire, row, start, stop) in given:
            for number, data in zip(segment.take(row).tolist(), wire.slices(start, stop), strict=True):
                own = segments[number]
                setattr(own, key, Snapshot.parse(own.sequence, data) if key == "snapshot" else data)
        self._chunk.put_packed(self._out, "segments", segments)
        return segment

    def _add_times(self, packets: Array, value: Array, clock: Values) -> Array:
        """Returns their rows."""
        first = sum(len(each["value"]) for each in self._times)
        self._times.append(
            take(self._times[0], packets) | complete({"value": value, "clock": clock}, ("value", "clock"))
        )
        return np.arange(first, first + len(value))

    def _events(self, of_models: Strings, events: Array, packets: Array, segments: Array) -> None:
        """Each event is a place in `of_models`, and lies in one of `packets`."""
        if not len(events):
            return
        segment = segments.take(packets)
        firsts, body = distinct_rows(segment, of_models.hashes().take(events))
        bodies = of_models.take(events.take(firsts)).messages()
        if not bodies.is_whole.all():
            is_whole = bodies.is_whole.take(body)
            self._count(BAD_PACKET, packets[~is_whole])
            self._events(of_models, events[is_whole], packets[is_whole], segments)
            return
        at = packets.copy()
        for number, clock in (Event.TIME_US, PLAIN_US), (Event.TIME_DELTA_US, DELTA_US):  # from old writers
            if (has_time := bodies.has(number)).any():
                rows = has_time.take(body).nonzero()[0]
                at[rows] = self._add_times(packets.take(rows), bodies.number(number).take(body.take(rows)), clock)
        put_events(self._chunk, at, body, bodies, segment.take(firsts), self._out)

    def _profile(self, profiles: Messages) -> None:
        if profiles.count:
            stacks, deltas = profiles.numbers(_CALLSTACK_IIDS), profiles.numbers(_DELTAS_US)
            is_even = np.equal(*(np.bincount(each.row, minlength=profiles.count) for each in (stacks, deltas)))
            self._count(BAD_PACKET, profiles.parent[~is_even])
            kept = is_even[deltas.row]
            at = self._add_times(profiles.parent[deltas.row[kept]], deltas.value[kept], DELTA_US)
            self._chunk.put(self._out, "profile", {"at": at, "callstack": stacks.value[is_even[stacks.row]]})

    def _put_times(self) -> None:
        times = concatenate(self._times) if len(self._times) > 1 else self._times[0]
        keys = {key: times.pop(key) for key in ("segment", "clock", "needs_state")}
        runs = run_starts(*keys.values())
        firsts, places = distinct_rows(*take(keys, runs).values())
        series, lengths = take(keys, runs.take(firsts)), run_lengths(runs, len(times["value"]))
        for key, sums in ("total", np.add.reduceat(times["value"], runs)), ("count", lengths):
            series[key] = np.zeros(len(firsts), np.int64)
            np.add.at(series[key], places, sums)
        self._chunk.put(self._out, "time_series", series | {"position": times["position"].take(runs.take(firsts))})
        self._chunk.put(self._out, "times", times | {"series": places.repeat(lengths)})

    def _payloads(self) -> None:
        for number in _PAYLOADS:
            strings = self._packets.strings(number)
            self._chunk.put(
                self._out, f"payloads {number}", {"at": strings.row, "start": strings.start, "stop": strings.stop}
            )

    def _bundles(self, strings: Strings) -> None:
        _, at, start, stop = strings
        if not len(at):
            return
        bundles, arrived = strings.messages(mostly=(Bundle.EVENT,)), np.full(len(at), -1)
        compact = bundles.children(Bundle.COMPACT)
        switches = compact.numbers(Compact.SWITCH_FIELDS["next_pid"])
        arrived[compact.parent.take(switches.row)] = switches.value
        table = {
            "at": at,
            "start": start,
            "stop": stop,
            "first": self._packets.parent[at],
            "last": self._packets.stop[at],
        }
        table |= {"cpu": bundles.number(Bundle.CPU), "arrived": arrived, "has_shift": bundles.has(Bundle.BOOT_TIME)}
        shift = bundles.number(Bundle.BOOT_TIME) - bundles.number(Bundle.FTRACE_TIME)
        self._chunk.put(self._out, "bundles", table | {"shift": shift})

    def _facts(self) -> None:
        packets, models = self._packets, self._packets.models
        skipped = _IS_SKIPPED.take(models.tags, mode="clip").nonzero()[0]
        for number, some in groups(models.tags.take(skipped) >> 3):
            _, rows = packets.rows_of(np.sort(models.rows.take(skipped.take(some))))
            if number in COMPRESSIONS:  # `scanning` has unpacked those of the file itself
                rows = rows[list(map(self._stream.is_inserted, (packets.parent[rows] + self._locator).tolist()))]
            what = _SKIPPED.get(number, "a kind that is not read")
            problem = Problem("unsupported", f"Packets of {what} (field {number}) were skipped.")
            self._count(problem, rows)
        for data in packets.strings(Packet.SYSTEM_INFO).distinct()[0]:
            if words := list(filter(None, map(Message(data).child(_UTSNAME).text, (_SYSTEM_NAME, _RELEASE, _MACHINE)))):
                self._out.note("system", " ".join(words))
        if (stats := packets.children(Packet.TRACE_STATS)).count:
            buffers = stats.children(_BUFFER_STATS)
            has_lost = np.logical_or.reduce([buffers.number(number) > 0 for number in _LOSSES])
            self._count(OVERWRITTEN, stats.parent[buffers.parent[has_lost]])
