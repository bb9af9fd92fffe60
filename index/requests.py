"""What the user asked to open. This module imports little, as the explorer needs it before it starts the indexer."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..core.errors import TraceError

STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")

_THREAD_LOG = re.compile(r"(.+)\.\d+(?:\.(?:gz|xz|bz2|zst))?", re.DOTALL)
_STRACE_LINE = re.compile(
    rb"^[ \d:.()+]*(?:\[[^]\n]*\] +)*(?:\w+\(.*(?:\) += |<unfinished)|\+\+\+ |--- SIG)", re.MULTILINE
)


class Request(NamedTuple):
    """A trace to open."""

    path: str
    """A file, a folder, a pipe, `-` or `[user@]host:path`."""
    format: str | None = None
    jobs: int | None = None
    follow: bool = False
    save: str | None = None
    """A new file in which to keep what arrives through a pipe or over ssh."""
    members: Sequence[str] = ()
    """If `path` is a folder, the names of the only files to take from it."""

    @property
    def title(self) -> str:
        """A short name, for a tab."""
        if self.members:
            return _THREAD_LOG.sub(r"\1.*", self.members[0])
        return "stdin" if self.path in STANDARD_INPUT else self.path.rstrip("/").rpartition("/")[2] or self.path


def group_requests(
    paths: Sequence[str],
    format: str | None = None,
    jobs: int | None = None,
    follow: bool = False,
    save: str | None = None,
) -> list[Request]:
    """A request for each trace among some arguments. The files `NAME.TID` of one `strace -ff` are one trace."""
    if sum(path in STANDARD_INPUT for path in paths) > 1:
        raise TraceError("standard input can be read only once")
    groups: dict[object, list[str]] = {}
    for place, path in enumerate(paths):
        log = _THREAD_LOG.fullmatch(path)
        groups.setdefault(log[1] if log and os.path.isfile(path) else place, []).append(path)  # noqa: PTH113
    requests = []
    for group in groups.values():
        if len(group) > 1 and (format == "strace" if format else any(map(_is_strace_log, group))):
            folders, names = zip(*map(os.path.split, group), strict=True)
            requests.append(Request(folders[0] or ".", format, jobs, follow, save, tuple(sorted(set(names)))))
        else:
            requests += [Request(path, format, jobs, follow, save) for path in group]
    if save and len(requests) > 1:
        raise TraceError("--save takes one trace")
    return requests


def _is_strace_log(path: str) -> bool:
    """Rotated logs of any format are also called `NAME.1` and `NAME.2`."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return bool(_STRACE_LINE.search(file.read(4096)))
    except OSError:
        return False
