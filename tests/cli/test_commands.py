import csv
import io
import json
import os
import subprocess
import threading

import pytest

from tracedive.analysis import TraceError, open_trace
from tracedive.analysis.scope import args_search
from tracedive.analysis.scope.filters import Filter
from tracedive.cli.main import COMMANDS
from tracedive.core.units import format_duration, parse_duration


def span(name, ts, dur, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": 1000 + ts, "dur": dur, **more}


@pytest.fixture
def path(tmp_path):
    events = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}},
        span("Layout", 0, 100, cat="blink", args={"detail": "timer 4", "data": {"url": "example.org", "size": 30}}),
        span("poll", 10, 20, args={"fds": [3, 4], "a.b": True}),
        span("a::b c", 200, 5, tid=2),
        {"ph": "i", "name": "firstPaint", "pid": 1, "tid": 2, "ts": 1150},
        {"ph": "b", "name": "load", "pid": 1, "tid": 2, "ts": 1160, "id": 1},
    ]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    return tmp_path / "trace.json"


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("lay", "Layout"),
        ("LAY", ""),
        ("name=poll", "poll"),
        ("name!=poll thread:main", "Layout"),
        ("name~^l.a", "load"),
        ("a::b", "a::b c"),
        ('"b c"', "a::b c"),
        ("dur>20us", "Layout load"),
        ("dur>=20us self<=20us", "poll"),
        ("poll or Paint tid=2", "firstPaint"),
        ("cat:blink or depth=1", "Layout poll"),
        ("detail~timer", "Layout"),
        ("args.data.url~example args.data.size>29", "Layout"),
        ("args.fds.1=4 args.a.b=true", "poll"),
        ("args:example", "Layout"),
        ("!kind:async kind:span !thread=1", "a::b c"),
        ("kind:unfinished", "load"),
        ("inside=Layout", "Layout poll"),
    ],
)
def test_filters(path, where, names):
    assert " ".join(event.name for event in open_trace(path).events(where=where)) == names


@pytest.mark.parametrize(
    ("where", "column", "hint"),
    [
        ("a thred:main", 3, "did you mean thread"),
        ("dur>16", 5, "unit"),
        ("a name~(", 8, "unterminated"),
        ('a "b', 3, "never closed"),
        ("a or", 3, "between two terms"),
        ("name:", 1, "value"),
        ("name>3", 6, "is text"),
        ("kind:spam", 6, "one of span"),
    ],
)
def test_a_mistyped_filter_is_pointed_at(cli, path, where, column, hint):
    done = cli("stats", path, "--where", where)
    assert done.returncode == 2
    assert f"column {column}," in done.stderr
    assert hint in done.stderr


@pytest.mark.parametrize(
    ("text", "start_us", "end_us"),
    [
        ("20us..0.1ms", 20, 100),
        ("20us..+5us", 20, 25),
        ("50us..", 50, 205),
        ("..@firstPaint", 0, 150),
        ("@poll..@firstPaint+5us", 10, 155),
        ("@poll", 10, 30),
    ],
)
def test_ranges(path, text, start_us, end_us):
    info = open_trace(path).info(range=text)
    assert (info["start_ns"], info["end_ns"]) == ((1000 + start_us) * 1000, (1000 + end_us) * 1000)


@pytest.mark.parametrize("text", ["5us", "5..6", "9us..1us", "1s..", "@absent.."])
def test_bad_ranges(path, text):
    with pytest.raises(TraceError):
        open_trace(path).stats(range=text)


def test_durations_as_text():
    assert [format_duration(ns) for ns in (0, 999, 700_000, 999_600, 77_700_000)] == [
        "0",
        "999ns",
        "700µs",
        "1.00ms",
        "77.7ms",
    ]
    assert [parse_duration(text) for text in ("0", ".5us", "1715000000.123456789s")] == [0, 500, 1715000000123456789]


def test_args_are_searched_in_parallel(load, monkeypatch):
    judged_here, judge = [], Filter.judge
    monkeypatch.setattr(args_search, "STRETCH", 64)
    monkeypatch.setattr(Filter, "judge", lambda self, ids: judged_here.append(len(ids)) or judge(self, ids))
    trace = load([span("s", n, 1, args={"n": n}) | {"tid": n % 7} for n in range(500)], block_rows=50)
    assert [event.args["n"] for event in trace.events(where="args.n~77")] == [77, 177, 277, 377, 477]
    assert sum(judged_here) == (0 if len(os.sched_getaffinity(0)) > 1 else 500)


def test_args_are_read_once_and_only_in_scope(load, monkeypatch):
    judged, judge = [], Filter.judge
    monkeypatch.setattr(Filter, "judge", lambda self, ids: judged.append(len(ids)) or judge(self, ids))
    trace = load([span("ab"[n % 2], n, 1, args={"n": n}) | {"tid": n % 7} for n in range(500)], block_rows=50)
    assert [event.args["n"] for event in trace.events(where="b args.n~7$", range="..40us")] == [7, 17, 27, 37]
    assert judged == [20]
    assert trace.info(where="b args.n~7$")["counts"]["spans"] == 50
    assert judged == [20, 230]


