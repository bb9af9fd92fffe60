"""Tables with more rows than are held at once. The limits are made tiny; expected values are counted here."""

from collections import Counter
from random import Random

import pytest
from screen import explore

from tracedive.analysis import TraceError
from tracedive.analysis.tables import grouping, matching
from tracedive.index.reading import name_statistics
from tracedive.tui.views.tables import stats


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(name_statistics, "_PART_ROWS", 16)
    monkeypatch.setattr(matching, "_MATCHED_ROWS", 16)


def spans(seed):
    """Some events, and the microseconds under each name."""
    random, totals, events = Random(seed), Counter(), []
    for n in range(400):
        name, duration = f"é{random.randrange(150)}", random.randrange(1, 4)
        totals[name] += duration
        events.append({"ph": "X", "name": name, "ts": n * 10, "dur": duration, "args": {"n": n}})
    return events, totals


@pytest.mark.parametrize("top", [1, 20, 149, None])
@pytest.mark.parametrize("seed", range(3))
def test_the_first_rows_come_from_all_parts(load, seed, top):
    (before, old), (after, new) = spans(seed), spans(seed + 10)
    trace = load(after)
    expected = sorted(new.items(), key=lambda row: (-row[1], row[0]))[:top]
    assert [(row["name"], row["total_ns"] // 1000) for row in trace.stats(top=top)] == expected
    assert [row["name"] for row in trace.stats(sort="name", top=top)] == sorted(new)[:top]

    rows = trace.diff(load(before), top=top)
    assert [abs(row["delta_self_ns"]) for row in rows] == sorted(
        (abs(new[name] - old[name]) * 1000 for name in old | new), reverse=True
    )[:top]
    assert all(
        (row["old_self_ns"], row["new_self_ns"]) == (old[row["name"]] * 1000, new[row["name"]] * 1000) for row in rows
    )
    assert len({row["name"] for row in rows}) == len(rows)


def test_a_name_is_found_among_others_of_its_length(load):
    events, totals = spans(1)
    trace = load(events)
    for name, total in totals.items():
        assert trace.check(f"total({name}) == {total}us")[0]["passed"]
        assert trace.stats(where=f"name={name}")[0]["total_ns"] == total * 1000
    assert trace.stats(where="name=é999") == trace.stats(where="name=è10") == []


def test_the_explorer_keeps_the_first_rows_of_each_order(load, monkeypatch):
    monkeypatch.setattr(stats, "_MAX_ROWS", 40)
    events, totals = spans(2)
    screen = explore(load(events).index.header.origin.name).keys("S")
    assert screen.status.startswith(min(totals, key=lambda name: (-totals[name], name)))
    assert f"(1 of 40, and {len(totals) - 40} more)" in screen.status
    least = min(totals, key=lambda name: (totals[name], name))
    assert "among the first 40; & filters" in screen.keys(f"/{least}<enter>").status
    assert screen.keys("s").status.startswith(least)


def test_too_many_values_of_an_arg_are_refused(load, monkeypatch):
    trace = load(spans(3)[0])
    assert len(trace.stats(by="args.n")) == 400
    monkeypatch.setattr(grouping, "MAX_VALUES", 399)
    with pytest.raises(TraceError, match=r"args\.n has over 399 values"):
        trace.stats(by="args.n")
