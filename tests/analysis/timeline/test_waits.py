"""What counts as waiting: by a span's name, and by what a profiler says of a sample."""

import gzip
import json
from pathlib import Path
from random import Random

import pytest
from ftrace_lines import line, switch

from tracedive.analysis.timeline.busy import busy_of
from tracedive.analysis.timeline.waits import are_idle, are_waits, is_wait
from tracedive.core.model import Kind
from tracedive.index.reading.store import BlockEvents

FIREFOX = Path(__file__).parents[2] / "traces/gecko/firefox-js-and-native-stacks.json.gz"
WAITS = """futex sys_ppoll __GI___poll ppoll_time64 _newselect __futex_abstimed_wait_common64 __lll_lock_wait
    pthread_cond_timedwait@GLIBC_2.3.2 ___pthread_cond_timedwait64 __timedwait_cp do_futex_wait.constprop.0
    g_cond_wait_until g_main_context_iterate qt_safe_poll(pollfd*) QWaitCondition::wait(QMutex*) uv_cond_wait
    _thread.lock.acquire time.sleep posix.waitpid select.epoll.poll linux:schedule base::WaitableEvent::Wait()
    NtWaitForSingleObject mach_msg2_trap cudaStreamSynchronize (idle) mwait_idle_with_hints.constprop.0 cpu_do_idle"""
WORK = """futex_wake futex_hash sem_trywait sem_post pthread_cond_signal pthread_mutex_lock read idle_cpu g_idle_add
    g_main_context_dispatch uv_run uv__io_poll QWaitCondition::wakeAll() QThread::waitless _thread.lock.release
    WaitableEvent::Signal WaitableEvent::~WaitableEvent ScopedBlockingCall SequenceManager::DoIdleWork (program)
    NtCreateWaitCompletionPacket cudaLaunchKernel cudaStreamWaitEvent aten::select queue"""


@pytest.mark.parametrize("name", [*WAITS.split(), "linux:schedule (pre-empted)"])
def test_waits_are_known_however_a_recorder_spells_them(name):
    assert is_wait(name)
    assert not is_wait(f"handle_{name}_result")


@pytest.mark.parametrize("name", [*WORK.split(), "select (/app/query.py:12)"])
def test_work_with_a_similar_name_is_no_wait(name):
    assert not is_wait(name)


def in_time_order(index, kind, column):
    blocks = [BlockEvents(index, block) for block in index.find_blocks([kind])]
    rows = [row for events in blocks for row in zip(events["start"].tolist(), column(events).tolist(), strict=True)]
    return [value for _, value in sorted(rows)]


def test_a_lock_waits_if_it_is_long_and_bazel_says_so_by_category(load):
    spans = [("pthread_mutex_lock", "", 900), ("pthread_mutex_lock", "", 1100), ("queue", "app", 9)]
    spans.append(("queue", "Remote execution queuing time", 9))
    events = [
        {"ph": "X", "name": name, "cat": category, "pid": 1, "tid": 1, "ts": 2000 * place, "dur": length}
        for place, (name, category, length) in enumerate(spans)
    ]
    assert in_time_order(load(events).index, Kind.SPAN, are_waits) == [False, True, False, True]


def test_perf_samples_running_threads_and_the_idle_one(load):
    samples = {
        ("app 7", "cycles", "__poll"): False,
        ("app 7", "sched:sched_switch", "__poll"): True,
        ("idle_inject/0 9", "cycles", "intel_idle"): True,
        ("swapper 0", "cycles", "[unknown]"): True,
        ("swapper 8", "cycles", "main"): False,
    }
    text = "".join(
        f"{who} [000] 1.00{ms}000: {event}:\n\t1000 {name} (/bin/app)\n\n"
        for ms, (who, event, name) in enumerate(samples)
    )
    assert in_time_order(load(text.encode()).index, Kind.SAMPLE, are_idle) == list(samples.values())


def test_v8_is_idle_only_where_it_says_so(load):
    names = ["(root)", "(idle)", "(program)", "select"]
    nodes = [
        {"id": id, "callFrame": {"functionName": name}} | ({"parent": 1} if id > 1 else {})
        for id, name in enumerate(names, 1)
    ]
    data = {"cpuProfile": {"nodes": nodes, "samples": [2, 3, 4]}, "timeDeltas": [1, 1, 1]}
    common = {"ph": "P", "id": "0x1", "pid": 1, "tid": 1, "ts": 0}
    events = [common | {"name": "Profile", "args": {"data": {"startTime": 0}}}]
    events.append(common | {"name": "ProfileChunk", "args": {"data": data}})
    assert in_time_order(load(events).index, Kind.SAMPLE, are_idle) == [True, False, False]


