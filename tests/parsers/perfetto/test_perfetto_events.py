"""What track events, samples and kernel events become."""

import json
from itertools import compress

import pytest
from perfetto_writer import (
    BEGIN,
    COUNTER,
    END,
    INSTANT,
    STATE,
    bundle,
    clock,
    compact,
    event,
    kernel_event,
    packet,
    switch,
    thread_track,
)
from protobuf_writer import Fixed, message

from tracedive.analysis.scope.selection import Scope, select
from tracedive.analysis.timeline.flows import flow_ends
from tracedive.analysis.timeline.groups import Groups
from tracedive.analysis.timeline.landmarks import minor_groups
from tracedive.core.model import Anchor, ClockId, Kind

MAIN = thread_track(1, 10, 11, "main")


def named(trace, name):
    return [each for each in trace.events() if each.name == name]


def states(trace):
    return {row["tid"]: row for row in trace.stats("states")}


@pytest.mark.usefixtures("without_collector")
def test_args_of_every_shape(load):
    nested = message(f1=1, f2=["k", "list"], f3=[message(f6=0.5), message(f1=2, f4=[message(f7=1), message(f8="s")])])
    annotations = [
        message(f10="tree", f11=[message(f10="items", f12=[message(f4=-1), message(f7=255)])]),
        message(f10="old", f8=nested),
        message(f10="json", f9='{"a": [1]}'),
        message(f10="broken", f9="{"),
        message(f10="deep", f9="[" * 900 + "]" * 900),
        message(f10="detail", f17=3),
    ]
    location = message(f1=2, f2="a.cc", f3="Run", f4=7)
    data = MAIN + packet(f12=message(f29=message(f1=3, f2="why"), f4=location, f20=message(f1=1, f2="hi")))
    data += event(5, INSTANT, "a", 1, f4=annotations) + event(6, INSTANT, "log", 1, f21=message(f1=2, f2=1))
    first, log, task = load(data + event(7, INSTANT, "task", 1, f5=message(f1=2))).events()
    assert first.args == {
        "tree": {"items": [-1, "0xff"]},
        "old": {"k": 0.5, "list": [True, "s"]},
        "json": {"a": [1]},
        "broken": "{",
        "deep": "[" * 900 + "]" * 900,
        "detail": "why",
    }
    assert task.args == {"src_file": "a.cc", "src_func": "Run", "src_line": 7}
    assert log.args == task.args | {"message": "hi"}
    assert (first.detail, task.detail) == ("why", "Run")


def test_typed_args_have_their_names(load):
    frame = message(f1=3, f4=-1, f5=1, f14=["draw", "swap"], f99=1)
    [frame] = load(MAIN + event(5, INSTANT, "PipelineReporter", 1, f1075=frame, f1234=b"")).events()
    assert frame.args == {
        "frame_reporter": {
            "state": "STATE_DROPPED",
            "frame_sequence": 2**64 - 1,
            "affects_smoothness": True,
            "high_latency_contribution_stage": ["draw", "swap"],
        }
    }


def test_a_flow_ends_where_it_is_terminated(load):
    ids = [{"f47": Fixed(9)}, {"f47": Fixed(9)}, {"f48": Fixed(9)}, {"f47": Fixed(9)}, {"f48": Fixed(9)}]
    trace = load(MAIN + b"".join(event(10 * n, INSTANT, "abcde"[n], 1, **each) for n, each in enumerate(ids)))
    [events] = select(trace.index, Scope(), [Kind.INSTANT])
    names = dict(zip(events["id"].tolist(), trace.index.strings(events["name"]), strict=True))
    found = {
        name: [(end.forward, names[end.event]) for end in flow_ends(trace.index, id)] for id, name in names.items()
    }
    assert found == {
        "a": [(True, "b")],
        "b": [(True, "c"), (False, "a")],
        "c": [(False, "b")],
        "d": [(True, "e")],
        "e": [(False, "d")],
    }


def test_a_state_lasts_until_the_next(load):
    track = packet(f60=message(f1=2, f5=1, f2="mode", f18=b""))
    changes = [event(time, STATE, name, 2) for time, name in [(30, None), (10, "on"), (20, "dim"), (40, "off")]]
    trace = load(MAIN + track + b"".join(changes) + event(90, INSTANT, "x", 1))
    found = [(each.name, each.start_ns, each.duration_ns) for each in trace.events(where="kind:device")]
    assert found == [("on", 10, 10), ("dim", 20, 10), ("off", 40, 50)]
    groups = Groups(trace.index)
    assert [each.label for each in compress(groups.groups, minor_groups(groups))] == ["mode"]


def test_tracks_find_their_owner_through_parents_and_loops(load):
    parents = {2: 3, 3: 4, 4: 1, 5: 6, 6: 5}
    tracks = b"".join(packet(f60=message(f1=uuid, f5=parent)) for uuid, parent in parents.items())
    trace = load(event(1, INSTANT, "deep", 2) + event(2, INSTANT, "loop", 5) + tracks + MAIN)
    assert [(each.pid, each.tid) for each in trace.events()] == [(10, 11), (None, None)]


