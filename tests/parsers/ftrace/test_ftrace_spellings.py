"""ftrace text from other kernels: PREEMPT_RT, 32 bits, clocks that count, and long calls."""

import pytest
from ftrace_lines import problems, switch, text

from tracedive.analysis import TraceError

FLAGS = ["d..2", "d..2.", "d...2.", "d...2..", ".....11", "dNLh3a1.", "DBZff"]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize(
    "head", ["panel-700     [001] {}   0.000012", "panel-700 (  700) [001] {} 0.000012", "panel-700       1{}   12us "]
)
def test_any_number_of_flags(load, head, flags):
    trace = load(f"   {head.format(flags)}: {switch(700, 'S', 8)}\n".encode())
    assert (trace.info()["start_ns"], problems(trace)) == (12_000, {})
    assert {row["tid"] for row in trace.stats("states")} == {700, 8}
    assert "CPU 1" in [track.name for track in trace.index.catalog.tracks]


@pytest.mark.parametrize("flags", FLAGS)
def test_any_number_of_flags_among_calls(load, flags):
    lines = [(0, "", "vfs_read() {"), (1, "2.000 us", "  rw_verify_area();"), (5, "5.000 us", "}")]
    rows = (f"  100.00000{at} |   0)   panel-700    |  {flags} |   {took:12}|  {code}\n" for at, took, code in lines)
    found = [(event.name, event.tid, event.duration_ns) for event in load("".join(rows).encode()).events()]
    assert found == [("vfs_read", 700, 5000), ("rw_verify_area", 700, 2000)]


@pytest.mark.parametrize("count", [406953623830, 123456789012345678])
@pytest.mark.parametrize(
    "before", ["[001]", "[001] ", "[001] d..2. ", "[001] d..2.", "[001] d...2.. ", "1d..2.", "1d..2 "]
)
def test_a_clock_that_counts_says_so(load, before, count):
    trace = load(f"cpus=2\n   trace-cmd-141   {before}{count}: note:    x=1\n".encode())
    assert [(event.tid, event.start_ns) for event in trace.events()] == [(141, count)]
    [problem] = trace.info()["problems"]
    assert (problem["kind"], "cycles" in problem["message"]) == ("clock_unit", True)


@pytest.mark.parametrize("mark", "+!#*@$")
@pytest.mark.parametrize(
    "head",
    ["  app-7 [000] 1.000000: funcgraph_{}:    ", " 0) ", " 0)  app-7  | ", " 1.000000 |  0)  app-7  | d..1 | ", ""],
)
def test_every_mark_before_a_duration(load, head, mark):
    entry, exit = head.format("entry"), head.format("exit")
    lines = f"{entry}              |  f() {{\n{entry}{mark} 1200.5 us   |    g();\n{exit}{mark} 1348.485 us |  }}\n"
    trace = load(f"# tracer: function_graph\n{lines}".encode())
    assert {event.name: event.duration_ns for event in trace.events()} == {"f": 1_348_485, "g": 1_200_500}


@pytest.mark.parametrize(
    ("exit", "result"),
    [
        ("sys_openat -> 0xfffffffe", -2),
        ("sys_openat -> 0xfffff001", -4095),
        ("sys_openat -> 0xfffff000", 0xFFFFF000),
        ("sys_openat -> 0xb6f00000", 0xB6F00000),
        ("sys_openat -> 0x1fffffffe", 0x1FFFFFFFE),
        ("sys_exit_openat: 0xfffffff5", -11),
        ("sys_exit_openat:  __syscall_nr=322 ret=4294967294", -2),
        ("sys_exit_openat:  __syscall_nr=322 ret=0xfffffffe", -2),
        ("sys_exit_openat:  __syscall_nr=322 ret=-2", -2),
        ("sys_exit: NR 322 = 4294967294", -2),
        ("sys_exit: NR 322 = -2", -2),
        ("sys_exit:  id=322 ret=4294967285", -11),
    ],
)
def test_errors_of_a_32_bit_kernel_are_negative(load, exit, result):
    entry = "sys_enter: NR 322 (0, 0)" if exit.startswith("sys_exit:") else "sys_openat(dfd: ffffff9c)"
    [call] = load(text(entry, exit)).events()
    assert call.args["ret"] == result


def test_an_error_of_a_32_bit_kernel_function_is_negative(load):
    trace = load(b" 0)   1.000 us    |  f(); /* = 0xffffffea */\n 0)   1.000 us    |  g(); /* ret=0xc0de0000 */\n")
    assert [event.args["ret"] for event in trace.events()] == [-22, "0xc0de0000"]


def test_a_failed_mmap_of_a_32_bit_kernel_maps_nothing(load):
    mmap = "sys_mmap_pgoff(addr: 0, len: 2000, prot: 1, flags: 2, fd: 3, pgoff: 0)"
    trace = load(text(mmap, "sys_mmap_pgoff -> 0xfffffff4", "page_fault_user: address=0xfffffff8 ip=0x1"))
    assert [event.detail for event in trace.events()] == ["fd 3", ""]


@pytest.mark.parametrize(
    "writer",
    [
        "tracing_mark_write+0x77/0x120: ",
        "tracing_mark_write <ffffffff814e1967>: ",
        "tracing_mark_write+0x77/0x120 <ffffffff814e1967>: ",
        "tracing_mark_write.part.0: ",
        "0xc01a1b2c: ",
        "print:        0xffffffc0001a1b2cs: ",
        "print:        ip=0xffffffc0001a1b2c buf=",
        "(+10)    print:        tracing_mark_write: ",
        "(+12345678) tracing_mark_write: ",
    ],
)
def test_every_spelling_of_a_markers_writer(load, writer):
    trace = load(text(f"{writer}B|7|draw: all", f"{writer}C|7|queue|3", f"{writer}E"))
    assert [(event.name, event.duration_ns) for event in trace.events()] == [("draw: all", 20_000), ("queue", 0)]
    assert next(trace.events()).args == {"text": "B|7|draw: all"}


def test_other_text_from_an_address_is_no_marker(load):
    assert [event.name for event in load(text("0xc01a1b2c: probing")).events()] == ["0xc01a1b2c"]


@pytest.mark.parametrize("after", ["+0x4/0x120", " <ffffffff814e1967>", "+0x4/0x120 <c01a1b2c>"])
def test_functions_with_offsets_or_addresses(load, after):
    assert [event.name for event in load(text(f"vfs_read{after} <-ksys_read{after}")).events()] == ["vfs_read"]


def test_a_name_that_is_printed_as_bytes(load):
    comm = "ARRAY[" + "Bild ä".encode().ljust(16, b"\0").hex(" ").replace(" ", ", ") + "]"
    trace = load(text(switch(7, "1", 8).replace("t 8", comm), f"sched_waking: comm={comm} pid=8 prio=120"))
    assert {thread["tid"]: thread["name"] for thread in trace.info()["threads"]}[8] == "Bild ä"


def test_bare_fields_are_refused_with_advice(load):
    with pytest.raises(TraceError, match="options/fields"):
        load(text("sched_waking: comm=true pid=0xeb8 (3768) prio=0x78 (120) target_cpu=0x1 (1)"))


@pytest.mark.parametrize(
    "start", ["tracing_ma", "sys_write(fd: 3, buf: 7f", "sys_read -", "sys_read -> 0x", "sched_waking: comm=a pid=12"]
)
def test_an_event_that_is_cut_short_is_dropped_and_said_to_be(load, start):
    trace = load(text("note: x=1", start)[:-1])
    assert ([event.name for event in trace.events()], problems(trace)) == (["note"], {"truncated": 1})
