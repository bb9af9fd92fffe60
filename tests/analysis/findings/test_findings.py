"""Each kind of finding, planted in a run whose numbers are known; and runs in which nothing is wrong."""

import json
from random import Random

import pytest
from ftrace_lines import line
from naive import random_events
from paths import ROOT
from scripted_runs import MS, Scheduler, exits, fork, named, program, span, strace

from tracedive.analysis.findings import summary
from tracedive.analysis.findings.display import background_lines
from tracedive.analysis.query import Query
from tracedive.analysis.scope.selection import Scope


def loop(random, count=200, period=20, slow=None, late=None, start=0):
    """Frames of about 4 ms, an idle thread and a lifetime span. `slow` and `late` give the extra time of some."""
    events, time = [named(1, "ui"), named(2, "input")], start
    for frame in range(count):
        time += (late or {}).get(frame, 0)
        draw, extra = 3 * random.uniform(0.8, 1.2), (slow or {}).get(frame, 0)
        events += [span("frame", time, 1 + draw + extra), span("draw", time + 0.5, draw)]
        events += [span("reload", time + 0.6 + draw, extra)] * bool(extra)
        time += period * (1 + extra // period) + random.uniform(-0.2, 0.2)
    return [*events, span("main", 0, time), span("wait_for_input", 0, time, tid=2)]


def findings(trace, **scope):
    return trace.summary(**scope)["findings"]


@pytest.mark.parametrize("seed", range(6))
def test_jitter_idle_threads_lifetimes_and_a_modest_set_up_are_no_findings(load, seed):
    trace = load([span("load", 1, 400), *loop(Random(seed), start=402, slow={0: 60})])
    assert findings(trace) == []
    assert trace.summary()["busiest_names"][0]["name"] == "draw"


@pytest.mark.parametrize("seed", range(6))
def test_a_slow_instance_is_one_finding_with_its_extra_child(load, seed):
    random = Random(seed)
    frame, extra = random.randrange(20, 180), random.randrange(40, 400)
    events = loop(random, slow={frame: extra})
    [found], planted = findings(load(events, block_rows=100)), next(e for e in events if e["name"] == "reload")
    assert (found["kind"], found["name"], found["thread"], found["count"]) == ("slow", "frame", "ui", 1)
    assert found["start_ns"] < planted["ts"] * 1000 < found["start_ns"] + 5 * MS
    assert found["lost_ns"] == pytest.approx(extra * MS, abs=MS)
    assert found["cause"].startswith("reload: ")


@pytest.mark.parametrize("stall", [0, 200])
def test_a_beat_inside_a_faster_loop_is_late_only_if_that_loop_was_held_up(load, stall):
    events, time = [named(1, "ui")], 0
    for beat in range(60):
        for turn in range(20 if beat != 30 or stall else 60):
            length = Random(time).uniform(0.5, 5) + stall * (beat == 30 and turn == 5)
            events += [span(f"task {'abc'[turn % 3]}", time, length), *[span("collect", time + 0.1, 0.01)] * (not turn)]
            time += length + 2
    assert [each["lost_ns"] for each in findings(load(events))] == pytest.approx([stall * MS] * bool(stall), rel=0.2)


def test_repeats_of_one_cause_are_one_finding_and_causes_go_by_time_lost(load):
    events = loop(Random(1), slow={50: 100, 90: 110, 130: 90}, late={170: 150})
    repeated, late = findings(load(events))
    assert (repeated["count"], late["kind"]) == (3, "late")
    assert (repeated["lost_ns"], late["lost_ns"]) == pytest.approx((300 * MS, 150 * MS), abs=3 * MS)
    assert repeated["duration_ns"] == pytest.approx(114 * MS, abs=MS)


@pytest.mark.parametrize(("repeats", "told"), [(60, "(60 times"), (130, "(at least 1")])
def test_many_repeats_are_counted_up_to_a_limit_that_is_told(load, repeats, told):
    [found] = findings(load(loop(Random(1), 4000, slow=dict.fromkeys(range(30, 30 * repeats + 1, 30), 100))))
    assert told in found["title"]


def test_a_late_beat_is_found_and_explain_does_not_call_it_ordinary(load):
    trace = load(loop(Random(2), late={100: 30}))
    [found] = findings(trace)
    assert (found["kind"], found["name"]) == ("late", "frame")
    assert (found["lost_ns"], found["duration_ns"]) == pytest.approx((30 * MS, 50 * MS), abs=MS / 2)
    assert "late" in trace.explain("frame")["cause"]
    assert trace.explain("frame", period=True)["start_ns"] == found["start_ns"]


def test_an_animation_that_stops_and_starts_again_has_no_late_beat(load):
    assert findings(load(loop(Random(3), late={100: 1500}))) == []


def test_a_recorder_that_is_slow_to_write_its_trace_is_no_finding(load):
    assert findings(load([*loop(Random(3), slow={50: 100}), named(1, "traced_probes")])) == []


def test_a_scope_has_only_its_own_findings(load):
    trace = load(loop(Random(4), slow={50: 100}, late={150: 60}))
    assert [found["kind"] for found in findings(trace)] == ["slow", "late"]
    assert [found["kind"] for found in findings(trace, range="2s..")] == ["late"]
    assert findings(trace, where="thread:input") == []


def test_the_findings_of_a_whole_trace_are_worked_out_once(load, monkeypatch):
    trace = load(loop(Random(5), count=600, slow={50: 100}))
    first = findings(trace)
    monkeypatch.setattr(summary, "beats", None)
    assert findings(trace) == first != []


def test_steps_that_differ_only_in_their_numbers_are_alike(load):
    steps = [span(f"step#{n}", 200 * n, 150 if n == 6 else 10 + n % 3) for n in range(9)]
    assert [found["name"] for found in findings(load(steps))] == ["step#6"]


def test_a_span_that_used_its_usual_cpu_time_was_off_the_cpu(load):
    events = [span("mix", 100 * n, 80 if n == 20 else 2, tts=2000 * n, tdur=2000) for n in range(40)]
    assert "off the CPU for 78.0ms" in findings(load(events))[0]["cause"]


def test_a_function_is_not_blamed_for_a_frame_in_which_it_was_hardly_sampled(load):
    events = [span("frame", 100 * n, 90 if n == 20 else 10) for n in range(40)]
    events += [
        {"ph": "P", "name": "blend", "ts": (100 * n + k) * 1000, "pid": 1, "tid": 1}
        for n in range(40)
        for k in range(10)
    ]
    cause = findings(load(events))[0]["cause"]
    assert ("off the CPU" in cause, "blend" in cause) == (True, False)


@pytest.mark.parametrize("has_flows", [True, False])
def test_a_pool_is_idle_behind_the_task_that_it_waits_for_and_not_a_longer_one(load, has_flows):
    events = [named(9, "linker"), span("link", 1000, 600, tid=9), named(8, "music"), span("stream", 700, 1300, tid=8)]
    for tid in (1, 2, 3):
        events += [named(tid, f"worker-{tid}")]
        events += [span("job", start, 19.9, tid=tid) for start in (*range(0, 1000, 20), *range(1601, 2600, 20))]
        flow = {"name": "post", "cat": "c", "id": tid, "pid": 1}
        ends = [flow | {"ph": "s", "ts": 1599_900, "tid": 9}, flow | {"ph": "f", "bp": "e", "ts": 1601_001, "tid": tid}]
        events += ends * has_flows
    [found] = findings(load(events))
    assert (found["kind"], found["lost_ns"]) == ("serial", pytest.approx(600 * MS, abs=15 * MS))
    assert ("link" in found["title"], "stream" in found["title"] + found["cause"]) == (True, False)
    assert ("Inferred" in found["cause"]) == (not has_flows)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ('stat("/opt/app/lib{0}/m.py", 0x1) = -1 ENOENT (No such file)', ["2,000 failed", "/opt/app/", "ENOENT"]),
        ('read(3</etc/big.conf>, "a", 1) = 1', ["2,000 small read", "/etc/big.conf", "1 byte"]),
        ('read(3</etc/big.conf>, "a"..., 65536) = 65536', []),
    ],
)
def test_a_storm_is_of_calls_that_fail_or_move_little(load, call, words):
    calls = [(7, 100 + n / 5, 0.05, call.format(n % 50)) for n in range(2000)]
    found = findings(load(strace(program(7, 0, "app"), *calls, exits(7, 1000))))
    assert [each["kind"] for each in found] == ["storm"] * bool(words)
    assert all(word in found[0]["title"] + found[0]["cause"] for word in words)
    assert all(each["lost_ns"] == pytest.approx(400 * MS, rel=0.02) for each in found)


