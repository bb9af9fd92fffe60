import base64
import json
import os
import re
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from paths import TRACES
from terminal import Terminal

TRACE = TRACES / "chrome/uftrace-four-threads.json"
CRASHING = """
from tracedive.cli.main import run
from tracedive.tui.input.explorer import Explorer
Explorer.do_help = lambda *_: 1 / 0
run()
"""
STALLING = """
import os, time
def stalling(descriptor, size, offset, pread=os.pread):
    is_late = offset > 40e6 and os.readlink(f"/proc/self/fd/{{descriptor}}").endswith(".json")
    while is_late and not os.path.exists("{gate}"):
        open(os.path.dirname("{gate}") + "/stalled", "w").close()
        time.sleep(0.01)
    return pread(descriptor, size, offset)
os.register_at_fork(after_in_child=lambda: setattr(os, "pread", stalling))
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Large enough to be shown before it has all been read."""
    path = tmp_path_factory.mktemp("large") / "large.json"
    line = '{"ph":"X","name":"step","pid":1,"tid":1,"ts":%d,"dur":1},\n'
    path.write_text("[" + "".join(line % (2 * n) for n in range(1_000_000)))
    return path


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def indexing(tmp_path, gate, monkeypatch):
    """Starts a command whose workers stall in the second half of the trace until the file `gate` exists."""
    (tmp_path / "sitecustomize.py").write_text(STALLING.format(gate=gate))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    @contextmanager
    def start(command):
        with Terminal([*command, "--jobs", "2"]) as terminal:
            terminal.wait_until(lambda: "partial" in terminal.text and gate.with_name("stalled").exists())
            yield terminal

    return start


@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGTERM])
def test_ending_during_indexing_restores_the_terminal_and_leaves_nothing(program, large, indexing, tmp_path, ending):
    with indexing([program, large]) as terminal:
        terminal.send(ending) if isinstance(ending, str) else terminal.process.send_signal(ending)
        assert terminal.finish() == (0 if isinstance(ending, str) else 128 + ending)
        assert terminal.is_restored()
        assert terminal.family() == []
    assert [path for path in (tmp_path / "cache").iterdir() if path.is_dir()] == []


def test_a_crash_restores_the_terminal(large, indexing):
    with indexing([sys.executable, "-c", CRASHING, large]) as terminal:
        terminal.send("?")
        assert terminal.finish() == 1
        assert terminal.is_restored()
        assert terminal.family() == []


@pytest.mark.parametrize("how", ["kill", "hang up"])
def test_no_worker_outlives_the_program(program, large, indexing, how):
    with indexing([program, large]) as terminal:
        assert len(terminal.family()) > 2
        terminal.read = lambda timeout_s: terminal.process.poll()
        terminal.process.kill() if how == "kill" else os.close(terminal.master)
        terminal.wait_until(lambda: not terminal.family())
        assert terminal.process.wait() in ((-signal.SIGKILL,) if how == "kill" else (0, 128 + signal.SIGHUP))


def test_what_has_been_read_is_usable_and_says_that_it_is_partial(program, large):
    with Terminal(["sh", "-c", f'{{ head -c 9000000 {large}; tail -f /dev/null; }} | "$0" -', program]) as terminal:
        terminal.send("S")
        terminal.wait_for("spans by name")
        assert re.search("partial|following", terminal.text)
        assert 0 < int(re.search(r"step +([\d,]+)", terminal.text)[1].replace(",", "")) < 1_000_000


def test_the_whole_trace_replaces_its_first_part(program, large, indexing, gate):
    with indexing([program, large]) as terminal:
        terminal.send("S")
        terminal.wait_for("spans by name")
        assert 0 < int(re.search(r"step +([\d,]+)", terminal.text)[1].replace(",", "")) < 1_000_000
        gate.touch()
        terminal.wait_for("1,000,000")
        assert "partial" not in terminal.text


def test_a_write_waits_for_the_whole_trace_and_quitting_for_the_write(program, large, indexing, gate, tmp_path):
    with indexing([program, large]) as terminal:
        terminal.send(f":range 1.9s..\r:w {tmp_path}/cut.json\r:q\r")
        terminal.wait_for("once all is read")
        gate.touch()
        assert terminal.finish() == 0
        assert f"wrote 50,000 events to {tmp_path}/cut.json".encode() in terminal.received


def test_a_write_that_fails_as_the_program_ends_is_reported(program, tmp_path):
    with Terminal([program, TRACE, "-c", f"w {tmp_path}/missing/cut.json", "-c", "q"]) as terminal:
        assert terminal.finish() == 2
        assert re.search(rb"tracedive: .*missing/cut.json.*\r\n\Z", terminal.received)


