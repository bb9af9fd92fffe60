"""What `traced_probes` polls: the tree of processes, and their memory and the system's."""

from collections.abc import Iterator

import numpy as np

from ...core.model import MAX_TIME_NS, Array, Role, Track
from ..protobuf.lockstep import Messages
from .chunks import map_distinct
from .placing import Placed
from .schema import Packet

_PROCESSES, _THREADS, _MEMINFO = 1, 2, 1
_ID, _THREAD_NAME, _TGID, _COMMAND, _KEY, _VALUE = 1, 2, 3, 3, 1, 2
_MEMORY = ("virt", "rss", "rss.anon", "rss.file", "rss.shmem", "swap", "locked", "rss.watermark")
_PROCESS_COUNTERS = {number: (f"mem.{name}", 1024) for number, name in enumerate(_MEMORY, 2)}
_PROCESS_COUNTERS[10] = "oom_score_adj", 1
_SYSTEM_COUNTERS = {1: "MemTotal", 2: "MemFree", 3: "MemAvailable", 4: "Buffers", 5: "Cached"}
_SYSTEM_COUNTERS |= {15: "SwapTotal", 16: "SwapFree"}


def _listed(placed: Placed, number: int) -> Iterator[tuple[Messages, Array]]:
    """The processes or the threads of the trees, and when each was seen."""
    if trees := placed.payloads(Packet.PROCESS_TREE, timed=False):
        time = np.where(placed.has_time(trees.parent), placed.time.take(trees.parent), MAX_TIME_NS - 1)
        listed = trees.children(number)
        yield listed, time.take(listed.parent)


def members(placed: Placed) -> Iterator[tuple[Array, Array, Array]]:
    """Tids, their pids, and when they were seen."""
    for number, pid in (_THREADS, _TGID), (_PROCESSES, _ID):
        for listed, time in _listed(placed, number):
            yield listed.number(_ID), listed.number(pid), time


def emit_system(placed: Placed) -> None:
    _name(placed)
    if stats := placed.payloads(Packet.PROCESS_STATS):
        processes = stats.children(_PROCESSES)
        at = stats.parent.take(processes.parent)
        owner = placed.known.threads.at(placed.known.threads.of(processes.number(_ID)), placed.time.take(at))
        for number, (name, unit) in _PROCESS_COUNTERS.items():
            rows, value, _ = processes.numbers(number)
            _points(placed, name, at.take(rows), owner.take(rows), value * float(unit))
    if stats := placed.payloads(Packet.SYSTEM_STATS):
        values = stats.children(_MEMINFO)
        for key, name in _SYSTEM_COUNTERS.items():
            rows = (values.number(_KEY) == key).nonzero()[0]
            _points(placed, name, stats.parent[values.parent[rows]], 0 * rows, values.number(_VALUE)[rows] * 1024.0)


def _name(placed: Placed) -> None:
    """A process goes by the first word of its command, and so does its first thread, for lack of better."""
    threads, out = placed.known.threads, placed.out

    def describe(ids: Array, time: Array, names: list[str], places: Array, weak: bool) -> None:
        for thread, place in dict(zip(threads.at(ids, time).tolist(), places.tolist(), strict=True)).items():
            out.describe(thread, name=names[place] or None, weak=weak)

    for processes, time in _listed(placed, _PROCESSES):
        words = processes.strings(_COMMAND)
        words = words.take(np.diff(words.row, prepend=-1) > 0)
        pid, time, (commands, places) = processes.number(_ID).take(words.row), time.take(words.row), words.texts()
        commands = [command.partition(" -")[0] for command in commands]
        describe(threads.of(pid), time, commands, places, weak=False)
        describe(threads.of(pid, pid), time, [command.rpartition("/")[2] for command in commands], places, weak=True)
    for listed, time in _listed(placed, _THREADS):
        ids = threads.of(listed.number(_TGID), listed.number(_ID))
        describe(ids, time, *listed.string(_THREAD_NAME).texts(), weak=True)


def _points(placed: Placed, name: str, at: Array, owner: Array, value: Array) -> None:
    if len(at):
        out = placed.out
        track = map_distinct(lambda rows: out.tracks([Track(id, Role.COUNTER, name) for (id,) in rows]), owner)
        out.counters(placed.time.take(at), value, track=track, name=out.string(name), locator=placed.locator.take(at))
