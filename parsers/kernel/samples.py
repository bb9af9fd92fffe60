"""Samples that wait for the replay, which tells whose they are and how long a thread then stayed off the CPU."""

import numpy as np

from ...core.arrays import concatenate, take, where
from ...core.model import Array
from ..contract import Sink, Values
from .lookup import thread_tracks
from .marks import KERNEL_TRACK
from .rows import Op, Rows, Sample, Timelines
from .threads import ThreadTable

OFF_CPU_TRACK = "off CPU"
_KEPT = ("time", "locator", "shown", "name", "category", Sample.STACK)


class Samples:
    """Those that stand for no CPU time are the kernel's events, and lie apart from the others."""

    def __init__(self, out: Sink) -> None:
        self._out, self._own_tracks, self._kernel_tracks = out, thread_tracks(out), thread_tracks(out, KERNEL_TRACK)

    def emit(self, rows: Rows) -> None:
        track, cpu = self._own_tracks(rows["shown"]), rows[Sample.CPU_TIME]
        track[cpu == 0] = self._kernel_tracks(rows["shown"][cpu == 0])
        _emit(self._out, rows, track, rows[Sample.WEIGHT], cpu)


class TimeOffCpu:
    """Gives each stack with which a thread left the CPU the weight of the time until it was back."""

    def __init__(self, out: Sink) -> None:
        self._out, self._tracks = out, thread_tracks(out, OFF_CPU_TRACK)
        self._latest = Timelines(*_KEPT)
        """A thread's return has no stack."""

    def resume(self, table: ThreadTable) -> None:
        self._latest.grow(table.size)
        self._is_busy = table.is_busy

    def add(self, rows: Rows, changes: Rows, is_return: Array) -> None:
        """A window's rows, and the changes of state that they make."""
        if not (is_off_cpu := rows["op"] == Op.OFF_CPU).any() and not self._latest.latest[Sample.STACK].any():
            return
        thread, time = changes["thread"][is_return], changes["time"][is_return]
        returns = dict.fromkeys(_KEPT, np.zeros_like(time)) | {"thread": thread, "time": time}
        steps = concatenate([returns, where(rows, is_off_cpu)])
        steps = take(steps, np.lexsort((steps["time"], steps["thread"])))
        self._emit(self._latest.advance(steps["thread"], steps), steps["time"], self._is_busy.take(steps["thread"]))

    def finish(self, end_ns: int, is_alive: Array) -> None:
        self._emit(self._latest.latest, end_ns, is_alive)

    def _emit(self, rows: Rows, end: Values, waits: Array) -> None:
        """A thread that has ended waits for nothing, and neither does an idle CPU."""
        rows = where(rows | {"weight": (end - rows["time"]) * waits}, rows[Sample.STACK] > 0)
        _emit(self._out, rows, self._tracks(rows["shown"]), rows["weight"], 0)


def _emit(out: Sink, rows: Rows, track: Array, weight: Array, cpu: Values) -> None:
    time, name, category, locator = (rows[key] for key in ("time", "name", "category", "locator"))
    weight = np.maximum(weight, 1)
    out.samples(time, rows[Sample.STACK], weight, 1, cpu, track=track, name=name, category=category, locator=locator)
