"""What the timeline says at each zoom."""

import json
import re
from random import Random

import pytest
from paths import TRACES
from screen import explore

from tracedive.tui.draw.labels import abbreviate, abbreviate_in_list
from tracedive.tui.draw.styles import Theme


def span(name, start, length, tid=1):
    return {"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": start, "dur": length}


@pytest.fixture
def show(tmp_path):
    def show(events, **options):
        (path := tmp_path / f"{len(events)}.json").write_text(json.dumps(events))
        return explore(path, **options)

    return show


def dense():
    """Thread n is busy for 2n% of 59 ms. The last draws frames inside a loop and two wrappers; thread 41 only waits."""
    events = [span("task", 100 * n, 2 * tid, tid) for tid in range(1, 40) for n in range(590)]
    for name, start, length in (("Run", 0, 90), ("Dispatch", 1, 88), ("frame", 2, 86), ("layout", 3, 30)):
        events += [span(name, 100 * n + start, length, 40) for n in range(590)]
    return [*events, span("loop", 0, 58_999, 40), *(span("futex", 1000 * n, 999, 41) for n in range(59))]


def test_zoomed_out_the_busiest_threads_come_first_and_runs_have_names(show):
    screen = show(dense())
    heads = [line[1:21].split() for line in screen.lines if line[1:].startswith("thread")]
    assert heads[:3] == [["thread", "40", "90%"], ["thread", "39", "78%"], ["thread", "38", "76%"]]
    assert len(heads) >= 12
    assert re.search(r"\+\d wrappers? +frame ×590 86%", screen.text)
    assert "layout ×590 30%" in screen.text
    assert f"▾ {41 - len(heads)} more threads, each at most {2 * (40 - len(heads))}.0% busy" in screen.text
    assert re.search(r"process 1 +16.5× \+{59}", screen.text)
    assert screen.keys("G").lines[-4][1:21].split() == ["thread", "41", "0%"]


def test_a_taller_screen_shows_more_threads(show):
    assert show(dense(), size=(80, 50)).text.count("thread ") >= 36


def test_a_run_ends_where_its_name_changes_and_a_mixed_one_has_two(show):
    names = ["parse"] * 1000 + ["paint"] * 1000
    assert re.search("parse ×1,000 .*paint ×9[89]", show([span(n, 10 * i, 9) for i, n in enumerate(names)]).lines[2])
    mixed = show([span("abc"[i % 3], 10 * i, 9 - i % 3 * 3) for i in range(3000)])
    assert mixed.lines[2][21:].strip(" ▄▅") == "a 30% + b 20%"


def test_work_is_named_before_the_waits_between(show):
    steps = (("frame", 0, 20), ("usleep", 22, 75))
    events = [span(name, 100 * n + start, length) for n in range(590) for name, start, length in steps]
    assert "frame 20% + usleep 75%" in show(events).text


def test_a_counter_that_never_changes_comes_last(show):
    points = [("fps", 0, -5), ("fps", 50, -1), ("disk", 0, 0), ("disk", 20, 0), ("disk", 50, 0)]
    events = [{"ph": "C", "name": name, "pid": 1, "ts": time, "args": {"value": value}} for name, time, value in points]
    assert re.search("fps.*thread 1.*disk", show([*events, span("a", 0, 90)]).text, re.S)


def test_threads_that_a_filtered_kernel_trace_only_glimpses_come_last(tmp_path):
    switch = "{0}-{1} [000] .... 1.{4:03}000: sched_switch: prev_comm={0} prev_pid={1} prev_prio=1 prev_state=S ==> next_comm={2} next_pid={3} next_prio=1\n"  # noqa: E501
    lines = []
    for ms in range(0, 900, 10):  # what ran between `other` and `third` was not recorded
        lines.append(switch.format("third", 9, "app", 7, ms))
        lines += [
            f"app-7 [000] .... 1.{ms:03}{us}: tracing_mark_write: {mark}\n"
            for us, mark in ((100, "B|7|a"), (900, "E|7"))
        ]
        lines.append(switch.format("app", 7, "other", 8, ms + 1))
    (tmp_path / "trace").write_text("".join(lines))
    assert re.search("CPU 0.*app 7 +10%.*other 8 +[89]", explore(tmp_path / "trace").text, re.S)


def test_statistics_mark_a_longest_span_that_stands_out_and_matters(show):
    events = [span("frame", 1000 * n, 10) for n in range(99)] + [span("frame", 99_000, 900)]
    events += [span("tick", 1000 * n, 400 if n == 5 else 1, 2) for n in range(99)]
    events += [span("even", 1000 * n, 800, 3) for n in range(99)]
    assert re.findall(r"(?m)^(\w+) .* (\S+)!", show(events).keys("S").text) == [("frame", "900µs")]


def test_instances_lead_with_what_names_them(show):
    path = "/usr/share/some/deep/folder/of/the/application/icons/close.png"
    events = [
        span("open", 0, 9) | {"args": {"detail": path}},
        span("open", 10, 5) | {"args": {"id": "9" * 50, "url": "a.js"}},
    ]
    assert re.search(r"(?m)^close.png .*\n^url=a.js id=9+… ", show(events).keys("S<enter>").text)


def test_a_flame_graph_folds_numbered_steps(show):
    screen = show([span(f"step#{n}", 100 * n, 90) for n in range(6)]).keys("F")
    assert "a fold numbers" in screen.lines[-1]
    assert "step#N 100%" in screen.keys("a").text


def test_a_tall_screen_opens_the_working_threads_before_it_lists_slight_ones(show):
    events = [span("tick", 0, 1, tid) for tid in range(3, 99)]
    for tid in (1, 2):
        events += [span(name, 100 * n, length, tid) for n in range(590) for name, length in (("a", 50), (f"b{tid}", 9))]
    assert re.search("b1 ×590.*b2 ×590", show(events, size=(80, 45)).text, re.S)


