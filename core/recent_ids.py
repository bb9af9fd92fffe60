"""The ids of hashes seen lately, in memory of a fixed size that forked workers share."""

import mmap

import numpy as np

from .model import Array

_SLOT = np.dtype("V16")


class RecentIds:
    """There are no locks. A slot holds an id, and that id xor its hash, so one that is half written matches nothing.

    A hash has two slots. With one, hashes that share it would push each other out for as long as the trace goes on.
    """

    def __init__(self, slot_bits: int = 20) -> None:
        self._slot_bits = slot_bits
        self._slots = np.frombuffer(mmap.mmap(-1, _SLOT.itemsize << slot_bits), _SLOT)

    def find(self, hashes: Array) -> Array:
        """The id of each hash, or 0."""
        ids, is_own = self._look(hashes, self._slots_of(hashes, 1))
        if len(others := np.flatnonzero(~is_own & (ids != 0))):
            hashes = hashes.take(others)
            ids[others], is_own[others] = self._look(hashes, self._slots_of(hashes, 2))
        found: Array = ids * is_own
        return found

    def add(self, hashes: Array, ids: Array) -> None:
        slots = self._slots_of(hashes, 1)
        held, is_own = self._look(hashes, slots)
        others = np.flatnonzero(~is_own & (held != 0))
        seconds = self._slots_of(hashes.take(others), 2)
        held, is_own = self._look(hashes.take(others), seconds)
        slots[others] = np.where(is_own | (held == 0) | (ids.take(others) % 2 == 0), seconds, slots.take(others))
        words = np.empty(2 * len(ids), np.int64)
        words[0::2], words[1::2] = ids, ids ^ hashes.view(np.int64)
        self._slots.put(slots, words.view(_SLOT))

    def _look(self, hashes: Array, slots: Array) -> tuple[Array, Array]:
        """The id in each slot, and whether it is that of the hash."""
        words = self._slots.take(slots).view(np.int64)
        return words[0::2], words[0::2] ^ words[1::2] == hashes.view(np.int64)

    def _slots_of(self, hashes: Array, choice: int) -> Array:
        slots: Array = (hashes >> np.uint64(64 - choice * self._slot_bits)).view(np.int64) & (len(self._slots) - 1)
        return slots
