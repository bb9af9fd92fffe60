"""What is known about each system call: where it names its file, and what else its line means."""

import re
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from ..common.descriptor_calls import ALWAYS, CALLS, CLOSE_ON_EXEC, OTHER_CALL, Action


class Subject(IntEnum):
    NONE = 0
    PATH = 1
    """The first string; if that is empty, the first argument."""
    DESCRIPTOR = 2
    FIFTH_DESCRIPTOR = 3


class Effect(IntEnum):
    """What a line's `effect` column holds, if not an `Action`. For `Action.EXEC` and these, `value` is a name."""

    RENAME = max(Action) + 1
    ACCESS = auto()
    """It becomes one of the profiling points below, or nothing, once its path is read."""
    POLL = auto()
    """If the files of its descriptors have to be looked up, `value` stands for their list."""
    START = auto()
    END = auto()
    INSTANT = auto()


SAME_PROCESS = 4
"""One more bit of the `flags` column."""


class Syscall(NamedTuple):
    subject: Subject
    effect: Action | Effect
    made: str
    """What to call descriptors that come from no path."""
    flags: int


_SUBJECTS = {
    Subject.PATH: r"""open(at2?|_tree)? | creat | (old|l|oldl|newf|f(?=stata))?stat(at|fs|x)?(64)? | f?access(at2?)?
        | execve(at)? | (unlink|rename|mkdir|mknod|readlink|link|symlink)(at2?)? | rmdir | chdir | chroot | chmod
        | l?chown(32)? | fch(mod|own)at2? | truncate(64)? | utimes? | utimensat(_time64)? | futimesat
        | l?(get|set|list|remove)xattr | inotify_add_watch | name_to_handle_at | mount | umount2? | swapo(n|ff)""",
    Subject.DESCRIPTOR: r"""p?(read|write)(64|v2?)? | readahead | f(data)?sync | syncfs | sync_file_range2?
        | ftruncate(64)? | fallocate | (arm_)?fadvise64(_64)? | (old)?fstat(fs)?(64)? | _?l?lseek | close | dup[23]?
        | fcntl(64)? | ioctl | flock | getdents(64)? | fch(dir|mod|own(32)?) | f(get|set|list|remove)xattr
        | (send|recv)\w* | connect | bind | listen | accept4? | shutdown | [gs]etsockopt | get(sock|peer)name
        | (vm)?splice | tee | copy_file_range | epoll_p?wait2?""",
    Subject.FIFTH_DESCRIPTOR: "mmap2?",
}
_EFFECTS = {"prctl": Effect.RENAME} | dict.fromkeys(("access", "faccessat", "faccessat2"), Effect.ACCESS)
_EFFECTS |= dict.fromkeys(
    ("poll", "ppoll", "ppoll_time64", "select", "_newselect", "pselect6", "pselect6_time64"), Effect.POLL
)


@lru_cache(maxsize=1024)
def syscall(name: str) -> Syscall:
    subject = next((key for key, names in _SUBJECTS.items() if re.fullmatch(names, name, re.VERBOSE)), Subject.NONE)
    call = CALLS.get(name, OTHER_CALL)
    flags = CLOSE_ON_EXEC if call.close_on_exec == ALWAYS else 0
    return Syscall(subject, _EFFECTS.get(name, call.action), call.made, flags)