def test_small_writes_with_real_work_between_them_are_no_storm(load):
    calls = [(7, 1 + n * 0.9, 0.02, 'write(2</var/log/app>, "ok", 2) = 2') for n in range(2000)]
    assert findings(load(strace(program(7, 0, "app"), *calls, exits(7, 1900)))) == []


def start_script(slow_ms):
    """It runs `quick`, and `hook`, which runs `keygen`; `watch` sleeps in the background all along."""
    end = 400 + slow_ms
    return strace(
        program(1, 0, "start.sh"),
        (1, 1, 9, 'openat(AT_FDCWD, "/lib/libc.so.6", O_RDONLY) = 3'),
        *(fork(1, 10, 2), program(2, 11, "watch"), (2, 12, end - 13, "pause() = 0")),
        *(fork(1, 20, 3), program(3, 21, "quick"), exits(3, 60), (1, 21, 40, "wait4(-1, NULL, 0, NULL) = 3")),
        *(fork(1, 100, 4), program(4, 101, "hook"), fork(4, 110, 5), program(5, 111, "keygen", "-b", "8192 bits")),
        *(exits(5, 110 + slow_ms), (4, 111, slow_ms, "wait4(-1, NULL, 0, NULL) = 5"), exits(4, 119 + slow_ms)),
        (1, 101, 19 + slow_ms, "wait4(-1, NULL, 0, NULL) = 4"),
        *((1, end - 2, 0.1, "brk(NULL) = 0x1000"), (1, end - 1, 0.1, "close(3) = 0")),
        exits(1, end),
    )


