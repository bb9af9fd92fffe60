# ruff: noqa: F811
import shlex

import pytest
from board import board, sshd  # noqa: F401

from tracedive.capture.ssh import Connection, ConnectionLost, parse_address, shell_path
from tracedive.core.errors import TraceError


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("board:/tmp/a:b", ("board", "/tmp/a:b")),
        ("root@board:a@b", ("root@board", "a@b")),
        ("me@[fe80::1%eth0]:trace", ("me@fe80::1%eth0", "trace")),
        ("board:", ("board", "")),
        ("./board:trace", None),
        ("trace.json", None),
    ],
)
def test_addresses_read_as_in_scp(text, address):
    assert parse_address(text) == address


def test_a_local_file_with_a_colon_is_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "12:30.json").touch()
    assert parse_address("12:30.json") is None


@pytest.mark.parametrize("host", ["-oProxyCommand=true", "a b", "$(true)", "me@-v", "a;b", "`true`@board"])
def test_a_host_is_never_an_option_or_code(host):
    with pytest.raises(TraceError, match="not a host name"):
        Connection(host)


def test_scripts_share_one_login_and_keep_their_words(board):
    words = ["a b", "it's", '"$HOME"', "`id`", "-n", "new\nline", "\\"]
    with Connection("board") as connection:
        assert connection.run(f"printf '%s|' {shlex.join(words)}").decode() == "|".join([*words, ""])
        assert connection.run(f"echo {shell_path('~/a b')}").decode() == f"{board.home}/a b\n"
        with pytest.raises(TraceError, match=r"board: .*-absent.*No such file"):
            connection.run(f"cat {shell_path('-absent')}")
    assert board.connections == 1


def test_a_host_that_hangs_up_is_one_line(board):
    board.is_down = True
    with pytest.raises(ConnectionLost, match=r"^cannot connect to board: [^\n]+$"), Connection("board"):
        pass


def test_a_script_never_logs_in_by_itself(board):
    with Connection("board") as connection:
        connection._master.terminate()  # as a hang-up does
        connection._master.wait()
        with pytest.raises(ConnectionLost):
            connection.run("true")
    assert board.connections == 1


def test_the_home_folder_is_expanded_in_the_ssh_command(board, monkeypatch):
    monkeypatch.setenv("HOME", str(board.folder))
    monkeypatch.setenv("TRACEDIVE_SSH", "ssh -F ~/ssh_config")
    with Connection("board") as connection:
        assert connection.run("echo here") == b"here\n"
