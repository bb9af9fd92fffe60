import json
import re
from codecs import BOM_UTF8
from collections import Counter
from random import Random
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from paths import TRACES

from tracedive.analysis import TraceError
from tracedive.core.model import FrameKind
from tracedive.core.numbering import numbering
from tracedive.parsers.gecko import lookups, stacks
from tracedive.parsers.gecko.locations import Locations, Names
from tracedive.parsers.gecko.reader import GeckoReader
from tracedive.parsers.gecko.strings import Strings
from tracedive.parsers.source import Input, Source

META = {"version": 36, "interval": 1, "startTime": 0}


def table(columns, rows):
    return {"schema": {name: place for place, name in enumerate(columns.split())}, "data": rows}


def thread(strings, *, samples=(), tree=(), markers=(), **others):
    """Each string is a frame too."""
    return {
        "name": "GeckoMain",
        "samples": table("stack time", samples),
        "markers": table("name startTime endTime phase category data", markers),
        "stackTable": table("prefix frame", tree),
        "frameTable": table("location", [[place] for place in range(len(strings))]),
        "stringTable": strings,
        **others,
    }


def profile(*threads, **others):
    return {"libs": [], "meta": META, "threads": threads, **others}


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}


def events_of(trace):
    return sorted(msgspec.json.encode(event, order="sorted") for event in trace.events())


def parse(text, libs):
    """The frame of a location in process 5."""
    ids = numbering()

    def intern(values):
        return np.array([ids[value] for value in values], int)

    names, out = Names(), SimpleNamespace(mappings=intern)
    frames = Locations(libs, 5).frames(Strings([text]), np.arange(1), names, out)
    frame = SimpleNamespace(**{name: column.item() for name, column in frames.items()})
    frame.name, frame.mapping = ["", *names.texts][frame.name], list(ids)[frame.mapping]
    return frame


@pytest.fixture
def top(cli, tmp_path):
    def top(content, by):
        (tmp_path / "profile").write_text(json.dumps(content))
        return json.loads(cli("top", tmp_path / "profile", "--by", by, "--top", "all", "--json").stdout)

    return top


@pytest.mark.parametrize(
    ("text", "name", "module", "kind"),
    [
        ("non-virtual thunk to A::f(int) (in libxul.so) + 12", "A::f(int)", "libxul.so", FrameKind.NATIVE),
        ("fib (file:///a/fib.js:1:13)[7]", "fib", "file:///a/fib.js", FrameKind.JS),
        ("f (loader.js -> b.js:3)", "f", "b.js", FrameKind.JS),
        ("file:///a/fib.js[7]", "(root scope) file:///a/fib.js", "file:///a/fib.js", FrameKind.JS),
        ("Connect to host:443", "Connect to host:443", "[label]", FrameKind.LABEL),
        ("", "(unnamed)", "[label]", FrameKind.LABEL),
        ("0x1fff", "", "a.so", FrameKind.NATIVE),
        ("0x2000", "", "[unknown]", FrameKind.NATIVE),
        ("/lib/b.so@0x10", "", "b.so", FrameKind.NATIVE),
    ],
)
def test_locations(text, name, module, kind):
    frame = parse(text, [{"start": 0x1000, "end": 0x2000, "name": "/lib/a.so"}])
    assert (frame.name, frame.mapping.module, frame.kind) == (name, module, kind)


def test_an_address_is_relative_to_its_lib_or_keeps_its_process():
    libs = [{"start": 1 << 63, "end": (1 << 63) + 0x100, "offset": 0x1000, "name": "a"}]
    inside = parse(hex((1 << 63) + 0x20), libs)
    assert (inside.address - inside.mapping.bias, inside.mapping.addressing) == (0x1020, "relative")
    assert parse("0x20", libs).mapping.pid == 5


def test_addresses_are_told_from_other_strings_as_a_pattern_would():
    random = Random(1)
    texts = ["", "0", "0x", "0X1", "00x1", "0x1 ", "0x1é", "0x" + "f" * 16, "0x" + "f" * 17, "1"]
    texts += ["0x" + "".join(random.choices("0123456789abcdefABCDEFgx", k=random.randrange(18))) for _ in range(999)]
    strings, indexes = Strings(texts), np.arange(-1, len(texts))
    assert strings.texts(indexes) == ["", *texts]
    assert list(zip(*(column.tolist() for column in strings.addresses(indexes)), strict=True)) == [
        (True, int(text, 16)) if re.fullmatch("0x[0-9a-fA-F]{1,16}", text) else (False, 0) for text in ["", *texts]
    ]


