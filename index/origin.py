"""The files behind a trace: finding them, telling whether they changed, and reading them again for args."""

import os
import stat
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import TraceError
from ..parsers.folders import WHOLE_FOLDER, Folder, is_in_symbols_folder, local_head
from ..parsers.registry import companions, find_reader
from ..parsers.source import FramedSource, GappedSource, Input, Source
from .cache import entry_folder, joint_entry, open_entry
from .layout import Origin, SourceFile
from .reading.store import Index
from .requests import STANDARD_INPUT, Request

if TYPE_CHECKING:
    from ..capture.ssh import Address

MAX_FILES = 100_000
_SAMPLE_BYTES = 4096
_REWRITTEN_BYTES = 64  # some writers keep a file valid by going back over its closing bracket


def remote_address(request: Request) -> "Address | None":
    if ":" not in request.path:
        return None
    from ..capture.ssh import parse_address

    return parse_address(request.path)


def is_kernel_file(path: str) -> bool:
    """Such a file has no size, and is read like a pipe."""
    return path.startswith(("/sys/", "/proc/"))


def local_origin(request: Request) -> Origin | None:
    """The files that a request for a local path means; None for a pipe."""
    path = Path(request.path)
    with suppress(OSError):
        if request.path in STANDARD_INPUT or path.is_fifo() or (path.is_file() and is_kernel_file(str(path.resolve()))):
            return None
    origin = find_origin(request.path, request.members, request.pattern)
    folder = Folder(partial(local_head, str(path.parent)), lambda _: _is_unknown(origin))
    if not origin.is_folder and WHOLE_FOLDER in companions([path.name], folder, request.format):
        return find_origin(str(path.parent))
    return origin


def _is_unknown(origin: Origin) -> bool:
    from ..capture.compression import is_compressed

    input = open_input(origin, Path())
    try:
        return not (is_compressed(input.file.head) or find_reader(input))
    except TraceError:
        return True


def cached_index(request: Request) -> Index | None:
    """The index of a local trace, if there is nothing to do but open it. This spares importing the indexer."""
    parts = request.parts or [request]
    if request.follow or request.save or any(map(remote_address, parts)):
        return None
    entries = []
    for part in parts:
        try:
            if not (origin := local_origin(part)):
                return None
            entries.append(entry_for(origin, part.format))
        except TraceError:
            if not request.parts:
                raise
            return None
    return open_entry(joint_entry(entries, request.shifts) if request.parts else entries[0])


def find_origin(path: str, members: Sequence[str] = (), pattern: str = "") -> Origin:
    """A file, the plain files under a folder, or those of a folder's `members`."""
    try:
        root = Path(path).resolve(strict=True)
        status = root.stat()
        if stat.S_ISREG(status.st_mode):
            return _origin(root, False, [_describe(root, root.name)])
        if not stat.S_ISDIR(status.st_mode):
            raise TraceError(f"{path} is not a file, a folder or a pipe")
        if members:
            return _origin(root / pattern, True, [_describe(root / name, name) for name in sorted(members)])
        files: list[SourceFile] = []
        errors: list[OSError] = []
        for folder, inner, names in os.walk(root, onerror=errors.append):
            inner[:] = [name for name in inner if not is_in_symbols_folder(f"{name}/")]
            for file in (Path(folder, name) for name in names):
                try:
                    files += [_describe(file, file.relative_to(root))] if file.is_file() else []
                except OSError as error:
                    errors.append(error)
            check_file_count(len(files), path)
        if errors and not files:
            raise errors[0]
        origin = _origin(root, True, sorted(files, key=lambda file: file.name))
        origin.failures = sorted(f"cannot read {text_of(os.fsdecode(e.filename))}: {e.strerror}" for e in errors)
        return origin
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from error


def _origin(name: Path, is_folder: bool, files: list[SourceFile]) -> Origin:
    return Origin(text_of(name), is_folder, files, local_paths=[file.path for file in files])


def check_file_count(count: int, folder: str) -> None:
    if count > MAX_FILES:
        raise TraceError(f"{folder} holds over {MAX_FILES} files; give the trace's own folder")


def text_of(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _describe(path: Path, name: Path | str) -> SourceFile:
    status = path.stat()
    sample = status.st_size, _sample(os.fsencode(path), status.st_size)
    return SourceFile(text_of(name), os.fsencode(path), status.st_size, False, status.st_ctime_ns, sample)


def _sample(path: bytes, size: int) -> int:
    """A checksum of the file's inode number, and of both ends of its first `size` bytes."""
    end = size - _REWRITTEN_BYTES if size > 2 * _REWRITTEN_BYTES else size
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        count = min(_SAMPLE_BYTES, end)
        ends = os.pread(file.fileno(), count, 0) + os.pread(file.fileno(), count, end - count)
        return zlib.crc32(b"%d %b" % (os.fstat(file.fileno()).st_ino, ends))


def has_only_grown(file: SourceFile) -> bool:
    """Whether a plain file still starts with the bytes that it had, as far as a sample can tell.

    If its size is the same, the inode's change time tells: unlike the modification time, no program can set it back.
    """
    status = os.stat(file.path)  # noqa: PTH116
    size, checksum = file.sample or (file.size, None)
    if status.st_size == size and file.modified_ns is not None:
        return status.st_ctime_ns == file.modified_ns
    return status.st_size >= size and checksum in (None, _sample(file.path, size))


def entry_for(origin: Origin, format: str | None) -> Path:
    """The cache entry for some files as they are now, with the format that was asked for, if any was."""
    return entry_folder([(origin.name, format)], [*map(_identity, origin.files), *origin.failures])


def _identity(file: SourceFile) -> tuple[object, ...]:
    """Size, inode, times and a sample of the content."""
    try:
        with open(file.path, "rb", buffering=0) as opened:  # noqa: PTH123
            status = os.fstat(opened.fileno())
            places = (0, file.size // 2, max(file.size - _SAMPLE_BYTES, 0))
            sample = b"".join(os.pread(opened.fileno(), _SAMPLE_BYTES, place) for place in places)
    except OSError as error:
        raise TraceError(f"cannot read {os.fsdecode(file.path)}: {error.strerror}") from error
    return file.name, file.size, status.st_ino, status.st_mtime_ns, file.modified_ns, zlib.crc32(sample)


def open_input(origin: Origin, folder: Path) -> Input:
    """`folder` is the index's, which the paths of framed files are relative to."""

    def source(file: SourceFile) -> Source:
        path = folder / os.fsdecode(file.path)
        if file.framed and file.excerpts:
            return GappedSource(file.name, path, file.whole_size, file.size)
        return (FramedSource if file.framed else Source)(file.name, path, file.size, whole_size=file.whole_size)

    return Input(Path(origin.name).name, tuple(map(source, origin.files)), origin.is_folder)


def check_unchanged(origin: Origin) -> None:
    """Args are read from the trace itself. It may have grown since it was indexed, but not otherwise changed."""
    for file in origin.files:
        if not file.framed:
            try:
                if not has_only_grown(file):
                    raise TraceError(f"{file.name} has changed since it was opened; open it again")
            except OSError as error:
                raise TraceError(f"cannot read {file.name} again: {error.strerror}") from error
