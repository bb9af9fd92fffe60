"""Anything that keeps a steady beat, and the beats that came late."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Columns, concatenate, run_lengths, run_starts, take
from ...core.columns import length, sort_table
from ...core.model import Array, Kind, Role
from ...index.reading.search import busy_between, search_rows
from ...index.reading.store import BlockEvents, Events, Index, kept_on_index
from ..explain.links.scheduler import has_wake_ups
from ..explain.subjects import a_period
from ..explain.system_calls import calls_of
from ..explain.threads import event_of, threads_of
from ..scope.completeness import loss_times
from ..scope.selection import select
from ..timeline.navigation import events_at
from ..timeline.waits import are_waits, is_wait
from .suspect import IDLE_BEATS, MOST_REPEATS, MS, Loop, Run, Suspect

_SHORTEST_PERIOD = MS // 2
_LEAST_BEATS = 12
_ON_TIME = 0.15
"""How far from the median a period may be."""
_STEADY = 0.7
"""The share of periods that must be on time. They must also fill half of the time, or they are only bursts."""
_LATE = 0.35
_LEAST_TURNS, _SAME_LOAD = 8, 0.15
_EVENTS_AT_ONCE = 1 << 19
_SERIES_JUDGED = 400


def beats(run: Run) -> tuple[list[Suspect], list[Loop]]:
    """A *series* is the starts of one name on one track; or of a thread's states, the moments when it goes to sleep."""
    suspects, loops = list[Suspect](), list[Loop]()
    for table in _batches(run):
        firsts = run_starts(table["series"])
        counts = run_lengths(firsts, length(table))
        for first, count in _likely(table["time"], firsts, counts):
            series = take(table, slice(first, first + count))
            periods = np.diff(series["time"])
            usual = int(np.argpartition(periods, (len(periods) - 1) // 2)[(len(periods) - 1) // 2])
            median = int(periods[usual])
            on_time = np.flatnonzero(np.abs(periods - median) <= median * _ON_TIME)
            is_steady = len(on_time) >= len(periods) * _STEADY and periods[on_time].sum() * 2 >= periods.sum()
            if is_steady and median >= _SHORTEST_PERIOD and len(on_time) >= _LEAST_BEATS - 2:
                thread = event_of(run.index, int(series["id"][usual])).thread
                first = _first_beat(run.index, series["id"], periods, on_time)
                start, end = series["time"][[first, on_time[-1] + 1]].tolist()
                loops.append(Loop(thread, start, end, median))
                suspects += _late(run, series, periods, usual, on_time)
    return suspects, [loop for loop in loops if not _only_retries(run.index, loop)]


def _first_beat(index: Index, ids: Array, periods: Array, on_time: Array) -> int:
    """Some beats and then a long pause, as when a page is first painted, are not yet the loop. A slow beat is."""
    pauses = np.flatnonzero(periods[: len(periods) // 4] >= IDLE_BEATS * periods[on_time[0]])
    pauses = pauses[index.events(ids[pauses])["duration"] * 2 < periods[pauses]]
    return int(on_time[on_time.searchsorted(pauses.max(initial=0))])


@kept_on_index(64)
def _only_retries(index: Index, loop: Loop) -> bool:
    """It fails at something and sleeps, and does nothing else. That is a wait, and not the program's steady work."""
    last = threads_of(index).calls_before(loop.thread, (loop.start + loop.end) // 2, 8)
    if sum(is_wait(event.name) for event in last) < 3:
        return False
    calls = calls_of(index, last)
    return any(call.has_failed for call in calls) and all(call.has_failed or call.sleeps for call in calls)


def _batches(run: Run) -> Iterator[Columns]:
    """In order of series and time. A series that goes on in the next batch counts as two."""
    waiting: list[Columns] = []
    for events in select(run.index, run.scope, [Kind.SPAN, Kind.INSTANT, Kind.ACTIVITY]):
        if len(events := _sparse(events)):
            series = events["track"] << 32 | events["name"]
            waiting.append({"series": series, "time": events["start"], "id": events["id"]})
        if sum(map(length, waiting)) >= _EVENTS_AT_ONCE:
            yield sort_table(concatenate(waiting), "series", "time")
            waiting = []
    if waiting:
        yield sort_table(concatenate(waiting), "series", "time")


def _sparse(events: BlockEvents) -> BlockEvents:
    """Without the names that are too frequent in their block to be a beat, which in a dense trace is nearly all."""
    index, block = events.index, events.block
    tracks = int(index.blocks["last_track"][block] - index.blocks["first_track"][block]) + 1
    most = tracks * (int(index.blocks["last"][block] - index.blocks["first"][block]) // _SHORTEST_PERIOD + 2)
    if most < len(events):
        names = events["name"] - events["name"].min()
        events = events.where(np.bincount(names).take(names) <= most)
    if events.kind is Kind.ACTIVITY:
        return events.where(_tracks(index)["woken"][events["track"]] & np.isin(events["name"], _sleeping(index)))
    is_own = _tracks(index)["own"][events["track"]]
    return events.where(is_own if is_own.all() else is_own | threads_of(index).are_calls(events))


@kept_on_index(1)
def _tracks(index: Index) -> Columns:
    """Masks: those of a program's `own` events, as the kernel's may be an interrupt's; the states of threads that are
    `woken`, unless no wake-up was recorded."""
    tracks, rows = index.catalog.tracks, index.rows
    has_flows = np.isin(np.arange(len(tracks)), rows.track[rows.kind == Kind.FLOW])
    is_state = index.track_roles == Role.STATE
    return {
        "own": np.array([track.role is Role.THREAD and track.name != "kernel" for track in tracks], bool),
        "woken": is_state & has_flows if has_wake_ups(index) else is_state,
    }


@kept_on_index(1)
def _sleeping(index: Index) -> list[int]:
    return index.ids_of("sleeping")


def _likely(times: Array, firsts: Array, counts: Array) -> Iterator[tuple[int, int]]:
    """The series in which many periods are like the one before them, those that last longest first."""
    periods = np.diff(times, append=times[-1])
    is_like = (np.abs(np.diff(periods, prepend=0)) <= periods * 2 * _ON_TIME) & (periods >= _SHORTEST_PERIOD)
    steady = np.add.reduceat(is_like.astype(np.int32), firsts)
    likely = np.flatnonzero((counts >= _LEAST_BEATS) & (steady * 2 >= counts))
    lasts = times[firsts[likely] + counts[likely] - 1] - times[firsts[likely]]
    chosen = likely[np.argsort(-lasts, kind="stable")[:_SERIES_JUDGED]]
    return zip(firsts[chosen].tolist(), counts[chosen].tolist(), strict=True)


def _late(run: Run, series: Columns, periods: Array, usual: int, on_time: Array) -> Iterator[Suspect]:
    """Between the first few beats on time and the last few: a loop starts and stops irregularly."""
    index, median = run.index, int(periods[usual])
    least = max(median * _LATE, min(8 * MS, run.duration // 20), MS)
    if periods.max() - median < least:
        return
    usual_jitter, wide_jitter = np.quantile(np.abs(periods - median), [0.5, 0.85])
    late = np.flatnonzero(periods - median >= max(least, 10 * usual_jitter, 5 * wide_jitter))
    late = late[(late > on_time[2]) & (late < on_time[-1])]
    if not 0 < len(late) <= len(periods) // 6:
        return
    ids, times = series["id"], series["time"]
    opener = index.events(int(ids[usual]))
    losses = loss_times(index, int(opener["thread"][0]))  # a beat that was lost is not a late one
    late = late[losses.searchsorted(times[late]) == losses.searchsorted(times[late + 1], "right")]
    late = late[~_are_skipped(index, opener, times, late, usual)]
    is_indirect = bool(
        opener["kind"][0] == Kind.ACTIVITY or threads_of(index).are_calls(opener)[0] or are_waits(opener)[0]
    )
    spread = int(len(on_time) < len(periods) * 0.85 or len(late) > max(len(periods) // 40, 1))
    name = index.string(int(opener["name"][0]))
    for place in late[np.argsort(-periods[late], kind="stable")[:MOST_REPEATS]].tolist():
        own, typical = ((int(times[at]), int(times[at + 1])) for at in (place, usual))
        subject = a_period(name, int(opener["thread"][0]), own, typical, len(periods))
        yield Suspect(
            "late", subject, int(periods[place]) - median, int(ids[place]), is_indirect=is_indirect, spread=spread
        )


def _are_skipped(index: Index, opener: Events, times: Array, late: Array, usual: int) -> Array:
    """Where a beat lies inside the turns of a faster loop, which went on at its usual pace and load, nothing was held
    up. Something that now and then falls due, such as a garbage collection, was only not due."""
    if opener["kind"][0] == Kind.ACTIVITY:
        return np.zeros(len(late), bool)
    period, rows = times[usual + 1] - times[usual], threads_of(index).rows(int(opener["thread"][0])).spans
    around = events_at(index, rows, int(times[usual]))
    around = around.where((around["id"] != opener["id"][0]) & (around["duration"] < 2 * period))
    if not len(around):
        return np.zeros(len(late), bool)
    starts, ends = (times[np.append(usual, late) + step] for step in (0, 1))
    row = np.full(len(starts), around["row"][around["duration"].argmax()])
    turns = search_rows(index, row, ends) - search_rows(index, row, starts)
    load, room = busy_between(index, row, starts, ends) / (ends - starts), turns[0] * ((ends - starts) / period - 1)
    # `room` is how many more turns the extra time would hold.
    goes_on: Array = ((turns - turns[0] >= room / 2) & (np.abs(load - load[0]) <= _SAME_LOAD))[1:]
    return goes_on & bool(turns[0] >= _LEAST_TURNS)
