"""CTF metadata, streams, damage and threads, on traces small enough to read here."""

import gzip
import json
import shutil
import struct

import pytest
from ctf_traces import LTTNG, TYPES, problems
from paths import TRACES

from tracedive.analysis import TraceError

UUID = bytes(range(16))
PACKET_BYTES = 64


def tick(time, n=0, id=1):
    return struct.pack("<BHB", id, time, n)


def packet(sequence, body=None, discarded=0, cpu=0, size=PACKET_BYTES):
    """By default it starts at 100 times its number, and has one tick then."""
    body = tick(sequence * 100, sequence) if body is None else body
    context = sequence * 100, (40 + len(body)) * 8, size * 8, sequence, discarded, cpu
    return (struct.pack("<I16sBQIIBBB", 0xC1FC1FC1, UUID, cpu, *context) + body).ljust(PACKET_BYTES, b"\0")


def times(trace):
    return [event.start_ns for event in trace.events()]


def fragments(*pieces):
    return "".join(f"\x1e{json.dumps(piece)}\n" for piece in ({"type": "preamble", "version": 2}, *pieces))


def one_field(field_class):
    payload = {"type": "structure", "member-classes": [{"name": "x", "field-class": field_class}]}
    return fragments({"type": "data-stream-class"}, {"type": "event-record-class", "payload-field-class": payload})


@pytest.mark.parametrize(
    ("declarations", "fields", "data", "args"),
    [
        ("typedef u8 pair[2];", "pair grid[0x2];", b"\1\2\3\4", {"grid": [[1, 2], [3, 4]]}),
        ("", "u8 a[2][3], b;;", b"\1\2\3\4\5\6\7", {"a": [[1, 2, 3], [4, 5, 6]], "b": 7}),
        ("typealias u16 := unsigned long;", "const unsigned long _x;", b"\1\2", {"x": 513}),
        ("", "integer { size = 020; byte_order = network; /* } */ signed = TRUE; } x;", b"\xff\xfe", {"x": -2}),
        (
            'typealias u8 := int; enum e { A, "B\\x21" = 5, C, D = 7 ... 9, };',
            "enum e x[5];",
            b"\0\5\6\x08\3",
            {"x": ["A", "B!", "C", "D", 3]},
        ),
        (
            "variant v { u8 _a; string b; };",
            "enum : u8 { _a, b } _t; struct { variant v <_t> x; } s;",
            b"\0\7",
            {"t": "_a", "s": {"x": 7}},
        ),
        (
            "",
            "struct { u8 n; u8 a[event.fields.s.n]; } s; u8 b[s.n];",
            b"\1\2\3",
            {"s": {"n": 1, "a": [2]}, "b": [3]},
        ),
        ("env { n = 2; }; callsite { name = x; line = 3; };", "u8 x[env.n];", b"\1\2", {"x": [1, 2]}),
        ("", "u8 __x_length; u16 _x[__x_length];", b"\1\2\0", {"x": [2]}),
        ("", "floating_point { exp_dig = 8; mant_dig = 24; } x;", struct.pack("<f", 0.1), {"x": 0.1}),
        ("", "string x;", b"caf\xc3\xa9 \xff\0", {"x": "café \ufffd"}),
    ],
)
def test_tsdl(ctf, declarations, fields, data, args):
    metadata = (
        f"\ufeff{TYPES}{declarations} // a comment\r\nevent {{ name = e; fields := struct {{ {fields} }}; }};\0\0"
    )
    assert [event.args for event in ctf(metadata, stream=data * 2).events()] == [args, args]


@pytest.mark.parametrize(("provider", "shown"), [("qtgui", "é\U0001f30b\ufffd"), ("app", [233, 55356, 57099, 55356])])
def test_sequences_of_16_bits_are_text_only_from_qt(ctf, provider, shown):
    metadata = (
        f'{TYPES} event {{ name = "{provider}:load"; fields := struct {{ u8 __s_length; u16 _s[__s_length]; }}; }};'
    )
    [event] = ctf(metadata, stream=struct.pack("<B4H", 4, 233, 55356, 57099, 55356)).events()
    assert (event.args, event.detail) == ({"s": shown}, shown if provider == "qtgui" else "")


def test_a_length_may_lie_in_the_packet_context(ctf):
    metadata = LTTNG.replace("u8 n;", "u8 n[stream.packet.context.cpu_id];")
    trace = ctf(metadata, a=packet(0, tick(1, 7) + b"\x08", cpu=2), b=packet(0, tick(2, 9), cpu=1))
    assert [event.args for event in trace.events()] == [{"n": [7, 8]}, {"n": [9]}]


