"""Giving batches to the model of kernel and user-space events, with the thread of each event."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import run_edges
from ...core.model import MAX_TIME_NS, Array, Thread
from ..common.polls import MAX_LISTED
from ..contract import Sink
from ..kernel.recorder import Events, Recorder, Recording, Texts, has_rule
from .batches import Batch, StreamDecoder
from .columns import Columns
from .containers import BY_CPU, STATE_DUMPS, Host
from .functions import CALLS, LOADS, CallRecorder, Functions
from .schema import EventClass, Section, is_text
from .streams import Run

TIDS = ("tid", "vtid")
_MAX_TEXT_BYTES = 1 << 14


class Recorded(NamedTuple):
    recording: Recording
    functions: Functions
    host: Host


class Payloads:
    """The kernel model's `Fields`, for some events of one class."""

    def __init__(self, batch: Batch, event: EventClass, rows: Array) -> None:
        self._batch, self._event, self._rows = batch, event, rows

    @cached_property
    def _columns(self) -> Columns:
        return self._batch.columns(self._rows, Section.PAYLOAD, self._event)

    def numbers(self, name: str) -> Array | None:
        if name not in self._event.payload.members:
            return None
        if self._columns.has_integer(name):
            return self._columns.integers(name)
        if name == "fds":
            return self._columns.members(name, "fd", MAX_LISTED + 1)
        items = self._columns.items(name)
        return np.stack(items, axis=1) if items else None

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        if name not in self._event.payload.members or not self._columns.has_text(name):
            return None
        columns = self._columns if rows is None else self._batch.columns(self._rows[rows], Section.PAYLOAD, self._event)
        return Texts(*columns.texts(name, _MAX_TEXT_BYTES))

    def detail(self) -> Texts | None:
        if "workqueue_" in self._event.name and self._columns.has_integer("function"):
            addresses, places = np.unique(self._columns.integers("function").view(np.uint64), return_inverse=True)
            return Texts(list(map(hex, addresses.tolist())), places)
        return next((self.texts(name) for name, field in self._event.payload.members.items() if is_text(field)), None)


class _Plain:
    """The events of a batch that have no rule. They stay in the order of their stream, which spares a sort."""

    def __init__(self, count: int) -> None:
        self._names: list[str] = []
        self._details = [""]
        self._name_places, self._detail_places = np.full(count, -1), np.zeros(count, np.int64)

    def add(self, name: str, places: Array, details: Texts | None) -> None:
        self._name_places[places] = len(self._names)
        self._names.append(name)
        if details:
            self._detail_places[places] = details.places + len(self._details)
            self._details += details.distinct

    def give(self, recorder: Recorder, events: Events, is_kernel: bool) -> None:
        if not self._names:
            return
        if self._name_places.min() < 0:
            rows = np.flatnonzero(self._name_places >= 0)
            events = events.take(rows)
            self._name_places, self._detail_places = self._name_places.take(rows), self._detail_places.take(rows)
        recorder.add_plain(Texts(self._names, self._name_places), events, self, is_kernel)

    def detail(self) -> Texts | None:
        return Texts(self._details, self._detail_places) if len(self._details) > 1 else None


def _is_plain(name: str, is_kernel: bool) -> bool:
    if name in CALLS or name in LOADS or name in STATE_DUMPS:
        return False
    return not has_rule(name, is_kernel) and not (is_kernel and ":" in name)


def record(runs: list[Run], declared: set[str], host: Host | None, window_bytes: int, out: Sink) -> Recorded:
    """`host` is what the kernel's streams have told, if they were read first."""
    found = Host()
    recorder = Recorder(out, declared)
    calls = CallRecorder(recorder)
    has_files = not declared.isdisjoint(LOADS) and not declared.isdisjoint(CALLS)
    for run in runs:
        for batch in StreamDecoder(run, window_bytes, out).batches():
            rows = np.flatnonzero(batch.time < MAX_TIME_NS)
            if not len(rows):
                continue
            columns = batch.time, batch.locator, batch.cpu
            time, locator, cpu = columns if len(rows) == len(batch.time) else (column[rows] for column in columns)
            if run.schema.is_kernel:
                found.cover(time)
            threads = _Threads(recorder, run, batch, host)
            all_events = threads.from_context(Events(time, locator, cpu, cpu), rows)
            plain = _Plain(len(rows))
            for event, places in batch.by_class(rows):
                own = places if len(rows) == len(batch.time) else rows.take(places)
                payloads = Payloads(batch, event, own)
                if _is_plain(event.name, run.schema.is_kernel) and not threads.is_in_event(event):
                    plain.add(event.name, places, payloads.detail())
                    continue
                events = threads.from_event(all_events.take(places), own, event, payloads)
                if event.name in CALLS:
                    calls.add(event.name, events, payloads)
                    continue
                if has_files and event.name in LOADS:
                    loads = zip(np.abs(events.thread).tolist(), batch.decode(own, Section.PAYLOAD), strict=True)
                    calls.functions.loads += loads
                if event.name in STATE_DUMPS:
                    found.add_dump(payloads)
                elif event.name == "sched_process_fork" and "vtids" in event.payload.members and _has_levels(payloads):
                    for fork in batch.decode(own, Section.PAYLOAD):
                        found.add_fork(fork)
                found.has_switches |= event.name == "sched_switch"
                recorder.add(event.name, events, payloads, run.schema.is_kernel)
            plain.give(recorder, all_events, run.schema.is_kernel)
    return Recorded(recorder.finish(), calls.functions, found)


def _has_levels(forks: Payloads) -> bool:
    """Whether some child may have ids in more than one namespace."""
    levels = forks.numbers("_vtids_length")
    return levels is None or bool((levels > 1).any())


