"""A large file in the explorer, a third of the way through its indexing; and what showing it meanwhile costs."""

import os
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import formats
import numpy as np
from bench_chrome import chromium_json
from harness import ROUNDS, empty_cache, report, uftrace_json

from tracedive.analysis.timeline.busy import busy_of
from tracedive.index.building.background import BackgroundBuild
from tracedive.index.building.updates import Done, Snapshot
from tracedive.index.reading.store import Index

FIRST_THREADS = 5


def indexes(path, snapshots):
    """Each with the seconds until it was there."""
    with empty_cache() as env, patch.dict(os.environ, env):
        start = time.perf_counter()
        with closing(BackgroundBuild(str(path), snapshots=snapshots)) as build:
            made = (update for update in build.updates() if isinstance(update, Snapshot | Done))
            return [(time.perf_counter() - start, Index(Path(update.path))) for update in made]


def busiest(index):
    total = busy_of(index).total
    return [index.catalog.threads[id].tid for id in np.argsort(-total)[:FIRST_THREADS] if total[id]]


def run():
    for name, path in {
        "uftrace": uftrace_json(33),
        "Chromium": chromium_json(),
        "strace": formats.strace(116),
        "trace.dat": formats.FORMATS["trace.dat"](1000),
        "Sysprof": formats.FORMATS["Sysprof"](1000),
    }.items():
        *shown, (seconds, final) = min((indexes(path, True) for _ in range(ROUNDS)), key=lambda found: found[-1][0])
        plain_s = min(indexes(path, False)[-1][0] for _ in range(ROUNDS))
        third = [shown[0][1], *(index for at, index in shown if at <= seconds / 3)][-1]
        length = (third.header.end_ns - third.header.start_ns) / (final.header.end_ns - final.header.start_ns)
        alike = len(set(busiest(third)) & set(busiest(final)))
        figure = f"{length:.0%} of the time; {alike} of the {len(busiest(final))} busiest threads lead"
        what = f"{name}, {path.stat().st_size / 1e6:.0f} MB"
        report(f"{what}: a third of the way", figure, "95%", length >= 0.95)
        report(f"{what}: indexing while it is shown", f"{seconds / plain_s:.2f}x the time without ({seconds:.2f} s)")
