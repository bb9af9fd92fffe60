"""Which file a descriptor named at a given moment.

    tables = DescriptorTables()
    history = tables.replay(when, owner, change, fd, value, asking=owners)  # the few calls that change a table
    files = files_at(history, owners, whens, fds)                           # any number of questions, in any process

An *owner* is any int64 for a process or a thread, and a *moment* any int64 that orders calls: a time or a file offset.
A history covers one batch of changes and stands alone, so a long trace can stash one for each of its parts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from typing import TypeAlias

import numpy as np

from .arrays import MIXER, distinct, group_order, scramble, unique
from .contract import Values
from .model import Array
from .numbering import integers

History: TypeAlias = dict[str, Array]

_FD_BITS = 32


class Change(IntEnum):
    """What a call does to its owner's table, and what `value` is."""

    OPEN = 0
    """`fd` names the file whose string id is `value`."""
    CLOSE = 1
    DUP = 2
    """`fd` names the same file as descriptor `value`."""
    CLOSE_RANGE = 3
    """Closes from `fd` to `value`, both included."""
    FLAG_RANGE = 4
    """Sets close-on-exec, or clears it, from `fd` to `value`."""
    FORK = 5
    """The owner starts with a copy of the table of owner `value`."""
    SHARE = 6
    """The owner uses the very table of owner `value`."""
    EXEC = 7
    """The owner goes on with a table of its own, without the close-on-exec entries."""
    EXIT = 8
    """The owner is gone, which frees its memory here."""


@dataclass(slots=True)
class _Table:
    number: int
    entries: dict[int, int]
    """For each open descriptor, twice its file's id, plus 1 for close-on-exec."""

    def within(self, first: int, last: int) -> list[int]:
        if last - first < len(self.entries):
            return [fd for fd in range(first, last + 1) if fd in self.entries]
        return [fd for fd in self.entries if first <= fd <= last]


class DescriptorTables:
    """The tables of all living owners. An owner never seen before has an empty one."""

    def __init__(self) -> None:
        self._tables: dict[int, _Table] = {}
        self._numbers = count(1)
        self._rows: list[int] = []
        """For each write to a whole table or a range: the changes it follows, the table, the descriptor, the entry."""
        self._owners: list[int] = []
        """Likewise three for each change of table: the step, the owner and the table."""

    def replay(
        self,
        when: Array,
        owner: Values,
        change: Values,
        fd: Values,
        value: Values,
        close_on_exec: Values = 0,
        *,
        asking: Array,
    ) -> History:
        """Apply changes, whose moments must not fall. The history holds from the batch before up to the one after.

        It answers only the owners in `asking`, so its size does not grow with those whose end was never recorded.
        """
        owner, change, fd, value, flag = (
            np.broadcast_to(np.asarray(column, np.int64), len(when))
            for column in (owner, change, fd, value, np.not_equal(close_on_exec, 0))
        )
        self._write_tables(unique(asking, owner, value[(change == Change.FORK) | (change == Change.SHARE)]).tolist())
        step = np.arange(1, len(when) + 1)
        plain = change <= Change.CLOSE
        entry = np.where(change == Change.OPEN, 2 * value + flag, 0)
        rows = _needed(plain, owner, fd)
        columns = (step, owner, change, fd, np.where(plain, entry, value), flag)
        copies = self._apply(zip(*(values.take(rows).tolist() for values in columns), strict=True))
        is_copy = change == Change.DUP
        entry[is_copy] = copies

        history = {"when": np.asarray(when, np.int64)}
        owner_step, owners, numbers = integers(self._owners).reshape(-1, 3).T
        history |= _series("table", owners, owner_step, numbers, len(when) + 1)
        own = step, _latest(history, "table", owner, step), fd, entry
        written, rows = integers(self._rows).reshape(-1, 4).T, np.flatnonzero(plain | is_copy)
        step, number, fd, entry = (np.append(some, more.take(rows)) for some, more in zip(written, own, strict=True))
        self._rows, self._owners = [], []
        return history | _series("file", _slot(number, fd), step, entry >> 1, len(when) + 1)

    def _apply(self, changes: Iterable[tuple[int, ...]]) -> list[int]:
        """Returns the entry that each `DUP` makes. The kinds that can be most of a trace come first."""
        tables, copies = self._tables, []
        opening, closing, copying, flagging = map(int, (Change.OPEN, Change.CLOSE, Change.DUP, Change.FLAG_RANGE))
        for step, owner, change, fd, value, flag in changes:
            table = tables.get(owner) or self._assign(step, owner, {})
            entries = table.entries
            if change == opening:
                entries[fd] = value
            elif change == closing:
                entries.pop(fd, None)
            elif change == copying:
                entries[fd] = entry = entries.get(value, 0) & ~1 | flag if fd != value else entries.get(fd, 0)
                copies.append(entry)
            elif change == flagging:
                for each in (fd,) if fd == value and fd in entries else table.within(fd, value):
                    entries[each] = entries[each] & ~1 | flag
            else:
                self._apply_rare(step, owner, change, fd, value)
        return copies

    def _apply_rare(self, step: int, owner: int, change: int, fd: int, value: int) -> None:
        table = self._tables[owner]
        if change == Change.CLOSE_RANGE:
            for closed in table.within(fd, value):
                del table.entries[closed]
                self._rows += (step, table.number, closed, 0)
        elif change == Change.EXEC:
            self._assign(step, owner, {kept: entry for kept, entry in table.entries.items() if not entry & 1})
        elif change == Change.EXIT:
            del self._tables[owner]
            self._owners += (step, owner, 0)
        else:
            parent = self._tables.get(value) or self._assign(step, value, {})
            if change == Change.FORK:
                self._assign(step, owner, dict(parent.entries))
            else:
                self._tables[owner] = parent
                self._owners += (step, owner, parent.number)

    def _assign(self, step: int, owner: int, entries: dict[int, int]) -> _Table:
        table = self._tables[owner] = _Table(next(self._numbers), entries)
        self._owners += (step, owner, table.number)
        self._write(step, table)
        return table

    def _write(self, step: int, table: _Table) -> None:
        for fd, entry in table.entries.items():
            self._rows += (step, table.number, fd, entry)

    def _write_tables(self, owners: list[int]) -> None:
        tables = {owner: self._tables[owner] for owner in owners if owner in self._tables}
        for owner, table in tables.items():
            self._owners += (0, owner, table.number)
        for table in {table.number: table for table in tables.values()}.values():
            self._write(0, table)


