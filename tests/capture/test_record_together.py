# ruff: noqa: F811
"""Several recorders on one run, the program's own files, and what ties their clocks."""

import json
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
from board import board, sshd  # noqa: F401
from recording_places import (  # noqa: F401
    app,
    ends,
    ftrace,
    only_here,
    only_on_the_board,
    opened,
    perf,
    place,
    rows,
    running,
    strace,
)

from tracedive.capture.recorders.anchors import uptime_anchor, wall_anchor
from tracedive.capture.recorders.machines import Board
from tracedive.capture.recorders.shell import Shell
from tracedive.cli.recording import Terminal
from tracedive.core.model import Anchor, ClockId
from tracedive.parsers.common.clock_comment import clock_comment, commented_clock
from tracedive.parsers.source import Source


def info(cli, path):
    return json.loads(cli("info", path, "--json").stdout)


@only_on_the_board
def test_the_command_runs_once_under_all_and_its_files_come_too(place, perf, strace, ftrace, app, cli):
    (place.board.home / "app old.log").touch()
    subprocess.run(["touch", "-d", "yesterday", place.board.home / "app old.log"], check=True)
    script = f"echo >>$TRACEDIVE_FOLDER/runs; echo >'app new.log'; {app} 9; exit 3"
    others = ["--with", "ftrace", "--flags=--markers none -e sys_enter_openat -e sys_exit_openat", "--with", "strace"]
    result = cli(*place.arguments("perf", *others, "--collect", "app *.log", "--", "/bin/sh", "-c", script))
    assert (result.returncode, "status 3" in result.stderr, Path("out/runs").read_text()) == (0, True, "\n")
    kept = {"app new.log", "ftrace.txt", "perf.data", "perf.data.symbols", "runs", "strace.log"}
    assert ({path.name for path in Path("out").iterdir()}, place.is_tidy()) == (kept, True)
    assert opened(cli, "out/strace.log").count("/no/such/round") == 9
    assert rows(cli, "top", path="out/perf.data")["compute"]["self"] > 0
    script = subprocess.check_output(
        ["perf", "script", "-i", "out/perf.data", "--header", "--show-switch-events", "--show-task-events", "-G"],
        text=True,
    )
    assert all(text in script for text in ("clockid: monotonic", "PERF_RECORD_SWITCH", "COMM exec: sh"))
    assert not re.search(r"^ *strace ", script, re.MULTILINE)
    assert info(cli, "out/strace.log")["problems"] == []
    # strace reads its clock while the thread is stopped, before the kernel goes on into the call.
    calls = [json.loads(line) for line in cli("events", "out", "--name", "openat", "--json").stdout.splitlines()]
    logged, traced = ([each for each in calls if name in each["source"]][-9:] for name in ("strace", "ftrace"))
    assert [each["tid"] for each in logged + traced] == [int(result.stdout.split()[1])] * 18
    lags = [later["start_ns"] - earlier["start_ns"] for earlier, later in zip(logged, traced, strict=True)]
    assert -2000 < min(lags) < 1_000_000


@only_here
def test_several_attach_to_a_pid_and_leave_it_running(place, perf, strace, app, cli):
    with running(app, "0") as (process, pid):
        result = cli(*place.arguments("strace", "--with", "perf", "--pid", pid, "--duration", "200ms"))
        assert (result.returncode, process.poll()) == (0, None)
    for name in ("perf.data", "strace.log"):
        assert {thread["tid"] for thread in info(cli, f"out/{name}")["threads"]} == {pid}


@only_here
def test_if_one_is_refused_the_command_never_runs(place, strace, cli):
    place.install("perf", '[ "$2" = -h ] || echo No permission to enable >&2; exit 1')
    result = cli(*place.arguments("perf", "--with", "strace", "--", "touch", "ran"))
    assert (result.returncode, "perf_event_paranoid" in result.stderr) == (2, True)
    assert (ends(int(re.search(r"-p (\d+)", result.stderr)[1])), "-k mono" in result.stderr) == (True, False)
    assert (Path("ran").exists(), Path("out").exists()) == (False, False)


@only_here
def test_sysprof_is_the_parent_and_an_empty_recording_is_left_out(place, strace, cli):
    place.install("sysprof-cli", 'trap : INT; true >"$2"; shift 3; MARKS=wanted "$@"')
    result = cli(*place.arguments("sysprof", "--with", "strace", "--", "sh", "-c", "echo $MARKS"))
    assert (result.returncode, result.stdout, "sysprof-cli recorded nothing" in result.stderr) == (0, "wanted\n", True)
    assert [path.name for path in Path("out").iterdir()] == ["strace.log"]


def test_flags_go_to_the_recorder_named_before(cli):
    arguments = ["--with", "strace", "--flags=-e trace=file", "--with", "perf", "--flags=-m 16", "--interval", "2ms"]
    lines = {line.split()[0]: line for line in cli("record", *arguments, "--dry-run", "--", "app").stdout.splitlines()}
    assert ("trace=file" in lines["strace"], "-m 16" in lines["strace"]) == (True, False)
    assert ("trace=file" in lines["perf"], "-m 16" in lines["perf"], "-F 500" in lines["perf"]) == (False, True, True)
    assert "after the --with" in cli("record", "--flags=-v", *arguments, "--dry-run", "--", "app").stderr


@only_on_the_board
@pytest.mark.parametrize("is_root", [True, False])
def test_a_board_tells_how_its_clocks_differ(place, strace, is_root):
    with Board("board") as connection:
        shell = Shell(connection, Terminal("board"), "board")
        shell.define("true" if is_root else "awk() { false; }")
        anchor = wall_anchor(shell)
        shell.finish()
    other = {ClockId.MONOTONIC: time.CLOCK_MONOTONIC, ClockId.BOOT: time.CLOCK_BOOTTIME}[anchor.clock]
    readings = [(time.clock_gettime_ns(other), time.time_ns(), time.clock_gettime_ns(other)) for _ in range(9)]
    before, wall, after = min(readings, key=lambda each: each[2] - each[0])
    assert before - anchor.error_ns <= wall - anchor.time_ns + anchor.clock_ns <= after + anchor.error_ns
    assert is_root or anchor.clock == ClockId.BOOT


@pytest.mark.parametrize("seed", range(20))
def test_the_error_of_an_anchor_from_the_uptime_holds_the_truth(seed):
    rng = random.Random(seed)
    offset_us, now_us, lines = rng.randrange(10**15), rng.randrange(10**9), []
    for _ in range(64):
        ticks = (now_us := now_us + rng.randrange(500)) // 10**4
        wall_us = (now_us := now_us + rng.randrange(500)) + offset_us
        lines.append(f'{wall_us // 10**6}.{wall_us % 10**6:06} write(1, "{ticks // 100}.{ticks % 100:02}\\n", 7) = 7')
    anchor = uptime_anchor(" ".join(lines))
    assert abs(anchor.time_ns - anchor.clock_ns - offset_us * 1000) <= anchor.error_ns < 10**6


@pytest.mark.parametrize("layout", ["{}\n" + "x\n" * 999, "x\n" * 999 + "{}\r\n"])
@pytest.mark.parametrize("anchors", [[], [Anchor(1798908790_000000029, ClockId.MONOTONIC, 7, 1000)]])
def test_the_clock_is_read_from_either_end(tmp_path, layout, anchors):
    size = (path := tmp_path / "text").write_bytes(
        layout.format(clock_comment(ClockId.WALL, *anchors or [None])).encode()
    )
    assert commented_clock(Source("text", path, size)) == (ClockId.WALL, anchors)
