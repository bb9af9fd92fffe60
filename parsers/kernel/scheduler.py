"""Switches and wakes to thread states, CPU tracks and the flows from wakers to the woken."""

from enum import IntEnum

import numpy as np

from ...core.arrays import group_order, run_edges, take, where
from ...core.model import BY_THREAD, THREAD_STATES, Array, FlowStep, Problem, Role
from ...core.numbering import integers
from ..contract import Sink, StartOver
from .lookup import labels, system_tracks, thread_tracks
from .marks import KERNEL_TRACK
from .rows import OTHER_THREAD, Op, Rows, Switch, Timelines, Wake, grown, previous
from .samples import TimeOffCpu
from .threads import NO_CPU, ThreadTable

MISSED_SWITCH = Problem(
    "missed_switch", "A CPU switched from a thread that it was not known to run: switches were lost or filtered out."
)
HARD_INTERRUPT, SOFT_INTERRUPT, NMI = 0x08, 0x10, 0x40
"""Bits of an event's `common_flags`."""
DEAD_STATES = 0x30
"""The bits of `prev_state` that mean death in every kernel. 0x40 and 0x80 have also meant parked and idle."""
STATES_BY_LETTER = np.ones(256, np.int64)
"""Bits that stand for the first of the letters that a state is printed as."""
STATES_BY_LETTER[list(b"RDXZx")] = 0, 2, 0x10, 0x20, 0x40
IDLE_STATE = 0x402
"""`D|N`: an idle kernel thread."""
_EARLY_WAKE_NS = 1_000_000
"""A waker spins with interrupts off until its thread has left the CPU, so an older wake is not that of this sleep."""
_LONG_START_NS = 10_000_000
"""States start at a thread's first switch, unless it was seen to run this long before, and so would look idle."""
_WAKE_COLUMNS = ("waker", "flags", "wake_time", "wake_locator")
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
    EXITED = 6
    """It is no switch, and those that follow as the thread is torn down are ignored."""


class _Side(IntEnum):
    """A thread's part in a switch or a wake."""

    DISPLACED = 0
    """The CPU ran it last, so the switch that took it off was missed, and its state is no longer known."""
    LEAVING = 1
    ARRIVING = 2
    WOKEN = 3


_STATES_BY_SIDE = np.array([State.NONE, State.NONE, State.RUNNING, State.RUNNABLE])


def state_bits(letters: str) -> int:
    return IDLE_STATE if letters.startswith("D|N") else int(STATES_BY_LETTER[letters.encode()[0]])


def states_after(task_state: Array) -> Array:
    """The `State` of threads that were switched out, from the kernel's bits. A high bit marks pre-emption."""
    tests = {
        State.RUNNABLE: task_state & 0xFF == 0,
        State.SLEEPING: task_state & IDLE_STATE == IDLE_STATE,
        State.BLOCKED: task_state & 2 > 0,
        State.NONE: task_state & 0x70 > 0,
        State.SLEEPING_OR_DEAD: task_state == 128,
    }
    return np.select(list(tests.values()), list(tests), State.SLEEPING)


