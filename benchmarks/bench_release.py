"""Indexing and start-up beside another installation, whose program `TRACEDIVE_BENCH_OTHER` names.

Each figure is this checkout's time over the other's, so below 1 is faster. The two take turns, and the least time of
each counts. CPU time is the one to trust on a busy machine.
"""

import os

from formats import FORMATS
from harness import ROUNDS, TRACEDIVE, Missing, empty_cache, made, once, report, tool

MEGABYTES = 60
ALLOWED = 1.05
SHORT_ROUNDS = 5 * ROUNDS


def compare(what, other, arguments, rounds):
    timings = {TRACEDIVE: [], other: []}
    for _ in range(rounds):
        for program, runs in timings.items():
            with empty_cache() as env:
                runs.append(once([program, *arguments], env))
    (wall, cpu), (other_wall, other_cpu) = (map(min, zip(*timings[each], strict=True)) for each in (TRACEDIVE, other))
    figure = f"{wall / other_wall:.2f}x ({wall:.3f} s); in CPU {cpu / other_cpu:.2f}x ({cpu:.3f} s)"
    report(what, figure, f"{ALLOWED}x in CPU", cpu <= ALLOWED * other_cpu)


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
    for name, make in FORMATS.items():
        try:
            compare(f"Indexing {name}", other, ["index", make(MEGABYTES)], ROUNDS)
        except Missing as missing:
            report(f"Indexing {name}", f"needs {missing}")
