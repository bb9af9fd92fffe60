"""Where a recording is made: this machine or a board. Each can start a shell whose input lasts as long as we do."""

import os
import signal
import subprocess
import termios
from typing import IO, Any, NamedTuple

from ..ssh import Connection, Process


class Running(NamedTuple):
    """A script that reads `orders` on its standard input. Descriptor 4 is the input for a recorded command."""

    process: Process
    orders: IO[bytes]


class Here:
    host = ""

    def start_shell(self, script: str) -> Running:
        """In a session of its own, so that Ctrl-C reaches only us, and the recorder is told once."""
        theirs, ours = os.pipe()
        try:
            arguments = ["sh", "-c", f"exec 4<&0 </dev/fd/{theirs}\n{script}"]
            process = subprocess.Popen(
                arguments, stderr=subprocess.PIPE, pass_fds=[theirs], env=os.environ, start_new_session=True
            )
        finally:
            os.close(theirs)
        return Running(process, os.fdopen(ours, "wb"))


class Board(Connection):
    """A connection that outlives Ctrl-C, which is how a recording is stopped."""

    def start_shell(self, script: str) -> Running:
        process = self.start(f"exec 4</dev/null\n{script}", subprocess.PIPE, subprocess.PIPE)
        assert process.stdin
        return Running(process, process.stdin)

    def open(self, prompt: bool = True) -> None:
        modes = termios.tcgetattr(0) if os.isatty(0) else None
        try:
            super().open(prompt)
        except KeyboardInterrupt:
            if modes:  # ssh cannot turn echo on again when it is ended at its password prompt
                termios.tcsetattr(0, termios.TCSANOW, modes)
            raise

    def _spawn(self, *arguments: Any, **named: Any) -> Process:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # ssh inherits it
        try:
            return super()._spawn(*arguments, **named)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
