"""Findings in the explorer, and what X explains."""

import json
import shlex
import threading

import pytest
from paths import ROOT
from planted_causes import MS, kernel_trace
from screen import explore

from tracedive.core.progress import checkpoint
from tracedive.tui.draw.line import plain_text
from tracedive.tui.draw.styles import Theme
from tracedive.tui.picture import draw
from tracedive.tui.state.jobs import Queries
from tracedive.tui.views import findings
from tracedive.tui.views.tables import explain

BEAT_MS = 20


def frames(slow=(), late=()):
    """200 frames of 2 ms. In a slow one `layout` takes so many ms more; before a late one, `collect` takes so many."""
    events, now, slow, late = [], 0, dict(slow), dict(late)

    def span(name, start_ms, ms):
        events.append({"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": start_ms * 1000, "dur": ms * 1000})

    for frame in range(200):
        if delay := late.get(frame):
            span("collect", now - 1, delay)
            now += delay
        span("frame", now, 2 + slow.get(frame, 0))
        span("layout", now, 1 + slow.get(frame, 0))
        now += BEAT_MS + slow.get(frame, 0)
    return json.dumps(events)


@pytest.fixture
def two_slow(tmp_path):
    """At 1 s for 62 ms, and at 3.06 s for 92 ms."""
    (path := tmp_path / "slow.json").write_text(frames(slow={50: 60, 150: 90}))
    return path


def never(*_):
    while not threading.Event().wait(0.001):
        checkpoint()


def cursor_ms(screen):
    return screen.timeline.settled().viewport.time_ns / MS


def reopened(screen, path):
    words = shlex.split(screen.keys("Y").clipboard)
    other = explore(path)
    for command in words[3::2]:
        other.explorer.command(command)
    return other.settle()


