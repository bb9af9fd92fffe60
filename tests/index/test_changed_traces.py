# ruff: noqa: F811
"""A trace that is rewritten with its size and modification time kept, as `cp -p` and `rsync -t` do."""

import os
import time

import pytest
from arrivals import numbers, ticks, watching
from board import board, sshd  # noqa: F401

from tracedive.analysis import Trace, TraceError
from tracedive.index.building.coordinator import build_index
from tracedive.index.building.growth import Growth
from tracedive.index.building.updates import Notice
from tracedive.index.requests import Request

OLD = ticks(2000)
NEW = OLD.replace(b'"n": 1500,', b'"n": 7777,').replace(b'"n": 1500}', b'"n": 7777}')
"""It differs far from its start, middle and end."""


def rewrite(path, content=NEW, replace=False):
    before, written = path.stat(), path.with_name("new") if replace else path
    with written.open("wb" if replace else "r+b") as file:
        file.write(content)
    os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
    if replace:
        written.rename(path)


def opened(path):
    return Trace(build_index(Request(str(path))))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "trace").write_bytes(OLD)
    return tmp_path / "trace"


@pytest.mark.parametrize(
    ("content", "replace"),
    [(NEW, False), (NEW, True), (NEW + ticks(5, 2000), True)],
    ids=["in-place", "replaced", "replaced-by-a-longer-one"],
)
def test_an_open_trace_gives_no_args_from_new_bytes(path, content, replace):
    trace = opened(path)
    assert numbers(trace)[1500] == 1500
    rewrite(path, content, replace)
    with pytest.raises(TraceError, match="has changed since it was opened"):
        numbers(trace)
    assert numbers(opened(path))[1500] == 7777


def test_an_open_trace_may_grow(path):
    trace = opened(path)
    with path.open("ab") as file:
        file.write(ticks(5, 2000))
    assert numbers(trace) == list(range(2000))


@pytest.mark.parametrize("system", ["yocto", "buildroot"])
def test_it_is_noticed_on_a_board(board, path, system):
    with board.running(system):
        first = opened(f"board:{path}")
        assert (numbers(first)[1500], opened(f"board:{path}").index.path) == (1500, first.index.path)
        rewrite(path)
        assert numbers(opened(f"board:{path}"))[1500] == 7777


def test_it_is_noticed_within_the_second_of_the_last_change(board, path):
    for content, number in [(OLD, 1500), (NEW, 7777), (OLD, 1500)]:
        rewrite(path, content)
        assert numbers(opened(f"board:{path}"))[1500] == number


def test_it_is_noticed_where_ls_gives_only_minutes(board, path):
    with board.without("ls"):
        (board.tools / "ls").write_text(
            f'#!/bin/sh\ncase $* in *--full-time*) exit 1; esac; exec {board.tools}/../ls "$@"'
        )
        (board.tools / "ls").chmod(0o755)
        assert numbers(opened(f"board:{path}"))[1500] == 1500
        rewrite(path)
        assert numbers(opened(f"board:{path}"))[1500] == 7777


def test_it_is_noticed_while_a_board_is_followed(board, path):
    with board.running("yocto"), watching(f"board:{path}", follow=True) as watcher:
        assert numbers(watcher.live_with(2000))[1500] == 1500
        rewrite(path, replace=True)
        assert "replaced" in watcher.until("notice")
        assert numbers(watcher.live_with(2000))[1500] == 7777


def test_a_followed_file_may_be_replaced_while_its_copy_is_read(board, path, monkeypatch):
    class Restarted(Exception):
        pass

    def replace_and_read(growth, origin):
        if origin.size == len(OLD):
            if notices:
                raise Restarted
            rewrite(path, replace=True)
            copy, deadline = growth._folder / os.fsdecode(origin.files[0].path), time.monotonic() + 30
            while any(copy.parent.glob(f"{copy.name}*")) and time.monotonic() < deadline:
                time.sleep(0.01)
        return unread_bytes(growth, origin)

    def tell(update):
        notices.extend([update.text] if isinstance(update, Notice) else [])

    unread_bytes, notices = Growth.unread_bytes, []
    monkeypatch.setattr(Growth, "unread_bytes", replace_and_read)
    with board.running("yocto"), pytest.raises(Restarted):
        build_index(Request(f"board:{path}", follow=True), lambda _: None, tell)
    assert "replaced" in notices[0]
