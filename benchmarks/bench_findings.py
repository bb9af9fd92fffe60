"""Findings against indexing, and the time to follow one chain."""

import os
import time
from unittest.mock import patch

from bench_chrome import chromium_json
from formats import strace
from harness import TRACEDIVE, empty_cache, once, report, uftrace_json

from tracedive.analysis import open_trace
from tracedive.analysis.query import Query
from tracedive.analysis.scope.selection import Scope


def measure(name, path):
    with empty_cache() as env, patch.dict(os.environ, env):
        indexing = once([TRACEDIVE, "index", path]).wall
        with open_trace(path) as trace:
            query = Query(trace, Scope())
            query.summary().busiest_threads  # noqa: B018  (the timeline's sums, which the first screen has made by then)
            start = time.perf_counter()
            findings = query.summary().findings
            share = (time.perf_counter() - start) / indexing
        report(f"Findings, {name}", f"{share:.0%} of indexing", "15% at 1 GB", share <= 0.15)
        slowest = 0
        for finding in findings:
            with open_trace(path) as trace:
                start = time.perf_counter()
                Query(trace, Scope()).explain(finding.occurrences[0].subject).chain  # noqa: B018
                slowest = max(slowest, time.perf_counter() - start)
        report(
            f"The slowest of their {len(findings)} chains, cold", f"{slowest * 1000:.0f} ms", "300 ms", slowest <= 0.3
        )


def run():
    measure("uftrace, 1.3 GB", uftrace_json(33))
    measure("Chromium, 0.4 GB", chromium_json())
    measure("strace, 1 GB", strace(1000))
