"""What Linux's system calls do to descriptors, for strace and the kernel's tracers alike.

A reader looks a call up in `CALLS`, reads from its arguments what its `Action` needs, and gives that to `changes`.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, take
from ...core.model import Array
from ..contract import Values
from .descriptors import Change

MAX_FD = (1 << 31) - 1
O_CLOEXEC = 0x80000
ALWAYS = -1

CLOSE_ON_EXEC = 1
"""This and the next are the bits of the `flags` column."""
CLONE_FILES = 2
"""A child shares its parent's table; or `unshare` or `close_range` ends such sharing."""


class Action(IntEnum):
    NONE = 0
    OPEN = 1
    """The result is a descriptor of file `value`."""
    PAIR = 2
    """So are the two descriptors in `pair`."""
    DUP = 3
    """The result is a copy of `fd`."""
    CLOSE = 4
    CLOSE_RANGE = 5
    """From the first of `pair` to the second; with `CLOSE_ON_EXEC` it only marks them."""
    SET_FLAGS = 6
    UNSHARE = 7
    CONTROL = 8
    """The reader makes it what its command is in `COMMANDS`, or nothing."""
    SPAWN = 9
    """The result is a new thread."""
    EXEC = 10
    LEAVE = 11


class Call(NamedTuple):
    action: Action
    made: str = ""
    """What to call a descriptor that comes from no path."""
    close_on_exec: int = 0
    """The bit of its flags that asks for that, or `ALWAYS`. strace prints its name, which ends in `CLOEXEC`."""
    flags: str = "flags"
    """The kernel's name for that argument."""


_CALLS = {
    "open openat openat2 open_tree open_by_handle_at": Call(Action.OPEN, "", O_CLOEXEC),
    "creat": Call(Action.OPEN),
    "socket": Call(Action.OPEN, "socket", O_CLOEXEC, "type"),
    "accept": Call(Action.OPEN, "socket"),
    "accept4": Call(Action.OPEN, "socket", O_CLOEXEC),
    "eventfd eventfd2": Call(Action.OPEN, "eventfd", O_CLOEXEC),
    "timerfd_create": Call(Action.OPEN, "timerfd", O_CLOEXEC),
    "signalfd signalfd4": Call(Action.OPEN, "signalfd", O_CLOEXEC),
    "epoll_create epoll_create1": Call(Action.OPEN, "eventpoll", O_CLOEXEC),
    "inotify_init inotify_init1": Call(Action.OPEN, "inotify", O_CLOEXEC),
    "fanotify_init": Call(Action.OPEN, "fanotify", 1),
    "memfd_create": Call(Action.OPEN, "memfd", 1),
    "memfd_secret": Call(Action.OPEN, "memfd", O_CLOEXEC),
    "userfaultfd": Call(Action.OPEN, "userfaultfd", O_CLOEXEC),
    "perf_event_open": Call(Action.OPEN, "perf_event", 8),
    "pidfd_open": Call(Action.OPEN, "pidfd", ALWAYS),
    "io_uring_setup": Call(Action.OPEN, "io_uring", ALWAYS),
    "mq_open": Call(Action.OPEN, "mqueue", ALWAYS),
    "pidfd_getfd": Call(Action.OPEN, "", ALWAYS),
    "fsopen fspick fsmount": Call(Action.OPEN, "", 1),
    "pipe pipe2": Call(Action.PAIR, "pipe", O_CLOEXEC),
    "socketpair": Call(Action.PAIR, "socket", O_CLOEXEC, "type"),
    "dup dup2 dup3": Call(Action.DUP, "", O_CLOEXEC),
    "close": Call(Action.CLOSE),
    "close_range": Call(Action.CLOSE_RANGE, "", 4),
    "fcntl fcntl64 ioctl": Call(Action.CONTROL, flags="arg"),
    "unshare": Call(Action.UNSHARE, flags="unshare_flags"),
    "fork vfork clone clone2 clone3": Call(Action.SPAWN, flags="clone_flags"),
    "execve execveat": Call(Action.EXEC),
    "exit exit_group": Call(Action.LEAVE),
}
CALLS = {name: call for names, call in _CALLS.items() for name in names.split()}
OTHER_CALL = Call(Action.NONE)


