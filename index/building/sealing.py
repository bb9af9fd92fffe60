"""Snapshots of a growing trace whose cost follows its newest part: older events are sealed into blocks that stay.

    sealed          fence   held                  new
    [a][b]  [c]       |     [e][f]                [g] [h
    [main.............|.................................     open, so held too

A *seal* runs pass 2 over the runs that have been settled since the last, and sets a *fence* on each track some way
behind its newest event. What has ended by the fence is written for good. The rest is *held*: it goes back into runs, a
span that crosses the fence with its lane and the time of its sealed children. A snapshot is pass 2 over the held and
the new.

Producers write parents after their children, so a new event can fall behind a fence. That is `Late`: seals are
undone, newest first, until it fits.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, run_lengths, run_starts, take, where
from ...core.columns import length, only, sort_order
from ...core.external_sort import Run, Stored
from ...core.model import MAX_TIME_NS, Array, Edge, Kind
from ...parsers.contract import Reader
from ..layout import PILE, SEALED_PREFIX, Origin, split_row_key
from .nesting import Late, is_behind
from .run_columns import BEGIN, EDGES, NESTED_KINDS, RUN_COLUMNS, UNFINISHED, Table
from .sink import SpillSink, TaskOutput
from .tasks import TaskRunner
from .writer import (
    Blocks,
    Directory,
    Holding,
    IndexFile,
    Sealed,
    one_source,
    ordered_pages,
    pair_edges,
    write_blocks,
    write_index,
)

_MIN_HELD_SAMPLES = 2
_MAX_SETBACKS = 20
_RUNS_AFTER_DIRECTORY = 16


class _Seal(NamedTuple):
    """All that is needed to write a snapshot from one seal, or to make the next."""

    number: int
    """From 1. It names the folder of the runs that the seal has written."""
    used_runs: dict[Table, int]
    """How many of the settled runs of each table have gone into it."""
    sealed: Sealed
    """The blocks of this seal and of all before it."""
    held: TaskOutput
    """The runs that it held back, with the problems and the range of times of all that is sealed."""
    fences: dict[Kind, Array]
    """A time for each track."""
    reach: Array
    """By track, the latest end of the finished spans that cross the fence. Open ones were taken to end after it."""
    last_edges: list[tuple[int, Stored]]
    """When each pair key had its last edge, in parts, each with the latest time in it."""


_NOTHING = _Seal(0, {}, Sealed("", Blocks([], [])), TaskOutput(), {}, np.zeros(0, np.int64), [])


class Seals:
    """Sealed blocks go to a file in `folder`, and what is held to `spill`."""

    def __init__(self, folder: Path, spill: Path) -> None:
        self._folder, self._spill = folder, spill
        self._seals = [_NOTHING]
        """Those that can be gone back to. Their distances from the newest about double."""
        self._directory = Directory()
        self._next_seal_rows = 0
        """The next seal is due half a block after this many rows have been settled."""
        self._setbacks = 0
        """How often in a row a late event has undone seals."""

    def write_snapshot(
        self, path: Path, settled: TaskOutput, runner: TaskRunner, reader: Reader, origin: Origin
    ) -> None:
        """`settled` has only grown since the last call. The output of `runner` is for this snapshot alone.

        After any number of seals, each settled row is in exactly one place: in the sealed blocks of the newest, held
        by it, or in a run that it has not used. So a snapshot can be written from whichever seal is the newest, and
        from `_NOTHING`, which has no fences, it cannot fail.
        """
        provisional = runner.collect()

        def write() -> None:
            last = self._seals[-1]
            paired = _pair(last, runner, _unused(settled, last), provisional)
            write_index(
                path, paired, one_source(paired, reader, origin), last.sealed._replace(directory=self._directory)
            )

        rows, step = count_rows(settled), runner.budget.block_rows // 2
        try:
            if rows >= self._next_seal_rows + step and rows > count_rows(provisional):
                self._add(self._seal(settled, runner))
                self._extend_directory(runner)
                # A seal goes through all that is held, so wait for at least half as many new rows.
                self._next_seal_rows = max(rows, rows + count_rows(self._seals[-1].held) // 2 - step)
                write()
                self._setbacks = 0
            else:
                write()
        except Late:
            # A producer that is always late must not make every snapshot a rebuild: wait twice as long each time.
            self._next_seal_rows = rows + step * (2**self._setbacks - 1)
            self._setbacks = min(self._setbacks + 1, _MAX_SETBACKS)
            while True:
                path.unlink(missing_ok=True)
                self._undo()
                with suppress(Late) if len(self._seals) > 1 else nullcontext():
                    write()
                    break

    def _seal_folder(self, number: int) -> Path:
        return self._spill / f"seal-{number}"

    def _add(self, newest: _Seal) -> None:
        """Thin out the older seals: one whose number is divisible by 2**k stays until 2**(k + 1) more are made.

        Only its held runs are deleted. Later seals still use its blocks and pages.
        """
        for seal in self._seals[1:]:
            if newest.number - seal.number >= 2 * (seal.number & -seal.number):
                for path in {run.rows.path for runs in seal.held.runs.values() for run in runs}:
                    Path(path).unlink()
                self._seals = [other for other in self._seals if other is not seal]
        self._seals.append(newest)

    def _undo(self) -> None:
        undone = self._seals.pop()
        for number in range(self._seals[-1].number, undone.number):
            shutil.rmtree(self._seal_folder(number + 1))
        if self._directory.runs > len(self._seals[-1].sealed.blocks.pages):
            self._directory = Directory()

    def _extend_directory(self, runner: TaskRunner) -> None:
        """Later pages of a row follow its sealed ones, except in a pile: a trace with one gets no directory."""
        runs, block_rows = self._seals[-1].sealed.blocks.pages, runner.budget.block_rows
        if len(runs) < self._directory.runs + _RUNS_AFTER_DIRECTORY:
            return
        (folder := self._spill / f"directory-{os.urandom(8).hex()}").mkdir()
        out, parts, has_pile = runner.with_outputs(folder=folder).out, [], False
        for pages in ordered_pages(runs, self._directory, block_rows):
            has_pile |= bool((split_row_key(pages["row"])[2] == PILE).any())
            size = -(-length(pages) // -(-length(pages) // block_rows))  # equal parts, of at most a block each
            parts += [out.stash(take(pages, slice(first, first + size))) for first in range(0, length(pages), size)]
        self._directory = Directory() if has_pile else Directory(len(runs), tuple(parts))
        for older in set(self._spill.glob("directory-*")) - {folder}:
            shutil.rmtree(older)

    def _seal(self, settled: TaskOutput, scratch: TaskRunner) -> _Seal:
        last = self._seals[-1]
        new = _unused(settled, last)
        times = TaskOutput(new.runs, first_ns=new.first_ns, last_ns=new.last_ns)  # the rest is added to each snapshot
        paired = _pair(last, scratch, times).output
        tracks, held_rows = len(scratch.tables.values["tracks"]), scratch.budget.block_rows // 4
        fences = {
            kind: _advance(_by_track(last.fences.get(kind), tracks), paired.runs[kind], held_rows) for kind in Kind
        }
        for kind in Kind:
            if sum(run.rows.count for run in last.held.runs[kind]) > 2 * held_rows:
                _pass_quiet_tracks(fences[kind], kind, paired.runs[kind], last.held.last_ns, held_rows)
        (folder := self._seal_folder(last.number + 1)).mkdir()  # what is held must outlive the scratch folder
        runner = scratch.with_outputs(paired, folder=folder)
        name = last.sealed.file_name or f"{SEALED_PREFIX}{os.urandom(8).hex()}"
        with os.fdopen(os.open(self._folder / name, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as opened:
            file = IndexFile(opened.fileno(), os.fstat(opened.fileno()).st_size)
            outlasting, holding = min(paired.last_ns + 1, MAX_TIME_NS), Holding(fences, partial(_hold_back, fences))
            try:
                blocks = write_blocks(file, runner, outlasting, last.sealed.blocks, holding)
            except Late:
                shutil.rmtree(folder)
                raise
            file.pad()
        reach = fences[Kind.SPAN].copy()
        for run in runner.output.runs[Kind.SPAN]:
            held = run.rows.read(0, run.rows.count)
            crossing = (held["kept_lane"] > 0) & (held["neg_duration"] != UNFINISHED)
            np.maximum.at(reach, held["track"][crossing], (held["start"] - held["neg_duration"])[crossing])
        last_edges = last.last_edges + [_last_edges(run, folder) for run in new.runs[EDGES]]
        used_runs = {table: len(runs) for table, runs in settled.runs.items()}
        return _Seal(last.number + 1, used_runs, Sealed(name, blocks), runner.output, fences, reach, last_edges)


def _unused(settled: TaskOutput, seal: _Seal) -> TaskOutput:
    """All that is settled, less the runs that have gone into a seal."""
    runs = {table: runs[seal.used_runs.get(table, 0) :] for table, runs in settled.runs.items()}
    return replace(settled, runs=defaultdict(list, runs))


def _pair(seal: _Seal, scratch: TaskRunner, *new: TaskOutput) -> TaskRunner:
    """A runner with what a seal holds and what is new, paired. Raises `Late` if some of that is behind a fence."""
    _check_edges([run for output in new for run in output.runs[EDGES]], seal.last_edges)
    runner = scratch.with_outputs(seal.held, *new)
    runner.has_little_work = count_rows(runner.output) <= 2 * runner.budget.block_rows
    pair_edges(runner)
    for kind, fence in seal.fences.items():
        for run in runner.output.runs[kind]:
            _check_events(kind, run.rows.read(0, run.rows.count), fence, seal.reach)
    return runner


def count_rows(output: TaskOutput) -> int:
    return sum(run.rows.count for runs in output.runs.values() for run in runs)


def _by_track(times: Array | None, tracks: int) -> Array:
    """With room for tracks that have appeared since."""
    known = np.zeros(0, np.int64) if times is None else times
    return np.concatenate([known, np.full(max(tracks - len(known), 0), -MAX_TIME_NS)])


def _advance(fence: Array, runs: Sequence[Run], held_rows: int) -> Array:
    """Each track holds back its share of `held_rows`. A small one stays unsealed, so its late parents cost nothing."""
    if runs:
        track, start = np.concatenate([run.samples[:, :2] for run in runs]).T.copy()
        order = sort_order(track, start)
        track, start = track[order], start[order]
        firsts = run_starts(track)
        counts = run_lengths(firsts, len(track))
        held = np.maximum(counts * held_rows // runs[0].stride // len(track), _MIN_HELD_SAMPLES)
        places = (firsts + counts - held)[counts > held]
        np.maximum.at(fence, track[places], start[places])
    return fence


def _pass_quiet_tracks(fence: Array, kind: Kind, runs: Sequence[Run], quiet_since: int, held_rows: int) -> None:
    """Thousands of small tracks add up. Move the fences of the longest quiet past all that has ended on them."""
    counts, last_end = np.zeros(len(fence), np.int64), np.full(len(fence), -MAX_TIME_NS)
    for run in runs:
        table = run.rows.read(0, run.rows.count)
        track, end = table["track"], table["start"]
        if kind in NESTED_KINDS:
            end = end - np.where(table["neg_duration"] == UNFINISHED, 0, table["neg_duration"])
        firsts = run_starts(track)
        counts[track[firsts]] += run_lengths(firsts, len(track))
        np.maximum.at(last_end, track[firsts], np.maximum.reduceat(end, firsts))
    quiet = np.flatnonzero(last_end < quiet_since)
    newest_first = quiet[np.argsort(-last_end[quiet])]
    passed = newest_first[np.cumsum(counts[newest_first]) > held_rows]
    # No further than needed: a thread's next state starts as its last one ends, however much later it is told.
    fence[passed] = np.maximum(fence[passed], last_end[passed] + (0 if kind in NESTED_KINDS else 1))


def _hold_back(fences: dict[Kind, Array], kind: Kind, table: Columns, out: SpillSink) -> Columns:
    """The rows to seal. The others go back to the sink."""
    fence, start = fences[kind][table["track"]], table["start"]
    if kind not in NESTED_KINDS:
        out.add(kind, **where(table, start >= fence))
        return where(table, start < fence)
    is_piled = table["lane"] == PILE
    is_sealed = is_behind(table, fence)
    is_sealed |= is_piled & (start < fence) & (table["unfinished"] == 0)
    kept_lane = np.where((start < fence) & ~is_piled, table["lane"] + 1, 0)
    held = where(table | {"kept_lane": kept_lane}, ~is_sealed)
    held["neg_duration"] = np.where(held["unfinished"], UNFINISHED, -held["duration"])
    # An open span is a begin again, so that it can still meet its end.
    begins = where(only(held, BEGIN), held["open"] > 0)
    out.add(EDGES, **(begins | {"edge": Edge.BEGIN, "was_open": 1}))
    out.add(kind, **where(only(held, RUN_COLUMNS[kind]), held["open"] == 0))
    return where(table, is_sealed)


def _check_events(kind: Kind, table: Columns, fence: Array, reach: Array) -> None:
    """Only a span that a seal has held may start behind the fence. If that was open, it must outlast the others."""
    is_late = table["start"] < _by_track(fence, int(table["track"].max()) + 1)[table["track"]]
    if kind in NESTED_KINDS:
        crosses = table["kept_lane"] > 0
        closed = where(table, crosses & (table["was_open"] > 0) & (table["open"] == 0))
        is_late = np.append(is_late & ~crosses, closed["start"] - closed["neg_duration"] <= reach[closed["track"]])
    if is_late.any():
        raise Late


def _last_edges(run: Run, folder: Path) -> tuple[int, Stored]:
    edges = run.rows.read(0, run.rows.count)
    pair_key = edges["pair_key"]
    lasts = np.append(run_starts(pair_key)[1:], length(edges)) - 1
    stored = Stored.write(folder / "last-edges", {"pair_key": pair_key[lasts], "start": edges["start"][lasts]})
    return int(edges["start"].max()), stored


def _check_edges(runs: list[Run], last_edges: list[tuple[int, Stored]]) -> None:
    """An edge before one that has been paired in its pair key would have changed the pairs."""
    for run in runs if last_edges else ():
        edges = run.rows.read(0, run.rows.count)
        earliest, pair_key = int(edges["start"].min()), edges["pair_key"]
        for latest, stored in last_edges:
            if latest > earliest:
                lasts = stored.read(0, stored.count)
                places = np.searchsorted(lasts["pair_key"], pair_key).clip(max=stored.count - 1)
                if ((lasts["pair_key"][places] == pair_key) & (lasts["start"][places] > edges["start"])).any():
                    raise Late
