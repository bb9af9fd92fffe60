import gzip
import json
import struct
from collections import Counter
from random import Random

import pytest
from paths import TRACES
from syscap import KERNEL, USER, Syscap, string
from sysprof_checks import SMALL, capture_of, text_of

from tracedive.analysis import TraceError

RECORDED = TRACES / "sysprof"
either_order = pytest.mark.parametrize("order", "<>")


def problems(trace):
    return {problem["kind"]: (problem["count"], problem["first_offset"]) for problem in trace.info()["problems"]}


def marks(trace):
    return sorted((e.start_ns, e.duration_ns or 0, e.name, e.detail, e.category) for e in trace.events())


def random_marks(seed, count):
    random = Random(seed)

    def text(longest):
        return "".join(random.choices('ab "<&\n{', k=random.randrange(longest + 1)))

    groups = ("GLib", "G" * 23)
    return [
        (10**12 + 100 * number, random.choice((0, 30, 250)), "m" + text(38), text(30), random.choice(groups))
        for number in range(count)
    ]


@pytest.fixture
def top(cli, tmp_path):
    """Self weights by module and function."""

    def top(content):
        path = tmp_path / "profile"
        path.write_bytes(bytes(content))
        rows = json.loads(cli("top", path, "--by", "function", "--top", "all", "--json").stdout)
        return {(row["module"], row["name"]): row["self"] for row in rows}

    return top


@either_order
@pytest.mark.parametrize("sizes", [{}, SMALL])
def test_marks_come_back_as_written_in_any_order(load, order, sizes):
    rows = random_marks(1, 300)
    trace = load(bytes(capture_of(Random(2).sample(rows, len(rows)), order)), **sizes)
    assert (marks(trace), problems(trace)) == (rows, {})


@pytest.mark.parametrize(
    ("length", "victim"), [(0, 0), (0, 57), (8, 30), (101, 0), (101, 57), (24, 30), (1024, 0), (1024, 57), (65528, 30)]
)
def test_a_wrong_length_costs_only_its_frame(load, length, victim):
    rows = random_marks(3, 60)
    capture = capture_of(rows)
    offset = capture.offsets[victim]
    while offset + length in capture.offsets[victim + 1 :]:  # no reader could tell that from a long frame
        length += 8
    struct.pack_into("<H", capture.data, offset, length)
    for sizes in ({}, SMALL):
        trace = load(bytes(capture), **sizes)
        assert marks(trace) == rows[:victim] + rows[victim + 1 :]
        assert offset in [first for _, first in problems(trace).values()]


def test_a_zeroed_stretch_costs_only_the_frames_in_it(load):
    rows = random_marks(4, 900)
    capture = capture_of(rows)
    start, stop = capture.offsets[100], capture.offsets[800]
    capture.data[start:stop] = bytes(stop - start)
    trace = load(bytes(capture), piece_bytes=20_000)
    assert (marks(trace), problems(trace)) == (rows[:100] + rows[800:], {"damaged_frame": (1, start)})


@pytest.mark.parametrize("extra", [0, 1, 2, 8, 23, 24, 96])
def test_a_cut_keeps_every_whole_frame(load, extra):
    rows = random_marks(5, 20)
    capture = capture_of(rows)
    end = capture.offsets[15]
    trace = load(bytes(capture)[: end + extra])
    assert (marks(trace), problems(trace)) == (rows[:15], {"truncated": (1, end)} if extra else {})


@pytest.mark.parametrize("type", [2, 3, 8, 9, 10, 11, 12, 13, 14, 17])
def test_a_frame_too_short_for_its_contents_is_skipped(load, type):
    capture = capture_of([(5, 1, "kept")])
    capture.frame(type, b"\xff" * 8)
    trace = load(bytes(capture))
    assert (len(marks(trace)), problems(trace)) == (1, {"bad_frame": (1, capture.offsets[1])})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (bytes(Syscap())[:100], "within its header"),
        (bytes(Syscap()) + bytes(4096), "empty"),
        (bytes(Syscap()).replace(b"\xfd\x01", b"\xfd\x02"), "version 2"),
    ],
)
def test_refusals_name_the_cause(load, content, words):
    with pytest.raises(TraceError, match=words):
        load(content)


def test_scheduler_marks_are_activities_of_a_cpu(load):
    capture = capture_of([(0, 50, "work")])
    capture.mark(10, 20, "CPU 3", "compositor", "Scheduler", pid=-1)
    trace = load(bytes(capture))
    assert [row["name"] for row in trace.stats()] == ["work"]
    assert [thread["name"] for thread in trace.info()["threads"]] == ["App"]
    assert (0, "DEVICE", "CPU 3") in [(t.thread, t.role.name, t.name) for t in trace.index.catalog.tracks]


