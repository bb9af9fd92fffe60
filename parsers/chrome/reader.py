"""Chrome Trace Event JSON, cut into chunks at guessed event boundaries.

An event's locator is its chunk's offset plus its place in the chunk; the table of chunks is saved with the index.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

import msgspec

from ...core.errors import TraceError
from ...core.model import Id
from ..contract import Args, Piece, Reader, Scanned, Sink, Work
from ..json.layout import Members
from ..json.values import decode_args
from ..source import Input
from .chunks import BATCH_EVENTS, MAX_NAMES, Chunk, chunk_text, read_chunk
from .decoding import Decoded, Decoder, split_args, split_events
from .framing import Form, find_opening, next_event
from .legend import Legend, read_legend
from .phases import HANDLERS, Batch, Tallies
from .salvage import BAD_EVENT, salvage
from .samples import Sampled, emit_samples
from .system_trace import Cuts, SystemText, is_empty, read_system_trace

_LINE_BREAK = re.compile(rb"[\r\n]\s*")
_MAX_COUNTER_ARGS = 2048
"""In bytes. Each key of a counter is a point, and each point repeats the args, so their total grows as the square."""


@dataclass
class _Findings:
    sampled: Sampled
    pids: dict[Id, Id] = field(default_factory=dict)
    """The process of each tid."""
    chunks: list[Chunk] = field(default_factory=list)
    problems: list[Tallies] = field(default_factory=list)
    members: Members = field(default_factory=dict)


class ChromeReader(Reader):
    format = "chrome"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._source = input.file
        self._chunk_events = lru_cache(maxsize=8)(self._split_chunk)

    @classmethod
    def detect(cls, input: Input) -> bool:
        return find_opening(input.file) is not None

    def read(self, work: Work) -> bytes:
        opening = find_opening(self._source)
        if not opening:
            raise TraceError(f"{self.input.name} is not Chrome JSON: it has no traceEvents and no events with a phase")
        if opening.after_junk:
            work.out.problem(BAD_EVENT, 0)
        decoder = Decoder(self._source.read(opening.events_at, opening.events_at + 1024))
        legend = read_legend(self._source, opening.events_at)
        legend.describe(work.out)
        scan = partial(self._scan, opening.form, decoder, legend, work.chunk_bytes)
        found = work.scan(self._source, scan, opening.events_at)
        members = opening.members | (found[-1].members if found else {})
        system = members.get("systemTraceEvents")
        cuts = read_system_trace(self._source, system, work) if system and not is_empty(self._source, system) else []
        self.saved = msgspec.msgpack.encode((opening.form, [chunk for piece in found for chunk in piece.chunks], cuts))

        tallies = [tally for piece in found for tally in piece.problems]
        for problem in dict.fromkeys(problem for tally in tallies for problem in tally):
            firsts, counts = zip(*(tally[problem] for tally in tallies if problem in tally), strict=True)
            work.out.problem(problem, self.offset(min(firsts)), sum(counts))
        pids = {tid: pid for piece in found for tid, pid in piece.pids.items()}
        emit_samples(self._source, members, pids, [piece.sampled for piece in found], work)
        return self.saved

    def _scan(
        self, form: Form, decoder: Decoder, legend: Legend, chunk_bytes: int, piece: Piece, out: Sink
    ) -> Scanned[_Findings]:
        source, findings = self._source, _Findings(Sampled(self._source.size))
        first = position = piece.start if piece.proved else next_event(source, piece.start, piece.stop)
        pending: list[tuple[int, Decoded]] = []
        waiting = 0
        while position is not None and (position < piece.stop or position == source.size):
            start = position
            chunk, decoded, rest = read = read_chunk(source, form, decoder, start, min(start + chunk_bytes, piece.stop))
            for problem in rest.problems:
                out.problem(*problem)
            findings.chunks.append(chunk)
            position, findings.members = rest.end, rest.members or findings.members
            pending.append((start, decoded))
            waiting += read.weight
            if waiting >= BATCH_EVENTS or position is None or position >= piece.stop:
                batch = Batch(pending, {key: list(values) for key, values in decoder.values.items()}, out, legend)
                batch.emit(HANDLERS | {"P": findings.sampled.take})
                findings.pids |= {thread.tid: thread.pid for thread in batch.threads}
                findings.problems.append(batch.problems)
                pending, waiting = [], 0
                del batch
                if len(decoder.values["name"]) > MAX_NAMES:
                    decoder.forget_names()
        return Scanned(first, position, findings)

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
        own_events = bisect_left(locators, self._source.size)
        while len(found) < own_events:
            start, stop, _ = chunk = self._chunk_of(locators[len(found)])
            inside = locators[len(found) : bisect_left(locators, stop, len(found) + 1, own_events)]
            if events := self._chunk_events(chunk):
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
    def _table(self) -> tuple[Form, list[Chunk], list[int], Cuts]:
        form, chunks, cuts = msgspec.msgpack.decode(self.saved, type=tuple[Form, list[Chunk], Cuts])
        return form, chunks, [start for start, _, _ in chunks], cuts

    @cached_property
    def _system_text(self) -> SystemText | None:
        return SystemText.of(self._source, cuts) if (cuts := self._table[3]) else None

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
