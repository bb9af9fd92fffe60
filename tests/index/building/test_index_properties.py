import json
from collections import Counter
from random import Random

import numpy as np
import pytest
from naive import random_events, spans_of, statistics_of

from tracedive.analysis.events import listing, ordering
from tracedive.analysis.scope.selection import Scope
from tracedive.core import hash_ids
from tracedive.core.columns import sort_order
from tracedive.core.recent_ids import RecentIds
from tracedive.index.reading import ranking, tally


def random_trace(load, seed):
    random = Random(seed)
    events = random_events(random, count := random.choice([5, 80, 500]))
    sizes = {
        "jobs": random.choice([1, 2, 3]),
        "block_rows": max(random.choice([7, 50, 700]), count // 12),
        "piece_bytes": random.choice([1500, 20_000]),
        "chunk_bytes": random.choice([1 if count < 500 else 200, 700, 100_000]),
    }
    text = json.dumps({"traceEvents": events}, indent=random.choice([None, 1]))
    return random, events, load(text.encode(), **sizes)


@pytest.mark.parametrize("seed", range(30))
def test_pairing_depth_and_self_time_match_the_naive_model(load, seed):
    _, events, trace = random_trace(load, seed)
    found = [e for e in trace.events(args=False) if e.kind == "span"]
    assert sorted(
        (e.start_ns, e.duration_ns, e.name, e.tid, e.depth, e.self_ns, e.unfinished) for e in found
    ) == sorted((s.start, s.inside(), s.name, s.tid, s.depth, s.own(), s.unfinished) for s in spans_of(events))


@pytest.mark.parametrize("seed", range(100, 116))
def test_scoped_statistics_match_the_naive_model(load, seed, monkeypatch):
    monkeypatch.setattr(ranking, "RUN_KEYS", 16)
    monkeypatch.setattr(ranking, "_STRIDE", 3)
    monkeypatch.setattr(ranking, "_SAMPLES_PER_STRETCH", 4)
    monkeypatch.setattr(tally, "GROUP_BITS", 2)
    random, events, trace = random_trace(load, seed)
    spans, info = spans_of(events), trace.info()
    assert {row["name"]: row for row in trace.stats()} == statistics_of(spans)
    for _ in range(6):
        low, high = sorted(random.randint(0, (info["end_ns"] - info["start_ns"]) // 500) * 500 for _ in range(2))
        shortest = random.choice([0, 2])
        rows = trace.stats(range=f"{low}ns..{high}ns", where=f"!b dur>={shortest}us")
        kept = [span for span in spans if span.name != "b" and span.inside() >= shortest * 1000]
        assert {row["name"]: row for row in rows} == statistics_of(
            kept, info["start_ns"] + low, info["start_ns"] + high
        )


@pytest.mark.parametrize("seed", range(200, 212))
def test_any_stretch_of_a_listing_is_that_stretch_of_the_sorted_events(load, seed, monkeypatch):
    monkeypatch.setattr(ordering, "WINDOW", 5)
    monkeypatch.setattr(ranking, "RUN_KEYS", 16)
    random, events, trace = random_trace(load, seed)
    expected = sorted((-span.inside(), span.start) for span in spans_of(events))
    found = listing.list_events(trace.index, Scope(where="kind:span"), "duration")
    assert len(found) == len(expected)
    for _ in range(8):
        first, stop = sorted(random.randint(0, len(expected)) for _ in range(2))
        part = trace.index.events(found.ids(first, stop))
        assert list(zip(-part["duration"], part["start"], strict=True)) == expected[first:stop]
        assert [found.place_of(id) for id in part["id"][:1]] == list(range(first, stop))[:1]
        assert [id for some in found.batches(stop) for id in some["id"]] == found.ids(0, stop).tolist()


def test_samples_with_no_times_are_listed_in_the_order_of_their_file(load, monkeypatch):
    """Their starts, durations and depths are all constants."""
    monkeypatch.setattr(ordering, "WINDOW", 5)
    monkeypatch.setattr(ranking, "_LEAST_CONSTANT_RUN", 4)
    trace = load(b"".join(b"main;f%d %d\n" % (n % 3, n) for n in range(1, 70)), block_rows=16)
    assert [event.value for event in trace.events(top=20)] == list(range(1, 21))
    assert trace.index.events(listing.list_events(trace.index, Scope()).ids(30, 50))["value"].tolist() == [
        *range(31, 51)
    ]
    assert {row["name"]: row["self"] for row in trace.top()}["f0"] == sum(range(3, 70, 3))


@pytest.mark.parametrize("seed", range(30))
def test_sort_order_is_a_stable_lexical_sort(seed):
    random = np.random.default_rng(seed)
    spreads = random.choice([1, 3, 1 << 20, 1 << 50, 1 << 62], 3)
    keys = [random.choice(random.integers(-s, s, 20), 500) + random.integers(0, 3, 500) for s in spreads]
    assert np.arange(500)[sort_order(*keys)].tolist() == np.lexsort(keys[::-1]).tolist()


def test_hashes_keep_their_numbers_when_levels_move_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(hash_ids, "_HASHES_ON_DISK", 64)
    ids, random, expected = hash_ids.HashIds(tmp_path), Random(1), {}
    for _ in range(50):
        hashes = random.sample(range(-400, 400), 30)
        assert ids.assign(np.array(hashes))[0].tolist() == [expected.setdefault(h, len(expected)) for h in hashes]


def test_sums_and_percentiles_past_int64(load):
    lengths = [3 * 10**15 + n for n in range(8)]
    trace = load([{"ph": "X", "name": "long", "tid": n, "ts": 0, "dur": length} for n, length in enumerate(lengths)])
    [row] = trace.stats()
    assert (row["total_ns"], row["p50_ns"]) == (sum(lengths) * 1000, lengths[3] * 1000)
    assert row["mean_ns"] == sum(lengths) * 1000 // 8


def test_a_flood_of_strings_keeps_one_id_for_each(load):
    details = [f"/file/{n % 9000}" for n in range(18_000)] + ["ab", "\u6261", "/file/7"]
    events = [{"ph": "i", "name": "open", "ts": n, "args": {"detail": detail}} for n, detail in enumerate(details)]
    rows = load(events, piece_bytes=700_000).stats("instants", by="detail")
    assert {row["name"]: row["count"] for row in rows} == Counter(details)


@pytest.mark.parametrize("bits", [7, 15, 31, 32, 39, 40, 47, 48, 55])
def test_times_of_every_width_are_kept(load, bits):
    random = Random(bits)
    times = sorted({0, 1 << bits, *(random.randrange(1 << bits) for _ in range(50))})
    text = b"".join(b'{"ph":"X","name":"a","ts":%d.%03d,"dur":0}\n' % divmod(time, 1000) for time in times)
    trace = load(text)
    assert [event.start_ns for event in trace.events()] == times
    assert [event.start_ns for event in trace.events(range=f"{times[9]}ns..{times[20]}ns")] == times[9:21]


def test_recent_ids_are_kept_as_the_table_grows():
    hashes = np.random.default_rng(2).integers(0, 1 << 64, 50_000, np.uint64)
    recent, ids = RecentIds(), np.arange(1, len(hashes) + 1)
    for rows in np.array_split(np.arange(len(hashes)), 100):
        recent.add(hashes[rows], ids[rows])
    found = recent.find(hashes)
    assert ((found == 0) | (found == ids)).all()
    assert (found[:500] == 0).mean() < 0.25  # they have been moved each time, into at least four slots for each


def test_recent_ids_settle_down_and_are_never_wrong():
    hashes = np.random.default_rng(1).integers(0, 1 << 64, 3000, np.uint64)
    recent, ids = RecentIds(slot_bits=14), np.arange(1, 3001)
    for _ in range(4):
        found = recent.find(hashes)
        assert ((found == 0) | (found == ids)).all()
        recent.add(hashes[found == 0], ids[found == 0])
    assert (recent.find(hashes) == 0).mean() < 0.03  # one slot each would lose about 3000 / 2**14 / 2 = 9%
    recent.add(hashes, -ids)
    assert not (recent.find(hashes) > 0).any()


def test_sort_order_joins_long_stretches_that_are_in_order():
    random = np.random.default_rng(0)
    times = np.concatenate([*random.permutation(np.arange(40_000).reshape(8, -1) // 2), random.integers(0, 20_000, 9)])
    tracks = times // 7000 % 2
    assert np.array_equal(sort_order(tracks, times), np.lexsort((times, tracks)))
