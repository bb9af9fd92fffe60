"""The two ways to start a process of our own. Either gives a channel to it, and it ends when that closes.

    fork     for a process with no threads. The child starts at once, and has all that the parent had.
    spawn    for any other. The child is a new interpreter, and has only what it is sent.

This module imports little, so that a process can be spawned before anything slow is imported.
"""

import fcntl
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, Self

from .stopping import insist_on_stopping

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)

is_forked = False
"""Whether this process is a `Forked` one, whose parent reports its death."""


class Channel:
    """Carries objects both ways. Each side sends one and waits for the answer, or only one side sends."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.incoming, self.outgoing = incoming, outgoing

    def fileno(self) -> int:
        return self.incoming.fileno()

    def send(self, message: object) -> None:
        pickle.dump(message, self.outgoing, pickle.HIGHEST_PROTOCOL)
        self.outgoing.flush()

    def receive(self) -> Any:
        """Raises `EOFError` if the other side has gone."""
        try:
            return pickle.load(self.incoming)
        except pickle.UnpicklingError:
            raise EOFError from None

    def ask(self, message: object) -> Any:
        self.send(message)
        return self.receive()

    def close(self) -> None:
        self.incoming.close()
        with suppress(OSError):
            self.outgoing.close()


class Forked(Channel):
    """A copy of this process that runs `serve`, and exits without cleaning up anything of ours."""

    def __init__(self, serve: Callable[[Channel], object]) -> None:
        global is_forked
        down, up = os.pipe(), os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(down[0])
            os.close(up[1])
            super().__init__(os.fdopen(up[0], "rb"), os.fdopen(down[1], "wb"))
            return
        try:
            is_forked = True
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            for ending in _ENDINGS:
                signal.signal(ending, signal.SIG_DFL)
            os.close(down[1])
            os.close(up[0])
            serve(Channel(os.fdopen(down[0], "rb"), os.fdopen(up[1], "wb")))
        finally:
            os._exit(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def wait(self) -> int:
        """Close the channel and wait for the exit status, which is negative for a signal."""
        self.close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


class Spawned(Channel):
    """A new interpreter that runs `serve(channel)` of a module. It is given the `inherited` descriptors as well."""

    def __init__(self, module: str, inherited: Sequence[int] = ()) -> None:
        import subprocess

        theirs, ours = os.pipe()
        outgoing = os.fdopen(ours, "wb")
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module, str(theirs)],
                stdin=None if 0 in inherited else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs, *inherited],
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
        finally:
            os.close(theirs)
        assert self.process.stdout
        super().__init__(self.process.stdout, outgoing)

    def stop(self, clean_up_s: float = 0) -> None:
        """Make it unwind, and kill it if that takes longer. Safe twice, and while another thread receives."""
        from subprocess import TimeoutExpired

        with suppress(OSError):
            self.outgoing.close()
        try:
            self.process.wait(clean_up_s)
        except TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _serve_spawned(module: str, descriptor: int) -> None:
    def stop(*_: object) -> None:
        for ending in (*_ENDINGS, signal.SIGIO):
            signal.signal(ending, signal.SIG_IGN)
        sys.exit(1)

    def stop_if_closed(*_: object) -> None:
        closing = select.poll()
        closing.register(descriptor, select.POLLHUP)
        if closing.poll(0):
            stop()

    insist_on_stopping()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for ending in _ENDINGS:
        signal.signal(ending, stop)
    signal.signal(signal.SIGIO, stop_if_closed)  # it comes with each message, and when the parent closes or dies
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    stop_if_closed()
    import_module(module).serve(Channel(os.fdopen(descriptor, "rb", closefd=False), sys.stdout.buffer))


if __name__ == "__main__":
    try:
        _serve_spawned(sys.argv[1], int(sys.argv[2]))
    finally:
        os._exit(0)  # at once: the parent needs the memory, and a last flush would wait on a pipe that nobody reads
