"""From a request to an index in the cache. This forks, so it is for single-threaded processes; see `background`."""

import errno
import gc
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ...core.errors import TraceError
from ...parsers.source import HEAD_BYTES
from .. import cache
from ..budget import Budget
from ..input.feeds import FileFeed, JointFeed, open_pipe
from ..input.receiver import STOPPED, Arrived, Feed, Receiver
from ..input.saving import check_new, save_trace
from ..layout import FILE_NAME, SEALED_PREFIX, Origin
from ..origin import local_origin, remote_address, text_of
from ..reading.store import Index, UnusableIndex
from ..requests import Request
from .growth import Growth
from .updates import Notice, Opened, Progress, Report, Snapshot, Trouble, Update

if TYPE_CHECKING:
    from .fetch_order import FetchOrder

FIRST_PREVIEW_BYTES = 1 << 20
READ_AHEAD_BYTES = 32 << 20
_PREVIEW_GROWTH = 8
_MAX_PREVIEW_BYTES = 64 << 20
_LEAST_EXCERPTED_BYTES = 6 << 20
_RECOGNISABLE_BYTES = 16 << 20

_POLL_S = 0.02
_LIVE_INTERVAL_S = 0.1
_MAX_REST_S = 0.05
_PACE_WINDOW_S = 0.3
_SLOW_BYTES_PER_S = 20e6

Tell = Callable[[Update], None]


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


