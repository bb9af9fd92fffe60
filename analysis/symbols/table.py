"""Ranges of addresses with names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...core.model import Array


class Symbol(NamedTuple):
    name: str
    start: int


@dataclass(frozen=True)
class SymbolTable:
    """Entry `n` covers `starts[n] <= address < ends[n]` (uint64). Entries may overlap and come in any order."""

    starts: Array
    ends: Array
    name: Callable[[int], str]
    precedence: Callable[[int, str], Any] = lambda entry, _: entry
    """Of the entries that cover an address, the one for which this is greatest names it."""

    def look_up(self, addresses: Array) -> tuple[Array, list[Symbol]]:
        """Each address's place in a list of symbols, or -1. Only names that are hit are decoded."""
        distinct, places = np.unique(addresses, return_inverse=True)
        first, stop = np.searchsorted(distinct, self.starts), np.searchsorted(distinct, self.ends)
        names = {entry: name for entry in np.flatnonzero(stop > first).tolist() if (name := self.name(entry))}
        entries = sorted(names, key=lambda entry: self.precedence(entry, names[entry]))
        found = np.full(len(distinct), -1)
        for place, (low, high) in enumerate(zip(first[entries].tolist(), stop[entries].tolist(), strict=True)):
            found[low:high] = place
        return found[places], list(map(Symbol, map(names.__getitem__, entries), self.starts[entries].tolist()))

    def count_contested(self, addresses: Array) -> int:
        """How many distinct addresses have another name if the first entry wins."""
        addresses = np.unique(addresses)
        tables = self, replace(self, precedence=lambda entry, _: -entry)
        last, first = (
            np.array([*(symbol.name for symbol in symbols), ""], object)[places]
            for places, symbols in (table.look_up(addresses) for table in tables)
        )
        return int(np.count_nonzero(last != first))


def moved(addresses: Array, distance: int) -> Array:
    """Addresses wrap round at 2**64."""
    return addresses + np.uint64(distance % (1 << 64))