def test_the_idle_thread_is_still_that_in_an_export(load, cli, tmp_path):
    entry = "irq_handler_entry: irq=1 name=a"
    text = line(0, entry, 0) + line(5, "irq_handler_exit: irq=1", 0) + line(6, switch(0, "R", 7), 0) + line(9, entry)
    (source := tmp_path / "trace.txt").write_text(text)
    assert cli("export", source, "--to", "chrome", "-o", tmp_path / "out.json").returncode == 0
    for index in (load(source).index, load(tmp_path / "out.json").index):
        assert [thread.tid for thread in index.catalog.threads if thread.is_idle] == [0]


def gecko(categories, prefixes, samples, unit, processed):
    """Each row of the stack table has a frame of its own. A sample is its stack and its CPU delta."""
    rows = range(len(prefixes))
    tables = {
        "frameTable": {"func" if processed else "location": [0 for _ in rows], "category": categories},
        "stackTable": {"prefix": prefixes, "frame": list(rows)},
        "samples": {"time": list(range(len(samples)))}
        | dict(zip(("stack", "threadCPUDelta"), zip(*samples, strict=True), strict=True)),
    }
    meta = {"interval": 1, "startTime": 0, "sampleUnits": {"threadCPUDelta": unit}}
    meta["categories"] = [{"name": "Other"}, {"name": "Idle"}]
    if processed:
        tables |= {"funcTable": {"name": [0]}, "stringArray": ["f"]}
    else:
        tables = {
            name: {"schema": {key: at for at, key in enumerate(table)}, "data": list(zip(*table.values(), strict=True))}
            for name, table in tables.items()
        } | {"stringTable": ["f"]}
    return json.dumps({"meta": meta, "threads": [{"name": "main", "pid": 1, "tid": 1, **tables}]}).encode()


@pytest.mark.parametrize("processed", [False, True])
@pytest.mark.parametrize(("unit", "scale"), [("ns", 1), ("µs", 1000), ("variable CPU cycles", None)])
def test_gecko_samples_are_idle_by_category_or_cpu_time(load, processed, unit, scale):
    random = Random(unit)
    categories = [random.choice([0, 1, *[None] * 12]) for _ in range(300)]
    prefixes = [random.randrange(max(row - 3, 0), row) if row % 60 else None for row in range(300)]
    samples = [(random.randrange(300), random.choice([None, 0, 7, 900])) for _ in range(500)]
    index = load(gecko(categories, prefixes, samples, unit, processed), chunk_bytes=700).index

    def category(row):
        return None if row is None else category(prefixes[row]) if categories[row] is None else categories[row]

    assert in_time_order(index, Kind.SAMPLE, are_idle) == [category(row) == 1 or cpu == 0 for row, cpu in samples]
    times = [0 if cpu == 0 else cpu * scale if cpu and scale else -1 for _, cpu in samples]
    assert in_time_order(index, Kind.SAMPLE, lambda events: events["cpu"]) == times


def test_the_periods_of_a_converted_perf_recording_are_no_cpu_times(load):
    profile = json.loads(gecko([0], [None], [(0, 3000)] * 4, "µs", processed=True))
    profile["meta"]["product"] = "app on board (perf version 6.1)"
    assert busy_of(load(profile).index).total.sum() == 4 * 10**6


def test_cpu_deltas_that_are_all_0_were_not_measured(load):
    index = load(gecko([0], [None], [(0, 0)] * 3, "µs", processed=True)).index
    assert in_time_order(index, Kind.SAMPLE, are_idle) == [False] * 3


def test_a_firefox_thread_is_busy_for_its_cpu_time(load):
    compositor = json.loads(gzip.decompress(FIREFOX.read_bytes()))["threads"][0]
    index = load(FIREFOX).index
    [thread] = [id for id, each in enumerate(index.catalog.threads) if each.tid == compositor["tid"]]
    assert compositor["name"] == "Compositor"
    assert busy_of(index).total[thread] == sum(row[4] for row in compositor["samples"]["data"] if len(row) > 4)