@pytest.mark.parametrize(("theme", "marker"), [(Theme(), "▲"), (Theme(0, ascii=True), "^")])
def test_every_occurrence_is_marked_and_the_cursor_is_on_the_worst(two_slow, theme, marker):
    screen = explore(two_slow, theme=theme)
    under = next(line for line in screen.lines if line.startswith("  findings"))
    places = [21 + ms * 59 // 4132 for ms in (1000, 3060)]
    assert [x for x, each in enumerate(screen.lines[1]) if each == marker] == places
    assert [under[x : x + 7] for x in places] == [f"{marker}62.0ms", f"{marker}92.0ms"]
    assert cursor_ms(screen) == 3060 and screen.timeline.state.length_ns is None
    assert screen.status.startswith(f"{marker}1/2 frame took 92.0ms")
    assert "layout: 90.0ms of the extra 90.0ms" in screen.keys("<enter>X").text
    assert cursor_ms(screen.keys("T").click(places[0] + 2, screen.keys("zw").lines.index(under))) == 1000


def test_findings_are_walked_from_any_view_and_round_the_ends(two_slow):
    screen = explore(two_slow)
    assert [cursor_ms(screen.keys(keys)) for keys in ("S]s", "I]s", "X[s", "2]s")] == [1000, 3060, 1000, 1000]
    window = screen.timeline.viewport.window
    assert window.start_ns <= 1000 * MS and 1062 * MS <= window.end_ns <= window.start_ns + 3 * 62 * MS


def test_info_leads_with_them_and_a_scope_has_its_own(two_slow):
    screen = explore(two_slow).keys(":range ..2s<enter>I")
    assert screen.lines[1].startswith("1  frame took 62.0ms")
    assert "60.0ms of the extra 60.0ms" in screen.keys("X").text
    assert cursor_ms(screen.keys("u<enter>")) == 1000
    assert "nothing stands out" in screen.keys(":range 1.5s..2.9s<enter>").text
    assert screen.keys("]s").status == "nothing stands out in scope"


def test_the_cursor_stays_where_the_user_put_it(two_slow):
    screen = explore(two_slow, stage="partial")
    assert "▲" not in screen.text and "once all of the trace is read" in screen.keys("]s").status
    assert "▲92.0ms" in screen.keys("0").publish("done").text and cursor_ms(screen) == 0
    assert explore(two_slow, stage="partial").keys("S").publish("done").timeline.finding
    assert not explore(two_slow, range="0.5s..").timeline.finding
    told = explore(two_slow, stage="partial")
    told.explorer.command("view stats")
    assert not told.publish("done").timeline.finding


def test_keys_typed_ahead_of_a_new_tab_act_on_its_finding(two_slow, tmp_path):
    (path := tmp_path / "late.json").write_text(frames(late={100: 30}))
    assert "30.0ms late" in explore(two_slow).burst(f":e {path}<enter><enter>X").lines[1]


def test_a_followed_trace_is_searched_only_when_asked(two_slow):
    screen = explore(two_slow, stage="live")
    assert "▲" not in screen.text and "]s looks for findings now" in screen.keys("I").text
    assert cursor_ms(screen.keys("]s")) == 3060
    assert "90.0ms of the extra 90.0ms" in screen.publish("live").keys("X").publish("live").text


def test_no_key_waits_for_them_and_a_new_scope_cancels_the_search(two_slow, monkeypatch):
    screen = explore(two_slow)
    monkeypatch.setattr(findings, "_find", never)
    explorer, queries = screen.explorer, screen.tab.context.queries

    def press(*keys):
        for key in keys:
            explorer.press(key, 1e9)

    press("f", "$")
    [search] = [job for job in queries.unfinished if not job.wanted.is_set()]
    assert cursor_ms(screen) == 3152
    press("]", "s")
    assert search in queries.running
    explorer.press("escape", 2e9)
    assert search.done.wait(5) and screen.session.message.text == "cancelled"
    press("0")
    [search] = [job for job in queries.unfinished if not job.wanted.is_set()]
    screen.tab.context.narrow(start_ns=0, end_ns=MS)
    explorer.advance()
    assert search.done.wait(5)


def test_a_failure_in_the_background_is_told_only_to_whoever_asks():
    done = threading.Event()
    queries = Queries(done.set)
    assert queries.peek("dividing", 0, lambda: 1 // 0) is None and done.wait(5)
    assert queries.peek("dividing", 0, None) is None
    with pytest.raises(ZeroDivisionError):
        queries.need("dividing", 0, lambda: 1)


@pytest.mark.parametrize("name", ["lift", "servo", "charger", "updater", "scales"])
def test_from_a_cold_start_enter_and_x_give_the_cause(name):
    truth = json.loads((ROOT / f"tests/puzzles/{name}/truth.json").read_text())
    screen = explore(ROOT / f"tests/puzzles/{name}" / truth["open"][0]).keys("<enter>")
    window, zero = screen.timeline.viewport.window, screen.timeline.index.header.start_ns
    assert window.start_ns - zero < truth["symptom"]["to_s"] * 1e9
    assert window.end_ns - zero > truth["symptom"]["from_s"] * 1e9
    lead = " ".join(screen.keys("X").lines[1 : screen.lines.index("")])
    for words in truth["cause"]:
        assert any(word in lead for word in ([words] if isinstance(words, str) else words))


@pytest.mark.parametrize(
    ("keys", "headline"),
    [
        (":period frame<enter>X", "From one frame to the next took 50.0ms"),
        (":period frame<enter>jX", "From one frame to the next took 20.0ms"),
        (":1.99s<enter>v:2.04s<enter>X", "The 50.0ms at 1.99"),
        (":explain 1.99s..+40ms<enter>", "The 40.0ms at 1.99"),
    ],
)
def test_a_period_or_a_range_is_explained_and_can_be_opened_again(tmp_path, keys, headline):
    (path := tmp_path / "late.json").write_text(frames(late={100: 30}))
    screen = explore(path).keys(keys)
    lines = screen.lines
    assert lines[1].startswith(headline) and ("collect" in lines[2] + lines[3]) == ("20.0ms" not in headline)
    assert reopened(screen, path).lines[:-2] == lines[:-2]


def test_a_state_is_explained_and_each_hop_leads_to_its_thread(tmp_path):
    (path := tmp_path / "trace.txt").write_bytes(kernel_trace("R"))
    screen = explore(path).keys("/runnable<enter>X")
    assert screen.lines[1].startswith("runnable for 30.0ms") and "behind hog" in screen.lines[2]
    assert [screen.keys(keys).timeline.state.group.rpartition("/")[2] for keys in ("<enter>", "uj<enter>")] == [
        "10",
        "20",
    ]


def test_the_cause_and_the_chain_do_not_wait_for_the_sections(two_slow, monkeypatch):
    screen = explore(two_slow)
    monkeypatch.setattr(explain, "_sections", never)
    screen.explorer.press("X", 1e9)
    while not any("was in layout" in plain_text(line) for line in draw(screen.explorer).view):
        assert screen.tab.current is screen.tab.views.explain
    screen.explorer.press("enter", 1e9)
    assert screen.tab.current is screen.timeline and screen.event.name == "layout"
