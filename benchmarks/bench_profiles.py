"""Call trees and tables of samples on an indexed profile, and the call tree of spans."""

import json
import statistics
import sys
from itertools import accumulate
from random import Random

from harness import HERE, made, report, timed, uftrace_json, warm

sys.path.append(str(HERE.parent / "tests/support"))
from screen import explore

SAMPLES, THREADS, STACKS, FUNCTIONS = 2_000_000, 4, 75_000, 5000


def write_profile(path):
    """A raw Gecko profile with a sample every millisecond. Each thread has its own stacks, about 30 frames deep."""
    random = Random(1)

    def thread(tid):
        stacks = [[None, 0]]
        for node in range(1, STACKS):
            stacks.append([node - 1 if random.random() < 0.7 else random.randrange(node), random.randrange(FUNCTIONS)])
        popularity = list(accumulate(random.paretovariate(1.2) for _ in stacks))
        chosen = random.choices(range(STACKS), cum_weights=popularity, k=SAMPLES // THREADS)
        return {
            "name": f"Worker {tid}",
            "pid": 1,
            "tid": tid,
            "stringTable": [f"function{number} (in libxul.so)" for number in range(FUNCTIONS)],
            "frameTable": {"schema": {"location": 0}, "data": [[number] for number in range(FUNCTIONS)]},
            "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": stacks},
            "samples": {"schema": {"stack": 0, "time": 1}, "data": [[stack, ms] for ms, stack in enumerate(chosen)]},
        }

    meta = {"version": 27, "interval": 1, "startTime": 0}
    path.write_text(json.dumps({"meta": meta, "libs": [], "threads": [thread(tid + 1) for tid in range(THREADS)]}))


def after_new_ranges(path, keys):
    """Seconds from `:range` to a finished screen, for ranges that hold nearly all samples."""
    screen, seconds = explore(path, size=(200, 50)).keys(keys), []
    for start_ms in range(1, 10):
        seconds.append(screen.burst(f":range {start_ms}ms..{SAMPLES // THREADS - 9}ms").timed("<enter>")[1])
    return statistics.median(seconds)


def run():
    path, numpy = made("two-million-samples.json", write_profile), timed(sys.executable, "-c", "import numpy")
    ours = warm("top", path)
    ratio = ours.wall / numpy.wall
    report("`top` of 2 million samples, indexed", f"{ours.wall:.2f} s: {ratio:.1f}x", "2x `import numpy`", ratio <= 2)
    for what, keys in (("Call tree", "C"), ("Inverted call tree", "Cr"), ("Flame graph", "F")):
        seconds = after_new_ranges(path, keys)
        report(f"{what} for a new range over 2 million samples", f"{seconds * 1000:.0f} ms", "100 ms", seconds <= 0.1)
    report("`tree` of 2.7 million nested spans, indexed", f"{warm('tree', uftrace_json()).wall:.2f} s")
