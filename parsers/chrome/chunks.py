"""Reading events a chunk at a time, whole if it decodes and else event by event; and finding a chunk's text again."""

from collections.abc import Callable
from typing import NamedTuple

from ...core.errors import TraceError
from ..contract import Piece, Scanned, Sink
from ..json.layout import MAX_VALUE_BYTES, Members
from ..source import Source
from .decoding import Decoded, Decoder, Undecodable
from .framing import Form, Opening, next_event
from .legend import read_legend
from .phases import Batch
from .salvage import Salvage, salvage

_BATCH_EVENTS = 1 << 15
_LAST_BYTES = 1 << 10
_MAX_NAMES = 1 << 13
_BYTES_PER_EVENT = 32

Chunk = tuple[int, int, bool]
"""Start, stop, and whether it had to be salvaged."""


class Chunks(NamedTuple):
    chunks: list[Chunk]
    members: Members
    """The top-level keys after the events, if these are the last."""


class EventScanner:
    def __init__(self, source: Source, opening: Opening) -> None:
        self.opening = opening
        self.legend = read_legend(source, opening.events_at)
        self._decoder = Decoder(source.read(opening.events_at, opening.events_at + 1024))

    def scan(
        self, source: Source, piece: Piece, chunk_bytes: int, out: Sink, take: Callable[[Batch], None]
    ) -> Scanned[Chunks]:
        """Give the events of a piece to `take`, and its damage to `out`."""
        first = position = piece.start if piece.proved else next_event(source, piece.start, piece.stop)
        chunks, rest, waiting = [], Salvage(), 0
        pending: list[tuple[int, Decoded]] = []
        while position is not None and (position < piece.stop or position == source.size):
            chunk, decoded, rest = self._read(source, position, min(position + chunk_bytes, piece.stop))
            for problem in rest.problems:
                out.problem(*problem)
            chunks.append(chunk)
            pending.append((position, decoded))
            # An event that is kept as an object takes memory in proportion to its text.
            kept = len(decoded.others)
            waiting += decoded.size - kept + (chunk[1] - position) * kept // max(decoded.size, 1) // _BYTES_PER_EVENT
            position = rest.end
            if waiting >= _BATCH_EVENTS or position is None or position >= piece.stop:
                take(Batch(pending, self._decoder, out, self.legend))
                pending, waiting = [], 0
                if len(self._decoder.values["name"]) > _MAX_NAMES:
                    self._decoder.forget_names()
        return Scanned(first, position, Chunks(chunks, rest.members))

    def _read(self, source: Source, start: int, near: int) -> tuple[Chunk, Decoded, Salvage]:
        """The events from `start` to the first boundary after `near`; their problems, and what follows them."""
        stop = next_event(source, near, near + MAX_VALUE_BYTES)
        end = stop
        if stop is None and near - start > 2 * _LAST_BYTES:  # salvaging is slow, and would be most of a small file
            end = next_event(source, near - _LAST_BYTES, near - 1)
        if end is not None:
            try:
                with source.window(start, end) as window:
                    return (start, end, False), self._decoder.decode(window), Salvage(end=end)
            except Undecodable:
                pass
        stop = stop or source.size + 1
        found = salvage(source, self.opening.form, start, stop)
        try:
            return (start, stop, True), self._decoder.decode(_joined(found)), found
        except Undecodable as error:
            raise TraceError(f"{source.name} cannot be decoded near byte {start}: {error.__cause__}") from error


def chunk_text(source: Source, form: Form, chunk: Chunk) -> bytes:
    """Valid JSON for a `ListDecoder`."""
    start, stop, salvaged = chunk
    return _joined(salvage(source, form, start, stop)) if salvaged else source.read(start, stop)


def _joined(found: Salvage) -> bytes:
    return b",".join([*found.events, b""])
