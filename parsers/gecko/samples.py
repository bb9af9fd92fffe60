"""Tables of samples, and counters. Samples wait on disk until the rows that they use of a stack table have ids."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import concatenate, take, unique, where
from ...core.model import IDLE_CATEGORY, UNKNOWN_CPU, Array, Problem, Role, Thread, Track
from ..contract import Sink, Stash
from ..json.layout import Extent, Members
from ..json.values import as_text, identifier, indexes
from .outline import Entry, Profile
from .stacks import Tree, stack_ids
from .tables import BAD_ROW, Table, nanoseconds, running_sum

NO_STACK = Problem("no_stack", "A sample with no stack, or with a damaged one, was skipped.")

_STASH_ROWS = 1 << 17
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
        columns = {"time": times, "row": indexes(found["stack"], 1 << 31).astype(np.int32)}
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
    return np.where(is_known, np.rint(np.where(is_known, deltas, 0) * scale), UNKNOWN_CPU).astype(np.int64)


def _joined(chunks: Iterable[tuple[Array, ...]]) -> Iterator[Iterable[Array]]:
    waiting: list[tuple[Array, ...]] = []
    for chunk in chunks:
        waiting.append(chunk)
        if sum(len(columns[0]) for columns in waiting) >= _STASH_ROWS:
            yield map(np.concatenate, zip(*waiting, strict=True))
            waiting = []
    if waiting:
        yield map(np.concatenate, zip(*waiting, strict=True))


def name_stacks(
    tree: Tree, frames: Stash, has_return_addresses: bool, pending: list[Pending], part: range, out: Sink
) -> Stash:
    """The id of each row in a part of a stack table, and whether it is idle; 0 for those that no sample uses."""
    ids, idle = np.zeros(len(part), np.uint32), np.zeros(len(part), bool)
    for each in pending:
        rows = each.used.load()["row"]
        ids[rows[(rows >= part.start) & (rows < part.stop)] - part.start] = 1
    used = np.flatnonzero(ids)
    ids[used], idle[used] = stack_ids(tree, frames.load(), has_return_addresses, used + part.start, out)
    return out.stash({"id": ids, "idle": idle})


def emit_samples(pending: Pending, parts: list[Stash], has_cpu_times: bool, out: Sink) -> None:
    no_stack = {"id": np.zeros(1, np.uint32), "idle": np.zeros(1, bool)}
    table = concatenate([*(part.load() for part in parts), no_stack])
    columns = pending.samples.load()
    columns |= take(table, np.minimum(columns.pop("row"), len(table["id"]) - 1))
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


def read_counter(profile: Profile, counter: Members, chunk_bytes: int, out: Sink) -> None:
    sheet = profile.sheet
    holder = counter
    if groups := counter.get("sample_groups") or counter.get("sampleGroups"):
        holder = sheet.members(next(sheet.items(groups), groups))
    table = Table(sheet, holder.get("samples"))
    name, category, pid = (sheet.value(counter.get(key)) for key in ("name", "category", "pid"))
    name, category = as_text(name) or "(unnamed)", as_text(category)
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
