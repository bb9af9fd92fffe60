"""Switches and wakes to thread states, CPU tracks and the flows from wakers to the woken."""

from enum import IntEnum

import numpy as np

from ..arrays import group_order, run_edges, take
from ..contract import Sink
from ..model import THREAD_STATES, Array, FlowStep, Problem, Role
from .lookup import system_tracks, thread_tracks
from .marks import KERNEL_TRACK
from .rows import Op, Rows, Timelines, previous, where
from .threads import NO_CPU, Census

MISSED_SWITCH = Problem(
    "missed_switch", "A CPU switched from a thread that it was not known to run: switches were lost or filtered out."
)
HARD_INTERRUPT, SOFT_INTERRUPT, NMI = 0x08, 0x10, 0x40
"""Bits of an event's `common_flags`."""
_NEVER = np.iinfo(np.int64).max


class State(IntEnum):
    """The four `THREAD_STATES` come in their own order."""

    NONE = 0
    RUNNING = 1
    RUNNABLE = 2
    SLEEPING = 3
    BLOCKED = 4
    SLEEPING_OR_DEAD = 5
    """128 is an idle kernel thread since Linux 4.14, but some tracers still mean death by it."""


def states_after(task_state: Array) -> Array:
    """The `State` of threads that were switched out, from the kernel's bits. A high bit marks pre-emption."""
    tests = {
        State.RUNNABLE: task_state & 0xFF == 0,
        State.SLEEPING: task_state & 0x402 == 0x402,
        State.BLOCKED: task_state & 2 > 0,
        State.NONE: task_state & 0x70 > 0,
        State.SLEEPING_OR_DEAD: task_state == 128,
    }
    return np.select(list(tests.values()), list(tests), State.SLEEPING)


class ThreadStates:
    def __init__(self, out: Sink, census: Census) -> None:
        self._out = out
        self._has_states = census.column(lambda thread: not census.is_idle(thread)) > 0
        self._threads = Timelines(len(self._has_states), "time", "locator", "state", "waker")
        self._dying_since = np.full(len(self._has_states), _NEVER)
        self._names = out.strings(["", *THREAD_STATES])
        self._tracks, self._kernel_tracks = thread_tracks(out, role=Role.STATE), thread_tracks(out, KERNEL_TRACK)

    def add(self, rows: Rows) -> None:
        changes = self._changes(rows)
        before = self._threads.advance(changes["thread"], changes)
        thread, time, state = changes["thread"], changes["time"], before["state"]
        switched_out = (changes["state"] != State.RUNNING) & (changes["waker"] == 0)
        ran = switched_out & (state == State.RUNNING)
        ended = before | {"thread": thread, "end": time, "key": ran}
        self._emit(where(ended, ran | ((state != State.NONE) & (time > before["time"]))))
        unseen = take(changes, np.flatnonzero(switched_out & ~ran))
        ones = np.ones_like(unseen["time"])
        self._emit(unseen | {"state": ones * State.RUNNING, "end": unseen["time"], "key": ones})
        woken = np.flatnonzero((changes["state"] == State.RUNNING) & (before["waker"] > 0))
        self._link(take(before, woken), take(changes, woken))

    def finish(self, end_ns: int) -> None:
        last = self._threads.latest | {"thread": np.arange(len(self._has_states))}
        last = where(last, last["state"] != State.NONE)
        self._emit(last | {"end": np.maximum(last["time"], end_ns), "key": np.zeros_like(last["time"])})

    def _changes(self, rows: Rows) -> Rows:
        """By thread and time. A switch makes two changes; a wake one, unless its thread can run already."""
        op, count = rows["op"], len(rows["op"])
        is_switch, is_wake = op == Op.SWITCH, op == Op.WAKE
        thread, state = np.empty((2, count * 2), np.int64)
        thread[0::2], thread[1::2] = rows["thread"] * is_switch, rows["a"] * (is_switch | is_wake)
        state[0::2], state[1::2] = self._settle_deaths(rows), np.where(is_wake, State.RUNNABLE, State.RUNNING)
        kept = np.flatnonzero(self._has_states.take(thread))
        kept = kept.take(group_order(thread.take(kept)))
        thread, state, row = thread.take(kept), state.take(kept), kept >> 1
        firsts, _ = run_edges(thread)
        before = previous(state, firsts, self._threads.latest["state"][thread[firsts]])
        wakes = is_wake.take(row)
        changes = {"thread": thread, "state": state, "row": row, "waker": rows["thread"].take(row) * wakes}
        changes = where(changes, ~(wakes & ((before == State.RUNNING) | (before == State.RUNNABLE))))
        return changes | take({name: rows[name] for name in ("time", "locator")}, changes.pop("row"))

    def _settle_deaths(self, rows: Rows) -> Array:
        """The state of each thread that is switched out."""
        dying = np.flatnonzero(rows["op"] == Op.DYING)
        np.minimum.at(self._dying_since, rows["a"][dying], rows["time"][dying])
        state = rows["b"].copy()
        unsure = np.flatnonzero(state == State.SLEEPING_OR_DEAD)
        is_dead = self._dying_since[rows["thread"][unsure]] <= rows["time"][unsure]
        state[unsure] = np.where(is_dead, State.NONE, State.SLEEPING)
        self._dying_since[rows["thread"][(state == State.NONE) & (rows["op"] == Op.SWITCH)]] = _NEVER
        return state

    def _emit(self, states: Rows) -> None:
        start, track, name = states["time"], self._tracks(states["thread"]), self._names.take(states["state"])
        duration = states["end"] - start
        self._out.activities(start, duration, track=track, name=name, locator=states["locator"], key=states["key"])

    def _link(self, wakes: Rows, runs: Rows) -> None:
        name, category = self._out.strings(["wakeup", "sched"]).tolist()
        for step, points, track in (
            (FlowStep.OUT, wakes, self._kernel_tracks(wakes["waker"])),
            (FlowStep.IN, runs, self._tracks(runs["thread"])),
        ):
            time, locator, key = points["time"], points["locator"], wakes["locator"]
            self._out.flows(time, step, track=track, name=name, category=category, locator=locator, key=key)


