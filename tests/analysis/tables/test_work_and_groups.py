"""Busy time, CPU time, groupings and rates, against arithmetic and plain models."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from random import Random

import numpy as np
import pytest
from screen import explore
from scripted_runs import MS, Scheduler

from tracedive.analysis import TraceError
from tracedive.analysis.query import Query, make_scope
from tracedive.analysis.scope.name_patterns import pattern_of
from tracedive.analysis.tables.kinds import SPANS
from tracedive.analysis.tables.table import first_rows
from tracedive.tui.draw.styles import Theme

US = 1000


def span(name, start, length, tid=1, pid=1, **more):
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length, **more}


def calls(random, start, end, tid, depth=0):
    """Spans that nest, parents first. None is so long that it would be a lifetime."""
    time = start + random.randint(0, 3)
    while (length := random.randint(1, 200 >> 2 * depth)) < end - time:
        inner = list(calls(random, time, time + length, tid, depth + 1)) if depth < 3 and random.random() < 0.7 else []
        yield span(random.choice(["a", "b", "c", "futex"]), time, length, tid, args={"op": random.randint(1, 3)})
        yield from inner
        time += length + random.randint(0, 9)


def written(tmp_path, events, name="trace.json"):
    (tmp_path / name).write_text(json.dumps(events))
    return tmp_path / name


@pytest.mark.parametrize("seed", range(8))
def test_busy_time_its_strip_and_the_total_counted_once(load, seed):
    random = Random(seed)
    events = [event for tid in (1, 2, 3) for event in calls(random, 0, 12_000, tid)]
    trace = load([span("a", 0, 0, 4), *events, span("a", 12_000, 0, 4)], block_rows=random.choice([100, 100_000]))
    innermost, covered = np.full((4, 12_000), "", object), {name: np.zeros((4, 12_000), bool) for name in "abc"}
    for event in events:
        cells = event["tid"], slice(event["ts"], event["ts"] + event["dur"])
        innermost[cells] = event["name"]
        covered.get(event["name"], np.zeros((4, 12_000)))[cells] = True
    for low, high in ((0, 12_000), (3001, 7003)):
        scope = make_scope(trace.index, f"{low}us..{high}us" if low else None)
        for _ in range(2):  # the second may be read back
            stats = Query(trace, scope).stats(SPANS, by_work=True)
            table = first_rows(stats.parts(), stats.order(), None)
            busy = {name: (innermost[:, low:high] == name).sum() * US for name in "abc"}
            expected = [*sorted(busy.items(), key=lambda pair: -pair[1]), ("futex", None)]
            assert [(row["name"], row["busy_ns"]) for row in table.rows()] == expected
        timed = stats.over_time(table)
        assert timed.amounts[:3].sum(axis=1) == pytest.approx([amount for _, amount in expected[:3]])
        assert timed.total_once[:3].tolist() == [covered[name][:, low:high].sum() * US for name, _ in expected[:3]]


WORK = [
    span("main", 0, 10_000),
    span("futex", 100, 6000),
    span("fib", 7000, 1000),
    span("fib", 7100, 400),
    span("parse", 8500, 500),
    {"ph": "b", "name": "request", "cat": "net", "id": 1, "pid": 1, "tid": 1, "ts": 0},
    {"ph": "e", "name": "request", "cat": "net", "id": 1, "pid": 1, "tid": 1, "ts": 8000},
]


def test_stats_opens_on_work_with_waiting_below(tmp_path):
    screen = explore(written(tmp_path, WORK), theme=Theme(0, ascii=True)).keys("S")
    rows = [line.split() for line in screen.lines[2:8]]
    assert rows[0][:5] == ["@", "fib", "1.00ms", "#######", "67%"]
    assert rows[1][:4] == ["parse", "500us", "####", "33%"]
    assert " ".join(rows[2]) == "waits, lifetimes and async spans, 3 names:"
    assert [row[:3] for row in rows[3:]] == [
        [name, "total", total] for name, total in (("main", "10.0ms"), ("request", "8.00ms"), ("futex", "6.00ms"))
    ]
    assert screen.lines[2].index("o") == screen.lines[1].index("when") + 7  # from 7 to 8 of 10 ms
    assert "total 1.40ms - 1.00ms counted once" in screen.status
    assert "total counted once 1.00ms" in screen.keys("K").text
    assert screen.keys("q").click(3, 6).status.startswith("request")
    assert screen.keys("gg").resize(80, 5).lines[3].endswith("3 names, are below")
    assert screen.resize(200, 24).lines[1].index("busy") < 24


def test_the_command_keeps_its_order_unless_asked(load):
    trace = load(WORK)
    assert [row["name"] for row in trace.stats()] == ["main", "request", "futex", "fib", "parse"]
    assert [row["busy_ns"] for row in trace.stats(sort="busy")] == [1000 * US, 500 * US, None, None, None]
    assert not {"busy_ns", "cpu_ns"} & trace.stats()[0].keys()


def test_cpu_time(load, tmp_path):
    instant = {"ph": "i", "name": "i", "pid": 1, "tid": 1, "ts": 9000}
    trace = load([span("a", 0, 4000, tdur=3000), span("b", 100, 2000, tdur=500), span("c", 5000, 100), instant])
    assert [event.cpu_ns for event in trace.events()] == [3000 * US, 500 * US, None, None]
    assert [event.name for event in trace.events(where="cpu>1ms")] == ["a"]
    assert [event.name for event in trace.events(where="cpu<1ms")] == ["b"]
    rows = [(row["name"], row["cpu_ns"], row["busy_ns"]) for row in trace.stats(sort="busy")]
    assert rows == [("a", 3000 * US, 2500 * US), ("b", 500 * US, 500 * US), ("c", None, 0)]
    assert [row["cpu_ns"] for row in trace.stats(range="3ms..4ms")] == [750 * US]
    trace.export(tmp_path / "t.db", "sqlite")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        assert database.execute("SELECT cpu_ns FROM spans").fetchall() == [(3000 * US,), (500 * US,), (None,)]


@pytest.mark.parametrize("by", ["process", "name,args.op", "args.op, process,name"])
def test_groups_and_their_filters(load, by):
    random = Random(1)
    events = [event | {"pid": tid % 2 + 1} for tid in (1, 2, 3) for event in calls(random, 0, 3000, tid)]
    trace, keys = load(events, block_rows=100), by.replace(" ", "").split(",")
    values = [{"name": e["name"], "process": f"process {e['pid']}", "args.op": str(e["args"]["op"])} for e in events]
    expected = Counter(" | ".join(each[key] for key in keys) for each in values)
    assert {row["name"]: row["count"] for row in trace.stats(by=by)} == expected
    assert "args.op" not in keys or {row["args.op"] for row in trace.stats(by=by)} == {"1", "2", "3"}
    stats = Query(trace, make_scope(trace.index)).stats(SPANS, by)
    [table] = stats.parts()
    for row, term in (stats.describe(table, place) for place in range(len(table))):
        for where in (term, stats.term_for_name(row["name"])):
            assert len(list(trace.events(where=where))) == row["count"]
    assert {row["change"] for row in trace.diff(trace, by=by)} == {"same"}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("step#16", "step#N"),
        ("frame12", "frameN"),
        ("job 3 of 10", "job N of N"),
        ("conv12d", "conv12d"),
        ("0x40", "0x40"),
    ],
)
def test_patterns(name, pattern):
    assert pattern_of(name) == pattern


STEPS = [
    *(span(f"step#{n}", start, length) for n, (start, length) in enumerate([(0, 90), (100, 250), (400, 80)], 9)),
    span("load", 110, 200),
    span("sha256", 500, 5),
]


def test_names_that_differ_in_a_number(load):
    trace = load(STEPS)
    assert [(row["name"], row["count"]) for row in trace.stats(by="pattern")] == [
        ("step#N", 3),
        ("load", 1),
        ("sha256", 1),
    ]
    for name, explained, duration in (("step#N", "step#10", 250), ("step#11", "step#11", 80)):
        found = trace.explain(name)
        assert (found["name"], found["duration_ns"], found["typical_ns"]) == (explained, duration * US, 90 * US)
        assert [row["period_ns"] for row in trace.periods(name)["periods"]] == [300 * US, 100 * US]
    assert trace.explain("sha256")["typical_ns"] is None
    for ask in (trace.explain, trace.periods):
        with pytest.raises(TraceError, match="is named"):
            ask("step#12")


def test_they_fold_in_the_explorer(tmp_path):
    screen = explore(written(tmp_path, STEPS)).keys("S/step#9<enter>")
    assert "R fold numbers" in screen.lines[-1]
    assert "the median of 3 step#N took 90.0µs" in " ".join(screen.keys("X").text.split())
    assert screen.keys("uP").lines[1].startswith("step#N 2 periods")
    assert screen.keys("uR").status.startswith("step#N")
    assert [line.split()[0] for line in screen.keys("<enter>").lines[7:10]] == ["step#10", "step#9", "step#11"]


def test_the_strip_of_periods(load):
    trace = load([span("f", start, 1) for start in (0, 100, 200, 700, 800, 900, 999)])
    _, longest = Query(trace, make_scope(trace.index)).periods("f", 1).over_time(4)
    assert longest.tolist() == [500 * US, 500 * US, 100 * US, 100 * US]


def test_instances_show_what_tells_them_apart(tmp_path):
    events = [span("get", 10, 50, args={"data": {"url": "a.js"}}), span("boot", 100, 45), span("get", 101, 40)]
    screen = explore(written(tmp_path, events)).keys("S<enter>")
    assert [line[:10].strip() for line in screen.lines[7:9]] == ["url=a.js", "in boot"]
    assert screen.keys(":by name,args.<tab>").status.startswith(":by name,args.data.url")
    assert screen.keys("<escape>&args.d<tab>").status.startswith("&args.data.url")


def test_runs_of_unequal_length(load, tmp_path):
    old = [span("f", start, 100_000) for start in (0, 900_000)]  # 1 s
    new = [span("f", start, 80_000) for start in (0, 500_000, 1_920_000)]  # 2 s
    for per, total_ms, count in (("run", 40, 1), ("second", -80, -0.5), ("instance", -20, 1)):
        [row] = load(new).diff(load(old), per=per)
        assert (row["delta_total_ns"], row["delta_count"]) == (total_ms * 10**6, count)
    screen = explore(written(tmp_path, [*new, span("g", 0, 90_000, 2), span("g", 100_000, 90_000, 2)]))
    screen.keys(f":base {written(tmp_path, old, 'old.json')}<enter>")
    for keys, text, colour in (("", "+40.0ms", 160), ("r", "-80.0ms", 34), ("r", "-20.0ms", 34)):
        assert {style.fg for part, style in screen.keys(keys).frame[3] if text in part} == {colour}


def test_sampled_waits_come_last_too(tmp_path):
    (tmp_path / "stacks.folded").write_text("main;poll 90\nmain;draw 7\nmain 3\n")
    lines = explore(tmp_path / "stacks.folded").keys("S").lines
    assert [line.split()[:2] for line in lines[2:6]] == [["draw", "7"], ["main", "3"], ["waits,", "1"], ["poll", "90"]]


@pytest.mark.parametrize("seed", range(4))
def test_under_the_scheduler_a_span_is_busy_only_while_its_thread_runs(load, seed):
    random, run, expected = Random(seed), Scheduler(), Counter()
    run.switch(0, 0, 1, "R")
    for start in range(10, 3000, 20):
        name, length = random.choice("abc"), random.randint(8, 18)
        run.mark(1, name, start, start + length)
        expected[name] += length * MS
        for pause in random.sample([1, 4], random.randint(0, 2)):
            run.sleep(1, start + pause, start + pause + 2)
            expected[name] -= 2 * MS + 2 * US  # it then waits 2 µs for its CPU
    assert {row["name"]: row["busy_ns"] for row in load(run.text(), block_rows=70).stats(sort="busy")} == expected