class Command(NamedTuple):
    call: str
    """How the call's name starts."""
    name: str
    number: int
    action: Action
    close_on_exec: int = 0


COMMANDS = (
    Command("fcntl", "F_DUPFD", 0, Action.DUP),
    Command("fcntl", "F_DUPFD_CLOEXEC", 1030, Action.DUP, ALWAYS),
    Command("fcntl", "F_SETFD", 2, Action.SET_FLAGS, 1),
    Command("ioctl", "FIONCLEX", 0x5450, Action.SET_FLAGS),
    Command("ioctl", "FIOCLEX", 0x5451, Action.SET_FLAGS, ALWAYS),
)

_COLUMNS = ("moment", "end_moment", "owner", "result", "fd", "value", "pair", "flags")


def pair_of(first: Array, second: Array) -> Array:
    """Two descriptors as one number; -1 if the first is unknown. A second that is no C int is the highest: `~0U`."""
    second = np.where((second < 0) | (second > MAX_FD), MAX_FD, second)
    return np.where((first >= 0) & (first <= MAX_FD), first << 32 | second, -1)


def changes(action: Array, calls: Columns) -> Columns:
    """The arguments of `DescriptorTables.replay`, which a stable sort by `when` puts in order.

    `calls` has `_COLUMNS`; a `result` is negative for a failure, and an `fd` or `pair` for one that is unknown.
    A descriptor is open from the end of the call that makes it, to the start of the one that closes it.
    """
    done, has_fd, has_pair = calls["result"] >= 0, calls["fd"] >= 0, calls["pair"] >= 0
    calls = {key: calls[key] for key in _COLUMNS}
    nothing = take(calls, slice(0))
    parts: list[Columns] = []

    def some(wanted: Action, also: Array | bool = True) -> Columns:
        return take(calls, rows) if len(rows := ((action == int(wanted)) & also).nonzero()[0]) else nothing

    def add(own: Columns, when: str, change: Values, fd: Values = 0, value: Values = 0, who: str = "owner") -> None:
        if own is not nothing or not parts:
            given = {"change": change, "fd": fd, "value": value, "close_on_exec": own["flags"] & CLOSE_ON_EXEC}
            columns = {key: np.full(len(own[when]), values, np.int32) for key, values in given.items()}
            parts.append({"when": own[when], "owner": own[who], **columns})

    own = some(Action.OPEN, done)
    add(own, "end_moment", Change.OPEN, own["result"], own["value"])
    own = some(Action.PAIR, done & has_pair)
    for fd in (own["pair"] >> 32, own["pair"] & MAX_FD):
        add(own, "end_moment", Change.OPEN, fd, own["value"])
    own = some(Action.DUP, done)
    add(own, "end_moment", Change.DUP, own["result"], own["fd"])
    own = some(Action.CLOSE, has_fd)  # Linux closes even when it reports an error
    add(own, "moment", Change.CLOSE, own["fd"])
    for unsharing in (Action.UNSHARE, Action.CLOSE_RANGE):
        add(some(unsharing, done & (calls["flags"] & CLONE_FILES != 0)), "moment", Change.UNSHARE)
    own = some(Action.CLOSE_RANGE, done & has_pair)
    ranged = np.where(own["flags"] & CLOSE_ON_EXEC, Change.FLAG_RANGE, Change.CLOSE_RANGE)
    add(own, "moment", ranged, own["pair"] >> 32, own["pair"] & MAX_FD)
    own = some(Action.SET_FLAGS, done & has_fd)
    add(own, "end_moment", Change.FLAG_RANGE, own["fd"], own["fd"])
    own = some(Action.SPAWN, calls["result"] > 0)
    inherited = np.where(own["flags"] & CLONE_FILES, Change.SHARE, Change.FORK)
    add(own, "moment", inherited, value=own["owner"], who="result")
    add(some(Action.EXEC, done), "end_moment", Change.EXEC)
    add(some(Action.LEAVE), "end_moment", Change.EXIT)
    return concatenate(parts)
