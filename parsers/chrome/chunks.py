"""Reading one chunk of events, whole if it decodes and else event by event; and finding its text again."""

from typing import NamedTuple

from ...core.errors import TraceError
from ..json.layout import MAX_VALUE_BYTES
from ..source import Source
from .decoding import Decoded, Decoder, Undecodable
from .framing import Form, next_event
from .salvage import Salvage, salvage

BATCH_EVENTS = 1 << 15
MAX_NAMES = 1 << 13
_BYTES_PER_EVENT = 32

Chunk = tuple[int, int, bool]
"""Start, stop, and whether it had to be salvaged."""


class ReadChunk(NamedTuple):
    chunk: Chunk
    decoded: Decoded
    rest: Salvage
    """Its problems, and what follows it."""

    @property
    def weight(self) -> int:
        """In events. One that is kept as an object takes memory in proportion to its text."""
        size, kept = self.decoded.size, len(self.decoded.others)
        return size - kept + (self.chunk[1] - self.chunk[0]) * kept // max(size, 1) // _BYTES_PER_EVENT


def read_chunk(source: Source, form: Form, decoder: Decoder, start: int, near: int) -> ReadChunk:
    """The events from `start` to the first boundary after `near`."""
    stop = next_event(source, near, near + MAX_VALUE_BYTES)
    if stop is not None:
        try:
            with source.window(start, stop) as window:
                return ReadChunk((start, stop, False), decoder.decode(window), Salvage(end=stop))
        except Undecodable:
            pass
    stop = stop or source.size + 1
    found = salvage(source, form, start, stop)
    try:
        return ReadChunk((start, stop, True), decoder.decode(_joined(found)), found)
    except Undecodable as error:
        raise TraceError(f"{source.name} cannot be decoded near byte {start}: {error.__cause__}") from error


def chunk_text(source: Source, form: Form, chunk: Chunk) -> bytes:
    """Valid JSON for a `ListDecoder`."""
    start, stop, salvaged = chunk
    return _joined(salvage(source, form, start, stop)) if salvaged else source.read(start, stop)


def _joined(found: Salvage) -> bytes:
    return b",".join([*found.events, b""])
