"""Switch records and tracepoints in perf.data."""

import re
import subprocess
from collections import Counter
from random import Random

import pytest
from fixture_traces import everything
from ftrace_lines import line
from perf_writer import CHAIN, CPU, IP, PERIOD, TID, TIME, USER, problems
from snapshots import snapshots
from trace_records import IDS, Kernel, busy_system, meaning

from tracedive.analysis.timeline.busy import busy_of
from tracedive.index.budget import Budget
from tracedive.index.building.growth import Growth
from tracedive.parsers.source import zstd

RAW, IDENTIFIER = 0x400, 0x10000
CLOCK, OUT, PREEMPTED = 1, 0x2000, 0x6000
MS = 10**6


class Pipe(Kernel):
    """`perf record -o -` of cpu-clock and some tracepoints. Times are in microseconds."""

    def __init__(self, *tracepoints, wide=False, switches=False, chains=False, thinned=False, **kernel):
        super().__init__(**kernel)
        self.chains, self.records = chains, []
        for id in (CLOCK, *map(IDS.get, tracepoints)):
            bits = [18, *[26] * (switches and id == CLOCK), *[10] * thinned]
            flags = sum(1 << (bit if self.order == "<" else 63 - bit) for bit in bits)
            fields = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CHAIN * chains | RAW * (id != CLOCK)
            attr = self.pack("IIQQQQQ", 1 if id == CLOCK else 2, 64, id * (id != CLOCK), 1, fields, 0, flags)
            self.add(64, attr.ljust(64, b"\0") + self.pack("Q", id))
        described = self.preamble("0.6") + b"".join(self.parts())
        self.add(66, self.pack("II", len(described), 0))
        self.records.append(described)
        self.add(73, self.pack("Qq16x", 1, -1 if wide else 7))
        self.head, self.records = b"".join(self.records), []

    def add(self, type, body, misc=2):
        self.records.append(self.pack("IHH", type, misc, 8 + len(body)) + body)
        return self

    def side(self, type, time, tid, body=b"", misc=0, cpu=0):
        return self.add(type, body + self.pack("iiQI4xQ", tid, tid, self.ns(time), cpu, CLOCK), misc)

    def ns(self, time):
        return 0 if time is None else 5 * 10**9 + 1000 * time

    def name(self, tid, name, time=None, exec=False):
        return self.side(3, time, tid, self.pack("ii16s", tid, tid, name.encode()), 0x2000 * exec)

    def task(self, type, time, tid, parent):
        return self.side(type, time, tid, self.pack("iiiiQ", tid, parent, tid, parent, 0))

    def switch(self, time, tid, misc=0):
        return self.side(14, time, tid, misc=misc)

    def sample(self, time, tid, id=CLOCK, raw=b"", cpu=0, address=0x1000):
        body = self.pack("QQiiQI4xQ", id, address, tid, tid, self.ns(time), cpu, 1)
        body += self.pack("QQQ", 2, USER, address) * self.chains
        raw += bytes((4 - len(raw)) % 8)
        return self.add(9, body + (self.pack("I", len(raw)) + raw) * (id != CLOCK))

    def event(self, time, tid, name, *values, seen_as=None, **sample):
        return self.sample(time, seen_as or tid, IDS[name], self.record(name, tid, *values), **sample)

    def leave(self, time, tid, state=1, **sample):
        return self.event(time, tid, "sched_switch", "app", tid, state, "stranger", 99, **sample)

    def bytes(self):
        return self.pack("QQ", int.from_bytes(b"PERFILE2", "little"), 16) + self.head + b"".join(self.records)