class ThreadStates:
    def __init__(self, out: Sink) -> None:
        self._out = out
        self._threads = Timelines("time", "locator", "state", "cpu", *_WAKE_COLUMNS)
        self._wakes = Timelines("side", *_WAKE_COLUMNS)
        """Unlike `_threads`, it also has the wakes that found their thread awake."""
        self._cpus = Timelines("thread", size=NO_CPU + 1)
        self._dying_since = self._exited_at = self._seen_at = integers([])
        self._off_cpu = TimeOffCpu(out)
        self._names = out.strings(["", *THREAD_STATES])
        self._contexts = labels(out, _context)
        self._tracks, self._kernel_tracks = thread_tracks(out, role=Role.STATE), thread_tracks(out, KERNEL_TRACK)

    def resume(self, table: ThreadTable) -> None:
        self._execs, self._has_states = table.execs, table.is_busy
        self._threads.grow(table.size)
        self._wakes.grow(table.size)
        self._dying_since = grown(self._dying_since, table.size, _NEVER)
        self._exited_at = grown(self._exited_at, table.size, _NEVER)
        self._seen_at = grown(self._seen_at, table.size, _NEVER)
        self._off_cpu.resume(table)

    def add(self, rows: Rows) -> None:
        changes = self._changes(rows)
        before = self._threads.advance(changes["thread"], changes)
        self._add_long_starts(rows, changes, before)
        thread, time, state = changes["thread"], changes["time"], before["state"]
        woken = np.flatnonzero((changes["state"] == State.RUNNING) & (before["waker"] > 0))
        state[woken] = State.RUNNABLE  # also where the wake came just before the switch out, and no other followed
        switched_out = changes["side"] == _Side.LEAVING
        ran = switched_out & (state == State.RUNNING)
        ended = {name: before[name] for name in ("time", "locator", "state")} | {"thread": thread, "end": time}
        self._emit(where(ended | {"key": ran}, ran | ((state != State.NONE) & (time > before["time"]))))
        unseen = take(changes, np.flatnonzero(switched_out & ~ran))
        ones = np.ones_like(unseen["time"])
        self._emit(unseen | {"state": ones * State.RUNNING, "end": unseen["time"], "key": ones})
        self._link(take(before, woken), take(changes, woken))
        self._off_cpu.add(rows, changes, changes["side"] == _Side.ARRIVING)

    def finish(self, end_ns: int) -> None:
        last = self._threads.latest | {"thread": np.arange(len(self._has_states))}
        self._off_cpu.finish(end_ns, last["state"] != State.NONE)
        last = where(last, last["state"] != State.NONE)
        self._emit(last | {"end": np.maximum(last["time"], end_ns), "key": np.zeros_like(last["time"])})

    def _add_long_starts(self, rows: Rows, changes: Rows, before: Rows) -> None:
        seen = np.flatnonzero(rows["op"] == Op.SEEN)
        np.minimum.at(self._seen_at, rows["thread"][seen], rows["time"][seen])
        firsts = np.flatnonzero((before["time"] == 0) & (changes["side"] <= _Side.LEAVING))
        firsts = firsts[self._seen_at[changes["thread"][firsts]] < changes["time"][firsts] - _LONG_START_NS]
        before["state"][firsts], before["time"][firsts] = State.RUNNING, self._seen_at[changes["thread"][firsts]]
        before["locator"][firsts] = changes["locator"][firsts]

    def _changes(self, rows: Rows) -> Rows:
        """By thread and time. A switch makes one for each `_Side`; a wake one, unless its thread can run already."""
        is_on_any_cpu, is_wake = rows["op"] == Op.THREAD_SWITCH, rows["op"] == Op.WAKE
        is_switch = (rows["op"] == Op.SWITCH) | is_on_any_cpu
        other = rows[OTHER_THREAD]
        sides = [self._displaced(rows), rows["thread"] * is_switch, other * is_switch, other * is_wake]
        thread = np.stack(sides, axis=1).ravel()
        kept = np.flatnonzero(self._has_states.take(thread))
        kept = kept.take(group_order(thread.take(kept)))
        row, side = kept >> 2, kept & 3
        state = np.where(side == _Side.LEAVING, self._settle_deaths(rows).take(row), _STATES_BY_SIDE.take(side))
        changes = {"thread": thread.take(kept), "side": side, "state": state, "row": row, "cpu": rows["cpu"].take(row)}
        changes = self._until_exits(where(changes, self._are_real(changes)), rows["time"])

        thread, state, row, wakes = (
            changes["thread"],
            changes["state"],
            changes.pop("row"),
            changes["side"] == _Side.WOKEN,
        )
        changes |= take({name: rows[name] for name in ("time", "locator")}, row)
        changes |= {"waker": rows["shown"].take(row) * wakes, "flags": rows[Wake.FLAGS].take(row)}
        changes |= {"wake_time": changes["time"].copy(), "wake_locator": changes["locator"].copy()}
        self._pass_on_wakes(changes, wakes & (rows[Wake.IS_SECOND_HALF].take(row) > 0))
        firsts, _ = run_edges(thread)
        before = previous(state, firsts, self._threads.latest["state"][thread[firsts]])
        is_needless = wakes & ((before == State.RUNNING) | (before == State.RUNNABLE))
        if is_on_any_cpu.any():
            is_needless |= (state == State.RUNNING) & (before == State.RUNNING) & is_on_any_cpu.take(row)
        return where(changes, ~is_needless)

    def _until_exits(self, changes: Rows, times: Array) -> Rows:
        """An exit ends a program and not its tid, which another thread of the process takes over by an exec."""
        exits = changes["state"] == State.EXITED
        if not exits.any() and self._exited_at.min(initial=_NEVER) == _NEVER:
            return changes
        time = times.take(changes["row"])
        shown = self._execs.at(changes["thread"], time)
        np.minimum.at(self._exited_at, shown[exits], time[exits])
        changes["side"][exits], changes["state"][exits] = _Side.DISPLACED, State.NONE
        return where(changes, time <= self._exited_at.take(shown))

    def _displaced(self, rows: Rows) -> Array:
        """For each switch, the thread that the CPU was last known to run, if that is not the one that leaves it."""
        switches = _switches_by_cpu(rows)
        arriving = {"thread": rows[OTHER_THREAD].take(switches)}
        current = self._cpus.advance(rows["cpu"].take(switches), arriving)["thread"]
        displaced = np.zeros_like(rows["thread"])
        displaced[switches] = current * (current != rows["thread"].take(switches))
        return displaced

    def _are_real(self, changes: Rows) -> Array:
        """A thread that a missed switch took off a CPU may have been seen on another since, and then stays as it is."""
        side, thread, cpu = changes["side"], changes["thread"], changes["cpu"]
        is_real: Array = side != _Side.DISPLACED
        if len(doubtful := np.flatnonzero(~is_real)):
            is_switched = (side == _Side.LEAVING) | (side == _Side.ARRIVING)
            last = np.maximum.accumulate(np.arange(len(side)) * is_switched).take(doubtful)
            own, latest = thread.take(doubtful), self._threads.latest
            is_here = is_switched.take(last) & (thread.take(last) == own)
            state, last_cpu = (
                np.where(is_here, changes[key].take(last), latest[key].take(own)) for key in ("state", "cpu")
            )
            is_real[doubtful] = (state == State.RUNNING) & (last_cpu == cpu.take(doubtful))
        return is_real

    def _pass_on_wakes(self, changes: Rows, is_second_half: Array) -> None:
        """A waker on another CPU can come just before its thread has left its own. The switch out then holds the wake.

        So does a `sched_wakeup` just after that, which the kernel may run in an interrupt on the thread's CPU.
        """
        thread, time, (firsts, lasts) = changes["thread"], changes["time"], run_edges(changes["thread"])
        carried = self._wakes.latest

        def before(key: str) -> Array:
            return previous(changes[key], firsts, carried[key][thread[firsts]])

        is_asleep = (changes["state"] == State.SLEEPING) | (changes["state"] == State.BLOCKED)
        side = before("side")
        for takers in (is_asleep & (side == _Side.WOKEN), is_second_half & (side == _Side.LEAVING)):
            if takers.any():
                is_recent = (before("waker") > 0) & (time - before("wake_time") <= _EARLY_WAKE_NS)
                rows = np.flatnonzero(takers & is_recent)
                for key in _WAKE_COLUMNS:
                    changes[key][rows] = before(key).take(rows)
        for key, latest in carried.items():
            latest[thread[lasts]] = changes[key][lasts]

    def _settle_deaths(self, rows: Rows) -> Array:
        """The state of each thread that is switched out."""
        dying = np.flatnonzero(rows["op"] == Op.DYING)
        np.minimum.at(self._dying_since, rows[OTHER_THREAD][dying], rows["time"][dying])
        state = rows[Switch.STATE].copy()
        unsure = np.flatnonzero(state == State.SLEEPING_OR_DEAD)
        is_dead = self._dying_since[rows["thread"][unsure]] <= rows["time"][unsure]
        state[unsure] = np.where(is_dead, State.NONE, State.SLEEPING)
        self._dying_since[rows["thread"][(state == State.NONE) & (rows["op"] == Op.SWITCH)]] = _NEVER
        return state

    def _emit(self, states: Rows) -> None:
        states = self._execs.divide(states)
        start, track, name = states["time"], self._tracks(states["thread"]), self._names.take(states["state"])
        duration, key = states["end"] - start, states["key"] * states["is_last"]
        self._out.activities(start, duration, track=track, name=name, locator=states["locator"], key=key)

    def _link(self, wakes: Rows, runs: Rows) -> None:
        name, category = self._out.strings(["wakeup", "sched"]).tolist()
        key, detail = wakes["wake_locator"], self._contexts(wakes["flags"])
        for step, time, locator, track in (
            (FlowStep.OUT, wakes["wake_time"], key, self._kernel_tracks(wakes["waker"])),
            (FlowStep.IN, runs["time"], runs["locator"], self._tracks(self._execs.at(runs["thread"], runs["time"]))),
        ):
            self._out.flows(
                time, step, track=track, name=name, category=category, detail=detail, locator=locator, key=key
            )


