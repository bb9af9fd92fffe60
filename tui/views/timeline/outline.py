"""The timeline's lines from top to bottom: headings of processes, and the rows of groups, folded and in order."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....analysis.timeline.groups import Groups
from ....core.arrays import ranges, run_lengths, run_starts, unique
from ....core.model import Array, Kind, Role

ORDERS = ("most events", "most busy time", "the trace's own order", "name")
_SUMMARY_ROWS = 24


@dataclass(frozen=True)
class Arrangement:
    order: str = ORDERS[0]
    folds: tuple[tuple[str, bool], ...] = ()
    """Paths that the user has folded (True) or opened."""
    all_folded: bool | None = None
    """For the other groups. None shows their first few rows, or all if the screen has room."""
    pinned: tuple[str, ...] = ()


class Entry(NamedTuple):
    """One line."""

    group: int
    """For the heading of process `p`, `-1 - p`."""
    row: int
    """-1 for a heading or a folded group."""
    level: int
    """Samples take a line for each level of their stacks."""


class Outline:
    def __init__(
        self, groups: Groups, tracks: frozenset[int] | None, arrangement: Arrangement, height: int, levels: Array
    ) -> None:
        """`levels` has the number of lines that each row of the index takes."""
        self._groups, self._folds = groups, dict(arrangement.folds)
        table = groups.index.rows
        rows = np.flatnonzero(table.kind != Kind.FLOW)
        self._rows = rows = rows if tracks is None else rows[np.isin(table.track[rows], list(tracks))]
        self._owners = groups.of_track[table.track[rows]]
        sequence, self.pinned_groups = self._sequence(rows, self._owners, arrangement)
        listed = sequence[sequence >= 0]

        # Every line that there would be with nothing folded, in the index's order.
        row, level = np.repeat(rows, levels[rows]), ranges(np.zeros_like(rows), levels[rows])
        group = np.repeat(self._owners, levels[rows])
        self.sizes = np.bincount(group, minlength=len(groups.groups))
        crowded = len(row) + len(sequence) - len(listed) > height and len(listed) > 1
        glimpse = max(height // min(len(listed), 3) - 2, 2) if crowded and arrangement.all_folded is None else len(row)
        limit = self._limits(listed, 0 if arrangement.all_folded else glimpse)

        # A group keeps its first `limit` lines of each track and kind. A single line is never left out, as saying
        # so would take as much room.
        starts = run_starts(table.track[row], table.kind[row])
        kept = ranges(np.zeros_like(starts), run_lengths(starts, len(row))) < limit[group]
        kept |= ((np.bincount(group[~kept], minlength=len(limit)) == 1) & (limit > 0))[group]
        self.left_out = np.bincount(group[~kept], minlength=len(limit))

        # A heading, and a group that keeps no line, has one line with no row. All lines then go in order of
        # `sequence`, and within a group in order of track.
        bare = np.flatnonzero((sequence < 0) | (limit[sequence.clip(0)] == 0))
        place = np.zeros(len(limit), np.int64)
        place[listed] = np.flatnonzero(sequence >= 0)
        tracks_in_order = np.append(groups.track_places[table.track[row[kept]]], np.zeros_like(bare))
        order = np.lexsort((tracks_in_order, np.append(place[group[kept]], bare)))
        self.group = np.append(group[kept], sequence[bare])[order]
        self.row = np.append(row[kept], np.full(len(bare), -1))[order]
        self.level = np.append(level[kept], np.zeros_like(bare))[order]
        self.starts = run_starts(self.group)
        self.pinned_lines = int(np.isin(self.group, self.pinned_groups).sum())

    def _limits(self, listed: Array, usual: int) -> Array:
        """How many lines of each track a group may show: none if it is folded, or in a process that is."""
        limit = np.zeros_like(self.sizes)
        limit[listed] = usual
        for path, folded in self._folds.items():
            if (group := self._groups.by_path.get(path, -1)) in listed:
                limit[group] = 0 if folded else self.sizes[group]
        limit[listed[self.sizes[listed] == 1]] = 1
        return limit

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, line: int) -> Entry:
        return Entry(int(self.group[line]), int(self.row[line]), int(self.level[line]))

    def first_line(self, line: int) -> int:
        """Of the group that has this line."""
        return int(self.starts[np.searchsorted(self.starts, line, "right") - 1])

    def path_of(self, group: int) -> str:
        return self._groups.groups[group].path if group >= 0 else self._groups.processes[-1 - group].path

    def is_folded(self, group: int) -> bool:
        if group < 0:
            return self._folds.get(self.path_of(group), False)
        return bool(self.left_out[group] == self.sizes[group])

    def find(self, path: str, row: int | None, level: int = 0) -> int:
        """That line, or the nearest that stands for it."""
        groups = self._groups
        group, process = groups.by_path.get(path), groups.process_by_path.get(path)
        lines = np.zeros(0, np.int64)
        if group is not None:
            lines, process = np.flatnonzero(self.group == group), groups.groups[group].process
        if not len(lines) and process is not None:
            lines = np.flatnonzero(self.group == -1 - process)
        if not len(lines):
            return int(np.argmax(self.group >= 0)) if len(self) else 0
        exact = lines[(self.row[lines] == row) & (self.level[lines] <= level)]
        return int(exact[-1] if len(exact) else lines[0])

    def rows_behind(self, entry: Entry) -> Array:
        """The rows that a line draws: for a folded one, the busiest outermost rows of what it holds."""
        if entry.row >= 0:
            return np.array([entry.row])
        if not self.is_folded(entry.group):
            return np.zeros(0, np.int64)
        groups, table = self._groups, self._groups.index.rows
        rows = self._rows[(self._owners if entry.group >= 0 else -1 - groups.process_of[self._owners]) == entry.group]
        rows = rows[table.depth[rows] == 0]
        roles = groups.index.track_roles[table.track[rows]]
        for wanted in ((Role.THREAD,), (Role.ASYNC, Role.DEVICE), (Role.STATE,)):
            if len(found := rows[np.isin(roles, wanted)]):
                break
        busiest: Array = found[np.argsort(-table.count[found], kind="stable")[:_SUMMARY_ROWS]]
        return busiest

    def _sequence(self, rows: Array, owner: Array, arrangement: Arrangement) -> tuple[Array, list[int]]:
        """Headings and groups in order, and the pinned groups, which come first."""
        groups, table = self._groups, self._groups.index.rows
        if arrangement.order == ORDERS[0]:
            telling = (table.kind[rows] == Kind.SPAN) | (table.kind[rows] == Kind.SAMPLE)
            weights = table.count[rows] * np.where(telling & ~groups.are_idle[owner], 1, 1e-6)
        else:
            weights = np.where((table.depth[rows] == 0) & (table.kind[rows] == Kind.SPAN), table.busy[rows], 0)
        weight = np.bincount(owner, weights, len(groups.groups)) * (arrangement.order in ORDERS[:2])
        present = unique(owner)
        pinned = [number for path in arrangement.pinned if (number := groups.by_path.get(path, -1)) in present]
        members = present[~np.isin(present, pinned)]
        process, heaviest = groups.process_of[members], np.zeros(len(groups.processes))
        np.maximum.at(heaviest, process, weight[members])
        group_rank, process_rank = groups.ranks(arrangement.order == "name")
        own_weight = weight[members] * (groups.roles[members] != Role.DEVICE)
        order = np.lexsort((group_rank[members], -own_weight, process_rank[process], -heaviest[process]))
        members, process = members[order], process[order]
        firsts = run_starts(process)
        folded = [groups.process_by_path.get(path, -1) for path, is_folded in arrangement.folds if is_folded]
        shown = np.insert(~np.isin(process, folded), firsts, True)
        return np.append(np.array(pinned, np.int64), np.insert(members, firsts, -1 - process[firsts])[shown]), pinned
