"""With no room for an index, `cut` gives what it gives with one."""

import errno
import gzip
import json
import os
from random import Random

import pytest
from exports import X

from tracedive.cli import opening
from tracedive.core.errors import TraceError
from tracedive.export.streaming_cut import stream


@pytest.fixture
def both_ways(cli, load, tmp_path, monkeypatch):
    def no_room(*_, **__):
        raise TraceError("no room") from OSError(errno.ENOSPC, "")

    def listed(path):
        events = load(path).events(args=False)
        return sorted((e.kind, e.start_ns, e.duration_ns, e.name, e.depth, e.self_ns, str(e.tid)) for e in events)

    def both_ways(content, range):
        (path := tmp_path / "in.json.gz").write_bytes(gzip.compress(json.dumps(content).encode(), 1))
        load(path).cut(tmp_path / "indexed.json", range=range)
        monkeypatch.setattr(opening, "open_trace", no_room)
        monkeypatch.setattr(stream, "CHUNK_BYTES", 256)
        assert "no room" in cli("cut", path, "--range", range, "-o", tmp_path / "streamed.json").stderr
        found = listed(tmp_path / "streamed.json")
        assert found == listed(tmp_path / "indexed.json")
        return found

    return both_ways


def test_a_span_before_the_range_decides_the_nesting_inside_it(both_ways):
    """`early` pushes `outer` into a second lane, so that `inner`, which takes the first again, is not its child."""
    found = both_ways([X("first", 0, 1), X("early", 2, 20), X("outer", 10, 90), X("inner", 50, 10)], "30us..")
    assert [(name, depth) for _, _, _, name, depth, _, _ in found] == [("outer", 0), ("inner", 0)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRACEDIVE_TEST_SEEDS", "6"))))
def test_overlapping_spans_nest_alike(both_ways, seed):
    random, events = Random(seed), []
    for tid in range(3):
        events += [X("x", random.randrange(3000), random.choice([5, 40, 300]), tid=tid) for _ in range(60)]
        for ts in range(tid, 3000, 200):
            events += [
                {"ph": ph, "name": "b", "pid": 1, "tid": tid, "ts": ts + at} for ph, at in [("B", 0), ("E", 150)]
            ]
    events.sort(key=lambda event: event["ts"] + random.uniform(0, [0, 30, 3000][seed % 3]))
    assert both_ways(events, f"{random.randrange(500, 2500)}us..+400us")


def test_kernel_events_are_kept_and_can_start_the_trace(both_ways):
    lines = [
        f"app-10 [000] ..... 0.{us:06}: tracing_mark_write: {mark}\n" for us, mark in [(5, "B|10|draw"), (95, "E")]
    ]
    content = {"traceEvents": [X("a", ts, 1) for ts in range(20, 90, 10)], "systemTraceEvents": "".join(lines)}
    assert [(row[1], row[3]) for row in both_ways(content, "40us..50us")] == [(5000, "draw"), (50_000, "a")]


def test_a_long_stream_with_long_events_loses_nothing(both_ways):
    events = [X("a", ts, 1, args={"text": "x" * (30_000 if ts % 97 == 0 else 900)}) for ts in range(0, 4000, 2)]
    assert len(both_ways({"traceEvents": events, "file_info": "y" * 50_000}, "1ms..")) == 1500
