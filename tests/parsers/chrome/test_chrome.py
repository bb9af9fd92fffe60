import bz2
import gzip
import json
import lzma
from decimal import Decimal
from random import Random
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tracedive.analysis import TraceError
from tracedive.parsers.json import layout as json_layout
from tracedive.parsers.json import repair as json_repair
from tracedive.parsers.source import zstd


def event(name, ts=0, **more):
    return json.dumps({"ph": "X", "name": name, "ts": ts, "dur": 1, **more})


A, B, C = event("a"), event("b", 2), event("c", 4)


def outcome(trace):
    return "".join(e.name for e in trace.events()), {p["kind"]: p["count"] for p in trace.info()["problems"]}


@pytest.mark.parametrize("chunk_bytes", [1, 10**6])
@pytest.mark.parametrize(
    ("text", "names", "problems"),
    [
        (f"[{A},{B},{C}]", "abc", {}),
        (f"[,{A},{{}},{B},\r\n{C},", "abc", {}),
        (f"\ufeff {A}\n\n{B},\n{C}\n", "abc", {}),
        (f"[{A}]\n[{B},{C}]", "abc", {}),
        (f'{{"x":{{"traceEvents":[{A}]}},"traceEvents":[{B},{C},],"y":[{A},{A}],}}', "bc", {}),
        ('{"traceEvents":[]}', "", {}),
        (f"starting [1]\n[INFO] ready\n[{A},{B}]", "ab", {"bad_event": 1}),
        (f'{{"traceEvents":[{A},\n[INFO] {{ready}}\n{B},{C}]}}', "abc", {"bad_event": 1}),
        (f'{{"traceEvents":[{A},\nwarning: x[0]\n{B},{C}]}}', "abc", {"bad_event": 1}),
        (f'{{"traceEvents":[{A},{B[:20]}\n{C}]}}', "ac", {"bad_event": 1}),
        (f'{{"traceEvents":[{A},{{"name":"x"y"}}],"z":1}}', "a", {"bad_event": 1}),
        (f'{{"traceEvents":[{A}]}}\ndone\n', "a", {"trailing_data": 1}),
        (f'{{"traceEvents":[{A},{B}', "ab", {"truncated": 1}),
        (f'{{"traceEvents":[{A},{B}],"tail":{{"cut', "ab", {"truncated": 1}),
        (f"[{A},{B[:-7]}", "a", {"truncated": 1}),
        (f'[{A},{{"name":"x"}},{{"ph":"X"}},{{"ph":"X","ts":"soon"}},null,{C}]', "ac", {"bad_event": 4}),
        (f"[{A},{event('b', 1e30)},{event(['b'])},{C}]", "ac", {"bad_event": 2}),
        (f"[{A},{event('b', 2, args={'n': float('nan')})},{C}]", "abc", {"repaired": 1}),
        (f'[{A},{B[:-1]},"args":{"[" * 50_000}{"]" * 50_000}}},{C}]', "ac", {"bad_event": 1}),
        (f"[{A},{event(5, 2, args='__stripped__')},{event('c', 4, args=None)}]", "a5c", {}),
        (f"[{A},{event('b', 2, dur=-5)},{event('c', 4, ph='N')}]", "ab", {"negative_duration": 1, "unsupported": 1}),
    ],
)
@pytest.mark.usefixtures("without_collector")
def test_framing_and_damage(load, text, names, problems, chunk_bytes):
    assert outcome(load(text.encode(), chunk_bytes=chunk_bytes, piece_bytes=max(chunk_bytes, 60))) == (names, problems)


@pytest.mark.parametrize("chunk_bytes", [120, 10**6])
def test_a_problem_says_where_its_first_event_starts(load, chunk_bytes):
    stray = json.dumps({"ph": "E", "ts": 3})
    text = f"[{A}, {B}, {stray}, {C}, {stray}]"
    [problem] = load(text.encode(), chunk_bytes=chunk_bytes).info()["problems"]
    assert (problem["kind"], problem["count"], problem["first_offset"]) == ("unmatched_end", 2, text.index(stray))


