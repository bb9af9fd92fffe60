"""Samples: `P` events, V8's profiles in chunks or whole, and the top-level `samples` over `stackFrames`.

A sample can come before the frames that it names, so both are put aside at first. The
frames of `stackFrames` and the nodes of all V8 profiles form one forest, in which a node is known by a hash of its id.
"""

from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from msgspec import field

from ...core.arrays import Columns, concatenate, scramble, unique
from ...core.model import ON_CPU, UNKNOWN_CPU, Array, FrameKind, Id, Mapping, Problem, Thread, Track
from ...core.numbering import integers, number
from ..contract import Sink, StartOver, Stash, Work
from ..json.layout import Extent, Members
from ..json.values import (
    Damage,
    Document,
    as_array,
    as_object,
    as_text,
    function_line,
    identifier,
    natural,
    numbers,
    whole,
)
from ..source import Source
from .decoding import ABSENT, WHOLE_PROFILE
from .legend import RUNNING
from .phases import HANDLERS, Batch, id_key, thread_of
from .salvage import BAD_EVENT

UNKNOWN_FRAME = Problem("unknown_frame", "A sample or frame names a frame that is not in the file; it is [unknown].")

NO_ARGS = 1 << 48
"""Added to the locators of samples that are no event of their own."""

_NO_NODE = 0
_V8_STATES = ("(program)", "(idle)", "(garbage collector)")
_MAX_US = 4 * 10**15

_Placed = list[tuple[Array, Array]]
"""For each stash of V8 chunks in a part, the time that each chunk counts from, and its track."""


class _Function(NamedTuple):
    name: str
    module: str = ""
    kind: FrameKind = FrameKind.NATIVE
    line: int = 0


class _Sample(msgspec.Struct, gc=False):
    keeps_digits: ClassVar[bool] = True
    ts: Any = None
    pid: str | int | float | None = None
    tid: str | int | float | None = None
    sf: Any = None
    name: Any = None
    comm: Any = None


class _StackFrame(msgspec.Struct, gc=False):
    name: Any = None
    category: Any = None
    parent: Any = None
    kind: Any = None
    line: Any = None
    column: Any = None