def test_bad_counter_values_are_skipped(load):
    track = packet(f60=message(f1=2, f2="level", f8=message(f5=1)))
    values = [{"f30": 2}, {"f44": float("nan")}, {"f44": 0.5}]
    points = b"".join(event(n, COUNTER, None, 2, **value) for n, value in enumerate(values))
    trace = load(MAIN + track + points + event(9, COUNTER, None, 1, f30=1))
    assert [each.value for each in trace.events()] == [2, 2.5]
    assert [(each["kind"], each["count"]) for each in trace.info()["problems"]] == [("bad_counter", 2)]


def test_legacy_counters_and_v8_samples_follow_chrome_json(load):
    def legacy(time, phase, name, **args):
        annotations = [message(f10=key, f9=json.dumps(value)) for key, value in args.items()]
        return event(time, None, name, 1, f6=message(f2=ord(phase), f6=1 if phase == "P" else None), f4=annotations)

    profile = {"nodes": [{"id": 1, "callFrame": {"functionName": "tick"}}], "samples": [1, 1]}
    data = packet(f6=message(f1=[clock(3, 1000), clock(6, 51_000)])) + MAIN + legacy(60_000, "C", "heap", used=4)
    data += legacy(61_000, "P", "Profile", data={"startTime": 10}) + legacy(1 << 62, "C", "heap", used=5)
    trace = load(data + legacy(70_000, "P", "ProfileChunk", data={"cpuProfile": profile, "timeDeltas": [2, 3]}))
    assert [(each.start_ns, each.tid) for each in trace.events(where="kind:sample")] == [(62_000, 11), (65_000, 11)]
    assert [each.value for each in named(trace, "heap.used")] == [4]


def test_snapshots_give_the_clock_and_its_anchors(load):
    snapshot = packet(f6=message(f1=[clock(6, 900), clock(3, 500), clock(1, 10**18)], f2=3))
    [source] = load(snapshot + event(600, INSTANT, "a")).index.header.sources
    assert source.clock == ClockId.MONOTONIC
    assert set(source.anchors) == {Anchor(500, ClockId.BOOT, 900), Anchor(500, ClockId.WALL, 10**18)}


def test_compact_switches_go_on_from_the_bundle_before(load):
    first = bundle(0, f4=compact([(100, 0, 5), (200, 2, 6)], [(150, 6)]))
    other_cpu = bundle(1, f4=compact([(120, 0, 7), (400, 1, 0)]))
    second = bundle(0, f4=compact([(300, 1, 5), (500, 1, 0)], [(250, 5)]))
    for sizes in {}, {"piece_bytes": 40, "chunk_bytes": 3}:
        trace = load(first + other_cpu + second, **sizes)
        rows = states(trace)
        assert [rows[5][f"{state}_ns"] for state in ("running", "blocked", "runnable")] == [300, 50, 50]
        assert (rows[6]["running_ns"], rows[7]["running_ns"]) == (100, 280)
        wakes = [(each.tid, each.args) for each in named(trace, "sched_waking")]
        assert wakes == [(5, {"comm": "t6", "pid": 6}), (6, {"comm": "t5", "pid": 5})]


def test_kernel_events_have_their_fields_symbols_and_clock(load):
    symbols = packet(9, f12=message(f26=message(f1=4, f2="vmstat_update")))
    events = [
        kernel_event(10, 5, f58=message(f1=-16, f2=4)),
        kernel_event(30, 5, f57=message(f1=-16)),
        kernel_event(40, 5, f16=message(f1="gpu", f2=300)),
        kernel_event(50, 5, f60000=b""),
    ]
    trace = load(symbols + bundle(0, events, f3=1, f5=2, f6=1000, f7=3000))
    work, rate = trace.events()
    assert (work.name, work.start_ns, work.duration_ns, work.detail) == ("workqueue_execute", 2010, 20, "vmstat_update")
    assert (work.args["work"], rate.name, rate.args) == (2**64 - 16, "clock_set_rate", {"name": "gpu", "state": 300})
    assert {each["kind"] for each in trace.info()["problems"]} == {"lost_events", "unsupported"}


def test_a_program_and_the_kernel_name_one_thread(load):
    """The shell's child runs `app`, whose own events are those of the program after the exec."""
    kernel = [switch(10, 0, 20), kernel_event(20, 20, f237=message(f1="/bin/app", f2=20, f3=20)), switch(50, 20, 21)]
    own = [thread_track(1, 20, 20, "ui"), thread_track(2, 20, 21, "loader"), thread_track(3, 99, 7, "alone")]
    own += [event(30, BEGIN, "draw", 1), event(40, END, None, 1), event(60, INSTANT, "read", 2)]
    own += [event(61, INSTANT, "x", 3), event(35, None, "mark", 1, f6=message(f2=ord("R")))]
    trace = load(b"".join(own) + bundle(0, [*kernel, switch(70, 21, 0)]))
    threads = [(each["pid"], each["tid"], each["name"]) for each in trace.info()["threads"]]
    assert sorted(threads) == [(20, 20, "t20"), (20, 20, "ui"), (20, 21, "loader"), (99, 7, "alone")]
    assert {named(trace, name)[0].thread for name in ("draw", "mark")} == {"ui"}
