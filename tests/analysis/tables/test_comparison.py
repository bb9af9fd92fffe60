import json

import pytest
from planted_causes import MS, frames, kernel_trace

from tracedive.analysis import TraceError


def extra(name, ts=900_000):
    return [{"ph": "X", "name": name, "ts": ts, "dur": 500}]


def test_a_slower_child_and_more_children_are_named_first(load):
    old = load(frames() + extra("gone"))
    rows = load(frames(slow_layout_ms=12) + extra("fresh")).diff(old)
    assert [(row["name"], row["change"]) for row in rows] == [
        ("layout", "changed"), ("fresh", "new"), ("gone", "vanished"), ("frame", "changed"), ("paint", "same"),
    ]  # fmt: skip
    assert [rows[0][key] for key in ("old_self_ns", "delta_self_ns", "delta_p99_ns", "delta_p50_ns")] == [
        10 * MS
    ] * 3 + [0]
    first = load(frames(slow_paints=9)).diff(old)[0]
    assert (first["name"], first["delta_count"], first["delta_max_ns"]) == ("paint", 8, 0)


def test_a_wait_is_named_first(load):
    blocked, preempted = load(kernel_trace("D")), load(kernel_trace("R"))
    assert blocked.diff(preempted)[0]["name"] == "openat"
    first = preempted.diff(blocked, "states")[0]
    assert (first["name"], first["delta_runnable_ns"], first["delta_blocked_ns"]) == ("app", 30 * MS, -30 * MS)


def test_profiles_of_different_length_compare_by_share(load):
    old, new = load(b"main;a 10\nmain;b 30\nmain;c 60\n"), load(b"main;a 1000\nmain;b 1500\nmain;c 2500\n")
    rows = new.diff(old)
    assert {row["name"]: (row["delta_self_percent"], row["change"]) for row in rows} == {
        "a": (10, "changed"), "c": (-10, "changed"), "b": (0, "same"), "main": (0, "same"),
    }  # fmt: skip


def test_an_anchored_range_applies_to_each_trace(load):
    old, new = load(frames() + extra("ready", 150_000)), load(frames() + extra("ready", 350_000))
    [row] = new.diff(old, range="..@ready", where="frame")
    assert (row["old_count"], row["new_count"]) == (2, 4)


@pytest.mark.parametrize(
    ("rule", "passed"),
    [
        ("max(frame) < 14ms", False),
        ("max( 'frame' )<=14ms", True),
        ("p50(layout) <= base", True),
        ("total(layout) <= base + 100%", True),
        ("total(layout) < base + 50% + 5ms", False),
        ("max(layout) == base * 6", True),
        ("min(layout) >= base - 10%", True),
        ("count(paint) != 5", False),
        ("count(f(int) const) = 1", True),
        ("max(heap) <= 7.5", True),
        ("rate(frame) >= 10", True),
        ("period_max(frame) < 100ms", False),
        ("self(memcpy) < 50%", False),
    ],
)
def test_rules(load, rule, passed):
    others = [
        {"ph": phase, "name": name, "ts": 0, "args": {"value": 7.5}}
        for phase, name in (("i", "f(int) const"), ("C", "heap"), ("P", "memcpy"))
    ]
    assert load(frames(slow_layout_ms=12) + others).check(rule, base=load(frames()))[0]["passed"] is passed


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("count(fram) == 0", "did you mean frame"),
        ("max(fresh) <= base", "in the base"),
        ("worst(frame) < 1ms", "no statistic"),
        ("max(frame) < 5", "unit"),
        ("count(frame) < 5ms", "plain number"),
        ("max(frame)", "cannot read"),
        pytest.param("max(frame) < base + " + "9" * 5000 + "%", "cannot read", id="too many digits"),
    ],
)
def test_a_rule_that_cannot_be_judged_is_an_error(load, rule, cause):
    with pytest.raises(TraceError, match=cause):
        load(frames() + extra("fresh")).check(rule, base=load(frames()))


def test_the_commands(cli, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_text(json.dumps(frames()))
    new.write_text(json.dumps(frames(slow_layout_ms=12)))
    assert cli("diff", old, new).stdout.splitlines()[1].split()[:3] == ["layout", "+10.0ms", "+100%"]
    failed = cli("check", new, "--base", old, "--rule", "p99(layout) <= base + 10%", "count(frame) = 5")
    assert failed.returncode == 1
    assert failed.stdout.splitlines()[1].split()[-3:] == ["12.0ms", "2.20ms", "2.00ms"]
    assert cli("check", new, "--rule", "count(frame) = 5").returncode == 0
    assert cli("check", new, "--rule", "count(frame) = base").returncode == 2