class Sampled(msgspec.Struct):
    """What a part of the file says about samples."""

    nodes: list[Stash] = field(default_factory=list)
    samples: list[Stash] = field(default_factory=list)
    chunks: list[tuple[Stash, Stash]] = field(default_factory=list)
    """V8 chunks, and the samples in them."""
    profiles: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The start and track of each V8 profile."""
    pids: dict[Id, Id] = field(default_factory=dict)
    """The process of each tid among the events."""

    def take(self, batch: Batch, rows: Array) -> None:
        """The handler of `P` events."""
        events, fields = batch.events(rows), batch.fields(rows)
        columns = {"time": batch.column("ts", rows)}
        for key in ("track", "category", "locator"):
            columns[key] = np.broadcast_to(fields[key], len(rows))
        if batch.legend.named_samples:
            columns |= {key: np.broadcast_to(fields[key], len(rows)) for key in ("name", "detail")}
            columns["weight"] = np.nan_to_num(numbers([event.weight for event in events]), nan=1, posinf=1, neginf=1)
            counts = numbers([event.count for event in events])
            columns["count"] = np.where(np.isfinite(counts), counts, columns["weight"])
            on_cpu = [event.scope == RUNNING for event in events]
            columns["cpu"] = np.where(
                (cpu := batch.values("tdur", rows)) >= 0, cpu, np.where(on_cpu, ON_CPU, UNKNOWN_CPU)
            )
        plain, chunks = [], []
        for row, event in enumerate(events):
            if event.sf is not None or event.name not in ("Profile", "ProfileChunk"):
                plain.append(row)
                continue
            if batch.legend.named_samples:  # the same samples again, for Perfetto
                continue
            chunks.append(row)
            if event.name == "Profile":
                start = as_object(event.args.get("data")).get("startTime")
                self.open_profile(_profile_key(event), start, int(columns["time"][row]), int(columns["track"][row]))
        for chosen, add in ((plain, self.add_samples), (chunks, self._add_chunks)):
            if chosen:
                add([events[row] for row in chosen], {key: columns[key][chosen] for key in columns}, batch.out)

    def take_instants(self, batch: Batch, rows: Array) -> None:
        """The handler of instants. webpack keeps a whole profile in one; in our exports its samples stand apart."""
        HANDLERS["i"](batch, rows)
        if WHOLE_PROFILE not in batch.name_texts or batch.legend.named_samples:
            return
        rows = rows[batch.column("name", rows) == batch.name_texts.index(WHOLE_PROFILE)]
        tracks = np.broadcast_to(batch.fields(rows)["track"], len(rows)).tolist()
        places = zip(batch.locators[rows].tolist(), batch.column("ts", rows).tolist(), tracks, strict=True)
        for event, (key, time_ns, track) in zip(batch.events(rows), places, strict=True):
            profile = as_object(as_object(event.args.get("data")).get("cpuProfile"))
            self.open_profile(key, profile.get("startTime"), time_ns, track)
            self.add_v8_nodes([(key, node) for node in as_array(profile.get("nodes"))], batch.out)
            self.add_chunk(key, as_array(profile.get("samples")), as_array(profile.get("timeDeltas")), batch.out)

    def open_profile(self, key: int, start_us: Any, otherwise_ns: int, track: int) -> None:
        """`key` is any number that tells this V8 profile from others."""
        start = _nanoseconds(start_us)
        self.profiles.setdefault(key, (otherwise_ns if start == ABSENT else start, track))

    def add_chunk(self, key: int, leaves: list[Any], deltas: list[Any], out: Sink) -> None:
        """The next samples of a profile that has been opened here."""
        columns = {"time": 0, "track": 0, "category": 0, "locator": len(self.chunks), "profile": key}
        self._add_timed([leaves], [deltas], {name: integers([value]) for name, value in columns.items()}, out)

    def add_samples(self, samples: list[Any], columns: dict[str, Array], out: Sink) -> None:
        """One with no `sf` gets a node of its own name."""
        names = {as_text(sample.name, "(unnamed)") for sample in samples if sample.sf is None}
        self._add_nodes([hash((name,)) for name in names], [_NO_NODE] * len(names), map(_Function, names), out)
        nodes = [hash((as_text(s.name, "(unnamed)"),)) if s.sf is None else _frame_key(s.sf) for s in samples]
        self.samples.append(out.stash({**columns, "node": integers(nodes)}))

    def add_frames(self, frames: dict[str, _StackFrame], out: Sink) -> None:
        parents = [_NO_NODE if frame.parent is None else _frame_key(frame.parent) for frame in frames.values()]
        functions = [
            _Function(
                as_text(frame.name) or "(unnamed)",
                as_text(frame.category),
                _frame_kind(frame),
                function_line(natural(frame.line, 0), natural(frame.column, 0)) if frame.kind else 0,
            )
            for frame in frames.values()
        ]
        self._add_nodes(list(map(_frame_key, frames)), parents, functions, out)

    def _add_chunks(self, events: list[Any], columns: dict[str, Array], out: Sink) -> None:
        profiles = integers(list(map(_profile_key, events)))
        datas = [as_object(event.args.get("data")) for event in events]
        contents = [as_object(data.get("cpuProfile")) for data in datas]
        keyed = zip(profiles.tolist(), contents, strict=True)
        self.add_v8_nodes([(key, node) for key, content in keyed for node in as_array(content.get("nodes"))], out)
        samples = [as_array(content.get("samples")) for content in contents]
        steps = [as_array(data.get("timeDeltas")) for data in datas]
        self._add_timed(samples, steps, {**columns, "profile": profiles}, out)

    def _add_timed(self, samples: list[list[Any]], steps: list[list[Any]], columns: Columns, out: Sink) -> None:
        """The leaves and the time deltas of each of some chunks."""
        leaves, deltas, counts, profiles = [], [], list(map(len, samples)), columns["profile"]
        for own_leaves, own_deltas in zip(samples, steps, strict=True):
            leaves += own_leaves
            deltas += own_deltas[: len(own_leaves)] + [0] * (len(own_leaves) - len(own_deltas))
        steps_ns = np.rint(np.nan_to_num(numbers(deltas)).clip(-_MAX_US, _MAX_US) * 1000).astype(np.int64)
        elapsed, ends = np.concatenate([[0], np.cumsum(steps_ns)]), np.cumsum(counts)
        before = elapsed[ends - counts]
        chunks = {**columns, "count": integers(counts), "length": elapsed[ends] - before}
        inside = {"node": _v8_keys(profiles.repeat(counts), leaves), "time": elapsed[1:] - before.repeat(counts)}
        self.chunks.append((out.stash(chunks), out.stash(inside)))

    def add_v8_nodes(self, nodes: list[tuple[int, Any]], out: Sink) -> None:
        """Each with its profile's key."""
        nodes = [each for each in nodes if type(each[1]) is dict]
        profiles = integers([profile for profile, _ in nodes])
        keys = _v8_keys(profiles, [node.get("id") for _, node in nodes])
        parents = _v8_keys(profiles, [node.get("parent") for _, node in nodes])
        children = [as_array(node.get("children")) for _, node in nodes]
        counts = integers(list(map(len, children)))
        adopted = _v8_keys(profiles.repeat(counts), [child for each in children for child in each])
        functions = [_v8_function(as_object(node.get("callFrame"))) for _, node in nodes]
        self._add_nodes(keys, parents, functions, out, (adopted, keys.repeat(counts)))

    def _add_nodes(
        self,
        keys: Array | list[int],
        parents: Array | list[int],
        functions: Iterable[_Function],
        out: Sink,
        adoptions: tuple[Array, Array] = (integers([]), integers([])),
    ) -> None:
        if len(keys):
            distinct, places = number(functions)
            nodes = {"key": np.asarray(keys), "parent": np.asarray(parents), "frame": _frames(distinct, out)[places]}
            self.nodes.append(out.stash({**nodes, "adopted": adoptions[0], "adopter": adoptions[1]}))


