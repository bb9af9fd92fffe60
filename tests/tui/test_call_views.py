"""Calls, Flame and sampled stacks on the timeline. One sample a millisecond:

ms  0         40    60    80   100
    [main.........................]
    [parse....][draw......][parse]
    [read]     [draw][fill][read.]
"""

import json
import re
import shlex
from random import Random

import pytest
from paths import TRACES
from screen import explore

from tracedive.tui.draw.styles import Theme

RUNS = [("parse;read", 20), ("parse", 20), ("draw;draw", 20), ("draw;fill", 16), ("parse;read", 24)]


@pytest.fixture
def path(tmp_path):
    stacks = [f"main;{stack}".split(";") for stack, count in RUNS for _ in range(count)]
    text = "".join(
        f"app 7 1.{ms:03}000: cycles:\n" + "".join(f"\t1000 {name} (/bin/app)\n" for name in reversed(stack)) + "\n"
        for ms, stack in enumerate(stacks)
    )
    (tmp_path / "perf.txt").write_text(text)
    return tmp_path / "perf.txt"


@pytest.fixture
def screen(path):
    return explore(path)


def rows(screen):
    """The total and the indented name of each row of Calls."""
    return [f"{line[:6].strip()} {line[21:66].rstrip()}" for line in screen.lines[2:-2] if line]


def cursor(screen):
    return screen.tab.subject().name


def test_calls_opens_on_the_heavy_branches(screen):
    assert rows(screen.keys("C")) == [
        "100 ▾ main",
        "64  ▾ parse",
        "44     read",
        "36  ▾ draw",
        "20     draw",
        "16     fill",
    ]
    assert screen.keys("j").status.startswith("parse 64 samples 64.0% · self 20 · app")


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ("o", "read"), ("jw", "draw"), ("jwb", "parse"), ("G", "fill"), ("G^", "draw"), ("G2^", "main"), ("ll", "read"),
        ("Gh", "draw"), ("/fi<enter>", "fill"), ("/fi<enter>u", "main"), ("zM/fi<enter>", "fill"), ("Gr", "fill"),
    ],
)  # fmt: skip
def test_moving_in_calls(screen, keys, name):
    assert cursor(screen.keys("C" + keys)) == name


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("zM", ["100 ▸ main"]),
        ("jhjzc", ["100 ▾ main", "64  ▸ parse", "36  ▸ draw"]),
        ("r", ["44 ▸ read", "20 ▸ draw", "20 ▸ parse", "16 ▸ fill"]),
        ("rzRj+", ["44 ▾ parse", "44    main"]),
        ("jf", ["64 ▾ parse", "44    read"]),
        ("jx", ["36 ▾ main", "36  ▾ draw", "20     draw", "16     fill"]),
        ("jxR", ["36 ▾ main", "36  ▾ draw", "16     fill"]),
        ("jwdsss", ["100 ▾ main", "64  ▾ parse", "44     read", "16    fill"]),
        ("jwc", ["36 ▾ callers of draw", "36    main", "36 ▾ callees of draw", "20    draw", "16    fill"]),
        ("a", ["100   app"]),
        (":range 60ms..75ms<enter>", ["16 ▾ main", "16  ▾ draw", "16     fill"]),
    ],
)
def test_other_trees(screen, keys, expected):
    assert rows(screen.keys("C" + keys)) == expected


def test_history_undoes_transforms(screen):
    whole = rows(screen.keys("C"))
    assert "focus parse" in screen.keys("jf").lines[0]
    assert rows(screen.keys("u")) == rows(screen.keys("fRU")) == whole


def test_flame_boxes_are_as_wide_as_their_totals(screen):
    assert screen.resize(100, 24).keys("F").lines[2:5] == [
        "▏main 100%",
        "▏parse 64%".ljust(64) + "▏draw 36%",
        "▏read 44%".ljust(64) + "▏draw 20%".ljust(20) + "▏fill 16%",
    ]
    assert screen.keys("jl<enter>").lines[2:4] == ["▏draw 36%", "▏draw 20%".ljust(round(100 * 20 / 36)) + "▏fill 16%"]
    assert screen.keys("-").lines[2] == "▏main 100%"
    assert cursor(screen.click(90, 4)) == cursor(screen.keys("C")) == "fill"
    assert [cursor(screen.keys(key)) for key in "Fhhk"] == ["fill", "draw", "read", "parse"]


