"""The ids of hashes seen lately, in memory of a bounded size that forked workers share."""

import mmap

import numpy as np

from .model import Array

_SLOT = np.dtype("V16")
_FIRST_SLOT_BITS = 14
_SLOTS_PER_HASH = 4


class RecentIds:
    """There are no locks. A slot holds an id, and that id xor its hash, so one that is half written matches nothing.

    A hash has two slots. With one, hashes that share it would push each other out for as long as the trace goes on.
    Each page in use costs each worker a fault, so only the first slots are used until more are needed. What another
    worker adds while they grow may be forgotten.
    """

    def __init__(self, slot_bits: int = 20) -> None:
        self._slot_bits = slot_bits
        self._slots = np.frombuffer(mmap.mmap(-1, _SLOT.itemsize << slot_bits), _SLOT)
        self._counts = memoryview(mmap.mmap(-1, 16)).cast("q")
        """Of the slots in use, and of the hashes added."""
        self._counts[0] = 1 << min(slot_bits, _FIRST_SLOT_BITS)

    def find(self, hashes: Array) -> Array:
        """The id of each hash, or 0."""
        ids, is_own = self._look(hashes, self._slots_of(hashes, 1))
        if len(others := np.flatnonzero(~is_own & (ids != 0))):
            hashes = hashes.take(others)
            ids[others], is_own[others] = self._look(hashes, self._slots_of(hashes, 2))
        found: Array = ids * is_own
        return found

    def add(self, hashes: Array, ids: Array) -> None:
        self._counts[1] += len(ids)
        used, needed = self._counts[0], min(_SLOTS_PER_HASH * self._counts[1], len(self._slots))
        if used < needed:
            words = self._slots[:used].view(np.int64).reshape(-1, 2)
            held, mixed = words.compress(words[:, 0] != 0, axis=0).T
            words[:] = 0
            self._counts[0] = min(2 << needed.bit_length(), len(self._slots))
            self._put((held ^ mixed).view(np.uint64), held)
        self._put(hashes, ids)

    def _put(self, hashes: Array, ids: Array) -> None:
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
        slots: Array = (hashes >> np.uint64(64 - choice * self._slot_bits)).view(np.int64) & (self._counts[0] - 1)
        return slots
