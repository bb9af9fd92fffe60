"""What the user asked to open. This module imports little, as the explorer needs it before it starts the indexer."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..core.errors import TraceError
from ..parsers.folders import WHOLE_FOLDER, Folder, local_head
from ..parsers.registry import companions

STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
Shifts = Sequence[tuple[str, int]]
"""The user's: a file, and the nanoseconds to add to its times."""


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
    parts: "Sequence[Request]" = ()
    """If there are any, they are opened as one, and `path` only names them."""
    shifts: Shifts = ()

    @property
    def title(self) -> str:
        """A short name, for a tab."""
        if self.parts:
            return joint_name([part.title for part in self.parts])
        if self.members:
            return self.pattern
        return "stdin" if self.path in STANDARD_INPUT else self.path.rstrip("/").rpartition("/")[2] or self.path


def joint_name(names: Sequence[str]) -> str:
    return " + ".join(names) if len(names) <= 3 else f"{names[0]} + {len(names) - 1:,} more"


def merge_requests(requests: Sequence[Request], shifts: Shifts = (), save: str | None = None) -> Request:
    """One trace of them all. One that is asked for twice is taken once."""
    by_place: dict[object, Request] = {}
    for part in (part for request in requests for part in request.parts or [request]):
        place = part.path if part.path in STANDARD_INPUT else os.path.realpath(part.path)
        by_place.setdefault((place, part.members), part._replace(save=None))
    parts, first = tuple(by_place.values()), requests[0]
    shifts = (*(shift for request in requests for shift in request.shifts), *shifts)
    if len(parts) == 1 and not shifts:
        return parts[0]._replace(save=save or first.save)
    if any(part.follow for part in parts):
        raise TraceError("--follow takes one file or one folder, and no --shift; put the traces in a folder")
    name = joint_name([part.path for part in parts])
    return Request(name, first.format, first.jobs, save=save or first.save, parts=parts, shifts=shifts)


def group_requests(
    paths: Sequence[str], format: str | None = None, jobs: int | None = None, follow: bool = False
) -> list[Request]:
    """A request for each trace among some arguments. Files that a format calls companions are one trace."""
    if sum(path in STANDARD_INPUT for path in paths) > 1:
        raise TraceError("standard input can be read only once")
    requests = [Request(path, format, jobs, follow) for path in paths]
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
                requests[first] = Request(folder, format, jobs, follow, None, tuple(sorted(names)), pattern)
            merged.update(others)
    return [request for place, request in enumerate(requests) if place not in merged]
