"""strace logs, and folders of them from `strace -ff`.

Workers decode lines. The coordinator then goes through their columns in order, for all that one line cannot tell:
its time, its thread, its other half and the changes to descriptors. Workers look up files and give the events.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, take
from ...core.errors import TraceError
from ...core.model import Array, Edge, Problem
from ..common.descriptor_calls import Action
from ..contract import Args, Cursor, EventFields, Reader, Sink, Stash, Work
from ..source import Input, Source
from ..text.columns import StringIds, Text
from ..text.lines import Chunks, scan_lines
from .arguments import ArgsReader
from .calls import Joiner
from .clock import Clock
from .decoding import Decoder
from .files import Files
from .logs import Logs, record_start
from .syntax import CUT, Body, Records, unescape
from .syscalls import Effect
from .threads import Survivors, Threads

NO_DURATIONS = Problem("no_durations", "The log does not say how long calls took; record with strace -T.")
RELATIVE_FILES = Problem(
    "relative_times", "The files of strace -ff -r cannot be lined up, and are shown end to end; record with -ttt."
)

_CHUNK_SCALE = 8
_DECODES_IN_BATCH = 3
_FILES_TO_TRY = 8
_MAX_HEAD_BYTES = 4 << 20
_ENDING = rb"(?:[a-z_]\w*\(.*(?:\) += [-\d?]|<unfinished \.\.\.>)|<\.\.\. \w+ resumed>)"
_UNTIMED_CALL = re.compile(rb"^(?:\[pid +\d+\S*\] |\d{1,9}(?:<.*?>)? +)?(?:\[[ \w?]+\] )*" + _ENDING, re.MULTILINE)
_EVENT_COLUMNS = ("time", "duration", "unfinished", "tid", "body", "effect", "name", "value", "detail", "fd", "locator")


class _Piece(NamedTuple):
    batches: list[Stash]
    tids: list[int]
    """In order of appearance, with 0 for lines that have none."""
    children: set[int]
    has_durations: bool
    has_descriptors: bool
    """Whether some call is on a descriptor whose file its line does not give."""
    thread_names: dict[int, str]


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
        self._logs = Logs.of(self.input)
        self._cursor = Cursor()
        self._pieces: list[_Piece] = []

    def grow(self, input: Input) -> None:
        super().grow(input)
        self._logs = Logs.of(self.input)

    def advance(self, work: Work) -> None:
        logs = self._logs
        first = next(filter(None, map(_first_records, logs.files)), None)
        if not first:
            _refuse_untimed(self.input.name, logs.files[:_FILES_TO_TRY])
            raise TraceError(
                f"{self.input.name} does not start with system calls; record with strace -f -ttt -T -o FILE"
            )
        self._clock = Clock(first.heads)
        source, decode = logs if logs.tids else self.input.file, partial(_decode, StringIds(unescape))
        self._pieces += scan_lines(work, source, decode, self._cursor, record_start, _CHUNK_SCALE)

    def finish(self, work: Work) -> bytes:
        logs, out, pieces, clock = self._logs, work.out, self._pieces, self._clock
        out.note("overhead", "strace slows every system call by tens of microseconds")
        if not any(piece.has_durations for piece in pieces):
            out.problem(NO_DURATIONS, None)
        if clock.relative and len(logs.files) > 1:
            out.problem(RELATIVE_FILES, None)

        threads = Threads({id: name for piece in pieces for id, name in piece.thread_names.items()})
        has_descriptors = any(piece.has_descriptors for piece in pieces)
        joiner, files, batches = Joiner(out, by_time=bool(logs.tids)), Files(out), []
        for calls in self._calls(pieces, clock, joiner):
            threads.add(calls)
            if has_descriptors:
                files.add(calls)
            extras = ("end_locator", "moment") if logs.tids else ("end_locator",)
            batches.append(out.stash({key: calls[key] for key in _EVENT_COLUMNS + extras}))
        files.replay()
        threads.describe(out)

        def emit(batch: Stash, out: Sink) -> None:
            calls = batch.load()
            calls.setdefault("moment", calls["locator"])
            files.fill(calls)
            calls["track"] = threads.tracks(calls.pop("tid"), calls["moment"])
            self._emit(calls, out)

        work.map(emit, batches)
        return b""

    def _calls(self, pieces: list[_Piece], clock: Clock, joiner: Joiner) -> Iterator[Columns]:
        seen = dict.fromkeys(tid for piece in pieces for tid in piece.tids)
        children = {0}.union(*(piece.children for piece in pieces))
        mixed = 0 in seen and len(seen) > 1
        survivors = Survivors(next((tid for tid in seen if tid not in children), 0)) if mixed else None
        file_tids, file_starts, last_tid = np.array(self._logs.tids, np.int32), np.array(self._logs.starts), 0
        for piece in pieces:
            for batch in piece.batches:
                lines = batch.load()
                starts_file = np.zeros(len(lines["tid"]), bool)
                if len(file_tids):
                    own = file_tids[np.searchsorted(file_starts, lines["locator"], "right") - 1]
                    starts_file, last_tid = np.diff(own, prepend=last_tid) != 0, own[-1]
                    lines["tid"] = np.where(lines["tid"], lines["tid"], own)
                elif survivors:
                    survivors.fill(lines)
                lines["time"] = clock.convert(lines["time"], starts_file)
                yield joiner.join(lines)
        if seen:
            yield joiner.finish()

    def _emit(self, calls: Columns, out: Sink) -> None:
        body, effect = calls["body"], calls["effect"]

        def fields(rows: Array, name: str, category: str) -> tuple[Columns, EventFields]:
            own = calls if len(rows) == len(body) else take(calls, rows)
            return own, EventFields(
                track=own["track"],
                name=own[name],
                category=out.string(category),
                detail=own["detail"],
                locator=own["locator"],
            )

        own, shared = fields(np.flatnonzero((body < Body.SIGNAL) & (effect < Effect.START)), "name", "syscall")
        ends = self._args.end_locators(own["locator"], own["end_locator"])
        out.spans(own["time"], own["duration"], unfinished=own["unfinished"], end_locator=ends, **shared)
        # Folks' blocks can cross, so each name of a thread pairs apart from the others.
        own, shared = fields(np.flatnonzero((effect == Effect.START) | (effect == Effect.END)), "value", "mark")
        edge = np.where(own["effect"] == Effect.START, Edge.BEGIN, Edge.END_OR_INSTANT)
        out.edges(own["time"], edge, pair_key=own["track"].astype(np.int64) << 32 | own["value"], **shared)
        for chosen, name, category in (
            (effect == Effect.INSTANT, "value", "mark"),
            (body == Body.SIGNAL, "name", "signal"),
            (body >= Body.EXIT, "name", "process"),
        ):
            own, shared = fields(np.flatnonzero(chosen), name, category)
            out.instants(own["time"], **shared)

    @cached_property
    def _args(self) -> ArgsReader:
        return ArgsReader(self._logs)

    def args(self, locators: Sequence[int]) -> list[Args]:
        return self._args.read(locators)


def _decode(file_ids: StringIds, chunks: Chunks, out: Sink) -> _Piece:
    decoder = Decoder(out, file_ids)

    def tables() -> Iterator[Columns]:
        for offset, data in chunks:
            yield decoder.decode(Records(Text(data, b"" if data.endswith(b"\n") else CUT)), offset)

    batches, has_durations, has_descriptors, decoded = [], False, False, tables()
    tids: dict[int, None] = {}
    children: set[int] = set()
    while parts := list(islice(decoded, _DECODES_IN_BATCH)):
        lines = concatenate(parts)
        if len(tid := lines["tid"]):
            batches.append(out.stash(lines))
            tids |= dict.fromkeys(tid[np.flatnonzero(np.diff(tid, prepend=-1))].tolist())
            children.update(lines["result"][lines["effect"] == Action.SPAWN].tolist())
            has_durations |= bool(lines["duration"].max() >= 0)
            has_descriptors |= bool(lines["fd"].max() >= 0)
    return _Piece(batches, list(tids), children, has_durations, has_descriptors, decoder.thread_names)


def _first_records(file: Source) -> Records | None:
    """The records at the start of a file, if there is a call among them."""
    data = file.head.removeprefix(BOM_UTF8)
    if file.size > len(file.head) and data.count(b"\n") < 2 and re.match(rb"[^\n\"]{1,120} \w+\(", data):
        data = file.read(0, _MAX_HEAD_BYTES).removeprefix(BOM_UTF8)  # `-v` and `-s` make very long lines
    if not re.search(rb"\) += [-\d?]|<unfinished \.\.\.>| resumed>", data):
        return None
    records = Records(Text(data))
    return records if records.endings.found[records.heads.body <= Body.RESUMED].any() else None


def _refuse_untimed(name: str, files: Sequence[Source]) -> None:
    if any(_UNTIMED_CALL.search(file.head.removeprefix(BOM_UTF8)) for file in files):
        raise TraceError(f"{name} is an strace log with no timestamps; record with strace -f -ttt -T -o FILE")
