"""Reading a JSON profile: its tables are found, cut into jobs, and decoded in rounds.

1. Markers and counters go to the index; samples, stack tables and frames are put aside.
2. The rows of each stack table that those samples use get ids.
3. The samples go to the index.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS, TRUNCATED, Anchor, ClockId, Problem
from ..contract import Sink, Stash, Work
from ..json.values import Damage, as_object, as_text
from ..source import Source
from . import payloads
from .frames import has_return_addresses, read_frames
from .legacy import InOrder, decode_sample_objects
from .markers import emit_requests, read_markers
from .outline import Entry, Profile, Sheet, find_threads, name_threads
from .samples import Pending, decode_samples, emit_samples, name_stacks, read_counter
from .stacks import Tree, read_tree
from .tables import Table

ALLOCATIONS = Problem("unsupported", "A row of a table of allocations was skipped.")

_ALLOCATIONS = ("jsAllocations", "nativeAllocations")
_BYTES_PER_SAMPLE = 16
_BYTES_PER_STACK = 32
_MAX_JOBS_IN_TASK = 64
_UNITS = {"tracing-ms": "ms", "bytes": "bytes"}
_NOTED = {"product": "product", "misc": "version", "oscpu": "system"}
_START_TIMES = (
    ("startTime", ClockId.WALL, 10**6),
    ("startTimeAsClockMonotonicNanosecondsSinceBoot", ClockId.MONOTONIC, 1),
)
_ANCHOR_ERROR_NS = 1000


class _Job(NamedTuple):
    size: int
    run: Callable[[Sink], Any]
    finish: Callable[[Any], object] = lambda _: None
    """Takes the result, in the coordinating process and in the order of the jobs."""


def _piece_jobs(
    read: Callable[..., Any], entry: Entry, table: Table, work: Work, finish: Callable[[Any], object]
) -> list[_Job]:
    return [
        _Job((piece or table).size, partial(read, entry, table, piece, work.chunk_bytes), finish)
        for piece in table.pieces(work.piece_bytes)
    ]


@dataclass
class _Sampled:
    """The threads that share a stack table, and what each round puts aside for them."""

    entries: list[Entry] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    tree: Tree = field(init=False)
    frames: Stash = field(init=False)
    ids: list[Stash] = field(default_factory=list)

    def add(self, entry: Entry, work: Work) -> list[_Job]:
        """The jobs that decode a thread's samples, and for the first thread the tables that all share."""
        jobs = _piece_jobs(decode_samples, entry, entry.samples, work, self.pending.extend)
        self.entries.append(entry)
        if len(self.entries) > 1:
            return jobs
        frame_bytes = entry.size("frameTable", "funcTable", "stringTable", "stringArray")
        return [
            _Job(frame_bytes, partial(read_frames, self.entries), partial(setattr, self, "frames")),
            _Job(entry.size("stackTable"), partial(read_tree, entry), partial(setattr, self, "tree")),
            *jobs,
        ]

    def naming_jobs(self) -> list[_Job]:
        name = partial(name_stacks, self.tree, self.frames, has_return_addresses(self.entries[0]), self.pending)
        return [_Job(len(part) * _BYTES_PER_STACK, partial(name, part), self.ids.append) for part in self.tree.parts()]

    def emitting_jobs(self, has_cpu_times: bool) -> list[_Job]:
        return [
            _Job(each.size * _BYTES_PER_SAMPLE, partial(emit_samples, each, self.ids, has_cpu_times))
            for each in self.pending
        ]


def read_profile(source: Source, start: int, work: Work) -> bytes:
    sheet = Sheet(source, start)
    sheet.survey(work)
    members, _, closer = sheet.walk(start + 1)
    profiles, entries = find_threads(sheet, members)
    if not closer:
        if source.whole_size > source.size and not any(entry.has_events for entry in entries):
            from .glimpse import glimpse

            if glimpse(profiles[0], source.whole(), work):
                return b""
        if not entries:
            raise TraceError(
                f"{source.name} is a Gecko profile that is cut short or damaged before any thread is whole"
            )
        work.out.problem(TRUNCATED, source.size)
    name_threads(profiles, entries, work.out)
    _note(profiles[0], work.out)
    work.out.clock(ClockId.OWN, *_anchors(profiles[0]))
    _name_samples(entries, work.out)
    return msgspec.msgpack.encode((start, _Reading(profiles, entries, work).run()))


def _note(profile: Profile, out: Sink) -> None:
    for key, label in _NOTED.items():
        if text := as_text(profile.meta.get(key)):
            out.note(label, text)
    if isinstance(interval := profile.meta.get("interval"), int | float):
        out.note("interval", f"{interval} ms")


def _anchors(profile: Profile) -> Iterator[Anchor]:
    """samply dates a converted perf.data by the file, and takes perf's clock for monotonic whichever it is."""
    if profile.is_from_perf:
        return
    for key, clock, unit_ns in _START_TIMES:
        if isinstance(start := profile.meta.get(key), int | float) and 0 < start * unit_ns < MAX_TIME_NS:
            yield Anchor(0, clock, round(Fraction(start) * unit_ns), _ANCHOR_ERROR_NS)


