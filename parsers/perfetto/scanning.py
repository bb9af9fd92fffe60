"""From a piece of the file to batches of packets, past any damage and into compressed packets."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...core.model import TRUNCATED, Array, Problem
from ...core.numbering import integers
from ..contract import Sink
from ..protobuf.lockstep import MAX_RUN_FIELD_BYTES, Messages, Strings, Wire
from ..protobuf.message import BYTES, Malformed, read_field
from ..source import Source
from .framing import MAX_PACKET_BYTES, PACKET_TAG, Framing
from .schema import COMPRESSIONS
from .stream import MAX_EXPANSION, MAX_INFLATED_BYTES, Insert, Stream, inflate

BAD_PACKET = Problem(
    "bad_packet", f"A packet that is damaged, or larger than {MAX_PACKET_BYTES >> 20} MB, was skipped."
)
BAD_COMPRESSION = Problem(
    "bad_packet",
    f"Compressed packets are damaged, or unpack to over {MAX_INFLATED_BYTES >> 20} MB or {MAX_EXPANSION} times their "
    "size; those before that point were kept.",
)


class Batch(NamedTuple):
    """A stretch of the `Stream`, and where packets start in it."""

    locator: int
    wire: Wire
    starts: Array
    size: int

    def packets(self) -> Messages:
        """Each one's `parent` is its start."""
        lengths, bodies = self.wire.varints(self.starts + 1)
        return Strings(self.wire, self.starts, bodies, bodies + lengths).messages()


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
            limit = first + math.ceil(rest / math.ceil(rest / batch_bytes))  # equal shares leave no small last one
            wire = Wire(self._framing.read(first, limit + min(batch_bytes, MAX_RUN_FIELD_BYTES)))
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
            if size:
                yield Batch(first, wire, np.concatenate([*parts, integers(steps)]), size)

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

    def batches(self, stop: int) -> Iterator[tuple[Batch, Messages]]:
        for batch in self._walk.batches(stop, self._batch_bytes):
            packets = batch.packets()
            found = np.flatnonzero(np.logical_or(*(packets.tags == number << 3 | BYTES for number in COMPRESSIONS)))
            if not len(found):
                yield batch._replace(locator=batch.locator + self.stream.inserted), packets
                continue
            found = found[np.argsort(packets.ends[found])]
            _, row, start, end = packets.strings_at(found)
            places = np.stack([packets.stop[row], start, end]) + batch.locator
            yield from self._joined(self._spliced(batch, zip(*places.tolist(), packets.tags[found] >> 3, strict=True)))
        if self._walk.cut is not None and (cut := self._framing.cut_compression(self._walk.cut)):
            size = self._framing.size
            yield from self._joined(self._inflated(size, cut[1], min(size, cut[1] + MAX_PACKET_BYTES), cut[0], True))

    def _spliced(self, batch: Batch, compressed: Iterable[tuple[int, int, int, int]]) -> Iterator[Batch]:
        def part(start: int, stop: int) -> Batch:
            starts = batch.starts[slice(*batch.starts.searchsorted([start, stop]))] - start
            locator = batch.locator + start + self.stream.inserted
            return Batch(locator, Wire(batch.wire.data[start:stop]), starts, stop - start)

        done = 0
        for after, start, stop, compression in compressed:
            yield part(done, done := after - batch.locator)
            yield from self._inflated(after, start, stop, int(compression))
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

    def _joined(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Messages]]:
        """Small neighbours become one."""

        def join() -> tuple[Batch, Messages]:
            wire = Wire(*(memoryview(each.wire.data)[: each.size] for each in waiting))
            first = waiting[0].locator
            batch = Batch(
                first, wire, np.concatenate([each.starts + (each.locator - first) for each in waiting]), wire.size
            )
            waiting.clear()
            return batch, batch.packets()

        waiting: list[Batch] = []
        for batch in batches:
            if waiting and (
                batch.locator != waiting[-1].locator + waiting[-1].size
                or batch.locator + batch.size - waiting[0].locator > self._batch_bytes
            ):
                yield join()
            if batch.size:
                waiting.append(batch)
        if waiting:
            yield join()
