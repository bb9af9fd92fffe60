"""What the user asked to open. This module imports little, as the explorer needs it before it starts the indexer."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..core.errors import TraceError
from ..parsers.folders import WHOLE_FOLDER, Folder, local_head
from ..parsers.registry import companions

STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")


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
    pattern: str = ""
    """What to call those, such as `log.*`."""

    @property
    def title(self) -> str:
        """A short name, for a tab."""
        if self.members:
            return self.pattern
        return "stdin" if self.path in STANDARD_INPUT else self.path.rstrip("/").rpartition("/")[2] or self.path


def group_requests(
    paths: Sequence[str],
    format: str | None = None,
    jobs: int | None = None,
    follow: bool = False,
    save: str | None = None,
) -> list[Request]:
    """A request for each trace among some arguments. Files that a format calls companions are one trace."""
    if sum(path in STANDARD_INPUT for path in paths) > 1:
        raise TraceError("standard input can be read only once")
    requests = [Request(path, format, jobs, follow, save) for path in paths]
    folders: dict[str, dict[str, int]] = {}
    for place, path in enumerate(paths):
        if len(paths) > 1 and os.path.isfile(path):  # noqa: PTH113
            folder, name = os.path.split(path)
            folders.setdefault(folder or ".", {}).setdefault(name, place)
    merged: set[int] = set()
    for folder, places in folders.items():
        for pattern, names in companions(list(places), Folder(partial(local_head, folder)), format).items():
            first, *others = sorted(places[name] for name in names)
            if pattern != WHOLE_FOLDER:  # there the first file stands for them all
                requests[first] = Request(folder, format, jobs, follow, save, tuple(sorted(names)), pattern)
            merged.update(others)
    requests = [request for place, request in enumerate(requests) if place not in merged]
    if save and len(requests) > 1:
        raise TraceError("--save takes one trace")
    return requests
