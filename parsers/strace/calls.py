"""Lines to calls: halves are joined, and each call gets its place in time on its thread."""

import numpy as np

from ...core.arrays import Columns, concatenate, group_order, run_edges, run_numbers, running_max, take
from ...core.model import MAX_TIME_NS, Array, Problem
from ...core.numbering import integers
from ..common.descriptor_calls import Action
from ..contract import Sink
from .decoding import FAILED, NO_RETURN
from .syntax import Body

RESUMED_WITHOUT_START = Problem(
    "resumed_without_start", "A call began before the log did, so its arguments and file are unknown."
)
NEVER_RESUMED = Problem("never_resumed", "A call has no result; it is shown up to its thread's next line.")

_LONG_AGO = -(1 << 62)


class Joiner:
    """Takes tables of lines in the order of the log. A thread's last line waits for the next table if it needs it.

    A call's `moment` and `end_moment` order it among those of all threads. In one log they are the places of its
    lines; the files of `-ff` have only their times in common. Its `slack` is how far it reaches beyond its duration.
    """

    def __init__(self, *, by_time: bool) -> None:
        self._by_time = by_time
        self._waiting: list[Columns] = []
        self._handed_over: list[Columns] = []
        """Second halves of an `execve` in a thread, which resumes under the id of its leader."""
        self._ends: dict[int, int] = {}
        self._moments: dict[int, int] = {}

    def join(self, tables: list[Columns], out: Sink) -> Columns:
        return self._join([*self._waiting, *(lines | {"owner": lines["tid"]} for lines in tables)], out, last=False)

    def finish(self, out: Sink) -> Columns:
        return self._join(self._waiting + self._handed_over, out, last=True)

    def waiting(self) -> Columns:
        """The calls of one log that have begun and not been given yet, as far as their first lines tell."""
        lines = self._waiting[0]
        return lines | {"moment": lines["locator"], "end_moment": lines["locator"]}

    def _join(self, tables: list[Columns], out: Sink, *, last: bool) -> Columns:
        lines = concatenate(tables)
        tid = lines["tid"]
        if (tid[1:] < tid[:-1]).any():
            lines = take(lines, thread_order(tid))
        tid, body, name, time, duration = (lines[key] for key in ("tid", "body", "name", "time", "duration"))
        following = np.zeros_like(body)
        following[:-1] = body[1:] * (tid[1:] == tid[:-1])
        endless, begun = are_endless(lines), body == Body.FIRST_HALF
        kept = np.ones(len(tid), bool)
        if not last:
            waiting = np.flatnonzero((following == Body.NONE) & (begun | endless | (body == Body.SUPERSEDED)))
            self._waiting, kept[waiting] = [take(lines, waiting)], False
            heirs = np.flatnonzero((body == Body.SUPERSEDED) & (following == Body.RESUMED)) + 1
            if len(heirs):
                # With `-ff`, the leader's file may be read long before the thread's.
                later = self._handed_over if self._by_time else self._waiting
                later.append(take(lines, heirs) | {"tid": lines["value"][heirs - 1]})
                kept[heirs] = False

        first = np.flatnonzero(begun & (following == Body.RESUMED))
        first = first[name[first] == name[first + 1]]
        second = first + 1
        kept[second] = False
        lines["owner"][first] = lines["owner"][second]
        lines = join_halves(lines, first, second)

        orphans = np.flatnonzero((body == Body.RESUMED) & kept)
        _report(out, RESUMED_WITHOUT_START, lines["locator"][orphans])
        time[orphans] -= np.maximum(duration[orphans], 0)
        lines["effect"][orphans[lines["effect"][orphans] == Action.SPAWN]] = Action.NONE

        # Without a duration of its own, a call that does not end on its line lasts up to its thread's next.
        open_ended = (begun & (following != Body.NONE)) | (endless & (following >= Body.EXIT))
        begun[first] = False
        stretched = np.flatnonzero(open_ended & (begun | endless) & (duration < 0))
        _report(out, NEVER_RESUMED, lines["locator"][begun & open_ended & (following < Body.EXIT)])
        lines["result"][begun] = FAILED
        lines["unfinished"] = begun & ~open_ended
        np.maximum(duration, 0, out=duration)
        lines["slack"][stretched] = np.maximum(time[stretched + 1] - time[stretched], 0)
        return self._place(lines if kept.all() else take(lines, np.flatnonzero(kept)))

    def _place(self, calls: Columns) -> Columns:
        """`-t` rounds down and `-r` drifts, but no call can start before the one before it has ended."""
        tid, time, duration = calls["tid"], calls["time"], calls["duration"]
        start, end = _going_on(tid, time, duration, time + duration + calls.pop("slack"), self._ends)
        calls["time"] = np.where(calls["body"] >= Body.SIGNAL, time, start)
        calls["duration"] = np.maximum(end - start, 0)
        if self._by_time:
            length = np.maximum(calls["duration"], 1)
            start, end = _going_on(tid, start, length, start + length, self._moments)
            # Times and durations of a damaged log can add up to anything, yet every call must have its turn.
            calls["moment"], calls["end_moment"] = (
                each.clip(-MAX_TIME_NS, MAX_TIME_NS - 1) for each in (start, end - 1)
            )
        else:
            calls["moment"], calls["end_moment"] = calls["locator"], calls["end_locator"]
        return calls


def _report(out: Sink, problem: Problem, locators: Array) -> None:
    if len(locators):
        out.problem(problem, locators.min(), len(locators))


def thread_order(tid: Array) -> Array:
    return group_order(tid - tid.min())


def are_endless(lines: Columns) -> Array:
    """Such as `exit`."""
    endless: Array = (lines["body"] == int(Body.CALL)) & (lines["result"] == NO_RETURN) & (lines["duration"] < 0)
    return endless


def join_halves(lines: Columns, first: Array, second: Array) -> Columns:
    """Make calls of some first halves, in place. The table that is returned also has `end_locator`."""
    for key in ("duration", "result"):
        lines[key][first] = lines[key].take(second)
    for key in ("flags", "pair"):
        lines[key][first] = np.maximum(lines[key].take(first), lines[key].take(second))
    end_locator = lines["locator"].copy()
    end_locator[first] = end_locator.take(second)
    untimed = np.flatnonzero(lines["duration"].take(first) < 0)
    first, second = first.take(untimed), second.take(untimed)
    lines["slack"][first] = np.maximum(lines["time"].take(second) - lines["time"].take(first), 0)
    return lines | {"end_locator": end_locator}


def _going_on(tid: Array, time: Array, length: Array, reach: Array, ends: dict[int, int]) -> tuple[Array, Array]:
    """As `one_after_another`. `ends` holds how far each thread has come."""
    firsts, lasts = run_edges(tid)
    threads = tid.take(firsts).tolist()
    start, end = one_after_another(
        firsts, time, length, reach, integers([ends.get(each, _LONG_AGO) for each in threads])
    )
    ends.update(zip(threads, end.take(lasts).tolist(), strict=True))
    return start, end


def one_after_another(firsts: Array, time: Array, length: Array, reach: Array, earliest: Array) -> tuple[Array, Array]:
    """Starts and ends: each row follows the one before in its run, takes `length` and gets to `reach`."""
    total = np.cumsum(length)
    end = reach - total
    end[firsts] = np.maximum(end.take(firsts), earliest + length.take(firsts) - total.take(firsts))
    end = running_max(end, run_numbers(firsts, len(time))) + total
    before = np.roll(end, 1)
    before[firsts] = earliest
    return np.maximum(time, before), end
