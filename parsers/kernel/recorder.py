"""The rule for each event, by its name."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from itertools import compress

import numpy as np

from ...core.model import Array, Edge, Role
from ..contract import Sink, Values
from .calls import LAST_CALLS, RESULT_CALLS, arguments
from .lookup import Lookup, labels, system_tracks
from .pairs import INSTANT, category_of, pairing, partners
from .polls import POLL_CALLS, numbers_as_text
from .row_writer import Details, Events, Fields, Recording, RowWriter, Texts
from .rows import OTHER_THREAD, Block, Enter, Exit, Family, Mark, Memory, Op, OpenFile, Pages, Sample, Switch, Wake
from .scheduler import DEAD_STATES, State, states_after
from .sightings import Step
from .threads import CLONE_CALLS, EXEC_CALLS

__all__ = ["Events", "Fields", "Recorder", "Recording", "Texts", "has_rule"]

SOFTIRQS = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
_MAX_ORDER = 32
_MAX_COMM = 15
_CALL_EXIT = re.compile(r"(?:compat_)?(?:syscall_exit_|sys_exit_(?!group$)|(?=exit_syscall$))(.+)")
_CALL_ENTRY = re.compile(r"(?:compat_)?(?:syscall_entry_|sys_enter_|sys_)(.+)")
_PAIR_FIELDS = {"pipe": "fildes", "pipe2": "fildes", "socketpair": "socket"}
_REQUEST_EDGES = {"block_rq_issue": Edge.BEGIN, "block_rq_complete": Edge.END}


class Recorder(RowWriter):
    """Takes the events of one task, in batches of any size and order. A call costs some 50 µs, so make them large.

    `declared` holds the names of all the trace's events, which decide what pairs; None means those that occur.
    Unless it `follows_cpus`, switches tell only of their own threads, and CPUs get no tracks.
    """

    def __init__(self, out: Sink, declared: Collection[str] | None = None, follows_cpus: bool = True) -> None:
        super().__init__(out, declared is None or any(has_rule(name.rpartition(":")[2]) for name in declared))
        self._declared, self._follows_cpus = declared, follows_cpus
        self._is_zephyr = declared is not None and "thread_switched_in" in declared
        self._states = Lookup(lambda bits: states_after(np.array(bits)))
        self._softirqs = labels(out, lambda vec: SOFTIRQS[vec] if 0 <= vec < len(SOFTIRQS) else "")
        self._numbered_calls = labels(out, "syscall {}".format)
        self._frequency_names = labels(out, "CPU {} frequency".format)
        self._frequency_tracks = system_tracks(out, Role.COUNTER, "CPU {} frequency".format)

    def add(self, name: str, events: Events, fields: Fields, kernel: bool = True) -> None:
        """Any events of one name: the kernel's, or else a program's or Zephyr's.

        One that lacks the fields of its rule is an instant or one side of a pair, like any other.
        """
        if not len(events.time):
            return
        provider = ""
        if kernel:
            provider, _, name = name.rpartition(":")  # perf writes `sched:sched_switch`
        rule = _kernel_rule(name) if kernel else _OTHER_RULES.get(name)
        try:
            if rule and rule(self, name, events, fields):
                return
        except _Lacking:
            pass
        self.add_plain(_one(name, events), events, fields, kernel, f"{provider}:" if provider else "")

    def add_plain(self, names: Texts, events: Events, fields: Details, kernel: bool = True, prefix: str = "") -> None:
        """Instants or sides of pairs, of any names for which `has_rule` is false. `add` comes here too."""

        def column(values: Array | list[int]) -> Values:
            return int(values[0]) if len(values) == 1 else np.take(values, names.places)

        out, detail = self.out, self.ids(fields.detail())
        category = column(out.strings(list(map(category_of, names.distinct))))
        if self._declared is not None:
            pairs = [pairing(prefix + name, self._declared) for name in names.distinct]
            spans = column(out.strings([span.removeprefix(prefix) for span, _ in pairs]))
            self.mark(events, spans, category, detail, column([edge for _, edge in pairs]), kernel)
            return
        ids, may_pair = out.strings(names.distinct), list(map(_may_pair, names.distinct))
        self.recording.pairable.update(compress(zip(ids.tolist(), names.distinct, strict=True), may_pair))
        if any(may_pair):
            op = column([Op.PAIRABLE if each else Op.MARK for each in may_pair])
            named = {"name": column(ids), "category": category, "detail": detail}
            self.put(Family.MARKS, op, events, {**named, Mark.ON_KERNEL_TRACK: kernel, Mark.EDGE: INSTANT})
        else:
            self.mark(events, column(ids), category, detail, INSTANT, kernel)

    def enter_calls(self, calls: Texts, events: Events, fields: Fields) -> None:
        """System calls of any names, such as `read`. `add` comes here too."""

        def are(*names: str) -> Array:
            return np.array([call in names for call in calls.distinct]).take(calls.places)

        path = fields.texts("filename") or fields.texts("pathname") or fields.texts("path")
        if set(calls.distinct).issubset(POLL_CALLS) and (fds := fields.numbers("fds")) is not None and fds.ndim == 2:
            path = numbers_as_text(fds)
        columns = {"name": self.ids(calls), Enter.FD: _either(fields, "fd"), "detail": self.ids(path)}
        columns |= arguments(calls, partial(_either, fields))
        if not set(LAST_CALLS).isdisjoint(calls.distinct):
            last = are(*LAST_CALLS)
            name = self.ids(Texts(calls.distinct, calls.places[last]))
            self.mark(events.take(last), name, self.out.string("syscall"), kernel=True)
        self.put(Family.CALLS, Op.ENTER, events, columns)
        self._note_entries(calls, events, fields)

    def exit_calls(self, calls: Texts, events: Events, fields: Fields) -> None:
        array = next((_PAIR_FIELDS[call] for call in calls.distinct if call in _PAIR_FIELDS), None)
        ends = fields.numbers(array) if array else None
        reader, writer = ends.T if ends is not None and ends.shape[1:] == (2,) else (-1, -1)
        result = -1 if RESULT_CALLS.isdisjoint(calls.distinct) else _either(fields, "ret")
        returned = {Exit.RESULT: result, Exit.READ_END: reader, Exit.WRITE_END: writer}
        self.put(Family.CALLS, Op.EXIT, events, {"name": self.ids(calls), **returned})
        self._note_exits(calls, events, fields)

    def switch(self, events: Events, leaving: Array, arriving: Array, state: Values) -> None:
        """Either thread may be 0, for nobody. `state` is the `State` of the one that leaves."""
        family, op = (Family.SWITCHES, Op.SWITCH) if self._follows_cpus else (Family.WAKES, Op.THREAD_SWITCH)
        self.put(family, op, events._replace(thread=leaving), {OTHER_THREAD: arriving, Switch.STATE: state})

    def samples(self, events: Events, name: Values, category: int, stack: Array, weight: Values, cpu: Values) -> None:
        """As for `Sink.samples`, with whole weights. Each counts 1."""
        sample = {Sample.STACK: stack, Sample.WEIGHT: weight, Sample.CPU_TIME: cpu}
        self.put(Family.MARKS, Op.SAMPLE, events, {"name": name, "category": category, **sample})

    def off_cpu_samples(self, events: Events, name: Values, category: int, stack: Array) -> None:
        """The stacks of threads as they are switched out. Each weighs the nanoseconds until its thread is back."""
        self.put(Family.WAKES, Op.OFF_CPU, events, {"name": name, "category": category, Sample.STACK: stack})

    def _note_entries(self, calls: Texts, events: Events, fields: Fields) -> None:
        """Calls that start or end a thread."""
        thread, time, reach = events.thread, events.time, self.threads.reach
        if len(rows := calls.rows_of(("clone",))):
            reach(
                Step.CLONE, thread[rows], time[rows], np.broadcast_to(_either(fields, "clone_flags"), len(time))[rows]
            )
        if len(rows := calls.rows_of(("fork", "vfork"))):
            reach(Step.CLONE, thread[rows], time[rows], 0)
        if len(rows := calls.rows_of(LAST_CALLS)):
            reach(Step.EXIT, thread[rows], time[rows])

    def _note_exits(self, calls: Texts, events: Events, fields: Fields) -> None:
        clones, execs = calls.rows_of(CLONE_CALLS), calls.rows_of(EXEC_CALLS)
        if len(clones) or len(execs):
            result = np.broadcast_to(_either(fields, "ret"), len(events.time))
            clones, execs = clones[result[clones] != 0], execs[result[execs] == 0]
            child = self.threads.of(result[clones], 0)
            self.threads.reach(Step.CLONE_RETURN, events.thread[clones], events.time[clones], child)
            self.threads.reach(Step.EXEC_RETURN, events.thread[execs], events.time[execs])

    def _named(self, name: str) -> dict[str, Values]:
        return {"name": self.out.string(name), "category": self.out.string(category_of(name))}

    def _threads(
        self, events: Events, tid: Array, fields: Fields, comm: str, sure: bool = True, each: bool = False
    ) -> Array:
        """The threads that a payload speaks of, which take their names from its field `comm`."""

        def names(rows: Array) -> list[str]:
            texts = fields.texts(comm, rows)
            return [] if texts is None else texts.each()

        thread = self.threads.of(tid, events.cpu)
        self.threads.name(thread, events.time, names, sure, each=each)
        return thread

    def _name_each(self, thread: Array, time: Array, names: list[str], sure: bool = True) -> None:
        self.threads.name(thread, time, lambda rows: [names[row] for row in rows.tolist()], sure, each=True)

    # Each rule returns whether it has dealt with the events in full.

    def _switch(self, name: str, events: Events, fields: Fields) -> bool:
        state = self._states(bits := _need(fields, "prev_state"))
        leaving = self._threads(events, _need(fields, "prev_tid", "prev_pid"), fields, "prev_comm")
        arriving = self._threads(events, _need(fields, "next_tid", "next_pid"), fields, "next_comm")
        self.switch(events, leaving, arriving, state)
        if len(dead := np.flatnonzero(bits & DEAD_STATES)):
            self.threads.reach(Step.DEATH, leaving[dead], events.time[dead])
            if last_names := fields.texts("prev_comm", dead):
                self._name_each(leaving[dead], events.time[dead], last_names.each())
        return True

    def _wake(self, name: str, events: Events, fields: Fields) -> bool:
        woken = self._threads(events, _need(fields, "tid", "pid"), fields, "comm", sure=False)
        how = {Wake.FLAGS: _either(fields, "common_flags"), Wake.IS_SECOND_HALF: name == "sched_wakeup"}
        self.put(Family.WAKES, Op.WAKE, events, {OTHER_THREAD: woken, **how})
        if name == "sched_wakeup_new":
            self.threads.reach(Step.FIRST_WAKE, woken, events.time)
        return False

    def _process_exit(self, name: str, events: Events, fields: Fields) -> bool:
        thread = self._threads(events, _need(fields, "tid", "pid"), fields, "comm", each=True)
        self.threads.reach(Step.EXIT, thread, events.time)
        self.put(Family.WAKES, Op.DYING, events, {OTHER_THREAD: thread})
        self.put(Family.CALLS, Op.GONE, events, {OTHER_THREAD: thread})
        return False

    def _fork(self, name: str, events: Events, fields: Fields) -> bool:
        child = self._threads(events, _need(fields, "child_tid", "child_pid"), fields, "child_comm", each=True)
        self.threads.reach(Step.FORK, child, events.time, events.thread)
        self.put(Family.CALLS, Op.FORK, events, {OTHER_THREAD: child})
        _need(fields, "child_tid")  # without it, `child_pid` is a tid
        self.threads.place(child, _need(fields, "child_pid"), events.time)
        return False

    def _new_task(self, name: str, events: Events, fields: Fields) -> bool:
        child = self._threads(events, _need(fields, "tid", "pid"), fields, "comm", sure=False, each=True)
        self.threads.reach(Step.NEW_TASK, child, events.time, events.thread, _either(fields, "clone_flags"))
        return False

    def _rename(self, name: str, events: Events, fields: Fields) -> bool:
        tid = _either(fields, "tid", "pid")  # some kernels leave it out
        thread = events.thread if isinstance(tid, int) else self.threads.of(tid, events.cpu)
        for comm, time in (("oldcomm", events.time - 1), ("newcomm", events.time)):
            if names := fields.texts(comm):
                self._name_each(thread, time, names.each())
        return False

    def _exec(self, name: str, events: Events, fields: Fields) -> bool:
        self.put(Family.CALLS, Op.EXEC, events, {})
        thread = self.threads.of(_need(fields, "tid", "pid"), events.cpu)
        old = _either(fields, "old_tid", "old_pid")
        before = thread if isinstance(old, int) else np.where(old > 0, self.threads.of(old, events.cpu), thread)
        self.threads.reach(Step.EXEC, thread, events.time, before)
        if paths := fields.texts("filename"):
            self._name_each(thread, events.time, [path.rpartition("/")[2][:_MAX_COMM] for path in paths.each()], False)
        return False

    def _process_state(self, name: str, events: Events, fields: Fields) -> bool:
        pid = _need(fields, "pid")
        self.threads.place(self._threads(events, _need(fields, "tid"), fields, "name"), pid, events.time)
        self.recording.file_tables.update(zip(_need(fields, "file_table_address").tolist(), pid.tolist(), strict=True))
        return False

    def _file_descriptor(self, name: str, events: Events, fields: Fields) -> bool:
        op = Op.TABLE_FILE if fields.numbers("pid") is None else Op.PROCESS_FILE
        file = {OpenFile.FD: _need(fields, "fd"), OpenFile.OWNER: _need(fields, "pid", "file_table_address")}
        path, flags = self.ids(fields.texts("filename")), _either(fields, "flags")
        self.put(Family.CALLS, op, events, {**file, OpenFile.FLAGS: flags, "detail": path})
        return False

    def _interrupt_names(self, name: str, events: Events, fields: Fields) -> bool:
        self.recording.interrupts.update(_table(fields, "irq", "action"))
        return False

    def _disk_names(self, name: str, events: Events, fields: Fields) -> bool:
        self.recording.disks.update(_table(fields, "dev", "diskname"))
        return False

    def _binary(self, name: str, events: Events, fields: Fields) -> bool:
        memory = {Memory.ADDRESS: _need(fields, "baddr"), Memory.LENGTH: _need(fields, "memsz")}
        self.put(Family.CALLS, Op.MAP, events, {**memory, "detail": self.ids(fields.texts("path"))})
        return False

    def _call(self, name: str, events: Events, fields: Fields) -> bool:
        for pattern, add in ((_CALL_EXIT, self.exit_calls), (_CALL_ENTRY, self.enter_calls)):
            if match := pattern.fullmatch(name):
                add(_one(match[1], events), events, fields)
                return True
        return False

    def _numbered_call(self, name: str, events: Events, fields: Fields) -> bool:
        if (number := fields.numbers("id")) is None:  # in old LTTng, `sys_exit` enters the call `exit`
            return self._call(name, events, fields)
        op = Op.ENTER_NUMBERED if name == "sys_enter" else Op.EXIT_NUMBERED
        self.put(Family.CALLS, op, events, {"name": self._numbered_calls(number), Enter.FD: -1})
        return True

    def _interrupt(self, name: str, events: Events, fields: Fields) -> bool:
        span, category = self.out.strings(["softirq" if "softirq" in name else "irq_handler", "irq"]).tolist()
        if name.endswith("_exit"):
            self.mark(events, span, category, 0, Edge.UNWINDING_END, kernel=True)
        elif "softirq" in name:
            self.mark(events, span, category, self._softirqs(_need(fields, "vec")), Edge.BEGIN, kernel=True)
        elif handler := fields.texts("name"):
            self.mark(events, span, category, self.ids(handler), Edge.BEGIN, kernel=True)
        else:
            begin = {Mark.ON_KERNEL_TRACK: True, Mark.EDGE: Edge.BEGIN, Mark.IRQ: _either(fields, "irq")}
            self.put(Family.MARKS, Op.IRQ, events, {"name": span, "category": category, **begin})
        return True

    def _block(self, name: str, events: Events, fields: Fields) -> bool:
        request = self._named(name) | {Block.DEVICE: _need(fields, "dev"), Block.SECTOR: _either(fields, "sector")}
        self.put(Family.DEVICES, Op.BLOCK, events, request | {Block.EDGE: _REQUEST_EDGES.get(name, INSTANT)})
        return True

    def _fault(self, name: str, events: Events, fields: Fields) -> bool:
        self.put(Family.CALLS, Op.FAULT, events, self._named(name) | {Memory.ADDRESS: _need(fields, "address")})
        self.recording.has_faults = True
        return True

    def _pages(self, name: str, events: Events, fields: Fields) -> bool:
        pages = 1 << _need(fields, "order").clip(0, _MAX_ORDER)
        self.put(Family.DEVICES, Op.PAGES, events, {Pages.ALLOCATED: pages if name.endswith("alloc") else -pages})
        return True

    def _frequency(self, name: str, events: Events, fields: Fields) -> bool:
        cpu, kilohertz = _need(fields, "cpu_id"), _need(fields, "state")
        if cpu.min() < 0:
            events, cpu, kilohertz = events.take(cpu >= 0), cpu[cpu >= 0], kilohertz[cpu >= 0]
        self.cover(events.time)
        track, label = self._frequency_tracks(cpu), self._frequency_names(cpu)
        self.out.counters(events.time, kilohertz, track=track, name=label, locator=events.locator)
        return True

    def _own_detail(self, name: str, events: Events, fields: Fields) -> bool:
        """Like an event with no rule, but its `Fields` find the detail in a way of their own."""
        return False

    def _suspend_step(self, name: str, events: Events, fields: Fields) -> bool:
        start, steps = _need(fields, "start"), fields.detail()
        edge = np.select([start > 0, start == 0], [Edge.BEGIN, Edge.UNWINDING_END], INSTANT)
        if steps:  # the last CPU to go idle begins this one, and the first to wake ends it
            edge[np.take([step.startswith("timekeeping_freeze") for step in steps.distinct], steps.places)] = INSTANT
        span, category = self.out.strings([name, category_of(name)]).tolist()
        self.mark(events, span, category, self.ids(steps), edge, kernel=True)
        return True

    def _callback_symbol(self, name: str, events: Events, fields: Fields) -> bool:
        symbols = np.broadcast_to(self.ids(fields.texts("symbol")), len(events.time))
        columns = events.time, np.abs(events.thread), _need(fields, "callback"), symbols
        self.recording.callbacks += zip(*(column.tolist() for column in columns), strict=True)
        return False

    def _callback(self, name: str, events: Events, fields: Fields) -> bool:
        span, edge = pairing(name, self._declared or ())
        begin: dict[str, Values] = {Mark.EDGE: edge, Mark.CALLBACK: _need(fields, "callback")}
        self.put(Family.MARKS, Op.CALLBACK, events, {**self._named(span), **begin})
        return True

    def _zephyr_switch(self, name: str, events: Events, fields: Fields) -> bool:
        if not self._is_zephyr:
            return False
        thread = self._threads(events, _need(fields, "thread_id"), fields, "name")
        if name == "thread_ready":
            self.put(Family.WAKES, Op.WAKE, events, {OTHER_THREAD: thread, Wake.FLAGS: -1})
            return False
        nobody = np.zeros_like(thread)
        leaving, arriving = (nobody, thread) if name.endswith("_in") else (thread, nobody)
        self.switch(events, leaving, arriving, State.SLEEPING)
        return True


def has_rule(name: str, kernel: bool = True) -> bool:
    """Whether events of this name need a call of `Recorder.add` to themselves."""
    return _kernel_rule(name) is not None if kernel else name in _OTHER_RULES


@lru_cache(maxsize=1 << 12)
def _kernel_rule(name: str) -> "_Rule | None":
    if name in _KERNEL_RULES:
        return _KERNEL_RULES[name]
    if name.startswith("block_"):
        return Recorder._block
    return Recorder._call if _CALL_EXIT.fullmatch(name) or _CALL_ENTRY.fullmatch(name) else None


@lru_cache(maxsize=1 << 12)
def _may_pair(name: str) -> bool:
    return any(partners(name))


def _one(name: str, events: Events) -> Texts:
    return Texts([name], np.zeros(len(events.time), np.int64))


class _Lacking(Exception):
    """Events lack a field that their rule needs."""


def _either(fields: Fields, *names: str) -> Array | int:
    """The first of these integer fields that there is, or -1."""
    return next((values for values in map(fields.numbers, names) if values is not None and values.ndim == 1), -1)


def _need(fields: Fields, *names: str) -> Array:
    if isinstance(values := _either(fields, *names), int):
        raise _Lacking
    return values


def _table(fields: Fields, number: str, text: str) -> dict[int, str]:
    texts = fields.texts(text)
    return dict(zip(_need(fields, number).tolist(), texts.each() if texts else [], strict=False))


_Rule = Callable[[Recorder, str, Events, Fields], bool]


def _rules(rules: dict[str, _Rule]) -> dict[str, _Rule]:
    return {name: rule for names, rule in rules.items() for name in names.split()}


_KERNEL_RULES = _rules(
    {
        "sched_switch": Recorder._switch,
        "sched_waking sched_wakeup sched_wakeup_new": Recorder._wake,
        "sched_process_exit": Recorder._process_exit,
        "sched_process_fork": Recorder._fork,
        "task_newtask": Recorder._new_task,
        "task_rename": Recorder._rename,
        "sched_process_exec": Recorder._exec,
        "lttng_statedump_process_state": Recorder._process_state,
        "lttng_statedump_file_descriptor": Recorder._file_descriptor,
        "lttng_statedump_interrupt": Recorder._interrupt_names,
        "lttng_statedump_block_device": Recorder._disk_names,
        "sys_enter sys_exit": Recorder._numbered_call,
        "irq_handler_entry irq_handler_exit": Recorder._interrupt,
        "irq_softirq_entry irq_softirq_exit softirq_entry softirq_exit": Recorder._interrupt,
        "x86_exceptions_page_fault_user x86_exceptions_page_fault_kernel": Recorder._fault,
        "page_fault_user page_fault_kernel": Recorder._fault,
        "kmem_mm_page_alloc kmem_mm_page_free mm_page_alloc mm_page_free": Recorder._pages,
        "power_cpu_frequency cpu_frequency": Recorder._frequency,
        "workqueue_execute_start workqueue_queue_work device_pm_callback_start initcall_start": Recorder._own_detail,
        "suspend_resume": Recorder._suspend_step,
    }
)
_OTHER_RULES = _rules(
    {
        "lttng_ust_statedump:bin_info": Recorder._binary,
        "ros2:rclcpp_callback_register": Recorder._callback_symbol,
        "ros2:callback_start": Recorder._callback,
        "thread_switched_in thread_switched_out thread_ready": Recorder._zephyr_switch,
    }
)
