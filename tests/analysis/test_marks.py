"""Each trace keeps its own marks, wherever it goes and however it grows."""

import gzip
import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import ascii_lowercase

import pytest
from msgspec.structs import replace
from paths import TESTS

from tracedive.analysis import TraceError, open_trace
from tracedive.analysis.marks.fingerprints import fingerprint, starts_with
from tracedive.analysis.marks.storage import Mark, Note, add_note, load_marks, load_notes, save_mark
from tracedive.parsers.source import Input, Source

OLD = TESTS / "marks-0.2.0"
"""A trace, and the files that release 0.2.0 wrote for two marks in it."""
OLD_MARKS = {
    "a": Mark(0, 0, 800_037, "1/1", "span/0/0/thread/", "load"),
    "b": Mark(500_000, 0, 800_037, "1/2", "span/0/0/thread/", "paint"),
}


def events(count, odd=None):
    return [{"ph": "X", "name": "ab"[n == odd], "ts": n * 10, "dur": 5, "pid": 1, "tid": 1} for n in range(count)]


def write(path, value):
    data = json.dumps(value).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def mark(path, **times):
    index = open_trace(path).index
    for letter, time in times.items():
        save_mark(index, letter, Mark(time, 0, 1, "1/1", ""))


def marks(path):
    return {letter: mark.time_ns for letter, mark in load_marks(open_trace(path).index).items()}


@pytest.mark.parametrize("other", [events(3000, 2999), events(3000, 1500), events(3001), events(2999)])
def test_traces_that_start_alike_keep_their_own(tmp_path, other):
    first, second = write(tmp_path / "a.json", events(3000)), write(tmp_path / "b.json", other)
    mark(first, a=1)
    assert marks(second) == {}
    mark(second, a=2, b=3)
    assert (marks(first), marks(second)) == ({"a": 1}, {"a": 2, "b": 3})


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
@pytest.mark.parametrize(("count", "new"), [(1, events(1, 0)), (3000, events(3000, 1500)), (3000, events(3100, 2999))])
def test_a_new_recording_at_an_old_path_neither_shows_nor_destroys_marks(tmp_path, name, count, new):
    mark(path := write(tmp_path / name, events(count)), a=1)
    kept = path.rename(tmp_path / "kept")
    assert marks(write(path, new)) == {}
    mark(path, a=2)
    assert (marks(kept), marks(path)) == ({"a": 1}, {"a": 2})


@pytest.mark.parametrize("wrap", [list, lambda events: {"traceEvents": events, "displayTimeUnit": "ns"}])
def test_marks_follow_a_trace_that_grows_and_is_rotated(tmp_path, wrap):
    path = tmp_path / "t.json"
    for letter, count in zip("aba", (1, 50, 3000), strict=True):
        mark(write(path, wrap(events(count))), **{letter: count})
    rotated = write(path, wrap(events(4000))).rename(tmp_path / "t.json.1")
    assert (marks(rotated), marks(write(path, events(9, 0)))) == ({"a": 3000, "b": 50}, {})


def test_a_copy_starts_with_the_marks_and_cannot_change_the_original_s(tmp_path):
    mark(path := write(tmp_path / "t.json", events(5)), a=1)
    copy = write(tmp_path / "copy.json.gz", events(5))
    assert marks(copy) == {"a": 1}
    mark(copy, a=2)
    assert (marks(path), marks(copy)) == ({"a": 1}, {"a": 2})


def test_the_latest_mark_holds_when_a_trace_is_moved_and_moved_back(tmp_path):
    mark(path := write(tmp_path / "t.json", events(5)), a=1)
    mark(moved := path.rename(tmp_path / "moved.json"), a=2)
    assert marks(moved.rename(path)) == {"a": 2}


def test_a_folder_keeps_its_marks_when_files_grow_and_come(tmp_path):
    line = b"1700000000.000001 getpid() = 7 <0.000002>\n"
    (folder := tmp_path / "logs").mkdir()
    (folder / "log.7").write_bytes(line)
    mark(folder, a=1)
    for name in ("log.6", "log.7"):
        (folder / name).write_bytes(line * 2)
    assert marks(folder.rename(tmp_path / "moved")) == {"a": 1}


