"""What a reader gives to its sink is what the index holds."""

from random import Random

import numpy as np
import pytest
from by_hand import ByHand

from tracedive.core.columns import complete
from tracedive.core.external_sort import split_runs
from tracedive.core.model import Anchor, ClockId, Edge, FrameKind, Kind, Role, Thread, Track
from tracedive.index.budget import Budget
from tracedive.index.reading.store import BlockEvents


def rows_of(index, kind, *columns):
    blocks = [BlockEvents(index, block) for block in index.find_blocks([kind])]
    return sorted(row for block in blocks for row in zip(*(block[name].tolist() for name in columns), strict=True))


def unsealed(index):
    return int(index.blocks["count"][index.header.sealed_blocks :].sum())


@pytest.mark.parametrize("seed", range(6))
def test_cpu_time_of_spans_and_of_their_children(tmp_path, seed):
    random, trace = Random(seed), ByHand(tmp_path, Budget(1, [8, 40, 1000][seed % 3]))
    [track], stack, expected, clock = trace.out.own_tracks([Thread(1, 1)]), [], [], 0
    for now in range(0, 7000, 10):
        clock += random.choice([0, 0, 7])
        told = clock if random.random() < 0.8 else -1
        if not stack or (len(stack) < 6 and random.random() < 0.5):
            stack.append({"start": now, "clock": told, "children": 0, "paired": random.random() < 0.6})
            if stack[-1]["paired"]:
                trace.out.edges([now], Edge.BEGIN, cpu=told, track=track, locator=now)
            continue
        span = stack.pop()
        cpu = told - span["clock"] if min(told, span["clock"]) >= 0 else -1
        if span["paired"]:
            trace.out.edges([now], Edge.END, cpu=[told], track=track, locator=now)
        else:
            trace.out.spans([span["start"]], now - span["start"], cpu=cpu, track=track, locator=now)
        expected.append((span["start"], cpu, cpu - span["children"] if cpu >= 0 else -1))
        if stack:
            stack[-1]["children"] += cpu if cpu >= 0 else span["children"]
        if random.random() < 0.05:
            trace.snapshot()
    expected += [(span["start"], -1, -1) for span in stack if span["paired"]]
    for index in trace.snapshot(), trace.whole():
        assert rows_of(index, Kind.SPAN, "start", "cpu", "self_cpu") == sorted(expected)


def test_a_cpu_clock_that_goes_back_tells_nothing(tmp_path):
    trace = ByHand(tmp_path, Budget(1))
    [track] = trace.out.own_tracks([Thread(1, 1)])
    trace.out.edges([0, 10, 20, 30], [Edge.BEGIN, Edge.END] * 2, cpu=[9, 5, 5, 5], track=track)
    trace.out.instants([40], track=track)
    index = trace.whole()
    assert rows_of(index, Kind.SPAN, "start", "cpu") == [(0, -1), (20, 0)]
    assert rows_of(index, Kind.INSTANT, "cpu") == [(-1,)]


