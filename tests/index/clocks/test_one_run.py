"""Real recordings line up as the program that they recorded measured it."""

import gzip
import json
from collections import Counter
from itertools import combinations, permutations

import pytest
from ftrace_lines import line
from one_run import AHEAD_NS, ALL, APP, LTTNG, PERF, STRACE, TRUTH, WALL_NS
from perf_writer import Recording

from tracedive.analysis import TraceError, open_trace

# Every subset, with each of its members first. That the order of the others cannot matter is tested without files.
ORDERS = [
    (*some[first:], *reversed(some[:first]))
    for size in (2, 3, 4)
    for some in combinations(ALL, size)
    for first in range(size)
]


@pytest.fixture
def plain(tmp_path):
    """Uncompressed copies, which open without a second process."""
    for path in (APP, STRACE, PERF):
        (tmp_path / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return {path: tmp_path / path.stem if path.suffix else path for path in ALL}


def sources(*paths, **options):
    return open_trace(*paths, jobs=1, **options).info()["sources"]


@pytest.mark.parametrize("paths", ORDERS, ids=lambda paths: "+".join(path.name[:4] for path in paths))
def test_each_span_has_its_calls_and_samples(plain, paths):
    trace = open_trace(*map(plain.get, paths), jobs=1)
    info = trace.info()
    assert not {"not_aligned", "guessed_clock", "anchors_differ"} & {problem["kind"] for problem in info["problems"]}
    for path, source in zip(paths, info["sources"], strict=True):
        off_by = abs(source["shift_ns"] - AHEAD_NS[paths[0]] + AHEAD_NS[path])
        assert off_by <= 10_000
        assert source["aligned_by"] == "guess" or off_by <= source["error_ns"] + TRUTH["uncertainty_ns"]
    events = list(trace.events(args=False))
    # The spans are given on the monotonic clock, so they go wherever a source on that clock went.
    shifts = {path: source["shift_ns"] for path, source in zip(paths, info["sources"], strict=True)}
    monotonic = next(shifts[path] + AHEAD_NS[path] for path in (APP, LTTNG, PERF) if path in paths)
    for span in TRUTH["spans"]:
        inside = [each for each in events if 0 <= each.start_ns - monotonic - span["start_ns"] < span["duration_ns"]]
        calls = [each for each in inside if each.category == "syscall"]
        if STRACE in paths:
            assert [call.name for call in calls if call.tid == span["tid"]] == span["syscalls"]
            others = {(int(tid), name): n for tid, own in span["other_syscalls"].items() for name, n in own.items()}
            assert Counter((call.tid, call.name) for call in calls if call.tid != span["tid"]) == others
        if PERF in paths:
            assert Counter(str(each.tid) for each in inside if each.kind == "sample") == +Counter(span["samples"])


def test_info_says_how_each_was_lined_up(cli):
    found = json.loads(cli("info", PERF, STRACE, APP, "--json").stdout)["sources"]
    assert [(each["path"], each["format"], each["aligned_by"]) for each in found] == [
        (str(PERF), "perf-data", "first"),
        (str(STRACE), "strace", "anchor"),
        (str(APP), "chrome", "clock"),
    ]
    assert found[1]["shift_ns"] == -TRUTH["offset_from"]["perf_clock_data"]
    text = " ".join(cli("info", PERF, STRACE).stdout.split())
    assert (
        "strace.log.gz (strace): shifted by -1798906799.588043946s, within 10.0µs: the anchor in perf.data.gz" in text
    )


def test_a_time_of_day_in_a_zone_with_a_half_hour(plain, tmp_path):
    def local(text):
        tid, time, rest = text.split(None, 2)
        seconds = (int(time[:-7]) + 19_800) % 86_400
        return f"{tid} {seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{time[-7:]} {rest}"

    (log := tmp_path / "local.log").write_text("".join(map(local, plain[STRACE].read_text().splitlines(True))))
    midnight = (WALL_NS // 10**9 + 19_800) // 86_400 * 86_400 - 19_800
    assert sources(LTTNG, log)[1]["shift_ns"] == midnight * 10**9


def test_without_a_mark_or_an_anchor_they_are_not_laid_over_each_other(cli, plain):
    plain[APP].write_text(plain[APP].read_text().replace('"ready"', '"steady"'))
    result = cli("events", plain[APP], plain[STRACE], "--json")
    assert "not_aligned" in result.stderr
    order = [json.loads(each)["source"] for each in result.stdout.splitlines()]
    assert order == sorted(order) and len(set(order)) == 2


def test_a_shift_overrides(cli, plain):
    paths = plain[APP], plain[STRACE], plain[PERF]
    found = json.loads(cli("info", *paths, "--shift", "perf.data=-1.5ms", "--json").stdout)["sources"]
    assert [(each["shift_ns"], each["aligned_by"]) for each in found][::2] == [(0, "first"), (-1_500_000, "user")]
    assert found[1]["shift_ns"] == -TRUTH["offset_from"]["perf_clock_data"]
    for file, time in (paths[1], -WALL_NS), ("*.log", f"-{WALL_NS}ns"):
        assert sources(*paths, shift={file: time})[1]["shift_ns"] == -WALL_NS
    assert open_trace(paths[0], shift={"app.json": "+1s"}).info()["end_ns"] == open_trace(APP).info()["end_ns"] + 10**9


@pytest.mark.parametrize(
    ("shift", "words"),
    [("1s", "not FILE=TIME"), ("app.json=5", "not a time"), ("no.log=1s", "none of the sources: app.json, strace.log")],
)
def test_a_bad_shift(cli, plain, shift, words):
    result = cli("info", plain[APP], plain[STRACE], "--shift", shift)
    assert result.returncode == 2 and words in result.stderr


def test_a_shift_for_either_of_two_files_is_refused(plain, tmp_path):
    (tmp_path / "b").mkdir()
    (other := tmp_path / "b/app.json").write_bytes(plain[APP].read_bytes())
    with pytest.raises(TraceError, match="give more of its path"):
        open_trace(plain[APP], other, shift={"app.json": 1})


@pytest.mark.parametrize(
    ("event", "by"),
    [("sched_process_exit: comm=app pid=7 prio=120", "event"), ("tracing_mark_write: MARK: go", "mark")],
)
def test_ftrace_and_strace_by_what_both_hold(tmp_path, event, by):
    (kernel := tmp_path / "kernel.txt").write_text(line(0, "cpu_idle: state=1 cpu_id=0") + line(1000, event))
    call = 'access("MARK: go", F_OK) = -1 ENOENT (No such file) <0.000010>' if by == "mark" else "exit_group(0) = ?"
    (log := tmp_path / "strace.log").write_text(
        f"7 1800000000.000100 {call}\n7 1800000000.000160 +++ exited with 0 +++\n"
    )
    for paths in permutations([kernel, log]):
        shift = (found := sources(*paths)[1])["shift_ns"] * (1 if paths[0] == kernel else -1)
        assert found["aligned_by"] == by and found["error_ns"] <= 100_000
        assert 1_800_000_000_000_100_000 <= 5_001_000_000 - shift <= 1_800_000_000_000_160_000


def test_a_mark_that_belongs_to_no_thread(plain):
    text = json.loads(plain[APP].read_text())
    [ready] = [each for each in text["traceEvents"] if each["name"] == "ready"]
    ready["s"] = "g"
    plain[APP].write_text(json.dumps(text))
    assert abs(sources(plain[APP], plain[STRACE])[1]["shift_ns"] + WALL_NS) <= 10_000


@pytest.mark.parametrize(
    ("what", "call"), [("fork", "vfork() = 8"), ("exec", 'execve("/a", [], 0) = 0'), ("exit", "exit(0) = ?")]
)
def test_perf_on_its_own_clock_and_strace(tmp_path, what, call):
    perf, time = Recording().name(0, 7, "app").sample(9 * 10**9, 7, []), 9_000_500_000
    if what == "exit":
        perf.side(4, time, perf.pack("iiiiQ", 7, 1, 7, 1, time))
    (perf.fork(time, 8, 7) if what == "fork" else perf.name(time, 7, "a", exec=what == "exec")).sample(10**10, 7, [])
    (data := tmp_path / "perf.data").write_bytes(perf.bytes())
    (log := tmp_path / "strace.log").write_text(f"7 1800000000.000100 {call} <0.000060>\n")
    found = sources(log, data)[1]
    assert (found["shift_ns"], found["aligned_by"]) == (1_800_000_000_000_155_000 - time, "event")
    assert 55_000 <= found["error_ns"] <= 60_000 and what in found["how"]
