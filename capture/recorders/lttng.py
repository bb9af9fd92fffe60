"""An LTTng session that suits the start-up of a Qt program: its tracepoints, and why its threads waited."""

import secrets
import shlex

from ...core.errors import TraceError
from .recorder import Flags, Job, Recorder, Target
from .shell import Shell

_LTTNG = ("lttng", "--no-sessiond")  # left alone, it would start a daemon that nobody stops
_CHANNEL = "tracedive"
_KERNEL_EVENTS = (
    "sched_switch,sched_wak*,sched_process_*,irq_*,block_rq_*,lttng_statedump_*,power_cpu_frequency,*page_fault_user"
)
_SYSTEM_CALLS = (
    "open,openat,close,dup,dup2,dup3,pipe,pipe2,socket,accept,accept4,connect,mmap,munmap,execve,clone,"
    "read,readv,pread64,write,writev,pwrite64,recvmsg,recvfrom,sendmsg,sendto,ioctl,fsync,fdatasync,flock,fcntl,"
    "access,newstat,newfstatat,statx,getdents64,futex,poll,ppoll,select,pselect6,epoll_wait,epoll_pwait,"
    "nanosleep,clock_nanosleep,wait4,waitid"
)
# Another recording may have joined the daemon since we started it.
_STOP_DAEMON = (
    "if lttng --no-sessiond --mi xml list 2>/dev/null | grep -q '<session>'; "
    'then echo "lttng-sessiond (pid $daemon) now serves another session, so it was left running"; '
    "else kill $daemon; naps=0; while alive $daemon && [ $naps -lt 200 ]; do nap; done; fi"
)


class Lttng(Recorder):
    name = program = "lttng"
    package = "lttng-tools"
    why_empty = "no program with tracepoints ran; Qt has them when it is configured with -trace lttng"
    follows_process = starts_commands = False

    def __init__(self, job: Job, flags: Flags) -> None:
        super().__init__(job, flags)
        self._session = f"tracedive-{secrets.token_hex(4)}"

    def prepare(self, shell: Shell, output: str) -> None:
        shell.export("LTTNG_UST_ALLOW_BLOCKING", "1")
        if shell.ask("lttng --no-sessiond list").status:
            self._start_daemon(shell)
        destroy = shlex.join([*_LTTNG, "destroy", self._session])
        shell.at_end(f"{destroy} 2>&1 | grep -iE 'discarded|lost|error'", destroy)
        shell.run(*_LTTNG, "create", self._session, "--output", output)

        session = ("-s", self._session)
        channel, buffers = (*session, "-c", _CHANNEL), ("--subbuf-size", "1M", "--num-subbuf", "8")
        shell.run(*_LTTNG, "enable-channel", "-u", *session, *buffers, "--blocking-timeout", "inf", _CHANNEL)
        shell.run(*_LTTNG, "add-context", "-u", *channel, "-t", "vpid", "-t", "vtid", "-t", "procname")
        shell.run(*_LTTNG, "enable-event", "-u", *channel, "--all")
        if self.job.pid and not self.job.whole_system:
            shell.run(*_LTTNG, "track", "-u", *session, f"--pid={self.job.pid}")

        if shell.attempt(*_LTTNG, "enable-channel", "-k", *session, *buffers, _CHANNEL).status:
            shell.console.notice(
                "recording user space alone: the scheduler and system calls need lttng-modules, "
                "and root or the tracing group"
            )
        else:
            shell.run(*_LTTNG, "enable-event", "-k", *channel, _KERNEL_EVENTS)
            # Some versions refuse the name of a call that this architecture lacks, but enable the others.
            shell.attempt(*_LTTNG, "enable-event", "-k", *channel, "--syscall", _SYSTEM_CALLS)
        for flags in self.flags:
            shell.run(*_LTTNG, "enable-event", *channel, *flags)

    def start(self, shell: Shell, output: str, target: Target) -> None:
        shell.run(*_LTTNG, "start", self._session)

    def ready(self, output: str) -> str:
        return "true"

    def going(self) -> str:
        return "true"

    def _start_daemon(self, shell: Shell) -> None:
        shell.console.command("lttng-sessiond")
        shell.holds("lttng-sessiond >/dev/null 2>&1 4<&- & daemon=$!")
        shell.at_end(f"alive $daemon && {_STOP_DAEMON}", f"kill {shell.ask('echo $daemon').text}")
        waiting = "naps=0; until lttng --no-sessiond list; do [ $naps -lt 400 ] && alive $daemon || exit; nap; done"
        if shell.ask(waiting).status and shell.ask("sleep 1; lttng --no-sessiond list").status:
            raise TraceError(f"LTTng's session daemon did not start {shell.place}: run lttng-sessiond to see why")
