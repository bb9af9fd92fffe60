"""Counters and async spans, which belong to whichever process has their pid at the time."""

from typing import Any

import numpy as np

from ...core.arrays import distinct, where
from ...core.model import Array, Role, Thread, Track
from ..contract import Sink
from .lookup import Lookup
from .pairs import INSTANT
from .rows import Op, ProcessMark, Rows
from .threads import ThreadTable


class ProcessMarks:
    def __init__(self, out: Sink, thread_table: ThreadTable, counters: dict[int, str]) -> None:
        self._out, self._thread_table, self._counters = out, thread_table, counters
        first_lives = {key.tid: thread for thread, key in thread_table.keys.items() if key.tid and not key.serial}
        self._leaders = Lookup(lambda pids: [first_lives.get(pid, 0) for pid in pids])

    def emit(self, rows: Rows) -> None:
        """Rows of `Op.COUNTER` and `Op.ASYNC`. For the latter, a `detail` is the name of the track."""
        if len((points := where(rows, rows["op"] == Op.COUNTER))["time"]):
            self._out.counters(
                points["time"],
                points[ProcessMark.VALUE].view(np.float64),
                track=self._tracks(points, Role.COUNTER, points["name"]),
                name=points["name"],
                category=points["category"],
                locator=points["locator"],
            )
        if len((marks := where(rows, rows["op"] == Op.ASYNC))["time"]):
            edge, key = marks[ProcessMark.EDGE], marks[ProcessMark.KEY]
            fields: dict[str, Any] = {name: marks[name] for name in ("time", "name", "category", "locator")}
            fields |= {"track": self._tracks(marks, Role.ASYNC, marks["detail"]), "thread": marks["shown"], "key": key}
            self._out.instants(**where(fields, edge == INSTANT))
            self._out.edges(**where(fields | {"edge": edge, "pair_key": key}, edge != INSTANT))

    def _tracks(self, rows: Rows, role: Role, name: Array) -> Array:
        pid, keys = rows[ProcessMark.PID], self._thread_table.keys
        leader = self._thread_table.shown(self._leaders(pid), rows["time"])
        firsts, places = distinct(distinct(np.where(leader, -leader, pid))[1] << 32 | name)
        pids, leaders, names = (values.take(firsts).tolist() for values in (pid, leader, name))
        processes = [
            Thread(pid, None, keys[each].serial if each else 0) for pid, each in zip(pids, leaders, strict=True)
        ]
        if role is Role.COUNTER:
            labels = [self._counters[name] for name in names]
        else:
            labels = [text or "marker" for text in self._out.texts(names)]
        ids = self._out.threads(processes).tolist()
        return self._out.tracks([Track(id, role, label) for id, label in zip(ids, labels, strict=True)]).take(places)
