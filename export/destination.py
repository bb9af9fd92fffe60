"""Writing a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..index.store import Index
from ..parsers.errors import TraceError


def is_stream(name: str) -> bool:
    """A device or a pipe, which is written to as it is."""
    return Path(name).exists() and not Path(name).is_file() and not Path(name).is_dir()


def check_destination(name: str, force: bool, inputs: Iterable[str | bytes]) -> None:
    path = Path(name).resolve()
    if is_stream(name):
        return
    if path.is_dir():
        raise TraceError(f"{name} is a folder")
    for input in map(Path, map(os.fsdecode, inputs)):
        if path.samefile(input) if path.exists() and input.exists() else path == input.resolve():
            raise TraceError(f"{name} is the trace itself; choose another name")
    if path.exists() and not force:
        raise TraceError(f"{name} exists; choose another name, or force it to be replaced (--force)")


@contextmanager
def new_file(name: str, force: bool, sources: Sequence[Index] = ()) -> Iterator[Path]:
    """A path to write to, which becomes `name` if all goes well. It never replaces the trace of one of `sources`."""
    if is_stream(name):
        yield Path(name)
        return
    check_destination(name, force, (path for index in sources for path in index.header.origin.local_paths))
    path = Path(name).resolve()
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.part")
    try:
        partial.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        yield partial
        if path.exists():
            partial.chmod(path.stat().st_mode & 0o777)
        partial.replace(path)
    except OSError as error:
        raise TraceError(f"cannot write {name}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
