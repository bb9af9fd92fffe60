"""Cutting text formats into chunks of whole lines."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import TypeVar

from .contract import Piece, Scanned, Sink, Work
from .errors import TraceError
from .source import Source

T = TypeVar("T")

MAX_LINE_BYTES = 128 << 20
Chunks = Iterator[tuple[int, bytes]]
"""Each chunk's offset and bytes. Only the last of a file can lack a final newline; lines may end in CR LF."""


def line_start(source: Source, offset: int) -> int:
    """The first offset, from `offset` on, at which a line starts; the size of the source if there is none."""
    if offset <= 0:
        return 0
    position, step = offset - 1, 1 << 12
    while position < source.size:
        if position - offset > MAX_LINE_BYTES:
            raise TraceError(f"{source.name} has a line longer than {MAX_LINE_BYTES >> 20} MB near byte {offset}")
        found = source.read(position, position + step).find(b"\n")
        if found >= 0:
            return position + found + 1
        position += step
        step = min(step * 4, 1 << 22)
    return source.size


def chunks(
    source: Source, start: int, stop: int, chunk_bytes: int, align: Callable[[Source, int], int] = line_start
) -> Chunks:
    """The text between two record starts, cut where `align` finds others."""
    if start == 0 and source.head.startswith(BOM_UTF8):
        start = len(BOM_UTF8)
    while start < stop:
        end = min(align(source, start + chunk_bytes), stop)
        yield start, source.read(start, end)
        start = end


def scan_lines(
    work: Work,
    source: Source,
    run: Callable[[Chunks, Sink], T],
    start: int = 0,
    align: Callable[[Source, int], int] = line_start,
    scale: int = 1,
) -> list[T]:
    """Run `run` on the chunks of each piece of a text, in parallel. For records of several lines, pass `align`.

    Chunks are `scale` times the usual size, for a reader that makes many numpy calls for each.
    """

    def scan(piece: Piece, out: Sink) -> Scanned[T]:
        first = piece.start if piece.proved else align(source, piece.start)
        end = max(first, align(source, piece.stop))
        return Scanned(first, end, run(chunks(source, first, end, scale * work.chunk_bytes, align), out))

    return work.scan(source, scan, start)
