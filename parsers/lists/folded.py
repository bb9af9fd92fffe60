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

_COUNT = re.compile(rb"(?:[0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


def _split(rows: RowColumns) -> tuple[Array, Array]:
    """Where each row's stack stops, and its weight or -1. Names hold spaces, so only the last word is the count."""
    words = rows.blanks.previous(rows.stop) + 1
    texts, places = rows.text.number(words, rows.stop)
    weights = floats([float(text) if _COUNT.fullmatch(text) else -1 for text in texts])
    return rows.non_blanks.previous(words) + 1, np.where(words > rows.first, weights.take(places), -1)


class FoldedReader(Reader):
    format = "folded"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor()

    @classmethod
    def detect(cls, input: Input) -> bool:
        first = first_rows(input.file)
        is_stack = _split(RowColumns(0, "\n".join(first).encode()))[1] >= 0
        return 2 * int(is_stack.sum()) >= len(first) and any(";" in row for row in compress(first, is_stack))

    def advance(self, work: Work) -> None:
        names = StringIds(lambda texts: [text.decode(errors="replace") for text in texts])
        scan_lines(work, self.input.file, partial(_read_piece, names), self._cursor)


def _read_piece(names: StringIds, chunks: Chunks, out: Sink) -> None:
    track = out.track(Track(out.thread(Thread(0, 0))))
    for chunk in chunks:
        rows = RowColumns(*chunk)
        stops, weights = _split(rows)
        rows.skip(out, weights < 0)
        if len(kept := np.flatnonzero(weights > 0)):
            stacks = _stack_ids(out, names, rows.text, rows.first[kept], stops[kept])
            out.samples(0, stacks, weights[kept], track=track, name=out.string("samples"), locator=rows.offset[kept])


def _stack_ids(out: Sink, names: StringIds, text: Text, starts: Array, stops: Array) -> Array:
    cuts = np.flatnonzero(text.bytes == ord(";"))
    cuts = cuts[cuts < np.append(0, stops)[starts.searchsorted(cuts, "right")]]
    name_starts, name_stops = (np.sort(np.append(*parts)) for parts in ((starts, cuts + 1), (cuts, stops)))
    ids = names(out, text, name_starts, name_stops)
    firsts, places = distinct(ids)
    frames = out.frames(ids.take(firsts), mapping=0, kind=FrameKind.NATIVE).take(places)
    return out.stacks(frames, run_lengths(name_starts.searchsorted(starts), len(frames)))
