"""From the pages of all buffers and CPUs to the kernel model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import numbers_at
from ...core.external_sort import Run
from ...core.model import MAX_TIME_NS, Anchor, Array, ClockId, Problem
from ...core.numbering import integers
from ..contract import Sink, Work
from ..ftrace.chunk import Chunk
from ..ftrace.markers import MAX_ANCHORS, add_markers, anchors
from ..kernel.recorder import Recorder
from ..kernel.replay import replay
from ..kernel.row_writer import Events, Recording
from ..source import Source
from ..text.slices import Slices
from ..tracepoints.events import by_kind, record
from ..tracepoints.fields import Payloads
from ..tracepoints.formats import TID_OFFSET
from .blocks import BAD_BLOCK, Segment, Segmenter, plain_parts
from .excerpts import MOST_SEGMENTS, excerpted
from .graph import GRAPH_EVENTS, graph_runs, lay_out_calls
from .outline import Outline
from .pages import Pages, Records

LOST_EVENTS = Problem("lost_events", "The ring buffer filled up, and events were lost; record with a larger -b.")
BAD_PAGE = Problem("bad_page", "A page or its last record is longer than it can be, and was skipped.")
NO_UNIT = Problem("clock_unit", "The trace clock counts cycles or ticks, not time; each is shown as a nanosecond.")
MIXED_CLOCKS = Problem("mixed_clocks", "Buffers are on different clocks, so they may not line up; give each -C mono.")

_CLOCKS = dict.fromkeys(("local", "global", "perf"), ClockId.SCHEDULER)
_CLOCKS |= {"mono": ClockId.MONOTONIC, "mono_raw": ClockId.RAW, "boot": ClockId.BOOT, "tai": ClockId.TAI}
_COUNTERS = ("counter", "uptime", "x86-tsc", "ppc-tb")
_DATE_ERROR_NS = 10_000
_CHUNKS_IN_BATCH = 12
_BATCHES_IN_TASK = 4
_MARGIN = bytes(64)


class _Decoded(NamedTuple):
    recording: Recording
    graph: list[Run]
    has_entries: bool
    """Of function_graph."""
    has_losses: bool
    anchors: list[Anchor]
    first_ns: int


def read_trace(work: Work, part: Source) -> list[Segment]:
    """For a first screen, `part` is shorter than its file. That much is then read, shared among the CPUs."""
    source, out = part.whole(), work.out
    outline, batch_bytes = Outline(source), _CHUNKS_IN_BATCH * work.chunk_bytes
    wanted_bytes = source.size // MOST_SEGMENTS if work.excerpts else batch_bytes // 4
    segmenter = Segmenter(out, source, outline.descriptions.order, wanted_bytes)
    segmenter.add_all(outline.strips, part.size // max(len(outline.strips), 1) if part.size < source.size else None)
    expansion = max(sum(segment.plain_bytes for segment in segmenter.segments) // source.size, 1)
    segments = excerpted(source, outline, segmenter.segments, work.excerpts) if work.excerpts else segmenter.segments
    tasks = list(_joined(segments, min(2 * work.piece_bytes * expansion, _BATCHES_IN_TASK * batch_bytes)))
    sizes = [sum(segment.strip.stop - segment.strip.start for segment in task) for task in tasks]
    decoded = work.map(partial(_decode, source, outline, batch_bytes), tasks, sizes)
    table = replay(work, (each.recording for each in decoded))
    if runs := [run for each in decoded for run in each.graph]:
        has_entries, has_losses = any(each.has_entries for each in decoded), any(each.has_losses for each in decoded)
        lay_out_calls(work, runs, table, has_entries, has_losses)

    found = [anchor for each in decoded for anchor in each.anchors][:MAX_ANCHORS]
    _give_clock(out, outline, min((each.first_ns for each in decoded), default=MAX_TIME_NS), found)
    out.problem(LOST_EVENTS, None, min(outline.dropped, 1 << 60))
    for problem, offset in outline.problems:
        out.problem(problem, offset)
    for key, text in outline.notes.items():
        out.note(key, text)
    return segments


def _joined(segments: Sequence[Segment], wanted_bytes: int) -> Iterator[list[Segment]]:
    """Neighbours with pages of one size."""
    some, size = list[Segment](), 0
    for segment in segments:
        if some and (size >= wanted_bytes or segment.strip.page_bytes != some[0].strip.page_bytes):
            yield some
            some, size = [], 0
        some.append(segment)
        size += segment.plain_bytes
    if some:
        yield some


def _give_clock(out: Sink, outline: Outline, first_ns: int, found: list[Anchor]) -> None:
    """`--date` and `--ts-offset` move all times off the buffers' clock, by a known amount."""
    clocks = {_CLOCKS.get(name, name) for name in outline.clocks}
    out.problem(MIXED_CLOCKS, None, len(clocks) > 1)
    clock = _CLOCKS.get(outline.clocks[0], ClockId.UNKNOWN) if len(clocks) == 1 else ClockId.UNKNOWN
    if not outline.cycle and not clocks.isdisjoint(_COUNTERS):
        out.problem(NO_UNIT, None)
        out.clock(ClockId.OWN)
    elif first_ns == MAX_TIME_NS or (outline.date_ns is None and not outline.offset_ns):
        out.clock(clock, *found)
    else:
        unmoved_ns = first_ns - outline.offset_ns
        if clock != ClockId.UNKNOWN:
            error_ns = 0 if outline.offset_ns else _DATE_ERROR_NS
            found.insert(0, Anchor(first_ns, clock, unmoved_ns - (outline.date_ns or 0), error_ns))
        if outline.date_ns is not None and outline.offset_ns:
            found.append(Anchor(first_ns, ClockId.WALL, unmoved_ns, _DATE_ERROR_NS))
        out.clock(ClockId.OWN if outline.offset_ns else ClockId.WALL, *found)