@pytest.mark.parametrize("ending", ["\x1b", signal.SIGTERM, signal.SIGHUP])
def test_a_pattern_that_backtracks_can_be_stopped(program, tmp_path, ending):
    (tmp_path / "trace").write_text(json.dumps([{"ph": "X", "name": "a" * 80 + "!", "ts": 0, "dur": 1}]))
    with Terminal([program, tmp_path / "trace"]) as terminal:
        terminal.send("&name~(a|aa)+$\r")
        terminal.wait_until(lambda: "& name~" in terminal.text)
        if isinstance(ending, str):
            terminal.send(ending + "Uq")
        else:
            terminal.process.send_signal(ending)
        assert terminal.finish() == (0 if isinstance(ending, str) else 128 + ending)


def test_it_comes_back_after_a_suspension(program):
    with Terminal([program, TRACE]) as terminal:
        terminal.wait_for("/cell")
        terminal.send("\x1a")
        terminal.wait_until(lambda: ") T " in Path(f"/proc/{terminal.process.pid}/stat").read_text())
        terminal.wait_until(terminal.is_restored)
        terminal.screen.reset()
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("/cell")
        terminal.send("Sq")
        assert terminal.finish() == 0


def test_bytes_sent(program):
    with Terminal([program, "demo"]) as terminal:

        def cost(keys):
            before = len(terminal.received)
            terminal.send(keys)
            terminal.wait_until(lambda: len(terminal.received) > before and terminal.received.endswith(b"\x1b[6n"))
            return len(terminal.received) - before

        terminal.wait_for("usual")  # the cursor has gone to the finding
        terminal.send("/Layout\r")
        terminal.wait_for(" of 182")
        assert max(cost(key) for key in "ljk%") <= 1000
        assert max(cost(keys) for keys in ["\x0c", *["-\x0c"] * 5, "zw\x0c"]) <= 6000
        while terminal.read(0.3):
            pass
        assert terminal.read(0.5) == b""


def test_one_frame_is_in_flight(program):
    with Terminal([program, TRACE]) as terminal:
        terminal.wait_for("/cell")
        terminal.send("0")
        terminal.wait_for("▼0")
        terminal.answers, start = False, terminal.screen.display[1].index("▼")
        terminal.send("l")
        terminal.wait_until(lambda: terminal.unanswered)
        for _ in range(9):
            terminal.send("l")
            assert terminal.read(0.01) == b""
        terminal.answers, before = True, len(terminal.received)
        terminal.answer()
        terminal.wait_until(lambda: terminal.screen.display[1].find("▼") == start + 10)
        assert terminal.received[before:].count(b"\x1b[6n") <= 3  # an answer can overtake keys that are still queued


def test_a_terminal_that_never_answers_and_sends_noise(program):
    with Terminal([program, TRACE], answers=False) as terminal:
        terminal.wait_for("/cell")
        for keys, text in ((b"\xff\xc3S", "[Stats]"), (b"/x\x1bI", "[Info]"), (b"T/worker\rK", "q close")):
            terminal.send(keys)
            terminal.wait_until(lambda text=text: re.search(text.replace("[", r"\["), terminal.text))
        terminal.send("\x1b")
        terminal.wait_until(lambda: "q close" not in terminal.text)
        terminal.send("q")
        assert terminal.finish() == 0


def test_mouse_clipboard_and_resizing(program):
    with Terminal([program, TRACE]) as terminal:
        terminal.wait_for("/cell")
        x = terminal.screen.display[0].index("Events") + 1
        terminal.send(f"\x1b[<0;{x};1M\x1b[<0;{x};1my")
        terminal.wait_for("copied")
        assert json.loads(base64.b64decode(re.search(rb"\x1b]52;c;(.*?)\a", terminal.received)[1]))["kind"] == "span"
        terminal.resize(120, 30)
        terminal.wait_until(
            lambda: terminal.screen.display[0].endswith("?:help") and terminal.screen.display[29].strip()
        )


@pytest.mark.parametrize(
    ("env", "absent"),
    [
        ({"LC_ALL": "C"}, rb"[\x80-\xff]"),
        ({"TERM": "vt100"}, rb"[\x80-\xff]|[\[;][349]\dm"),
        ({"NO_COLOR": "1"}, rb"[\[;][349]\d[;m](?!\d+H)"),
        ({"TERM": "xterm", "COLORTERM": ""}, rb"8;5;"),
    ],
)
def test_plain_terminals(program, env, absent):
    with Terminal([program, TRACE], env=env) as terminal:
        terminal.send("S/main\r\r\r")
        terminal.wait_for("the only one")
        assert not re.search(absent, terminal.received)


def test_a_dumb_terminal_gets_a_report_and_a_missing_file_one_line(program):
    with Terminal([program, TRACE], env={"TERM": "dumb"}) as terminal:
        assert terminal.finish() == 0
        assert b"\x1b" not in terminal.received
        assert b"pthread_join" in terminal.received
    with Terminal([program, "missing.json"]) as terminal:
        assert terminal.finish() == 2
        assert terminal.received == b"tracedive: cannot read missing.json: No such file or directory\r\n"
