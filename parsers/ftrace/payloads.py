"""The fields of events, in the spellings of the kernel and of trace-cmd, as the kernel model asks for them."""

import re
from collections.abc import Callable

import numpy as np

from ...core.model import Array
from ..common.descriptor_calls import O_CLOEXEC
from ..kernel.calls import ARGUMENTS, RESULT_CALLS
from ..kernel.devices import MINOR_BITS
from ..kernel.row_writer import Texts
from ..kernel.scheduler import IDLE_STATE, STATES_BY_LETTER
from ..kernel.threads import CLONE_CALLS, EXEC_CALLS
from .chunk import Ranges

ERRORS_32 = range((1 << 32) - 4095, 1 << 32)
"""The results of failed calls, as a 32-bit kernel prints them."""

_PARENT_AND_PHASE = re.compile(r", parent: [^\[]*")


class Payloads:
    """`key=value` pairs. In a row that lacks a field, a number is -1 and a text is empty."""

    def __init__(self, body: Ranges) -> None:
        self.body = body
        self._numbers: dict[str, Array | None] = {}

    def numbers(self, name: str) -> Array | None:
        if name not in self._numbers:
            self._numbers[name] = self._find_numbers(name)
        return self._numbers[name]

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        return self._find_text(name, self.body if rows is None else self.body.take(rows)).texts()

    def detail(self) -> Texts | None:
        start, stop = self.body.stop.copy(), self.body.stop.copy()
        for name in ("comm", "name", "filename"):
            if len(rows := np.flatnonzero(start == stop)):
                _, start[rows], stop[rows] = self._find_text(name, self.body.take(rows))
        return Ranges(self.body.chunk, start, stop).texts() if (start < stop).any() else None

    def _find_numbers(self, name: str) -> Array | None:
        value = _after_key(self.body, f" {name}=")
        return self.body.chunk.any_integer(value.start) if value.is_filled().any() else None

    def _find_text(self, name: str, body: Ranges) -> Ranges:
        """A value runs up to the next key."""
        value = _after_key(body, f" {name}=")
        if not value.is_filled().any():
            return value
        equals = value.after(b" ").find(b"=")
        return value.until(np.where(equals < value.stop, body.chunk.any_of(b" ").previous(equals), value.stop))


def _after_key(body: Ranges, key: str) -> Ranges:
    """Keys start with a space, and one stands before the first too."""
    body = body._replace(start=body.start - 1)
    return body.since(body.start + len(key)) if body.starts_with(key.encode()).all() else body.after(key.encode())


def _short_task(text: Ranges) -> tuple[Ranges, Array, Array]:
    """The comm and tid in trace-cmd's `COMM:TID [PRIORITY] ...`, and where the last bracket opens."""
    bracket = text.chunk.any_of(b"[").previous(text.stop)
    colon = text.chunk.non_digits.previous(bracket - 1)
    is_task = (colon >= text.start) & (text.chunk[colon] == ord(":"))
    return text.until(colon), np.where(is_task, text.chunk.integer(colon + 1)[0], -1), bracket


class Wakes(Payloads):
    """`comm=C pid=2 prio=120 ...`, or `C:2 [120] ...`."""

    def __init__(self, body: Ranges, flags: Array) -> None:
        super().__init__(body)
        pid = body.find(b" pid=")
        tid = body.chunk.integer(body.since(pid + len(b" pid=")).start)[0]
        self._comm = _after_key(body, " comm=").until(pid)
        if len(short := np.flatnonzero(tid < 0)):
            (_, self._comm.start[short], self._comm.stop[short]), tid[short], _ = _short_task(body.take(short))
        self._numbers = {"pid": tid, "tid": None, "common_flags": flags}

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        return (self._comm if rows is None else self._comm.take(rows)).texts()

    def detail(self) -> Texts | None:
        return self.texts("comm")


