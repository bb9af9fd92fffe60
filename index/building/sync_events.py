"""The events of a recording that can tie its clock to another's, read from its runs. Only so many are kept."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Columns, concatenate, where
from ...core.columns import complete, length
from ...core.model import Array, Id, Kind, Role
from ...parsers.strace.points import PREFIXES, Point, read_point
from ..clocks.sync_points import Key, SyncPoints
from .interning import Tables, pack_strings
from .recording import Recording
from .run_columns import UNFINISHED

_COLUMNS = ("track", "start", "neg_duration", "name", "category", "detail")
_MAX_EVENTS = 1 << 16
_UNTIMED_CALL_NS = 10**6
_PRINTING_NS = 50_000
"""strace prints a call between noting its start and timing it, so it ends later than the two add up to."""
_IN_DETAIL = ("tracing_mark_write", "lttng_ust_tracef:event")
"""Instants whose detail is what the program wrote."""
_KERNEL_EVENTS = {"sched_process_fork": "fork", "sched_process_exec": "exec", "sched_process_exit": "exit"}
_CALLS = {
    **dict.fromkeys(("clone", "clone3", "fork", "vfork"), "fork"),
    **dict.fromkeys(("execve", "execveat"), "exec"),
    **dict.fromkeys(("exit", "exit_group"), "exit"),
}
"""Each of those events happens during one of these."""


class SyncEvents:
    def __init__(self, recording: Recording, tables: Tables, tracks: Sequence[Any]) -> None:
        self._recording, self._tables, self._tracks = recording, tables, tracks

    @cached_property
    def points(self) -> SyncPoints:
        instants = ((key, time_ns, time_ns) for key, time_ns, _ in self._instants)
        told = ((Key(what, "", tid), time_ns, time_ns) for what, tid, time_ns in self._recording.output.sync_points)
        return _gathered(self._life_calls()) | _gathered(told) | _gathered(instants) | self.marks

    @cached_property
    def marks(self) -> dict[Key, Array]:
        return _gathered((key._replace(tid=None), ns, ns) for key, ns, is_mark in self._instants if is_mark)

    @cached_property
    def instants(self) -> SyncPoints:
        return _gathered((key._replace(tid=None), ns, ns) for key, ns, _ in self._instants if key.what == "mark")

    def calls(self, first_ns: int, last_ns: int) -> dict[Id, Array]:
        [syscall], during = self._ids(["syscall"]), _during(first_ns, last_ns)
        calls = self._some(Kind.SPAN, lambda rows: during(rows) & (rows["category"] == syscall))
        return self._by_tid(calls["track"], np.stack([calls["start"], _ends(calls)], axis=1))

    def times(self, first_ns: int, last_ns: int) -> dict[Id, Array]:
        spans, instants = (self._some(kind, _during(first_ns, last_ns)) for kind in (Kind.SPAN, Kind.INSTANT))
        tracks = np.concatenate([spans["track"], spans["track"], instants["track"]])
        times = np.concatenate([spans["start"], _ends(spans), instants["start"]])
        return {tid: np.sort(own) for tid, own in self._by_tid(tracks, times).items()}

    @cached_property
    def _instants(self) -> list[tuple[Key, int, bool]]:
        """Those of the rarest names, each with its time and whether it was made to be a mark."""
        in_detail, [mark] = self._ids(_IN_DETAIL), self._ids(["mark"])

        def text(rows: Columns) -> Array:
            return np.where(np.isin(rows["name"], in_detail), rows["detail"], rows["name"])

        counts = np.zeros(1, np.int64)
        for rows in self._rows(Kind.INSTANT):
            more = np.bincount(text(rows), minlength=len(counts))
            more[: len(counts)] += counts
            counts = more
        order, is_rare = counts.argsort(kind="stable"), np.zeros(len(counts), bool)
        is_rare[order] = np.cumsum(counts[order]) <= _MAX_EVENTS
        is_strace, found = self._recording.format == "strace", []
        parts = {"": self._some(Kind.INSTANT, lambda rows: is_rare[text(rows)])}
        if is_strace:  # its reader takes a mark such as `load start` for the start of a span
            parts["start"] = self._some(Kind.SPAN, lambda rows: rows["category"] == mark)
        for side, rows in parts.items():
            columns = (rows[key].tolist() for key in ("track", "start", "category"))
            for name, track, time_ns, category in zip(self._tables.texts(text(rows).tolist()), *columns, strict=True):
                if name in _KERNEL_EVENTS:
                    found.append((Key(_KERNEL_EVENTS[name], "", self._tid(track)), time_ns, False))
                elif point := (category == mark and Point(side, name)) if is_strace else read_point(PREFIXES[0] + name):
                    key = Key("mark", f"{point.name} {point.side}".strip(), self._tid(track))
                    found.append((key, time_ns, is_strace or name.startswith(PREFIXES)))
        return found

    def _life_calls(self) -> Iterator[tuple[Key, int, int]]:
        *names, syscall = self._ids([*_CALLS, "syscall"])
        steps = dict(zip(names, _CALLS.values(), strict=True))
        calls = self._some(Kind.SPAN, lambda rows: (rows["category"] == syscall) & np.isin(rows["name"], names))
        columns = (calls["name"], calls["track"], calls["start"], _ends(calls))
        for name, track, start, end in zip(*(column.tolist() for column in columns), strict=True):
            yield (
                Key(steps[name], "", self._tid(track)),
                start,
                end + _PRINTING_NS if end > start else start + _UNTIMED_CALL_NS,
            )

    def _rows(self, kind: Kind) -> Iterator[Columns]:
        for stored, *_ in self._recording.output.runs.get(kind, ()):
            records = stored.records(0, stored.count)
            yield complete({name: stored.column(records, name) for name in _COLUMNS if name in stored.bases}, _COLUMNS)

    def _some(self, kind: Kind, wanted: Callable[[Columns], Array]) -> Columns:
        parts, count = [{name: np.zeros(0, np.int64) for name in _COLUMNS}], 0
        for rows in self._rows(kind):
            parts.append(where(rows, wanted(rows)))
            if (count := count + length(parts[-1])) > _MAX_EVENTS:
                break
        return concatenate(parts)

    def _ids(self, texts: Sequence[str]) -> list[int]:
        return list(self._tables.strings(*pack_strings(texts)).tolist())

    def _tid(self, track: int) -> Id:
        """A made-up thread, such as a Sysprof group, has none."""
        thread = self._recording.threads.get(self._tracks[track][0])
        return thread.tid if thread and isinstance(thread.tid, int) else None

    def _by_tid(self, tracks: Array, values: Array) -> dict[Id, Array]:
        """Only those on a thread's own tracks."""
        places = defaultdict(list)
        for place, track in enumerate(tracks.tolist()):
            if self._tracks[track][1] == Role.THREAD:
                places[self._tid(track)].append(place)
        return {tid: values[own] for tid, own in places.items()}


def _during(first_ns: int, last_ns: int) -> Callable[[Columns], Array]:
    return lambda rows: (rows["start"] >= first_ns) & (rows["start"] <= last_ns)


def _ends(spans: Columns) -> Array:
    """An unfinished span is taken to have no length."""
    return np.asarray(spans["start"] - np.where(spans["neg_duration"] == UNFINISHED, 0, spans["neg_duration"]))


def _gathered(occurrences: Iterator[tuple[Key, int, int]]) -> dict[Key, Array]:
    found = defaultdict(list)
    for key, first_ns, last_ns in occurrences:
        found[key].append((first_ns, last_ns))
    return {key: np.array(sorted(times), np.int64) for key, times in found.items()}
