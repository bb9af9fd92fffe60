# ruff: noqa: F811
import gzip
import json
import math
import os
import shutil
import subprocess
from random import Random

import pytest
from arrivals import numbers, ticks, watching
from board import board, sshd  # noqa: F401
from paths import TRACES
from sources import chrome, merged, names, problems, span, write

from tracedive.analysis import Trace, TraceError
from tracedive.capture import remote
from tracedive.capture.ssh import Connection
from tracedive.index import cache
from tracedive.index.building.coordinator import build_index
from tracedive.index.input import ssh_copy as mirror
from tracedive.index.requests import Request

COUNT = 2000
NOISY = ticks(COUNT, noise=500)
"""Compresses to a little over 1 MB."""
LOGIN_BYTES = 30_000


def fetch(board, path):
    """The trace, and how much the board sent."""
    before = board.sent_bytes
    return Trace(build_index(Request(f"board:{path}"))), board.sent_bytes - before


@pytest.mark.parametrize("name", ['a b\'s "c" $(touch gotcha) `x` *;\n.json', "-n", "caf\udce9"])
def test_any_name_is_only_a_name(board, name):
    (board.home / name).write_bytes(ticks(5))
    assert numbers(fetch(board, name)[0]) == numbers(fetch(board, f"~/{name}")[0]) == list(range(5))
    assert not (board.home / "gotcha").exists()


def test_it_comes_compressed_under_one_login_and_only_once(board, tmp_path):
    (tmp_path / "trace").write_bytes(data := ticks(20_000))
    trace, sent = fetch(board, tmp_path / "trace")
    assert (trace.stats()[0]["count"], board.connections) == (20_000, 1)
    assert sent < len(data) / 5
    again, sent = fetch(board, tmp_path / "trace")
    assert (again.index.path, sent < LOGIN_BYTES) == (trace.index.path, True)


def test_zstd_is_used_where_the_board_has_it(board, tmp_path):
    (tmp_path / "trace").write_bytes(ticks(3000))
    (board.tools / "zstd").symlink_to(shutil.which("zstd") or pytest.skip("needs zstd"))
    with board.without("gzip"):
        trace, sent = fetch(board, tmp_path / "trace")
    (board.tools / "zstd").unlink()
    assert (numbers(trace), sent < LOGIN_BYTES) == (list(range(3000)), True)


