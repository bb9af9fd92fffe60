"""`Trace.columns`, and the ids and parents that it shares with JSON and SQLite."""

import doctest
import json
import math
import sqlite3
from contextlib import closing
from random import Random

import numpy as np
import pytest
from exports import X
from msgspec.structs import asdict
from paths import ROOT

from tracedive.analysis import TraceError

MIXED = [
    X("frame", 0, 10, tdur=4, args={"n": 1, "ok": True, "data": {"url": "é", "size": 2}, "address": 2**60}),
    X("draw", 1, 3, args={"n": 2, "ok": False, "data": {"url": [1]}}),
    {"ph": "i", "name": "mark", "ts": 2, "pid": 1, "tid": 2, "args": {"n": 3, "ok": True, "data": None}},
    {"ph": "C", "name": "heap", "ts": 3, "pid": 1, "args": {"value": 1.5}},
]


def plain(values):
    return [None if isinstance(value, float) and math.isnan(value) else value for value in values.tolist()]


@pytest.mark.parametrize("name", ["chrome/async-and-flows.json", "ctf/kernel-and-ust", "samples/pipe-two-events.data"])
@pytest.mark.parametrize("scope", [{}, {"range": "2us.."}, {"where": "kind:state"}])
def test_columns_are_the_events(load, name, scope):
    trace = load(ROOT / "tests/traces" / name)
    columns, events = trace.columns(**scope), [asdict(event) for event in trace.events(**scope)]
    assert all(values.flags.writeable and len(values) == len(events) for values in columns.values())
    for key in events[0].keys() - {"args"} if events else ():
        none = -1 if key in ("pid", "tid", "parent") else None
        assert plain(columns[key]) == [none if event[key] is None else event[key] for event in events]


@pytest.mark.parametrize("seed", range(6))
def test_parents_are_those_that_were_planted_in_any_scope_and_form(load, cli, tmp_path, seed):
    random, events = Random(seed), []

    def plant(start, length, parent, tid, depth):
        events.append(X(name := f"s{len(events)}", start, length, tid=tid, args={"parent": parent}))
        edges = sorted(random.sample(range(start, start + length), min(length, 150 if depth == 0 else 4) // 2 * 2))
        for first, last in zip(edges[::2], edges[1::2], strict=True) if depth < 3 else ():
            plant(first, last - first, name, tid, depth + 1)

    for tid in range(1, 4):  # with an odd seed, the times of a few rows add up to more than 64 bits hold
        for start in (-(3 * 10**15) * (seed % 2) - 10**6, 3 * 10**15 * (seed % 2))[: 1 + seed % 2]:
            plant(start, 10**5, "", tid, 0)
    (path := tmp_path / "in.json").write_text(json.dumps(events))
    trace = load(path)
    whole = trace.columns(args=["parent"])
    names = dict(zip(whole["id"].tolist(), whole["name"], strict=True)) | {-1: "", None: ""}
    assert len(names) == len(events) + 2
    assert [names[id] for id in whole["parent"].tolist()] == whole["args.parent"].tolist()
    for event in trace.events(where="name:7", sort="duration"):
        assert (names[event.id], names[event.parent]) == (event.name, event.args["parent"])
    trace.export(tmp_path / "out.db", "sqlite")
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        rows = database.execute("SELECT id, coalesce(parent, -1) FROM spans").fetchall()
    assert rows == list(zip(whole["id"].tolist(), whole["parent"].tolist(), strict=True))


def test_json_has_the_same_ids_each_time(cli, tmp_path):
    (path := tmp_path / "in.json").write_text(json.dumps(MIXED))
    frame, draw, mark, _ = map(json.loads, cli("events", path, "--json").stdout.splitlines())
    assert (frame["parent"], draw["parent"], mark["parent"]) == (None, frame["id"], None)
    assert json.loads(cli("events", path, "--json", "--name", "draw").stdout) == draw


def test_an_arg_gets_the_first_type_that_holds_it_exactly(load):
    paths = ["n", "ok", "data.size", "data.url", "address", "absent"]
    columns = (trace := load(MIXED)).columns(where="-kind:counter", args=paths)
    assert [(columns[f"args.{path}"].dtype.kind, plain(columns[f"args.{path}"])) for path in paths] == [
        ("i", [1, 2, 3]),
        ("b", [True, False, True]),
        ("f", [2, None, None]),
        ("O", ["é", "[1]", ""]),
        ("O", [str(2**60), "", ""]),
        ("f", [None] * 3),
    ]
    with pytest.raises(TraceError, match="args is a list"):
        trace.columns(args=True)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(("tid", "tids"), [(5, [1, 1, 2, -1, 5]), ("gpu", ["1", "1", "2", "", "gpu"])])
def test_a_data_frame_takes_them_as_they_are(load, library, tid, tids):
    frame_of, trace = pytest.importorskip(library).DataFrame, load([*MIXED, X("late", 20, 1, tid=tid)])
    frame = frame_of(trace.columns(args=["data.url"]))
    assert (frame["tid"].to_list(), frame["duration_ns"].sum()) == (tids, 14_000)
    assert frame["args.data.url"].str.contains("é").to_list() == [True, False, False, False, False]
    assert np.nansum(frame["cpu_ns"].to_numpy()) == 4000
    assert frame_of(trace.columns(where="absent", args=["n"])).shape == (0, frame.shape[1])


def test_the_notebook_page_runs(monkeypatch):
    pytest.importorskip("pandas"), pytest.importorskip("polars")
    monkeypatch.chdir(ROOT)
    text = (ROOT / "docs/reference/notebooks.md").read_text().replace("```", "")
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "notebooks.md", None, 0))
    assert (results.failed, results.attempted > 5) == (0, True)
