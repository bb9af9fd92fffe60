"""Explain and periods, on traces with a planted cause."""

import json
import statistics
from itertools import pairwise
from random import Random

import pytest
from naive import random_events
from planted_causes import MS, frames, kernel_trace
from screen import explore

from tracedive.analysis import TraceError


def adds_up(found, section):
    keys = {"this_ns": "duration_ns", "typical_ns": "typical_ns", "extra_ns": "extra_ns"}
    return all(sum(row[key] for row in found[section]) == found[whole] for key, whole in keys.items())


def test_a_slower_child_is_named_first(load):
    found = load(frames(slow_layout_ms=12)).explain("frame")
    assert (found["start_ns"], found["typical_ns"], found["extra_ns"]) == (300 * MS, 4 * MS, 10 * MS)
    assert found["cause"] == "layout: 10.0ms of the extra 10.0ms."
    assert adds_up(found, "spans")
    assert (found["thread"], found["functions"], len(found["missing"])) == ([], [], 2)


def test_more_children_are_named_first(load):
    found = load(frames(slow_layout_ms=3, slow_paints=9)).explain("frame", top=1)
    assert found["cause"] == "paint: 8.00ms of the extra 9.00ms, 9 times where the median has 1."
    assert [row["name"] for row in found["spans"]] == ["paint", "(2 others)"]
    assert adds_up(found, "spans")


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ("D", "frame waited 31.0ms in openat /etc/slow for hog, which was running"),
        ("R", "frame waited 30.0ms for a CPU behind hog, which was running"),
    ],
)
def test_a_wait_is_named_first(load, state, cause):
    found = load(kernel_trace(state)).explain("frame")
    assert found["cause"].startswith(cause)
    assert adds_up(found, "thread")
    assert adds_up(found, "spans")


def test_a_blocking_read_in_an_strace_log_is_named_with_its_file(load):
    lines = []
    for second, took in ((1, 0.001), (2, 0.08), (3, 0.001)):
        lines += [
            f'7 {second}.000000 access("MARK: START: dispatch", F_OK) = -1 ENOENT (None) <0.000001>',
            f'7 {second}.001000 read(3</mnt/nfs/a>, "", 9) = 0 <{took:.6f}>',
            f'7 {second + 0.002 + took:.6f} access("MARK: END: dispatch", F_OK) = -1 ENOENT (None) <0.000001>',
        ]
    found = load("\n".join([*lines, ""]).encode()).explain("dispatch")
    assert found["cause"].startswith("dispatch waited 80.0ms in read /mnt/nfs/a.")


def test_the_hottest_function_inside_is_named(load):
    samples = [
        {"ph": "P", "name": name, "ts": ts}
        for name, ts in [("reflow", 300_000 + n) for n in range(5)] + [("idle", 50_000)]
    ]
    found = load(frames(slow_layout_ms=12) + samples).explain("frame")
    assert [(row["name"], row["this"], row["evidence_ns"]) for row in found["functions"]] == [("reflow", 5, 300 * MS)]


@pytest.mark.parametrize("seed", range(8))
def test_the_parts_always_add_up(load, seed):
    trace = load(random_events(Random(seed), 300), block_rows=40)
    for row in trace.stats():
        found = trace.explain(row["name"])
        assert (found["duration_ns"], found["typical_ns"]) == (
            row["max_ns"],
            row["p50_ns"] if row["count"] > 1 else None,
        )
        assert sum(part["this_ns"] for part in found["spans"]) == row["max_ns"]


@pytest.mark.parametrize("seed", range(8))
def test_periods_equal_a_plain_computation(load, seed):
    random, times = Random(seed), {}
    for tid in range(random.choice([1, 4])):
        times[tid] = sorted(random.randrange(10 ** random.choice([4, 15])) for _ in range(50))
    events = [
        {"ph": random.choice("Xi"), "name": "tick", "tid": tid, "ts": ts, "dur": random.choice([900, 10**14])}
        for tid in times
        for ts in times[tid]
    ]
    expected = sorted(((b - a) * 1000 for own in times.values() for a, b in pairwise(own)), reverse=True)
    found = load(events, block_rows=16).periods("tick", budget="150us", top=5)
    assert [row["period_ns"] for row in found["periods"]] == expected[:5]
    assert (found["count"], found["min_ns"], found["p50_ns"]) == (
        len(expected),
        expected[-1],
        statistics.median_low(expected),
    )
    assert found["over_budget"] == sum(length > 150_000 for length in expected)
    assert found["jitter_ns"] == pytest.approx(statistics.pstdev(expected), abs=1, rel=1e-6)
    assert found["rate_hz"] == pytest.approx(1e9 / statistics.mean(expected))
    for bar in found["histogram"]:
        assert bar["count"] == sum(bar["from_ns"] <= length < bar["to_ns"] for length in expected)


