"""Pass 1's output: what readers emit is sorted into runs on disk, one table for each kind of event."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import msgspec
import numpy as np

from ...core.arrays import Columns, concatenate, where
from ...core.columns import bounds, complete, length, writable
from ...core.external_sort import Merge, Run, write_run
from ...core.model import MAX_TIME_NS, UNKNOWN_CPU, Anchor, Array, ClockId, Id, Kind, Mapping, Problem, Thread, Track
from ...core.numbering import integers
from ...parsers.contract import EventFields, Sink, Values
from .interning import Tables, pack_strings
from .run_columns import EDGES, NESTED_KINDS, RUN_COLUMNS, RUN_KEYS, UNFINISHED, Table
from .stacks import intern_frames, intern_stacks, intern_tree

BAD_TIME = Problem("bad_time", "An event more than 146 years from the clock's zero was skipped.")

_FLOOD = 1 << 13
_MAX_WINDOW_ROWS = 1 << 15
_MAX_BATCHES = 1 << 10
_MAX_CACHED = 1 << 16
_MAX_SYNC_POINTS = 1 << 12


class Occurrence(NamedTuple):
    problem: Problem
    total: int
    offset: int | None = None
    locator: int | None = None
    """Where only the reader can tell the offset."""
    time_ns: int | None = None
    source: int | None = None
    """Among several, unless the locator tells."""
    tid: Id = None


class Description(msgspec.Struct, gc=False):
    thread: int
    name: str | None
    tag: str | None
    process: int | None
    rank: int | None
    weak: bool
    idle: bool


class EarlyPairs(NamedTuple):
    """What `early_pairs` made of one batch of edges."""

    spans: Run | None
    covered_ns: tuple[int, int]
    limits: Columns
    """The keys of each track's first edge and of its last."""
    left: int
    """How many edges it passed on."""


@dataclass
class TaskOutput:
    """All that one task gave its sink. It counts only once it has been added to a runner's `output`."""

    runs: defaultdict[Table, list[Run]] = field(default_factory=lambda: defaultdict(list))
    early_pairs: list[EarlyPairs] = field(default_factory=list)
    problems: list[Occurrence] = field(default_factory=list)
    descriptions: list[Description] = field(default_factory=list)
    listed: set[int] = field(default_factory=set)
    notes: dict[str, str] = field(default_factory=dict)
    weight_units: dict[str, str] = field(default_factory=dict)
    clock: tuple[ClockId, tuple[Anchor, ...]] | None = None
    sync_points: list[tuple[str, int, int]] = field(default_factory=list)
    first_ns: int = MAX_TIME_NS
    last_ns: int = -MAX_TIME_NS

    def add(self, other: "TaskOutput") -> None:
        for table, runs in other.runs.items():
            self.runs[table] += runs
        self.early_pairs += other.early_pairs
        self.problems += other.problems
        self.descriptions += other.descriptions
        self.listed |= other.listed
        self.notes |= other.notes
        self.weight_units |= other.weight_units
        self.sync_points += other.sync_points[: max(_MAX_SYNC_POINTS - len(self.sync_points), 0)]
        self.clock = other.clock or self.clock
        self.first_ns, self.last_ns = min(self.first_ns, other.first_ns), max(self.last_ns, other.last_ns)


class _Stash(NamedTuple):
    """Columns end to end in a file."""

    path: Path
    offset: int
    layout: list[tuple[str, np.dtype[Any], tuple[int, ...]]]
    """The name, type and shape of each column."""

    def load(self) -> dict[str, Array]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            columns = {name: np.empty(shape, dtype) for name, dtype, shape in self.layout}
            for values in columns.values():
                file.readinto(values.reshape(-1).view(np.uint8).data)
        return columns


