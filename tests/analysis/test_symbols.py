"""Naming addresses. Expected names come from `nm`, or from tables written here."""

import json
import os
import shutil
import subprocess
from random import Random

import pytest
from paths import TRACES

from tracedive.analysis import Trace, open_trace
from tracedive.analysis.profiles.profile import Profile
from tracedive.analysis.symbols.files import Files

SAMPLES = TRACES / "samples"
BIN = SAMPLES / "sysroot/home/demo/samples/bin"
needs_binutils = pytest.mark.skipif(not (shutil.which("nm") and shutil.which("objcopy")), reason="needs binutils")


def self_counts(trace, *symbols, sysroot=None):
    return {row["name"]: row["self"] for row in Trace(trace.index, symbols, sysroot).top() if row["self"]}


def addresses(*values):
    """Each weighs twice as much as the one before, so that a sum says which were added."""
    return "".join(f"{value:#x} {1 << place}\n" for place, value in enumerate(values)).encode()


@needs_binutils
@pytest.mark.parametrize("name", ["app.nexe", "sysroot/home/demo/samples/bin/legacy32"])
def test_the_first_and_last_bytes_of_functions_are_named_as_by_nm(load, name):
    listed = subprocess.run(["nm", "-SC", SAMPLES / name], capture_output=True, text=True, check=True).stdout
    functions = [line.split(maxsplit=3) for line in listed.splitlines() if line.split()[2] in "tT"]
    edges = [int(start, 16) + 0x7000_0000 + step for start, size, *_ in functions for step in (0, int(size, 16) - 1)]
    found = self_counts(load(addresses(*edges), "addresses"), f"{SAMPLES / name}@0x70000000")
    assert found == {fields[3]: 3 << 2 * place for place, fields in enumerate(functions)}


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_later_entries_of_a_jit_map_win(load, tmp_path, end):
    (path := tmp_path / "code.map").write_bytes(b"\xef\xbb\xbf1000 100 old%b0x1040 b new code%b" % (end, end))
    trace = load(addresses(0x1000, 0x1040, 0x104A, 0x104B, 0x1100), "addresses")
    assert self_counts(trace, path) == {"old": 1 + 8, "new code": 2 + 4, "[unknown]": 16}


def test_a_kallsyms_symbol_ends_at_the_next_of_any_type(load, tmp_path):
    (path := tmp_path / "nm").write_text("2000 T last\n1000 W weak\n1000 T __strong\n1000 T strong\n1100 d data\n")
    trace = load(addresses(0x10FF, 0x1100, 0x2FFF, 0x3000), "addresses")
    assert self_counts(trace, path) == {"strong": 1, "[unknown]": 2 + 8, "last": 4}
    assert self_counts(trace, f"{path}@256") == {"[unknown]": 1, "strong": 2, "last": 4 + 8}


def test_symbols_that_read_the_same_are_one_row(load):
    names = ["_ZN3FooD0Ev", "_ZN3FooD2Ev", "_ZN1a1b17h0123456789abcdefE", "_ZN1a1b17hfedcba9876543210E", "_Zbroken"]
    trace = load("".join(f"{name} {1 << place}\n" for place, name in enumerate(names)).encode(), "folded")
    assert self_counts(trace) == {"Foo::~Foo()": 3, "a::b": 12, "_Zbroken": 16}


@needs_binutils
def test_a_debug_file_alone_names_a_program_linked_by_lld(load, tmp_path):
    subprocess.run(["objcopy", "--only-keep-debug", BIN / "render", tmp_path / "render.debug"], check=True)
    expected = json.loads((SAMPLES / "pie-and-library.data.expected.json").read_text())["functions"]
    found = self_counts(load(SAMPLES / "pie-and-library.data"), tmp_path / "render.debug", sysroot=tmp_path)
    assert found["scene::Node::walk(int)"] == expected["scene::Node::walk(int)"]["self"]
    assert found["decode_tile"] == expected["decode_tile"]["self"]


