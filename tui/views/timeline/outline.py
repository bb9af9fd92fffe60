"""The timeline's lines from top to bottom. They are spent on content:

app      1.8×  1122211    a process: how many of its threads are busy at once
main      82%  ▇██▇▅██    the head of a group: for a thread, its load
  +9 wrappers  frame ×60  its rows, as far as there is room; one that its child nearly fills is folded
worker    12%  ▁▂▁ ▁▂▁
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....analysis.scope.selection import LISTED_KINDS, Scope, possible_tracks, select
from ....analysis.timeline.busy import Busy
from ....analysis.timeline.cells import Window
from ....analysis.timeline.groups import Groups
from ....analysis.timeline.landmarks import minor_groups
from ....core.arrays import ranges, run_starts, unique
from ....core.model import Array, Kind, Role
from ....index.reading.search import busy_between, ids_at, row_ordinals, search_rows

ORDERS = ("most busy time", "most events", "the trace's own order", "name")
"""In the first, threads of all processes are mixed. In the others each process has a heading."""
TALL_COUNTER = 4
_WRAPPER_SHARE = 0.85
_FEW_LINES, _LOOSE_WRAPPER_SHARE = 6, 0.7
"""With fewer lines, more rows fold, or all that are shown would look alike."""
_PARALLEL_SHARE = 0.25
_SUMMARY_ROWS = 8
_ASYNC_LINES = 3
_USUAL_CPUS = 8
_LEAST_HEADS = 15
_SLIGHT_THREAD = 0.05
"""Of the busiest thread's work."""
_FEW_SAMPLES = 512
_SLIGHT_SHARE = 0.02
_LEAST_STACK = 6
"""With room for fewer lines of a sampled stack, only its innermost function is shown."""


@dataclass(frozen=True)
class Arrangement:
    order: str = ORDERS[0]
    folds: tuple[tuple[str, bool], ...] = ()
    """Paths that the user has folded (True) or opened."""
    all_folded: bool | None = None
    """For the other groups. With None they open as far as there is room."""
    pinned: tuple[str, ...] = ()
    raised: str = ""
    """In the first order, this group comes before the threads that work more: it has a finding."""
    window: Window | None = None
    """What was in view at the last jump or zoom, unless that was the whole scope. Rows that were empty are left out."""
    kept: tuple[str, str] = ("", "")
    """The group and the row that the cursor was on then. The group opens first, and the row is never left out."""

    def with_paths(self, renamed: Callable[[str], str]) -> "Arrangement":
        folds = tuple((renamed(path), is_folded) for path, is_folded in self.folds)
        return replace(self, folds=folds, pinned=tuple(map(renamed, self.pinned)))


class Entry(NamedTuple):
    """One line."""

    group: int
    """For process `p`, `-1 - p`."""
    row: int = -1
    """-1 for the head of a group or a process."""
    level: int = 0
    """Samples take a line for each level of their stacks, and a counter that has been opened takes several."""


class Content(NamedTuple):
    """What a scope has to show. It does not change with the window."""

    rows: Array
    """Ascending."""
    start_ns: int
    end_ns: int
    busy_ns: Array
    """For each group."""
    is_minor: Array
    """For each group, whether it is listed late, however busy."""


def content_of(groups: Groups, busy: Busy, scope: Scope, keeps_devices: bool) -> Content:
    """When the scope narrows to some threads, the CPUs stay, to show what ran in their place."""
    index, table = groups.index, groups.index.rows
    tracks = possible_tracks(index, scope)
    is_shown = (table.kind != Kind.FLOW) & (tracks is None or np.isin(table.track, list(tracks)))
    is_shown &= (index.track_roles[table.track] != Role.STATE) | (table.depth == 0)  # deeper states take no time
    if scope.where:
        matching = [unique(events["row"]) for events in select(index, scope, (*LISTED_KINDS, Kind.ACTIVITY))]
        is_shown &= np.isin(np.arange(len(table)), np.concatenate([[-1], *matching]))
    elif keeps_devices:
        is_shown |= (index.track_roles[table.track] == Role.DEVICE) & (table.kind == Kind.ACTIVITY)
    start, end = scope.limits(index)
    busy_ns = np.where(groups.thread_of >= 0, busy.between(start, end)[groups.thread_of], 0)
    return Content(np.flatnonzero(is_shown), start, end, busy_ns, minor_groups(groups))