def test_a_start_up_that_waits_for_a_grandchild(load):
    found = load(start_script(1000)).summary()
    [wait] = found["findings"]
    assert (wait["kind"], wait["duration_ns"], "watch" in wait["cause"]) == ("wait", 1000 * MS, False)
    assert "for hook, which waited 1.00s in wait4 for keygen, which was busy" in wait["cause"]
    parts = {part["name"]: (part["own_ns"], part["path_ns"]) for part in found["start_up"]["parts"]}
    assert [sum(column) for column in zip(*parts.values(), strict=True)] == [1400 * MS] * 2
    assert parts["waiting for children"] == (1059 * MS, pytest.approx(0, abs=6 * MS))
    assert parts["loading libraries"][0] == 10.1 * MS  # from the exec to the end of the open, and the close
    tree = [(process["depth"], *process["command"]) for process in found["processes"]]
    assert [(depth, path.removeprefix("/bin/"), *rest) for depth, path, *rest in tree] == [
        (0, "start.sh"),
        (1, "watch"),
        (1, "quick"),
        (1, "hook"),
        (2, "keygen", "-b", "8192 bits"),
    ]


def test_a_start_up_with_no_long_wait_has_no_finding(load):
    assert findings(load(start_script(30))) == []


@pytest.mark.parametrize("seed", range(8))
def test_any_trace_has_findings_that_are_short_ranked_and_inside_it(load, seed):
    random = Random(seed)
    events = [*random_events(random, 300), *loop(random, slow={70: 80})]
    events = json.loads(json.dumps(events).replace('"frame"', f'"{"long name " * 99}"').replace("reload", "x" * 999))
    trace = load(events, block_rows=50)
    found, info = findings(trace), trace.info()
    assert [each["lost_ns"] for each in found] == sorted((each["lost_ns"] for each in found), reverse=True) != []
    for each in found:
        assert (len(each["title"]) <= 120, len(each["cause"]) <= 240) == (True, True)
        assert info["start_ns"] <= each["start_ns"] <= each["start_ns"] + each["duration_ns"] <= info["end_ns"]


