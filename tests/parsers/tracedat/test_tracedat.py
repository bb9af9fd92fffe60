"""trace.dat in the forms that the recorded files lack."""

import shutil
import subprocess
from pathlib import Path
from random import Random

import pytest
from ftrace_lines import line, problems
from paths import TRACES
from trace_records import TEXT, busy_system, meaning
from tracedat_writer import TraceDat

from tracedive.analysis import Trace, TraceError
from tracedive.core.model import Anchor, ClockId
from tracedive.index.budget import Budget
from tracedive.index.building import coordinator, showing
from tracedive.index.building.updates import Snapshot
from tracedive.index.reading.store import Index
from tracedive.index.requests import Request

OUTER, INNER, LEAF = TEXT, TEXT + 0x100, TEXT + 0x200


def system(seed, count=300, spacing=1, **kernel):
    """As a trace.dat and as text."""
    made, text = TraceDat(**kernel), ""
    for micros, cpu, tid, printed, name, values in busy_system(Random(seed), count):
        made.event(5 * 10**9 + 1000 * micros * spacing, tid, name, *values, cpu=cpu)
        text += line(micros * spacing, printed, tid, cpu, "<...>")
    return made, text.encode()


def notes(count, cpus=(0,)):
    """Each is an instant, and fills a page."""
    made = TraceDat()
    for time in range(count):
        for cpu in cpus:
            made.new_page(time, cpu).event(time, 7, "print", 0, f"note {time}\n", cpu=cpu)
    return made


def details(trace, name=None):
    return [event.detail for event in trace.events(name)]


def clock_of(trace):
    [source] = trace.index.header.sources
    return source.clock, list(source.anchors)


@pytest.mark.parametrize(
    ("order", "long", "compression", "spacing"),
    [("<", 8, "zstd", 1), (">", 4, "zlib", 20_000), (">", 8, "none", 1), ("<", 4, None, 20_000)],
)
def test_records_mean_what_their_text_does(load, order, long, compression, spacing):
    made, text = system(long + spacing, spacing=spacing, order=order, long=long)
    trace = load(made.version_7(compression) if compression else made.version_6(), piece_bytes=5000, chunk_bytes=200)
    assert meaning(trace) == meaning(load(text))
    assert all(event.args == {"filename": event.detail, "ret": event.args["ret"]} for event in trace.events("openat"))


@pytest.mark.skipif(not shutil.which("trace-cmd"), reason="needs trace-cmd")
@pytest.mark.parametrize("name", ["v7-zstd.dat", "instances-and-date.dat"])
def test_a_recording_means_what_trace_cmd_prints(load, name, tmp_path):
    path, old = TRACES / "tracedat" / name, tmp_path / "old.dat"
    text = subprocess.run(["trace-cmd", "report", "-t", "-N", "-i", path], capture_output=True, check=True).stdout
    subprocess.run(
        ["trace-cmd", "convert", "-i", path, "-o", old, "--file-version", "6"], capture_output=True, check=True
    )
    assert meaning(load(path)) == meaning(load(text)) == meaning(load(old))


def test_state_bits_are_those_of_the_kernel_that_recorded(load):
    def states(**kernel):
        made = TraceDat(**kernel).event(0, 7, "sched_switch", "a", 7, 64, "b", 8).event(9, 8, "sched_waking", "c", 9)
        return [row["sleeping_ns"] for row in load(made.version_6()).stats("states") if row["tid"] == 7]

    assert (states(), states(states='{ 1, "S"} , { 64, "x" }')) == ([9], [0])


def test_details_and_args_come_from_symbols_and_constant_texts(load):
    printk = {0xC0200000: r"%s: %5d %lx%% %c%hd %llu %ps %*s|\n", 0xC0200100: "dpm_suspend"}
    made = TraceDat(long=4, printk=printk, names={7: "kworker/0:1 x"})
    arguments = b"cpu\0" + made.pack("iIcxhQIi", -3, 255, b"x", -2, 1 << 40, INNER + 4, 3) + b"a\0"
    made.event(1, 7, "bprint", 0, 0xC0200000, arguments).event(2, 7, "bputs", 0, 0xC0200100).event(
        3, 7, "bprint", 0, 16, b""
    )
    made.event(4, 7, "workqueue_execute_start", LEAF).event(5, 7, "workqueue_execute_end", LEAF)
    made.event(6, 7, "suspend_resume", 0xC0200100, 2, 1).event(7, 7, "suspend_resume", 0xC0200100, 2, 0)
    made.event(8, 7, "function", INNER, OUTER + 8).event(8, 7, "kernel_stack", 8, [OUTER] * 8)
    made.event(9, 7, "loaded", "a.png", [1, -2, 3]).event(10, 7, "print", 0, "two\nlines\n")
    trace = load(made.version_7())
    assert [(event.name, event.detail, event.args) for event in trace.events()] == [
        ("bprint", "", {"text": "cpu:    -3 ff% x-2 1099511627776 inner   a|"}),
        ("bputs", "", {"text": "dpm_suspend"}),
        ("bprint", "", {"text": "0x10"}),
        ("workqueue_execute", "leaf", {"function": hex(LEAF)}),
        ("suspend_resume", "dpm_suspend[2]", {"action": "dpm_suspend", "val": 2, "start": 0}),
        ("inner", "", {"caller": "outer"}),
        ("loaded", "a.png", {"name": "a.png", "sizes": [1, -2, 3]}),
        ("tracing_mark_write", "two lines", {"text": "two\nlines"}),
    ]
    assert ([thread["name"] for thread in trace.info()["threads"]], problems(trace)) == (["kworker/0:1 x"], {})


