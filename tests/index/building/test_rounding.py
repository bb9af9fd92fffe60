"""Spans that overlap only because a start and a duration were rounded apart."""

import json
from random import Random

import pytest
from naive import random_events, spans_of


def span(name, ts, dur):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur}


def depths(trace):
    return {event.name: event.depth for event in trace.events() if event.kind == "span"}


@pytest.mark.parametrize(
    ("parent", "child", "depth"),
    [
        ((100.0, 10.0), (102.0, 8.1), 1),
        ((100.0, 10.0), (102.0, 8.2), 0),
        ((100, 10), (102, 9), 1),
        ((100, 10), (102, 10), 0),
        ((100, 100), (150, 60), 0),
        ((100.001, 10), (102, 8.002), 1),
        ((100.001, 10), (102, 8.1), 0),
    ],
)
def test_a_child_may_overrun_by_one_unit_and_keeps_its_duration(load, parent, child, depth):
    outer, inner = load([span("parent", *parent), span("child", *child)]).events()
    assert (inner.depth, inner.duration_ns) == (depth, round(child[1] * 1000))
    assert outer.self_ns == outer.duration_ns - depth * inner.duration_ns


def test_the_tree_has_one_root(load, cli, tmp_path):
    (path := tmp_path / "trace.json").write_text(json.dumps([span("parent", 100.0, 10.0), span("child", 102.0, 8.1)]))
    assert cli("export", path, "--to", "folded", "-o", "-").stdout.split() == ["parent", "1900", "parent;child", "8100"]


def test_a_span_that_runs_into_the_next_leaves_it_in_its_parent(load):
    trace = load([span("frame", 0, 30), span("first", 2, 9), span("second", 10, 10), span("inner", 10, 4)])
    assert depths(trace) == {"frame": 0, "first": 1, "second": 1, "inner": 2}


def test_a_gecko_marker_stays_a_child(load):
    schema = {"name": 0, "startTime": 1, "endTime": 2, "phase": 3}
    markers = {"schema": schema, "data": [[0, 1.5, 2.501, 1], [1, 1.75, 2.502, 1]]}
    profile = {"meta": {}, "threads": [{"markers": markers, "stringTable": ["parent", "child"]}]}
    assert depths(load(profile)) == {"parent": 0, "child": 1}


def test_a_function_graph_keeps_children_that_outlast_a_duration_cut_to_seven_digits(load):
    lines = [
        "# tracer: function_graph",
        " 100.000100 |  0)               |  parent() {",
        " 100.000100 |  0) # 5000.064 us |    first();",
        " 100.005100 |  0)               |    second() {",
        " 100.005100 |  0) # 5000.062 us |      inner();",
        " 100.010100 |  0) # 5000.064 us |    }",
        " 100.010100 |  0) * 10000.12 us |  }",
        " 100.010100 |  0)   1.000 us    |  next();",
    ]
    assert depths(load("\n".join([*lines, ""]).encode())) == {
        "parent": 0,
        "first": 1,
        "second": 1,
        "inner": 2,
        "next": 0,
    }


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rounded", [round, int])
def test_calls_keep_their_depth_when_their_times_are_rounded(load, seed, rounded):
    random, events, wanted = Random(seed), [], {}

    def call(start, depth):
        wanted[name := str(len(wanted))] = depth
        events.append(event := span(name, rounded(start), 0))
        now = start + 4 * random.random()
        for _ in range(random.randrange(4) if depth < 5 else 0):
            now = call(now, depth + 1)
        end = max(now + random.random() / 10, start + 4)  # a shorter call could be on either side of an end
        event["dur"] = rounded(end - start)
        return end

    now = 0
    for _ in range(20):
        now = call(now, 0)
    assert depths(load(events, block_rows=random.choice([7, 1000]))) == wanted


@pytest.mark.parametrize("seed", range(40))
def test_any_overlaps_match_the_naive_model(load, seed):
    random = Random(seed)
    events = random_events(random, 300, random.choice([[1], [0.001], [1, 1, 0.1], [500, 500, 0.001]]))
    first = min(event["ts"] for event in events)
    events = [event | {"ts": round(event["ts"] - first, 3)} for event in events]
    found = [e for e in load(events, block_rows=random.choice([7, 50, 700])).events(args=False) if e.kind == "span"]
    assert sorted((e.start_ns, e.duration_ns, e.name, e.tid, e.depth, e.self_ns) for e in found) == sorted(
        (s.start, s.inside(), s.name, s.tid, s.depth, s.own()) for s in spans_of(events)
    )
