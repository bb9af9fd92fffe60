"""A sample has the names that held when it was taken, on the machine that took it."""

import json
import os
import struct

import pytest
from paths import TRACES
from perf_writer import KERNEL, USER, Recording

from tracedive.analysis import Trace
from tracedive.analysis.profiles.chart import function_at, stack_lines

SAMPLES = TRACES / "samples"
RAW, BRANCHES, REGISTERS = 0x400, 0x800, 0x1000
LINK = 1 << 30


def counts(trace, by):
    return [(row["name"], row["self"]) for row in trace.top(by)]


def piped(recording, registers=0, **facts):
    """With a longer attr than `Recording` writes, and the features `host` and `architecture`."""
    data = recording.bytes(pipe=True)
    attr = data[24:28] + struct.pack("<I", 88) + data[32:88] + struct.pack("<3Q", 0, 0, registers)
    features = b"".join(
        struct.pack("<IHHQI68s", 80, 0, 88, {"host": 3, "architecture": 6}[key], 68, text.encode())
        for key, text in facts.items()
    )
    return data[:16] + struct.pack("<IHH", 64, 0, 96) + attr + features + data[88:]


@pytest.mark.parametrize("sizes", [{}, {"piece_bytes": 128, "chunk_bytes": 64}])
def test_perf_script_keeps_the_name_before_an_exec(load, sizes):
    heads = ["start.sh 7/7"] * 9 + ["tiles 7/8", "panel 7/7", "tiles 7/8", "panel 7/9"]
    text = "".join(f"{head} 1.{time:06}: 5 cycles: 10 f (/x)\n" for time, head in enumerate(heads))
    trace = load(text.encode(), **sizes)
    assert counts(trace, "process") == [("start.sh", 9), ("panel", 4)]
    assert counts(trace, "thread") == [("start.sh", 9), ("tiles", 2), ("panel", 1), ("panel", 1)]


def test_perf_data_keeps_the_name_before_an_exec_and_tells_reused_pids_apart(load):
    recording = Recording()
    for time in (11, 21, 22, 41, 42, 43, 44, 61, 62, 63):
        recording.sample(time, 2, [])
    recording.name(30, 2, "cc", exec=True).name(1, 1, "make").fork(10, 2, 1).name(20, 2, "sh", exec=True)
    recording.fork(50, 2, 1).name(60, 2, "cc", exec=True)
    trace = load(recording.bytes())
    assert counts(trace, "process") == counts(trace, "thread") == [("cc", 4), ("cc", 3), ("sh", 2), ("make", 1)]


def test_a_thread_that_is_renamed_stays_in_its_process(load):
    recording = Recording().name(1, 1, "app")
    recording.side(7, 2, recording.pack("iiiiQ", 1, 1, 5, 1, 2)).side(3, 4, recording.pack("ii", 1, 5), "io")
    for time in (3, 5, 6):
        recording.record(9, recording.pack("QiiQQ", 0x1008, 1, 5, time, 0))
    trace = load(recording.bytes())
    assert (counts(trace, "process"), counts(trace, "thread")) == ([("app", 3)], [("io", 2), ("app", 1)])


MAIN, DECODE, BLEND = 0x1110, 0x1210, 0x1310


@pytest.fixture
def linked(load, tmp_path):
    def linked(chain, link, extra=0, between=b"", registers=LINK, architecture="aarch64"):
        recording = Recording(extra=REGISTERS | extra).map(1, 1, 0x1000, "//anon")
        values = [link if 1 << bit == LINK else 0 for bit in range(64) if registers >> bit & 1]
        body = recording.pack(f"QiiQQ{len(chain)}Q", chain[1], 1, 1, 5, len(chain), *chain)
        recording.record(9, body + between + recording.pack(f"{len(values) + 1}Q", 2, *values))
        (table := tmp_path / "code.map").write_text("1100 100 main\n1200 100 decode\n1300 100 blend\n")
        trace = Trace(load(piped(recording, registers, architecture=architecture)).index, [table])
        paths, of_stack = trace.profile.paths()
        stack = paths.functions_to(of_stack.max())
        names = list(map(trace.profile.functions.name, stack))
        assert [function_at(trace.profile, 0, depth) for depth in range(len(stack))] == stack
        assert len(stack_lines(trace.profile, 0)) == len(stack)
        return ";".join(names)

    return linked


