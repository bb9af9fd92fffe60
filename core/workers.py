"""Forked workers that run numbered tasks, and can ask the coordinating process for things while they do."""

import os
import pickle
import select
import signal
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeVar

from .columns import reuse_freed_memory
from .errors import TraceError

T = TypeVar("T")


class Link:
    """A worker's line to the coordinator."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self.task = 0

    def send(self, message: object) -> None:
        pickle.dump(message, self.outgoing, pickle.HIGHEST_PROTOCOL)
        self.outgoing.flush()

    def receive(self) -> Any:
        return pickle.load(self.incoming)

    def ask(self, service: str, *args: object) -> Any:
        self.send((service, args))
        return self.receive()

    def take_carry(self) -> Any:
        """Wait for what the task before this one passes on."""
        return self.ask("take", self.task)

    def pass_carry(self, value: object) -> None:
        """Hand `value` to the task after this one."""
        self.ask("pass", self.task + 1, value)

    def close(self) -> None:
        self.incoming.close()
        with suppress(OSError):
            self.outgoing.close()


class _OwnLink(Link):
    """For tasks that the coordinator runs itself, one after another."""

    def __init__(self, services: Mapping[str, Callable[..., object]]) -> None:
        self._carries: dict[int, object] = {}
        self._services: dict[str, Any] = {**services, "pass": self._carries.__setitem__, "take": self._carries.pop}

    def ask(self, service: str, *args: Any) -> Any:
        return self._services[service](*args)


def run_here(
    run: Callable[[int, Link], T], count: int, services: Mapping[str, Callable[..., object]]
) -> Iterator[tuple[int, T]]:
    """As `run_tasks`, for work that is over sooner than a fork."""
    link = _OwnLink(services)
    for link.task in range(count):
        yield link.task, run(link.task, link)


class _Worker(NamedTuple):
    pid: int
    link: Link


def run_tasks(
    run: Callable[[int, Link], T], count: int, jobs: int, services: Mapping[str, Callable[..., object]]
) -> Iterator[tuple[int, T]]:
    """Each task's number and result, as they finish. Tasks start in order. No worker outlives the iterator."""
    workers: dict[int, _Worker] = {}
    tasks = iter(range(count))
    carries: dict[int, object] = {}
    waiting: dict[int, Link] = {}
    poll = select.poll()
    try:
        for _ in range(min(jobs, count)):
            worker = _fork(run, list(workers.values()))
            workers[worker.link.incoming.fileno()] = worker
            poll.register(worker.link.incoming, select.POLLIN)
            worker.link.send(next(tasks))
        while count:
            for descriptor, _ in poll.poll():
                link = workers[descriptor].link
                try:
                    service, args = link.receive()
                except (EOFError, pickle.UnpicklingError):
                    raise _death(workers.pop(descriptor)) from None
                if service == "done":
                    count -= 1
                    if (task := next(tasks, None)) is not None:
                        link.send(task)
                    yield args
                elif service == "error":
                    raise args
                elif service == "take":
                    waiting[args[0]] = link
                elif service == "pass":
                    carries[args[0]] = args[1]
                    link.send(None)
                else:
                    link.send(services[service](*args))
                for task in waiting.keys() & carries.keys():
                    waiting.pop(task).send(carries.pop(task))
    finally:
        for worker in workers.values():
            os.kill(worker.pid, signal.SIGKILL)
        for worker in workers.values():
            worker.link.close()
            os.waitpid(worker.pid, 0)


def _fork(run: Callable[[int, Link], object], others: list[_Worker]) -> _Worker:
    down, up = os.pipe(), os.pipe()
    if pid := os.fork():
        os.close(down[0])
        os.close(up[1])
        return _Worker(pid, Link(os.fdopen(up[0], "rb"), os.fdopen(down[1], "wb")))
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for ending in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, signal.SIG_DFL)
        os.close(down[1])
        os.close(up[0])
        for other in others:
            other.link.close()
        _serve(run, Link(os.fdopen(down[0], "rb"), os.fdopen(up[1], "wb")))
    finally:
        os._exit(1)


def _serve(run: Callable[[int, Link], object], link: Link) -> NoReturn:
    """Ends with an exception when the coordinator has gone."""
    reuse_freed_memory()
    while True:
        link.task = task = link.receive()
        try:
            message: object = ("done", (task, run(task, link)))
        except Exception as error:
            error.add_note("In a worker:\n" + traceback.format_exc())
            message = ("error", error)
        link.send(message)


def _death(worker: _Worker) -> TraceError:
    worker.link.close()
    code = os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1])
    if code == -signal.SIGBUS:
        return TraceError("the trace became shorter or unreadable while it was being read")
    if code == -signal.SIGKILL:
        return TraceError("a worker was killed, probably for lack of memory; try --jobs 1")
    return TraceError(f"a worker ended unexpectedly, with status {code}")
