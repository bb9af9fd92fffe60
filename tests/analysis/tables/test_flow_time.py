"""Time summed across flows, against arithmetic and a plain model."""

import json
from collections import defaultdict
from random import Random

import pytest
from paths import TRACES
from screen import explore

from tracedive.analysis.scope.selection import Scope, select
from tracedive.analysis.tables import flow_time
from tracedive.analysis.timeline import flow_spans
from tracedive.analysis.timeline.flows import owner
from tracedive.core.model import FlowStep, Kind

US = 1000


def at(ph, name, pid, ts, tid=1, cat="flow", **more):
    return {"ph": ph, "name": name, "cat": cat, "pid": pid, "tid": tid, "ts": ts, **more}


def span(name, pid, ts, dur, tid=1, cat="op", **more):
    return at("X", name, pid, ts, tid, cat, dur=dur, **more)


def figures(rows):
    assert len({(row["name"], row["to"]) for row in rows}) == len(rows)
    return {(row["name"], row["to"]): (row["count"], row["total_ns"] / US, row["self_ns"] / US) for row in rows}


def training_step(gemm=300, pid=7):
    """As PyTorch writes one. A graph's launch starts two kernels, and a forward op leads to its backward op."""
    events = [at("M", "process_name", each, 0, args={"name": "python"}) for each in (pid, 0)]
    events += [at("M", "process_labels", each, 0, args={"labels": tag}) for each, tag in ((pid, "CPU"), (0, "GPU 0"))]
    events += [span("linear", pid, 0, 100), span("addmm", pid, 10, 40), span("backward", pid, 200, 70, tid=2)]
    events += [at("s", "fwdbwd", pid, 10, id=1), at("f", "fwdbwd", pid, 200, tid=2, id=1, bp="e")]
    for id, (launch, kernels) in enumerate({20: {500: gemm}, 60: {1000: 8, 1010: 5}}.items()):
        events += [span("launch", pid, launch, 4, cat="runtime"), at("s", "ac2g", pid, launch, id=id)]
        for start, length in kernels.items():
            events += [span("kernel", 0, start, length, cat="kernel"), at("f", "ac2g", 0, start, id=id, bp="e")]
    return events


GPU, CPU = "python (GPU 0)", "python (CPU)"


def test_gpu_time_of_each_op(load):
    trace = load(training_step())
    backward = {("linear", CPU): (1, 70, 0), ("addmm", CPU): (1, 70, 70)}
    gpu = {("linear", GPU): (3, 313, 0), ("addmm", GPU): (1, 300, 0), ("launch", GPU): (3, 313, 313)}
    assert figures(trace.stats("flows")) == backward | gpu
    of_ops = {("linear", GPU): (3, 313, 13), ("addmm", GPU): (1, 300, 300)}
    assert figures(trace.stats("flows", where="category=op")) == backward | of_ops
    assert figures(trace.stats("flows", range="55us..65us", by="category")) == {
        ("op", GPU): (2, 13, 0),
        ("runtime", GPU): (2, 13, 13),
    }


def test_two_runs_are_compared_for_each_process_apart(load):
    rows = load(training_step(gemm=340, pid=9)).diff(load(training_step()), kind="flows")
    changes = {row["name"]: row["delta_total_ns"] / US for row in rows}
    assert (changes[f"addmm to {GPU}"], changes[f"addmm to {CPU}"]) == (40, 0)


def test_in_the_command_and_the_explorer(cli, tmp_path):
    (path := tmp_path / "step.json").write_text(json.dumps(training_step()))
    lines = cli("stats", path, "--kind", "flows", "--where", "category=op", "--sort", "self").stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["name", "count", "total", "self", "to"],
        ["addmm", "1", "300µs", "300µs", *GPU.split()],
    ]
    screen = explore(path).keys("St")
    assert screen.lines[2].split() == ["launch", "3", "313µs", "313µs", *GPU.split()]
    assert screen.keys("<enter>").text.count("4.00µs") >= 2


def test_wake_ups_are_not_work(cli):
    done = cli("stats", TRACES / "ftrace/sched-and-markers.txt", "--kind", "flows", "--json")
    assert json.loads(done.stdout) == []


@pytest.mark.parametrize(
    ("time", "others", "expected_us"),
    [
        (230, [], [70]),
        (500, [], []),
        (230, [at("i", "tick", 2, 230)], []),
        (230, [at("i", "tick", 2, 230, s="p")], []),
        (230, [at("i", "tick", 2, 230, tid=2, s="p")], [70]),
        (230, [at("b", "job", 2, 230, id=5), at("e", "job", 2, 900, id=5)], []),
        (230, [at("b", "other", 2, 230, id=5), at("e", "other", 2, 900, id=5)], [70]),
    ],
)
def test_only_the_rest_of_a_task_counts(load, time, others, expected_us):
    events = [span("post", 1, 0, 9), at("s", "job", 1, 1, id=1), span("loop", 2, 0, 1000), span("task", 2, 200, 100)]
    rows = load([*events, *others, at("f", "job", 2, time, id=1, bp="e")]).stats("flows")
    assert [row["total_ns"] / US for row in rows] == expected_us


