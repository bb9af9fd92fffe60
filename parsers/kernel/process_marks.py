"""Counters and async spans, which belong to whichever process has their pid at the time."""

import numpy as np

from ...core.arrays import distinct, where
from ...core.model import Array, Role, Thread, Track
from ..contract import Sink
from .lookup import Lookup
from .rows import Op, ProcessMark, Rows
from .threads import ThreadTable


class ProcessMarks:
    def __init__(self, out: Sink, thread_table: ThreadTable, counters: dict[int, str]) -> None:
        self._out, self._thread_table, self._counters = out, thread_table, counters
        first_lives = {key.tid: thread for thread, key in thread_table.keys.items() if key.tid and not key.serial}
        self._leaders = Lookup(lambda pids: [first_lives.get(pid, 0) for pid in pids])

    def emit(self, rows: Rows) -> None:
        """Rows of `Op.COUNTER` and `Op.ASYNC`."""
        if len((points := where(rows, rows["op"] == Op.COUNTER))["time"]):
            self._out.counters(
                points["time"],
                points[ProcessMark.VALUE].view(np.float64),
                track=self._tracks(points, Role.COUNTER, points["name"]),
                name=points["name"],
                category=points["category"],
                locator=points["locator"],
            )
        if len((edges := where(rows, rows["op"] == Op.ASYNC))["time"]):
            self._out.edges(
                edges["time"],
                edges[ProcessMark.EDGE],
                pair_key=edges[ProcessMark.KEY],
                key=edges[ProcessMark.KEY],
                track=self._tracks(edges, Role.ASYNC, np.zeros_like(edges["name"])),
                name=edges["name"],
                category=edges["category"],
                thread=edges["shown"],
                locator=edges["locator"],
            )

    def _tracks(self, rows: Rows, role: Role, name: Array) -> Array:
        pid, keys = rows[ProcessMark.PID], self._thread_table.keys
        leader = self._thread_table.shown(self._leaders(pid), rows["time"])
        firsts, places = distinct(distinct(np.where(leader, -leader, pid))[1] << 32 | name)
        pids, leaders, names = (values.take(firsts).tolist() for values in (pid, leader, name))
        processes = [
            Thread(pid, None, keys[each].serial if each else 0) for pid, each in zip(pids, leaders, strict=True)
        ]
        labels = [self._counters[name] if role is Role.COUNTER else "marker" for name in names]
        ids = self._out.threads(processes).tolist()
        return self._out.tracks([Track(id, role, label) for id, label in zip(ids, labels, strict=True)]).take(places)
