"""From a piece of the file to batches of packets, past any damage and into compressed packets."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise, starmap
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.model import TRUNCATED, Array, Problem
from ...core.numbering import integers
from ..contract import Sink
from ..protobuf.lockstep import MAX_RUN_FIELD_BYTES, Strings, Wire
from ..protobuf.message import Malformed, read_field
from ..source import Source
from .framing import MAX_PACKET_BYTES, PACKET_TAG, Framing
from .packets import Packets
from .schema import COMPRESSIONS
from .stream import MAX_EXPANSION, MAX_INFLATED_BYTES, Insert, Stream, inflate

T = TypeVar("T")

BAD_PACKET = Problem(
    "bad_packet", f"A packet that is damaged, or larger than {MAX_PACKET_BYTES >> 20} MB, was skipped."
)
BAD_COMPRESSION = Problem(
    "bad_packet",
    f"Compressed packets are damaged, or unpack to over {MAX_INFLATED_BYTES >> 20} MB or {MAX_EXPANSION} times their "
    "size; those before that point were kept.",
)

_MAX_PACKETS = 180_000
"""In a batch, whose memory follows them more than its bytes."""
_REPEATS = 4
"""A batch is that large only if its packets repeat about this often."""


class Batch(NamedTuple):
    """A stretch of the `Stream`, and where packets start in it."""

    locator: int
    wire: Wire
    starts: Array
    size: int

    def bodies(self) -> Strings:
        """Each one's `row` is where its packet starts."""
        lengths, bodies = self.wire.varints(self.starts + 1)
        return Strings(self.wire, self.starts, bodies, bodies + lengths)

    def part(self, start: int, stop: int) -> "Batch":
        starts = self.starts[slice(*self.starts.searchsorted([start, stop]))] - start
        return Batch(self.locator + start, Wire(memoryview(self.wire.data)[start:stop]), starts, stop - start)

    def split(self, parts: int) -> Iterable["Batch"]:
        """Into parts with equally many packets."""
        if parts == 1:
            return [self]
        step = math.ceil(len(self.starts) / parts)
        return starmap(self.part, pairwise([0, *self.starts[step::step].tolist(), self.size]))


class _Walk:
    """Goes through the file, or through what one packet unpacks to."""

    def __init__(self, framing: Framing, start: int, report: Callable[[Problem, int], None]) -> None:
        self._framing, self._report = framing, report
        self.position: int | None = start
        self.cut: int | None = None
        """The start of a last packet that is cut short."""

    def batches(self, stop: int, batch_bytes: int) -> Iterator[Batch]:
        """Of the packets that start before `stop`. Locators are the walk's own positions."""
        while (first := self.position) is not None and first < min(stop, self._framing.size):
            rest = min(stop, self._framing.size) - first
            share = math.ceil(rest / math.ceil(rest / batch_bytes))  # equal ones leave no small last one
            yield from self._read(first, first + share)

    def _read(self, first: int, limit: int) -> Iterable[Batch]:
        wire = Wire(self._framing.read(first, limit + min(limit - first, MAX_RUN_FIELD_BYTES)))
        steps: list[int] = []
        parts, size = [], 0
        while (at := self.position) is not None and at < limit:
            starts, end = wire.run(PACKET_TAG >> 3, at - first, limit - first)
            if len(starts):
                parts += [integers(steps), starts]
                steps, size, self.position = [], end, first + end
            elif self._step(at):
                steps.append(at - first)
                size = (self.position or 0) - first
        if size > wire.size:
            wire = Wire(self._framing.read(first, first + size))
        starts = np.concatenate([*parts, integers(steps)])
        return Batch(first, wire, starts, size).split(math.ceil(len(starts) / _MAX_PACKETS)) if size else ()

    def _step(self, at: int) -> bool:
        """Move past what is here, and say whether it was a packet. One that `Wire.run` would take is taken."""
        framing = self._framing
        with suppress(Malformed):
            tag, length, end = read_field(framing, at)
            if end <= framing.size and tag == PACKET_TAG:
                leads_on = length < MAX_RUN_FIELD_BYTES and (end == framing.size or framing[end] == PACKET_TAG)
                if leads_on or not length or (length <= MAX_PACKET_BYTES and framing.tags(end - length, end)):
                    self.position = end
                    return True
            elif end == framing.size or (end < framing.size and framing.packets_follow(end)):
                self.position = end
                return False
        self.position = None if framing.cut_compression(at) else framing.find(at + 1, framing.size)
        if self.position is None and framing.is_cut(at):
            self.cut = at
        self._report(BAD_PACKET if self.cut is None else TRUNCATED, at)
        return False


