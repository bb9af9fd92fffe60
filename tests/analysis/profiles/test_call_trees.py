"""Call trees, `top` and the writers, against plain models that keep every stack as a tuple."""

import io
import json
import re
import shutil
import subprocess
from collections import Counter
from random import Random

import pytest
from naive import random_events
from snapshots import PADDING, recording, snapshots

from tracedive.analysis.profiles import frame_list, packed_names, span_paths
from tracedive.analysis.profiles.branches import around, heaviest, roots
from tracedive.analysis.profiles.call_tree import call_tree
from tracedive.analysis.profiles.top import Top
from tracedive.analysis.profiles.transforms import Transform
from tracedive.analysis.scope.selection import Scope
from tracedive.core.errors import TraceError
from tracedive.export.callgrind import write_callgrind
from tracedive.export.folded import write_folded
from tracedive.index.budget import Budget

RECURSIVE = b"main;fib;fib;fib 5\nmain;fib;add 2\nmain 1\n"


def random_stacks(random):
    stacks = Counter()
    count, longest = random.choice([(1, 9), (5, 2), (5, 50), (12, 30), (40, 9)])
    for _ in range(count):
        known = random.choice([(), *stacks])[: random.choice([0, 16, longest])]
        stacks[known + tuple(random.choices("abcde", k=random.randint(1, longest)))] += random.randint(1, 9)
    return stacks


def folded(stacks):
    return "".join(f"{';'.join(stack)} {weight}\n" for stack, weight in stacks.items()).encode()


def changed(stacks, change):
    result = Counter()
    for stack, weight in stacks.items():
        if stack := tuple(change(stack)):
            result[stack] += weight
    return result


def apply(stack, action, name):
    if action == "focus":
        return stack[stack.index(name) :] if name in stack else ()
    if action == "hide":
        return () if name in stack else stack
    if action == "remove":
        return [frame for frame in stack if frame != name]
    kept = []
    for frame in stack:
        kept = kept[: kept.index(frame) + 1] if frame in kept else [*kept, frame]
    return kept


def prefix_totals(stacks):
    totals = Counter()
    for stack, weight in stacks.items():
        for depth in range(len(stack)):
            totals[stack[: depth + 1]] += weight
    return totals


def by_path(branches, key):
    found, path = {}, []
    for row in (branch.row() for branch in heaviest(branches, None)):
        path[row["depth"] :] = [row["name"]]
        assert tuple(path) not in found
        found[tuple(path)] = row[key]
    return found


def flat(stacks):
    names = {name for stack in stacks for name in stack}
    return {
        name: (
            sum(weight for stack, weight in stacks.items() if stack[-1] == name),
            sum(weight for stack, weight in stacks.items() if name in stack),
        )
        for name in names
    }


def written(write, tree):
    write(stream := io.BytesIO(), tree)
    return stream.getvalue()


