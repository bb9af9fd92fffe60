"""The second round: going through what recorders put aside, in order of time."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..contract import Sink, Work
from .calls import Calls
from .devices import Devices
from .lives import build_thread_table
from .lookup import Lookup, labels, last_rows
from .marks import Marks
from .pages import Page, in_order
from .pairs import pairing
from .process_marks import ProcessMarks
from .row_writer import Recording
from .rows import Family, Mark, Op, Rows, where
from .scheduler import CpuTracks, ThreadStates
from .threads import CurrentThreads, ThreadTable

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


def replay(work: Work, recordings: Iterable[Recording]) -> ThreadTable:
    """Emit all that recorders put aside, and name their threads. Call it once, with the recordings of all streams."""
    whole = Recording()
    for recording in recordings:
        whole.update(recording)
    thread_table, pages = build_thread_table(whole.evidence, work.out), whole.pages
    switches = pages[Family.SWITCHES]
    tasks = [
        _Task(
            Family.CALLS, pages[Family.CALLS], lambda out: Calls(out, thread_table, whole.file_tables, whole.has_faults)
        ),
        _Task(Family.WAKES, pages[Family.WAKES] + switches, lambda out: ThreadStates(out, thread_table)),
        _Task(Family.SWITCHES, switches, lambda out: CpuTracks(out, thread_table)),
        _Task(Family.DEVICES, pages[Family.DEVICES], lambda out: Devices(out, whole.disks)),
        *(
            _Task(Family.MARKS, some, lambda out: _LateMarks(out, whole, thread_table))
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
            thread_table.identify(rows)
            threads = rows["shown"].take(last_rows(rows["shown"])).tolist()
            out.list_threads([thread for thread in threads if not thread_table.is_idle(thread)])
            player.add(rows)
        player.finish(whole.last_ns)

    work.map(play, sorted((task for task in tasks if task.pages), key=lambda task: -len(task.pages)))
    thread_table.describe(work.out)
    return thread_table


def _share(pages: Sequence[Page]) -> list[list[Page]]:
    """Marks do not depend on one another, but each task may have to follow all the switches."""
    count = min(len(pages) // _MARK_TASK_PAGES + 1, _MAX_MARK_TASKS)
    return [list(pages[task::count]) for task in range(count)]


class _LateMarks:
    """Marks that waited for their thread, their partner or their interrupt's name."""

    def __init__(self, out: Sink, whole: Recording, thread_table: ThreadTable) -> None:
        declared = set(whole.pairable.values())
        self._marks, self._process_marks = Marks(out), ProcessMarks(out, thread_table, whole.counters)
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
        rows["name"][some], rows[Mark.EDGE][some] = self._spans(names), self._edges(names)
        some = np.flatnonzero(rows["op"] == Op.IRQ)
        rows["detail"][some], rows[Mark.PAIRS_APART][some] = self._interrupts(rows[Mark.IRQ][some]), 0
        self._marks.emit(rows)

    def finish(self, end_ns: int) -> None:
        pass
