"""The status line and the details of an event."""

import json
from random import Random

import pytest
from screen import Indexer, Screen, explore

from tracedive.analysis.events import family
from tracedive.core.text import width
from tracedive.index.requests import Request
from tracedive.tui.draw.details import Details, detail_lines
from tracedive.tui.draw.line import plain_text
from tracedive.tui.draw.styles import Theme
from tracedive.tui.state.loading import Loading
from tracedive.tui.views.context import Settings


def span(name, start_ms, length_ms, tid=1, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": start_ms * 1000, "dur": length_ms * 1000, **more}


@pytest.fixture
def screen(tmp_path):
    args = {"width": 640, "height": 480, "dims": [[32, 3], []], "data": {"url": "a\x1bb"}}
    events = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "ui"}},
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "gpu"}},
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "app"}},
        span("run", 0, 900),
        span("task", 100, 600),
        span("frame", 0, 5),
        span("frame", 10, 5),
        span("frame", 100, 505.000123, tdur=98_000, args=args),
        span("paint", 110, 40),
        span("layout", 200, 30),
        span("layout", 300, 30),
        span("upload", 120, 2, tid=2),
        span("engine::render::Pass<std::vector<int>>::rasterize_all_the_tiles(int, char const*)", 500, 7, tid=2),
    ]
    for id, (start, end) in enumerate([(105, 120), (400, 500)], 1):
        flow = {"name": "f", "cat": "c", "id": id, "pid": 1}
        events += [
            {**flow, "ph": "s", "tid": 1, "ts": start * 1000},
            {**flow, "ph": "f", "bp": "e", "tid": 2, "ts": end * 1000 + 1},
        ]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    return explore(tmp_path / "trace.json").keys("/name=frame dur>1ms inside:task<enter><escape>")


def pane(screen):
    return [" ".join(line.split()) for line in screen.lines[-2 - screen.explorer.pane_height : -2]]


def test_the_status_says_how_unusual_a_span_is(screen):
    assert screen.status.startswith("frame 505ms (CPU 98.0ms) · 101× its median · slowest of 3")
    assert screen.keys("/name=frame dur<6ms<enter><escape>").status.startswith(
        "frame 5.00ms · one of 3 · median 5.00ms"
    )


def test_the_status_keeps_the_end_of_a_name_and_every_digit(screen):
    screen.keys("/rasterize<enter><escape>")
    assert screen.resize(50, 24).status == "rasterize_all_the_tiles 7.00ms · the only one"


def test_details_lead_with_times_thread_parents_children_and_flows(screen):
    assert pane(screen.keys("K"))[1:] == [
        "thread ui 1, in app 1",
        "in task < run",
        "children layout ×2 60.0ms · paint 40.0ms",
        "flows 1]f → upload 2.00ms gpu +20.0ms",
        "2]f → render::Pass::rasterize_all_the_tiles 7.00ms gpu +400ms",
        "args width 640 height 480",
        "dims [[32,3],[]] data.url a\\x1bb",
    ]
    assert pane(screen)[0].startswith("─ frame 505ms · CPU 98.0ms · self 405ms · at 100.000ms")
    assert "rasterize" in screen.keys("2]f").event.name
    assert "1[f ← frame 505ms ui -400ms" in "\n".join(pane(screen))


def test_k_again_gives_exact_times(screen):
    text = " ".join(screen.keys("KK").text.split())
    assert "start 100.000000ms end 605.000123ms duration 505.000123ms self 405.000123ms" in text
    assert not screen.keys("K").tab.pager


def test_of_too_many_children_the_longest_is_named(screen, monkeypatch):
    monkeypatch.setattr(family, "_MAX_CHILDREN", 2)
    context = screen.tab.context
    assert family.longest_children(context.trace.index, screen.timeline.chosen, 5) == [("paint", 1, 40_000_000)]


@pytest.mark.parametrize("seed", range(20))
def test_packing_args_loses_nothing_and_fits(seed):
    random = Random(seed)
    args = tuple((f"k{n}", "".join(random.choices("xy界", k=random.choice([1, 5, 30, 200])))) for n in range(12))
    cells = random.randrange(40, 200)
    lines = list(map(plain_text, detail_lines(Details("a", ("1ms",), args=args), Theme(), cells)))
    assert max(map(width, lines)) <= cells
    assert "".join("".join(lines[2:]).split()) == "args" + "".join(key + value for key, value in args)


def test_closing_an_explanation_leaves_it_whatever_was_done_there(screen):
    assert screen.keys("X&frame<enter>q").tab.current is screen.timeline


def test_keys_typed_before_the_first_index_act_or_wait_but_are_not_lost(tmp_path):
    (path := tmp_path / "stacks").write_text("a;b 1\n")

    def starting():
        return Screen([Loading(Request(str(path)), Indexer())], (80, 24), Theme(), Settings())

    assert starting().burst("<ctrl+l>q").left == ""
    assert "[Timeline]" in starting().keys("T").publish("done").lines[0]
