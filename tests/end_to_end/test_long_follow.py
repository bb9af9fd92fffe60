# ruff: noqa: F811
"""The real program, following for long: it takes no more as it goes on, says when it cannot, and leaves nothing."""

import gzip
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Condition
from typing import NamedTuple

import pytest
from arrivals import PATIENCE_S, numbers, ticks
from board import board, sshd  # noqa: F401
from terminal import Terminal

from tracedive.analysis import Trace, TraceError
from tracedive.index.building.background import BackgroundBuild
from tracedive.index.building.updates import Snapshot
from tracedive.index.requests import Request
from tracedive.tui.state import loading as loading_module
from tracedive.tui.state.loading import Loading, extent

UPDATES = 240


def status(pid):
    """The fields of /proc/PID/stat from the state on; none for a process that has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return [] if fields[0] == "Z" else fields
    return []


def descendants(root):
    """It first, then its children, and so on."""
    parents = {int(path.name): status(path.name)[1:2] for path in Path("/proc").glob("[0-9]*")}
    found = [root]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == [str(pid)]]
    return found


class Use(NamedTuple):
    descriptors: int
    disk_bytes: int
    memory_bytes: int


def use_of(pid, cache):
    """Its disk is the cache, and the deleted files that it keeps open."""
    sizes, descriptors = {}, list(Path(f"/proc/{pid}/fd").iterdir())
    for path in [*descriptors, *(Path(folder, name) for folder, _, names in os.walk(cache) for name in names)]:
        with suppress(OSError):
            if path.resolve().is_relative_to(cache):
                sizes[path.stat().st_ino] = path.stat().st_size
    anonymous_kb = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]
    return Use(len(descriptors), sum(sizes.values()), int(anonymous_kb) * 1024)


@contextmanager
def reading_a_pipe(program, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    command = ["sh", "-c", 'ulimit -n 128; exec "$0" - < "$1"', program, fifo]
    with Terminal(command) as terminal, fifo.open("wb", buffering=0) as pipe:
        yield terminal, pipe


def test_descriptors_disk_and_memory_stay_flat(program, tmp_path, monkeypatch):
    """Each update renames the thread, and the next is written once that name is on the screen."""
    hurry = "from tracedive.index.building import coordinator as c; c._LIVE_INTERVAL_S = 0; c._POLL_S = 0.002"
    (tmp_path / "sitecustomize.py").write_text(hurry)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    uses = []
    with reading_a_pipe(program, tmp_path) as (terminal, pipe):
        for update in range(UPDATES):
            pipe.write(
                b'{"ph":"M","name":"thread_name","args":{"name":"update-%d."}}\n' % update + ticks(2, 2 * update)
            )
            terminal.wait_until(lambda: f"update-{update}." in terminal.text)  # noqa: B023
            if update == 2:
                for view, text in (("S", "total"), ("E", "dur"), ("C", "self"), ("F", "tick"), ("T", "update-2.")):
                    terminal.send(view)
                    terminal.wait_for(text)
            if update % 10 == 9:
                uses.append([use_of(pid, tmp_path / "cache") for pid in descendants(terminal.process.pid)[:3]])
        assert "following" in terminal.text
        terminal.send(f":save {tmp_path}/kept\r")
        terminal.wait_until(
            lambda: (tmp_path / "kept").exists() and (tmp_path / "kept").read_text().count("tick") == 2 * UPDATES
        )
    for process in zip(*uses, strict=True):  # the explorer, the indexer and the receiver
        early, late = (Use(*map(min, zip(*some, strict=True))) for some in (process[2:6], process[-4:]))
        assert late.descriptors <= early.descriptors + 8
        assert late.disk_bytes <= early.disk_bytes + 200_000
        assert late.memory_bytes <= early.memory_bytes + 8_000_000  # the newest events are decoded again


def end(terminal, how):
    if how == "terminal closed":
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, terminal.master)  # it closes the terminal, and keeps the number taken
        os.close(null)
    elif how == "indexer killed":
        os.kill(descendants(terminal.process.pid)[1], signal.SIGKILL)
        terminal.wait_for("stopped")
        assert "following" not in terminal.text
        terminal.send(":q\r")
    else:
        terminal.process.send_signal(how)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP, "terminal closed", "indexer killed"])
def test_nothing_outlives_the_explorer(program, tmp_path, how):
    with reading_a_pipe(program, tmp_path) as (terminal, pipe):
        pipe.write(ticks(3))
        terminal.wait_for("following")
        family = descendants(terminal.process.pid)
        end(terminal, how)
        terminal.wait_until(lambda: not any(map(status, family)))
    assert len(family) >= 3
    assert how == "indexer killed" or not list((tmp_path / "cache").glob("*-*"))


def test_no_ssh_outlives_the_explorer_even_on_the_users_shared_connection(program, board, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    ssh = [*board.ssh.split(), "-S", f"{tmp_path}/s"]
    with subprocess.Popen([*ssh, "-M", "board", "echo; read line"], stdin=-1, stdout=-1) as master:
        master.stdout.readline()
        with (
            Terminal([program, f"board:{fifo}"], env={"TRACEDIVE_SSH": " ".join(ssh)}) as terminal,
            fifo.open("wb", buffering=0) as pipe,
        ):
            pipe.write(ticks(3))
            terminal.wait_for("following")
            family = descendants(terminal.process.pid)
            terminal.process.kill()
            terminal.wait_until(lambda: not any(map(status, family)))
    assert (len(family) >= 4, board.connections) == (True, 1)


def test_an_indexer_whose_updates_are_not_read_still_ends(tmp_path):
    (path := tmp_path / "trace").write_bytes(ticks(3))
    with closing(BackgroundBuild(str(path), None, 1, True)) as build:
        first = next(Path(update.path) for update in build.updates() if isinstance(update, Snapshot))
        indexer = build._indexer.process
        filler = os.open(f"/proc/{indexer.pid}/fd/1", os.O_WRONLY | os.O_NONBLOCK)
        with suppress(BlockingIOError):
            while os.write(filler, b" "):
                pass
        os.close(filler)
        with path.open("ab") as file:
            file.write(ticks(1, 3))
        while len(list(first.parent.glob("snapshot-*"))) < 2 or status(indexer.pid)[0] != "S":
            assert indexer.poll() is None
    indexer.stdout.close()
    assert indexer.returncode == 0  # it did not have to be killed
    assert not list((tmp_path / "cache").glob("*-*"))


def test_a_file_that_starts_empty_says_so_only_while_it_is(program, tmp_path):
    (path := tmp_path / "trace").touch()
    with Terminal([program, "--follow", path]) as terminal:
        terminal.wait_for("is empty")
        path.write_bytes(ticks(3))
        terminal.wait_for("following")
        assert "is empty" not in terminal.text


@contextmanager
def loading_of(path, follow=False):
    """A `Loading`, and a function that waits until something is true of it."""
    changed = Condition()

    def wake():
        with changed:
            changed.notify_all()

    def until(condition):
        with changed:
            assert changed.wait_for(condition, PATIENCE_S)

    with closing(Loading(Request(str(path), jobs=1, follow=follow))) as loading:
        loading.wake = wake
        yield loading, until


def spans(index):
    return index and index.header.counts[0]


def test_a_snapshot_that_cannot_be_opened_is_trouble_until_one_can(tmp_path, monkeypatch):
    def refuse(_):
        raise OSError(24, "Too many open files")

    (path := tmp_path / "trace").write_bytes(gzip.compress(ticks(3)))
    with loading_of(path, follow=True) as (loading, until):
        until(lambda: loading.label == "following")
        with monkeypatch.context() as patch:
            patch.setattr(loading_module, "Index", refuse)
            path.write_bytes(gzip.compress(ticks(4)))
            until(lambda: "Too many open files" in loading.trouble)
            assert loading.label == "waiting"
        path.write_bytes(gzip.compress(ticks(5)))
        until(lambda: spans(loading.take()) == 5 and not loading.trouble)


def test_a_write_takes_what_is_shown_of_a_live_pipe_and_all_of_one_that_has_ended(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with loading_of(fifo) as (loading, until):
        with fifo.open("wb", buffering=0) as pipe:
            pipe.write(ticks(3))
            shown = loading.to_write()
            assert (loading.take(), loading.is_whole) == (shown, False)
            assert extent(shown) == f"the first {len(ticks(3))} B (23.0µs)"
            loading.paused = True
            pipe.write(ticks(2, 3))
            until(lambda: spans(loading.newest) == 5)
            assert (loading.take(), loading.to_write(), loading.label) == (shown, shown, "paused")
        until(lambda: loading.is_whole)
        assert numbers(Trace(loading.take())) == list(range(5))
        assert (extent(loading.to_write()), loading.label) == ("", "")


def test_a_write_waits_for_the_whole_file_and_fails_with_it(tmp_path):
    (path := tmp_path / "trace").write_bytes(ticks(100_000))
    with loading_of(path) as (loading, _):
        assert spans(loading.to_write()) == 100_000
    with loading_of(sys.executable) as (loading, _), pytest.raises(TraceError, match="not in a known"):
        loading.to_write()