def test_a_return_address_names_the_call_before_it(cli, tmp_path):
    (tmp_path / "jit.map").write_text("1000 10 caller\n1010 10 next\n")
    content = profile(thread(["0x1010"], tree=[[None, 0], [0, 0]], samples=[[1, 0]]))
    (tmp_path / "profile").write_text(json.dumps(content))
    result = cli("top", tmp_path / "profile", "--symbols", tmp_path / "jit.map", "--by", "function", "--json")
    assert {row["name"]: row["self"] for row in json.loads(result.stdout)} == {"caller": 0, "next": 1}


def test_a_shuffled_stack_table_read_in_slices_counts_like_a_walk(top, monkeypatch):
    monkeypatch.setattr(stacks, "_TREE_ROWS", 16)
    random = Random(3)
    names = [f"f{place}" for place in range(12)]
    order = random.sample(range(200), 200)
    tree = [None] * 200
    for made, row in enumerate(order):
        tree[row] = [random.choice([None, *order[:made]]), random.randrange(12)]
    samples = [[random.randrange(200), time] for time in range(300)]
    own, total = Counter(), Counter()
    for row, _ in samples:
        own[names[tree[row][1]]] += 1
        stack = set()
        while row is not None:
            row, frame = tree[row]
            stack.add(names[frame])
        total.update(stack)
    rows = top(profile(thread(names, tree=tree, samples=samples)), "function")
    assert {row["name"]: (row["self"], row["total"]) for row in rows} == {f: (own[f], total[f]) for f in total}


def test_a_stack_through_a_loop_or_a_bad_row_is_no_sample(load):
    tree = [[None, 0], [2, 0], [1, 0], [2, 0], [0, None], [4, 0], [99, 0]]
    trace = load(profile(thread(["a"], tree=tree, samples=[[row, 1] for row in (*range(8), None)])))
    assert (trace.info()["counts"]["samples"], problems(trace)) == (1, {"no_stack": 8})


def test_network_markers_pair_across_pieces_or_stand_alone(load):
    def marker(id, status, start, end):
        return [0, start, end, 1, 0, {"type": "Network", "id": id, "status": status, "URI": f"u{id}", status: 1}]

    markers = [
        marker(1, "STATUS_STOP", 2, 5),
        marker(2, "STATUS_STOP", 6, 8),
        marker(3, "STATUS_START", 7, 7.5),
        marker(1, "STATUS_START", 1, 2),
    ]
    trace = load(profile(thread(["Load 1"], markers=markers)), piece_bytes=50, chunk_bytes=50)
    events = list(trace.events())
    assert [(e.name, e.detail, e.start_ns / 1e6, e.duration_ns / 1e6, e.unfinished) for e in events] == [
        ("Load", "u1", 1, 4, False),
        ("Load", "u2", 6, 2, False),
        ("Load", "u3", 7, 1, True),
    ]
    assert {"STATUS_START", "STATUS_STOP"} <= events[0].args.keys()


@pytest.mark.parametrize("indent", [None, 2])
def test_args_are_the_payload_with_its_strings_looked_up(load, indent):
    schema = [{"name": "Text", "fields": [{"key": "name", "format": "unique-string"}]}]
    payloads = [{"type": "Text", "name": 1, "in": {"name": 1}}, {"type": "Other", "name": 1}, None, [1], {"name": 1}]
    markers = [[0, time, 0, 0, 0, payload] for time, payload in enumerate(payloads * 3)]
    content = profile(thread(["a", 'é"'], markers=markers), meta=META | {"markerSchema": schema})
    trace = load(json.dumps(content, indent=indent).encode(), chunk_bytes=150)
    assert [event.args for event in trace.events()] == [
        payloads[0] | {"name": 'é"'},
        payloads[1],
        {},
        {},
        payloads[4],
    ] * 3


def test_an_end_with_no_begin_is_reported_where_it_stands(load):
    data = json.dumps(profile(thread(["a"], markers=[[0, 1, 0, 0, 0], [0, 0, 2, 3, 0]]))).encode()
    [problem] = load(data).info()["problems"]
    assert problem["kind"] == "unmatched_end"
    assert data.index(b"[0, 0, 2, 3, 0]") in problem.values()


