"""A worker's half of interning frames and stacks: hash them with numpy, and keep each distinct one once.

A stack's hash is the sum of a hash of each part with its depth, so it follows from the parent's by one addition.
"""

import numpy as np

from ...core.arrays import MIXER, distinct, ranges, run_hashes, run_lengths, scramble
from ...core.model import Array
from ...core.recent_ids import RecentIds
from ...parsers.contract import CHAINED, Values
from ..layout import FRAME, STACK
from .interning import Tables
from .stack_files import StackFiles

_SEGMENT_FRAMES = 16
_SEEN_ONCE = -1
_FLOOD = 1 << 13
_WATCHED = 64
"""One hash in so many."""


def intern_frames(tables: Tables, **columns: Values) -> Array:
    arrays = dict(zip(columns, np.broadcast_arrays(*map(np.atleast_1d, columns.values())), strict=True))
    hashes = np.zeros(len(arrays["name"]), np.uint64)
    for values in arrays.values():
        hashes ^= values.astype(np.uint64, copy=False)
        hashes *= MIXER
        hashes ^= hashes >> np.uint64(29)
    hashes *= MIXER
    recent = tables.recent_frames
    is_flood = _is_flood(recent, hashes)
    ids = np.zeros(len(hashes), np.int64) if is_flood else recent.find(hashes)
    if len(new := np.flatnonzero(ids == 0)):
        firsts, places = distinct(hashes.take(new))
        rows = new.take(firsts)
        records = np.empty(len(rows), FRAME)
        for name, values in arrays.items():
            records[name] = values.take(rows)
        hashes = hashes.take(rows)
        found = tables.frames(hashes, records.view(f"V{FRAME.itemsize}"))  # numpy moves these faster
        _remember(recent, hashes, found, is_flood)
        ids[new] = found.take(places)
    return ids


def _is_flood(recent: RecentIds, hashes: Array) -> bool:
    """Whether these are many and nearly all new. Remembering them would cost more than meeting a few again."""
    if len(hashes) < _FLOOD:
        return False
    known = recent.find(hashes.take(_watched(hashes))) != 0
    return len(known) >= _FLOOD // (2 * _WATCHED) and bool(known.mean() < 1 / 4)


def _remember(recent: RecentIds, hashes: Array, ids: Array, is_flood: bool) -> None:
    kept = _watched(hashes) if is_flood else slice(None)
    recent.add(hashes[kept], ids[kept])


def _watched(hashes: Array) -> Array:
    """The few that are remembered even in a flood, and so tell when it comes again."""
    return np.flatnonzero(hashes.view(np.uint8)[1::8] % _WATCHED == 0)


def intern_stacks(files: StackFiles, frames: Array, lengths: Array) -> Array:
    """Stacks are cut into segments. Each that two stacks start with is a node; all the rest of a stack is one more."""
    lengths = lengths.astype(np.int64)
    counts = -(-lengths // _SEGMENT_FRAMES)
    lasts = np.cumsum(counts) - 1
    above = ranges(np.zeros_like(counts), counts) * _SEGMENT_FRAMES
    depths = np.minimum(above + _SEGMENT_FRAMES, lengths.repeat(counts))
    starts = np.cumsum(depths - above) - (depths - above)
    words = frames.astype(np.int64, copy=False).view(np.uint64)
    steps = scramble(run_hashes(words, starts, depths - above) + scramble(above))
    hashes = np.cumsum(steps)
    hashes -= (hashes - steps)[above == 0].repeat(counts)

    # A segment closes a node if it is shared, or is a stack's last. A stack that is known whole needs no others.
    known = files.recent.find(hashes)
    places = distinct(hashes)[1]
    closes = (known != 0) | (np.bincount(places).take(places) > 1)
    closes[lasts] = True
    # Of what no other stack has, only the first segment is remembered. It becomes a node if it is met again.
    first_alone = np.flatnonzero(~closes & ((above == 0) | np.roll(closes, 1)))
    files.recent.add(hashes.take(first_alone), np.full(len(first_alone), _SEEN_ONCE))
    closes &= (known[lasts] <= 0).repeat(counts)
    closes[lasts] = True

    ends = np.flatnonzero(closes)
    firsts = np.append(0, ends + 1)[:-1]
    parents = np.where(above.take(firsts) == 0, -1, np.arange(len(ends)) - 1)
    sizes = depths.take(ends) - above.take(firsts)
    ids = _intern(files, hashes.take(ends), parents, frames, starts.take(firsts), sizes, depths.take(ends))
    stacks: Array = ids.take(np.searchsorted(ends, lasts))
    return stacks


def intern_tree(files: StackFiles, frames: Array, parents: Array) -> Array:
    """Rows that are `CHAINED` together make one node."""
    starts = np.flatnonzero(parents != CHAINED)
    lengths = run_lengths(starts, len(frames))
    lasts, node_of_last = starts + lengths - 1, np.full(len(frames) + 1, -1, np.int32)
    node_of_last[lasts] = np.arange(len(starts))
    parents = node_of_last[parents.take(starts).clip(-1, len(frames))].astype(np.int64)
    depths, rooted = _sum_to_root(lengths, parents)
    steps = scramble(frames.astype(np.int64) << 32 | ranges(depths - lengths + 1, lengths))
    hashes, _ = _sum_to_root(np.add.reduceat(steps, starts), parents)
    nodes = np.flatnonzero(rooted)
    places = np.append(np.cumsum(rooted) - 1, -1)
    ids = np.zeros(len(frames), np.int64)
    columns = hashes[nodes], places[parents[nodes]], frames, starts[nodes], lengths[nodes], depths[nodes]
    ids[lasts[nodes]] = _intern(files, *columns, _is_flood(files.recent, hashes))
    return ids


def _sum_to_root(values: Array, parents: Array) -> tuple[Array, Array]:
    """Each node's value plus its ancestors', by doubling; and whether it has a root at all."""
    sums, above = values.copy(), parents.copy()
    for _ in range(len(parents).bit_length() + 1):
        climbing = np.flatnonzero(above >= 0)
        if not len(climbing):
            break
        sums[climbing] += sums[above[climbing]]
        above[climbing] = above[above[climbing]]
    return sums, above < 0


def _intern(
    files: StackFiles,
    hashes: Array,
    parents: Array,
    frames: Array,
    starts: Array,
    lengths: Array,
    depths: Array,
    is_flood: bool = False,
) -> Array:
    """The id of each node. Its parent is a row, or -1. Those that were not seen lately are written here."""
    firsts, places = distinct(hashes)
    ids = np.zeros(len(firsts), np.int64) if is_flood else files.recent.find(hashes.take(firsts))
    if len(new := np.flatnonzero(ids <= 0)):
        rows = firsts.take(new)
        lengths = lengths.take(rows)
        if (count := int(lengths.sum())) < len(frames):
            frames = frames.take(ranges(starts.take(rows), lengths))
        first_node, first_frame = files.reserve_stacks(len(new), count)
        ids[new] = np.arange(first_node, first_node + len(new))
        nodes = np.empty(len(new), STACK)
        nodes["parent"] = np.append(ids.take(places), 0)[parents.take(rows)]
        nodes["start"] = first_frame + np.cumsum(lengths) - lengths
        nodes["length"], nodes["depth"] = lengths, depths.take(rows)
        files.write(first_node, first_frame, nodes, frames)
        _remember(files.recent, hashes.take(rows), ids.take(new), is_flood)
    return ids.take(places)
