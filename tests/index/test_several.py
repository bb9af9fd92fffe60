"""Several files as one trace: which are its sources, and that each keeps its own events."""

import gzip
import json
import resource
import shutil
import subprocess
import tarfile
from collections import Counter
from random import Random

import pytest
from arrivals import piped, ticks, watching
from paths import TRACES
from perf_writer import KERNEL, Recording
from sources import chrome, merged, names, problems, process_name, span, write

from tracedive.analysis import TraceError, open_trace
from tracedive.index.building.coordinator import build_index
from tracedive.index.building.updates import Snapshot
from tracedive.index.reading.store import Index
from tracedive.index.requests import Request

MIXED = [
    "chrome/async-and-flows.json",
    "chrome/unsorted-and-unbalanced.json",
    "chrome/samples-stackframes-and-v8.json",
    "chrome/clang-time-trace.json",
    "chrome/counters.json",
    "ctf/kernel-fd-to-file",
    "ftrace/sched-and-markers.txt",
    "strace/execve-in-a-thread.log",
    "strace/ff-file-set",
]


def facts(trace, shift_ns=0):
    return Counter(
        (e.kind, e.name, e.tid, e.start_ns + shift_ns, e.duration_ns, e.self_ns, e.depth, e.value, repr(e.args))
        for e in trace.events()
    )


@pytest.mark.parametrize("seed", range(3))
def test_each_source_has_the_events_that_it_has_alone_moved_by_its_shift(seed):
    random = Random(seed)
    paths = [TRACES / name for name in MIXED[seed::3]]
    random.shuffle(paths)
    shifts = [(str(path), random.randrange(-(10**12), 10**12)) for path in paths]
    trace = merged(*paths, shifts=shifts, jobs=1 + seed % 2, block_rows=random.choice([200, 5000]))
    assert facts(trace) == sum((facts(open_trace(path), shift) for path, shift in shifts), Counter())


def test_the_caches_key_follows_every_source_their_order_and_the_shifts(tmp_path):
    a, b = write(tmp_path, {"a": chrome(span("a", 1, 5)), "b": chrome(span("b", 2, 1, pid=600))})
    first = open_trace(a, b).index.path
    assert open_trace(a, b, a).index.path == first
    others = {open_trace(b, a).index.path, open_trace(a).index.path, merged(a, b, shifts=[("b", 5)]).index.path}
    b.write_bytes(chrome(span("c", 2, 1, pid=600)))
    assert names(changed := open_trace(a, b)) == ["a", "c"]
    assert len({first, changed.index.path, *others}) == 5


def test_a_folder_passes_over_what_is_no_trace(tmp_path):
    files = {
        "app.json": chrome(span("a", 1, 5)),
        "deep/er/lib.json.gz": gzip.compress(chrome(span("b", 2, 1, pid=600))),
        "app.json.symbols/tmp/stray.json": chrome(span("hidden", 2, 1)),
        "compile_commands.json": '[{"directory": "/src", "file": "a.c"}]',
        "list.json": "[]",
        "a.o": b"\x7fELF" + bytes(99),
        "stamp": "",
        "rootfs.tar.gz": gzip.compress(tarfile.TarInfo("etc").tobuf()),
        "stacks.txt": "main;draw 3\n",
    }
    write(tmp_path / "run", files)
    trace = open_trace(tmp_path / "run")
    assert (names(trace), problems(trace)) == (["a", "b"], [])
    passed_over = {path.rpartition("/")[2] for paths in trace.index.header.passed_over.values() for path in paths}
    assert passed_over == {"compile_commands.json", "list.json", "a.o", "stamp", "stacks.txt", "rootfs.tar.gz"}
    assert len(list(trace.index.path.parent.glob("source-*.table"))) == 1


def test_folders_within_a_folder_are_one_source_each(tmp_path):
    shutil.copytree(TRACES / "ctf/large-header-wraps", tmp_path / "run/lttng")
    shutil.copytree(TRACES / "strace/ff-file-set", tmp_path / "run/logs")
    write(tmp_path / "run", {"logs/app.json": chrome(span("a", 1, 5))})
    sources = open_trace(tmp_path / "run").index.header.sources
    assert sorted((each.name, each.format) for each in sources) == [
        ("app.json", "chrome"),
        ("logs", "strace"),
        ("lttng", "ctf"),
    ]


def test_a_file_that_is_named_with_its_folder_is_taken_once(tmp_path):
    [a, _] = write(tmp_path / "run", {"a": chrome(span("a", 1, 5)), "b": chrome(span("b", 2, 1, pid=600))})
    assert names(open_trace(a, tmp_path / "run")) == ["a", "b"]


@pytest.mark.parametrize("format", [None, "strace"])
def test_the_only_file_of_strace_ff_has_its_tid_from_its_name(tmp_path, format):
    write(tmp_path / "run", {"log.77": "5.100000 getpid() = 77 <0.000010>\n", "notes": "a note"})
    assert [each.tid for each in open_trace(tmp_path / "run", format=format).events()] == [77]


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_bad_source_is_a_named_problem_and_the_others_open(tmp_path, in_folder):
    files = {
        "bad.json.gz": b"\x1f\x8b" + bytes(range(50)),
        "cut.json": chrome(span("cut", 2, 1, pid=600), span("lost", 3, 1, pid=600))[:-80],
        "good.json": chrome(span("good", 1, 5)),
        "perf.data": b"PERFILE2" + bytes(20),
    }
    paths = write(tmp_path / "run", files)
    trace = open_trace(tmp_path / "run") if in_folder else open_trace(*paths, tmp_path / "gone.json")
    assert names(trace) == ["good", "cut"]
    assert names(merged(*paths, shifts=[("perf.data", 5)])) == ["good", "cut"]
    found = [(kind, name) for kind, message in problems(trace) for name in [*files, "gone.json"] if name in message]
    unreadable = ["bad.json.gz", "perf.data", *([] if in_folder else ["gone.json"])]
    assert {("truncated", "cut.json"), *(("unreadable_source", name) for name in unreadable)} <= set(found)


