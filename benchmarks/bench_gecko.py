"""Gecko profiles: a cold index beside `json.load`, and the first screen.

The inputs are a real Firefox recording from the tests, made longer, or with more processes or more code; and the same
with its tables turned into columns, as in a processed profile.
"""

import gzip
import json
import sys
from functools import partial

from harness import HERE, cold, empty_cache, json_load, made, peak_megabytes, report

RECORDING = HERE.parent / "tests/traces/gecko/firefox-js-and-native-stacks.json.gz"
PERIOD_MS = 20_000
TIME_COLUMNS = ("time", "startTime", "endTime")


def threads_of(profile):
    return profile["threads"] + [thread for child in profile["processes"] for thread in threads_of(child)]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def lengthen(keys, profile, size):
    """Repeat the rows of these tables at later times."""
    tables = [thread[key] for thread in threads_of(profile) for key in keys]
    repeats = size // len(compact([table["data"] for table in tables])) + 1
    for table in tables:
        timed = {place for name, place in table["schema"].items() if name in TIME_COLUMNS}
        table["data"] = [
            [round(cell + turn * PERIOD_MS, 6) if cell and place in timed else cell for place, cell in enumerate(row)]
            for turn in range(repeats)
            for row in table["data"]
        ]


def renamed(strings, turn):
    """Other addresses and functions."""
    return [hex(int(text, 16) + turn) if text.startswith("0x") else f"{turn or ''}{text}" for text in strings]


def add_processes(profile, size):
    child = profile["processes"][0]
    [thread] = child["threads"]
    profile["processes"] = [
        child | {"threads": [thread | {"pid": turn, "tid": turn, "stringTable": renamed(thread["stringTable"], turn)}]}
        for turn in range(1, size // len(compact(child)) + 2)
    ]


def add_code(profile, size):
    """Copies of the busiest thread's stacks, frames and strings, with one sample for each stack that had any."""
    thread = threads_of(profile)[-1]
    stacks, frames, strings = thread["stackTable"]["data"], thread["frameTable"]["data"], thread["stringTable"]
    samples = list({row[0]: row for row in thread["samples"]["data"]}.values())
    turns = range(size // len(compact([stacks, frames, strings, samples])) * 5 // 6)
    thread["stringTable"] = [text for turn in turns for text in renamed(strings, turn)]
    thread["frameTable"]["data"] = [[text + turn * len(strings), *rest] for turn in turns for text, *rest in frames]
    thread["stackTable"]["data"] = [
        [None if prefix is None else prefix + turn * len(stacks), frame + turn * len(frames)]
        for turn in turns
        for prefix, frame in stacks
    ]
    thread["samples"]["data"] = [
        [stack + turn * len(stacks), round(time + turn * PERIOD_MS, 6), *rest]
        for turn in turns
        for stack, time, *rest in samples
    ]


def columns(table):
    rows = table["data"]
    cells = {name: [row[at] if at < len(row) else None for row in rows] for name, at in table["schema"].items()}
    return cells | {"length": len(rows)}


def process(profile):
    """Each frame becomes a function of its own."""
    threads = threads_of(profile)
    for thread in threads:
        thread.update({key: columns(thread[key]) for key in ("samples", "markers", "stackTable", "frameTable")})
        thread["stringArray"] = strings = thread.pop("stringTable")
        names = thread["frameTable"].pop("location")
        addresses = [int(strings[name], 16) % 2**28 if strings[name].startswith("0x") else -1 for name in names]
        thread["frameTable"] |= {"func": list(range(len(names))), "address": addresses}
        thread["funcTable"] = {
            "name": names,
            "isJS": ["://" in strings[name] for name in names],
            "resource": [0 if address >= 0 else -1 for address in addresses],
        }
        thread["resourceTable"] = {"name": [0], "lib": [0]}
    profile["meta"]["preprocessedProfileVersion"] = 50
    profile.update(threads=threads, counters=[], processes=[])


GROWTH = {
    "samples": partial(lengthen, ["samples"]),
    "samples-markers": partial(lengthen, ["samples", "markers"]),
    "processes": add_processes,
    "code": add_code,
}


def write_profile(bulk, megabytes, is_processed, path):
    profile = json.loads(gzip.decompress(RECORDING.read_bytes()))
    GROWTH[bulk](profile, megabytes * 10**6)
    if is_processed:
        process(profile)
    path.write_text(compact(profile))


def grown(bulk, megabytes, is_processed=False):
    name = f"gecko-{'processed-' * is_processed}{bulk}-{megabytes}.json"
    return made(name, partial(write_profile, bulk, megabytes, is_processed))


def lengthened(keys, megabytes):
    return grown("-".join(keys), megabytes)


def gigabyte(path):
    """The first thread's samples again and again, so that its names come at the very end."""
    profile = json.loads(gzip.decompress(RECORDING.read_bytes()))
    samples = profile["threads"][0]["samples"]
    rows, samples["data"] = compact(samples["data"])[1:-1], ["ROWS"]
    before, after = compact(profile).split('"ROWS"')
    with path.open("w") as file:
        file.writelines([before, *[f"{rows},"] * (10**9 // len(rows)), rows, after])


def report_first_screen():
    from bench_explorer import EMPTY_APP, cold_first_screen, first_screen

    path = made("gecko-gigabyte.json", gigabyte)
    empty = min(first_screen(sys.executable, "-c", EMPTY_APP) for _ in range(5))
    seconds = min(cold_first_screen(path) for _ in range(3))
    figure = f"{seconds:.2f} s, {seconds / empty:.1f}x an empty Textual app"
    report("First screen of a Gecko profile of 1 GB", figure, "2.5x", seconds / empty <= 2.5)


def run():
    report_first_screen()
    cases = [(bulk, 60, is_processed) for is_processed in (False, True) for bulk in GROWTH]
    for bulk, megabytes, is_processed in [*cases, ("samples", 240, False)]:
        path = grown(bulk, megabytes, is_processed)
        shape = "Processed" if is_processed else "Raw"
        what = f"{shape} Gecko profile of {path.stat().st_size / 1e6:.0f} MB, mostly {bulk.replace('-', ' and ')}"
        ours, theirs = cold("index", path).wall, json_load(path).wall
        with empty_cache() as env:
            peak = peak_megabytes("index", path, env=env)
        figure = f"{ours:.2f} s, {theirs / ours:.1f}x as fast as `json.load`; {peak:.0f} MB"
        report(what, figure, "3x; 256 MB", theirs >= 3 * ours and peak <= 256)
