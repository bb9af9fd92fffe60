"""Testing the args of many events against a filter: in the order of the file, and on every core.

The testers are spawned, since the caller may have threads. Each is sent some events' ids
and answers with whether each passes.
"""

import selectors
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from copy import deepcopy

from ...core.model import Array
from ...core.processes import Channel, Spawned
from ...core.progress import checkpoint
from ...index.budget import Budget
from ...index.reading.store import BlockEvents, Index
from ..events.ordering import FILE_ORDER, Listing
from .filters import Filter, Verdicts

STRETCH = 1 << 16
_MIN_PARALLEL_STRETCHES = 3
_Compile = Callable[[Index, str], Filter]


def judge_ahead(
    filter: Filter, blocks: list[int], in_scope: Callable[[BlockEvents], BlockEvents], compile: _Compile
) -> None:
    """Give the filter its verdicts on these blocks' events in scope. Testers make their own with `compile`."""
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
        for ids, passed in _judge_in_testers(filter, compile, waiting, min(jobs, len(listing) // STRETCH)):
            filter.verdicts.record(ids, passed)
    for ids in waiting:
        filter.verdicts.record(ids, filter.judge(ids))


def _judge_in_testers(
    filter: Filter, compile: _Compile, waiting: Iterator[Array], jobs: int
) -> Iterator[tuple[Array, Array]]:
    """Stops early if a tester fails: the caller then meets the error itself."""
    with suppress(OSError, EOFError), ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(jobs):
            tester = stack.enter_context(closing(Spawned(__name__)))
            stack.callback(tester.stop)
            tester.send((filter.index.path, filter.index.aliases, filter.index.allowance // jobs, compile, filter.text))
            selector.register(tester, selectors.EVENT_READ, tester)
        asked: dict[Spawned, Array] = {}
        following = next(waiting, None)
        while selector.get_map():
            checkpoint()
            for key, _ in selector.select(0.05):
                tester = key.data
                passed = tester.receive()
                if tester in asked:
                    yield asked[tester], passed
                if following is None:
                    selector.unregister(tester)
                else:
                    tester.send(following)
                    asked[tester], following = following, next(waiting, None)


def serve(channel: Channel) -> None:
    """A tester. Its first answer says only that it is ready."""
    path, aliases, allowance, compile, where = channel.receive()
    index = Index(path).renamed(aliases)
    index.allowance = allowance
    filter, answer = compile(index, where), None
    while True:
        answer = filter.judge(channel.ask(answer))
