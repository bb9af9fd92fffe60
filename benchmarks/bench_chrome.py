"""Indexing real Chrome JSON traces, and what the index takes."""

import json
import os
import shutil
import subprocess
import time

from harness import (
    HERE,
    TRACEDIVE,
    cold,
    empty_cache,
    json_load,
    made,
    peak_megabytes,
    report,
    timed,
    tool,
    uftrace_json,
)

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --remote-debugging-port=0 --trace-startup-duration=18 "
    "--trace-startup-record-mode=record-as-much-as-possible --trace-startup=*,disabled-by-default-devtools.timeline,"
    "disabled-by-default-v8.cpu_profiler,disabled-by-default-toplevel.flow"
)
NODE_JOB = """
const read = () => require('fs').promises.readFile(process.argv[1]);
(async () => { for (let n = 0; n < 3000; n++) await Promise.all([read(), read(), read(), read()]); })()
"""


def node_json():
    """Mostly async spans. node starts a new file after half a million events, and the first is kept."""

    def record(path):
        categories = "--trace-event-categories=node,node.async_hooks,node.fs.async"
        pattern = f"--trace-event-file-pattern={path}.${{rotation}}"
        subprocess.run([tool("node"), categories, pattern, "-e", NODE_JOB, __file__], check=True)
        path.with_name(f"{path.name}.1").rename(path)

    return made("node.json", record)


def viztracer_json():
    def record(path):
        text = subprocess.__file__
        job = ["-c", f"import tokenize\nfor _ in range(20): list(tokenize.tokenize(open({text!r}, 'rb').readline))"]
        subprocess.run([tool("viztracer"), "--quiet", "-o", path, *job], check=True)

    return made("viztracer.json", record)


def chromium_json():
    return chromium_trace("chromium.json", "json")


def chromium_trace(name, format):
    def record(path):
        flags = [*CHROMIUM_FLAGS.split(), f"--user-data-dir={path.parent}/profile", f"--trace-startup-file={path}"]
        flags += [f"--trace-startup-format={format}"] + ["--no-sandbox"] * (os.geteuid() == 0)
        with subprocess.Popen(
            [tool("chromium"), *flags, (HERE / "busy.html").as_uri()], stderr=subprocess.DEVNULL
        ) as browser:
            while not path.exists() and browser.poll() is None:  # it appears once it is whole
                time.sleep(1)
            browser.terminate()

    return made(name, record)


def gzipped(path):
    def pack(packed):
        with packed.open("wb") as file:
            subprocess.run([tool("gzip"), "-1", "-c", path], stdout=file, check=True)

    return made(path.name + ".gz", pack)


def output(*arguments):
    return json.loads(
        subprocess.run([TRACEDIVE, *map(str, arguments), "--json"], capture_output=True, check=True).stdout
    )


def run():
    for name, path in (("uftrace", uftrace_json()), ("Chromium", chromium_json())):
        what, ours = f"{name}, {path.stat().st_size / 1e6:.0f} MB", cold("index", path).wall
        ratio = json_load(path).wall / ours
        report(f"Indexing {what}", f"{ours:.2f} s, {ratio:.1f}x as fast as `json.load`", "3.5x", ratio >= 3.5)
        if perfetto := shutil.which("trace_processor_shell"):
            ratio = timed(perfetto, "-q", os.devnull, path).wall / ours
            report(f"Indexing {what}", f"{ratio:.1f}x as fast as Perfetto", "2x", ratio >= 2)
        size = output("index", path)["bytes"] / output("info", path)["counts"]["spans"]
        report(f"Index of {what}, all kinds of event included", f"{size:.0f} bytes a span", "40", size <= 40)

    for path in (uftrace_json(33), uftrace_json(35)):
        with empty_cache() as env:
            peaks = [
                peak_megabytes(*command, path, env=env)
                for command in (["index"], ["stats", "--where=dur>0"], ["events", "--sort=duration", "--top=100"])
            ]
        figure = "{:.0f} MB indexing, {:.0f} MB for statistics, {:.0f} MB for the slowest".format(*peaks)
        report(f"Memory, {path.stat().st_size / 1e9:.1f} GB", figure, "256 MB", max(peaks) <= 256)

    plain = uftrace_json(33)
    packed = gzipped(plain)
    share = output("index", packed)["bytes"] / plain.stat().st_size
    report("Cache for 1.3 GB opened from `.gz`", f"{share:.0%} of the plain size", "under 50%", share < 0.5)
    report(
        "Indexing it",
        f"{cold('index', packed, rounds=1).wall / cold('index', plain, rounds=1).wall:.1f}x the plain file's time",
    )
    from tracedive.analysis import open_trace
    from tracedive.index.reading.args import encoded_args
    from tracedive.index.reading.search import page_events

    index = open_trace(packed).index
    last = index.events(page_events(index, index.pages["last"].argmax(keepdims=True))[-1])
    start = time.perf_counter()
    encoded_args(last)
    seconds = time.perf_counter() - start
    report("Args of its last event", f"{seconds * 1000:.0f} ms", "50 ms", seconds <= 0.05)
