"""Kinds of input from other projects' bug reports. Expected values are by arithmetic."""

import json
import struct
import zlib
from random import Random

import pytest
from ftrace_lines import SMALL_PIECES, problems, switch, text

from tracedive.analysis import TraceError
from tracedive.capture.compression import Unpacker

US = 1000
GRAPH = b"# tracer: function_graph\n#\n"


def spans(trace):
    return [(e.name, e.duration_ns, e.depth) for e in trace.events() if e.kind == "span"]


def markers(*texts):
    return b"# tracer: nop\n" + text(*(f"tracing_mark_write: {each}" for each in texts))


def functions(trace):
    return {row["name"]: (row["self"], row["total"]) for row in trace.top()}


@pytest.mark.parametrize("preamble", [b"TRACE:\n", b"capturing trace... done\nTRACE:\n"])
def test_atrace_compressed(load, preamble):
    plain = markers("B|7|draw", "E|7")
    packed = preamble + zlib.compress(plain)
    assert spans(load(packed)) == [("draw", 10 * US, 0)]
    for whole, expected in (packed, plain), (preamble + plain, preamble + plain):
        unpacker = Unpacker("trace")
        parts = [part for byte in whole for part in unpacker.feed(bytes([byte]))]
        assert b"".join([*parts, *unpacker.finish()]) == expected