def states(trace):
    keys = ("running_ns", "runnable_ns", "sleeping_ns", "blocked_ns")
    return {
        (row["name"], row["tid"]): (*(row[key] // 1000 for key in keys), row["switches"])
        for row in trace.stats("states")
    }


def system_recording(random, count, spacing=1, **options):
    events = [(time * spacing, *rest) for time, *rest in busy_system(random, count)]
    made = Pipe(*{event[4] for event in events}, wide=True, **options)
    for first in range(0, len(events), 50):
        for time, cpu, tid, _, name, values in sorted(events[first : first + 50], key=lambda event: event[1]):
            made.event(time, tid, name, *values, cpu=cpu)
        made.add(68, b"")
    return made, "".join(line(time, text, tid, cpu, "<...>") for time, cpu, tid, text, *_ in events).encode()


@pytest.mark.parametrize(("order", "long", "compressed"), [("<", 8, False), (">", 4, False), ("<", 8, True)])
def test_tracepoints_mean_what_their_text_does(load, order, long, compressed):
    made, text = system_recording(Random(long), 200, order=order, long=long)
    if compressed:
        packer, records, made.records = zstd().ZstdCompressor(), made.records, []
        made.add(81, packer.compress(b"".join(records), packer.FLUSH_BLOCK))
    trace = load(made.bytes(), piece_bytes=9000, chunk_bytes=700)
    assert meaning(trace)[:2] == meaning(load(text))[:2]
    assert {event.args["ret"] for event in trace.events("read")} == {9}


def test_a_followed_pipe_never_starts_over(load, tmp_path, monkeypatch):
    data = system_recording(Random(1), 800, spacing=1000)[0].bytes()
    monkeypatch.setattr(Growth, "_start_over", None)
    sizes = [80_000, 100_000, len(data)]
    for size, snapshot in zip(sizes, snapshots(tmp_path, data, sizes, Budget(1, 100, 8000, 500)), strict=True):
        with snapshot, load(data[:size]) as whole:
            assert everything(snapshot) == everything(whole)
            sealed = snapshot.index.header.sealed_blocks
    assert sealed


def test_switch_records_follow_forks_execs_and_exits(load):
    made = Pipe(switches=True).name(7, "sh").switch(0, 7).task(7, 10, 8, 7).switch(20, 7, OUT)
    made.switch(20, 8).name(8, "ls", 25, exec=True).sample(27, 8).switch(30, 8, PREEMPTED).switch(37, 8)
    made.task(4, 40, 8, 7).switch(41, 8, OUT).switch(50, 7).task(7, 60, 8, 7).task(4, 70, 7, 1)
    trace = load(made.name(8, "again", 70).switch(70, 8).switch(100, 8, OUT).bytes())
    assert states(trace) == {
        ("sh", 7): (40, 0, 30, 0, 1),
        ("sh", 8): (5, 0, 0, 0, 0),
        ("ls", 8): (8, 7, 0, 0, 1),
        ("again", 8): (30, 0, 0, 0, 1),
    }
    assert [event.thread for event in trace.events()] == ["ls"]
    assert not problems(trace)


def test_a_thread_that_works_long_before_its_first_switch_is_not_idle_until_then(load):
    made = Pipe(switches=True).name(7, "long").name(8, "short").sample(30_000, 7).sample(1000, 7).sample(45_000, 8)
    trace = load(made.switch(50_000, 7, OUT).switch(50_000, 8, OUT).switch(60_000, 7).bytes())
    assert states(trace) == {("long", 7): (49_000, 0, 10_000, 0, 1), ("short", 8): (0, 0, 10_000, 0, 1)}


def test_a_stack_weighs_its_time_off_the_cpu_and_is_no_work(load):
    made = Pipe("sched_switch", "sched_waking", switches=True, chains=True).name(7, "app").switch(0, 7).sample(5, 7)
    for out, back, address in (10, 100, 0xA000), (110, 115, 0xB000), (120, 125, 0xB000):
        made.leave(out, 7, 2, address=address).switch(out + 1, 7, OUT).switch(back, 7)
    trace = load(made.event(128, 7, "sched_waking", "stranger", 99).task(4, 130, 7, 1).bytes())
    assert states(trace) == {("app", 7): (30, 0, 0, 100, 3)}
    assert busy_of(trace.index).total.sum() == 30_000
    waits = trace.top(by="address", where="name=sched:sched_switch")
    assert [(row["self"], round(row["self_percent"])) for row in waits] == [(1, 90), (2, 10)]
    assert [row["self"] for row in trace.top(by="address")] == [1]


def test_without_switch_records_a_thread_is_back_by_its_next_sign_of_life(load):
    made = Pipe("sched_switch", "sys_enter_read", "sys_exit_read").name(7, "app").sample(0, 7).sample(4, 7)
    made.event(9, 7, "sys_enter_read", 0, 3).leave(10, 7).event(50, 7, "sys_exit_read", 0, 1).leave(60, 7, 0)
    trace = load(made.sample(80, 7).task(4, 85, 7, 1).bytes())
    assert states(trace) == {("app", 7): (25, 20, 40, 0, 2)}
    assert problems(trace) == {"no_switch_in": 1}


def test_in_a_container_threads_keep_the_ids_that_programs_see(load):
    made = Pipe("sched_switch", "sched_waking", wide=True).name(2, "app").name(3, "worker")
    made.event(0, 502, "sched_switch", "app", 502, 1, "worker", 503, seen_as=2)
    made.event(10, 503, "sched_waking", "app", 502, seen_as=3)
    made.event(30, 503, "sched_switch", "worker", 503, 1, "kthreadd", 2, seen_as=3).sample(40, 0)
    assert states(load(made.bytes())) == {
        ("app", 2): (0, 30, 10, 0, 1),
        ("worker", 3): (30, 0, 10, 0, 1),
        ("kthreadd", 10_000_002): (10, 0, 0, 0, 0),
    }


def test_tracepoints_that_cannot_be_followed_are_samples_and_a_problem(load):
    thinned = load(Pipe("sched_switch", thinned=True).leave(0, 7).leave(9, 7).bytes())
    assert (thinned.info()["counts"]["samples"], problems(thinned)) == (2, {"tracepoints_sampled": 2})
    undescribed = load(Pipe("sched_switch").leave(0, 7).bytes().replace(b"Dtracing", b"Damaging"))
    assert problems(undescribed) == {"tracepoints_not_described": 1, "bad_header": 1}


def test_a_real_recording_has_the_switches_and_calls_that_perf_prints(load, tmp_path):
    path, events = tmp_path / "perf.data", "sched:sched_switch,syscalls:sys_enter_openat,syscalls:sys_exit_openat"
    command = [
        "perf",
        "record",
        "-N",
        "-B",
        "-e",
        events,
        "--switch-events",
        "-o",
        path,
        "sh",
        "-c",
        "sleep 0.01; ls /",
    ]
    try:
        subprocess.run(command, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("perf may not record tracepoints here")
    text = subprocess.run(["perf", "script", "-F", "tid,event", "-i", path], capture_output=True, text=True).stdout
    trace, switches = load(path), Counter()
    for row in trace.stats("states"):
        switches[row["tid"]] += row["switches"]
    assert +switches == Counter(map(int, re.findall(r"(\d+) +sched:sched_switch", text)))
    assert [(row["name"], row["count"]) for row in trace.stats()] == [("openat", text.count("sys_enter_openat"))]
    assert max(row["sleeping_ns"] for row in trace.stats("states") if row["name"] == "sleep") > 5 * MS


def test_the_script_of_a_whole_system_means_what_ftrace_text_does(load):
    script = text = ""
    for time, cpu, tid, printed, name, _ in busy_system(Random(3), 300):
        if not name.startswith("sys_"):
            text += line(time, printed, tid, cpu, f"t {tid}")
            script += f"{f't {tid}':>16} {tid:5} [{cpu:03}] 5.{time:06}: {name.partition('_')[0]}:{printed}\n"
    assert meaning(load(script.encode(), piece_bytes=9000, chunk_bytes=200)) == meaning(load(text.encode()))


def test_a_stack_in_a_script_weighs_its_time_off_the_cpu(load):
    def switch(time, leaving, arriving):
        head = f"app {leaving} [000] 1.{time:06}: sched:sched_switch:"
        return f"{head} app:{leaving} [120] S ==> app:{arriving} [120]\n\t1000 wait_{leaving} (/bin/app)\n\n"

    script = "".join(switch(time, 7, 8) + switch(time + 3, 8, 7) for time in range(0, 16, 4))
    trace = load((script + "app 7 [000] 1.000016: 1000 cpu-clock:\n\t2000 work (/bin/app)\n\n").encode())
    assert states(trace) == {("app", 7): (4, 0, 12, 0, 4), ("app", 8): (12, 0, 4, 0, 4)}
    waits = trace.top(where="name=sched:sched_switch")
    assert [(row["name"], row["self"], row["self_percent"]) for row in waits] == [("wait_7", 4, 75), ("wait_8", 4, 25)]


def test_switch_records_in_a_script_are_not_dropped_in_silence(load):
    script = b"app 7 1.000000: 1000 cpu-clock: 2000 work (/bin/app)\napp 7 1.000009: PERF_RECORD_SWITCH OUT\n"
    assert problems(load(script)) == {"switches_skipped": 1}
