"""Notes in the explorer, the report, and what is copied as text."""

import json
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt
from one_run import APP, FOLDER, STRACE
from paths import TESTS
from screen import explore

LIFT = TESTS / "puzzles/lift/lift.ftrace.gz"
NASTY = "<b>*x*</b> ``` [a](b) $(touch pwned) '\n# @me \x1b[2J"


def frames(path, slow="decode", thread="ui"):
    """40 frames of 2 ms, one every 100 ms. That at 2 s takes 80 ms, 78 of them in `slow`."""
    events = [{"ph": "X", "name": "frame", "ts": n * 100_000, "dur": 80_000 if n == 20 else 2000} for n in range(40)]
    events += [{"ph": "X", "name": slow, "ts": 2_001_000, "dur": 78_000}]
    events += [{"ph": "M", "name": "thread_name", "args": {"name": thread}}]
    path.write_text(json.dumps([each | {"pid": 1, "tid": 1} for each in events]))
    return path


@pytest.fixture
def trace(tmp_path):
    return frames(tmp_path / "t.json")


def test_a_note_is_shown_listed_edited_and_removed(trace):
    screen = explore(trace).burst("/decode<enter>:note too slow<enter>zw0v:1s<enter>Mwarming up<enter>")
    [line] = [line for line in screen.lines if line.startswith(" notes")]
    cells = 80 - screen.timeline.label_cells
    assert [line.index(sign) - (80 - cells) for sign in ("¶1 warming up ─", "¶2 too slow")] == [0, cells * 2001 // 3902]
    listed = screen.burst(":notes<enter>").text
    assert "1   1.00s at 0 on ui\n    warming up\n2   decode, 78.0ms at 2.001000s on ui\n    too slow" in listed
    assert screen.burst("j<enter>").event.name == "decode"
    assert "¶2 too slow!" in screen.burst("M!<enter>").text
    assert screen.burst("]n").timeline.selection == (0, 10**9)
    assert "removed: warming up" in screen.burst(":unnote<enter>").status
    assert "¶1 too slow!" in explore(trace).text
    assert "¶1-2 too slow!" in screen.burst("]n:note again<enter>").text
    screen.burst(":unnote 2<enter>")
    assert "no note 2" in screen.burst(":renote 2 x<enter>").status


def test_a_note_keeps_to_its_source_and_its_clock():
    screen = explore(FOLDER).burst("/name=futex tid:23458 dur>50ms dur<70ms<enter>:note the lock<enter>")
    alone = explore(STRACE).burst("]n")
    assert (alone.event.name, alone.event.duration_ns) == ("futex", screen.event.duration_ns)
    assert "no notes yet" in explore(APP).burst("]n").status
    alone.burst(":renote 1 held<enter>")
    assert "another tracedive changed" in screen.burst(":renote 1 mine<enter>").status
    assert "held" in screen.burst(":notes<enter>").text and "mine" in screen.text


def test_a_stall_is_noted_cut_and_explained_again_by_someone_else(tmp_path, monkeypatch, cli):
    screen = explore(LIFT).burst(f":note the door<enter>:cut {tmp_path}/cut.json<enter>")
    assert "and 1 note" in screen.status
    copied = screen.burst("Xy").clipboard
    assert copied.split() == cli("explain", LIFT, "button_press").stdout.split()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "theirs"))
    cut = explore(tmp_path / "cut.json").burst("]n")
    assert "the door" in cut.status
    cause = copied[copied.index("door_state waited") : copied.index("\n\n")]
    assert "curtain_selftest" in cause and cause in cut.burst("Xy").clipboard


def test_the_copied_screen_shows_bars_by_their_characters(trace):
    screen = explore(trace).burst("/decode<enter>gy")
    assert "[decode 78.0ms===" in screen.clipboard and "[decode" not in screen.text
    assert screen.clipboard.splitlines()[0] == screen.lines[0]


def test_a_report_tells_the_finding_and_the_note_and_leads_back_to_them(trace, tmp_path, cli):
    screen = explore(trace).burst(f"/decode<enter>:note too slow<enter>:report {tmp_path}/r.md<enter>")
    assert "wrote 1 finding and 1 note" in screen.status
    text = cli("report", trace).stdout
    assert text == (tmp_path / "r.md").read_text() == screen.burst(":report<enter>").clipboard
    assert "frame took 80.0ms" in text and "> too slow" in text and text.count("[decode 78.0ms===") == 2
    assert "exists" in screen.burst(f":report {tmp_path}/r.md<enter>").status
    assert "the trace itself" in screen.burst(f":report! {trace}<enter>").status
    blocks = [each.content.replace("\\\n", "") for each in MarkdownIt().parse(text) if each.info == "sh"]
    for block, name in zip(blocks[1:], ("frame", "decode"), strict=True):
        words = shlex.split(block)
        again = explore(words[1]).burst("".join(f":{command}<enter>" for command in words[3::2]))
        assert (again.event.name, again.event.start_ns // 10**7) == (name, 200)
    assert "too slow" not in cli("report", trace, "--range", "..1s").stdout


def test_text_from_the_trace_stays_text_in_markdown_and_in_the_shell(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = frames(tmp_path / NASTY.replace("/", ""), NASTY, NASTY)
    text = cli("report", path.name).stdout
    tokens = MarkdownIt().parse(text)
    assert "\x1b" not in text and "\\x1b" in text
    assert sum(each.type == "heading_open" for each in tokens) == 4
    kinds = {part.type for each in tokens for part in each.children or ()}
    assert kinds == {"text", "code_inline", "strong_open", "strong_close"}
    script = "tracedive() { printf '%s\\0' \"$1\"; }\n" + "".join(each.content for each in tokens if each.info == "sh")
    assert subprocess.check_output(["bash", "-c", script], text=True).split("\0") == [path.name, path.name, ""]
    assert not (tmp_path / "pwned").exists()
