"""The real program on a pseudo-terminal, with an emulator for a screen."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import pyte

TIMEOUT_S = 60


class Terminal:
    def __init__(self, command, size=(80, 24), env=None, answers=True):
        """With `answers`, it replies when asked for the cursor's position."""
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.answers, self.unanswered, self.received = answers, 0, b""
        self.resize(*size)
        self.modes = termios.tcgetattr(self.slave)
        inherited = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=inherited | {"TERM": "xterm-256color"} | (env or {}),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.family():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        for descriptor in (self.master, self.slave):
            with suppress(OSError):
                os.close(descriptor)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def send(self, keys):
        os.write(self.master, keys if isinstance(keys, bytes) else keys.encode())

    def answer(self):
        self.send("\x1b[24;80R" * self.unanswered)
        self.unanswered = 0

    def read(self, timeout_s):
        """What arrives within this time; it may be nothing."""
        if not select.select([self.master], [], [], timeout_s)[0]:
            return b""
        data = os.read(self.master, 1 << 16)
        self.unanswered += (self.received[-3:] + data).count(b"\x1b[6n")
        self.received += data
        self._stream.feed(data.replace(b"\x1b[<u", b""))
        if self.answers:
            self.answer()
        return data

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read(0.02)

    def wait_for(self, text):
        """Until a whole frame has this text."""
        self.wait_until(lambda: text in self.text and not self.read(0.05))

    def finish(self):
        """The exit status."""
        self.wait_until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        return self.process.returncode

    def family(self):
        """The processes of the program's session that are still alive."""
        found = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, _, _, session = path.read_text().rpartition(")")[2].split()[:4]
                found += [int(path.parent.name)] * (int(session) == self.process.pid and state != "Z")
        return found

    def is_restored(self):
        pairs = ((b"\x1b[?1049h", b"\x1b[?1049l"), (b"\x1b[?25l", b"\x1b[?25h"), (b"\x1b[?1002h", b"\x1b[?1002l"))
        modes_off = all(self.received.rfind(on) <= self.received.rfind(off) for on, off in pairs)
        return modes_off and termios.tcgetattr(self.master) == self.modes
