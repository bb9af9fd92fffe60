"""Output never takes the place of a trace, and what came through a pipe is not lost."""

import gzip
import os

import pytest
from arrivals import numbers, ticks
from small_trace import TICKS

from tracedive.analysis import TraceError


@pytest.mark.parametrize(
    "script",
    [
        "tracedive cut - -o t.json --force < t.json",
        "tracedive cut - --no-index --range 0..1s -o t.json --force < t.json",
        "cat t.json | tracedive cut - --save s.json -o s.json --force",
        "tracedive diff - t.json -o t.json --force < /dev/null",
    ],
)
def test_the_trace_is_not_replaced(shell, tmp_path, script):
    result = shell(script)
    assert (result.returncode, "is the trace itself" in result.stderr) == (2, True)
    assert (tmp_path / "t.json").read_bytes() == TICKS


def test_nor_is_a_compressed_one_under_any_name(load, tmp_path):
    (odd := tmp_path / os.fsdecode(b"\xff.gz")).write_bytes(gzip.compress(TICKS))
    (folder := tmp_path / "logs").mkdir()
    (member := folder / "log.7.gz").write_bytes(gzip.compress(b"1700000000.000001 getpid() = 7 <0.000002>\n"))
    for trace, file in ((odd, odd), (folder, member)):
        with pytest.raises(TraceError, match="is the trace itself"):
            load(trace).cut(file, force=True)


def test_a_taken_name_is_refused_before_the_pipe_is_read(shell):
    result = shell("touch taken; cat t.json | { tracedive cut - -o taken; wc -c; }")
    assert ("taken exists" in result.stderr, int(result.stdout)) == (True, len(TICKS))


@pytest.mark.parametrize(
    "command", ["diff - other.json", "diff other.json -", "check other.json --base - --rule 'count(tick) > 0'"]
)
def test_of_two_traces_the_piped_one_is_saved(shell, tmp_path, command):
    (tmp_path / "other.json").write_bytes(ticks(3))
    assert shell(f"cat t.json | tracedive {command} --save kept.json").returncode == 0
    assert (tmp_path / "kept.json").read_bytes() == TICKS


def test_a_verdict_outlives_a_closed_output(shell):
    check = "tracedive check t.json --rule 'max(tick) < 1ns'"
    assert [shell(f"{check} {end}").returncode for end in ("| true", ">&-")] == [1, 1]
    assert not shell("tracedive stats t.json >&-").stderr


@pytest.mark.parametrize(
    ("change", "is_damaged"),
    [
        (lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:], True),
        (lambda data: data[:-8] + bytes(4096), True),
        (lambda data: data + b"\r\n", False),
    ],
)
def test_damage_at_the_end_of_a_gzip_costs_no_event(load, shell, tmp_path, change, is_damaged):
    trace = load(data := change(gzip.compress(TICKS)))
    assert numbers(trace) == list(range(200))
    assert [problem["kind"] for problem in trace.info()["problems"]] == ["truncated"] * is_damaged
    (tmp_path / "t.gz").write_bytes(data)
    assert ("truncated" in shell("tracedive cut t.gz --no-index --range 0..1s -o -").stderr) == is_damaged