class Switches(Payloads):
    """`prev_comm=A prev_pid=1 prev_prio=120 prev_state=S ==> next_comm=C ...`, or `A:1 [120] S ==> C:2 [120]`."""

    def __init__(self, body: Ranges) -> None:
        super().__init__(body)
        chunk = body.chunk
        leaving = body.after(b" prev_pid=")
        state = leaving.after(b" prev_state=")
        arriving = state.after(b" next_pid=")
        (leaving_tid, _), (arriving_tid, end) = chunk.integer(leaving.start), chunk.integer(arriving.start)
        arriving_tid[end == body.stop] = -1  # cut short, perhaps inside the number
        state_at = state.start
        if len(short := np.flatnonzero(leaving_tid < 0)):
            before, after = _sides(body.take(short))
            leaving_tid[short], arriving_tid[short] = _short_task(before)[1], _short_task(after)[1]
            state_at[short] = chunk.any_of(b" ").previous(before.stop) + 1
        bits = chunk.any_integer(state_at)
        letters = np.where(chunk.has(state_at, b"D|N"), IDLE_STATE, STATES_BY_LETTER.take(chunk[state_at]))
        self._numbers = {"prev_pid": leaving_tid, "next_pid": arriving_tid, "prev_tid": None, "next_tid": None}
        self._numbers["prev_state"] = np.where(bits < 0, letters, bits)
        self.are_whole = (leaving_tid >= 0) & (arriving_tid >= 0)

    def _find_text(self, name: str, body: Ranges) -> Ranges:
        side = name.removesuffix("_comm")
        chunk, start, stop = _after_key(body, f" {name}=")
        stop = Ranges(chunk, start, stop).find(f" {side}_pid=".encode())
        if len(short := np.flatnonzero(start == body.stop)):
            _, start[short], stop[short] = _short_task(_sides(body.take(short))[side == "next"])[0]
        return Ranges(chunk, start, stop)


def _sides(switches: Ranges) -> tuple[Ranges, Ranges]:
    arrow = switches.find(b" ==> ")
    return switches.until(arrow), switches.since(arrow + len(b" ==> "))


class Handlers(Payloads):
    """`irq=27 name=eth0 rx`: the name is all the rest."""

    def _find_text(self, name: str, body: Ranges) -> Ranges:
        return _after_key(body, f" {name}=")


class Requests(Payloads):
    """`8,16 WS 4096 () 2045640 + 8 [app]`."""

    def _find_numbers(self, name: str) -> Array | None:
        chunk = self.body.chunk
        major, comma = chunk.integer(self.body.start)
        if not (is_device := (major >= 0) & (chunk[comma] == ord(","))).any():
            return super()._find_numbers(name)
        if name == "dev":
            return np.where(is_device, major << MINOR_BITS | chunk.integer(comma + 1)[0], 0)
        plus = self.body.find(b" + ")
        return chunk.value(chunk.non_digits.previous(plus) + 1, plus)


class _Calls(Payloads):
    def __init__(self, body: Ranges, calls: Texts) -> None:
        super().__init__(body)
        self._calls = calls

    def _rows_of(self, is_wanted: Callable[[str], bool]) -> Array:
        return np.flatnonzero(np.take(list(map(is_wanted, self._calls.distinct)), self._calls.places))

    def _hexadecimal(self, rows: Array, start: Array) -> Array:
        values = np.full(len(self.body.start), -1)
        values[rows] = self.body.chunk.hexadecimal(start)
        return values


class Arguments(_Calls):
    """`fd: 7, filename: 0x55d0 "/etc/hosts"`. Only recent kernels print the text that a pointer leads to."""

    def _find_numbers(self, name: str) -> Array | None:
        some = self._rows_of(lambda call: name == "fd" or name in ARGUMENTS.get(call, {}).values())
        body, key = self.body.take(some), f"{name}: ".encode()
        start = body.start + len(key)
        later = np.flatnonzero(~body.starts_with(key))
        start[later] = body.take(later).after(b", " + key).start
        rows = np.flatnonzero(start < body.stop)
        if not len(rows):
            return None
        values = self._hexadecimal(some.take(rows), start.take(rows))
        if name == "flags":  # recent kernels spell out those of `openat`
            values[some[body.since(start).find(b"O_CLOEXEC") < body.stop]] |= O_CLOEXEC
        return values

    def texts(self, name: str, rows: Array | None = None) -> Texts | None:
        """The path, whichever of its names is asked for."""
        chunk = self.body.chunk
        quoted = self.body.since(chunk.any_of(b'"').next(self.body.start) + 1)
        if not len(rows := np.flatnonzero(quoted.is_filled())):
            return None
        colon = chunk.any_of(b":").previous(quoted.start[rows] - 1)
        rows = rows[
            chunk.has(colon - 8, b"filename") | chunk.has(colon - 8, b"pathname") | chunk.has(colon - 4, b"path")
        ]
        quoted = quoted.take(rows)
        paths, places = quoted.until(np.minimum(quoted.find(b'", '), quoted.find(b'"', last=True))).texts()
        all_places = np.zeros(len(self.body.start), np.int64)
        all_places[rows] = places + 1
        return Texts(["", *paths], all_places)


