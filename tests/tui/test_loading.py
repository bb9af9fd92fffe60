"""What is done to an index before the explorer takes it."""

import threading
from random import Random

from arrivals import ticks
from screen import Screen, loaded
from snapshots import snapshots

from tracedive.analysis.profiles.chart import stack_depths
from tracedive.analysis.timeline import busy
from tracedive.index.budget import Budget
from tracedive.index.building.updates import Snapshot
from tracedive.index.requests import Request
from tracedive.tui.draw.styles import Theme
from tracedive.tui.views.context import Settings, prepared


def test_busy_time_is_worked_out_once_for_each_snapshot_and_not_where_keys_are_answered(tmp_path, monkeypatch):
    def noted(index):
        threads.append(threading.current_thread().name)
        return make(index)

    threads, make = [], busy.Busy
    monkeypatch.setattr(busy, "Busy", noted)
    (path := tmp_path / "trace").write_bytes(ticks(3))
    loading = loaded(Request(str(path)), "live", lambda index: prepared(index, settings=Settings()))
    screen = Screen([loading], (80, 24), Theme(), Settings())
    path.write_bytes(ticks(5))
    loading.build.publish(loading, "live", loading.request)
    assert screen.settle().session.tab.context.trace.index.header.counts[0] == 5
    assert threads == ["loading", "loading"]


def test_a_snapshot_that_newer_ones_have_replaced_is_passed_over(tmp_path):
    (path := tmp_path / "trace").write_bytes(ticks(3))
    loading = loaded(Request(str(path)), "live")
    shown = loading.take()
    loading.build.say(loading, Snapshot(str(tmp_path / "deleted"), True))
    assert (loading.take(), loading.label) == (shown, "following")
    loading.close()


def test_a_threads_deepest_stack_is_known_once_its_block_is_sealed(tmp_path):
    random, samples = Random(1), []
    for n in range(4000):
        tid = 1 + n % 3
        depth = 5 + tid if n in (30, 31, 32) else random.randint(1, 4)
        frames = "".join(f"\t{0x4000 + 16 * level:x} f{level} (/bin/app)\n" for level in range(depth))
        samples.append(f"app {tid} 100.{n:06}: 1 cpu-clock:\n{frames}\n")
    data = "".join(samples).encode()
    for trace in snapshots(tmp_path, data, [len(data) * n // 4 for n in (2, 3, 4)], Budget(1, 200, 3000, 1000)):
        catalog, depths = trace.index.catalog, stack_depths(trace.index).tolist()
        found = {catalog.threads[track.thread].tid: depth for track, depth in zip(catalog.tracks, depths, strict=True)}
        assert found == {1: 6, 2: 7, 3: 8}
    assert trace.index.header.sealed_blocks
