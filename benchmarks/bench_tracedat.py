"""trace.dat against `trace-cmd report`. Recording needs root, so the inputs repeat the pages of a small real one."""

import struct
import subprocess

import numpy as np
from harness import HERE, cold, empty_cache, made, peak_megabytes, report, timed, tool

RECORDED = HERE.parent / "tests/traces/tracedat"
CPUS, PAGE_BYTES = 2, 4096


def convert(path, to, version, compression):
    options = ["-i", path, "-o", to, "--file-version", version, "--compression", compression]
    subprocess.run([tool("trace-cmd"), "convert", *options], check=True, capture_output=True)


def trace(megabytes, name="v6-arm32"):
    """Each copy of the pages is a second after the one before. A thread that exits comes back as a new one."""

    def write(path):
        convert(RECORDED / f"{name}.dat", path, "6", "none")
        data = path.read_bytes()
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

    return made(f"tracedat-{name}-{megabytes}.dat", write)


def run():
    for what, path in (
        ("scheduler, calls and interrupts", trace(100)),
        ("the same with zstd", made("tracedat-zstd.dat", lambda path: convert(trace(100), path, "7", "zstd"))),
        ("function_graph, nearly all of one thread", trace(100, "function-graph")),
    ):
        ours, theirs = cold("index", path), timed(tool("trace-cmd"), "report", "-i", path)
        ratio = theirs.wall / ours.wall
        figure = f"{ours.wall:.2f} s against {theirs.wall:.2f} s: {ratio:.1f}x"
        report(f"trace.dat, 100 MB of pages, {what}, cold index", figure, "3x `trace-cmd report`", ratio >= 3)
    for what, path in ("two threads", trace(1000, "function-graph")), ("100,000 threads", trace(1000)):
        with empty_cache() as env:
            peak = peak_megabytes("index", path, env=env)
        report(f"trace.dat, 1 GB of {what}: memory while indexing", f"{peak:.0f} MB", "256 MB", peak <= 256)
