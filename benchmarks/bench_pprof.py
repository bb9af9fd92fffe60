"""pprof, .cpuprofile and speedscope: a cold index of each, with its memory, and for JSON beside `json.load`."""

import json
import sys
from itertools import islice
from random import Random

from harness import HERE, cold, empty_cache, json_load, made, peak_megabytes, report

sys.path.append(str(HERE.parent / "tests/support"))
from protobuf_writer import field, message, packed

FUNCTIONS = 20_000


def stacks():
    """Of functions numbered from 1, about 25 deep. Each shares its callers with the one before."""
    random, stack = Random(1), []
    while True:
        del stack[random.randrange(15, 25) :]
        stack += [random.randint(1, FUNCTIONS) for _ in range(random.randrange(1, 12))]
        yield tuple(stack)


def pprof(path):
    with path.open("wb") as file:
        file.write(field(1, [message(f1=1, f2=2), message(f1=3, f2=4)]))
        for stack in islice(stacks(), 600_000):
            file.write(field(2, message(f1=packed(stack[::-1]), f2=packed([1, 10**7]))))
        for id in range(1, FUNCTIONS + 1):
            file.write(field(4, message(f1=id, f4=message(f1=id))) + field(5, message(f1=id, f2=4 + id)))
        file.write(field(6, ["", "samples", "count", "cpu", "nanoseconds", *(f"f{id}" for id in range(FUNCTIONS))]))


def cpuprofile(path):
    random, count = Random(1), 3_000_000
    frames = ({"functionName": f"f{id % FUNCTIONS}", "url": "file:///app.js", "lineNumber": 1} for id in range(200_000))
    nodes = [{"id": id, "callFrame": frame, "children": []} for id, frame in enumerate(frames)]
    for id in range(1, len(nodes)):
        nodes[random.randrange(id * 2 // 3, id)]["children"].append(id)
    samples, deltas = random.choices(range(len(nodes)), k=count), random.choices(range(900, 1100), k=count)
    path.write_text(json.dumps({"nodes": nodes, "startTime": 0, "samples": samples, "timeDeltas": deltas}))


def speedscope(path):
    samples = Random(1).choices(list(islice(stacks(), 20_000)), k=350_000)
    profile = {"type": "sampled", "unit": "seconds", "samples": samples, "weights": [0.01] * len(samples)}
    frames = [{"name": f"f{id}", "file": "app.py"} for id in range(FUNCTIONS + 1)]
    path.write_text(json.dumps({"profiles": [profile], "shared": {"frames": frames}}))


def run():
    for write in (pprof, cpuprofile, speedscope):
        path = made(f"profile.{write.__name__}", write)
        figure = f"{(seconds := cold('index', path).wall):.2f} s"
        if write is not pprof:
            figure += f", {json_load(path).wall / seconds:.1f}x as fast as `json.load`"
        with empty_cache() as env:
            peak = peak_megabytes("index", path, env=env)
        what = f"{write.__name__} of {path.stat().st_size / 1e6:.0f} MB"
        report(what, f"{figure}; {peak:.0f} MB", "256 MB", peak <= 256)
