"""Tracks as the timeline lists them: a *group* is a thread with all its tracks, or one track of a process."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import Array, Kind, Role
from ...core.numbering import integers
from ...index.layout import row_key
from ...index.reading.search import ids_at, ordinal_of, row_ordinals, search_rows
from ...index.reading.store import Index
from ..overview import id_order
from ..scope.filter_syntax import Term
from ..sources import distinct_track_names, source_suffix

ROW_NAME = re.compile(rf"({'|'.join(kind.name.lower() for kind in Kind)})/(\d{{1,5}})/(\d{{1,5}})/(\w+)/(.*)", re.S)
"""Of a row, within its group: its kind, lane and depth, and its track's role, name and source. Marks hold these."""


class Group(NamedTuple):
    path: str
    """`PID/TID` or `PID/NAME`. It names the group in any index of the trace."""
    label: str
    name: str
    """The label without an id, where room is short."""
    process: int
    role: Role
    tracks: list[int]
    order: tuple[object, ...]


class Process(NamedTuple):
    path: str
    label: str
    name: str
    order: tuple[object, ...]


class Spot(NamedTuple):
    """An event, in terms that outlast the index."""

    group: str
    row_name: str
    start_ns: int
    nth: int


class Groups:
    def __init__(self, index: Index) -> None:
        self.index = index
        catalog, rows = index.catalog, index.rows
        self.groups: list[Group] = []
        self.processes: list[Process] = []
        self.of_track = np.zeros(len(catalog.tracks), np.int64)
        groups: dict[tuple[int, object], int] = {}
        processes: dict[object, int] = {}
        uses: Counter[str] = Counter()
        used = unique(rows.track[rows.kind != Kind.FLOW]).tolist()
        used.sort(key=lambda id: (catalog.threads[catalog.tracks[id].thread].name, *_track_order(index, id)))
        names = distinct_track_names(index, used)
        for id in used:
            track = catalog.tracks[id]
            thread = catalog.threads[track.thread]
            if thread.process_key not in processes:
                processes[thread.process_key] = len(self.processes)
                order = (thread.process_rank, id_order(thread.pid), thread.process_serial)
                path = "system" if thread.pid is None else str(thread.pid)
                path += f"#{thread.process_serial}" if thread.process_serial else ""
                self.processes.append(
                    Process(path, thread.process_label, thread.process or thread.process_label, order)
                )
            whole_thread = thread.tid is not None and track.role in (Role.STATE, Role.THREAD)
            key = (track.thread, None if whole_thread else id)
            if key not in groups:
                groups[key] = len(self.groups)
                label = (
                    thread.label if whole_thread else names[id] or ("async" if track.role is Role.ASYNC else "events")
                )
                path = f"{self.processes[processes[thread.process_key]].path}/{thread.tid if whole_thread else label}"
                uses[path] += 1
                role = Role.THREAD if whole_thread else track.role
                rank = (role, thread.rank, id_order(thread.tid), len(label) if role is Role.DEVICE else 0, label)
                self.groups.append(
                    Group(
                        f"{path}#{uses[path]}" if uses[path] > 1 else path,
                        label,
                        thread.name or str(thread.tid) if whole_thread else label,
                        processes[thread.process_key],
                        role,
                        [],
                        rank,
                    )
                )
            self.groups[groups[key]].tracks.append(id)
            self.of_track[id] = groups[key]
        self.by_path = {group.path: number for number, group in enumerate(self.groups)}
        self.process_by_path = {process.path: number for number, process in enumerate(self.processes)}
        self.process_of = integers([group.process for group in self.groups])
        self.roles = integers([group.role for group in self.groups])
        threads = integers([catalog.tracks[group.tracks[0]].thread for group in self.groups])
        self.thread_of = np.where(self.roles == Role.THREAD, threads, -1)
        """For each group that is a thread, its id."""
        self.track_places = np.zeros_like(self.of_track)
        """Within a group, its tracks are shown in this order."""
        self.track_places[used] = np.arange(len(used))
        self._ranks: dict[bool, tuple[Array, Array]] = {}
        self._events: dict[Spot, int | None] = {}

    @cached_property
    def thread_paths(self) -> dict[int, str]:
        """By a thread's id, its group; of several, the first."""
        tracks = self.index.catalog.tracks
        return {tracks[each.tracks[0]].thread: each.path for each in sorted(self.groups, key=lambda g: -g.role)}

    def ranks(self, by_name: bool) -> tuple[Array, Array]:
        """The place of each group, and of each process, in the trace's own order or by name."""

        def ranks(items: Sequence[Group | Process]) -> Array:
            keys = [(item.label.lower() if by_name else "", item.order) for item in items]
            return np.argsort(integers(sorted(range(len(keys)), key=keys.__getitem__)))

        if by_name not in self._ranks:
            self._ranks[by_name] = ranks(self.groups), ranks(self.processes)
        return self._ranks[by_name]

    def threads_of(self, process: int) -> Array:
        return self.thread_of.compress((self.process_of == process) & (self.thread_of >= 0))

    def rows_of(self, group: int) -> Array:
        """Those that are drawn, from the top."""
        rows = self.index.rows
        tracks = np.array(self.groups[group].tracks)
        found = np.concatenate([np.arange(*ends) for ends in np.searchsorted(rows.track, [tracks, tracks + 1]).T])
        return found.compress(rows.kind[found] != Kind.FLOW)

    def under(self, paths: frozenset[str]) -> set[int]:
        """The groups with these paths, and those of the processes with these paths."""
        return {n for n, group in enumerate(self.groups) if {group.path, self.processes[group.process].path} & paths}

    def matching(self, pattern: str) -> list[str]:
        """The paths of the groups, or else the processes, that have this path or hold this text in their label."""
        if pattern in self.by_path or pattern in self.process_by_path:
            return [pattern]
        test = Term("thread", ":", pattern).text_test()
        return [each.path for each in self.groups if test(each.label)] or [
            p.path for p in self.processes if test(p.label)
        ]

    def row_name(self, row: int) -> str:
        rows = self.index.rows
        track = self.index.catalog.tracks[rows.track[row]]
        kind = Kind(rows.kind[row]).name.lower()
        name = f"{kind}/{rows.lane[row]}/{rows.depth[row]}/{track.role.name.lower()}/{track.name}"
        return name + source_suffix(self.index, track.source)

    @cached_property
    def row_named(self) -> Callable[[str, str], int | None]:
        """Of a group, by `row_name`. Each redraw asks for the cursor's many times."""
        return lru_cache(64)(self._row_named)

    def _row_named(self, group: str, row_name: str) -> int | None:
        if group not in self.by_path or not (found := ROW_NAME.fullmatch(row_name)):
            return None
        kind, lane, depth, role, name = found.groups()
        for id in self.groups[self.by_path[group]].tracks:
            track = self.index.catalog.tracks[id]
            if (
                track.role.name.lower() == role
                and name.removesuffix(source_suffix(self.index, track.source)) == track.name
            ):
                row = int(self.index.rows.find(row_key(id, Kind[kind.upper()], int(lane), int(depth))))
                if row >= 0:
                    return row
        return None

    @cached_property
    def spot_of(self) -> Callable[[int], Spot]:
        """Each redraw asks for those of the cursor and of its flows' ends."""
        return lru_cache(64)(self._spot_of)

    def _spot_of(self, id: int) -> Spot:
        event = self.index.events(id)
        nth = ordinal_of(self.index, id) - int(search_rows(self.index, event["row"], event["start"])[0])
        group = self.groups[self.of_track[event["track"][0]]]
        return Spot(group.path, self.row_name(int(event["row"][0])), int(event["start"][0]), nth)

    def event_at(self, spot: Spot) -> int | None:
        if spot not in self._events:  # each redraw asks for the same one many times
            self._events = {spot: self._find(spot)}
        return self._events[spot]

    def group_like(self, path: str) -> int | None:
        """The one with this path; else the only one with its tid or name. In another index its pid may differ."""
        if path in self.by_path:
            return self.by_path[path]
        own = path.partition("/")[2]
        alike = [number for number, group in enumerate(self.groups) if group.path.partition("/")[2] == own]
        return alike[0] if len(alike) == 1 else None

    def path_like(self, path: str) -> str:
        return path if (group := self.group_like(path)) is None else self.groups[group].path

    def event_like(self, path: str, row_name: str, start_ns: int, duration_ns: int, name: str) -> int | None:
        """An event of another index, where it may have had other parents. Its name or its duration must agree."""
        if (group := self.group_like(path)) is None:
            return None
        index, rows = self.index, self.rows_of(group)
        ordinals = search_rows(index, rows, start_ns)
        events = index.events(ids_at(index, ordinals[ordinals < row_ordinals(index, rows)[1]]))
        events = events.where(events["start"] == start_ns)
        unlike = (
            events["row"] != self.row_named(self.groups[group].path, row_name),
            events["duration"] != duration_ns,
            np.array([index.string(each) != name for each in events["name"].tolist()], bool),
        )
        best = np.lexsort(unlike)[:1]
        return int(events["id"][best[0]]) if len(best) and not (unlike[1] & unlike[2])[best[0]] else None

    def _find(self, spot: Spot) -> int | None:
        if (row := self.row_named(spot.group, spot.row_name)) is None:
            return None
        ordinal = search_rows(self.index, np.array([row]), spot.start_ns) + spot.nth
        if ordinal[0] >= row_ordinals(self.index, row)[1]:
            return None
        event = self.index.events(ids_at(self.index, ordinal))
        return int(event["id"][0]) if event["start"][0] == spot.start_ns else None


def _track_order(index: Index, id: int) -> tuple[Role, int, str]:
    track = index.catalog.tracks[id]
    return track.role, track.source, track.name