@pytest.mark.parametrize(
    ("path", "count"), [("tests/traces/sysprof/wpe-webkit-real.syscap.gz", 4), ("cli/commands/demo.json.gz", 1)]
)
def test_the_slow_frames_of_real_recordings_are_found_unasked(load, path, count):
    first = findings(load(ROOT / path))[0]
    assert (first["kind"], first["count"]) == ("slow", count)


def test_the_command_prints_text_json_and_csv_and_keeps_a_traces_text_harmless(tmp_path, cli):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(loop(Random(6), slow={50: 100})).replace("reload", "=cmd\\u001b[2J"))
    text, table = cli("summary", path).stdout, cli("summary", path, "--csv").stdout
    assert (text.startswith("1  frame took 10"), "\x1b" in text + table, ",\"'=cmd" in table) == (True, False, True)
    assert json.loads(cli("summary", path, "--json").stdout)["findings"][0]["name"] == "frame"
    assert cli("summary", path, "--range", "2s..").stdout.startswith("Nothing stands out.")
    assert cli(path).stdout.startswith("1  frame took 10")


def test_a_stall_that_two_sources_hold_is_told_by_the_programs_own_frame(load):
    """LTTng has every step under one name, so the short steps around the slow one are far below its median."""
    [found] = findings(load(ROOT / "tests/traces/together"))
    assert found["name"] == "frame"


@pytest.mark.parametrize("marks", [False, True])
def test_threads_that_a_recording_of_one_program_only_glimpsed_are_not_the_busiest(tmp_path, cli, marks):
    """Thread 1 runs for 1 ms in every 10. Others take the CPU from it; one switch in 25 among those is not recorded."""
    kernel, path, other = Scheduler(), tmp_path / "trace.txt", 2
    kernel.say(0, 1, "sched_process_exec: filename=/bin/t1 pid=1 old_pid=1", cpu=0)
    for turn in range(100):
        if marks:
            kernel.mark(1, "work", turn * 10 + 0.1, turn * 10 + 0.9)
        kernel.switch(turn * 10 + 1, 1, other, "R", cpu=0)
        other = 5 - other if turn % 12 == 0 else other
        kernel.switch(turn * 10 + 10, other, 1, "R", cpu=0)
    path.write_bytes(kernel.text())
    assert [each["tid"] for each in json.loads(cli("summary", path, "--json").stdout)["busiest_threads"]] == [1]
    assert " on t1.\nt1 waited 720ms for a CPU." in cli("explain", path, "--at", "100ms..900ms").stdout


def test_a_thread_is_said_to_run_only_for_as_long_as_its_states_show(tmp_path, cli):
    kernel, path = Scheduler(), tmp_path / "trace.txt"
    for turn in range(100):
        kernel.sleep(1, turn * 10 + 7.502, turn * 10 + 10)
    path.write_bytes(kernel.text())
    assert "t1 was running for 600ms" in cli("explain", path, "--at", "100ms..900ms").stdout


def test_the_summary_of_a_cut_is_about_its_range(load, tmp_path):
    """The cut keeps the whole of `main`, which is ten times as long."""
    events = [named(1, "ui"), span("main", 0, 1000), *(span("draw", 10 * n, 5) for n in range(100))]
    load(events).cut(tmp_path / "cut.json", range="400ms..500ms")
    found = load(tmp_path / "cut.json").summary()
    assert found["busiest_names"] == [{"name": "draw", "busy_ns": 50 * MS}]
    lines = background_lines(Query(load(tmp_path / "cut.json"), Scope()).summary(), 80, None)
    assert next(lines).text == "Busiest threads: ui 50%"


