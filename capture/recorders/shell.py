"""A POSIX shell on the recording machine, which takes one order at a time and tidies up after itself.

Stopping is the shell's job. It happens when its input ends, so it does not matter whether we asked for it, were
killed or lost the connection. A board may not notice a dead link, so it also stops when the orders cease.
"""

import os
import secrets
import select
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from ...core.errors import TraceError
from ..ssh import ConnectionLost
from .machines import Board, Here

SILENCE_S = 30
_LAST_OUTPUT_S = 0.5  # a daemon that the command started may keep the pipes open for ever
_KEPT_BYTES = 1 << 14

# Replies share standard error with the recorder, so that they come after its last words. The second `cat` takes over
# when nobody listens any more: SIGPIPE would end a recorder before it had finished its file.
# What is launched has a session of its own, by which its orphans are found, and the signals that `&` would ignore.
_SCRIPT = r"""
launch=; setsid true 2>/dev/null && launch=setsid
env --default-signal=INT,QUIT setsid true 2>/dev/null && launch="env --default-signal=INT,QUIT setsid"
nl='
'
recorders= helpers= command= watchdog= halt= undo= done_file=
alive() { { read -r stat </proc/$1/stat; } 2>/dev/null && case ${stat##*) } in [ZX]*) false; esac; }
in_state() { alive $2 && case ${stat##*) } in $1*) ;; *) false; esac; }
asleep() { in_state S $1; }
any_alive() { for each; do alive $each && return; done; false; }
nap() { sleep 0.05 2>/dev/null || { sleep 1; naps=$((naps + 19)); }; naps=$((naps + 1)); }
having() {
  for each in $(grep -lsE "^$1:.$2([^0-9]|\$)" /proc/[0-9]*/status); do each=${each%/*}; echo ${each##*/}; done
}
descendants() { for each in $(having PPid $1); do echo $each; (descendants $each); done; }
started_by() { descendants $1; having NSsid $1 | grep -vx $1; }
listening() {
  while read -r key mask; do case $key$mask in SigCgt:*[2367abef]) return; esac; done 2>/dev/null </proc/$1/status
  false
}
end() {
  kill "$@" 2>/dev/null; kill -CONT "$@" 2>/dev/null; naps=0
  while any_alive "$@" && [ $naps -lt 60 ]; do nap; done
  for each; do alive $each && kill -KILL $each; done
}
reply() { printf '%s %s %s\n' $mark "$1" "$(printf %s "$2" | tr '\n' ' ')" >&2; }
finish() {
  trap '' HUP INT TERM
  [ -z "$watchdog" ] || kill $watchdog 2>/dev/null
  eval "$halt"
  started= stopped= status=0
  alive "${command:-0}" && started="$command $(started_by $command)"
  [ -z "$command" ] || [ -n "$started" ] || { wait $command; status=$?; }
  for recorder in $recorders; do
    alive $recorder || { wait $recorder || status=$?; continue; }
    naps=0; while alive $recorder && ! listening $recorder && [ $naps -lt 200 ]; do nap; done
    started="$started $(started_by $recorder)" stopped="$stopped $recorder"
  done
  kill -INT $stopped 2>/dev/null
  end $started
  for recorder in $stopped; do wait $recorder; done
  for helper in $helpers; do wait $helper || status=$?; done
  said=$(eval "$undo" 2>&1)
  [ -z "$done_file" ] || true >"$done_file"
  reply $status "$said"
}
watch_orders() {
  trap 'kill $!; exit' TERM
  while :; do sleep $2 & wait $!; rm "$1" || break; done
  kill -HUP $3
}
exec 3>&1
{
  exec 2>&1 >&3 3>&-
  self=$(exec sh -c 'echo $PPID')
  trap exit HUP INT TERM
  trap finish EXIT
  while IFS= read -r order; do eval "$order" </dev/null; done
} | { cat >&2; cat >/dev/null; }
"""


class Console(Protocol):
    def command(self, text: str) -> None:
        """A command that is about to run."""

    def notice(self, text: str) -> None: ...

    def status(self, text: str) -> None:
        """What is going on, until the next one."""

    def relay(self, descriptor: int, data: bytes) -> None:
        """Output of the recorder or of the recorded command."""


class Reply(NamedTuple):
    status: int
    text: str