def _frame_kind(frame: _StackFrame) -> FrameKind:
    """Hermes tells it by the category; tracedive's exports name it."""
    usual = FrameKind.JS if frame.category == "JavaScript" else FrameKind.NATIVE
    return FrameKind.__members__.get(as_text(frame.kind), usual)


def _frames(functions: list[_Function], out: Sink) -> Array:
    names, modules, kinds, lines = zip(*functions, strict=True)
    mappings = out.mappings([Mapping(module) if module else Mapping() for module in modules])
    return out.frames(out.strings(names), mappings, integers(kinds), line=integers(lines))


def _v8_function(frame: dict[str, Any]) -> _Function:
    name = as_text(frame.get("functionName")) or "(anonymous)"
    if name == "(root)" or name in _V8_STATES:
        return _Function(name, kind=FrameKind.LABEL)
    line = function_line(*(natural(frame.get(key)) + 1 for key in ("lineNumber", "columnNumber")))  # V8 counts from 0
    return _Function(name, as_text(frame.get("url")), FrameKind.JS, line)


def _frame_key(id: Any) -> int:
    return hash(f"#{id if type(id) in (int, str) else whole(id)}")


def _profile_key(event: Any) -> int:
    return hash(repr((thread_of(event.pid, None).pid, id_key(event)[0])))


def _v8_keys(profiles: Array, ids: list[Any]) -> Array:
    values = numbers(ids)
    return np.where(np.isnan(values), _NO_NODE, scramble(profiles ^ values.view(np.int64)).view(np.int64))


def _nanoseconds(microseconds: Any) -> int:
    try:
        exact: Any = microseconds if type(microseconds) is int else Decimal(str(microseconds).replace(",", "."))
        return round(exact * 1000) if abs(exact) < _MAX_US else ABSENT
    except ArithmeticError:
        return ABSENT


class _Progress(NamedTuple):
    """How far the chunks of a V8 profile have been given to the index."""

    opening: tuple[int, int]
    """Its start and track."""
    chunk_ns: int
    elapsed_ns: int


