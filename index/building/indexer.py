"""The process that `BackgroundBuild` starts."""

import fcntl
import gc
import json
import os
import select
import signal
import sys
import time

from ...core.errors import TraceError
from ...core.stopping import insist_on_stopping
from ..requests import Request
from .background import Update
from .coordinator import build_index
from .tasks import Progress

_REPORT_INTERVAL_S = 0.1


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    insist_on_stopping()
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGIO):
        signal.signal(ending, _stop)
    lifeline = os.fdopen(int(sys.argv[1]), "rb")
    fields, snapshots = json.loads(lifeline.readline())
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())  # SIGIO comes when the parent closes the pipe, or dies
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        return
    gc.freeze()  # a collection follows each snapshot, and need not go through the imports
    reported = 0.0

    def report(progress: Progress) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_INTERVAL_S:
            reported = time.monotonic()
            _send(Update("progress", *progress))

    try:
        index = build_index(Request(*fields), report, _send, snapshots=snapshots)
        _send(Update("done", str(index.path)))
    except TraceError as error:
        _send(Update("error", str(error)))
    except Exception as error:
        _send(Update("error", f"indexing failed, which is a bug: {error!r}"))


def _stop(*_: object) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGIO):
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(1)


def _send(update: Update) -> None:
    print(json.dumps(update), flush=True)


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # at once: the explorer needs the memory, and a last flush would wait on a pipe that nobody reads
