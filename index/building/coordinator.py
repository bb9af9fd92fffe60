"""From a request to an index in the cache. This forks, so it is for single-threaded processes; see `background`."""

import errno
import gc
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...core.errors import TraceError
from .. import cache
from ..budget import Budget
from ..input.feeds import FileFeed, JointFeed, open_pipe
from ..input.receiver import STOPPED, Arrived, Feed, Receiver
from ..input.saving import check_new, save_trace
from ..layout import FILE_NAME, Origin
from ..origin import local_origin, remote_address, text_of
from ..reading.store import Index
from ..requests import Request
from .growth import Growth
from .showing import Showing, first_part
from .updates import Notice, Opened, Progress, Report, Tell

if TYPE_CHECKING:
    from .fetch_order import FetchOrder

READ_AHEAD_BYTES = 32 << 20
_RECOGNISABLE_BYTES = 16 << 20

_POLL_S = 0.02
_LIVE_INTERVAL_S = 0.1
_MAX_REST_S = 0.05
_PACE_WINDOW_S = 0.3
_SLOW_BYTES_PER_S = 20e6


def build_index(
    request: Request,
    report: Report = lambda _: None,
    tell: Tell = lambda _: None,
    budget: Budget | None = None,
    snapshots: bool = False,
    cursor: Callable[[], int | None] = lambda: None,
) -> Index:
    """The trace's index, built unless the cache has it. Following goes on until a pipe ends or the cache is full.

    `tell` is given `Opened`, notices and troubles; with `snapshots`, also indexes of what has been read meanwhile.
    Of a remote file, the bytes around the offset that `cursor` gives are then fetched first.
    """
    if request.save:
        check_new(request.save)
    with _failing_clearly(request), _open_feed(request) as feed:
        if request.save and request.follow and not feed.is_pipe:
            raise TraceError("a followed file has no end, so it cannot be saved; leave out --follow or --save")
        tell(Opened())
        entry = cache.passing_entry() if request.follow else feed.entry
        index = None if request.follow else cache.open_entry(entry)
        save = None if feed.is_pipe else request.save  # a pipe is copied as it comes
        if index and save:
            save_trace(index, save)
        if not index:
            if notice := cache.moved_notice():
                tell(Notice(notice))
            with cache.building() as folder, _collector_off():
                budget = budget or Budget.for_machine(request.jobs)
                _Build(request, feed, folder, budget, _Watcher(report, tell, snapshots, cursor)).run()
                try:
                    if save:  # first, as the snapshot on screen needs the folder where it is
                        with Index(folder / FILE_NAME) as built:
                            save_trace(built, save)
                finally:
                    cache.publish(folder, entry)
            index = Index(entry / FILE_NAME)
            cache.trim(spare=entry)
    if request.follow and all(problem.kind != STOPPED.kind for problem in index.header.problems):
        tell(Notice(f"{feed.origin.name} has ended"))
    return index


@contextmanager
def _open_feed(request: Request) -> Iterator[Feed]:
    with ExitStack() as opened:
        hosts = None

        def open_one(part: Request) -> Feed:
            nonlocal hosts
            if address := remote_address(part):
                from ..input.ssh_copy import Hosts

                hosts = hosts or Hosts(opened)
                return hosts.open(part, address)
            origin = local_origin(part)
            return FileFeed(part, origin) if origin else opened.enter_context(open_pipe(part))

        def open_part(part: Request) -> Feed:
            try:
                return open_one(part)
            except TraceError as error:
                return FileFeed(part, Origin(text_of(part.path), False, [], failures=[text_of(str(error))]))

        yield JointFeed(request, list(map(open_part, request.parts))) if request.parts else open_one(request)


@contextmanager
def _failing_clearly(request: Request) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TraceError(f"cannot index {request.path}: {error.strerror or error}") from error