class Returns(_Calls):
    """`0x7`, or from `trace-cmd report -R` `__syscall_nr=5 ret=7`."""

    def _find_numbers(self, name: str) -> Array | None:
        if name != "ret":
            return None
        rows = self._rows_of(lambda call: call in RESULT_CALLS or call in CLONE_CALLS or call in EXEC_CALLS)
        body = self.body.take(rows)
        values = self._hexadecimal(rows, body.start)
        if len(raw := np.flatnonzero(~body.starts_with(b"0x"))):
            field = _after_key(body.take(raw), " ret=")
            values[rows[raw[field.is_filled()]]] = body.chunk.any_integer(field.start[field.is_filled()])
        return np.where((values >= ERRORS_32.start) & (values < ERRORS_32.stop), values - ERRORS_32.stop, values)


class NumberedCalls(Payloads):
    """`NR 257 (ffffff9c, ...)` and `NR 257 = -2`."""

    def _find_numbers(self, name: str) -> Array | None:
        body = self.body
        return body.chunk.integer(body.start + 3)[0] if body.starts_with(b"NR ").any() else super()._find_numbers(name)


class NewTasks(Payloads):
    """`pid=2 comm=C clone_flags=3d0f00 ...`: the flags are hexadecimal."""

    def _find_numbers(self, name: str) -> Array | None:
        if name != "clone_flags":
            return super()._find_numbers(name)
        return self.body.chunk.hexadecimal(_after_key(self.body, " clone_flags=").start)


class WorkItems(Payloads):
    """`work struct 0xffff8881: function vmstat_update`, or with `function=`. A module's name may follow."""

    def detail(self) -> Texts | None:
        function = self.body.after(b" function")
        function = function.since(function.start + 1)
        return function.until(function.find(b" ")).texts()


class InitCalls(Payloads):
    """`func=usb_init+0x0/0x58`."""

    def detail(self) -> Texts | None:
        function = self._find_text("func", self.body)
        return function.until(function.find(b"+")).texts()


class DeviceCallbacks(Payloads):
    """`e1000e 0000:00:1f.6, parent: pci0000:00, noirq bus [resume]`."""

    def detail(self) -> Texts | None:
        texts, places = self.body.texts()
        return Texts([_PARENT_AND_PHASE.sub(" ", text) for text in texts], places)


class SuspendSteps(Payloads):
    """`dpm_suspend[2] begin`, and later `dpm_suspend[2] end`. The only number is `start`."""

    def _find_numbers(self, name: str) -> Array | None:
        side = self.body.after(b"] ")
        return np.select([side.starts_with(b"begin"), side.starts_with(b"end")], [1, 0], -1)

    def detail(self) -> Texts | None:
        return self.body.until(self.body.find(b"] ") + 1).texts()


def payloads_of(name: str, body: Ranges, flags: Array) -> Payloads:
    if name in ("sched_waking", "sched_wakeup", "sched_wakeup_new"):
        return Wakes(body, flags)
    if name.startswith("block_"):
        return Requests(body)
    return _KINDS.get(name, Payloads)(body)


_KINDS: dict[str, type[Payloads]] = {
    "task_newtask": NewTasks,
    **dict.fromkeys(("sys_enter", "sys_exit"), NumberedCalls),
    "irq_handler_entry": Handlers,
    **dict.fromkeys(("workqueue_execute_start", "workqueue_queue_work"), WorkItems),
    "device_pm_callback_start": DeviceCallbacks,
    "initcall_start": InitCalls,
    "suspend_resume": SuspendSteps,
}
