"""Indexing and start-up beside another installation, whose program `TRACEDIVE_BENCH_OTHER` names.

Each figure is this checkout's time over the other's, so below 1 is faster. The two take turns, and the least time of
each counts. CPU time is the one to trust on a busy machine, but a gain counts in wall time, which needs an idle one.
"""

import os
from functools import partial
from subprocess import CalledProcessError

from bench_chrome import chromium_json, node_json, viztracer_json
from bench_ctf import user_space_trace
from bench_gecko import grown
from formats import FORMATS, strace
from harness import ROUNDS, TRACEDIVE, Missing, empty_cache, made, once, report, tool, uftrace_json
from shapes import generated

MEGABYTES = 60
ALLOWED = 1.05
SHORT_ROUNDS = 5 * ROUNDS
GAINS = {
    "uftrace JSON": (partial(uftrace_json, 29), 1.7),
    "node JSON": (node_json, 1.3),
    "300 async spans at a time": (partial(generated, "300 async spans at a time", 2_500_000), 1.9),
    "VizTracer JSON": (viztracer_json, 1.15),
    "Chromium JSON": (chromium_json, 1.15),
    "strace, 116 MB": (partial(strace, 116), 2.0),
    "CTF from lttng-ust": (user_space_trace, 1.15),
    "raw Gecko, mostly samples": (partial(grown, "samples", MEGABYTES), 1.0),
    "raw Gecko, mostly code": (partial(grown, "code", MEGABYTES), 2.5),
    "raw Gecko, many processes": (partial(grown, "processes", MEGABYTES), 2.5),
    "processed Gecko, mostly code": (partial(grown, "code", MEGABYTES, is_processed=True), 2.5),
    "processed Gecko, many processes": (partial(grown, "processes", MEGABYTES, is_processed=True), 2.5),
}
"""Inputs, and how many times as fast as 0.2.0 they should be indexed."""


def compare(what, other, arguments, rounds, gain=None):
    timings = {TRACEDIVE: [], other: []}
    for _ in range(rounds):
        for program, runs in timings.items():
            with empty_cache() as env:
                runs.append(once([program, *arguments], env))
    (wall, cpu), (other_wall, other_cpu) = (map(min, zip(*timings[each], strict=True)) for each in (TRACEDIVE, other))
    figure = f"{wall / other_wall:.2f}x ({wall:.3f} s); in CPU {cpu / other_cpu:.2f}x ({cpu:.3f} s)"
    if gain:
        report(what, figure, f"{1 / gain:.2f}x", wall * gain <= other_wall)
    else:
        report(what, figure, f"{ALLOWED:.2f}x in CPU", cpu <= ALLOWED * other_cpu)


def tiny_trace():
    def write(path):
        events = (f'{{"ph": "X", "name": "step", "ts": {10 * n}, "dur": 5, "pid": 1, "tid": 1}}' for n in range(10))
        path.write_text(f"[{','.join(events)}]")

    return made("tiny.json", write)


def run():
    if not (other := os.environ.get("TRACEDIVE_BENCH_OTHER")):
        raise Missing("another tracedive, named by TRACEDIVE_BENCH_OTHER")
    other = tool(other)
    for command in ("index", "stats", "top"):
        compare(f"Start-up of `{command}`", other, [command, tiny_trace()], SHORT_ROUNDS)
    rows = {name: (partial(make, MEGABYTES), None) for name, make in FORMATS.items()} | GAINS
    for name, (make, gain) in rows.items():
        try:
            compare(f"Indexing {name}", other, ["index", make()], ROUNDS, gain)
        except Missing as missing:
            report(f"Indexing {name}", f"needs {missing}")
        except CalledProcessError:
            report(f"Indexing {name}", "one of the two does not read it")