class Samples:
    """Gathers what the parts of a file say. V8's chunks can be settled: their nodes come with them, or before."""

    def __init__(self) -> None:
        self._parts: list[Sampled] = []
        self._openings: dict[int, tuple[int, int]] = {}
        self._progress: dict[int, _Progress] = {}
        self._pids: dict[Id, Id] = {}
        self._forest = _Forest()

    def add(self, part: Sampled) -> None:
        self._forest.waiting += part.nodes
        self._pids |= part.pids
        self._openings = part.profiles | self._openings
        if part.samples or part.chunks:
            self._parts.append(part)

    def settle(self, work: Work) -> None:
        if any(part.chunks for part in self._parts):
            self._forest.grow(work.out)
            for part, placed in zip(self._parts, self._place_chunks(), strict=True):
                _emit_chunks(part, placed, self._forest, work.out)
            self._parts = [Sampled(samples=part.samples) for part in self._parts if part.samples]

    def finish(self, source: Source, members: Members, work: Work) -> None:
        """`members` are the top-level keys."""

        def emit(task: tuple[Sampled, _Placed], out: Sink) -> None:
            for stash in task[0].samples:
                fields: dict[str, Any] = {"name": out.string("samples"), **stash.load()}
                out.samples(fields.pop("time"), self._forest.stacks(fields.pop("node"), out), **fields)
            _emit_chunks(*task, self._forest, out)

        for part in _read_table(source, members.get("samples"), "[", self._pids, work):
            self.add(part)
        if self._parts or self._progress:
            for part in _read_table(source, members.get("stackFrames"), "{", self._pids, work):
                self.add(part)
            self._forest.grow(work.out)
            work.out.problem(UNKNOWN_FRAME, None, self._forest.orphans)
            work.map(emit, list(zip(self._parts, self._place_chunks(), strict=True)))

    def _place_chunks(self) -> list[_Placed]:
        """A profile's chunks follow each other in order of their times, and each counts from the one before."""
        stashes = [stash for part in self._parts for stash, _ in part.chunks]
        if not stashes:
            return [[] for _ in self._parts]
        tables = [stash.load() for stash in stashes]
        chunks = concatenate(tables)
        times, starts, tracks = chunks["time"], np.zeros_like(chunks["time"]), np.zeros_like(chunks["time"])
        order = np.lexsort((chunks["locator"], times, chunks["profile"]))
        for rows in np.split(order, np.flatnonzero(np.diff(chunks["profile"][order])) + 1):
            first, lengths = rows[0], chunks["length"][rows]
            # A ring buffer may have lost the Profile event. A chunk is written just after its last sample.
            profile, guess = int(chunks["profile"][first]), (times[first] - lengths[0], chunks["track"][first])
            before = self._progress.get(profile) or _Progress(self._openings.get(profile, guess), times[first], 0)
            if times[first] < before.chunk_ns or self._openings.get(profile, before.opening) != before.opening:
                raise StartOver
            start, tracks[rows] = before.opening
            starts[rows] = start + before.elapsed_ns + np.cumsum(lengths) - lengths
            self._progress[profile] = _Progress(before.opening, times[rows[-1]], before.elapsed_ns + lengths.sum())
        cuts = np.cumsum([len(table["time"]) for table in tables])[:-1]
        placed = zip(np.split(starts, cuts), np.split(tracks, cuts), strict=True)
        return [list(islice(placed, len(part.chunks))) for part in self._parts]


def _read_table(source: Source, table: Extent | None, bracket: str, pids: dict[Id, Id], work: Work) -> list[Sampled]:
    if not table or (document := Document(source, table.start)).first_byte(table.start) != bracket:
        return []

    def read(piece: Extent, out: Sink) -> tuple[Sampled, Damage]:
        sampled = Sampled()
        for part in document.slices(table, work.chunk_bytes * 4, piece):
            if bracket == "{":
                sampled.add_frames(document.decode(part, _StackFrame, keyed=True, skipping=True), out)
            else:
                _add_listed(sampled, document.decode(part, _Sample, skipping=True), part.start, pids, out)
        return sampled, document.damage

    results = work.map(read, list(document.slices(table, work.piece_bytes)))
    for damage in sorted({damage for _, found in results for damage in found}):
        work.out.problem(*damage)
    return [sampled for sampled, _ in results]