def _first_part(origin: Origin, share: int | None = None) -> Origin:
    """As if the trace were cut short after this much of each file."""
    files = [
        replace(file, size=min(file.size, share or file.size), modified_ns=None, whole_size=file.size)
        for file in origin.files
    ]
    return replace(origin, files=files, partial=True, parts=[_first_part(part, share) for part in origin.parts])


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
        self._report, self._tell, self._wants_snapshots, self._cursor = watcher
        self._order: FetchOrder | None = None
        feed.wanted = [] if feed.state.ahead is not None and self._wants_snapshots else None
        self._arrived = Arrived(feed.origin)
        self._preview_bytes = FIRST_PREVIEW_BYTES
        self._numbers = count()
        self._snapshots: list[Path] = []
        self._is_live = request.follow
        self._failure = self._told_trouble = ""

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
        for path in [*self._snapshots, *self._folder.glob(f"{SEALED_PREFIX}*"), *self._folder.glob("*.ahead*")]:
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
                self._tell_trouble("")
            if not self._show_excerpts(growth):
                while self._preview(self._arrived.origin, margin=6):
                    pass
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

            a preview     of the start of a large trace, until there has been a snapshot
            a snapshot    of everything, if somebody is watching and it has changed
            reading       ahead, to shorten the wait after the last byte

        So no backlog forms: the slower a job is, the more the next one covers.
        """
        pace, is_recognised = _Pace(), False
        shown: Origin | None = None
        next_snapshot = 0.0
        while True:
            arrived = self._poll(receiver)
            if arrived.generation != generation:
                self._order, self._feed.wanted = None, [] if self._order else None
                return False
            if arrived.finished:
                return True
            origin, size = arrived.origin, arrived.origin.size
            if not (self._is_live and shown):
                self._report(Progress(self._feed.stage, arrived.received, arrived.expected))
            if not is_recognised and not origin.is_several and size >= _RECOGNISABLE_BYTES:
                growth.recognise(origin)  # it raises, rather than take in gigabytes of something else
                is_recognised = True
            self._choose_order(growth)
            pace.measure(size)
            if pace.is_slow and self._feed.is_pipe:
                self._is_live = True
            is_slow_transfer = pace.is_slow and self._feed.stage != FileFeed.stage
            is_watched = self._wants_snapshots and (self._is_live or is_slow_transfer)

            if self._feed.wanted is not None:
                if not (self._order and (part := self._order.at_hand(arrived))):
                    continue
                is_watched = True
                if shown and self._order.has_reached_cursor(part) > self._order.has_reached_cursor(shown):
                    next_snapshot = 0
            elif not shown and self._preview(origin, margin=6 if self._is_live else 1):
                continue
            else:
                part = _first_part(origin)
            if is_watched and origin.all_files and part != shown and time.monotonic() >= next_snapshot:
                next_snapshot = self._show_all(growth, part, is_first=not shown)
                shown = part
            elif (unread := growth.unread_bytes(origin)) >= READ_AHEAD_BYTES:
                growth.read_ahead(_first_part(origin, size - max(unread - 4 * READ_AHEAD_BYTES, 0)))
                gc.collect(0)

    def _choose_order(self, growth: Growth) -> None:
        """Once the head of a remote file has come: from its start to its end, unless excerpts of it can be shown."""
        arrived, size = self._arrived, self._arrived.expected
        if arrived.ahead is None or (size is not None and size < _LEAST_EXCERPTED_BYTES):
            self._order = self._feed.wanted = None
        elif size and self._feed.wanted == [] and arrived.origin.size >= HEAD_BYTES:
            from .fetch_order import FetchOrder

            with suppress(TraceError):  # more of it may be needed to tell its format
                self._order = FetchOrder(size, self._cursor) if growth.can_excerpt(arrived.origin) else None
            self._feed.wanted = self._order.wanted() if self._order else None

    def _poll(self, receiver: Receiver) -> Arrived:
        if self._order:
            self._feed.wanted = self._order.wanted()
        arrived = self._arrived = receiver.poll(_POLL_S, self._feed.wanted)
        if arrived.origin.failures and not arrived.origin.is_several:
            raise TraceError(arrived.origin.failures[0])
        for notice in arrived.notices:
            self._tell(Notice(notice))
        self._tell_trouble(arrived.trouble or self._failure)
        return arrived

    def _tell_trouble(self, trouble: str) -> None:
        if trouble != self._told_trouble:
            self._told_trouble = trouble
            self._tell(Trouble(f"waiting: {trouble}" if trouble else ""))

    def _show_all(self, growth: Growth, origin: Origin, is_first: bool) -> float:
        """Returns when the next is due. A transfer that will end gives an eighth of its time to snapshots."""
        began = time.monotonic()
        self._show(growth, origin, self._is_live, self._report if is_first else lambda _: None)
        self._preview_bytes = max(self._preview_bytes, 2 * sum(file.whole_size for file in origin.all_files))
        gc.collect()
        spent = time.monotonic() - began
        if self._is_live:  # the rest between two is short even after one that had to read everything
            return began + max(_LIVE_INTERVAL_S, spent + min(spent / 5, _MAX_REST_S))
        return began + max(_PACE_WINDOW_S, 8 * spent)

    def _show_excerpts(self, growth: Growth) -> bool:
        """Of a large plain file on this machine, if it is one."""
        origin = self._arrived.origin
        if not (self._wants_snapshots and self._feed.is_in_place() and origin.size >= _LEAST_EXCERPTED_BYTES):
            return False
        if not growth.can_excerpt(origin):
            return False
        from .excerpts import plan_excerpts

        part = _first_part(origin)
        for ranges in plan_excerpts(origin.size):
            self._show(growth, replace(part, files=[replace(part.files[0], excerpts=ranges)]), False, lambda _: None)
        return True

    def _preview(self, origin: Origin, margin: int) -> bool:
        """Show the start of each file, if the trace is `margin` times as large. Each is larger than the last.

        It has tables of its own. Else the last index would keep its stack frames, which lack names that come later.
        """
        if not self._wants_snapshots or self._preview_bytes > min(origin.size // margin, _MAX_PREVIEW_BYTES):
            return False
        large = sum(file.size > FIRST_PREVIEW_BYTES for file in origin.all_files)
        share = max(self._preview_bytes // max(large, 1), FIRST_PREVIEW_BYTES)
        with self._growth(grows=False) as growth:
            self._show(growth, _first_part(origin, share), False, lambda _: None, self._preview_bytes)
        self._preview_bytes *= _PREVIEW_GROWTH
        return True

    def _show(self, growth: Growth, origin: Origin, live: bool, report: Report, limit_bytes: int | None = None) -> None:
        path = self._folder / f"snapshot-{next(self._numbers)}"
        try:
            growth.snapshot(origin, self._arrived.problems, path, report, live, limit_bytes)
        except (TraceError, FileNotFoundError) as error:  # some formats have nothing to show from their first part
            path.unlink(missing_ok=True)
            self._failure = str(error) if live else ""
            return
        self._failure = ""
        self._tell_trouble(self._arrived.trouble)
        self._tell(Snapshot(str(path), live))
        self._snapshots.append(path)
        if len(self._snapshots) > 2:
            self._snapshots.pop(0).unlink(missing_ok=True)
            self._delete_unused_sealed_files()

    def _delete_unused_sealed_files(self) -> None:
        unused = set(self._folder.glob(f"{SEALED_PREFIX}*"))
        for snapshot in self._snapshots:
            with suppress(UnusableIndex), Index(snapshot) as index:
                unused.discard(self._folder / index.header.sealed_file)
        for path in unused:
            path.unlink()
