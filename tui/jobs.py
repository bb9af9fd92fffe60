"""Work that may take longer than a frame runs in a thread, and its result is remembered."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ..analysis.watch import watching
from ..parsers.errors import TraceError

T = TypeVar("T")

_WAIT_S = 0.008
_PATIENT_WAIT_S = 0.025
_KEPT_RESULTS = 4


class Pending(Exception):
    """A result is not ready. A key that raises this is tried again later, and a view is drawn again."""


class Cancelled(TraceError):
    pass


class _Job:
    def __init__(self, label: str) -> None:
        self.label = label
        self.fraction = 0.0
        self.cancelled = False
        self.done = threading.Event()
        self.value: Any = None
        self.error: BaseException | None = None

    def watch(self, fraction: float | None) -> None:
        if self.cancelled:
            raise Cancelled("Cancelled. Any key starts it again.")
        self.fraction = self.fraction if fraction is None else fraction


class Jobs:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._slots: defaultdict[str, OrderedDict[Hashable, _Job]] = defaultdict(OrderedDict)
        self._live: set[_Job] = set()

    def need(self, slot: str, key: Hashable, compute: Callable[[], T], patient: bool = False) -> T:
        """The result for `key`, or `Pending`. Other unfinished jobs of the slot are cancelled.

        The slot's name is shown while it runs. `compute` must not touch state that keys change.
        A `patient` caller has nothing to draw meanwhile, and waits a little longer rather than flicker.
        """
        jobs = self._slots[slot]
        if key not in jobs:
            for stale in [other for other, job in jobs.items() if not job.done.is_set()]:
                jobs.pop(stale).cancelled = True
            self._start(slot, key, compute).done.wait(_PATIENT_WAIT_S if patient else _WAIT_S)
        jobs.move_to_end(key)
        job = jobs[key]
        if not job.done.is_set():
            raise Pending
        if job.error:
            raise job.error
        value: T = job.value
        return value

    def prepare(self, slot: str, key: Hashable, compute: Callable[[], object]) -> None:
        """Start on what will probably be needed next."""
        if key not in self._slots[slot]:
            self._start(slot, key, compute)

    @property
    def progress(self) -> tuple[str, float] | None:
        running = [job for jobs in self._slots.values() for job in jobs.values() if not job.done.is_set()]
        return (running[0].label, running[0].fraction) if running else None

    def cancel(self) -> bool:
        """Whether anything was running."""
        running = [job for job in list(self._live) if not job.cancelled]
        for job in running:
            job.cancelled = True
        return bool(running)

    def forget_cancelled(self) -> None:
        for jobs in self._slots.values():
            for key in [key for key, job in jobs.items() if job.cancelled]:
                del jobs[key]

    def clear(self) -> None:
        self.cancel()
        self._slots.clear()

    def wait(self) -> bool:
        """Until nothing runs; whether anything did."""
        running = list(self._live)
        for job in running:
            job.done.wait()
        return bool(running)

    def _start(self, slot: str, key: Hashable, compute: Callable[[], object]) -> _Job:
        jobs = self._slots[slot]
        job = jobs[key] = _Job(slot)
        while len(jobs) > _KEPT_RESULTS:
            jobs.popitem(last=False)[1].cancelled = True

        def run() -> None:
            try:
                with watching(job.watch):
                    job.value = compute()
            except OSError as error:
                job.error = TraceError(f"{slot} failed: {error.strerror}")
            except BaseException as error:
                job.error = error
            job.done.set()
            self._live.discard(job)
            self._wake()

        self._live.add(job)
        threading.Thread(target=run, name=slot, daemon=True).start()
        return job
