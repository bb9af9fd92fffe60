"""From chunks of lines to the kernel model."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import groups, take
from ...core.model import BAD_LINE, MAX_TIME_NS, TRUNCATED, Anchor, Array, Problem, Thread
from ...core.numbering import integers
from ..contract import Cursor, Sink, Work
from ..kernel.lookup import Lookup
from ..kernel.pairs import partners
from ..kernel.recorder import Recorder
from ..kernel.replay import Replay
from ..kernel.row_writer import Events, Recording, Texts
from ..kernel.rows import Rows
from ..kernel.threads import NO_CPU, valid_cpus
from ..source import Source
from ..text.columns import StringIds
from ..text.lines import Chunks, scan_lines
from .call_layout import NARROW_TYPES, Batch, CallLayout
from .chunk import MAX_LINE_BYTES, Chunk, Ranges, decoded
from .events import Form, Kinds, classify, classify_comments
from .graph import UNKNOWN, GraphLines, Step, parse_graph, parse_report
from .heads import Heads, Tasks, find_heads, task_of
from .markers import MAX_ANCHORS, add_markers, anchors
from .payloads import Arguments, Payloads, Returns, Switches, payloads_of
from .syntax import BANNER, CUT_EVENT, IGNORED, LOST, WRITTEN

LOST_EVENTS = Problem("lost_events", "The kernel dropped events while recording; use a larger buffer (buffer_size_kb).")
OVERWRITTEN = Problem("overwritten", "The ring buffer filled up, and its oldest events were overwritten.")
NO_UNIT = Problem("clock_unit", "The trace clock counts cycles or ticks, not time; each is shown as a nanosecond.")

_EVENT_IN_COMMENT = re.compile(r"(\w+): *(.*)", re.DOTALL)
_CHUNK_SCALE = 16
"""Each name among the events of a chunk costs some tens of numpy calls."""
_LAG_NS, _LAG_BYTES = 10**9, 1 << 20
"""The newest events, up to the nearer of these limits, wait for what comes a little later, such as a thread's name."""
_TIME_STRIDE = 1 << 10
_MAX_CUT_BYTES = 1 << 11


class Decoded(NamedTuple):
    recording: Recording
    graph: list[Batch]
    first_threads: dict[int, int]
    """For each CPU, the thread that function_graph's first banner takes off it."""
    anchors: list[Anchor]
    times: list[tuple[int, int]]
    """The offset and time of some events, the last among them."""


class Reading:
    """All that has been decoded so far."""

    def __init__(self) -> None:
        self._name_ids = StringIds(decoded)
        self._replay, self._calls = Replay(), CallLayout()
        self.anchors: list[Anchor] = []
        self._recent: list[tuple[int, int]] = []

    def scan(self, work: Work, source: Source, cursor: Cursor) -> None:
        for piece in scan_lines(work, source, partial(_decode, self._name_ids), cursor, scale=_CHUNK_SCALE):
            self._replay.add(piece.recording)
            self._calls.add(piece.graph, piece.first_threads)
            self.anchors = (self.anchors + piece.anchors)[:MAX_ANCHORS]
            recent = self._recent + piece.times
            self._recent = [(offset, time) for offset, time in recent if offset >= recent[-1][0] - _LAG_BYTES]

    def settle(self, work: Work) -> None:
        times = [time for _, time in self._recent] or [-MAX_TIME_NS]
        self._calls.settle(work.out, self._replay.settle(work, max(min(times), times[-1] - _LAG_NS)))

    def finish(self, work: Work) -> None:
        self._calls.finish(work, self._replay.finish(work))


def _decode(name_ids: StringIds, chunks: Chunks, out: Sink) -> Decoded:
    decoder = Decoder(out, name_ids)
    for offset, data in chunks:
        decoder.decode(Chunk(data, offset))
    return decoder.finish()