def test_a_binary_recording_is_the_same_once_its_header_is_filled_in(tmp_path):
    def input(data):
        (path := tmp_path / "data").write_bytes(data)
        return Input("data", (Source("data", path, len(data)),))

    early = fingerprint(input(bytes(104) + b"record" * 10**6))
    assert starts_with(input(b"\0size" + bytes(99) + b"record" * 2 * 10**6), early)
    assert not starts_with(input(bytes(104) + b"record" * 999_999 + b"others" * 9), early)


def test_a_partial_index_has_the_marks_of_the_whole(tmp_path):
    mark(path := write(tmp_path / "t.json", events(3000)), a=1)
    index = open_trace(path).index
    index.header.origin.files = [replace(file, size=100, modified_ns=None) for file in index.header.origin.files]
    assert set(load_marks(index)) == {"a"}


def test_a_mark_does_not_go_to_the_trace_that_replaced_the_open_one(tmp_path):
    index = open_trace(path := write(tmp_path / "t.json", events(5))).index
    write(path, events(9, 0))
    with pytest.raises(TraceError, match="changed"):
        save_mark(index, "a", OLD_MARKS["a"])
    assert marks(path) == {}


def test_instances_do_not_lose_each_other_s_marks(tmp_path):
    path = write(tmp_path / "t.json", events(5))
    indexes = [open_trace(path).index for _ in ascii_lowercase]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save_mark, indexes, ascii_lowercase, [OLD_MARKS["a"]] * 26))
    assert set(marks(path)) == set(ascii_lowercase)


@pytest.mark.parametrize(("content", "message"), [('{"version": 3}', "newer tracedive"), ("{", "cannot read")])
def test_a_newer_or_damaged_file_is_left_alone(tmp_path, content, message):
    mark(path := write(tmp_path / "t.json", events(5)), a=1)
    [file] = tmp_path.glob("data/tracedive/marks/*.json")
    file.write_text(content)
    with pytest.raises(TraceError, match=message):
        mark(path, b=2)
    mark(other := write(tmp_path / "other.json", events(5, 0)), a=3)
    assert (file.read_text(), marks(other)) == (content, {"a": 3})


@pytest.fixture
def old(tmp_path):
    """The old trace at a path of this test, for which its marks were set."""
    path = Path(shutil.copy(OLD / "app.json", tmp_path))
    (folder := tmp_path / "data/tracedive/marks").mkdir(parents=True)
    shutil.copy(next(OLD.glob("content-*")), folder)
    hash = hashlib.blake2b(str(path).encode(), digest_size=12).hexdigest()
    shutil.copy(next(OLD.glob("path-*")), folder / f"path-{hash}.json")
    return path


def test_marks_of_release_0_2_0_open_whole_and_stay(old, tmp_path):
    before = {file: file.read_bytes() for file in tmp_path.glob("data/tracedive/marks/*")}
    assert load_marks(open_trace(old).index) == load_marks(open_trace(OLD / "app.json").index) == OLD_MARKS
    mark(old, a=7, c=8)
    assert marks(old) == {"a": 7, "b": 500_000, "c": 8}
    assert {file: file.read_bytes() for file in before} == before


def test_they_stay_beside_a_note(old, tmp_path):
    before = {file: file.read_bytes() for file in tmp_path.glob("data/tracedive/marks/*")}
    add_note(index := open_trace(old).index, note := Note(0, 0, 1, "1/1", "", text="slow"))
    assert (load_marks(index), list(load_notes(index).values())) == (OLD_MARKS, [note])
    assert {file: file.read_bytes() for file in before} == before


def test_they_follow_growth_but_not_a_new_recording(old):
    old.write_text(old.read_text().replace("}]", '},\n{"ph":"X","name":"more","ts":900,"dur":1}]'))
    assert load_marks(open_trace(old).index) == OLD_MARKS
    assert marks(write(old, events(100))) == {}
