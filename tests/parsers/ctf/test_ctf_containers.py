"""A thread in a container has a vtid that is not the kernel's tid, and is still one thread."""

import struct

import pytest
from ctf_traces import TYPES, ctf, problems  # noqa: F401 - `ctf` is a fixture


def metadata(domain, context, *events, host="board"):
    classes = (f'event {{ name = "{n}"; id = {id}; fields := struct {{ {f} }}; }};' for id, (n, f) in enumerate(events))
    return f"""{TYPES} trace {{ byte_order = le; }}; env {{ domain = "{domain}"; hostname = "{host}"; }};
    stream {{ packet.context := struct {{ u8 cpu_id; }}; event.header := struct {{ u8 id; u16 timestamp; }};
        event.context := struct {{ {context} }}; }}; {"".join(classes)}"""


KERNEL_EVENTS = (
    ("sched_switch", "string prev_comm; u16 prev_tid; u8 prev_state; string next_comm; u16 next_tid;"),
    ("lttng_statedump_process_pid_ns", "u16 tid; u16 vtid;"),
    ("sched_process_fork", "string child_comm; u16 child_tid; u8 __vtids_length; u16 vtids[__vtids_length];"),
    ("tick", ""),
)
NAMES = {0: "swapper", 1: "init", 700: "panel", 800: "panel"}


def event(id, time, *fields):
    parts = (
        f.encode() + b"\0" if isinstance(f, str) else f if isinstance(f, bytes) else struct.pack("<H", f)
        for f in fields
    )
    return struct.pack("<BH", id, time) + b"".join(parts)


def switch(time, leaving, arriving, *context):
    return event(0, time, *context, NAMES[leaving], leaving, b"\1", NAMES[arriving], arriving)


def session(ctf, kernel, context, program, host="board"):  # noqa: F811
    return ctf(
        metadata("kernel", "", *KERNEL_EVENTS),
        stream=b"\0" + b"".join(kernel),
        ust__metadata=metadata("ust", context, ("app:frame", ""), host=host),
        ust__stream=b"\0" + b"".join(program),
    )


def threads(trace):
    return sorted((thread["pid"], thread["tid"], thread["name"]) for thread in trace.info()["threads"] if thread["tid"])


@pytest.mark.parametrize(
    ("evidence", "name"),
    [([event(1, 1, 700, 1)], ()), ([event(2, 1, "panel", 700, b"\2", 700, 1)], ()), ([], ("panel",))],
    ids=["state dump", "fork", "name"],
)
def test_a_vtid_that_is_also_a_tid_of_the_host(ctf, evidence, name):  # noqa: F811
    kernel = [*evidence, switch(10, 0, 700), switch(20, 700, 1), switch(30, 1, 0)]
    program = [
        event(0, 15, 1, 1, *name),
        event(0, 25, 1, 1, *["init" for _ in name]),
        event(0, 26, 1, 1, *["init" for _ in name]),
    ]
    trace = session(ctf, kernel, "u16 vpid; u16 vtid;" + ("string procname;" if name else ""), program)
    assert [frame.tid for frame in trace.events("app:frame")] == [700, 1, 1]
    assert threads(trace) == [(1, 1, "init"), (700, 700, "panel")]


def test_two_containers_with_the_same_vtid(ctf):  # noqa: F811
    kernel = [switch(10, 0, 700), switch(20, 700, 800), switch(30, 800, 0)]
    trace = session(ctf, kernel, "u16 vtid; string procname;", [event(0, time, 7, "panel") for time in (15, 25)])
    assert [frame.tid for frame in trace.events("app:frame")] == [700, 800]


def test_a_state_dump_is_enough_without_switches(ctf):  # noqa: F811
    trace = session(ctf, [event(1, 1, 700, 7)], "u16 vtid;", [event(0, 15, 7), event(0, 16, 9)])
    assert [frame.tid for frame in trace.events("app:frame")] == [700, 9]


def test_a_thread_that_ran_after_the_kernels_trace_keeps_its_id(ctf):  # noqa: F811
    trace = session(ctf, [switch(10, 0, 700)], "u16 vtid; string procname;", [event(0, 50, 701, "panel")])
    assert [frame.tid for frame in trace.events("app:frame")] == [701]


def test_kernel_events_with_only_a_vtid(ctf):  # noqa: F811
    stream = b"\0" + switch(10, 0, 700, 0) + event(3, 15, 7) + switch(20, 700, 0, 7)
    trace = ctf(metadata("kernel", "u16 vtid;", *KERNEL_EVENTS), stream=stream)
    assert [tick.tid for tick in trace.events("tick")] == [700]
    assert threads(trace) == [(700, 700, "panel")]


def test_traces_of_two_machines_are_a_problem(ctf):  # noqa: F811
    trace = session(ctf, [switch(10, 0, 700)], "u16 vtid;", [event(0, 10, 700)], host="desk")
    assert problems(trace) == [("several_hosts", 1, [])]
