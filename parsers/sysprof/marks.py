"""What marks and counters become, whether they come from a capture or from its text.

A mark's track depends on all the others (see `crossings`), so marks are stashed as they are read. They are then taken
up twice, a window of time at once: to compare them, and to emit them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, distinct, group_order, run_starts, take, unique
from ...core.model import MAX_TIME_NS, Array, Problem, Role, Track
from ..contract import Sink, Stash, Work
from .crossings import MAX_NAMES, MAX_OPEN, RARE, Relations, Spans, track_numbers
from .processes import Processes, owner, threads_in

NEGATIVE_DURATION = Problem("negative_duration", "A mark that ends before it starts became an instant at its start.")
BAD_COUNTER_VALUE = Problem("bad_counter_value", "A counter value that is not a finite number was skipped.")
UNCOMPARED = Problem(
    "uncompared_marks",
    f"Past {MAX_OPEN} open marks in a group or {MAX_NAMES} names, some marks may nest under another thread's.",
)

_MARK_BYTES = 128
_TIMES_STEP = 64
_SCHEDULER = "Scheduler"
_KERNEL_THREAD = re.compile(r"\[?[\w-]+/(u?\d|R-)")


class Label(NamedTuple):
    """What many marks have in common."""

    pid: int
    group: str
    name: str
    serial: int = 0
    """Of a counter's process."""


class Stashed(NamedTuple):
    """A batch of marks."""

    stash: Stash
    groups: dict[int, tuple[int, str]]
    """The pid and name of each, by the id of its first thread."""
    times: Array
    """Every so many of the starts, from the earliest."""
    last_ns: int
    names: Array
    counts: Array
    """Of the marks that have each of `names`."""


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
    rows = rows[np.argsort(start[rows], kind="stable")]
    groups = out.threads([owner(each.pid, each.group or "Marks") for each in labels])
    names, categories = out.strings([each.name for each in labels]), out.strings([each.group for each in labels])
    label, start, end = label[rows], start[rows], (start + duration)[rows]
    ids = {"group": groups[label], "name": names[label], "category": categories[label], "detail": message[rows]}
    columns = {"start": start, "end": end, "locator": locator[rows]}
    stash = out.stash(columns | {key: values.astype(np.int32) for key, values in ids.items()})
    owners = {id: (each.pid, each.group or "Marks") for id, each in zip(groups.tolist(), labels, strict=True)}
    return [
        Stashed(
            stash, owners, start[::_TIMES_STEP].copy(), int(end.max()), names, np.bincount(label, minlength=len(labels))
        )
    ]


def emit_marks(batches: Sequence[Stashed], processes: Processes, work: Work) -> None:
    if not batches:
        return
    owners = {id: group for batch in batches for id, group in batch.groups.items()}
    times = np.sort(np.concatenate([batch.times for batch in batches]))
    cuts = unique(times[:: max(work.piece_bytes // (_MARK_BYTES * _TIMES_STEP), 1)])
    windows = list(pairwise([*cuts.tolist(), MAX_TIME_NS + 1]))
    counts = np.bincount(*(np.concatenate(each) for each in zip(*((b.names, b.counts) for b in batches), strict=True)))
    common = np.argsort(-counts, kind="stable")[:MAX_NAMES]
    compared = np.full(len(counts), RARE)
    compared[common] = common

    def compare(window: tuple[int, int], out: Sink) -> dict[int, Relations]:
        found = {}
        for group, marks in _groups_in(batches, *window):
            spans = _spans(marks, compared)[1]
            found[group] = Relations.find(spans, int(spans.start.searchsorted(window[0])))
            out.problem(UNCOMPARED, None, found[group].uncompared)
        return found

    relations: dict[int, Relations] = defaultdict(Relations)
    for found in work.map(compare, windows):
        for group, part in found.items():
            relations[group].add(part)
    tracks = {group: whole.tracks() for group, whole in relations.items()}
    if count := sum(whole.crossing_namesakes for whole in relations.values()):
        work.out.note(
            "overlap",
            f"Marks of one name partly overlap {count:,} times, so what lies within them may be another thread's.",
        )

    def emit(window: tuple[int, int], out: Sink) -> None:
        for group, marks in _groups_in(batches, *window):
            marks["number"] = np.zeros(len(marks["start"]), np.int64)
            if tracks[group]:
                rows, spans = _spans(marks, compared)
                marks["number"][rows] = track_numbers(spans, tracks[group])
            own = slice(marks["start"].searchsorted(window[0]), None)
            _emit_group(*owners[group], take(marks, own), processes, out)

    work.map(emit, windows)


def _groups_in(batches: Sequence[Stashed], first_ns: int, stop_ns: int) -> Iterator[tuple[int, Columns]]:
    """Each group's marks that start in a window or reach into it, in order of start."""
    parts = []
    for batch in batches:
        if batch.times[0] < stop_ns and batch.last_ns >= first_ns:
            marks = batch.stash.load()
            parts.append(take(marks, np.flatnonzero((marks["start"] < stop_ns) & (marks["end"] >= first_ns))))
    marks = concatenate(parts)
    order = np.argsort(marks["start"], kind="stable")
    order = order[group_order(marks["group"][order])]
    for rows in np.split(order, run_starts(marks["group"][order])[1:]):
        yield int(marks["group"][rows[0]]), take(marks, rows)


def _spans(marks: Columns, compared: Array) -> tuple[Array, Spans]:
    """`compared` gives each name's own id, or `RARE`."""
    rows = np.flatnonzero(marks["end"] > marks["start"])
    return rows, Spans(marks["start"][rows], marks["end"][rows], compared[marks["name"][rows]])


def _emit_group(pid: int, group: str, marks: Columns, processes: Processes, out: Sink) -> None:
    start, duration = marks["start"], marks["end"] - marks["start"]
    serials = processes.serials(np.full(len(start), pid), start)
    firsts, places = distinct(serials << 32 | marks["number"])
    used = serials[firsts].tolist()
    threads = threads_in([owner(pid, group, serial) for serial in used], used, out).tolist()
    names = [f"thread {number + 1}" if number else "" for number in marks["number"][firsts].tolist()]
    tracks = out.tracks([Track(thread, name=name) for thread, name in zip(threads, names, strict=True)])
    fields = {key: marks[key] for key in ("name", "category", "detail", "locator")} | {"track": tracks[places]}
    rows = np.flatnonzero(duration)
    out.spans(start[rows], duration[rows], **take(fields, rows))
    rows = np.flatnonzero(duration == 0)
    out.instants(start[rows], **take(fields, rows))


def emit_counters(labels: Sequence[Label], label: Array, time: Array, value: Array, locator: Array, out: Sink) -> None:
    names = [f"{category}/{name}" for _, category, name, _ in labels]
    threads = out.threads([owner(each.pid, None, each.serial) for each in labels]).tolist()
    tracks = out.tracks([Track(thread, Role.COUNTER, name) for thread, name in zip(threads, names, strict=True)])
    finite = np.isfinite(value)
    if not finite.all():
        out.problem(BAD_COUNTER_VALUE, locator[finite.argmin()], len(finite) - int(finite.sum()))
    label = label[finite]
    out.counters(
        time[finite], value[finite], track=tracks[label], name=out.strings(names)[label], locator=locator[finite]
    )
