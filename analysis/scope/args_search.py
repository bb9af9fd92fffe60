"""Testing the args of many events against a filter: in the order of the file, and on every core.

The testers are fresh processes running this module, since the caller may have threads. Each is sent some events' ids
and answers with whether each passes.
"""

import os
import pickle
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from pathlib import Path
from typing import IO

from ...core.model import Array
from ...core.progress import checkpoint
from ...index.budget import Budget
from ...index.reading.events import BlockEvents
from ...index.reading.store import Index
from ..events.listing import FILE_ORDER, Listing
from .filters import Filter, Verdicts
from .selection import compiled

STRETCH = 1 << 16
_MIN_PARALLEL_STRETCHES = 3


def judge_ahead(filter: Filter, blocks: list[int], in_scope: Callable[[BlockEvents], BlockEvents]) -> None:
    """Give the filter its verdicts on these blocks' events in scope."""
    assert filter.verdicts
    index, known = filter.index, deepcopy(filter.verdicts)

    def untested(events: BlockEvents) -> BlockEvents:
        events = filter.candidates(in_scope(events))
        return events.where(known.of(events["id"]) == Verdicts.UNTESTED)

    def scan() -> Iterator[BlockEvents]:
        for block in blocks:
            checkpoint(0)
            if len(events := untested(BlockEvents(index, block))):
                yield events

    listing = Listing(index, scan, untested, FILE_ORDER)
    waiting, jobs = (events["id"] for events in listing.batches(size=STRETCH)), Budget.for_machine().jobs
    if jobs > 1 and len(listing) >= _MIN_PARALLEL_STRETCHES * STRETCH:
        for ids, passed in _judge_in_testers(filter, waiting, min(jobs, len(listing) // STRETCH)):
            filter.verdicts.record(ids, passed)
    for ids in waiting:
        filter.verdicts.record(ids, filter.judge(ids))


def _judge_in_testers(filter: Filter, waiting: Iterator[Array], jobs: int) -> Iterator[tuple[Array, Array]]:
    """Stops early if a tester fails: the caller then meets the error itself."""
    with suppress(OSError, EOFError), ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(jobs):
            tester = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, filter.index.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
            stack.enter_context(tester)
            stack.callback(tester.kill)
            assert tester.stdin and tester.stdout
            _send(tester.stdin, (filter.text, filter.index.aliases, filter.index.allowance // jobs))
            selector.register(tester.stdout, selectors.EVENT_READ, (tester.stdin, tester.stdout))
        asked: dict[int, Array] = {}
        following = next(waiting, None)
        while selector.get_map():
            checkpoint()
            for key, _ in selector.select(0.05):
                requests, answers = key.data
                passed = pickle.load(answers)
                if key.fd in asked:
                    yield asked[key.fd], passed
                if following is None:
                    selector.unregister(answers)
                else:
                    _send(requests, following)
                    asked[key.fd], following = following, next(waiting, None)


def _send(stream: IO[bytes], value: object) -> None:
    stream.write(pickle.dumps(value))
    stream.flush()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    index = Index(Path(sys.argv[1]))
    where, index.aliases, index.allowance = pickle.load(sys.stdin.buffer)
    filter, answer = compiled(index, where), None
    while True:
        _send(sys.stdout.buffer, answer)
        answer = filter.judge(pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve()
