# ruff: noqa: F811
"""`record --with ftrace` on the real kernel. Every recording keeps to our own processes, and none copies the markers
of the whole system."""

import json
import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest
from board import board, sshd  # noqa: F401
from recording_places import (  # noqa: F401
    app,
    ends,
    ftrace,
    in_private_mounts,
    only_here,
    only_on_the_board,
    place,
    rows,
    running,
)

from tracedive.capture.recorders import on_board
from tracedive.cli import recording

OURS_ONLY = "--flags=--markers none"
WRITES = ["/bin/dd", "if=/dev/zero", "of=/dev/null", "bs=1"]


def instance(messages):
    return re.search(r"instance=\S+/(\S+)", messages)[1]


def problems(cli):
    return {each["kind"]: each["count"] for each in json.loads(cli("info", "out", "--json").stdout)["problems"]}


@only_on_the_board
def test_it_follows_a_command_and_its_children_on_the_monotonic_clock(place, ftrace, app, cli):
    script = f'echo "B|$$|work" >$TRACEDIVE_MARKER; {app} 3; echo E >$TRACEDIVE_MARKER'
    with running(app, "0"):  # its calls would be counted too, if it were traced
        before = time.monotonic_ns()
        result = cli(*place.arguments("ftrace", OURS_ONLY, "--flags=-e syscalls", "--", "/bin/sh", "-c", script))
    work = json.loads(cli("events", "out", "--name", "work", "--json").stdout)
    assert before < work["start_ns"] < work["start_ns"] + work["duration_ns"] < time.monotonic_ns()
    text, child = Path("out").read_text(), result.stdout.split()[1]
    assert len(re.findall(r"sys_read\(.*count: (?:0x)?100000\)", text)) == 3 * 10
    for event in ("sched_switch", "sched_waking", "sched_wakeup_new", "sched_process_fork", "sched_process_exit"):
        assert f" {event}: " in text
    assert re.search(rf"app-{child} +\( *{child}\).* sched_process_exec: ", text)
    monotonic, wall = map(float, re.search(r"# clock: monotonic; (\S+) is wall (\S+)", text).groups())
    assert wall - monotonic == pytest.approx(time.time() - time.monotonic(), abs=0.01)
    assert (instance(result.stderr) in ftrace(), place.is_tidy()) == (False, True)


@only_here
def test_a_recording_larger_than_the_buffer_is_whole_or_says_what_it_lost(place, ftrace, cli):
    """Two bursts fit however late they are read. The third fills the buffer, so the first has to be saved by then."""
    burst = shlex.join([*WRITES, "count=2100"])
    is_saved = '[ "$(grep -c filename=/bin/dd out)" = 2 ]'
    wait = f"n=0; until {is_saved} || [ $((n += 1)) = 600 ]; do sleep 0.1; done"
    script = f"{burst}; {burst} count=2400; {wait}; {burst} count=9000"
    flags = "--flags=-e sys_enter_write -e sys_exit_write -b 512"
    result = cli(
        *place.arguments(
            "ftrace", OURS_ONLY, flags, "--", "taskset", "-c", min(os.sched_getaffinity(0)), "/bin/sh", "-c", script
        )
    )
    first_burst, *_ = Path("out").read_text().split("filename=/bin/dd")[1:]
    lost = int(found[1]) if (found := re.search(r"ftrace lost (\d+) events", result.stderr)) else 0
    assert first_burst.count("sys_write(fd: 1,") >= 2100
    assert problems(cli).get("lost_events", 0) == lost
    assert lost + Path("out").read_text().count(" sys_write") >= 2 * (2100 + 2400 + 9000)


@only_here
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_instance_goes_however_we_are_stopped(place, ftrace, app, program, cli, stop):
    with running(program, *place.arguments("ftrace", OURS_ONLY, "--", app, 0)) as (process, pid):
        name = instance(next(line for line in process.stderr if "instance=" in line))
        assert name in ftrace()
        process.send_signal(stop)
        assert ends(pid)
        deadline = time.monotonic() + 30
        while name in ftrace() and time.monotonic() < deadline:
            time.sleep(0.05)
    assert (name in ftrace(), "sched_process_exec" in Path("out").read_text()) == (False, True)


@only_on_the_board
def test_a_dropped_connection_leaves_no_instance_and_loses_nothing(place, ftrace, app, cli, monkeypatch):
    def cut(self, descriptor, data):
        if descriptor == 1:
            place.board.cut_after = 0

    monkeypatch.setattr(recording.Terminal, "relay", cut)
    monkeypatch.setattr(on_board, "RETRY_DELAYS_S", [0])
    result = cli(*place.arguments("ftrace", OURS_ONLY, "--", app, 0))
    assert ("connecting again" in result.stderr, instance(result.stderr) in ftrace()) == (True, False)
    assert rows(cli, "stats", "--kind", "instants")["sched_process_exec"]["count"] == 1


@only_here
def test_the_usual_marker_leads_to_the_instance_and_every_mount_is_undone(place, ftrace, program, cli):
    marker = "/sys/kernel/tracing/trace_marker"
    script = f'[ {marker} -ef $TRACEDIVE_MARKER ] && echo "C|1|depth|7" >{marker}'
    command = [str(program), *place.arguments("ftrace", "--flags=--markers mount", "--", "/bin/sh", "-c", script)]
    bare = "umount -l /sys/kernel/tracing /sys/kernel/debug"
    result = in_private_mounts(f"{bare}; cat /proc/mounts >before; PRIVATE=1 {shlex.join(command)}; cat /proc/mounts")
    assert ("mount -t tracefs" in result.stderr, result.stdout) == (True, Path("before").read_text())
    assert rows(cli, "stats", "--kind", "counters")["depth"]["last"] == 7


@only_here
def test_an_unknown_event_is_named_before_the_command_runs(place, ftrace, cli):
    result = cli(*place.arguments("ftrace", OURS_ONLY, "--flags=-e nonsense", "--", "touch", "ran"))
    assert (result.returncode, "has no event nonsense" in result.stderr) == (2, True)
    assert (Path("ran").exists(), Path("out").exists(), instance(result.stderr) in ftrace()) == (False, False, False)


@pytest.mark.parametrize(
    ("target", "is_narrowed"), [("-- app", True), ("--pid 7", True), ("--all -- app", False), ("", False)]
)
def test_only_the_whole_system_is_not_narrowed(cli, target, is_narrowed):
    lines = cli("record", "--with", "ftrace", "--dry-run", *target.split()).stdout
    assert ("set_event_pid" in lines.partition("echo 1 >$instance/tracing_on")[0]) == is_narrowed
    assert lines.index("echo 1 >$instance/tracing_on") < lines.index("echo copy_trace_marker")
