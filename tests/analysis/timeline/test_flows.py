"""Which event each end of a flow belongs to."""

import json

import pytest

from tracedive.analysis import open_trace
from tracedive.analysis.events.listing import list_events
from tracedive.analysis.scope.selection import Scope
from tracedive.analysis.timeline.flows import flow_points, other_end, owner


def at(ph, name, tid, ts, **more):
    return {"ph": ph, "name": name, "cat": "c", "pid": 1, "tid": tid, "ts": ts, **more}


AROUND = [at("X", "Outer", 1, 0, dur=1000), at("X", "Loop", 2, 1500, dur=1000), at("X", "Later", 2, 3000, dur=10)]


def follow(trace, name, forward):
    """The names of the events that an event's flows lead to, or come from."""
    index = trace.index
    events = next(list_events(index, Scope()).batches())
    id = int(events["id"][index.strings(events["name"]).index(name)])
    ends = [owner(index, other_end(index, point, forward)) for point in flow_points(index, id, forward)]
    return index.strings(index.events(ends)["name"]) if ends else []


@pytest.mark.parametrize(
    "instant", [{"ph": "I"}, {"ph": "R"}, {"ph": "i", "s": "p"}, {"ph": "i", "s": "g"}, {"ph": "n"}]
)
@pytest.mark.parametrize("finish", [{"ph": "f", "bp": "e"}, {"ph": "f"}, {"ph": "t"}, None])
def test_a_flow_between_instants_leads_to_them(load, instant, finish):
    post, run = at("", "Post", 1, 900) | instant, at("", "Run", 2, 2000) | instant
    if finish:
        flow = [post, run, at("s", "flow", 1, 900, id=1), at("", "flow", 2, 2000, id=1) | finish]
    else:
        flow = [post | {"bind_id": 1, "flow_out": True}, run | {"bind_id": 1, "flow_in": True}]
    trace = load(AROUND + flow)
    assert follow(trace, "Post", True) == follow(trace, "Outer", True) == ["Run"]
    assert follow(trace, "Run", False) == ["Post"]
    assert follow(trace, "Later", False) == []


def test_a_span_of_the_flows_name_or_that_carries_it_wins_over_an_instant(load):
    events = [at("I", "tick", 1, 900), at("X", "Post", 1, 900, dur=5), at("s", "Post", 1, 900, id=1)]
    events += [at("X", "Run", 2, 2000, dur=9, bind_id=2, flow_out=True), at("X", "Inner", 2, 2000, dur=3)]
    events += [at("f", "Post", 2, 2005, id=1, bp="e"), at("X", "Done", 3, 2100, dur=1, bind_id=2, flow_in=True)]
    trace = load(AROUND + events)
    assert (follow(trace, "Run", False), follow(trace, "Done", False)) == (["Post"], ["Run"])
    assert follow(trace, "tick", True) == []


def test_with_no_event_at_its_time_a_flow_joins_the_span_around_it_to_the_next(load):
    trace = load([*AROUND, at("I", "near", 1, 899), at("s", "flow", 1, 900, id=1), at("f", "flow", 2, 2000, id=1)])
    assert (follow(trace, "Outer", True), follow(trace, "Later", False)) == (["Later"], ["Outer"])


def test_a_flow_leads_to_the_next_span_of_its_own_source(tmp_path):
    events = [at("X", "Post", 1, 0, dur=100), at("s", "flow", 1, 50, id=1)]
    events += [at("f", "flow", 2, 900, id=1), at("X", "Task", 2, 5000, dur=1000)]
    events = [each | {"pid": 501, "tid": 500 + each["tid"], "ts": 10**9 + each["ts"]} for each in events]
    (program := tmp_path / "app.json").write_text(json.dumps(events))
    (calls := tmp_path / "calls.log").write_text(
        "501 1000.000200 getpid() = 501 <0.000005>\n502 1000.001000 futex(0x1, FUTEX_WAIT, 0, NULL) = 0 <0.003000>\n"
    )
    assert follow(open_trace(program, calls, shift={"calls.log": 0}), "Post", True) == ["Task"]