def test_threads_with_the_same_ids_or_none_stay_apart(load):
    threads = [thread(["a"], markers=[[0, 1, 0, 0]], **ids) for ids in ({"pid": 1, "tid": 1},) * 2 + ({}, {})]
    assert len(load(profile(*threads)).info()["threads"]) == 4


@pytest.mark.parametrize("name", ["raw-subprocess-clocks-and-counters.json", "processed-v70-shared-tables.json"])
def test_reads_the_same_however_it_was_saved(load, name):
    content = json.loads((TRACES / "gecko" / name).read_text())
    events = events_of(load(content))
    pretty = json.dumps(content, indent=2, sort_keys=True).replace("\n", "\r\n").encode()
    backwards = json.dumps(dict(reversed(content.items()))).encode()
    for data in (BOM_UTF8 + pretty, b"[info] running\n{not json}\n" + backwards + b"\ndone\n"):
        assert events_of(load(data)) == events


def test_cut_before_any_thread_is_whole_is_refused(load):
    with pytest.raises(TraceError, match="cut short"):
        load(json.dumps(profile(thread(["a"]))).encode()[:-8])


@pytest.mark.parametrize(
    ("ending", "times", "found"),
    [
        ("c-b\nt-2.500000", [1, 2.5], {}),
        ("c-b\nt-2.5", [1], {"truncated": 1}),
        ("c-b", [1], {"truncated": 1}),
        ("c-b\nt-2.500000\ns-(ro", [1, 2.5], {"truncated": 1}),
    ],
)
def test_text_with_no_last_newline_keeps_its_whole_samples(load, ending, times, found):
    trace = load(f"s-(root)\nc-a\nt-1.000000\ns-(root)\n{ending}".encode())
    assert ([event.start_ns / 1e6 for event in trace.events()], problems(trace)) == (times, found)


def test_text_may_be_padded_with_spaces(cli, tmp_path):
    (tmp_path / "profile").write_text("s-(root) \nc- \nd-f (a.js:1) \nt-1.000000 \n")
    rows = json.loads(cli("top", tmp_path / "profile", "--by", "function", "--json").stdout)
    assert {(row["name"], row["module"]) for row in rows} == {("(root)", "[label]"), ("f", "a.js")}


def test_leaves_other_formats_alone(tmp_path):
    others = [path.read_bytes() for path in TRACES.glob("chrome/*.json*")]
    others += [json.dumps(profile(thread([]), traceEvents=[])).encode(), b"s-a;b 3\nc-d;e 4\nm-f 1\n", b'{"meta":{}}']
    others += [b'{"meta":{},"threads":[],"padding":"%s","traceEvents":[]}' % (b"x" * 3_000_000)]
    for data in others:
        (tmp_path / "file").write_bytes(data)
        assert not GeckoReader.detect(Input("file", (Source("file", tmp_path / "file", len(data)),))), data[:80]


@pytest.mark.parametrize(
    "name",
    [
        "raw-marker-phases.json",
        "raw-location-strings.json",
        "processed-v56-weights-and-time-deltas.json",
        "processed-v70-shared-tables.json",
        "legacy-v2-sample-objects.json",
    ],
)
def test_integers_written_as_floats_mean_the_same(load, top, name):
    text = (TRACES / "gecko" / name).read_text()
    plain, floated = json.loads(text), json.loads(text, parse_int=float)
    assert list(load(floated).events()) == list(load(plain).events())
    assert top(floated, "function") == top(plain, "function")


def test_a_string_index_written_as_a_float_gives_its_detail(load):
    meta = META | {"markerSchema": [{"name": "Text", "fields": [{"key": "name", "format": "unique-string"}]}]}
    markers = [[0.0, 1.0, 2.0, 1.0, 0.0, {"type": "Text", "name": 1.0}]]
    [span] = load(profile(thread(["Reflow", "why"], markers=markers), meta=meta)).events()
    assert (span.name, span.detail, span.args["name"]) == ("Reflow", "why", "why")


