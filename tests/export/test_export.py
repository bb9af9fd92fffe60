"""Cutting and converting. What is written is read back, by tracedive and by the standard library."""

import gzip
import json
import resource
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from decimal import Decimal
from random import Random

import msgspec
import pytest
from exports import PROFILES, QUICK, X, by_name
from fixture_traces import each
from perfetto_viewer import Viewer

from tracedive.analysis.events import rendering
from tracedive.analysis.query import make_scope
from tracedive.analysis.scope.selection import Scope, select
from tracedive.analysis.sources import clock_of
from tracedive.core.model import ON_CPU, Kind
from tracedive.export.formats import export
from tracedive.export.streaming_cut import stream

EPOCH_US = 1_715_000_000_123_456


def at(ph, name, ts, **more):
    return {"ph": ph, "name": name, "ts": ts, "pid": 1, "tid": 1, **more}


def listed(trace, *fields, **scope):
    """Details go into the args of other formats, and counters keep only numbers in theirs."""

    def row(event):
        args = {} if event.kind == "counter" else {k: v for k, v in event.args.items() if not k.endswith("detail")}
        common = ("kind", "name", "category", "pid", "tid", "thread", "start_ns", "duration_ns", "unfinished", "value")
        detail = "" if event.kind == "counter" else event.detail
        return msgspec.json.encode([[getattr(event, key) for key in common + fields], detail, args], order="sorted")

    return Counter(map(row, trace.events(**scope)))


def cpu_times(trace):
    """Those of spans and of samples; also which samples are known to be on a CPU."""
    return Counter(
        (events.kind, start, cpu)
        for events in select(trace.index, Scope(), [Kind.SPAN, Kind.SAMPLE])
        for start, cpu in zip(events["start"].tolist(), events["cpu"].tolist(), strict=True)
        if cpu >= 0 or cpu == ON_CPU
    )