def test_a_remote_fifo_is_read_like_a_pipe(board, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with watching(f"board:{tmp_path}/fifo") as watcher:
        watcher.until("opened")
        (tmp_path / "fifo").write_bytes(ticks(6))
        assert numbers(watcher.until("done")) == list(range(6))


def test_a_grown_file_sends_its_new_part_and_a_rewritten_one_everything(board, tmp_path):
    (path := tmp_path / "trace").write_bytes(NOISY)
    fetch(board, path)[0].close()
    path.write_bytes(grown := NOISY + ticks(10, COUNT))
    trace, sent = fetch(board, path)
    assert (numbers(trace), sent < LOGIN_BYTES) == (list(range(COUNT + 10)), True)
    trace.close()
    path.write_bytes(grown.replace(b'"n": 1000,', b'"n": 7777,'))
    assert numbers(fetch(board, path)[0])[999:1002] == [999, 7777, 1001]
    assert len(cache.entries()) == 1


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_dropped_connection_is_taken_up_where_it_broke(board, tmp_path, cli, pack):
    (tmp_path / "trace").write_bytes(pack(NOISY))
    board.cut_after = 700_000
    result = cli("events", f"board:{tmp_path}/trace", "--json")
    assert [json.loads(line)["args"]["n"] for line in result.stdout.splitlines()] == list(range(COUNT))
    assert (board.connections, "lost the connection to board" in result.stderr) == (2, True)
    assert board.sent_bytes < len(gzip.compress(NOISY)) + 600_000  # starting again would add all 700,000


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_the_next_run_goes_on_after_the_board_stayed_down(board, tmp_path, monkeypatch, pack):
    monkeypatch.setattr(mirror, "RETRY_DELAYS_S", (0,))
    (tmp_path / "trace").write_bytes(pack(NOISY))
    board.cut_after, board.stays_down = 800_000, True
    board.bytes_per_second = 1_000_000  # ssh drops what it has not yet handed on when its link goes
    with pytest.raises(TraceError, match="go on from where it stopped"):
        fetch(board, tmp_path / "trace")
    assert [entry.trace for entry in cache.entries()] == ["(interrupted transfer)"]
    board.reset()
    trace, sent = fetch(board, tmp_path / "trace")
    assert (numbers(trace), sent < 700_000) == (list(range(COUNT)), True)
    assert [entry.format for entry in cache.entries()] == ["chrome"]


@pytest.mark.parametrize("missing", [(), ("gzip", "md5sum")], ids=["busybox", "small-busybox"])
def test_stretches_of_a_folder_come_exactly(board, tmp_path, monkeypatch, missing):
    monkeypatch.setattr(remote, "_TRIAL_BYTES", 50_000)
    files = {"empty": b"", "a/b c": NOISY[:65_536], "a/d": NOISY[5:300_000], "e": b"\x1f\x8b\0\0\0\0\0"}
    (tmp_path / "folder/a").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "folder" / name).write_bytes(data)
    with board.without(*missing), Connection("board") as connection:
        listing = remote.list_path(connection, str(tmp_path / "folder"))
        stretches = [remote.Stretch(file, file.size // 3, file.size) for file in listing.files]
        got = dict.fromkeys(files, b"")
        for file, data in remote.Fetcher(connection, listing.packer).fetch(stretches):
            got[file.name] += data
    assert listing.packer == ("" if missing else "gzip")
    assert got == {name: data[len(data) // 3 :] for name, data in files.items()}


def test_stretches_start_and_stop_at_any_byte(board, tmp_path):
    random = Random(1)
    (tmp_path / "file").write_bytes(data := random.randbytes(200_000))
    edges = [edge + step for edge in (1, 256, 512, 65_536, 131_072) for step in (-1, 0, 1)]
    places = [*edges, *random.sample(range(len(data)), 10), len(data)]
    bounds = [sorted(random.sample(places, 2)) for _ in range(40)]
    with Connection("board") as connection:
        [file] = remote.list_path(connection, str(tmp_path / "file")).files
        fetched = remote.Fetcher(connection, "").fetch([remote.Stretch(file, *each) for each in bounds])
        assert b"".join(part for _, part in fetched) == b"".join(data[start:stop] for start, stop in bounds)


@pytest.mark.parametrize("system", ["yocto", "buildroot"])
@pytest.mark.parametrize("name", ["", "metadata", "channel0_1"])
def test_a_stock_board_gives_a_ctf_trace_by_any_of_its_files(board, cli, system, name):
    folder = TRACES / "ctf/stream-cut-short"
    with board.running(system):
        result = cli("events", f"board:{folder}/{name}", "--json")
    assert (result.returncode, result.stdout) == (0, cli("events", folder, "--json").stdout)


@pytest.mark.parametrize("command", ["head -c 1", "dd ibs=1", "dd iflag=skip_bytes", "stat .", "timeout 1 true"])
def test_the_board_refuses_what_a_stock_one_does(board, command):
    result = subprocess.run([board.tools / "sh", "-c", command], env={"PATH": str(board.tools)}, input=b"")
    assert result.returncode in (1, 127)


@pytest.mark.parametrize(("path", "message"), [("absent", "No such file"), ("/dev/null", "not a file")])
def test_what_is_no_trace_is_one_line(board, cli, path, message):
    result = cli("info", f"board:{path}")
    assert (result.returncode, result.stderr.count("\n"), message in result.stderr) == (2, 1, True)


def test_the_first_part_is_shown_while_a_slow_link_delivers(board, tmp_path):
    (tmp_path / "trace").write_bytes(NOISY)
    board.hold_after = len(NOISY) // 4
    with watching(f"board:{tmp_path}/trace") as watcher:
        first = numbers(watcher.until("partial"))
        board.hold_after = math.inf
        assert numbers(watcher.until("done")) == list(range(COUNT))
    assert 0 < len(first) < COUNT
    assert first == list(range(len(first)))


def test_a_remote_file_is_followed(board, tmp_path):
    (path := tmp_path / "trace").write_bytes(ticks(10))
    with watching(f"board:{path}", follow=True) as watcher:
        watcher.live_with(10)
        with path.open("ab") as file:
            file.write(ticks(5, 10))
        assert numbers(watcher.live_with(15)) == list(range(15))
        path.write_bytes(ticks(20, 100))
        assert numbers(watcher.live_with(20)) == list(range(100, 120))


def test_bytes_that_could_not_be_read_are_not_resumed_from(board, tmp_path):
    (tmp_path / "trace").write_bytes(NOISY)
    with board.without("dd"):
        (board.tools / "dd").write_text(f'#!/bin/sh\n[ $2 = bs=256 ] || exec {board.folder}/dd "$@"')
        (board.tools / "dd").chmod(0o755)
        with pytest.raises(TraceError, match="changed or could not be read"):
            fetch(board, tmp_path / "trace")
    assert numbers(fetch(board, tmp_path / "trace")[0]) == list(range(COUNT))


def test_several_sources_share_one_login_and_mix_with_local_ones(board, tmp_path):
    paths = write(tmp_path, {name: chrome(span(name, ts, 9, 500 + ts)) for ts, name in enumerate("abc")})
    archive = shutil.make_archive(tmp_path / "c", "gztar", tmp_path, "c")
    trace = merged(paths[0], f"board:{paths[1]}", f"board:{archive}", "board:gone")
    assert (names(trace), board.connections) == (["a", "b", "c"], 1)
    assert [(kind, "gone" in message) for kind, message in problems(trace)] == [("unreadable_source", True)]
