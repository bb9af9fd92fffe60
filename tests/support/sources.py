"""Writing several small recordings, and opening them as one."""

import json

from tracedive.analysis import Trace
from tracedive.index.budget import Budget
from tracedive.index.building.coordinator import build_index
from tracedive.index.requests import group_requests, merge_requests


def span(name, ts, dur, pid=500, tid=500, **args):
    return {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": pid, "tid": tid, "args": args}


def process_name(name, pid=500):
    return {"ph": "M", "name": "process_name", "pid": pid, "tid": pid, "args": {"name": name}}


def chrome(*events, **keys):
    """On the monotonic clock, unless the keys say otherwise."""
    keys = keys or {"metadata": {"clock-domain": "LINUX_CLOCK_MONOTONIC"}}
    return json.dumps({"traceEvents": events, **keys}).encode()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [folder / name for name in files]


def merged(*paths, shifts=(), **sizes):
    request = merge_requests(group_requests(list(map(str, paths))), shifts)
    return Trace(build_index(request, budget=Budget(**{"jobs": 1, **sizes})))


def names(trace):
    return [event.name for event in trace.events()]


def threads(trace):
    return [(each["process"], each["pid"], each["tid"]) for each in trace.info()["threads"]]


def problems(trace):
    return [(each["kind"], each["message"]) for each in trace.info()["problems"]]
