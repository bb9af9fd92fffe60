"""Each key's effect, on a trace small enough to work out by hand.

ms     0        20        40        60        80       100
main   [frame.....]       [frame...................]   [frame]
        [layout][paint]    [layout.........][paint]
worker               [decode]                        ◆
"""

import json
import re
import shlex
import subprocess

import pytest
from paths import TRACES
from screen import explore

from tracedive.tui.draw.line import plain_text
from tracedive.tui.draw.styles import Theme

MS = 10**6


def span(name, start, length, tid=1, **more):
    return {
        "ph": "X",
        "name": name,
        "cat": "ui",
        "pid": 1,
        "tid": tid,
        "ts": start * 1000,
        "dur": length * 1000,
        **more,
    }


EVENTS = [
    {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "app"}},
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}},
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "worker"}},
    span("frame", 0, 20),
    span("layout", 1, 10, args={"detail": "header", "url": "a.example"}),
    span("paint", 12, 6),
    span("frame", 40, 50),
    span("layout", 41, 30, args={"detail": "table", "url": "b.example"}),
    span("paint", 72, 15),
    span("frame", 95, 5),
    span("blink", 96, 0.001),
    span("decode", 25, 12, tid=2),
    {"ph": "i", "name": "done", "pid": 1, "tid": 2, "ts": 92_000},
    {"ph": "s", "name": "job", "id": 1, "pid": 1, "tid": 1, "ts": 13_000},
    {"ph": "f", "name": "job", "id": 1, "pid": 1, "tid": 2, "ts": 22_000},
    *({"ph": "C", "name": "fps", "pid": 1, "ts": ts, "args": {"value": fps}} for ts, fps in ((0, 60), (50_000, 12))),
]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "app.json").write_text(json.dumps(EVENTS))
    return tmp_path / "app.json"


@pytest.fixture
def screen(path):
    return explore(path).at_start()


def names(screen):
    """The first word of each row of the Stats table."""
    return [line.split()[0] for line in screen.lines[2:-2] if line]


def test_first_screen(path):
    screen = explore(path)
    assert "[Timeline]" in screen.lines[0]
    assert [line[:21].split() for line in screen.lines[1:4]] == [["1.69ms/cell"], ["▸fps"], ["▾main", "1", "75%"]]
    assert screen.lines[2].endswith(" 12–60")
    assert "frame 50.0ms" in screen.lines[4]
    assert "layout table" in screen.lines[5]
    assert screen.lines[6].split()[:3] == ["▾worker", "2", "12%"]
    assert "◆" in screen.lines[8]
    assert screen.status.startswith("frame 50.0ms")
    assert screen.lines[-1].startswith("Enter zoom  X why")


@pytest.mark.parametrize(
    ("keys", "name", "start_ms"),
    [
        ("ww", "frame", 40),
        ("3w", "frame", 95),
        ("99wb", "frame", 40),
        ("3w2b", "frame", 0),
        ("2wlb", "frame", 40),
        ("wW", "fps", 0),
        ("w4W", "decode", 25),
        ("$2B", "frame", 95),
        ("2wo", "layout", 41),
        ("2wow", "paint", 72),
        ("2wow^", "frame", 40),
        ("2w5lj", "layout", 41),
        ("2w5l<down><up>", "frame", 40),
        ("}w", "decode", 25),
        ("}{", "frame", 0),
        ("ggw", "fps", 50),
        ("Gggjj", "frame", 0),
        ("j2w]f", "decode", 25),
        ("}w[f", "paint", 12),
        ("/paint<enter>", "paint", 12),
        ("/paint<enter>n", "paint", 72),
        ("/paint<enter>nn", "paint", 12),
        ("/paint<enter>N", "paint", 72),
        ("/table<enter>", "layout", 41),
        ("/args.url~^b<enter>", "layout", 41),
        ("/args:a.example<enter>", "layout", 1),
        ("jw*", "layout", 41),
        ("w#", "frame", 95),
        ("Sjj<enter><enter>", "frame", 40),
        ("Sjj<enter>j<enter>", "frame", 0),
        ("Sjj<enter><enter>]q]q", "frame", 95),
        ("Sjj<enter><enter>]q]q[q", "frame", 0),
        ("Sjj<enter><enter>ou", "frame", 40),
        ("Sjj<enter><enter>o<ctrl+o><ctrl+r>", "layout", 41),
        ("SjkT", "layout", 1),
        ("SjkT]q", "paint", 72),
        ("2woE", "layout", 41),
        ("2woEjT", "fps", 50),
        ("E/paint<enter>n", "paint", 72),
        ("EGk", "frame", 95),
        ("EG1G", "frame", 0),
        ("E/decode<enter>&!decode<enter>", "paint", 12),
        ("E/decode<enter>&!decode !paint<enter>", "frame", 40),
        ("?:instances layout<enter>", "layout", 41),
        (":row 1/x/0/0/thread/<enter>", "frame", 0),
        ("E$hhs", "frame", 40),
        ("Sjj<enter>jE", "frame", 0),
        ("&paint<enter>W", "paint", 12),
        ("&dur>25ms<enter>w", "frame", 40),
        (":45ms<enter>", "frame", 40),
        ("2woma0'a", "layout", 41),
    ],
)
def test_keys_lead_to(screen, keys, name, start_ms):
    event = screen.keys(keys).event
    assert (event.name, event.start_ns) == (name, start_ms * MS)


