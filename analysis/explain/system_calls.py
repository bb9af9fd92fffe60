"""What system calls mean to a wait, and what their args say, however each recorder spells them."""

import re
from functools import lru_cache
from typing import Any

from ...core.errors import TraceError
from ...index.reading.args import read_args
from ...index.reading.store import Index, kept_on_index
from .threads import Event


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


READS = _names("read readv pread64 preadv recv recvfrom recvmsg recvmmsg splice mq_timedreceive msgrcv")
WRITES = _names("write writev pwrite64 pwritev send sendto sendmsg sendmmsg sendfile splice mq_timedsend msgsnd")
ACCEPTS = _names("accept accept4")
OPENS = _names("open openat openat2 creat")
POLLS = _names("poll ppoll select _newselect pselect6 epoll_wait epoll_pwait epoll_pwait2")
FORKS = _names("fork vfork clone clone3")
EXECS = _names("execve execveat")
CHILD_WAITS = _names("wait4 waitid waitpid")
SIGNAL_WAITS = _names("pause sigsuspend rt_sigsuspend rt_sigtimedwait")
SLEEPS = _names("nanosleep clock_nanosleep usleep sleep time.sleep")
FILE_LOCKS = _names("flock fcntl fcntl64")

_FUTEX_WAKES = {1, 3, 4, 5, 7, 10, 12}  # WAKE, REQUEUE, CMP_REQUEUE, WAKE_OP, UNLOCK_PI, WAKE_BITSET, CMP_REQUEUE_PI
_FUTEX_COMMANDS = {"WAIT": 0, "WAKE": 1, "REQUEUE": 3, "CMP_REQUEUE": 4, "WAKE_OP": 5, "LOCK_PI": 6, "UNLOCK_PI": 7}
_FUTEX_COMMANDS |= {"WAIT_BITSET": 9, "WAKE_BITSET": 10, "CMP_REQUEUE_PI": 12, "LOCK_PI2": 13}
_ERRORS = {2: "ENOENT", 4: "EINTR", 11: "EAGAIN", 13: "EACCES", 20: "ENOTDIR", 110: "ETIMEDOUT", 111: "ECONNREFUSED"}
_ERRORS |= {25: "ENOTTY", 29: "ESPIPE"}
_ANSWERS = _names("EAGAIN ETIMEDOUT ECHILD ENOTTY ESPIPE")
"""Errors that only say that there is nothing yet, or what kind of file it is."""
_AT_ONCE_NS = 1_000_000
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ENDS = re.compile(r'\[(.+)->([^,]+)(?:,".*)?\]')


def plain(name: str) -> str:
    """Without what 32-bit kernels add."""
    return name.removesuffix("_time64").removesuffix("_time32")


