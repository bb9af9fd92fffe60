"""V8's `.cpuprofile`: the profile that a Chrome trace holds in chunks, in one piece. It is read as such chunks."""

from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from ...core.errors import TraceError
from ...core.model import BAD_LINE, TRUNCATED, ClockId, Problem, Thread
from ..chrome.salvage import TRAILING_DATA, is_joined_on
from ..chrome.samples import Sampled, Samples
from ..common.log_lines import first_object
from ..contract import Reader, Sink, Work
from ..json.layout import Extent, Layout, Members
from ..json.values import Damage, Document
from ..source import Input, Source

NO_TIME = Problem("no_time", "A sample has no entry in timeDeltas, and was put at the last time that is known.")

_WRAPPERS = ("result", "profile")
"""Round the profile in an answer of the DevTools protocol."""
_CHUNK_SAMPLES = 1 << 17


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
        members, end, closing = document.walk(start + 1)
        if "samples" not in members:
            why = "it has only hit counts" if closing else "it was cut short before them"
            raise TraceError(f"{name} is a V8 profile with no samples: {why}")

        sampled, samples = Sampled(), Samples()
        sampled.open_profile(0, document.value(members.get("startTime")), 0, int(out.own_tracks([Thread(0, 0)])[0]))
        jobs = [partial(_read_samples, document, members, sampled.profiles)]
        if (nodes := members.get("nodes")) and document.first_byte(nodes.start) == "[":
            jobs += [partial(_read_nodes, document, nodes, piece) for piece in document.slices(nodes, work.piece_bytes)]
        timed, *pieces = work.map(lambda job, out: job(work.chunk_bytes, out), jobs)
        for read in (timed, *pieces):
            document.damage |= read.damage
            for part in read.parts:
                samples.add(part)
            if read.is_broken:
                break
        samples.finish(source, {}, work)

        out.clock(ClockId.MONOTONIC)
        out.problem(BAD_LINE, 0, after_junk)
        out.problem(TRAILING_DATA, end, bool(closing) and is_joined_on(source, end))
        out.problem(*((NO_TIME, None, timed.untimed) if closing else (TRUNCATED, source.size, 1)))
        for damage in sorted(document.damage):
            out.problem(*damage)
        return b""


class _Read(NamedTuple):
    parts: list[Sampled]
    damage: Damage
    untimed: int = 0
    is_broken: bool = False
    """Whether it ends in nodes that are unreadable."""


def _read_samples(
    document: Document, members: Members, profiles: dict[int, tuple[int, int]], chunk_bytes: int, out: Sink
) -> _Read:
    """Each chunk is a part of its own, so that they all get their stacks in parallel."""
    all_leaves, all_deltas = (
        chain.from_iterable(document.batches(members.get(key), chunk_bytes)) for key in ("samples", "timeDeltas")
    )
    sampled, untimed = Sampled(), 0
    while leaves := list(islice(all_leaves, _CHUNK_SAMPLES)):
        deltas = list(islice(all_deltas, len(leaves)))
        untimed += len(leaves) - len(deltas)
        sampled.add_chunk(0, leaves, deltas, out)
    return _Read([Sampled(chunks=[chunk], profiles=profiles) for chunk in sampled.chunks], document.damage, untimed)


def _read_nodes(document: Document, nodes: Extent, piece: Extent, chunk_bytes: int, out: Sink) -> _Read:
    sampled = Sampled()
    for part in document.slices(nodes, chunk_bytes, piece):
        if (items := document.decode(part)) is None:
            return _Read([sampled], document.damage, is_broken=True)
        sampled.add_v8_nodes([(0, node) for node in items], out)
    return _Read([sampled], document.damage)


def _find(name: str, source: Source) -> tuple[int, bool] | None:
    """Where the profile's object starts, and whether a program's output comes before it."""
    start, after_junk = first_object(source)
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