def _name_samples(entries: list[Entry], out: Sink) -> None:
    """Weights in different units cannot be added up, so where threads differ each unit is an event of its own."""
    types = {entry: entry.weight_type for entry in entries if not entry.samples.is_empty}
    distinct = set(types.values())
    if distinct - {"samples"}:
        out.note("sample weights", ", ".join(sorted(distinct)))
    for entry, weight_type in types.items():
        if len(distinct) > 1:
            entry.event = weight_type
        if weight_type in _UNITS:
            out.weight_unit(entry.event, _UNITS[weight_type])


class _Reading:
    def __init__(self, profiles: list[Profile], entries: list[Entry], work: Work) -> None:
        self._profiles, self._entries, self._work = profiles, entries, work
        self._sheets = list(dict.fromkeys(profile.sheet for profile in profiles))
        self._damage: Damage = set()
        self._markers: list[payloads.MarkerChunks] = []
        self._requests: list[Any] = []
        self._sample_objects: defaultdict[Entry, list[Any]] = defaultdict(list)

    def run(self) -> list[payloads.MarkerChunks]:
        out = self._work.out
        jobs = [job for profile in self._profiles for job in self._counter_jobs(profile)]
        sharing: defaultdict[Any, _Sampled] = defaultdict(_Sampled)
        for entry in self._entries:
            if entry.has_sample_objects:
                jobs += self._object_jobs(entry)
                continue
            jobs += self._marker_jobs(entry)
            for table in map(entry.table, _ALLOCATIONS):
                rows = sum(rows.size for rows in table.read(["time"], self._work.chunk_bytes))
                out.problem(ALLOCATIONS, entry.profile.sheet.base + table.start, rows)
            if not entry.samples.is_empty:
                jobs += sharing[entry.profile, entry.find("stackTable")].add(entry, self._work)
        self._spread(jobs, reads_input=True)
        emit_requests(self._requests, out)
        for entry, stashes in self._sample_objects.items():
            InOrder(entry.track, entry.profile.shift_ns).emit(stashes, out)
        self._spread([job for sampled in sharing.values() for job in sampled.naming_jobs()])
        # A converter that has no CPU times writes 0 for all of them.
        has_cpu_times = any(each.used_cpu for sampled in sharing.values() for each in sampled.pending)
        self._spread([job for sampled in sharing.values() for job in sampled.emitting_jobs(has_cpu_times)])
        for damage in sorted(self._damage | self._new_damage()):
            out.problem(*damage)
        return self._markers

    def _counter_jobs(self, profile: Profile) -> list[_Job]:
        sheet = profile.sheet
        return [
            _Job(counter.size, partial(read_counter, profile, sheet.members(counter), self._work.chunk_bytes))
            for counter in sheet.items(profile.members.get("counters"))
            if counter.whole
        ]

    def _object_jobs(self, entry: Entry) -> list[_Job]:
        sheet, work = entry.profile.sheet, self._work
        symbols = as_object(sheet.value(entry.find("symbolicationTable")))
        return [
            _Job(
                piece.size,
                partial(decode_sample_objects, entry, piece, work.chunk_bytes, symbols),
                self._sample_objects[entry].extend,
            )
            for piece in sheet.slices(entry.members["samples"], work.piece_bytes)
        ]

    def _marker_jobs(self, entry: Entry) -> list[_Job]:
        markers = entry.markers

        def keep_markers(found: Any) -> None:
            chunks, requests = found
            self._requests += requests
            if chunks and "data" in markers:
                profile = entry.profile
                column = markers.schema.get("data")
                self._markers.append(
                    payloads.MarkerChunks(profile.sheet.path, chunks, column, entry.string_table, profile.string_keys)
                )

        return _piece_jobs(read_markers, entry, markers, self._work, keep_markers)

    def _spread(self, jobs: list[_Job], reads_input: bool = False) -> None:
        """Small jobs share a task: a profile can have thousands of threads."""
        tasks: list[list[_Job]] = []
        sizes: list[int] = []
        for job in jobs:
            if not tasks or sizes[-1] + job.size > self._work.piece_bytes or len(tasks[-1]) == _MAX_JOBS_IN_TASK:
                tasks.append([])
                sizes.append(0)
            tasks[-1].append(job)
            sizes[-1] += job.size

        def run(task: list[_Job], out: Sink) -> tuple[list[Any], Damage]:
            return [job.run(out) for job in task], self._new_damage()

        order = list(range(len(tasks)))
        if reads_input:  # a table that cannot be cut must not be the last to start
            order.sort(key=lambda task: -(sizes[task] // (2 * self._work.piece_bytes)))
        progress = [sizes[task] for task in order] if reads_input else None
        outcomes = dict(zip(order, self._work.map(run, [tasks[task] for task in order], progress), strict=True))
        for place, task in enumerate(tasks):
            results, damage = outcomes[place]
            self._damage |= damage
            for job, result in zip(task, results, strict=True):
                job.finish(result)

    def _new_damage(self) -> Damage:
        return {(problem, sheet.base + at, count) for sheet in self._sheets for problem, at, count in sheet.damage}
