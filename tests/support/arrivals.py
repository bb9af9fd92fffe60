"""Traces that arrive over time, for the tests of pipes, following and ssh."""

import json
import os
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random

from tracedive.analysis import Trace
from tracedive.index.building.background import BackgroundBuild
from tracedive.index.building.updates import Done, Failed, Snapshot
from tracedive.index.reading.store import Index, UnusableIndex

PATIENCE_S = 60


def ticks(count, first=0, noise=0):
    """Spans named `tick`, of 3 µs every 10 µs, each with its number and `noise` bytes that do not compress."""
    random = Random(first)
    return b"".join(
        json.dumps(
            {"ph": "X", "name": "tick", "ts": 10 * n, "dur": 3, "args": {"n": n, "x": random.randbytes(noise).hex()}}
        ).encode()
        + b"\n"
        for n in range(first, first + count)
    )


def numbers(trace):
    return [event.args["n"] for event in trace.events()]


@contextmanager
def piped(data):
    """A path from which `data` can be read once, as a shell's `<(...)` gives."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        os.close(reading)
        with suppress(OSError), os.fdopen(writing, "wb") as pipe:
            pipe.write(data)
        os._exit(0)
    os.close(writing)
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
        os.waitpid(pid, 0)


def kind_of(update):
    if isinstance(update, Snapshot):
        return "live" if update.is_live else "partial"
    return "error" if isinstance(update, Failed) else type(update).__name__.lower()


class Watcher:
    def __init__(self, build):
        self.build, self.seen = build, []

    def until(self, what, wanted=lambda _: True):
        """The next update of this kind that is wanted: an index as a `Trace`, anything else as its text."""
        for update in self.build.updates():
            self.seen.append(update)
            if kind_of(update) == what:
                with suppress(UnusableIndex):
                    found = (
                        Trace(Index(Path(update.path)))
                        if isinstance(update, Snapshot | Done)
                        else getattr(update, "text", "")
                    )
                    if wanted(found):
                        return found
        raise AssertionError(f"no such {what} update among {self.seen[-5:]}")

    def live_with(self, spans):
        return self.until("live", lambda trace: trace.info()["counts"]["spans"] == spans)


@contextmanager
def watching(path, follow=False):
    """The explorer's view of a build. If what a test waits for never comes, the build is stopped."""
    with closing(BackgroundBuild(str(path), None, 1, follow)) as build:
        timer = threading.Timer(PATIENCE_S, build.close)
        timer.start()
        try:
            yield Watcher(build)
        finally:
            timer.cancel()
            timer.join()
