"""A cut gives the answers that its trace gives inside the range."""

import json
import sqlite3
from contextlib import closing
from random import Random

import pytest
from exports import PROFILES, QUICK, X, by_name
from fixture_traces import each, some_of_each_kind

from tracedive.analysis.explain.subjects import explain, slowest
from tracedive.analysis.scope.selection import Scope, select, time_inside
from tracedive.core.model import Kind

MS = 1_000_000


def switch(ms, before, state, after, cpu=0):
    (old, old_tid), (new, new_tid) = before, after
    return (
        f"{old}-{old_tid} [{cpu:03}] d..2. {10 + ms / 1000:.6f}: sched_switch: prev_comm={old} prev_pid={old_tid} "
        f"prev_prio=120 prev_state={state} ==> next_comm={new} next_pid={new_tid} next_prio=120\n"
    )


def marker(ms, text):
    return f"app-10 [000] ..... {10 + ms / 1000:.6f}: tracing_mark_write: {text}\n"


APP, HOG, DAEMON, IDLE = ("app", 10), ("hog", 20), ("daemon", 30), ("swapper/1", 0)
PREEMPTED = "".join(
    [
        "# tracer: nop\n",
        switch(0, DAEMON, "S", APP),
        marker(510, "B|10|draw"),
        switch(515, APP, "R", HOG),
        switch(535, HOG, "S", APP),
        marker(540, "E|10"),
        switch(1000, APP, "S", DAEMON),
        switch(1001, DAEMON, "S", HOG),
    ]
).encode()


@pytest.mark.parametrize("layout", [None, {"indent": 2}, {"sort_keys": True}])
def test_a_cut_of_a_kernel_trace_is_as_wide_as_its_range_and_names_who_had_the_cpu(cli, load, tmp_path, layout):
    load(PREEMPTED).cut(out := tmp_path / "cut.json", range="500ms..550ms")
    if layout:
        out.write_text(json.dumps(json.loads(out.read_text()), **layout))
    cut = load(out)
    assert (cut.info()["start_ns"], cut.info()["end_ns"]) == (10_500 * MS, 10_550 * MS)
    assert "while hog 20 had CPU 0" in cli("explain", out, "draw").stdout
    [app] = [row for row in cut.stats("states") if row["tid"] == 10]
    assert (app["running_ns"], app["runnable_ns"], app["switches"]) == (30 * MS, 20 * MS, 1)


def test_spans_that_partly_overlap_nest_in_a_cut_as_they_did(load, tmp_path):
    """`early` pushes `outer` into a second lane, so that `inner`, which takes the first again, is not its child."""
    load([X("early", 0, 20), X("outer", 10, 90), X("inner", 50, 10)]).cut(tmp_path / "cut.json", range="30us..")
    spans = [(event.name, event.depth, event.self_ns) for event in load(tmp_path / "cut.json").events()]
    assert spans == [("outer", 0, 90_000), ("inner", 0, 10_000)]


def explained(trace, scope):
    """Of some spans that lie wholly inside, their parts and who is to blame for each."""
    spans = []
    for events in select(trace.index, scope, [Kind.SPAN]):
        events = events.where((events["start"] > scope.start_ns) & (events["end"] < scope.end_ns))
        names = trace.index.strings(events["name"])
        spans += zip(events["duration"].tolist(), events["start"].tolist(), names, events["id"].tolist(), strict=True)
    found = []
    for _, _, name, id in sorted(spans)[-3:]:
        sections = explain(trace.profile, slowest(trace.index, scope, name, id)).sections
        found.append(
            {key: sorted((p.label, p.this.amount) for p in parts if p.this.amount) for key, parts in sections.items()}
        )
    return found


def nesting(trace, scope):
    """Each span's depth, and its self time inside the range."""
    found = []
    for events in select(trace.index, scope, [Kind.SPAN]):
        columns = (events["start"], events["end"], events["depth"], time_inside(events, scope)[1])
        found += zip(trace.index.strings(events["name"]), *(column.tolist() for column in columns), strict=True)
    return sorted(found)


