"""A file or folder on another machine: listing it and fetching stretches of it, with only what BusyBox has."""

import os
import posixpath
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..core.errors import TraceError
from .compression import Unpacker
from .ssh import Connection, ConnectionLost, shell_path

_BLOCK_SIZES = (1 << 16, 1 << 8, 1)
_SEGMENT_BYTES = 64 << 20
_SEGMENT_FILES = 500
_TRIAL_BYTES = 2 << 20

# A stamp has the size first. It holds the inode's change time, which no program can set back.
# Buildroot has no `stat`, and `wc -c` reads the whole file. Its `ls` gives whole seconds, which come round again on a
# board with no clock, hence the boot's id. Before BusyBox 1.27 it gives only minutes: then no two stamps are equal.
_DESCRIBE = r"""set -f
for file; do
  [ -r "$file" ] || { echo "$file: Permission denied" >&2; exit 1; }
  printf "%s\000" "$file"
  stat -L -c "%s %i %y %z" "$file" 2>/dev/null || {
    long=$(ls -dLlnic --full-time "$file" 2>/dev/null) || { long=$(ls -dLlni "$file"); unique="$$ $(date +%s)"; }
    { read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null
    set -- $long; echo $6 $1 $7 $8 $9 $boot $unique; date -r "$file" +%s
  }
  printf "\000"
done; true"""
FIND_PACKER = "packer=; for each in gzip zstd; do command -v $each >/dev/null && packer=$each; done"
_LIST = (
    "\n"
    + FIND_PACKER
    + r"""
[ -e "$path" ] || { echo "$path: No such file or directory" >&2; exit 1; }
[ -r "$path" ] || { echo "$path: Permission denied" >&2; exit 1; }
if [ -d "$path" ]; then
  printf "folder\000$packer\000"; cd "$path" && find -L . -type f -exec sh -c "$describe" sh {} +
elif [ -p "$path" ]; then printf "pipe\000\000"
elif [ -f "$path" ]; then printf "file\000$packer\000"; sh -c "$describe" sh "$path"
else echo "$path is not a file, a folder or a pipe" >&2; exit 1
fi && date "+%Y-%m-%d %H:%M:%S"
"""
)


class RemoteFile(NamedTuple):
    name: str
    """Its own name; inside a folder, its path from there."""
    path: str
    size: int
    stamp: str
    """Changes whenever the file does, unless it `is_fresh`."""
    is_fresh: bool = False
    """It last changed in the second in which it was listed, and its stamp has no finer times than that."""


class Listing(NamedTuple):
    kind: str
    """`file`, `folder` or `pipe`."""
    files: list[RemoteFile]
    packer: str
    """The quickest compressor there, if there is any."""


class Stretch(NamedTuple):
    file: RemoteFile
    start: int
    stop: int


class Changed(TraceError):
    """A file became shorter, or went, after it was listed."""


def list_path(connection: Connection, path: str) -> Listing:
    output = connection.run(f"path={shell_path(path)}; describe='{_DESCRIBE}'{_LIST}")
    try:
        kind, packer, *fields, now = os.fsdecode(output).split("\0")
        this_second = re.compile(re.escape(now.strip()) + r"(?!\.0*[1-9])")
        files = []
        for found, stamp in zip(fields[::2], fields[1::2], strict=True):
            name = found.removeprefix("./") if kind == "folder" else posixpath.basename(found)
            where = posixpath.join(path, name) if kind == "folder" else path
            files.append(RemoteFile(name, where, int(stamp.partition(" ")[0]), stamp, bool(this_second.search(stamp))))
    except ValueError:
        raise TraceError(f"cannot understand how {connection.host} lists {path}") from None
    return Listing(kind, sorted(files), packer if packer in ("gzip", "zstd") else "")


def md5(connection: Connection, stretches: Iterable[Stretch]) -> str:
    """The MD5 of some stretches end to end, worked out there; empty if it cannot be."""
    script = "\n".join(map(_print, stretches))
    return connection.run(f"{{ :\n{script}\n}} | md5sum || true")[:32].decode(errors="replace")


