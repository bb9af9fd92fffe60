"""From call chains as the kernel's perf interface writes them to stack ids.

A chain is uint64 words, leaf first. A *marker* among them gives the mode of the addresses that follow it.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...core.arrays import MIXER, distinct, ranges, run_hashes, scramble
from ...core.model import Array, FrameKind
from ...core.recent_ids import RecentIds
from ..contract import Sink
from .address_maps import KERNEL_PID, AddressMaps

_FIRST_MARKER = np.uint64((1 << 64) - 4095)
_KERNEL_MARKER, _USER_MARKER = -128, -512
_DEFERRED_MARKER = -640
"""Followed by a cookie that stands for the user part of the chain."""
_USER_ADDRESS_BITS = np.uint64((1 << 48) - 1)
_LINK_TAG = np.uint64(0x8001 << 48)
"""Above those bits, it marks an address that came from the link register."""
_LEAF = np.uint64(0xD6E8FEB86659FD93)


class Mode(IntEnum):
    """As in a perf record's header. Other values are a hypervisor or a guest, whose maps are not known."""

    KERNEL = 1
    USER = 2


class Chains(NamedTuple):
    """A batch of samples. Every column but `words` has a row for each."""

    words: Array
    """uint64; the chains lie anywhere in it."""
    starts: Array
    lengths: Array
    pids: Array
    times: Array
    modes: Array
    """The `Mode` until the first marker."""
    ips: Array
    """uint64; the one frame of a sample whose chain holds no address."""


class ChainFrames(NamedTuple):
    """The distinct frames of a batch."""

    pids: Array
    addresses: Array
    """uint64, already moved back by 1 where `is_caller`."""
    is_caller: Array
    mappings: Array
    """Ids."""
    kinds: Array


def unnamed_frames(out: Sink, frames: ChainFrames) -> Array:
    return out.frames(0, frames.mappings, frames.kinds, frames.addresses)


def with_link_registers(chains: Chains, links: Array, maps: AddressMaps) -> Chains:
    """On AArch64 a leaf function stores no frame, so the chain skips its caller, which is in the link register.

    That is put after the first user address, unless the chain has it there already or it points at no code.
    """
    words, stops = chains.words.take(ranges(chains.starts, chains.lengths)), np.cumsum(chains.lengths)
    leaves = np.flatnonzero(words.view(np.int64) == _USER_MARKER) + 1
    rows = stops.searchsorted(leaves)
    leaves, rows = leaves[leaves < stops[rows]], rows[leaves < stops[rows]]
    links = links[rows] & _USER_ADDRESS_BITS  # the rest may be a pointer authentication code
    versions = maps.versions(chains.pids[rows], chains.times[rows])
    is_code = (links > 0) & ((maps.find(versions, links) > 0) | (maps.find(versions, words[leaves]) == 0))
    is_there = (leaves + 1 < stops[rows]) & (words.take(leaves + 1, mode="clip") & _USER_ADDRESS_BITS == links)
    wanted = is_code & ~is_there
    lengths = chains.lengths + np.bincount(rows[wanted], minlength=len(stops))
    words = np.insert(words, leaves[wanted] + 1, links[wanted] | _LINK_TAG)
    return chains._replace(words=words, starts=np.cumsum(lengths) - lengths, lengths=lengths)


