"""Busy time, and the names of runs, against plain models that look at every nanosecond and every event."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from tracedive.analysis.scope.selection import Scope, select
from tracedive.analysis.timeline.busy import busy_of
from tracedive.analysis.timeline.cells import Window
from tracedive.analysis.timeline.landmarks import bulk
from tracedive.analysis.timeline.runs import changes, leaders
from tracedive.core.model import Kind

US = 1000


def span(name, start, length, tid=1, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": start, "dur": length, **more}


def calls(random, start, end, tid, depth=0):
    """Spans that nest. Only the innermost wait, and none is so long that it would be a wrapper."""
    time = start + random.randint(1, 3)
    while (length := random.randint(1, 60 >> 2 * depth)) < end - time:
        children = (
            list(calls(random, time, time + length, tid, depth + 1)) if depth < 2 and random.random() < 0.6 else []
        )
        yield span(random.choice(["draw", "parse", *(() if children else ("poll", "futex"))]), time, length, tid)
        yield from children
        time += length + random.randint(1, 9)


def thread_ids(index):
    return {thread.tid: id for id, thread in enumerate(index.catalog.threads)}


@pytest.mark.parametrize("seed", range(12))
def test_busy_time_is_inside_spans_less_waits_and_wrappers(load, seed):
    random, events, is_busy = Random(seed), [], np.zeros((3, 40_000), bool)
    for tid in (1, 2):
        wrappers = random.randint(0, 3)
        own = [*calls(random, 0, 300, tid), *calls(random, 400, 39_000, tid), *calls(random, 39_600, 39_999, tid)]
        events += [span(f"main{n}", 350 + n, 39_200 - 2 * n, tid) for n in range(wrappers)] + own
        for event in own:  # parents come first
            is_busy[tid, event["ts"] : event["ts"] + event["dur"]] = event["name"] not in ("poll", "futex")
    index = load(events, block_rows=random.choice([300, 100_000])).index
    busy, ids = busy_of(index), thread_ids(index)
    assert [busy.total[ids[tid]] for tid in (1, 2)] == (is_busy[1:].sum(axis=1) * US).tolist()
    for _ in range(8):
        step, start = random.choice([1, 7, 100, 900]), random.randrange(4000)
        expected = is_busy[1:, start : start + 40 * step].reshape(2, 40, step).sum(axis=2) * US
        lines = np.full(len(ids), -1)
        lines[[ids[1], ids[2]]] = 0, 1
        window = Window(start * US, step * US, 40)
        assert busy.load(lines, window, 2, exact=True) == pytest.approx(expected, abs=1e-3)
        assert busy.load(lines, window, 2).sum() == pytest.approx(expected.sum(), rel=0.05)
        assert busy.between(window.start_ns, window.end_ns)[ids[2]] == expected[1].sum()


def test_cpu_time_comes_before_spans(load):
    events = [span("loop", 0, 1000, tdur=130), span("a", 10, 100, tdur=20), span("poll", 200, 500, tdur=10)]
    index = load([*events, span("b", 20, 50, tdur=15), span("c", 800, 100, tdur=100)]).index
    lines = np.zeros(len(index.catalog.threads), int)
    assert busy_of(index).total.max() == 130 * US
    assert busy_of(index).load(lines, Window(0, 200 * US, 5), 1, exact=True)[0] == pytest.approx(
        np.array([20, 4, 4, 2, 100]) * US
    )


@pytest.mark.parametrize("seed", range(6))
def test_cpu_time_counts_once_when_some_spans_lack_it(load, seed):
    random = Random(seed)
    events, is_running = list(calls(random, 0, 9000, 1)), np.array([random.random() < 0.6 for _ in range(9000)])
    owners = np.full(len(is_running), "", object)
    for event in events:  # parents come first
        if random.random() < 0.6:
            during = slice(event["ts"], event["ts"] + event["dur"])
            event["tdur"], owners[during] = int(is_running[during].sum()), event["name"]
    expected = Counter(owners[is_running & (owners != "")])
    index = load(events, block_rows=random.choice([20, 100_000])).index
    found = Counter()
    for spans in select(index, Scope(), [Kind.SPAN]):
        for name, work in zip(index.strings(spans["name"]), busy_of(index).own_work(spans), strict=True):
            found[name] += work / US
    assert found == expected
    assert busy_of(index).total.sum() == expected.total() * US


def test_the_scheduler_comes_before_both(load):
    switch = "t-{0} [000] .... {1}: sched_switch: prev_comm=t prev_pid={0} prev_prio=1 prev_state=S ==> next_comm=t next_pid={2} next_prio=1\n"  # noqa: E501
    mark = "t-7 [000] .... {}: tracing_mark_write: {}\n"
    lines = [switch.format(0, "1.000000", 7), mark.format("1.001000", "B|7|draw"), switch.format(7, "1.004000", 0)]
    lines += [switch.format(0, "1.090000", 7), mark.format("1.091000", "E|7"), switch.format(7, "1.092000", 0)]
    index = load("".join(lines).encode()).index
    assert busy_of(index).total.sum() == busy_of(index).total[thread_ids(index)[7]] == 6000 * US


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("names", [("openat", "poll", "brk", "futex"), ("openat", "poll")], ids=["all", "filtered"])
def test_between_system_calls_a_thread_is_busy_if_all_are_logged(load, seed, names):
    random, lines, time, is_busy = Random(seed), [], 0, np.zeros(40_000, bool)
    for name in random.choices(names, k=600):
        if lines:
            is_busy[time : (time := time + random.randint(1, 30))] = "brk" in names
        lines.append(f"7 100.{time:06} {name}(3) = 0 <0.{(length := random.randint(1, 30)):06}>\n")
        is_busy[time : (time := time + length)] = name in ("openat", "brk")
    index = load("".join(lines).encode()).index
    busy, window = busy_of(index), Window(index.header.start_ns + 123 * US, 500 * US, 40)
    assert busy.total.sum() == is_busy.sum() * US
    found = busy.load(np.zeros(len(busy.total), int), window, 1, exact=True)[0]
    assert found == pytest.approx(is_busy[123:20_123].reshape(40, 500).sum(axis=1) * US, abs=1e-3)


def test_idle_samples_are_not_work(load):
    names = ["draw", "__poll", "draw", "__futex_abstimed_wait_common", "parse"] * 20
    text = "".join(f"app 7 1.{ms:03}000: probe:tick:\n\t1000 {name} (/bin/app)\n\n" for ms, name in enumerate(names))
    assert busy_of(load(text.encode()).index).total.sum() == 60_000 * US


def test_a_long_read_is_a_wait_and_a_lone_long_call_is_work(load):
    index = load(
        [span("read", 0, 900), span("read", 1000, 1100), span("main", 0, 5000, 2), span("f", 1, 4990, 2)]
    ).index
    assert [busy_of(index).total[thread_ids(index)[tid]] for tid in (1, 2)] == [900 * US, 4990 * US]


@pytest.mark.parametrize("seed", range(8))
def test_a_run_is_led_by_the_two_names_with_most_of_its_time(load, monkeypatch, seed):
    random, events, time = Random(seed), [], 0
    for _ in range(6):
        weights = [random.random() ** 4 for _ in "abcd"]
        for name in random.choices("abcd", weights, k=random.randint(50, 1500)):
            events.append(span(name, time, length := random.randint(1, 9)))
            time += length + 1
    index = load(events, block_rows=random.choice([700, 100_000])).index
    [row] = np.flatnonzero(index.rows.kind == Kind.SPAN)
    ends = np.sort([random.sample(range(-9, time + 9), 2) for _ in range(40)])
    monkeypatch.setattr("tracedive.analysis.timeline.runs._MANY_ENTRIES", random.choice([0, 10, 1000]))
    found = leaders(index, np.full(len(ends), row), *(ends.T * US))
    for (start, end), leading in zip(ends, found, strict=True):
        times, counts = Counter(), Counter()
        for event in events:
            if start <= event["ts"] < end:
                times[event["name"]] += event["dur"] * US
                counts[event["name"]] += 1
        assert [leader.time for leader in leading] == [time for _, time in times.most_common(2)]
        for name, *figures in leading:
            name = index.string(name)
            assert figures == [counts[name], times[name], pytest.approx(times[name] / times.total())]


def test_a_run_ends_where_another_name_holds_for_some_cells():
    assert changes([1, 1, 1, 1, 2, 1, 1, 1, 1, -1, 3, 3, -1, 3, 3, 1]) == [10]


def test_a_stray_event_lies_outside_the_bulk(load):
    events = [span("a", 10**9 + 10 * n, 5) for n in range(100)]
    assert bulk(load(events).index) is None
    assert bulk(load([span("early", 0, 1), *events]).index) == (10**12, 10**12 + 995 * US, 1)
    assert bulk(load([*events, span("late", 10**10, 1, 2)]).index) == (10**12, 10**12 + 995 * US, 1)


def test_many_threads_are_added_up_in_turns(load, monkeypatch):
    monkeypatch.setattr("tracedive.analysis.timeline.busy._ROWS_AT_ONCE", 2)
    spans = [{"ph": "X", "name": "f", "tid": t, "ts": 10 * n, "dur": t} for t in range(1, 8) for n in range(10)]
    index = load(spans).index
    tids = [thread.tid for thread in index.catalog.threads]
    busy = busy_of(index).between(20_000, 50_000)
    assert {tid: time for tid, time in zip(tids, busy, strict=True) if time} == {t: 3000 * t for t in range(1, 8)}
    assert busy_of(index).between(20_000, 50_000, np.array([tids.index(5)]))[tids.index(5)] == 15_000