@pytest.mark.parametrize(
    ("keys", "time_ms"),
    [("2we", 90), ("2wee", 100), ("2w%", 90), ("2w%%", 40), ("$", 100), ("<end><home>", 0), ("$0", 0), ("2wveo", 40)],
)
def test_keys_put_the_cursor_at(screen, keys, time_ms):
    assert screen.keys(keys).timeline.viewport.time_ns == time_ms * MS


def test_zooming_and_panning(screen):
    def window():
        return screen.timeline.viewport.window

    whole = window()
    assert screen.keys("2w+").timeline.viewport.time_ns == 40 * MS
    assert window().step_ns == whole.step_ns // 2
    screen.keys("2=-zz")
    assert window().step_ns == pytest.approx(whole.step_ns / 4, abs=2)
    assert window().cell_of(40 * MS) == window().cells // 2
    before = window()
    screen.keys("L")
    assert window().start_ns == before.time_of(before.cells // 2)
    screen.keys("H3l<left><right>h")
    assert window() == before
    assert before.cell_of(screen.timeline.viewport.time_ns) == before.cell_of(40 * MS) + 2
    screen.keys("zw")
    assert window() == whole
    screen.keys("<enter>")
    assert 30 * MS < window().start_ns < 40 * MS < 90 * MS < window().end_ns < 100 * MS


def test_a_jump_keeps_the_zoom_and_shows_a_narrow_event_in_the_lens(screen):
    window = screen.timeline.viewport.window
    assert "blink" not in screen.text
    assert re.fullmatch(r"  lens 52ns/cell +▏blink 1.00µs", screen.keys("j5w").lines[6].rstrip("▏▎▍▌▋▊▉ "))
    assert screen.timeline.viewport.window == window
    assert "lens" not in screen.keys("b").text


def test_an_instance_fills_a_third_of_the_width(screen):
    window = screen.keys("/decode<enter>").timeline.viewport.window
    assert window.start_ns <= 25 * MS < 37 * MS <= window.end_ns <= window.start_ns + 3 * 12 * MS


def test_measuring_a_delay_between_threads(screen):
    assert screen.keys("ev}w").status.startswith("range 5.00ms")
    assert not screen.keys("<escape>").status.startswith("range")
    assert screen.keys("gv").status.startswith("range 5.00ms")
    window = screen.keys("<enter>").timeline.viewport.window
    assert 19 * MS < window.start_ns < window.end_ns < 26 * MS


def test_a_range_between_two_typed_times_is_exact(screen):
    assert screen.keys(":30ms<enter>v:60ms<enter>").timeline.selection == (30 * MS, 60 * MS)


def test_a_burst_loses_no_key(screen):
    assert screen.burst("SGk").status.startswith("decode (4 of 5)")


def test_a_range_snaps_to_edges(screen):
    assert screen.keys("v11l").timeline.selection == (0, 20 * MS)


@pytest.mark.parametrize("keys", ["2wfS", "2wvefS", "2wveS", ":range 40ms..+50ms<enter>S"])
def test_a_time_becomes_the_scope(screen, keys):
    screen.keys(keys)
    assert "40ms..+50.0ms" in screen.lines[0]
    assert names(screen) == ["layout", "paint", "frame"]
    assert len(names(screen.keys("U"))) == 5


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("S", ["layout", "paint", "frame", "decode", "blink"]),
        ("Ss", ["blink", "decode", "frame", "paint", "layout"]),
        ("S6ls", ["frame", "layout", "paint", "decode", "blink"]),
        ("S0s", ["blink", "decode", "frame", "layout", "paint"]),
        ("S$hhs", ["decode", "layout", "paint", "frame", "blink"]),
        ("Sjf", ["paint"]),
        ("Sxx", ["frame", "decode", "blink"]),
        ("Sxxu", ["paint", "frame", "decode", "blink"]),
        ("Sa", ["(none)", "table", "header"]),
        ("S3a", ["main", "worker"]),
        ("Sd", ["table", "header"]),
        ("jwd", ["table", "header"]),
        ("St", ["done"]),
        ("S2t", ["fps"]),
        (":by args.url<enter>", ["(none)", "b.example", "a.example"]),
        ("xS", ["decode"]),
        ("}zcfS", ["decode"]),
        (":threads work<enter>S", ["decode"]),
        (":hide main<enter>S", ["decode"]),
        (":wh paint or decode<enter>S", ["paint", "decode"]),
        ("&inside:'frame dur>30ms' !frame<enter>S", ["layout", "paint"]),
    ],
)
def test_statistics(screen, keys, expected):
    assert names(screen.keys(keys)) == expected


