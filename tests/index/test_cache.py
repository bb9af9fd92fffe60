"""The cache removes only what it made, says what it could not remove, and finds its folder."""

import errno
import gzip
import json
import os
import pwd
import shutil

import pytest

from tracedive.analysis import TraceError, open_trace
from tracedive.analysis.marks.storage import Mark, load_marks, save_mark
from tracedive.index import cache

HEX = "0123456789abcdef"
OLD_INDEX = bytes(100) + b"tracediv" + (5).to_bytes(4, "little") + bytes(12)


@pytest.fixture
def trace(tmp_path):
    (path := tmp_path / "t.json").write_text(
        json.dumps([{"ph": "X", "name": "a", "ts": 0, "dur": 1, "args": {"n": 1}}])
    )
    return path


def make(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def everything(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_look_alikes_and_links_outlive_builds_eviction_and_clearing(cli, trace, tmp_path, monkeypatch):
    root, elsewhere = tmp_path / "cache", tmp_path / "elsewhere"
    names = ["building-firmware", "building-2024_q1x", f"building-{HEX}01234567", f"{HEX}-{HEX}", f"{HEX}-{'f' * 16}"]
    names += [f"{HEX}-{'0' * 16}", f"{HEX}01234567-{HEX}"]
    make(root, {f"{name}/index": b"my own index of things, longer than a trailer" for name in names})
    make(root, {f"{'a' * 16}-{HEX}/{name}": OLD_INDEX for name in ("index", "notes.txt")})
    make(root, {"building-makefile": b"a file", f"my-backup/{HEX}-{HEX}/index": OLD_INDEX})
    (root / "building-emptyone").mkdir()
    make(elsewhere, {"index": OLD_INDEX})
    (root / f"{'b' * 16}-{HEX}").symlink_to(elsewhere)
    cache.passing_entry().symlink_to(elsewhere)
    for path in root.iterdir():
        os.utime(path, (0, 0))
    before = everything(root), everything(elsewhere)
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "1")
    assert cli("info", trace).returncode == 0
    assert [entry.trace for entry in cache.entries()] == [str(trace)]
    assert cli("cache", "clear").stdout.startswith("removed 1 index,")
    assert (everything(root), everything(elsewhere)) == before


def test_what_release_0_2_0_left_is_cleared(cli, tmp_path):
    files = [f"{HEX}-{HEX}/index", f"{HEX}-{HEX}/sums-names", "building-k3x_9a0b/spill-0a1b2c3d/string_ends"]
    files += [f"{HEX}-{'0' * 16}/{name}" for name in ("copies.json", f"source-{HEX}", f"source-{HEX}.table")]
    make(tmp_path / "cache", dict.fromkeys(files, OLD_INDEX))
    assert cli("cache", "clear").stdout.startswith("removed 2 indexes,")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_damaged_entry_is_still_cleared(cli, trace, tmp_path):
    cli("index", trace)
    next((tmp_path / "cache").glob("*/index")).write_bytes(b"")
    assert cli("cache", "clear").stdout.startswith("removed 1 index,")
    assert list((tmp_path / "cache").iterdir()) == []


def test_clearing_keeps_the_copy_that_an_open_trace_reads(cli, trace):
    trace.write_bytes(gzip.compress(trace.read_bytes()))
    opened = open_trace(trace)
    lines = cli("cache", "clear").stdout.splitlines()
    assert (lines[0].startswith("removed 0 indexes"), lines[1:]) == (True, [f"kept {trace}, which is open"])
    assert [event.args for event in opened.events()] == [{"n": 1}]


def test_clearing_a_read_only_disk_fails(cli, trace, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    cli("index", trace)
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse)
        done = cli("cache", "clear")
    assert (done.returncode, done.stdout, "Read-only file system" in done.stderr) == (2, "", True)


@pytest.mark.parametrize(("variable", "folder"), [("TRACEDIVE_CACHE_DIR", "x"), ("XDG_CACHE_HOME", "x/tracedive")])
def test_a_tilde_is_the_home_folder(trace, tmp_path, monkeypatch, variable, folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRACEDIVE_CACHE_DIR")
    for name, value in {"HOME": str(tmp_path / "home"), variable: "~/x", "XDG_DATA_HOME": "~/y"}.items():
        monkeypatch.setenv(name, value)
    index = open_trace(trace).index
    save_mark(index, "a", Mark(0, 0, 1, "", ""))
    assert index.path.parent.parent == tmp_path / "home" / folder
    assert len(list(tmp_path.glob("home/y/tracedive/marks/*.json"))) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "t.json"]


def test_a_user_without_a_home(cli, trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "TRACEDIVE_CACHE_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(cache, "FALLBACK_PARENT", tmp_path)
    done = cli("stats", trace)
    assert (done.returncode, done.stderr.count("\n"), "no home folder" in done.stderr) == (0, 1, True)
    index = open_trace(trace).index
    assert load_marks(index) == {}
    with pytest.raises(TraceError, match="set XDG_DATA_HOME"):
        save_mark(index, "a", Mark(0, 0, 1, "", ""))
    shutil.rmtree(tmp_path / f"tracedive-{os.geteuid()}")
    monkeypatch.setenv("TRACEDIVE_CACHE_DIR", "~/x")
    done = cli("stats", trace)
    assert (done.returncode, done.stderr.count("\n"), "give the whole path" in done.stderr) == (2, 1, True)
    assert list(tmp_path.iterdir()) == [trace]
