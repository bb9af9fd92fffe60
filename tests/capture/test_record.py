# ruff: noqa: F811
"""`tracedive record` with the real recorders, here and on a board."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from board import board, sshd  # noqa: F401
from recording_places import (  # noqa: F401
    AS_STRANGER,
    app,
    ends,
    lttng,
    need,
    only_here,
    only_on_the_board,
    opened,
    parent,
    perf,
    place,
    rows,
    running,
    strace,
)
from terminal import Terminal

from tracedive.capture.recorders import on_board, shell
from tracedive.capture.recorders.fetching import fetch_files
from tracedive.capture.ssh import Connection
from tracedive.cli import recording


def test_strace_records_a_command_whose_words_stay_words(place, strace, app, cli):
    word = "/no/a b'$(touch gotcha)`x`;\n*"
    result = cli(*place.arguments("strace", "--", app, 3, word))
    assert (result.returncode, result.stdout.split()[0]) == (0, "running")
    assert "$ strace -f -ttt -T -y " in result.stderr
    assert opened(cli).count("/no/such/round") == 2
    assert word.replace("\n", "\\n") in Path("out").read_text()
    assert place.is_tidy()


@only_here
def test_it_opens_the_result_and_passes_on_flags_input_and_status(place, strace, program):
    command = [program, "record", "--with", "strace", "--flags=-e trace=chdir", "--", "sh", "-c", "cat; cd /; exit 3"]
    result = subprocess.run(command, input="typed\n", capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()[0]) == (0, "typed")
    assert ("chdir" in result.stdout, "mmap" in result.stdout, "status 3" in result.stderr) == (True, False, True)
    assert len(list(Path().glob("strace-*.log"))) == 1


def test_a_delay_leaves_out_the_start_and_a_duration_ends_the_command(place, strace, app, cli):
    result = cli(*place.arguments("strace", "--delay", "200ms", "--duration", "500ms", "--", app, 0))
    if "ptrace was denied" in result.stderr:
        pytest.skip("may not attach")
    assert ends(int(result.stdout.split()[1]))
    assert ("execve" in rows(cli, "stats"), "/no/such/round" in opened(cli)) == (False, True)


def test_orphans_of_the_command_are_ended_too(place, strace, cli):
    result = cli(*place.arguments("strace", "--duration", "500ms", "--", "sh", "-c", "(sleep 99 & echo $!); sleep 99"))
    assert (result.returncode, ends(int(result.stdout))) == (0, True)


def test_a_command_that_ends_its_own_group_ends_only_that(place, strace, cli):
    result = cli(*place.arguments("strace", "--", "sh", "-c", "trap 'kill 0' EXIT; cd /"))
    assert (result.returncode, "chdir" in rows(cli, "stats")) == (0, True)


@only_here
def test_the_command_gets_the_environment_and_signals_of_the_user(place, strace, program):
    given = {key: value for key, value in os.environ.items() if key != "OPENBLAS_NUM_THREADS"}
    script = 'echo "$mark,$command,$launch,$OPENBLAS_NUM_THREADS"; grep SigIgn /proc/self/status'
    command = [program, *place.arguments("strace", "--", "sh", "-c", script)]
    output = subprocess.check_output(command, env=given | {"mark": "a 'b", "command": "c", "launch": "d"}, text=True)
    values, ignored = output.splitlines()
    assert (values, int(ignored.split()[1], 16) & 0b110) == ("a 'b,c,d,", 0)


@only_here
@pytest.mark.parametrize("delay", [[], ["--delay", "100ms"]])
def test_a_failure_of_the_command_is_not_blamed_on_perf(place, perf, cli, delay):
    script = "sleep 1; echo You do not have permission to open x: Function not implemented >&2; exit 3"
    result = cli(*place.arguments("perf", *delay, "--", "sh", "-c", script))
    assert (result.returncode, "status 3" in result.stderr) == (0, True)


def test_perf_samples_a_running_process_and_leaves_it_running(place, perf, app, cli):
    with running(app, "0") as (process, pid):
        result = cli(*place.arguments("perf", "--pid", pid, "--duration", "500ms", "--interval", "100us"))
        assert (result.returncode, "-F 10000 " in result.stderr, process.poll()) == (0, True, None)
    assert rows(cli, "top")["compute"]["self"] > 0


@only_on_the_board
def test_names_come_home_with_the_recording(place, perf, app, cli):
    (app.parent / ".debug").mkdir()
    subprocess.run(["objcopy", "--only-keep-debug", app, ".debug/app.debug"], check=True)
    subprocess.run(["objcopy", "--strip-all", "--add-gnu-debuglink=.debug/app.debug", app], check=True)
    assert cli(*place.arguments("perf", "--", app, 30)).returncode == 0
    app.unlink()
    shutil.rmtree(".debug")
    top = rows(cli, "top")
    assert top["main"]["total"] >= top["compute"]["self"] > 0
    if kernel := [name for name, row in top.items() if row["module"] == "[kernel.kallsyms]"]:
        assert set(kernel) & set(Path("out.symbols/proc/kallsyms").read_text().split())
    assert (place.is_tidy(), place.board.connections, (place.board.home / ".debug").exists()) == (True, 1, False)


@only_on_the_board
def test_a_boards_paths_stay_inside_the_folder(place, tmp_path):
    (tmp_path / "file").write_text("text")
    os.mkfifo(tmp_path / "pipe")
    paths = [f"/../../..{tmp_path}/file", f"{tmp_path}/pipe", "/dev/zero", str(tmp_path), "file", "/no/such"]
    with Connection("board") as connection:
        fetch_files(connection, paths, tmp_path / "kept", lambda *_: None)
    kept = [path for path in (tmp_path / "kept").rglob("*") if not path.is_dir()]
    assert [(str(path), path.read_text()) for path in kept] == [(f"{tmp_path}/kept{tmp_path}/file", "text")]


def test_ctrl_c_stops_and_keeps_the_recording(place, perf, app, program, cli):
    with running(program, *place.arguments("perf", "--", app, 0)) as (process, pid):
        recorder = parent(pid)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(), ends(pid), ends(recorder)) == (0, True, True)
    assert json.loads(cli("info", "out", "--json").stdout)["problems"] == []
    assert (place.is_tidy(), place.board.connections if place.board else 1) == (True, 1)


def test_being_killed_leaves_nothing_running(place, strace, app, program, cli):
    with running(program, *place.arguments("strace", "--", app, 0)) as (process, pid):
        recorder = parent(pid)
        process.kill()
        assert (ends(pid), ends(recorder)) == (True, True)
    assert "/no/such/round" in opened(cli, next(Path().glob("tracedive-*/strace.log"), "out"))


@only_here
def test_a_command_that_ignores_signals_is_ended_too(place, perf, program):
    stubborn = "trap '' INT TERM; echo $$; exec sleep 100"
    with running(program, *place.arguments("perf", "--", "sh", "-c", stubborn)) as (process, pid):
        process.send_signal(signal.SIGINT)
        assert (process.wait(), ends(pid)) == (0, True)


@only_on_the_board
@pytest.mark.parametrize("stays_down", [False, True])
def test_a_dropped_connection_stops_the_recorder_and_loses_nothing(place, perf, app, cli, monkeypatch, stays_down):
    def cut(self, descriptor, data):
        if descriptor == 1:
            pids.extend([pid := int(data.split()[1]), parent(pid)])
            place.board.cut_after, place.board.stays_down = 0, stays_down

    pids = []
    monkeypatch.setattr(recording.Terminal, "relay", cut)
    monkeypatch.setattr(on_board, "RETRY_DELAYS_S", [0])
    result = cli(*place.arguments("perf", "--", app, 0))
    assert [ends(pid) for pid in pids] == [True, True]
    assert (result.returncode, Path("out").exists()) == (2 * stays_down, not stays_down)
    kept = re.search(r"is at board:(\S+),", result.stderr)[1] if stays_down else "out"
    assert json.loads(cli("info", kept, "--json").stdout)["problems"] == []


@only_on_the_board
def test_a_board_that_hears_nothing_stops_by_itself(place, strace, app, cli, monkeypatch):
    def fall_silent(self, descriptor, data):
        if descriptor == 1:
            ended.append(ends(int(data.split()[1])))

    ended = []
    monkeypatch.setattr(recording.Terminal, "relay", fall_silent)
    monkeypatch.setattr(shell, "SILENCE_S", 1)
    result = cli(*place.arguments("strace", "--", app, 0))
    assert (ended, result.returncode, "/no/such/round" in opened(cli)) == ([True], 0, True)


def test_lttng_records_user_space_and_stops_its_daemon(place, lttng, cli):
    app, control = lttng
    result = cli(*place.arguments("lttng", "--", *app, 7))
    assert (result.returncode, "user space alone" in result.stderr) == (0, True)
    if place.board:
        app[-1].unlink()
    assert {name: rows(cli, "stats")[name]["count"] for name in ("main", "compute")} == {"main": 1, "compute": 7}
    assert subprocess.run([*control, "list"], capture_output=True).returncode != 0


@only_here
def test_lttng_follows_one_pid_and_leaves_another_daemon_as_it_was(place, lttng, cli):
    app, control = lttng
    subprocess.run([place.tools / "lttng-sessiond", "--daemonize"], check=True)
    subprocess.run([*control, "create", "theirs"], check=True)
    with running(*app, "0") as (_, pid), running(*app, "0"):
        assert cli(*place.arguments("lttng", "--pid", pid, "--duration", "300ms")).returncode == 0
    assert {thread["pid"] for thread in json.loads(cli("info", "out", "--json").stdout)["threads"]} == {pid}
    failed = cli("record", "--with", "lttng", "-o", "other", "--flags=--nonsense", "--", "true")
    assert (failed.returncode, Path("other").exists()) == (2, False)
    listing = subprocess.check_output([*control, "--mi", "xml", "list"], text=True)
    assert re.findall(r"<session><name>(.*?)<", listing) == ["theirs"]


@only_here
def test_a_real_refusal_of_ptrace_is_explained(place, strace, app, cli):
    with running("strace", "-o", os.devnull, app, "0") as (_, pid):  # a process can have only one tracer
        result = cli(*place.arguments("strace", "--pid", pid))
        os.kill(pid, signal.SIGKILL)
    assert (result.returncode, "ptrace_scope" in result.stderr, Path("out").exists()) == (2, True, False)


@only_here
def test_a_real_refusal_of_perf_is_explained(place, perf, cli):
    need(*AS_STRANGER, "true")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
        pytest.skip("anyone may sample the whole system")
    place.install("perf", (place.tools / "perf").read_text().replace("exec", f"exec {shlex.join(AS_STRANGER)}"))
    result = cli(*place.arguments("perf", "--duration", "1s"))
    assert (result.returncode, Path("out").exists()) == (2, False)
    assert "sysctl kernel.perf_event_paranoid=1" in result.stderr.splitlines()[-1]


@only_here
def test_perfs_warning_about_kernel_addresses_is_no_refusal(place, cli):
    warning = "check /proc/sys/kernel/kptr_restrict and /proc/sys/kernel/perf_event_paranoid."
    place.install("perf", f"echo {warning} >&2; echo samples >out; exit 1")
    result = cli(*place.arguments("perf", "--", "false"))
    assert (result.returncode, "sysctl" in result.stderr) == (0, False)


@only_here
def test_on_a_terminal_it_counts_down_and_then_explores(place, strace, app, program):
    with Terminal([program, "record", "--with", "strace", "--duration", "1h", "--", app, "0"]) as terminal:
        terminal.wait_until(lambda: re.search(r"recording: 3\d{3} s left", terminal.text))
        terminal.send("\x03")
        terminal.wait_for("Timeline")
        terminal.send("q")
        assert terminal.finish() == 0


@only_here
def test_sysprof_samples_through_a_private_bus(place, perf, app, program, cli, monkeypatch):
    """Sysprof is told to sample only our program. On a busy machine its sampler may take seconds to start."""
    services = {
        "org.gnome.Sysprof3": "/usr/libexec/sysprofd",
        "org.freedesktop.PolicyKit1": "/usr/lib/polkit-1/polkitd",
    }
    if os.geteuid() or not all(map(shutil.which, ["sysprof-cli", "dbus-daemon", "dbus-send", *services.values()])):
        pytest.skip("needs root, Sysprof, D-Bus and Polkit")
    address = f"unix:abstract=tracedive-test-{os.getpid()}"
    rules = '<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>'
    policy = f'<auth>EXTERNAL</auth><policy context="default">{rules}</policy>'
    Path("bus.conf").write_text(f"<busconfig><listen>{address}</listen>{policy}</busconfig>")
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address)
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            return process

        start("dbus-daemon", "--config-file=bus.conf", "--nofork", "--print-address").stdout.readline()
        for name, path in services.items():
            service = start(path)
            ping = ["dbus-send", "--system", "--print-reply", f"--dest={name}", "/", "org.freedesktop.DBus.Peer.Ping"]
            while subprocess.run(ping, capture_output=True).returncode:
                if service.poll() is not None:
                    pytest.skip(f"{path} cannot run here")
        _, pid = stack.enter_context(running(app, "0"))
        for duration in ("1s", "4s", "16s"):
            Path("out").unlink(missing_ok=True)
            options = ["--duration", duration, "--pid", pid, f"--flags=--pid={pid}"]
            subprocess.run([program, *place.arguments("sysprof", *options)], check=duration == "16s")
            if "compute" in cli("top", "out", "--top", "all").stdout:
                break
    assert [row["pid"] for row in json.loads(cli("top", "out", "--by", "process", "--json").stdout)] == [pid]
    assert rows(cli, "top")["compute"]["self"] > 0
    assert Path("out").stat().st_mode & 0o777 == 0o600


DENIED = "GDBus.Error:org.freedesktop.DBus.Error.AccessDenied: Not authorized to make request"
NO_POLKIT = (
    "GDBus.Error:org.freedesktop.DBus.Error.ServiceUnknown: The name org.freedesktop.PolicyKit1 was not provided"
)


@only_here
@pytest.mark.parametrize(
    ("message", "size", "status", "advice"),
    [
        (f"Sampler: Failed to load Perf event stream for CPU 0: {DENIED}", 4096, 0, "Polkit agent"),
        (f"Failed to record copy of “kallsyms”: {DENIED}", 256, 2, "Polkit agent"),
        ("Failed to complete recording: Failed to authorize user credentials", 256, 2, "Polkit agent"),
        ("Failed to complete recording: Could not connect: No such file or directory", 256, 2, "start dbus"),
        ("Failure: Failed to authorize user credentials", 256, 2, "Polkit agent"),
        (f"Failure: {NO_POLKIT} by any .service files", 256, 2, "install both"),
        ("Recording, press ^C to exit", 256, 2, "recorded nothing"),
    ],
)
def test_sysprof_fails_with_status_0(place, cli, message, size, status, advice):
    place.install("sysprof-cli", f'echo {shlex.quote(message)} >&2; head -c {size} /dev/zero >"$2"')
    result = cli(*place.arguments("sysprof", "--", "true"))
    assert (result.returncode, advice in result.stderr, Path("out").exists()) == (status, True, not status)


@only_on_the_board
@pytest.mark.parametrize("recorder", ["perf", "strace", "sysprof", "lttng"])
def test_a_missing_recorder_is_named_with_its_package(place, cli, recorder):
    result = cli(*place.arguments(recorder, "--", "true"))
    assert re.fullmatch(rf"tracedive: {recorder}\S* is not installed on board: its package is .*\n", result.stderr)
    assert (result.returncode, Path("out").exists(), place.is_tidy()) == (2, False, True)


@only_here
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("strace", "cannot record the whole system"),
        ("strace --pid 1 -- true", "not both"),
        ("strace --pid 99999999", "no process here has the pid"),
        ("strace -- no-such-program", "no such command here"),
        ("strace -- /etc/passwd", "may not be run"),
        ("strace --delay 20s -- true", "ended before the delay"),
        ("strace --interval 1ms -- true", "is for perf"),
        ("strace --all -- true", "cannot record the whole system"),
        ("perf --with strace", "cannot record the whole system"),
        ("ftrace --flags=-p -- true", "ftrace's --flags are"),
        ("perf --interval 1ns", "from 10us to 1s"),
        ("perf --duration 5", "is not a time"),
        ("perf --flags='", "--flags"),
        ("perf -o no/folder", "No such file"),
    ],
)
def test_mistakes_get_one_line_and_leave_no_file(place, cli, arguments, message):
    place.install("strace", "exit 1")
    result = cli(*place.arguments(*arguments.split()))
    assert (result.returncode, message in result.stderr.splitlines()[-1], Path("out").exists()) == (2, True, False)


@only_here
def test_nothing_is_overwritten(place, cli):
    Path("out").write_text("precious")
    result = cli(*place.arguments("perf", "--", "true"))
    assert (result.returncode, "exists" in result.stderr, Path("out").read_text()) == (2, True, "precious")


@only_on_the_board
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("perf", "perf record -e cpu-clock -F 999 -g -N -a -k mono --switch-events -o "),
        ("perf --all --flags=-ecycles -- app", "perf record -F 999 -g -N -a -k mono --switch-events -ecycles -o "),
        ("sysprof -- app", "sysprof.syscap -- app\n"),
        ("strace --delay 1h -- app", "strace.log -p PID\n"),
        ("lttng", "sched_switch"),
    ],
)
def test_a_dry_run_only_prints(place, cli, arguments, expected):
    recorder, *more = arguments.split()
    result = cli(*place.arguments(recorder, "--dry-run", *more))
    assert (result.returncode, expected in result.stdout) == (0, True)
    assert (Path("out").exists(), place.board.connections) == (False, 0)
