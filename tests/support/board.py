"""A board to test with: a real sshd on loopback, with its own keys and configuration, and only BusyBox on its PATH.
That has only what stock Yocto and Buildroot both have, unless a test chooses one of them.

Import both fixtures, `from board import board, sshd`; the host is then called `board`. Its files are this machine's.
"""

import getpass
import math
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from busybox import APPLETS, install

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
MISSING = [name for name in (SSHD or "sshd", "ssh", "ssh-keygen", "busybox") if not shutil.which(name)]


class Board:
    """Each connection to `port` is relayed to an sshd of its own, so that it can be counted, slowed and cut."""

    def __init__(self, folder):
        self.folder, self.home, self.tools = folder, folder / "home", folder / "bin"
        self.home.mkdir()
        self.tools.mkdir()
        busybox = shutil.which("busybox")
        install(self.tools, APPLETS)
        for key in ("host-key", "user-key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        if not os.geteuid():
            Path("/run/sshd").mkdir(exist_ok=True)  # sshd insists on this empty folder when root starts it
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        (folder / "login").write_text(
            f"cd {self.home}; echo Welcome to the board\n"
            f'exec {busybox} env -i HOME={self.home} PATH={self.tools} {self.tools}/sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host-key\nAuthorizedKeysFile {folder}/user-key.pub\nStrictModes no\nUsePAM no\n"
            f"PasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={self.home}\n"
            f"ForceCommand exec {busybox} sh {folder}/login\n"
        )
        (folder / "known_hosts").write_text(f"board {(folder / 'host-key.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\nHostKeyAlias board\n"
            f"IdentityFile {folder}/user-key\nIdentitiesOnly yes\nIdentityAgent none\nUpdateHostKeys no\n"
            f"UserKnownHostsFile {folder}/known_hosts\nKexAlgorithms curve25519-sha256\n"
        )
        self.ssh = shlex.join(["ssh", "-F", str(folder / "ssh_config")])
        self.reset()
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        self.connections = self.sent_bytes = 0
        self.cut_after = None
        """Drop the connection once, when this many bytes have been sent."""
        self.stays_down = self.is_down = False
        """Whether connections are refused after the cut."""
        self.bytes_per_second = None
        self.hold_after = math.inf
        """Past this many bytes the link stands still, so what has come does not depend on the machine's speed."""

    @contextmanager
    def running(self, system):
        install(self.tools, [system])
        try:
            yield
        finally:
            install(self.tools, APPLETS)

    @contextmanager
    def without(self, *tools):
        for tool in tools:
            (self.tools / tool).rename(self.folder / tool)
        try:
            yield
        finally:
            for tool in tools:
                (self.folder / tool).rename(self.tools / tool)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.is_down:
            _hang_up(client)
            client.close()
            return
        self.connections += 1
        ours, theirs = socket.socketpair()
        command = [SSHD, "-i", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
        with client, ours, subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL):
            theirs.close()
            upward = threading.Thread(target=_relay, args=[client, ours, lambda _: True], daemon=True)
            upward.start()
            self._free_at = 0
            _relay(ours, client, self._may_send)
            upward.join()

    def _may_send(self, size):
        self.sent_bytes += size
        while self.sent_bytes > self.hold_after:
            time.sleep(0.01)
        if self.bytes_per_second:
            self._free_at = max(self._free_at, time.monotonic() - 0.02) + size / self.bytes_per_second
            time.sleep(max(self._free_at - time.monotonic(), 0))
        if self.cut_after is not None and self.sent_bytes > self.cut_after:
            self.cut_after, self.is_down = None, self.stays_down
            return False
        return True


def _relay(source, destination, may_send):
    with suppress(OSError):
        while (data := source.recv(1 << 15)) and may_send(len(data)):
            destination.sendall(data)
    _hang_up(source, destination)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


@contextmanager
def running_board(folder):
    board = Board(folder)
    try:
        yield board
    finally:
        board.close()


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    if MISSING:
        pytest.skip(f"needs {', '.join(MISSING)}")
    with running_board(tmp_path_factory.mktemp("board")) as board:
        yield board


@pytest.fixture
def board(sshd, monkeypatch):
    sshd.reset()
    monkeypatch.setenv("TRACEDIVE_SSH", sshd.ssh)
    return sshd
