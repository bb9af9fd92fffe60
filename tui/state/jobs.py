"""Work that may take longer than a redraw runs in a thread."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ...core.columns import return_freed_memory
from ...core.errors import TraceError
from ...core.progress import watching
from ...index.budget import is_small_machine

T = TypeVar("T")

_WAIT_S = 0.008
_PATIENT_WAIT_S = 0.025
_SLOW_S = 0.05
_KEPT_RESULTS = 4
_GIVING_WAY_S = 0.06
"""For a key to be answered and its screen sent. Beside a busy thread, each numpy call would wait for the GIL."""


@contextmanager
def sparing_memory() -> Iterator[None]:
    """On a small board, what slow work has freed goes back to the system."""
    began = time.monotonic()
    yield
    if time.monotonic() - began > _SLOW_S and is_small_machine():
        return_freed_memory()


class Pending(Exception):
    """A result is not ready. An action that raises this is tried again later, and a view is drawn again."""


class Cancelled(TraceError):
    pass


class Job:
    """Starts at once. `finished` is called from its thread.

    With `pause` it is in the background until it is `wanted`: at each checkpoint it rests for as long as that says.
    """

    def __init__(
        self,
        label: str,
        compute: Callable[[], Any],
        finished: Callable[[], None],
        pause: Callable[[], float] | None = None,
    ) -> None:
        self.label, self._pause = label, pause
        self.wanted = threading.Event()
        if not pause:
            self.wanted.set()
        self.fraction = 0.0
        self.cancelled = False
        self.done = threading.Event()
        self.value: Any = None
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(compute, finished), name=label, daemon=True).start()

    def result(self) -> Any:
        if not self.done.is_set():
            raise Pending
        if self._error:
            raise self._error.with_traceback(None) if isinstance(self._error, TraceError) else self._error
        return self.value

    def _run(self, compute: Callable[[], Any], finished: Callable[[], None]) -> None:
        try:
            with sparing_memory(), watching(self._watch):
                self._rest()
                self.value = compute()
        except OSError as error:
            self._error = TraceError(f"{self.label} failed: {error.strerror}")
        except BaseException as error:
            self._error = error
        self.done.set()
        finished()

    def _rest(self) -> None:
        while self._pause and not self.cancelled and (seconds := self._pause()) > 0 and not self.wanted.wait(seconds):
            pass

    def _watch(self, fraction: float | None) -> None:
        self._rest()
        if self.cancelled:
            raise Cancelled("Cancelled. Any key starts it again.")
        self.fraction = self.fraction if fraction is None else fraction


class Queries:
    """Jobs that change nothing. The last few results under each label are remembered."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._jobs: defaultdict[str, OrderedDict[Hashable, Job]] = defaultdict(OrderedDict)
        self._held: dict[tuple[str, Hashable], Job] = {}
        self.is_holding = False
        """Whether it is an action that asks, and not a redraw."""
        self._free_at = 0.0

    def need(self, label: str, key: Hashable, compute: Callable[[], T], patient: bool = False) -> T:
        """The result for `key`, or `Pending`. Other unfinished jobs with this label are cancelled.

        The label is shown while it runs. `compute` must not touch state that actions change.
        A `patient` caller has nothing to draw meanwhile, and waits a little longer rather than flicker.
        """
        jobs = self._jobs[label]
        if not (job := self._held.get((label, key)) or jobs.get(key)):
            self._drop_unfinished(label)
            is_late = threading.Event()  # a result that comes in time needs no second redraw
            job = Job(label, compute, lambda: self._wake() if is_late.is_set() else None)
            if not job.done.wait(_PATIENT_WAIT_S if patient else _WAIT_S):
                is_late.set()
        job.wanted.set()
        self._keep(label, key, job)
        if self.is_holding:
            self._held[label, key] = job
        value: T = job.result()
        return value

    def peek(self, label: str, key: Hashable, compute: Callable[[], T] | None) -> T | None:
        """The result if it is ready. Or else `compute` starts in the background, where it is not shown as running.

        Only a caller that needs the result hears of a failure.
        """
        if job := self._jobs[label].get(key):
            value: T | None = job.value
            return value
        if compute:
            self._drop_unfinished(label)
            self._keep(label, key, Job(label, compute, self._wake, lambda: self._free_at - time.monotonic()))
        return None

    def give_way(self) -> None:
        """Jobs in the background rest for a moment."""
        self._free_at = time.monotonic() + _GIVING_WAY_S

    def prepare(self, label: str, key: Hashable, compute: Callable[[], object]) -> None:
        """Start on what will probably be needed next."""
        if key not in self._jobs[label]:
            self._keep(label, key, Job(label, compute, self._wake))

    @contextmanager
    def holding(self) -> Iterator[None]:
        """If the block is left with `Pending`, what it asked for lasts until its next try, whatever is drawn."""
        self.is_holding = True
        try:
            yield
        except TraceError:
            self._held = {}
            raise
        else:
            self._held = {}
        finally:
            self.is_holding = False

    @property
    def running(self) -> list[Job]:
        """Those that something waits for."""
        return [job for job in self.unfinished if job.wanted.is_set()]

    @property
    def unfinished(self) -> list[Job]:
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
        for job in self.unfinished:
            job.cancelled = True
        self._held = {}
        self._jobs.clear()

    def _drop_unfinished(self, label: str) -> None:
        for key in [key for key, job in self._jobs[label].items() if not job.done.is_set()]:
            self._drop(label, key)

    def _keep(self, label: str, key: Hashable, job: Job) -> None:
        jobs = self._jobs[label]
        jobs[key] = job
        jobs.move_to_end(key)
        if len(jobs) > _KEPT_RESULTS:
            self._drop(label, next(iter(jobs)))

    def _drop(self, label: str, key: Hashable) -> None:
        self._jobs[label].pop(key).cancelled = (label, key) not in self._held
