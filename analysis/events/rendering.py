"""Turning a listing into text, in order and in flat memory: a stretch at a time, on several cores if that is safe."""

import gc
import threading
from collections.abc import Callable, Iterable
from itertools import chain

from ...core.progress import checkpoint, silenced, watching
from ...core.workers import Link, Service, run_tasks
from ...index.budget import Budget, mapped_allowance
from ...index.reading.store import Events
from .ordering import FEW, Listing

STRETCH = 1 << 15
"""Args are read for this many events at once. Fewer would mean decoding the same parts of a trace again and again."""
_MAX_JOBS = 3
_SENT_BYTES = 8 << 20
"""Sending makes several copies."""


def render_listing(
    listing: Listing,
    render: Callable[[Events], Iterable[bytes]],
    write: Callable[[bytes], object],
    first: int = 0,
    stop: int | None = None,
    jobs: int | None = None,
) -> None:
    """`write` is called in this process. `render` may run in forked ones, so it can keep nothing for later."""
    if not first and stop and stop <= FEW:
        for part in chain.from_iterable(map(render, listing.batches(stop))):
            write(part)
        return
    starts = range(first, len(listing) if stop is None else min(stop, len(listing)), STRETCH)
    count, served_write = len(starts), Service(write)

    def text(task: int) -> Iterable[bytes]:
        return render(listing.index.events(listing.ids(starts[task], min(starts[task] + STRETCH, starts.stop))))

    def in_worker(task: int, link: Link) -> None:
        gc.disable()
        listing.index.allowance = mapped_allowance() // workers
        listing.index.release_pages()
        with watching(lambda _: None):
            parts = list(text(task))
        if task:
            link.take_carry()
        for part in parts:
            for start in range(0, len(part), _SENT_BYTES):
                served_write(part[start : start + _SENT_BYTES])
        link.pass_carry(None)

    workers = 1 if count < 2 or threading.active_count() > 1 else jobs or min(Budget.for_machine().jobs, _MAX_JOBS)
    if workers > 1:
        for task, _ in run_tasks(in_worker, count, workers):
            checkpoint((task + 1) / count)
        return
    for task in range(count):
        checkpoint(task / count)
        with silenced():
            for part in text(task):
                write(part)