def test_a_wrong_name_gets_a_suggestion(load):
    trace = load(frames())
    for ask in (trace.explain, trace.periods):
        with pytest.raises(TraceError, match="did you mean frame"):
            ask("fram")


def test_in_the_explorer_and_on_the_command_line(tmp_path, cli):
    path = tmp_path / "frames.json"
    path.write_text(json.dumps([e for e in frames(slow_layout_ms=12) if not 100_000 <= e["ts"] < 200_000]))
    screen = explore(path).keys("S/frame<enter>X")
    assert "layout: 10.0ms of the extra 10.0ms." in screen.text
    assert "[Stats]" in screen.keys("q").lines[0]
    assert (screen.keys("X<enter>").event.name, screen.event.start_ns) == ("layout", 300 * MS)
    assert "Nothing is unusual" in screen.keys("2bX").text
    screen.keys("uP:period 150ms<enter>")
    assert screen.lines[1].startswith("layout 3 periods · 1 over 150ms (33.3%) · 7.5/s")
    window = screen.keys("<enter>").timeline.viewport.window
    assert window.start_ns == 0 < 200 * MS <= window.end_ns
    assert screen.keys("]q").event.start_ns == 200 * MS
    assert "layout: 10.0ms" in cli("explain", path, "frame").stdout
    assert cli("explain", path, "frame", "--csv").stdout.splitlines()[1].startswith("spans,layout,,,12000000,2000000")
    assert "1 over 150ms" in cli("periods", path, "frame", "--budget", "150ms").stdout


def test_a_blocked_thread_leads_to_its_waker(tmp_path):
    (tmp_path / "trace").write_bytes(kernel_trace("D"))
    screen = explore(tmp_path / "trace").keys("/blocked<enter>[f")
    assert (screen.event.name, screen.event.tid) == ("sched_waking", 20)


def test_of_a_flood_of_names_the_smallest_are_added_up(load, monkeypatch):
    monkeypatch.setattr("tracedive.analysis.explain.stretch._MOST_NAMES", 3)
    monkeypatch.setattr("tracedive.analysis.explain.stretch._MOST_DETAILS", 3)
    monkeypatch.setattr("tracedive.analysis.explain.stretch._PAGES_AT_ONCE", 1)
    parts = [{"ph": "X", "name": f"f{n % 10}", "ts": 20 * n, "dur": 1 + n % 10} for n in range(500)]
    rows = load([{"ph": "X", "name": "all", "ts": 0, "dur": 10_000}, *parts]).explain("all")["spans"]
    found = {row["name"]: (row["this_ns"] // 1000, row["count"]) for row in rows}
    largest = {f"f{n}": (50 * (n + 1), 50) for n in (7, 8, 9)}
    assert found == {"(itself)": (10_000 - 50 * 55, 1), "(other names)": (50 * 28, 350), **largest}


def test_of_a_flood_of_files_the_smallest_keep_their_call(load, monkeypatch):
    monkeypatch.setattr("tracedive.analysis.explain.stretch._MOST_DETAILS", 2)
    log = b"".join(b'7 1.%03d000 stat("/f%d", {}) = 0 <0.0000%d0>\n' % (n, n, n) for n in range(1, 7))
    rows = load(log).explain(at="0..")["calls"]
    assert {(row["name"], row["detail"]): row["this_ns"] for row in rows} == {
        ("stat", "/f6"): 60_000,
        ("stat", "/f5"): 50_000,
        ("stat", ""): 100_000,
    }


def test_a_count_from_a_sample_of_the_events_says_about(load, monkeypatch):
    log = b"".join(b'7 1.%06d stat("/f", {}) = 0 <0.000090>\n' % (100 * n) for n in range(4321))
    assert "(4,321 times)" in str(load(log).explain(at="0.."))
    monkeypatch.setattr("tracedive.analysis.explain.stretch._SAMPLED_PAGES", 2)
    assert "(about " in str(load(log).explain(at="0.."))
