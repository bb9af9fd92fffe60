"""The one way in which a file is written for the user: never over an input, and for no more readers than its source."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from .errors import TraceError

PRIVATE = 0o600
_DESCRIPTOR = re.compile(r"/(?:dev|proc/(\d+)(?:/task/\d+)?)/fd/(\d+)")
_MAX_LINKS = 40

Paths = Iterable[str | bytes | Path]


class FileExists(TraceError):
    """The name is taken, and forcing would replace the file."""


def descriptor_of(name: str | Path) -> tuple[int, int] | None:
    """The process and the descriptor that a name such as /dev/stdout stands for."""
    path = Path(name)
    for _ in range(_MAX_LINKS):
        path = _real(path.parent) / path.name
        if found := _DESCRIPTOR.fullmatch(str(path)):
            return int(found[1] or os.getpid()), int(found[2])
        if not os.path.islink(path):  # noqa: PTH114
            break
        path = path.parent / path.readlink()
    return None


def is_stream(name: str | Path) -> bool:
    """A device, a pipe or a descriptor that is open already. It is written to as it is."""
    status = _status(name)
    return bool(descriptor_of(name) or (status and stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR)))


def check_destination(name: str | Path, force: bool, traces: Paths = (), symbols: Paths = ()) -> None:
    """Refuse a name that is taken, or that leads to an input. An input that is a folder stands for its files."""
    path, status = _real(name), _status(name)
    kind = stat.S_IFMT(status.st_mode) if status else None
    if kind == stat.S_IFDIR:
        raise TraceError(f"{name} is a folder")
    if kind in (stat.S_IFCHR, stat.S_IFSOCK):  # a terminal is both input and output
        return
    for inputs, what in ((traces, "the trace itself"), (symbols, "read for symbols")):
        for input in map(_real, inputs):
            other = _status(input)
            if path == input or (status and other and (os.path.samestat(status, other) or input in path.parents)):
                raise TraceError(f"{name} is {what}; choose another name")
    if os.path.lexists(name) and not force and (kind == stat.S_IFBLK or not is_stream(name)):
        raise FileExists(f"{name} exists; choose another name, or force it to be replaced (--force)")


def mode_from(sources: Paths, name: str | Path) -> int:
    """A mode that lets only those read `name` who can read all `sources`. Pipes, and no sources, are private."""
    path, files = _real(name), set(map(_real, sources))
    folder = _status(path.parent)
    group = folder.st_gid if folder and folder.st_mode & stat.S_ISGID else os.getegid()
    # A folder that holds both the source and the output guards them alike.
    guards = {parent for file in files for parent in file.parents}.difference(path.parents)
    mode = 0o666 if files else PRIVATE
    for each in files | guards:
        if not (status := _status(each)) or not (each in guards or stat.S_ISREG(status.st_mode)):
            return PRIVATE
        reading = status.st_mode << 2 if each in guards else status.st_mode
        if reading & 0o044 != 0o044:
            mode &= 0o660 if reading & 0o040 and status.st_gid == group else PRIVATE
    return mode


@contextmanager
def new_file(name: str | Path, mode: int = PRIVATE, force: bool = False, whole: bool = True) -> Iterator[BinaryIO]:
    """A file that appears as `name` if all goes well; or, unless `whole`, at once and for good.

    The `name` of the stream is the path being written, unless `is_stream(name)`.
    """
    check_destination(name, force)
    with writing(name):
        if is_stream(name):
            process, number = descriptor_of(name) or (None, 0)
            # A descriptor of our own is shared, not opened again, so that it keeps its place in the file.
            own = process == os.getpid()
            descriptor = os.dup(number) if own else os.open(name, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY)
            with os.fdopen(descriptor, "wb") as file:
                yield file
            return
        path = _real(name)
        if replaced := _status(path):
            mode &= replaced.st_mode | PRIVATE
        written = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.part") if whole else path
        file = open(written, "xb", opener=partial(os.open, mode=mode))  # noqa: SIM115
        try:
            with file:
                yield file
                if force:  # a power cut must leave the old content or the new
                    file.flush()
                    os.fsync(file.fileno())
            if whole:
                check_destination(name, force)  # the name may have been taken meanwhile
                written.replace(path)
        finally:
            if whole:
                written.unlink(missing_ok=True)


@contextmanager
def writing(name: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) and descriptor_of(name) == (os.getpid(), 1):
            raise
        raise TraceError(f"cannot write {name}: {error.strerror}") from error


def _real(name: str | bytes | Path) -> Path:
    return Path(os.path.realpath(os.fsdecode(name)))


def _status(name: str | Path) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return Path(name).stat()
    return None
