"""Notes are kept as marks are, and travel in cuts."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tracedive.analysis import TraceError, open_trace
from tracedive.analysis.marks.notes import noted_event
from tracedive.analysis.marks.storage import Note, add_note, change_note, load_notes
from tracedive.analysis.timeline.groups import Groups


def write(path, count=100, name="step"):
    """On each of two threads, a span of 5 µs every 10 µs."""
    events = [
        {"ph": "X", "name": name, "ts": n * 10, "dur": 5, "pid": 1, "tid": tid} for n in range(count) for tid in (1, 2)
    ]
    data = json.dumps(events).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def note(path, text, step=0, tid=1):
    add_note(open_trace(path).index, Note(step * 10_000, 0, 1, f"1/{tid}", "span/0/0/thread/", "step", 5000, text))


def change(path, old, new):
    index = open_trace(path).index
    assert change_note(index, *next(each for each in load_notes(index).items() if each[1].text == old), new)


def texts(path):
    return [each.text for each in load_notes(open_trace(path).index).values()]


def test_changes_and_removals_hold_when_the_trace_grows_and_moves(tmp_path):
    path = write(tmp_path / "t.json")
    for step, text in ((3, "c"), (1, "a"), (2, "b")):
        note(path, text, step)
    write(path, 200)
    change(path, "a", "A")
    change(path := path.rename(tmp_path / "moved.json"), "b", "")
    assert texts(path) == ["A", "c"]
    assert texts(write(tmp_path / "t.json", name="other")) == []


def test_a_copy_cannot_change_or_remove_the_original_s(tmp_path):
    note(path := write(tmp_path / "t.json"), "a")
    note(path, "b", 1)
    change(copy := shutil.copy(path, tmp_path / "copy.json"), "a", "")
    change(copy, "b", "B")
    assert (texts(path), texts(copy)) == (["a", "b"], ["B"])


def test_instances_lose_neither_notes_nor_changes(tmp_path):
    path = write(tmp_path / "t.json")
    indexes = [open_trace(path).index for _ in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_note, indexes, [Note(n, 0, 1, "1/1", "", text=str(n)) for n in range(12)]))
    assert texts(path) == list(map(str, range(12)))
    seen = next(iter(load_notes(indexes[0]).items()))
    done = [change_note(index, *seen, text) for index, text in zip(indexes, ("first", "second", ""), strict=False)]
    assert (done, sorted(texts(path)[:2]), len(texts(path))) == ([True, False, False], ["first", "second"], 13)


@pytest.mark.parametrize("content", ['{"version": 3}', "{"])
def test_a_newer_or_damaged_file_is_left_alone(tmp_path, content):
    note(path := write(tmp_path / "t.json"), "a")
    [file] = tmp_path.glob("data/tracedive/marks/*.json")
    file.write_text(content)
    with pytest.raises(TraceError, match=file.name):
        note(path, "b")
    assert file.read_text() == content


@pytest.mark.parametrize(("name", "options"), [("t.json", []), ("t.json.gz", ["--no-index"])])
def test_a_cut_carries_those_in_its_scope_to_another_user(tmp_path, cli, monkeypatch, name, options):
    path, cut, again = write(tmp_path / name), tmp_path / "cut.json.gz", tmp_path / "again.json"
    for text, step, tid in (("before", 1, 1), ("edge", 20, 1), ("in", 25, 1), ("other", 25, 2), ("after", 40, 1)):
        note(path, text, step, tid)
    done = cli("cut", path, "--range", "202us..300us", "--where", "tid=1", "-o", cut, *options)
    assert "and 2 notes" in done.stderr
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "theirs"))
    assert texts(cut) == ["edge", "in"]
    groups = Groups(index := open_trace(cut).index)
    ids = [noted_event(groups, each) for each in load_notes(index).values()]
    assert index.events(ids)["start"].tolist() == [200_000, 250_000]
    change(cut, "edge", "")
    change(cut, "in", "theirs")
    cli("cut", cut, "--range", "0s..1s", "-o", again, *options)
    assert texts(cut) == texts(again) == ["theirs"]


@pytest.mark.parametrize("notes", [{"ab": 1}, {"ab": {"text": "t"}}, {"ab": {"time_ns": 1 << 70}}])
def test_a_cut_whose_notes_are_damaged_still_opens(tmp_path, load, notes):
    whole = {"view_start_ns": 0, "view_length_ns": 1, "group": "", "line": "", "text": "t"}
    notes = {id: each if each == 1 else whole | each for id, each in notes.items()}
    legend = {"ph": "M", "name": "tracedive_legend", "args": {"notes": notes}}
    assert load_notes(load([legend, {"ph": "X", "name": "a", "ts": 0, "dur": 1}]).index) == {}
