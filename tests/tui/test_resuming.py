"""A trace opens where it was left."""

import json

import pytest
from paths import TESTS
from screen import explore

LIFT = TESTS / "puzzles/lift/lift.ftrace.gz"
RESUMED = "back where you left off"


def opened(path=LIFT, **settings):
    return explore(path, remembers=True, **settings)


def left(keys, path=LIFT):
    """The screen, above its status line."""
    screen = opened(path).burst(keys)
    screen.close()
    return screen.lines[:-2]


@pytest.mark.parametrize(
    "keys",
    [":range 1s..2s<enter>:row safety<enter>p:row car-ui<enter>zcs}x++w", "&dur>1ms<enter>Sjj", "]sX", "S<enter>j"],
)
def test_the_screen_is_as_it_was_left(keys):
    before, screen = left(keys), opened()
    assert screen.lines[:-2] == before and RESUMED in screen.status


def test_one_key_starts_afresh_for_good():
    fresh = left("")
    left(":range 1s..2s<enter>pS")
    assert left("A") == fresh
    assert RESUMED not in opened().text


def test_the_command_line_wins_and_a_mere_look_leaves_the_bookmark():
    before = left("Sjj")
    with_command = opened(stage="partial")
    with_command.explorer.command("view events")
    for screen in (opened(range="1s..2s"), opened(where="redraw"), with_command.publish("done"), explore(LIFT)):
        assert screen.tab.current.title != "Stats" and RESUMED not in screen.text
        screen.close()
    assert opened().lines[:-2] == before


def test_it_waits_for_the_whole_trace_and_yields_to_the_user():
    left("S")
    assert opened(stage="partial").publish("done").tab.current.title == "Stats"
    assert opened(stage="partial").keys("E").publish("done").tab.current.title == "Events"


def test_a_new_recording_and_a_damaged_bookmark_open_afresh(tmp_path):
    def record(length):
        (path := tmp_path / "t.json").write_text(json.dumps([{"ph": "X", "name": "a", "ts": 0, "dur": length}]))
        return path

    left("S", record(1))
    assert RESUMED not in opened(record(2)).text and RESUMED in opened(record(1)).text
    [file] = tmp_path.glob("state/tracedive/*/trace-*")
    file.write_text('{"spec": 1')
    assert RESUMED not in opened(record(1)).text


def test_two_instances_both_add_to_the_history():
    first, second = opened().burst(":view info<enter>"), opened().burst(":marks<enter>")
    first.close()
    second.close()
    screen = opened()
    assert [screen.burst(keys).lines[-1] for keys in (":<up>", "<up>")] == [":marks", ":view info"]
