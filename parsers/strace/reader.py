"""strace logs, and folders of them from `strace -ff`.

Workers decode lines, and take out the routine calls. The coordinator then goes through the other lines in order, for
all that one line cannot tell: its time, its thread and its other half. It also replays the changes to descriptors.
Workers look up files and give the events.

Of a log that is followed:

    | events given | threads and files known | lines joined | decoded | not read |
                   ^ a chunk or more back    ^ the first call that has yet to tell what it did
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.arrays import Columns, constant, run_starts, take, where
from ...core.columns import only
from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS, Array, ClockId, Edge, Problem
from ..common.clock_comment import commented_clock
from ..common.descriptor_calls import Action
from ..contract import Args, Cursor, EventFields, Reader, Sink, StartOver, Stash, Work
from ..source import Input, Source
from ..text.columns import StringIds
from ..text.escapes import without_escapes
from ..text.lines import Chunks, scan_lines
from .arguments import end_locators, read_args
from .calls import Joiner
from .clock import Clock
from .decoding import Decoder
from .files import Files, Uses
from .logs import Logs, record_start
from .routine import packed_routine, placed_routine, take_routine
from .syntax import CUT, Body, Records, unescape
from .syscalls import Effect
from .threads import Survivors, Threads

T = TypeVar("T")

NO_DURATIONS = Problem("no_durations", "The log does not say how long calls took; record with strace -T.")
RELATIVE_FILES = Problem(
    "relative_times", "The files of strace -ff -r cannot be lined up, and are shown end to end; record with -ttt."
)

_CHUNK_SCALE = 16
_JOINED_AT_ONCE = 16
_MAX_JOINED_LINES = 1 << 15
_FILES_TO_TRY = 8
_MAX_HEAD_BYTES = 4 << 20
_MAX_WAIT_BYTES = 4 << 20
"""Settling waits for a call's result only for so much of the log."""
_ACTS_FROM_START = (Action.CLOSE_RANGE, Action.UNSHARE, Action.SPAWN, Action.EXEC, Effect.RENAME)
"""Calls that change tables or threads as they begin, in a way that depends on their result."""
_ENDING = rb"(?:[a-z_]\w*\(.*(?:\) += [-\d?]|<unfinished \.\.\.>)|<\.\.\. \w+ resumed>)"
_UNTIMED_CALL = re.compile(rb"^(?:\[pid +\d+\S*\] |\d{1,9}(?:<.*?>)? +)?(?:\[[ \w?]+\] )*" + _ENDING, re.MULTILINE)
_EVENT_COLUMNS = (
    "time",
    "duration",
    "unfinished",
    "tid",
    "body",
    "effect",
    "name",
    "value",
    "detail",
    "fd",
    "locator",
    "end_locator",
)


class _Batch(NamedTuple):
    calls: Stash
    first: int
    stop: int
    """The moments of its calls lie from `first` up to this."""
    stand_ins: Stash | None = None
    shift: int = 0
    """These two are for `placed_routine`, if the calls are routine."""


class _Routine(NamedTuple):
    batch: _Batch
    uses: Uses
    times: tuple[int, int]
    """As the first and the last line of the table give them."""


class _Table(NamedTuple):
    lines: Stash
    routine: _Routine | None = None
    """What was taken out of them."""


class _Piece(NamedTuple):
    tables: list[_Table]
    tids: list[int]
    """In order of appearance, with 0 for lines that have none."""
    children: set[int]
    has_durations: bool
    has_descriptors: bool
    """Whether some call is on a descriptor whose file its line does not give."""
    thread_names: dict[int, str]
    fd_lists: dict[int, list[int]]


