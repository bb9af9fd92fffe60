"""Logging system calls with strace."""

from typing import ClassVar

from ...core.errors import TraceError
from .recorder import Job, Recorder, Target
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

    def __init__(self, job: Job) -> None:
        if job.whole_system:
            raise TraceError("strace cannot record the whole system: give --pid N, or a command after --")
        if job.interval_ns:
            raise TraceError("strace does not sample: --interval is for perf")
        if {"-ff", "--output-separately", "-f"} & set(job.words):
            raise TraceError("strace already follows forks, into one file: leave -f and -ff out of --flags")
        super().__init__(job)

    def start(self, shell: Shell, output: str, target: Target) -> None:
        # With -o and a command, strace blocks SIGINT unless it is given -I2. -s keeps profiling points whole.
        options = ["-f", "-ttt", "-T", "-y", "-s", "128", "-I2", *self.job.words, "-o", output]
        attach = [word for pid in target.pids for word in ("-p", pid)]
        shell.spawn("recorder", ["strace", *options, *attach, *target.trailer])
