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
_CALLER = np.uint64(0xD6E8FEB86659FD93)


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


def chain_stacks(
    out: Sink,
    maps: AddressMaps,
    chains: Chains,
    frame_ids: Callable[[Sink, ChainFrames], Array] = unnamed_frames,
    recent: RecentIds | None = None,
) -> Array:
    """Each sample's stack id. A format that carries its own symbols passes `frame_ids`, to name frames with them.

    With one `recent` for all batches of these `maps`, chains and frames seen before cost almost nothing.
    Memory use is about twelve times the size of the chains.
    """
    recent = recent or RecentIds(slot_bits=1)
    versions = maps.versions(chains.pids, chains.times)
    kernel_versions = maps.versions(np.full(len(versions), KERNEL_PID), chains.times)
    contexts = scramble(scramble(chains.pids.astype(np.int64) << 32 | versions) ^ kernel_versions.astype(np.uint64))
    stacks = np.zeros(len(versions), np.int64)

    def intern(rows: Array, words: Array, starts: Array, lengths: Array) -> None:
        if not len(rows):
            return
        hashes = run_hashes(words, starts, lengths) + contexts[rows] + scramble(chains.modes[rows])
        stacks[rows] = recent.find(hashes)
        if not len(new := np.flatnonzero(stacks[rows] == 0)):
            return
        firsts, places = distinct(hashes[new])
        firsts = new[firsts]
        samples = rows[firsts]
        words = words.take(ranges(starts[firsts], lengths[firsts]))
        runs = _split_at_markers(words, lengths[firsts], chains.modes[samples])
        if not len(runs.lengths):
            return
        words = words[runs.holds]
        run_samples, leaves = samples[runs.chains], np.cumsum(runs.lengths) - runs.lengths
        in_kernel = runs.modes == Mode.KERNEL
        spaces = np.where(in_kernel, scramble(kernel_versions[run_samples]), contexts[run_samples])
        keys = np.repeat(spaces + scramble(-runs.modes), runs.lengths)
        keys[leaves] += _CALLER
        keys ^= words
        keys *= MIXER
        frames = recent.find(keys)
        unknown = np.flatnonzero(frames == 0)
        positions, frame_places = distinct(keys.take(unknown))
        positions = unknown.take(positions)

        run = np.searchsorted(leaves, positions, "right") - 1
        sample, kernel = run_samples[run], in_kernel[run]
        is_caller = (positions != leaves[run]) & (words[positions] > 0)
        is_link = is_caller & (words[positions] & ~_USER_ADDRESS_BITS == _LINK_TAG)
        addresses = np.where(is_link, words[positions] ^ _LINK_TAG, words[positions]) - is_caller
        mappings, mapping_places = maps.mappings(
            np.where(kernel, KERNEL_PID, chains.pids[sample]),
            np.select([kernel, runs.modes[run] == Mode.USER], [kernel_versions[sample], versions[sample]]),
            addresses,
        )
        mapping_ids = out.mappings(mappings)[mapping_places]
        if maps.unplaced_kernel and kernel.any():
            mapping_ids[kernel & (mapping_ids == 0)] = out.mappings([maps.unplaced_kernel])[0]
        kinds = np.select([kernel, is_link], [FrameKind.KERNEL, FrameKind.LINK], FrameKind.NATIVE)
        found = frame_ids(out, ChainFrames(chains.pids[sample], addresses, is_caller, mapping_ids, kinds))
        frames[unknown] = found.take(frame_places)
        recent.add(keys.take(positions), found)

        depths = np.bincount(runs.chains, runs.lengths, len(firsts)).astype(np.int64)
        filled = np.flatnonzero(depths)[::-1]  # backwards, so that each chain's outermost frame comes first
        ids = np.zeros(len(firsts), np.int64)
        ids[filled] = out.stacks(frames[::-1], depths[filled])
        stacks[rows[new]] = ids[places]
        recent.add(hashes[firsts], ids)

    rows = np.flatnonzero(chains.lengths)
    intern(rows, chains.words, chains.starts[rows], chains.lengths[rows])
    rows = np.flatnonzero(stacks == 0)
    intern(rows, np.minimum(chains.ips, _FIRST_MARKER - np.uint64(1)), rows, np.ones(len(rows), np.int64))
    return stacks


class _Runs(NamedTuple):
    """Stretches of addresses in one mode. The first of each is exact, and the rest are return addresses."""

    chains: Array
    lengths: Array
    modes: Array
    holds: Array
    """For each word, whether it is in one of them."""


def _split_at_markers(words: Array, lengths: Array, modes: Array) -> _Runs:
    """`words` holds the chains end to end."""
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
    return _Runs(chains[kept], counts[kept], modes[kept].astype(np.int64), holds)