def test_every_cut_keeps_the_whole_events(load):
    text = f'{{"traceEvents":[{A},\n{event("b", 2, args={"s": "é}", "l": [{"x": 1e3}]})},{C}]}}'
    ends = [text.index(A) + len(A), text.index(C) - 1, len(text) - 2]
    for size in range(ends[0], len(text), 3):
        assert outcome(load(text[:size].encode())) == ("abc"[: sum(end <= size for end in ends)], {"truncated": 1})


@pytest.mark.parametrize("seed", range(4))
def test_times_are_exact_however_they_are_written(load, seed):
    random = Random(seed)
    times = sorted(random.randrange(10 ** random.choice([5, 12, 15, 18])) for _ in range(300))
    spellings = [lambda t: f"{Decimal(t).scaleb(-3):f}", lambda t: f"{t}e-3", lambda t: f'"{Decimal(t).scaleb(-3):f}"']
    events = [f'{{"ph":"i","ts":{random.choice(spellings[: seed + 1])(time)}}}' for time in times]
    assert [e.start_ns for e in load(f"[{','.join(events)}]".encode(), chunk_bytes=300).events()] == times


def test_fields_that_appear_late_are_not_missed(load):
    plain = [{"ph": "BE"[n % 2], "name": "f", "pid": 1, "ts": n} for n in range(400)]
    late = [
        {"ph": "B", "name": "f", "pid": 1, "ts": 400, "args": {"detail": 5, "step": "late"}},
        {"ph": "E", "name": "f", "pid": 1, "ts": 401, "args": {"result": 1}},
        {"ph": "X", "name": "f", "pid": 1, "tid": 9, "ts": 402, "dur": 7, "cat": "new"},
        {"ph": "X", "ts": 500, "dur": 1},
    ]
    events = list(load([*plain, *late, *({**e, "ts": e["ts"] + 1000} for e in plain)], chunk_bytes=200).events())
    assert [(e.name, e.detail, e.pid, e.tid, e.category, e.duration_ns, e.args) for e in events[200:203]] == [
        ("f", "late", 1, 1, "", 1000, {"detail": 5, "step": "late", "result": 1}),
        ("f", "", 1, 9, "new", 7000, {}),
        ("(unnamed)", "", 0, 0, "", 1000, {}),
    ]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, lambda data: zstd().compress(data)])
def test_compressed_in_several_members(load, compress):
    assert outcome(load(compress(f"[{A},".encode()) + compress(f"{B}]".encode()))) == ("ab", {})


def test_a_cut_gzip_stream_gives_all_that_inflates(load):
    packed = gzip.compress(f"[{A},{B},{C}]".encode(), 0)
    names, problems = outcome(load(packed[: packed.index(C.encode()) + 9]))
    assert (names, list(problems)) == ("ab", ["truncated"])


def test_an_event_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(json_layout, "MAX_VALUE_BYTES", 1 << 20)
    with pytest.raises(TraceError, match="longer than 1 MB"):
        load(f"[{A},{event('b', args={'s': 'x' * (5 << 20)})}]".encode())


def with_commas(number):
    return f'{{"ts":{number}0,5,"dur":1,25e0,"ph":"X","name":"a","args":{{"x":-0,5,"list":[1,5]}}}}'


@pytest.mark.parametrize("form", ["[%s]", '{"traceEvents":[%s]}', "%s"])
@pytest.mark.parametrize("count", [1, 500])
def test_decimal_commas_are_read(load, form, count):
    trace = load((form % ",\n".join(map(with_commas, range(1, count + 1)))).encode(), chunk_bytes=3000)
    assert outcome(trace) == ("a" * count, {"repaired": count})
    assert [(e.start_ns, e.duration_ns, e.args) for e in trace.events()] == [
        (number * 10_000 + 500, 1250, {"x": -0.5, "list": [1, 5]}) for number in range(1, count + 1)
    ]