def _needed(plain: Array, owner: Array, fd: Array) -> Array:
    """The changes that the live tables need. Only other kinds read them, so most opens and closes can be left out.

    Between two such, an owner's first use of a descriptor may give it a table, and its last decides the entry.
    """
    keys = scramble(np.cumsum(~plain).view(np.uint64) * MIXER + owner.astype(np.uint64)) + fd.astype(np.uint64)
    needed = ~plain
    keys[needed] = 0
    needed[distinct(keys)[0]] = True
    needed[len(keys) - 1 - distinct(keys[::-1].copy())[0]] = True
    return np.flatnonzero(needed)


def files_at(history: History, owner: Array, when: Array, fd: Array) -> Array:
    """The string id of each descriptor's file, or 0 if unknown. A change counts only after its own moment."""
    step = np.searchsorted(history["when"], when)
    return _latest(history, "file", _slot(_latest(history, "table", owner, step), fd), step)


def _slot(table: Array, fd: Array) -> Array:
    """One key for a table and a descriptor, which is a C int."""
    slot: Array = table << _FD_BITS | np.asarray(fd, np.int64) & ((1 << _FD_BITS) - 1)
    return slot


def _series(name: str, key: Array, step: Array, value: Array, steps: int) -> History:
    """Values by key and step, as one sorted column of both."""
    keys = unique(key)
    rank, order = keys.searchsorted(key), np.argsort(step, kind="stable")
    order = order.take(group_order(rank.take(order)))
    place = rank * steps + step
    return {f"{name}_keys": keys, f"{name}_places": place.take(order), f"{name}_values": value.take(order)}


def _latest(history: History, name: str, key: Array, step: Array) -> Array:
    """The last value written for each key up to each step, or 0."""
    keys, places, values = (history[f"{name}_{column}"] for column in ("keys", "places", "values"))
    if not len(keys):
        return np.zeros(len(key), np.int64)
    rank = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
    first = rank * (len(history["when"]) + 1)
    row = np.searchsorted(places, first + step, "right") - 1
    return np.where((keys[rank] == key) & (row >= 0) & (places[row] >= first), values[row], 0)
