"""Array steps that all layers share: taking and joining rows, runs of equal keys, hashes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from .model import Array

Columns: TypeAlias = dict[str, Array]
"""A table: equally long arrays by name."""

MIXER = np.uint64(0x9E3779B97F4A7C15)
"""An odd multiplier for hashing: 2**64 over the golden ratio."""


def is_constant(values: Array) -> bool:
    """Whether this is one value broadcast to every row, which costs nothing to move or store."""
    return values.strides == (0,)


@lru_cache(1 << 10)
def constant(value: int, count: int) -> Array:
    """It is read-only."""
    return np.ndarray(count, np.int64, np.int64(value).tobytes(), strides=(0,))


def pick(values: Array, rows: Array | slice) -> Array:
    """`rows` are positions or a slice, never a mask."""
    if isinstance(rows, slice):
        return values[rows]
    return constant(values[0], len(rows)) if is_constant(values) and len(values) else values.take(rows)


def take(table: Columns, rows: Array | slice) -> Columns:
    """A plain number that stands for a whole column is kept."""
    return {name: pick(values, rows) if getattr(values, "ndim", 0) else values for name, values in table.items()}


def where(table: Columns, wanted: Array) -> Columns:
    """The rows of a mask; the table itself if that is all of them."""
    return table if wanted.all() else take(table, np.flatnonzero(wanted))


def concatenate(tables: Sequence[Columns]) -> Columns:
    """Of tables that all have the columns of the first. These keep their types, and a constant stays one."""
    return {name: _end_to_end([table[name] for table in tables]) for name in tables[0]}


def _end_to_end(parts: list[Array]) -> Array:
    # A few rows that came from another process are no longer constant, which must not cost a whole column.
    value = next((part[0] for part in parts if is_constant(part) and len(part)), None)
    if isinstance(value, np.int64) and all(
        part[0] == value and (is_constant(part) or (len(part) < 256 and not np.ptp(part)))
        for part in parts
        if len(part)
    ):
        return constant(int(value), sum(map(len, parts)))
    return np.concatenate(parts)


def numbers_at(data: bytes | memoryview, positions: Array, dtype: str) -> Array:
    """The number at each of these byte positions, as int64. If all are aligned it is twice as fast."""
    size = np.dtype(dtype).itemsize
    if np.bitwise_or.reduce(positions) & size - 1:
        values: Array = np.ndarray(max(len(data) - size + 1, 0), dtype, data, strides=(1,))[positions]
    else:
        values = np.frombuffer(data, dtype, len(data) // size).take(positions >> size.bit_length() - 1)
    return values.astype(np.int64, copy=False)


def run_starts(*keys: Array) -> Array:
    """The positions at which any of these columns differs from the row before, 0 included."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        if not is_constant(key):
            changed[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changed)


def run_lengths(starts: Array, total: int) -> Array:
    lengths: Array = np.diff(starts, append=total)
    return lengths


def run_numbers(starts: Array, total: int, first: int = 0) -> Array:
    """For each row, the number of its run, counted from `first`."""
    return np.repeat(np.arange(first, first + len(starts)), run_lengths(starts, total))


def group_order(ids: Array) -> Array:
    """The stable order by small ids, which are not negative. numpy has a radix sort for narrow types only."""
    return np.argsort(ids.astype(np.min_scalar_type(int(ids.max(initial=0)))), kind="stable")


def run_edges(*keys: Array) -> tuple[Array, Array]:
    """The first and the last row of each run of equal keys."""
    firsts = run_starts(*keys)
    return firsts, np.append(firsts, len(keys[0]))[1:] - 1