def test_decimal_commas_in_strings_are_read(load):
    [found] = load([{"ph": "X", "ts": "1715000000123456,789", "dur": "2,5"}]).events()
    assert (found.start_ns, found.duration_ns) == (1715000000123456789, 2500)


@pytest.mark.parametrize("bad", ['{"ph":"X","name":"x"y","ts":1},', '{"ts":1,"na', '\n{"name":"x"y"},', '{"ph":'])
@pytest.mark.parametrize("form", [f"[{A},%s\n{B},{C}]", f'{{"traceEvents":[{A},{B},{C},%s!],"z":1}}'])
def test_each_bad_event_of_a_stretch_is_counted(load, bad, form):
    trace = load((form % (bad * 500)).encode(), chunk_bytes=300, piece_bytes=2000)
    assert outcome(trace) == ("abc", {"bad_event": 500})


def test_a_bad_sample_costs_no_other(load):
    samples = ['{"ts":1,"sf":1.0}', '{"ts":2 "sf":1}', '{"ts":3,5,"sf":1}'] * 4
    trace = load(b'{"traceEvents":[],"samples":[%b],"stackFrames":{"1":{"name":"f"}}}' % ",".join(samples).encode())
    assert [e.start_ns for e in trace.events()] == [1000] * 4 + [3500] * 4
    assert outcome(trace)[1] == {"bad_value": 4, "repaired": 4}


@pytest.mark.parametrize(
    "damage",
    [
        '{"ph":\n' * 3000,
        '{"ph":[{},' * 3000,
        '{"a":' * 3000 + "1" + "}" * 3000,
        "x" + '{"a":' * 150 + "[" + "NaN," * 3000 + "1]" + "}" * 150,
        f'{{"a":[{B},' * 500,
    ],
    ids=lambda damage: damage[:10],
)
@pytest.mark.usefixtures("without_collector")
def test_nested_damage_is_read_a_bounded_number_of_times(load, monkeypatch, damage):
    calls, pattern = [], json_repair._TOKEN
    counting = SimpleNamespace(match=lambda text, at: calls.append(at) or pattern.match(text, at))
    monkeypatch.setattr(json_repair, "_TOKEN", counting)
    names, _ = outcome(load(f"[{A},{damage}\n!{C}]".encode()))
    assert names.replace("b", "") == "ac"
    assert len(calls) < 5 * len(damage)


def test_the_points_of_a_very_wide_counter_do_not_each_repeat_its_args(load):
    wide = {f"k{number}": number for number in range(1000)}
    events = list(
        load([{"ph": "C", "name": "c", "ts": ts, "args": args} for ts, args in enumerate([{"a": 1}, wide])]).events()
    )
    assert {e.name: e.value for e in events[1:]} == {f"c.{key}": value for key, value in wide.items()}
    assert [e.args for e in events] == [{"a": 1}] + [{}] * 1000


@pytest.mark.parametrize("empty", ["", "{},", "{ } , {}\n,"])
def test_the_first_event_of_an_array_is_kept(load, empty):
    assert outcome(load(f"[{empty}{A},\n{B}]".encode())) == ("ab", {})


def test_half_a_surrogate_pair_is_repaired(load):
    assert outcome(load(f"[{A},{event('b' + chr(0xD83D), 2)},{C}]".encode())) == ("ab\ufffdc", {"repaired": 1})


def test_a_string_with_thousands_of_escapes_is_mended_whole(load):
    text = '\\"\n' * 5000
    [found] = load(f"[{event('a', args={'text': text, 'n': float('nan')})}]".encode()).events()
    assert found.args == {"text": text, "n": "NaN"}


def system_trace(parent_ts):
    lines = [
        "# tracer: nop",
        f"sh-9 [000] .... 1.000000: tracing_mark_write: trace_event_clock_sync: parent_ts={parent_ts}",
    ]
    lines += [f'sh-9 [000] .... 1.{number:06}: probe: n={number} text="é"' for number in range(1, 50)]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("keys", [("traceEvents", "systemTraceEvents"), ("systemTraceEvents", "traceEvents")])