class Call:
    """A system call, or a library's call that waits, with its args."""

    def __init__(self, event: Event, args: dict[str, Any]) -> None:
        self.event, self.name, self.file, self._args = event, plain(event.name), event.detail, args
        self.text = text if isinstance(text := args.get("args"), str) else ""
        """strace's arguments."""
        self.outcome = str(args.get("result", args.get("ret", "")))

    def since(self, start: int) -> "Call":
        """As if it had begun then."""
        return Call(self.event._replace(start=start), self._args)

    @property
    def result(self) -> int | None:
        return _number(self.outcome)

    @property
    def error(self) -> str:
        result = self.result or 0
        return str(self._args.get("errno") or (_ERRORS.get(-result, f"error {-result}") if -4096 < result < 0 else ""))

    @property
    def has_failed(self) -> bool:
        """With an error that is more than an answer. A lock that is taken counts."""
        is_answer = self.error in _ANSWERS and self.name not in FILE_LOCKS
        return bool(self.error) and not (is_answer or self.was_interrupted)

    @property
    def writes_a_result(self) -> bool:
        """To anything but the standard streams, where a program also complains."""
        return self.name in WRITES and not self.error and _number(self.argument(0, "fd")) not in (1, 2)

    @property
    def was_interrupted(self) -> bool:
        return self.error == "EINTR" or self.error.startswith("ERESTART")

    @property
    def timed_out(self) -> bool:
        return self.error == "ETIMEDOUT" or (self.name in POLLS and self.result == 0)

    def polls_again_in(self, event: Event) -> bool:
        """Whether it is a poll that timed out, and the next call at once repeats it."""
        is_same = (event.name, event.detail) == (self.event.name, self.file)
        return self.name in POLLS and is_same and event.start - self.event.end < _AT_ONCE_NS and self.timed_out

    @property
    def address(self) -> str:
        """Of a connect: a path, or a host and a port."""
        port = re.search(r"port=htons\((\d+)\)", self.text)
        return (self.data or "") + (f":{port[1]}" if port else "")

    @property
    def saw_a_hang_up(self) -> bool:
        return "POLLHUP" in (self.text if self.name.startswith("epoll") else self.outcome)

    @property
    def sleeps(self) -> bool:
        """Scripts sleep by a select of no descriptors."""
        watches_nothing = (
            self.name in POLLS and not self.name.startswith("epoll") and self.argument(0, "n") in ("0", "NULL", "[]")
        )
        return self.name in SLEEPS or watches_nothing or kind_of(self.file) == "timerfd"

    @property
    def data(self) -> str | None:
        """The start of what was read or written."""
        found = _QUOTED.search(self.text.partition(", ")[2].rpartition("iov_base=")[2])
        return found[1] if found else None

    def argument(self, place: int, name: str) -> str:
        return "".join(self.text.split(", ")[place : place + 1]) if self.text else str(self._args.get(name, ""))

    @property
    def futex(self) -> tuple[int | None, int | None]:
        """Its address and value."""
        return _number(self.argument(0, "uaddr")), _number(self.argument(2, "val"))

    @property
    def _futex_command(self) -> int | None:
        text = self.argument(1, "op")
        if (number := _number(text)) is not None:
            return number & 0x7F
        return _FUTEX_COMMANDS.get(text.partition("|")[0].removeprefix("FUTEX_").removesuffix("_PRIVATE"))

    @property
    def wakes_futex(self) -> bool:
        return self.name == "futex" and self._futex_command in _FUTEX_WAKES

    @property
    def waits_for_lock(self) -> bool:
        """A contended mutex is 2 in glibc, and has its sign bit set in musl. Other futex waits are for news."""
        if self.name != "futex":
            return self.name in FILE_LOCKS or bool(re.search(r"(?i)(?:mutex|rwlock)\W?_?\w*lock", self.name))
        command, value = self._futex_command, self.futex[1] or 0
        return command in (6, 13) or (command == 0 and (value == 2 or value >= 1 << 31))

    @property
    def child(self) -> int | None:
        """The process that it started or reaped, or that sent this signal."""
        if found := re.search(r"si_pid=(\d+)", self.text):
            return int(found[1])
        result = _number(str(self._args.get("child_pid", self._args.get("child_tid", "")))) or self.result
        return result if result and result > 0 else None

    @property
    def ready_files(self) -> list[str]:
        """Of a poll or a select, as far as `strace -y` names them."""
        ready = re.findall(r"\d+", self.outcome.partition("(")[2].partition("left")[0])
        return [found[1] for fd in ready for found in re.finditer(rf"\b{fd}<(.+?)>(?=[, \]}}])", self.text)]

    @property
    def command_line(self) -> list[str]:
        """Of an exec."""
        words = _QUOTED.findall(self.text.partition("[")[2].rpartition("]")[0].partition("], [")[0])
        is_cut = not words or self.file.startswith(words[0])  # strace cuts arguments short, but not the path
        return [self.file, *words[1:]] if is_cut else words


def calls_of(index: Index, events: list[Event]) -> list[Call]:
    try:
        args = read_args(index.events([event.id for event in events])) if events else []
    except TraceError:  # the trace is gone, and only its index is left
        args = [{}] * len(events)
    return list(map(Call, events, args))


@kept_on_index(256)
def call_of(index: Index, event: Event) -> Call:
    return calls_of(index, [event])[0]


def _number(text: str) -> int | None:
    found = re.match(r"-?(?:0x[0-9a-f]+|0|[1-9]\d{0,19})", text)
    return int(found[0], 0) if found else None


@lru_cache(1024)
def kind_of(file: str) -> str:
    """`pipe`, `socket`, `eventfd`, `timerfd` and so on; `file` for a path; nothing if it is unknown."""
    if not file or re.fullmatch(r"fd -?\d+", file):
        return ""
    if re.match(r"(?:socket|UNIX|TCP|UDP|NETLINK)[\w-]*(?::\[|$)", file):
        return "socket"
    found = re.match(r"(?:anon_inode:\[?|\{)?(pipe|eventfd|timerfd|signalfd|eventpoll|inotify|pidfd)(?:$|[]:-])", file)
    return found[1] if found else "file"


def are_ends(one: str, other: str) -> bool | None:
    """Whether what is written to one file is read from the other. None if their names cannot tell."""
    kinds = {kind_of(one), kind_of(other)}
    if len(kinds - {""}) > 1:
        return False
    if "" in kinds:
        return None
    ends = [found.groups() for file in (one, other) if (found := _ENDS.search(file))]
    if len(ends) == 2:
        return ends[0] == ends[1][::-1]
    if kinds == {"file"}:
        return one.endswith(other.lstrip(".")) or other.endswith(one.lstrip("."))
    if kinds == {"pipe"} and ":" in one and ":" in other:
        return one == other
    return False if kinds == {"socket"} and one == other and ":" in one else None
