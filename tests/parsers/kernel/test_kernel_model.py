"""The kernel model, fed as a binary reader would feed it: LTTng's field names, and a stream for each CPU."""

from random import Random

import pytest
from kernel_events import call, details, switch

from tracedive.core.model import Edge
from tracedive.parsers.kernel import faults
from tracedive.parsers.kernel.pairs import INSTANT, pairing


@pytest.mark.parametrize(
    ("name", "other", "expected"),
    [
        ("qt:load_entry", "qt:load_exit", ("qt:load", Edge.BEGIN)),
        ("qt:read_after_reading", "qt:read_before_reading", ("qt:read_reading", Edge.UNWINDING_END)),
        ("isr_exit_to_scheduler", "isr_enter", ("isr", Edge.UNWINDING_END)),
        ("app:start_up", "app:end_up", ("app:start_up", INSTANT)),
        ("sched_process_exit", "sched_process_fork", ("sched_process_exit", INSTANT)),
    ],
)
def test_names_pair_only_with_a_declared_partner(name, other, expected):
    assert pairing(name, {name, other}) == expected


def test_events_take_the_thread_that_their_cpu_runs(play):
    trace = play(
        [
            (5, 1, "app:load_entry", {"path": "a.qml"}),
            switch(10, 1, 7, 0, 8),
            (12, 1, "app:tick", {}),
            switch(20, 0, 0, 0, 7),
            (30, 0, "app:load_exit", {}),
            (31, 2, "app:tick", {}),
        ]
    )
    found = [(e.name, e.tid, e.start_ns, e.detail) for e in trace.events() if e.name.startswith("app")]
    assert found == [("app:load", 7, 5, "a.qml"), ("app:tick", 8, 12, ""), ("app:tick", "CPU 2", 31, "")]


def test_descriptors_follow_dumps_opens_copies_and_forks(play):
    trace = play(
        [
            switch(0, 0, 0, 0, 11),
            (1, 0, "lttng_statedump_file_descriptor", {"fd": 1, "filename": "/dev/tty", "file_table_address": -64}),
            (2, 0, "lttng_statedump_process_state", {"tid": 11, "pid": 10, "name": "io", "file_table_address": -64}),
            *call(10, "read", fd=1),
            *call(20, "openat", 3, filename="/etc/hosts"),
            *call(30, "dup2", 1, oldfd=3),
            (40, 0, "sched_process_fork", {"child_tid": 20, "child_pid": 20, "child_comm": "child"}),
            *call(50, "close", fd=1),
            *call(60, "read", fd=1),
            switch(70, 1, 0, 0, 20),
            *call(80, "read", fd=1, cpu=1),
            (90, 0, "syscall_entry_pipe2", {}),
            (91, 0, "syscall_exit_pipe2", {"ret": 0, "fildes": [5, 6]}),
            *call(100, "read", fd=6),
            *call(110, "read", fd=-1),
        ]
    )
    assert details(trace, "read") == ["/dev/tty", "fd 1", "/etc/hosts", "pipe", ""]
    assert details(trace, "close") == ["/etc/hosts"]


def test_faults_name_the_file_mapped_at_that_moment(play):
    def fault(time, address):
        return time, 0, "x86_exceptions_page_fault_user", {"address": address}

    trace = play(
        [
            *call(0, "open", 3, filename="/lib/a.so"),
            *call(10, "mmap", 0x10000, fd=3, len=0x2001),
            *call(12, "mmap", -12, fd=-1, len=0x100000),
            fault(20, 0x12FFF),
            fault(21, 0x13000),
            *call(30, "mmap", 0x11000, fd=-1, len=1),
            *call(40, "munmap", addr=0x12000, len=1),
            *(fault(50 + page, 0x10000 + page * 0x1000) for page in range(3)),
            (60, 0, "sched_process_exec", {}),
            fault(70, 0x10000),
        ]
    )
    assert details(trace, "x86_exceptions_page_fault_user") == ["/lib/a.so", "", "/lib/a.so", "[anon]", "", ""]


def test_maps_outlive_a_restart_of_their_log(play, monkeypatch):
    monkeypatch.setattr(faults, "MAX_CHANGES", 3)
    random, pages, events, expected = Random(1), {}, [], []
    for time in range(0, 600, 10):
        first, count, fd = random.randrange(16), random.randrange(1, 5), random.randrange(3, 7)
        if fd == 6:
            events += call(time, "munmap", addr=first << 12, len=count << 12)
        else:
            events += call(time, "mmap", first << 12, fd=fd, len=count << 12)
        pages |= dict.fromkeys(range(first, first + count), "" if fd == 6 else f"fd {fd}")
        events.append((time + 5, 0, "page_fault_user", {"address": (page := random.randrange(20)) << 12}))
        expected.append(pages.get(page, ""))
    assert details(play(events, block_rows=16), "page_fault_user") == expected


def test_a_process_keeps_its_files_until_its_last_thread_exits(play):
    trace = play(
        [
            switch(0, 0, 0, 0, 10),
            (1, 0, "sched_process_fork", {"child_tid": 11, "child_pid": 10}),
            *call(10, "open", 3, filename="/etc/hosts"),
            (20, 0, "sched_process_exit", {"tid": 10}),
            switch(30, 0, 10, 16, 11),
            *call(40, "read", fd=3),
            (50, 0, "sched_process_exit", {"tid": 11}),
            switch(60, 0, 11, 16, 10),
            *call(70, "read", fd=3),
        ]
    )
    assert details(trace, "read") == ["/etc/hosts", "fd 3"]


def test_a_call_with_no_exit_has_no_length_on_any_cpu(play):
    trace = play(
        [
            switch(0, 1, 0, 0, 5),
            (100, 1, "syscall_entry_futex", {}),
            switch(200, 1, 5, 1, 0),
            switch(300, 0, 0, 0, 5),
            *call(400, "getpid"),
            (500, 0, "syscall_entry_exit_group", {}),
        ]
    )
    spans = {event.name: event.duration_ns for event in trace.events() if event.kind == "span"}
    assert spans == {"futex": 0, "getpid": 1}
    assert [row["name"] for row in trace.stats("instants")] == ["exit_group"]


def test_devices_and_interrupts_are_named_by_a_later_dump(play):
    trace = play(
        [
            (0, 0, "irq_handler_entry", {"irq": 9}),
            (1, 0, "irq_handler_exit", {"irq": 9}),
            (2, 0, "block_rq_issue", {"dev": 8 << 20 | 16, "sector": 64}),
            (3, 0, "block_rq_issue", {"dev": 179 << 20, "sector": 64}),
            (9, 1, "block_rq_complete", {"dev": 179 << 20, "sector": 64}),
            (10, 1, "lttng_statedump_interrupt", {"irq": 9, "name": "GIC", "action": "eth0"}),
            (11, 1, "lttng_statedump_block_device", {"dev": 179 << 20, "diskname": "mmcblk0"}),
        ]
    )
    assert details(trace, "irq_handler") == ["eth0"]
    assert details(trace, "block_rq_issue") == ["8,16", "mmcblk0"]


def test_state_128_is_death_only_after_the_exit(play):
    trace = play(
        [
            switch(0, 0, 0, 0, 5),
            switch(10, 0, 5, 128, 6),
            (15, 0, "sched_process_exit", {"tid": 6}),
            switch(20, 0, 6, 128, 0),
            (100, 0, "cpu_idle", {}),
        ]
    )
    assert {row["tid"]: (row["running_ns"], row["sleeping_ns"]) for row in trace.stats("states")} == {
        5: (10, 90),
        6: (10, 0),
    }
