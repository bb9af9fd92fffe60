"""Sampling call stacks with `perf record`."""

import re
import shlex
from collections.abc import Sequence
from typing import ClassVar

from ...core.errors import TraceError
from ...core.sampled_events import is_tracepoint
from .recorder import Flags, Job, Recorder, Target
from .shell import Shell

_DEFAULT_HZ = 999  # out of step with timers that tick each millisecond
_TIMING = (("--clockid", ("-k", "mono"), (4, 1)), ("--switch-events", ("--switch-events",), (4, 3)))
"""What lines the samples up with other recordings, and what gives threads their states: each option's name in perf's
help, its words, and the first kernel that has it."""
_EVENT_OPTION = re.compile(r"(?:--event=?|-[abdginqsvBNPRTW]*e)(.*)")
"""Options that take no value can be run together before it."""


def _events(words: Sequence[str]) -> list[str]:
    """What the options ask for, cut at commas, at the braces of groups and at the slashes round terms."""
    options = zip(map(_EVENT_OPTION.fullmatch, words), [*words[1:], ""], strict=False)
    return [event for found, after in options if found for event in re.split("[,{}/]", found[1] or after)]


class Perf(Recorder):
    name = program = "perf"
    package = "linux-perf on Debian, linux-tools-generic on Ubuntu, perf elsewhere"
    suffix = ".data"
    failures: ClassVar = {
        # A harmless warning about kernel addresses names perf_event_paranoid too.
        r"Access to performance monitoring|may not have permission to collect|No permission to enable"
        r"|perf_event_open.*not permitted": (
            "the kernel does not let this user sample: record as root, or run "
            "`sudo sysctl kernel.perf_event_paranoid=1` (0 for the whole system); "
            "a container also needs --cap-add PERFMON"
        ),
        r"Permission error mapping pages": (
            "perf may not lock enough memory: pass --flags='-m 16', or raise kernel.perf_event_mlock_kb"
        ),
        r"perf not found for kernel": "perf is not installed for this kernel: install linux-tools-$(uname -r)",
        r"No CONFIG_PERF_EVENTS|perf_event_open.*Function not implemented": (
            "the kernel needs to be built with CONFIG_PERF_EVENTS=y"
        ),
    }

    def __init__(self, job: Job, flags: Flags) -> None:
        super().__init__(job, flags)
        self._timing: list[str] = []
        self._events = _events(self.words)
        # Left alone, perf keeps every hit of a tracepoint. A frequency applies to all events.
        self._has_tracepoints = any(map(is_tracepoint, self._events))
        if self._has_tracepoints and job.interval_ns:
            raise TraceError(
                "an interval would drop most hits of a tracepoint; "
                "give the other events a rate of their own, as in -e cpu-clock/freq=999/"
            )

    def prepare(self, shell: Shell, output: str) -> None:
        kernel = tuple(map(int, re.findall(r"\d+", shell.ask("uname -r").text)[:2]))
        self._timing = [
            word
            for name, words, since in _TIMING
            if not () < kernel < since and not shell.ask(f"perf record -h 2>&1 | grep -q -e {name}").status
            for word in words
        ]

    def start(self, shell: Shell, output: str, target: Target) -> None:
        job = self.job
        # The timer works in virtual machines, and on boards whose counters raise no interrupts.
        options = [] if self._events else ["-e", "cpu-clock"]
        if not (
            self._has_tracepoints or any(word.startswith(("-c", "--count", "-F", "--freq")) for word in self.words)
        ):
            options += ["-F", str(round(1e9 / job.interval_ns) if job.interval_ns else _DEFAULT_HZ)]
        options += ["-g", "-N"] if job.host else ["-g"]  # -N: no copies of programs in the board's ~/.debug
        options += ["-a"] if job.whole_system else ["-p", ",".join(target.pids)] if target.pids else []
        shell.spawn(self.name, ["perf", "record", *options, *self._timing, *self.words, "-o", output, *target.trailer])

    def ready(self, output: str) -> str:
        """After the header, perf is busy describing the system. It first sleeps when it waits for samples."""
        return f"[ -s {shlex.quote(output)} ] && asleep $perf"
