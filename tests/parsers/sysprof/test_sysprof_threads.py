"""What a Sysprof capture does not say: which thread wrote a mark, and which process and file a sample hit."""

from collections import Counter
from itertools import permutations
from random import Random

import pytest
from paths import TRACES
from syscap import Syscap
from sysprof_checks import SMALL, capture_of, text_of

RECORDED = TRACES / "sysprof"
FORK, EXIT = 5, 6
any_sizes = pytest.mark.parametrize("sizes", [{}, SMALL])
either_form = pytest.mark.parametrize("write", [lambda rows: bytes(capture_of(rows)), text_of], ids=["binary", "text"])


def paths(trace):
    """How many spans each path of names has."""
    found, path = Counter(), []
    for row in trace.tree():
        path[row["depth"] :] = [row["name"]]
        found[tuple(path)] += row["count"]
    return found


def in_group(*marks):
    return [(*mark, "", "App") for mark in marks]


@pytest.mark.parametrize("name", ["wpe-webkit-real.syscap.gz", "wpe-webkit-real.cat.txt.gz"])
def test_webkits_main_thread_does_not_nest_under_its_compositor(load, name):
    pairs = Counter()
    for path, count in paths(load(RECORDED / name)).items():
        pairs[path[-2:]] += count
        if {"RAFCallback", "StyleRecalc", "CompositingUpdate", "UpdateTile", "PaintTile"} & set(path):
            assert "RenderLayerTree" not in path
    assert pairs["RenderingUpdate", "RAFCallback"] == 60
    assert pairs["RenderLayerTree", "PaintToGLContext"] == 61
    assert pairs["CoordinatedSwapBuffer", "AcquireTexture"] == 126


@any_sizes
@either_form
def test_one_crossing_keeps_two_names_apart_everywhere(load, write, sizes):
    rows = []
    for start in range(0, 100_000, 1000):
        rows += in_group((start, 900, "Draw"), (start + 10, 20, "Lock"))
        rows += in_group((start + 100, 300, "Update"), (start + 110, 100, "Script"), (start + 300, 20, "Lock"))
    rows += in_group((200_000, 500, "Draw"), (200_400, 500, "Update"))
    assert paths(load(write(rows), **sizes)) == {
        ("Draw",): 101,
        ("Draw", "Lock"): 100,
        ("Update",): 101,
        ("Update", "Script"): 100,
        ("Update", "Lock"): 100,
    }


@either_form
def test_marks_that_share_an_end_or_only_touch_do_not_cross(load, write):
    rows = in_group((0, 50, "A"), (0, 10, "B"), (40, 10, "B"), (50, 10, "B"))
    assert paths(load(write(rows))) == {("A",): 1, ("A", "B"): 2, ("B",): 1}


@any_sizes
@pytest.mark.parametrize("seed", range(4))
def test_names_that_cross_never_nest(load, seed, sizes):
    random = Random(seed)
    marks = [
        (random.randrange(20_000), random.choice((3, 10, 30, 400)), f"m{random.randrange(12)}") for _ in range(300)
    ]
    crossing = {
        frozenset((name, other))
        for (start, length, name), (later, its_length, other) in permutations(marks, 2)
        if start < later < start + length < later + its_length and name != other
    }
    found = paths(load(bytes(capture_of(in_group(*marks))), **sizes))
    assert (found.total(), max(map(len, found)) > 1, len(crossing) > 5) == (300, True, True)
    assert [path for path in found if any(pair <= set(path) for pair in crossing)] == []


def test_marks_whose_parent_had_not_ended_stay_with_their_thread(load):
    second = 10**9
    rows = in_group((0, 50, "Draw"), (10, 50, "Update"))
    for start in range(second, 30 * second, second):
        rows += in_group((start, 900, "Draw"), (start + 10, 20, "Tile"))
        rows += in_group((start + 1000, 900, "Update"), (start + 1010, 20, "Script"))
    # The capture stops during an Update and then a Draw, each while the other thread's span is open.
    rows += in_group((30 * second, 900, "Draw"), (30 * second + 10, 20, "Script"))
    rows += in_group((30 * second + 1000, 900, "Update"), (30 * second + 1010, 20, "Tile"))
    found = paths(load(bytes(capture_of(rows))))
    assert (found["Draw", "Tile"], found["Update", "Script"], found["Tile",], found["Script",]) == (29, 29, 1, 1)


def test_info_counts_where_one_name_is_on_several_threads(load):
    rows = in_group((0, 50, "Tile"), (10, 50, "Tile"), (20, 50, "Tile"), (100, 50, "Tile"))
    assert "overlap 3 times" in load(bytes(capture_of(rows))).info()["notes"]["overlap"]


