"""Paths of symbol files, on this machine or under a sysroot.

Paths come from the trace, so only regular files are opened, and none outside the sysroot if there is one.
"""

import re
from contextlib import suppress
from pathlib import Path

KERNEL = "[kernel.kallsyms]"
FILELESS = ("[anon]", "[unknown]")

_OFFSET = re.compile(r"(.+)@(?:0[xX]([0-9a-fA-F]{1,16})|([0-9]{1,20}))", re.DOTALL)
_MAX_LINKS = 40


class Files:
    def __init__(self, sysroot: Path | None) -> None:
        self.sysroot = sysroot
        self.seen: dict[str, str] = {}
        """Each path that was asked for, and the `state_of` its file."""

    def regular(self, path: str) -> Path | None:
        self.seen[path] = ""
        with suppress(OSError, ValueError):
            found = _under(self.sysroot, path) if self.sysroot else Path(path)
            if path.startswith("/") and found.is_file():
                self.seen[path] = state_of(found)
                return found
        return None


def state_of(path: Path) -> str:
    """It changes when the file does. Empty if there is none."""
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


def split_offset(argument: str) -> tuple[Path, int | None]:
    """The parts of `FILE[@OFFSET]`."""
    if found := _OFFSET.fullmatch(argument):
        return Path(found[1]), int(found[2], 16) if found[2] else int(found[3])
    return Path(argument), None


def _under(root: Path, path: str) -> Path:
    """`path` as a program would see it whose root is `root`: links and `..` do not lead out."""
    pending, reached, links = path.split("/")[::-1], root, 0
    while pending:
        part = pending.pop()
        if part == "..":
            reached = reached if reached == root else reached.parent
        elif (reached / part) != reached and (reached / part).is_symlink():
            if (links := links + 1) > _MAX_LINKS:
                raise OSError("too many links")
            target = str((reached / part).readlink())
            pending += target.split("/")[::-1]
            reached = root if target.startswith("/") else reached
        else:
            reached /= part
    return reached
