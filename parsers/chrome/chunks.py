"""Reading events a chunk at a time, whole if it decodes and else event by event; and finding a chunk's text again."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges, run_lengths, unique
from ...core.errors import TraceError
from ...core.numbering import integers
from ..contract import Piece, Scanned, Sink
from ..json.layout import MAX_VALUE_BYTES, Members
from ..source import Source
from .decoding import Decoded, Decoder, Undecodable
from .framing import Form, Opening, next_event
from .legend import read_legend
from .phases import Batch
from .repeats import MARGIN, Repeats
from .salvage import Salvage, salvage

_BATCH_EVENTS = 1 << 15
_LAST_BYTES = 1 << 10
_MAX_NAMES = 1 << 13
_BYTES_PER_EVENT = 32
_STRETCH_CHUNKS = 8
"""Repeats are looked for in about this many chunks at once."""
_MAX_PAUSE = 32

Chunk = tuple[int, int, bool]
"""Start, stop, and whether it had to be salvaged."""


class Chunks(NamedTuple):
    chunks: list[Chunk]
    members: Members
    """The top-level keys after the events, if these are the last."""


class _Read(NamedTuple):
    chunks: list[Chunk]
    sizes: list[int]
    """How many events each has."""
    decoded: Decoded
    rest: Salvage
    """Their problems, and what follows them."""


class EventScanner:
    def __init__(self, source: Source, opening: Opening) -> None:
        self.opening = opening
        self.legend = read_legend(source, opening.events_at)
        self._decoder = Decoder(source.read(opening.events_at, opening.events_at + 1024))
        self._pause, self._paused_chunks = 0, 0
        self._repeats = Repeats(self._decoder)

    def scan(
        self, source: Source, piece: Piece, chunk_bytes: int, out: Sink, take: Callable[[Batch], None]
    ) -> Scanned[Chunks]:
        """Give the events of a piece to `take`, and its damage to `out`."""
        first = position = piece.start if piece.proved else next_event(source, piece.start, piece.stop)
        chunks: list[Chunk] = []
        rest, waiting = Salvage(), 0
        pending: list[Decoded] = []
        sizes: list[int] = []
        while position is not None and (position < piece.stop or position == source.size):
            read = self._read_repeats(source, position, piece.stop, chunk_bytes)
            read = read or self._read(source, position, min(position + chunk_bytes, piece.stop))
            decoded, rest = read.decoded, read.rest
            for problem in rest.problems:
                out.problem(*problem)
            chunks += read.chunks
            sizes += read.sizes
            pending.append(decoded)
            # An event that is kept as an object takes memory in proportion to its text.
            kept_bytes = (chunks[-1][1] - position) * len(decoded.others) // max(len(decoded.places), 1)
            waiting += len(decoded.places) - len(decoded.others) + kept_bytes // _BYTES_PER_EVENT
            position = rest.end
            if waiting >= _BATCH_EVENTS or position is None or position >= piece.stop:
                locators = ranges(integers([start for start, _, _ in chunks[-len(sizes) :]]), integers(sizes))
                take(Batch(pending, locators, self._decoder, out, self.legend))
                pending, sizes, waiting = [], [], 0
                if len(self._decoder.values["name"]) > _MAX_NAMES:
                    self._decoder.forget_names()
                    self._repeats.forget()
        return Scanned(first, position, Chunks(chunks, rest.members))

    def _read_repeats(self, source: Source, start: int, limit: int, chunk_bytes: int) -> _Read | None:
        """Several chunks at once. Each time in a row that this fails or does not pay, it pauses for longer."""
        if self._paused_chunks:
            self._paused_chunks -= 1
            return None
        limit = min(limit, source.size - 4 * MARGIN)
        near = start + (limit - start) // max(round((limit - start) / (_STRETCH_CHUNKS * chunk_bytes)), 1)
        if start < MARGIN or near - start < chunk_bytes:
            return None
        if not (stop := next_event(source, near, min(near + chunk_bytes, source.size - MARGIN))):
            return None
        found = self._repeats.decode(source.read(start - MARGIN, stop + MARGIN))  # quicker than a map, for all passes
        self._pause = 0 if found else min(4 * self._pause + 4, _MAX_PAUSE)
        self._paused_chunks = self._pause * _STRETCH_CHUNKS
        if not found:
            return None
        decoded, starts = found
        firsts = unique(starts[:-1].searchsorted(np.arange(0, stop - start, chunk_bytes)))
        edges = [*(starts[firsts] + start).tolist(), stop]
        chunks = [(first, end, False) for first, end in pairwise(edges)]
        return _Read(chunks, run_lengths(firsts, len(starts)).tolist(), decoded, Salvage(end=stop))

    def _read(self, source: Source, start: int, near: int) -> _Read:
        """The events from `start` to the first boundary after `near`."""
        stop = next_event(source, near, near + MAX_VALUE_BYTES)
        end = stop
        if stop is None and near - start > 2 * _LAST_BYTES:  # salvaging is slow, and would be most of a small file
            end = next_event(source, near - _LAST_BYTES, near - 1)
        if end is not None:
            try:
                with source.window(start, end) as window:
                    decoded = self._decoder.decode(window)
                return _Read([(start, end, False)], [decoded.decoded], decoded, Salvage(end=end))
            except Undecodable:
                pass
        stop = stop or source.size + 1
        found = salvage(source, self.opening.form, start, stop)
        try:
            decoded = self._decoder.decode(_joined(found))
        except Undecodable as error:
            raise TraceError(f"{source.name} cannot be decoded near byte {start}: {error.__cause__}") from error
        return _Read([(start, stop, True)], [decoded.decoded], decoded, found)


def chunk_text(source: Source, form: Form, chunk: Chunk) -> bytes:
    """Valid JSON for a `ListDecoder`."""
    start, stop, salvaged = chunk
    return _joined(salvage(source, form, start, stop)) if salvaged else source.read(start, stop)


def _joined(found: Salvage) -> bytes:
    return b",".join([*found.events, b""])
