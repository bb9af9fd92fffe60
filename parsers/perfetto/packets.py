"""The packets of a batch. Where times are deltas of microseconds most repeat, and only a *model* is decoded."""

from functools import cached_property

import numpy as np

from ...core.arrays import distinct, pick
from ...core.model import Array
from ..protobuf.lockstep import Messages, Strings
from .chunks import repeated

_SAMPLE = 1 << 11
_MAX_DISTINCT_SHARE = 0.75
"""Of a sample. With more, each packet is its own model."""


class Packets:
    """Like `Messages`, with a row for each packet. Its `parent` is where it starts."""

    def __init__(self, bodies: Strings) -> None:
        self._bodies, self.parent, self.stop, self.count = bodies, bodies.row, bodies.stop, len(bodies.row)
        self._firsts: Array | slice = slice(None)
        self._model: Array | slice = slice(None)
        sample = bodies.take(slice(None, None, self.count // _SAMPLE + 1))
        if len(distinct(sample.hashes())[0]) <= _MAX_DISTINCT_SHARE * len(sample.row):
            self._firsts, self._model = distinct(bodies.hashes())

    def distinct_size(self) -> tuple[int, int]:
        """The number of models and their bytes, without decoding them."""
        sizes = self.stop[self._firsts] - self.parent[self._firsts]
        return len(sizes), int(sizes.sum())

    @cached_property
    def models(self) -> Messages:
        return self._bodies.take(self._firsts).messages()

    def each(self, of_models: Array) -> Array:
        return pick(of_models, self._model)

    def rows_of(self, models: Array) -> tuple[Array, Array]:
        """Given the ascending model of each row of a table: its rows repeated for each packet, and those packets."""
        if isinstance(self._model, slice):
            return np.arange(len(models)), models
        return repeated(models, self._model, self.models.count)

    def strings(self, number: int) -> Strings:
        wire, models, start, stop = found = self.models.strings(number)
        if not len(models):
            return found
        rows, packets = self.rows_of(models)
        shift = self.stop.take(packets) - self.models.stop.take(models).take(rows)
        return Strings(wire, packets, start.take(rows) + shift, stop.take(rows) + shift)

    def children(self, number: int) -> Messages:
        return self.strings(number).messages()
