"""A followed file gives, at every size, what a file that is cut there gives; and its clock's anchors."""

from contextlib import closing
from itertools import count
from random import Random

import pytest
from fixture_traces import everything
from ftrace_lines import line, switch, text
from msgspec.structs import replace

from tracedive.analysis import Trace
from tracedive.core.model import Anchor, ClockId
from tracedive.index.budget import Budget
from tracedive.index.building.growth import Growth
from tracedive.index.layout import FILE_NAME
from tracedive.index.origin import find_origin
from tracedive.index.reading.store import Index
from tracedive.parsers.ftrace.reader import FtraceReader

STEP = 10_000


def system(random, lines=1500):
    """Two CPUs, whose processes fork, exec, exit and leave their tids to others. Threads 7 and 8 stay."""
    running, asleep, free, times = [7, 8], [9, 10], [20, 21, 22], count(0, STEP)
    found = []
    while len(found) < lines:
        cpu, fd = random.randrange(2), random.randrange(3, 6)
        tid, other, newcomer = running[cpu], asleep[0], free[0] if free else 0
        rests = random.choice(
            [
                [f'sys_openat(dfd: 1, filename: 5 "/f{len(found) // 200}", flags: O_RDONLY)', f"sys_openat -> {fd:#x}"],
                [f"sys_read(fd: {fd}, buf: 1, count: 1)", "sys_read -> 0x1"],
                [f"sys_close(fd: {fd})", "sys_close -> 0x0"],
                ["sys_futex(uaddr: 1)"],
                [f"sys_mmap(addr: 0, len: 0x1000, prot: 1, flags: 2, fd: {fd}, off: 0)", f"sys_mmap -> 0x{fd}000"],
                [f"page_fault_user: address=0x{fd}010 ip=0x1"],
                [f"tracing_mark_write: B|{tid}|draw", f"tracing_mark_write: C|{tid}|n|{fd}", "tracing_mark_write: E"],
                [f"tracing_mark_write: {random.choice('SF')}|7|job|{fd}"],
                ["local_timer_entry: vector=236", "local_timer_exit: vector=236"],
                [f"block_rq_{step}: 8,0 R 1 () {fd} + 8 [t]" for step in ("issue", "complete")],
                ["mm_page_alloc: order=1"],
                [f"sched_process_exec: filename=/bin/t {tid} pid={tid} old_pid={tid}"],
                *[None] * 5,
            ]
        )
        if not rests and newcomer and random.random() < 0.3:
            rests = [f"sched_process_fork: comm=t {tid} pid={tid} child_comm=t {newcomer} child_pid={newcomer}"]
            asleep.append(free.pop(0))
        elif not rests:
            dies = tid >= 20 and random.random() < 0.5
            rests = [f"sched_process_exit: comm=t {tid} pid={tid} prio=120"] if dies else []
            rests += [f"sched_waking: comm=t {other} pid={other} prio=120", switch(tid, "Z" if dies else "S", other)]
            running[cpu] = asleep.pop(0)
            (free if dies else asleep).append(tid)
        head = f"t {tid}-{tid} ({tid}) "
        found += (head + line(next(times), rest, cpu=cpu).split(maxsplit=1)[1] for rest in rests)
    return found


def graph(random, lines=3000):
    """function_graph with no task column: banners tell who runs, and some calls stay open for long."""
    depths, running, found = {7: 0, 8: 0, 9: 0}, 7, []
    for number in range(lines):
        head, choice = f"{5 + number / 1000:12.6f} |   0) ", random.random()
        if choice < 0.02:
            found.append(f" 0)  app-{running}  =>  app-{(running := random.choice(list(depths)))}\n")
        elif choice < 0.3:
            depths[running] += 1
            found.append(f"{head}              |  f{depths[running]}() {{\n")
        elif choice < 0.65:
            depths[running] = max(depths[running] - 1, 0)
            found.append(f"{head}  {random.randrange(1, 900)}.000 us  |  }}\n")
        else:
            found.append(f"{head}  0.500 us    |  leaf();\n")
    return ["# tracer: function_graph\n", *found]


