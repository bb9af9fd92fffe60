"""The second round: going through what recorders put aside, in order of time."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from itertools import chain
from typing import Protocol

import numpy as np

from ...core.arrays import concatenate, unique, where
from ...core.external_sort import Run, split_runs
from ...core.model import MAX_TIME_NS
from ..contract import Sink, StartOver, Work
from .callbacks import Callbacks
from .calls import Calls
from .devices import Devices
from .lives import build_thread_table
from .lookup import Lookup, labels, last_rows
from .marks import Marks
from .pairs import INSTANT, pairing
from .process_marks import ProcessMarks
from .row_writer import Recording
from .rows import Family, Mark, Op, Rows
from .samples import Samples
from .scheduler import CpuTracks, ThreadStates
from .sightings import Evidence
from .threads import CurrentThreads, ThreadTable

_MARK_TASK_ROWS = 1 << 19
_MAX_MARK_TASKS = 4


class _Player(Protocol):
    def resume(self, table: ThreadTable) -> None:
        """Go on with the threads known by now. Raises `StartOver` if they contradict what it has given."""

    def add(self, rows: Rows) -> None:
        """The next window. It may hold switches besides the player's own rows."""

    def finish(self, end_ns: int) -> None: ...


def replay(work: Work, recordings: Iterable[Recording]) -> ThreadTable:
    """For a trace that does not grow: the recordings of all its streams."""
    whole = Replay()
    for recording in recordings:
        whole.add(recording)
    return whole.finish(work)


