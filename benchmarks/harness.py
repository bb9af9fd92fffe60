"""Timing whole processes side by side. Each `bench_AREA.py` here has a `run()` that prints rows through `report`."""

import os
import resource
import select
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

INPUTS = Path(os.environ.get("TRACEDIVE_BENCH_DIR", "/var/tmp/tracedive-bench"))
TRACEDIVE = str(Path(sys.executable).with_name("tracedive"))
ROUNDS = int(os.environ.get("TRACEDIVE_BENCH_ROUNDS", "3"))
HERE = Path(__file__).parent

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["XDG_STATE_HOME"] = os.devnull  # no round opens where the last one ended
if Path(os.environ.get("TRACEDIVE_CACHE_DIR", "")).parent != INPUTS:  # a measured process keeps its `empty_cache`
    os.environ["TRACEDIVE_CACHE_DIR"] = str(INPUTS / "cache")


class Missing(Exception):
    """A tool that an input or a baseline needs is not installed."""


class Timing(NamedTuple):
    wall: float
    cpu: float


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes | None


def tool(name):
    if not (path := shutil.which(name)):
        raise Missing(name)
    return path


def made(name, make):
    """The input of this name. The first time, `make(path)` writes it, with a scratch folder as its parent."""
    path = INPUTS / name
    if not path.exists():
        INPUTS.mkdir(parents=True, exist_ok=True)
        print(f"making {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=INPUTS) as scratch:
            make(Path(scratch, name))
            Path(scratch, name).rename(path)
    return path


@contextmanager
def empty_cache():
    """The environment of a run that has no index yet."""
    INPUTS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=INPUTS) as folder:
        yield {**os.environ, "TRACEDIVE_CACHE_DIR": folder}


def children_cpu():
    """To the microsecond, where `os.times` counts in steps of 10 ms."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def once(command, env=None):
    start, before = time.perf_counter(), children_cpu()
    subprocess.run(list(map(str, command)), env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return Timing(time.perf_counter() - start, children_cpu() - before)


def timed(*command, rounds=ROUNDS):
    """The best of some runs."""
    return min(once(command) for _ in range(rounds))


def cold(*arguments, rounds=ROUNDS, program=TRACEDIVE):
    """tracedive with no index: the best of some runs. The input is in the page cache, as it is for baselines."""

    def run():
        with empty_cache() as env:
            return once([program, *arguments], env)

    return min(run() for _ in range(rounds))


def warm(*arguments, rounds=ROUNDS):
    """tracedive on an indexed trace."""
    once([TRACEDIVE, *arguments])
    return timed(TRACEDIVE, *arguments, rounds=rounds)


def json_load(path):
    """`json.load` with the collector off and no teardown."""
    code = "import gc, json, os, sys; gc.disable(); kept = json.load(open(sys.argv[1], 'rb')); os._exit(0)"
    return timed(sys.executable, "-c", code, path)


def family_megabytes(pid):
    """Memory of a process and its descendants now, with shared pages counted once (PSS)."""
    with suppress(OSError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].partition("kB")[0] or 0)
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        return own / 1000 + sum(map(family_megabytes, children.split()))
    return 0


def measured(command, env=None, keep_output=False):
    """One run's seconds, the most that its processes hold together (sampled every 20 ms), and a short output."""
    start, peak = time.perf_counter(), 0
    output = subprocess.PIPE if keep_output else subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), env=env, stdout=output, stderr=subprocess.PIPE) as process:
        with os.fdopen(os.pidfd_open(process.pid)) as ending:
            while not select.select([ending], [], [], 0.02)[0]:
                peak = max(peak, family_megabytes(process.pid))
        seconds = time.perf_counter() - start
        text, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{command} failed: {errors.decode()}")
    return Run(seconds, peak, text)


def peak_megabytes(*arguments, env=None):
    return measured([TRACEDIVE, *arguments], env).megabytes


def uftrace_json(depth=30):
    """A real uftrace recording of fib(depth): 300 MB for 30, and 1.6 times as much for each step."""

    def record(path):
        subprocess.run([tool("gcc"), "-pg", "-O0", "-o", path.parent / "calls", HERE / "calls.c"], check=True)
        subprocess.run([tool("uftrace"), "record", "--no-sched", "./calls", str(depth)], cwd=path.parent, check=True)
        with path.open("wb") as file:
            subprocess.run(["uftrace", "dump", "--chrome"], cwd=path.parent, stdout=file, check=True)

    return made(f"uftrace-{depth}.json", record)


@cache
def usual_event():
    """What one event of a uftrace Chrome trace costs to index: the yardstick for other formats and shapes.

    Their targets count in what 0.2.0 took, so name that in `TRACEDIVE_BENCH_OTHER`. This checkout takes about half.
    """
    program = os.environ.get("TRACEDIVE_BENCH_OTHER", TRACEDIVE)
    with uftrace_json().open("rb") as file:
        events = sum(chunk.count(b'"ph"') for chunk in iter(lambda: file.read(1 << 24), b""))
    return Timing(*(seconds / events for seconds in cold("index", uftrace_json(), program=program)))


def report(what, figure, target="", met=None):
    """One row of the results, as a line of a Markdown table."""
    verdict = "" if met is None else " (met)" if met else " (**missed**)"
    print(f"| {what} | {figure} | {target}{verdict} |", flush=True)
