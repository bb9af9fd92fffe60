"""Which file a descriptor named at a given moment.

    tables = DescriptorTables()
    history = tables.replay(when, owner, change, fd, value, asking=(owners, fds))  # the few calls that change a table
    files = files_at(history, owners, whens, fds)                                  # any number of questions, anywhere

An *owner* is any int64 for a process or a thread, and a *moment* any int64 that orders calls: a time or a file offset.
A history covers one batch of changes and stands alone, so a long trace can stash one for each of its parts.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import MIXER, distinct, run_lengths, run_numbers, run_starts, scramble, unique
from ...core.columns import sort_order
from ...core.model import Array
from ...core.numbering import integers
from ..contract import Values

History: TypeAlias = dict[str, Array]

_FD_BITS = 32
_MAX_EDITS = 8
_FEW_ENTRIES = 12
_FEW_COPIES = 256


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
    UNSHARE = 9
    """The owner goes on with a table of its own."""


_, _CLOSE, _DUP, _CLOSE_RANGE, _FLAG_RANGE, _FORK, _SHARE, _EXEC, _EXIT, _UNSHARE = map(int, Change)
"""For the loops, where looking up an enum's member would cost more than the rest."""


class _Edit(NamedTuple):
    """A change to many descriptors at once."""

    change: int
    first: int
    last: int
    flag: int

    def apply(self, fd: int, entry: int) -> int:
        if self.change == _EXEC:
            return 0 if entry & 1 else entry
        if not self.first <= fd <= self.last:
            return entry
        return 0 if self.change == _CLOSE_RANGE else entry & ~1 | self.flag


@dataclass(slots=True)
class _Table:
    """An entry is twice its file's id, plus 1 for close-on-exec; a closed descriptor has no file.

    So that a fork need not copy them, most entries are `inherited`: many tables have that dict, and none changes it.
    """

    number: int
    entries: dict[int, int] = field(default_factory=dict)
    inherited: dict[int, int] = field(default_factory=dict)
    edits: tuple[_Edit, ...] = ()
    """What has since happened to the inherited entries."""
    is_shared: bool = False

    def get(self, fd: int) -> int:
        if fd in self.entries:
            return self.entries[fd]
        entry = self.inherited.get(fd, 0)
        for edit in self.edits:
            entry = edit.apply(fd, entry)
        return entry

    def edit(self, edit: _Edit) -> None:
        self._fold()
        self.entries = {fd: edit.apply(fd, entry) for fd, entry in self.entries.items()}
        if self.inherited:
            self.edits += (edit,)

    def copy(self, number: int) -> "_Table":
        self._fold()
        return _Table(number, dict(self.entries), self.inherited, self.edits)

    def _fold(self) -> None:
        """Keep what is not inherited small. The square root balances the cost of this against that of each copy."""
        if len(self.entries) ** 2 > len(self.inherited) + _FEW_ENTRIES**2 or len(self.edits) > _MAX_EDITS:
            self.inherited = {fd: entry for fd in self.inherited | self.entries if (entry := self.get(fd)) > 1}
            self.entries, self.edits = {}, ()