@pytest.mark.parametrize(("has_cpu", "most"), [(False, 26), (True, 34)])
def test_room_that_a_span_takes(tmp_path, has_cpu, most):
    """Start 5, duration 4, children 4, locator 4, to its end 1, name 2, depth 1, pages 1; and CPU time twice 4."""
    trace, count = ByHand(tmp_path, Budget(1)), 40_000
    times, names = np.arange(count * 2) * 1_000_000, trace.out.strings(list(map(str, range(300))))
    edges = np.resize([Edge.BEGIN, Edge.BEGIN, Edge.END, Edge.END], len(times))
    fields = {"name": np.where(edges, 0, np.resize(names, len(times))), "locator": np.arange(len(times)) * 50}
    trace.out.edges(times, edges, cpu=times // 2 if has_cpu else -1, track=trace.out.track(Track(0)), **fields)
    assert trace.whole().path.stat().st_size < most * count


def test_the_last_clock_given_is_that_of_the_source(tmp_path):
    trace, anchor = ByHand(tmp_path, Budget(1)), Anchor(np.int64(5), ClockId.WALL, 1_798_908_790_231_729_000, 3000)
    trace.out.instants([1], track=trace.out.track(Track(0)))
    assert trace.snapshot().header.sources[0].clock is ClockId.UNKNOWN
    trace.out.clock(ClockId.SCHEDULER)
    trace.snapshot()
    trace.out.clock(ClockId.MONOTONIC, anchor)
    index = trace.whole()
    source = index.header.sources[index.catalog.tracks[0].source]
    assert (source.clock, source.anchors) == (ClockId.MONOTONIC, (anchor,))


@pytest.mark.parametrize("seed", range(8))
def test_rows_come_back_in_order_up_to_each_bound(tmp_path, seed):
    random, out = Random(seed), ByHand(tmp_path, Budget(1, most := [4, 60, 2000][seed % 3])).out
    given, found, runs, bound = [], [], [], -50
    for step in range(12):
        for _ in range(random.randrange(4)):
            rows = [(bound + random.randrange(40), len(given) + n, 0) for n in range(random.choice([0, 1, most]))]
            random.shuffle(rows)
            given += rows
            table = dict(zip(("time", "serial", "zero"), np.array(rows, int).reshape(-1, 3).T, strict=True))
            runs += out.sorted_runs(table, "time", "serial")
        bound += random.randrange(30)
        ready, runs = split_runs(runs, bound if step < 11 else None)
        for table in out.in_order(ready):
            found += zip(*(values.tolist() for values in table.values()), strict=True)
            table["zero"][0] = 1
        assert found == sorted(row for row in given if row[0] < bound or step == 11)


def test_a_mistyped_column_is_an_error(tmp_path):
    trace = ByHand(tmp_path, Budget(1))
    with pytest.raises(KeyError, match="nmae"):
        trace.out.instants([1], track=0, nmae=1)
    with pytest.raises(KeyError, match="tiem"):
        complete({"tiem": [1]}, ["time"])
    trace.out.instants([1], track=trace.out.track(Track(0)))
    with pytest.raises(KeyError, match="lenght"):
        rows_of(trace.whole(), Kind.INSTANT, "lenght")


def test_threads_that_have_gone_quiet_are_sealed_and_can_come_back(tmp_path):
    trace, spans, states = ByHand(tmp_path, Budget(1, 400)), [], []

    def live(tid, start):
        thread = trace.out.thread(Thread(1, tid))
        own, state = trace.out.tracks([Track(thread), Track(thread, Role.STATE)]).tolist()
        trace.out.spans([start, start + 1], [9, 2], track=own)
        trace.out.activities([start, start + 4], [4, 5], track=state)
        spans.extend([(own, start, 0, 7), (own, start + 1, 1, 2)])
        states.extend([(state, start, 0, 4), (state, start + 4, 0, 5)])

    for tid in range(1500):
        live(tid, tid * 10)
        if tid % 50 == 49:
            assert unsealed(index := trace.snapshot()) < 1000
    live(3, 39)  # straight after its last events
    live(5, 20)  # and before them
    for index in trace.snapshot(), trace.whole():
        assert rows_of(index, Kind.SPAN, "track", "start", "depth", "self") == sorted(spans)
        assert rows_of(index, Kind.ACTIVITY, "track", "start", "depth", "self") == sorted(states)


def test_snapshots_share_their_large_tables(tmp_path):
    trace, snapshots = ByHand(tmp_path, Budget(1, 400, chunk_bytes=1000)), []
    for step in range(3):
        texts = [f"{step} {n} {'x' * 100}" for n in range(1000)]
        frames = trace.out.frames(trace.out.strings(texts), 0, FrameKind.NATIVE)
        trace.out.samples([step], trace.out.stacks(frames, np.array([1000])), track=trace.out.track(Track(0)))
        snapshots.append((trace.snapshot(), texts))
    trace.out.string("later")
    for step, (index, texts) in enumerate(snapshots):
        assert index.path.stat().st_size < 10_000
        assert index.string_count == 1 + 1000 * (step + 1)
        assert index.strings(index.frames["name"][index.stack_frames[-1000:]].astype(int)) == texts


def test_other_names_are_in_a_view_of_their_own(tmp_path):
    trace = ByHand(tmp_path, Budget(1))
    trace.out.instants([1], track=trace.out.track(Track(0)), name=(name := trace.out.string("0x10")))
    index = trace.whole()
    renamed = index.renamed({name: "main"})
    assert (index.string(name), index.ids_of("main")) == ("0x10", [])
    del index
    assert (renamed.string(name), rows_of(renamed, Kind.INSTANT, "name")) == ("main", [(name,)])
