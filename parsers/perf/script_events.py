"""The text of `perf script` as a scheduler trace. After its system's name, a tracepoint reads as in ftrace's text."""

import numpy as np

from ...core.model import Array, Thread
from ...core.numbering import integers
from ...core.sampled_events import is_switch, is_tracepoint
from ..contract import Sink
from ..ftrace.chunk import Chunk, decoded
from ..ftrace.decoding import Decoder
from ..ftrace.events import classify
from ..kernel.row_writer import Events, Recording
from ..text.columns import MARGIN, StringIds
from .events import sample_cpu
from .script_lines import Headers


class ScriptRecorder:
    def __init__(self, out: Sink) -> None:
        self._out, self._decoder = out, Decoder(out, StringIds(decoded))

    def add(self, data: bytes, headers: Headers, locators: Array) -> None:
        events, out, recorder = self._events(headers, locators), self._out, self._decoder.recorder
        names, places = headers.events, headers.event_places
        is_event, leaves = (np.take(list(map(test, names)), places) for test in (is_tracepoint, is_switch))
        if len(rows := np.flatnonzero(is_event)):
            rest = Chunk(data).ranges().take(headers.lines[rows]).since(headers.tail_starts[rows] + MARGIN).after(b":")
            self._decoder.add(events.take(rows), classify(rest), np.full(len(rows), -1))

        name, category, stacks = out.strings(names).take(places), out.string("perf"), headers.stacks
        if len(rows := np.flatnonzero(is_event & leaves & headers.has_frames)):
            recorder.off_cpu_samples(events.take(rows), name[rows], category, stacks[rows])
            out.weight_unit(names[places[rows[0]]], "ns")
        rows = np.flatnonzero(~is_event | (headers.has_frames & ~leaves))
        weight = np.where(is_event, 1, headers.periods.clip(1, 1 << 62))
        cpu = integers(list(map(sample_cpu, names))).take(places) * ~is_event
        recorder.samples(events.take(rows), name[rows], category, stacks[rows], weight[rows], cpu[rows])

    def _events(self, headers: Headers, locators: Array) -> Events:
        threads, heads, places = self._decoder.recorder.threads, headers.heads, headers.head_places
        numbers = [(head.pid, head.tid, -1 if head.cpu is None else head.cpu) for head in heads]
        pid, tid, cpu = np.array(numbers).take(places, axis=0).T
        events = Events(headers.times, locators, cpu, threads.of(tid, cpu))
        if (tid < 0).any():
            events.thread[tid < 0] = threads.add([Thread(-1, -1)])
        threads.place(events.thread, pid * (pid != tid), events.time)  # a lone number stands for both
        threads.name(events.thread, events.time, lambda rows: [heads[at].comm for at in places[rows].tolist()], False)
        return events

    def finish(self) -> Recording:
        return self._decoder.finish().recording