class Outline:
    def __init__(
        self, groups: Groups, busy: Busy, levels: Array, content: Content, arrangement: Arrangement, room: int
    ) -> None:
        """`levels` has the number of lines that each row of the index can take."""
        self._groups, self._table, self.content = groups, groups.index.rows, content
        self.levels = levels = levels.copy()
        self._folds, self._busy = dict(arrangement.folds), busy
        window = arrangement.window
        self._times = (window.start_ns, window.end_ns) if window else (content.start_ns, content.end_ns + 1)
        self._kept_group, self._kept_row = (
            groups.by_path.get(arrangement.kept[0], -1),
            groups.row_named(*arrangement.kept),
        )
        self._all_rows, self._all_owners = content.rows, groups.of_track[self._table.track[content.rows]]
        self.pinned_groups = [
            n for path in arrangement.pinned if (n := groups.by_path.get(path, -1)) in self._all_owners
        ]
        rows = self._rows_in_view()
        owner = groups.of_track[self._table.track[rows]]
        self._rows, self._owners = rows, owner
        members = unique(owner, np.array(self.pinned_groups, np.int64))
        self.empty_groups = len(unique(self._all_owners)) - len(members)
        sequence = self._sequence(members, arrangement, room)

        # A group with one row in all has it on its head, and so has a counter. The others' rows go below the head.
        is_counter = groups.roles == Role.COUNTER
        wanted = np.bincount(owner, levels[rows], len(groups.groups)).astype(np.int64)
        has_one_row = np.bincount(self._all_owners, levels[content.rows], len(wanted)) == 1
        self.sizes = np.where(is_counter, TALL_COUNTER - 1, np.where(has_one_row, 0, wanted))
        """For each group, the lines below its head when all are shown."""
        lines = self._lines_of_rows(sequence[sequence >= 0], arrangement, room, self._kept_heads(sequence, room))
        shown = np.bincount(owner, lines, len(wanted)).astype(np.int64)
        self.left_out = self.sizes - shown

        # Heads, and then rows, sorted into the order of `sequence` and within a group by track.
        place = np.zeros(len(wanted), np.int64)
        place[sequence[sequence >= 0]] = np.flatnonzero(sequence >= 0)
        row, group = rows.repeat(lines), owner.repeat(lines)
        level = ranges(is_counter[owner].astype(np.int64), lines)
        tracks = np.append(np.full(len(sequence), -1), groups.track_places[self._table.track[row]])
        order = np.lexsort((tracks, np.append(np.arange(len(sequence)), place[group])))
        self.group = np.append(sequence, group)[order]
        self.row = np.append(np.full(len(sequence), -1), row)[order]
        self.level = np.append(np.zeros_like(sequence), level)[order]
        self.starts = run_starts(self.group)
        self.pinned_lines = int(np.isin(self.group, self.pinned_groups).sum())

    def _rows_in_view(self) -> Array:
        """Those with an event in view, less the rows of threads that only wait or sit in a wrapper all that time."""
        index, rows, (start, end) = self._groups.index, self._all_rows, self._times
        if not len(rows) or (start <= index.header.start_ns and end > index.header.end_ns):
            return rows
        first, stop = search_rows(index, np.tile(rows, 2), np.repeat([start, end], len(rows))).reshape(2, -1)
        self._fit_stacks(rows, first, stop)
        has_earlier = first > row_ordinals(index, rows)[0]
        earlier = index.events(ids_at(index, np.where(has_earlier, first - 1, 0)))
        lasts = np.where(self._table.kind[rows] == Kind.SAMPLE, self._busy.sample_ns, 0)
        reaches_in = has_earlier & ((earlier["end"] + lasts > start) | (self._table.kind[rows] == Kind.COUNTER))
        work = np.zeros(len(rows), np.int64)
        work[reaches_in] = np.sign(self._busy.work_of(earlier.where(reaches_in), rows[reaches_in]))
        between = self._busy.works_between_spans(rows, start) & (work == 0) & (self._table.depth[rows] == 0)
        work, reaches_in = work + between, reaches_in | between
        owners, count = self._all_owners, len(self._groups.groups)
        is_active = (np.bincount(owners, stop - first, count) > 0) | (np.bincount(owners, work, count) > 0)
        is_active |= self._groups.roles != Role.THREAD
        is_active[self.pinned_groups] = True
        in_view = ((stop > first) | reaches_in) & (is_active[owners] | (owners == self._kept_group))
        in_view |= rows == self._kept_row
        if self._kept_group in owners and not in_view[owners == self._kept_group].any():
            in_view[np.argmax(owners == self._kept_group)] = True
        return rows.compress(in_view)

    def _fit_stacks(self, rows: Array, first: Array, stop: Array) -> None:
        """A row with few samples in view takes only the lines that their stacks fill."""
        index, first = self._groups.index, np.maximum(first - 1, row_ordinals(self._groups.index, rows)[0])
        few = np.flatnonzero((self._table.kind[rows] == Kind.SAMPLE) & (first < stop) & (stop - first <= _FEW_SAMPLES))
        if len(few := few[:_FEW_SAMPLES]):
            counts = (stop - first)[few]
            depths = index.stacks["depth"][index.gather("key", ids_at(index, ranges(first[few], counts)))]
            self.levels[rows[few]] = np.maximum.reduceat(depths, counts.cumsum() - counts).clip(1)

    def _sequence(self, members: Array, arrangement: Arrangement, room: int) -> Array:
        """The heads of groups and processes, in order."""
        groups, order, pinned = self._groups, arrangement.order, np.array(self.pinned_groups, np.int64)
        members = members[~np.isin(members, pinned)]
        counts = np.bincount(self._all_owners, self._table.count[self._all_rows], len(groups.groups))[members]
        roles, process, busy = groups.roles[members], groups.process_of[members], self.content.busy_ns[members]
        group_rank, process_rank = groups.ranks(order == "name")
        folded = [groups.process_by_path.get(path, -1) for path, is_folded in self._folds.items() if is_folded]
        if order != ORDERS[0]:
            weight = counts * (roles == Role.THREAD) * (order == ORDERS[1])
            heaviest = np.zeros(len(groups.processes))
            np.maximum.at(heaviest, process, weight)
            ranks = np.lexsort((group_rank[members], -weight, process_rank[process], -heaviest[process]))
            headed = process[ranks][run_starts(process[ranks])]
        else:
            # Some CPUs and counters come first, then what works, then async tracks; last the other CPUs and the rest.
            weight = np.where(roles == Role.DEVICE, 0, np.where(busy > 0, busy, counts))
            ranks = np.lexsort((group_rank[members], process_rank[process], -weight))
            is_minor = self.content.is_minor[members]
            tier = np.select([is_minor, busy > 0, roles == Role.ASYNC, roles == Role.THREAD], [5, 2, 3, 4], 5)
            cpus = max(room // 3, min(room // 2, _USUAL_CPUS))
            for role, first, most in ((Role.DEVICE, 0, cpus), (Role.COUNTER, 1, room // 9)):
                tier[ranks[(roles[ranks] == role) & ~is_minor[ranks]][:most]] = first
            tier[members == groups.by_path.get(arrangement.raised, -1)] = 1
            ranks = ranks[np.argsort(tier[ranks], kind="stable")]
            headed = np.array([*folded, *self._parallel_process(process, busy * ~is_minor)], np.int64)
        members, process = members[ranks], process[ranks]
        has_head = np.isin(process, headed) & ((order != ORDERS[0]) | np.isin(process, folded) | (busy[ranks] > 0))
        firsts = np.flatnonzero(has_head)[np.unique(process[has_head], return_index=True)[1]]
        shown = np.insert(~np.isin(process, folded), firsts, True)
        return np.append(pinned, np.insert(members, firsts, -1 - process[firsts])[shown])

    def _parallel_process(self, process: Array, busy: Array) -> list[int]:
        """The busiest, if it has several working threads and a good part of its work is not on the first."""
        if not busy.any():
            return []
        own = busy[process == (busiest := int(np.bincount(process, busy).argmax()))]
        beside = own.sum() - own.max()
        least = _PARALLEL_SHARE * max(own.sum(), self.content.end_ns - self.content.start_ns)
        return [busiest] if np.count_nonzero(own) > 2 and beside > least else []

    def _kept_heads(self, sequence: Array, room: int) -> int:
        """How many should stay on the screen. Threads that do little give way to the rows of those that do more."""
        busy = np.where(sequence >= 0, (self.content.busy_ns * ~self.content.is_minor)[sequence.clip(0)], 0)
        last = np.flatnonzero(busy >= _SLIGHT_THREAD * busy.max(initial=0)).max(initial=0)
        return min(len(sequence), max(int(last) + 1, room // 2, _LEAST_HEADS))

    def _lines_of_rows(self, listed: Array, arrangement: Arrangement, room: int, heads: int) -> Array:
        """How many lines each row takes below its group's head."""
        groups, rows, owner, spare = self._groups, self._rows, self._owners, room - heads
        is_counter = groups.roles == Role.COUNTER
        whole = np.where(is_counter[owner], TALL_COUNTER - 1, self.levels[rows]) * (self.sizes[owner] > 0)
        is_open, is_free = np.zeros(len(is_counter), bool), np.zeros(len(is_counter), bool)
        is_free[listed] = ~is_counter[listed]
        for path, folded in self._folds.items():
            if (group := groups.by_path.get(path, -1)) in listed:
                is_open[group], is_free[group] = not folded, False
        spare -= int(self.sizes[is_open].sum())
        if arrangement.all_folded is False or (arrangement.all_folded is None and self.sizes[is_free].sum() <= spare):
            is_open |= is_free
        lines: Array = whole * is_open[owner]
        if arrangement.all_folded is None and not is_open[is_free].all():
            waiting = listed[is_free[listed] & (self.sizes[listed] > 0)].tolist()
            if self._kept_group in waiting:
                waiting.insert(0, waiting.pop(waiting.index(self._kept_group)))
            room = spare + min(len(listed), heads)
            least = room * 3 // 5 if arrangement.window else room // 4
            # The first may push other heads off the screen. The next few share what is then left.
            for place, group in enumerate(waiting[: max(spare, 1)]):
                sharing = min(len(waiting) - place, max(spare // 6, 1))
                share = max(spare // sharing, 0 if place else max(least, spare // 2))
                if share < 1:
                    break
                own = np.flatnonzero(owner == group)
                share = min(share, _ASYNC_LINES) if place and groups.roles[group] == Role.ASYNC else share
                lines[own] = self._best_lines(rows[own], share)
                spare -= int(lines[own].sum())
        return lines

    def _best_lines(self, rows: Array, room: int) -> Array:
        """Of one group. Rows that are fuller, and so mostly those further out, come first; wrappers never."""
        table, (start, end) = self._table, self._times
        if self.levels[rows].sum() <= room:
            return self.levels[rows]
        kind, lane = table.kind[rows], table.lane[rows]
        lasting = (kind == Kind.SPAN) | (kind == Kind.ACTIVITY)
        cover = np.zeros(len(rows))
        ends = np.full((2, lasting.sum()), [[start], [end]])
        cover[lasting] = busy_between(self._groups.index, rows[lasting], *ends) / (end - start)
        score = np.select(
            [kind == Kind.SAMPLE, kind == Kind.ACTIVITY, kind == Kind.INSTANT, lane > 0],
            [max(cover.max(), 0.1) / 2, 0.01, 0.001, cover / 4],
            cover + 1e-9,
        )
        score[(kind == Kind.SPAN) & (cover < _SLIGHT_SHARE * cover.max(where=kind == Kind.SPAN, initial=0))] = 0
        score *= 1 - 0.9 * self._busy.waiting_shares[rows]
        # A chain of rows whose innermost nearly fills the outermost is shown by the innermost.
        outermost, least = 0, _WRAPPER_SHARE if room >= _FEW_LINES else _LOOSE_WRAPPER_SHARE
        for place in range(1, len(rows)):
            is_child = rows[place] == rows[place - 1] + 1 and table.depth[rows[place]] > 0
            if is_child and self._busy.wrapper[rows[place - 1]] >= 0 and cover[place]:
                score[place - 1], outermost = 0, place
            elif is_child and cover[place] >= least * cover[outermost]:
                score[place - 1] = 0
            else:
                outermost = place
        score[rows == self._kept_row] = 2
        lines = np.zeros(len(rows), np.int64)
        lines[np.argsort(-score, kind="stable")[: min(room, np.count_nonzero(score))]] = 1
        for place in np.flatnonzero((kind == Kind.SAMPLE) & (lines > 0)).tolist():
            if (spare := 1 + room - lines.sum()) >= min(self.levels[rows[place]], _LEAST_STACK):
                lines[place] = min(self.levels[rows[place]], spare)
        return lines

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

    def wrappers_above(self, line: int) -> int:
        """How many rows are folded away between a line and the one above it."""
        row, above = int(self.row[line]), int(self.row[line - 1])
        return min(int(self._table.depth[row]), row - above - 1) if row > above else 0

    def find(self, path: str, row: int | None, level: int = 0) -> int:
        """That line, or the nearest that stands for it."""
        groups = self._groups
        group, process = groups.by_path.get(path), groups.process_by_path.get(path)
        lines = np.zeros(0, np.int64)
        if group is not None:
            lines, process = np.flatnonzero(self.group == group), groups.groups[group].process
        if not len(lines) and process is not None and (group is None or self.is_folded(-1 - process)):
            lines = np.flatnonzero(self.group == -1 - process)
        if not len(lines):
            return int(np.argmax(self.group >= 0)) if len(self) else 0
        exact = lines[(self.row[lines] == row) & (self.level[lines] <= level)]
        return int(exact[-1] if len(exact) else lines[0])

    def rows_behind(self, entry: Entry) -> Array:
        """The rows whose events a line stands for. For a head, the outermost below wrappers; for a process, none."""
        if entry.row >= 0 or entry.group < 0:
            return np.array([entry.row] if entry.row >= 0 else [], np.int64)
        table, rows = self._table, self._all_rows.compress(self._all_owners == entry.group)
        if len(rows) == 1:
            return rows
        if self._groups.roles[entry.group] == Role.ASYNC:
            outermost = rows.compress(table.depth[rows] == table.depth[rows].min())
            return outermost.take(np.argsort(-table.count[outermost], kind="stable")[:_SUMMARY_ROWS])
        places = np.select([table.kind[rows] == kind for kind in (Kind.SPAN, Kind.SAMPLE, Kind.ACTIVITY)], range(3), 3)
        return rows.take(np.lexsort((table.lane[rows], places, self._busy.wrapper[rows] >= 0))[:1])
