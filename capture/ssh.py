"""Running POSIX shell scripts on another machine, through the user's own `ssh` and its configuration.

    with Connection("root@board") as board:             # the only moment at which ssh may prompt
        listing = board.run(f"ls {shell_path(folder)}")

A script is shell code: put every value into it through `shlex.quote`, `shlex.join` or `shell_path`.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple, Self

from ..core.errors import TraceError

_ADDRESS = re.compile(r"(?P<user>[^/:]+@)?(?:\[(?P<literal>[^]/]+)\]|(?P<host>[^/:@[]+)):(?P<path>.*)", re.DOTALL)
_HOST = re.compile(r"(?:\w[\w.@+\\-]*@)?[\w:][\w.:%+-]*")  # ssh hands these to a shell, in ProxyCommand
_GREETING = "tracedive-output-follows"  # a login script may print before it
_SSH_FAILED = 255
_READ_BYTES = 1 << 18

Process = subprocess.Popen[bytes]
_Stream = int | IO[bytes] | None


class Address(NamedTuple):
    host: str
    """With its `user@`, if it has one."""
    path: str


class ConnectionLost(TraceError):
    """ssh itself failed, rather than the script."""


def parse_address(text: str) -> Address | None:
    """`[user@]host:path` as scp reads it, unless a local file has that name."""
    found = _ADDRESS.fullmatch(text)
    if not found or os.path.lexists(text):
        return None
    return Address((found["user"] or "") + (found["literal"] or found["host"]), found["path"])


def shell_path(path: str) -> str:
    """A remote path as one shell word that no tool takes for an option. Only a leading `~/` has a meaning."""
    if path == "~" or path.startswith("~/"):
        return '"$HOME"' + shlex.quote(path[1:])
    return shlex.quote(path if path.startswith("/") else f"./{path}")


class Connection:
    """One authentication, shared by any number of scripts. It ends with this process, however that ends."""

    def __init__(self, host: str) -> None:
        if not _HOST.fullmatch(host):
            raise TraceError(f"{host!r} is not a host name; write ./ before a local file's name")
        self.host = host
        self._sharing: list[str] = []
        self._folder: str | None = None
        self._master: Process | None = None
        self._opener = os.getpid()

    def __enter__(self) -> Self:
        try:
            self.open()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, prompt: bool = True) -> None:
        """Connect, or connect again. Without `prompt`, fail rather than ask for a password."""
        self.close()
        self._sharing, self._opener = [], os.getpid()
        with self._spawn(["-O", "check"], [], subprocess.DEVNULL, subprocess.DEVNULL, subprocess.DEVNULL) as check:
            if not check.wait():
                return  # the user's configuration already shares a connection
        self._folder = tempfile.mkdtemp(prefix="tracedive-", dir="/tmp")  # a socket's path has to be short
        self._sharing = ["-S", f"{self._folder}/ssh"]
        options = ["-M", *_options(ControlPersist="no", ServerAliveInterval=5)]
        options += [] if prompt else _options(BatchMode="yes", ConnectTimeout=10)
        with tempfile.TemporaryFile(dir=self._folder) as errors:
            self._master = self._start(options, "read -r line", subprocess.PIPE, errors)
            if not _greeted(self._master):
                self._master.wait()
                raise ConnectionLost(f"cannot connect to {self.host}: {_last_line(errors) or 'it has no shell'}")

    def close(self) -> None:
        """A forked process ends only a connection that it opened itself."""
        if self._opener == os.getpid():
            if self._master:
                _end(self._master)
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)
        self._master = self._folder = None

    def run(self, script: str) -> bytes:
        """What a script prints. If it fails, the error is the last line of its standard error."""
        with self.stream(script) as output:
            return b"".join(output)

    @contextmanager
    def stream(self, script: str) -> Iterator[Iterator[bytes]]:
        """What a script of any length prints, as it comes. Running out of it raises if the script failed."""

        def output() -> Iterator[bytes]:
            yield from iter(lambda: process.stdout.read1(_READ_BYTES), b"")  # type: ignore[union-attr]
            if (status := process.wait()) == _SSH_FAILED or status < 0:
                raise ConnectionLost(f"lost the connection to {self.host}")
            if status:
                raise TraceError(f"{self.host}: {_last_line(errors) or f'a command failed with status {status}'}")

        with tempfile.TemporaryFile(dir=self._folder) as errors:
            process = self.start("exec sh", subprocess.PIPE, errors)
            try:
                assert process.stdin
                with suppress(BrokenPipeError), process.stdin:
                    process.stdin.write(os.fsencode(f"{{\n{script}\n}} </dev/null\n"))
                yield output()
            finally:
                _end(process)

    def start(self, script: str, stdin: _Stream = subprocess.DEVNULL, stderr: _Stream = None) -> Process:
        """A running script, whose output is the `stdout` of the result. The caller ends it. Status 255 is ssh's own."""
        options = _options(ControlMaster="no", BatchMode="yes", ConnectTimeout=10)
        if self._sharing:  # once the shared connection has ended, ssh would quietly log in by itself
            options += _options(ProxyCommand="false")
        process = self._start(options, script, stdin, stderr)
        _greeted(process)
        return process

    def _start(self, options: list[str], script: str, stdin: _Stream, stderr: _Stream) -> Process:
        options = ["-T", "-x", *_options(RemoteCommand="none", ClearAllForwardings="yes"), *options]
        command = "exec sh -c " + shlex.quote(f"echo {_GREETING}; {script}")
        return self._spawn(options, [command], stdin, subprocess.PIPE, stderr)

    def _spawn(self, options: list[str], command: list[str], stdin: _Stream, stdout: int, stderr: _Stream) -> Process:
        try:
            ssh = [*map(os.path.expanduser, shlex.split(os.environ.get("TRACEDIVE_SSH", "")))] or ["ssh"]
            arguments = [*ssh, *self._sharing, *options, "--", self.host, *command]
            return subprocess.Popen(arguments, stdin=stdin, stdout=stdout, stderr=stderr)
        except (OSError, ValueError) as error:
            raise TraceError(f"cannot run ssh to reach {self.host}: {error}") from error


def _options(**values: object) -> list[str]:
    return [f"-o{name}={value}" for name, value in values.items()]


def _greeted(process: Process) -> bool:
    assert process.stdout
    return any(line.endswith(f"{_GREETING}\n".encode()) for line in process.stdout)


def _last_line(errors: IO[bytes]) -> str:
    errors.seek(0)
    return errors.read().decode(errors="replace").strip().rpartition("\n")[2]


def _end(process: Process) -> None:
    process.kill()
    with suppress(BrokenPipeError), process:
        pass