def test_each_damaged_row_is_counted_and_costs_no_other(load):
    markers = [[0, ms, None, 0, 0, {"n": ms, "x": ["fine", "word", "broken"][ms % 3]}] for ms in range(30)]
    text = json.dumps(profile(thread(["tick"], markers=markers))).replace('"word"', "NaN").replace('"broken"', "1 2")
    trace = load(text.encode(), chunk_bytes=400)
    assert [(e.start_ns, e.args["n"]) for e in trace.events()] == [(ms * 10**6, ms) for ms in range(30) if ms % 3 < 2]
    assert problems(trace) == {"repaired": 10, "bad_value": 10}


def test_times_with_decimal_commas_are_read_in_the_text_of_2012(load):
    trace = load(b"s-(root)\nc-f\nt-1,500000\ns-(root)\nc-f\nt-7,250000")
    assert ([event.start_ns for event in trace.events()], problems(trace)) == ([1_500_000, 7_250_000], {})


def test_skipped_allocations_are_counted(load):
    allocations = {"time": [1, 2, 3], "weight": [8, 8, -8], "stack": [0, 0, 0], "length": 3}
    assert problems(load(profile(thread(["f"], nativeAllocations=allocations)))) == {"unsupported": 3}


def test_weights_in_different_units_are_not_added_up(load):
    def weighed(unit, weight):
        samples = {"stack": [0], "time": [1], "weight": [weight], "weightType": unit}
        return thread(["f"], tree=[[None, 0]]) | {"samples": samples}

    trace = load(profile(weighed("bytes", 4096), weighed("tracing-ms", 2.5)))
    assert {event.name: event.value for event in trace.events()} == {"bytes": 4096, "tracing-ms": 2.5}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_any_string_is_a_name_and_other_items_keep_their_places(load, separators):
    strings = ['","', "a\\", 7, ",", 'é"\n', None, "last"]
    markers = [[place, place, None, 0] for place in range(len(strings))]
    trace = load(json.dumps(profile(thread(strings, markers=markers)), separators=separators).encode())
    assert [event.name for event in trace.events()] == ['","', "a\\", "7", ",", 'é"\n', "(unnamed)", "last"]


@pytest.mark.parametrize("piece_bytes", [200, 1 << 20])
def test_chains_of_rows_in_several_threads_give_the_stacks_of_a_walk(load, monkeypatch, piece_bytes):
    monkeypatch.setattr(stacks, "_TREE_ROWS", 64)
    random, threads, expected = Random(4), [], Counter()
    for tid in range(3):
        names = [f"f{tid}{place}" for place in range(9)]
        tree = [
            [random.choice([row - 1] * 4 + [random.randrange(row)]) if row else None, random.randrange(9)]
            for row in range(150)
        ]
        samples = [[random.randrange(150), time] for time in range(30)]
        threads.append(thread(names, tree=tree, samples=samples))
        for row, _ in samples:
            stack = set()
            while row is not None:
                row, frame = tree[row]
                stack.add(names[frame])
            expected.update(stack)
    rows = load(profile(*threads), piece_bytes=piece_bytes).top(by="function", top=None)
    assert {row["name"]: row["total"] for row in rows} == expected


@pytest.mark.parametrize("name", ["firefox-js-and-native-stacks.json.gz", "processed-v70-shared-tables.json"])
def test_tables_in_many_pages_read_as_in_one(load, monkeypatch, name):
    path = TRACES / "gecko" / name
    whole = load(path)
    monkeypatch.setattr(lookups, "_PAGE_BYTES", 4000 if name.endswith(".gz") else 4)
    paged = load(path, piece_bytes=40_000 if name.endswith(".gz") else 8)
    assert (paged.top(by="address"), paged.stats()) == (whole.top(by="address"), whole.stats())


def test_rows_after_an_unreadable_one_of_a_stack_table_have_no_place(load, monkeypatch):
    monkeypatch.setattr(lookups, "_PAGE_BYTES", 1)
    content = profile(thread(["a"], tree=[[None, 0], [0, 0], "damage", [0, 0]], samples=[[1, 1], [2, 2], [3, 3]]))
    for piece_bytes in (8, 1 << 20):
        trace = load(json.dumps(content).replace('"damage"', "[0 0]").encode(), piece_bytes=piece_bytes)
        assert (trace.info()["counts"]["samples"], problems(trace)) == (1, {"bad_value": 1, "no_stack": 2})
