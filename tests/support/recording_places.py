"""Where `tracedive record` is tested, here and on a board, and the real recorders there."""

import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pytest
from paths import TESTS

SOURCE = TESTS / "recorded_program.c"
# Root's session daemon is the whole system's. In a user namespace we are someone else, with one of our own.
STRANGER = 1_000_000 + os.getpid()
AS_STRANGER = ["unshare", "--user", f"--map-user={STRANGER}", f"--map-group={STRANGER}"]


def need(*command):
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"cannot run {shlex.join(command)}")


class Place:
    """Here or the board: where the tools are, and the options that record there."""

    def __init__(self, folder, tools, options, board=None):
        self.folder, self.tools, self.options, self.board = folder, tools, options, board
        self.installed = []

    def install(self, name, script=None):
        self.installed.append(path := self.tools / name)
        path.write_text(f"#!/bin/sh\n{script or f'exec {shutil.which(name)} ' + ALL_ARGUMENTS}\n")
        path.chmod(0o755)

    def arguments(self, recorder, *more):
        return ["record", "--with", recorder, "--no-open", "-o", "out", *self.options, *map(str, more)]

    def is_tidy(self):
        return not list(self.folder.glob("tracedive-*"))


ALL_ARGUMENTS = '"$@"'
only_on_the_board = pytest.mark.parametrize("place", ["board"], indirect=True)
only_here = pytest.mark.parametrize("place", ["here"], indirect=True)


@pytest.fixture(params=["here", "board"])
def place(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    if request.param == "here":
        (tools := tmp_path / "bin").mkdir()
        monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
        place = Place(tmp_path, tools, [])
    else:
        board = request.getfixturevalue("board")
        place = Place(tmp_path, board.tools, ["--on", "board", "--remote-dir", str(tmp_path)], board)
    yield place
    for path in place.installed:
        path.unlink(missing_ok=True)


@pytest.fixture
def app(tmp_path):
    need("gcc", "--version")
    subprocess.run(["gcc", "-w", "-Wl,--build-id", "-o", tmp_path / "app", SOURCE], check=True)
    return tmp_path / "app"


@pytest.fixture
def strace(place):
    need("strace", "-o", os.devnull, "true")
    place.install("strace")


@pytest.fixture
def perf(place):
    need("perf", "record", "-BN", "-e", "cpu-clock", "-o", "-", "true")
    place.install("perf")


@pytest.fixture
def lttng(place, tmp_path):
    """The command that runs a program whose functions are tracepoints, and that for `lttng`."""
    need("lttng", "--version")
    need(*AS_STRANGER, "true")
    need("gcc", "-finstrument-functions", "-o", "app", str(SOURCE), "-llttng-ust-cyg-profile", "-w")
    home = Path(subprocess.check_output(["mktemp", "-d"], text=True).strip())  # a socket's path has to be short
    prefix = ["/usr/bin/env", f"LTTNG_HOME={home}", "LTTNG_UST_REGISTER_TIMEOUT=60000"]
    prefix += [shutil.which("unshare"), *AS_STRANGER[1:]]
    for tool in ("lttng", "lttng-sessiond"):
        place.install(tool, f"exec {shlex.join([*prefix, shutil.which(tool)])} {ALL_ARGUMENTS}")
    yield [*prefix, tmp_path / "app"], [place.tools / "lttng", "--no-sessiond"]
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(daemon := int((home / ".lttng/lttng-sessiond.pid").read_text()), signal.SIGTERM)
        ends(daemon)
    shutil.rmtree(home, ignore_errors=True)
    for left in Path("/dev/shm").glob(f"lttng-ust-wait-*-{STRANGER}"):
        left.unlink()


@contextmanager
def running(*command):
    """A process group of its own, once the recorded program is running; and that program's pid."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process, int(process.stdout.readline().removeprefix("running"))
        finally:
            process.kill()


def ends(pid):
    with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as process:
        return bool(select.select([process], [], [], 30)[0])
    return True


def parent(pid):
    return int(re.search(r"PPid:\t(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def opened(cli, path="out"):
    return [
        json.loads(line)["detail"] for line in cli("events", path, "--name", "openat", "--json").stdout.splitlines()
    ]


def rows(cli, command, *more, path="out"):
    return {row["name"]: row for row in json.loads(cli(command, path, *more, "--json", "--top", "all").stdout)}


def in_private_mounts(script):
    return subprocess.run(["unshare", "--mount", "/bin/sh", "-c", script], capture_output=True, text=True)


@pytest.fixture
def ftrace(place, tmp_path):
    """Lists the kernel's instances. The place's shell gets mounts of its own, so that it may mount tracefs."""
    (view := tmp_path / "view").mkdir()
    listing = f"mount -t tracefs nodev {view} && ls {view}/instances"
    need("unshare", "--mount", "/bin/sh", "-c", listing)
    if Path("/proc/self/ns/pid").readlink().name != "pid:[4026531836]":
        pytest.skip("ftrace does not know the pids of a container")
    shell = f"{shutil.which('busybox')} sh" if place.board else "/bin/sh"
    private = f'[ -n "$PRIVATE" ] || PRIVATE=1 exec {shutil.which("unshare")} --mount {shell} "$@"'
    with place.board.without("sh") if place.board else nullcontext():
        place.install("sh", f'{private}\nexec {shell} "$@"')
        place.installed.pop()  # the board gets its own back
        if place.board:
            for tool in ("mount", "umount"):
                place.install(tool, f'exec {shutil.which("busybox")} {tool} "$@"')
        yield lambda: in_private_mounts(listing).stdout.split()
