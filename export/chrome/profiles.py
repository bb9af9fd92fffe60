"""Samples once more, as a V8 profile for each thread: Perfetto reads no other kind from JSON.

It takes these events in the order of the file. A profile must open before its chunks, a node follow its parent, and
times be whole microseconds. It counts every sample as one, so those of a single event are given, each as often as it
counts. tracedive skips all this, and reads the `P` events, which lose nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from ...analysis.profiles.profile import Profile, Samples
from ...analysis.scope.selection import Scope
from ...core.arrays import run_edges, unique
from ...core.model import Array
from ..contents import Frames
from .ids import StandIns, id_keys

_CHUNK_SAMPLES = 1 << 12
_MOST_REPEATS = 100_000
"""Counts that add up to more, such as bytes, are scaled down to this many samples."""
_encode = msgspec.json.Encoder().encode


@dataclass
class _Open:
    ids: tuple[int, int | None]
    number: int
    time_us: int
    given: set[int] = field(default_factory=set)
    """The frames that it has nodes for."""

    def line(self, name: str, **data: object) -> bytes:
        pid, tid = self.ids
        head = {"ph": "P", "name": name, "cat": "disabled-by-default-v8.cpu_profiler", "pid": pid, "tid": tid}
        return b",\n" + _encode(head | {"ts": self.time_us, "id": hex(self.number), "args": {"data": data}})


def profile_lines(profile: Profile, scope: Scope, stand_ins: StandIns, frames: Frames, base_ns: int) -> Iterator[bytes]:
    tree, number, current = _Tree(frames), 0, None
    for id_key, times, leaves in _chunks(Samples(profile, scope), frames):
        times_us = (times - base_ns + 500) // 1000
        if not current or current.ids != stand_ins.ids[id_key]:
            current = _Open(stand_ins.ids[id_key], number := number + 1, int(times_us[0]))
            yield current.line("Profile", startTime=current.time_us)
        deltas, current.time_us = np.diff(times_us, prepend=current.time_us), int(times_us[-1])
        content = {"nodes": tree.nodes(leaves, current.given), "samples": (leaves + 1).tolist()}
        yield current.line("ProfileChunk", cpuProfile=content, timeDeltas=deltas.tolist())


def _chunks(samples: Samples, frames: Frames) -> Iterator[tuple[int, Array, Array]]:
    """The id key of a thread, and the times and innermost frames of some of its samples."""
    count = total = 0.0
    for events in samples:
        count, total = count + len(events), total + events["value"].clip(0).sum()
    scale, done = np.clip(total, count, max(count, _MOST_REPEATS)) / (total or 1), 0.5
    for events in samples:
        sums: Array = np.cumsum(np.append(done, events["value"].clip(0) * scale))
        repeats: Array = np.diff(sums.astype(np.int64))
        rows, done = np.arange(len(events)).repeat(repeats), sums[-1]
        keys, times, leaves = (values[rows] for values in (id_keys(events), events["start"], frames.of(events["key"])))
        for first, last in zip(*run_edges(keys), strict=True):
            for start in range(first, last + 1, _CHUNK_SAMPLES):
                part = slice(start, min(start + _CHUNK_SAMPLES, last + 1))
                yield int(keys[first]), times[part], leaves[part].astype(np.int64)


class _Tree:
    """A node's id is its frame's plus 1."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._ids, self._callers, self._functions = np.fromiter(frames, np.dtype((np.int32, 3))).T
        self._rows = np.zeros(self._ids.max(initial=0) + 1, np.int32)
        self._rows[self._ids] = np.arange(len(self._ids))

    def nodes(self, leaves: Array, given: set[int]) -> list[dict[str, Any]]:
        """Those on the way to these leaves that have not been `given`, to which they are added."""
        rows = []
        for frame in unique(leaves).tolist():
            while frame not in given:
                given.add(frame)
                rows.append(row := self._rows.item(frame))
                frame = self._callers.item(row) or frame
        return [self._node(row) for row in sorted(rows)]

    def _node(self, row: int) -> dict[str, Any]:
        function, caller = self._frames.function(self._functions.item(row)), self._callers.item(row)
        node = {"id": self._ids.item(row) + 1, "callFrame": {"functionName": function.name, "url": function.module}}
        return node | {"parent": caller + 1} if caller else node
