"""Text that was written for a terminal, without its colours and other control sequences."""

import re

import numpy as np

from ...core.model import Array

SEQUENCE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])\r?")
"""ECMA-48's control sequences, titles and short forms. A shell ends its last with a CR, before the command's output."""


def without_escapes(data: bytes) -> bytes:
    """It has as many lines."""
    return SEQUENCE.sub(b"", data) if b"\x1b" in data else data


def original_places(data: bytes, plain: bytes, places: Array) -> Array:
    """Where the lines that hold places of `plain` start in `data`. If nothing was taken out, the places themselves."""
    if len(plain) == len(data):
        return places
    ends, plain_ends = (np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) for text in (data, plain))
    return np.append(0, ends + 1).take(plain_ends.searchsorted(places))