def test_statistics_at_80_columns(screen):
    header, first = screen.keys("S").lines[1:3]
    assert header.split()[3:] == ["busy▼", "share", "count", "p50", "max", "when", "total>"]
    assert first.split()[:7] == ["layout", "40.0ms", "███████", "46%", "2", "10.0ms", "30.0ms"]  # of 87ms
    assert "min" in screen.keys("$").lines[1]


def test_the_selection_goes_along(screen):
    assert screen.keys("}wS").status.startswith("decode (4 of 5)")
    assert screen.keys("/lay<enter>").status.startswith("layout")


def test_instances_stand_under_their_histogram(screen):
    lines = screen.keys("Sjj<enter>").lines
    assert lines[1].startswith("frame × 3 · p50 20.0ms · p99 50.0ms")
    assert lines[4].count("█") == 3
    assert [line.split()[1] for line in lines[7:10]] == ["50.0ms", "20.0ms", "5.00ms"]


def test_paging(tmp_path):
    (tmp_path / "many.json").write_text(json.dumps([span(f"n{n:04}" + "-" * 60 + "end", n, 1) for n in range(6000)]))
    screen = explore(tmp_path / "many.json").keys("E")
    for keys, row in [
        ("<ctrl+d>", 9), ("<ctrl+u>", 0), ("<pagedown><ctrl+f>", 38), ("<pageup>", 19), ("<ctrl+b>", 0),
        ("G", 5999), ("4100gg", 4099), ("2050G", 2049), ("gg", 0), ("Gk", 5998),
    ]:  # fmt: skip
        assert screen.keys(keys).event.start_ns == row * MS
    assert screen.keys("L").lines[2].startswith("…---")
    assert screen.keys("H").lines[2].startswith("n5")


def test_folding_pinning_and_order(screen):
    def labels():
        return [line[:16].strip() for line in screen.lines[2:10] if line[:2].strip() and "stands out" not in line]

    assert "layout" not in screen.keys(" ").text.partition("─")[0]
    assert "layout" in screen.keys("za").text
    assert "layout" not in screen.keys("zc").text.partition("─")[0]
    assert "layout" in screen.keys("zo").text
    screen.keys("zczc")
    assert labels() == ["▸app 1"]
    screen.keys("zM")
    assert labels() == ["▸fps", "▸main 1", "▸worker 2"]
    screen.keys("zRGp")
    assert labels() == ["•worker 2", "▸fps", "▾main 1"]
    screen.keys("p3szM")
    assert labels() == ["▾app 1", "▸fps", "▸main 1", "▸worker 2"]


def test_views_in_turn(screen):
    assert "[Stats]" in screen.keys("<tab>").lines[0]
    assert "[Info]" in screen.keys("2<shift+tab>").lines[0]
    assert "9 spans, 1 instants, 2 counter points" in screen.text
    screen.keys("T").keys("IG<enter>w")
    assert screen.event.name == "decode"


