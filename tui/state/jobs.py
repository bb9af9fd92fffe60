"""Work that may take longer than a redraw runs in a thread."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ...core.errors import TraceError
from ...core.progress import watching

T = TypeVar("T")

_WAIT_S = 0.008
_PATIENT_WAIT_S = 0.025
_KEPT_RESULTS = 4


class Pending(Exception):
    """A result is not ready. An action that raises this is tried again later, and a view is drawn again."""


class Cancelled(TraceError):
    pass


class Job:
    """Starts at once. `finished` is called from its thread."""

    def __init__(self, label: str, compute: Callable[[], Any], finished: Callable[[], None]) -> None:
        self.label = label
        self.fraction = 0.0
        self.cancelled = False
        self.done = threading.Event()
        self._value: Any = None
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(compute, finished), name=label, daemon=True).start()

    def result(self) -> Any:
        if not self.done.is_set():
            raise Pending
        if self._error:
            raise self._error.with_traceback(None) if isinstance(self._error, TraceError) else self._error
        return self._value

    def _run(self, compute: Callable[[], Any], finished: Callable[[], None]) -> None:
        try:
            with watching(self._watch):
                self._value = compute()
        except OSError as error:
            self._error = TraceError(f"{self.label} failed: {error.strerror}")
        except BaseException as error:
            self._error = error
        self.done.set()
        finished()

    def _watch(self, fraction: float | None) -> None:
        if self.cancelled:
            raise Cancelled("Cancelled. Any key starts it again.")
        self.fraction = self.fraction if fraction is None else fraction


class Queries:
    """Jobs that change nothing. The last few results under each label are remembered."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._jobs: defaultdict[str, OrderedDict[Hashable, Job]] = defaultdict(OrderedDict)
        self._held: dict[tuple[str, Hashable], Job] = {}
        self._is_holding = False

    def need(self, label: str, key: Hashable, compute: Callable[[], T], patient: bool = False) -> T:
        """The result for `key`, or `Pending`. Other unfinished jobs with this label are cancelled.

        The label is shown while it runs. `compute` must not touch state that actions change.
        A `patient` caller has nothing to draw meanwhile, and waits a little longer rather than flicker.
        """
        jobs = self._jobs[label]
        if not (job := self._held.get((label, key)) or jobs.get(key)):
            for other in [other for other, each in jobs.items() if not each.done.is_set()]:
                self._drop(label, other)
            job = Job(label, compute, self._wake)
            job.done.wait(_PATIENT_WAIT_S if patient else _WAIT_S)
        self._keep(label, key, job)
        if self._is_holding:
            self._held[label, key] = job
        value: T = job.result()
        return value

    def prepare(self, label: str, key: Hashable, compute: Callable[[], object]) -> None:
        """Start on what will probably be needed next."""
        if key not in self._jobs[label]:
            self._keep(label, key, Job(label, compute, self._wake))

    @contextmanager
    def holding(self) -> Iterator[None]:
        """If the block is left with `Pending`, what it asked for lasts until its next try, whatever is drawn."""
        self._is_holding = True
        try:
            yield
        except TraceError:
            self._held = {}
            raise
        else:
            self._held = {}
        finally:
            self._is_holding = False

    @property
    def running(self) -> list[Job]:
        jobs = [*self._held.values(), *(job for labelled in self._jobs.values() for job in labelled.values())]
        return [job for job in jobs if not job.done.is_set() and not job.cancelled]

    def cancel(self) -> None:
        for job in self.running:
            job.cancelled = True
        self._held = {}

    def drop_all_but(self, kept: list[Job]) -> None:
        """Of those that run. Any that is still needed starts again."""
        for job in self.running:
            job.cancelled = job not in kept
        self.forget_cancelled()

    def forget_cancelled(self) -> None:
        for jobs in self._jobs.values():
            for key in [key for key, job in jobs.items() if job.cancelled]:
                del jobs[key]

    def clear(self) -> None:
        self.cancel()
        self._jobs.clear()

    def _keep(self, label: str, key: Hashable, job: Job) -> None:
        jobs = self._jobs[label]
        jobs[key] = job
        jobs.move_to_end(key)
        if len(jobs) > _KEPT_RESULTS:
            self._drop(label, next(iter(jobs)))

    def _drop(self, label: str, key: Hashable) -> None:
        self._jobs[label].pop(key).cancelled = (label, key) not in self._held