def test_embedded_ftrace_text_reads_as_it_does_alone(load, monkeypatch, keys):
    monkeypatch.setattr("tracedive.parsers.chrome.system_trace._PART_BYTES", 100)
    parts = {
        "traceEvents": [{"ph": "X", "ts": 0, "dur": 1, "args": {"own": 1}}],
        "systemTraceEvents": system_trace("1.01"),
    }
    trace = load({key: parts[key] for key in keys}, chunk_bytes=50, piece_bytes=700)
    own, *embedded = trace.events()
    assert own.args == {"own": 1}
    assert [each.args["n"] for each in embedded if each.name == "probe"] == list(range(1, 50))
    alone = load(parts["systemTraceEvents"].encode()).events()
    assert [replace(each, id=0, parent=None) for each in embedded] == [
        replace(each, id=0, parent=None) for each in alone
    ]
    assert outcome(trace)[1] == {}


@pytest.mark.parametrize(
    ("value", "problems"),
    [
        (system_trace("500.0"), {"other_clock": 51}),
        ({"name": "ETW"}, {"unsupported": 1}),
        ("", {}),
        ("# tracer: nop\n", {}),
    ],
)
def test_system_events_that_cannot_be_placed_are_counted(load, value, problems):
    assert outcome(load({"traceEvents": [json.loads(A)], "systemTraceEvents": value})) == ("a", problems)


def test_a_process_is_labelled_with_its_page_also_in_a_cut(load, tmp_path):
    events = [{"ph": "X", "name": "a", "pid": 7, "tid": 8, "ts": 0, "dur": 1}]
    for key, text in ("labels", "Shop"), ("name", "Renderer"):
        events.append({"ph": "M", "name": f"process_{key}", "pid": 7, "tid": 0, "args": {key: text}})
    (trace := load(events)).cut(tmp_path / "cut.json")
    for each in trace, load(tmp_path / "cut.json"):
        assert {info.process_label for info in each.index.catalog.threads if info.listed} == {"Renderer (Shop) 7"}
        assert [thread["process"] for thread in each.info()["threads"]] == ["Renderer"]


@pytest.mark.parametrize("sizes", [{}, {"piece_bytes": 200, "chunk_bytes": 70}])
def test_the_end_of_a_preemption_closes_no_call(load, sizes):
    pause = "linux:schedule"
    edges = [("B", "main"), ("B", "work"), ("E", pause), ("B", pause), ("E", pause), ("E", "work"), ("E", "main")]
    trace = load([{"ts": at, "ph": phase, "pid": 9, "name": name} for at, (phase, name) in enumerate(edges)], **sizes)
    found = [(event.name, event.duration_ns, event.depth) for event in trace.events()]
    assert found == [("main", 6000, 0), ("work", 4000, 1), (pause, 1000, 2)]


def test_nor_does_it_in_a_cut_without_an_index(load, cli, tmp_path):
    edges = [("B", "main"), ("E", "linux:schedule"), ("B", "work"), ("E", "work"), ("E", "main")]
    events = [{"ts": at, "ph": phase, "pid": 9, "name": name} for at, (phase, name) in enumerate(edges)]
    (path := tmp_path / "whole.json").write_text(json.dumps(events))
    cli("cut", path, "--no-index", "--range", "2us..3us", "-o", tmp_path / "cut.json")
    assert [(e.name, e.duration_ns) for e in load(tmp_path / "cut.json").events()] == [("main", 4000), ("work", 1000)]


@pytest.mark.parametrize("before", [b"Tracing done: ", b"[INFO] saved ", b"first line\nprogress 100%"])
def test_output_on_the_line_on_which_the_trace_starts(load, before):
    trace = load(before + b'{"traceEvents":[{"name":"a","ph":"X","ts":1,"dur":5,"pid":1,"tid":1}]}')
    assert [(event.name, event.duration_ns) for event in trace.events()] == [("a", 5000)]
