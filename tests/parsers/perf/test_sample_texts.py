"""perf script, folded stacks, address lists and opreport."""

import json
from random import Random

import numpy as np
import pytest
from paths import TRACES
from perf_writer import problems, stacks

from tracedive.analysis import TraceError
from tracedive.parsers.text.slices import Slices

SAMPLES = TRACES / "samples"
TWO_SAMPLES = """\
app 7/8 [001] 5.000001:        250 cycles:u:
\t            1130 leaf+0x10 (/bin/app)
\t            1501 main+0x10 (/bin/app)

app 7/8 [002] 5.000002:        251 cycles:u:
\t            1140 other+0x10 (/bin/app)
\t            1501 main+0x10 (/bin/app)

"""


@pytest.fixture
def top(cli, tmp_path_factory):
    def top(text):
        path = tmp_path_factory.mktemp("text") / "trace"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        rows = json.loads(cli("top", path, "--json", "--top", "all").stdout)
        return {(row["name"], row["module"]): (row["self"], row["total"]) for row in rows}

    return top


@pytest.mark.parametrize(
    "name",
    [
        "script-inlined-srcline.txt",
        "script-one-line-samples.txt",
        "weights.folded",
        "nacl-opreport-details.txt",
        "pid-and-module-columns.csv",
    ],
)
def test_a_windows_copy_reads_the_same(top, name):
    data = (SAMPLES / name).read_bytes().replace(b"\r", b"")
    assert top(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) == top(data) != {}


def test_program_output_among_the_lines_of_perf_script(load):
    lines = TWO_SAMPLES.splitlines(keepends=True)
    noise = ["Processed 12 events\n", "took 1.500000: done\n", "step 3\n", "Warning:\n"]
    trace = load("".join([noise[0], *lines[:2], noise[3], *lines[2:4], *noise[1:3], *lines[4:]]).encode())
    assert stacks(trace) == ["app@1130 app@1500", "app@1140 app@1500"]
    assert problems(trace) == {"bad_line": 4}
    assert [event.args for event in trace.events()] == [{"period": 250, "cpu": 1}, {"period": 251, "cpu": 2}]


@pytest.mark.parametrize("ending", ["app 7/8 [002] 5.0", "251 cyc", "1140 oth", "(/bin/app)\n\t  ", "main+0x10 (/bin/"])
def test_a_cut_sample_is_dropped(load, ending):
    trace = load(TWO_SAMPLES[: TWO_SAMPLES.rindex(ending) + len(ending)].encode())
    assert (stacks(trace), problems(trace)) == (["app@1130 app@1500"], {"truncated": 1})


def test_tracepoints_keep_their_text(load):
    trace = load(
        b"sh 5 [000] 1.000000: sched:sched_switch: prev_comm=sh prev_pid=5 ==> next_pid=0\n"
        b"\tffffffff81000010 __schedule+0x10 ([kernel.kallsyms])\n"
        b"\t            1130 read+0x10 (/lib/libc.so)\n\n"
        b"sh 5 [000] 2.000000: kmem:kfree: add 10 ptr=(nil)\n"
        b"sh 5 [000] 3.000000: irq:softirq_raise: vec=1 ffffffff81000020 raise ([kernel.kallsyms])\n"
    )
    assert [(event.name, event.args["trace"]) for event in trace.events()] == [
        ("sched:sched_switch", "prev_comm=sh prev_pid=5 ==> next_pid=0"),
        ("kmem:kfree", "add 10 ptr=(nil)"),
        ("irq:softirq_raise", "vec=1"),
    ]
    kernel = "[kernel.kallsyms]@ffffffff810000"
    assert stacks(trace) == [f"{kernel}10 libc.so@1130", "[unknown]@0", f"{kernel}20"]


def test_a_data_address_is_not_the_frame(top):
    line = f"app 7 1.000000:          1 page-faults:u: {0x7F00:16x} {0x401130:16x} fill+0x1 (/bin/app)\n"
    assert top(line) == {("fill", "app"): (1, 1)}


