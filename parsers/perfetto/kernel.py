"""From bundles to the kernel model."""

from array import array
from collections.abc import Sequence

import numpy as np

from ...core.model import MAX_TIME_NS, Edge, Problem
from ..contract import Sink, Work
from ..ftrace.chunk import Chunk as MarkerText
from ..ftrace.decoding import LOST_EVENTS
from ..ftrace.markers import add_markers
from ..kernel.recorder import Events, Recorder, Recording
from ..kernel.replay import Replay
from ..kernel.threads import ThreadTable
from .bundles import Bundles, Named
from .chunks import Chunk, batched
from .clocks import BOOT, RAW
from .placing import BAD_CLOCK, Known, Placed, Reliance
from .scanning import BAD_PACKET
from .schema import Bundle, Packet
from .system import members

UNKNOWN_EVENT = Problem("unsupported", "Kernel events of a kind that is not known were skipped.")

_RAW_FTRACE_CLOCK = 4
_MAX_LAG_NS = 10 * 10**9


class Kernel:
    def __init__(self, known: Known) -> None:
        self._known, self._replay = known, Replay()
        self.bundles = array("q")
        """The locators of the start and the end of each one's packet."""
        self._running: dict[int, int] = {}
        self._shift_ns: int | None = None
        """From the clock of ftrace to boot time, where they differ."""
        self._latest_ns: dict[int, int] = {}

    def add(self, chunks: Sequence[Chunk], work: Work) -> list[Reliance]:
        """Chunks that follow those added before."""
        chunks = [
            each for each in chunks if "bundles" in each.tables or f"payloads {Packet.PROCESS_TREE}" in each.tables
        ]
        with_bundles = [chunk for chunk in chunks if "bundles" in chunk.tables]
        if self._shift_ns is None:
            tables = (chunk.get("bundles") for chunk in with_bundles)
            self._shift_ns = next(
                (int(each["shift"][each["has_shift"]][0]) for each in tables if each["has_shift"].any()), None
            )
        for chunk in with_bundles:
            self._follow(chunk, work.out)
        results = work.map(self._record, batched(chunks, work))
        for recording, latest, _ in results:
            self._replay.add(recording)
            self._latest_ns |= latest
        return [reliance for _, _, reliances in results for reliance in reliances]

    def settle(self, work: Work) -> None:
        """A CPU's bundles come in bursts, so events wait for the CPU that is furthest behind."""
        times = self._latest_ns.values() or [-MAX_TIME_NS]
        self._replay.settle(work, max(min(times), max(times) - _MAX_LAG_NS))

    def finish(self, work: Work) -> ThreadTable:
        return self._replay.finish(work)

    def _follow(self, chunk: Chunk, out: Sink) -> None:
        table, running, shifts = chunk.get("bundles"), [], []
        self.bundles.frombytes((np.stack([table["first"], table["last"]], axis=1) + chunk.locator).tobytes())
        for cpu, arrived, has_shift, shift in zip(
            *(table[key].tolist() for key in ("cpu", "arrived", "has_shift", "shift")), strict=True
        ):
            running.append(self._running.get(cpu, 0))
            if arrived >= 0:
                self._running[cpu] = arrived
            self._shift_ns = shift if has_shift else self._shift_ns
            shifts.append(self._shift_ns or 0)
        chunk.put(out, "bundle_states", {"running": np.array(running), "shift": np.array(shifts)})

    def _record(self, chunks: Sequence[Chunk], out: Sink) -> tuple[Recording, dict[int, int], list[Reliance]]:
        recorder, reliances = Recorder(out), []
        latest: dict[int, int] = {}
        for chunk in chunks:
            placed = Placed(chunk, self._known, out)
            reliances.append(placed.reliance)
            for tid, pid, time in members(placed):
                recorder.threads.place(recorder.threads.of(tid[tid > 0], 0), pid[tid > 0], time[tid > 0])
            if "bundles" in chunk.tables:
                latest |= self._record_bundles(placed, recorder)
        return recorder.finish(), latest, reliances

    def _record_bundles(self, placed: Placed, recorder: Recorder) -> dict[int, int]:
        """Returns the time of each CPU's last event."""
        table, out = placed.chunk.get("bundles") | placed.chunk.get("bundle_states"), placed.out
        strings, locator = placed.strings(table["at"], table["start"], table["stop"])
        bundles = Bundles(strings, placed.state("generation", table["at"]), self._known.lookups)
        own_clock = bundles.messages.number(Bundle.CLOCK)
        is_raw = self._shift_ns is None and (own_clock == _RAW_FTRACE_CLOCK).any()
        shift, last = table["shift"] * (own_clock != 0), np.full(len(own_clock), -MAX_TIME_NS)
        for named in (*bundles.events(), *bundles.compact_events(table["running"])):
            time = placed.convert(RAW if is_raw else BOOT, named.time + shift.take(named.bundle))
            if time is None:
                out.located_problem(BAD_CLOCK, named.position + locator)
                continue
            np.maximum.at(last, named.bundle, time)
            cpu = table["cpu"].take(named.bundle)
            _add(recorder, named, Events(time, named.position + locator, cpu, recorder.threads.of(named.tid, cpu)))
        for problem, positions in (BAD_PACKET, bundles.damaged), (UNKNOWN_EVENT, bundles.unknown):
            out.located_problem(problem, np.concatenate(positions) + locator)
        for row in bundles.messages.number(Bundle.LOST).nonzero()[0].tolist():
            offset = self._known.stream.offset(int(placed.locator[table["at"][row]]))
            out.problem(LOST_EVENTS, offset, 1, last[row] if last[row] > -MAX_TIME_NS else None)
        return {
            cpu: time for cpu, time in zip(table["cpu"].tolist(), last.tolist(), strict=True) if time > -MAX_TIME_NS
        }


def _add(recorder: Recorder, named: Named, events: Events) -> None:
    payloads = named.payloads
    if payloads.name == "print" and (texts := payloads.texts("buf")):
        lines = "".join(text.rstrip("\n\0").replace("\n", " ") + "\n" for text in texts.distinct)
        recorder.cover(events.time)
        add_markers(recorder, events, MarkerText(lines.encode()).ranges().take(texts.places))
    elif payloads.name in ("funcgraph_entry", "funcgraph_exit"):
        edge = Edge.BEGIN if payloads.name == "funcgraph_entry" else Edge.UNWINDING_END
        name, category = recorder.ids(payloads.texts("func")), recorder.out.string("function")
        recorder.mark(events, name, category, edge=edge, kernel=True, apart=True)
    else:
        recorder.add(payloads.name, events, payloads)
