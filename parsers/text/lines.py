"""Cutting text formats into chunks of whole lines."""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ...core.model import Problem
from ..contract import Cursor, Piece, Scanned, Sink, Work
from ..source import Source

T = TypeVar("T")

MAX_LINE_BYTES = 4 << 20
"""Of a longer line, such as the zeros that a crash leaves, readers see only the start and the end."""
LONG_LINE = Problem("long_line", f"A line is over {MAX_LINE_BYTES >> 20} MB long; only its start and end were read.")
Chunks = Iterator[tuple[int, bytes]]
"""Each chunk's offset and bytes. Only the last of a file can lack a final newline; lines may end in CR LF."""

_KEPT_END_BYTES = 1 << 15
_BATCH_BYTES = 1 << 20
_NEARBY_BYTES = 1 << 15
_PROMPT = rb"(?:\A|\n)\r?(?:\x1b\[\?2004h.*|[\w\[(][^\s@]*@[^\n]*|(?:[\w.-]*:?[~/][^\s]*|[\w-]*sh-[\d.]+)? ?)[#$] \Z"
_MAX_PROMPT_BYTES = 256


def line_start(source: Source, offset: int, stop: int | None = None) -> int:
    """The first offset, from `offset` on, at which a line starts; `stop` or the source's size if there is none."""
    if offset <= 0:
        return 0
    stop = source.size if stop is None else min(stop, source.size)
    position, step = offset - 1, 1 << 12
    while position < stop:
        found = source.read(position, min(position + step, stop)).find(b"\n")
        if found >= 0:
            return position + found + 1
        position += step
        step = min(step * 4, 1 << 22)
    return stop


def read_lines(source: Source, start: int, stop: int, wanted_bytes: int = 0) -> tuple[bytes, int]:
    """The lines from `start` to `stop`, and where they end.

    They end sooner after one that had to be shortened, or once they are some megabytes longer than wanted.
    """
    data, line = source.read(start, min(stop, start + wanted_bytes + 2 * MAX_LINE_BYTES)), 0
    while len(data) - line > MAX_LINE_BYTES:
        if not (following := data.rfind(b"\n", line, line + MAX_LINE_BYTES) + 1):
            end = line_start(source, start + line + MAX_LINE_BYTES, stop)
            return data[: line + MAX_LINE_BYTES - _KEPT_END_BYTES] + source.read(end - _KEPT_END_BYTES, end), end
        line = following
    return (data, stop) if start + len(data) >= min(stop, source.size) else (data[:line], start + line)


def text_at(
    source: Source, offsets: Sequence[int], align: Callable[[Source, int], int] = line_start
) -> Iterator[tuple[bytes, list[int]]]:
    """The records at rising offsets, a megabyte or so at a time: a text that holds some, and where in it each starts.

    Neighbours are read in one go, with the records between them.
    """
    parts: list[bytes] = []
    places: list[int] = []
    size = first = 0
    breaks = [*(np.flatnonzero(np.diff(offsets) > _NEARBY_BYTES) + 1).tolist(), len(offsets)]
    while first < len(offsets):
        start = offsets[first]
        stop = min(breaks[bisect_right(breaks, first)], bisect_right(offsets, start + _BATCH_BYTES))
        parts.append(read_lines(source, start, align(source, offsets[stop - 1] + 1), _BATCH_BYTES)[0])
        places += [offset - start + size for offset in offsets[first:stop]]
        size, first = size + len(parts[-1]), stop
        if size > _BATCH_BYTES or first == len(offsets):
            yield b"".join(parts), places
            parts, places, size = [], [], 0


def lines_at(source: Source, offsets: Sequence[int]) -> list[bytes]:
    """The line from each of some rising offsets on. Each ends in a newline, even the last of a file."""
    texts = ((data + b"\n", places) for data, places in text_at(source, offsets))
    return [data[place : data.index(b"\n", place) + 1] for data, places in texts for place in places]


def chunks(
    source: Source,
    start: int,
    stop: int,
    chunk_bytes: int,
    align: Callable[[Source, int], int] = line_start,
    out: Sink | None = None,
) -> Chunks:
    """The text between two record starts, cut where `align` finds others. `out` is told of lines that are too long."""
    if start == 0 and source.head.startswith(BOM_UTF8):
        start = len(BOM_UTF8)
    while start < stop:
        cut = min(align(source, start + chunk_bytes), stop)
        while start < cut:
            data, end = read_lines(source, start, cut, chunk_bytes)
            if out and len(data) < end - start:
                out.problem(LONG_LINE, start + data.rfind(b"\n", 0, -1) + 1)
            yield start, _with_prompt_ended(data) if data.endswith(b" ") else data
            start = end


def _with_prompt_ended(data: bytes) -> bytes:
    """A capture of a terminal ends in a shell's prompt, which is no record that was cut short."""
    prompt = re.compile(_PROMPT).search(data, max(len(data) - _MAX_PROMPT_BYTES, 0))  # few files get this far
    return data[:-1] + b"\n" if prompt else data


def scan_lines(
    work: Work,
    source: Source,
    run: Callable[[Chunks, Sink], T],
    start: int | Cursor = 0,
    align: Callable[[Source, int], int] = line_start,
    scale: int = 1,
) -> list[T]:
    """Run `run` on the chunks of each piece of a text, in parallel. For records of several lines, pass `align`.

    Chunks are `scale` times the usual size, for a reader that makes many numpy calls for each.
    """

    def scan(piece: Piece, out: Sink) -> Scanned[T]:
        if not piece.proved and line_start(source, piece.start, piece.stop) >= piece.stop:
            # Only the piece in which a line starts looks for its end, however many pieces it covers.
            return Scanned(None, None, run(iter(()), out))
        first = piece.start if piece.proved else align(source, piece.start)
        end = max(first, align(source, piece.stop))
        return Scanned(first, end, run(chunks(source, first, end, scale * work.chunk_bytes, align, out), out))

    return work.scan(source, scan, start)