def test_the_totals_of_clang_are_no_work(load):
    events = []
    for pid in range(100, 900, 100):
        length = 900 if pid == 500 else 20
        events += [named(pid, "clang", pid), span("Source", pid, length, pid, pid)]
        events += [span("Total Source", pid, length + 1, pid + 1, pid)]
    found = load([*events, span("Total", 0, 1), span("Total", 2000, 1)]).summary()
    assert [each["name"] for each in found["findings"]] == ["Source"]
    assert [row["name"] for row in found["busiest_names"]] == ["Source", "Total"]
    assert {thread["name"] for thread in found["busiest_threads"]} == {"clang"}


def steps(name, slow):
    """Ten of 2 ms, and then a slow one."""
    return [named(1, "main"), *(span(name, 10 * n, 2) for n in range(10)), span(name, 200, slow), span("end", 800, 1)]


def test_a_slow_span_with_no_parts_names_the_job_that_it_is_in(load):
    [found] = findings(load([*steps("execute", 500), span("Linking app", 190, 520)]))
    assert found["cause"] == "execute itself: 498ms of the extra 498ms. It is part of Linking app."


def test_a_slow_span_with_no_parts_tells_of_the_threads_that_worked_only_during_it(load):
    workers = [span("Compiling a", 210, 300, tid=2), span("Compiling b", 220, 400, tid=3)]
    bystander = [span("Indexing", 205, 490, tid=4), span("Flushing", 790, 1, tid=4)]
    [found] = findings(load([*steps("evaluate", 500), *workers, *bystander]))
    assert found["cause"].endswith(" 2 threads worked only during it, longest in Compiling b (400ms).")
    assert findings(load([*steps("evaluate", 500), *bystander]))[0]["cause"].endswith("of the extra 498ms.")


def test_a_span_that_an_overlap_parts_from_its_child_is_still_explained_by_it(load):
    [found] = findings(load([*steps("execute", 500), span("merged", 199, 2), span("subprocess", 202, 490)]))
    assert found["cause"].startswith("subprocess: 490ms of the extra 498ms")


def turns(slow):
    """When each of 40 turns starts and ends, and when the next starts. They take 2 ms, after rests of 20 to 80."""
    random, time = Random(7), 1
    for turn in range(40):
        end = time + 2 + slow * (turn == 20)
        yield time, end, (time := end + random.randrange(20, 80))


@pytest.mark.parametrize("slow", [0, 100])
@pytest.mark.parametrize("recorder", ["calls", "states", "samples"])
def test_a_slow_turn_of_a_loop_with_no_spans_and_no_beat(load, recorder, slow):
    kernel = Scheduler()
    for _, end, woken in turns(slow):
        kernel.sleep(1, end, woken)
    polls = [(1, end, woken - end, "poll([{fd=3, events=POLLIN}], 1, -1) = 1") for _, end, woken in turns(slow)]
    times = [time for start, end, _ in turns(slow) for time in range(start * 1000, end * 1000, 250)]
    samples = [{"ph": "P", "name": "layout", "ts": time, "pid": 1, "tid": 1} for time in times]
    found = findings(load({"calls": strace(*polls), "states": kernel.text(), "samples": samples}[recorder]))
    assert [(each["lost_ns"], each["duration_ns"]) for each in found] == [(100 * MS, 102 * MS)] * bool(slow)


@pytest.mark.parametrize(("result", "count"), [("-1 EAGAIN (Resource temporarily unavailable)", 1), ("0", 0)])
def test_sleeping_between_tries_for_a_lock_is_no_rest(load, result, count):
    lock, sleep = "fcntl(3</data/app.db>, F_SETLK, {l_type=F_WRLCK}) = ", "nanosleep({tv_sec=0}, NULL) = 0"
    starts = [20 * n + 300 * (n > 50) for n in range(100)]
    calls = [call for at in starts for call in ((1, at, 0.1, "fsync(3</data/app.db>) = 0"), (1, at + 1, 18, sleep))]
    calls += [call for at in range(1020, 1320, 50) for call in ((1, at, 0.1, lock + result), (1, at + 1, 48, sleep))]
    found = findings(load(strace(*calls)))
    assert [(each["lost_ns"], "fcntl /data/app.db failed" in each["cause"]) for each in found] == [
        (300 * MS, True)
    ] * count