@pytest.fixture
def follow(tmp_path, load, monkeypatch):
    """Checks snapshots at some sizes and the last index. Returns how many readers were settled."""
    settled, settle = [], FtraceReader.settle
    monkeypatch.setattr(FtraceReader, "settle", lambda self, work: (settled.append(self), settle(self, work)))

    def follow(lines, random, snapshots):
        (tmp_path / "followed").write_bytes(data := "".join(lines).encode())
        whole, sealed = find_origin(str(tmp_path / "followed")), 0
        with closing(Growth(tmp_path, None, Budget(1, 500, 30_000, 5000), grows=True)) as growth:
            for size in [70_000, *sorted(random.sample(range(70_000, len(data)), snapshots))]:
                part = replace(whole, files=[replace(whole.files[0], size=size)], partial=True)
                growth.snapshot(part, (), path := tmp_path / f"at-{size}", lambda _: None, live=True)
                with Trace(index := Index(path)) as trace:
                    assert everything(trace) == everything(load(data[:size]))
                    sealed += index.header.sealed_blocks
            growth.finish(whole, (), lambda _: None)
        with Trace(Index(tmp_path / FILE_NAME)) as trace:
            assert everything(trace) == everything(load(data))
        return len(set(settled)), sealed

    return follow


@pytest.mark.parametrize(("lines", "seed"), [(system, 0), (graph, 1)])
def test_an_ordinary_trace_is_read_once(follow, lines, seed):
    readers, sealed = follow(lines(random := Random(seed), 4000), random, 3)
    assert readers == 1
    assert sealed


LATE = 10**8
CONTRADICTIONS = {
    "a new name": ([switch(8, "S", 30), switch(30, "S", 8)], [line(LATE, "task_rename: pid=30 oldcomm=t newcomm=u")]),
    "a partner": (["load_begin: x=1"], [line(LATE, "load_end: x=1")]),
    "an older event": ([], [line(5, switch(7, "S", 31))]),
    "a process": (["sys_read(fd: 3)", "sys_read -> 0x1"], [line(LATE, "tracing_mark_write: B|7|draw", tid=40)]),
    "a recorded exec": (["sys_execve(a: 1)", "sys_execve -> 0x0"], [line(LATE, "sched_process_exec: pid=7")]),
    "a fault": (
        ["sys_mmap(addr: 0, len: 0x1000, fd: 3)", "sys_mmap -> 0x3000"],
        [line(LATE, "page_fault_user: address=0x3010", tid=40)],
    ),
}


@pytest.mark.parametrize(("early", "late"), CONTRADICTIONS.values(), ids=CONTRADICTIONS)
def test_what_comes_late_changes_what_was_settled(follow, early, late):
    first = ['sys_openat(filename: 5 "/etc/hosts")', "sys_openat -> 0x3"]
    lines = [line(number, rest) for number, rest in enumerate(first)]
    lines += [line(10 + number, rest, tid=40) for number, rest in enumerate(early)]
    lines += [line(STEP * number, "cpu_idle: state=1 cpu_id=0") for number in range(1, 1200)]
    follow([*lines, *late], Random(0), 0)


def test_a_first_banner_takes_the_calls_before_it(follow):
    lines = [each for each in graph(Random(0)) if "=>" not in each]
    follow([*lines, " 0)  app-7  =>  app-8\n"], Random(0), 0)


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("parent_ts=538.064770", [(ClockId.MONOTONIC, 538_064_770_000, 1000)]),
        (
            "parent_ts=300000.031250",
            [(ClockId.MONOTONIC, 300_000_031_250_000, 10**9 // 32)],
        ),
        ("realtime_ts=1495123564025", [(ClockId.WALL, 1_495_123_564_025_000_000, 10**6)]),
        ("parent_ts=0", []),
        ("realtime_ts=9999999999999", []),
        ("name=abc", []),
    ],
)
def test_sync_markers_are_anchors(load, marker, expected):
    trace = load(text("cpu_idle: state=1", f"tracing_mark_write: trace_event_clock_sync: {marker}"))
    [source] = trace.index.header.sources
    assert source.clock == ClockId.UNKNOWN
    assert list(source.anchors) == [Anchor(5_000_010_000, *rest) for rest in expected]


def test_a_sync_marker_that_is_cut_short_or_has_no_time_is_no_anchor(load):
    whole = text("cpu_idle: state=1", "tracing_mark_write: trace_event_clock_sync: parent_ts=538.064770")
    for data in whole[:-9], whole.replace(b"5.0000", b"50000"):
        assert not load(data).index.header.sources[0].anchors