def _decode(source: Source, outline: Outline, batch_bytes: int, segments: list[Segment], out: Sink) -> _Decoded:
    decoder = _Decoder(out, source, outline)
    for batch in _joined(segments, batch_bytes):
        decoder.decode(batch)
    return decoder.finish()


class _Decoder:
    def __init__(self, out: Sink, source: Source, outline: Outline) -> None:
        self._out, self._source, self._outline, self._descriptions = out, source, outline, outline.descriptions
        self._recorder = Recorder(out)
        self._graph: list[Run] = []
        self._anchors: list[Anchor] = []
        self._has_entries = self._has_losses = False
        self._first_ns = MAX_TIME_NS

    def finish(self) -> _Decoded:
        recording = self._recorder.finish()
        return _Decoded(recording, self._graph, self._has_entries, self._has_losses, self._anchors, self._first_ns)

    def decode(self, segments: list[Segment]) -> None:
        described, page_bytes = self._descriptions, segments[0].strip.page_bytes
        data = b"".join([*(part for segment in segments for part in self._plain(segment)), _MARGIN])
        counts = integers([segment.plain_bytes // page_bytes for segment in segments])
        cpus = integers([segment.strip.cpu for segment in segments]).repeat(counts)
        to_position = (integers([each.position for each in segments]) - (counts.cumsum() - counts) * page_bytes).repeat(
            counts
        )

        pages = Pages(data, len(cpus), page_bytes, described.order, described.long_bytes)
        records = pages.records()
        if segments[0].times:
            since, until = np.array([each.times for each in segments]).repeat(counts, axis=0).T.take(records.pages, 1)
            is_wanted = (since <= records.times) & (records.times < until)
            records = Records(*(column.compress(is_wanted) for column in records))
        self._report(pages, to_position + np.arange(len(cpus)) * page_bytes)
        if cpus.min() < cpus.max() or (np.diff(pages.times) < 0).any():
            order = np.argsort(records.times, kind="stable")
            records = Records(*(column.take(order) for column in records))
        heads, starts, sizes, page, time = records._replace(times=self._nanoseconds(records.times))
        self._first_ns = int(time.min(initial=self._first_ns))
        cpu, tid = cpus.take(page), numbers_at(data, starts + TID_OFFSET, described.order + "i4")
        events = Events(time, heads + to_position.take(page), cpu, self._recorder.threads.of(tid, cpu))
        self._recorder.threads.name(events.thread, time, partial(self._saved_names, tid), printed=True)

        graph = []
        apart = ("print", "function", *GRAPH_EVENTS)
        for kind, some, fields in by_kind(
            self._out, described, Slices(data, has_margin=True), starts, sizes, events, apart
        ):
            if kind in GRAPH_EVENTS and fields.numbers("func") is not None:
                self._recorder.cover(some.time)
                self._has_entries |= kind == GRAPH_EVENTS[0]
                graph.append((kind, some, fields))
            else:
                self._record(kind, some, fields)
        self._graph += graph_runs(self._recorder, graph) if graph else []

    def _plain(self, segment: Segment) -> Iterator[bytes]:
        """A damaged block is as many empty pages."""
        for offset, part in plain_parts(
            self._source, self._descriptions.order, self._outline.compression, segment.strip
        ):
            self._out.problem(BAD_BLOCK, offset, isinstance(part, int))
            yield bytes(part)

    def _report(self, pages: Pages, positions: Array) -> None:
        self._out.located_problem(BAD_PAGE, positions[pages.is_damaged])
        rows = np.flatnonzero(pages.lost)
        for count, time in zip(pages.lost[rows].tolist(), self._nanoseconds(pages.times[rows]).tolist(), strict=True):
            self._out.problem(LOST_EVENTS, None, count, time)
            self._has_losses = True

    def _nanoseconds(self, times: Array) -> Array:
        outline = self._outline
        if outline.cycle:  # in two parts, since the whole product overflows
            multiplier, shift = outline.cycle
            low = (times & (1 << shift) - 1).view(np.uint64) * np.uint64(multiplier) >> np.uint64(shift)
            times = (times >> shift) * multiplier + low.view(np.int64)
        return times + shift_ns if (shift_ns := outline.offset_ns + (outline.date_ns or 0)) else times

    def _saved_names(self, tids: Array, rows: Array) -> list[str]:
        """Those that the kernel remembered as the recording ended."""
        return [self._descriptions.thread_names.get(tid, "") for tid in tids.take(rows).tolist()]

    def _record(self, kind: str, events: Events, fields: Payloads) -> None:
        recorder = self._recorder
        if kind == "print" and (texts := fields.texts("buf")):
            lines = "".join(text.removesuffix("\n").replace("\n", " ") + "\n" for text in texts.distinct)
            markers = Chunk(lines.encode()).ranges().take(texts.places)
            recorder.cover(events.time)
            add_markers(recorder, events, markers)
            if len(self._anchors) < MAX_ANCHORS:
                self._anchors += anchors(events.time, markers)
        elif kind == "function" and (functions := fields.symbols("ip")):
            recorder.mark(events, recorder.ids(functions), self._out.string("function"), kernel=True)
        else:
            record(recorder, kind, events, fields)
