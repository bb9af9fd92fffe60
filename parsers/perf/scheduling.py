"""A recording with switch records or tracepoints goes through the kernel model, and so do its samples.

What tells that a thread ran depends on how it was recorded:

                        whole system            some programs
    switch records      all of it               all of it; CPUs get tracks only if the records name them
    sched_switch        all of it               when it left. It is back by its next sample or system call
    both                sched_switch alone      sched_switch when it left, and the records when it was back

A recording of some programs also names the threads that those wake or yield to. They get no states.
"""

from operator import attrgetter

import numpy as np

from ...core.arrays import Columns, concatenate, numbers_at, take
from ...core.model import MAX_TIME_NS, ON_CPU, Array, Problem, Thread
from ...core.numbering import integers
from ...core.sampled_events import is_switch
from ..contract import Sink, StartOver, Work
from ..kernel.lookup import Lookup, end_rows
from ..kernel.recorder import Recorder
from ..kernel.replay import Replay
from ..kernel.row_writer import Events, Recording
from ..kernel.rows import OTHER_THREAD, Family, Op
from ..kernel.scheduler import State
from ..kernel.sightings import Step
from ..text.slices import Slices
from ..tracepoints.events import ENTRIES, EXITS, by_kind, record
from ..tracepoints.fields import Payloads
from .events import sample_cpu
from .header import Event, Header
from .records import Type
from .samples import CPU, Decoder, is_kernel_event
from .threads import Naming

NO_RETURNS = Problem(
    "no_switch_in",
    "Without -a, sched_switch does not tell when a thread is back on a CPU, so it counts as off until its next sample"
    " or system call; record with --switch-events too.",
)
_STATES_NOTE = "sleeping includes being blocked"
_NO_WAKES_NOTE = "sleeping includes waiting for a CPU after a wake"

_IS_OUT, _IS_PREEMPTED = 0x2000, 0x4000
_WAKES = ("sched_waking", "sched_wakeup", "sched_wakeup_new")
_CALLS = (ENTRIES, EXITS, "sys_enter", "sys_exit")
_TID_FIELDS = ("pid", "prev_pid", "next_pid", "child_pid", "old_pid")
_OUTSIDE = 10_000_000
"""Added to the tid of a thread outside perf's container, if one inside has the same. No tid is as large."""
_LAG_NS = 10**9
"""The newest events wait for what comes a little later, such as a thread's name."""


class Plan:
    """How to take the records of one header."""

    def __init__(self, header: Header, traced: set[int], tids: dict[int, int]) -> None:
        self.header = header
        self.names = {event.name.partition(":")[2] for event in header.events if is_kernel_event(header, event)}
        switching = [event for event in header.events if event.records_switches]
        self.has_tracepoint = "sched_switch" in self.names
        self.uses_records = bool(switching) and not (self.has_tracepoint and header.is_system_wide)
        self.has_states = self.has_tracepoint or self.uses_records
        self.infers_returns = self.has_tracepoint and not switching and not header.is_system_wide
        self.follows_cpus = header.is_system_wide or (
            bool(switching) and all(each.sample_type & CPU for each in switching)
        )
        self.has_calls = any(name.startswith(_CALLS) for name in self.names)
        self.traced = integers(list(traced))
        self.inner_tids: Lookup | None = None
        if any(own != seen for own, seen in tids.items()):
            self.inner_tids = Lookup(
                lambda own: [tids.get(tid, tid + _OUTSIDE * (tid in traced and tid > 0)) for tid in own]
            )

    def recorder(self, out: Sink, data: memoryview, position: int) -> "BatchRecorder":
        return BatchRecorder(out, self, data, position)

    def lacks(self, tracepoint: str) -> bool:
        """Whether perf's own records have to stand in for one that the tables of descriptors follow."""
        return self.has_calls and tracepoint not in self.names