def test_another_build_is_never_used(cli, tmp_path):
    arguments = ("--sysroot", tmp_path, "--symbols", BIN / "rebuilt", "--json")
    result = cli("top", SAMPLES / "stripped-and-32-bit.data", *arguments)
    assert {row["name"] for row in json.loads(result.stdout)} == {"[unknown]"}
    assert "rebuilt is another build" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: No such file"),
        (b"", "is empty"),
        (b"MZ\x90\0\3\0", "is not an ELF file, a kallsyms file or a JIT map"),
        ((SAMPLES / "app.nexe").read_bytes()[:2000], "is a damaged or incomplete ELF file"),
        (b"0000000000000000 T _text\n", "copy it as root"),
        ((SAMPLES / "app.nexe").read_bytes(), "give FILE@OFFSET"),
    ],
    ids=["missing", "empty", "foreign", "cut", "zeros", "misplaced"],
)
def test_a_bad_symbol_file_is_explained_and_the_rest_are_used(cli, tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    good = f"{SAMPLES}/irt.nexe@0xc00000000"
    result = cli("top", SAMPLES / "nacl-sandbox.data", "--symbols", tmp_path / "bad", "--symbols", good)
    assert result.returncode == 0
    assert message in result.stderr.splitlines()[0]
    assert "irt_flush" in result.stdout
    assert "irt.nexe@0xc00000000 has samples in sel_ldr 26005 (48)" in result.stderr


def test_flipped_bytes_in_an_elf_file_lose_no_samples(load, tmp_path):
    trace, random = load(SAMPLES / "pie-and-library.data"), Random(5)
    (path := tmp_path / "root" / (BIN / "render").relative_to(SAMPLES / "sysroot")).parent.mkdir(parents=True)
    for turn in range(150):
        data = bytearray((BIN / "render").read_bytes())
        for _ in range(random.choice([1, 10, 100])):
            data[random.randrange(*random.choice([(4, 700), (-4000, 0)]))] = random.choice([0, 1, 128, 255])
        path.write_bytes(data)
        given = [[], [path], [f"{path}@0x1000"]][turn % 3]
        rows = Trace(trace.index, given, tmp_path / "root").top()
        assert sum(row["self"] for row in rows) == trace.index.header.sample_weight


def test_paths_in_a_trace_stay_under_the_sysroot_and_open_only_files(tmp_path):
    (root := tmp_path / "root").mkdir()
    (tmp_path / "outside").touch()
    (root / "real").touch()
    (root / "absolute").symlink_to("/real")
    (root / "escape").symlink_to(tmp_path / "outside")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    files = Files(root)
    assert files.regular("/absolute") == files.regular("/../real") == root / "real"
    assert [files.regular(path) for path in ("/escape", "/../outside", "/loop", "/pipe", "/a\0b")] == [None] * 5


def test_top_says_what_it_left_out(cli):
    result = cli("top", SAMPLES / "pipe-two-events.data", "--sysroot", SAMPLES / "sysroot")
    assert "for page-faults/period=1/u (41), filter by name" in result.stderr
    assert "no call stacks" in cli("top", SAMPLES / "plain-addresses-rust.txt").stderr
    assert "is not a folder" in cli("top", SAMPLES / "weights.folded", "--sysroot", SAMPLES / "app.nexe").stderr


def test_top_by_address_process_and_thread(load, tmp_path):
    (path := tmp_path / "code.map").write_text("1000 100 f\n")
    rows = b"pid,tid,process,address,count\n1,1,a,0x1004,1\n1,2,a,0x1008,2\n3,3,b,0x1004,4\n3,3,b,0x9000,8\n"
    trace = Trace(load(rows).index, [path])
    assert [(row["address"], row["name"], row["offset"], row["self"]) for row in trace.top("address")] == [
        ("0x9000", "[unknown]", "", 8),
        ("0x1004", "f", "0x4", 5),
        ("0x1008", "f", "0x8", 2),
    ]
    assert [(row["pid"], row["self"], row["self_percent"]) for row in trace.top("process")] == [(3, 12, 80), (1, 3, 20)]
    assert [(row["tid"], row["self"]) for row in trace.top("thread", where="pid=1")] == [(2, 2), (1, 1)]


def test_spans_named_by_address_take_their_functions_names(tmp_path):
    (table := tmp_path / "nm").write_text("1000 t _Z4worki\n2000 t _Z4worki\n3000 d end\n")
    spans = [{"ph": "X", "name": name, "ts": 9 * n, "dur": 5} for n, name in enumerate(["0x1000", "0x2000", "0x9"])]
    (path := tmp_path / "trace.json").write_text(json.dumps(spans))
    trace = open_trace(path, symbols=[table])
    assert [(row["name"], row["count"]) for row in trace.stats()] == [("work(int)", 2), ("0x9", 1)]
    assert [event.start_ns for event in trace.events("work(int)")] == [0, 9000]


def test_functions_are_found_without_their_parameters_or_by_module(load):
    functions = Profile(load(SAMPLES / "pie-and-library.data").index, sysroot=str(SAMPLES / "sysroot")).functions

    def named(text):
        return {functions.label(id) for id in functions.named(text).nonzero()[0]}

    assert named("scene::Node::shade") == {"scene::Node::shade(float) const", "scene::Node::shade(int, int) const"}
    assert named("libmesh.so") == {"mesh_build", "mesh_normals", "[unknown] in libmesh.so"}
    assert named("[unknown] in libmesh.so") == {"[unknown] in libmesh.so"}


@pytest.mark.parametrize("text", ["0x1000\n0x2000\n", "0x2000\n0x1000\n"])
def test_copies_of_a_function_show_one_address_in_any_order(cli, tmp_path, text):
    (path := tmp_path / "samples").write_text(text)
    (table := tmp_path / "jit.map").write_text("1000 10 f\n2000 10 f\n")
    rows = json.loads(cli("top", path, "--symbols", table, "--json").stdout)
    assert [(row["name"], row["self"], row["address"]) for row in rows] == [("f", 2, "0x2000")]