DOUBLING = "".join(f"typealias struct {{ t{n} a; t{n} b; }} := t{n + 1};" for n in range(60))


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        (LTTNG.replace("u8 n;", "u9 n;"), "line 13: the type 'u9' is not declared"),
        (LTTNG.replace("id = 1;", "id = 1"), "line 13: expected ';', found 'fields'"),
        (LTTNG.replace("id = 1;", "id = one;"), "line 13: id must be a number"),
        (LTTNG.replace("size = 64;", "size = 128;"), "line 4: an integer's size must be 1 to 64 bits, not 128"),
        (LTTNG.replace("size = 8;", "size = 8; align = 3;"), "line 1: an alignment of 3 bits"),
        (LTTNG.replace("u8 n;", "u8 n[__import__('os').getpid()];"), r"line 13: expected '\]'"),
        ("clock { freq = 0; };" + LTTNG, "frequency"),
        (f"{TYPES} typealias u8 := t0; {DOUBLING} {LTTNG}", "over 50000 fields"),
        ("struct {" * 5000, "nested too deeply"),
        ("", "no stream and no event"),
        (b"\x57\x1d\xd1\x75" + bytes(60), "packet at byte 0 is damaged"),
        (fragments({"type": "preamble", "version": 2, "extensions": {"a.org": {"zip": 1}}}), "a.org/zip"),
        (one_field("u8"), "line 3, fragment 3: the field class alias 'u8' is not declared"),
        (one_field({"type": "dynamic-length-string", "length-field-location": ["n"]}), "drafts"),
        (one_field({"type": "static-length-blob", "length": "4"}), "length: Expected `int`"),
        (one_field({"type": "decimal"}), "'decimal' is not known"),
        (
            one_field(
                {
                    "type": "fixed-length-bit-array",
                    "length": 8,
                    "byte-order": "big-endian",
                    "bit-order": "first-to-last",
                }
            ),
            "bit-order",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 70 else "",
)
@pytest.mark.usefixtures("without_collector")
def test_bad_metadata_is_refused_with_its_file_and_place(ctf, metadata, words):
    with pytest.raises(TraceError, match=f"in ust/metadata: .*{words}"):
        ctf(a=packet(0), ust__metadata=metadata, ust__a=packet(0))


def test_names_that_look_like_code_stay_names(ctf):
    name = "');__import__('os').abort()#{0}%s"
    assert [event.name for event in ctf(LTTNG.replace("app:tick", name), a=packet(0)).events()] == [name]


def test_metadata_cut_short_gives_the_events_that_it_declares(ctf):
    trace = ctf(LTTNG[:-20], a=packet(1))
    assert (times(trace), problems(trace)) == ([100], [("truncated", 1, [])])


def test_ctf2_metadata_may_come_in_packets(ctf):
    text = one_field({"type": "null-terminated-string"}).encode()
    sizes = [(44 + len(part)) * 8 for part in (text[:70], text[70:])]
    header = struct.Struct("<I20xII3xBB3xI")
    first, second = (header.pack(0x75D11D57, size, size + 16, 2, 0, 44 * 8) for size in sizes)
    metadata = first + text[:70] + b"\0\0" + second + text[70:] + b"\0\0"
    assert [event.args for event in ctf(metadata, a=b"hi\0").events()] == [{"x": "hi"}]


@pytest.mark.parametrize(
    ("files", "words"), [({}, "no stream files"), ({"a": b"not a stream" * 9}, "fits the metadata")]
)
def test_a_trace_with_no_packets_is_refused(ctf, files, words):
    with pytest.raises(TraceError, match=words):
        ctf(**files)


def test_rotated_files_and_overlapping_snapshots_are_one_stream(ctf):
    files = {
        "ch_0_0": packet(5) + packet(6)[:42],
        "ch_0_1": packet(3) + packet(4),
        "index__ch_0_0.idx": b"x",
        ".x": b"x",
    }
    trace = ctf(**files, later__metadata=LTTNG, later__ch_0_0=packet(5) + packet(6) + packet(7))
    assert [(event.start_ns, event.args["n"]) for event in trace.events()] == [(n * 100, n) for n in range(3, 8)]
    assert problems(trace) == [("truncated", 1, [])]


def test_files_may_be_compressed(ctf):
    assert times(ctf(**{"a.gz": gzip.compress(packet(1) + packet(2))})) == [100, 200]


def test_losses_have_their_count_and_time(ctf):
    trace = ctf(a=packet(1, discarded=5) + packet(2, discarded=12) + packet(3, discarded=5) + packet(7, discarded=12))
    assert sorted(problems(trace)) == [("discarded_events", 7, [300]), ("lost_packets", 3, [700])]


@pytest.mark.parametrize(
    ("middle", "kept", "problem"),
    [
        (packet(1, tick(101) + tick(102, id=9) + tick(103)), [101], ("bad_event", 1, [101])),
        (packet(1, tick(101) + tick(102, ord("a"), id=2)), [101], ("bad_event", 1, [101])),
        (b"junk" + packet(1), [100], ("bad_packet", 1, [])),
        (packet(1, size=1 << 20), [100], ("bad_packet", 1, [])),
        (packet(1, size=0) + packet(1), [100], ("bad_packet", 1, [])),
        (packet(1).replace(UUID, bytes(16)) + packet(1), [100], ("bad_packet", 1, [])),
        (packet(1, tick(250)), [250], ("time_goes_back", 1, [250])),
    ],
    ids=["undeclared", "overrun", "junk", "huge", "empty", "foreign", "backwards"],
)
def test_damage_costs_no_more_than_its_packet(ctf, middle, kept, problem):
    trace = ctf(a=packet(0) + middle + packet(2))
    assert (times(trace), problems(trace)) == (sorted([0, *kept, 200]), [problem])


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ("", "bad_event"),
        ("u8 a[missing];", "bad_event"),
        ("u8 n; struct { } a[n][n][n][n];", "bad_event"),
        ("u32 n; string a[n];", "truncated"),
    ],
)
def test_events_that_would_never_end_are_a_problem(ctf, fields, problem):
    trace = ctf(f"{TYPES} event {{ name = e; fields := struct {{ {fields} }}; }};", a=b"\xff\xff\0\0" * 9)
    assert (times(trace), problems(trace)) == ([], [(problem, 1, [])])


