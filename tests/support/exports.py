"""Reading back what was exported."""

from fixture_traces import READABLE

QUICK = [path for path in READABLE if not path.name.startswith(("awkward-strings", "wpe-webkit-real.cat"))]
PROFILES = ("pipe-two-events.data", "weights.folded")


def X(name, ts, dur, **more):
    return {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": 1, "tid": 1, **more}


def by_name(rows):
    return sorted(map(repr, rows))
