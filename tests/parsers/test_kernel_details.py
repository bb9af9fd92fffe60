"""Spans of one name that only a detail tells apart. The layouts are those of Linux, lttng-modules and ros2_tracing."""

import struct

import pytest
from ctf_traces import TYPES, ctf  # noqa: F401 - `ctf` is a fixture
from ftrace_lines import line, problems, text


def details(trace, name):
    return [event.detail for event in trace.events(name)]


def test_the_steps_and_devices_of_a_suspend(load):
    lines = text(
        "sys_write(fd: 1, buf: 0x1, count: 4)",
        "suspend_resume: dpm_suspend[2] begin",
        "device_pm_callback_start: e1000e 0000:00:1f.6, parent: pci0000:00, bus [suspend]",
        "device_pm_callback_end: e1000e 0000:00:1f.6, err=0",
        "device_pm_callback_start:  rtc0, parent: none, [resume]",
        "device_pm_callback_end:  rtc0, err=0",
        "suspend_resume: CPU_OFF[1] begin",
        "suspend_resume: CPU_OFF[1] end",
        "suspend_resume: dpm_suspend[2] end",
        "sys_write -> 0x4",
    )
    frozen = line(200, "suspend_resume: timekeeping_freeze[1] begin", 0, 1)
    trace = load(lines + (frozen + line(300, "suspend_resume: timekeeping_freeze[0] end", 0, 0)).encode())
    assert details(trace, "device_pm_callback") == ["e1000e 0000:00:1f.6 [suspend]", "rtc0 [resume]"]
    assert [(step.detail, step.duration_ns or 0) for step in trace.events("suspend_resume")] == [
        ("dpm_suspend[2]", 70_000),
        ("CPU_OFF[1]", 10_000),
        ("timekeeping_freeze[1]", 0),
        ("timekeeping_freeze[0]", 0),
    ]
    assert not problems(trace)


def test_work_items_in_ftrace(load):
    trace = load(
        text(
            "workqueue_queue_work: work struct=00000000a1 function=vmstat_update workqueue=events req_cpu=8 cpu=0",
            "workqueue_execute_start: work struct 00000000a1: function vmstat_update",
            "workqueue_execute_end: work struct 00000000a1: function vmstat_update",
            "workqueue_execute_start: work struct 00000000b2: function hub_event [usbcore]",
            "workqueue_execute_end: work struct 00000000b2",
        )
    )
    assert details(trace, "workqueue_execute") == ["vmstat_update", "hub_event"]
    assert details(trace, "workqueue_queue_work") == ["vmstat_update"]


def metadata(domain, events, context="u16 vpid; u16 vtid;"):
    classes = (
        f'event {{ name = "{name}"; id = {id}; fields := struct {{ {fields} }}; }};'
        for id, (name, fields) in enumerate(events.items())
    )
    return f"""{TYPES} typealias integer {{ size = 32; signed = true; }} := int; trace {{ byte_order = le; }};
    env {{ domain = "{domain}"; }}; stream {{ event.header := struct {{ u8 id; u8 timestamp; }};
    event.context := struct {{ {context} }}; }}; {"".join(classes)}"""


def event(id, time, pid, tid, payload=b""):
    return struct.pack("<BBHH", id, time, pid, tid) + payload


def test_work_items_in_lttng(ctf):  # noqa: F811
    events = {"workqueue_execute_start": "u64 _work; u64 _function;", "workqueue_execute_end": "u64 _work;"}
    stream = event(0, 1, 9, 9, struct.pack("<QQ", 1, 0xFFFFFFFF81234560)) + event(1, 2, 9, 9, bytes(8))
    assert details(ctf(metadata("kernel", events), stream=stream), "workqueue_execute") == ["0xffffffff81234560"]


ROS = {
    "ros2:rclcpp_callback_register": "u64 _callback; string _symbol;",
    "ros2:callback_start": "u64 _callback; int _is_intra_process;",
    "ros2:callback_end": "u64 _callback;",
}


def register(time, pid, address, symbol):
    return event(0, time, pid, pid, struct.pack("<Q", address) + symbol + b"\0")


def callback(time, pid, address):
    pointer = struct.pack("<Q", address)
    return event(1, time, pid, pid + 1, pointer + bytes(4)) + event(2, time + 1, pid, pid + 1, pointer)


def test_a_ros_callback_has_the_symbol_that_its_process_last_registered(ctf):  # noqa: F811
    symbols = [(1, 10, 0xA0, b"Talker::tick()"), (2, 20, 0xA0, b"Listener::hear()"), (50, 10, 0xA0, b"Talker::later()")]
    runs = [(10, 10, 0xA0), (20, 20, 0xA0), (30, 30, 0xA0), (40, 10, 0xB0), (60, 10, 0xA0)]
    trace = ctf(
        metadata("ust", ROS),
        cpu0=b"".join(callback(*run) for run in runs),
        cpu1=b"".join(register(*symbol) for symbol in symbols),
    )
    assert details(trace, "ros2:callback") == ["Talker::tick()", "Listener::hear()", "0xa0", "0xb0", "Talker::later()"]
    assert {each.duration_ns for each in trace.events("ros2:callback")} == {1}


def test_without_pids_a_ros_callback_is_named_if_there_is_no_doubt(ctf):  # noqa: F811
    stream = register(1, 10, 0xA0, b"one") + register(2, 10, 0xB0, b"two") + register(3, 20, 0xB0, b"three")
    stream += callback(10, 10, 0xA0) + callback(20, 10, 0xB0)
    trace = ctf(metadata("ust", ROS, "u16 other; u16 vtid;"), stream=stream)
    assert details(trace, "ros2:callback") == ["one", "0xb0"]


@pytest.mark.parametrize("length", ["u32", "integer { size = 8; signed = true; }"], ids=["gathered", "decoded"])
def test_a_poll_names_its_descriptors(ctf, length):  # noqa: F811
    pollfd = "struct { int _fd; u16 _raw_events; struct { u8 _flags; } _events; }"
    events = {
        "syscall_entry_open": "string _filename;",
        "syscall_exit_open": "int _ret;",
        "syscall_entry_poll": f"int _timeout_msecs; {length} _fds_length; u8 _overflow; {pollfd} _fds[_fds_length];",
        "syscall_exit_poll": "int _ret;",
    }

    def opened(time, path):
        return event(0, time, 9, 9, path + b"\0") + event(1, time + 1, 9, 9, struct.pack("<i", 3))

    def poll(time, *fds):
        head = struct.pack("<iIB" if length == "u32" else "<iBB", -1, len(fds), 0)
        entry = event(2, time, 9, 9, head + b"".join(struct.pack("<iHB", fd, 1, 1) for fd in fds))
        return entry + event(3, time + 1, 9, 9, bytes(4))

    stream = opened(1, b"/dev/a") + poll(10, 3, -1, 7) + opened(20, b"/dev/b") + poll(30, 3, -1, 7) + poll(40)
    trace = ctf(metadata("kernel", events), stream=stream + poll(50, *range(10, 30)))
    many = ", ".join([*(f"fd {fd}" for fd in range(10, 22)), "..."])
    assert [each or "" for each in details(trace, "poll")] == ["/dev/a, fd 7", "/dev/b, fd 7", "", many]
