"""The kernel's own tracer, driven through tracefs by the shell alone, in an instance that is ours."""

import secrets
import shlex
from argparse import ArgumentParser
from typing import ClassVar, NoReturn

from ...core.errors import TraceError
from ...core.model import Anchor, ClockId
from ...parsers.common.clock_comment import clock_comment
from .anchors import wall_anchor
from .recorder import Flags, Job, NotBegun, Recorder, Target
from .shell import Shell

_MOUNT_POINTS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_EVENTS = "sched_wakeup_new sched_process_fork sched_process_exec sched_process_exit task_newtask task_rename"
# An instance starts with the options of the top level, whatever someone has made them.
_OPTIONS = (
    "record-tgid event-fork overwrite markers context-info nolatency-format noraw nohex nobin nofields noverbose "
    "nostacktrace nouserstacktrace"
)
_LEAST_BUFFER_KB, _MOST_BUFFERS_KB = 1024, 65536
_ROOT = "record as root; a container also needs --privileged"

# A reader that waits on `trace_pipe` is woken for every event, and its waking is one more. So `drain` reads only what
# is known to be there: no 4096 bytes hold more than 64 events. The pipe stays open, since it keeps the rest of a line.
# It gives no end of file unless something was read, hence the watch on the last `cat`.
_FUNCTIONS = r"""
tally() { awk "/^($1):/"' { n += $NF } END { printf "%.0f", n }' $instance/per_cpu/cpu*/stats; }
drain() {
  trap '' HUP
  exec 5<$instance/trace_pipe
  while read -r on <$instance/tracing_on && [ $on = 1 ]; do
    if entries=$(tally entries); [ $entries -lt 4096 ]; then sleep 0.2 2>/dev/null || sleep 1
    else dd bs=4096 count=$((entries / 64)) <&5 2>/dev/null || return
    fi
  done
  cat <&5 &
  while alive $! && ! { [ $(tally entries) = 0 ] && asleep $!; }; do nap; done
  if alive $!; then kill $! 2>/dev/null; true; else wait $!; fi
}
tell_losses() {
  lost=$(tally 'overrun|commit overrun|dropped events')
  [ $lost = 0 ] || echo "ftrace lost $lost events, which came faster than they could be saved:" \
    "record fewer, or give it more than --flags='-b $1'."
}
remove_instance() {
  naps=0
  while [ -d $instance ] && ! rmdir $instance 2>/dev/null; do
    [ $naps -lt 10 ] && nap && continue
    echo >$instance/set_event; echo norecord-tgid >$instance/trace_options; echo 1 >$instance/buffer_size_kb
    echo "a program still has ftrace's marker open. Nothing is traced any more; once it ends, run rmdir $instance"
    break
  done
}
"""


class _FlagParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TraceError(f"ftrace's --flags are -e EVENT, -b KB, -O OPTION and --markers copy|mount|none: {message}")


