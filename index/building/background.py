"""Indexing in a process of its own, for programs that have threads or a screen to keep alive.

This module imports little, so that the indexer can be started before anything slow is imported.
The indexer prints one line of JSON for each `Update`, and stops when the pipe that it is given closes.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from ..requests import STANDARD_INPUT

_CLEAN_UP_S = 10


class Update(NamedTuple):
    what: str
    """
    `opened`    the input is open, and ssh needs the terminal no more; only `error` can come before it
    `progress`  `text` is the stage; `total` is None for a pipe
    `notice`    `text` is for the user
    `trouble`   `text` says why there are no new snapshots; it holds until the next, which is empty when all is well
    `partial`   `text` is the path of an index of the trace's first part
    `live`      the same, for all that a followed file or a slow pipe has given so far
    `done`      the same, for the whole trace; when following, only a pipe's end or the cache's limit brings it
    `error`     `text` is the message

    The file of a `partial` or `live` index is deleted once two newer ones exist. An open `Index` outlives that.
    """
    text: str = ""
    done: int = 0
    total: int | None = None


class BackgroundBuild:
    def __init__(self, *request: object, snapshots: bool = True) -> None:
        """Start on a `Request`, given field by field. For `-` the indexer takes over descriptor 0."""
        import subprocess

        path = str(request[0])
        named = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)  # as a shell's <(...) gives
        inherited = [int(named[1])] if named and os.path.exists(path) else []  # noqa: PTH110
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb", buffering=0)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tracedive.index.building.indexer", str(theirs)],
                stdin=None if path in STANDARD_INPUT else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs, *inherited],
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        finally:
            os.close(theirs)
        self._lifeline.write(json.dumps([request, snapshots]).encode() + b"\n")

    def updates(self) -> Iterator[Update]:
        """Blocks for each; the last is `done` or `error`. A later call goes on where an earlier one was left."""
        lines = self._process.stdout
        assert lines
        last = Update("error", "indexing was stopped")
        while line := lines.readline():
            update = Update(*json.loads(line))
            if update.what in ("done", "error"):
                last = update
                break
            yield update
        lines.close()
        yield last

    def close(self) -> None:
        """End the indexer and its workers, and wait until they have cleaned up. Safe from any thread, and twice."""
        from subprocess import TimeoutExpired

        self._lifeline.close()
        try:
            self._process.wait(_CLEAN_UP_S)
        except TimeoutExpired:
            self._process.kill()
            self._process.wait()