def test_names_past_the_limit_are_counted_and_the_common_ones_still_kept_apart(load):
    rows = in_group((0, 50, "Draw"), (10, 50, "Update"), (100, 50, "Draw"), (110, 10, "Update"))
    rows += in_group(*((1000 + 10 * n, 15, f"load {n}") for n in range(600)))
    trace = load(bytes(capture_of(rows)))
    assert paths(trace)["Update",] == 2
    assert [problem["kind"] for problem in trace.info()["problems"]] == ["uncompared_marks"]


def fork(capture, parent, child, time):
    capture.frame(FORK, capture.pack("i", child), pid=parent, time=time)


def weights(trace, by):
    return sorted((row["name"], row["self"]) for row in trace.top(by))


def functions(trace):
    return {(row["module"], row["name"]): row["self"] for row in trace.top("function")}


@any_sizes
def test_a_sample_goes_to_the_file_that_was_mapped_then(load, sizes):
    capture = Syscap()
    capture.map(0x1000, 0x2000, "/new.so", time=50)
    for time in (1, 20, 49, 50, 70):  # /proc is read after the first sample
        capture.sample(0x1000, time=time)
    capture.map(0x1000, 0x2000, "/old.so", time=10)
    capture.file("__symbols__", capture.bundle((1, 0x1000, 0x1010, "in_new")))
    assert functions(load(bytes(capture), **sizes)) == {("old.so", "[unknown]"): 3, ("new.so", "in_new"): 2}


def test_a_child_has_what_its_parent_had_mapped_at_the_fork(load):
    capture = Syscap()
    for child in (2, 3):
        fork(capture, 1, child, time=5)
    capture.map(0x1000, 0x3000, "/old", time=6)
    capture.map(0x2000, 0x3000, "/new", time=9)
    capture.map(0x2000, 0x3000, "/own", time=7, pid=3)
    for pid in (1, 2, 3):
        capture.sample(0x1000, pid=pid, time=10)
        capture.sample(0x2000, pid=pid, time=10)
    assert weights(load(bytes(capture)), "module") == [("new", 1), ("old", 4), ("own", 1)]


@any_sizes
def test_what_comes_before_an_exec_keeps_the_earlier_name(load, sizes):
    capture = Syscap()
    capture.process("/bin/start.sh", time=5)
    fork(capture, 1, 2, time=10)
    capture.process("panel", pid=2, time=20)
    for time in (11, 12, 13, 21):
        capture.sample(16, pid=2, tid=2, time=time)
    capture.mark(14, 1, "early", pid=2)
    capture.mark(22, 1, "late", pid=2)
    trace = load(bytes(capture), **sizes)
    assert weights(trace, "process") == [("panel", 1), ("start.sh", 3)]
    assert sorted((each["name"], each["process"]) for each in trace.info()["threads"]) == [
        ("App", "panel"),
        ("App", "start.sh"),
        ("panel", "panel"),
        ("start.sh", "start.sh"),
    ]


@pytest.mark.parametrize("has_fork", [True, False])
def test_a_reused_pid_is_another_process_with_other_maps(load, has_fork):
    capture = Syscap()
    capture.process("worker", pid=2)
    capture.map(0x1000, 0x2000, "/first", pid=2)
    capture.sample(0x1000, pid=2, tid=2, time=1)
    capture.frame(EXIT, b"", pid=2, time=5)
    if has_fork:
        fork(capture, 1, 2, time=10)
    capture.process("worker", pid=2, time=11)
    for time in (12, 13):
        capture.sample(0x1000, pid=2, tid=2, time=time)
    trace = load(bytes(capture))
    assert weights(trace, "process") == [("worker", 1), ("worker", 2)]
    assert weights(trace, "module") == [("[unknown]", 2), ("first", 1)]


def test_a_reused_tid_is_another_thread(load):
    capture = Syscap()
    capture.process("app")
    for time in (10, 20):
        fork(capture, 1, 7, time)
        capture.sample(16, tid=7, time=time + 1)
    trace = load(bytes(capture))
    assert (weights(trace, "thread"), weights(trace, "process")) == ([("app", 1), ("app", 1)], [("app", 2)])


def test_a_name_that_the_kernel_cut_is_no_exec(load):
    capture = Syscap()
    capture.process("/usr/libexec/WPENetworkProcess 4", time=1)
    capture.process("WPENetworkProce", time=5)
    for time in (2, 6):
        capture.sample(16, time=time)
    assert weights(load(bytes(capture)), "process") == [("WPENetworkProcess", 2)]
