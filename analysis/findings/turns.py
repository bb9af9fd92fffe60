"""Turns of a loop that has neither spans nor a beat: the work between one rest and the next."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Columns, where
from ...core.columns import length
from ...core.model import Array, Kind
from ...index.reading.store import Events
from ..explain.path import strangers
from ..explain.stretch import Stretch
from ..explain.subjects import Place, Subject
from ..explain.threads import ends_of, threads_of
from ..scope.selection import restrict
from ..timeline.busy import busy_of
from ..timeline.waits import are_idle, are_waits
from .slow import least_loss
from .suspect import MOST_REPEATS, MS, Loop, Run, Suspect

TURN = "turn"
_THREADS_JUDGED = 8
_MOST_EVENTS = 1 << 18
_LEAST_TURNS = 12
_SETTLING = 3
"""The first few turns may be a set-up."""
_TIMES_P90, _LEAST_NS = 8, 30 * MS
_RARE = 20
_REST = 4
"""How many intervals without a sample at work make a rest."""


def slow_turns(run: Run, loops: list[Loop]) -> Iterator[Suspect]:
    """Rare ones, on the busiest threads that rest for most of the time."""
    least = max(least_loss(run), _LEAST_NS)
    for thread in _threads(run, {loop.thread for loop in loops}):
        rests = _rests(Stretch(run.index, thread, run.start, run.end, exact=True), run)
        if not rests or length(rests) <= _LEAST_TURNS:
            continue
        pauses = rests["end"] - rests["start"]
        rests = where(rests, pauses * 4 >= np.median(pauses))  # a far shorter one is part of a turn
        starts, ends = rests["end"][:-1], rests["start"][1:]
        lengths = ends - starts
        order = np.argsort(lengths, kind="stable").tolist()
        usual, p90 = order[(len(order) - 1) // 2], lengths[order[len(order) * 9 // 10]]
        slow = np.flatnonzero(lengths >= max(p90 * _TIMES_P90, lengths[usual] + least))
        slow = slow[slow >= _SETTLING]
        if lengths.sum() * 2 > ends[-1] - starts[0] or len(slow) > min(max(len(order) // _RARE, 1), MOST_REPEATS):
            continue
        typical = Place(thread, int(starts[usual]), max(int(ends[usual]), int(starts[usual]) + 1))
        for each in slow.tolist():
            this = Place(thread, int(starts[each]), int(ends[each]))
            subject = Subject(TURN, this, typical, len(order), noun="stretch")
            lost = int(lengths[each] - lengths[usual])
            yield Suspect("slow", subject, lost, int(rests["id"][each]), is_indirect=True)


def is_a_turn(suspect: Suspect) -> bool:
    return suspect.kind == "slow" and suspect.subject.this.span is None


def _threads(run: Run, beating: set[int]) -> list[int]:
    """Of processes with no spans of their own, which would tell it better."""
    index, threads, busy = run.index, threads_of(run.index), busy_of(run.index).total
    rows, catalog = np.flatnonzero(index.rows.kind == Kind.SPAN), index.catalog.threads
    is_own = ~threads.are_calls(index.events(index.pages["event"][index.rows.pages[rows]]))
    with_spans = {catalog[thread].pid for thread in set(threads.of_row[rows[is_own]].tolist())}
    wanted = [
        t
        for t in np.flatnonzero(run.has_thread & ~strangers(index)).tolist()
        if t not in beating and catalog[t].pid not in with_spans
    ]
    wanted = [t for t in wanted if catalog[t].tid is not None and not catalog[t].is_idle]
    busiest = sorted(wanted, key=lambda thread: -busy[thread])[:_THREADS_JUDGED]
    return list(dict.fromkeys(threads.during(thread, run.start, run.end) for thread in busiest))


def _rests(whole: Stretch, run: Run) -> Columns:
    """The waiting call that takes most time in all; without calls, its sleeps; without those, gaps in its samples."""
    index = whole.index
    rows = next((rows for rows in (whole.rows.calls, whole.rows.states) if len(rows)), whole.rows.samples)
    if index.rows.count[rows].sum() > _MOST_EVENTS:
        return {}
    parts = [restrict(events, run.scope)["id"] for events, _ in whole.events(rows)]
    if not parts or not len(events := index.events(np.concatenate(parts))):
        return {}
    events = index.events(events["id"][np.argsort(events["start"], kind="stable")])
    if len(whole.rows.calls):
        return _columns(waits := events.where(are_waits(events)), _is_main_wait(waits))
    if len(whole.rows.states):
        return _columns(events, np.isin(events["name"], index.ids_of("sleeping")))
    working, interval = events.where(~are_idle(events)), busy_of(index).sample_ns
    gaps = np.flatnonzero(np.diff(times := working["start"]) > _REST * interval)
    return {"start": times[gaps] + interval, "end": times[gaps + 1], "id": working["id"][gaps + 1]}


def _is_main_wait(waits: Events) -> Array:
    _, places = np.unique(waits["name"], return_inverse=True)
    found: Array = places == np.bincount(places, ends_of(waits) - waits["start"], 1).argmax()
    return found


def _columns(events: Events, wanted: Array) -> Columns:
    return {"start": events["start"][wanted], "end": ends_of(events)[wanted], "id": events["id"][wanted]}