class DescriptorTables:
    """The tables of all living owners. An owner never seen before has an empty one."""

    def __init__(self) -> None:
        self._tables: dict[int, _Table] = {}
        self._numbers = count(1)
        self._rows: list[int] = []
        """For each write to a whole table or a range: the changes it follows, the table, the descriptor, the entry."""
        self._owners: list[int] = []
        """Likewise three for each change of table: the step, the owner and the table."""
        self._asked: defaultdict[int, list[int]] = defaultdict(list)
        """The descriptors that each owner will ask about in this batch."""
        self._watched: defaultdict[int, set[int]] = defaultdict(set)
        """The same for each table, by its number."""

    def replay(
        self,
        when: Array,
        owner: Values,
        change: Values,
        fd: Values,
        value: Values,
        close_on_exec: Values = 0,
        *,
        asking: tuple[Array, Array],
    ) -> History:
        """Apply changes, whose moments must not fall. The history holds from the batch before up to the one after.

        It answers only for the owners and descriptors in `asking`, so it does not grow with what children inherit.
        """
        owner, change, fd, value, flag = (
            np.broadcast_to(np.asarray(column, np.int64), len(when))
            for column in (owner, change, fd, value, np.not_equal(close_on_exec, 0))
        )
        firsts = distinct_questions(*asking)
        for asker, asked in zip(*(column.take(firsts).tolist() for column in asking), strict=True):
            self._asked[asker].append(asked)
        for known in self._tables.keys() & {*self._asked, *unique(owner).tolist()}:
            self._assign(0, known, self._tables[known])
        step = np.arange(1, len(when) + 1)
        plain, is_copy = change <= _CLOSE, change == _DUP
        entry, is_write = (2 * value + flag) * (change == int(Change.OPEN)), plain | is_copy
        rows, origins = self._origins(owner, change, fd, value)
        plain[rows], is_copy[rows], entry[rows] = True, False, entry.take(origins) & ~1 | flag.take(rows)
        rows = _needed(plain, owner, fd)
        step_of, owner_of, change_of, fd_of, value_of, flag_of, entry_of, is_plain = (
            values.take(rows) for values in (step, owner, change, fd, value, flag, entry, plain)
        )
        columns = step_of, owner_of, change_of * ~is_plain, fd_of, np.where(is_plain, entry_of, value_of), flag_of
        entry[is_copy] = self._apply(zip(*(values.tolist() for values in columns), strict=True))

        history = {"when": np.asarray(when, np.int64)}
        owner_step, owners, numbers = integers(self._owners).reshape(-1, 3).T
        history |= _series("table", owners, owner_step, numbers, len(when) + 1)
        own = step, _latest(history, "table", owner, step), fd, entry
        written, rows = integers(self._rows).reshape(-1, 4).T, np.flatnonzero(is_write)
        step, number, fd, entry = (np.append(some, more.take(rows)) for some, more in zip(written, own, strict=True))
        for gathered in (self._rows, self._owners, self._asked, self._watched):
            gathered.clear()
        return history | _series("file", _slot(number, fd), step, entry >> 1, len(when) + 1)

    def _origins(self, owner: Array, change: Array, fd: Array, value: Array) -> tuple[Array, Array]:
        """Some changes that copy or flag one descriptor, and for each the open or close that its entry comes from.

        Those of `find` can be most of its changes. An origin is certain if the owner shares its table with nobody, and
        no change to more than one descriptor lies between.
        """
        is_copy, is_same = change == _DUP, fd == value
        is_flag = (change == _FLAG_RANGE) & is_same
        if len(rows := np.flatnonzero(is_copy & ~is_same | is_flag)) <= _FEW_COPIES:
            return rows[:0], rows[:0]
        shares = np.flatnonzero(change == _SHARE)
        known = self._tables.keys() & unique(owner.take(rows)).tolist()
        shared = unique(
            owner[shares], value[shares], integers([each for each in known if self._tables[each].is_shared])
        )
        rows = rows.compress(~np.isin(owner.take(rows), shared))

        keys, step = _stage_keys((change <= _DUP) | is_flag, owner), np.arange(1, len(owner) + 1)
        writes = _series("write", keys + fd, step, step, len(step) + 1) | {"when": step}
        # Each step points to the one that it reads: to 0 if that is unknown, and to itself if it reads none.
        source = np.append(0, step * (change <= _CLOSE))
        source[rows + 1] = found = _latest(writes, "write", keys.take(rows) + value.take(rows), rows)
        while ((earlier := source.take(found)) != found).any():
            source[rows + 1] = found = earlier
        return rows.compress(found), found.compress(found) - 1

    def _apply(self, changes: Iterable[tuple[int, ...]]) -> list[int]:
        """Returns the entry that each `DUP` makes. The kinds that can be most of a trace come first."""
        tables, copies = self._tables, []
        for step, owner, change, fd, value, flag in changes:
            if change == _EXIT:
                if tables.pop(owner, None):
                    self._owners += (step, owner, 0)
                continue
            source = value if change in (_FORK, _SHARE) else owner
            table = tables.get(source) or self._assign(step, source, _Table(next(self._numbers)))
            if change <= _CLOSE:
                table.entries[fd] = value
            elif change == _DUP:
                table.entries[fd] = entry = table.get(value) & ~1 | flag if fd != value else table.get(fd)
                copies.append(entry)
            elif change == _FLAG_RANGE and fd == value:
                table.entries[fd] = table.get(fd) & ~1 | flag
            elif change == _FORK:
                self._assign(step, owner, table.copy(next(self._numbers)))
            elif change == _SHARE:
                self._assign(step, owner, table).is_shared = True
            else:
                if change in (_EXEC, _UNSHARE) and table.is_shared:
                    table = self._assign(step, owner, table.copy(next(self._numbers)))
                if change != _UNSHARE:
                    self._edit(step, table, _Edit(change, fd, value, flag))
        return copies

    def _edit(self, step: int, table: _Table, edit: _Edit) -> None:
        watched = self._watched.get(table.number, ())
        lost = [fd for fd in watched if (entry := table.get(fd)) > 1 >= edit.apply(fd, entry)]
        table.edit(edit)
        self._write(step, table, lost)

    def _assign(self, step: int, owner: int, table: _Table) -> _Table:
        self._tables[owner] = table
        self._owners += (step, owner, table.number)
        if owner in self._asked:
            watched = self._watched[table.number]
            self._write(step, table, [fd for fd in self._asked[owner] if fd not in watched])
            watched.update(self._asked[owner])
        return table

    def _write(self, step: int, table: _Table, fds: list[int]) -> None:
        for fd in fds:
            self._rows += (step, table.number, fd, table.get(fd))