def _context(flags: int) -> str:
    """The detail of a wake's flow; empty if the trace does not say."""
    if flags < 0:
        return ""
    names = {NMI: "NMI", HARD_INTERRUPT: "hardirq", SOFT_INTERRUPT: "softirq"}
    return next((name for bit, name in names.items() if flags & bit), BY_THREAD)


def _switches_by_cpu(rows: Rows) -> Array:
    switches = np.flatnonzero(rows["op"] == Op.SWITCH)
    return switches.take(group_order(rows["cpu"].take(switches)))


class CpuTracks:
    def __init__(self, out: Sink) -> None:
        self._out = out
        self._names = self._names_given = integers([])
        """For each thread; the second has 0 until a turn of that thread has been given."""
        self._cpus = Timelines("time", "locator", OTHER_THREAD, size=NO_CPU + 1)
        self._tracks = system_tracks(out, Role.DEVICE, lambda cpu: f"CPU {cpu % NO_CPU}")

    def resume(self, table: ThreadTable) -> None:
        self._execs, self._is_busy = table.execs, table.is_busy
        self._names_given = given = grown(self._names_given, table.size)
        self._names = np.zeros_like(given)
        self._names[list(table.keys)] = self._out.strings([table.names[t] or str(k.tid) for t, k in table.keys.items()])
        if ((given > 0) & (given != self._names)).any():
            raise StartOver

    def add(self, rows: Rows) -> None:
        switches = _switches_by_cpu(rows)
        rows = take({name: rows[name] for name in ("time", "locator", "cpu", "thread", OTHER_THREAD)}, switches)
        before = self._cpus.advance(rows["cpu"], rows)
        missed = (before[OTHER_THREAD] != rows["thread"]) & (before[OTHER_THREAD] > 0) & (rows["thread"] > 0)
        self._out.problem(MISSED_SWITCH, None, int(np.count_nonzero(missed)))
        self._emit(before | {"cpu": rows["cpu"], "end": rows["time"]})

    def finish(self, end_ns: int) -> None:
        last = self._cpus.latest
        self._emit(last | {"cpu": np.arange(NO_CPU + 1), "end": np.maximum(last["time"], end_ns)})

    def _emit(self, turns: Rows) -> None:
        turns = self._execs.divide(
            where(turns | {"thread": turns[OTHER_THREAD]}, self._is_busy.take(turns[OTHER_THREAD]))
        )
        start, thread, track = turns["time"], turns["thread"], self._tracks(turns["cpu"])
        self._names_given[thread] = name = self._names.take(thread)
        self._out.activities(
            start, turns["end"] - start, track=track, name=name, thread=thread, locator=turns["locator"]
        )
