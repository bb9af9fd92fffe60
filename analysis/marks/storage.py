"""Marks and notes. They are the user's own, so they live outside the cache, in JSON files that carry a version.

A file holds those that were set on one content under one name, and only setting another such rewrites it.
A trace shows those of every file whose content it starts with: so they follow it when it is moved, copied or grows.
Of several sources, each is kept with that of its row and on its clock, so it shows alone or beside any others.
A mark has a letter and a note an id. Under each the latest entry holds, so a note is removed by an empty one.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS
from ...core.new_files import new_file
from ...core.user_folders import user_folder
from ...index.layout import Header, Origin
from ...index.reading.store import Index
from ...parsers.source import Input
from ..sources import source_suffix
from ..surroundings import legend_in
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


class Note(Mark, frozen=True):
    """On the event of that name which starts at that time; with no name, on a range or a moment."""

    duration_ns: int = 0
    text: str = ""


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
    """By letter or id. Of two entries in any files, the one that was set later has the greater."""
    notes: dict[str, Note] = {}


F = TypeVar("F", bound=_File1)
M = TypeVar("M", bound=Mark)


def load_marks(index: Index) -> dict[str, Mark]:
    if not (folder := _folder()):
        return {}
    header, owners = index.header, _owners(index)
    if header.whole and os.path.isdir(header.whole.name):  # noqa: PTH112
        owners.append((header.whole, owners[0][1], ""))  # 0.2.0 took a folder for one source, whatever else it held
    return _load(index, owners, lambda file: file.marks, partial(_version_1_marks, folder, header))


def load_notes(index: Index) -> dict[str, Note]:
    """By id, in order of time."""
    notes = _load(index, _owners(index), lambda file: file.notes, lambda _, input: _notes_inside(input))
    return {id: notes[id] for id in sorted(notes, key=lambda id: (notes[id].time_ns, id)) if notes[id].text}


def save_mark(index: Index, letter: str, mark: Mark) -> None:
    with _locked() as folder:
        _save(folder, index, letter, mark)


def add_note(index: Index, note: Note) -> None:
    with _locked() as folder:
        _save(folder, index, _new_id(), note)


def change_note(index: Index, id: str, seen: Note, text: str) -> bool:
    """Give it another text, or with none remove it.

    If another instance has changed it since it was `seen`, that change stays, the text becomes a note beside it,
    and the result is False.
    """
    with _locked() as folder:
        is_as_seen = load_notes(index).get(id, seen).text == seen.text
        if is_as_seen or text:
            _save(folder, index, id if is_as_seen else _new_id(), replace(seen, text=text))
    return is_as_seen


def _new_id() -> str:
    """Ids sort as they were made, so notes of one moment keep their order."""
    return f"{time.time_ns():016x}{os.urandom(4).hex()}"


def _folder() -> Path | None:
    data = user_folder("data")
    return data / "marks" if data and os.path.isdir(data / "marks") else None  # noqa: PTH112


def _owners(index: Index) -> list[tuple[Origin, int, str]]:
    """Each source, with its shift and the suffix of its rows."""
    sources = index.header.sources
    return [(each.origin, each.alignment.shift_ns, source_suffix(index, n)) for n, each in enumerate(sources)]


def _load(
    index: Index,
    owners: list[tuple[Origin, int, str]],
    entries: Callable[[_File], dict[str, M]],
    inherited: Callable[[str, Input], dict[str, M]],
) -> dict[str, M]:
    """Any entry of a file outranks what a source has `inherited`."""
    folder = _folder()
    files = list(filter(entries, _readable(folder, "trace-*.json", _File).values())) if folder else []
    ranked = []
    for origin, shift_ns, suffix in owners:
        with _content(index, origin) as input:
            found = [((-1, 0), *each) for each in inherited(origin.name, input).items()]
            for file, is_own in _files_on(origin, input, files):
                found += [((is_own, file.order.get(key, 0)), key, each) for key, each in entries(file).items()]
        for rank, key, each in found:  # a note is changed in its own source, so its line tells that even if empty
            line = each.line + suffix if each.line or isinstance(each, Note) else ""
            ranked.append((rank, key, _moved(each, shift_ns, line)))
    return {key: each for _, key, each in sorted(ranked, key=lambda each: each[0])}


def _files_on(origin: Origin, input: Input, files: Iterable[_File]) -> Iterator[tuple[_File, bool]]:
    """Each with whether it is the trace's own, and not that of a copy."""
    for file in files:
        # A trace that still lies unchanged under another name was not moved here, and did not grow into this one.
        is_other = file.trace != origin.name and bool(file.stamp) and file.stamp == _stamp(file.trace)
        is_same = file.content.size == input.size and file.content == fingerprint(input)
        if is_other and not origin.is_folder and os.fsencode(file.trace) in map(os.path.realpath, origin.local_paths):
            yield file, True  # a cut without an index has an extract of that trace
        elif is_same or (not is_other and starts_with(input, file.content)):
            yield file, not is_other


def _notes_inside(input: Input) -> dict[str, Note]:
    """Those that a cut carries in its legend."""
    if input.is_folder or b'"tracedive_legend"' not in input.file.head:
        return {}
    with suppress(msgspec.ValidationError):
        notes = msgspec.convert(legend_in(input.file).notes, dict[str, Note])
        return {id: note for id, note in notes.items() if len(id) > 1 and _is_in_time(note)}
    return {}


def _is_in_time(note: Note) -> bool:
    lengths = (note.view_length_ns, note.duration_ns)
    return min(lengths) >= 0 and max(abs(note.time_ns), abs(note.view_start_ns), *lengths) < MAX_TIME_NS


def _moved(mark: M, shift_ns: int, line: str) -> M:
    return replace(mark, time_ns=mark.time_ns + shift_ns, view_start_ns=mark.view_start_ns + shift_ns, line=line)


@contextmanager
def _locked() -> Iterator[Path]:
    """The folder, for this instance alone."""
    if not (data := user_folder("data")):
        raise TraceError("cannot keep marks and notes: this user has no home folder; set XDG_DATA_HOME")
    folder = data / "marks"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
    except OSError as error:
        raise TraceError(f"cannot keep marks and notes in {folder}: {error.strerror}; set XDG_DATA_HOME") from error


def _save(folder: Path, index: Index, key: str, entry: Mark) -> None:
    """Other entries stay, those set meanwhile by another instance too."""
    owners = _owners(index)
    origin, shift_ns, suffix = next((each for each in owners if entry.line.endswith(each[2])), owners[0])
    name, entry = origin.name, _moved(entry, -shift_ns, entry.line.removesuffix(suffix))
    with _content(index, origin) as input:
        content = fingerprint(input)
    path = folder / f"trace-{_hash(msgspec.json.encode((name, content))).hexdigest()}.json"
    others = _readable(folder, "trace-*.json", _File).values()
    file = _read(path, _File) or _File(VERSION, name, {}, content, None, {})
    if isinstance(entry, Note):
        file.notes[key] = entry
    else:
        file.marks[key] = entry
    file.stamp = _stamp(name)
    file.order[key] = 1 + max((other.order.get(key, 0) for other in others), default=0)
    with new_file(path, force=True) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(file)))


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
            message = f"{name} was changed or moved since it was opened; open it again to use marks and notes"
            raise TraceError(message) from error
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
