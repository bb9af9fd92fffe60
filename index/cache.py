"""The folder of indexes. An entry is named after its trace's path and identity, and appears whole or not at all.

PLACE-IDENTITY    an index, and the frames of input that cannot be mapped
PLACE-000...0     what had come over ssh when a run was interrupted
RANDOM-fff...f    the index of a pipe, which nobody can ask for again
building-RANDOM   a build under way

PLACE and RANDOM end in a checksum of themselves. The folder may hold anything else of the user's, so nothing is removed
unless it has such a name, or holds just what release 0.2.0 wrote.
"""

import fcntl
import os
import re
import shutil
import stat
import time
from _blake2 import blake2b  # the same as hashlib has, without the time that it takes to load OpenSSL
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..core.errors import TraceError
from ..core.units import format_bytes, parse_bytes
from ..core.user_folders import chosen_folder, user_folder
from ..parsers.source import frame_files
from .layout import FILE_NAME, MAGIC, TRAILER, VERSION
from .reading.store import Index, UnusableIndex

_NAME = re.compile(r"([0-9a-f]{24})-[0-9a-f]{16}|building-([0-9a-f]{24})")
_OLD_NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}|building-\w{8}")
_OLD_FILE = re.compile(
    r"index|copies\.json|sums-[\w-]+|snapshot-\d+|sealed-[0-9a-f]{16}|source-[0-9a-f]{16}(\.table)?|spill-\w{8}"
)
_UNFINISHED = "building-"
_INTERRUPTED = "-" + "0" * 16
_PASSING = "-" + "f" * 16
_GRACE_S = 60  # for another process to open an index that it was told of

DEFAULT_LIMIT_BYTES = 20 * 10**9
FALLBACK_PARENT = Path("/var/tmp")  # /tmp on a board is memory


class Entry(NamedTuple):
    folder: Path
    trace: str
    format: str
    size: int
    used: float


def cache_folder() -> Path:
    if chosen := chosen_folder("TRACEDIVE_CACHE_DIR"):
        return chosen
    if (usual := user_folder("cache")) and _can_write(usual):
        return usual
    folder = FALLBACK_PARENT / f"tracedive-{os.geteuid()}"
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
    with suppress(FileNotFoundError):
        status = folder.lstat()
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
            raise TraceError(f"{_why_not(usual)} and {folder} is not yours alone; set TRACEDIVE_CACHE_DIR")
    return folder


def moved_notice() -> str | None:
    """What to tell the user if the cache is not where they would look for it."""
    if os.environ.get("TRACEDIVE_CACHE_DIR") or ((usual := user_folder("cache")) and _can_write(usual)):
        return None
    return f"{_why_not(usual)}, so the cache is in {cache_folder()}; TRACEDIVE_CACHE_DIR moves it"


def _why_not(usual: Path | None) -> str:
    return f"{usual} is read-only" if usual else "this user has no home folder"


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))


