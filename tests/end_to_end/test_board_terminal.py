# ruff: noqa: F811
"""The explorer itself, on input that needs or takes the terminal."""

import os
import shutil
import signal
import subprocess

from arrivals import ticks
from board import board, sshd  # noqa: F401
from terminal import Terminal


def test_the_keyboard_works_while_a_pipe_is_open(program, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with Terminal(["sh", "-c", 'exec "$0" - < "$1"', program, fifo]) as terminal, fifo.open("wb", buffering=0) as pipe:
        pipe.write(ticks(3))
        terminal.wait_for("following")
        terminal.send(f":save {tmp_path}/kept\r")
        terminal.wait_until(lambda: (tmp_path / "kept").exists() and (tmp_path / "kept").read_bytes() == ticks(3))
        terminal.send(":q\r")
        assert (terminal.finish(), terminal.is_restored(), terminal.family()) == (0, True, [])


def test_ssh_asks_once_before_the_screen_is_taken_and_a_hang_up_ends_it(program, board, tmp_path):
    key, config = shutil.copy(board.folder / "user-key", tmp_path / "key"), tmp_path / "config"
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "open sesame", "-f", key], check=True)
    config.write_text((board.folder / "ssh_config").read_text().replace(str(board.folder / "user-key"), str(key)))
    (tmp_path / "trace").write_bytes(ticks(3))
    command = [program, "--follow", f"board:{tmp_path}/trace"]
    with Terminal(command, env={"TRACEDIVE_SSH": f"ssh -F {config}"}) as terminal:
        terminal.wait_for("Enter passphrase")
        terminal.send("open sesame\r")
        terminal.wait_for("tick")
        os.killpg(terminal.process.pid, signal.SIGHUP)
        terminal.wait_until(lambda: not terminal.family())
    assert board.connections == 1
    assert list((tmp_path / "cache").iterdir()) == []
