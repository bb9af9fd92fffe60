"""Logging system calls with strace."""

import shlex
from collections.abc import Sequence
from typing import ClassVar

from ...core.errors import TraceError
from ...core.model import ClockId
from ...parsers.common.clock_comment import clock_comment
from .anchors import wall_anchor
from .recorder import Flags, Job, Recorder, Target
from .shell import Shell


class Strace(Recorder):
    name = program = package = "strace"
    suffix = ".log"
    has_addresses = False
    failures: ClassVar = {
        r"(?i)strace: .*(ptrace|attach).*(Operation not permitted|Permission denied)": (
            "ptrace was denied: record as root, or run `sudo sysctl kernel.yama.ptrace_scope=0`; a container needs "
            "--cap-add SYS_PTRACE, and a process that has a debugger cannot be traced"
        )
    }

    def __init__(self, job: Job, flags: Flags) -> None:
        super().__init__(job, flags)
        if {"-ff", "--output-separately", "-f"} & set(self.words):
            raise TraceError("strace already follows forks, into one file: leave -f and -ff out of --flags")
        self._attaching: Sequence[str] = ()

    def start(self, shell: Shell, output: str, target: Target) -> None:
        if anchor := wall_anchor(shell):
            file = shlex.quote(output)
            shell.at_end(f"[ ! -s {file} ] || echo {shlex.quote(clock_comment(ClockId.WALL, anchor))} >>{file}")
        self._attaching = target.pids
        # With -o and a command, strace blocks SIGINT unless it is given -I2. -s keeps profiling points whole.
        options = ["-f", "-ttt", "-T", "-y", "-s", "128", "-I2", *self.words, "-o", output]
        attach = [word for pid in target.pids for word in ("-p", pid)]
        shell.spawn(self.name, ["strace", *options, *attach, *target.trailer])

    def ready(self, output: str) -> str:
        """It sets its signal handlers before it attaches."""
        attached = [f"grep -qs '^TracerPid:.[1-9]' /proc/{pid}/status" for pid in self._attaching[:1]]
        return " && ".join([super().ready(output), *attached])
