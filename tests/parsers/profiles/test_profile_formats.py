"""pprof, .cpuprofile and speedscope, written here from stacks whose sums are plain arithmetic."""

import json
from collections import Counter
from random import Random

import pytest
from protobuf_writer import field, message, packed
from screen import explore

from tracedive.analysis import TraceError

SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def pprof(samples, types=(("samples", "count"),), default=None, random=None):
    """Each sample is its locations from the root, its values and perhaps its labels. `a+b` has b inlined in a."""
    strings, functions, locations = {"": 0}, {}, {}

    def text(word):
        return strings.setdefault(word, len(strings))

    def numbers(values):
        return values if random and random.random() < 0.5 else packed(values)

    def location(names):
        for name in names.split("+"):
            functions.setdefault(name, (1 << 64) - 1 - 7 * len(functions))
        return locations.setdefault(names, 1000 - len(locations))

    parts = [field(1, message(f1=text(name), f2=text(unit))) for name, unit in types]
    rest = [field(14, text(default))] if default else []
    for stack, values, *labels in samples:
        marks = [
            message(f1=text(key), **({"f2": text(value)} if isinstance(value, str) else {"f3": value}))
            for key, value in labels
        ]
        rest.append(field(2, message(f1=numbers([*map(location, reversed(stack))]), f2=numbers(values), f3=marks)))
    for names, id in locations.items():
        rest.append(field(4, message(f1=id, f4=[message(f1=functions[name]) for name in reversed(names.split("+"))])))
    rest += [field(5, message(f1=id, f2=text(name), f4=text("app.go"))) for name, id in functions.items()]
    if random:
        random.shuffle(rest)
    return b"".join([*parts, *rest, field(6, list(strings))])


def cpuprofile(stacks, deltas=None):
    nodes = {(): {"id": 1, "callFrame": {"functionName": "(root)"}, "children": []}}
    for stack in stacks:
        for path in (tuple(stack[: depth + 1]) for depth in range(len(stack))):
            if path not in nodes:
                nodes[path] = {"id": len(nodes) + 1, "callFrame": {"functionName": path[-1]}, "children": []}
                nodes[path[:-1]]["children"].append(len(nodes))
    samples = [nodes[tuple(stack)]["id"] for stack in stacks]
    return {
        "nodes": list(nodes.values()),
        "startTime": 50,
        "samples": samples,
        "timeDeltas": deltas or [1] * len(stacks),
    }


def speedscope(*profiles, names="abcde"):
    return {"$schema": SCHEMA, "shared": {"frames": [{"name": name} for name in names]}, "profiles": profiles}


def sampled(stacks, weights, unit="none", name=""):
    samples = [[ord(letter) - ord("a") for letter in stack] for stack in stacks]
    return {"type": "sampled", "name": name, "unit": unit, "startValue": 0, "samples": samples, "weights": weights}


def encoded(value):
    return json.dumps(value).encode()


def sums(stacks, weights):
    own, total = Counter(), Counter()
    for stack, weight in zip(stacks, weights, strict=True):
        own[stack[-1]] += weight
        total.update(dict.fromkeys(stack, weight))
    return {name: (own[name], total[name]) for name in total}


def top(trace, **options):
    return {row["name"]: (row["self"], row["total"]) for row in trace.top(**options)}


def problems(trace):
    return {each["kind"]: each["count"] for each in trace.info()["problems"]}


@pytest.mark.parametrize("seed", range(3))
def test_random_stacks_add_up_in_every_format(load, seed):
    random = Random(seed)
    stacks = [random.choices("abcde", k=random.randint(1, 9)) for _ in range(300)]
    weights = [random.randrange(1, 1 << random.choice([3, 40])) for _ in stacks]
    inlined = ["".join(name + random.choice("+ ") for name in stack)[:-1].split() for stack in stacks]
    samples = [(stack, [weight]) for stack, weight in zip(inlined, weights, strict=True)]
    small = {"chunk_bytes": 300, "piece_bytes": 900}
    assert top(load(pprof(samples, random=random), **small)) == sums(stacks, weights)
    assert top(load(encoded(speedscope(sampled(stacks, weights))), **small)) == sums(stacks, weights)
    deltas = [random.randrange(-5, 99) for _ in stacks]
    trace = load(encoded(cpuprofile(stacks, deltas)), **small)
    assert top(trace) == sums(stacks, [1] * len(stacks))
    times = sorted(1000 * (50 + sum(deltas[: count + 1])) for count in range(len(deltas)))
    assert [event.start_ns for event in trace.events()] == times


MEMORY = (("objects", "count"), ("space", "bytes"), ("delay", "milliseconds"))


@pytest.mark.parametrize(("default", "expected"), [("objects", 3), (None, 7_000_000), ("space", 5 << 30)])
def test_one_sample_type_counts_and_a_filter_chooses_another(load, default, expected):
    trace = load(pprof([("a", [3, 5 << 30, 7]), ("b", [0, 0, 0])], MEMORY, default))
    assert (top(trace), trace.info()["counts"]["samples"]) == ({"a": (expected, expected)}, expected)
    assert top(trace, where="name=objects") == {"a": (3, 3)}