def _print(stretch: Stretch) -> str:
    """Commands that print a stretch. Yocto has no `head -c`, and its `dd` counts only whole blocks, so the ends are
    read in smaller ones."""
    commands, position = [":"], stretch.start
    while left := stretch.stop - position:
        if not position and left < _BLOCK_SIZES[0]:
            size, count = left, 1
        else:
            size = next(size for size in _BLOCK_SIZES if size <= left and not position % size)
            to_larger_blocks = [-position % larger for larger in _BLOCK_SIZES if position % larger]
            count = min([left, *to_larger_blocks]) // size
        path = shell_path(stretch.file.path)
        commands.append(f"dd if={path} bs={size} skip={position // size} count={count} 2>/dev/null")
        position += size * count
    return "; ".join(commands)


class Fetcher:
    """Fetches in segments. A short one compressed and a short one plain show which of CPU and link is the slower."""

    def __init__(self, connection: Connection, packer: str) -> None:
        self._connection, self._packer = connection, packer
        self._rates: dict[str, float] = {}
        self._wire_bytes = 0

    def fetch(self, stretches: Sequence[Stretch]) -> Iterator[tuple[RemoteFile, bytes]]:
        """Their bytes, in order."""
        waiting = [stretch for stretch in reversed(stretches) if stretch.start < stretch.stop]
        while waiting:
            packer, size = self._plan(sum(stop - start for _, start, stop in waiting))
            segment: list[Stretch] = []
            while waiting and size and len(segment) < _SEGMENT_FILES:
                file, start, stop = waiting.pop()
                segment.append(Stretch(file, start, cut := min(stop, start + size)))
                size -= cut - start
                if cut < stop:
                    waiting.append(Stretch(file, cut, stop))
            yield from self._fetch_segment(segment, packer)

    def _plan(self, remaining: int) -> tuple[str, int]:
        """How to fetch next, and how much."""
        if not self._packer or (not self._rates and remaining < 4 * _TRIAL_BYTES):
            return self._packer, _SEGMENT_BYTES
        if self._packer not in self._rates:
            return self._packer, _TRIAL_BYTES
        if "" not in self._rates:  # on a slow link this takes at most a few times as long as the first trial
            return "", min(max(4 * self._wire_bytes, _TRIAL_BYTES // 4), _TRIAL_BYTES)
        return max(self._rates, key=self._rates.__getitem__), _SEGMENT_BYTES

    def _fetch_segment(self, segment: list[Stretch], packer: str) -> Iterator[tuple[RemoteFile, bytes]]:
        mark = secrets.token_hex(8)  # after each stretch; it comes early if the file has shrunk
        script = "\n".join(f"{_print(stretch)}; printf {mark}" for stretch in segment)
        packing = f" | {packer} -1" if packer else ""
        with self._connection.stream(f"{{\n{script}\n}}{packing}") as wire:
            began = time.monotonic()
            output = _Cutter(self._counted(wire, bool(packer), mark.encode()))
            for file, start, stop in segment:
                for data in output.take(stop - start):
                    yield file, data
                if b"".join(output.take(len(mark))) != mark.encode():
                    raise Changed(f"{file.path} on {self._connection.host} changed or could not be read; try again")
            seconds = max(time.monotonic() - began, 1e-6)
        if (size := sum(stop - start for _, start, stop in segment)) >= _TRIAL_BYTES // 4:
            self._rates[packer] = size / seconds
        elif len(segment) == _SEGMENT_FILES:
            self._rates.setdefault(packer, 0)

    def _counted(self, wire: Iterator[bytes], packed: bool, last: bytes) -> Iterator[bytes]:
        unpacker = Unpacker(f"what {self._connection.host} sent", packed, limited=False, layers=1)
        self._wire_bytes, tail = 0, b""
        for data in wire:
            self._wire_bytes += len(data)
            for plain in unpacker.feed(data):
                tail = (tail + plain[-len(last) :])[-len(last) :]
                yield plain
        if tail != last:  # a command's status overtakes its output, so ssh can report success after a drop
            raise ConnectionLost(f"lost the connection to {self._connection.host}")


class _Cutter:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def take(self, size: int) -> Iterator[bytes]:
        """The next `size` bytes, or as many as there are."""
        while size and (data := self._rest or next(self._chunks, b"")):
            data, self._rest = data[:size], data[size:]
            size -= len(data)
            yield data