def test_a_worker_that_waits_longer_for_a_producer_that_paces_itself_is_idle(load):
    events, time = [], 0
    for job in range(40):
        rest = 200 if job == 20 else 20 + job % 5 * 8
        events += [span("time.sleep", time, rest), span("lock.release", time + rest, 0.1)]
        events += [span("get", time + 1, rest - 0.6, tid=2), span("sem_wait", time + 1.1, rest - 0.8, tid=2)]
        time += rest + 1
    assert findings(load(events)) == []


@pytest.mark.parametrize(("lanes", "count"), [(1, 1), (2, 0)])
def test_waits_for_like_children_are_no_finding_if_those_work_side_by_side(load, lanes, count):
    calls = [program(1, 0, "make"), (1, 0.2, 0.1, "brk(NULL) = 0x1000"), exits(1, 1100)]
    for job in range(10 * lanes):
        tid, start = 10 + job, 1 + job * 100 / lanes
        calls += [fork(1, start, tid), program(tid, start + 0.2, "cc"), (tid, start + 97, 0.1, "close(3) = 0")]
        calls += [exits(tid, start + 98), (1, start + 99 - 98 / lanes, 98 / lanes, f"wait4(-1, NULL, 0, NULL) = {tid}")]
    assert len(findings(load(strace(*calls)))) == count


def test_one_long_wait_of_a_child_among_many_does_not_stand_for_its_whole_life(load):
    calls, time = [program(1, 0, "sh"), fork(1, 1, 2), program(2, 2, "client"), program(3, 3, "server")], 10
    for turn in range(100):
        took = 300 if turn == 30 else 3 + turn % 7
        calls += [
            (2, time, 0.1, 'write(4<pipe:[1]>, "q", 1) = 1'),
            (2, time + 0.5, took, 'read(3<pipe:[2]>, "a", 1) = 1'),
        ]
        calls.append((3, time + took, 0.1, 'write(4<pipe:[2]>, "a", 1) = 1'))
        time += took + 1
    calls += [exits(2, time), (1, 2, time - 1, "wait4(-1, NULL, 0, NULL) = 2"), exits(1, time + 2)]
    [found] = findings(load(strace(*calls)))
    assert (found["duration_ns"], "for server" in found["cause"]) == (300 * MS, True)


@pytest.mark.parametrize("is_open", [False, True])
def test_lost_events_make_no_late_beat_and_cast_doubt_on_a_span_across_them(load, is_open):
    """Frames 50 to 59 are missing. If `is_open`, so are the end of the one before and the begin of the one after."""
    marks = [(20_000 * n + us, mark) for n in range(100) for us, mark in ((0, "B|7|frame"), (4000, "E|7"))]
    before, after = (
        "".join(line(us, f"tracing_mark_write: {mark}") for us, mark in some)
        for some in (marks[: 100 - is_open], marks[120 + is_open :])
    )
    assert len(findings(load((before + after).encode()))) == 1
    found = findings(load(f"{before}CPU:0 [LOST 20 EVENTS]\n{after}".encode()))
    assert [each["cause"].endswith("so this may be wrong.") for each in found] == [True] * is_open


def test_a_storm_of_many_threads_is_not_laid_to_one(load):
    calls = [
        (7 + n // 500, 100 + n / 5, 0.05, f'stat("/lib/{n}", 0x1) = -1 ENOENT (No such file)') for n in range(2000)
    ]
    [storm] = findings(load(strace(program(7, 0, "app"), *calls, exits(7, 1000))))
    assert storm["cause"].startswith("4 threads, most of all")
