"""Reading a JSON profile: its tables are found, cut into jobs, and decoded in rounds.

1. Counters go to the index; samples, and large tables of stacks, frames and strings, are decoded and put aside.
2. Markers go to the index. The rows of each stack table that the samples use get ids.
3. The samples go to the index.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

import msgspec

from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS, TRUNCATED, Anchor, ClockId, Problem
from ..contract import Sink, Stash, Work
from ..json.values import Damage, as_object, as_text
from ..source import Source
from . import payloads
from .legacy import InOrder, decode_sample_objects
from .lookups import Job, Unbroken
from .markers import emit_requests, read_markers
from .outline import Entry, Profile, Sheet, find_threads, name_threads
from .samples import Pending, decode_samples, emit_samples, name_stacks, read_counter
from .stacks import StackTable
from .tables import Table

T = TypeVar("T")

ALLOCATIONS = Problem("unsupported", "A row of a table of allocations was skipped.")

_ALLOCATIONS = ("jsAllocations", "nativeAllocations")
_BYTES_PER_SAMPLE = 16
_NAMING_COST = 3
"""For each byte of a stack table, with its frames and their strings."""
_MAX_PARTS = 4
"""Of one stack table. Each may load all of it."""
_MAX_IN_BATCH = 64
_MIN_TASKS = 8
_UNITS = {"tracing-ms": "ms", "bytes": "bytes"}
_NOTED = {"product": "product", "misc": "version", "oscpu": "system"}
_START_TIMES = (
    ("startTime", ClockId.WALL, 10**6),
    ("startTimeAsClockMonotonicNanosecondsSinceBoot", ClockId.MONOTONIC, 1),
)
_ANCHOR_ERROR_NS = 1000


def _piece_jobs(
    read: Callable[..., Any], entry: Entry, table: Table, work: Work, finish: Callable[[Any], object]
) -> list[Job]:
    return [
        Job((piece or table).size, partial(read, entry, table, piece, work.chunk_bytes), finish)
        for piece in table.pieces(work.piece_bytes)
    ]


class _Sampled:
    """The threads that share a stack table, and what each round puts aside for them."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries, self.table = entries, StackTable(entries[0])
        if len({entry.pid for entry in entries}) > 1:
            self.table.frames.pid = None
        self.pending: list[Pending] = []
        self.ids: list[Stash] = []

    def decoding_jobs(self, work: Work) -> list[Job]:
        jobs = self.table.jobs(work)
        for entry in self.entries:
            jobs += _piece_jobs(decode_samples, entry, entry.samples, work, self.pending.extend)
        return jobs

    def emitting_jobs(self, has_cpu_times: bool) -> list[Job]:
        return [
            Job(each.size * _BYTES_PER_SAMPLE, partial(emit_samples, each, self.ids, has_cpu_times))
            for each in self.pending
        ]


def _naming_jobs(all_sampled: list[_Sampled], work: Work) -> Iterator[Job]:
    """Small stack tables share a job, and a large one has several."""

    def keep(batch: list[_Sampled], stashes: list[Stash]) -> None:
        for sampled, stash in zip(batch, stashes, strict=True):
            sampled.ids.append(stash)

    for batch, size in _batches(all_sampled, lambda sampled: sampled.table.size * _NAMING_COST, work.piece_bytes):
        parts = min(-(-size // (_NAMING_COST * work.piece_bytes)), _MAX_PARTS) or 1
        tables = [(sampled.table, sampled.pending) for sampled in batch]
        for part in range(parts):
            yield Job(size // parts, partial(name_stacks, tables, part, parts), partial(keep, batch))


def _batches(items: list[T], size_of: Callable[[T], int], limit: int) -> list[tuple[list[T], int]]:
    """Neighbours that together are within the limit, and their size."""
    batches: list[list[T]] = []
    sizes: list[int] = []
    for item in items:
        if not batches or sizes[-1] + size_of(item) > limit or len(batches[-1]) == _MAX_IN_BATCH:
            batches.append([])
            sizes.append(0)
        batches[-1].append(item)
        sizes[-1] += size_of(item)
    return list(zip(batches, sizes, strict=True))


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
        work, out = self._work, self._work.out
        jobs = [
            Job(counter.table.size, partial(read_counter, profile, counter, work.chunk_bytes))
            for profile in self._profiles
            for counter in profile.counters
        ]
        marker_jobs: list[Job] = []
        sharing: defaultdict[Any, list[Entry]] = defaultdict(list)
        string_tables: dict[Unbroken, None] = {}
        for entry in self._entries:
            if entry.has_sample_objects:
                jobs += self._object_jobs(entry)
                continue
            marker_jobs += self._marker_jobs(entry)
            for table in map(entry.table, _ALLOCATIONS):
                rows = sum(rows.size for rows in table.read(["time"], work.chunk_bytes))
                out.problem(ALLOCATIONS, entry.profile.sheet.base + table.start, rows)
            if entry.has_events:
                string_tables[entry.profile.sheet.string_table(entry.string_table)] = None
            if not entry.samples.is_empty:
                sharing[entry.profile, entry.find("stackTable")].append(entry)
        all_sampled = list(map(_Sampled, sharing.values()))
        jobs += [job for sampled in all_sampled for job in sampled.decoding_jobs(work)]
        self._spread(jobs + [job for table in string_tables for job in table.jobs(work)], reads_input=True)
        for entry, stashes in self._sample_objects.items():
            InOrder(entry.track, entry.profile.shift_ns).emit(stashes, out)
        self._spread([*_naming_jobs(all_sampled, work), *marker_jobs], reads_input=True)
        emit_requests(self._requests, out)
        # A converter that has no CPU times writes 0 for all of them.
        has_cpu_times = any(each.used_cpu for sampled in all_sampled for each in sampled.pending)
        jobs = [job for sampled in all_sampled for job in sampled.emitting_jobs(has_cpu_times)]
        if sum(job.size for job in jobs) > work.piece_bytes:
            self._spread(jobs)
        else:  # over sooner than a fork
            for job in jobs:
                job.run(out)
        for damage in sorted(self._damage | self._new_damage()):
            out.problem(*damage)
        return self._markers

    def _object_jobs(self, entry: Entry) -> list[Job]:
        sheet, work = entry.profile.sheet, self._work
        symbols = as_object(sheet.value(entry.find("symbolicationTable")))
        return [
            Job(
                piece.size,
                partial(decode_sample_objects, entry, piece, work.chunk_bytes, symbols),
                self._sample_objects[entry].extend,
            )
            for piece in sheet.slices(entry.members["samples"], work.piece_bytes)
        ]

    def _marker_jobs(self, entry: Entry) -> list[Job]:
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

    def _spread(self, jobs: list[Job], reads_input: bool = False) -> None:
        """Small jobs share a task: a profile can have thousands of threads."""
        limit = min(self._work.piece_bytes, sum(job.size for job in jobs) // _MIN_TASKS)
        batches = _batches(jobs, lambda job: job.size, max(limit, self._work.chunk_bytes))
        tasks, sizes = [task for task, _ in batches], [size for _, size in batches]

        def run(task: list[Job], out: Sink) -> tuple[list[Any], Damage]:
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
