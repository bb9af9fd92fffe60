"""Opening a trace from Python."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from ..core.errors import TraceError
from ..core.units import parse_shift
from ..index.building.background import BackgroundBuild
from ..index.building.updates import Done, Failed, Notice, Update
from ..index.origin import cached_index
from ..index.reading.store import Index
from ..index.requests import Request, group_requests, merge_requests
from .api import Trace


def open_trace(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    format: str | None = None,
    jobs: int | None = None,
    save: str | os.PathLike[str] | None = None,
    shift: Mapping[str, int | str] | None = None,
    symbols: Sequence[str | os.PathLike[str]] = (),
    sysroot: str | os.PathLike[str] | None = None,
) -> Trace:
    """Open a file, a folder, an archive, a pipe, `-` or `[user@]host:path`, indexing it first unless the cache has it.

    Several are opened as one trace; `shift` gives some of them a time to add to theirs, in nanoseconds or as text.
    `save` names a new file for a copy of it. Raises `TraceError` if it cannot be read.
    """
    requests = group_requests([os.fspath(each) for each in (path, *more)], format, jobs)
    shifts = [
        (os.fspath(file), parse_shift(t if isinstance(t, str) else f"{t}ns")) for file, t in (shift or {}).items()
    ]
    request = merge_requests(requests, shifts, os.fspath(save) if save else None)
    return Trace(cached_index(request) or _build(request), symbols, sysroot)


def _build(request: Request) -> Index:
    if threading.active_count() == 1:
        from ..index.building.coordinator import build_index

        return build_index(request, tell=_log)
    with closing(BackgroundBuild(*request, snapshots=False)) as build:  # forking is not safe beside threads
        for update in build.updates():
            _log(update)
    if isinstance(update, Failed):
        raise TraceError(update.text)
    assert isinstance(update, Done)
    return Index(Path(update.path))


def _log(update: Update) -> None:
    if isinstance(update, Notice):
        logging.getLogger("tracedive").warning(update.text)
