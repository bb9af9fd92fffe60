"""What marks and counters become, whether they come from a capture or from its text.

A mark's track depends on all the others (see `crossings`), so marks are stashed as they are read. They are then taken
up twice, a window of time at once: to compare them, and to emit them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.arrays import Columns, concatenate, distinct, take, unique, where
from ...core.columns import sort_order, sort_table
from ...core.model import MAX_TIME_NS, Array, Problem, Role, Track
from ..contract import Sink, StartOver, Stash, Work
from .crossings import MAX_NAMES, MAX_OPEN, RARE, Place, Relations, Spans, track_numbers
from .processes import Member, Members, Processes, owner

T = TypeVar("T")

LAG_NS = 2 * 10**9
"""Records are taken to be written within this long of their time. Later ones cost more, but are handled."""
NEGATIVE_DURATION = Problem("negative_duration", "A mark that ends before it starts became an instant at its start.")
BAD_COUNTER_VALUE = Problem("bad_counter_value", "A counter value that is not a finite number was skipped.")
UNCOMPARED = Problem(
    "uncompared_marks",
    f"Past {MAX_OPEN} open marks in a group or {MAX_NAMES} names, some marks may nest under another thread's.",
)

_MARK_BYTES = 128
_TIMES_STEP = 64
_FEW_MARKS = 1 << 18
"""Starting workers for no more than these costs about as much time as it saves."""
_SCHEDULER = "Scheduler"
_KERNEL_THREAD = re.compile(r"\[?[\w-]+/(u?\d|R-)")


class Label(NamedTuple):
    """What many marks have in common."""

    pid: int
    group: str
    name: str
    serial: int = 0
    """Of a counter's process."""


@dataclass
class Stashed:
    """A batch of marks, in order of group and then of start."""

    stash: Stash
    groups: dict[tuple[int, str], slice]
    """The rows of each, by its pid and name."""
    names: Counter[int]
    """In order of first appearance."""
    times: Array
    """Every so many of the starts."""
    first_ns: int
    last_ns: int
    emitted_ns: int = -MAX_TIME_NS
    """The marks that start before this are *old*: they have been compared with each other, and emitted."""


def process_name(command_line: str) -> str:
    program = command_line.strip().partition(" ")[0]
    return program if _KERNEL_THREAD.match(program) else program.rpartition("/")[2]


def stash_marks(
    labels: Sequence[Label], label: Array, message: Array, start: Array, duration: Array, locator: Array, out: Sink
) -> list[Stashed]:
    """`label` holds places in `labels`, and `message` string ids. Marks have no tid: each group is a thread."""
    if len(rows := np.flatnonzero(duration < 0)):
        out.problem(NEGATIVE_DURATION, locator[rows[0]], len(rows))
    start, duration = start.clip(-MAX_TIME_NS, MAX_TIME_NS), duration.clip(0, MAX_TIME_NS - 1)
    on_cpu = np.array([each.group == _SCHEDULER for each in labels], bool)[label]
    if len(rows := np.flatnonzero(on_cpu)):  # the name is the CPU's, and the message the task that ran on it
        firsts, places = distinct(label[rows])
        cpus = out.tracks([Track(0, Role.DEVICE, labels[each].name) for each in label[rows[firsts]].tolist()])
        out.activities(
            start[rows],
            duration[rows],
            track=cpus[places],
            name=message[rows],
            category=out.string(_SCHEDULER),
            locator=locator[rows],
        )
    if not len(rows := np.flatnonzero(~on_cpu)):
        return []
    numbers = {key: number for number, key in enumerate(dict.fromkeys(each[:2] for each in labels))}
    group = np.array([numbers[each[:2]] for each in labels], np.min_scalar_type(len(numbers)))[label]
    rows = rows[sort_order(group.take(rows), start.take(rows))]
    bounds = pairwise(group[rows].searchsorted(np.arange(len(numbers) + 1, dtype=group.dtype)).tolist())
    groups = {key: slice(first, stop) for key, (first, stop) in zip(numbers, bounds, strict=True) if first < stop}
    ids, label, start = out.strings([each.name for each in labels]).astype(np.int32), label[rows], start[rows]
    names: Counter[int] = Counter()
    for id, count in zip(ids.tolist(), np.bincount(label, minlength=len(labels)).tolist(), strict=True):
        names[id] += count
    end, detail = start + duration[rows], message[rows].astype(np.int32)
    stash = out.stash({"start": start, "end": end, "name": ids[label], "detail": detail, "locator": locator[rows]})
    return [Stashed(stash, groups, +names, start[::_TIMES_STEP].copy(), int(start.min()), int(end.max()))]