def calls(trace):
    return [(event.name, event.start_ns, event.duration_ns, event.depth) for event in trace.events()]


def test_a_call_may_end_on_another_cpu(load):
    made = (
        TraceDat().event(100, 7, "funcgraph_entry", OUTER, 0, cpu=1).event(110, 7, "funcgraph_entry", INNER, 1, cpu=1)
    )
    made.event(150, 7, "funcgraph_exit", INNER, 1, 9010, 9048).event(200, 7, "funcgraph_exit", OUTER, 0, 9000, 9099)
    assert calls(load(made.version_6())) == [("outer", 100, 99, 0), ("inner", 110, 38, 1)]


def test_calls_around_lost_events_keep_their_own_exits(load):
    made = TraceDat().event(100, 7, "funcgraph_entry", OUTER, 0).event(110, 7, "funcgraph_entry", INNER, 1)
    made.new_page(150, lost=1).event(150, 7, "funcgraph_entry", LEAF, 1).event(160, 7, "funcgraph_exit", LEAF, 1, 0, 10)
    made.new_page(170, lost=2).event(170, 7, "funcgraph_exit", LEAF, 1, 0, 3)
    trace = load(made.event(200, 7, "funcgraph_exit", OUTER, 0, 0, 100).version_6())
    assert calls(trace) == [("outer", 100, 100, 0), ("inner", 110, 0, 1), ("leaf", 150, 10, 1), ("leaf", 167, 3, 1)]
    assert problems(trace) == {"lost_events": 3}


def test_with_a_threshold_there_are_only_exits(load):
    made = (
        TraceDat().event(150, 7, "funcgraph_exit", INNER, 1, 10, 50).event(200, 7, "funcgraph_exit", OUTER, 0, 0, 100)
    )
    assert calls(load(made.version_6())) == [("outer", 100, 100, 0), ("inner", 110, 40, 1)]


def test_options_move_times_and_tie_them_to_the_clock(load):
    def first(time=1000, clock="mono", **options):
        made = TraceDat(clock=clock).event(time, 7, "print", 0, "x")
        for id, data in options.items():
            made.option(int(id[1:]), data)
        trace = load(made.version_7())
        return trace.info()["start_ns"], *clock_of(trace), *problems(trace)

    assert first() == (1000, ClockId.MONOTONIC, [])
    assert first(clock="local") == (1000, ClockId.SCHEDULER, [])
    assert first(o1=b"0x10\0") == (17_000, ClockId.WALL, [Anchor(17_000, ClockId.MONOTONIC, 1000, 10_000)])
    assert first(o7=b"-300\0") == (700, ClockId.OWN, [Anchor(700, ClockId.MONOTONIC, 1000, 0)])
    assert first(clock="counter") == (1000, ClockId.OWN, [], "clock_unit")
    cycles, option = (1 << 55) + 12345, TraceDat().pack("IIQ", 715_827_883, 31, 0)
    assert first(cycles, "x86-tsc", o14=option) == (cycles * 715_827_883 >> 31, ClockId.UNKNOWN, [])


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_file_cut_before_its_table_of_cpus_keeps_its_whole_pages(load, compression):
    data = notes(6, cpus=(0, 1)).version_7(compression)
    options = int.from_bytes(data[25:33], "little")
    trace = load(data[: options - 5])
    assert sorted(details(trace)) == sorted(f"note {n}" for n in [*range(6), *range(5 if compression == "none" else 4)])
    assert problems(trace) == {"truncated": 1, "cpus_guessed": 1}


def test_damage_costs_only_its_block_page_or_record(load):
    made = notes(6)
    packed = bytearray(made.version_7("zlib"))
    packed[len(packed) // 1024 * 1024 + 20] ^= 0xFF
    trace = load(bytes(packed))
    assert (details(trace), problems(trace)) == ([f"note {n}" for n in (2, 3, 4, 5)], {"bad_block": 1})

    plain = bytearray(made.version_6())
    pages = [len(plain) - 1024 * n for n in range(6, 0, -1)]
    plain[pages[0] + 9], plain[pages[2] + 16], plain[pages[4] + 20] = 0x7F, 28, 0xFF  # a fill, a length and an id
    trace = load(bytes(plain))
    assert (details(trace), problems(trace)) == (["note 1", "note 3", "note 5"], {"bad_page": 2, "bad_record": 1})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [(b"tracing6", b"tracing8", "version '8'"), (b"flyrecord", b"latency  ", "trace-cmd report")],
)
def test_what_cannot_be_read_is_refused_by_name(load, old, new, words):
    with pytest.raises(TraceError, match=words):
        load(notes(1).version_6().replace(old, new))


def test_a_first_screen_has_the_start_of_every_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(showing, "FIRST_PREVIEW_BYTES", 8192)
    (path := tmp_path / "trace.dat").write_bytes(notes(30, cpus=(0, 3)).version_7("none"))
    shown = []

    def tell(update):
        if isinstance(update, Snapshot):
            with Trace(Index(Path(update.path))) as trace:
                shown.append((details(trace), problems(trace)))

    coordinator.build_index(Request(str(path)), tell=tell, budget=Budget(1), snapshots=True).close()
    assert shown == [([f"note {n // 2}" for n in range(8)], {})]