@pytest.fixture(params=["in memory", "on disk"])
def batches(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(frame_list, "mapped_allowance", lambda: 0)
        monkeypatch.setattr(frame_list, "_WINDOW_BITS", 7)
        monkeypatch.setattr("tracedive.analysis.profiles.stacks.BATCH_FRAMES", 20)
        monkeypatch.setattr("tracedive.analysis.profiles.stacks._NEIGHBOURS", 7)
        monkeypatch.setattr("tracedive.analysis.profiles.paths._MERGED_AT_ONCE", 5)


@pytest.mark.usefixtures("batches")
@pytest.mark.parametrize("seed", range(24))
def test_every_reading_of_transformed_samples(load, seed):
    random = Random(seed)
    stacks = random_stacks(random)
    profile = load(folded(stacks), "folded", block_rows=32, chunk_bytes=random.choice([60, 5000])).profile
    actions = random.choices(["focus", "hide", "remove", "fold-recursion", "fold-recursion"], k=random.randrange(3))
    transforms = tuple(Transform(action, random.choice("abcde") * (action[:4] != "fold")) for action in actions)
    for transform in transforms:
        stacks = changed(stacks, lambda stack, transform=transform: apply(stack, *transform))
    tree = call_tree(profile, Scope(), transforms)

    assert by_path(roots(tree), "total") == prefix_totals(stacks)
    assert +Counter(by_path(roots(tree), "self")) == stacks
    assert by_path(roots(tree, inverted=True), "total") == prefix_totals(changed(stacks, reversed))
    callers = changed(stacks, lambda stack: stack[stack.index("a") :: -1] if "a" in stack else ())
    assert by_path(around(tree, tree.functions.named("a"), upward=True), "total") == prefix_totals(callers)
    callees = changed(stacks, lambda stack: apply(stack, "focus", "a"))
    assert by_path(around(tree, tree.functions.named("a"), upward=False), "total") == prefix_totals(callees)
    rows = Top(profile, Scope(), transforms).table().rows()
    assert {row["name"]: (row["self"], row["total"]) for row in rows} == flat(stacks)
    assert written(write_folded, tree) == folded(dict(sorted(stacks.items())))


@pytest.mark.parametrize("seed", range(40))
def test_paths_of_spans_in_any_scope(load, seed):
    random = Random(seed)
    trace = load(random_events(random, 150), block_rows=random.choice([16, 64, 1024]))
    index = trace.index
    ids = [block << 32 | place for block in index.find_blocks([0]) for place in range(index.blocks["count"][block])]
    events = index.events(ids)
    columns = (events[name].tolist() for name in ("track", "lane", "depth", "start", "end"))
    spans = list(zip(*columns, index.strings(events["name"]), strict=True))
    low, high = sorted(random.choice(spans)[random.choice([3, 4])] for _ in range(2)) if seed % 2 else (-(2**62), 2**62)
    where, passes = random.choice([("", "abcd"), ("!name=a", "bcd"), ("name=b", "b")])

    def inside(span):
        return max(min(span[4], high) - max(span[3], low), 0)

    def counts(span):
        return span[5] in passes and (inside(span) > 0 or low <= span[3] == span[4] <= high)

    def holds(outer, span):
        return outer[:2] == span[:2] and outer[2] < span[2] and outer[3] <= span[3] < outer[4]

    totals, calls = Counter(), Counter()
    for span in filter(counts, spans):
        path = (*(outer[5] for outer in sorted(spans) if holds(outer, span) and counts(outer)), span[5])
        totals[path] += inside(span)
        calls[path] += 1
    tree = call_tree(trace.profile, Scope(*(low, high) * (seed % 2), where=where))
    assert by_path(roots(tree), "total_ns") == dict(totals)
    assert by_path(roots(tree), "count") == dict(calls)


def test_a_followed_trace_has_the_same_tree(load, tmp_path):
    first, *rest = (json.dumps(event).encode() + b"\n" for event in recording(Random(1), 1200, 0))
    data = b"".join([first, PADDING, *rest])
    sizes = [len(data) - len(b"".join(rest)) * step // 5 for step in reversed(range(5))]
    *_, followed = snapshots(tmp_path, data, sizes, Budget(1, 60, 3000, 1000))
    assert followed.index.header.sealed_blocks
    assert list(followed.tree()) == list(load(data).tree())


def test_spans_nested_thousands_deep(load):
    events = [{"ph": "X", "name": f"f{depth % 2}", "ts": depth, "dur": 6000 - 2 * depth} for depth in range(3000)]
    trace = load(events, block_rows=512)
    assert [row["total_ns"] for row in trace.tree()] == [event["dur"] * 1000 for event in events]
    tree = call_tree(trace.profile, Scope(), (Transform("fold-recursion"),))
    assert by_path(roots(tree), "self_ns") == {("f0",): 3_000_000, ("f0", "f1"): 3_000_000}


def test_too_many_paths_are_refused(load, monkeypatch):
    monkeypatch.setattr(span_paths, "MAX_PATHS", 5)
    with pytest.raises(TraceError, match="narrow the range"):
        load([{"ph": "X", "name": f"f{n}", "ts": n, "dur": 1} for n in range(9)]).tree()


def test_the_heaviest_rows_keep_their_callers(load):
    rows = load(b"a;b;c 5\na;d 4\ne;f 6\ng 1\n").tree(top=4)
    assert [(row["depth"], row["name"]) for row in rows] == [(0, "a"), (1, "b"), (0, "e"), (1, "f")]


def test_the_hot_path_ends_where_self_time_outweighs_callees(load):
    tree = call_tree(load(b"a;b 9\na;b;c 2\na;d 4\n").profile, Scope())
    assert [branch.row()["name"] for branch in roots(tree)[0].hot_path()] == ["a", "b"]


def test_the_tree_command(cli, tmp_path):
    (path := tmp_path / "stacks").write_bytes(RECURSIVE)
    assert cli("tree", path, "--fold-recursion").stdout.splitlines() == [
        "total       %  self  name",
        "    8  100.0%     1  main",
        "    7   87.5%     5    fib",
        "    2   25.0%     2      add",
    ]
    rows = json.loads(cli("tree", path, "--callers", "add", "--remove", "fib", "--json").stdout)
    assert [(row["name"], row["total"]) for row in rows] == [("add", 2), ("main", 2)]
    assert cli("tree", path, "--focus", "fi").stderr == "tracedive: nothing here is named 'fi'; did you mean 'fib'?\n"
    assert "no spans in this trace" in cli("tree", path, "--from", "spans").stderr


def annotated(tmp_path, tree):
    (path := tmp_path / "callgrind.out").write_bytes(written(write_callgrind, tree))
    costs = {}
    for inclusive in ("no", "yes"):
        command = ["callgrind_annotate", "--auto=no", "--threshold=100", f"--inclusive={inclusive}", path]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found = re.findall(r"^ *([\d,]+)(?: \( *[\d.]+%\))? +\S+?:(.+) \[.*\]$", text, re.MULTILINE)
        costs[inclusive] = {name: int(cost.replace(",", "")) for cost, name in found}
    return {name: (costs["no"].get(name, 0), total) for name, total in costs["yes"].items() if name != "(all)"}


@pytest.mark.skipif(not shutil.which("callgrind_annotate"), reason="needs valgrind")
@pytest.mark.usefixtures("batches")
@pytest.mark.parametrize("seed", range(4))
def test_callgrind_annotate_shows_the_costs_of_top(load, tmp_path, seed):
    stacks = random_stacks(Random(seed)) + Counter({("a", "(1) odd", "a", "(1) odd"): 3, ("(1) odd",): 2})
    assert annotated(tmp_path, call_tree(load(folded(stacks), "folded").profile, Scope())) == flat(stacks)


@pytest.mark.skipif(not shutil.which("callgrind_annotate"), reason="needs valgrind")
def test_callgrind_from_spans(load, tmp_path):
    spans = [("f", 0, 10), ("f", 1, 6), ("g\nh", 2, 3), ("g\nh", 20, 1)]
    trace = load([{"ph": "X", "name": name, "ts": start, "dur": length} for name, start, length in spans])
    assert annotated(tmp_path, call_tree(trace.profile, Scope())) == {"f": (7000, 10000), r"g\nh": (4000, 4000)}


def test_names_cannot_break_a_folded_line(load):
    trace = load([{"ph": "X", "name": "a;b\nc 1", "ts": 0, "dur": 2}])
    assert written(write_folded, call_tree(trace.profile, Scope())) == b"a:b\\nc 1 2000\n"


@pytest.mark.parametrize("seed", range(5))
def test_packed_names_rank_as_python_sorts(monkeypatch, seed):
    monkeypatch.setattr(packed_names, "_BATCH", 7)
    monkeypatch.setattr(packed_names, "_SORTED_AT_ONCE", 7)
    random = Random(seed)
    names = ["".join(random.choices("ab\0é\udc80😀", k=random.randrange(4))) for _ in range(seed * 40)]
    packed = packed_names.PackedNames.of(names)
    assert list(packed) == [packed[place] for place in range(len(names))] == names
    assert packed.ranks().tolist() == list(map(sorted(set(names)).index, names))