class Scheduling:
    """The kernel's side of a recording, in the coordinating process."""

    def __init__(self) -> None:
        self.replay = Replay()
        self._namings: list[Naming] = []
        """Those that the model has not been given."""
        self._names: dict[int, str] = {}
        self._traced: set[int] = set()
        self._tids: dict[int, int] = {}
        self._plan: Plan | None = None

    def add(self, namings: list[Naming], tids: dict[int, int]) -> None:
        if self._plan and any(own != seen and self._tids.get(own) != seen for own, seen in tids.items()):
            raise StartOver
        self._namings += namings
        self._traced.update(naming.tid for naming in namings)
        self._tids |= tids

    def plan(self, header: Header) -> Plan:
        self._plan = Plan(header, self._traced | set(self._tids.values()), self._tids)
        return self._plan

    def settle(self, work: Work, whole_until_ns: int) -> None:
        """No record that is still to come is older than this."""
        self._give_lives(work.out, whole_until_ns)
        self.replay.settle(work, whole_until_ns - _LAG_NS)

    def finish(self, work: Work) -> None:
        plan = self._plan
        assert plan
        self._give_lives(work.out, MAX_TIME_NS)
        self.replay.finish(work)
        if plan.infers_returns:
            work.out.problem(NO_RETURNS, None)
        caveats = {_STATES_NOTE: not plan.has_tracepoint, _NO_WAKES_NOTE: plan.names.isdisjoint(_WAKES[:2])}
        if plan.uses_records and any(caveats.values()):
            work.out.note("thread states", "; ".join(text for text, holds in caveats.items() if holds))

    def _give_lives(self, out: Sink, until_ns: int) -> None:
        """Forks, execs and names. Those that perf made up for the threads that it found have time 0."""
        assert self._plan
        due = sorted((each for each in self._namings if each.time < until_ns), key=attrgetter("time"))
        self._namings = [each for each in self._namings if each.time >= until_ns]
        names = {}
        for each in due:
            name = each.name if each.parent is None else self._names.get(each.parent, "")
            self._names[each.tid] = names[each.tid, each.time] = name
        numbers = [(each.time, each.tid, each.pid, each.parent or 0, each.is_exec) for each in due]
        time, tid, pid, parent, is_exec = np.array(numbers, np.int64).reshape(-1, 5).T
        recorder = Recorder(out)
        threads, events = recorder.threads, Events(time, time * 0, time * 0, recorder.threads.of(tid, 0))
        threads.name(
            events.thread, time, lambda rows: [names[due[row].tid, due[row].time] for row in rows.tolist()], each=True
        )
        threads.place(events.thread, pid, time)
        execs, is_fork = events.take((is_exec > 0) & (time > 0)), (parent > 0) & (time > 0)
        forks, parents = events.take(is_fork), threads.of(parent[is_fork], 0)
        threads.reach(Step.EXEC, execs.thread, execs.time)
        threads.reach(Step.FORK, forks.thread, forks.time, parents)
        if self._plan.lacks("sched_process_exec"):
            recorder.put(Family.CALLS, Op.EXEC, execs, {})
        if self._plan.lacks("sched_process_fork"):
            recorder.put(Family.CALLS, Op.FORK, forks._replace(thread=parents), {OTHER_THREAD: forks.thread})
        self.replay.add(recorder.finish())


