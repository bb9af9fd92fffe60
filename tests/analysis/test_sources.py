"""Questions about a trace of several sources."""

import gzip
import json
import random
import sqlite3
from collections import Counter

import pytest
from ftrace_lines import line, switch
from msgspec.structs import replace
from one_run import ALL, APP, LTTNG, PERF, STRACE, TRUTH, WALL_NS

from tracedive.analysis import Trace, open_trace
from tracedive.analysis.display import describe
from tracedive.analysis.marks.storage import Mark, load_marks, save_mark
from tracedive.index.budget import Budget
from tracedive.index.building.coordinator import build_index
from tracedive.index.requests import Request, merge_requests

COUNTS = TRUTH["counts"]
LOOKUP = TRUTH["spans"][4]


def counts(rows):
    return {row["name"]: row["count"] for row in rows}


@pytest.fixture
def run():
    return open_trace(*ALL, jobs=1)


def test_source_is_a_key(run):
    spans = {APP.name: COUNTS["json_spans"], LTTNG.name: COUNTS["lttng_spans"], STRACE.name: COUNTS["syscalls"]}
    assert counts(run.stats(by="source")) == spans
    assert Counter(each.source for each in run.events(where="kind:span")) == spans
    for where in ("source:strace", f"source={STRACE}", "source~^str", "!source:app !source=ctf !source:perf"):
        assert {each.source for each in run.events(where=where)} == {STRACE.name}
    assert not list(run.events(where="source:together"))


def test_inside_reaches_across_sources(run):
    inside = list(run.events(where='source:strace inside:"name=lookup args.n=5"'))
    assert [each.name for each in inside] == LOOKUP["syscalls"]
    assert sum(each.duration_ns for each in inside) == LOOKUP["syscall_ns"]
    assert sum(row["self"] for row in run.top("thread", where="inside:save_cache")) == LOOKUP["samples"]["23912"]


@pytest.mark.parametrize("paths", [(APP, LTTNG), (LTTNG, APP)])
def test_a_span_recorded_twice_counts_once_unless_asked_for(paths):
    both, alone = open_trace(*paths), open_trace(APP)
    assert both.stats() == alone.stats()
    assert counts(both.stats(by="thread")) == counts(alone.stats(by="thread"))
    assert list(both.tree()) == list(alone.tree())
    for where in ("source:lttng", "name=app:step"):
        assert counts(both.stats(where=where)) == {"app:step": COUNTS["lttng_spans"]}


def test_samples_recorded_twice_count_once(tmp_path):
    (copy := tmp_path / "copy.gz").write_bytes(PERF.read_bytes())
    assert sum(row["self"] for row in open_trace(PERF, copy).top("thread")) == COUNTS["samples"]


