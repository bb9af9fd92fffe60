"""Kinds of file that are known but not read. Each is refused by name, with the way to open it if there is one."""

import re
import shlex

from ..core.errors import TraceError

UFTRACE_INFO, UFTRACE_MAGIC = "info", b"Ftrace!\0"
"""The file that tells a folder of uftrace's, and how it starts."""

_VIA_PPROF = "convert it: pprof -proto -output profile.pb.gz PROGRAM {file}"
# How each starts, what it is, and what to do.
_KINDS = (
    (UFTRACE_MAGIC, "from uftrace", "convert its folder: uftrace dump --chrome -d {folder} > trace.json"),
    (
        rb"go 1\.\d+ trace\0",
        "Go's execution trace",
        "take a profile from it: go tool trace -pprof=sched {file} > sched.pb.gz (or sync, syscall, net)",
    ),
    (
        rb"FLR\0\0",
        "a Java Flight Recorder (JFR) file",
        "convert it with async-profiler's jfrconv -o collapsed {file} stacks.txt",
    ),
    (
        rb"SIMPLEPERF\x01\0",
        "a report of simpleperf",
        "convert its perf.data with simpleperf's gecko_profile_generator.py",
    ),
    # Features from 128 up are simpleperf's own.
    (
        rb"PERFILE2h\0{7}.{60}\0{12}[^\0]\0{15}",
        "a recording of simpleperf",
        "convert it with simpleperf's gecko_profile_generator.py -i {file} > profile.json",
    ),
    # The words 0, 3, 0, of either size and byte order.
    (
        rb"\0{4}\x03\0{7}|\0{7}\x03\0{4}|\0{8}\x03\0{15}|\0{15}\x03\0{8}",
        "a CPU profile of gperftools",
        _VIA_PPROF,
    ),
    (rb"heap profile: +\d+: |heap_v2/\d", "a heap profile in the text form of gperftools, Go or jemalloc", _VIA_PPROF),
    (rb"--- (?:contention|mutex):|\w+ profile: total \d", "a profile of Go's in text form", _VIA_PPROF),
    (
        rb"# callgrind format|(?:(?:version|creator|pid|cmd|part|thread|desc|positions):[^\n]*+\s++){1,99}events: ",
        "a callgrind file",
        "it has no call stacks, so open it in KCachegrind or callgrind_annotate",
    ),
    (rb"desc:[^\n]*\ncmd:[^\n]*\ntime_unit:", "a heap profile of Valgrind's Massif", "ms_print reads it"),
    (rb"gmon\x01\0\0\0|gmon\0\0\0\x01", "a profile for gprof", "it has no call stacks; record --with perf"),
    (rb"Nettrace", "a trace of .NET", "convert it: dotnet-trace convert --format Speedscope {file}"),
    (rb"v8-version,\d", "V8's log", "record with node --cpu-prof instead of --prof"),
    (rb'\{\s*"snapshot":\s*\{\s*"meta"', "V8's snapshot of the heap", "only Chromium's DevTools read it"),
)


def refusal(name: str, head: bytes) -> TraceError | None:
    """For a file that starts with `head`."""
    for start, kind, advice in _KINDS:
        if re.match(start, head.removeprefix(b"\xef\xbb\xbf"), re.DOTALL):
            paths = {"file": name, "folder": name.rpartition("/")[0] or "."}
            advice = advice.format_map({key: shlex.quote(path) for key, path in paths.items()})
            return TraceError(f"{name} is {kind}, which tracedive does not read; {advice}")
    return None
