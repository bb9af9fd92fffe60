"""strace logs of over 100 MB, recorded by strace itself."""

import os
import shutil
import subprocess

import formats
from harness import HERE, cold, empty_cache, made, peak_megabytes, report, timed, tool, usual_event, warm

SCALE = float(os.environ.get("TRACEDIVE_BENCH_SCALE", "1"))
LOGS = {
    "reads": ("reads", 1, 2_000_000, ["-f"]),
    "split calls": ("reads", 4, 1_200_000, ["-f"]),
    "opens": ("opens", 1, 1_200_000, ["-f"]),
    "opens with -y": ("opens", 1, 1_200_000, ["-f", "-y"]),
    "-ff folder": ("opens", 32, 1_200_000, ["-ff"]),
}


def log(name):
    workload, threads, calls, options = LOGS[name]
    calls = int(calls * SCALE)

    def record(path):
        program = path.parent / "syscalls"
        subprocess.run([tool("gcc"), "-O1", "-pthread", "-o", program, HERE / "syscalls.c"], check=True)
        if "-ff" in options:
            path.mkdir()
            path /= "trace"
        command = [tool("strace"), *options, "-ttt", "-T", "-o", path, program, workload, str(threads), str(calls)]
        subprocess.run(command, check=True)

    return made(f"strace-{workload}-{threads}-{calls}{''.join(options)}", record)


def measure(path):
    """Lines and megabytes."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    return sum(file.read_bytes().count(b"\n") for file in files), sum(file.stat().st_size for file in files) / 1e6


def run():
    usual = usual_event()
    for name in [*LOGS, "varied work"]:
        path = log(name) if name in LOGS else formats.strace(116)
        lines, megabytes = measure(path)
        what, index = f"strace, {name} ({megabytes:.0f} MB)", cold("index", path)
        wall, cpu = index.wall / lines / usual.wall, index.cpu / lines / usual.cpu
        figure = f"{wall:.2f}x ({cpu:.2f}x in CPU); {lines / index.wall / 1e6:.2f} million lines a second"
        report(f"{what}: a line against a uftrace event", figure, "at most 3x", wall <= 3)
        with empty_cache() as env:
            peak = peak_megabytes("index", path, env=env)
        report(f"{what}: memory", f"{peak:.0f} MB", "at most 256 MB", peak <= 256)
        if (perfetto := shutil.which("trace_processor_shell")) and path.is_file():
            other = timed(perfetto, "-Q", "select count(*) from slice", path)
            report(f"{what}: cold index against Perfetto", f"{index.wall / other.wall:.2f}x")
    path = log("reads")
    report("strace, reads: `stats` on reopening", f"{warm('stats', path).wall * 1000:.0f} ms")
