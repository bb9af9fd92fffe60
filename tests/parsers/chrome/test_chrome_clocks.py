"""CPU time, and the clock that each producer writes; both come back from a cut."""

import json
from random import Random

import pytest
from paths import TRACES

from tracedive.analysis.scope.selection import Scope, select
from tracedive.core.model import Anchor, ClockId, Kind

SPAN = {"ph": "X", "name": "a", "ts": 5, "dur": 9}
WALL_NS = 1_798_908_790_231_729_123


def cpu_times(trace):
    parts = select(trace.index, Scope(), [Kind.SPAN])
    return sorted(pair for spans in parts for pair in zip(spans["start"].tolist(), spans["cpu"].tolist(), strict=True))


def clock(trace):
    [source] = trace.index.header.sources
    return source.clock, [anchor[:3] for anchor in source.anchors]


@pytest.mark.parametrize("share", [0.01, 0.5, 1])
def test_cpu_time_comes_from_tdur_or_from_both_tts(load, tmp_path, share):
    random, events, wanted = Random(share), [], []
    for ts in range(0, 9000, 10):
        given, cpu_ns = random.choice(
            [(0, 0), (3, 3000), (1.234, 1234), (None, -1), ("soon", -1), (-2, -1), (1e30, -1), (1e308, -1)]
        )
        if random.random() > share:
            events.append(SPAN | {"ts": ts})
            cpu_ns = -1
        elif random.random() < 0.5:
            events.append(SPAN | {"ts": ts, "tts": ts, "tdur": given})
        else:
            end = {"tts": 70 + given} if cpu_ns >= 0 else {}
            events += [{"ph": "B", "ts": ts, "tts": 70, "tdur": 0}, {"ph": "E", "ts": ts + 9, "tdur": 0, **end}]
        wanted.append((ts * 1000, cpu_ns))
    trace = load(events, chunk_bytes=300)
    trace.cut(tmp_path / "cut.json")
    assert cpu_times(trace) == cpu_times(load(tmp_path / "cut.json")) == wanted
    assert trace.info()["problems"] == []


@pytest.mark.parametrize(
    ("members", "own", "wall_ns"),
    [
        ({}, ClockId.UNKNOWN, None),
        ({"metadata": [1], "beginningOfTime": "early", "baseTimeNanoseconds": 1 << 63}, ClockId.UNKNOWN, None),
        ({"metadata": {"clock-domain": "WIN_QPC"}}, ClockId.UNKNOWN, None),
        ({"metadata": {"version": "uftrace v0.13", "command_line": "uftrace --clock=boot a"}}, ClockId.BOOT, None),
        ({"metadata": {"version": "uftrace v0.13", "command_line": "uftrace --clock mono_raw a"}}, ClockId.RAW, None),
        ({"viztracer_metadata": {"baseTimeNanoseconds": WALL_NS}}, ClockId.MONOTONIC, WALL_NS),
        ({"beginningOfTime": WALL_NS // 1000}, ClockId.OWN, WALL_NS - 123),
        ({"schemaVersion": 1, "baseTimeNanoseconds": WALL_NS}, ClockId.OWN, WALL_NS),
        ({"schemaVersion": 1}, ClockId.WALL, None),
    ],
)
def test_the_keys_around_the_events_tell_the_clock(load, cli, tmp_path, members, own, wall_ns):
    (path := tmp_path / "in.json").write_text(json.dumps({"traceEvents": [SPAN], **members}))
    wanted = own, [Anchor(0, ClockId.WALL, wall_ns)[:3]] if wall_ns else []
    assert clock(load(path)) == clock(load({**members, "traceEvents": [SPAN]})) == wanted
    for way in [], ["--no-index"]:
        assert cli("cut", path, "--range", "0s..", "--force", "-o", tmp_path / "cut.json", *way).returncode == 0
        assert clock(load(tmp_path / "cut.json")) == wanted


@pytest.mark.parametrize("producer", ["chromium", "cmake", "node", "uftrace", "viztracer"])
def test_real_recordings_are_monotonic(load, producer):
    path = min(path for path in (TRACES / "chrome").glob(f"{producer}*") if "expected" not in path.name)
    assert clock(load(path))[0] == ClockId.MONOTONIC


@pytest.mark.parametrize("product", ["Firefox", "app on board (perf version 6.1)"])
def test_a_gecko_profile_counts_from_its_start_time(load, product):
    meta = {"product": product, "startTime": 1798908790231.75, "startTimeAsClockMonotonicNanosecondsSinceBoot": 453200}
    markers = {"schema": {"name": 0, "startTime": 1, "endTime": 2, "phase": 3}, "data": [[0, 1.5, 2.5, 1]]}
    trace = load({"meta": meta, "threads": [{"markers": markers, "stringTable": ["a"]}]})
    anchors = [(0, ClockId.WALL, 1_798_908_790_231_750_000), (0, ClockId.MONOTONIC, 453200)]
    assert clock(trace) == (ClockId.OWN, anchors if product == "Firefox" else [])