def test_androids_tracks_and_instants(load):
    trace = load(
        markers("G|7|net|a|1", "G|7|disk|b|1", "I|7|late", "H|7|disk|b|1", "N|7|net|retry", "G|7|net|c|2", "H|7|net|1")
    )
    found = [(e.kind, e.name, e.duration_ns // US, e.unfinished) for e in trace.events()]
    assert found == [
        ("span", "a", 60, False),
        ("span", "b", 20, False),
        ("instant", "late", 0, False),
        ("instant", "retry", 0, False),
        ("span", "c", 10, True),
    ]
    assert [e.name for e in trace.events(where="track=net")] == ["a", "retry", "c"]


def test_initcalls_are_told_apart_by_their_function(load):
    calls = [f"initcall_{side}: func={name}+0x0/0x58" for name in ("a_init", "b_init") for side in ("start", "finish")]
    rows = load(text(*calls)).stats(by="name,detail")
    assert [(row["name"], row["total_ns"]) for row in rows] == [(f"initcall | {n}_init", 10 * US) for n in "ab"]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("last", [b'";', b'\\n\\\n";'])
def test_older_systrace_page(load, line_end, last):
    string = markers(*["B|7|draw", "E|7"] * 40).replace(b"\n", b"\\n\\\n")
    string = string.removesuffix(b"\\\n") + last
    page = b'<!DOCTYPE html>\n<script>\n  var linuxPerfData = "\\\n%b\n  </script>\n' % string
    trace = load(page.replace(b"\n", line_end), **SMALL_PIECES)
    assert (spans(trace), problems(trace)) == ([("draw", 10 * US, 0)] * 40, {})
    assert next(iter(trace.events())).args == {"text": "B|7|draw"}


def test_a_graph_with_no_durations_is_refused(load):
    with pytest.raises(TraceError, match="funcgraph-duration"):
        load(GRAPH + b"# CPU  FUNCTION CALLS\n# |     |   |\n 1) fput();\n")


def test_a_graph_as_raw_fields(load):
    report = text(
        "funcgraph_entry:  func=0xc0 depth=0",
        "funcgraph_entry:  func=0xd0 depth=1",
        "funcgraph_exit:   func=0xd0 depth=1 overrun=0 calltime=0x1000 rettime=0x3000",
        "funcgraph_exit:   func=0xc0 depth=0 overrun=0",
    )
    assert spans(load(report)) == [("0xc0", 30 * US, 0), ("0xd0", 0x2000, 1)]


def calls(random, start, end, depth=0):
    """Name, start, duration and depth, with children before their parent."""
    while (length := random.randint(2000, 400_000 >> 2 * depth)) < end - start:
        yield from calls(random, start + 1, start + length, depth + 1) if depth < 3 else ()
        yield random.choice(["vfs_read", "schedule", "do_fault.isra.0"]), start, length, depth
        start += length + random.randint(0, 3000)


@pytest.mark.parametrize("seed", range(4))
def test_a_graph_of_only_slow_returns(load, seed):
    made = list(calls(Random(seed), 10**9, 10**9 + 2_000_000))
    lines = [
        (f"{(start + length) // US / 1e6:.6f} | " if seed % 2 else "")
        + f" 1)   {length / US:.3f} us |  {'  ' * depth}}} /* {name} */\n"
        for name, start, length, depth in made
    ]
    trace = load(GRAPH + "".join(lines).encode(), **SMALL_PIECES)
    in_order = sorted(made, key=lambda call: call[1])
    assert spans(trace) == [(name, length, depth) for name, _, length, depth in in_order]
    if seed % 2:
        assert all(abs(e.start_ns - call[1]) < 2 * US for e, call in zip(trace.events(), in_order, strict=True))


def test_events_among_the_calls_of_a_graph(load):
    comments = [switch(0, "R", 7), "B|7|load", "sys_read(fd: 3, count: 9)", "sys_read -> 0x9", "E", "just so"]
    lines = [
        f"5.{n * 10:06} |  0)  app-7  |            |  /* {each} */\n"
        for n, each in enumerate([*comments, switch(7, "S", 0)])
    ]
    trace = load(GRAPH + "".join(lines).encode())
    assert spans(trace) == [("load", 30 * US, 0), ("read", 10 * US, 0)]
    assert [(e.detail, e.args) for e in trace.events(name="read")] == [("fd 3", {"fd": "3", "count": "9", "ret": 9})]
    assert [(row["tid"], row["running_ns"]) for row in trace.stats("states")] == [(7, 60 * US)]
    assert [e.detail for e in trace.events(name="comment")] == ["just so"]


@pytest.mark.parametrize(
    ("begin", "name"),
    [
        ('{"ph":"B","name":"say "hi", twice","pid":1,"ts":2}', 'say "hi", twice'),
        ('{"ph":"B","name":"puts","pid":1,"ts":2,"args":{"name":"("a b")","pid":2}}', "puts"),
        ('{"args":{"json":"{"pid":5, oops"]},"name":"puts","ph":"B","pid":1,"ts":2}', "puts"),
        ('{"ph":"B","name":"puts","pid":1,"ts":2,"args":{"text', "puts"),
    ],
)
def test_a_damaged_begin_costs_no_other_span(load, begin, name):
    events = ['{"ph":"B","name":"main","pid":1,"ts":1}', begin, *(f'{{"ph":"E","pid":1,"ts":{ts}}}' for ts in (3, 9))]
    trace = load(("[" + ",\n".join(events) + "]").encode())
    assert (spans(trace), problems(trace)) == ([("main", 8 * US, 0), (name, US, 1)], {"repaired": 1})


@pytest.mark.parametrize("between", ["", "\n", ",\r\n"])
def test_documents_joined(load, between):
    def document(number):
        events = [{"ph": "X", "name": "a", "ts": 100 * number + n, "dur": 1, "args": {"n": n}} for n in range(number)]
        return json.dumps({"otherData": {"part": number}, "traceEvents": events, "displayTimeUnit": "ms"})

    trace = load(between.join(map(document, [30, 0, 1, 40])).encode(), **SMALL_PIECES)
    assert ([e.args["n"] for e in trace.events()], problems(trace)) == ([0, *range(30), *range(40)], {})


def test_samples_between_joined_documents_are_not_lost_in_silence(load):
    first = {"traceEvents": [{"ph": "X", "name": "a", "ts": 1, "dur": 1}], "samples": [{"ts": 1, "sf": 1}]}
    assert problems(load(json.dumps(first).encode() + b'{"traceEvents":[]}')) == {"unsupported": 1}


def test_a_samples_comm_names_a_thread_that_has_no_other_name(load):
    named = {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "Compositor"}}
    samples = [{"ts": tid, "pid": 1, "tid": tid, "sf": 1, "comm": f"comm {tid}"} for tid in (2, 3)]
    trace = load({"traceEvents": [named], "stackFrames": {"1": {"name": "f"}}, "samples": samples})
    assert {thread["name"] for thread in trace.info()["threads"]} == {"Compositor", "comm 3"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a;b 2\n 3\n4\n", {"a": (0, 2), "b": (2, 2), "[unknown]": (7, 7)}),
        (b"a;b 2 5\na;c d 0 1\na;e 7 0\n", {"a": (0, 6), "b": (5, 5), "c d": (1, 1)}),
        (b"a;call 2 5\na;call 3 1\n", {"a": (0, 6), "call 2": (5, 5), "call 3": (1, 1)}),
    ],
)
def test_folded_stacks_with_no_frames_or_two_counts(load, content, expected):
    trace = load(content)
    assert (functions(trace), problems(trace)) == (expected, {})


@pytest.mark.parametrize(
    ("counts", "total"),
    [
        (["1.200.000", "4.000", "7"], 1_204_007),
        (["1.200,00", "7,00"], 1207),
        (["1'200", "7"], 1207),
        ([" 1.200", " 7"], 1207),
        (["12.000", "7.000"], 19),
    ],
)
def test_counts_in_a_spreadsheets_language(load, counts, total):
    trace = load("".join(["Address;Samples\n", *(f"0x401000;{count}\n" for count in counts)]).encode())
    assert (trace.info()["counts"]["samples"], problems(trace)) == (total, {})


@pytest.mark.parametrize("margin", ["", " "])
@pytest.mark.parametrize("stamp", ["", " 2024-03-05 09:15:22.131077", " 2024-03-05 09:15:22.131077456  15.543032:"])
def test_perf_script_with_no_margin_or_with_the_time_of_day(load, margin, stamp):
    frames = f"{margin}4005d6 draw(int) (/bin/app)\n{margin}abc main (/bin/app)\n"
    trace = load(f"my app 12/13 [001]{stamp} 1 cycles:\n{frames}\n".encode() * 3)
    assert (functions(trace), problems(trace)) == ({"draw(int)": (3, 3), "main": (0, 3)}, {})
    assert [(thread["tid"], thread["name"]) for thread in trace.info()["threads"]] == [(13, "my app")]


