"""ftrace text. The recordings under traces/ftrace are checked by test_contract.py."""

import zlib
from collections import Counter, defaultdict
from random import Random

import pytest
from ftrace_lines import SMALL_PIECES, line, problems, switch, text
from paths import TRACES

from tracedive.analysis import TraceError
from tracedive.analysis.scope.selection import Scope, select
from tracedive.analysis.timeline.flows import flow_points, other_end, owner
from tracedive.core.model import Kind
from tracedive.parsers.ftrace.reader import FtraceReader
from tracedive.parsers.source import Input, Source


@pytest.mark.parametrize("seed", range(6))
def test_states_agree_with_a_plain_simulation(load, seed):
    """Switches are random, as if many were lost, and times often tie."""
    random, lines, now = Random(seed), [], 0
    current, on_cpu, last_cpu, woken, early, sums = {}, {}, {}, {}, set(), defaultdict(Counter)

    def change(tid, state):
        if tid:
            before, since = current.get(tid, (None, now))
            if state == "running" and tid in early:
                before = "runnable"
            sums[tid][f"{before}_ns"] += (now - since) * 1000
            current[tid] = state, now
            early.discard(tid)
            if woken.pop(tid, -9999) >= now - 1000 and state in ("sleeping", "blocked"):
                early.add(tid)

    for _ in range(300):
        now += random.choice([0, 0, 1, 7, 400])
        one, other = random.sample(range(7), 2)
        if random.random() < 0.5:
            letter, state = random.choice([("R+", "runnable"), ("S", "sleeping"), ("D", "blocked"), ("x", None)])
            lines.append(line(now, switch(one, letter, other), one, cpu := random.randrange(3)))
            if (displaced := on_cpu.get(cpu, one)) != one and last_cpu[displaced] == cpu:
                change(displaced, None)
            change(one, state)
            change(other, "running")
            on_cpu[cpu], last_cpu[one], last_cpu[other] = other, None, cpu
            sums[one]["switches"] += 1
        else:
            lines.append(line(now, f"sched_waking: comm=t pid={other} prio=120 target_cpu=000", one))
            if current.get(other, [None])[0] not in ("running", "runnable"):
                change(other, "runnable")
            woken[other] = now
    for tid in list(current):
        change(tid, None)
    rows = load("".join(lines).encode(), **SMALL_PIECES, block_rows=[16, 2000][seed % 2]).stats("states")
    keys = ("running_ns", "runnable_ns", "sleeping_ns", "blocked_ns", "switches")
    assert {row["tid"]: [row[key] for key in keys] for row in rows} == {
        tid: [sums[tid][key] for key in keys] for tid in current
    }


def test_a_wake_up_leads_to_the_moment_when_the_thread_runs(load):
    wake = "sched_waking: comm=t 9 pid=9 prio=120 target_cpu=000"
    trace = load(text(switch(0, "R", 7), wake, wake, switch(7, "S", 9), "cpu_idle: state=1"))
    instants = next(select(trace.index, Scope(), [Kind.INSTANT]))
    [point] = flow_points(trace.index, int(instants["id"][0]), forward=True)
    woken = trace.index.events(owner(trace.index, other_end(trace.index, point, forward=True)))
    assert trace.index.strings(woken["name"]) == ["running"]
    assert (trace.index.catalog.threads[woken["thread"][0]].tid, woken["start"][0]) == (9, 5_000_030_000)