def test_details_and_help(screen):
    assert "b.example" in screen.keys("2woK").text
    assert "b.example" not in screen.keys("w").text
    assert "q: close" not in screen.keys("q").text
    assert "next, previous event on this row" in screen.keys("?").text
    assert "wheel" in screen.keys("G").text
    screen.keys("q")
    assert screen.left is None
    assert screen.keys("q").left == ""


def test_a_search_counts_and_highlights(screen):
    assert screen.keys("/frame<enter>nn").status.endswith("3 of 3")
    assert screen.keys("n").status.endswith("1 of 3, wrapped")
    assert any(style == screen.theme.match for _, style in screen.keys("zw").frame[4])
    assert all(style != screen.theme.match for _, style in screen.keys("<escape>").frame[4])
    assert screen.keys("/nothing<enter>").status.startswith("no match")


def test_a_mistyped_filter_is_pointed_at(screen):
    above, prompt = screen.keys("&dur>1ms thred:main<enter>").lines[-2:]
    assert above.index("v no such key; did you mean thread?") == prompt.index("thred")


def test_the_prompt_has_history_completion_and_editing(screen):
    assert screen.keys(":thr<tab>wo<tab>").status == ":threads 'worker 2'"
    assert screen.keys("<enter>:x<ctrl+u><up>").status == ":threads 'worker 2'"
    assert screen.keys("<ctrl+w><backspace><home><delete>").status == ":hreads 'worker"
    assert screen.keys("<escape>U&lay<tab>").status == "&layout"


def test_the_filter_stays_visible_when_room_is_short(screen):
    assert "& layout" in screen.keys("2wf:threads<enter>&layout<enter>").resize(30, 10).lines[0]


def test_marks_outlive_the_cache_and_follow_a_moved_trace(path, cli):
    explore(path).keys("omb")
    assert cli("cache", "clear").returncode == 0
    moved = path.rename(path.with_name("moved.json"))
    screen = explore(moved).keys("x'b")
    assert screen.event.detail == "table"
    assert "b  41" in screen.keys(":marks<enter>").text
    assert screen.keys("q'c").status == "mark c is not set"


def test_copying(screen, path):
    assert json.loads(screen.keys("2woy").clipboard)["args"]["url"] == "b.example"
    words = shlex.split(screen.keys("&!paint<enter>:hide worker<enter>/table<enter>Y").clipboard)
    assert words[:3] == ["tracedive", str(path), "--where=!paint"]
    again = explore(path, where="!paint")
    for command in words[4::2]:
        again.keys(f":{command}<enter>")
    assert again.lines[1:] == screen.keys("q<escape>").lines[1:]


@pytest.mark.parametrize(
    "keys", ["Ss", "Slss", "S0ss", "Sts", "Sas", "E$hhss", "Es", "S<enter>s", "St<enter>", "Cs", "Fs", "3s", "jw2bX"]
)
def test_the_copied_command_brings_back_the_view(screen, path, keys):
    lines, again = screen.keys(keys + "<escape>" * (keys[-1] == "s")).lines, explore(path)
    for command in shlex.split(screen.keys("Y").clipboard)[3::2]:
        again.burst(f":{command}<enter>")
    assert again.lines[:-1] == lines[:-1]