class ChainStacks:
    """Turns chains into stack ids, for one set of maps. Workers forked after it was made share what it has seen.

        chain, in its process, at a version of the maps ── hash ──► stack id
        address, leaf or caller, in its address space ──── hash ──► frame id

    Each hash covers all that its id depends on. So only a new chain is split into addresses, and only a new address
    is looked up. A format that carries its own symbols passes `frame_ids`, to name frames with them.
    """

    def __init__(self, maps: AddressMaps, frame_ids: Callable[[Sink, ChainFrames], Array] = unnamed_frames) -> None:
        self.maps, self._frame_ids = maps, frame_ids
        self._recent_stacks, self._recent_frames = RecentIds(), RecentIds(slot_bits=18)

    def ids(self, out: Sink, chains: Chains) -> Array:
        """Each sample's stack. Memory use is about twelve times the size of the chains."""
        stacks = np.zeros(len(chains.pids), np.int64)
        if len(rows := np.flatnonzero(chains.lengths)):
            stacks[rows] = self._stacks(out, Chains(chains.words, *(column[rows] for column in chains[1:])))
        if len(rows := np.flatnonzero(stacks == 0)):
            ips = np.minimum(chains.ips, _FIRST_MARKER - np.uint64(1))
            stacks[rows] = self._stacks(
                out, Chains(ips, rows, np.ones_like(rows), *(each[rows] for each in chains[3:]))
            )
        return stacks

    def _stacks(self, out: Sink, chains: Chains) -> Array:
        """0 for a chain that holds only markers. None is empty."""
        versions = self.maps.versions(chains.pids, chains.times)
        kernel_versions = self.maps.versions(np.full(len(versions), KERNEL_PID), chains.times)
        contexts = scramble(scramble(chains.pids.astype(np.int64) << 32 | versions) ^ kernel_versions.view(np.uint64))
        hashes = run_hashes(chains.words, chains.starts, chains.lengths) + contexts + scramble(chains.modes)

        def make(rows: Array) -> Array:
            words = chains.words.take(ranges(chains.starts[rows], chains.lengths[rows]))
            addresses, runs = _split_at_markers(words, chains.lengths[rows], chains.modes[rows])
            ids, samples = np.zeros(len(rows), np.int64), rows[runs.chains]
            if len(addresses):
                modes = [runs.modes == Mode.KERNEL, runs.modes == Mode.USER]
                run_versions = np.select(modes, [kernel_versions[samples], versions[samples]])
                frames = self._frames(out, addresses, runs, chains.pids[samples], run_versions)
                depths = np.bincount(runs.chains, runs.lengths, len(rows)).astype(np.int64)
                filled = np.flatnonzero(depths)[::-1]  # backwards, so that each chain's outermost frame comes first
                ids[filled] = out.stacks(frames[::-1], depths[filled])
            return ids

        return _remembered(self._recent_stacks, hashes, make)

    def _frames(self, out: Sink, words: Array, runs: "_Runs", pids: Array, versions: Array) -> Array:
        """The frame of each word. `pids` and `versions` have a row for each run. All processes share the kernel's."""
        leaves, in_kernel = np.cumsum(runs.lengths) - runs.lengths, runs.modes == Mode.KERNEL
        owners = np.where(in_kernel, KERNEL_PID, pids).astype(np.int64)
        hashes = np.repeat(scramble(scramble(owners << 32 | versions) + runs.modes.view(np.uint64)), runs.lengths)
        hashes[leaves] += _LEAF
        hashes ^= words
        hashes *= MIXER

        def make(rows: Array) -> Array:
            run, word = np.searchsorted(leaves, rows, "right") - 1, words[rows]
            is_kernel, is_caller = in_kernel[run], (rows != leaves[run]) & (word > 0)
            is_link = is_caller & (word & ~_USER_ADDRESS_BITS == _LINK_TAG)
            addresses = np.where(is_link, word ^ _LINK_TAG, word) - is_caller
            mappings, places = self.maps.mappings(owners[run], versions[run], addresses)
            mapping_ids = out.mappings(mappings)[places]
            if self.maps.unplaced_kernel and is_kernel.any():
                mapping_ids[is_kernel & (mapping_ids == 0)] = out.mappings([self.maps.unplaced_kernel])[0]
            kinds = np.select([is_kernel, is_link], [FrameKind.KERNEL, FrameKind.LINK], FrameKind.NATIVE)
            return self._frame_ids(out, ChainFrames(pids[run], addresses, is_caller, mapping_ids, kinds))

        return _remembered(self._recent_frames, hashes, make)


def _remembered(recent: RecentIds, hashes: Array, make: Callable[[Array], Array]) -> Array:
    """The id of each hash. `make` is given one row for each that was not seen lately."""
    ids = recent.find(hashes)
    if len(new := np.flatnonzero(ids == 0)):
        firsts, places = distinct(hashes.take(new))
        made = make(rows := new.take(firsts))
        recent.add(hashes.take(rows), made)
        ids[new] = made.take(places)
    return ids


class _Runs(NamedTuple):
    """Stretches of addresses in one mode. The first of each is exact, and the rest are return addresses."""

    chains: Array
    lengths: Array
    modes: Array


def _split_at_markers(words: Array, lengths: Array, modes: Array) -> tuple[Array, _Runs]:
    """`words` holds the chains end to end. Returns their addresses alone, and the runs that those form."""
    chain_starts = np.cumsum(lengths) - lengths
    opens = words >= _FIRST_MARKER
    holds = ~opens
    opens[chain_starts] = True
    cuts = np.flatnonzero(opens)
    chains = np.searchsorted(chain_starts, cuts, "right") - 1
    is_marker, markers = words[cuts] >= _FIRST_MARKER, words[cuts].view(np.int64)
    modes = np.select(
        [~is_marker, markers == _KERNEL_MARKER, markers == _USER_MARKER], [modes[chains], Mode.KERNEL, Mode.USER]
    )
    starts = cuts + is_marker
    counts = np.append(cuts[1:], len(words)) - starts
    kept = (counts > 0) & (markers != _DEFERRED_MARKER)
    holds[ranges(starts[~kept], counts[~kept])] = False
    return words[holds], _Runs(chains[kept], counts[kept], modes[kept].astype(np.int64))
