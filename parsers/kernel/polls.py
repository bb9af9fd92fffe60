"""The descriptors of a `poll`, which LTTng records. Until their files are known, their numbers are its detail."""

import numpy as np

from ...core.arrays import distinct, ranges, scramble
from ...core.model import Array
from ...core.numbering import integers
from ..common.polls import poll_detail
from ..contract import Sink
from .row_writer import Texts
from .rows import Rows

POLL_CALLS = ("poll", "ppoll")


def numbers_as_text(fds: Array) -> Texts:
    """From a row of descriptors for each call. The kernel ignores negative ones."""
    lists, places = np.unique(fds, axis=0, return_inverse=True)
    return Texts([" ".join(str(fd) for fd in each if fd >= 0) for each in lists.tolist()], places.ravel())


class Polls:
    """Some entries whose details are `numbers_as_text`."""

    def __init__(self, out: Sink, entries: Rows) -> None:
        firsts, places = distinct(entries["detail"])
        lists = [list(map(int, text.split())) for text in out.texts(entries["detail"].take(firsts).tolist())]
        lengths = integers(list(map(len, lists)))
        self._out, self._counts = out, lengths.take(places)
        starts = (lengths.cumsum() - lengths).take(places)
        fds = integers([fd for each in lists for fd in each]).take(ranges(starts, self._counts))
        self.asking = {key: entries[key].repeat(self._counts) for key in ("pid", "moment")} | {"fd": fds}
        """A row for each descriptor of each."""

    def details(self, files: Array) -> Array:
        """Given the file of each row of `asking`. Polls with the same files share a detail, which is made once."""
        fds, starts = self.asking["fd"], self._counts.cumsum() - self._counts
        place = np.arange(len(fds)) - starts.repeat(self._counts)
        firsts, places = distinct(np.add.reduceat(scramble(files << 8 | place), starts))
        parts = (slice(starts[first], starts[first] + self._counts[first]) for first in firsts.tolist())
        texts = [poll_detail(fds[part].tolist(), self._out.texts(files[part].tolist())) for part in parts]
        return self._out.strings(texts).take(places)