@pytest.mark.parametrize("keys", ["y", "Sy", "Cy", "Iy", "SfY", "CfY", "CcY", "PY", "XY", "fY"])
def test_copied_text_has_no_control_characters(tmp_path, keys):
    name = "a\x1b[201~\x15'!\\ id\n\x7f\x9b\u202e"
    named = {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": name}}
    (path := tmp_path / "odd.json").write_text(
        json.dumps([span(name, 0, 5, args={name: name}), span(name, 9, 1), named])
    )
    copied = explore(path).keys(keys).clipboard
    assert copied.isprintable()
    if keys[-1] == "y":
        assert json.dumps(name) in json.dumps(json.loads(copied))
    elif keys != "fY":
        words = subprocess.check_output(["bash", "-c", 'tracedive() { printf %s "$*"; }; ' + copied]).decode()
        assert keys == "XY" or name in words.replace("\\\\", "\\")


def test_enter_in_info_goes_to_that_thread():
    screen = explore(TRACES / "ftrace/sched-and-markers.txt", size=(80, 60)).keys("I")
    threads = [(n, line.split(maxsplit=1)) for n, line in enumerate(screen.lines) if re.match(r" {4}\S", line)]
    assert len(threads) > 2
    for place, (_, name) in threads:
        screen.keys(f"I{place}G<enter>")
        assert screen.timeline.groups.groups[screen.timeline.entry.group].name == name


def test_thread_states_can_be_listed():
    screen = explore(TRACES / "ftrace/sched-and-markers.txt").keys("&kind:state<enter>E")
    assert screen.event.name in ("running", "runnable", "sleeping", "blocked")


def test_a_click_outside_a_view_does_not_reach_it_after_a_lost_release(screen):
    before = screen.keys("CG").mouse("down", 5, 14).lines[1:-1]
    assert screen.mouse("down", 79, 0).lines[1:-1] == before
    assert "[Stats]" in screen.click(screen.lines[0].index("Stats"), 0).lines[0]


def test_mouse(screen):
    x = screen.lines[5].index("layout table") + 3
    assert screen.click(x, 5).event.detail == "table"
    whole = screen.timeline.viewport.window
    zoomed = screen.mouse("wheel_up", x, 5).timeline.viewport.window
    assert zoomed.step_ns == whole.step_ns // 2
    screen.mouse("down", 50, 8).mouse("drag", 45, 8).mouse("up", 45, 8)
    assert screen.timeline.viewport.window.start_ns == zoomed.time_of(5)
    assert screen.click(79, 1).timeline.viewport.window.end_ns > 100 * MS
    screen.keys("zwggjj").mouse("down", 21, 1).mouse("drag", 32, 1).mouse("up", 32, 1)
    assert screen.timeline.selection == (0, 20 * MS)
    assert not screen.keys("<escape>").mouse("move", x, 5).status.startswith("layout")
    assert screen.keys(":hover<enter>").mouse("move", x, 5).status.startswith("layout table")
    assert "[Stats]" in screen.click(screen.lines[0].index("Stats"), 0).lines[0]
    assert screen.click(5, 3).click(5, 3).lines[1].startswith("paint × 2")


def test_tabs(path, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps([span("other", 0, 1)]))
    screen = explore(path, tmp_path / "other.json")
    assert "1/2 app.json" in screen.lines[0]
    assert screen.keys("gt").event.name == "other"
    assert screen.keys("gT").event.name == "frame"
    assert screen.keys("q").event.name == "other"


def test_redrawing_and_quitting(screen):
    assert screen.keys("<ctrl+l>").sent.startswith("\x1b[m\x1b[2J")
    assert screen.keys("<ctrl+c>").left == ""


@pytest.mark.parametrize("keys", ["", "K", "S", "S<enter>", "E", "I", "?"])
def test_text_from_a_trace_stays_text(tmp_path, keys):
    name = "[b]\x1b[m\n日本é\u202e"
    events = [
        span(name, 0, 5, args={name: name}),
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": name}},
    ]
    (tmp_path / "odd.json").write_text(json.dumps(events))
    text = explore(tmp_path / "odd.json").keys(keys).text
    assert text.replace("\n", "").isprintable()
    assert keys == "?" or "[b]\\x1b[m\\n日本é\\u202e" in text
    assert explore(tmp_path / "odd.json", theme=Theme(0, ascii=True)).keys(keys).text.isascii()


def test_a_filter_on_threads_hides_the_others(screen):
    assert "main" not in screen.keys("&thread:worker<enter>").text
    assert screen.keys("w").event.name == "decode"


def test_a_name_stays_selected_in_another_scope(screen):
    assert screen.keys("S/paint<enter>&!layout<enter>").status.startswith("paint (1 of 4)")
    assert screen.keys("U").status.startswith("paint (2 of 5)")


def test_no_number_is_clipped_on_the_ruler_and_no_line_in_the_help(screen):
    assert all("20ms" in screen.keys("l").lines[1] for _ in range(20))
    assert max(len(plain_text(line)) for line in screen.keys("?").tab.pager.lines()) <= 80


def test_going_to_a_time_leaves_an_empty_row(screen):
    assert screen.keys("jw:19.5ms<enter>").event.name == "frame"
