"""Marks. They are the user's own, so they live outside the cache, in small JSON files that carry a format version.

A file holds the marks that were set on one content under one name, and only setting another such mark rewrites it.
A trace shows the marks of every file whose content it starts with: so they follow it when it is moved, copied or grows.
Of several sources, a mark is kept with that of its row and on its clock, so it shows alone or beside any others.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ...core.errors import TraceError
from ...core.new_files import new_file
from ...core.user_folders import user_folder
from ...index.layout import Header, Origin
from ...index.reading.store import Index
from ...parsers.source import Input
from ..sources import source_suffix
from .fingerprints import Fingerprint, content_of, fingerprint, is_binary, json_ending, starts_with

VERSION = 2


class Mark(msgspec.Struct, frozen=True):
    """A place, in terms that do not depend on the index. Times are on the trace's own clock."""

    time_ns: int
    view_start_ns: int
    view_length_ns: int
    group: str
    """`PID/TID` for a thread, or `PID/NAME` for a track of a process."""
    line: str
    """The line within it."""
    name: str = ""
    """Of the event that was selected."""


class _Version(msgspec.Struct):
    version: int


class _File1(_Version):
    trace: str
    marks: dict[str, Mark]


class _File(_File1):
    content: Fingerprint
    stamp: tuple[int, int] | None
    """The size and modification time of a local trace."""
    order: dict[str, int]
    """By letter. Of two marks in any files, the one that was set later has the greater."""


F = TypeVar("F", bound=_File1)


def load_marks(index: Index) -> dict[str, Mark]:
    if not (data := user_folder("data")) or not os.path.isdir(folder := data / "marks"):  # noqa: PTH112
        return {}
    header, files = index.header, _readable(folder, "trace-*.json", _File).values()
    owners = [(each.origin, each.alignment.shift_ns, source_suffix(index, n)) for n, each in enumerate(header.sources)]
    if header.whole and os.path.isdir(header.whole.name):  # noqa: PTH112
        owners.append((header.whole, owners[0][1], ""))  # 0.2.0 took a folder for one source, whatever else it held
    ranked = []
    for origin, shift_ns, suffix in owners:
        with _content(index, origin) as input:
            found = [((-1, 0), *each) for each in _version_1_marks(folder, header, origin.name, input).items()]
            found += _marks_on(origin.name, input, files)
        ranked += [
            (rank, letter, _moved(mark, shift_ns, mark.line and mark.line + suffix)) for rank, letter, mark in found
        ]
    return {letter: mark for _, letter, mark in sorted(ranked, key=lambda each: each[0])}


def _marks_on(name: str, input: Input, files: Iterable[_File]) -> Iterator[tuple[tuple[int, int], str, Mark]]:
    """Each with its rank, of which the greatest has the letter, and its letter."""
    for file in files:
        # A trace that still lies unchanged under another name was not moved here, and did not grow into this one.
        is_other = file.trace != name and bool(file.stamp) and file.stamp == _stamp(file.trace)
        is_same = file.content.size == input.size and file.content == fingerprint(input)
        if is_same or (not is_other and starts_with(input, file.content)):
            yield from (
                ((not is_other, file.order.get(letter, 0)), letter, mark) for letter, mark in file.marks.items()
            )


def _moved(mark: Mark, shift_ns: int, line: str) -> Mark:
    return replace(mark, time_ns=mark.time_ns + shift_ns, view_start_ns=mark.view_start_ns + shift_ns, line=line)


def save_mark(index: Index, letter: str, mark: Mark) -> None:
    """Other marks stay, those set meanwhile by another instance too."""
    if not (data := user_folder("data")):
        raise TraceError("cannot keep marks: this user has no home folder; set XDG_DATA_HOME")
    sources = index.header.sources
    number = next((n for n in range(len(sources)) if mark.line.endswith(source_suffix(index, n))), 0)
    origin, line = sources[number].origin, mark.line.removesuffix(source_suffix(index, number))
    folder, name, mark = data / "marks", origin.name, _moved(mark, -sources[number].alignment.shift_ns, line)
    with _content(index, origin) as input:
        content = fingerprint(input)
    path = folder / f"trace-{_hash(msgspec.json.encode((name, content))).hexdigest()}.json"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            others = _readable(folder, "trace-*.json", _File).values()
            file = _read(path, _File) or _File(VERSION, name, {}, content, None, {})
            file.marks[letter], file.stamp = mark, _stamp(name)
            file.order[letter] = 1 + max((other.order.get(letter, 0) for other in others), default=0)
            with new_file(path, force=True) as stream:
                stream.write(msgspec.json.format(msgspec.json.encode(file)))
    except OSError as error:
        raise TraceError(f"cannot keep marks in {folder}: {error.strerror}; set XDG_DATA_HOME") from error


def _version_1_marks(folder: Path, header: Header, name: str, input: Input) -> dict[str, Mark]:
    """Version 1 wrote each trace's marks twice: under a hash of its path, and under one of its first 64 kB."""
    heads = [file.head for file in input.files[:16]]
    by_content = _read(folder / f"content-{_hash(b''.join(heads)).hexdigest()}.json", _File1)
    marks = by_content.marks if by_content else {}
    if not (by_path := _read(folder / f"path-{_hash(name.encode()).hexdigest()}.json", _File1)):
        return marks
    # The twin of the path's file tells what the path held then: this trace, a shorter state of it, or another one.
    twins = {twin for twin, file in _readable(folder, "content-*.json", _File1).items() if file == by_path}
    if by_content and (not twins or by_content == by_path):
        is_ours = True
    elif input.is_folder or is_binary(input.file):  # their first bytes change as they grow, but their clocks tell
        is_ours = any(header.start_ns <= mark.time_ns <= header.end_ns for mark in by_path.marks.values())
    else:
        is_ours = not twins.isdisjoint(_earlier_names(heads[0], json_ending(input.file)))
    return marks | by_path.marks if is_ours else marks


def _earlier_names(head: bytes, ending: bytes) -> Iterator[str]:
    """What version 1 called a file at each shorter length, with and without the brackets that close it."""
    hash = _hash(b"")
    for place in range(len(head)):
        hash.update(head[place : place + 1])
        (closed := hash.copy()).update(ending)
        yield from (f"content-{each.hexdigest()}.json" for each in (hash, closed))


def _hash(data: bytes) -> hashlib.blake2b:
    return hashlib.blake2b(data, digest_size=12)


def _stamp(name: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if name.startswith("/") and ((path := Path(name)).is_file() or path.is_dir()):
            return path.stat().st_size, path.stat().st_mtime_ns
    return None


@contextmanager
def _content(index: Index, origin: Origin) -> Iterator[Input]:
    name = origin.name
    try:
        try:
            input = content_of(index, origin)
        except TraceError as error:
            raise TraceError(f"{name} was changed or moved since it was opened; open it again to use marks") from error
        yield input
    except OSError as error:
        raise TraceError(f"cannot read {name}: {error.strerror}") from error


def _readable(folder: Path, pattern: str, type: type[F]) -> dict[str, F]:
    """By name. One trace's damaged file does not keep the others from their marks."""
    files = {}
    for path in folder.glob(pattern):
        with suppress(TraceError):
            if file := _read(path, type):
                files[path.name] = file
    return files


def _read(path: Path, type: type[F]) -> F | None:
    """A file that cannot be read is an error, so that it is never written over."""
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=_Version).version > VERSION:
            raise TraceError(f"{path} holds marks of a newer tracedive")
        return msgspec.json.decode(data, type=type)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise TraceError(f"cannot read the marks in {path}: {error}") from error
