"""Kernel events as rows of integers, and what each column means."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeAlias

import numpy as np

from ...core.arrays import run_edges, take
from ...core.model import Array
from ..contract import Values

Rows: TypeAlias = dict[str, Array]
"""An int64 column for each of `COLUMNS`. `Op` says what `a`, `b` and `c` hold.

In a replay `thread` stays the same across an exec, and a further column, `shown`, has the thread to put an event on.
"""
COLUMNS = ("time", "locator", "cpu", "thread", "op", "name", "category", "detail", "a", "b", "c")


class Family(IntEnum):
    """Rows that depend on one another. Families are replayed side by side."""

    CALLS = 0
    SWITCHES = 1
    WAKES = 2
    DEVICES = 3
    MARKS = 4


class Op(IntEnum):
    SWITCH = 0
    """`thread` leaves the CPU in state `b`, and thread `a` takes it. Either may be 0, for nobody."""
    WAKE = 1
    """`thread` wakes thread `a`; `b` is the event's `common_flags`, or -1; `c` is 1 for a wake's second half."""
    DYING = 2
    """Thread `a` is about to be switched out for good."""
    ENTER = 3
    """A system call on descriptor `a` (else -1), or on the path in `detail`. `b` and `c` are as `calls` says."""
    EXIT = 4
    """It returns `a`; `b` and `c` are the ends of a pipe."""
    FORK = 5
    """`thread` starts thread `a`."""
    EXEC = 6
    PROCESS_FILE = 7
    """Descriptor `a` of process `b` is the file in `detail`."""
    TABLE_FILE = 8
    """The same, for the table of descriptors at kernel address `b`."""
    MAP = 9
    """`b` bytes at address `a` show the file in `detail`."""
    FAULT = 10
    """A page fault at address `a`."""
    PAGES = 11
    """`a` pages are allocated, or freed if it is negative."""
    BLOCK = 12
    """An event of block device `a`, at sector `b`; `c` is an `Edge` if it issues or completes a request, else -1."""
    MARK = 13
    """An instant if `b` is -1, else that `Edge`; on the kernel track if `a` is 1; pairing apart if `c` is 1."""
    PAIRABLE = 14
    """A mark that is an instant unless its partner's name occurs in the trace."""
    IRQ = 15
    """A mark whose detail is the name of interrupt `c`."""
    ENTER_NUMBERED = 16
    """ftrace can record a call both by name and by number. The two kinds pair apart."""
    EXIT_NUMBERED = 17
    UNMAP = 18
    """The opposite of `MAP`."""
    GONE = 19
    """Thread `a` has exited."""
    COUNTER = 20
    """A point of a counter of pid `a`; `b` is the bits of a float."""
    ASYNC = 21
    """`Edge` `b` of an async span of pid `a`, whose key is `c`."""


ABOUT_A_THREAD = (Op.SWITCH, Op.WAKE, Op.DYING, Op.FORK, Op.GONE)
"""Those whose `a` is a thread."""


def where(rows: Rows, wanted: Array) -> Rows:
    return rows if wanted.all() else take(rows, np.flatnonzero(wanted))


def join(parts: Sequence[tuple[int, dict[str, Values]]]) -> Rows:
    """One table from parts, given with their lengths. A column that a part lacks is 0."""
    total = sum(count for count, _ in parts)
    rows = {name: np.empty(total, np.int64) for name in COLUMNS}
    start = 0
    for count, part in parts:
        for name, values in rows.items():
            values[start : start + count] = part.get(name, 0)
        start += count
    return rows


def previous(values: Array, firsts: Array, carried: Array) -> Array:
    """Each row's predecessor in its group; for the first of a group, what was carried from the window before."""
    before = np.empty_like(values)
    before[1:] = values[:-1]
    before[firsts] = carried
    return before


class Timelines:
    """The latest change of each thread or CPU, carried from window to window."""

    def __init__(self, size: int, *columns: str) -> None:
        self.latest = {name: np.zeros(size, np.int64) for name in columns}

    def advance(self, owner: Array, changes: Rows) -> Rows:
        """The change before each of these, which are in order of owner and time."""
        firsts, lasts = run_edges(owner)
        before = {name: previous(changes[name], firsts, kept[owner[firsts]]) for name, kept in self.latest.items()}
        for name, kept in self.latest.items():
            kept[owner[lasts]] = changes[name][lasts]
        return before