@contextmanager
def _collector_off() -> Iterator[None]:
    """Readers make millions of objects, and few cycles."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class _Pace:
    """Whether bytes come so slowly that the user would rather watch them than wait for them."""

    def __init__(self) -> None:
        self.is_slow = False
        self._since, self._size = time.monotonic(), 0

    def measure(self, size: int) -> None:
        now = time.monotonic()
        if now - self._since >= _PACE_WINDOW_S:
            self.is_slow = (size - self._size) / (now - self._since) < _SLOW_BYTES_PER_S
            self._since, self._size = now, size


class _Watcher(NamedTuple):
    report: Report
    tell: Tell
    wants_snapshots: bool
    cursor: Callable[[], int | None]


class _Build:
    def __init__(self, request: Request, feed: Feed, folder: Path, budget: Budget, watcher: _Watcher) -> None:
        self._request, self._feed, self._folder, self._budget = request, feed, folder, budget
        self._report, self._tell, self._wants_snapshots, cursor = watcher
        self._showing = Showing(folder, self._tell, lambda: self._growth(grows=False))
        self._order: FetchOrder | None = None
        """Unless the bytes come from first to last."""
        if self._wants_snapshots and feed.state.ahead is not None:
            from . import fetch_order

            self._order, feed.wanted = fetch_order.FetchOrder(cursor), []
        self._arrived = Arrived(feed.origin)
        self._is_live = request.follow

    def run(self) -> None:
        cache.trim(cache.index_bytes(self._feed.origin.size), self._feed.entry)
        free = shutil.disk_usage(self._folder).free
        try:
            self._index()
        except BaseException as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise cache.no_room(self._folder, self._expected_bytes(), free) from error
            with suppress(OSError):
                if paths := self._feed.resumable(self._folder):
                    cache.keep_interrupted(self._feed.entry, paths)
            raise
        self._showing.delete_all()
        for path in self._folder.glob("*.ahead*"):
            path.unlink()

    def _expected_bytes(self) -> int:
        arrived = self._arrived
        share = arrived.received / arrived.expected if arrived.expected and arrived.received else 1
        return int(arrived.origin.size / share)

    def _index(self) -> None:
        with ExitStack() as spill:
            if self._feed.is_in_place():
                growth = spill.enter_context(self._growth(grows=False))
            else:
                with Receiver(self._feed, self._folder) as receiver:
                    finished = False
                    while not finished:
                        spill.close()
                        growth = spill.enter_context(self._growth(grows=True))
                        finished = self._keep_up(receiver, growth)
                self._showing.tell_trouble("")
            if self._wants_snapshots:
                self._showing.show_parts(growth, self._arrived.origin, self._feed.is_in_place())
            growth.finish(self._arrived.origin, self._arrived.problems, self._report)

    def _growth(self, grows: bool) -> closing[Growth]:
        return closing(Growth(self._folder, self._request.format, self._budget, grows, self._request.shifts))

    def _keep_up(self, receiver: Receiver, growth: Growth) -> bool:
        """Work on the bytes while they come. True once all have; False if those read so far no longer hold."""
        generation = self._arrived.generation
        try:
            return self._take_turns(receiver, growth, generation)
        except (TraceError, FileNotFoundError):  # the receiver deletes a replaced file's copy, even while it is read
            if self._poll(receiver).generation == generation:
                raise
            return False

    def _take_turns(self, receiver: Receiver, growth: Growth, generation: int) -> bool:
        """Each turn does one job on all that has arrived, the first of these that is due:

            a preview     of the start of a large trace that comes in order, until there has been a snapshot
            a snapshot    of everything, gaps and all, if somebody is watching and it has changed
            reading       ahead, to shorten the wait after the last byte

        So no backlog forms: the slower a job is, the more the next one covers.
        """
        pace, is_recognised = _Pace(), False
        shown: Origin | None = None
        next_snapshot = 0.0
        while True:
            arrived = self._poll(receiver)
            if arrived.generation != generation:
                return False
            if arrived.finished:
                return True
            origin, size = arrived.origin, arrived.origin.size
            if not (self._is_live and shown):
                self._report(Progress(self._feed.stage, arrived.received, arrived.expected))
            if not is_recognised and not origin.is_several and size >= _RECOGNISABLE_BYTES:
                growth.recognise(origin)  # it raises, rather than take in gigabytes of something else
                is_recognised = True
            if self._order and not self._order.plan(arrived, growth):
                self._order = None
            pace.measure(size)
            if pace.is_slow and self._feed.is_pipe:
                self._is_live = True
            is_slow_transfer = pace.is_slow and self._feed.stage != FileFeed.stage
            is_watched = self._wants_snapshots and (self._is_live or is_slow_transfer)

            if self._order:
                if not (part := self._order.at_hand(arrived)):
                    continue
                is_watched = True
                if shown and self._order.has_reached_cursor(part) > self._order.has_reached_cursor(shown):
                    next_snapshot = 0
            elif self._wants_snapshots and not shown and self._showing.preview(origin, is_urgent=not self._is_live):
                continue
            else:
                part = first_part(origin)
            if is_watched and origin.all_files and part != shown and time.monotonic() >= next_snapshot:
                next_snapshot = self._show_all(growth, part, is_first=not shown)
                shown = part
            elif (unread := growth.unread_bytes(origin)) >= READ_AHEAD_BYTES:
                growth.read_ahead(first_part(origin, size - max(unread - 4 * READ_AHEAD_BYTES, 0)))
                gc.collect(0)

    def _poll(self, receiver: Receiver) -> Arrived:
        arrived = self._arrived = receiver.poll(_POLL_S, self._order.wanted() if self._order else None)
        if arrived.origin.failures and not arrived.origin.is_several:
            raise TraceError(arrived.origin.failures[0])
        for notice in arrived.notices:
            self._tell(Notice(notice))
        self._showing.note(arrived)
        return arrived

    def _show_all(self, growth: Growth, origin: Origin, is_first: bool) -> float:
        """Returns when the next is due. A transfer that will end gives an eighth of its time to snapshots."""
        began = time.monotonic()
        self._showing.show(growth, origin, self._is_live, self._report if is_first else lambda _: None)
        self._showing.skip_previews_of(origin)
        gc.collect()
        spent = time.monotonic() - began
        if self._is_live:  # the rest between two is short even after one that had to read everything
            return began + max(_LIVE_INTERVAL_S, spent + min(spent / 5, _MAX_REST_S))
        return began + max(_PACE_WINDOW_S, 8 * spent)