def _add_listed(sampled: Sampled, samples: list[_Sample], offset: int, pids: dict[Id, Id], out: Sink) -> None:
    times = integers([_nanoseconds(sample.ts) for sample in samples])
    rows = np.flatnonzero(times != ABSENT)
    out.problem(BAD_EVENT, offset, len(samples) - len(rows))
    samples = [samples[row] for row in rows.tolist()]
    ids, places = number([(sample.pid, sample.tid) for sample in samples])
    threads: list[Thread] = [thread_of(pids.get(identifier(tid)) if pid is None else pid, tid) for pid, tid in ids]
    thread_ids = out.threads(threads).tolist()
    tracks = out.tracks(list(map(Track, thread_ids)))
    for place, comm in dict(zip(places.tolist(), (sample.comm for sample in samples), strict=True)).items():
        if comm and isinstance(comm, str):  # from perf
            out.describe(thread_ids[place], name=comm, weak=True)
    columns = {"time": times[rows], "track": tracks[places], "locator": NO_ARGS + offset + rows}
    sampled.add_samples(samples, columns, out)


class _Forest:
    """The stack of every node. Of nodes with one key, the first counts; a node's last adopter is its parent."""

    def __init__(self) -> None:
        self._nodes: Columns = dict.fromkeys(("key", "parent", "frame", "adopted", "adopter"), integers([]))
        self._keys = self._parent_keys = self._stacks = integers([])
        self._missed = integers([])
        """Keys that were looked for in vain."""
        self.orphans = 0
        self.waiting: list[Stash] = []

    def grow(self, out: Sink) -> None:
        """Take in the `waiting` nodes. Starts over if they change a stack that may have been used."""
        stashes, self.waiting = self.waiting, []
        if len(self._stacks) and not stashes:
            return
        old_keys, old_parents = self._keys, self._parent_keys[:-1]
        self._nodes = nodes = concatenate([self._nodes, *(stash.load() for stash in stashes)])
        self._keys, firsts = np.unique(nodes["key"], return_index=True)
        self._parent_keys = parent_keys = np.append(nodes["parent"][firsts], _NO_NODE)
        parent_keys[self._rows(nodes["adopted"])] = nodes["adopter"]
        if (parent_keys[self._rows(old_keys)] != old_parents).any() or np.isin(self._missed, self._keys).any():
            raise StartOver
        parents = np.where(parent_keys == _NO_NODE, -1, self._rows(parent_keys))[:-1]
        lost_parents = parent_keys[:-1][parents == len(self._keys)]
        self._missed, self.orphans = unique(self._missed, lost_parents), len(lost_parents)
        unknown, root = _frames([_Function("[unknown]"), _v8_function({"functionName": "(root)"})], out).tolist()
        frames = np.append(nodes["frame"][firsts], unknown)
        self._stacks = out.stack_tree(frames, np.append(np.where(frames[parents] == root, -1, parents), -1))

    def _rows(self, keys: Array) -> Array:
        """The row after the last stands for any node that is missing."""
        rows = np.searchsorted(self._keys, keys)
        known = rows < len(self._keys)
        known[known] = self._keys[rows[known]] == keys[known]
        return np.where(known, rows, len(self._keys))

    def stacks(self, keys: Array, out: Sink) -> Array:
        rows = self._rows(keys)
        self._missed = unique(self._missed, keys[rows == len(self._keys)])
        lost = (rows == len(self._keys)) | (self._stacks[rows] == 0)
        out.problem(UNKNOWN_FRAME, None, int(np.count_nonzero(lost)))
        return np.where(lost, self._stacks[-1], self._stacks[rows])


def _emit_chunks(part: Sampled, placed: _Placed, forest: _Forest, out: Sink) -> None:
    for (outer, inner), (starts, tracks) in zip(part.chunks, placed, strict=True):
        chunks, rows = outer.load(), inner.load()
        counts = chunks["count"]
        out.samples(
            starts.repeat(counts) + rows["time"],
            forest.stacks(rows["node"], out),
            name=out.string("samples"),
            track=tracks.repeat(counts),
            category=chunks["category"].repeat(counts),
            locator=NO_ARGS + chunks["locator"].repeat(counts),
        )
