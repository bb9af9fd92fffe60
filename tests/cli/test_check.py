"""A gate never passes on input that it has not seen."""

import gzip
import json
import os
import subprocess

import pytest

from tracedive.analysis import TraceError, open_trace

FRAMES = [{"ph": "X", "name": "Frame", "ts": 1000 * n, "dur": 900 if n == 99 else 10} for n in range(100)]
TEXT = json.dumps([{"ph": "B", "name": "main", "ts": 0}, *FRAMES, {"ph": "E", "ts": 100_000}]).encode()
RULE = "max(Frame) < 100us"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "whole.json").write_bytes(TEXT)
    (tmp_path / "open.json").write_bytes(TEXT[:-1] + b",\n")
    (tmp_path / "cut.json").write_bytes(TEXT[: TEXT.index(b'"ts": 50000')])
    (tmp_path / "cut.json.gz").write_bytes(gzip.compress(TEXT, 0)[: len(TEXT) // 2])


@pytest.mark.parametrize(
    ("arguments", "rule", "status"),
    [
        ("whole.json", RULE, 1),
        ("open.json", RULE, 1),  # the format allows an array that is never closed
        ("cut.json", RULE, 2),
        ("cut.json.gz", RULE, 2),
        ("cut.json --range 10ms..", RULE, 2),
        ("cut.json --range 10ms..60ms", RULE, 2),
        ("cut.json --range @main", RULE, 2),
        ("cut.json --range 10ms..40ms", RULE, 0),
        ("cut.json --range 10ms..40ms", "max(main) < 70ms", 2),
        ("cut.json --range 10ms..40ms", "total(main) == 30ms", 0),
        ("cut.json --allow-missing", RULE, 0),
        ("whole.json --base cut.json", "count(Frame) >= base", 2),
        ("whole.json --base cut.json", "count(Frame) == 100", 0),
        ("whole.json --base cut.json --range ..40ms", "count(Frame) == base", 0),
    ],
)
def test_a_trace_that_is_cut_short(cli, arguments, rule, status):
    done = cli("check", *arguments.split(), "--rule", rule)
    assert (done.returncode, "is cut short" in done.stderr) == (status, status == 2)


def test_the_api_refuses_too():
    with pytest.raises(TraceError, match="the trace is cut short"):
        open_trace("cut.json").check(RULE)
    assert open_trace("cut.json").check(RULE, allow_missing=True)[0]["value"] == 10_000
    with pytest.raises(TraceError, match="no rule"):
        open_trace("whole.json").check()


def test_a_pipe_that_is_stopped_at_the_limit_of_the_cache(program):
    events = [
        frame | {"ts": n * 100, "dur": 10, "args": {"x": os.urandom(99).hex()}} for n, frame in enumerate(FRAMES * 900)
    ]
    command, env = [program, "check", "-", "--rule", RULE], {**os.environ, "TRACEDIVE_CACHE_SIZE": "1MB"}
    done = subprocess.run(command, input=json.dumps(events), env=env, capture_output=True, text=True)
    assert (done.returncode, "is cut short" in done.stderr) == (2, True), done.stderr


def test_events_that_the_recorder_dropped(load):
    line = " a-1 [000] .... {}.000000: tracing_mark_write: {}\n".format
    trace = load((line(1, "B|1|Frame") + line(2, "E|1") + "CPU:0 [LOST 8 EVENTS]\n" + line(3, "B|1|b")).encode())
    with pytest.raises(TraceError, match=r"has gaps \(8 lost_events\)"):
        trace.check("count(Frame) <= 1")


@pytest.mark.parametrize("joint", [" and ", " && ", ", ", " "])
def test_two_rules_in_one_are_pointed_at(cli, joint):
    done = cli("check", "whole.json", "--rule", f"{RULE}{joint}count(main) == 1")
    assert (done.returncode, f"second rule starts at column {len(RULE + joint) + 1} " in done.stderr) == (2, True)


def test_top_limits_what_is_printed_and_not_what_is_checked(cli):
    done = cli("check", "whole.json", "--json", "--top=1", "--rule", "count(main) == 1", RULE)
    assert (done.returncode, [row["passed"] for row in json.loads(done.stdout)]) == (1, [True])
