"""Chrome Trace Event JSON, cut into chunks at guessed event boundaries.

An event's locator is its chunk's offset plus its place in the chunk; the table of chunks is saved with the index.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import msgspec

from ...core.errors import TraceError
from ..contract import Args, Cursor, Piece, Reader, Scanned, Sink, Work
from ..json.layout import Members
from ..json.values import Document, decode_args, natural
from ..source import Input
from .chunks import Chunk, Chunks, EventScanner, chunk_text
from .clocks import describe_clock
from .decoding import split_args, split_events
from .framing import Form, find_opening
from .pauses import Pauses
from .phases import HANDLERS, Batch
from .salvage import BAD_EVENT, salvage
from .samples import NO_ARGS, Sampled, Samples

if TYPE_CHECKING:
    from .system_trace import SystemText

_LINE_BREAK = re.compile(rb"[\r\n]\s*")
_MAX_KEPT_BYTES = 4 << 20
_MAX_COUNTER_ARGS = 2048
"""In bytes. Each key of a counter is a point, and each point repeats the args, so their total grows as the square."""


class ChromeReader(Reader):
    format = "chrome"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._source = self.input.file
        self._chunk_events = lru_cache(maxsize=8)(self._split_chunk)
        self._chunks: list[Chunk] = []
        self._last_members: Members = {}
        self._samples, self._pauses = Samples(), Pauses()

    @classmethod
    def detect(cls, input: Input) -> bool:
        return find_opening(input.file) is not None

    def reads_any_part(self) -> bool:
        return True

    def grow(self, input: Input) -> None:
        super().grow(input)
        self._source = self.input.file

    def advance(self, work: Work) -> None:
        if not self._chunks:  # until an event has been read, the legend may have been cut short
            if not (opening := find_opening(self._source)):
                name = self.input.name
                raise TraceError(f"{name} is not Chrome JSON: it has no traceEvents and no events with a phase")
            self._scanner, self._cursor = EventScanner(self._source, opening), Cursor(opening.events_at)
            self._scanner.legend.describe(work.out)
        for read, sampled, pauses in work.scan(self._source, partial(self._scan, work.chunk_bytes), self._cursor):
            self._chunks += read.chunks
            self._last_members = read.members
            self._samples.add(sampled)
            self._pauses.waiting += pauses.waiting

    def settle(self, work: Work) -> None:
        self._samples.settle(work)
        self._pauses.settle(work.out)

    def finish(self, work: Work) -> bytes:
        source, opening = self._source, self._scanner.opening
        work.out.problem(BAD_EVENT, 0, opening.after_junk)
        members = opening.members | self._last_members
        cuts = []
        if system := members.get("systemTraceEvents"):
            from .system_trace import read_system_trace

            cuts = read_system_trace(source, system, work)
        describe_clock(source, members, self._scanner.legend, work.out)
        if job := members.get("distributedInfo"):  # PyTorch; ranks on different machines can have the same pid
            document = Document(source, job.start)
            if (rank := natural(document.value(document.members(job).get("rank")))) >= 0:
                work.out.note("rank", str(rank))
        self._samples.finish(source, members, work)
        if not work.excerpts:  # those that wait may have their partners in a gap
            self._pauses.finish(work.out)
        return msgspec.msgpack.encode((opening.form, self._chunks, cuts))

    def _scan(self, chunk_bytes: int, piece: Piece, out: Sink) -> Scanned[tuple[Chunks, Sampled, Pauses]]:
        def emit(batch: Batch) -> None:
            own = {"P": sampled.take} | dict.fromkeys("iIR", sampled.take_instants) | dict.fromkeys("BE", pauses.take)
            batch.emit(HANDLERS | own)
            sampled.pids |= {thread.tid: thread.pid for thread in batch.threads}

        sampled, pauses = Sampled(), Pauses()
        first, end, read = self._scanner.scan(self._source, piece, chunk_bytes, out, emit)
        return Scanned(first, end, (read, sampled, pauses))

    def args(self, locators: Sequence[int]) -> list[Args]:
        return decode_args(self.encoded_args(locators))

    def encoded_args(self, locators: Sequence[int]) -> list[bytes]:
        if not (text := self._system_text):
            return self._args_of_events(locators)
        from ..ftrace.args import read_args

        low, high = (bisect_left(locators, edge) for edge in (text.cuts[0][0], text.size))
        of_lines = map(msgspec.json.encode, read_args(text, locators[low:high]) if low < high else [])
        return [*self._args_of_events(locators[:low]), *of_lines, *self._args_of_events(locators[high:])]

    def _args_of_events(self, locators: Sequence[int]) -> list[bytes]:
        found: list[bytes] = []
        own_events = bisect_left(locators, NO_ARGS)
        while len(found) < own_events:
            start, stop, _ = chunk = self._chunk_of(locators[len(found)])
            inside = locators[len(found) : bisect_left(locators, stop, len(found) + 1, own_events)]
            if events := (self._chunk_events if stop - start <= _MAX_KEPT_BYTES else self._split_chunk)(chunk):
                chosen = [events[locator - start] for locator in inside]
                found += _on_one_line(
                    [b"{}" if each.ph == "C" and len(each.args) > _MAX_COUNTER_ARGS else each.args for each in chosen]
                )
            else:
                found += [b"{}"] * len(inside)
        return found + [b"{}"] * (len(locators) - own_events)

    def offset(self, locator: int) -> int | None:
        if (system := self._system_text) and system.cuts[0][0] <= locator < system.size:
            return system.cuts[0][1]
        start, stop, salvaged = self._chunk_of(locator)
        if salvaged:
            offsets = salvage(self._source, self._table[0], start, stop).offsets
            return offsets[locator - start] if locator - start < len(offsets) else start
        text, position = self._source.read(start, stop), 0
        for event in split_events(text)[: locator - start]:
            position = text.index(b"{", position) + len(event)
        return start + text.index(b"{", position)

    @cached_property
    def _table(self) -> tuple[Form, list[Chunk], list[int], list[tuple[int, int]]]:
        form, chunks, cuts = msgspec.msgpack.decode(self.saved, type=tuple[Form, list[Chunk], list[tuple[int, int]]])
        return form, chunks, [start for start, _, _ in chunks], cuts

    @cached_property
    def _system_text(self) -> "SystemText | None":
        if not (cuts := self._table[3]):
            return None
        from .system_trace import SystemText

        return SystemText.of(self._source, cuts)

    def _chunk_of(self, locator: int) -> Chunk:
        _, chunks, starts, _ = self._table
        return chunks[bisect_right(starts, locator) - 1]

    def _split_chunk(self, chunk: Chunk) -> list[Any]:
        """Nothing, if none of its events has args."""
        text = chunk_text(self._source, self._table[0], chunk)
        return split_args(text) if b'args"' in text else []


def _on_one_line(values: list[Any]) -> list[bytes]:
    """Any that is no object becomes an empty one. Valid JSON has no zero bytes, and no line breaks in strings."""
    text = b"\0".join(values)
    if b"\n" in text or b"\r" in text:
        text = _LINE_BREAK.sub(b"", text)
    return [value if value[0] == 123 else b"{}" for value in text.split(b"\0")]  # 123 is an opening brace