def test_with_no_source_to_open_it_fails_and_names_them(tmp_path):
    with pytest.raises(TraceError, match=r"a\.json: No such file.*b\.json: No such file"):
        open_trace(tmp_path / "a.json", tmp_path / "b.json")


def test_a_problem_has_its_offset_in_its_own_file(tmp_path):
    second = chrome(span("b", 2, 1, pid=600), {"ph": "B", "name": "open", "ts": 4, "pid": 600, "tid": 600})
    trace = open_trace(*write(tmp_path, {"a": chrome(span("a", 1, 50)), "b": second}))
    [problem] = trace.info()["problems"]
    assert (problem["message"][:3], problem["first_offset"]) == ("b: ", second.index(b'{"ph": "B"'))


def test_flows_of_two_recordings_do_not_meet(tmp_path, cli):
    def file(pid, phase, ts):
        return chrome(span("s", 0, 50, pid, pid), {"ph": phase, "name": "f", "id": 1, "ts": ts, "pid": pid, "tid": pid})

    index = open_trace(*write(tmp_path, {"a": file(500, "s", 1), "b": file(600, "f", 2)})).index
    [block] = index.find_blocks([4])
    assert len(set(index.read_column(block, "key").tolist())) == 2


def test_a_pipe_can_be_one_of_them(tmp_path):
    [path] = write(tmp_path, {"a": chrome(span("a", 1, 5))})
    with piped(chrome(span("b", 2, 1, pid=600, n=7))) as pipe:
        assert [(each.name, each.args) for each in merged(path, pipe).events()] == [("a", {}), ("b", {"n": 7})]


def test_more_files_than_descriptors(tmp_path, program):
    files = {f"{n}.json.gz": gzip.compress(chrome(span("unit", n, 500, 1000 + n, 1000 + n, n=n))) for n in range(60)}
    done = subprocess.run(
        [program, "events", *write(tmp_path, files), "--json"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    assert [json.loads(line)["args"]["n"] for line in done.stdout.splitlines()] == list(range(60))


def test_the_first_screen_of_many_files_comes_from_the_first_few(tmp_path):
    files = {f"{n:02}": chrome(span("x" * 200_000, n, 500, 1000 + n, 1000 + n)) for n in range(40)}
    write(tmp_path / "run", files)
    shown = []

    def tell(update):
        if isinstance(update, Snapshot):
            shown.append(len(Index(tmp_path / update.path).header.sources))

    index = build_index(Request(str(tmp_path / "run")), tell=tell, snapshots=True)
    assert (shown, len(index.header.sources)) == ([8], 40)


def test_a_followed_folder_takes_in_new_files(tmp_path):
    write(tmp_path / "run", {"a.json": ticks(3)})
    with watching(tmp_path / "run", follow=True) as watcher:
        watcher.live_with(3)
        write(tmp_path / "run", {"b.json": chrome(process_name("other", 600), span("b", 2, 1, 600, 600))})
        assert "b" in names(watcher.live_with(4))


def test_each_source_is_named_by_the_symbols_beside_it(tmp_path):
    address, files = 0xFFFFFFFF81000010, {}
    for pid, board in enumerate(("one", "two"), 700):
        recording = Recording().map(1, -1, address - 16, "[kernel.kallsyms]_text", misc=1)
        files[f"{board}.data"] = recording.sample(5, pid, [KERNEL, address], ip=address, mode=1).bytes()
        files[f"{board}.data.symbols/proc/kallsyms"] = f"{address - 16:x} T in_{board}\n{address + 99:x} T _etext\n"
    write(tmp_path / "run", files)
    archive = shutil.make_archive(tmp_path / "run", "gztar", tmp_path, "run")
    for path in (tmp_path / "run", archive):
        assert sorted(row["name"] for row in open_trace(path).top()) == ["in_one", "in_two"]


def test_commands_take_several_traces_and_a_name_last(tmp_path, cli):
    frames = [span("frame", 100 * n, 10 + 50 * (n == 2)) for n in range(4)]
    paths = write(tmp_path, {"a": chrome(*frames), "b": chrome(span("other", 5, 300, 600, 600))})
    assert [row["name"] for row in json.loads(cli("stats", *paths, "--json").stdout)] == ["other", "frame"]
    assert "60" in cli("explain", *paths, "frame").stdout.splitlines()[0]
    assert json.loads(cli("periods", *paths, "frame", "--json").stdout)["count"] == 3
    assert cli("explain", paths[0], "--top", "2", paths[1], "--json", "frame").returncode == 0
    assert [cli(*paths, *option).stdout.count("\nduration ") for option in ([], ["--merge"])] == [2, 1]


def test_a_skipped_event_after_the_last_is_a_problem_of_its_own_file(tmp_path):
    first = chrome(
        span("a", 1, 50), *[{"ph": "O", "name": "x", "id": 1, "ts": 2}] * 3, {"ph": "C", "ts": 3, "args": {"v": "?"}}
    )
    trace = open_trace(*write(tmp_path, {"1.json": first, "2.json": chrome(span("b", 2, 1, pid=600))}))
    found = {problem["kind"]: (problem["message"][:6], problem["first_offset"]) for problem in trace.info()["problems"]}
    assert found["bad_counter"] == ("1.json", first.index(b'{"ph": "C"'))