def groups(places: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct value among these small ones, and its rows."""
    order = group_order(places)
    for first, last in zip(*(edge.tolist() for edge in run_edges(places.take(order))), strict=True):
        yield int(places[order[first]]), order[first : last + 1]


def totals_before(values: Array, firsts: Array, run: Array) -> Array:
    """For each row, the sum of those before it in its run. `run` is each row's place among `firsts`."""
    totals: Array = np.cumsum(values) - values
    totals -= totals.take(firsts).take(run)
    return totals


def running_max(values: Array, run: Array) -> Array:
    """Each step looks twice as far back as the last, so values that nearly ascend take only a few."""
    values, step = values.copy(), 1
    while len(rows := np.flatnonzero((values[:-step] > values[step:]) & (run[:-step] == run[step:]))):
        values[rows + step] = values.take(rows)
        step *= 2
    return values


def first_of_greatest(values: Array, starts: Array, greatest: Array) -> Array:
    """The position of the first value in each run that equals the run's `greatest`."""
    hits = np.flatnonzero(values == np.repeat(greatest, run_lengths(starts, len(values))))
    firsts: Array = hits[np.searchsorted(hits, starts)]
    return firsts


def count_below(values: Array, limits: Array) -> Array:
    """How many values lie below each limit. Where both nearly ascend, merging them is twice as fast as a search."""
    order = np.argsort(np.concatenate([limits, values]), kind="stable")
    places, counts = np.flatnonzero(order < len(limits)), np.empty(len(limits), np.int64)
    counts[order.take(places)] = places - np.arange(len(limits))
    return counts


def ranges(starts: Array, counts: Array) -> Array:
    """`start, start + 1, ...` for each start and count, end to end."""
    before = np.cumsum(counts) - counts
    positions: Array = np.repeat(starts - before, counts)
    positions += np.arange(len(positions))
    return positions


def scramble(values: Array) -> Array:
    """A well-mixed uint64 for each integer (the finaliser of SplitMix64)."""
    mixed = values.astype(np.uint64) + MIXER
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    result: Array = mixed ^ (mixed >> np.uint64(31))
    return result


def run_hashes(words: Array, starts: Array, lengths: Array) -> Array:
    """For each run of uint64 words, the polynomial that they are the factors of. One running sum serves all runs."""
    powers, inverses = _powers(max(len(words).bit_length(), 18))
    sums = np.zeros(len(words) + 1, np.uint64)
    mixed = np.right_shift(words, np.uint64(32), out=sums[1:])
    mixed ^= words
    mixed *= powers[: len(words)]
    np.cumsum(mixed, out=mixed)
    values = (sums.take(starts + lengths) - sums.take(starts)) * inverses.take(starts)
    return scramble(values + lengths.astype(np.uint64) * MIXER)


@lru_cache(2)
def _powers(bits: int) -> list[Array]:
    """Of an odd number, and of its inverse modulo 2**64."""
    return [np.cumprod(np.full(1 << bits, pow(0xD6E8FEB86659FD93, sign, 1 << 64), np.uint64)) for sign in (1, -1)]


def unique(*columns: Array | Sequence[int]) -> Array:
    """The distinct values of some columns, ascending. Sorting is many times as fast as `np.unique`."""
    values = np.sort(np.concatenate(columns, axis=None))
    return values.compress(np.append(True, values[1:] != values[:-1])[: len(values)])


def distinct(keys: Array) -> tuple[Array, Array]:
    """Where each distinct 64-bit key first stands, ascending; and each key's place among those.

    A hash table does this several times as fast as sorting. All rows write their number to a slot, and the first
    stays; those that find another key there try again with another hash.
    """
    everyone = np.arange(len(keys))
    keys = keys.view(np.uint64)
    leaders = _first_in_slot(keys, everyone)
    rows = np.flatnonzero(keys.take(leaders) != keys)
    mixed = keys.take(rows)
    while len(rows):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * MIXER
        found = _first_in_slot(mixed, everyone[: len(rows)])
        leaders[rows] = rows.take(found)
        again = np.flatnonzero(mixed.take(found) != mixed)
        rows, mixed = rows.take(again), mixed.take(again)
    firsts = np.flatnonzero(leaders == everyone)
    everyone[firsts] = np.arange(len(firsts))
    return firsts, everyone.take(leaders)


def _first_in_slot(keys: Array, rows: Array) -> Array:
    bits = len(keys).bit_length() + 1
    slots = keys * MIXER
    slots >>= np.uint64(64 - bits)
    table = np.empty(1 << bits, np.int32)
    table[slots.view(np.int64)[::-1].copy()] = rows[::-1].astype(np.int32)  # of repeated positions, the last is kept
    return table.take(slots.view(np.int64)).astype(np.int64)