def test_in_a_list_a_name_keeps_some_of_its_namespace():
    assert abbreviate_in_list("ThreadControllerImpl::RunTask", 20) == "ThreadCont…::RunTask"
    assert [abbreviate_in_list("Loop::Run", cells) for cells in (9, 8, 7)] == ["Loop::Run", "Lo…::Run", "Run"]


def test_empty_rows_go_at_a_zoom_and_stay_during_a_pan(show):
    events = [span("a", 0, 100), span("b", 10, 10), span("a", 900, 100), span("other", 950, 10, 2)]
    screen = show(events).keys("<enter>")
    assert ("thread 2" in screen.text, "1 idle here" in screen.text) == (False, True)
    labels = [line[:12].strip() for line in screen.lines[3:6]]
    assert [line[:12].strip() for line in screen.keys("99L").lines[3:6]] == labels
    assert "thread 2" in screen.keys("-").text


def test_edges_fall_on_eighths_of_a_cell(show):
    """A cell is 80 µs."""
    line = show([span("a", 0, 1), span("bar", 830, 820), span("z", 4718, 1)]).lines[2][21:]
    assert (line[10], line[11:20], line[20]) == ("▍", "bar 820µs", "▋")


@pytest.mark.parametrize("theme", [Theme(0), Theme(0, ascii=True), Theme(256, ascii=True)])
def test_plain_text_shows_where_each_bar_starts_and_stops(show, theme):
    screen = show([span("Layout", 0, 21_000), span("Paint", 21_000, 14_000), span("z", 58_998, 1)], theme=theme)
    assert screen.lines[2][21:56] == "[Layout 21.0ms======][Paint 14.0ms]"


def three_threads():
    return [span(name, start + tid, length, tid) for tid in (1, 2, 3) for name, start, length in SPANS]


SPANS = [("big", 0, 100_000), ("tiny", 200_000, 5), ("last", 900_000, 90_000)]


def test_a_click_below_the_lens_lands_on_the_line_that_is_there(show):
    screen = show(three_threads()).keys("w")
    assert ("lens" in screen.lines[4], "thread 2" in screen.lines[5]) == (True, True)
    assert screen.click(23, 5).event.tid == 2


@pytest.mark.parametrize(
    ("keys", "scope"),
    [("f", "0..+100ms"), ("vS", "990ms"), ("vlxxxS", "0/3"), ("vlll:range 500ms..600ms<enter>S", "500ms..+100ms")],
)
def test_only_a_range_with_a_length_or_a_span_becomes_the_scope(show, keys, scope):
    top = show(three_threads()).keys(keys).lines[0]
    assert scope in top
    assert ("[Stats]" in top, "tracks" in top) == (keys[-1] == "S", "x" in keys)


def test_the_ends_of_flows_are_numbered(show):
    events = [span("op", 0, 300), span("first", 400, 100, 2), span("second", 700, 100, 2)]
    for id, (start, end) in enumerate([(10, 400), (20, 700)]):
        flow = {"name": "launch", "id": id, "pid": 1}
        events += [flow | {"ph": "s", "tid": 1, "ts": start}, flow | {"ph": "f", "bp": "e", "tid": 2, "ts": end + 1}]
    screen = show(events)
    assert re.search("1.first.* 2.seco", screen.lines[3])
    assert screen.keys("2]f").event.name == "second"


def test_a_stray_event_does_not_squeeze_the_trace(show):
    screen = show([span("early", 0, 1), *(span("a", 10**9 + 10 * n, 5) for n in range(100))])
    assert "1 stray event far outside" in screen.text
    assert screen.timeline.settled().viewport.window.start_ns == pytest.approx(10**12, abs=100)
    assert screen.keys("zw").timeline.viewport.window.start_ns == 0


def test_cpus_come_first_and_stay_when_the_scope_narrows():
    screen = explore(TRACES / "ftrace/sched-and-markers.txt")
    assert screen.lines[2].startswith(" CPU 1")
    assert screen.keys(":threads<enter>").lines[2].startswith(" CPU 1")
    assert ("viewer" in screen.text, "▾Render Thread" in screen.text) == (True, False)


@pytest.mark.parametrize("widths", [(1, 3), (2, 5), (3, 12), (8, 30)])
def test_a_repaint_stays_within_six_kilobytes(show, widths):
    random, events = Random(1), []
    for tid in range(30):
        time = 0
        while time < 59_000:
            events.append(span(f"name{random.randrange(99)}", time, length := random.randint(*widths) * 937, tid))
            time += length + random.choice([0, 300, 1500])
    screen = show(events)
    assert max(len(screen.keys(keys).burst("<ctrl+l>").sent.encode()) for keys in ("", "+", "+")) <= 6000


@pytest.mark.parametrize(
    ("name", "cells", "label"),
    [
        ("open /usr/lib/qt/plugins/libqxcb.so", 16, "open libqxcb.so"),
        ("void cudnn::detail::engine<float, 512>(int, float const*)", 16, "detail::engine"),
        ("blink::LocalFrameView::performLayout", 16, "performLayout"),
        ("_Unparser.visit_Call (/usr/lib/python3/ast.py:12)", 12, "visit_Call"),
        ("ProfilerStep#16", 9, "Profi…#16"),
        ("operator()", 10, "operator()"),
    ],
)
def test_a_label_keeps_its_useful_end(name, cells, label):
    assert abbreviate(name, cells) == label


def test_resetting_the_scope_keeps_the_cursor_on_its_event(show):
    screen = show([span("long", 0, 50), span("next", 60, 10)])
    assert screen.keys("fUw").lines[-2].startswith("next 10.0µs")
