"""Bringing a recording home from a board, with the files that name its addresses."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path

from ...core.errors import TraceError
from ..compression import Unpacker
from ..remote import FIND_PACKER, Fetcher, RemoteFile, Stretch, list_path
from ..ssh import Connection

Progress = Callable[[int, int], None]


def fetch_recording(board: Connection, path: str, destination: Path, progress: Progress) -> None:
    """`destination` is the file, or the folder, that was reserved for it."""
    listing = list_path(board, path)
    if (listing.kind == "folder") != destination.is_dir():
        raise TraceError(f"{board.host}:{path} is not the kind of file that was recorded")
    places = {file: _inside(destination, file.name) if destination.is_dir() else destination for file in listing.files}
    _copy(board, listing.packer, places, progress)


def fetch_files(board: Connection, paths: Iterable[str], folder: Path, progress: Progress) -> None:
    """Copy those of some absolute paths that are readable regular files to the same places under `folder`."""
    wanted = [path for path in dict.fromkeys(paths) if path.startswith("/") and "\0" not in path]
    if not wanted:
        return
    script = f"""for file in {shlex.join(wanted)}; do
  if [ -f "$file" ] && [ -r "$file" ]; then set -- $(ls -dLln "$file"); echo $5; else echo 0; fi
done; {FIND_PACKER}; echo $packer"""
    *sizes, packer = board.run(f"set -f; {script}").decode(errors="replace").splitlines() or [""]
    places = {
        RemoteFile(path, path, int(size), ""): _inside(folder, path)
        for path, size in zip(wanted, sizes, strict=False)
        if size.isdecimal() and int(size)
    }
    _copy(board, packer if packer in ("gzip", "zstd") else "", places, progress)


def fetch_kallsyms(board: Connection, path: str, folder: Path) -> bool:
    """False if the board hides the addresses. Files in /proc have no size, so it is read to its end."""
    file = shlex.quote(path)
    if not board.run(f"grep -sv '^0* ' {file} | head -n 1"):
        return False
    (place := _inside(folder, path)).parent.mkdir(parents=True, exist_ok=True)
    unpacker = Unpacker(f"{board.host}:{path}")
    with board.stream(f"gzip -1 <{file} || cat {file}") as chunks, place.open("wb") as copy:
        for chunk in chunks:
            copy.writelines(unpacker.feed(chunk))
        copy.writelines(unpacker.finish())
    return True


def _inside(folder: Path, path: str) -> Path:
    """Only folders and regular files are ever made in `folder`, so nothing but `..` could lead out of it."""
    parts: list[str] = []
    for part in path.split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    if not parts:
        raise TraceError(f"{path!r} is not the name of a file")
    return folder.joinpath(*parts)


def _copy(board: Connection, packer: str, places: dict[RemoteFile, Path], progress: Progress) -> None:
    files = {place: file for file, place in places.items()}
    for place in files:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(b"")
    done, total = 0, sum(file.size for file in files.values())
    for file, data in Fetcher(board, packer).fetch([Stretch(file, 0, file.size) for file in files.values()]):
        with places[file].open("ab") as copy:
            copy.write(data)
        progress(done := done + len(data), total)
