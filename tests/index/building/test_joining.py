"""Which threads of several sources are one, and which files are parts of one recording."""

from itertools import pairwise
from random import Random

import pytest
from ftrace_lines import line, switch
from sources import chrome, merged, problems, process_name, span, threads, write

SECOND_US = 10**6


def open_aligned(tmp_path, files, **sizes):
    return merged(*write(tmp_path, files), shifts=[(name, 0) for name in files], **sizes)


def strace(*calls):
    return "".join(f"{tid} {5 + n / 10:.6f} {call} <0.000010>\n" for n, (tid, call) in enumerate(calls))


def test_one_thread_has_a_track_for_each_source_and_nothing_nests_across_them(tmp_path):
    app = chrome(process_name("Renderer"), span("frame", 5 * SECOND_US, SECOND_US))
    log = strace((500, 'execve("/bin/chrome", [], 0) = 0'), (500, "getpid() = 500"))
    trace = open_aligned(tmp_path, {"log": log, "app": app})
    assert threads(trace) == [("Renderer", 500, 500)]
    assert {(each.name, each.depth) for each in trace.events()} == {("execve", 0), ("frame", 0), ("getpid", 0)}
    assert [track.source for track in trace.index.catalog.tracks] == [0, 1]


@pytest.mark.parametrize("order", [1, -1])
def test_sources_that_lack_pids_join_by_tid(tmp_path, order):
    files = {
        "app": chrome(process_name("app"), span("work", 5 * SECOND_US, SECOND_US, tid=507)),
        "kernel": line(0, switch(507, "S", 900), 507) + line(99, switch(900, "S", 507), 900),
        "log": strace((507, "getpid() = 500")),
    }
    trace = open_aligned(tmp_path, dict(list(files.items())[::order]))
    assert threads(trace) == [("app", 500, 507), ("t 900", 900, 900)]
    assert {each.pid for each in trace.events() if each.name == "getpid"} == {500}


def test_made_up_ids_are_not_the_kernels(tmp_path):
    spans = [span("work", 5 * SECOND_US, SECOND_US, pid, tid) for pid, tid in ((1, 1), (500, 2))]
    kernel = line(0, switch(1, "S", 2), 1, comm="t 1") + line(99, switch(2, "S", 1), 2, comm="t 2")
    trace = open_aligned(tmp_path, {"app": chrome(process_name("game", 1), *spans), "kernel": kernel})
    assert sorted(threads(trace)) == [("", 500, 2), ("game", 1, 1), ("t 1", 1, 1), ("t 2", 2, 2)]


def test_of_the_programs_that_a_pid_ran_the_one_at_that_time_is_taken(tmp_path):
    programs = [(500, f'execve("/bin/{name}", [], 0) = 0') for name in ("sh", "app", "rm")]
    log = strace(programs[0], programs[1], (500, "sync() = 0"), programs[2])
    trace = open_aligned(tmp_path, {"app": chrome(span("work", 5_150_000, 10)), "log": log})
    assert [each.thread for each in trace.events() if each.name in ("work", "sync")] == ["app", "app"]
    assert len(threads(trace)) == 3


@pytest.mark.parametrize(
    "files",
    [
        [chrome(process_name(name), span("work", 0, 9)) for name in ("shop", "till")],
        [chrome(process_name(name), span("work", ts, 9)) for name, ts in (("shop", 0), ("till", 50))],
        [chrome(process_name("clang"), span("work", 0, 9), beginningOfTime=10**15 + n) for n in (0, 4)],
        [chrome(span("work", 0, 9), baseTimeNanoseconds=10**18, distributedInfo={"rank": n}) for n in (0, 1)],
    ],
    ids=["names", "names in turn", "own zeros", "ranks"],
)
def test_unrelated_processes_with_one_pid_stay_apart(tmp_path, files):
    trace = merged(*write(tmp_path, dict(zip(("1.json", "2.json"), files, strict=True))))
    listed = [thread for thread in trace.index.catalog.threads if thread.listed]
    assert len({thread.process_key for thread in listed}) == 2
    assert [thread.process_tag for thread in listed] == ["1.json", "2.json"]


def test_a_span_that_never_ends_lasts_only_as_long_as_its_source(tmp_path):
    short = chrome({"ph": "B", "name": "open", "ts": 1, "pid": 500, "tid": 500}, span("last", 5, 2))
    trace = merged(*write(tmp_path, {"short": short, "long": chrome(span("long", 0, 900, 600, 600))}))
    assert [each.duration_ns for each in trace.events(where="open")] == [6000]


@pytest.mark.parametrize("seed", range(6))
def test_rotated_parts_pair_their_begins_and_ends(tmp_path, seed):
    random, events, expected = Random(seed), [], set()
    stacks = {kind: [] for kind in ((500, "BE"), (501, "BE"), (500, "be"))}

    def step(ts, tid, phases, ends):
        stack, event = stacks[tid, phases], {"ts": ts, "pid": 500, "tid": tid, "cat": "c"}
        if ends:
            begin = stack.pop()
            expected.add((f"s{begin}", begin * 1000, (ts - begin) * 1000, len(stack) * (phases == "BE"), begin, ts))
            events.append(event | {"ph": phases[1], "name": f"s{begin}", "id": begin, "args": {"to": ts}})
        else:
            stack.append(ts)
            events.append(event | {"ph": phases[0], "name": f"s{ts}", "id": ts, "args": {"from": ts}})

    for ts in range(1, 200):
        kind = random.choice(list(stacks))
        step(ts, *kind, stacks[kind] and random.random() < 0.45)
    for kind, stack in stacks.items():
        while stack:
            step(len(events) + 1, *kind, True)
    cuts = [0, *sorted(random.sample(range(1, len(events)), 11)), len(events)]
    write(tmp_path / "run", {f"trace.{n}.log": chrome(*events[a:b]) for n, (a, b) in enumerate(pairwise(cuts), 1)})
    trace = merged(tmp_path / "run", block_rows=random.choice([30, 1000]))
    found = {(e.name, e.start_ns, e.duration_ns, e.depth, e.args["from"], e.args.get("to")) for e in trace.events()}
    assert (found, problems(trace)) == (expected, [])
    assert [source.name for source in trace.index.header.sources] == [f"trace.{n}.log" for n in range(1, 13)]


def test_recordings_of_the_same_time_do_not_pair(tmp_path):
    def edge(phase, ts):
        return {"ph": phase, "name": "a", "ts": ts, "pid": 500, "tid": 500}

    files = {"1.json": chrome(edge("B", 1), span("x", 2, 9)), "2.json": chrome(span("y", 0, 20), edge("E", 5))}
    assert {kind for kind, _ in problems(merged(*write(tmp_path, files)))} == {"unfinished", "unmatched_end"}


@pytest.mark.parametrize(("pids", "expected"), [([500], 500), ([500, 600], 0)])
def test_a_log_without_ids_is_of_the_main_thread_if_there_is_one_program(tmp_path, pids, expected):
    spans = [span("work", 5 * SECOND_US, SECOND_US, pid, pid + n) for pid in pids for n in (0, 1)]
    trace = open_aligned(tmp_path, {"app": chrome(*spans), "log": "5.100000 getpid() = 500 <0.000010>\n"})
    assert [(each.pid, each.tid) for each in trace.events(where="getpid")] == [(expected, expected)]