def distinct_questions(owner: Array, fd: Array) -> Array:
    """A row for each pair of an owner and a descriptor."""
    return distinct(scramble(owner.astype(np.uint64)) + fd.astype(np.uint64))[0]


def _stage_keys(goes_on: Array, owner: Array) -> Array:
    """A hash of each change's owner and stage, to which a descriptor may be added. A change may begin a new stage."""
    return scramble(np.cumsum(~goes_on).view(np.uint64) * MIXER + owner.astype(np.uint64)).view(np.int64)


def _needed(plain: Array, owner: Array, fd: Array) -> Array:
    """The changes that the live tables need. Only other kinds read them, so most opens and closes can be left out.

    Between two such, an owner's first use of a descriptor may give it a table, and its last decides the entry.
    """
    keys = _stage_keys(plain, owner) + fd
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
    order = np.argsort(step, kind="stable")
    order = order[sort_order(key.take(order))]
    key = key.take(order)
    firsts = run_starts(key)
    places = run_numbers(firsts, len(key)) * steps + step.take(order)
    return {f"{name}_keys": key.take(firsts), f"{name}_places": places, f"{name}_values": value.take(order)}


def _latest(history: History, name: str, key: Array, step: Array) -> Array:
    """The last value written for each key up to each step, or 0."""
    keys, places, values = (history[f"{name}_{column}"] for column in ("keys", "places", "values"))
    if not len(keys):
        return np.zeros(len(key), np.int64)
    firsts = run_starts(key)
    key = key.take(firsts)
    rank = keys.searchsorted(key)
    # An unknown key looks beyond all places, and finds none of its own there.
    rank[keys.take(rank, mode="clip") != key] = len(keys)
    first = (rank * (len(history["when"]) + 1)).repeat(run_lengths(firsts, len(step)))
    row = places.searchsorted(first + step, "right") - 1
    found: Array = values.take(row) * ((places.take(row) >= first) & (row >= 0))
    return found