def on_devices(trace, scope):
    found, index = [], trace.index
    for events in select(index, scope.narrowed("kind:device"), [Kind.ACTIVITY]):
        times = (events[key].clip(scope.start_ns, scope.end_ns).tolist() for key in ("start", "end"))
        threads = (index.catalog.threads[thread].label for thread in events["thread"].tolist())
        found += zip(*times, (index.catalog.tracks[track].name for track in events["track"]), threads, strict=True)
    return sorted(found)


def processes(trace):
    """The threads of each."""
    found = {}
    for thread in trace.index.catalog.threads:
        if thread.listed and thread.tid is not None:
            found.setdefault((thread.process_key, thread.process_label), []).append(thread.label)
    return sorted((label, sorted(threads)) for (_, label), threads in found.items())


@each(some_of_each_kind([path for path in QUICK if path.parent.name != "samples" or path.name in PROFILES], 3))
def test_every_trace_and_its_cuts_agree_inside_the_range(load, path, tmp_path):
    trace, random = load(path), Random(path.name)
    start, end = trace.info()["start_ns"], trace.info()["end_ns"]
    if start == end:
        return
    low, high = start + random.randint(0, (end - start) // 3), end - random.randint(0, (end - start) // 3)
    range, scope = f"{low - start}ns..{high - start}ns", Scope(low, high)
    trace.cut(tmp_path / "cut.json", range=range)
    cut = load(tmp_path / "cut.json")
    assert cut.index.header.cut_range == (low, high)
    assert by_name(cut.stats("states")) == by_name(trace.stats("states", range=range))
    assert nesting(cut, scope) == nesting(trace, scope)
    assert by_name(cut.stats("instants")) == by_name(trace.stats("instants", range=range))
    assert by_name(cut.top()) == by_name(row | {"address": ""} for row in trace.top(range=range))
    assert on_devices(cut, scope) == on_devices(trace, scope)
    assert explained(cut, scope) == explained(trace, scope)
    whole = processes(trace)
    assert all(
        any(label == name and set(part) <= set(threads) for name, threads in whole) for label, part in processes(cut)
    )


def test_processes_that_share_a_pid_stay_apart(load, tmp_path):
    legend = {
        "stand_ins": [
            [7, None, [[7, None, 0], 0, "", "start.sh"]],
            [7, 7, [[7, 7, 0], 0, "", "start.sh"]],
            [8, None, [[7, None, 1], 0, "", "panel"]],
            [8, 7, [[7, 7, 1], 0, "", "panel"]],
            [8, 9, [[7, 9, 0], 0, "", "worker"]],
        ],
        "members": [[[7, 7, 1], [7, None, 1]], [[7, 9, 0], [7, None, 1]]],
    }
    events = [{"ph": "M", "name": "tracedive_legend", "args": legend}]
    events += [X("a", ts, 5, pid=pid, tid=tid) for ts, pid, tid in ((0, 7, 7), (10, 8, 7), (10, 8, 9))]
    events += [{"ph": "C", "name": "heap", "ts": 12, "pid": pid, "args": {"value": pid}} for pid in (7, 8)]
    trace, wanted = load(events), [("panel 7", ["panel 7", "worker 9"]), ("start.sh 7", ["start.sh 7"])]
    trace.cut(tmp_path / "whole.json")
    trace.cut(tmp_path / "late.json", range="9us..")
    back = load(tmp_path / "whole.json")
    assert processes(trace) == processes(back) == wanted
    assert processes(load(tmp_path / "late.json")) == wanted[:1]
    assert sorted(row["last"] for row in back.stats("counters")) == [7, 8]
    trace.export(tmp_path / "out.db", "sqlite")
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        query = "SELECT process, count(tid) FROM threads GROUP BY pid, process_serial"
        assert database.execute(query).fetchall() == [("start.sh", 1), ("panel", 2)]
