"""`/` matches as it is typed."""

import json
import threading

import pytest
from screen import explore

from tracedive.core.progress import checkpoint
from tracedive.tui.picture import draw
from tracedive.tui.views import context


@pytest.fixture
def screen(tmp_path):
    spans = [("parse", 0, 50), ("layout", 50, 30), ("Paint", 80, 20)]
    events = [{"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur} for name, ts, dur in spans]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    return explore(tmp_path / "trace.json")


def marked(screen):
    return "".join(text for line in screen.frame for text, style in line if style.bg == screen.theme.match.bg)


@pytest.mark.parametrize(("view", "phrase"), [*((view, "yout") for view in "TSECF"), ("I", "chrome"), ("?", "suspend")])
def test_matches_are_marked_while_typing_and_esc_puts_all_back(screen, view, phrase):
    before, place = screen.keys(view).frame, screen.tab.place
    assert phrase in marked(screen.keys("/" + phrase))
    assert screen.tab.place == place
    assert screen.keys("<escape>").frame == before
    assert not screen.tab.context.search


@pytest.mark.parametrize("view", "SECF")
def test_the_cursor_previews_where_enter_goes(screen, view):
    previewed = screen.keys(view + "/pai").lines[1:-1]
    assert "Paint" in previewed[-1]
    assert screen.keys("<enter>").lines[1:-1] == previewed
    assert screen.tab.subject().name == "Paint"


def test_each_key_searches_from_where_the_prompt_opened(screen):
    assert screen.keys("C/pai<backspace><backspace><backspace>lay").lines[-2].startswith("layout")
    assert screen.keys("z").lines[-2] == "no call in scope holds layz"
    assert not marked(screen)


def test_a_capital_makes_case_matter(screen):
    assert marked(screen.keys("C/pa")) == "paPa"
    assert marked(screen.keys("<ctrl+u>Pa")) == "Pa"


def test_a_search_that_fails_is_still_the_last_one(screen):
    assert screen.keys("C/lay<enter>/nothing<enter>n").status == "no call in scope holds nothing"
    assert not marked(screen)


def test_half_a_filter_is_no_error(screen):
    status = screen.keys("E").lines[-2]
    assert screen.keys("/dur>").lines[-2] == status


def test_typing_does_not_wait_for_a_search_and_esc_stops_it(screen, monkeypatch):
    def endless(*_):
        while True:
            checkpoint(None)
            threading.Event().wait(0.001)

    explorer, queries = screen.keys("E/").explorer, screen.tab.context.queries
    monkeypatch.setattr(context, "_match_from", endless)

    async def type_and_leave():
        for key in "lay":
            explorer.press(key, 0)
            while not any(job.label == "finding the next" for job in queries.running):
                draw(explorer)
        assert explorer.prompt.text == "lay"
        explorer.press("escape", 0)
        assert not queries.running

    screen._run(type_and_leave())


def test_steps_of_any_size_arrive_at_the_match_that_they_count_to(tmp_path):
    events = [{"ph": "X", "name": "ab"[n % 2], "pid": 1, "tid": 1, "ts": 10 * n, "dur": 5} for n in range(200)]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    screen, place = explore(tmp_path / "trace.json").at_start().burst("/name=b<enter>"), 0
    for count in (1, 14, 1, 1, -16, -2, 40, -17):
        place = (place + count) % 100
        assert screen.burst(f"{abs(count)}{'nN'[count < 0]}").event.start_ns == (20 * place + 10) * 1000
