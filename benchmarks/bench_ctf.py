"""LTTng traces: a real user-space recording against babeltrace2, and a kernel trace against the usual event."""

import struct
import sys
from itertools import count
from random import Random

from harness import HERE, Missing, cold, empty_cache, made, peak_megabytes, report, timed, tool, usual_event, warm

sys.path.append(str(HERE.parent / "tests/support"))
from lttng_session import can_record, record

KERNEL_EVENTS = 4_000_000
CPUS = 4
PACKET_BYTES = 1 << 20
PACKET_HEADER = struct.Struct("<IIQQQQQQI")
TYPES = {"i": "int32_t", "I": "uint32_t", "q": "int64_t", "Q": "uint64_t", "16s": "comm_t", "s": "string"}
PREAMBLE = """/* CTF 1.8 */
typealias integer { size = 16; } := uint16_t;
typealias integer { size = 32; } := uint32_t;
typealias integer { size = 64; } := uint64_t;
typealias integer { size = 32; signed = 1; } := int32_t;
typealias integer { size = 64; signed = 1; } := int64_t;
typedef integer { size = 8; encoding = UTF8; } comm_t[16];
trace { major = 1; minor = 8; byte_order = le;
    packet.header := struct { uint32_t magic; uint32_t stream_id; uint64_t stream_instance_id; }; };
env { domain = "kernel"; tracer_name = "lttng-modules"; };
clock { name = monotonic; freq = 1000000000; };
typealias integer { size = 32; map = clock.monotonic.value; } := short_time;
typealias integer { size = 64; map = clock.monotonic.value; } := full_time;
stream { id = 0;
    packet.context := struct { full_time timestamp_begin; full_time timestamp_end; uint64_t content_size;
        uint64_t packet_size; uint64_t packet_seq_num; uint32_t cpu_id; };
    event.header := struct { enum : uint16_t { compact = 0 ... 65534, extended = 65535 } id;
        variant <id> { struct { short_time timestamp; } compact;
            struct { uint32_t id; full_time timestamp; } extended; } v; }; };
"""
CALLS = ["read", "write", "ioctl", "newfstat", "lseek", "recvmsg", "sendmsg", "fcntl", "pread64", "getdents64"]
CLASSES = {
    "sched_switch": "prev_comm:16s prev_tid:i prev_prio:i prev_state:q next_comm:16s next_tid:i next_prio:i",
    "sched_waking": "comm:16s tid:i prio:i target_cpu:i",
    "sched_wakeup": "comm:16s tid:i prio:i target_cpu:i",
    "irq_handler_entry": "irq:i name:s",
    "irq_handler_exit": "irq:i ret:i",
    "syscall_entry_openat": "dfd:i flags:i filename:s",
    "syscall_entry_close": "fd:I",
    **{f"syscall_entry_{call}": "fd:I buf:Q count:Q" for call in CALLS},
    **{f"syscall_exit_{call}": "ret:q" for call in [*CALLS, "openat", "close"]},
    # A kernel declares every system call, used or not.
    **{f"syscall_{side}_unused{n}": "a:Q b:Q c:I d:i" for n in range(500) for side in ("entry", "exit")},
}


def user_space_trace():
    """Two threads of a real program, 190 MB: nested spans, an eighth of the events with strings."""
    if not can_record():
        raise Missing("lttng-tools, liblttng-ust-dev or babeltrace2")
    source = HERE.parent / "tests/programs/bakery.c"
    return made("lttng-ust", lambda path: record(source, path, "bakery:*", (300_000, 7), buffer="1M"))


def cpu_events(cpu):
    """The names and field values of the events of one CPU, on which 25 threads take turns."""
    random, tids = Random(cpu), range(100 + cpu * 25, 125 + cpu * 25)
    current = tids[0]
    while True:
        following = random.choice([tid for tid in tids if tid != current])
        comms = b"worker %d" % current, b"worker %d" % following
        yield "sched_waking", comms[1], following, 20, cpu
        yield "sched_wakeup", comms[1], following, 20, cpu
        yield "sched_switch", comms[0], current, 20, random.choice((0, 1, 1, 2)), comms[1], following, 20
        current, fd = following, random.randrange(3, 9)
        if opens := random.random() < 0.3:
            yield "syscall_entry_openat", -100, 0, b"/usr/share/app/%d.qml" % random.randrange(2000)
            yield "syscall_exit_openat", fd
        for call in random.choices(CALLS, k=random.randrange(8)):
            yield f"syscall_entry_{call}", fd, 0x7F0000001000, 4096
            if random.random() < 0.1:
                yield "irq_handler_entry", 27, b"mmc0"
                yield "irq_handler_exit", 27, 1
            yield f"syscall_exit_{call}", 4096
        if opens:
            yield "syscall_entry_close", fd
            yield "syscall_exit_close", 0


def write_kernel_trace(path, events=KERNEL_EVENTS):
    """In lttng-modules' layout. Recording one takes a kernel module, which a benchmark cannot count on."""
    path.mkdir()
    layouts, metadata = {}, PREAMBLE
    for id, (name, fields) in enumerate(CLASSES.items()):
        fields = [field.split(":") for field in fields.split()]
        members = " ".join(f"{TYPES[code]} _{field};" for field, code in fields)
        metadata += f'event {{ name = "{name}"; id = {id}; stream_id = 0; fields := struct {{ {members} }}; }};\n'
        layouts[name] = id, "<HI" + "".join("{}s" if code == "s" else code for _, code in fields)
    (path / "metadata").write_text(metadata)
    for cpu in range(CPUS):
        timed_events = zip(range(cpu, events // CPUS * 2000, 2000), cpu_events(cpu), strict=False)
        with (path / f"channel0_{cpu}").open("wb") as file:
            for sequence in count():
                body, times = bytearray(), []
                for time, (name, *values) in timed_events:
                    id, layout = layouts[name]
                    layout = layout.format(len(values[-1]) + 1) if "{" in layout else layout
                    body += struct.pack(layout, id, time % (1 << 32), *values)
                    times.append(time)
                    if len(body) > PACKET_BYTES - 256:
                        break
                if not times:
                    break
                sizes = (PACKET_HEADER.size + len(body)) * 8, PACKET_BYTES * 8
                header = PACKET_HEADER.pack(0xC1FC1FC1, 0, cpu, times[0], times[-1], *sizes, sequence, cpu)
                file.write((header + body).ljust(PACKET_BYTES, b"\0"))


def report_reopening_and_memory(what, path):
    report(f"{what}: `info` once indexed", f"{warm('info', path).wall:.2f} s")
    with empty_cache() as env:
        peak = peak_megabytes("index", path, env=env)
    report(f"{what}: peak memory", f"{peak:.0f} MB", "256 MB", peak <= 256)


def run():
    path = user_space_trace()
    ours, theirs = cold("index", path).wall, timed(tool("babeltrace2"), "-o", "dummy", path).wall
    figure = f"{theirs / ours:.1f}x as fast ({ours:.2f} s, {theirs:.2f} s)"
    report("lttng-ust: cold index against `babeltrace2 -o dummy`", figure, "2x", theirs / ours >= 2)
    report_reopening_and_memory("lttng-ust", path)

    path = made("lttng-kernel", write_kernel_trace)
    ratio = cold("index", path).wall / KERNEL_EVENTS / usual_event().wall
    report("CTF kernel trace (generated): an event against a uftrace Chrome event", f"{ratio:.1f}x", "3x", ratio <= 3)
    report_reopening_and_memory("CTF kernel trace", path)
