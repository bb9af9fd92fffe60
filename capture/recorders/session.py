"""One recording, from checking that the recorders are there to stopping them.

A recorder that is alone starts the command itself. Under several, the command is held before its first instruction
while each attaches to it, so it runs once, and no recorder is the child of another.
"""

import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil, inf
from typing import NamedTuple

from ...core.errors import TraceError
from .own_files import invite
from .plan import Plan
from .recorder import NotBegun, Recorder, Target
from .shell import Shell

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.01, 0.25
_GETTING_READY_S = 30
_HOLD = ("sh", "-c", 'kill -STOP $$; exec "$@"', "sh")


class Outcome(NamedTuple):
    status: int
    """Of a recorder or the command, if it ended by itself."""
    messages: str


class Session:
    def __init__(self, plan: Plan, shell: Shell, place: str) -> None:
        self._plan, self._job, self._shell, self._place = plan, plan.job, shell, place
        self._waiting = plan.outputs(place)
        """The recorders that have yet to start."""
        self._going = ["{ [ -z $command ] || alive $command; }", *([f"alive {plan.job.pid}"] if plan.job.pid else [])]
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
        return Outcome(status, self._messages)

    @property
    def _messages(self) -> str:
        return self._shell.messages.decode(errors="replace")

    def _check(self) -> None:
        shell, job = self._shell, self._job
        for recorder in self._plan.recorders:
            recorder.check(shell)
        if job.command:
            name = shlex.quote(job.command[0])
            if shell.ask(f"[ -f {name} ] && [ -x {name} ]" if "/" in name else f"command -v -- {name}").status:
                raise TraceError(f"{name}: there is no such command {shell.place}, or it may not be run")
        if job.pid and not shell.holds(f"alive {job.pid}"):
            raise TraceError(f"no process {shell.place} has the pid {job.pid}")

    def _record(self) -> None:
        shell, job = self._shell, self._job
        if self._plan.is_shared:
            invite(shell, self._place, job.collect)
        for recorder, output in self._waiting.items():
            recorder.prepare(shell, output)
        followers = [each for each in self._waiting if each.follows_process]
        if job.delay_ns:
            self._start_all(self._delay())
        elif not job.command or [each.starts_commands for each in followers] == [True]:
            self._start_all(Target(job.command, [str(job.pid)] if job.pid else []))
        else:
            self._start_all(Target((), [pid := self._hold()]))
            self._refuse_if_interrupted()
            shell.console.command(release := f"kill -CONT {pid}")
            shell.holds(release)
        began = time.monotonic()

        def progress(left: float) -> str:
            clock = f"{ceil(left)} s left" if job.duration_ns else f"{time.monotonic() - began:.0f} s"
            return f"recording: {clock}; Ctrl-C stops"

        self._wait("true", job.duration_ns / 1e9 if job.duration_ns else inf, progress)

    def _delay(self) -> Target:
        shell, job = self._shell, self._job
        if job.command:
            shell.spawn("command", job.command)
        if not self._wait("true", job.delay_ns / 1e9, lambda left: f"recording starts in {ceil(left)} s"):
            raise TraceError("the program ended before the delay did, so nothing was recorded")
        if job.command:
            return Target((), shell.ask("echo $command; descendants $command").text.split() or ["PID"])
        return Target((), [str(job.pid)] if job.pid else [])

    def _hold(self) -> str:
        """The pid of the command, which is stopped."""
        shell, words = self._shell, [*_HOLD, *self._job.command]
        if parent := next((each for each in self._waiting if each.gains_as_parent), None):
            self._start(parent, Target(words, ()))
        else:
            shell.spawn("command", words)
        candidates = f"$(descendants ${parent.name})" if parent else "$command"
        search = f"held=; for pid in {candidates}; do in_state T $pid && held=$pid; done"
        self._wait(f'{{ {search}; [ -z "$held" ]; }}', _GETTING_READY_S, lambda _: "starting")
        self._refuse_if_interrupted()
        if not (pid := "PID" if shell.is_dry else shell.ask(f"{search}; echo $held").text):
            raise NotBegun((parent and parent.explain(self._messages)) or "the command did not start")
        return pid

    def _start_all(self, target: Target) -> None:
        for recorder in self._waiting:
            recorder.aim(self._shell, target)
        for recorder in list(self._waiting):
            self._start(recorder, target)
            is_one_of_several = len(self._plan.recorders) > 1 and not target.command
            if is_one_of_several and not self._shell.holds(recorder.going()):
                failure = f"{recorder.program} did not start; its own messages, above, should say why"
                raise NotBegun(recorder.explain(self._messages) or failure)

    def _start(self, recorder: Recorder, target: Target) -> None:
        self._refuse_if_interrupted()
        recorder.start(self._shell, output := self._waiting.pop(recorder), target)
        self._going.append(recorder.going())
        self._wait(f"! {{ {recorder.ready(output)}; }}", _GETTING_READY_S, lambda _: "starting")

    def _refuse_if_interrupted(self) -> None:
        if self._interrupted:
            raise NotBegun("stopped before the recording began")

    def _wait(self, condition: str, seconds: float, progress: Callable[[float], str]) -> bool:
        """Until the time is up or Ctrl-C is pressed; False if `condition` fails first, or something ends."""
        end, poll = time.monotonic() + seconds, _FIRST_POLL_S
        while not self._shell.is_dry and not self._interrupted and (left := end - time.monotonic()) > 0:
            if not self._shell.holds(" && ".join([*self._going, condition])):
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