class _Threads:
    def __init__(self, recorder: Recorder, run: Run, batch: Batch, host: Host | None) -> None:
        self._threads, self._run, self._batch, self._host = recorder.threads, run, batch, host

    def from_context(self, events: Events, rows: Array, event: EventClass | None = None) -> Events:
        """By the context that all events have, or else the one that those of class `event` have."""
        section = Section.SPECIFIC_CONTEXT if event else Section.COMMON_CONTEXT
        context = self._batch.columns(rows, section, event)
        tid, pid = (next(filter(context.has_integer, names), None) for names in (TIDS, ("pid", "vpid")))
        environment = self._run.schema.environment

        # A thread has many events in a row, and only the last of them need be looked at.
        keys = context.integers(key) if (key := tid or pid) else events.cpu
        programs = Texts([""], np.zeros(len(rows), np.int8))
        if self._host and tid == "vtid" and context.has_text("procname"):  # a vtid alone may be that of several
            programs = Texts(*context.texts("procname", _MAX_TEXT_BYTES))
        (firsts, lasts), all_rows = run_edges(keys, events.cpu, programs.places), rows
        rows, keys, time, cpu = rows[lasts], keys[lasts], events.time[lasts], events.cpu[lasts]
        pids = self._batch.columns(rows, section, event).integers(pid) if pid else None
        if not pid and isinstance(only_pid := environment.get("vpid"), int) and 0 < only_pid < 1 << 32:
            pids = np.full(len(rows), only_pid)  # per-process buffers

        def names(wanted: Array) -> list[str]:
            if context.has_text("procname"):
                return Texts(
                    *self._batch.columns(rows[wanted], section, event).texts("procname", _MAX_TEXT_BYTES)
                ).each()
            # Qt's own CTF backend writes a stream for each thread.
            name = self._batch.packet_context().get("thread_name", environment.get("procname", ""))
            return [str(name)] * len(wanted)

        thread = self._threads.of(keys, cpu) if tid else self._stand_ins(pids, cpu)
        if tid == "vtid":
            if self._host:
                tids = self._host.translate(keys, programs.take(lasts), events.time[firsts], time)
            else:
                tids = np.where(np.isin(keys, self._switched_vtids(all_rows)), BY_CPU, keys)
            if len(inner := np.flatnonzero(tids != keys)):
                thread[inner] = self._in_containers(keys[inner], tids[inner], cpu[inner])
                if pids is not None:
                    pids[inner] = 0  # that is not the kernel's either
        if pids is not None:
            self._threads.place(thread, pids, time)
        self._threads.name(thread, time, names, sure=context.has_text("procname"))
        return events._replace(thread=np.repeat(thread, np.diff(lasts, prepend=-1)))

    def _switched_vtids(self, rows: Array) -> Array:
        """In the kernel's own stream, a switch has both ids of the thread that leaves. Returns those that differ."""
        classes = self._run.stream_class.events
        for id in (id for id, event in classes.items() if event.name == "sched_switch"):
            switches = rows.compress(self._batch.id.take(rows) == id)
            context = self._batch.columns(switches, Section.COMMON_CONTEXT)
            if len(switches) and context.has_integer("vtid"):
                vtid, tid = context.integers("vtid"), Payloads(self._batch, classes[id], switches).numbers("prev_tid")
                if tid is not None and tid.ndim == 1:
                    return vtid.compress(vtid != tid)
        return rows[:0]

    def _in_containers(self, vtid: Array, tid: Array, cpu: Array) -> Array:
        distinct, places = np.unique(vtid, return_inverse=True)
        thread = self._threads.on_cpu([Thread(None, f"vtid {key}") for key in distinct.tolist()]).take(places)
        if len(known := np.flatnonzero(tid != BY_CPU)):
            thread[known] = self._threads.of(tid[known], cpu[known])
        return thread

    def is_in_event(self, event: EventClass) -> bool:
        """Whether `from_event` may find anything."""
        return (
            self._batch.has_own_stamps
            or not event.context.members.keys().isdisjoint(TIDS)
            or not event.payload.members.keys().isdisjoint(("perf_cpu", "perf_tid"))
        )

    def from_event(self, events: Events, rows: Array, event: EventClass, payloads: Payloads) -> Events:
        """barectf can put a tid in an event's own context, and perf and Zephyr's instrumentation in the payload."""
        if any(name in event.context.members for name in TIDS):
            return self.from_context(events, rows, event)
        cpu, tid, pid = (payloads.numbers(f"perf_{name}") for name in ("cpu", "tid", "pid"))
        is_zephyr = tid is None and self._batch.has_own_stamps and "timestamp" in event.payload.members
        tid = payloads.numbers("thread_id") if is_zephyr else tid
        if cpu is not None and cpu.ndim == 1:
            events = events._replace(cpu=cpu)
        if tid is not None and tid.ndim == 1:
            events = events._replace(thread=self._threads.of(tid, events.cpu))
            if pid is not None and pid.ndim == 1:
                self._threads.place(events.thread, pid, events.time)
            if is_zephyr and (names := payloads.texts("thread_name")):
                self._threads.name(events.thread, events.time, lambda rows: names.take(rows).each())
        return events

    def _stand_ins(self, pid: Array | None, cpu: Array) -> Array:
        distinct, places = np.unique(cpu if pid is None else pid, return_inverse=True)
        if pid is None:
            stream = f"stream {self._run.stream}"
            stand_ins = [Thread(None, f"CPU {key}" if key >= 0 else stream) for key in distinct.tolist()]
        else:
            stand_ins = [Thread(key, "any") for key in distinct.tolist()]
        return self._threads.on_cpu(stand_ins).take(places)
