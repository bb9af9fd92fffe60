import gzip
import json
import os
from random import Random

import numpy as np
import pytest
from arrivals import kind_of, numbers, ticks, watching
from board import board, sshd  # noqa: F401
from fixture_traces import everything
from naive import spans_of
from snapshots import PADDING, recording, snapshots

from tracedive.index.budget import Budget
from tracedive.index.building import sealing
from tracedive.index.layout import split_row_key
from tracedive.parsers.chrome.reader import ChromeReader


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRACEDIVE_TEST_SEEDS", "3"))))
def test_sealed_blocks_give_what_one_pass_gives(load, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(sealing, "_RUNS_AFTER_DIRECTORY", 2)
    random = Random(seed)
    events = recording(random, 1200, [0, 0.002, 0.01][seed % 3])
    first, *rest = (json.dumps(event).encode() + b"\n" for event in events)
    data = b"".join([first, PADDING, *rest])
    sizes = [*sorted(random.sample(range(len(PADDING) + 500, len(data)), 9)), len(data)]
    *earlier, last = snapshots(tmp_path, data, sizes, Budget(1 + seed % 2, random.choice([60, 200]), 3000, 1000))
    assert sorted(
        (e.start_ns, e.duration_ns, e.name, e.depth, e.self_ns) for e in last.events(args=False) if e.kind == "span"
    ) == sorted((s.start, s.inside(), s.name, s.depth, s.own()) for s in spans_of(events))
    for trace, size in ((last, len(data)), (earlier[5], sizes[5])):
        assert everything(trace) == everything(load(data[:size]))
    assert sorted(map(repr, last.tree())) == sorted(map(repr, load(data).tree()))
    bounds, starts = last.index.rows.pages, last.index.pages["start"]
    assert set(np.flatnonzero(np.diff(starts) < 0) + 1) <= set(bounds)
    row_of_page = np.repeat(last.index.rows.key, np.diff(bounds))
    firsts = last.index.events(last.index.pages["event"])
    assert (split_row_key(row_of_page)[0] == firsts["track"]).all() and (firsts["start"] == starts).all()
    assert last.index.rows.count.sum() == last.index.pages["count"].sum() == sum(last.index.header.counts)
    assert seed % 3 or any(trace.index.header.sealed_blocks for trace in earlier)


def test_a_snapshot_reads_and_writes_only_the_new_part(tmp_path, monkeypatch):
    def noted(self, *arguments):
        piece = arguments[-2]
        with (tmp_path / "read").open("a") as log:
            print(piece.stop - piece.start, file=log)
        return scan(self, *arguments)

    scan = ChromeReader._scan
    monkeypatch.setattr(ChromeReader, "_scan", noted)
    data = ticks(12_000)
    sizes = [len(data) * step // 10 for step in range(1, 11)]
    *_, last = snapshots(tmp_path, data, sizes, Budget(1, 1000, 4000, 4000))
    assert sum(map(int, (tmp_path / "read").read_text().split())) < 1.1 * len(data)
    assert last.index.blocks["count"][last.index.header.sealed_blocks :].sum() < 1000
    assert numbers(last) == list(range(12_000))


def test_a_followed_file_grows_shrinks_and_is_replaced(tmp_path):
    (path := tmp_path / "trace").touch()
    with watching(path, follow=True) as watcher:
        assert "is empty" in watcher.until("trouble")
        with path.open("ab", buffering=0) as file:
            file.write(ticks(11)[:-20])
            assert watcher.until("trouble") == ""
            first = watcher.live_with(10)
            file.write(ticks(30)[len(ticks(11)) - 20 :])
            assert numbers(watcher.live_with(30)) == list(range(30))
        path.write_bytes(ticks(4, 50))
        assert numbers(watcher.live_with(4)) == list(range(50, 54))
        (tmp_path / "new").write_bytes(gzip.compress(ticks(40, 70)))
        (tmp_path / "new").replace(path)
        assert numbers(watcher.live_with(40)) == list(range(70, 110))
        assert first.stats()[0]["total_ns"] == 30_000
    assert "done" not in map(kind_of, watcher.seen)
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_followed_file_that_is_rewritten_in_its_middle_is_read_again(tmp_path):
    (path := tmp_path / "trace").write_bytes(data := ticks(3000))
    with watching(path, follow=True) as watcher:
        watcher.live_with(3000)
        with path.open("r+b") as file:
            file.seek(data.index(b"tick", len(data) // 2))
            file.write(b"tock")
        assert {row["name"]: row["count"] for row in watcher.until("live").stats()} == {"tick": 2999, "tock": 1}


def test_a_followed_file_that_is_missing_is_trouble_until_it_is_back(tmp_path):
    (path := tmp_path / "trace").write_bytes(ticks(3))
    with watching(path, follow=True) as watcher:
        watcher.live_with(3)
        path.rename(tmp_path / "aside")
        assert "No such file" in watcher.until("trouble")
        (tmp_path / "aside").rename(path)
        assert watcher.until("trouble") == ""


def test_following_stops_once_the_index_of_what_was_added_fills_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "100kB")
    (path := tmp_path / "trace.json").write_bytes(ticks(4000, noise=100))  # already more than the limit
    with watching(path, follow=True) as watcher:
        watcher.live_with(4000)
        append(path, ticks(10, 4000))
        watcher.live_with(4010)
        append(path, ticks(4000, 4010, noise=100))
        assert "at the cache's limit" in watcher.until("notice")
        trace = watcher.until("done")
        assert "cache_limit" in [problem["kind"] for problem in trace.info()["problems"]]
        assert numbers(trace) == list(range(trace.info()["counts"]["spans"]))


@pytest.mark.parametrize(
    ("host", "pack", "at_first"),
    [("", gzip.compress, 10), ("", gzip.compress, 60_000), ("board:", bytes, 60_000), ("board:", gzip.compress, 10)],
)
def test_the_copy_of_a_followed_file_is_held_to_the_limit(tmp_path, monkeypatch, request, host, pack, at_first):
    if host:
        request.getfixturevalue("board")
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "2MB")
    (path := tmp_path / "trace").write_bytes(pack(ticks(at_first, noise=100)))
    with watching(f"{host}{path}", follow=True) as watcher:
        if at_first == 10:
            watcher.live_with(10)
            append(path, pack(ticks(60_000, 10, noise=100)))  # 6 MB of noise at once
        trace = watcher.until("done")
        assert "cache_limit" in [problem["kind"] for problem in trace.info()["problems"]]
        assert 500_000 < sum(file.stat().st_size for file in (tmp_path / "cache").rglob("*")) < 2_500_000
        assert numbers(trace) == list(range(trace.info()["counts"]["spans"]))


def test_all_that_following_keeps_in_the_cache_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "2MB")
    (path := tmp_path / "trace").write_bytes(gzip.compress(ticks(3)))
    with watching(path, follow=True) as watcher:
        (watcher.live_with(3).index.path.parent / "large.run").write_bytes(bytes(2_000_000))
        assert "at the cache's limit" in watcher.until("notice")


def test_a_lost_connection_is_trouble_until_it_is_back(tmp_path, board):  # noqa: F811
    (path := tmp_path / "trace").write_bytes(ticks(3))
    with watching(f"board:{path}", follow=True) as watcher:
        watcher.live_with(3)
        board.stays_down, board.cut_after = True, 0
        assert "connecting again" in watcher.until("trouble")
        append(path, ticks(2, 3))
        board.is_down = False
        assert watcher.until("trouble", lambda text: not text) == ""
        assert numbers(watcher.live_with(5)) == list(range(5))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)