Group = tuple[int, str]
Window = tuple[int, int]


class Marks:
    """A mark is written when it ends, so a new one may start among the old. Each pair is counted once all the same.

    `horizon_ns` lies a little before the newest mark's end. `_older` holds the pairs whose inner span starts before it.
    """

    def __init__(self) -> None:
        self.members: Members = {}
        self.horizon_ns = -MAX_TIME_NS
        self._batches: list[Stashed] = []
        self._names: Counter[int] = Counter()
        self._ranks: dict[int, int] = {}
        """By string id: what a name is in `Relations`."""
        self._rank_of = np.zeros(0, np.int64)
        self._older: defaultdict[Group, Relations] = defaultdict(Relations)
        self._tracks: dict[Group, dict[int, Place]] = {}
        self._emitted_names: dict[Group, set[int]] = {}

    def add(self, batches: Sequence[Stashed]) -> None:
        self._batches += batches
        for batch in batches:
            self._names.update(batch.names)
            self.horizon_ns = max(self.horizon_ns, batch.last_ns - LAG_NS)

    def settle(self, processes: Processes, work: Work) -> None:
        """Emit the marks before the horizon."""
        if self._batches:
            self._choose_tracks(work)
            self._emit(self._windows(-MAX_TIME_NS, self.horizon_ns, work), processes, work)
            self._emitted_names = {group: {name for _, name in each.within} for group, each in self._older.items()}
            for batch in self._batches:
                batch.emitted_ns = self.horizon_ns

    def finish(self, processes: Processes, work: Work) -> None:
        if self._batches:
            relations = self._choose_tracks(work)
            self._emit(self._windows(-MAX_TIME_NS, MAX_TIME_NS + 1, work), processes, work)
            work.out.problem(UNCOMPARED, None, sum(each.uncompared for each in relations))
            if count := sum(each.crossing_namesakes for each in relations):
                overlap = f"Marks of one name partly overlap {count:,} times"
                work.out.note("overlap", f"{overlap}, so what lies within them may be another thread's.")

    def _choose_tracks(self, work: Work) -> list[Relations]:
        """Compare the new marks. Returns the relations of all the marks of each group."""
        common = dict(self._names.most_common(MAX_NAMES))
        numbers = iter(range(MAX_NAMES))
        ranks = {name: next(numbers) if name in common else RARE for name in self._names}
        if not self._ranks.items() <= ranks.items():
            raise StartOver
        self._ranks = ranks
        self._rank_of = np.zeros(max(ranks) + 1, np.int64)
        self._rank_of[list(ranks)] = list(ranks.values())

        def compare(window: Window, _: Sink) -> dict[Group, Relations]:
            def find(marks: Columns) -> Relations:
                spans = self._spans(marks)[1]
                return Relations.find(spans, int(spans.start.searchsorted(window[0])))

            def find_new(marks: Columns) -> Relations:
                return find(marks) - (find(where(marks, marks["is_old"])) if marks["is_old"].any() else Relations())

            return {group: find_new(marks) for group, marks in self._groups_in(window, "start", "end", "name")}

        windows = self._windows(-MAX_TIME_NS, self.horizon_ns, work)
        windows += self._windows(self.horizon_ns, MAX_TIME_NS + 1, work)
        newest: defaultdict[Group, Relations] = defaultdict(Relations)
        for (first_ns, _), found in zip(windows, self._map(work, compare, windows), strict=True):
            for group, part in found.items():
                (self._older if first_ns < self.horizon_ns else newest)[group] += part
        relations = {group: self._older[group] + newest[group] for group in self._older | newest}
        tracks = {group: whole.tracks(self._older[group]) for group, whole in relations.items()}
        for group, names in self._emitted_names.items():
            now, before = tracks[group], self._tracks[group]
            has_several = any(place.track for place in (*now.values(), *before.values()))
            if has_several and any(now.get(name, Place()) != before.get(name, Place()) for name in names):
                raise StartOver
        self._tracks = tracks
        return list(relations.values())

    def _emit(self, windows: list[Window], processes: Processes, work: Work) -> None:
        def numbers(group: Group, marks: Columns) -> Array:
            found = np.zeros(len(marks["start"]), np.int64)
            if any(place.track for place in self._tracks[group].values()) and len(found):
                rows, spans = self._spans(marks)
                found[rows] = track_numbers(spans, self._tracks[group])
            return found

        def emit(window: Window, out: Sink) -> Members | None:
            """None if a new mark takes an old one that lies within it to another track."""
            members: Members = {}
            for group, marks in self._groups_in(window, "start", "end", "name", "detail", "locator"):
                marks["number"], is_old = numbers(group, marks), marks["is_old"]
                old, is_own = where(marks, is_old), marks["start"] >= window[0]
                if ((numbers(group, old) != old["number"]) & is_own[is_old]).any():
                    return None
                own = take(marks, slice(len(is_own) - np.count_nonzero(is_own), None))
                members |= _emit_group(*group, where(own, ~own["is_old"]), processes, out)
            return members

        for members in self._map(work, emit, windows):
            if members is None:
                raise StartOver
            self.members |= members

    def _map(self, work: Work, run: Callable[[Window, Sink], T], windows: list[Window]) -> list[T]:
        if self._names.total() > _FEW_MARKS:
            return work.map(run, windows)
        return [run(window, work.out) for window in windows]

    def _windows(self, first_ns: int, stop_ns: int, work: Work) -> list[Window]:
        """They cover the starts of the new marks between two times."""
        batches = [batch for batch in self._batches if batch.last_ns >= batch.emitted_ns]
        first_ns = max(first_ns, min((max(each.first_ns, each.emitted_ns) for each in batches), default=stop_ns))
        if first_ns >= stop_ns:
            return []
        times = np.sort(np.concatenate([batch.times for batch in self._batches if batch.last_ns >= first_ns]))
        step = max(work.piece_bytes // (_MARK_BYTES * _TIMES_STEP), 1)
        cuts = unique(times[(times > first_ns) & (times < stop_ns)][step::step], [first_ns, stop_ns])
        return list(pairwise(cuts.tolist()))

    def _groups_in(self, window: Window, *columns: str) -> Iterator[tuple[Group, Columns]]:
        """Each group's marks that start in a window or reach into it, in order of start; unless all are old."""
        first_ns, stop_ns = window
        parts = defaultdict(list)
        for batch in self._batches:
            if batch.first_ns < stop_ns and batch.last_ns >= first_ns:
                stashed = batch.stash.load()
                marks = {name: stashed[name] for name in columns} | {"is_old": stashed["start"] < batch.emitted_ns}
                is_in = (marks["start"] < stop_ns) & (marks["end"] >= first_ns)
                for group, rows in batch.groups.items():
                    parts[group].append(where(take(marks, rows), is_in[rows]))
        for group, tables in parts.items():
            if not all(table["is_old"].all() for table in tables):
                yield group, sort_table(concatenate(tables), "start")

    def _spans(self, marks: Columns) -> tuple[Array, Spans]:
        rows = np.flatnonzero(marks["end"] > marks["start"])
        return rows, Spans(marks["start"], marks["end"], self._rank_of.take(marks["name"])).pick(rows)


def _emit_group(pid: int, group: str, marks: Columns, processes: Processes, out: Sink) -> Members:
    start, duration = marks["start"], marks["end"] - marks["start"]
    if not len(start):
        return {}
    # Few processes have had one pid, and a group has few tracks: make all that lie between those in use.
    serials, count = processes.serials(np.full(len(start), pid), start), int(marks["number"].max()) + 1
    members = [Member(pid, serial) for serial in range(serials[0], serials[-1] + 1)]
    threads = out.threads([owner(pid, group or "Marks", member.serial) for member in members]).tolist()
    names = ["", *(f"thread {number + 1}" for number in range(1, count))]
    tracks = out.tracks([Track(thread, name=name) for thread in threads for name in names])
    fields = {key: marks[key] for key in ("name", "detail", "locator")}
    fields["track"] = tracks.take((serials - serials[0]) * count + marks["number"])
    rows, category = np.flatnonzero(duration), out.string(group)
    out.spans(start.take(rows), duration.take(rows), category=category, **take(fields, rows))
    rows = np.flatnonzero(duration == 0)
    out.instants(start.take(rows), category=category, **take(fields, rows))
    return dict(zip(threads, members, strict=True))


def emit_counters(
    labels: Sequence[Label], label: Array, time: Array, value: Array, locator: Array, out: Sink
) -> list[int]:
    """Returns the id of each label's process."""
    names = [f"{category}/{name}" for _, category, name, _ in labels]
    threads: list[int] = out.threads([owner(each.pid, None, each.serial) for each in labels]).tolist()
    tracks = out.tracks([Track(thread, Role.COUNTER, name) for thread, name in zip(threads, names, strict=True)])
    finite = np.isfinite(value)
    if not finite.all():
        out.problem(BAD_COUNTER_VALUE, locator[finite.argmin()], len(finite) - int(finite.sum()))
    label = label[finite]
    out.counters(
        time[finite], value[finite], track=tracks[label], name=out.strings(names)[label], locator=locator[finite]
    )
    return threads