class Decoder:
    def __init__(self, out: Sink, name_ids: StringIds) -> None:
        self._out, self._name_ids = out, name_ids
        self.recorder = Recorder(out)
        self._batches: list[Batch] = []
        threads = self.recorder.threads
        self._stand_ins = Lookup(lambda cpus: threads.on_cpu([Thread(None, f"CPU {max(cpu, 0)}") for cpu in cpus]))
        self._graph: list[Rows] = []
        self._first_threads: dict[int, int] = {}
        self._anchors: list[Anchor] = []
        self._times: list[tuple[int, int]] = []

    def finish(self) -> Decoded:
        return Decoded(self.recorder.finish(), self._batches, self._first_threads, self._anchors, self._times)

    def decode(self, chunk: Chunk) -> None:
        lines = chunk.ranges()
        if chunk.cut < chunk.end and CUT_EVENT.search(
            chunk.data, chunk.cut, min(chunk.end, chunk.cut + _MAX_CUT_BYTES)
        ):
            self._out.problem(TRUNCATED, chunk.cut + chunk.to_offset)
            lines = lines.take(lines.start < chunk.cut)
        heads = find_heads(lines)
        is_other = np.ones(len(lines.start), bool)
        is_other[heads.line] = False
        if len(heads.line):
            is_other[heads.line[self._events(lines, heads)]] = True
        if is_other.any():
            self._other_lines(self._graph_lines(lines.take(is_other)), lines.start[heads.line], heads.time)
        if self._graph:
            self._stash_graph()

    def _stash_graph(self) -> None:
        parts, self._graph = self._graph, []
        rows = {
            name: np.concatenate([part[name] for part in parts], dtype=NARROW_TYPES.get(name), casting="unsafe")
            for name in parts[0]
        }
        if len(parts) > 1:
            rows = take(rows, np.argsort(rows["locator"], kind="stable"))
        banners = np.flatnonzero(rows["step"] == int(Step.BANNER))
        last_threads = dict(zip(rows["cpu"][banners].tolist(), rows["name"][banners].tolist(), strict=True))
        has_entries = bool(_are_entries(rows["step"]).any())
        self._batches.append(Batch(self._out.stash(rows), len(rows["step"]), last_threads, has_entries))

    def _events(self, lines: Ranges, heads: Heads) -> Array:
        """Returns the rows that turned out not to be events."""
        recorder, out = self.recorder, self._out
        thread = heads.tasks.threads(recorder.threads, heads.cpu, heads.time)
        events = Events(heads.time, lines.start[heads.line] + lines.chunk.to_offset, heads.cpu, thread)
        if len(counts := np.flatnonzero(heads.is_count)):
            out.problem(NO_UNIT, events.locator[counts[0]], len(counts))
        some = events.take(slice((len(thread) - 1) % _TIME_STRIDE, None, _TIME_STRIDE))
        self._times += zip(some.locator.tolist(), some.time.tolist(), strict=True)
        return self.add(events, classify(heads.rest), heads.flags, has_unit=not len(counts))

    def add(self, events: Events, kinds: Kinds, flags: Array, has_unit: bool = True) -> Array:
        """Returns the rows that turned out not to be events."""
        recorder, out = self.recorder, self._out
        form, all_names = kinds.form(), Texts(kinds.names, kinds.places)
        rejected = [np.zeros(0, np.int64)]
        for kind, rows in groups(form):
            some, body, names = events.take(rows), kinds.body.take(rows), all_names.take(rows)
            if kind == Form.EVENT:
                rejected += (rows[bad] for bad in self._named_events(some, names, body, flags.take(rows)))
            elif kind == Form.PLAIN:
                recorder.add_plain(names, some, Payloads(body))
            elif kind == Form.ENTER:
                recorder.enter_calls(names, some, Arguments(body, names))
            elif kind == Form.EXIT:
                recorder.exit_calls(names, some, Returns(body, names))
            elif kind == Form.MARKER:
                is_cut = (body.start >= body.chunk.cut) & _lacks_fields(body)
                rejected.append(rows[is_cut])
                recorder.cover(some.time[~is_cut])
                add_markers(recorder, some.take(~is_cut), body.take(~is_cut))
                if has_unit and len(self._anchors) < MAX_ANCHORS:
                    self._anchors += anchors(some.time, body)
            elif kind == Form.FUNCTION:
                recorder.mark(some, recorder.ids(names), out.string("function"), kernel=True)
            elif kind == Form.TEXT:
                recorder.mark(some, recorder.ids(names), out.string("print"), recorder.ids(body.texts()), kernel=True)
            elif kind == Form.GRAPH:
                is_exit = np.take([name == "funcgraph_exit" for name in names.distinct], names.places)
                graph = parse_report(body, is_exit)
                is_graph = graph.step != Step.NONE
                self._keep_graph(graph, some, is_graph)
                if len(others := np.flatnonzero(~is_graph)):
                    recorder.add_plain(names.take(others), some.take(others), Payloads(body.take(others)))
        return np.concatenate(rejected)

    def _named_events(self, events: Events, names: Texts, body: Ranges, flags: Array) -> list[Array]:
        """Returns the switches that lack their fields."""
        rejected = []
        for place, rows in groups(names.places):
            name = names.distinct[place]
            fields: Payloads
            if name == "sched_switch":
                fields = Switches(body.take(rows))
                if not fields.are_whole.all():
                    rejected.append(rows[~fields.are_whole])
                    rows = rows[fields.are_whole]
                    fields = Switches(body.take(rows))
            else:
                fields = payloads_of(name, body.take(rows), flags.take(rows))
            self.recorder.add(name, events.take(rows), fields)
        return rejected

    def _graph_lines(self, lines: Ranges) -> Ranges:
        """Takes the kernel's own function_graph lines, and returns the others."""
        graph = parse_graph(lines)
        is_comment = (lines.chunk[lines.start] == ord("#")) & (graph.duration == UNKNOWN)
        is_graph = (graph.step != Step.NONE) & ~is_comment
        if is_graph.any():
            threads, time = self.recorder.threads, graph.time
            cpu, thread = graph.tasks.column("cpu"), np.zeros_like(time)
            has_task = graph.tasks.column("tid") >= 0
            if len(rows := np.flatnonzero(is_graph & has_task)):
                tasks = graph.tasks._replace(places=graph.tasks.places.take(rows))
                thread[rows] = tasks.threads(threads, cpu.take(rows), time.take(rows))
            if len(rows := np.flatnonzero(is_graph & ~has_task)):
                thread[rows] = self._stand_ins(cpu.take(rows))
            events = Events(time, lines.start + lines.chunk.to_offset, cpu, thread)
            self._keep_graph(graph, events, is_graph & ~self._events_in_comments(graph, events))
        return lines.take(~is_graph)

    def _events_in_comments(self, graph: GraphLines, events: Events) -> Array:
        """Takes those with a time that may be more than instants, and returns which they were."""
        is_taken: Array = (graph.step == int(Step.COMMENT)) & (graph.time >= 0)
        if len(rows := np.flatnonzero(is_taken)):
            kinds = classify_comments(graph.name.take(rows))
            is_taken[rows] = np.take(list(map(_means_more, kinds.forms, kinds.names)), kinds.places)
            if len(rows := np.flatnonzero(is_taken)):
                kinds = classify_comments(graph.name.take(rows))
                is_taken[rows[self.add(events.take(rows), kinds, np.full(len(rows), -1))]] = False
        return is_taken

    def _keep_graph(self, graph: GraphLines, events: Events, wanted: Array) -> None:
        if not len(rows := np.flatnonzero(wanted)):
            return
        events, step, out = events.take(rows), graph.step[rows], self._out
        names = graph.name.take(rows)
        is_return = step == int(Step.CLOSE)
        if not (is_named := _are_entries(step)).any():  # then returns may be all that the trace has
            is_named = is_return
        name = self._name_ids(out, names.chunk, names.start, np.where(is_named, names.stop, names.start))
        detail = np.minimum(graph.depth[rows], MAX_LINE_BYTES) * is_return
        if len(comments := np.flatnonzero(step == int(Step.COMMENT))):
            texts, places = names.take(comments).texts()
            parts = zip(*map(_split_comment, texts), strict=True)
            name[comments], detail[comments] = (out.strings(column).take(places) for column in parts)
        self.recorder.cover(events.time[events.time >= 0])
        columns = {"step": step, "name": name, "detail": detail, "duration": graph.duration[rows]}
        self._graph.append(events._replace(cpu=valid_cpus(events.cpu))._asdict() | columns)

    def _other_lines(self, lines: Ranges, event_starts: Array, event_times: Array) -> None:
        chunk, out = lines.chunk, self._out
        banners = []
        for start, stop in zip(lines.start.tolist(), lines.stop.tolist(), strict=True):
            line, offset = chunk.data[start:stop], start + chunk.to_offset
            if match := WRITTEN.match(line):
                kept, written = map(int, filter(None, match.groups()))
                out.problem(OVERWRITTEN, offset, max(written - kept, 0))
            elif IGNORED.match(line):
                continue
            elif match := LOST.match(line):
                following = event_times[min(int(np.searchsorted(event_starts, start)), len(event_times) - 1) :]
                out.problem(LOST_EVENTS, offset, int(match[1] or match[2] or 1), next(iter(following), None))
            elif match := BANNER.match(line):
                banners.append((offset, match))
            else:
                out.problem(TRUNCATED if start >= chunk.cut else BAD_LINE, offset)
        if banners:
            self._keep_banners(banners)

    def _keep_banners(self, banners: list[tuple[int, re.Match[bytes]]]) -> None:
        locator = integers([offset for offset, _ in banners])
        cpu = np.minimum(integers([int(match[1]) for _, match in banners]), NO_CPU)
        tasks = Tasks.of(
            [task_of(*match.group(n, n + 1)) for _, match in banners for n in (2, 4)], np.arange(2 * len(cpu))
        )
        threads = tasks.threads(self.recorder.threads, cpu.repeat(2), locator.repeat(2))
        self._first_threads = dict(zip(cpu[::-1].tolist(), threads[-2::-2].tolist(), strict=True)) | self._first_threads
        zeros = np.zeros_like(cpu)
        columns = {"step": zeros + Step.BANNER, "name": threads[1::2], "detail": zeros, "duration": zeros}
        self._graph.append(Events(zeros, locator, cpu, threads[0::2])._asdict() | columns)


def _are_entries(step: Array) -> Array:
    entries: Array = (step == int(Step.OPEN)) | (step == int(Step.LEAF))
    return entries


def _means_more(form: Form, name: str) -> bool:
    return form in (Form.EVENT, Form.ENTER, Form.EXIT, Form.MARKER) or (form == Form.PLAIN and any(partners(name)))


def _split_comment(text: str) -> tuple[str, str]:
    """Among calls, another event is printed as a comment. Returns its name and the rest."""
    match = _EVENT_IN_COMMENT.fullmatch(text)
    return (match[1], match[2]) if match else ("comment", text)


def _lacks_fields(markers: Ranges) -> Array:
    """Whether the last of these is the beginning of a marker with a letter, and no more."""
    text = markers.chunk.data[markers.start[-1] : markers.stop[-1]]
    return np.asarray(bool(re.fullmatch(rb"|[BCSFGHIN](?:\|\d*\|?)?|[CSFGHN]\|\d+\|[^|]*\|?", text)))
