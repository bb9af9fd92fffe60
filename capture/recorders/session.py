"""One recording, from checking that the recorder is there to stopping it."""

import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil, inf
from typing import NamedTuple

from ...core.errors import TraceError
from .recorder import Recorder, Target
from .shell import Shell

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.01, 0.25
_GETTING_READY_S = 10


class Outcome(NamedTuple):
    status: int
    """Of the recorder or the command, if it ended by itself."""
    messages: str


class Session:
    def __init__(self, recorder: Recorder, shell: Shell, output: str) -> None:
        self._recorder, self._job, self._shell, self._output = recorder, recorder.job, shell, output
        self._interrupted = False

    def run(self) -> Outcome:
        """Whatever happens, the shell is told to stop."""
        with self._stopping_on_interrupt():
            try:
                self._check()
                self._record()
            except KeyboardInterrupt:
                self._shell.close()
                raise
            except BaseException:
                self._shell.finish()
                raise
            self._shell.console.status("stopping")
            status = self._shell.finish()
        return Outcome(status, self._shell.messages.decode(errors="replace"))

    def _check(self) -> None:
        shell, recorder, job = self._shell, self._recorder, self._job
        if shell.ask(f"command -v {recorder.program}").status:
            raise TraceError(f"{recorder.program} is not installed {shell.place}: its package is {recorder.package}")
        if job.command:
            name = shlex.quote(job.command[0])
            if shell.ask(f"[ -f {name} ] && [ -x {name} ]" if "/" in name else f"command -v -- {name}").status:
                raise TraceError(f"{name}: there is no such command {shell.place}, or it may not be run")
        if job.pid and not shell.holds(f"alive {job.pid}"):
            raise TraceError(f"no process {shell.place} has the pid {job.pid}")

    def _record(self) -> None:
        shell, recorder, job = self._shell, self._recorder, self._job
        recorder.prepare(shell, self._output)
        target = Target(job.command, [str(job.pid)] if job.pid else [])
        going = " && ".join(
            ["{ [ -z $recorder ] || alive $recorder; }", "{ [ -z $command ] || alive $command; }"]
            + [f"alive {pid}" for pid in target.pids]
        )
        if job.delay_ns:
            if job.command:
                shell.spawn("command", [*recorder.environment, *job.command])
            if not self._wait(going, job.delay_ns / 1e9, lambda left: f"recording starts in {ceil(left)} s"):
                raise TraceError("the program ended before the delay did, so nothing was recorded")
            if job.command:
                target = Target((), shell.ask("echo $command; descendants $command").text.split() or ["PID"])
        if self._interrupted:
            raise TraceError("stopped before the recording began")
        recorder.start(shell, self._output, target)
        self._wait(f"{going} && ! {{ {recorder.ready(self._output)}; }}", _GETTING_READY_S, lambda _: "starting")
        began = time.monotonic()

        def progress(left: float) -> str:
            clock = f"{ceil(left)} s left" if job.duration_ns else f"{time.monotonic() - began:.0f} s"
            return f"recording: {clock}; Ctrl-C stops"

        self._wait(going, job.duration_ns / 1e9 if job.duration_ns else inf, progress)

    def _wait(self, condition: str, seconds: float, progress: Callable[[float], str]) -> bool:
        """Until the time is up or Ctrl-C is pressed; False if `condition` fails first."""
        end, poll = time.monotonic() + seconds, _FIRST_POLL_S
        while not self._shell.is_dry and not self._interrupted and (left := end - time.monotonic()) > 0:
            if not self._shell.holds(condition):
                return False
            self._shell.console.status(progress(left))
            self._shell.pause(min(poll, end - time.monotonic()))
            poll = min(poll * 1.3, _SLOWEST_POLL_S)
        return True

    @contextmanager
    def _stopping_on_interrupt(self) -> Iterator[None]:
        """The first Ctrl-C ends the recording in good order. Another leaves the shell to do that alone."""

        def interrupt(*_: object) -> None:
            if self._interrupted:
                raise KeyboardInterrupt
            self._interrupted = True

        previous = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