class StraceReader(Reader):
    format = "strace"
    reads_folders = True

    @classmethod
    def detect(cls, input: Input) -> bool:
        files = Logs.of(input).files[:_FILES_TO_TRY]
        if any(_first_records(file) for file in files):
            return True
        _refuse_untimed(input.name, files)
        return False

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor, self._joiner = Cursor(), Joiner(by_time=input.is_folder)
        self._threads, self._files = Threads(), Files()
        self._decoded: list[_Table] = []
        self._joined: list[_Batch] = []
        self._tids: dict[int, None] = {}
        self._children = {0}
        self._has_durations = self._has_descriptors = False
        self._survivors: Survivors | None = None
        self._assumed: tuple[int | None, bool] | None = None
        """The first thread, and whether descriptors are needed, as they seemed when lines were first joined."""
        self._joined_until = self._known_until = -MAX_TIME_NS

    @property
    def _logs(self) -> Logs:
        return self._folder if self.input.is_folder else Logs.of(self.input)

    @cached_property
    def _folder(self) -> Logs:
        return Logs.of(self.input)

    @cached_property
    def _clock(self) -> Clock:
        files = self._logs.files
        if first := next(filter(None, map(_first_records, files)), None):
            return Clock(first.heads)
        _refuse_untimed(self.input.name, files[:_FILES_TO_TRY])
        raise TraceError(f"{self.input.name} does not start with system calls; record with strace -f -ttt -T -o FILE")

    def reads_any_part(self) -> bool:
        return self._clock.id != ClockId.OWN  # the times of `-r` add up

    def advance(self, work: Work) -> None:
        work.out.clock(self._clock.id)
        source = self._logs if self.input.is_folder else self.input.file
        decode = partial(_decode, StringIds(unescape), None if self.input.is_folder else self._clock)
        for piece in scan_lines(work, source, decode, self._cursor, record_start, _CHUNK_SCALE):
            self._decoded += piece.tables
            self._tids |= dict.fromkeys(piece.tids)
            self._children |= piece.children
            self._has_durations |= piece.has_durations
            self._has_descriptors |= piece.has_descriptors or bool(piece.fd_lists)
            self._files.fd_lists |= piece.fd_lists
            self._threads.names |= piece.thread_names

    def settle(self, work: Work) -> None:
        if not self._decoded:
            return
        self._join(work.out, 1)  # each table has batches of its own, which can be given before those of the next
        # A call that is blocked holds nothing up: its first line asks for its file, and the answer is kept for it.
        until, waiting = self._cursor.position or 0, self._joiner.waiting()
        moment = waiting["moment"]
        self._add(take(waiting, np.flatnonzero(moment >= self._joined_until)), work.out)
        self._joined_until = until
        untold = np.isin(waiting["effect"], _ACTS_FROM_START) & (waiting["body"] == Body.FIRST_HALF)
        untold &= moment >= max(self._known_until, until - _MAX_WAIT_BYTES)
        self._known_until = until = int(moment[untold].min(initial=until))

        ready = list(takewhile(lambda batch: batch.stop + work.chunk_bytes <= until, self._joined))
        self._give(work, ready, until, max((batch.stop for batch in ready), default=-MAX_TIME_NS))
        del self._joined[: len(ready)]
        asking = (waiting["fd"] >= 0) | (waiting["effect"] == Effect.POLL)
        self._files.keep_only(min((batch.first for batch in self._joined), default=until), moment[asking])

    def finish(self, work: Work) -> bytes:
        out = work.out
        if self._tids:
            self._join(out, _JOINED_AT_ONCE)
            self._keep(self._joiner.finish(out), out)
            self._give(work, self._joined, MAX_TIME_NS, MAX_TIME_NS)
        clock, anchors = commented_clock(self.input.file)
        if anchors and clock == self._clock.id:
            out.clock(clock, *anchors)
        out.note("overhead", "strace slows every system call by tens of microseconds")
        if (count := self._threads.count_without_creator()) > 1:
            out.note("threads", f"{count} were not seen to start, so each is shown as a process with its own files")
        if not self._has_durations:
            out.problem(NO_DURATIONS, None)
        if self._clock.id == ClockId.OWN and len(self._logs.files) > 1:
            out.problem(RELATIVE_FILES, None)
        return b""

    def args(self, locators: Sequence[int]) -> list[Args]:
        return read_args(self._logs, locators)

    def _join(self, out: Sink, tables_at_once: int) -> None:
        """Make calls of the lines that have been decoded."""
        first_tid = None
        if 0 in self._tids and len(self._tids) > 1:
            first_tid = next((tid for tid in self._tids if tid not in self._children), 0)
        if not self._assumed:
            self._assumed = first_tid, self._has_descriptors
            self._survivors = None if first_tid is None else Survivors(first_tid)
        elif self._assumed != (first_tid, self._has_descriptors):
            raise StartOver
        for group in _groups(self._placed_lines(out), tables_at_once):
            self._join_group(group, out)
        self._decoded.clear()

    def _placed_lines(self, out: Sink) -> Iterator[tuple[Columns, _Batch | None]]:
        """Each table with its threads and times, and its routine calls."""
        file_tids, file_starts, last_tid = np.array(self._logs.tids, np.int32), np.array(self._logs.starts), 0
        for table in self._decoded:
            lines = table.lines.load()
            starts_file, given_tid = np.zeros(len(lines["tid"]), bool), lines["tid"][0]
            if len(file_tids):
                own = file_tids[np.searchsorted(file_starts, lines["locator"], "right") - 1]
                starts_file, last_tid = np.diff(own, prepend=last_tid) != 0, own[-1]
                lines["tid"] = np.where(lines["tid"], lines["tid"], own)
            elif self._survivors:
                self._survivors.fill(lines)
            if not table.routine:
                lines["time"] = self._clock.convert(lines["time"], starts_file)
                yield lines | {"slack": np.zeros_like(lines["time"]), "stretch": constant(-1, len(starts_file))}, None
                continue
            batch, uses, times = table.routine
            shift = int(self._clock.convert(np.array(times), np.zeros(2, bool))[0]) - times[0]
            lines["time"] += shift
            if self._has_descriptors:
                self._files.add(uses if given_tid else uses.by_thread(int(lines["tid"][0]), out))
            yield lines, batch._replace(shift=shift)

    def _join_group(self, group: list[tuple[Columns, _Batch | None]], out: Sink) -> None:
        """The stretches of all its tables are numbered through."""
        bounds = [0]
        for lines, batch in group:
            if batch:
                stand_ins = np.flatnonzero(lines["stretch"] >= 0)
                lines["stretch"][stand_ins] += bounds[-1]
                bounds.append(bounds[-1] + len(stand_ins))
        calls = self._joiner.join([lines for lines, _ in group], out)
        rows = np.flatnonzero(calls["stretch"] >= 0)
        rows = rows.take(np.argsort(calls["stretch"].take(rows)))
        for batch, (first, stop) in zip(filter(None, (batch for _, batch in group)), pairwise(bounds), strict=True):
            self._joined.append(
                batch._replace(stand_ins=out.stash(take(only(calls, ("tid", "time")), rows[first:stop])))
            )
        self._keep(calls, out)

    def _keep(self, calls: Columns, out: Sink) -> None:
        if not len(moment := calls["moment"]):
            return
        late = np.flatnonzero(moment < self._known_until)
        if np.isin(calls["effect"][late[calls["result"][late] >= 0]], _ACTS_FROM_START).any():
            raise StartOver
        self._add(calls, out)
        if (is_real := calls["stretch"] < 0).any():
            columns = _EVENT_COLUMNS + (("moment",) if self.input.is_folder else ())
            stash = out.stash(where(only(calls, columns), is_real))
            self._joined.append(_Batch(stash, int(moment.min()), int(moment.max()) + 1))

    def _add(self, calls: Columns, out: Sink) -> None:
        self._threads.add(calls)
        if self._has_descriptors:
            self._files.add(Uses.of(calls, self._files.fd_lists, out))

    def _give(self, work: Work, batches: list[_Batch], known_until: int, stop: int) -> None:
        """Emit batches whose calls lie before `stop`, with all that is known of threads and files."""
        self._files.replay(work.out, known_until)
        self._threads.replay(known_until)
        self._threads.describe(work.out, stop)

        def emit(batch: _Batch, out: Sink) -> None:
            calls = batch.calls.load()
            if batch.stand_ins:
                calls = placed_routine(calls, batch.stand_ins.load(), batch.shift)
            calls.setdefault("moment", calls["locator"])
            self._files.fill(calls, out)
            calls["track"] = self._threads.tracks(calls.pop("tid"), calls["moment"])
            _emit(calls, out)

        work.map(emit, batches)