def test_an_inlined_frame_takes_the_module_below_it_only_at_the_same_address(top):
    frames = ["10 a (inlined)", "10 b (inlined)", "10 c (/x)", "20 d (inlined)", "30 e (/y)"]
    found = top("app 7 1.000000: cycles:\n" + "".join(f"\t{frame}\n" for frame in frames))
    assert found.keys() == {("a", "x"), ("b", "x"), ("c", "x"), ("d", "[unknown]"), ("e", "y")}


def test_opreport_says_when_it_has_more_counts_than_are_read(load):
    rows = "00401106 90 9.0 {}main\n"
    one = "vma samples cum. samples % symbol name\n" + rows.format("90 ")
    two = "vma samples % samples % symbol name\n" + rows.format("5 1.0 ")
    assert [problems(load(text.encode())) for text in (one, two)] == [{}, {"counts_skipped": 1}]


@pytest.mark.parametrize(
    "text",
    [
        "chapter 1\nchapter 2\n",
        "1\n2\n3\n",
        "name,address\nAda,12 High Street\n",
        "int main() {\n  return 0;\n}\n",
        "version 2\n  add more tests\n  be quick\nversion 1\n  first release\n",
        "[    1.234567] usb 1-1: new device\n",
    ],
)
def test_other_text_is_not_claimed(load, text):
    with pytest.raises(TraceError, match="not in a known trace format"):
        load(text.encode())


def test_slices_are_told_apart_by_any_byte():
    random = Random(1)
    texts = [bytes(length) for length in range(140)]
    texts += [bytes(place) + b"\x80" + bytes(139 - place) for place in range(140)]
    texts = random.choices(texts, k=2000)
    ends = np.cumsum(list(map(len, texts)))
    found, places = Slices(b"".join(texts)).number(np.append(0, ends[:-1]), ends)
    assert found == list(dict.fromkeys(texts))
    assert [found[place] for place in places] == texts


def test_folded_counts(top, load):
    text = "# made by hand\na;b 2.6\na;b 0\nno count\n\na;c d 1 4\nb 1e3\na;b"
    found = {name: sums for (name, _), sums in top(text).items()}
    assert found == {"a": (0, 6.6), "b": (1002.6, 1002.6), "c d 1": (4, 4)}
    assert problems(load(text.encode())) == {"bad_line": 1, "truncated": 1}


def test_csv_without_counts_or_an_address_title(load):
    assert stacks(load(b'Symbol, PC ,dso\n"f(a, b)",10,/lib/x.so\n,0X20,\n')) == ["x.so@10", "[unknown]@20"]
    assert load(b"Timer Samples,Where,What\n5,0x10,NO SYMBOL\n6,0x10,f\n").info()["counts"]["samples"] == 11


def test_opreport_with_source_lines_and_two_events(top):
    assert top(
        "vma      samples  %    samples  %    linenr info     image name   symbol name\n"
        "00401000 9   90.0  1  2.7e-04  app.c:10  app  run(int, char)\n"
        "  00401004 5  55.5  1 100.0  app.c:11\n"
        "  00401008 4  44.4  0 0  app.c:12\n"
        "00002000 1   10.0  0  0  (no location information)  libz.so  inflate\n"
    ) == {("run(int, char)", "app"): (9, 9), ("inflate", "libz.so"): (1, 1)}


@pytest.mark.parametrize(
    "text",
    [
        "ip;hits\n10;1200\n20;3\n",
        "ip;hits\n10;1\u202f200\n20;3\n",
        "ip\thits\n10\t1200.0\n20\t3\n",
        'ip,hits\r10,"1,200"\r20,3\r',
    ],
)
def test_csv_as_spreadsheets_save_it(top, text):
    assert top(text) == {("[unknown]", "[unknown]"): (1203, 1203)}


