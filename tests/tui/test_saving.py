"""Cutting from the explorer and from Python."""

import json
import re
import time

import pytest
from screen import explore

from tracedive.analysis import TraceError
from tracedive.index.building.updates import Failed

EVENTS = [
    {"ph": "X", "name": name, "ts": ts, "dur": 5, "pid": 1, "tid": 1}
    for name, ts in zip("abc", (0, 10, 20), strict=True)
]


def names(path):
    return "".join(event["name"] for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X")


def test_w_writes_the_selection_or_the_scope_and_replaces_only_when_forced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.json").write_text(json.dumps(EVENTS))
    screen, out = explore(tmp_path / "in.json"), tmp_path / "out.json"
    screen.keys(":range 9us..<enter>:w out.json<enter>")
    assert (names(out), "wrote 2 events" in screen.text) == ("bc", True)
    screen.keys(":range<enter>:w out.json<enter>")
    assert (names(out), ":w! replaces" in screen.text) == ("bc", True)
    screen.keys(":w! in.json<enter>")
    assert "the trace itself" in screen.text
    screen.keys(":1us<enter>v:12us<enter>:w! out.json<enter>")
    assert names(out) == "ab"


@pytest.mark.parametrize("command", ["w", "save"])
def test_a_write_waits_for_the_whole_trace(tmp_path, command):
    path, out = tmp_path / "in.json", tmp_path / "out.json"
    path.write_text(json.dumps({"traceEvents": EVENTS[:1]}))
    screen = explore(path, stage="partial").keys(f":{command} {out}<enter>jS<escape>")
    assert ("once all is read" in screen.status, out.exists()) == (True, False)
    path.write_text(json.dumps({"traceEvents": EVENTS}))
    assert re.match("wrote 3 events|saved", screen.publish("done").status)
    assert names(out) == "abc"


@pytest.mark.parametrize("command", ["w", "save"])
@pytest.mark.parametrize(("how", "said"), [("fail", "the link is down"), ("cancel", "nothing was written")])
def test_a_write_that_does_not_finish_says_so_whatever_is_pressed(tmp_path, command, how, said):
    (path := tmp_path / "in.json").write_text(json.dumps(EVENTS))
    screen = explore(path, stage="partial").keys(f":{command} {tmp_path}/out<enter>S?")
    loading, [job] = screen.session.slot.loading, screen.session.tasks.running
    if how == "fail":
        loading.build.say(loading, Failed(said))
    else:
        screen.keys("<ctrl+c>")
    job.done.wait()
    screen.settle().explorer.press("j", time.monotonic())
    assert screen.settle().session.tasks.report.is_warning
    assert (said in screen.status, (tmp_path / "out").exists(), screen.left) == (True, False, None)


def test_a_cut_opens_on_its_range(tmp_path):
    (path := tmp_path / "in.json").write_text(json.dumps([*EVENTS, EVENTS[0] | {"name": "main", "dur": 1000}]))
    explore(path).keys(f":range 9us..16us<enter>:w {tmp_path}/out<enter>")
    window = explore(tmp_path / "out").timeline.settled().viewport.window
    assert window.start_ns == 9000 < 16_000 <= window.end_ns < 16_100


def test_the_api_cuts_and_exports(load, tmp_path):
    trace, out = load(EVENTS), tmp_path / "out"
    assert (trace.cut(out, range="..12us"), names(out)) == (2, "ab")
    with pytest.raises(TraceError, match="exists"):
        trace.export(out, "folded")
    assert (trace.export(out, "folded", where="name=c", force=True), out.read_text()) == (1, "c 5000\n")