def _can_write(folder: Path) -> bool:
    nearest = _nearest_existing(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def size_limit() -> int:
    if not (chosen := os.environ.get("TRACEDIVE_CACHE_SIZE", "").strip()):
        return min(DEFAULT_LIMIT_BYTES, shutil.disk_usage(_nearest_existing(cache_folder())).total // 2)
    if (size := parse_bytes(chosen)) is None:
        raise TraceError(f"TRACEDIVE_CACHE_SIZE is {chosen!r}; give a size such as 500M or 2G")
    return size


def index_bytes(trace_bytes: int) -> int:
    """Roughly what a trace's index and spill take together at their peak."""
    return trace_bytes // 2


def folder_bytes(folder: Path) -> int:
    """Of all that is under it, while files may come and go."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).lstat()
                total += min(status.st_size, status.st_blocks * 512) if name.endswith(".ahead") else status.st_size
    return total


def no_room(folder: Path, trace_bytes: int, free: int) -> TraceError:
    """The error for a build in `folder` that filled the disk, on which `free` bytes were free before."""
    needed = index_bytes(trace_bytes) + sum(path.stat().st_size for path in folder.glob("source-*"))
    needed = max(needed, 2 * folder_bytes(folder), 10**5)
    there = f"{format_bytes(free)} is free" if free < needed else "a quota or limit allows less"
    return TraceError(
        f"no room in {folder.parent}: indexing needs about {format_bytes(needed)} ({needed:,} bytes), and {there}; "
        "set TRACEDIVE_CACHE_DIR to a folder on another disk"
    )


def entry_folder(places: Sequence[object], identities: Sequence[object]) -> Path:
    """Where a trace is, and what it holds now."""
    return cache_folder() / f"{_checked(_hash(repr(places).encode()))}-{_hash(repr((VERSION, identities)).encode())}"


def joint_entry(entries: Sequence[Path], shifts: object) -> Path:
    """For several traces as one, given the entry that each would have by itself."""
    if any(entry.name.endswith(_PASSING) for entry in entries):
        return passing_entry()
    places, identities = zip(*(entry.name.split("-") for entry in entries), strict=True)
    return entry_folder(places, [identities, shifts])


def unpacked_path(entry: Path, member: str) -> Path:
    """Where an entry keeps a file from an archive, given the archive's path with the file's own after it."""
    return entry / "unpacked" / os.path.normpath(f"/{member}").lstrip("/")


def passing_entry() -> Path:
    return cache_folder() / (_checked(os.urandom(8).hex()) + _PASSING)


def _hash(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


def _checked(digits: str) -> str:
    return digits + _hash(f"tracedive {digits}".encode())[:8]


def _own_folders(root: Path, building: bool) -> list[Path]:
    """The builds, or the entries, that tracedive made."""
    return [path for path in root.glob("*-*") if path.name.startswith(_UNFINISHED) == building and _is_own(path)]


def _is_own(folder: Path) -> bool:
    with suppress(OSError):
        if not stat.S_ISDIR(folder.lstat().st_mode):
            return False
        if named := _NAME.fullmatch(folder.name):
            return (digits := named[1] or named[2]) == _checked(digits[:16])
        if _OLD_NAME.fullmatch(folder.name) and all(_OLD_FILE.fullmatch(file.name) for file in folder.iterdir()):
            signs = [*folder.glob("source-*.table"), *folder.glob("spill-*/string_ends")]
            return bool(signs) or _is_index(folder / FILE_NAME)
    return False


def _is_index(path: Path) -> bool:
    """Of any version."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(-TRAILER.size, os.SEEK_END)
        return file.read(len(MAGIC)) == MAGIC


def entries_beside(folder: Path) -> list[Path]:
    """The entries for the same place, an interrupted one first."""
    return sorted(filter(_is_own, folder.parent.glob(folder.name.partition("-")[0] + "-*")))


def is_interrupted(folder: Path) -> bool:
    return folder.name.endswith(_INTERRUPTED)


def keep_interrupted(entry: Path, files: Iterable[Path]) -> None:
    """Move files to where the next build for the same place will look."""
    folder = entry.with_name(entry.name.partition("-")[0] + _INTERRUPTED)
    with _locked(entry.parent):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(0o700)
        for file in files:
            file.rename(folder / file.name)


def open_entry(folder: Path) -> Index | None:
    try:
        if folder.stat().st_uid != os.geteuid():
            raise TraceError(f"{folder} belongs to another user; set TRACEDIVE_CACHE_DIR to a folder of your own")
        index = Index(folder / FILE_NAME)
    except (UnusableIndex, OSError):
        return None
    for file in (file for source in index.header.sources for file in source.origin.files):
        if file.framed and not _is_unchanged(folder / os.fsdecode(file.path), file.modified_ns):
            return None
    with suppress(OSError):
        os.utime(folder)
    return index


def _is_unchanged(path: Path, modified_ns: int | None) -> bool:
    with suppress(OSError):
        return max(file.stat().st_mtime_ns for file in frame_files(path)) == modified_ns
    return False


@contextmanager
def building() -> Iterator[Path]:
    """A private folder to build in, removed afterwards unless it was published. It is locked while in use."""
    root = cache_folder()
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        with _locked(root):
            _remove_abandoned(root)
            (folder := root / (_UNFINISHED + _checked(os.urandom(8).hex()))).mkdir(0o700)
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        raise TraceError(f"cannot write the cache in {root}: {error.strerror}; set TRACEDIVE_CACHE_DIR") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def publish(built: Path, folder: Path) -> None:
    """Make `built` the entry, in place of those for the trace's earlier contents."""
    with _locked(folder.parent):
        if open_entry(folder):
            return  # another instance was quicker
        shutil.rmtree(folder, ignore_errors=True)
        for older in entries_beside(folder):
            with suppress(OSError):
                _remove_unless_open(older)
        built.rename(folder)
        os.utime(folder)


def trim(room: int = 0, spare: Path | None = None) -> None:
    """Drop the least recently used until the cache is within its limit and the disk has `room` bytes free.

    Open indexes stay, and so do the entries for the place of `spare`, even if they alone are over the limit.
    """
    root = cache_folder()
    with _locked(root):
        found, spared = _measure(), entries_beside(spare) if spare else []
        held = sum(entry.size for entry in found)
        lacking = room - shutil.disk_usage(root).free
        excess = max(held - size_limit(), lacking if lacking <= held else 0)
        for entry in reversed(found):
            is_spent = entry.folder.name.endswith(_PASSING) and time.time() - entry.used > _GRACE_S
            if (excess > 0 or is_spent) and entry.folder not in spared:
                with suppress(OSError):
                    if _remove_unless_open(entry.folder):
                        excess -= entry.size


def _remove_unless_open(folder: Path) -> bool:
    with suppress(BlockingIOError), ExitStack() as stack:
        with suppress(FileNotFoundError):
            stack.enter_context(_locked(folder / FILE_NAME, fcntl.LOCK_NB))
        shutil.rmtree(folder)
        return True
    return False


def _measure() -> list[Entry]:
    found = []
    for folder in _own_folders(cache_folder(), building=False):
        with suppress(OSError):
            found.append(Entry(folder, "", "", folder_bytes(folder), folder.stat().st_mtime))
    return sorted(found, key=lambda entry: -entry.used)


def entries() -> list[Entry]:
    """Most recently used first."""

    def named(entry: Entry) -> Entry:
        try:
            with Index(entry.folder / FILE_NAME) as index:
                return entry._replace(trace=index.header.origin.name, format=index.header.format)
        except (UnusableIndex, OSError):
            return entry._replace(trace="(interrupted transfer)" if is_interrupted(entry.folder) else "(out of date)")

    return list(map(named, _measure()))


def clear() -> list[Entry]:
    """Remove every index that is not open, and nothing else that the folder may hold. Returns those removed."""
    root, removed, failures = cache_folder(), [], []
    if not root.is_dir():
        return []
    with _locked(root):
        _remove_abandoned(root)
        for entry in entries():
            try:
                if _remove_unless_open(entry.folder):
                    removed.append(entry)
            except OSError as error:
                failures.append(error.strerror)
    if failures:
        raise TraceError(f"cannot remove {len(failures)} of the indexes in {root}: {failures[0]}")
    return removed


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned(root: Path) -> None:
    for folder in _own_folders(root, building=True):
        with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            shutil.rmtree(folder)