@pytest.mark.parametrize("seed", range(4))
def test_lists_of_addresses_in_any_spelling(load, seed):
    random = Random(seed)
    rows = [(random.getrandbits(random.choice([4, 30, 64])), random.choice([1, 7, 10**17])) for _ in range(60)]
    forms = ["{:x} {}", "0x{:x},{}", "  0X{:X} ,\t{} ", "{:016x}\t{}\r"]
    lines = [f"{row[0]:#x}" if row[1] == 1 else random.choice(forms).format(*row) for row in rows]
    bad = ["0x", "12 x", "12,", "12,,3", "12 3 4", "12g", "1" * 17, "12 " + "1" * 19, "0x 5"]
    trace = load("\n".join([*lines[:30], "", "# 12", *bad, *lines[30:], ""]).encode(), "addresses", chunk_bytes=200)
    assert stacks(trace) == [f"[unknown]@{address:x}" for address, _ in rows]
    assert trace.index.header.sample_weight == pytest.approx(sum(count for _, count in rows), rel=1e-12)
    assert problems(trace) == {"bad_line": len(bad)}


@pytest.mark.parametrize(
    "form",
    [
        "app 7 {time}.000000: 1 cycles:u: {address:16x} f{name}+{offset:#x} (/bin/app)\n",
        "app 7 {time}.000000: 1 cycles:u: {address:x} f{name}+{offset:#x} (/bin/app)\n",
        "app 7 {time}.000000: 1 page-faults: {offset:16x} {address:16x} f{name} (/bin/app)\n",
        "app 7 {time}.000000: {address:16x} f{name}+{offset:#x} (/bin/app)\n",
        "app 7 cycles:u: {address:16x} f{name}+{offset:#x} (/bin/app)\n",
        "app 7 {time}.000000: cycles:\n\t{address:16x} f{name}+{offset:#x} (/bin/app)\n\n",
        "app 7 {time}.000000: cycles:\r\n\t{address:x} f{name}+{offset:#x} (/bin/app)\r\n\r\n",
    ],
)
def test_lines_of_one_shape_keep_their_addresses(load, monkeypatch, form):
    monkeypatch.setattr("tracedive.parsers.perf.script_shapes._FEW_LINES", 0)
    random = Random(1)
    addresses = [0xFEDCBA97, *(random.getrandbits(random.choice([8, 28, 32, 47])) + 1 for _ in range(50))]
    lines = (
        form.format(time=time, address=address, name=time % 3, offset=address % 5000)
        for time, address in enumerate(addresses)
    )
    trace = load("".join(lines).encode())
    assert stacks(trace) == [f"app@{address:x}" for address in addresses]
    assert {row["name"]: row["self"] for row in trace.top()} == {"f0": 17, "f1": 17, "f2": 17}


@pytest.mark.parametrize("below", [" ilen: 0", " ilen: 4 insn: 66 0f ef c0", " insn: 48 83 c0 01", "\n|15       f(x);"])
def test_instructions_and_source_below_a_stack_are_no_samples(load, below):
    trace = load(TWO_SAMPLES.replace(")\n\n", f")\n{below}\n").encode())
    assert (stacks(trace), problems(trace)) == (stacks(load(TWO_SAMPLES.encode())), {})


@pytest.mark.parametrize("after", [" ilen: 4", " ilen: 4 insn: 66 0f ef c0", " insn: 48 83 c0 01"])
def test_an_instruction_is_no_part_of_a_name(top, after):
    sample = f"app 7 5.000001:     100000   cpu-clock:      55d470647293 leaf+0x19 (/bin/app){after}\n"
    assert top(sample * 2) == {("leaf", "app"): (2, 2)}


def test_output_that_ends_in_a_number_takes_no_frames(load):
    trace = load(TWO_SAMPLES.replace("leaf+0x10 (/bin/app)\n", "leaf+0x10 (/bin/app)\nframes dropped: 3\n").encode())
    assert (stacks(trace), problems(trace)) == (stacks(load(TWO_SAMPLES.encode())), {"bad_line": 1})
