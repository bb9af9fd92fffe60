"""The quickest ways found to get from Python objects to columns."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import TypeVar

import numpy as np

from .model import Array

H = TypeVar("H", bound=Hashable)


def numbering() -> "defaultdict[H, int]":
    """A dict that gives each new key the next number, from 0."""
    return defaultdict(count().__next__)


def number(values: Iterable[H]) -> tuple[list[H], Array]:
    """The distinct values in order of appearance, and each value's place among them."""
    numbers: defaultdict[H, int] = numbering()
    places = integers(list(map(numbers.__getitem__, values)))
    return list(numbers), places


def integers(values: Sequence[int]) -> Array:
    """An int64 column; twice as fast as `np.array` or `np.fromiter`. It is read-only."""
    return np.frombuffer(struct.Struct(f"{len(values)}q").pack(*values), np.int64)


def floats(values: Sequence[float]) -> Array:
    return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values), np.float64)