def test_narrow_boxes_are_shaded(tmp_path):
    (path := tmp_path / "stacks").write_text("a;b 500\n" + "".join(f"a;c{n} 1\n" for n in range(500)))
    assert explore(path).keys("F").lines[3] == "▏b 50%".ljust(40) + "░" * 40


def test_the_timeline_draws_stacks(screen):
    chart = [line[24:] for line in screen.at_start().resize(124, 24).lines[3:6]]  # 100 cells
    assert [[x for x, glyph in enumerate(line) if glyph == "▏"] for line in chart] == [
        [0], [0, pytest.approx(41, abs=1), pytest.approx(77, abs=1)],
        [0, pytest.approx(41, abs=1), pytest.approx(61, abs=1), pytest.approx(77, abs=1)],
    ]  # fmt: skip
    assert [cursor(screen.keys(keys)) for keys in ("j", "w", "o", "w", "^")] == [
        "parse",
        "draw",
        "draw",
        "fill",
        "draw",
    ]
    assert "stack" in screen.keys("K").text
    assert "fill  app" in screen.text
    assert rows(screen.keys("qc"))[0] == "36 ▾ callers of draw"


def test_enter_goes_to_a_functions_longest_run(screen):
    assert cursor(screen.keys("Co<enter>")) == "read"
    assert "[Timeline]" in screen.lines[0]
    assert screen.event.start_ns == pytest.approx(1_077_000_000, abs=2_000_000)


def test_the_timeline_goes_from_run_to_run_of_a_function(screen):
    assert screen.at_start().keys("jj*").event.start_ns == pytest.approx(1_077_000_000, abs=2_000_000)
    assert screen.keys("#").event.start_ns == pytest.approx(1_001_000_000, abs=2_000_000)
    assert cursor(screen) == "read"


def test_folded_stacks_show_what_ran_on_their_last_line(tmp_path):
    stack = "".join(f"\t1000 f{depth} (/bin/app)\n" for depth in range(30))
    text = "".join(f"app {tid} 1.{ms:03}000: cycles:\n{stack}\n" for ms in range(9) for tid in (7, 8))
    (tmp_path / "perf.txt").write_text(text)
    screen = explore(tmp_path / "perf.txt")
    assert re.search("sampled innermost +▏f0··", screen.text)
    last = next(n for n, line in enumerate(screen.lines[3:]) if "innermost" in line)
    assert (cursor(screen.keys(f"{last}j")), cursor(screen.keys("zo"))) == ("f0", f"f{29 - last}")


def test_a_sample_has_no_details_to_split_by(screen):
    assert screen.keys("d").status == "only spans and instants have details"
    assert screen.keys(":kind functions<enter>").status.startswith("read")


def test_counts_are_shown_and_periods_give_the_order(tmp_path):
    lines = [("idle", 10)] * 4 + [("decode", 460)]
    text = "".join(
        f"app 7 1.00{n}000: {period} cycles:\n\t1000 {name} (/bin/app)\n\n" for n, (name, period) in enumerate(lines)
    )
    (tmp_path / "perf.txt").write_text(text)
    screen = explore(tmp_path / "perf.txt")
    assert words(screen.keys("C"), 2) == ["1 92.0%", "4 8.0%"]
    assert screen.keys("F").lines[2].index("▏idle") == round(80 * 0.92)
    expected = ["decode 1 92.0%", "waits, 1 name:", "idle 4 8.0%"]
    assert words(screen.keys("S"), 3)[-3:] == words(screen.keys("ss"), 3)[-3:] == expected


def test_stats_obeys_transforms(screen):
    names = [line.split()[0] for line in screen.keys("S/draw<enter>f").lines[2:-2] if line]
    assert names == ["draw", "fill"]


def test_y_brings_back_the_tree(screen, path):
    words = shlex.split(screen.keys("CjxrY").clipboard)
    again = explore(path)
    for command in words[3::2]:
        again.keys(f":{command}<enter>")
    assert rows(again) == ["20 ▸ draw", "16 ▸ fill"]


