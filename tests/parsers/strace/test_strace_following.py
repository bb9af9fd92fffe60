"""Each snapshot of a growing log equals the index of that log cut at its size."""

import shutil
import subprocess
import sys
from random import Random

import pytest
from fixture_traces import everything
from snapshots import snapshots

from tracedive.index.budget import Budget
from tracedive.parsers.strace import reader
from tracedive.parsers.strace.reader import StraceReader

BUDGET = Budget(1, 500, 12_000, 4000)
FILLER = [f"1 fsync({fd % 5}) = 0 <0.000001>" for fd in range(1500)]
"""Longer than a file's head."""


def timed(lines):
    """From lines of `TID BODY`, or `BODY`."""
    parts = (line.partition(" ") if line[0].isdigit() else ("", "", line) for line in lines)
    heads = ((f"[pid {who:>5}] " if who else "", body) for who, _, body in parts)
    return "".join(f"{who}5.{10 * n:06} {body}\n" for n, (who, body) in enumerate(heads)).encode()


def programs(random, count, exit_lines):
    """Threads that come and go under a few ids, exec, and use files. Some block for most of the log."""
    alive, resumes, lines = [1], {}, ['1 execve("/bin/sh", [], 0) = 0 <0.000001>']
    while len(lines) < count:
        tid, fd, n = random.choice(alive), random.randrange(3, 7), len(lines)
        if tid in resumes:
            if n >= resumes[tid][0]:
                lines.append(resumes.pop(tid)[1])
            continue
        calls = [(f"read({fd}", 1)] * 8 + [(f'open("file{n}", O_CLOEXEC', fd), (f'open("file{n}"', fd)] * 2
        calls += [(f"close({fd}", 0), (f"dup2(3, {fd}", fd), (f'prctl(PR_SET_NAME, "name{n}"', 0)]
        calls += [(f"poll([{{fd=3}}, {{fd={fd}}}], 2, -1", 1)] * 2
        calls += [(f'execve("/bin/{random.choice("ab")}", [], 0', 0)]
        calls += [(f'access("MARK: {side}: work"', -1) for side in ("START", "END")]
        if free := sorted(set(range(2, 12)) - set(alive)):
            flags = random.choice(["SIGCHLD", "CLONE_FILES|CLONE_THREAD"])
            calls += [(f"clone(flags={flags}", random.choice(free))] * 2
        call, result = random.choice(calls)
        name = call.partition("(")[0]
        if tid > 1 and random.random() < 0.1:
            alive.remove(tid)
            lines += [f"{tid} exit(0) = ?", f"{tid} +++ exited with 0 +++"][: 1 + exit_lines]
            continue
        if name == "clone":
            alive.append(result)
        if tid > 1 and random.random() < 0.3:
            wait = random.choice([0, 0, 0, 30, 1500] if name in ("read", "poll", "open", "close", "dup2") else [0, 30])
            resumes[tid] = n + wait, f"{tid} <... {name} resumed>) = {result} <0.000001>"
            lines.append(f"{tid} {call} <unfinished ...>")
        else:
            lines.append(f"{tid} {call}) = {result} <0.000001>")
    return timed(lines)


@pytest.fixture
def follow(load, tmp_path, monkeypatch):
    """Compares snapshots, and returns how many readers were started on the growing log."""

    def follow(data, sizes):
        readers, settle = set(), StraceReader.settle
        monkeypatch.setattr(StraceReader, "settle", lambda self, work: readers.add(self) or settle(self, work))
        (folder := tmp_path / "growing").mkdir()
        sealed = 0
        for size, snapshot in zip(sizes, snapshots(folder, data, sizes, BUDGET), strict=True):
            whole = load(data[:size])
            assert everything(snapshot) == everything(whole)
            assert snapshot.info()["notes"] == whole.info()["notes"]
            sealed += snapshot.index.header.sealed_blocks
        assert sealed
        return len(readers)

    return follow


@pytest.mark.parametrize(("seed", "exit_lines"), [(0, True), (1, False)])
def test_random_programs(follow, seed, exit_lines):
    data = programs(random := Random(seed), 4000, exit_lines)
    assert follow(data, [*sorted(random.sample(range(70_000, len(data)), 5)), len(data)]) == 1


SURPRISES = {
    "the first ids": (["sync() = 0 <0.000001>" + " " * 20] * 1500, ["fork() = 2", "2 sync() = 0", "1 sync() = 0"]),
    "the first descriptor": (['1 open("a", O_RDONLY) = 3 <0.000001>'] * 1500, ["1 fsync(3) = 0"]),
    "a very slow vfork": (
        ['1 open("a") = 3', '3 open("b") = 3', "3 vfork( <unfinished ...>", "2 read(3) = 0", *FILLER],
        ["3 <... vfork resumed>) = 2"],
    ),
    "a very late clone": (["2 sync() = 0", *FILLER], ["1 clone(flags=CLONE_THREAD) = 2"]),
    "a child that seemed to be over": (["2 exit(0) = ?", "1 fork() = 2", *FILLER], ["2 sync() = 0"]),
}


@pytest.mark.parametrize("surprise", SURPRISES)
def test_what_contradicts_settled_events_starts_the_reader_over(follow, monkeypatch, surprise):
    monkeypatch.setattr(reader, "_MAX_WAIT_BYTES", 30_000)
    before, after = SURPRISES[surprise]
    data, size = timed([*before, *after, *FILLER]), len(timed(before))
    assert follow(data, [size, size + 20_000, size + 40_000, len(data)]) == 2


def test_an_execve_in_a_thread_holds_nothing_up(follow, monkeypatch):
    monkeypatch.setattr(reader, "_MAX_WAIT_BYTES", 30_000)
    lines = ["1 clone(flags=CLONE_FILES|CLONE_THREAD) = 2", '2 execve("/bin/x", [], 0 <pid changed to 1 ...>']
    lines += ["1 +++ superseded by execve in pid 2 +++", "1 <... execve resumed>) = 0 <0.000001>"]
    data = timed([*FILLER, *lines, *FILLER])
    assert follow(data, [len(data) // 2 + step for step in (100, 4000, 50_000)] + [len(data)]) == 1


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("options", [["-ttt"], ["-tt", "-qq", "-Y"]], ids=" ".join)
def test_a_recording_of_threads_and_children(follow, tmp_path, options):
    program = (
        "import os, concurrent.futures as f\nlist(f.ThreadPoolExecutor(3).map(os.system, ['ls / | wc >/dev/null'] * 6))"
    )
    log = tmp_path / "log"
    subprocess.run(["strace", "-f", "-T", *options, "-o", log, sys.executable, "-I", "-c", program], check=True)
    data = log.read_bytes()
    assert follow(data, [*range(70_000, len(data), len(data) // 4), len(data)]) == 1
