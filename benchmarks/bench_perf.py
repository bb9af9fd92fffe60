"""perf.data against `perf report`, and `perf script` text against Chrome JSON."""

import subprocess
import sys

from harness import HERE, cold, empty_cache, made, peak_megabytes, report, timed, tool, uftrace_json, warm

RECORDED_BYTES = 110e6
SCRIPT_BYTES = 200e6


def program():
    def build(path):
        subprocess.run([tool("gcc"), "-O0", "-fno-omit-frame-pointer", "-o", path, HERE / "stacks.c"], check=True)

    return made("stacks", build)


def perf_data(depth, paths, size=RECORDED_BYTES):
    """A real recording. The kernel decides how fast it samples, so a short one shows how long to record for."""

    def record(path):
        def for_seconds(seconds):
            perf = [tool("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "40000", "-g", "-o", path]
            subprocess.run([*perf, "--", program(), str(seconds), str(depth), str(paths)], check=True)
            return path.stat().st_size

        for_seconds(size / for_seconds(1))

    return made(f"perf-{depth}-deep-{paths}-paths-{size / 1e6:.0f}.data", record)


def perf_script(name, *options):
    def convert(path):
        with (
            subprocess.Popen(
                [tool("perf"), "script", "-i", perf_data(14, 1000), *options], stdout=subprocess.PIPE
            ) as perf,
            path.open("wb") as file,
        ):
            while file.tell() < SCRIPT_BYTES and (lines := perf.stdout.readlines(1 << 20)):
                file.writelines(lines)

    return made(name, convert)


def chrome_of_size(size):
    """Starting takes as long as reading 50 MB, so speeds compare only at one size."""

    def cut(path):
        with uftrace_json().open("rb") as file:
            path.write_bytes(file.read(size).rpartition(b",\n")[0] + b"]}")

    return made(f"uftrace-first-{size / 1e6:.0f}MB.json", cut)


def run():
    for what, path, target in (
        ("16 frames, 1,000 paths", perf_data(14, 1000), 2),
        ("50 frames, nearly all stacks distinct", perf_data(48, 10**9), 4),
    ):
        ours = cold("top", path, "--by", "function")
        theirs = timed(tool("perf"), "report", "-i", path, "--stdio", "--children", "-g", "none", rounds=1)
        ratio = theirs.wall / ours.wall
        figure = f"{ours.wall:.2f} s against {theirs.wall:.2f} s: {ratio:.1f}x"
        what = f"perf.data of {path.stat().st_size / 1e6:.0f} MB ({what})"
        report(f"{what}, cold, to the table of functions", figure, f"{target}x `perf report`", ratio >= target)
        with empty_cache() as env:
            peak = peak_megabytes("index", path, env=env)
            tree_peak = peak_megabytes("tree", path, env=env)
        report(f"{what}, memory to index", f"{peak:.0f} MB", "256 MB", peak <= 256)
        report(f"{what}, memory for `tree`", f"{tree_peak:.0f} MB", "256 MB", tree_peak <= 256)
        ratio = warm("top", path).wall / timed(sys.executable, "-c", "import numpy").wall
        report(f"{what}, `top` again", f"{ratio:.1f}x `import numpy`", "2x", ratio <= 2)

    for what, path in (
        ("with call chains", perf_script("perf-script-chains.txt")),
        ("one line a sample", perf_script("perf-script-lines.txt", "--hide-call-graph")),
    ):
        size = path.stat().st_size
        speed, chrome = (size / cold("index", each).wall for each in (path, chrome_of_size(size)))
        figure = f"{speed / 1e6:.0f} MB/s against {chrome / 1e6:.0f} MB/s: {speed / chrome:.1f}x"
        report(f"`perf script` text, {what}, cold index", figure, "1x Chrome JSON of that size", speed >= chrome)