@pytest.mark.parametrize("seed", range(3))
def test_a_call_in_strace_and_ftrace_counts_once(tmp_path, seed):
    """strace attaches late, and ftrace loses calls. A program's spans of the same names are no twins of calls."""
    chance, time, expected = random.Random(seed), 100, Counter()
    log, kernel, spans = [], [line(0, "tracing_mark_write: trace_event_clock_sync: parent_ts=5.000000001")], []
    for number in range(200):
        name, tid, length = chance.choice(["read", "write"]), chance.choice([700, 701]), chance.choice([1, 30, 5000])
        seen_by = chance.choice(["s", "sf", "sf", "sfp"]) if number > 9 else "f"
        stopped = chance.choice([15, 40, 2000])
        expected[name] += 1 + ("p" in seen_by)
        if "s" in seen_by:
            log.append(f'{tid} {(time + 5e6) / 1e6:.6f} {name}(3, "", 1) = 1 <{(length + 12) / 1e6:.6f}>\n')
        if "f" in seen_by:
            kernel.append(line(time + stopped, f"sys_{name}(fd: 3, buf: 0, count: 1)", tid))
            kernel.append(line(time + stopped + length, f"sys_{name} -> 0x1", tid))
        if "p" in seen_by:
            spans.append({"ph": "X", "name": name, "ts": time + 5e6 - 2, "dur": length + 44, "pid": tid, "tid": tid})
        time += stopped + length + chance.randrange(50, 100)
    files = {"strace.log": "".join(log), "ftrace.txt": "".join(kernel), "app.json": json.dumps(spans)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    requests = [Request(str(tmp_path / name)) for name in chance.sample(list(files), 3)]
    request = merge_requests(requests, [(name, 0) for name in files])
    trace = Trace(build_index(request, budget=Budget(jobs=1, block_rows=64)))
    assert counts(trace.stats()) == expected
    trace.cut(cut := tmp_path / "cut.json")
    assert counts(open_trace(cut).stats()) == expected
    assert trace.check(f"count(read) <= {expected['read']}")[0]["passed"]
    assert sum(counts(trace.stats(by="name,source")).values()) == len(log) + len(kernel) // 2 + len(spans)


def test_an_exec_in_strace_and_ftrace_counts_once(tmp_path):
    """strace has it under the new program, and ftrace under the old."""
    kernel = [
        line(100, "sys_execve(filename: 0, argv: 0, envp: 0)", 700, comm="ls"),
        line(150, "sched_process_exec: filename=/bin/ls pid=700 old_pid=700", 700, comm="ls"),
        line(200, "sys_execve -> 0x0", 700, comm="ls"),
        line(300, "sys_close(fd: 3)", 700, comm="ls"),
        line(310, "sys_close -> 0x0", 700, comm="ls"),
    ]
    (ftrace := tmp_path / "ftrace.txt").write_text("".join(kernel))
    (strace := tmp_path / "strace.log").write_text(
        '700 5.000085 execve("/bin/ls", ["ls"], 0x1) = 0 <0.000120>\n700 5.000290 close(3) = 0 <0.000022>\n'
    )
    trace = open_trace(ftrace, strace, shift={ftrace: 0, strace: 0})
    assert counts(trace.stats()) == {"execve": 1, "close": 1}
    assert len(list(trace.events("execve"))) == 2


def test_sources_with_no_times_are_only_named(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"main;{name} 3\n")
    lines = describe(open_trace(tmp_path / "a", tmp_path / "b").info(), 80)
    assert [text.split(None, 1)[1] for text in lines if text.startswith("source")] == ["a (folded)", "b (folded)"]


def test_states_recorded_twice_count_once(tmp_path):
    text = line(0, switch(0, "R", 700), 0) + line(30, switch(700, "S", 0), 700) + line(100, switch(0, "R", 700), 0)
    for name in "ab":
        (tmp_path / name).write_text(text)
    [row] = open_trace(tmp_path / "a", tmp_path / "b").stats("states", where="tid:700")
    assert (row["running_ns"], row["sleeping_ns"], row["switches"]) == (30_000, 70_000, 1)


def test_a_cut_keeps_the_sources_apart(run, tmp_path):
    def shapes(trace):
        events = trace.events(where="!kind:sample")
        return Counter((e.name, e.detail, e.tid, e.start_ns, e.duration_ns, e.self_ns, e.depth) for e in events)

    run.cut(path := tmp_path / "cut.json")
    assert shapes(cut := open_trace(path)) == shapes(run)
    assert counts(cut.stats()) == counts(run.stats())
    assert cut.top("thread") == run.top("thread") and cut.stats("states") == run.stats("states")


def test_sqlite_tells_the_sources(run, tmp_path):
    run.export(path := tmp_path / "run.db", "sqlite")
    query = "SELECT format, shift_ns, count(*) FROM spans JOIN sources ON source = sources.name GROUP BY 1"
    assert sqlite3.connect(path).execute(query).fetchall() == [
        ("chrome", 0, COUNTS["json_spans"]),
        ("ctf", -WALL_NS, COUNTS["lttng_spans"]),
        ("strace", -WALL_NS, COUNTS["syscalls"]),
    ]


def test_a_mark_stays_with_its_source(run, tmp_path):
    time_ns, row = LOOKUP["start_ns"], "span/0/0/thread/"
    on_call, on_span = Mark(time_ns, time_ns, 5, "1/1", f"{row}@{STRACE.name}"), Mark(time_ns, time_ns, 9, "1/1", row)
    save_mark(open_trace(APP).index, "a", on_span)
    save_mark(run.index, "b", on_call)
    assert load_marks(run.index) == {"a": replace(on_span, line=f"{row}@{APP.name}"), "b": on_call}
    (moved := tmp_path / "moved").write_bytes(STRACE.read_bytes())
    on_wall = replace(on_call, time_ns=time_ns + WALL_NS, view_start_ns=time_ns + WALL_NS)
    assert load_marks(open_trace(moved).index) == {"b": replace(on_wall, line=row)}
    assert load_marks(open_trace(LTTNG, moved).index) == {"b": replace(on_wall, line=f"{row}@moved")}


def test_a_gate_does_not_pass_without_all_of_each_source(cli, tmp_path):
    (short := tmp_path / "short.log").write_bytes(gzip.decompress(STRACE.read_bytes())[:5000])
    for other in (short, tmp_path / "missing.log"):
        assert cli("check", LTTNG, other, "--range", "..1.9s", "--rule", "count(app:step) < 99").returncode == 2
    assert cli("check", LTTNG, STRACE, "--range", "..1.9s", "--rule", "count(app:step) < 99").returncode == 0