@pytest.mark.parametrize(
    ("chain", "link", "expected"),
    [
        ([USER, BLEND, MAIN], DECODE, "main;decode;blend"),
        ([USER, BLEND, MAIN], DECODE | 0x2F << 48, "main;decode;blend"),
        ([USER, BLEND], DECODE, "decode;blend"),
        ([KERNEL, 1 << 63, USER, BLEND, MAIN], DECODE, "main;decode;blend;[unknown]"),
        ([USER, DECODE, MAIN], MAIN, "main;decode"),
        ([USER, DECODE, MAIN], DECODE + 8, "main;decode"),
        ([USER, DECODE, DECODE + 8, MAIN], DECODE + 16, "main;decode;decode"),
        ([USER, DECODE, MAIN], 0x77, "main;decode"),
        ([KERNEL, 1 << 63], DECODE, "[unknown]"),
    ],
    ids=["leaf", "signed", "alone", "syscall", "framed", "stale", "recursive", "scratch", "kernel thread"],
)
def test_the_caller_of_a_leaf_is_in_the_link_register(linked, chain, link, expected):
    assert linked(chain, link) == expected


def test_the_link_register_is_found_among_other_fields(linked):
    between = struct.pack("<I12sQ24s", 12, b"", 1, b"")
    chain = [USER, BLEND, MAIN]
    assert linked(chain, DECODE, RAW | BRANCHES, between, registers=(1 << 33) - 1) == "main;decode;blend"
    assert linked(chain, DECODE, architecture="ppc64le") == "main;blend"


HERE = os.uname()


@pytest.mark.parametrize(
    ("facts", "is_named"),
    [
        ({"host": HERE.nodename, "architecture": HERE.machine}, True),
        ({"host": "other-" + HERE.nodename[:40], "architecture": HERE.machine}, False),
        ({"host": HERE.nodename, "architecture": "m68k"}, False),
        ({}, False),
    ],
)
def test_files_here_name_only_what_was_recorded_here(cli, tmp_path, facts, is_named):
    program = SAMPLES / "sysroot/home/demo/samples/bin/render"
    recording = Recording().map(1, 1, 0x1000, str(program))
    for address in range(0x1000, 0x2000, 16):
        recording.sample(5, 1, [USER, address])
    text = "".join(f"# {label} : {value}\n" for label, value in zip(("hostname", "arch"), facts.values(), strict=False))
    text += "".join(f"app 1 1.000000: cycles:\n\t{at:x} [unknown] ({program})\n\n" for at in range(16, 0x1000, 16))
    for content in (piped(recording, **facts), text.encode()):
        (path := tmp_path / f"trace-{len(content)}").write_bytes(content)
        result = cli("top", path, "--json")
        assert ("decode_tile" in result.stdout, "--sysroot" in result.stderr) == (is_named, not is_named)
        assert "decode_tile" in cli("top", path, "--json", "--sysroot", "/").stdout


KALLSYMS = """\
c0008000 T _text
c0100000 T schedule
bf000100 t audio_mix\t[audio]
bf010100 t wifi_rx\t[usb_wifi]
bf010400 t wifi_tx\t[usb_wifi]
"""


@pytest.mark.parametrize(
    ("module", "start", "address", "expected"),
    [
        ("/lib/modules/usb-wifi.ko", 0xBF000000, 0xBF000120, "wifi_rx"),
        ("/lib/modules/usb_wifi.ko.xz", 0xBF200000, 0xBF200400, "wifi_tx"),
        ("[usb_wifi]", 0xBF000000, 0xBF000120, "wifi_rx"),
        ("/lib/modules/usb_wifi.ko", 0xBF010000, 0xBF010120, "wifi_rx"),
        ("/lib/modules/unloaded.ko", 0xBF000000, 0xBF000120, "[unknown]"),
    ],
)
def test_kernel_modules_move_at_each_boot(load, tmp_path, module, start, address, expected):
    recording = Recording().map(1, -1, start, module, misc=1).sample(5, 1, [KERNEL, address], mode=1)
    (table := tmp_path / "kallsyms").write_text(KALLSYMS)
    assert counts(Trace(load(recording.bytes()).index, [table]), "function") == [(expected, 1)]


def test_top_says_when_jit_code_was_replaced(cli, tmp_path):
    (table := tmp_path / "code.map").write_text("1000 100 old\n2000 10 same\n1040 10 new\n2000 10 same\n")
    for name, addresses, notices in (("clear", "0x1000\n0x2000\n", 0), ("reused", "0x1000\n0x1044\n", 1)):
        (path := tmp_path / name).write_text(addresses)
        result = cli("top", path, "--symbols", table, "--json")
        assert (len(json.loads(result.stdout)), result.stderr.count("several names for 1 of")) == (2, notices)