class Ftrace(Recorder):
    name = program = "ftrace"
    suffix = ".txt"
    why_empty = "the program did not run while it was recorded"
    has_addresses = starts_commands = False
    failures: ClassVar = {
        "ftrace: cannot save": "ftrace stopped early, as the disk is full; on a board, --remote-dir chooses another"
    }

    def __init__(self, job: Job, flags: Flags) -> None:
        super().__init__(job, flags)
        parser = _FlagParser(add_help=False)
        parser.add_argument("-e", dest="events", action="append", default=[])
        parser.add_argument("-O", dest="options", action="append", default=[])
        parser.add_argument("-b", dest="buffer_kb", type=int)
        parser.add_argument("--markers", choices=("copy", "mount", "none"))
        self._asked = parser.parse_args(self.words)
        self._root, self._copies_markers = _MOUNT_POINTS[0], False

    def check(self, shell: Shell) -> None:
        if not self.job.whole_system:
            namespace = shell.ask("readlink /proc/self/ns/pid 2>/dev/null").text
            if namespace not in ("", _FIRST_PID_NAMESPACE):
                raise TraceError("ftrace does not know the pids of a container: record from outside it, or with --all")

    def prepare(self, shell: Shell, output: str) -> None:
        self._find_tracefs(shell)
        instance = f"{self._root}/instances/tracedive-{secrets.token_hex(4)}"
        shell.console.command(f"instance={instance}")
        shell.define(f"instance={instance}{_FUNCTIONS}")
        shell.at_end("remove_instance", "rmdir $instance")
        _need(shell, "mkdir $instance && echo 0 >$instance/tracing_on", f"cannot make an instance of ftrace: {_ROOT}")
        _need(shell, "echo mono >$instance/trace_clock", "ftrace has the monotonic clock only from Linux 3.17")
        shell.attempt_line(f"for each in {_OPTIONS}; do echo $each >$instance/trace_options; done")
        for option in self._asked.options:
            _need(shell, f"echo {shlex.quote(option)} >$instance/trace_options", f"ftrace has no option {option}")
        size = self._asked.buffer_kb or _buffer_kb(shell)
        _need(shell, f"echo {size} >$instance/buffer_size_kb", f"ftrace cannot have {size} kB for each CPU: lower -b")
        shell.at_end(f"tell_losses {size}")
        self._enable_events(shell)
        self._lead_markers(shell, instance)

    def aim(self, shell: Shell, target: Target) -> None:
        if not self.job.whole_system:
            # Twice, for threads that began meanwhile. The pids are named too, since an empty list means everything.
            folders = " ".join(f"/proc/{pid}/task" for pid in target.pids)
            choose = f"echo {' '.join(target.pids)} $(ls {folders} 2>/dev/null | grep -v :) >>$instance/set_event_pid"
            _need(shell, choose, "ftrace can keep to one program only from Linux 4.4: give --all")
            shell.ask(choose)

    def start(self, shell: Shell, output: str, target: Target) -> None:
        wall = wall_anchor(shell)
        is_exact = wall and wall.clock == ClockId.MONOTONIC
        anchor = Anchor(wall.clock_ns, ClockId.WALL, wall.time_ns, wall.error_ns) if wall and is_exact else None
        header = f"# tracer: nop\n{clock_comment(ClockId.MONOTONIC, anchor)}\n"
        self.empty_bytes, file = len(header), shlex.quote(output)
        shell.holds(f"printf %s {shlex.quote(header)} >{file}")
        shell.at_stop(
            "{ echo nocopy_trace_marker >$instance/trace_options; echo 0 >$instance/tracing_on; } 2>/dev/null"
        )
        _need(shell, "echo 1 >$instance/tracing_on", "ftrace did not start")
        if self._copies_markers:  # not before: while a copy cannot be written, the program's write fails
            _need(shell, "echo copy_trace_marker >$instance/trace_options", "this kernel cannot copy markers")
        saving = f"drain >>{file} || {{ echo ftrace: cannot save its events >&2; exit 1; }}"
        shell.assist(self.name, saving, f"cat $instance/trace_pipe >>{file}")
        if self.job.whole_system:
            shell.ask("echo $ftrace $recorders >$instance/set_event_notrace_pid")  # from Linux 5.7

    def ready(self, output: str) -> str:
        return "true"

    def _find_tracefs(self, shell: Shell) -> None:
        if root := next((each for each in _MOUNT_POINTS if shell.holds(f"[ -d {each}/instances ]")), None):
            self._root = root
        elif shell.ask("grep -qw tracefs /proc/filesystems").status:
            raise TraceError(f"the kernel {shell.place} has no tracefs: it needs to be built with CONFIG_FTRACE=y")
        elif not shell.holds(f"[ -r {self._root} ]") or shell.ask("id -u").text != "0":
            raise TraceError(f"ftrace is closed to this user {shell.place}: {_ROOT}")
        else:
            shell.at_end(f"umount {self._root} 2>/dev/null", f"umount {self._root}")
            _need(shell, f"mount -t tracefs nodev {self._root}", f"cannot mount tracefs: {_ROOT}")

    def _enable_events(self, shell: Shell) -> None:
        def has(event: str) -> bool:
            return shell.holds(f"[ -d $instance/events/{event} ]")

        waking = "sched_waking" if has("sched/sched_waking") else "sched_wakeup"
        lacking = "the kernel has no scheduler events: it needs to be built with CONFIG_ENABLE_DEFAULT_TRACERS=y"
        _need(shell, f"echo sched_switch {waking} {_EVENTS} >$instance/set_event", lacking)
        for event in self._asked.events:
            if event == "syscalls" and not has(event):
                shell.console.notice("system calls have only numbers: their names need CONFIG_FTRACE_SYSCALLS=y")
                event = "raw_syscalls"
            unknown = f"ftrace has no event {event}; {self._root}/available_events lists them"
            _need(shell, f"echo {shlex.quote(event)} >>$instance/set_event", unknown)

    def _lead_markers(self, shell: Shell, instance: str) -> None:
        """Most programs write to the top level's marker. A recent kernel can copy that to an instance. On an older
        one ours is mounted over it, but only for a command: any other program would hold on to it afterwards."""
        shell.export("TRACEDIVE_MARKER", f"{instance}/trace_marker")
        way = self._asked.markers or ("copy" if shell.holds("[ -e $instance/options/copy_trace_marker ]") else None)
        self._copies_markers = way == "copy"
        if way in ("copy", "none"):
            return
        missed = "markers are recorded only if they are written to"
        if not (way or self.job.command) or not shell.ask("grep -q '/trace_marker ' /proc/mounts").status:
            shell.console.notice(f"{missed} {instance}/trace_marker")
            return
        for marker in (f"{each}/trace_marker" for each in _MOUNT_POINTS):
            if shell.holds(f"[ -e {marker} ] && ! [ {marker} -ef $instance/trace_marker ]"):
                shell.at_end(f"umount -l {marker} 2>/dev/null", f"umount -l {marker}")
                if shell.attempt_line(f"mount -o bind $instance/trace_marker {marker}").status:
                    shell.console.notice(f"{missed} $TRACEDIVE_MARKER, as it cannot be mounted on {marker}")


def _need(shell: Shell, line: str, otherwise: str) -> None:
    """All that a shell says of a refused write is `I/O error`."""
    if shell.attempt_line(line).status:
        raise NotBegun(otherwise)


def _buffer_kb(shell: Shell) -> int:
    """For each CPU. Together they take a sixteenth of the memory that is available."""
    memory = shell.ask("awk '/^Mem(Free|Available):/ { kb = $2 } END { print kb }' /proc/meminfo").text
    cpus = len(shell.ask("ls $instance/per_cpu").text.split()) or 4
    return max(
        min(int(memory) // 16 if memory.isdecimal() else _MOST_BUFFERS_KB, _MOST_BUFFERS_KB) // cpus, _LEAST_BUFFER_KB
    )
