"""Exports as Perfetto reads them. `test_export.py` puts every fixture through the same rules."""

import json
from collections import Counter

import pytest
from exports import X
from paths import ROOT
from perfetto_viewer import Viewer

from tracedive.export.chrome import flows, profiles

EPOCH_US = 1_715_000_000_123_456


@pytest.mark.parametrize("way", [(), ("--no-index",)])
def test_a_cut_on_the_epoch_has_samples_and_flows_and_can_be_cut_again(cli, load, tmp_path, monkeypatch, way):
    monkeypatch.setattr(profiles, "_CHUNK_SAMPLES", 2)
    frames = {"1": {"name": "main"}, "2": {"name": "a", "parent": 1}, "3": {"name": "b", "parent": 1}}
    samples = [(1, 10, 2), (2, 11, 3), (1, 12, 2), (1, 13, 3), (1, 14, 1)]
    events = [
        X("first", EPOCH_US, 1),
        X("run", EPOCH_US + 20, 5),
        {"ph": "s", "name": "wake", "id": 1, "pid": 1, "tid": 3, "ts": EPOCH_US + 15},
        {"ph": "f", "name": "wake", "id": 1, "pid": 1, "tid": 1, "ts": EPOCH_US + 21, "bp": "e"},
        *({"ph": "P", "name": "tick", "pid": 1, "tid": tid, "ts": EPOCH_US + us, "sf": sf} for tid, us, sf in samples),
    ]
    (source := tmp_path / "in.json").write_text(json.dumps({"traceEvents": events, "stackFrames": frames}))
    for name, range in (("once.json", "5us..30us"), ("twice.json", "0s..30us")):
        assert cli("cut", source, "--range", range, "-o", tmp_path / name, *way).returncode == 0
        viewer = Viewer(source := tmp_path / name)
        assert (viewer.faults, viewer.arrows) == ([], [((3, "wake"), (1, "run"))])
        stacks = {1: ("main",), 2: ("main", "a"), 3: ("main", "b")}
        assert sorted(viewer.samples) == sorted((tid, 123_456 + us, stacks[sf]) for tid, us, sf in samples)
        back = [(event.kind, event.start_ns) for event in load(source).events()]
        assert back == [*(("sample", (EPOCH_US + us) * 1000) for _, us, _ in samples), ("span", (EPOCH_US + 20) * 1000)]


@pytest.mark.parametrize(("factor", "expected"), [(1, (3, 7)), (10**9, (30_000, 70_000))])
def test_a_stack_is_given_as_often_as_it_counts_up_to_a_limit(load, tmp_path, factor, expected):
    load(f"main;a {3 * factor}\nmain;b {7 * factor}\n".encode()).cut(out := tmp_path / "out.json")
    counts = Counter(stack for _, _, stack in Viewer(out).samples)
    assert counts == {("main", "a"): expected[0], ("main", "b"): expected[1]}


def test_of_two_sampled_events_only_the_one_that_top_counts_is_given(load, tmp_path):
    (trace := load(ROOT / "tests/traces/samples/pipe-two-events.data")).cut(out := tmp_path / "out.json")
    [most] = Counter(event.name for event in trace.events(where="kind:sample")).most_common(1)
    assert len(Viewer(out).samples) == most[1] < trace.info()["counts"]["samples"]


def test_each_of_zephyrs_wake_ups_is_an_arrow(load, tmp_path):
    load(ROOT / "tests/traces/ctf/zephyr-threads").cut(out := tmp_path / "out.json")
    assert len(Viewer(out).arrows) == out.read_text().count('"ph":"s"') > 0


def hop(name, ts, phase, id=1, **fields):
    """A span with a flow point in it."""
    point = {"ph": phase, "name": "job", "id": id, "pid": 1, "tid": 1, "ts": ts + 1}
    return [X(name, ts, 5), point | ({"bp": "e"} if phase == "f" else {}) | fields]


def arrows(trace, path, **scope):
    trace.cut(path, force=True, **scope)
    viewer = Viewer(path)
    assert viewer.faults == []
    return sorted(source + target for (_, source), (_, target) in viewer.arrows)


@pytest.mark.parametrize("at_once", [2, 1000])
def test_each_flow_has_a_start_and_an_id_of_its_own(load, tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(flows, "_POINTS_AT_ONCE", at_once)
    hops = zip("abcdefghij", "ttfsftfsff", "1111111222", strict=True)
    trace = load([event for n, (name, phase, id) in enumerate(hops) for event in hop(name, 10 * n, phase, id)])
    assert arrows(trace, tmp_path / "out.json") == ["ab", "bc", "de", "fg", "hi", "hj"]
    assert arrows(trace, tmp_path / "out.json", range="8us..48us") == ["bc", "de"]


def test_an_end_whose_start_is_cut_off_gets_no_arrow_from_elsewhere(load, tmp_path):
    trace = load([*hop("a", 0, "s"), *hop("b", 10, "f", bp=None), X("c", 20, 5)])
    assert arrows(trace, tmp_path / "out.json", range="8us..") == []


def test_a_flow_that_was_bound_to_spans_of_different_names_is_an_arrow(load, tmp_path):
    trace = load(ROOT / "tests/traces/perfetto/sdk-legacy-macros-zstd.pftrace")
    posts = sum(1 for _ in trace.events("Post"))
    assert arrows(trace, tmp_path / "out.json") == ["PostRun"] * posts != []


def test_ids_that_perfetto_would_merge_are_kept_apart(load, tmp_path):
    load([X("a", 0, 9, tid=tid) for tid in (0, 1, -1)]).cut(out := tmp_path / "out.json")
    tids = {event["tid"] for event in json.loads(out.read_text())["traceEvents"] if event["ph"] == "X"}
    assert (len(tids), min(tids)) == (3, 1)
    assert {event.tid for event in load(out).events()} == {0, 1, -1}