@either_order
def test_counters_may_be_defined_late_and_by_another_process(load, order):
    capture = Syscap(order)
    capture.values({7: -3, 8: 0.5}, time=1)
    capture.values({7: 4, 8: float("nan")}, time=2, pid=9)
    capture.values({7: 1, 99: 5, 8: 100.0}, time=3)
    capture.define(7, "whole")
    capture.define(8, "real", is_double=True)
    trace = load(bytes(capture))
    rows = {row["name"]: (row["points"], row["min"], row["max"]) for row in trace.stats("counters")}
    assert rows == {"Group/whole": (3, -3, 4), "Group/real": (1, 0.5, 0.5)}
    assert problems(trace) == {
        "bad_counter_value": (1, capture.offsets[1]),
        "undefined_counter": (1, capture.offsets[2]),
    }


@either_order
def test_logs_allocations_and_dbus_messages_have_args(load, order):
    capture = Syscap(order)
    capture.frame(12, capture.pack("H6x", 16) + string("Gtk", 32) + b"no theme\0", time=1, cpu=3)
    capture.frame(14, capture.pack("QqiH2xQ", 0x1000, 48, 5, 1, 0xABC), time=2)
    fields = b"\2\1s\0\5\0\0\0org.A\0\0\0" + b"\3\1s\0\4\0\0\0Ping\0\0\0\0" + b"\x08\1g\0\2su\0"
    message = b"l\1\0\1" + struct.pack("<III", 0, 9, len(fields)) + fields
    capture.frame(17, capture.pack("BxH", capture.flags(1, 2), len(message)) + message, time=3)
    log, allocation, call = load(bytes(capture)).events()
    assert (log.thread, log.category, log.detail, log.args) == (
        "Logs",
        "Gtk",
        "no theme",
        {"cpu": 3, "level": "warning"},
    )
    assert (allocation.tid, allocation.args) == (5, {"cpu": 0, "address": "0x1000", "size": 48, "stack": ["0xabc"]})
    assert (call.category, call.detail) == ("session", "org.A.Ping")
    assert [call.args[key] for key in ("type", "serial", "signature")] == ["method_call", 9, "su"]


@pytest.mark.parametrize(("command_line", "name"), [("/usr/bin/cog a/b", "cog"), ("kworker/0:1", "kworker/0:1")])
def test_threads_are_named_after_the_last_command_line(load, command_line, name):
    capture = Syscap()
    capture.process("sh")
    capture.sample(16, tid=2)
    capture.process(command_line)
    assert load(bytes(capture)).info()["threads"] == [{"pid": 1, "tid": 2, "name": name, "process": name}]


@either_order
def test_each_embedded_table_names_its_own_frames(top, order):
    capture = Syscap(order)
    jit = 0xE000000000000001
    for chain in [(0x1000,), (0x1010,), (0x1020,), (0x1000, jit, 0x1010), (KERNEL, 0xC004, USER, 0x1000), ()]:
        capture.sample(*chain)
    capture.sample(0x1000, pid=2)
    capture.map(0x1000, 0x2000, "/lib/a.so", time=99)
    capture.frame(7, capture.pack("IQ", 1, jit) + b"script\0")
    capture.file("/proc/kallsyms", b"0000c000 T sys_read\n0000c100 T sys_write\n" * 3)
    symbols = [(1, 0x1000, 0x1010, "f"), (1, 0x1010, 0x1011, "In File /lib/a.so+0x10"), (2, 0x1000, 0x1010, "g")]
    capture.file("__symbols__.gz", gzip.compress(capture.bundle(*symbols)))
    assert top(capture) == {
        ("a.so", "f"): 2,
        ("a.so", "[unknown]"): 2,
        ("[unknown]", "script"): 0,
        ("[unknown]", "g"): 1,
        ("[unknown]", "[unknown]"): 1,
        ("[kernel.kallsyms]", "sys_read"): 1,
    }


def test_samples_keep_their_functions_across_batches(top):
    capture, random = Syscap(), Random(6)
    chains = [random.choices(range(0x1008, 0x1200, 16), k=random.randint(1, 300)) for _ in range(200)]
    chosen = random.choices(chains, k=3000)
    for chain in chosen:
        capture.sample(USER, *chain)
    capture.file("__symbols__", capture.bundle(*((1, at, at + 16, hex(at + 8)) for at in range(0x1000, 0x1200, 16))))
    assert Counter(top(capture)) == Counter(("[unknown]", hex(chain[0])) for chain in chosen)


