"""Who ran, who woke whom, and which thread is which, where tids are used again and programs exec."""

from itertools import accumulate
from random import Random

import numpy as np
import pytest
from ftrace_lines import SMALL_PIECES, problems
from kernel_events import play  # noqa: F401 - a fixture
from kernel_events import switch as lttng_switch

from tracedive.parsers.kernel.threads import Cuts

MS = 1_000_000


def trace_of(*lines):
    """Each is the time in ms, `COMM-TID`, the event, and perhaps the CPU and the flags."""

    def text(ms, task, rest, cpu=0, flags="d..2."):
        return f"{task:>24} [{cpu:03}] {flags} {100 + ms / 1000:.6f}: {rest}\n"

    return "".join(text(*line) for line in lines).encode()


def switch(ms, leaving, state, arriving, cpu=0):
    (old, old_tid), (new, new_tid) = leaving.split("-"), arriving.split("-")
    fields = (
        f"prev_comm={old} prev_pid={old_tid} prev_prio=120 prev_state={state} ==> next_comm={new} next_pid={new_tid}"
    )
    return ms, leaving, f"sched_switch: {fields} next_prio=120", cpu


def wake(ms, waker, woken, cpu=0, flags="d..3.", event="sched_waking"):
    comm, tid = woken.split("-")
    return ms, waker, f"{event}: comm={comm} pid={tid} prio=120 target_cpu=000", cpu, flags


def fork(ms, parent, child):
    comm, tid = parent.split("-")
    return ms, parent, f"sched_process_fork: comm={comm} pid={tid} child_comm={comm} child_pid={child}"


def opening(ms, task, path, fd):
    entry = f'sys_openat(dfd: 0xffffff9c, filename: 0x1 "{path}", flags: O_RDONLY)'
    return (ms, task, entry), (ms + 0.1, task, f"sys_openat -> {fd:#x}")


def reading(ms, task, fd):
    return (ms, task, f"sys_read(fd: {fd:x}, buf: 0, count: 1)"), (ms + 0.1, task, "sys_read -> 0x1")


def states(trace, *keys):
    rows = trace.stats("states")
    return sorted((row["name"], row["tid"], *(row[f"{key}_ns"] / MS for key in keys)) for row in rows)


def named(trace, name):
    return [event for event in trace.events() if event.name == name]


def test_a_switch_ends_whatever_ran_on_its_cpu(load):
    trace = load(
        trace_of(switch(0, "a-10", "S", "b-11"), switch(1, "c-12", "S", "a-10"), switch(5000, "a-10", "S", "c-12"))
    )
    assert states(trace, "running", "sleeping") == [("a", 10, 4999, 1), ("b", 11, 1, 0), ("c", 12, 0, 4999)]
    assert problems(trace) == {"missed_switch": 1}


@pytest.mark.parametrize("seed", range(8))
def test_no_more_threads_run_than_there_are_cpus(load, seed):
    random, cpus, lines = Random(seed), seed % 3 + 1, []
    for ms in accumulate(random.choice([0, 0.001, 2]) for _ in range(200)):
        one, other = (f"t-{tid}" for tid in random.sample(range(8), 2))
        tid, cpu = one[2:], random.randrange(cpus)
        rare = [fork(ms, other, tid), (ms, one, f"sched_process_exec: filename=/t pid={tid} old_pid={other[2:]}")]
        rare += [
            (ms, one, f"task_newtask: pid={other[2:]} comm=t clone_flags={random.choice(['10000', '0'])}"),
            (ms, one, f"sched_process_exit: comm=u pid={tid} prio=120"),
            (ms, one, f"tracing_mark_write: S|{other[2:]}|job|1"),
        ]
        common = [switch(ms, one, random.choice("RSDZ"), other, cpu), wake(ms, one, other, cpu)]
        lines.append(random.choice(rare + common * 3))
    trace = load(trace_of(*lines), **SMALL_PIECES)
    for start in range(0, 100, 20):
        rows = trace.stats("states", range=f"{start}ms..{start + 20}ms")
        assert 0 < sum(row["running_ns"] for row in rows) <= cpus * 20 * MS


@pytest.mark.parametrize(
    ("woken_at", "later", "runnable", "sleeping"),
    [(4.998, [], 10, 0), (4.998, [wake(12, "gzip-655", "panel-700")], 3, 7), (1, [], 0, 10)],
)
def test_a_wake_just_before_the_switch_out_counts_if_no_other_comes(load, woken_at, later, runnable, sleeping):
    lines = [switch(0, "idle-0", "R", "panel-700"), wake(woken_at, "worker-701", "panel-700", 1)]
    lines += [switch(5, "panel-700", "S", "gzip-655"), *later, switch(15, "gzip-655", "R+", "panel-700")]
    assert ("panel", 700, runnable, sleeping) in states(load(trace_of(*lines)), "runnable", "sleeping")


def waiting_for(*lines):
    return trace_of(
        switch(0, "gzip-655", "R", "panel-700"),
        (1, "panel-700", "tracing_mark_write: B|700|load"),
        *lines,
        switch(51, "gzip-655", "R+", "panel-700"),
        (52, "panel-700", "tracing_mark_write: E|700"),
    )