def test_spans_make_a_tree_too(tmp_path):
    spans = [("frame", 0, 10), ("layout", 1, 4), ("frame", 20, 30), ("layout", 21, 6)]
    events = [{"ph": "X", "name": name, "ts": start * 1000, "dur": length * 1000} for name, start, length in spans]
    (path := tmp_path / "trace.json").write_text(json.dumps(events))
    screen = explore(path).keys("Cj")
    assert screen.lines[3].split() == ["10.0ms", "25.0%", "10.0ms", "2", "layout"]
    assert screen.keys("<enter>").event.duration_ns == 6_000_000
    assert "no samples" in screen.keys("Ct").status


def compared(tmp_path, old, new, **settings):
    for name, text in (("old", old), ("new", new)):
        (tmp_path / name).write_text(text)
    return explore(tmp_path / "new", base=str(tmp_path / "old"), **settings)


def words(screen, count):
    return [" ".join(line.split()[:count]) for line in screen.lines[2:-2] if line]


def test_spans_are_compared_by_time(tmp_path):
    def trace(*spans):
        return json.dumps([{"ph": "X", "name": name, "ts": ts * 1000, "dur": dur * 1000} for name, ts, dur in spans])

    old = trace(("frame", 0, 20), ("layout", 0, 4), ("paint", 5, 8), ("gc", 14, 3))
    new = trace(("frame", 0, 30), ("layout", 0, 16), ("paint", 17, 6), ("load", 24, 1))
    screen = compared(tmp_path, old, new)
    assert words(screen, 3) == [
        "layout +12.0ms +300%", "gc -3.00ms vanished", "frame +2.00ms +40%", "paint -2.00ms -25%", "load +1.00ms new",
    ]  # fmt: skip
    assert words(screen.keys("ls"), 1) == ["load", "layout", "frame", "paint", "gc"]
    assert screen.keys("j<enter>").event.duration_ns == 16_000_000
    assert words(screen.keys("Ci"), 4) == [
        "30.0ms +10.0ms 7.00ms +2.00ms", "16.0ms +12.0ms 16.0ms +12.0ms", "6.00ms -2.00ms 6.00ms -2.00ms",
        "1.00ms new 1.00ms +1.00ms",
    ]  # fmt: skip
    assert screen.keys("F").lines[3].split()[:4] == ["▏▲layout", "+12.0ms", "▏▼paint", "-2.00ms"]
    assert "gc" in screen.keys("DD").lines[3]
    assert words(screen.keys("S"), 2)[:2] == ["paint 8.00ms", "layout 4.00ms"]


def test_samples_are_compared_by_share(tmp_path):
    screen = compared(tmp_path, "a;b 5\na;c 5\n", "a;b 750\na;c 250\n")
    assert words(screen, 2) == ["b +25.0%", "c -25.0%", "a 0.0%"]
    assert words(screen.keys("F"), 4) == ["▏a", "▏▲b +25.0% ▏▼c -25.0%"]
    assert words(screen.keys("Cr"), 2) == ["750 +25.0%", "250 -25.0%"]
    assert sorted(words(screen.keys("Sx"), 1)) == ["a", "c"]


def test_js_and_native_frames_are_told_apart():
    screen = explore(TRACES / "gecko/firefox-js-and-native-stacks.json.gz", theme=Theme(0)).keys(":tree samples<enter>")
    for keys, is_js in (("J", True), ("J", False)):
        assert {line[66:69] == "JS " for line in screen.keys(keys + "zR").lines[2:-2] if line} == {is_js}
    assert "[JS:" in screen.keys("JJF").text


# Work and waiting


def opened(tmp_path, spans):
    """Each is a thread, a name, a start and a length in milliseconds, and perhaps CPU time."""
    events = [
        {"ph": "X", "pid": 1, "tid": tid, "name": name, "ts": start * 1000, "dur": length * 1000}
        | ({"tdur": cpu[0] * 1000} if cpu else {})
        for tid, name, start, length, *cpu in spans
    ]
    (tmp_path / "spans.json").write_text(json.dumps(events))
    return explore(tmp_path / "spans.json")


