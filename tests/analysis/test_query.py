"""The API asks all that a command can, and the kinds of statistics declare their columns."""

import json
from dataclasses import replace

import msgspec
import pytest
from paths import TRACES
from screen import explore

from tracedive.analysis import TraceError, open_trace
from tracedive.analysis.query import Query
from tracedive.analysis.scope.selection import Scope
from tracedive.analysis.tables import kinds
from tracedive.cli import options

FOLDED = b"main;parse;read 20\nmain;parse 10\nmain;draw;draw;read 5\nmain;draw 40\n"


def samples(*runs):
    """`perf script` text, from the function, module and count of each run of samples."""
    frames = [(name, module) for name, module, count in runs for _ in range(count)]
    lines = (
        f"app 7 1.{ms:03}000: cycles:\n\t1000 {name} (/lib/{module})\n\n" for ms, (name, module) in enumerate(frames)
    )
    return "".join(lines).encode()


def shape(rows):
    return [(row["depth"], row["name"], row["total"]) for row in rows]


def test_the_tree_takes_callers_and_transforms(load):
    trace = load(FOLDED)
    assert shape(trace.tree(callers="read", top=3)) == [(0, "read", 25), (1, "parse", 20), (2, "main", 20)]
    assert shape(trace.tree(transforms=["focus draw", "fold-recursion"])) == [(0, "draw", 45), (1, "read", 5)]
    assert [(row["name"], row["self"]) for row in trace.top(transforms=["remove read"], top=2)] == [
        ("draw", 45),
        ("parse", 30),
    ]


def test_an_export_takes_transforms(load, tmp_path):
    assert load(FOLDED).export(tmp_path / "out", "folded", transforms=["hide draw"]) == 3
    assert sorted((tmp_path / "out").read_text().splitlines()) == ["main;parse 10", "main;parse;read 20"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda trace, _: trace.tree(transforms=["focus raed"]), "nothing here is named 'raed'"),
        (lambda trace, _: trace.top(transforms=["hide raed"]), "nothing here is named 'raed'"),
        (lambda trace, _: trace.top(transforms=["zoom"]), "choose from focus NAME"),
        (lambda trace, _: trace.tree(invert=True, callers="read"), "either invert or callers"),
        (lambda trace, path: trace.export(path, "chrome", transforms=["hide draw"]), "callgrind or folded"),
        (lambda trace, _: trace.stats("span"), "choose from spans"),
    ],
)
def test_a_mistake_is_an_error(load, tmp_path, ask, message):
    with pytest.raises(TraceError, match=message):
        ask(load(FOLDED), tmp_path / "out")


def test_the_tree_of_spans_can_go_by_another_key(load):
    spans = [("a", "io", 0, 10), ("b", "io", 20, 5), ("c", "ui", 30, 7)]
    trace = load([{"ph": "X", "pid": 1, "tid": 1, "name": n, "cat": c, "ts": t, "dur": d} for n, c, t, d in spans])
    assert [(row["name"], row["total_ns"]) for row in trace.tree(by="category")] == [("io", 15_000), ("ui", 7_000)]


def test_the_command_and_the_api_agree(cli):
    path = TRACES / "chrome/uftrace-four-threads.json"
    printed = json.loads(cli("tree", path, "--callers", "cmp", "--remove", "request", "--json").stdout)
    with open_trace(path) as trace:
        assert printed == list(trace.tree(callers="cmp", transforms=["remove request"]))
    assert printed[0]["count"] == 236


def test_the_options_offer_every_kind():
    assert tuple(kind.name for kind in kinds.KINDS) == options.KINDS


@pytest.mark.parametrize("field", [{"sort": "totl_ns"}, {"compared": ("self",)}, {"in_rules": {"p99": "p99"}}])
def test_a_kind_cannot_name_a_column_that_it_lacks(field):
    with pytest.raises(KeyError, match="spans have no column"):
        replace(kinds.SPANS, **field)


def test_a_table_cannot_have_a_column_that_its_kind_lacks(load):
    trace = load([{"ph": "X", "pid": 1, "tid": 1, "name": "a", "ts": 0, "dur": 1}])
    kind = replace(kinds.INSTANTS, add_up=kinds.SPANS.add_up)
    with pytest.raises(KeyError, match="instants have no column max_ns"):
        Query(trace, Scope()).stats(kind).rows()


def test_a_compared_function_keeps_its_name_and_module_apart(load):
    """One name reads as if it had a module, and one module is only in the old trace."""
    old = load(samples(("init", "gone.so", 6), ("init", "app", 1), ("wait in app", "app", 3)))
    new = load(samples(("init", "app", 2), ("wait in app", "app", 8)))
    comparison = Query(new, Scope()).diff(Query(old, Scope()))
    table = comparison.rows().first
    rows = [comparison.describe(table, place)[0] for place in range(len(table))]
    assert [(row["name"], row.get("module"), row["delta_self_percent"]) for row in rows] == [
        ("init", "gone.so", -60),
        ("wait in app", None, 50),
        ("init", "app", 10),
    ]


@pytest.mark.parametrize(("sort", "first"), [("self", "big"), ("change", "small"), ("old self", "steady")])
def test_the_explorer_sorts_changes_by_any_column(tmp_path, sort, first):
    for file, durations in (("old", (100, 1, 500)), ("new", (200, 9, 500))):
        spans = enumerate(zip(("big", "small", "steady"), durations, strict=True))
        events = [{"ph": "X", "pid": 1, "tid": 1, "name": name, "ts": 1000 * n, "dur": dur} for n, (name, dur) in spans]
        (tmp_path / file).write_text(json.dumps(events))
    screen = explore(tmp_path / "new", base=str(tmp_path / "old"))
    screen.keys(f"S:sort {sort}<enter>")
    assert screen.lines[2].split()[0] == first


def test_huge_args_are_decoded_when_they_are_read(load, monkeypatch):
    monkeypatch.setattr("tracedive.analysis.events.records.HUGE_BYTES", 20)
    given = [{"n": 1}, {"nodes": list(range(30))}]
    events = list(load([{"ph": "i", "name": "a", "ts": n, "args": args} for n, args in enumerate(given)]).events())
    assert [type(msgspec.structs.asdict(event)["args"]) for event in events] == [dict, msgspec.Raw]
    assert [event.args for event in events] == given
    events[1].args["more"] = 1
    assert msgspec.structs.asdict(events[1])["args"] == given[1] | {"more": 1}