def test_sums_beyond_64_bits(load):
    length = 2 * 10**15
    events = [span("post", 1, 0, 9)]
    for tid in range(5):
        events += [span("run", 2, 5, length, tid), at("s", "f", 1, 1, id=tid), at("f", "f", 2, 5, tid, id=tid, bp="e")]
    assert load(events).stats("flows")[0]["total_ns"] == 5 * length * US


def nested(random, start, end, pid, tid, depth=0):
    """Parents first. A child may start or end with its parent, but is shorter."""
    while (length := random.randint(1, 60 >> depth)) < end - start:
        yield span(random.choice("abc"), pid, start, length, tid, args={"op": random.randint(1, 2)})
        if depth < 3:
            yield from nested(random, start + random.randint(0, 1), start + length, pid, tid, depth + 1)
        start += length + random.randint(0, 4)


def model(spans, points, key, keeps, first, last):
    def around(point):
        own = [each for each in spans if (each["pid"], each["tid"]) == (point["pid"], point["tid"])]
        return own, [each for each in own if each["ts"] <= point["ts"] < each["ts"] + each["dur"]]

    latest, rows = {}, defaultdict(lambda: ([], set(), set()))
    for point in sorted(points, key=lambda point: point["ts"]):
        origin, (own, holding) = latest.get(point["id"]), around(point)
        if point["ph"] != "f":
            latest[point["id"]] = point
        is_plain = point["ph"] == "f" and "bp" not in point
        targets = [each for each in own if each["ts"] >= point["ts"]][:1] if is_plain else holding[-1:]
        if point["ph"] == "s" or not origin or not targets or not first <= origin["ts"] <= last:
            continue
        times = range(max(targets[0]["ts"], point["ts"]), targets[0]["ts"] + targets[0]["dur"])
        moments = {(point["tid"], time) for time in times}
        senders = [each for each in around(origin)[1] if keeps(each) and each["ts"] < last]
        for name in set(map(key, senders)):
            flows, total, self = rows[name, f"process {point['pid']}"]
            flows.append(point)
            total |= moments
            self |= moments if name == key(senders[-1]) else set()
    return {row: tuple(map(len, sums)) for row, sums in rows.items()}


@pytest.mark.parametrize("seed", range(12))
def test_random_flows_add_up_as_in_a_plain_model(load, monkeypatch, seed):
    random, threads = Random(seed), [(1, 1), (1, 2), (2, 3)]
    spans, points = [each for thread in threads for each in nested(random, 0, 400, *thread)], []
    for time in random.sample(range(420), 200):
        (pid, tid), bound = random.choice(threads), random.choice([{}, {"bp": "e"}])
        points.append(at(random.choice("sstff"), "flow", pid, time, tid, id=random.randint(1, 9), **bound))
    if seed % 2:
        monkeypatch.setattr(flow_time, "_BLOCK_ROWS", 16)
        monkeypatch.setattr(flow_spans, "_MAX_PAIRS", 150)
    trace = load(spans + points, **({"block_rows": 64} if seed % 2 else {}))
    by, key = random.choice([("name", lambda each: each["name"]), ("args.op", lambda each: str(each["args"]["op"]))])
    left_out, (first, last) = random.choice("az"), random.choice([(0, 419), (90, 300)])
    expected = model(spans, points, key, lambda each: each["name"] != left_out, first, last)
    assert expected
    assert figures(trace.stats("flows", by=by, where=f"!name={left_out}", range=f"{first}us..{last}us")) == expected


@pytest.mark.parametrize("name", ["async-and-flows.json", "chromium-page-with-js-samples.json.gz"])
def test_a_flow_arrives_in_the_span_that_following_it_leads_to(load, name):
    index = load(TRACES / "chrome" / name).index
    points = next(select(index, Scope(), [Kind.FLOW]))
    ids = points["id"][points["step"] & FlowStep.IN > 0]
    followed = {place: owner(index, id) for place, id in enumerate(ids.tolist())}
    spans = {place: id for place, id in followed.items() if id is not None and index.events(id)["kind"][0] == Kind.SPAN}
    assert spans
    assert dict(zip(*flow_spans.receiving_spans(index.events(ids)), strict=True)) == spans
