"""Telling slices of a text apart without making a Python object of each."""

import numpy as np

from ...core.arrays import distinct, ranges, scramble
from ...core.model import Array

_BLOCK_BYTES = 64
_MASKS = (np.tri(_BLOCK_BYTES + 1, _BLOCK_BYTES, -1, np.uint8) * np.uint8(255)).view(np.uint64)
"""For each count of bytes, the words of a block that keeps that many."""
_FACTORS = scramble(np.arange(_BLOCK_BYTES // 8)) | np.uint64(1)


class Slices:
    def __init__(self, data: bytes, *, has_margin: bool = False) -> None:
        """`has_margin` promises 64 bytes beyond the last slice, which saves a copy."""
        self.data = data if has_margin else data + bytes(_BLOCK_BYTES)

    def window(self, starts: Array, width: int) -> Array:
        """The bytes from each position, as strings of one length."""
        strings: Array = np.ndarray(len(self.data) - width + 1, f"S{width}", self.data, strides=(1,))[starts]
        return strings

    def next_nuls(self, starts: Array) -> Array:
        """The first NUL from each position on. The margin must have one."""
        heads = self.window(starts, _BLOCK_BYTES).view(np.uint8).reshape(-1, _BLOCK_BYTES)
        nuls: Array = starts + (heads == 0).argmax(axis=1)
        longer = np.flatnonzero(np.frombuffer(self.data, np.uint8).take(nuls))
        nuls[longer] = [self.data.find(0, start) for start in starts[longer].tolist()]
        return nuls

    def slices(self, starts: Array, ends: Array) -> list[bytes]:
        data = self.data
        return [data[first:last] for first, last in zip(starts.tolist(), ends.tolist(), strict=True)]

    def number(self, starts: Array, ends: Array, *, any_digits: bool = False) -> tuple[list[bytes], Array]:
        """The distinct slices in order of appearance, and each slice's place among them.

        With `any_digits`, one stands for all that differ from it only in having one digit for another.
        """
        firsts, places = distinct(self.hashes(starts, ends, any_digits=any_digits))
        return self.slices(starts[firsts], ends[firsts]), places

    def hashes(self, starts: Array, ends: Array, *, any_digits: bool = False) -> Array:
        """The same in any text, and 0 for an empty slice. No slice ends before it starts."""
        lengths = ends - starts
        hashes = self._block_hashes(starts, lengths, any_digits)
        if len(long := np.flatnonzero(lengths > _BLOCK_BYTES)):
            counts = (lengths[long] - 1) // _BLOCK_BYTES
            skipped = ranges(np.ones_like(counts), counts) * _BLOCK_BYTES
            blocks = np.repeat(starts[long], counts) + skipped, np.repeat(lengths[long], counts) - skipped
            hashes[long] += np.add.reduceat(scramble(self._block_hashes(*blocks, any_digits)), counts.cumsum() - counts)
        return hashes

    def _block_hashes(self, starts: Array, lengths: Array, any_digits: bool) -> Array:
        """Of each slice's first block, and its length. The block is no wider than the longest needs."""
        count = -(-min(int(lengths.max(initial=1)), _BLOCK_BYTES) // 8)
        block = self.window(starts, 8 * count).view(np.uint8)
        if any_digits:
            block -= np.uint8(ord("0"))
            block *= (block > 9).view(np.uint8)
        words = block.view(np.uint64).reshape(-1, count)
        words &= _MASKS[:, :count].take(lengths, axis=0, mode="clip")
        words ^= words >> np.uint64(32)  # a product would lose most of a difference in the top bytes
        hashes: Array = words @ _FACTORS[:count] + lengths.view(np.uint64)
        return hashes
