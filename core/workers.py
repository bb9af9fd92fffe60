"""Forked workers that run numbered tasks, and can call on the coordinating process while they do."""

import os
import select
import signal
import traceback
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, NamedTuple, NoReturn, ParamSpec, Self, TypeVar, cast
from weakref import WeakValueDictionary

from .columns import reuse_freed_memory
from .errors import TraceError
from .processes import Channel, Forked

P = ParamSpec("P")
S = TypeVar("S", bound="Shared")
T = TypeVar("T")

_shared: "WeakValueDictionary[int, Shared]" = WeakValueDictionary()
"""By `id`, which a fork leaves as it is."""
_coordinator: Channel | None = None
"""Set in a worker."""


class WorkerDied(TraceError):
    """Unlike what is wrong with a trace, this may not happen again."""


class Shared:
    """Its `served` methods run in the process that made it, even when a worker forked from there calls them."""

    _owner_pid: int

    def __new__(cls, *_: Any, **__: Any) -> Self:
        self = super().__new__(cls)
        self._owner_pid, _shared[id(self)] = os.getpid(), self
        return self

    def channel_to_owner(self) -> Channel | None:
        return None if self._owner_pid == os.getpid() else _coordinator


def served(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    @wraps(method)
    def call(self: S, /, *args: P.args, **keywords: P.kwargs) -> T:
        if channel := self.channel_to_owner():
            return cast(T, channel.ask(_Call(id(self), method.__name__, args, keywords)))
        return method(self, *args, **keywords)

    return call


class Service(Shared, Generic[T]):
    """The same for a plain function of one argument."""

    def __init__(self, function: Callable[[T], object]) -> None:
        self._function = function

    @served
    def __call__(self, value: T) -> None:
        self._function(value)


# What a worker sends: one of these, or the exception that ended its task.
class _Call(NamedTuple):
    shared: int
    method: str
    args: tuple[object, ...]
    keywords: dict[str, object]


class _TakeCarry(NamedTuple):
    task: int


class _Done(NamedTuple):
    task: int
    result: Any


class _Carries(Shared):
    def __init__(self) -> None:
        self.by_task: dict[int, object] = {}

    @served
    def put(self, task: int, value: object) -> None:
        self.by_task[task] = value


class Link(NamedTuple):
    """Joins a task to the one before and the one after."""

    task: int
    carries: _Carries

    def take_carry(self) -> Any:
        """Wait for what the task before this one passes on."""
        channel = self.carries.channel_to_owner()
        return channel.ask(_TakeCarry(self.task)) if channel else self.carries.by_task.pop(self.task)

    def pass_carry(self, value: object) -> None:
        """Hand `value` to the task after this one."""
        self.carries.put(self.task + 1, value)


def run_here(run: Callable[[int, Link], T], count: int) -> Iterator[tuple[int, T]]:
    """As `run_tasks`, for work that is over sooner than a fork."""
    carries = _Carries()
    return ((task, run(task, Link(task, carries))) for task in range(count))


def run_tasks(run: Callable[[int, Link], T], count: int, jobs: int) -> Iterator[tuple[int, T]]:
    """Each task's number and result, as they finish. Tasks start in order. No worker outlives the iterator."""
    workers: dict[int, Forked] = {}
    tasks = iter(range(count))
    carries = _Carries()
    waiting: dict[int, Forked] = {}
    poll = select.poll()
    try:
        for _ in range(min(jobs, count)):
            worker = Forked(partial(_serve, run, carries, list(workers.values())))
            workers[worker.fileno()] = worker
            poll.register(worker, select.POLLIN)
            worker.send(next(tasks))
        while count:
            for descriptor, _ in poll.poll():
                worker = workers[descriptor]
                try:
                    message = worker.receive()
                except EOFError:
                    raise _death(workers.pop(descriptor).wait()) from None
                match message:
                    case _Call(shared, method, args, keywords):
                        worker.send(getattr(_shared[shared], method)(*args, **keywords))
                    case _TakeCarry(task):
                        waiting[task] = worker
                    case _Done(task, result):
                        count -= 1
                        if (following := next(tasks, None)) is not None:
                            worker.send(following)
                        yield task, result
                    case _:
                        raise message
                for task in waiting.keys() & carries.by_task.keys():
                    waiting.pop(task).send(carries.by_task.pop(task))
    finally:
        for worker in workers.values():
            os.kill(worker.pid, signal.SIGKILL)
        for worker in workers.values():
            worker.wait()


def _serve(run: Callable[[int, Link], object], carries: _Carries, others: list[Forked], channel: Channel) -> NoReturn:
    """Ends with an exception when the coordinator has gone."""
    global _coordinator
    _coordinator = channel
    for other in others:  # or they would not see the coordinator go
        other.close()
    reuse_freed_memory(30)
    while True:
        task = channel.receive()
        try:
            message: object = _Done(task, run(task, Link(task, carries)))
        except Exception as error:
            error.add_note("In a worker:\n" + traceback.format_exc())
            message = error
        channel.send(message)


def _death(status: int) -> WorkerDied:
    if status == -signal.SIGBUS:
        return WorkerDied("the trace became shorter or unreadable while it was being read")
    if status == -signal.SIGKILL:
        return WorkerDied("a worker was killed, probably for lack of memory; try --jobs 1")
    return WorkerDied(f"a worker ended unexpectedly, with status {status}")
