"""Sums per second or per frame, two histograms, and rules about a whole run."""

import json
from random import Random

import pytest
from planted_causes import MS
from screen import explore

from tracedive.analysis import TraceError
from tracedive.tui.draw.styles import Theme


def run(layouts_ms, period_ms=20, name="layout"):
    """A frame and a tick for each layout. The frame is 1 ms longer."""
    events, start = [], 0
    for ms in layouts_ms:
        events += [{"ph": "X", "name": n, "ts": start, "dur": d * 1000} for n, d in (("frame", ms + 1), (name, ms))]
        events.append({"ph": "i", "name": "tick", "ts": start})
        start += max(period_ms, ms + 2) * 1000
    return events


OLD, NEW = run([2] * 10), run([2] * 20 + [8] * 20)  # 183 ms and 789 ms


@pytest.fixture
def files(tmp_path):
    for name, events in (("old.json", [*OLD, {"ph": "X", "name": "gone", "ts": 5000, "dur": 1}]), ("new.json", NEW)):
        (tmp_path / name).write_text(json.dumps(events))
    return tmp_path / "old.json", tmp_path / "new.json"


@pytest.mark.parametrize("per", ["frame", "tick", "name=frame dur>1ms"])
def test_sums_are_per_frame_even_if_the_filter_leaves_frames_out(load, per):
    [row] = load(NEW).diff(load(OLD), per=per, where="name=layout")
    assert [row[key] for key in ("old_total_ns", "new_total_ns", "new_count", "new_max_ns")] == [
        2 * MS,
        5 * MS,
        1,
        8 * MS,
    ]


def test_frames_are_counted_in_the_range_and_by_their_pattern(load):
    new = [event | {"name": f"step#{n}"} if event["name"] == "frame" else event for n, event in enumerate(NEW)]
    [row] = load(new).diff(load(new), per="step#N", range="399ms..", where="name=layout")
    assert row["new_total_ns"] == 8 * MS


def test_what_cannot_be_divided_is_refused(load):
    with pytest.raises(TraceError, match="old trace is named 'fram'; did you mean frame"):
        load(NEW).diff(load(OLD), per="fram")
    with pytest.raises(TraceError, match="shares"):
        load(b"main;a 1\n").diff(load(b"main;a 2\n"), per="second")


@pytest.mark.parametrize(
    ("rule", "per", "value", "base"),
    [
        ("total(layout) per frame <= base", "run", 5 * MS, 2 * MS),
        ("total('layout')per 'tick'<= base", "second", 5 * MS, 2 * MS),
        ("self(frame) per instance <= base", "run", MS, MS),
        ("count(tick) <= base", "second", 40 / 0.789, 10 / 0.183),
        ("count(layout) <= base", "instance", 40, 10),
        ("max(layout) <= base", "frame", 8 * MS, 2 * MS),
        ("duration() <= base", "second", 789 * MS, 183 * MS),
        ("duration() per frame <= base", "run", 789 * MS / 40, 183 * MS / 10),
    ],
)
def test_rules_per_unit(load, rule, per, value, base):
    [row] = load(NEW).check(rule, base=load(OLD), per=per)
    assert (row["value"], row["base"], row["passed"]) == (pytest.approx(value), pytest.approx(base), value <= base)


def test_a_range_counts_only_as_far_as_the_trace_goes(load):
    rows = load(OLD).check("duration() < 1s", "count(tick) per second > 1", range="0..100s")
    assert [row["value"] for row in rows] == [183 * MS, pytest.approx(10 / 0.183)]


def test_rules_about_findings(load):
    steady, stalled = load(run([2] * 100)), load(run([2] * 60 + [202] + [2] * 39))
    rules = "lost() < 50ms", "findings() = 0", "lost() <= base + 10ms", "findings(storm) = 0"
    assert [row["passed"] for row in steady.check(*rules, base=steady)] == [True] * 4
    rows = stalled.check(*rules, base=steady)
    assert [row["passed"] for row in rows] == [False, False, False, True]
    assert 184 * MS <= rows[0]["value"] <= 200 * MS  # the beat is late by the one, and the layout by the other


@pytest.mark.parametrize(
    ("rule", "where", "cause"),
    [
        ("max(frame) per second < 1ms", None, "does not grow"),
        ("count(frame) per instance < 1", None, "only total and self"),
        ("count(frame) per < 1", None, "cannot read"),
        ("count(frame) per fram < 1", None, "did you mean frame"),
        ("duration(frame) < 1s", None, r"max\(frame\)"),
        ("lost(frame) < 1s", None, "kind of finding"),
        ("lost() < 1s", "name=renamed", "no event in scope"),
    ],
)
def test_rules_that_would_mislead_are_errors(load, rule, where, cause):
    with pytest.raises(TraceError, match=cause):
        load(NEW).check(rule, where=where)


@pytest.mark.parametrize("seed", range(5))
def test_both_histograms_count_every_instance_in_its_bucket(load, seed):
    random = Random(seed)
    sides = {
        side: [random.randrange(10 ** random.randint(0, 3)) for _ in range(random.randint(1, 40))]
        for side in ("old", "new")
    }
    found = load(run(sides["new"])).histograms(load(run(sides["old"])), "layout")
    for side, lengths in sides.items():
        assert sum(bucket[f"{side}_count"] for bucket in found["histogram"]) == found[side]["count"] == len(lengths)
        for bucket in found["histogram"]:
            count = sum(bucket["from_ns"] <= ms * MS < bucket["to_ns"] for ms in lengths)
            assert bucket[f"{side}_percent"] == pytest.approx(100 * count / len(lengths), abs=0.001)


def test_an_instant_is_compared_by_its_periods(load):
    found = load(run([2] * 9, 30)).histograms(load(OLD), "tick")
    assert (found["of"], found["old"]["p50_ns"], found["new"]["p50_ns"]) == ("periods", 20 * MS, 30 * MS)


def test_the_commands(cli, files):
    assert "183ms and 789ms" in cli("diff", *files).stderr
    lines = cli("diff", *files, "--per", "frame").stdout.splitlines()
    assert (lines[0].endswith("has 10, the new 40"), lines[3].split()[:3]) == (True, ["layout", "+3.00ms", "+150%"])
    lines = cli("diff", *files, "--histogram", "layout").stdout.splitlines()
    assert lines[6].split() == ["2.00ms", "100.0%", "50.0%", "#" * 20 + "-" * 20]
    assert lines[-1].split()[1:] == ["50.0%", "+" * 20]
    result = cli("check", files[1], "--per", "frame", "--rule", "total(layout) < 4ms")
    assert (result.returncode, "5.00ms/frame" in result.stdout) == (1, True)


def test_the_explorer_keeps_the_base_and_the_unit(files):
    screen = explore(files[1], base=str(files[0]), theme=Theme(0, ascii=True))
    assert "did you mean frame" in screen.keys(":compare fram<enter>").status
    assert screen.keys(":compare frame<enter>").lines[2].split()[:3] == ["layout", "+3.00ms", "+150%"]
    lines = screen.keys("<enter>").lines
    assert ("against old.json" in lines[0], "10" in lines[2], "p50 2.00ms" in lines[2]) == (True, True, True)
    assert (lines[3].split()[0], lines[7].split()) == ("---", ["###", "+++"])
    assert "base" not in screen.keys("D").lines[2]
    assert screen.keys("DP").lines[3].startswith("base")
    assert "+120ms" in next(line for line in screen.keys("C").lines if "layout" in line)  # 40 frames, 3 ms each
    assert "Only the base has gone" in "".join(screen.keys("S/gone<enter><enter>").lines)
