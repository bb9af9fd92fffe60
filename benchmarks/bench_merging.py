"""Several sources as one trace, against indexing them one by one; and 500 files against 3."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from unittest import mock

from harness import cold, empty_cache, made, once, peak_megabytes, report, tool, uftrace_json, warm
from shapes import generated

from tracedive.index.building.background import BackgroundBuild
from tracedive.index.building.updates import Done, Snapshot

ONE_BY_ONE = "import sys, tracedive.analysis as t\nfor path in sys.argv[1:]: t.open_trace(path).close()"


def clang_build(count=500):
    """The -ftime-trace files of some real compiler runs, again and again with other ids and times."""

    def build(path):
        path.mkdir()
        headers = ["vector", "string", "map", "regex", "future", "random", "algorithm", "functional", "memory"]
        for number, header in enumerate(headers):
            (unit := path.parent / f"{header}.cpp").write_text(f"#include <{header}>\n")
            flags = ["-ftime-trace", "-ftime-trace-granularity=50"]
            subprocess.run([tool("clang++"), *flags, "-c", unit, "-o", unit.with_suffix(".o")], check=True)
            trace = json.loads(unit.with_suffix(".json").read_text())
            for copy in range(number, count, len(headers)):
                trace["beginningOfTime"] += 500_000
                for event in trace["traceEvents"]:
                    event["pid"] += 1000
                    event["tid"] += 1000
                (path / f"unit{copy}.json").write_text(json.dumps(trace, separators=(",", ":")))

    return made(f"clang-{count}", build)


def large_sources():
    def gather(path):
        path.mkdir()
        for each in (
            uftrace_json(27),
            *(generated(shape, 10**6) for shape in ("50 names on 8 threads", "depth 5,000")),
        ):
            shutil.copy(each, path)

    return made("three-sources", gather)


def one_by_one(paths):
    """In one process, so that starting Python counts once here too."""

    def run():
        with empty_cache() as env:
            return once([sys.executable, "-c", ONE_BY_ONE, *paths], env)

    return min(run() for _ in range(2))


def first_screen(path):
    with empty_cache() as env, mock.patch.dict(os.environ, env):
        began = time.perf_counter()
        with closing(BackgroundBuild(str(path))) as build:
            next(update for update in build.updates() if isinstance(update, Snapshot | Done))
            return time.perf_counter() - began


def run():
    for folder in (large_sources(), clang_build()):
        paths = sorted(folder.iterdir())
        what = f"{len(paths)} files, {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB"
        together, apart = cold("index", folder, rounds=2), one_by_one(paths)
        ratio = together.wall / apart.wall
        report(
            f"{what}: against one by one",
            f"{ratio:.2f}x ({together.cpu / apart.cpu:.2f}x in CPU)",
            "1.2x",
            ratio <= 1.2,
        )
        with empty_cache() as env:
            megabytes = peak_megabytes("index", folder, env=env)
        report(f"{what}: memory", f"{megabytes:.0f} MB", "256 MB", megabytes <= 256)
        report(f"{what}: the first part is indexed", f"{first_screen(folder):.2f} s")
        report(f"{what}: `stats` from the cache", f"{warm('stats', folder).wall:.2f} s")