class CpuTracks:
    def __init__(self, out: Sink, census: Census) -> None:
        self._out = out
        self._is_busy = census.column(lambda thread: not census.is_idle(thread)) > 0
        self._names = np.zeros(len(self._is_busy), np.int64)
        self._names[list(census.keys)] = out.strings([census.name(t) or str(key.tid) for t, key in census.keys.items()])
        self._cpus = Timelines(NO_CPU + 1, "time", "locator", "a")
        self._tracks = system_tracks(out, Role.DEVICE, lambda cpu: f"CPU {cpu % NO_CPU}")

    def add(self, rows: Rows) -> None:
        switches = np.flatnonzero(rows["op"] == Op.SWITCH)
        switches = switches.take(group_order(rows["cpu"].take(switches)))
        rows = take({name: rows[name] for name in ("time", "locator", "cpu", "thread", "a")}, switches)
        before = self._cpus.advance(rows["cpu"], rows)
        missed = (before["a"] != rows["thread"]) & (before["a"] > 0) & (rows["thread"] > 0)
        self._out.problem(MISSED_SWITCH, None, int(np.count_nonzero(missed)))
        self._emit(before | {"cpu": rows["cpu"], "end": rows["time"]})

    def finish(self, end_ns: int) -> None:
        last = self._cpus.latest
        self._emit(last | {"cpu": np.arange(NO_CPU + 1), "end": np.maximum(last["time"], end_ns)})

    def _emit(self, turns: Rows) -> None:
        turns = where(turns, self._is_busy.take(turns["a"]))
        start, thread, track = turns["time"], turns["a"], self._tracks(turns["cpu"])
        name = self._names.take(thread)
        self._out.activities(
            start, turns["end"] - start, track=track, name=name, thread=thread, locator=turns["locator"]
        )