class Replay:
    """Plays each family of rows. For a growing trace the players stay, and go on where they stopped."""

    def __init__(self) -> None:
        self._whole = Recording()
        """Its runs are those that have not been played."""
        self._players: dict[Family, tuple[_Player, CurrentThreads]] = {}
        self._table: ThreadTable | None = None
        self._played_until_ns = -MAX_TIME_NS
        self._facts_used: object = None

    def add(self, recording: Recording) -> None:
        if self._players and any(r.first[0] < self._played_until_ns for runs in recording.runs.values() for r in runs):
            raise StartOver
        self._whole.update(recording)

    def settle(self, work: Work, until_ns: int) -> ThreadTable:
        """Emit the rows from before a time."""
        self._table = table = self._thread_table(work.out, may_grow=True)
        self._played_until_ns, self._facts_used = max(self._played_until_ns, until_ns), deepcopy(self._facts())
        due: defaultdict[Family, list[Run]] = defaultdict(list)
        for family, runs in self._whole.runs.items():
            due[family], self._whole.runs[family] = split_runs(runs, until_ns)
        for family in Family:
            if isinstance(player := self._play(work, table, family, due[family], due[Family.SWITCHES]), Calls):
                player.flush()
        return table

    def finish(self, work: Work) -> ThreadTable:
        """Emit all the rest, with the families side by side, and name the threads."""
        table, runs = self._thread_table(work.out, may_grow=False), self._whole.runs
        self._whole.evidence = Evidence()  # its memory is needed for the descriptions
        # Marks do not depend on one another, but each task may have to follow all the switches.
        shares = 1 if self._players else min(_count(runs[Family.MARKS]) // _MARK_TASK_ROWS + 1, _MAX_MARK_TASKS)
        counts = dict.fromkeys(Family, 1) | {Family.MARKS: shares}
        tasks = [(family, runs[family][share::count]) for family, count in counts.items() for share in range(count)]
        switches = runs[Family.SWITCHES]

        def size(task: tuple[Family, list[Run]]) -> int:
            return _count(task[1] + switches if task[0] == Family.WAKES else task[1])

        def play(task: tuple[Family, list[Run]], _: Sink) -> None:
            self._play(work, table, *task, switches).finish(self._whole.last_ns)
            del self._players[task[0]]

        work.map(play, sorted(tasks if self._players else filter(size, tasks), key=size, reverse=True))
        table.describe(work.out)
        return table

    def _facts(self) -> object:
        """All but threads and partners that players take from the whole trace."""
        whole = self._whole
        on_cpus = (whole.needs_switches, whole.first_switches) if whole.needs_switches else None
        return whole.interrupts, whole.disks, whole.file_tables, whole.has_faults, on_cpus

    def _thread_table(self, out: Sink, may_grow: bool) -> ThreadTable:
        if self._players and self._facts() != self._facts_used:
            raise StartOver
        table = build_thread_table(self._whole.evidence, out)
        if may_grow or self._table:
            earlier = self._table or table
            table.reuses.succeed(earlier.reuses, table.size)
            table.execs.succeed(earlier.execs, table.size)
        return table

    def _play(self, work: Work, table: ThreadTable, family: Family, runs: list[Run], switches: list[Run]) -> _Player:
        if family not in self._players:
            first = {cpu: thread for cpu, (_, _, thread) in self._whole.first_switches.items()}
            self._players[family] = self._new_player(family, work.out), CurrentThreads(first)
        player, current = self._players[family]
        player.resume(table)
        needs_switches = family in self._whole.needs_switches
        merges = [runs + switches if needs_switches or family == Family.WAKES else runs]
        if family == Family.MARKS and not needs_switches:
            merges = [[run] for run in runs]
        for rows in chain.from_iterable(map(work.out.in_order, merges)):
            if needs_switches:
                current.resolve(rows)
            table.identify(rows)
            threads = rows["shown"].take(last_rows(rows["shown"]))
            work.out.list_threads(threads[table.is_busy.take(threads)].tolist())
            player.add(rows)
        return player

    def _new_player(self, family: Family, out: Sink) -> _Player:
        match family:
            case Family.CALLS:
                return Calls(out, self._whole.file_tables, self._whole.has_faults)
            case Family.SWITCHES:
                return CpuTracks(out)
            case Family.WAKES:
                return ThreadStates(out)
            case Family.DEVICES:
                return Devices(out, self._whole.disks)
        calls, _ = self._players.get(Family.CALLS, (None, None))
        return _LateMarks(out, self._whole, calls if isinstance(calls, Calls) else None)


def _count(runs: list[Run]) -> int:
    return sum(run.rows.count for run in runs)


class _LateMarks:
    """Marks that waited for their thread, their partner, or the name of their interrupt or callback.

    In a growing trace, an edge inside a system call also waits for that call's begin. They pair together, and the index
    has to undo its work for an edge that comes after a later one.
    """

    def __init__(self, out: Sink, whole: Recording, calls: Calls | None) -> None:
        self._calls = calls
        self._held: list[Rows] = []
        self._out, self._whole, self._marks = out, whole, Marks(out)
        self._samples = Samples(out)
        self._interrupts = labels(out, lambda irq: whole.interrupts.get(irq, ""))
        self._pairs: dict[int, tuple[str, int]] = {}
        self._played: set[int] = set()
        """The names among `_pairs` that have been looked up."""

    def resume(self, table: ThreadTable) -> None:
        declared = set(self._whole.pairable.values())
        pairs = {id: pairing(name, declared) for id, name in self._whole.pairable.items()}
        if any(pairs[name] != self._pairs[name] for name in self._played):
            raise StartOver
        self._pairs, self._spans = pairs, labels(self._out, lambda name: pairs[name][0])
        self._edges = Lookup(lambda names: [pairs[name][1] for name in names])
        self._process_marks = ProcessMarks(self._out, table, self._whole.counters)
        self._callbacks = Callbacks(self._out, table, self._whole.callbacks)
        if held := self._held:
            self._held = []
            self._emit(concatenate(held))

    def add(self, rows: Rows) -> None:
        is_of_process = (rows["op"] == Op.COUNTER) | (rows["op"] == Op.ASYNC)
        if is_of_process.any():
            self._process_marks.emit(where(rows, is_of_process))
        if (is_sample := rows["op"] == Op.SAMPLE).any():
            self._samples.emit(where(rows, is_sample))
        rows = where(rows, (rows["op"] != Op.SWITCH) & ~is_of_process & ~is_sample)
        some = np.flatnonzero(rows["op"] == Op.PAIRABLE)
        names = rows["name"][some]
        self._played.update(unique(names).tolist())
        rows["name"][some], rows[Mark.EDGE][some] = self._spans(names), self._edges(names)
        some = np.flatnonzero(rows["op"] == Op.IRQ)
        rows["detail"][some], rows[Mark.PAIRS_APART][some] = self._interrupts(rows[Mark.IRQ][some]), 0
        if len(some := np.flatnonzero(rows["op"] == Op.CALLBACK)):
            details = self._callbacks.details(*(rows[name][some] for name in ("shown", "time", Mark.CALLBACK)))
            rows["detail"][some], rows[Mark.PAIRS_APART][some] = details, 0
        self._emit(rows)

    def finish(self, end_ns: int) -> None:
        for rows in self._held:
            self._marks.emit(rows)

    def _emit(self, rows: Rows) -> None:
        if self._calls:
            is_kernel_edge = (rows[Mark.EDGE] != INSTANT) & (rows[Mark.ON_KERNEL_TRACK] > 0)
            if (waits := is_kernel_edge & self._calls.precede(rows["thread"], rows["time"])).any():
                self._held.append(where(rows, waits))
                rows = where(rows, ~waits)
        self._marks.emit(rows)
