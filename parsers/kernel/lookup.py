"""Functions of integers, such as a tid's thread or a thread's track, applied to whole columns."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.arrays import distinct
from ...core.model import Array, Role, Track
from ..contract import Sink

_MIN_SLOTS = 1 << 12
_MAX_SLOTS = 1 << 16
_VACANT = np.iinfo(np.int64).min


class Lookup:
    """Calls `find` with the distinct keys that are not in its cache, which grows once it has proved too small."""

    def __init__(self, find: Callable[[list[int]], Array | Sequence[int]]) -> None:
        self._find = find
        self._keys = np.full(_MIN_SLOTS, _VACANT)
        self._values = np.zeros(_MIN_SLOTS, np.int64)
        self._misses = 0

    def __call__(self, keys: Array) -> Array:
        keys = keys.astype(np.int64, copy=False)
        slots = keys & (len(self._keys) - 1)
        values: Array = self._values.take(slots)
        missed = np.flatnonzero(self._keys.take(slots) != keys)
        if len(missed):
            new = keys.take(missed)
            firsts, places = distinct(new)
            new = new.take(firsts)
            found = np.asarray(self._find(new.tolist()), np.int64)
            values[missed] = found[places]
            self._keep(new, found)
        return values

    def _keep(self, keys: Array, values: Array) -> None:
        self._misses += len(keys)
        if 4 * self._misses > len(self._keys) < _MAX_SLOTS:
            kept = self._keys != _VACANT
            keys, values = np.append(self._keys[kept], keys), np.append(self._values[kept], values)
            self._keys, self._values = np.full(_MAX_SLOTS, _VACANT), np.zeros(_MAX_SLOTS, np.int64)
        slots = keys & (len(self._keys) - 1)
        self._keys[slots], self._values[slots] = keys, values


def labels(out: Sink, label: Callable[[int], str]) -> Lookup:
    """From a number to the string id of its label."""
    return Lookup(lambda numbers: out.strings(list(map(label, numbers))))


def thread_tracks(out: Sink, name: str = "", role: Role = Role.THREAD) -> Lookup:
    """From a thread to its track of this name."""
    return Lookup(lambda threads: out.tracks([Track(thread, role, name) for thread in threads]))


def system_tracks(out: Sink, role: Role, name: Callable[[int], str]) -> Lookup:
    """From the number of a CPU or a device to its track."""
    return Lookup(lambda numbers: out.tracks([Track(0, role, name(number)) for number in numbers]))


def end_rows(ids: Array) -> tuple[Array, Array]:
    """The first and the last row of each distinct id."""
    return len(ids) - 1 - last_rows(ids[::-1].copy()), last_rows(ids)


def last_rows(ids: Array) -> Array:
    """The last row of each distinct id. Ids are small and not negative."""
    last = np.full(int(ids.max(initial=0)) + 1, -1)
    last[ids] = np.arange(len(ids))
    rows: Array = last[last >= 0]
    return rows
