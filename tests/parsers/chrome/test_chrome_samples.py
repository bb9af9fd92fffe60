import json
import re
from itertools import accumulate
from random import Random

from screen import explore

FRAMES = {"1": {"name": "main"}, "2": {"name": "work", "parent": 1}}


def times(trace):
    return sorted((event.pid, event.tid, event.start_ns) for event in trace.events() if event.kind == "sample")


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}


def test_v8_times_add_up_across_shuffled_chunks_and_pieces(load):
    random = Random(1)
    deltas = [[random.randrange(-20, 200) for _ in range(random.randrange(6))] for _ in range(40)]
    nodes = [{"id": 1, "callFrame": {"functionName": "(root)"}}, {"id": 2, "parent": 1, "callFrame": {}}]
    data = [{"cpuProfile": {"samples": [2] * len(steps)}, "timeDeltas": steps} for steps in deltas]
    data[0]["cpuProfile"]["nodes"] = nodes
    common = {"ph": "P", "pid": 1, "id": "0x1"}
    events = [{**common, "name": "ProfileChunk", "tid": 9, "ts": ts, "args": {"data": d}} for ts, d in enumerate(data)]
    events.append({**common, "name": "Profile", "tid": 2, "ts": 0, "args": {"data": {"startTime": 5000}}})
    random.shuffle(events)
    trace = load(events, piece_bytes=1500, chunk_bytes=400)
    elapsed = accumulate(step for steps in deltas for step in steps)
    assert times(trace) == sorted((1, 2, (5000 + us) * 1000) for us in elapsed)
    assert problems(trace) == {}


def test_listed_samples_find_their_thread_and_keep_every_digit(load):
    samples = '[{"tid":"7","ts":1715000000123456.789,"sf":2},{"tid":8,"ts":"3e2","sf":1},{"tid":7,"sf":1},null]'
    event = json.dumps({"ph": "X", "name": "a", "pid": 3, "tid": 7, "ts": 0, "dur": 1})
    trace = load(f'{{"samples":{samples},"stackFrames":{json.dumps(FRAMES)},"traceEvents":[{event}]}}'.encode())
    assert times(trace) == [(0, 8, 300_000), (3, 7, 1715000000123456789)]
    assert problems(trace) == {"bad_event": 2}


def test_a_missing_frame_is_unknown_and_its_callees_are_kept(cli, tmp_path):
    frames = {"1": {"name": "orphan", "parent": 9}, "2": {"name": "loop", "parent": 2}}
    events = [{"ph": "P", "name": "cpu", "ts": sf, "pid": 1, "tid": 1, "sf": sf} for sf in (1, 2, 3)]
    (tmp_path / "t.json").write_text(json.dumps({"traceEvents": events, "stackFrames": frames}))
    result = cli("top", tmp_path / "t.json", "--by", "function", "--json")
    rows = {row["name"]: (row["self"], row["total"]) for row in json.loads(result.stdout)}
    assert rows == {"orphan": (1, 1), "[unknown]": (2, 3)}


def test_a_file_cut_inside_its_samples_keeps_the_whole_ones(load):
    samples = [{"pid": 1, "tid": 1, "ts": ts, "sf": 2} for ts in range(50)]
    data = json.dumps({"traceEvents": [], "stackFrames": FRAMES, "samples": samples}).encode()
    trace = load(data[:-9], piece_bytes=500, chunk_bytes=50)
    assert times(trace) == [(1, 1, ts * 1000) for ts in range(49)]
    assert problems(trace) == {"truncated": 1}


def test_a_v8_function_has_its_line_and_is_told_apart_by_its_column(cli, tmp_path):
    frames = [{"lineNumber": 6, "columnNumber": 14}, {"lineNumber": 6.0, "columnNumber": 900_000}, {"lineNumber": -1}]
    nodes = [{"id": id, "callFrame": {"functionName": "f", "url": "a.js", **frame}} for id, frame in enumerate(frames)]
    data = {"timeDeltas": [1, 1, 1], "cpuProfile": {"samples": [0, 1, 2], "nodes": nodes}}
    path = tmp_path / "trace.json"
    path.write_text(json.dumps([{"ph": "P", "name": "ProfileChunk", "id": 1, "ts": 9, "args": {"data": data}}]))
    assert [row["self"] for row in json.loads(cli("top", path, "--by", "function", "--json").stdout)] == [1, 1, 1]
    assert re.search(r"a\.js:7\b", explore(path).keys("w").text)