def written(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return json.loads(data, parse_float=Decimal)


@pytest.fixture
def cut(cli, tmp_path):
    """The events in the cut of some events, without the metadata."""

    def cut(events, *options):
        (tmp_path / "in.json").write_text(events if isinstance(events, str) else json.dumps(events))
        done = cli("cut", tmp_path / "in.json", "-o", tmp_path / "out.json", "--force", *options)
        assert done.returncode == 0, done.stderr
        return [event for event in written(tmp_path / "out.json")["traceEvents"] if event["ph"] != "M"]

    return cut


@each([path for path in QUICK if path.parent.name != "samples" or path.name in PROFILES])
def test_every_trace_comes_back_the_same_and_so_does_a_cut(load, path, tmp_path):
    trace, whole, part = load(path), tmp_path / "whole.json", tmp_path / "part.json"
    events = list(trace.events(args=False))
    assert export(trace.profile, make_scope(trace.index), "chrome", str(whole)) == len(events)
    back = load(whole)
    for kind in ("spans", "instants", "counters", "states"):
        assert by_name(back.stats(kind)) == by_name(trace.stats(kind))
    assert listed(back, "self_ns", "depth") == listed(trace, "self_ns", "depth")
    assert by_name(back.top()) == by_name(row | {"address": ""} for row in trace.top())
    assert {problem["kind"] for problem in back.info()["problems"]} <= {"unfinished", "no_durations"}
    assert (cpu_times(back), clock_of(back.index)) == (cpu_times(trace), clock_of(trace.index))
    assert Viewer(whole).faults == []

    for event in written(whole)["traceEvents"]:  # what Qt Creator cannot do without
        assert all(type(id) is int and abs(id) < 2**31 for id in (event["pid"], event.get("tid", 0)))
        assert "ts" in event
        assert event["ph"] != "C" or all(type(value) in (int, Decimal) for value in event["args"].values())

    start = trace.info()["start_ns"]
    if not events or start == trace.info()["end_ns"]:
        return
    low, high = (events[len(events) * third // 3].start_ns for third in (1, 2))
    range = f"{low - start}ns..{high - start}ns"
    export(trace.profile, make_scope(trace.index, range), "chrome", str(part))
    got, wanted = listed(load(part)), listed(trace, range=range)
    assert wanted - got == Counter()
    assert {(row[0], row[6]) for row, _, _ in map(json.loads, got - wanted)} <= {("counter", low)}


@pytest.mark.parametrize("way", [(), ("--no-index",)])
def test_a_cut_keeps_crossing_spans_whole_and_counters_at_its_start(cut, way):
    events = [
        X("early", 0, 10),
        at("B", "crossing", 20, args={"a": 1}),
        at("C", "heap", 21, args={"used": 1, "free": 9}),
        at("C", "heap", 22, args={"used": 2.5, "free": 8}),
        at("E", "", 150, args={"b": [2]}),
        at("B", "endless", 160),
        at("C", "heap", 170, args={"used": 3, "free": 7}),
        X("late", 201, 10),
    ]
    assert cut(events, "--range", "100us..200us", *way) == [
        X("crossing", 20, 130, args={"a": 1, "b": [2]}),
        {"ph": "C", "name": "heap", "pid": 1, "ts": 100, "args": {"used": Decimal("2.5"), "free": 8}},
        at("B", "endless", 160),
        {"ph": "C", "name": "heap", "pid": 1, "ts": 170, "args": {"used": 3, "free": 7}},
    ]


@pytest.mark.parametrize(
    ("ts", "written_ts"),
    [(f"{EPOCH_US}.789", "123456.789"), ("-0.001", "999999.999"), ("0.000", "0"), ("4000000000000.001",) * 2],
)
def test_every_nanosecond_is_written_and_comes_back(cut, load, tmp_path, ts, written_ts):
    [event] = cut(f'[{{"ph":"X","name":"a","ts":{ts},"dur":0.007}}]')
    assert (event["ts"], event["dur"]) == (Decimal(written_ts), Decimal("0.007"))
    assert next(load(tmp_path / "out.json").events()).start_ns == Decimal(ts) * 1000


def test_an_empty_scope_gives_an_empty_trace(cut):
    assert cut([X("a", 0, 1)], "--where", "absent") == []


def test_flows_still_join_their_ends(cut):
    events = [
        X("post", 0, 5, bind_id="7", flow_out=True),
        X("run", 10, 5, bind_id="7", flow_in=True),
        *(at(ph, "ipc", ts, cat="c", id=7) for ph, ts in zip("stf", (1, 2, 9), strict=True)),
    ]
    flows = {}
    for event in cut(events):
        if event["ph"] in "stf":
            flows.setdefault((event["cat"], event["name"], event["id"]), []).append((event["ph"], event.get("bp")))
    assert list(flows.values()) == [[("s", None), ("f", "e")], [("s", None), ("t", None), ("f", None)]]


def test_spans_nest_on_each_written_thread_and_stand_ins_are_named(cut, tmp_path):
    events = cut([X("a", 0, 10), X("b", 5, 10), X("c", 0, 1, tid="stream 7")])
    assert len({event["tid"] for event in events}) == 3
    names = [e["args"]["name"] for e in written(tmp_path / "out.json")["traceEvents"] if e["name"] == "thread_name"]
    assert sorted(names) == ["stream 7", "thread 1: overlapping 1"]


def random_trace(random):
    """Coarse times make ties; `disorder` moves events away from their place in time."""
    events = []
    for number in range(300):
        ts, tid, name = random.randrange(400), random.randrange(3), random.choice("abc")
        ph = random.choice("XXBEBEbebeiCs")
        event = at(ph, name, ts, tid=tid, cat="c", args={"n": number})
        events.append(event | ({"dur": random.choice((0, 1, 5, 50))} if ph == "X" else {"id": tid}))
    disorder = random.choice((0, 0, 20, 400))
    return sorted(events, key=lambda event: event["ts"] + random.uniform(0, disorder))


@pytest.mark.parametrize("seed", range(8))
def test_random_traces_come_back_and_are_cut_the_same_without_an_index(seed, cut, load, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 512)
    random = Random(seed)
    events = random_trace(random)
    cut(events)
    assert listed(load(tmp_path / "out.json"), "self_ns") == listed(load(events), "self_ns")
    range = f"{random.randrange(350)}us..+40us"
    with_index = cut(events, "--range", range)
    without = cut(events, "--range", range, "--no-index")
    for event in with_index + without:
        event.pop("id", None), event.pop("id2", None), event.pop("tid", None)
    assert by_name(without) == by_name(with_index)


@each([path for path in QUICK if path.parent.name == "chrome"][::2])
def test_a_compressed_stream_is_cut_as_its_index_is(path, cli, load, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 4096)
    packed = tmp_path / "packed"
    packed.write_bytes(path.read_bytes() if path.suffix == ".gz" else gzip.compress(path.read_bytes(), 1))
    trace = load(path)
    starts = [event.start_ns - trace.info()["start_ns"] for event in trace.events(args=False)]
    range = f"{starts[len(starts) // 2]}ns..{starts[len(starts) * 2 // 3]}ns"
    export(trace.profile, make_scope(trace.index, range), "chrome", str(tmp_path / "a.json"))
    assert cli("cut", packed, "--range", range, "--no-index", "-o", tmp_path / "b.json").returncode == 0
    assert listed(load(tmp_path / "b.json"), "depth") == listed(load(tmp_path / "a.json"), "depth")
    assert list(tmp_path.glob(".*")) == []


def test_a_pipe_is_cut_without_a_cache(program, tmp_path):
    text = json.dumps([X("a", ts, 1) for ts in range(0, 100, 10)]).encode()
    command = [program, "cut", "-", "--no-index", "--range", "20us..35us", "-o", "-"]
    output = subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(output)["traceEvents"][1:] == [X("a", 20, 1), X("a", 30, 1)]
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("where", ["a", "depth=0", "self>0"])
def test_lack_of_room_leads_to_a_cut_without_an_index_if_that_is_the_same(program, tmp_path, where):
    (tmp_path / "big.json").write_text(json.dumps([X("a", ts * 10, ts % 7) for ts in range(60_000)]))
    done = subprocess.run(
        [program, "cut", "big.json", "--range", "1ms..+15us", "--where", where, "-o", "out.json"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    if "self" in where:
        assert (done.returncode, "no room in" in done.stderr, (tmp_path / "out.json").exists()) == (2, True, False)
        return
    assert "no room for an index" in done.stderr
    assert written(tmp_path / "out.json")["traceEvents"][1:] == [X("a", 1000, 2), X("a", 1010, 3)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_stretches_are_written_in_order(cli, tmp_path, monkeypatch, jobs):
    monkeypatch.setattr(rendering, "STRETCH", 7)
    events = [X("a", number // 3, 0, args={"n": number}) for number in range(100)]
    (tmp_path / "in.json").write_text(json.dumps(events, indent=1))
    cli("export", tmp_path / "in.json", "--to", "chrome", "-o", tmp_path / "out.json.gz", "--jobs", jobs)
    assert written(tmp_path / "out.json.gz")["traceEvents"][1:] == events
    lines = cli("events", tmp_path / "in.json", "--json", "--top", 90, "--jobs", jobs).stdout.splitlines()
    assert [json.loads(line)["args"]["n"] for line in lines] == list(range(90))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cut", "-o", "in.json", "--force"), "is the trace itself"),
        (("cut", "-o", "in.json", "--force", "--no-index", "--range", "0s.."), "is the trace itself"),
        (("cut", "-o", "old"), "exists"),
        (("cut", "-o", "old", "--no-index", "--range", "0s.."), "exists"),
        (("cut", "-o", "old", "--force", "--range", "@absent"), "absent"),
        (("cut", "-o", "new", "--no-index", "--range", "@a"), "needs a --range of times"),
        (("export", "--to", "sqlite", "-o", "-"), "plain file"),
        (("export", "--to", "sqlite", "-o", "new", "--focus", "a"), "--to callgrind"),
        (("export", "--to", "folded", "-o", "new", "--from", "samples"), "no samples"),
        (("export", "--to", "folded", "-o", "new", "--focus", "absent"), "absent"),
    ],
)
def test_a_refusal_leaves_all_files_alone(cli, tmp_path, monkeypatch, arguments, message):
    folder = tmp_path / "files"
    folder.mkdir()
    monkeypatch.chdir(folder)
    before = {"in.json": json.dumps([X("a", 0, 1)]), "old": "old"}
    for name, text in before.items():
        (folder / name).write_text(text)
    done = cli(arguments[0], "in.json", *arguments[1:])
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == before


def test_call_trees_are_exported(cli, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([X("main", 0, 10), X("parse", 1, 3)]))
    assert cli("export", tmp_path / "in.json", "--to", "folded", "-o", "-").stdout == "main 7000\nmain;parse 3000\n"
    done = cli("export", tmp_path / "in.json", "--to", "callgrind", "-o", tmp_path / "out")
    assert "cycle detection" in done.stderr
    assert "events: Nanoseconds" in (tmp_path / "out").read_text()


def test_the_database_holds_every_kind(cli, tmp_path):
    name = "'); DROP TABLE spans; --"
    events = [
        at("M", "thread_name", 0, args={"name": "main"}),
        X(name, 0, 10, args={"url": "é"}),
        X("child", 1, 3),
        at("i", "mark", 2, tid=2**64 - 1),
        at("C", "heap", 3, args={"value": 1.5}),
        at("P", "tick", 4, sf=2),
        at("s", "post", 2, id=1),
        at("f", "post", 6, id=1, bp="e"),
    ]
    frames = {"1": {"name": "outer", "category": "app"}, "2": {"name": "inner", "category": "lib", "parent": 1}}
    (tmp_path / "in.json").write_text(json.dumps({"traceEvents": events, "stackFrames": frames}))
    assert cli("export", tmp_path / "in.json", "--to", "sqlite", "-o", tmp_path / "out.db").returncode == 0
    answers = {
        "SELECT format, start_ns, end_ns FROM trace": [("chrome", 0, 10_000)],
        "SELECT name, duration_ns, self_ns, depth, json_extract(args, '$.url') FROM spans": [
            (name, 10_000, 7000, 0, "é"),
            ("child", 3000, 3000, 1, None),
        ],
        "SELECT tid FROM instants JOIN threads ON thread = threads.id": [(str(2**64 - 1),)],
        "SELECT name, start_ns, value FROM counters": [("heap", 3000, 1.5)],
        "SELECT t.name, direction FROM flows JOIN threads t ON thread = t.id": [("main", "out"), ("main", "in")],
        "SELECT a.name, b.name, to_ns - from_ns FROM arrows"
        " JOIN spans a ON a.id = from_event JOIN spans b ON b.id = to_event": [("child", name, 4000)],
        "SELECT s.name, p.name FROM spans s JOIN spans p ON s.parent = p.id": [("child", name)],
        "SELECT stack, weight FROM samples JOIN stacks USING (frame)": [("outer;inner", 1)],
        "SELECT f.function, f.module, p.function, p.parent, weight FROM samples"
        " JOIN frames f ON frame = f.id JOIN frames p ON f.parent = p.id": [("inner", "lib", "outer", None, 1)],
        "PRAGMA foreign_key_check": [],
    }
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        assert {query: database.execute(query).fetchall() for query in answers} == answers
