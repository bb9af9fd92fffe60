"""A growing trace gives, at every size, what a file cut there gives."""

import json
from random import Random

import pytest
from fixture_traces import everything
from snapshots import snapshots

from tracedive.index.budget import Budget
from tracedive.index.building.growth import Growth
from tracedive.parsers.chrome import samples


def profile(random, count):
    """As V8 writes it: each chunk brings the nodes that are new."""
    common = {"ph": "P", "pid": 1, "id": "0x1"}
    yield {**common, "name": "Profile", "tid": 2, "ts": 0, "args": {"data": {"startTime": 7}}}
    for n in range(1, count):
        node = {"id": n, "callFrame": {"functionName": f"f{n % 17}"}}
        node |= {"parent": random.randrange(1, n)} if n > 1 else {}
        content = {"nodes": [node], "samples": [random.randint(1, n) for _ in range(5)]}
        data = {"cpuProfile": content, "timeDeltas": [random.randrange(1, 40) for _ in range(5)]}
        yield {**common, "name": "ProfileChunk", "tid": 9, "ts": 100 * n, "args": {"data": data}}
        yield {"ph": "X", "name": "task", "pid": 1, "tid": 2, "ts": 100 * n, "dur": random.choice([50, -2])}


def disorder(events, what):
    if what == "opening":
        events.insert(1000, events.pop(0))
    elif what == "chunk":
        events.insert(1000, events.pop(101))
    elif what == "node":
        early, late = (events[row]["args"]["data"]["cpuProfile"]["nodes"] for row in (21, 1001))
        late.append(early.pop())
    elif what == "adoption":
        events[1001]["args"]["data"]["cpuProfile"]["nodes"].append({"id": 9999, "children": [5]})


@pytest.mark.parametrize("late", ["", "opening", "chunk", "node", "adoption"])
def test_snapshots_of_a_v8_profile(load, tmp_path, monkeypatch, late):
    restarts, start_over = [], Growth._start_over
    monkeypatch.setattr(Growth, "_start_over", lambda self: restarts.append(start_over(self)))
    random = Random(late)
    disorder(events := list(profile(random, 650)), late)
    data = json.dumps({"traceEvents": events}).encode()
    sizes = [75_000, *sorted(random.sample(range(80_000, len(data)), 2)), len(data)]
    for trace, size in zip(snapshots(tmp_path, data, sizes, Budget(1, 500, 9000, 3000)), sizes, strict=True):
        whole = load(data[:size])
        assert everything(trace) == everything(whole)
        assert sorted(map(repr, trace.tree())) == sorted(map(repr, whole.tree()))
    assert bool(restarts) == bool(late)
    assert late or trace.index.header.sealed_blocks


def test_each_v8_chunk_is_given_about_once(tmp_path, monkeypatch):
    def noted(self, keys, out):
        with (tmp_path / "given").open("a") as log:
            print(len(keys), file=log)
        return stacks(self, keys, out)

    stacks = samples._Forest.stacks
    monkeypatch.setattr(samples._Forest, "stacks", noted)
    data = json.dumps(list(profile(Random(0), 1001))).encode()
    *_, last = snapshots(tmp_path, data, [len(data) * n // 8 for n in range(3, 9)], Budget(1, 500, 4000, 4000))
    assert last.info()["counts"]["samples"] == 5000
    assert sum(map(int, (tmp_path / "given").read_text().split())) < 1.2 * 5000