@pytest.mark.parametrize("command", ["top", "tree", "info"])
@pytest.mark.parametrize(("scope", "shown"), [([], "7.00ms"), (["--where", "name=space"], "2.50 MB")])
def test_sums_are_shown_in_their_unit(cli, tmp_path, command, scope, shown):
    (path := tmp_path / "memory").write_bytes(pprof([("a", [3, 2_500_000, 7])], MEMORY))
    assert shown in cli(command, path, *scope).stdout


@pytest.mark.parametrize("view", "SCF")
def test_the_explorer_shows_sums_in_their_unit(tmp_path, view):
    (path := tmp_path / "memory").write_bytes(pprof([("a", [3, 2_500_000, 7])], MEMORY, "space"))
    screen = explore(path)
    screen.keys(view)
    assert "2.50 MB" in "".join(screen.lines[1:])


def test_labels_are_args_and_some_give_the_thread(load):
    labels = [("pid", 7), ("thread_id", 8), ("thread", "Render"), ("tag", "x" * 200), ("tag", "y")]
    first, second = load(pprof([(["a"] * 200, [1], *labels), ("b", [-2], ("bytes", 64))])).events()
    assert (first.pid, first.tid, first.thread, first.args["tag"]) == (7, 8, "Render", ["x" * 200, "y"])
    assert (second.pid, second.tid, second.args["bytes"]) == (0, 0, 64)


def test_damaged_pprof_samples_are_counted_and_a_cut_file_is_named(load):
    data = pprof([("a", [1]), ("a", [1, 2]), ("", [4])]) + field(2, message(f1=[5], f2=[8]))
    assert (top(trace := load(data)), problems(trace)) == (
        {"a": (1, 1), "[unknown]": (12, 12)},
        {"bad_record": 1, "unknown_frame": 1},
    )
    assert problems(load(data[:-1]))["truncated"] == 1
    with pytest.raises(TraceError, match="pprof file that was cut short"):
        load(data[: data.index(b"samples") - 4])


def test_a_cut_cpuprofile_keeps_its_samples(load):
    data = encoded({"id": 1, "result": {"profile": cpuprofile(["ab", "a", "ab"], [10, 20, 30])}})
    trace = load(data[: data.index(b"30")])
    assert (top(trace), problems(trace)) == ({"a": (1, 3), "b": (2, 2)}, {"truncated": 1})
    assert [event.start_ns for event in trace.events()] == [60_000, 80_000, 80_000]
    with pytest.raises(TraceError, match="cut short"):
        load(data[: data.index(b"startTime")])


@pytest.mark.parametrize(("key", "message"), [("selfSize", "profile of the heap"), ("hitCount", "--cpu-prof")])
def test_v8s_nested_profiles_are_refused_by_name(load, key, message):
    with pytest.raises(TraceError, match=message):
        load(encoded({"head": {"callFrame": {}, key: 0, "children": []}, "samples": []}))


def test_speedscope_never_adds_up_different_units(load):
    names = ['Process 4 Thread 0x1F "Main"', "memory"]
    profiles = sampled(["a", "b"], [1.5, 2], "milliseconds", names[0]), sampled(["a", ""], [64, 8], "bytes", names[1])
    trace = load(encoded(speedscope(*profiles)))
    assert top(trace, where="name=time") == {"a": (1_500_000,) * 2, "b": (2_000_000,) * 2}
    assert top(trace, where="name=bytes") == {"a": (64, 64), "[unknown]": (8, 8)}
    assert [(event.pid, event.tid, event.thread, event.start_ns) for event in trace.events(where="name=time")] == [
        (4, 31, "Main", 0),
        (4, 31, "Main", 1_500_000),
    ]


def test_a_weight_that_is_no_number_is_counted(load):
    trace = load(encoded(speedscope(sampled(["a", "b", "c"], [2, None, 3]))))
    assert (top(trace), problems(trace)) == ({"a": (2, 2), "c": (3, 3)}, {"bad_record": 1})


def test_damage_in_speedscope_is_counted(load):
    edges = [("C", 0, 0), ("O", 0, 1), ("O", 1, 2), ("C", 0, 5), ("X", 0, 6), ("O", 9, 7)]
    events = {
        "type": "evented",
        "unit": "microseconds",
        "events": [{"type": k, "frame": f, "at": t} for k, f, t in edges],
    }
    trace = load(encoded(speedscope(sampled(["az", "a", "b"], [1, 1]), events)))
    assert top(trace) == {"a": (1, 2), "[unknown]": (1, 1)}
    assert {row["name"]: row["total_ns"] for row in trace.stats()} == {"a": 6000, "b": 3000, "[unknown]": 0}
    assert problems(trace) == {"bad_record": 2, "unknown_frame": 2, "unmatched_end": 1, "unfinished": 2}
    with pytest.raises(TraceError, match="cut short"):
        load(encoded({"$schema": SCHEMA, "profiles": [events]})[:-9])
