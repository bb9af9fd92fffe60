"""A followed capture gives, at every size, what a new reader gives for a file cut there."""

from random import Random

import pytest
from fixture_traces import everything
from snapshots import snapshots
from syscap import Syscap

from tracedive.index.budget import Budget
from tracedive.index.building.growth import Growth

FORK, EXIT, JIT_MAP, LOG = 5, 6, 7, 12
MS = 10**6
JIT = 0xE000000000000000
STEPS = 240


def recording(random, surprise=None):
    """A minute of two threads that write marks as they end, a third that seldom wakes, and short processes."""
    capture = Syscap()
    capture.process("/bin/app")
    capture.map(0x1000, 0x2000, "/lib/app.so")
    capture.define(1, "load")
    capture.mark(0, 5 * MS, "Update")
    capture.mark(MS, 5 * MS, "Draw")
    for step in range(1, STEPS):
        now = step * 250 * MS
        for start, outer, inner in ((now, "Update", "Script"), (now + random.randrange(150 * MS), "Draw", "Tile")):
            capture.mark(start + MS, MS, inner, f"n {random.randrange(5)}")
            capture.mark(start + 3 * MS, 0, "Tick")
            capture.mark(start, 40 * MS, outer)
        capture.mark(now + 100 * MS + step % 2 * 10 * MS, 10, "Lock")
        capture.mark(now + 200 * MS, MS, "Lock")
        capture.mark(now, MS, "Poll", group="GLib")
        if step % 40 == 0:
            capture.mark(now - 9000 * MS - 1, 9100 * MS, "Iterate", group="GLib")
        if step % 10 == 0:
            child = 2 + step // 10 % 3
            capture.frame(FORK, capture.pack("i", child), time=now)
            capture.process(f"tool{step}", pid=child, time=now + 2)
            capture.map(0x5000, 0x6000, f"/bin/tool{step}", pid=child, time=now + 3)
            for time in (now + 1, now + 4):
                capture.sample(0x5004, 0x1008, pid=child, tid=child, time=time)
            capture.mark(now + 5, 5, "Run", pid=child)
            capture.frame(LOG, bytes(40) + b"done\0", pid=child, time=now + 6)
            capture.frame(EXIT, b"", pid=child, time=now + 20)
        capture.sample(random.choice((0x1000, 0x1010, 0x9000, JIT + 1)), 0x1020, time=now)
        capture.values({1: step, 2: step}, time=now)
        if surprise and step == STEPS * 2 // 3:
            surprise(capture, now)
    return bytes(capture)


SURPRISES = {
    "bundle": lambda capture, _: capture.file("__symbols__", capture.bundle((1, 0x1000, 0x1010, "main"))),
    "late map": lambda capture, _: capture.map(0x1000, 0x2000, "/lib/other.so", time=5000 * MS),
    "map read from proc": lambda capture, now: capture.map(0x9000, 0xA000, "/lib/late.so", time=now),
    "jit name": lambda capture, _: capture.frame(JIT_MAP, capture.pack("IQ", 1, JIT + 1) + b"onload\0"),
    "definition": lambda capture, now: capture.define(2, "memory", time=now),
    "late exec": lambda capture, _: capture.process("other", time=5000 * MS),
    "new crossing": lambda capture, now: capture.mark(now + 30 * MS, 300 * MS, "Poll"),
    "late parent": lambda capture, _: capture.mark(5199 * MS, 3 * MS, "Draw"),
}


def described(trace):
    tops = {by: sorted(map(repr, trace.top(by))) for by in ("function", "module", "process")}
    return everything(trace) | tops | {"tree": sorted(map(repr, trace.tree())), "notes": trace.info()["notes"]}


@pytest.fixture
def follow(tmp_path, load, monkeypatch):
    """Compares snapshots with whole reads, and returns how often the reader started over."""
    restarts, start_over = [], Growth._start_over
    monkeypatch.setattr(Growth, "_start_over", lambda growth: restarts.append(start_over(growth)))

    def follow(data, random, count):
        step = (len(data) - 70_000) // count
        sizes = [*(70_000 + n * step + random.randrange(step) for n in range(count)), len(data)]
        (folder := tmp_path / "followed").mkdir()
        sealed = 0
        for size, trace in zip(sizes, snapshots(folder, data, sizes, Budget(1, 800, 40_000, 10_000)), strict=True):
            with trace:
                assert described(trace) == described(load(data[:size]))
                sealed += trace.index.header.sealed_blocks
        assert sealed
        return len(restarts)

    return follow


@pytest.mark.parametrize("seed", range(2))
def test_an_ordinary_capture_is_read_once(follow, seed):
    random = Random(seed)
    assert follow(recording(random), random, 5) == 0


@pytest.mark.parametrize("surprise", SURPRISES)
def test_a_record_that_changes_earlier_events_has_them_read_again(follow, surprise):
    random = Random(surprise)
    assert follow(recording(random, SURPRISES[surprise]), random, 2) in (1, 2)


@pytest.mark.parametrize("seed", range(2))
def test_marks_of_any_length_in_any_order(follow, seed):
    random, capture = Random(seed), Syscap()
    for now in range(0, 60_000 * MS, 40 * MS):
        duration = random.choice((0, 1, 1, 5, 30, 30, 100)) * MS if random.random() < 0.99 else 6000 * MS
        name, group = f"m{random.randrange(4)}", random.choice("AB")
        capture.mark(now - duration - random.randrange(300 * MS), duration, name, group=group)
    follow(bytes(capture), random, 5)
