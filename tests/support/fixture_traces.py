"""The traces under `traces/`, and all that an index of one holds."""

import gzip
import json

import msgspec
import pytest
from paths import TRACES

EXPECTED = {
    path.with_name(path.name.removesuffix(".expected.json")): json.loads(path.read_text())
    for path in sorted(TRACES.glob("*/*.expected.json"))
}
READABLE = [path for path, expected in EXPECTED.items() if "refused" not in expected]


def some_of_each_kind(paths, step):
    """For the dearest checks: every `step`th of each folder and ending."""
    kinds = {}
    for path in paths:
        kinds.setdefault((path.parent, path.suffixes[-2:][0] if path.suffixes else ""), []).append(path)
    return [path for alike in kinds.values() for path in alike[::step]]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def everything(trace):
    """All that a trace says, in an order that does not depend on how it was read."""
    info = trace.info()
    return {
        "info": {key: info[key] for key in ("format", "start_ns", "end_ns", "counts", "threads")},
        "problems": [(problem["kind"], problem["count"]) for problem in info["problems"]],
        **{kind: sorted(map(repr, trace.stats(kind))) for kind in ("spans", "instants", "counters", "states")},
        "events": sorted(
            msgspec.json.encode(msgspec.structs.replace(each, source="", id=0, parent=None)) for each in trace.events()
        ),
    }


def plain_bytes(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
