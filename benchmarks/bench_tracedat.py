"""trace.dat against `trace-cmd report`. Recording needs root, so the inputs repeat the pages of a small real one."""

import struct
import subprocess

import numpy as np
from harness import HERE, cold, empty_cache, made, peak_megabytes, report, timed, tool

SMALL = HERE.parent / "tests/traces/tracedat/v6-arm32.dat"
CPUS, PAGE_BYTES = 2, 4096


def trace(megabytes):
    """Each copy of the pages is a second after the one before, with new threads under the same ids."""

    def write(path):
        data = SMALL.read_bytes()
        table_at = data.index(b"flyrecord\0") + 10
        strips = list(struct.iter_unpack("<QQ", data[table_at : table_at + 16 * CPUS]))
        copies, table = round(megabytes * 1e6 / sum(size for _, size in strips)), b""
        with path.open("wb") as file:
            file.write(data[: strips[0][0]])
            for start, size in strips:
                table += struct.pack("<QQ", file.tell(), size * copies)
                pages = np.frombuffer(data[start : start + size], "<u8").reshape(-1, PAGE_BYTES // 8).copy()
                for _ in range(copies):
                    file.write(pages)
                    pages[:, 0] += 10**9
            file.seek(table_at)
            file.write(table)

    return made(f"tracedat-{megabytes}.dat", write)


def compressed(megabytes):
    def convert(path):
        options = ["-i", trace(megabytes), "-o", path, "--file-version", "7", "--compression", "zstd"]
        subprocess.run([tool("trace-cmd"), "convert", *options], check=True, capture_output=True)

    return made(f"tracedat-{megabytes}-zstd.dat", convert)


def run():
    for what, path in ("version 6", trace(100)), ("version 7 with zstd", compressed(100)):
        ours, theirs = cold("index", path), timed(tool("trace-cmd"), "report", "-i", path)
        ratio = theirs.wall / ours.wall
        figure = f"{ours.wall:.2f} s against {theirs.wall:.2f} s: {ratio:.1f}x"
        report(f"trace.dat, 100 MB of pages, {what}, cold index", figure, "3x `trace-cmd report`", ratio >= 3)
    with empty_cache() as env:
        peak = peak_megabytes("index", trace(1000), env=env)
    report("trace.dat, 1 GB: memory while indexing", f"{peak:.0f} MB", "256 MB", peak <= 256)
