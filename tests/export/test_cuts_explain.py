"""A cut gives the explanation that its trace gives."""

import json

import pytest
from paths import ROOT
from scripted_runs import Scheduler

from tracedive.analysis import open_trace

MS = 1_000_000


def opened(name):
    if name == "together":
        files = ("app.json.gz", "strace.log.gz", "perf.data.gz", "lttng")
        return open_trace(*(ROOT / "tests/traces/together" / file for file in files))
    folder = ROOT / "tests/puzzles" / name
    return open_trace(*(folder / file for file in json.loads((folder / "truth.json").read_text())["open"]))


def between(trace, start_ns, end_ns):
    zero = trace.info()["start_ns"]
    return f"{max(start_ns - zero, 0)}ns..{end_ns - zero}ns"


@pytest.mark.parametrize("name", ["album", "badge", "camera", "charger", "lift", "router", "servo", "together"])
def test_a_finding_is_explained_the_same_in_a_cut_of_just_its_time_and_in_a_wider_one(name, tmp_path):
    with opened(name) as trace:
        finding = trace.summary(top=1)["findings"][0]
        start, end = finding["start_ns"], finding["start_ns"] + finding["duration_ns"]

        def answers(trace, margin):
            at = between(trace, start, end)
            found = [trace.explain(at=at)]
            if margin or name != "album":  # there the finding is a gap, in which its thread has no event
                found.append(trace.explain(at=at, where=f"tid={finding['tid']}"))
            if margin and name in ("camera", "together"):
                within = between(trace, start - margin + 20 * MS, end + margin)
                found += [trace.explain(finding["name"], period=period, range=within) for period in (False, True)]
            # A cause may tell a time, which counts from the start of the trace or of the cut.
            return [(each["cause"].rpartition("late: ")[2], each["chain"]) for each in found]

        for margin in (0, 200 * MS):
            trace.cut(path := tmp_path / f"{margin}.json", range=between(trace, start - margin, end + margin))
            with open_trace(path) as cut:
                assert answers(cut, margin) == (expected := answers(trace, margin))
                assert all(chain for _, chain in expected[:2])


def test_a_link_that_was_inferred_from_the_time_around_a_sleep_is_kept_in_a_narrow_cut(load, tmp_path):
    run = Scheduler()
    for tid, start, end in [(1, 0, 400), (1, 600, 1000), (2, 0, 1), (2, 395, 610), (2, 999, 1000)]:
        run.switch(start, 0, tid, "R")
        run.switch(end, tid, 0)
    (trace := load(run.text())).cut(path := tmp_path / "cut.json", range="380ms..620ms")
    start = trace.info()["start_ns"] + 400 * MS
    for each in (trace, load(path)):
        cause = each.explain(at=between(each, start, start + 200 * MS), where="tid=1")["cause"]
        assert cause.startswith("t1 waited 200ms, probably for t2, which was running for 200ms.")


def test_a_log_without_durations_is_still_known_as_one(tmp_path):
    with opened("gateway") as trace:
        trace.cut(path := tmp_path / "cut.json")
        with open_trace(path) as cut:
            assert "slept" in (cause := cut.explain(at="200ms..1.5s")["cause"])
            assert cause == trace.explain(at="200ms..1.5s")["cause"]


def test_a_cut_names_a_script_from_before_its_range_but_not_its_arguments(load, tmp_path):
    log = (
        '7 100.000000 execve("/bin/python3", ["python3", "app.py", "--key=secret"], 0x1 /* 1 var */) = 0 <0.001000>\n'
        "7 101.000000 clock_nanosleep(CLOCK_REALTIME, 0, {tv_sec=1, tv_nsec=0}, NULL) = 0 <1.000000>\n"
    )
    load(log.encode()).cut(path := tmp_path / "cut.json", range="1s..2s")
    assert load(path).explain(at="0s..1s")["cause"].startswith("python3 app.py slept 1.00s")
    assert "secret" not in path.read_text()


def test_surroundings_that_name_absent_threads_are_ignored(load, tmp_path):
    with opened("badge") as trace:
        trace.cut(path := tmp_path / "cut.json", range="100ms..1s")
    content = json.loads(path.read_text())
    lives, endings = content["traceEvents"][0]["args"]["surroundings"]
    lives[0][0][1], endings[:] = "gone", [[1, False, 0, 2**61, 99, 0, "magic", ""], [-1, False, 0, 1, None, 0, "", ""]]
    assert "magic" not in json.dumps(load(json.dumps(content).encode()).explain(at="0s..500ms"))
