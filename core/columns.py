"""Making, sorting and narrowing tables of int64 columns."""

import ctypes
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from .arrays import Columns, constant, group_order, is_constant, pick, run_lengths, run_starts, take
from .model import Array

NUMPY_WIDTHS = (0, 1, 2, 4, 8)


def reuse_freed_memory(megabytes: int = 16) -> None:
    """Spare arrays most of their page faults. None of these blocks is touched.

    Freeing the first makes glibc keep freed arrays for reuse, up to twice its size, which must be under 32 MB. So the
    others come from its heap, for which numpy asks for huge pages, as it does for any large array.
    """
    np.empty(megabytes << 20, np.uint8)
    _ = [np.empty(megabytes - 2 << 20, np.uint8) for _ in range(2)]


def return_freed_memory() -> None:
    """Before a fork, if much was freed: each worker would write to those pages, and so have a copy of them."""
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def length(table: Columns) -> int:
    return len(next(iter(table.values()))) if table else 0


def complete(given: Mapping[str, Array | Sequence[int] | int], names: Collection[str]) -> Columns:
    """An int64 table with exactly these columns. A number stands for every row, and a column left out is 0."""
    if unknown := given.keys() - names:
        raise KeyError(f"no such column: {', '.join(unknown)}")
    arrays = {name: np.asarray(values).astype(np.int64, copy=False) for name, values in given.items()}
    count = next((len(values) for values in arrays.values() if values.ndim), 1)
    table = dict.fromkeys(names, constant(0, count))
    return table | {name: values if values.ndim else constant(int(values), count) for name, values in arrays.items()}


def only(table: Columns, names: Iterable[str]) -> Columns:
    return {name: table[name] for name in names}


def writable(table: Columns) -> Columns:
    """With constants spelled out, for those who change columns in place."""
    return {name: values if values.flags.writeable else values.copy() for name, values in table.items()}


def bounds(values: Array) -> tuple[int, int]:
    if is_constant(values):
        return int(values[0]), int(values[0])
    return int(values.min()), int(values.max())


def width_for(spread: int, widths: Sequence[int] = NUMPY_WIDTHS) -> int:
    """The bytes needed for values from 0 to `spread`."""
    return next(width for width in widths if spread < 1 << 8 * width)


def widen(stored: Array, base: int) -> Array:
    """Undo `values - base`, stored unsigned; both steps wrap round."""
    values = stored.astype(np.int64)
    if base:
        values += base
    return values


def sort_order(*keys: Array) -> Array | slice:
    """The stable order by the first key, then the second, and so on; `slice(None)` if it is the present one.

    Sorting plain int64 is ten times as fast as `argsort` and twenty times as fast as `lexsort`. So the leading bits
    of the keys are packed above the row number, and only rows that tie on those bits are sorted again by the rest.
    """
    count = len(keys[0])
    if count < 2 or _is_sorted(keys):
        return slice(None)
    keys = tuple(key for key in keys if not is_constant(key))
    if len(keys) > 1 and _is_sorted(keys[1:]):  # as events are by time, before they are grouped by track
        keys = keys[:1]
    row_bits = count.bit_length()
    room = 63 - row_bits
    packed: Array = constant(0, count)
    rest: list[Array] = []
    for key in keys:
        if not room:
            rest.append(key)
            continue
        low, high = bounds(key)
        bits = (high - low).bit_length()
        if not bits:
            continue
        part = np.subtract(key, low, dtype=np.int64)
        if bits > room:
            rest.append(key)
            part = (part.view(np.uint64) >> np.uint64(bits - room)).view(np.int64)
            bits = room
        room -= bits
        if not is_constant(packed):
            packed <<= bits
            part |= packed
        packed = part
    if 63 - row_bits - room <= 16:
        return group_order(packed)
    packed <<= row_bits
    packed |= np.arange(count)
    packed.sort(kind="stable" if _is_few_stretches(packed) else None)
    order = packed & ((1 << row_bits) - 1)
    if rest:
        packed >>= row_bits
        same = packed[1:] == packed[:-1]
        if same.any() and not (len(keys) == 1 and _is_sorted([keys[0].take(order)])):
            _sort_ties(order, same, rest)
    return order


def _is_few_stretches(values: Array) -> bool:
    """Whether sorting only moves a few long stretches, as when runs are joined. Merging those is quicker."""
    if len(values) < 1 << 14 or np.count_nonzero(values[1:] < values[:-1]) > len(values) >> 10:
        return False
    return int(np.count_nonzero(np.diff(values[:: len(values) >> 10].argsort()) != 1)) < 128


def _sort_ties(order: Array, same_as_next: Array, keys: list[Array]) -> None:
    follows = np.concatenate([[False], same_as_next])
    tied = np.flatnonzero(follows | np.concatenate([same_as_next, [False]]))
    rows = order[tied]
    opens = ~follows[tied]
    group = np.cumsum(opens) - 1
    first, *others = (pick(key, rows) for key in keys)
    # Within a tie the first key differs only in the bits that were cut off: drop the others, so that sorting ends.
    first = first - np.minimum.reduceat(first, np.flatnonzero(opens))[group]
    order[tied] = rows[sort_order(group, first, *others)]


def _is_sorted(keys: Sequence[Array]) -> bool:
    undecided: Array | None = None
    for key in keys:
        if is_constant(key):
            continue
        before, after = key[:-1], key[1:]
        falls, ties = before > after, before == after
        if undecided is not None:
            falls &= undecided
            ties &= undecided
        if falls.any():
            return False
        if not ties.any():
            return True
        undecided = ties
    return True


def sorted_narrow(*parts: Array) -> tuple[Array, int]:
    """All their values in order, as `widen` takes them. Four bytes sort twice as fast as eight."""
    limits = [limit for part in parts if len(part) for limit in bounds(part)] or [0]
    low, done = min(limits), 0
    stored = np.empty(sum(map(len, parts)), f"u{max(width_for(max(limits) - low), 4)}")
    for part in parts:
        np.subtract(part, low, out=stored[done : (done := done + len(part))], casting="unsafe")
    stored.sort()
    return stored, low


def sort_table(table: Columns, *names: str) -> Columns:
    keys = [table[name] for name in names]
    varying = [name for name, values in table.items() if not is_constant(values)]
    if len(varying) == 1 and varying[0] in names and not _is_sorted(keys):
        return table | {varying[0]: widen(*sorted_narrow(table[varying[0]]))}
    return take(table, sort_order(*keys))


def joint_clock(groups: Array, *times: Array) -> list[Array]:
    """Each column of times, moved onto one clock on which every group comes after the one before.

    Order and equality within a group are kept, so one search or sort serves thousands of tracks. `groups` ascends.
    """
    if groups[0] == groups[-1]:
        return list(times)
    starts = run_starts(groups)
    lengths = run_lengths(starts, len(groups))
    low = np.minimum.reduce([np.minimum.reduceat(values, starts) for values in times])
    spread = np.maximum.reduce([np.maximum.reduceat(values, starts) for values in times]) - low + 1
    if spread.sum(dtype=np.float64) >= 2.0**62:
        ranks = np.unique(np.concatenate(times), return_inverse=True)[1]
        return joint_clock(groups, *np.split(ranks, len(times)))
    shift = np.repeat(np.cumsum(spread) - spread - low, lengths)
    return [values + shift for values in times]
