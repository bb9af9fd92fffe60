"""One tid is one thread, whether a descriptor, a sample or the kernel names it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.model import MAX_TIME_NS, Array, Id, Thread
from ...core.numbering import integers
from ..contract import Sink
from .chunks import map_distinct

if TYPE_CHECKING:
    from ..kernel.threads import ThreadTable


class Threads:
    """Gives ids by pid and tid. In a trace with kernel events, `at` turns them into the kernel model's threads."""

    def __init__(self, out: Sink) -> None:
        self._out = out
        self.keys: dict[int, Thread] = {0: Thread(None)}
        self._described: dict[int, dict[str, Any]] = {}
        self.kernel: ThreadTable | None = None

    def add(self, key: Thread) -> int:
        return int(self._add([key])[0])

    def of(self, pid: Array, tid: Array | None = None) -> Array:
        """Threads, or with no tid processes."""
        columns = [pid] if tid is None else [pid, tid]
        return map_distinct(lambda rows: self._add([Thread(row[0], *row[1:2]) for row in rows]), *columns)

    def _add(self, keys: list[Thread]) -> Array:
        ids = self._out.threads(keys)
        self.keys.update(zip(ids.tolist(), keys, strict=True))
        return ids

    def describe(self, thread: int, name: str, rank: int | None, tag: str | None) -> None:
        """What a descriptor says. It is kept for `finish`, as it wins over what the kernel says."""
        said = {"name": name or None, "rank": rank, "tag": tag}
        self._described.setdefault(thread, {}).update({key: value for key, value in said.items() if value is not None})

    def finish(self) -> None:
        threads = integers(list(self._described))
        shown = self.at(threads, np.full(len(threads), MAX_TIME_NS - 1))
        for thread, said in zip(shown.tolist(), self._described.values(), strict=True):
            self._out.describe(thread, **said)

    def meet(self, kernel: "ThreadTable") -> None:
        self.kernel = kernel
        self._first_lives: dict[Id, int] = {
            key.tid: id for id, key in kernel.keys.items() if key.tid and not key.serial
        }

    def at(self, threads: Array, time: Array) -> Array:
        """The thread or process that had the ids of each at that time, for a tid can be used again or exec."""
        if not self.kernel or not len(threads):
            return threads
        lives = self.kernel.shown(map_distinct(lambda rows: [self._first_life(*row) for row in rows], threads), time)
        return map_distinct(lambda rows: [self._merge(*row) for row in rows], threads, lives)

    def _first_life(self, thread: int) -> int:
        pid, tid, _ = self.keys[thread]
        return self._first_lives.get(pid if tid is None else tid, 0)

    def _merge(self, thread: int, life: int) -> int:
        """A program in a sandbox has pids of its own, which the kernel's do not match."""
        kernel, (pid, tid, _) = self.kernel, self.keys[thread]
        assert kernel
        if not life or (kernel.is_placed[life] and kernel.pid(life) != pid):
            return thread
        if tid is None:
            return self.add(Thread(pid, None, int(kernel.process_serials[life])))
        self.keys.setdefault(life, kernel.keys[life])
        if kernel.pid(life) != pid:
            last = self.at(integers([self.add(Thread(pid))]), integers([MAX_TIME_NS - 1]))
            self._out.describe(life, process=int(last[0]))
        self._out.describe(life, **self._described.get(thread, {}))
        return life
