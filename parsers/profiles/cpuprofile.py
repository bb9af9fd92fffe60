"""V8's `.cpuprofile`: the profile that a Chrome trace holds in chunks, in one piece. It is read as such chunks."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ...core.errors import TraceError
from ...core.model import BAD_LINE, TRUNCATED, ClockId, Problem, Thread
from ..chrome.samples import Sampled, Samples
from ..contract import Reader, Work
from ..json.layout import Layout, Members, openings
from ..json.values import Document
from ..source import Input, Source

NO_TIME = Problem("no_time", "A sample has no entry in timeDeltas, and was put at the last time that is known.")

_WRAPPERS = ("result", "profile")
"""Round the profile in an answer of the DevTools protocol."""
_CHUNK_SAMPLES = 1 << 16


class CpuProfileReader(Reader):
    format = "cpuprofile"

    @classmethod
    def detect(cls, input: Input) -> bool:
        return _find(input.name, input.file) is not None

    def finish(self, work: Work) -> bytes:
        source, name, out = self.input.file, self.input.name, work.out
        if not (found := _find(name, source)):
            raise TraceError(f"{name} is not a V8 profile: it has no nodes with call frames")
        start, after_junk = found
        document = Document(source, start)
        document.survey(work)
        members, _, closing = document.walk(start + 1)
        if "samples" not in members:
            why = "it has only hit counts" if closing else "it was cut short before them"
            raise TraceError(f"{name} is a V8 profile with no samples: {why}")

        def items(key: str) -> Iterator[Any]:
            return chain.from_iterable(document.batches(members.get(key), work.chunk_bytes))

        sampled, samples, untimed = Sampled(), Samples(), 0
        sampled.open_profile(0, document.value(members.get("startTime")), 0, int(out.own_tracks([Thread(0, 0)])[0]))
        for nodes in document.batches(members.get("nodes"), work.chunk_bytes):
            sampled.add_v8_nodes([(0, node) for node in nodes], out)
        all_leaves, all_deltas = items("samples"), items("timeDeltas")
        while leaves := list(islice(all_leaves, _CHUNK_SAMPLES)):
            deltas = list(islice(all_deltas, len(leaves)))
            untimed += len(leaves) - len(deltas)
            sampled.add_chunk(0, leaves, deltas, out)
        samples.add(sampled)
        samples.finish(source, {}, work)

        out.clock(ClockId.MONOTONIC)
        out.problem(BAD_LINE, 0, after_junk)
        out.problem(*((NO_TIME, None, untimed) if closing else (TRUNCATED, source.size, 1)))
        for damage in sorted(document.damage):
            out.problem(*damage)
        return b""


def _find(name: str, source: Source) -> tuple[int, bool] | None:
    """Where the profile's object starts, and whether a program's output comes before it."""
    start, after_junk = next((each for each in openings(source) if source.head[each[0]] == ord("{")), (-1, False))
    layout = Layout(source, max(start, 0))
    for _ in range(len(_WRAPPERS) + 1):
        if start < 0 or layout.first_byte(start) != "{":
            break
        _, value, key = layout.walk(start + 1, ("nodes", "head", *_WRAPPERS))
        if key == "nodes" and layout.first_byte(value) == "[" and "callFrame" in _first_keys(source, value):
            return start, after_junk
        if key == "head" and (keys := _first_keys(source, value)).keys() & {"callFrame", "functionName"}:
            if "selfSize" in keys:
                raise TraceError(f"{name} is V8's profile of the heap, which only Chromium's DevTools read")
            raise TraceError(f"{name} is a V8 profile of the old, nested form; record it with node --cpu-prof")
        start = value if key in _WRAPPERS else -1
    return None


def _first_keys(source: Source, at: int) -> Members:
    """Of the first object from `at` on, but for its children, which may be most of the file."""
    start = at + source.read(at, at + 256).find(b"{")
    return Layout(source, start).walk(start + 1, ("children",)).members if start >= at else {}
