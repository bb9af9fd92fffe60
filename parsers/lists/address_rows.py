"""Sampled addresses with counts, and no times or stacks."""

import numpy as np

from ...core.arrays import distinct, scramble
from ...core.model import Array, FrameKind
from ..contract import Sink, Values


def emit_addresses(
    out: Sink, offsets: Array, addresses: Array, counts: Array, track: Values, mapping: Values = 0, function: Values = 0
) -> None:
    """`addresses` are uint64, and `function` is a string id. Rows with a count of 0 are left out."""
    if not len(rows := np.flatnonzero(counts)):
        return
    tracks, mappings, functions = (np.broadcast_to(each, len(counts))[rows] for each in (track, mapping, function))
    firsts, places = distinct(scramble(mappings << 32 | functions) ^ addresses[rows])
    frames = out.frames(functions[firsts], mappings[firsts], FrameKind.NATIVE, addresses[rows[firsts]])
    stacks = out.stacks(frames, np.ones(len(frames), np.int64)).take(places)
    out.samples(0, stacks, counts[rows], track=tracks, name=out.string("samples"), locator=offsets[rows])
