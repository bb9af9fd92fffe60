"""A trace of each format, at about any size in megabytes. Each is a recording where a recorder can make one here."""

import gzip
import math
import re
import subprocess
import sys
from itertools import count
from random import Random

import bench_ctf
import bench_ftrace
import bench_gecko
import bench_perf
import bench_perfetto
import bench_sysprof
import bench_tracedat
from harness import HERE, made, tool, uftrace_json

_MAX_STRACE_MEGABYTES = 200
_SECONDS = re.compile(rb"(?m)^(\d+ +)(\d+)(?=\.)")
_END_TIME = re.compile(rb"(?<=end-time: )\d+")


def written(name, megabytes, parts):
    """As many of the parts as fill this size."""

    def write(path):
        with path.open("wb") as file:
            for part in parts:
                if file.tell() >= megabytes * 1e6:
                    break
                file.write(part)

    return made(name, write)


def chrome(megabytes):
    return uftrace_json(round(30 + math.log(megabytes / 300, 1.618)))


def strace(megabytes):
    """A real log of building, searching, starting Python and serving. Only a huge one repeats, at later times."""
    recorded = min(megabytes, _MAX_STRACE_MEGABYTES)

    def record(path):
        tool("gcc")
        chores = [sys.executable, HERE / "chores.py", path, str(int(recorded * 1e6))]
        subprocess.run([tool("strace"), "-f", "-ttt", "-T", "-o", path, *chores], check=True)

    def turns():
        for turn in count():
            with log.open("rb") as file:
                while lines := b"".join(file.readlines(1 << 20)):
                    yield _SECONDS.sub(lambda found: b"%b%d" % (found[1], int(found[2]) + 3600 * turn), lines)  # noqa: B023

    log = made(f"strace-chores-{recorded}.log", record)
    return log if recorded == megabytes else written(f"strace-chores-{megabytes}.log", megabytes, turns())


def sysprof_cat(megabytes):
    """The real marks of WPE WebKit, again and again at later times."""

    def parts():
        text = gzip.decompress((HERE.parent / "tests/traces/sysprof/wpe-webkit-real.cat.txt.gz").read_bytes())
        first, stop = text.index(b"    group {"), text.rindex(b"\n    }\n") + 7
        yield text[:first]
        for turn in count():
            yield _END_TIME.sub(lambda found: b"%d" % (int(found[0]) + turn * 7 * 10**9), text[first:stop])  # noqa: B023

    return written(f"sysprof-{megabytes}.cat.txt", megabytes, parts())


def lttng_kernel(megabytes):
    return made(f"lttng-kernel-{megabytes}", lambda path: bench_ctf.write_kernel_trace(path, megabytes * 40_000))


def perf_data(megabytes):
    return bench_perf.perf_data(40, 50_000, megabytes * 1e6)


def perf_script(megabytes):
    def lines():
        command = [tool("perf"), "script", "-i", perf_data(megabytes)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as perf:
            yield from perf.stdout

    return written(f"perf-script-{megabytes}.txt", megabytes, lines())


def folded(megabytes):
    chains = bench_sysprof.stacks(Random(1))
    lines = (b"%b 3\n" % b";".join(b"WebCore::f%x" % address for address in chain[:0:-1]) for chain in chains)
    return written(f"stacks-{megabytes}.folded", megabytes, lines)


def addresses(megabytes):
    def blocks(random):
        places = [b"0x%x\n" % (0x400000 + 4 * random.randrange(10**6)) for _ in range(200_000)]
        while True:
            yield b"".join(places[int(len(places) * random.random() ** 4)] for _ in range(10_000))

    return written(f"addresses-{megabytes}.txt", megabytes, blocks(Random(1)))


FORMATS = {
    "Chrome": chrome,
    "Perfetto": bench_perfetto.calls,
    "Gecko": lambda megabytes: bench_gecko.lengthened(["samples", "markers"], megabytes),
    "Sysprof": bench_sysprof.capture,
    "sysprof-cat": sysprof_cat,
    "strace": strace,
    "ftrace": lambda megabytes: bench_ftrace.trace(bench_ftrace.system_lines, megabytes),
    "trace.dat": bench_tracedat.trace,
    "CTF": lttng_kernel,
    "perf.data": perf_data,
    "perf script": perf_script,
    "folded": folded,
    "addresses": addresses,
}
