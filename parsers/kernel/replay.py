"""The second round: going through what recorders put aside, in order of time."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..contract import Sink, Work
from .calls import Calls
from .devices import Devices
from .lives import take_census
from .lookup import Lookup, labels, last_rows
from .marks import Marks
from .notebook import Recording
from .pages import Page, in_order
from .pairs import pairing
from .process_marks import ProcessMarks
from .rows import Family, Op, Rows, where
from .scheduler import CpuTracks, ThreadStates
from .threads import Census, CurrentThreads

_WINDOW_PAGES = 6
_MARK_TASK_PAGES = 64
_MAX_MARK_TASKS = 4


class _Player(Protocol):
    def add(self, rows: Rows) -> None:
        """The next window. It may hold switches besides the player's own rows."""

    def finish(self, end_ns: int) -> None: ...


class _Task(NamedTuple):
    family: Family
    pages: list[Page]
    make: Callable[[Sink], _Player]


def replay(work: Work, recordings: Iterable[Recording]) -> Census:
    """Emit all that recorders put aside, and name their threads. Call it once, with the recordings of all streams."""
    whole = Recording()
    for recording in recordings:
        whole.update(recording)
    census, pages = take_census(whole.evidence, work.out), whole.pages
    switches = pages[Family.SWITCHES]
    tasks = [
        _Task(Family.CALLS, pages[Family.CALLS], lambda out: Calls(out, census, whole.file_tables, whole.has_faults)),
        _Task(Family.WAKES, pages[Family.WAKES] + switches, lambda out: ThreadStates(out, census)),
        _Task(Family.SWITCHES, switches, lambda out: CpuTracks(out, census)),
        _Task(Family.DEVICES, pages[Family.DEVICES], lambda out: Devices(out, whole.disks)),
        *(
            _Task(Family.MARKS, some, lambda out: _LateMarks(out, whole, census))
            for some in _share(pages[Family.MARKS])
        ),
    ]

    def play(task: _Task, out: Sink) -> None:
        player = task.make(out)
        current = CurrentThreads({cpu: thread for cpu, (_, _, thread) in whole.first_switches.items()})
        needs_switches = task.family in whole.needs_switches
        extra = switches if needs_switches and task.family != Family.WAKES else []
        for rows in in_order(task.pages + extra, _WINDOW_PAGES if work.chunk_bytes > 1 << 16 else 1):
            if needs_switches:
                current.resolve(rows)
            census.identify(rows)
            threads = rows["shown"].take(last_rows(rows["shown"])).tolist()
            out.list_threads([thread for thread in threads if not census.is_idle(thread)])
            player.add(rows)
        player.finish(whole.last_ns)

    work.map(play, sorted((task for task in tasks if task.pages), key=lambda task: -len(task.pages)))
    census.describe(work.out)
    return census


def _share(pages: Sequence[Page]) -> list[list[Page]]:
    """Marks do not depend on one another, but each task may have to follow all the switches."""
    count = min(len(pages) // _MARK_TASK_PAGES + 1, _MAX_MARK_TASKS)
    return [list(pages[task::count]) for task in range(count)]


class _LateMarks:
    """Marks that waited for their thread, their partner or their interrupt's name."""

    def __init__(self, out: Sink, whole: Recording, census: Census) -> None:
        declared = set(whole.pairable.values())
        self._marks, self._process_marks = Marks(out), ProcessMarks(out, census, whole.counters)
        self._spans = labels(out, lambda name: pairing(whole.pairable[name], declared)[0])
        self._edges = Lookup(lambda names: [pairing(whole.pairable[name], declared)[1] for name in names])
        self._interrupts = labels(out, lambda irq: whole.interrupts.get(irq, ""))

    def add(self, rows: Rows) -> None:
        is_of_process = (rows["op"] == Op.COUNTER) | (rows["op"] == Op.ASYNC)
        if is_of_process.any():
            self._process_marks.emit(where(rows, is_of_process))
        rows = where(rows, (rows["op"] != Op.SWITCH) & ~is_of_process)
        some = np.flatnonzero(rows["op"] == Op.PAIRABLE)
        names = rows["name"][some]
        rows["name"][some], rows["b"][some] = self._spans(names), self._edges(names)
        some = np.flatnonzero(rows["op"] == Op.IRQ)
        rows["detail"][some], rows["c"][some] = self._interrupts(rows["c"][some]), 0
        self._marks.emit(rows)

    def finish(self, end_ns: int) -> None:
        pass
