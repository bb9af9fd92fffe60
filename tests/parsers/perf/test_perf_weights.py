"""Shares and order follow the period; `self` and `total` count samples."""

import json
import shlex
from collections import Counter
from random import Random

import pytest
from perf_writer import PERIOD, USER, Recording

from tracedive.analysis.profiles.advice import advice
from tracedive.analysis.profiles.branches import around, heaviest, roots
from tracedive.analysis.profiles.call_tree import call_tree
from tracedive.analysis.profiles.top import Top
from tracedive.analysis.scope.selection import Scope

UNEVEN = [("main;poll_input", 10_000)] * 8 + [("main;decode_frame", 460_000)] * 2


def script(samples, event="cycles:P", width=10):
    """Each sample is a stack, a period and perhaps its event."""
    text = ""
    for number, (stack, period, *own_event) in enumerate(samples):
        text += f"panel 7/7 [000] 100.{number:06}: {period:{width}} {[*own_event, event][0]}: \n"
        text += "".join(f"\t    1234 {name}+0x10 (/bin/panel)\n" for name in reversed(stack.split(";"))) + "\n"
    return text.encode()


def shares(rows):
    return [(row["name"], row["self"], row["self_percent"]) for row in rows]


@pytest.fixture
def saved(tmp_path):
    def saved(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("width", [1, 10, 14])
def test_top_weighs_by_period(load, width):
    trace = load(script(UNEVEN, width=width))
    assert shares(trace.top()) == [("decode_frame", 2, 92), ("poll_input", 8, 8), ("main", 0, 0)]
    assert trace.info()["counts"]["samples"] == 10
    assert trace.index.header.weight_units == {"cycles:P": "cycles"}


@pytest.mark.parametrize("by", ["process", "thread", "module", "address"])
def test_every_table_of_perf_data_weighs_by_period(load, by):
    recording = Recording(extra=PERIOD).map(1, 1, 0x1000, "/often").map(1, 2, 0x1000, "/long")
    for time, (pid, period) in enumerate([(1, 1), (1, 2), (1, 2), (2, 15)]):
        recording.sample(10 + time, pid, [USER, 0x1010], middle=recording.pack("Q", period))
    assert [(row["self"], row["self_percent"]) for row in load(recording.bytes()).top(by)] == [(1, 75), (3, 25)]


@pytest.mark.parametrize("seed", range(5))
def test_every_reading_of_a_tree_has_counts_and_weights(load, seed):
    random = Random(seed)
    samples = [
        ("m;" + ";".join(random.sample("abcd", random.randint(1, 4))), random.randint(1, 10**11)) for _ in range(60)
    ]
    tree = call_tree(load(script(samples)).profile, Scope())
    for top, cut in (
        (roots(tree), lambda names: names),
        (roots(tree, inverted=True), lambda names: names[::-1]),
        (around(tree, tree.functions.named("a"), False), lambda names: names[names.find("a") :] * ("a" in names)),
        (around(tree, tree.functions.named("a"), True), lambda names: names[: names.find("a") + 1][::-1]),
    ):
        counts, weights = Counter(), Counter()
        for stack, period in samples:
            names = cut(stack.replace(";", ""))
            for depth in range(len(names)):
                counts[names[: depth + 1]] += 1
                weights[names[: depth + 1]] += period
        found = {
            "".join(tree.functions.name(each.function) for each in branch.lineage()): (branch.total_count, branch.total)
            for branch in heaviest(top, None)
        }
        assert found == {path: (counts[path], weights[path]) for path in counts}


def test_tree_diff_and_check_weigh_by_period(cli, saved):
    uneven, even = saved("uneven", script(UNEVEN)), saved("even", script([(stack, 5) for stack, _ in UNEVEN]))
    rows = json.loads(cli("tree", uneven, "--json").stdout)
    assert [(row["name"], row["self"], row["total"], row["total_percent"]) for row in rows] == [
        ("main", 0, 10, 100),
        ("decode_frame", 2, 2, 92),
        ("poll_input", 8, 8, 8),
    ]
    rows = json.loads(cli("diff", even, uneven, "--json").stdout)
    assert [(row["delta_self_percent"], row["delta_self"]) for row in rows if row["name"] == "decode_frame"] == [
        (72, 0)
    ]
    assert [cli("check", each, "--rule", "self(decode_frame) < 50%").returncode for each in (even, uneven)] == [0, 1]


def test_exports_for_profile_viewers_have_the_weights(cli, saved, tmp_path):
    uneven, even = saved("uneven", script(UNEVEN)), saved("even", script([(stack, 5) for stack, _ in UNEVEN]))

    def exported(trace, format):
        cli("export", trace, "--to", format, "-o", tmp_path / "out", "--force")
        return (tmp_path / "out").read_text()

    assert exported(uneven, "folded") == "main;decode_frame 920000\nmain;poll_input 80000\n"
    assert exported(even, "folded") == "main;decode_frame 2\nmain;poll_input 8\n"
    assert "events: Cycles Samples\nsummary: 1000000 10\n" in exported(uneven, "callgrind")
    assert "events: Microsamples\nsummary: 400000\n" in exported(saved("part", b"a;b 0.4\n"), "callgrind")


@pytest.mark.parametrize(
    ("little", "big"),
    [
        ("armv8_cortex_a53/{}/P", "armv8_cortex_a72/{}/P"),
        ("cpu_atom/{}/", "cpu_core/{}/"),
        ("cpu_atom/{}:u/", "cpu_core/{}:u/"),
        ("apple_icestorm_pmu/{}/", "apple_firestorm_pmu/{}/"),
    ],
)
def test_one_event_on_two_kinds_of_core(cli, saved, little, big):
    samples = [("idle", 1, little.format("cycles"))] * 6 + [("work", 6, big.format("cycles"))] * 4
    samples += [("other", 1, little.format("instructions"))] * 7 + [("other", 1, big.format("instructions"))]
    trace = saved("trace", script(samples))
    result = cli("top", trace, "--json")
    assert shares(json.loads(result.stdout)) == [("work", 4, 80), ("idle", 6, 20)]
    advised = shlex.split(result.stderr.split("--where ")[1].splitlines()[0])[0]
    assert shares(json.loads(cli("top", trace, "--json", "--where", advised).stdout)) == [("other", 8, 100)]


def test_devices_with_one_event_name_stay_apart(load):
    samples = [("a", 1, "arm_dsu_0/cycles/")] + [("b", 1, "cpu/cycles/")] * 2 + [("c", 1, "cycles")]
    assert shares(load(script(samples)).top()) == [("b", 2, 100)]


def test_fractions_in_folded_stacks(load):
    rows = load(b"a;b 0.4\na;c .4\na;d 1.6\n").top()
    assert [(row["name"], row["total"]) for row in rows] == [("d", 1.6), ("b", 0.4), ("c", 0.4), ("a", 2.4)]


@pytest.mark.parametrize("command", [["export", "--to", "chrome"], ["cut", "--range", "0ms..1s"]])
def test_a_copy_keeps_counts_weights_and_units(cli, load, saved, tmp_path, command):
    assert cli(command[0], saved("uneven", script(UNEVEN)), *command[1:], "-o", tmp_path / "copy.json").returncode == 0
    copy = load(tmp_path / "copy.json")
    assert shares(copy.top()) == [("decode_frame", 2, 92), ("poll_input", 8, 8), ("main", 0, 0)]
    assert copy.index.header.weight_units == {"cycles:P": "cycles"}


def test_advice_can_name_the_commands_of_the_explorer(load):
    trace = load(script([("[unknown]", 1, "cycles")] * 2 + [("f", 1, "faults")]))
    text = " ".join(advice(Top(trace.profile, Scope()), ":"))
    assert (":where name=faults" in text, ":symbols FILE or :sysroot DIR" in text, "--" in text) == (True, True, False)
