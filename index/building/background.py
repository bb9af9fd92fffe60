"""Indexing in a process of its own, for programs that have threads or a screen to keep alive.

This module imports little, so that the indexer can be started before anything slow is imported.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...core.errors import TraceError
from ...core.processes import Channel, Spawned
from ..requests import STANDARD_INPUT, Request
from .updates import Done, Failed, Progress, Update

_CLEAN_UP_S = 10
_REPORT_INTERVAL_S = 0.1
_NICENESS = 10
_OFFSET_BYTES = 8


class BackgroundBuild:
    def __init__(self, *fields: Any, snapshots: bool = True) -> None:
        """Start on a `Request`, given field by field. For `-` the indexer takes over descriptor 0."""
        request, inherited = Request(*fields), []
        for path in (part.path for part in request.parts or [request]):
            named = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path)  # as a shell's <(...) gives
            inherited += [0] if path in STANDARD_INPUT else [int(named[1])] if named and os.path.exists(path) else []  # noqa: PTH110
        self._indexer = Spawned(__name__, inherited)
        self._indexer.send((fields, snapshots))

    def updates(self) -> Iterator[Update]:
        """Blocks for each; the last is `Done` or `Failed`. A later call goes on where an earlier one was left."""
        last: Update = Failed("indexing was stopped")
        with suppress(EOFError):
            while not isinstance(update := self._indexer.receive(), Done | Failed):
                yield update
            last = update
        self._indexer.incoming.close()
        yield last

    def look_at(self, offset: int) -> None:
        """If the trace is still being fetched, let the bytes around this offset come next."""
        with suppress(OSError, ValueError):  # the indexer has ended
            self._indexer.outgoing.write(offset.to_bytes(_OFFSET_BYTES))
            self._indexer.outgoing.flush()

    def close(self) -> None:
        """End the indexer and its workers, and wait until they have cleaned up. Safe from any thread, and twice."""
        self._indexer.stop(_CLEAN_UP_S)


def serve(channel: Channel) -> None:
    """The indexer."""
    import gc

    from .coordinator import build_index

    gc.freeze()  # a collection follows each snapshot, and need not go through the imports
    fields, snapshots = channel.receive()
    os.set_blocking(channel.fileno(), False)  # from here on it carries only offsets
    if snapshots:  # they are for a screen, which must not wait for a core
        os.nice(_NICENESS)
    reported, offset = 0.0, None

    def cursor() -> int | None:
        nonlocal offset
        if offsets := channel.incoming.read():
            offset = int.from_bytes(offsets[-_OFFSET_BYTES:])
        return offset

    def report(progress: Progress) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_INTERVAL_S:
            reported = time.monotonic()
            channel.send(progress)

    try:
        index = build_index(Request(*fields), report, channel.send, snapshots=snapshots, cursor=cursor)
        channel.send(Done(str(index.path)))
    except TraceError as error:
        channel.send(Failed(str(error)))
    except Exception as error:
        channel.send(Failed(f"indexing failed, which is a bug: {error!r}"))
