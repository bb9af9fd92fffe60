"""The rows of a chunk as columns, for formats whose rows are too short to be worth a Python object each."""

import numpy as np

from ...core.model import BAD_LINE, Array
from ..contract import Sink
from .columns import MARGIN, Places, Text, packed
from .rows import skip_row


class RowColumns:
    """The same rows as `rows.rows` gives. Each runs from `first` up to `stop` in `text`, without blanks around it."""

    def __init__(self, offset: int, data: bytes) -> None:
        self._chunk, self.text = (offset, data), Text(data)
        characters = self.text.bytes
        is_blank = packed((characters == ord(" ")) | (characters - np.uint8(ord("\t")) <= ord("\r") - ord("\t")))
        self.blanks, self.non_blanks = Places(is_blank), Places(~is_blank)
        is_end = (characters == ord("\n")) | (characters == ord("\r"))
        starts = np.flatnonzero(is_end[:-1] & ~is_end[1:]) + 1
        stops = self.non_blanks.previous(np.flatnonzero(~is_end[:-1] & is_end[1:]) + 1) + 1
        is_row = (stops > starts) & (self.text[starts] != ord("#"))
        starts, self.stop = starts[is_row], stops[is_row]
        self.first, self.offset = self.non_blanks.next(starts), starts + (offset - MARGIN)

    def skip(self, out: Sink, is_bad: Array) -> None:
        """Report the rows in a mask. Only the last can have been cut short."""
        if len(offsets := self.offset[is_bad]):
            out.problem(BAD_LINE, offsets[0], len(offsets) - 1)
            skip_row(out, int(offsets[-1]), *self._chunk)