class Scan:
    """Its `stream` has only the inserts of this piece, so locators lack the size of all before."""

    def __init__(self, source: Source, start: int, batch_bytes: int, out: Sink) -> None:
        self.stream = Stream(source)
        self._framing, self._batch_bytes, self._out = Framing(source.read, source.size), batch_bytes, out
        self._walk = _Walk(self._framing, start, out.problem)

    @property
    def position(self) -> int | None:
        return self._walk.position

    def run(self, stop: int, decode: Callable[[Batch, Packets], T]) -> list[T]:
        """What `decode` makes of each batch. The columns of only one are held at a time."""

        def decode_joined(batches: Iterable[Batch]) -> list[T]:
            return list(starmap(decode, self._with_packets(_joined(batches, self._batch_bytes))))

        def read(batch: Batch, packets: Packets) -> list[T]:
            found = []
            for number in COMPRESSIONS:
                _, row, start, end = packets.strings(number)
                places = np.stack([packets.stop[row], start, end]) + batch.locator
                found += [(after, start, end, number) for after, start, end in places.T.tolist()]
            if not found:
                return [decode(batch._replace(locator=batch.locator + self.stream.inserted), packets)]
            return decode_joined(self._spliced(batch, sorted(found)))

        batches = self._with_packets(self._walk.batches(stop, self._batch_bytes))
        results = list(chain.from_iterable(starmap(read, batches)))
        if self._walk.cut is not None and (cut := self._framing.cut_compression(self._walk.cut)):
            (compression, start), size = cut, self._framing.size
            results += decode_joined(
                self._inflated(size, start, min(size, start + MAX_PACKET_BYTES), compression, True)
            )
        return results

    def _with_packets(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Packets]]:
        for batch in batches:
            packets = Packets(batch.bodies())
            count, size = packets.distinct_size()
            parts = min(round(_REPEATS * max(count / _MAX_PACKETS, size / self._batch_bytes)), count)
            if parts > 1:
                yield from self._with_packets(batch.split(parts))
            else:
                yield batch, packets

    def _spliced(self, batch: Batch, compressed: Iterable[tuple[int, int, int, int]]) -> Iterator[Batch]:
        def part(start: int, stop: int) -> Batch:
            return batch._replace(locator=batch.locator + self.stream.inserted).part(start, stop)

        done = 0
        for after, start, stop, compression in compressed:
            yield part(done, done := after - batch.locator)
            yield from self._inflated(after, start, stop, compression)
        yield part(done, batch.size)

    def _inflated(self, after: int, start: int, stop: int, compression: int, is_cut: bool = False) -> Iterator[Batch]:
        def report(problem: Problem, _at: int) -> None:
            if is_whole or problem != TRUNCATED:
                self._out.problem(BAD_PACKET, start)

        data, is_whole = inflate(self._framing.read(start, stop), compression)
        self._out.problem(BAD_COMPRESSION, start, not (is_whole or is_cut))
        locator = after + self.stream.inserted
        self.stream.add(Insert(after, start, stop, compression, len(data)))
        walk = _Walk(Framing(lambda start, stop: data[start:stop], len(data)), 0, report)
        for batch in walk.batches(len(data), self._batch_bytes):
            yield batch._replace(locator=locator + batch.locator)


def _joined(batches: Iterable[Batch], batch_bytes: int) -> Iterator[Batch]:
    """Small neighbours become one."""

    def join() -> Batch:
        wire, first = Wire(*(memoryview(each.wire.data)[: each.size] for each in waiting)), waiting[0].locator
        starts = np.concatenate([each.starts + (each.locator - first) for each in waiting])
        waiting.clear()
        return Batch(first, wire, starts, wire.size)

    waiting: list[Batch] = []
    packets = 0
    for batch in batches:
        packets += len(batch.starts)
        if waiting and (
            batch.locator != waiting[-1].locator + waiting[-1].size
            or batch.locator + batch.size - waiting[0].locator > batch_bytes
            or packets > _MAX_PACKETS
        ):
            packets = len(batch.starts)
            yield join()
        if batch.size:
            waiting.append(batch)
    if waiting:
        yield join()
