from random import Random

import numpy as np
import pytest
from naive import random_events, spans_of

from tracedive.analysis.events.listing import list_events
from tracedive.analysis.scope.selection import Scope
from tracedive.analysis.timeline import navigation
from tracedive.analysis.timeline.cells import Window, counter_levels, matched_cells, row_cells
from tracedive.index.building import lanes, nesting, pairing


def random_index(load, seed):
    random = Random(seed)
    events = random_events(random, random.choice([30, 1500]))
    trace = load(events, block_rows=random.choice([90, 5000]))
    listed = trace.index.events(list_events(trace.index, Scope()).ids(0, 10**6))
    columns = ("id", "row", "start", "end", "name")
    return random, events, trace.index, list(zip(*(listed[key].tolist() for key in columns), strict=True))


@pytest.mark.parametrize("seed", range(15))
def test_a_cell_is_blank_exactly_when_nothing_is_in_it(load, seed):
    random, _, index, events = random_index(load, seed)
    rows = np.arange(len(index.rows))
    for _ in range(6):
        step = random.choice([300, 1000, 7000, 400_000])
        window = Window(random.randint(index.header.start_ns - step, index.header.end_ns), step, 20)
        where = random.choice(["", "name=a"])
        filled, busy = np.zeros((len(rows), 20), bool), np.zeros((len(rows), 20))
        for _, row, start, end, name in events:
            for cell in range(20) if not where or index.string(name) == "a" else ():
                low, high = window.time_of(cell), window.time_of(cell + 1)
                filled[row, cell] |= start < high and (end > low or start >= low)
                busy[row, cell] += max(min(end, high) - max(start, low), 0) / step
        cells = row_cells(index, rows, window, where)
        assert ((cells.event >= 0) == filled).all()
        assert not where or (matched_cells(index, rows, window, where) == filled).all()
        assert np.allclose(cells.busy.sum(axis=1), busy.sum(axis=1))


@pytest.mark.parametrize("seed", range(20, 35))
def test_the_next_event_is_the_next_of_the_sorted_events(load, seed):
    random, _, index, events = random_index(load, seed)
    for _ in range(12 * bool(events)):
        rows = sorted(random.sample(range(len(index.rows)), random.randint(1, len(index.rows))))
        where, count = random.choice(["", "name=a"]), random.choice([1, 2, 70, -1, -3, -200])
        ordered = sorted((start, row, id, name) for id, row, start, _, name in events if row in rows)
        place = random.randrange(len(ordered))
        time, _, current, _ = ordered[place]
        if random.random() < 0.5:
            beyond = ordered[place + 1 :] if count > 0 else ordered[:place][::-1]
        else:
            current = None
            beyond = [e for e in ordered if e[0] >= time] if count > 0 else [e for e in ordered if e[0] < time][::-1]
        ids = [id for _, _, id, name in beyond if not where or index.string(name) == "a"][: abs(count)]
        assert navigation.step(index, np.array(rows), time, current, count, Scope(where=where)) == (ids or [None])[-1]


@pytest.mark.parametrize("seed", range(40, 46))
def test_parents_and_longest_children_match_the_naive_model(load, seed):
    _, source, index, events = random_index(load, seed)

    def shape(id):
        event = index.events(id)
        return int(event["start"][0]), int(event["end"][0]), int(event["depth"][0])

    children = {}
    for span in spans_of(source):
        lengths = [child.inside() for child in span.children]
        children.setdefault((span.start, span.end, span.depth), []).append(max(lengths, default=None))
    for id, *_ in events[:150]:
        if index.events(id)["kind"][0] == 0:
            child = navigation.longest_child(index, id)
            assert (None if child is None else shape(child)[1] - shape(child)[0]) in children[shape(id)]
            assert child is None or navigation.parent(index, child) == id


def test_a_counter_holds_its_value_and_keeps_its_peaks(load):
    values = [7 if n == 777 else n // 1000 for n in range(3000)]
    index = load([{"ph": "C", "name": "c", "ts": 100 + n, "args": {"value": v}} for n, v in enumerate(values)]).index
    [levels] = counter_levels(index, np.array([0]), Window(-400_000, 500_000, 9)).tolist()
    assert str(levels) == "[nan, 0.0, 7.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0]"


def test_past_the_limits_spans_keep_their_durations_and_a_problem_says_so(load, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_OVERLAP_LANES", 3)
    monkeypatch.setattr(nesting, "MAX_DEPTH", 10)
    monkeypatch.setattr(pairing, "MAX_OPEN", 20)
    overlapping = [{"ph": "X", "name": "wide", "tid": 1, "ts": 2 * n, "dur": 500} for n in range(200)]
    trace = load(overlapping + [{"ph": "B", "name": "deep", "tid": 2, "ts": n} for n in range(100)], block_rows=16)
    totals = {row["name"]: row["total_ns"] for row in trace.stats()}
    assert totals == {"wide": 200 * 500_000, "deep": sum(898 - n for n in range(100)) * 1000}
    problems = {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}
    assert problems["too_crowded"] == 197 + 89
    assert "too_many_open" in problems
    pile = np.flatnonzero(trace.index.rows.lane == lanes.PILE)
    cells = row_cells(trace.index, pile, Window(0, 100_000, 10))
    assert (cells.event >= 0).tolist() == [[True] * 9 + [False]] * 2
