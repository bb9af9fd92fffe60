"""Output is no more readable than its source, replaces no input, and goes into devices as they are."""

import json
import os
import stat

import pytest
from small_trace import TICKS, shell  # noqa: F401

from tracedive.analysis import TraceError, open_trace
from tracedive.core.new_files import FileExists, mode_from, new_file
from tracedive.index.input.saving import save_trace

WRITERS = [
    "cut {} -o out",
    "cut {} --no-index --range 0..1s -o out",
    "export {} --to sqlite -o out",
    "export {} --to folded -o out",
    "events {} --json -o out",
    "info {} --save out",
]
CALL = b"1700000000.000001 getpid() = 7 <0.000002>\n"


@pytest.fixture(autouse=True)
def usual_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.json").write_bytes(TICKS)
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize(("given", "wanted"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o777, 0o644)])
def test_output_has_the_readers_of_its_source(cli, tmp_path, command, given, wanted):
    (tmp_path / "t.json").chmod(given)
    assert cli(*command.format("t.json").split()).returncode == 0
    assert mode(tmp_path / "out") == wanted


@pytest.mark.parametrize("command", [WRITERS[0], WRITERS[1], WRITERS[-1]])
def test_what_came_through_a_pipe_is_private(shell, tmp_path, command):  # noqa: F811
    assert shell(f"cat t.json | tracedive {command.format('-')}").returncode == 0
    assert mode(tmp_path / "out") == 0o600


@pytest.mark.parametrize(("source", "replaced"), [(0o600, 0o644), (0o644, 0o600)])
def test_a_replaced_file_gains_no_readers(cli, tmp_path, source, replaced):
    (tmp_path / "out").touch(replaced)
    (tmp_path / "t.json").chmod(source)
    assert (cli("cut", "t.json", "-o", "out", "--force").returncode, mode(tmp_path / "out")) == (0, 0o600)


def test_a_private_folder_or_base_makes_output_private(cli, tmp_path):
    (folder := tmp_path / "logs").mkdir(0o700)
    (folder / "log.7").write_bytes(CALL)
    cli("cut", "logs", "-o", "cut", "--save", "saved")
    cli("diff", "t.json", "logs", "-o", "diff")
    assert [mode(tmp_path / name) for name in ("cut", "diff", "saved", "saved/log.7")] == [0o600, 0o600, 0o700, 0o600]


def test_another_group_does_not_inherit_the_right_to_read(tmp_path, monkeypatch):
    (source := tmp_path / "t.json").chmod(0o640)
    monkeypatch.setattr(os, "getegid", lambda: source.stat().st_gid + 1)
    assert (mode_from([source], "out"), mode_from([], "out")) == (0o600, 0o600)


@pytest.mark.parametrize("command", ["cut", "stats", "export --to folded"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("input", ["logs/log.7", "names.map", "logs.symbols/proc/kallsyms"])
def test_no_input_is_replaced(cli, tmp_path, command, link, input):
    files = {"logs/log.7": CALL, "names.map": b"1000 10 f\n", "logs.symbols/proc/kallsyms": b"ffff1000 T f\n"}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    if link:
        link(input, "link")
    done = cli(*command.split(), "logs", "--symbols", "names.map@0x10", "-o", "link" if link else input, "--force")
    assert (done.returncode, "choose another name" in done.stderr) == (2, True)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link --force"])
def test_standard_output_keeps_what_it_holds(shell, tmp_path, name):  # noqa: F811
    (tmp_path / "link").symlink_to("/dev/stdout")
    events = f"tracedive events t.json --top 1 --json -o {name}"
    assert shell(f"echo 1 > log; {events} >> log; {{ echo 1; {events}; echo 2; }} > both").returncode == 0
    log = (tmp_path / "log").read_text()
    assert (log[:2], json.loads(log[2:])["name"], (tmp_path / "both").read_text()) == ("1\n", "tick", log + "2\n")


def test_but_it_may_not_lead_to_the_trace(shell, tmp_path):  # noqa: F811
    assert shell("tracedive cut t.json -o /dev/stdout --force >> t.json").returncode == 2
    assert (tmp_path / "t.json").read_bytes() == TICKS


@pytest.mark.parametrize("command", ["cut t.json --force -o", "info t.json --save"])
def test_a_named_pipe_is_written_to(shell, tmp_path, command):  # noqa: F811
    assert shell(f"mkfifo pipe; timeout 60 cat pipe > got & tracedive {command} pipe && wait").returncode == 0
    assert ((tmp_path / "pipe").is_fifo(), (tmp_path / "got").read_bytes().count(b'"tick"')) == (True, 200)


def test_a_file_that_appears_meanwhile_stays(tmp_path):
    with pytest.raises(FileExists), new_file("out"):
        (tmp_path / "out").write_text("theirs")
    with pytest.raises(TraceError, match="exists"):
        save_trace(open_trace("t.json").index, "saved", lambda: (tmp_path / "saved").write_text("theirs"))
    assert [(tmp_path / name).read_text() for name in ("out", "saved")] == ["theirs"] * 2
    assert list(tmp_path.glob(".*")) == []
