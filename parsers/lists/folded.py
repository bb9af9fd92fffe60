"""Folded stacks, as flame graph tools exchange them: `root;caller;leaf COUNT`, one stack to a line."""

import re
from functools import partial
from itertools import compress

import numpy as np

from ...core.arrays import distinct, run_lengths
from ...core.model import Array, FrameKind, Thread, Track
from ...core.numbering import floats
from ..contract import Cursor, Reader, Sink, Work
from ..source import Input
from ..text.columns import StringIds, Text
from ..text.lines import Chunks, scan_lines
from ..text.row_columns import RowColumns
from ..text.rows import first_rows

_COUNT = re.compile(rb"(?:[0-9]{1,18}(?:\.[0-9]*|,[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


def _split(rows: RowColumns, counts: int = 1) -> tuple[Array, Array]:
    """Where each row's stack stops, and its weight or -1. Names hold spaces, so only the last words are counts."""
    stops, columns = rows.stop, []
    for _ in range(counts):
        words = np.maximum(rows.blanks.previous(stops) + 1, rows.first)
        texts, places = rows.text.number(words, stops)
        columns.append(
            floats([float(text.replace(b",", b".")) if _COUNT.fullmatch(text) else -1 for text in texts]).take(places)
        )
        stops = np.maximum(rows.non_blanks.previous(words) + 1, rows.first)
    return stops, np.where(columns[-1] < 0, -1, columns[0])


def _counts_in_row(first: list[str]) -> int:
    """difffolded.pl writes an old and a new count. A stack that comes twice shows that the first is part of a name."""
    words = [row.rsplit(None, 2) for row in first[: max(len(first) - 1, 2)]]  # the last may be cut short
    has_two = all(len(row) > 1 and all(_COUNT.fullmatch(word.encode()) for word in row[-2:]) for row in words)
    return 2 if has_two and len({tuple(row[:-2]) for row in words}) == len(words) > 1 else 1


class FoldedReader(Reader):
    format = "folded"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor()

    @classmethod
    def detect(cls, input: Input) -> bool:
        first = first_rows(input.file)
        is_stack = _split(RowColumns(0, "\n".join(first).encode()))[1] >= 0
        has_callers = any(re.search(r";\S", row) for row in compress(first, is_stack))  # `0x4010; 12` is CSV
        return 2 * int(is_stack.sum()) >= len(first) and has_callers

    def advance(self, work: Work) -> None:
        names = StringIds(lambda texts: [text.decode(errors="replace") for text in texts])
        if (counts := _counts_in_row(first_rows(self.input.file))) > 1:
            work.out.note("counts", "each line has an old and a new one; these are the new")
        scan_lines(work, self.input.file, partial(_read_piece, names, counts), self._cursor)


def _read_piece(names: StringIds, counts: int, chunks: Chunks, out: Sink) -> None:
    track = out.track(Track(out.thread(Thread(0, 0))))
    for chunk in chunks:
        rows = RowColumns(*chunk)
        stops, weights = _split(rows, counts)
        rows.skip(out, weights < 0)
        if len(kept := np.flatnonzero(weights > 0)):
            stacks = _stack_ids(out, names, rows.text, rows.first[kept], stops[kept])
            out.samples(0, stacks, weights[kept], track=track, name=out.string("samples"), locator=rows.offset[kept])


def _stack_ids(out: Sink, names: StringIds, text: Text, starts: Array, stops: Array) -> Array:
    cuts = np.flatnonzero(text.bytes == ord(";"))
    cuts = cuts[cuts < np.append(0, stops)[starts.searchsorted(cuts, "right")]]
    name_starts, name_stops = (np.sort(np.append(*parts)) for parts in ((starts, cuts + 1), (cuts, stops)))
    ids = names(out, text, name_starts, name_stops)
    if len(empty := starts[starts == stops]):  # py-spy writes a count alone where it found no frame
        ids[name_starts.searchsorted(empty)] = out.string("[unknown]")
    firsts, places = distinct(ids)
    frames = out.frames(ids.take(firsts), mapping=0, kind=FrameKind.NATIVE).take(places)
    return out.stacks(frames, run_lengths(name_starts.searchsorted(starts), len(frames)))