class BatchRecorder:
    """Takes the records in some `data`, which starts at `position`."""

    def __init__(self, out: Sink, plan: Plan, data: memoryview, position: int) -> None:
        self._out, self._plan, self._data, self._position = out, plan, data, position
        self._recorder = Recorder(out, follows_cpus=plan.follows_cpus)
        self._tracepoints: list[Columns] = []

    def tracepoints(self, columns: Columns) -> None:
        self._tracepoints.append(self._events(columns)._asdict() | {key: columns[key] for key in ("raw", "raw_bytes")})

    def samples(self, event: Event, columns: Columns, stacks: Array, weight: Array) -> None:
        recorder, events = self._recorder, self._events(columns)
        name, category = self._out.strings([event.name, "perf"]).tolist()
        is_tracepoint = "raw" in columns
        if self._plan.has_states and is_switch(event.name) and (is_tracepoint or event.period == 1):
            recorder.off_cpu_samples(events, name, category, stacks)
            self._out.weight_unit(event.name, "ns")
            return
        cpu = 0 if is_tracepoint else sample_cpu(event.name)
        recorder.samples(events, name, category, stacks, 1 if is_tracepoint else weight, cpu)
        if cpu == ON_CPU:
            self._were_running(events)

    def switches(self, decoder: Decoder, starts: Array) -> Array:
        """Switch and exit records. Returns their times."""
        plan, data, order = self._plan, self._data, self._plan.header.order
        type, misc, size = (
            numbers_at(data, starts + at, order + code) for at, code in ((0, "u4"), (4, "u2"), (6, "u2"))
        )
        pid, tid, time, cpu = decoder.endings(data, starts + size, "pid", "tid", "time", "cpu")
        is_exit, is_out = type == Type.EXIT, misc & _IS_OUT > 0
        tid[is_exit] = numbers_at(data, (starts[is_exit] + 16).clip(max=len(data) - 4), order + "i4")
        thread = self._recorder.threads.of(tid, cpu) * (tid > 0)
        self._recorder.threads.place(thread, pid * (tid > 0), time)
        events = Events(time, starts + self._position, cpu, thread)
        if plan.lacks("sched_process_exit"):
            self._recorder.put(Family.CALLS, Op.GONE, events.take(is_exit), {OTHER_THREAD: thread[is_exit]})
        if plan.uses_records or plan.infers_returns:
            state = np.select([is_exit, misc & _IS_PREEMPTED > 0], [State.EXITED, State.RUNNABLE], State.SLEEPING)
            rows = np.flatnonzero(is_exit | ~is_out | (not plan.has_tracepoint))
            events, leaves = events.take(rows), (is_exit | is_out).take(rows)
            self._recorder.switch(events, events.thread * leaves, events.thread * ~leaves, state.take(rows))
        return time

    def finish(self) -> Recording:
        if self._tracepoints and (descriptions := self._plan.header.descriptions):
            rows = concatenate(self._tracepoints)
            rows = take(rows, np.argsort(rows["time"], kind="stable"))
            events, data = Events(*map(rows.__getitem__, Events._fields)), Slices(self._data.tobytes())
            for kind, some, fields in by_kind(self._out, descriptions, data, rows["raw"], rows["raw_bytes"], events):
                self._record(kind, some, fields)
        recording = self._recorder.finish()
        recording.evidence.milestones.clear()  # perf's own records tell of every fork and exec, and sooner
        return recording

    def _events(self, columns: Columns) -> Events:
        """A tracepoint's own tid is the one to trust: the sample's is -1 as a thread dies."""
        threads, tid, time = self._recorder.threads, columns["tid"], columns["time"]
        cpu, own = (
            columns.get("cpu", np.full(len(time), -1)),
            self._inner(columns["own_tid"]) if "raw" in columns else tid,
        )
        thread = threads.of(own, cpu)
        if (own < 0).any():
            thread[own < 0] = threads.add([Thread(-1, -1)])
        threads.place(thread, columns["pid"] * (own == tid), time)
        return Events(time, columns["start"] + self._position, cpu, thread)

    def _inner(self, tids: Array) -> Array:
        return self._plan.inner_tids(tids) if self._plan.inner_tids else tids

    def _record(self, kind: str, events: Events, fields: Payloads) -> None:
        plan = self._plan
        for name in _TID_FIELDS if plan.inner_tids and kind not in _CALLS else ():
            if (tids := fields.numbers(name)) is not None:
                fields.known[name] = self._inner(tids)
        if not plan.header.is_system_wide:
            if kind == "sched_switch" and (tids := fields.numbers("next_pid")) is not None:
                fields.known["next_pid"] = tids * (np.isin(tids, plan.traced) & plan.infers_returns)
            elif kind in _WAKES and (tids := fields.numbers("pid")) is not None:
                is_followed = np.isin(tids, plan.traced) & plan.has_states
                others = fields.take(~is_followed)
                self._recorder.add_plain(others.names(), events.take(~is_followed), others)
                events, fields = events.take(is_followed), fields.take(is_followed)
            elif kind in _CALLS:
                self._were_running(events)
        record(self._recorder, kind, events, fields)

    def _were_running(self, events: Events) -> None:
        if self._plan.infers_returns:
            self._recorder.switch(events, events.thread * 0, events.thread, State.NONE)
        elif self._plan.uses_records and not self._plan.header.is_system_wide:
            events = events.take(np.argsort(events.time, kind="stable"))
            self._recorder.put(Family.WAKES, Op.SEEN, events.take(end_rows(events.thread)[0]), {})
