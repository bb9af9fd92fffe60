"""Pairing in pass 1 must change nothing, whether it holds or is taken back."""

from collections import Counter
from random import Random

import pytest

from tracedive.index.building import early_pairs

SIZES = {"jobs": 1, "block_rows": 40, "piece_bytes": 4000}


def calls(random):
    """Begins and ends of three threads, in order of time, with some that have no partner."""
    times = sorted(random.randrange(1000) for _ in range(300))
    return [
        {"ph": random.choice("BE"), "name": f"f{n}", "tid": random.randrange(3), "ts": times[n]} for n in range(300)
    ]


def by_stack(events):
    """The duration of each span that ends, and how many ends close none."""
    stacks, durations, strays = {0: [], 1: [], 2: []}, {}, 0
    for event in sorted(events, key=lambda event: event["ts"]):
        if event["ph"] == "B":
            stacks[event["tid"]].append(event)
        elif stacks[event["tid"]]:
            begin = stacks[event["tid"]].pop()
            durations[begin["name"]] = 1000 * (event["ts"] - begin["ts"])
        else:
            strays += 1
    return durations, strays


ORDERS = {
    "by time": (lambda events: events, True),
    "by thread": (lambda events: sorted(events, key=lambda event: event["tid"]), True),
    "some written last": (lambda events: [*(e for n, e in enumerate(events) if n % 50), *events[::50]], False),
    "one with a CPU time": (lambda events: [*events[:-1], events[-1] | {"tts": 5}], False),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("seed", range(3))
def test_spans_are_those_of_a_stack_for_each_thread(load, monkeypatch, order, seed):
    verdicts, hold = [], early_pairs._hold
    monkeypatch.setattr(early_pairs, "_hold", lambda *given: verdicts.append(hold(*given)) or verdicts[-1])
    arrange, holds = ORDERS[order]
    trace = load(events := arrange(calls(Random(seed))), **SIZES)
    durations, strays = by_stack(events)
    spans = list(trace.events(args=False))
    assert {each.name: each.duration_ns for each in spans if not each.unfinished} == durations
    assert len(spans) == Counter(event["ph"] for event in events)["B"]
    assert sum(each["count"] for each in trace.info()["problems"] if each["kind"] == "unmatched_end") == strays
    assert verdicts == [holds]
