"""Every command, API call and view: on every format at 1 MB, 100 MB and 1 GB, on hard shapes and on merged traces.

It takes about an hour. All figures are left in `matrix.json`, beside the inputs.
"""

import json
import shutil
import sys
from functools import partial

from bench_chrome import chromium_json, chromium_trace, node_json
from bench_explorer import EMPTY_APP, cold_first_screen, first_screen
from bench_merging import clang_build, large_sources
from formats import FORMATS
from harness import INPUTS, Missing, made, report, timed
from matrix import QUESTIONS, VIEWS, costs, untimed
from shapes import EVENTS, SHAPES, generated, one_huge_event

MEGABYTES = (1, 100, 1000)


def recorded_twice():
    """Every call has a twin."""

    def copy(path):
        path.mkdir()
        for name in ("one.log", "other.log"):
            shutil.copy(FORMATS["strace"](50), path / name)

    return made("recorded-twice", copy)


INPUT_MAKERS = {
    **{
        f"{name}, {megabytes} MB": partial(make, megabytes) for megabytes in MEGABYTES for name, make in FORMATS.items()
    },
    **{name: partial(generated, name, EVENTS) for name in SHAPES},
    "one event of 50 MB": one_huge_event,
    "Chromium": chromium_json,
    "Chromium as Perfetto": partial(chromium_trace, "chromium.pftrace", "proto"),
    "node": node_json,
    "three large sources": large_sources,
    "a build of 500 sources": clang_build,
    "one run recorded twice": recorded_twice,
}


def measure(path):
    """Its size, and the seconds, megabytes and CPU seconds of each cost. It is read first, for the page cache."""
    size = 0
    for each in path.iterdir() if path.is_dir() else [path]:
        with each.open("rb") as file:
            size += sum(map(len, iter(partial(file.read, 1 << 24), b"")))
    found = {f"{cost.interface} {cost.what}": cost[2:] for cost in costs(path)}
    return {"size": size, "costs": found | {"first screen": (min(cold_first_screen(path) for _ in range(2)), 0, 0)}}


def report_worst(what, figures, unit, target):
    """The greatest of some figures, or all that miss the target."""
    if not figures:
        report(what, "not measured")
        return
    ranked = sorted(figures, key=figures.get, reverse=True)
    shown = [key for key in ranked if figures[key] > target] or ranked[:1]
    text = "; ".join(f"{figures[key]:.3g}{unit} ({', '.join(key)})" for key in shown[:4])
    more = f"; {len(shown) - 4} more" * (len(shown) > 4)
    report(f"{what}, worst of {len(figures):,}", text + more, f"{target}{unit}", figures[ranked[0]] <= target)


def summarise(results, numpy_seconds, empty_seconds):
    seconds, megabytes = (
        {(name, key): cost[part] for name, result in results.items() for key, cost in result["costs"].items()}
        for part in (0, 1)
    )

    def those(*starts, scale=1):
        return {key: value * scale for key, value in seconds.items() if f"{key[1]}.".startswith(starts)}

    growth = {}
    for name in FORMATS:
        small, large = (f"{name}, {size} MB" for size in MEGABYTES[1:])
        if not {small, large} <= results.keys():
            continue
        tenths = results[large]["size"] / results[small]["size"] / 10
        for key in results[small]["costs"]:
            if (large, key) in seconds and not key.startswith("key"):
                growth[name, key] = seconds[large, key] / seconds[small, key] / tenths
    report_worst("Ten times the input", growth, "x", 12)
    report_worst("Memory", {key: value for key, value in megabytes.items() if "key " not in key[1]}, " MB", 256)
    at_once = those("command info.", "command stats.", "command top again", scale=1 / numpy_seconds)
    report_worst("`info`, `stats` and `top` against `import numpy`", at_once, "x", 2)
    report_worst("The first `top`, which keeps its sums", those("command top.", scale=1 / numpy_seconds), "x", 2)
    shares = {
        (name, "summary"): seconds[name, "command summary"] - seconds[name, "command summary again"]
        for name in results
        if results[name]["size"] > 5e8
    }
    shares = {key: 100 * value / seconds[key[0], "command index"] for key, value in shares.items()}
    report_worst("The first `summary` of a large trace, as a share of indexing", shares, "%", 15)
    report_worst("Following a chain", those("API explain a finding", scale=1000), " ms", 300)
    report_worst("First screen against an empty app's", those("first screen", scale=1 / empty_seconds), "x", 2.5)
    report_worst("Median key in a view", those("key median", scale=1000), " ms", 16)
    report_worst("Slowest key in a view", those("key slowest", scale=1000), " ms", 50)

    print(f"\n| Seconds | {' | '.join(FORMATS)} |\n|---|{'--:|' * len(FORMATS)}")
    rows = [(f"index {size} MB", size, "command index") for size in MEGABYTES]
    rows.append(("first screen", MEGABYTES[-1], "first screen"))
    rows += [(what, MEGABYTES[-1], f"command {what}") for what in QUESTIONS]
    for title, size, key in rows + [(f"{view} view", MEGABYTES[-1], f"view {view}") for view in VIEWS]:
        cells = [seconds.get((f"{name}, {size} MB", key)) for name in FORMATS]
        if any(cells):
            print(f"| {title} |", " | ".join(f"{cell:.{1 + (cell < 1)}f}" if cell else "" for cell in cells), "|")


def run():
    numpy_seconds = timed(sys.executable, "-c", "import numpy", rounds=9).wall
    empty_seconds = min(first_screen(sys.executable, "-c", EMPTY_APP) for _ in range(5))
    lacking, results = untimed(), {}
    report("Commands, API calls and views that are not timed", ", ".join(lacking) or "none", "none", not lacking)
    for name, make in INPUT_MAKERS.items():
        try:
            results[name] = measure(make())
        except Missing as missing:
            report(name, f"not measured: it needs {missing}")
    (INPUTS / "matrix.json").write_text(json.dumps(results))
    summarise(results, numpy_seconds, empty_seconds)