def test_damaged_symbols_leave_the_samples(load):
    capture = Syscap()
    capture.sample(0x1000)
    capture.file("__symbols__.gz", b"not gzip")
    trace = load(bytes(capture))
    assert (trace.info()["counts"]["samples"], list(problems(trace))) == (1, ["bad_symbols"])


@pytest.mark.parametrize("sizes", [{}, SMALL])
def test_text_marks_come_back_as_written(load, sizes):
    rows = random_marks(7, 200)
    trace = load(text_of(rows), **sizes)
    assert (marks(trace), problems(trace)) == (rows, {})


def test_text_survives_a_bom_crlf_and_other_output(load):
    rows = random_marks(8, 20)
    text = text_of(rows).replace(b"        duration:", b'(cog:7): WARNING "odd\n        duration:')
    trace = load(b"\xef\xbb\xbfstarting\n" + text.replace(b"\n", b"\r\n"))
    assert marks(trace) == rows
    assert {kind: count for kind, (count, _) in problems(trace).items()} == {"bad_line": 21}


def test_text_survives_trailing_spaces(load):
    trace = load((RECORDED / "samples-callgraph.cat.txt").read_bytes().replace(b"\n", b" \n"))
    assert trace.info()["counts"] == {"spans": 1, "instants": 0, "counter_points": 2, "samples": 100}
    assert problems(trace) == {}


@pytest.mark.parametrize("short_by", [1, 5, 30, 60])
def test_cut_text_keeps_its_whole_blocks(load, short_by):
    rows = [(100 * number, 10, "name", "a\n}\nb", "GLib") for number in range(5)]
    text = text_of(rows)
    trace = load(text[: text.rindex(b";") + 1 - short_by])
    assert (marks(trace), list(problems(trace))) == (rows[:4], ["truncated"])


def test_a_text_block_that_lacks_a_part_is_counted(load):
    rows = [(0, 11, "a", "", "GLib"), (20, 12, "b", "", "GLib")]
    trace = load(text_of(rows).replace(b"duration: 11", b"duration: ?"))
    assert (marks(trace), list(problems(trace))) == (rows[1:], ["bad_block"])


def test_the_text_and_the_capture_give_one_call_tree(cli):
    def tree(name):
        rows = json.loads(cli("tree", RECORDED / name, "--json").stdout)
        return [(row["depth"], row["name"], row["self"], row["total"]) for row in rows]

    assert (3, "animate (app.js:12)", 12, 12) in tree("samples-callgraph.cat.txt")
    assert tree("samples-callgraph.cat.txt") == tree("samples-bundled-symbols.syscap")


@pytest.mark.parametrize("sizes", [{}, SMALL])
def test_a_text_call_graph_gives_the_stacks_that_were_written(load, sizes):
    random, expected = Random(9), Counter()
    lines = ["document {", '  title: "t";', "  timespan: 0 9;", "  callgraph {"]

    def write(symbol, depth, stack):
        weight, pad = random.randrange(3) if stack else 0, "  " * (depth + 2)
        lines.extend([pad + "node {", f'{pad}  symbol: "{symbol}",', f"{pad}  self: {weight},", ""])
        expected[stack] += weight
        for _ in range(2 if depth < 4 else random.randrange(3) * (depth < 12)):
            name = random.choice(["f", 'operator"",x', "g {", "- - Kernel - -"]) if depth else "app"
            write(name, depth + 1, stack if name[0] in "-a" else (*stack, name))
        lines.append(pad + "}")

    write("All Processes", 0, ())
    trace = load("\n".join([*lines, "  }", "}", ""]).encode(), **sizes)
    found, path = Counter(), []
    for row in trace.tree():
        path[row["depth"] :] = [row["name"]]
        found[tuple(path)] += row["self"]
    assert (found, problems(trace)) == (expected, {})


def test_a_message_may_look_like_the_start_of_a_block(load):
    rows = [(0, 7, "set value {", "a value {1}, a  mark {2}", "GLib")]
    trace = load(text_of(rows))
    assert (marks(trace), problems(trace)) == (rows, {})


def test_text_times_keep_all_their_digits(load):
    rows = [(-50, 7, "early", "", "GLib"), (123456789012345678, 10**16 + 1, "late", "", "GLib")]
    assert marks(load(text_of(rows))) == rows


def test_the_recorded_environment_is_not_shown(load):
    capture = Syscap("<")
    for key in ("hostname", "local-profiler"):
        capture.frame(11, string(key, 40) + b"TOKEN=secret\0", time=1)
    assert list(load(bytes(capture)).info()["notes"]) == ["hostname"]