def _groups(tables: Iterable[tuple[Columns, T]], size: int) -> Iterator[list[tuple[Columns, T]]]:
    """Tables to join at once. One with an `execve` in a thread is the last, before that thread's id is used again."""
    group, count = [], 0
    for lines, other in tables:
        group.append((lines, other))
        count += len(lines["tid"])
        if count >= _MAX_JOINED_LINES or len(group) == size or (lines["body"] == Body.SUPERSEDED).any():
            yield group
            group, count = [], 0
    if group:
        yield group


def _emit(calls: Columns, out: Sink) -> None:
    body, effect = calls["body"], calls["effect"]

    def fields(chosen: Array, name: str, category: str, *others: str) -> tuple[Columns, EventFields]:
        own = where(only(calls, ("time", "track", name, "detail", "locator", *others)), chosen)
        return own, EventFields(
            track=own["track"],
            name=own[name],
            category=out.string(category),
            detail=own["detail"],
            locator=own["locator"],
        )

    if (chosen := (body < int(Body.SIGNAL)) & (effect < int(Effect.START))).any():
        own, shared = fields(chosen, "name", "syscall", "duration", "unfinished", "end_locator")
        ends = end_locators(own["locator"], own["end_locator"])
        out.spans(own["time"], own["duration"], unfinished=own["unfinished"], end_locator=ends, **shared)
    if (chosen := (effect == int(Effect.START)) | (effect == int(Effect.END))).any():
        own, shared = fields(chosen, "value", "mark", "effect")
        edge = np.where(own["effect"] == Effect.START, Edge.BEGIN, Edge.END_OR_INSTANT)
        # Folks' blocks can cross, so each name of a thread pairs apart from the others.
        out.edges(own["time"], edge, pair_key=own["track"].astype(np.int64) << 32 | own["value"], **shared)
    for chosen, name, category in (
        (effect == int(Effect.INSTANT), "value", "mark"),
        (body == int(Body.SIGNAL), "name", "signal"),
        (body >= int(Body.EXIT), "name", "process"),
    ):
        if chosen.any():
            own, shared = fields(chosen, name, category)
            out.instants(own["time"], **shared)


