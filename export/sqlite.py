"""A SQLite database, for questions that no command asks. docs/reference/export.md describes the tables."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..analysis.events.listing import list_for_export
from ..analysis.events.records import or_none
from ..analysis.events.rendering import STRETCH
from ..analysis.profiles.profile import Profile
from ..analysis.scope.selection import Scope
from ..analysis.sources import source_rows
from ..analysis.timeline.flow_owners import owners
from ..analysis.timeline.navigation import parents
from ..core.errors import TraceError
from ..core.model import FlowStep, Id, Kind
from ..index.reading.args import encoded_args
from ..index.reading.store import EventColumn, Events
from .contents import Frames, counters_at_start

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE trace (name TEXT, format TEXT, start_ns INTEGER, end_ns INTEGER);
CREATE TABLE sources (name TEXT, path TEXT, format TEXT, shift_ns INTEGER, aligned_by TEXT, error_ns INTEGER);
CREATE TABLE threads (id INTEGER PRIMARY KEY, pid, tid, name TEXT, process TEXT, process_serial INTEGER);
CREATE TABLE frames (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES frames, function TEXT, module TEXT);
"""
_VIEWS = """
CREATE VIEW arrows AS
SELECT flow, name, from_event, event AS to_event, from_ns, start_ns AS to_ns FROM (
    SELECT *, lag(event) OVER w AS from_event, lag(start_ns) OVER w AS from_ns, lag(direction) OVER w AS previous
    FROM flows WINDOW w AS (PARTITION BY flow ORDER BY start_ns, direction = 'in', direction = 'through', rowid)
) WHERE previous != 'in' AND direction != 'out';
CREATE VIEW stacks AS
WITH RECURSIVE path(frame, caller, stack) AS (
    SELECT id, parent, function FROM frames WHERE id IN (SELECT frame FROM samples)
    UNION ALL
    SELECT frame, parent, function || ';' || stack FROM path JOIN frames ON id = caller
) SELECT frame, stack FROM path WHERE caller IS NULL;
"""
_COMMON = ("thread", "track", "start_ns", "name", "category")
_OF_SPANS = ("detail", "duration_ns", "self_ns", "lane", "depth", "unfinished", "args", "cpu_ns")
_TABLES = {
    Kind.SPAN: ("spans", (*_COMMON, *_OF_SPANS, "source", "id", "parent")),
    Kind.INSTANT: ("instants", (*_COMMON, "detail", "args", "source", "id")),
    Kind.COUNTER: ("counters", (*_COMMON, "value", "source", "id")),
    Kind.SAMPLE: ("samples", (*_COMMON, "frame", "weight", "args", "period", "unit", "source", "id")),
    Kind.FLOW: ("flows", (*_COMMON, "flow", "direction", "source", "event")),
    Kind.ACTIVITY: ("activities", (*_COMMON, "detail", "duration_ns", "args", "source", "id")),
}
_TYPES = {
    "thread": "INTEGER REFERENCES threads",
    "frame": "INTEGER REFERENCES frames",
    **dict.fromkeys(("track", "name", "category", "detail", "args", "direction", "unit", "source"), "TEXT"),
    **dict.fromkeys(("value", "weight", "period"), "REAL"),
}
_EVENT_COLUMNS = {"weight": "value", "period": "weight", "flow": "key"}
_DIRECTIONS = np.array(["", "out", "in", "through"], object)


def write_sqlite(path: Path, profile: Profile, scope: Scope) -> int:
    """`path` is an empty file. Returns how many spans, instants, counter points and samples are in scope."""
    try:
        with closing(sqlite3.connect(path)) as connection, connection:
            return _Database(connection, profile).fill(scope)
    except sqlite3.Error as error:
        raise TraceError(f"cannot write the database: {error}") from error


class _Database:
    def __init__(self, connection: sqlite3.Connection, profile: Profile) -> None:
        self._connection, self._index, self._frames = connection, profile.index, Frames(profile)
        tracks = self._index.catalog.tracks
        self._tracks = np.array([f"{track.role.name.lower()} {track.name}".strip() for track in tracks], object)
        self._sources = np.array([source.name for source in self._index.header.sources], object)
        self._used_threads = np.zeros(len(self._index.catalog.threads), bool)
        connection.executescript(_SCHEMA)
        for table, columns in _TABLES.values():
            declared = ", ".join(f"{column} {_TYPES.get(column, 'INTEGER')}" for column in columns)
            connection.execute(f"CREATE TABLE {table} ({declared})")
        connection.executescript(_VIEWS)

    def fill(self, scope: Scope) -> int:
        index, count = self._index, 0
        self._insert("trace", 4, [(index.header.origin.name, index.header.format, *scope.limits(index))])
        keys = ("name", "path", "format", "shift_ns", "aligned_by", "error_ns")
        self._insert("sources", len(keys), map(itemgetter(*keys), source_rows(index)))
        if len(carried := counters_at_start(index, scope)):
            self._add(Kind.COUNTER, carried)
        for events in list_for_export(index, scope).batches(size=STRETCH):
            for kind in Kind:
                if len(chosen := events.where(events["kind"] == kind)):
                    self._add(kind, chosen)
                    count += len(chosen) * (kind not in (Kind.FLOW, Kind.ACTIVITY))
        threads = ((id, index.catalog.threads[id]) for id in np.flatnonzero(self._used_threads).tolist())
        rows = ((id, _id(t.pid), _id(t.tid), t.name, t.process, t.process_serial) for id, t in threads)
        self._insert("threads", 6, rows)
        named = cache(lambda function: self._frames.function(function)[:2])
        self._insert("frames", 4, ((id, parent or None, *named(function)) for id, parent, function in self._frames))
        return count

    def _add(self, kind: Kind, events: Events) -> None:
        table, columns = _TABLES[kind]
        self._used_threads[events["thread"]] = True
        self._insert(table, len(columns), zip(*(self._column(events, name) for name in columns), strict=True))

    def _column(self, events: Events, name: str) -> list[Any]:
        column = cast(EventColumn, _EVENT_COLUMNS.get(name, name.removesuffix("_ns")))
        if name in ("name", "category", "detail"):
            return self._index.strings(events[column])
        if name == "unit":
            units = self._index.header.weight_units
            return [units.get(event, "samples") for event in self._index.strings(events["name"])]
        if name == "args":
            return list(map(bytes.decode, encoded_args(events).tolist()))
        if name == "cpu_ns":
            return or_none(events["cpu"], events["cpu"] >= 0)
        if name in ("parent", "event"):
            ids = parents(events) if name == "parent" else owners(events)
            return or_none(ids, ids >= 0)
        if name == "track":
            values = self._tracks.take(events["track"])
        elif name == "source":
            values = self._sources.take(events["source"])
        elif name == "direction":
            values = _DIRECTIONS.take(events["step"] & (FlowStep.IN | FlowStep.OUT))
        elif name == "frame":
            self._frames.add(events["key"])
            values = self._frames.of(events["key"])
        else:
            values = events[column]
        found: list[Any] = values.tolist()
        return found

    def _insert(self, table: str, width: int, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * width)})", rows)


def _id(id: Id) -> Id:
    """SQLite's integers have 64 bits and a sign."""
    return str(id) if isinstance(id, int) and not -(1 << 63) <= id < 1 << 63 else id