SLEEPY = [
    (1, "draw", 0, 40),
    (1, "poll", 10, 10),
    (
        1,
        "save",
        60,
        40,
    ),
    (2, "futex", 0, 50),
    (2, "futex", 50, 50),
]


def shown(screen):
    return [" ".join(line.split()) for line in screen.lines[1:-2] if line]


def test_calls_ranks_spans_by_busy_time(tmp_path):
    screen = opened(tmp_path, SLEEPY).keys("C")
    assert shown(screen) == [
        "total▼ % self calls waiting busy spans",
        "40.0ms 57.1% 40.0ms 1 save",
        "30.0ms 42.9% 30.0ms 1 10.0ms ▾ draw",
        "0 0.0% 1 10.0ms poll",
        "0 0.0% 2 100ms futex",
    ]
    assert {style for text, style in screen.frame[5] if text.strip()} == {screen.theme.quiet}
    assert shown(screen.keys("r"))[3:] == ["0 0.0% 2 100ms futex", "0 0.0% 1 10.0ms ▸ poll"]
    assert shown(screen.keys("ri"))[1] == "100ms 55.6% 100ms 2 futex"


def test_flame_sizes_spans_by_busy_time_and_says_what_is_hidden(tmp_path):
    screen = opened(tmp_path, SLEEPY).keys("F")
    assert shown(screen) == ["busy spans · 70.0ms · 110ms waiting hidden", "▏save 57% ▏draw 43%"]
    assert "i show waiting" in screen.lines[-1]
    assert shown(screen.keys("il"))[1].startswith("▏futex 56%....")
    assert screen.frame[2][0][1] == screen.theme.quiet
    assert "tree idle" in screen.keys("Y").clipboard


def test_cpu_time_is_busy_time_and_a_range_takes_its_part(tmp_path):
    screen = opened(tmp_path, [(1, "a", 0, 40, 10), (1, "b", 60, 40, 30)]).keys("F")
    assert shown(screen) == ["busy spans · 40.0ms · 40.0ms waiting hidden", "▏b 75% ▏a 25%"]
    assert shown(screen.keys(":range 20ms..80ms<enter>"))[0] == "busy spans · 20.0ms · 20.0ms waiting hidden"


@pytest.mark.parametrize("seed", range(5))
def test_the_busy_time_of_each_path_is_the_cpu_time_of_its_spans(tmp_path, seed):
    random, spans, expected = Random(seed), [], {}
    for start in range(0, 3000, 100):
        outer, inner = random.choice("ab"), random.choice("cd")
        inner_cpu, own_cpu = random.randrange(32), random.randrange(52)  # a little more than fits, at times
        spans += [(1, outer, start, 80, own_cpu + inner_cpu), (1, inner, start + 10, 30, inner_cpu)]
        for path, cpu in (((outer,), own_cpu + inner_cpu), ((outer, inner), inner_cpu)):
            expected[path] = expected.get(path, 0) + cpu * 10**6
    [top] = opened(tmp_path, spans).keys("C").tab.views.calls.sections
    branches = [each for root in top for each in (root, *root.children)]
    assert {tuple(key[0] for key in each.keys()): each.total for each in branches} == expected  # noqa: SIM118


def test_where_all_is_waiting_it_is_shown(tmp_path):
    screen = opened(tmp_path, SLEEPY[3:]).keys("F")
    assert shown(screen)[1].startswith("▏futex 100%")
    assert screen.keys("i").status == "everything here is waiting"


def test_idle_samples_are_hidden_until_asked(tmp_path):
    (path := tmp_path / "stacks").write_text(
        "".join(f"main;{stack.replace('read', 'poll')} {n}\n" for stack, n in RUNS)
    )
    screen = explore(path).keys("F")
    assert shown(screen)[::2] == ["samples · 56 · 44 idle hidden", "▏draw 64% ▏parse 36%"]
    assert "poll" not in screen.text
    assert shown(screen.keys("i"))[::2] == ["samples · 100", "▏parse 64% ▏draw 36%"]
    assert "poll" in screen.keys("C").text
    assert shown(screen.keys("iF:stacks remove parse<enter>"))[0] == "samples · 56 · 44 idle hidden"