def test_an_event_may_be_longer_than_a_window(ctf):
    body = b"\2\5\0" + b"x" * 9000 + b"\0" + tick(6)
    trace = ctf(a=packet(0, body, size=40 + len(body)), sizes={"chunk_bytes": 8})
    assert [event.args for event in trace.events()] == [{"text": "x" * 9000}, {"n": 0}]


@pytest.mark.parametrize(
    ("extra", "context", "thread"),
    [
        ("", "u8 _vtid;", (7, 7)),
        ("env { vpid = 3; };", "u8 _vtid;", (3, 7)),
        ("", "u8 _vpid;", (7, "any")),
        ("", "u8 other;", (None, "CPU 2")),
    ],
)
def test_the_thread_is_the_best_that_was_recorded(ctf, extra, context, thread):
    metadata = extra + LTTNG.replace("stream {", f"stream {{ event.context := struct {{ {context} }};")
    assert [(e.pid, e.tid) for e in ctf(metadata, a=packet(0, tick(1, 7) + b"\0", cpu=2)).events()] == [thread]


def test_qt_names_the_thread_of_each_stream(ctf):
    metadata = LTTNG.replace("u8 cpu_id;", "u8 thread_id; string thread_name;")
    trace = ctf(metadata, a=packet(0, b"gui\0" + tick(1)), b=packet(0, b"loader\0" + tick(2), cpu=1))
    assert [event.thread for event in trace.events()] == ["gui", "loader"]


def test_a_trace_without_thread_ids_says_how_to_record_them(ctf):
    assert (
        "lttng add-context" in ctf('env { tracer_name = "lttng-ust"; };' + LTTNG, a=packet(0)).info()["notes"]["tids"]
    )


def test_a_function_may_return_inside_the_span_that_it_began(ctf):
    names = ["lttng_ust_cyg_profile_fast:func_entry", "lttng_ust_cyg_profile_fast:func_exit", "a:b_begin", "a:b_end"]
    metadata = LTTNG + "".join(
        f'event {{ name = "{name}"; id = {id}; fields := struct {{ u8 {"addr" if id == 3 else "n"}; }}; }};'
        for id, name in enumerate(names, 3)
    )
    trace = ctf(metadata, a=packet(0, tick(10, 0xAB, id=3) + tick(20, id=5) + tick(30, id=4) + tick(70, id=6)))
    assert [(event.name, event.duration_ns) for event in trace.events()] == [("0xab", 20), ("a:b", 50)]


def test_many_fields_of_one_name_get_short_keys(ctf):
    trace = ctf(
        f"{TYPES} event {{ name = e; fields := struct {{ {'u8 id;' * 5000} }}; }};", stream=bytes(range(250)) * 20
    )
    [event] = trace.events()
    assert len(event.args) == 5000
    assert [event.args[key] for key in ("id", "id_", "id_2", "id_4999")] == [0, 1, 2, 249]


def test_a_variant_of_many_options(ctf):
    labels = ", ".join(f"a{n}" for n in range(3000))
    options = "".join(f"u{8 << n % 2} a{n};" for n in range(3000))
    fields = f"enum : u16 {{ {labels} }} x; variant <x> {{ {options} }} v;"
    metadata = f"{TYPES} event {{ name = e; fields := struct {{ {fields} }}; }};"
    trace = ctf(metadata, stream=struct.pack("<HHHB", 2999, 500, 1000, 7))
    assert [event.args for event in trace.events()] == [{"x": "a2999", "v": 500}, {"x": "a1000", "v": 7}]


def test_an_event_of_far_more_fields_than_bits_is_skipped(ctf):
    sequences = "".join(f"u8 a{n}[n];" for n in range(100))
    trace = ctf(
        f"{TYPES} event {{ name = e; fields := struct {{ u8 n; {sequences} }}; }};", stream=b"\1" * 101 + bytes(9)
    )
    assert len(times(trace)) == 1
    assert ("bad_event", 1) in [(kind, count) for kind, count, _ in problems(trace)]


def test_notes_and_a_copy_of_the_metadata_are_no_streams(load, tmp_path):
    original = TRACES / "ctf/kernel-thread-states"
    shutil.copytree(original, folder := tmp_path / "trace")
    shutil.copy(folder / "metadata", folder / "metadata~")
    (folder / "README").write_text("Recorded on the second board.\n")
    found, expected = load(folder).info(), load(original).info()
    assert (found["counts"], found["problems"]) == (expected["counts"], expected["problems"])