@pytest.mark.parametrize(
    ("rest", "name", "detail", "args"),
    [
        ("note: comm=a b=c=d x=-3", "note", "a", {"comm": "a", "b": "c=d", "x": -3}),
        ("note: id=1 name=two words", "note", "two words", {"id": 1, "name": "two words"}),
        ("note: 3 left, comm=x", "note", "x", {"text": "3 left, comm=x"}),
        (f"note: pad={'x' * 400} filename=/a", "note", "/a", {"pad": "x" * 400, "filename": "/a"}),
        ("softirq_entry: vec=9 [action=RCU]", "softirq", "RCU", {"vec": 9, "action": "RCU"}),
        (
            "sched_wakeup: a:b:9 [-1] CPU:002",
            "sched_wakeup",
            "a:b",
            {"comm": "a:b", "pid": 9, "prio": -1, "target_cpu": 2},
        ),
        ("sys_read(fd: 1a, count: 10)", "read", "fd 26", {"fd": "1a", "count": "10"}),
        ("sys_fsync(fd: 0xffffffff)", "fsync", "", {"fd": "0xffffffff"}),
        ('sys_write(fd: 1, buf: 0x7f "a, b")', "write", "fd 1", {"fd": "1", "buf": '0x7f "a, b"'}),
        ('sys_chdir(filename: 0x7f "/a b")', "chdir", "/a b", {"filename": '0x7f "/a b"'}),
        ("irq_handler_entry: irq=2 name=a b=c  \r\r", "irq_handler", "a b=c", {"irq": 2, "name": "a", "b": "c"}),
        ("block_plug: [app]", "block_plug", "", {"text": "[app]"}),
        ("vfs_read <-ksys_read", "vfs_read", "", {"caller": "ksys_read"}),
        ("function:             vfs_read", "vfs_read", "", {}),
        ("0: B|7|draw", "draw", "", {"text": "B|7|draw"}),
        ("tracing_mark_write: C|7|depth|many", "tracing_mark_write", "C|7|depth|many", {"text": "C|7|depth|many"}),
        ("tracing_mark_write: Enter", "tracing_mark_write", "Enter", {"text": "Enter"}),
        ("some other words", "print", "some other words", {"text": "some other words"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_spellings(load, rest, name, detail, args):
    [event] = load(text(rest)).events()
    assert (event.name, event.detail, event.args) == (name, detail, args)


def test_a_failed_open_names_no_descriptor_and_a_copy_does(load):
    trace = load(
        text(
            'sys_openat(dfd: 4294967196, filename: 1 "/a", flags: O_RDONLY)',
            "sys_openat -> 0xfffffffffffffffe",
            'sys_openat(dfd: 4294967196, filename: 1 "/b", flags: O_RDONLY)',
            "sys_openat -> 0x1f",
            "sys_dup2(oldfd: 0x1f, newfd: 2)",
            "sys_dup2 -> 0x2",
            "sys_mmap(addr: 0, len: 0x2000, prot: 1, flags: 2, fd: 2, off: 0)",
            "sys_mmap -> 0x7f94e4c1e000",
            "page_fault_user: address=0x7f94e4c1f008 ip=0x1 error_code=0x4",
        )
    )
    assert [(event.detail, event.args.get("ret")) for event in trace.events()] == [
        ("/a", -2),
        ("/b", 31),
        ("", 2),
        ("/b", 0x7F94E4C1E000),
        ("/b", None),
    ]


@pytest.mark.parametrize(
    ("head", "tid", "start_ns"),
    [
        ("buf1:   a 1: b-12 [003]   1.5", 12, 1_500_000_000),
        ("Audio Out-1-366 (  300) [1024] ..... 1700000000.123456789", 366, 1_700_000_000_123_456_789),
        ("a [1] b-5      11d..3. 42us!", 5, 42_000),
        ("app-5 [000] ..... 977", 5, 977),
    ],
)
def test_heads(load, head, tid, start_ns):
    [event] = load(f"{head}: note: x=1\n".encode()).events()
    assert (event.tid, event.start_ns) == (tid, start_ns)


def test_losses_and_a_cut_are_counted(load):
    header = b"# tracer: nop\n# entries-in-buffer/entries-written: 250/861   #P:2\n"
    losses = b"CPU:1 [LOST 212 EVENTS]\ndemo: CPU:0 [3 EVENTS DROPPED]\nCPU:1 [LOST EVENTS]\n"
    trace = load(header + losses + text("note: x=1", switch(7, "S", 123))[:-16])
    assert problems(trace) == {"overwritten": 611, "lost_events": 216, "truncated": 1}
    assert trace.stats("states") == []


def graph_lines(random, depth, start, calls):
    """A random call from `start`, as lines with times cut to microseconds. Returns them and its end."""
    name, end, inside = f"f{len(calls)}", start + random.randrange(1, 50), []
    calls[name] = None
    for _ in range(random.randrange(4) if depth < 5 else 0):
        lines, end = graph_lines(random, depth + 1, end + random.randrange(3), calls)
        inside += lines
    calls[name] = depth, end - start

    def graph_line(time, duration, body):
        return f"{time // 1000 / 1e6 + 3:12.6f} |   1)  (sd-pam)-48  |   {duration:<12}|  {'  ' * depth}{body}\n"

    took = f"{(end - start) / 1000:.3f} us"
    if not inside:
        return [graph_line(start, took, f"{name}(); /* = 0x0 */")], end
    return [graph_line(start, "", f"{name}(a=0x1) {{"), *inside, graph_line(end, took, "}")], end


def test_calls_finer_than_the_clock_keep_their_durations_and_nest(load):
    random, calls, lines, end = Random(2), {}, [], 0
    while len(calls) < 300:
        more, end = graph_lines(random, 0, end + random.randrange(2000), calls)
        lines += more
    trace = load("".join(lines).encode(), **SMALL_PIECES)
    assert {event.name: (event.depth, event.duration_ns) for event in trace.events()} == calls
    assert problems(trace) == {}


@pytest.mark.parametrize("seed", range(4))
def test_calls_with_no_times_lie_end_to_end_on_their_own_cpus(load, seed):
    """Returns with no call and calls with no return are among them."""
    random, expected = Random(seed), {}

    def calls(cpu, depth, start):
        lines = []
        for _ in range(random.randrange(depth == 0, 4) if depth < 4 else 0):
            name = f"f{len(expected)}"
            expected[name] = None
            inside, end = calls(cpu, depth + 1, start)
            end += random.randrange(1, 999)
            expected[name] = f"CPU {cpu}", start, end - start
            blank, took = f" {cpu})               |  ", f" {cpu})   {(end - start) / 1000:.3f} us    |  "
            lines += [f"{blank}{name}() {{", *inside, took + "}"] if inside else [f"{took}{name}();"]
            start = end
        return lines, start

    queues = []
    for cpu in range(3):
        first, end = calls(cpu, 0, 0)
        stray, endless = f" {cpu})   9.000 us    |  }}", f" {cpu})               |  endless() {{"
        queues.append([stray, *first, stray, endless, *calls(cpu, 0, end)[0]])
    turns = [queue for queue in queues for _ in queue]
    random.shuffle(turns)
    trace = load("".join(queue.pop(0) + "\n" for queue in turns).encode(), piece_bytes=900, chunk_bytes=20)
    found = {event.name: (event.tid, event.start_ns, event.duration_ns) for event in trace.events()}
    del found["endless"]
    assert (found, problems(trace)["unmatched_end"]) == (expected, 6)


def test_banners_tell_whose_calls_they_are(load):
    dashes = " ------------------------------------------\n"
    trace = load(
        (
            " 0)   1.000 us    |    }\n"
            " 0)               |  schedule() {\n"
            f"{dashes} 0)    sh-4802     =>    cat-4803   \n{dashes}\n"
            " 0)   ==========> |\n"
            " 0) $ 1234567 us  |  fput();\n"
            " 0)               |  /* my_event: a|b */\n"
            f"{dashes} 1)   <idle>-0     =>     sh-4802   \n{dashes}\n"
            " 1) + 12.500 us   |  } /* schedule */\n"
            " 1)               |  vfs_read() {\n"
        ).encode()
    )
    events = {event.name: event for event in trace.events()}
    assert {name: event.tid for name, event in events.items()} == {
        "schedule": 4802,
        "fput": 4803,
        "my_event": 4803,
        "vfs_read": 4802,
    }
    assert (events["schedule"].duration_ns, events["fput"].duration_ns) == (12_500, 1_234_567_000)
    assert events["my_event"].detail == "a|b"
    assert problems(trace) == {"no_times": 6, "unmatched_end": 1, "unfinished": 1}


def test_compressed_atrace_with_changed_line_ends_is_refused_with_advice(load):
    with pytest.raises(TraceError, match="without -z"):
        load(b"capturing trace... done\r\nTRACE:\r\n" + zlib.compress(text("note: x=1")))


def test_detection_leaves_other_formats_alone(tmp_path):
    lookalikes = [
        "             :-1    -1 [000]  1.500000: sched:sched_switch: a:1 [120] R ==> b:2 [120]\n",
        "          pool-1  1234 [001]  1.500000:     250000 cpu-clock: \n",
        'read(3, "  app-7 [000] ..... 1.500000: note: x=1", 64) = 40\n',
    ]
    for number, lookalike in enumerate(lookalikes):
        (tmp_path / str(number)).write_text(lookalike)
    paths = [*tmp_path.glob("[0-9]"), *(path for path in TRACES.glob("*/*") if path.parent.name != "ftrace")]
    sources = [Source(path.name, path, path.stat().st_size) for path in paths if path.is_file()]
    assert [source.name for source in sources if FtraceReader.detect(Input(source.name, (source,)))] == []
