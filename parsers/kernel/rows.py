"""Kernel events as rows of integers, and what each column means."""

from enum import IntEnum
from typing import TypeAlias

import numpy as np

from ...core.arrays import run_edges
from ...core.model import Array

Rows: TypeAlias = dict[str, Array]
"""An int64 column for each of `COLUMNS`. Each `Op` has its own names for the three `OPERANDS`.

In a replay `thread` stays the same across an exec, and a further column, `shown`, has the thread to put an event on.
"""
OPERANDS = _A, _B, _C = "operand_1", "operand_2", "operand_3"
COLUMNS = ("time", "locator", "cpu", "thread", "op", "name", "category", "detail", *OPERANDS)
OTHER_THREAD = _A
"""The thread that takes the CPU, is woken or started, or ends: the ops of `ABOUT_A_THREAD` have one."""


class Family(IntEnum):
    """Rows that depend on one another. Families are replayed side by side."""

    CALLS = 0
    SWITCHES = 1
    WAKES = 2
    DEVICES = 3
    MARKS = 4


class Op(IntEnum):
    SWITCH = 0
    """`thread` leaves the CPU to the other thread. Either may be 0, for nobody."""
    WAKE = 1
    DYING = 2
    """The other thread is about to be switched out for good."""
    ENTER = 3
    EXIT = 4
    FORK = 5
    EXEC = 6
    PROCESS_FILE = 7
    """An `OpenFile` whose owner is a pid."""
    TABLE_FILE = 8
    """One whose owner is the kernel address of a table of descriptors."""
    MAP = 9
    FAULT = 10
    PAGES = 11
    BLOCK = 12
    MARK = 13
    PAIRABLE = 14
    """A `Mark` that is an instant unless its partner's name occurs in the trace."""
    IRQ = 15
    """A `Mark` whose detail is the name of its interrupt."""
    ENTER_NUMBERED = 16
    """ftrace can record a call both by name and by number. The two kinds pair apart."""
    EXIT_NUMBERED = 17
    UNMAP = 18
    GONE = 19
    """The other thread has exited."""
    COUNTER = 20
    ASYNC = 21
    CALLBACK = 22
    """A `Mark` whose detail is the symbol of a ROS 2 callback."""
    THREAD_SWITCH = 23
    """A `Switch` in a trace that does not tell what each CPU ran. The other thread may be running already."""
    SAMPLE = 24
    OFF_CPU = 25
    """A `Sample` of the stack with which `thread` leaves the CPU."""
    SEEN = 26
    """`thread` is running. It matters only before that thread's first switch."""


def among(*ops: Op) -> Array:
    """For each `Op`, whether it is one of these."""
    return np.array([op in ops for op in sorted(Op)])


ABOUT_A_THREAD = among(Op.SWITCH, Op.THREAD_SWITCH, Op.WAKE, Op.DYING, Op.FORK, Op.GONE)


class Switch:
    STATE = _B


class Wake:
    """The flags are the event's `common_flags`, or -1."""

    FLAGS, IS_SECOND_HALF = _B, _C


class Enter:
    """A system call on a descriptor (else -1), or on the path in `detail`. `calls.ARGUMENTS` says what the rest are."""

    FD, ARGUMENT, FLAGS = OPERANDS
    LENGTH, ADDRESS = _B, _C


class Exit:
    RESULT, READ_END, WRITE_END = OPERANDS


class OpenFile:
    """The file is in `detail`."""

    FD, OWNER, FLAGS = OPERANDS


class Memory:
    """For a fault, a map of the file in `detail`, and an unmap."""

    ADDRESS, LENGTH = _A, _B


class Pages:
    ALLOCATED = _A


class Block:
    """The `Edge` of an event that issues or completes a request; else -1."""

    DEVICE, SECTOR, EDGE = OPERANDS


class Mark:
    """An instant has the `Edge` -1."""

    ON_KERNEL_TRACK, EDGE, PAIRS_APART = OPERANDS
    IRQ = CALLBACK = _C


class Sample:
    STACK, WEIGHT, CPU_TIME = OPERANDS


class ProcessMark:
    """An edge of an async span, or a counter's point with the bits of its float."""

    PID, EDGE, KEY = OPERANDS
    VALUE = _B


def previous(values: Array, firsts: Array, carried: Array) -> Array:
    """Each row's predecessor in its group; for the first of a group, what was carried from the window before."""
    before = np.empty_like(values)
    before[1:] = values[:-1]
    before[firsts] = carried
    return before


def grown(values: Array, size: int, fill: int = 0) -> Array:
    """A column by thread, with room for the threads that have come since."""
    return np.pad(values, (0, max(size - len(values), 0)), constant_values=fill)


class Timelines:
    """The latest change of each thread or CPU, carried from window to window."""

    def __init__(self, *columns: str, size: int = 0) -> None:
        self.latest = {name: np.zeros(size, np.int64) for name in columns}

    def grow(self, size: int) -> None:
        self.latest = {name: grown(values, size) for name, values in self.latest.items()}

    def advance(self, owner: Array, changes: Rows) -> Rows:
        """The change before each of these, which are in order of owner and time."""
        firsts, lasts = run_edges(owner)
        before = {name: previous(changes[name], firsts, kept[owner[firsts]]) for name, kept in self.latest.items()}
        for name, kept in self.latest.items():
            kept[owner[lasts]] = changes[name][lasts]
        return before