def ctf(tmp_path, header, events, stream):
    types = "".join(f"typealias integer {{ size = {n}; align = 8; signed = false; }} := u{n};\n" for n in (8, 32))
    declared = "".join(
        f'event {{ id = {id}; name = "{name}"; fields := struct {{ {fields} }}; }};\n' for id, name, fields in events
    )
    (folder := tmp_path / "session").mkdir()
    (folder / "metadata").write_text(
        f"/* CTF 1.8 */\n{types}trace {{ major = 1; minor = 8; byte_order = le; }};\n"
        f"stream {{ event.header := struct {{ {header} }}; }};\n{declared}"
    )
    (folder / "stream").write_bytes(stream)
    return folder


@pytest.mark.parametrize("banner", [b"", b"\0\r\nok\r\n\x1b[1m*** Booting Zephyr OS ***\x1b[0m\r\n"])
def test_ctf_with_dots_in_its_names_and_a_banner(load, tmp_path, banner):
    events = [(0, "lib.run.begin", "u8 n;"), (1, "lib.run.end", "u8 n;")]
    stream = struct.pack("<IBBIBB", ord("\n"), 0, 0, 50, 1, 0)
    trace = load(ctf(tmp_path, "u32 timestamp; u8 id;", events, banner + stream))
    assert (spans(trace), problems(trace)) == ([("lib.run", 40, 0)], {"leading_text": 1} if banner else {})


def test_ctf_with_one_id_for_two_events(load, tmp_path):
    events = [(0, "fps", "u8 n;"), (0, "bps", "u8 n;"), (1, "tick", "u8 n;"), (1, "tick", "u8 n;")]
    trace = load(ctf(tmp_path, "u32 timestamp; u8 id;", events, struct.pack("<IBBIBB", 1, 0, 0, 2, 1, 0)))
    assert ([e.name for e in trace.events()], problems(trace)) == (["fps or bps", "tick"], {"shared_id": 1})


def test_ctf_with_the_time_and_the_thread_in_the_payload(load, tmp_path):
    fields = "u32 timestamp; u8 thread_id; string thread_name;"
    points = [(0, 2**32 - 10, 1, b"a"), (0, 2**32 - 5, 2, b"b"), (1, 20, 1, b"a"), (1, 50, 2, b"b")]
    stream = b"".join(struct.pack("<BIB2s", *point) for point in points)
    trace = load(ctf(tmp_path, "u8 id;", [(0, "func_entry", fields), (1, "func_exit", fields)], stream))
    assert ([(e.thread, e.duration_ns) for e in trace.events()], problems(trace)) == ([("a", 30), ("b", 55)], {})


@pytest.mark.parametrize(
    "banner", [b"\xff\0\xfe*** Booting Zephyr OS ***\r\n", b"*** Booting Zephyr OS ***\r\n\x1b[1;32muart:~$ \x1b[m"]
)
def test_ctf_after_noise_or_a_prompt(load, tmp_path, banner):
    trace = load(ctf(tmp_path, "u32 timestamp; u8 id;", [(0, "tick", "u8 n;")], banner + struct.pack("<IBB", 9, 0, 1)))
    assert ([(e.name, e.args) for e in trace.events()], problems(trace)) == ([("tick", {"n": 1})], {"leading_text": 1})


SPAN = {"ph": "X", "name": "draw", "ts": 1, "dur": 2}
V8 = {"nodes": [{"id": 1, "callFrame": {"functionName": "f"}}], "startTime": 0, "samples": [1], "timeDeltas": [1]}
SPEEDSCOPE = {
    "shared": {"frames": [{"name": "f"}]},
    "profiles": [{"type": "sampled", "unit": "none", "samples": [[0]], "weights": [1]}],
}


@pytest.mark.parametrize("document", [SPAN, [SPAN], {"traceEvents": [SPAN]}, V8, SPEEDSCOPE])
def test_a_log_in_json_before_a_trace(load, document):
    trace = load(b'{"level":"info","msg":"up"}\r\n[{"port":80}]\n' + json.dumps(document).encode())
    assert (len(list(trace.events())), sum(problems(trace).values())) == (1, 1)


@pytest.mark.parametrize("document", [V8, SPEEDSCOPE])
def test_a_second_profile_is_said_to_be_left_out(load, document):
    assert problems(load(f"{json.dumps(document)}\n".encode() * 2)) == {"trailing_data": 1}


def test_folded_counts_with_decimal_commas(load):
    assert functions(load(b"a;b 1,5\na;c 2,25\n")) == {"a": (0, 3.75), "b": (1.5, 1.5), "c": (2.25, 2.25)}


@pytest.mark.parametrize("count", [b"191\xa0500", b"191\x92500", b"1,91,500"], ids=["French", "Swiss", "Indian"])
def test_more_ways_to_part_thousands(load, count):
    assert load(b"Address;Samples\r\n0x401000;%b\r\n0x401100;640\r\n" % count).info()["counts"]["samples"] == 192_140
