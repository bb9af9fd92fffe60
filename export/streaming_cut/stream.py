"""Going through a Chrome trace from front to back in one process, with no disk: a file, or bytes as they arrive."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from ...core.arrays import Columns
from ...core.columns import complete
from ...core.errors import TraceError
from ...core.model import Array
from ...core.numbering import integers
from ...index.building.interning import Tables
from ...index.building.run_columns import RUN_COLUMNS, Table
from ...index.building.sink import SpillSink
from ...parsers.chrome.chunks import EventScanner, chunk_text
from ...parsers.chrome.clocks import CLOCK_KEYS
from ...parsers.chrome.decoding import split_events
from ...parsers.chrome.framing import find_opening
from ...parsers.chrome.phases import Batch
from ...parsers.contract import Piece
from ...parsers.json.layout import MAX_VALUE_BYTES, Held
from ...parsers.source import HEAD_BYTES, Source

CHUNK_BYTES = 1 << 18
_CHUNKS_IN_PIECE = 8
_CHUNKS_AHEAD = 32
"""Held beyond a piece. The end of what is held looks like the end of the trace, or in a long event like damage."""
_COPIED_KEYS = ("stackFrames", "samples", "systemTraceEvents", *CLOCK_KEYS)


class MemorySink(SpillSink):
    """Holds its tables. Its ids are hashes, so it keeps nothing about the names and threads that have gone by."""

    def __init__(self) -> None:
        super().__init__(Path(), 0, cast(Tables, None))
        self.tables: dict[Table, list[Columns]] = {}

    def _hashes(self, values: Sequence[object]) -> Array:
        return integers([hash(repr(value)) if value else 0 for value in values])

    strings = threads = tracks = _hashes  # type: ignore[assignment]

    def add(self, kind: Table, **columns: Any) -> None:
        self.tables.setdefault(kind, []).append(complete(columns, RUN_COLUMNS[kind]))


class EventStream:
    """`source` is the whole trace, or is empty and followed by `more`."""

    def __init__(self, source: Source, more: Iterator[bytes] | None = None) -> None:
        self._source, self._more = source, more
        self.problems: Counter[str] = Counter()
        self._hold(0, 16 * HEAD_BYTES)
        while not (opening := find_opening(self._source)):
            if not (self._source.head.lstrip().startswith(b"{") and self._hold(0, 2 * self._source.size)):
                raise TraceError(f"{source.name} is not Chrome JSON, which alone can be cut without an index")
        self._scanner = EventScanner(self._source, opening)

    def copy(self, choose: Callable[[Batch, MemorySink], Array], progress: Callable[[int], None]) -> Iterator[bytes]:
        """A trace of the events whose locators `choose` gives, ascending, and of all that describes them."""
        opening, first_source, separator = self._scanner.opening, self._source, b"\n"
        yield b'{"traceEvents":['
        start: int | None = opening.events_at
        while start is not None:
            piece = Piece(start, start + _CHUNKS_IN_PIECE * CHUNK_BYTES, True)
            self._hold(start, piece.stop + _CHUNKS_AHEAD * CHUNK_BYTES)
            batches: list[Batch] = []
            _, end, found = self._scanner.scan(self._source, piece, CHUNK_BYTES, out := MemorySink(), batches.append)
            size = self._source.size
            if (end is None or end > size - CHUNK_BYTES) and self._hold(start, 2 * size - start):
                continue
            for each in out.take_output().problems:
                self.problems[each.problem.kind] += each.total
            for locators in [choose(batch, out) for batch in batches]:
                for chunk in found.chunks:
                    low, high = locators.searchsorted(chunk[:2])
                    if low < high:
                        events = split_events(chunk_text(self._source, opening.form, chunk))
                        yield separator + b",\n".join([events[at] for at in (locators[low:high] - chunk[0]).tolist()])
                        separator = b",\n"
            progress(end or size)
            start = end
        yield b"\n]"
        for source, members in (first_source, opening.members), (self._source, found.members):
            for key in filter(members.__contains__, _COPIED_KEYS):
                first, stop, _ = members[key]
                yield b',"%b":' % key.encode()
                yield from (source.read(at, min(at + HEAD_BYTES, stop)) for at in range(first, stop, HEAD_BYTES))
        yield b"}\n"

    def _hold(self, start: int, stop: int) -> bool:
        """Forget what lies before `start`, and take in bytes up to `stop`. False if the stream had ended."""
        source, size = self._source, self._source.size
        if not self._more:
            return False
        if size - start > MAX_VALUE_BYTES:
            raise TraceError(f"{source.name} goes on for over {MAX_VALUE_BYTES >> 20} MB with no event; unpack it")
        parts = [source.read(start, size)]
        while size < stop and (data := next(self._more, None)) is not None:
            parts.append(data)
            size += len(data)
        if size < stop:
            self._more = None
        self._source = Held(source.name, source.path, size, b"".join(parts))
        return True
