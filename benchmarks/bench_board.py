"""Small boards, compressed traces and ssh."""

import gzip
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import harness
from harness import HERE, TRACEDIVE, cold, empty_cache, made, report, timed, tool, uftrace_json

from tracedive.index.building.background import BackgroundBuild
from tracedive.index.building.updates import Done, Snapshot
from tracedive.index.reading.args import encoded_args
from tracedive.index.reading.store import Index

LINK_BYTES_PER_SECOND = 100e6 / 8


def run(large=None, medium=None):
    large = large or uftrace_json(33)
    one_core(large)
    compressed(large)
    over_ssh(medium or made("uftrace-200MB.json", first_200_mb))


def first_200_mb(path):
    with uftrace_json().open("rb") as whole:
        path.write_bytes(whole.read(200 * 10**6))


def folder_bytes(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).stat().st_blocks * 512
    return total


def only_index(cache):
    [path] = Path(cache).glob("*/index")
    return Index(path)


def one_core(path):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with empty_cache() as env:
            cache, memory, disk = env["TRACEDIVE_CACHE_DIR"], 0, 0
            with subprocess.Popen([TRACEDIVE, "index", path], env=env, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    memory, disk = max(memory, harness.family_megabytes(process.pid)), max(disk, folder_bytes(cache))
                    time.sleep(0.02)
            spans = only_index(cache).header.counts[0]
        with empty_cache() as env:
            browsing = explorer_megabytes(path, env)
    finally:
        os.sched_setaffinity(0, cores)
    report(f"Memory, indexing {path.name} on one core", f"{memory:.0f} MB", "128 MB", memory <= 128)
    report("Memory, the same in the explorer, then browsing", f"{browsing:.0f} MB", "128 MB", browsing <= 128)
    report("Disk at the peak of indexing", f"{disk / spans:.0f} bytes a span", "80", disk / spans <= 80)


def explorer_megabytes(path, env):
    """The peak while the explorer indexes a trace, and for five seconds of zooming and stepping afterwards."""
    ours, theirs = os.openpty()
    env = {**env, "TERM": "xterm-256color", "COLUMNS": "200", "LINES": "50"}
    with subprocess.Popen([TRACEDIVE, path], env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.set_blocking(ours, False)
        peak, keys = 0, list(b"++++llw++wWW++hh--b+++w0" * 4)
        while keys and process.poll() is None:
            peak = max(peak, harness.family_megabytes(process.pid))
            with suppress(OSError):
                while os.read(ours, 1 << 16):
                    pass
            if any(Path(env["TRACEDIVE_CACHE_DIR"]).glob("[0-9a-f]*-????????????????/index")):
                os.write(ours, bytes([keys.pop(0)]))
            time.sleep(0.05)
        process.terminate()
        os.close(ours)
    if keys:
        raise RuntimeError("the explorer ended early")
    return peak


def compressed(path):
    def pack(packed):
        with path.open("rb") as plain, gzip.open(packed, "wb", 6) as file:
            shutil.copyfileobj(plain, file, 1 << 20)

    packed = made(f"{path.name}.gz", pack)
    seconds = cold("index", packed).wall
    report(f"Indexing {packed.name}", f"{seconds:.1f} s, {seconds / cold('index', path).wall:.2f}x the plain file")
    with empty_cache() as env:
        harness.once([TRACEDIVE, "index", packed], env)
        share = folder_bytes(env["TRACEDIVE_CACHE_DIR"]) / path.stat().st_size
        index = only_index(env["TRACEDIVE_CACHE_DIR"])
        last = index.events(index.pages["event"][index.pages["start"].argmax()])
        began = time.perf_counter()
        encoded_args(last)
        milliseconds = (time.perf_counter() - began) * 1000
    report("Its cache", f"{share:.0%} of the plain size", "under 50%", share < 0.5)
    report("Args of its last event", f"{milliseconds:.0f} ms", "50 ms", milliseconds <= 50)


def over_ssh(path):
    sys.path.append(str(HERE.parent / "tests/support"))
    from board import MISSING, running_board

    if MISSING:
        raise harness.Missing(MISSING[0])
    with tempfile.TemporaryDirectory() as folder, running_board(Path(folder)) as board, empty_cache() as env:
        board.bytes_per_second = LINK_BYTES_PER_SECOND
        (board.tools / "scp").symlink_to(tool("scp"))
        options = shlex.split(board.ssh)[1:]
        (board.folder / "login").write_text((board.folder / "login").read_text().replace("echo Welcome", ": Welcome"))
        scp = timed("scp", "-O", *options, f"board:{path}", Path(env["TRACEDIVE_CACHE_DIR"], "copy"), rounds=1).wall
        before = dict(os.environ)
        os.environ.update(env, TRACEDIVE_SSH=board.ssh)
        try:
            began, times = time.perf_counter(), {}
            with closing(BackgroundBuild(f"board:{path}")) as build:
                for update in build.updates():
                    times.setdefault(type(update), time.perf_counter() - began)
            board.sent_bytes = 0
            again = timed(TRACEDIVE, "index", f"board:{path}", rounds=1).wall
        finally:
            os.environ.clear()
            os.environ.update(before)
    first, ratio = times.get(Snapshot, times[Done]), times[Done] / scp
    report(f"{path.name} from BusyBox at 100 Mbit/s: first index to show", f"{first:.2f} s", "2 s", first <= 2)
    report("All of it indexed", f"{times[Done]:.1f} s, {ratio:.2f}x scp", "0.5x", ratio <= 0.5)
    report("Opening it again", f"{again:.2f} s, {board.sent_bytes:,} bytes sent")
