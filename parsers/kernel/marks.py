"""Instants, and the begins and ends of spans other than system calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import where
from ...core.model import Role, Track
from ..contract import Sink, Values
from .lookup import Lookup
from .pairs import INSTANT
from .rows import Mark

KERNEL_TRACK = "kernel"
"""A tracepoint can fire inside the system call that records it, so kernel spans nest apart from a thread's own."""


class Marks:
    def __init__(self, out: Sink) -> None:
        self._out = out
        names = ("", KERNEL_TRACK)
        self._tracks = Lookup(lambda keys: out.tracks([Track(key >> 1, Role.THREAD, names[key & 1]) for key in keys]))

    def emit(self, rows: Mapping[str, Values]) -> None:
        """Rows of `Op.MARK`, whose threads are known. Any column but `time` and `thread` may be a single value."""
        thread, edge = rows["thread"], np.asarray(rows[Mark.EDGE])
        track = pair_key = self._tracks(np.asarray(shown := rows.get("shown", thread)) * 2 + rows[Mark.ON_KERNEL_TRACK])
        marks: dict[str, Any] = {name: rows[name] for name in ("time", "name", "category", "detail", "locator")}
        marks["track"] = track
        if (is_instant := edge == INSTANT).any():
            self._out.instants(**where(marks, is_instant))
        if not is_instant.all():
            if shown is not thread:  # a span may end after an exec
                pair_key = self._tracks(np.asarray(thread) * 2 + rows[Mark.ON_KERNEL_TRACK])
            if np.any(apart := rows[Mark.PAIRS_APART]):
                pair_key = np.where(apart, ~pair_key, pair_key)
            self._out.edges(**where(marks | {"edge": edge, "pair_key": pair_key}, ~is_instant))
