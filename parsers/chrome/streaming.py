"""Going through a trace from front to back in one process, whether it can be mapped or arrives as a stream."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ...core.errors import TraceError
from ...core.model import Array
from ..contract import Sink
from ..json.layout import MAX_VALUE_BYTES, Members
from ..source import HEAD_BYTES, Source
from .chunks import BATCH_EVENTS, MAX_NAMES, ReadChunk, chunk_text, read_chunk
from .clocks import CLOCK_KEYS
from .decoding import Decoder, split_events
from .framing import find_opening
from .legend import read_legend
from .phases import UNSUPPORTED, Batch
from .system_trace import is_empty

_LOOKAHEAD_BYTES = 8 << 20
_SAMPLE_TABLES = ("stackFrames", "samples", *CLOCK_KEYS)


@dataclass(frozen=True)
class Held(Source):
    """The part of a stream that is in memory. Its `path` means nothing."""

    data: bytes = b""

    def read(self, start: int, stop: int) -> bytes:
        return self.data[start:stop]

    @contextmanager
    def window(self, start: int, stop: int) -> Iterator[memoryview]:
        yield memoryview(self.data)[start:stop]


class _Part(NamedTuple):
    source: Source
    offset: int
    """Of the source's first byte in the whole trace."""
    read: ReadChunk


class EventStream:
    """`source` is the whole trace, or is empty and followed by `more`."""

    def __init__(self, source: Source, more: Iterator[bytes] | None = None, chunk_bytes: int = 1 << 18) -> None:
        self._source, self._more, self._chunk_bytes = source, more, chunk_bytes
        self._offset = 0
        self._parts: list[_Part] = []
        self._tables: list[tuple[Source, Members]] = []
        self.position = 0
        self.problems: Counter[str] = Counter()
        self._extend(0, 16 * chunk_bytes + HEAD_BYTES)
        while not (opening := find_opening(self._source)):
            if not (self._source.head.lstrip().startswith(b"{") and self._extend(0, self._source.size)):
                raise TraceError(f"{source.name} is not Chrome JSON, which alone can be cut without an index")
        self._opening = opening
        self._tables.append((self._source, opening.members))
        self._legend = read_legend(self._source, opening.events_at)

    def batches(self, out: Sink) -> Iterator[Batch]:
        form, start = self._opening.form, self._opening.events_at
        decoder = Decoder(self._source.read(start, start + 1024))
        while True:
            if self._source.size - start < 2 * self._chunk_bytes and self._extend(start, 0):
                start = 0
            read = read_chunk(self._source, form, decoder, start, start + self._chunk_bytes)
            # The end of what is in memory looks like the end of the trace, or in a long event like damage.
            ahead = self._source.size - start
            if (read.rest.end is None or (read.rest.problems and ahead < _LOOKAHEAD_BYTES)) and self._extend(
                start, ahead
            ):
                start = 0
                continue
            self._parts.append(_Part(self._source, self._offset, read))
            for problem, _, count in read.rest.problems:
                self.problems[problem.kind] += count
            self.position = self._offset + min(read.chunk[1], self._source.size)
            chunks = [(part.offset + part.read.chunk[0], part.read.decoded) for part in self._parts]
            is_full = sum(part.read.weight for part in self._parts) >= min(BATCH_EVENTS, self._chunk_bytes // 8)
            if is_full or len(chunks) >= 32 or read.rest.end is None:
                yield Batch(chunks, decoder, out, self._legend)
                self._parts = []
                if len(decoder.values["name"]) > MAX_NAMES:
                    decoder.forget_names()
            if read.rest.end is None:
                self._tables.append((self._source, read.rest.members))
                for source, members in self._tables:
                    if (system := members.get("systemTraceEvents")) and not is_empty(source, system):
                        self.problems[UNSUPPORTED.kind] += 1
                return
            start = read.rest.end

    def texts(self, locators: Array) -> Iterator[msgspec.Raw]:
        """The JSON of some events of the latest batch. Their locators ascend."""
        for source, offset, read in self._parts:
            first = offset + read.chunk[0]
            low, high = locators.searchsorted([first, first + read.decoded.size])
            if low < high:
                events = split_events(chunk_text(source, self._opening.form, read.chunk))
                yield from map(events.__getitem__, (locators[low:high] - first).tolist())

    def sample_tables(self) -> Iterator[bytes]:
        """After the last batch: the top-level members that describe samples, each with a comma before it."""
        for source, members in self._tables:
            for key in filter(members.__contains__, _SAMPLE_TABLES):
                start, stop, _ = members[key]
                yield b',"%b":' % key.encode()
                yield from (source.read(at, min(at + HEAD_BYTES, stop)) for at in range(start, stop, HEAD_BYTES))

    def _extend(self, start: int, wanted: int) -> bool:
        """Forget what lies before `start`, and take in more. False, with nothing changed, if the stream had ended."""
        if not self._more:
            return False
        source = self._source
        if source.size - start > MAX_VALUE_BYTES:
            raise TraceError(
                f"{source.name} goes on for over {MAX_VALUE_BYTES >> 20} MB with no event; unpack it first"
            )
        parts, wanted = [source.read(start, source.size)], max(wanted, 16 * self._chunk_bytes)
        while wanted > 0 and (data := next(self._more, None)) is not None:
            parts.append(data)
            wanted -= len(data)
        if wanted > 0:
            self._more = None
        data = b"".join(parts)
        self._source, self._offset = Held(source.name, source.path, len(data), data), self._offset + start
        return True