class Shell:
    """Without a machine it only prints the commands, and takes it that they succeed."""

    def __init__(self, machine: Here | Board | None, console: Console, host: str) -> None:
        self.console, self.host, self.place = console, host, f"on {host}" if host else "here"
        self.messages = b""
        """The start and the end of what the recorders and the command wrote to standard error."""
        self._mark, self._pending = secrets.token_hex(8).encode(), b""
        self._replies: list[Reply] = []
        self._undoing: list[str] = []
        self._heartbeat = ""
        script = f"exported=$(export -p); mark={self._mark.decode()}{_SCRIPT}"
        self._running = machine.start_shell(script) if machine else None
        process = self._running.process if self._running else None
        pipes = {1: process.stdout, 2: process.stderr} if process else {}
        self._outputs = {pipe.fileno(): descriptor for descriptor, pipe in pipes.items() if pipe}

    @property
    def is_dry(self) -> bool:
        return not self._running

    def ask(self, script: str) -> Reply:
        """Run a line of shell code without showing it. The lines of its output are joined by spaces."""
        return self._order(f'said=$({{ {script}; }} 2>&1); reply $? "$said"')

    def holds(self, condition: str) -> bool:
        """It starts no process unless `condition` does, since it is asked again and again during a recording."""
        return not self._order(f'{self._heartbeat}{condition}; echo "$mark $? " >&2').status

    def define(self, script: str) -> None:
        """Run lines that set variables and functions for later orders."""
        self.holds(f"eval {shlex.quote(script)}")

    def export(self, name: str, value: str) -> None:
        """For whatever is started from now on."""
        self.console.command(line := f"export {name}={shlex.quote(value)}")
        self.holds(f'exported="$exported$nl"{shlex.quote(line)}')

    def attempt(self, *command: str) -> Reply:
        return self.attempt_line(shlex.join(command))

    def attempt_line(self, line: str) -> Reply:
        self.console.command(line)
        return self.ask(line)

    def run(self, *command: str) -> None:
        if (reply := self.attempt(*command)).status:
            raise TraceError(f"{command[0]} failed {self.place}: {reply.text}")

    def spawn(self, role: str, command: Sequence[str]) -> None:
        """Start it and keep its pid in the variable `role`. It is stopped at the end: the `command` by SIGTERM,
        and a recorder, which is any other role, by SIGINT."""
        self.console.command(shlex.join(command))
        restore = 'set -- $launch; command eval "$exported" 2>/dev/null'  # the script may have used their names
        listing = "" if role == "command" else '; recorders="$recorders $!"'
        self.holds(f'({restore}; exec "$@" {shlex.join(command)}) <&4 4<&- & {role}=$!{listing}')

    def assist(self, role: str, script: str, shown: str) -> None:
        """Start shell code beside the orders. It is waited for at the end, so something given to `at_stop` ends it."""
        self.console.command(shown)
        self.holds(f'({script}) 4<&- & {role}=$!; helpers="$helpers $!"')

    def at_stop(self, script: str) -> None:
        """Have shell code run before anything is stopped."""
        self.holds(f'halt={shlex.quote(script)}"$nl$halt"')

    def at_end(self, script: str, shown: str = "") -> None:
        """Have shell code run after all has stopped, last given first. What it prints becomes a notice."""
        self._undoing[:0] = [shown] if shown else []
        self.holds(f'undo={shlex.quote(script)}"$nl$undo"')

    def guard(self, folder: str) -> None:
        """Stop when the orders cease, and make the file `done` in `folder` once all has stopped."""
        beat = shlex.quote(f"{folder}/alive")
        self._heartbeat = f"true >{beat}; "
        watch = f"watch_orders {beat} {SILENCE_S} $self >/dev/null 2>&1 & watchdog=$!"
        self.holds(f"done_file={shlex.quote(f'{folder}/done')}; {watch}")

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while self._outputs and (left := end - time.monotonic()) > 0:
            self._relay(left)

    def finish(self) -> int:
        """Stop everything. Returns the status of a recorder, or else of the command, if it had ended by itself."""
        try:
            if self._running:
                with suppress(BrokenPipeError):
                    self._running.orders.close()
            for shown in self._undoing:
                self.console.command(shown)
            status, text = self._reply() if self._running else Reply(0, "")
            self.pause(_LAST_OUTPUT_S)
        finally:
            self.close()
        if text:
            self.console.notice(text)
        return status

    def close(self) -> None:
        """Leave the shell to finish alone."""
        if self._running:
            process, orders = self._running
            for pipe in (orders, process.stdout, process.stderr):
                with suppress(BrokenPipeError):
                    if pipe:
                        pipe.close()
            process.kill()  # ssh, or the outer shell, which only waits
            process.wait()

    def _order(self, line: str) -> Reply:
        if not self._running:
            return Reply(0, "")
        with suppress(BrokenPipeError):  # a newline can only be inside the quotes of a value
            self._running.orders.write(os.fsencode(line.replace("\n", "'\"$nl\"'") + "\n"))
            self._running.orders.flush()
        return self._reply()

    def _reply(self) -> Reply:
        while not self._replies:
            if 2 not in self._outputs.values():
                if self.host:
                    raise ConnectionLost(f"lost the connection to {self.host}")
                raise TraceError("the shell that ran the recorder has ended")
            self._relay(None)
        return self._replies.pop(0)

    def _relay(self, timeout: float | None) -> None:
        for pipe in select.select(list(self._outputs), [], [], timeout)[0]:
            if not (data := os.read(pipe, 1 << 16)):
                del self._outputs[pipe]
            elif self._outputs[pipe] == 1:
                self.console.relay(1, data)
            else:
                self._take_replies(self._pending + data)

    def _take_replies(self, data: bytes) -> None:
        while True:
            text, mark, rest = data.partition(self._mark)
            if not mark:  # the data may end in the middle of one
                held = next((size for size in range(len(self._mark), 0, -1) if data.endswith(self._mark[:size])), 0)
                text, mark = data[: len(data) - held], data[len(data) - held :]
            if text:
                self.console.relay(2, text)
                kept = self.messages + text
                self.messages = kept[:_KEPT_BYTES] + kept[_KEPT_BYTES:][-_KEPT_BYTES:]
            line, newline, data = rest.partition(b"\n")
            if not newline:
                self._pending = mark + rest
                return
            status, _, said = os.fsdecode(line).strip().partition(" ")
            self._replies.append(Reply(int(status) if status.isdecimal() else 1, said))