ASLEEP = switch(2, "panel-700", "D", "gzip-655")


@pytest.mark.parametrize(
    ("flags", "waker"),
    [
        ("d..3.", "gzip 655"),
        ("d.h3.", "an interrupt"),
        ("dNH3", "an interrupt"),
        ("dN.h3..", "an interrupt"),
        ("..s1.", "an interrupt (softirq)"),
        ("d.Z1.", "an interrupt (NMI)"),
        ("d.z1.", "an interrupt (NMI)"),
    ],
)
def test_a_wake_in_an_interrupt_is_not_laid_to_the_interrupted_thread(load, flags, waker):
    trace = load(waiting_for(ASLEEP, wake(50, "gzip-655", "panel-700", flags=flags)))
    found = trace.explain("load")
    assert (found["thread"][0]["name"], found["thread"][0]["note"]) == ("blocked", f"woken by {waker}")
    assert ("gzip" in found["cause"]) == (waker == "gzip 655")


def test_the_second_half_of_an_early_wake_keeps_its_waker(load):
    early, second = wake(1.999, "io-9", "panel-700", 1), wake(2.5, "gzip-655", "panel-700", 0, "d.h3.", "sched_wakeup")
    notes = {row["name"]: row["note"] for row in load(waiting_for(early, ASLEEP, second)).explain("load")["thread"]}
    assert notes["blocked"] == "woken by io 9"


@pytest.mark.parametrize(
    ("around", "waker"),
    [
        ([], "t6"),
        ([("irq_handler", {"irq": 9, "name": "mmc0"})], "an interrupt (irq_handler mmc0)"),
        ([("irq_softirq", {"vec": 4})], "an interrupt (softirq BLOCK)"),
        ([("irq_softirq", {"vec": 1}), ("timer_expire", {})], "an interrupt (softirq TIMER)"),
        ([("x86_irq_vectors_local_timer", {})], "an interrupt (x86_irq_vectors_local_timer)"),
        ([("timer_hrtimer_expire", {})], "an interrupt"),
    ],
)
def test_lttng_tells_an_interrupt_by_the_spans_around_the_wake(play, around, waker):  # noqa: F811
    trace = play(
        [
            lttng_switch(0, 0, 6, 0, 7),
            (10, 0, "app:load_entry", {}),
            lttng_switch(20, 0, 7, 2, 6),
            *((500 + depth, 0, f"{name}_entry", fields) for depth, (name, fields) in enumerate(around)),
            (510, 0, "sched_waking", {"tid": 7}),
            *((520 - depth, 0, f"{name}_exit", fields) for depth, (name, fields) in enumerate(around)),
            lttng_switch(530, 0, 6, 0, 7),
            (540, 0, "app:load_exit", {}),
        ]
    )
    found = trace.explain("app:load")
    assert (found["thread"][0]["note"], waker in found["cause"]) == (f"woken by {waker}", True)


@pytest.mark.parametrize("told_by", ["fork", "death", "exit"])
@pytest.mark.parametrize("sizes", [{}, {"piece_bytes": 400, "chunk_bytes": 30}])
def test_a_tid_that_is_used_again_is_another_thread(load, told_by, sizes):
    lines = []
    for ms, name in ((0, "cc"), (10, "ld"), (20, "cc")):
        task = f"{name}-7"
        lines += [fork(ms, "make-1", 7)] if told_by == "fork" else []
        lines += [switch(ms + 1, "make-1", "S", task), (ms + 2, task, f"tracing_mark_write: C|7|size|{ms}")]
        lines += [*reading(ms + 2.5, task, 3), *opening(ms + 3, task, f"/{name}", 3)]
        lines += [(ms + 3.5, task, f"sched_process_exit: comm={name} pid=7 prio=120")] if told_by == "exit" else []
        lines += [switch(ms + 4 + ms / 10, task, "Z" if told_by == "death" else "x", "make-1")]
    trace = load(trace_of(*lines), **sizes)
    assert states(trace, "running")[:3] == [("cc", 7, 3), ("cc", 7, 5), ("ld", 7, 4)]
    assert [event.detail for event in named(trace, "read")] == ["fd 3"] * 3
    assert [row["points"] for row in trace.stats("counters")] == [1, 1, 1]


def test_lttng_tells_apart_the_processes_of_a_reused_tid(play):  # noqa: F811
    def life(time, pid):
        child = {"child_tid": 7, "child_pid": pid, "child_comm": "t1"}
        turn = [lttng_switch(time + 1, 0, 1, 1, 7), (time + 2, 0, "app:tick", {}), lttng_switch(time + 3, 0, 7, 64, 1)]
        return [(time, 0, "sched_process_fork", child), *turn]

    trace = play([*life(0, 1), *life(10, 7)])
    assert [(event.pid, event.tid) for event in named(trace, "app:tick")] == [(1, 7), (7, 7)]