def _decode(file_ids: StringIds, clock: Clock | None, chunks: Chunks, out: Sink) -> _Piece:
    """Without a clock no call is routine: in a folder, its moment depends on the times of all before it."""
    decoder = Decoder(out, file_ids)
    tables, has_durations, has_descriptors = [], False, False
    tids: dict[int, None] = {}
    children: set[int] = set()
    for offset, data in chunks:
        lines, routine = decoder.decode(Records(data if data.endswith(b"\n") else data + CUT), offset), None
        if not len(lines["tid"]):
            continue
        has_durations |= bool(lines["duration"].max() >= 0)
        has_descriptors |= bool(lines["fd"].max() >= 0)
        if clock and clock.is_steady(lines["time"]) and _tells_threads_apart(lines):
            lines, routine = _set_routine_aside(lines, decoder.fd_lists, out)
        tables.append(_Table(out.stash(lines), routine))
        tids |= dict.fromkeys(lines["tid"].take(run_starts(lines["tid"])).tolist())
        children.update(lines["result"][lines["effect"] == Action.SPAWN].tolist())
    return _Piece(tables, list(tids), children, has_durations, has_descriptors, decoder.thread_names, decoder.fd_lists)


def _tells_threads_apart(lines: Columns) -> bool:
    """Lines without an id are all of one thread, up to its end."""
    return bool(lines["tid"].all() or not (lines["tid"].any() or (lines["body"][:-1] == int(Body.EXIT)).any()))


def _set_routine_aside(lines: Columns, fd_lists: dict[int, list[int]], out: Sink) -> tuple[Columns, _Routine | None]:
    """The lines that are left, and what was taken out."""
    calls, firsts, left = take_routine(lines | {"slack": np.zeros_like(lines["time"])})
    if not len(firsts):
        return left, None
    moments = {"moment": calls["locator"], "end_moment": calls["end_locator"], "owner": calls["tid"]}
    batch = _Batch(out.stash(packed_routine(calls, firsts)), int(lines["locator"][0]), int(lines["locator"][-1]) + 1)
    times = int(lines["time"][0]), int(lines["time"][-1])
    return left, _Routine(batch, Uses.of(calls | moments, fd_lists, out), times)


def _first_records(file: Source) -> Records | None:
    """The records at the start of a file, if there is a call among them."""
    data = without_escapes(file.head).removeprefix(BOM_UTF8)
    if file.size > len(file.head) and data.count(b"\n") < 2 and re.match(rb"[^\n\"]{1,120} \w+\(", data):
        data = without_escapes(file.read(0, _MAX_HEAD_BYTES)).removeprefix(BOM_UTF8)  # `-v` and `-s` make long lines
    if not re.search(rb"\) += [-\d?]|<unfinished \.\.\.>| resumed>", data):
        return None
    records = Records(data)
    return records if records.endings.found[records.heads.body <= Body.RESUMED].any() else None


def _refuse_untimed(name: str, files: Sequence[Source]) -> None:
    if any(_UNTIMED_CALL.search(without_escapes(file.head).removeprefix(BOM_UTF8)) for file in files):
        raise TraceError(f"{name} is an strace log with no timestamps; record with strace -f -ttt -T -o FILE")