class SpillSink(Sink):
    """One process's sink. It spills to `folder`, and remembers the ids that it has had from `tables`."""

    def __init__(self, folder: Path, block_rows: int, tables: Tables, source: int = 0) -> None:
        self._source = source
        self.folder, self._block_rows, self._tables = folder, block_rows, tables
        self._ids: defaultdict[str, dict[Any, int]] = defaultdict(dict)
        self._pending: defaultdict[Table, list[Columns]] = defaultdict(list)
        self._pending_rows: Counter[Table] = Counter()
        self._output = TaskOutput()
        self._problems: dict[tuple[Problem, int | None, Id], Occurrence] = {}
        self.pair_early: Callable[[Columns, SpillSink], tuple[EarlyPairs, Columns] | None] | None = None
        """Dropped once it has refused a batch."""

    def take_output(self) -> TaskOutput:
        """All that it has been given since the last call."""
        for table in list(self._pending):
            self._flush(table)
        output, self._output = self._output, TaskOutput()
        output.problems += self._problems.values()
        self._problems = {}
        return output

    def strings(self, texts: Sequence[str]) -> Array:
        def fetch(new: Sequence[str]) -> Array:
            return self._tables.strings(*pack_strings(new))

        sample = texts[:: len(texts) // 256] if len(texts) >= _FLOOD else ()
        if sample and len(set(sample) - self._ids["strings"].keys()) == len(sample):
            return fetch(texts)  # all are new and distinct, so remembering them would be wasted
        return self._intern("strings", texts, lambda new: fetch(new).tolist())

    def texts(self, strings: Sequence[int]) -> list[str]:
        return self._tables.texts(strings)

    def threads(self, threads: Sequence[Thread]) -> Array:
        return self._number("threads", threads)

    def tracks(self, tracks: Sequence[Track]) -> Array:
        return self._number("tracks", tracks)

    def mappings(self, mappings: Sequence[Mapping]) -> Array:
        if self._source:
            mappings = [each if each == Mapping() else each._replace(source=self._source) for each in mappings]
        return self._number("mappings", mappings)

    def _number(self, table: str, values: Sequence[Hashable]) -> Array:
        return self._intern(table, values, lambda new: self._tables.number(table, new))

    def _intern(self, table: str, values: Sequence[Any], fetch: Callable[[list[Any]], list[int]]) -> Array:
        known = self._ids[table]
        try:
            return integers(list(map(known.__getitem__, values)))
        except KeyError:
            if len(known) > _MAX_CACHED:
                known.clear()
        new = [value for value in dict.fromkeys(values) if value not in known]
        known.update(zip(new, fetch(new), strict=True))
        return integers(list(map(known.__getitem__, values)))

    def frames(self, name: Values, mapping: Values, kind: Values, address: Values = 0, line: Values = 0) -> Array:
        return intern_frames(self._tables, name=name, mapping=mapping, kind=kind, address=address, line=line)

    def stacks(self, frames: Array, lengths: Array) -> Array:
        return intern_stacks(self._tables.stacks, frames, lengths)

    def stack_tree(self, frames: Array, parents: Array) -> Array:
        return intern_tree(self._tables.stacks, frames, parents)

    def spans(
        self,
        start: Values,
        duration: Values,
        *,
        unfinished: Values = 0,
        end_locator: Values | None = None,
        cpu: Values = UNKNOWN_CPU,
        **fields: Unpack[EventFields],
    ) -> None:
        to_end = 0 if end_locator is None else np.subtract(end_locator, fields.get("locator", 0))
        neg_duration = _neg_duration(duration, unfinished)
        self.add(Kind.SPAN, start=start, neg_duration=neg_duration, to_end=to_end, cpu=_cpu(cpu), **fields)

    def activities(
        self, start: Values, duration: Values, *, unfinished: Values = 0, **fields: Unpack[EventFields]
    ) -> None:
        self.add(
            Kind.ACTIVITY, start=start, neg_duration=_neg_duration(duration, unfinished), cpu=UNKNOWN_CPU, **fields
        )

    def edges(
        self,
        time: Values,
        edge: Values,
        *,
        pair_key: Values | None = None,
        cpu: Values = UNKNOWN_CPU,
        **fields: Unpack[EventFields],
    ) -> None:
        pair_key = fields["track"] if pair_key is None else pair_key
        self.add(EDGES, start=time, edge=edge, pair_key=pair_key, cpu_clock=_cpu(cpu), **fields)

    def instants(self, time: Values, **fields: Unpack[EventFields]) -> None:
        self.add(Kind.INSTANT, start=time, **fields)

    def counters(self, time: Values, value: Array | Sequence[float], **fields: Unpack[EventFields]) -> None:
        self.add(Kind.COUNTER, start=time, value=_bits(value), **fields)

    def samples(
        self,
        time: Values,
        stack: Values,
        weight: Array | float = 1.0,
        count: Array | float | None = None,
        cpu: Values = UNKNOWN_CPU,
        **fields: Unpack[EventFields],
    ) -> None:
        value = _bits(weight if count is None else count)
        self.add(Kind.SAMPLE, start=time, key=stack, value=value, weight=_bits(weight), cpu=cpu, **fields)

    def weight_unit(self, event: str, unit: str) -> None:
        self._output.weight_units[event] = unit

    def flows(self, time: Values, step: Values, **fields: Unpack[EventFields]) -> None:
        self.add(Kind.FLOW, start=time, step=step, **fields)

    def add(self, kind: Table, **columns: Any) -> None:
        """Rows for a table, as it stores them. The sink keeps the arrays: they must not change afterwards."""
        table = complete(columns, RUN_COLUMNS[kind])
        if not (count := length(table)):
            return
        first, last = bounds(table["start"])
        if first <= -MAX_TIME_NS or last >= MAX_TIME_NS:
            good = (table["start"] > -MAX_TIME_NS) & (table["start"] < MAX_TIME_NS)
            self.problem(BAD_TIME, None, count - int(good.sum()))
            self.add(kind, **where(table, good))
            return
        if kind in NESTED_KINDS:
            ends = table["start"] - np.where(table["neg_duration"] == UNFINISHED, 0, table["neg_duration"])
            last = min(int(ends.max()), MAX_TIME_NS)
        if kind not in (EDGES, Kind.FLOW):
            self.cover(first, last)
        self._pending[kind].append(table)
        self._pending_rows[kind] += count
        if len(self._pending[kind]) > _MAX_BATCHES or self._pending_rows[kind] >= self._block_rows:
            self._flush(kind)

    def _flush(self, kind: Table) -> None:
        del self._pending_rows[kind]
        table = concatenate(parts) if len(parts := self._pending.pop(kind)) > 1 else parts[0]
        if kind == EDGES and self.pair_early:
            if paired := self.pair_early(table, self):
                self._output.early_pairs.append(paired[0])
                table = paired[1]
            else:
                self.pair_early = None
        if length(table):
            self._output.runs[kind].append(self.write(kind, table))

    def write(self, kind: Table, table: Columns) -> Run:
        """It is not added to the output."""
        return write_run(self.folder / f"{kind}.{os.getpid()}.run", table, RUN_KEYS[kind], self._block_rows)

    def describe(
        self,
        thread: int,
        *,
        name: str | None = None,
        tag: str | None = None,
        process: int | None = None,
        rank: int | None = None,
        weak: bool = False,
        idle: bool = False,
    ) -> None:
        self._output.descriptions.append(Description(int(thread), name, tag, process, rank, weak, idle))

    def list_threads(self, threads: Sequence[int]) -> None:
        self._output.listed.update(map(int, threads))

    def cover(self, first_ns: int, last_ns: int) -> None:
        self._output.first_ns = min(self._output.first_ns, int(first_ns))
        self._output.last_ns = max(self._output.last_ns, int(last_ns))

    def problem(
        self, problem: Problem, offset: int | None, count: int = 1, time_ns: int | None = None, tid: Id = None
    ) -> None:
        if count:
            offset, time_ns = (None if value is None else int(value) for value in (offset, time_ns))
            known = self._problems.get((problem, time_ns, tid), Occurrence(problem, 0, offset, None, time_ns, tid=tid))
            self._problems[problem, time_ns, tid] = known._replace(total=known.total + int(count))

    def located_problem(self, problem: Problem, locators: Array) -> None:
        if len(locators):
            self._output.problems.append(Occurrence(problem, len(locators), locator=int(locators.min())))

    def note(self, key: str, text: str) -> None:
        self._output.notes[key] = text

    def clock(self, clock: ClockId, *anchors: Anchor) -> None:
        self._output.clock = clock, tuple(Anchor(int(at), other, int(ns), int(off)) for at, other, ns, off in anchors)

    def sync_point(self, what: str, tid: int, time_ns: int) -> None:
        self._output.sync_points.append((what, tid, time_ns))

    def sorted_runs(self, columns: Columns, *keys: str) -> list[Run]:
        path, table = self.folder / f"{os.getpid()}.stash", complete(columns, columns.keys())
        return [write_run(path, table, keys, self._block_rows)] if length(table) else []

    def in_order(self, runs: Sequence[Run]) -> Iterator[Columns]:
        return map(writable, Merge(runs, min(self._block_rows // 2, _MAX_WINDOW_ROWS)))

    def stash(self, columns: Columns) -> _Stash:
        path = self.folder / f"{os.getpid()}.stash"
        with path.open("ab") as file:
            offset = file.tell()
            file.writelines(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data for values in columns.values())
        return _Stash(path, offset, [(name, values.dtype, values.shape) for name, values in columns.items()])


def _bits(values: Array | Sequence[float] | float) -> Array:
    return np.asarray(values, np.float64).view(np.int64)


def _cpu(cpu: Values) -> Array:
    stored: Array = np.minimum(np.maximum(np.asarray(cpu).astype(np.int64, copy=False), UNKNOWN_CPU), MAX_TIME_NS)
    return stored


def _neg_duration(duration: Values, unfinished: Values) -> Array:
    neg_duration: Array = -np.minimum(np.asarray(duration).astype(np.int64, copy=False), MAX_TIME_NS - 1)
    return np.where(unfinished, UNFINISHED, neg_duration) if np.any(unfinished) else neg_duration