@pytest.mark.parametrize("has_exec_events", [True, False])
def test_time_before_an_exec_keeps_the_earlier_name(load, has_exec_events):
    """The `trace` file prints the last name on every line."""
    task = "panel-700"

    def printed(line):
        return line[0], task, *line[2:]

    trace = load(
        trace_of(
            switch(0, "idle-0", "R", "start.sh-700"),
            (1, task, "tracing_mark_write: B|700|start"),
            *opening(2, task, "/log", 4),
            (8, task, 'sys_execve(filename: 0x1 "/usr/bin/panel")'),
            *[(9, task, "sched_process_exec: filename=/usr/bin/panel pid=700 old_pid=700")] * has_exec_events,
            (9, task, "sys_execve -> 0x0"),
            *reading(9.2, task, 4),
            (9.5, task, "tracing_mark_write: E|700"),
            printed(switch(10, task, "S", "idle-0")),
        )
    )
    assert states(trace, "running") == [("panel", 700, 1), ("start.sh", 700, 9)]
    assert sum(row["switches"] for row in trace.stats("states")) == 1
    spans = {e.name: (e.thread, e.duration_ns) for e in trace.events() if e.kind == "span"}
    assert spans["execve"] == ("start.sh", MS)
    assert spans["start"] == ("start.sh", 8.5 * MS)
    assert spans["read"][0] == "panel"
    assert sorted(each.process for each in trace.index.catalog.threads if each.tid == 700) == ["panel", "start.sh"]
    assert (named(trace, "read")[0].detail, problems(trace)) == ("/log", {})


def test_a_thread_that_execs_takes_over_its_process(load):
    trace = load(
        trace_of(
            switch(0, "idle-0", "R", "app-5"),
            switch(0, "idle-0", "R", "worker-6", 1),
            *opening(1, "worker-6", "/log", 4),
            (2, "worker-6", 'sys_execve(filename: 0x1 "/bin/new")', 1),
            switch(3, "app-5", "Z", "idle-0"),
            (4, "new-5", "task_rename: pid=5 oldcomm=worker newcomm=new oom_score_adj=0", 1),
            (5, "new-5", "sched_process_exec: filename=/bin/new pid=5 old_pid=6", 1),
            (6, "new-5", "sys_execve -> 0x0", 1),
            *reading(7, "new-5", 4),
            switch(9, "new-5", "S", "idle-0", 1),
        )
    )
    assert [(name, tid, round(ms)) for name, tid, ms in states(trace, "running")] == [
        ("app", 5, 3),
        ("new", 5, 5),
        ("worker", 6, 4),
    ]
    assert (named(trace, "execve")[0].duration_ns, named(trace, "read")[0].detail) == (4 * MS, "/log")
    assert problems(trace) == {}


@pytest.mark.parametrize(
    ("start", "pid", "file", "expected"),
    [
        (["task_newtask: pid=8 comm=app clone_flags=3d0f00 oom_score_adj=0"], 7, "/db", {}),
        (["task_newtask: pid=8 comm=app clone_flags=1200000 oom_score_adj=0"], 8, "fd 3", {}),
        (["sys_clone(clone_flags: 3d0f00, newsp: 0)", fork(0, "app-7", 8)[2], "sys_clone -> 0x8"], 7, "/db", {}),
        (["sys_clone(clone_flags: 0x3d0f00, newsp: 0)", "sys_clone -> 0x8"], 7, "/db", {}),
        (["sys_vfork()", "sys_vfork -> 0x8"], 8, "fd 3", {}),
        (["sys_clone3(uargs: 0, size: 58)", "sys_clone3 -> 0x8"], 8, "fd 3", {"unknown_process": 1}),
        ([], 8, "fd 3", {"unknown_process": 1}),
    ],
)
def test_without_tgids_a_thread_shares_descriptors_if_its_start_says_so(load, start, pid, file, expected):
    lines = [(ms, "app-7", rest) for ms, rest in enumerate(start)]
    trace = load(trace_of(*lines, *opening(5, "app-7", "/db", 3), *reading(6, "app-8", 3), *reading(7, "app-8", 9)))
    read = named(trace, "read")[0]
    assert (read.pid, read.detail, problems(trace)) == (pid, file, expected)


def test_explain_says_how_many_rows_it_folded(load):
    marks = ["B|7|frame", *(mark for name in "abcd" for mark in (f"B|7|{name}", "E")), "E"]
    trace = load(trace_of(*((ms, "app-7", f"tracing_mark_write: {mark}") for ms, mark in enumerate(marks))))
    assert trace.explain("frame", top=2)["left_out"] == {"spans": 3}


def test_many_rows_at_once_find_their_own_cuts():
    random = np.random.default_rng(1)
    threads, starts = random.integers(1, 40, 200), random.permutation(1000)[:200]
    cuts = sorted(zip(starts.tolist(), threads.tolist(), range(100, 300), strict=True))
    thread, time = random.integers(1, 45, 3000), np.sort(random.integers(0, 1000, 3000))
    expected = [
        [one, *(id for start, other, id in cuts if other == one and start <= at)][-1]
        for one, at in zip(thread.tolist(), time.tolist(), strict=True)
    ]
    assert Cuts(threads, starts, np.arange(100, 300)).at(thread, time).tolist() == expected