def test_table_json_and_csv_agree(cli, path):
    rows = json.loads(cli("stats", path, "--json", "--sort", "self", "--top", "2").stdout)
    assert [(row["name"], row["self_ns"]) for row in rows] == [("Layout", 80_000), ("load", 45_000)]
    cells = list(csv.DictReader(io.StringIO(cli("stats", path, "--csv", "--sort", "self", "--top", "2").stdout)))
    assert cells == [{key: str(value) for key, value in row.items()} for row in rows]
    assert cli("stats", path).stdout.splitlines()[1].split()[:4] == ["Layout", "1", "100µs", "80.0µs"]
    assert [
        json.loads(line)["name"]
        for line in cli("events", path, "--json", "--sort=duration", "--top=2").stdout.splitlines()
    ] == ["Layout", "load"]


@pytest.mark.parametrize("command", ["stats", "events", "info", "tree"])
@pytest.mark.parametrize("style", [[], ["--csv"], ["--json"]])
def test_text_from_a_trace_stays_text(cli, tmp_path, command, style):
    name = "=cmd\x1b[2J\x9b\r"
    events = [
        span(name, 0, 1, cat="@x"),
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": name}},
    ]
    (tmp_path / "odd\x1b.json").write_text(json.dumps(events))
    output = cli(command, tmp_path / "odd\x1b.json", *style).stdout
    assert "=cmd" in output
    assert output.replace("\r\n", "").replace("\n", "").isprintable()
    if style == ["--csv"]:
        assert not any(cell.startswith(("=", "@")) for row in csv.reader(io.StringIO(output)) for cell in row)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"hello\n", "not in a known trace format"),
        (b'{"a": [1, 2]}', "not in a known trace format"),
        ("[]".encode("utf-16"), "UTF-16"),
        (b"\x1f\x8b\x08garbage", "cannot be decompressed"),
    ],
)
def test_unusable_input_gets_one_line(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "input").write_bytes(content)
    done = cli("info", tmp_path / "input")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_nothing_is_overwritten_unasked_and_the_trace_never(cli, path, tmp_path):
    target, before = tmp_path / "out.csv", path.read_bytes()
    assert cli("stats", path, "--csv", "-o", target).returncode == 0
    assert cli("events", path, "-o", target).returncode == 2
    assert cli("stats", path, "--sort", "wrong", "-o", target, "--force").returncode == 2
    assert target.read_text().startswith("name,count")
    assert cli("events", path, "-o", target, "--force").returncode == 0
    assert cli("events", path, "-o", path, "--force").returncode == 2
    assert path.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


def test_a_closed_pipe_ends_quietly(program, tmp_path):
    (tmp_path / "long.json").write_text(json.dumps([span("s", n, 1) for n in range(20_000)]))
    command = ["bash", "-o", "pipefail", "-c", '"$0" events "$1" | head -1', program, tmp_path / "long.json"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_has_examples(cli, capfd, command):
    with pytest.raises(SystemExit):
        cli(*command, "--help")
    assert "tracedive " in capfd.readouterr().out.partition("examples:")[2]


def test_the_api_works_beside_threads(path):
    found = []
    thread = threading.Thread(target=lambda: found.append(open_trace(path).stats("instants")))
    thread.start()
    thread.join()
    assert found == [[{"name": "firstPaint", "count": 1}]]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("st", "stats"),
        ("stats x --k", "--kind"),
        ("stats x --kind in", "instants"),
        ("cache cl", "clear"),
        ("x --fol", "--follow"),
    ],
)
def test_completion_in_bash(cli, line, offered):
    words = f"COMP_WORDS=(tracedive {line}); COMP_CWORD={len(line.split())}"
    script = f'{cli("completion", "bash").stdout}\n{words}; _tracedive; echo "${{COMPREPLY[@]}}"'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.strip() == offered


def test_an_anchor_may_end_in_dots(load):
    assert load([span("a", 0, 9), span("Loading...", 2, 3)]).info(range="@Loading...")["end_ns"] == 1005_000


def test_only_counters_and_samples_have_a_value(load):
    trace = load([span("s", 0, 1), {"ph": "C", "name": "c", "ts": 1, "args": {"value": 5}}])
    assert [event.name for event in trace.events(where="value<60")] == ["c"]


def test_a_very_long_number_in_a_filter_is_refused_in_linear_time(program, path):
    result = subprocess.run(
        [program, "stats", path, "--where", f"depth>{'9' * 100_000}x"], capture_output=True, timeout=30
    )
    assert (result.returncode, b"not a number" in result.stderr) == (2, True)


def test_problems_of_one_kind_in_several_sources_are_added_up(cli, tmp_path):
    (chrome := tmp_path / "a.json").write_text('[{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1},{"ph":"X","na')
    (strace := tmp_path / "b.log").write_text("7 5.000290 close(3) = 0 <0.000022>\n7 5.000390 clo")
    assert cli("stats", chrome, strace).stderr.count("truncated") == 1
    assert "2 truncated" in cli("stats", chrome, strace).stderr
