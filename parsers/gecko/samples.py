"""Tables of samples, and counters. Samples wait on disk until the rows that they use of a stack table have ids."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from ...core.arrays import concatenate, take, unique, where
from ...core.model import IDLE_CATEGORY, UNKNOWN_CPU, Array, Problem, Role, Thread, Track
from ..contract import Sink, Stash
from ..json.layout import Extent
from ..json.values import identifier, indexes
from .outline import CounterTable, Entry, Profile
from .stacks import Forest, StackTable
from .tables import BAD_ROW, Table, nanoseconds, running_sum

NO_STACK = Problem("no_stack", "A sample with no stack, or with a damaged one, was skipped.")

_STASH_ROWS = 1 << 17
_MAX_ROWS = 1 << 31
_CPU_UNITS_NS = {"ns": 1, "µs": 1000}
_MAX_CPU_NS = 1 << 48


class Pending(NamedTuple):
    track: int
    event: str
    offset: int
    size: int
    used: Stash
    """The distinct rows of the stack table."""
    samples: Stash
    used_cpu: bool
    """Whether any of them has a CPU delta above 0."""


def decode_samples(entry: Entry, table: Table, piece: Extent | None, chunk_bytes: int, out: Sink) -> list[Pending]:
    profile, pending = entry.profile, []
    offset = profile.sheet.base + table.start
    names = ["stack", *(name for name in ("weight", "threadCPUDelta") if name in table)]
    chunks = ((times, *map(rows.numbers, names)) for rows, times in table.timed(names, chunk_bytes, piece))
    for milliseconds, *values in _joined(chunks):
        found = dict(zip(names, values, strict=True))
        times, usable = nanoseconds(milliseconds, profile.shift_ns)
        columns = {"time": times, "row": indexes(found["stack"], _MAX_ROWS).astype(np.int32)}
        if "weight" in found:
            columns["weight"] = np.where(np.isfinite(found["weight"]), found["weight"], 1.0)
        if "threadCPUDelta" in found:
            columns["cpu"] = _cpu_times(found["threadCPUDelta"], profile)
        out.problem(BAD_ROW, offset, len(usable) - int(np.count_nonzero(usable)))
        columns = where(columns, usable)
        rows, used_cpu = columns["row"], bool(np.any(found.get("threadCPUDelta", 0) > 0))
        stashes = out.stash({"row": unique(rows)}), out.stash(columns)
        pending.append(Pending(entry.track, entry.event, offset, len(rows), *stashes, used_cpu))
    return pending


def _cpu_times(deltas: Array, profile: Profile) -> Array:
    """Only 0 is a time where cycles are counted: on Windows, and perhaps by perf, whose periods samply takes for ns."""
    scale = 0 if profile.is_from_perf else _CPU_UNITS_NS.get(profile.cpu_unit, 0)
    is_known = (deltas >= 0) & (deltas < _MAX_CPU_NS / scale) if scale else deltas == 0
    times = np.where(is_known, np.rint(np.where(is_known, deltas, 0) * scale), UNKNOWN_CPU)
    return times.astype(np.int32 if times.max(initial=0) < 1 << 31 else np.int64)


def _joined(chunks: Iterable[tuple[Array, ...]]) -> Iterator[Iterable[Array]]:
    waiting: list[tuple[Array, ...]] = []
    for chunk in chunks:
        waiting.append(chunk)
        if sum(len(columns[0]) for columns in waiting) >= _STASH_ROWS:
            yield map(np.concatenate, zip(*waiting, strict=True))
            waiting = []
    if waiting:
        yield map(np.concatenate, zip(*waiting, strict=True))


def name_stacks(sampled: Sequence[tuple[StackTable, list[Pending]]], part: int, parts: int, out: Sink) -> list[Stash]:
    """For each table, the rows that its samples use, their ids and whether they are idle; or a part of those."""
    forest = _forest(tuple(table for table, _ in sampled))
    firsts = forest.rows.firsts
    is_used = np.zeros(forest.rows.size, bool)
    for (_, pending), (first, stop) in zip(sampled, pairwise(firsts), strict=True):
        for each in pending:
            is_used[first:stop][indexes(each.used.load()["row"], stop - first)] = True
        is_used[stop - 1] = False
    used = np.array_split(np.flatnonzero(is_used), parts)[part]
    ids, idle = forest.stack_ids(used, out)
    return [
        out.stash({"row": used[own] - first, "id": ids[own], "idle": idle[own]})
        for first, own in zip(firsts, starmap(slice, pairwise(used.searchsorted(firsts))), strict=False)
    ]


_forest = lru_cache(maxsize=1)(Forest)
"""A worker may get several parts of one table."""


def emit_samples(pending: Pending, parts: list[Stash], has_cpu_times: bool, out: Sink) -> None:
    no_stack = {"row": np.array([_MAX_ROWS]), "id": np.zeros(1, np.uint32), "idle": np.zeros(1, bool)}
    named, columns = concatenate([*(part.load() for part in parts), no_stack]), pending.samples.load()
    columns |= take(named, _places(columns.pop("row"), named.pop("row")))
    stacks = columns["id"]
    out.problem(NO_STACK, pending.offset, len(stacks) - int(np.count_nonzero(stacks)))
    columns = where(columns, stacks > 0)
    out.samples(
        columns["time"],
        columns["id"],
        columns.get("weight", 1.0),
        cpu=columns.get("cpu", UNKNOWN_CPU) if has_cpu_times else UNKNOWN_CPU,
        track=pending.track,
        name=out.string(pending.event),
        category=np.where(columns["idle"], out.string(IDLE_CATEGORY), 0) if columns["idle"].any() else 0,
    )


def _places(wanted: Array, rows: Array) -> Array:
    """Where each stands among `rows`, which ascend. Any that is missing lies beyond them, and gets the last place."""
    size = int(rows[:-1].max(initial=0)) + 2
    if size > len(wanted):
        return np.where(wanted < 0, -1, rows.searchsorted(wanted))
    places = np.full(size, -1)
    places[rows[:-1]] = np.arange(len(rows) - 1)
    return places.take(np.minimum(wanted, size - 1))


def read_counter(profile: Profile, counter: CounterTable, chunk_bytes: int, out: Sink) -> None:
    sheet, (name, category, pid, table) = profile.sheet, counter
    name = name or "(unnamed)"
    process = out.thread(Thread(profile.pid if pid is None else identifier(pid)))
    track = out.track(Track(process, Role.COUNTER, name))
    total = 0.0
    for rows, milliseconds in table.timed(("count",), chunk_bytes):
        values = rows.numbers("count")
        times, usable = nanoseconds(milliseconds, profile.shift_ns)
        usable &= np.isfinite(values)
        if category == "Memory":  # each row is the change since the one before
            values = running_sum(values, total)
            total = values[-1]
        good = np.flatnonzero(usable & np.isfinite(values))
        out.problem(BAD_ROW, sheet.base + table.start, rows.size - len(good))
        locators = sheet.base + rows.part.start + good
        out.counters(
            times[good],
            values[good],
            track=track,
            name=out.string(name),
            category=out.string(category),
            locator=locators,
        )
