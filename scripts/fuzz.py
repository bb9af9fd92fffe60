#!/usr/bin/env python3
"""Fuzz one parser with atheris: `uv run --with atheris scripts/fuzz.py FORMAT [SECONDS] [OPTIONS]`.

FORMAT is a trace format, or elf, symbol-table, filter, range or rule. The seeds come from tests/traces. Any input must
give a result or a one-line TraceError. Anything else, a hang and runaway memory included, is a finding: the first input
of each kind is kept with its traceback, the run goes on, and its exit status is 1.

Building an index and asking it questions costs many times what reading does. For many inputs in little time, use
`--index-every 50 --bytes 4096`: the others go through the reader alone.
"""

import argparse
import gzip
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import atheris

ROOT = Path(__file__).resolve().parent.parent
TRACES = ROOT / "tests" / "traces"
sys.path.append(str(ROOT / "tests" / "support"))
MAX_BYTES = 1 << 16  # small input is indexed in this process, where coverage is seen
MAX_CPU_S = 3
MAX_MEMORY_BYTES = 2 << 30

NUMBER = re.compile(rb"(?<![A-Za-z_])(?:0x[0-9a-f]+|[0-9][0-9a-f]*)")
JSON_VALUE = re.compile(rb'(?<=[:,\[])\s*(?:"[^"]*"(?!\s*:)|[-0-9.e]+|null|true|false|\[[^][]*\]|\{[^{}]*\})')
WORD = re.compile(rb"\w+")
EDGES = [0, 1, 2, 7, 65, *(2**bits - less for bits in (7, 8, 16, 31, 32, 62, 63, 64) for less in (0, 1))]
NUMBERS = [b"%d" % edge for edge in EDGES] + [b"", b"-1", b"9" * 30, b"9" * 5000, b"f" * 16, b"f" * 17, b"1e999"]
NUMBERS += [b"0x", b"1.2.3", b"09", b"nan", "²".encode(), "٣".encode(), b"\xff"]
VALUES = [b"null", b"true", b'""', b'"x"', b"[]", b"{}", b"[[]]", b"[null]", b"-1", b"0.5", b"1e308", b"-1e308"]
VALUES += [b'"\\ud800"', b'"\\u0000"', b"9" * 30, b"[" * 1500 + b"]" * 1500, *NUMBERS[: len(EDGES)]]
SEED_FILES = {
    "perf-data": "*/*.data",
    "tracedat": "tracedat/*.dat",
    "perf-script": "samples/script-*",
    "oprofile": "samples/*opreport*",
    "folded": "samples/*.folded",
    "addresses": "samples/*.csv samples/plain-*",
    "pprof": "profiles/*.pb.gz",
    "cpuprofile": "profiles/*.cpuprofile",
    "speedscope": "profiles/*.speedscope.json*",
    "sysprof": "sysprof/*.syscap",
    "sysprof-cat": "sysprof/*.cat.txt",
}
EXPRESSIONS = {
    "filter": ["a dur>16ms thread:main", 'args.a.b~"x+" or -cat:b self<=1.5us', "/a|b/ pid:1 tid=2 depth>1 args.n>5"],
    "range": ["1.5s..2s", "41us..+200ms", "2ns..", "..@a", "@a..+1ms", "10%..50%"],
    "rule": ["max(a) < 50ms", "count(a) <= 3", "p99(a) <= base + 10%", "period_p99(a) < 20ms", "self(a) < 5%"],
}
SPANS = b'[{"ph":"X","name":"a","ts":1,"dur":5,"args":{"n":7}},{"ph":"X","name":"a","ts":9,"dur":2,"pid":1,"tid":2}]'


class Seed(NamedTuple):
    content: bytes
    run: Callable[[bytes], object]
    read: Callable[[bytes], object] | None = None
    """The first step of `run` alone."""


class Hang(BaseException):
    """Not an `Exception`, so that no reader takes it for damage."""


def mutate_protobuf(data: bytes, random: Random, depth: int = 0) -> bytes:
    """Change one field somewhere inside, and keep the lengths around it right."""
    from protobuf_writer import field, varint

    from tracedive.parsers.protobuf.message import BYTES, VARINT, fields

    if not (found := list(fields(data))):
        return random.randbytes(random.randrange(4))
    place, choice = random.randrange(len(found)), random.random()
    tag, value = found[place]
    if tag & 7 == BYTES and choice < (0.8 if depth else 0.95):
        found[place] = tag, mutate_protobuf(value, random, depth + 1)
    elif tag & 7 == VARINT and choice < 0.7:
        found[place] = tag, random.choice((random.choice(EDGES), random.randrange(128)))
    else:
        other = random.randrange(1, 64) << 3 | tag & 7, value
        found[place : place + 1] = random.choice(([], [other], [found[place], other], [random.choice(found)] * 3))
    return b"".join(
        field(tag >> 3, value) if tag & 7 in (VARINT, BYTES) else varint(tag) + value for tag, value in found
    )


def mutate(options: argparse.Namespace, data: bytes, _max_size: int, seed: int) -> bytes:
    """An execution is slow, so make many changes at once, mostly to whole values. Byte 0 names the seed."""
    random, content = Random(seed), bytearray(data[1:])
    limit = min(max(options.bytes, len(content)), MAX_BYTES)
    if options.target in ("perfetto", "pprof") and random.random() < 0.8:
        for _ in range(random.choice((1, 4, 16, 40))):
            content = bytearray(mutate_protobuf(bytes(content), random))
        return (data[:1] + content)[: limit + 1]
    is_binary, is_json = content.count(0, 0, 2000) > 40, b'":' in content[:2000]
    for _ in range(random.choice((1, 2, 4, 8, 16, 40))):
        choice, at = random.random(), int(len(content) * random.random() ** random.choice((1, 1, 3)))
        if choice < 0.08:
            content[at : at + 64] = atheris.Mutate(bytes(content[at : at + 64]), 96)
        elif is_binary and choice < 0.85:
            size = random.choice((1, 2, 4, 8))
            at -= at % size
            content[at : at + size] = (random.choice(EDGES) % 256**size).to_bytes(size, "little")
        elif choice < 0.75:
            pattern, texts = (JSON_VALUE, VALUES) if is_json else (NUMBER, NUMBERS)
            if found := pattern.search(content, at):
                content[found.start() : found.end()] = random.choice(texts)
        elif choice < 0.85 and not is_json:
            lines = content.splitlines(keepends=True) or [bytearray()]
            lines[random.randrange(len(lines))] = random.choice(lines)
            content = bytearray().join(lines)
        elif (found := WORD.search(content, at)) and (other := WORD.search(content, random.randrange(len(content)))):
            content[found.start() : found.end()] = bytes(other[0])
    if random.random() < 0.15:  # a long run of one thing shows up quadratic time and deep recursion
        at, size = random.randrange(len(content) + 1), random.choice((1, 1, 2, 3, 8, 24, 80))
        content[at:at] = content[at : at + size] * (max(limit - len(content), 0) // size)
    if random.random() < 0.05:
        del content[random.randrange(len(content) + 1) :]
    return (data[:1] + content)[: limit + 1]


def read(path: Path, format: str) -> None:
    from tracedive.index.budget import Budget
    from tracedive.index.building.interning import Tables
    from tracedive.index.building.tasks import TaskRunner
    from tracedive.index.origin import local_origin, open_input
    from tracedive.index.requests import Request
    from tracedive.parsers.registry import find_reader

    origin = local_origin(Request(str(path), format))
    assert origin
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        input = open_input(origin, folder := Path(name))
        runner = TaskRunner(folder, Budget.for_machine(1), input.size, lambda _: None, Tables(folder))
        find_reader(input, format)(input).read(runner)
        runner.collect()


def question(path: Path, format: str | None = None, symbols: tuple[Path, ...] = ()) -> None:
    from tracedive.analysis import Trace, TraceError
    from tracedive.index.building.coordinator import build_index
    from tracedive.index.requests import Request

    index = build_index(Request(str(path), format, jobs=1))
    try:
        with Trace(index, symbols, TRACES / "samples" / "sysroot") as trace:
            counts = trace.info()["counts"]
            list(trace.events(top=200))
            for kind in ("spans", "instants", "counters", "states", "flows"):
                if counts.get(kind):
                    trace.stats(kind)
            with suppress(TraceError):  # there may be no samples
                trace.top()
            with suppress(TraceError):  # or no times
                trace.summary()
    finally:
        shutil.rmtree(index.path.parent)


def plain(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def trace_seeds(format: str, scratch: Path, size: int) -> list[Seed]:
    """A folder gives a seed for each of its files. A file is cut to `size`, unless it would then not open."""
    from tracedive.analysis import TraceError
    from tracedive.parsers.registry import reader_named

    def seed(trace: Path, file: Path, content: bytes) -> Seed:
        def run(step: Callable[[Path, str], None], data: bytes) -> None:
            file.write_bytes(data)
            try:
                step(trace, format)
            finally:
                if file != trace:
                    file.write_bytes(content)

        start = content
        with suppress(TraceError):
            if len(content) > size:
                run(read, content[:size])
                start = content[:size]
        return Seed(start, partial(run, question), partial(run, read))

    reader_named(format)
    seeds = []
    for pattern in SEED_FILES.get(format, f"{format}/*").split():
        for path in sorted(TRACES.glob(pattern)):
            copy = scratch / path.name.removesuffix(".gz")
            if not path.with_name(f"{path.name}.expected.json").exists():
                continue
            if path.is_dir():
                files = sorted(shutil.copytree(path, copy).rglob("*"))
                seeds += [seed(copy, file, plain(file)) for file in files if file.is_file() and file.suffix != ".idx"]
            elif len(content := plain(path)) <= MAX_BYTES or format in ("perf-script", "sysprof-cat"):
                seeds.append(seed(copy, copy, content[:MAX_BYTES]))
    if not seeds:
        raise TraceError(f"tests/traces has no seeds for {format}")
    return seeds


def symbol_seeds(target: str, scratch: Path) -> list[Seed]:
    from tracedive.analysis import Trace, open_trace

    samples = TRACES / "samples"
    if target == "elf":
        pairs = [("words.elf", "plain-addresses-rust.txt"), ("app.nexe", "nacl-codeanalyst.csv")]
        pairs += [("sysroot/home/demo/samples/bin/legacy32", "stripped-and-32-bit.data")]
        pairs += [("sysroot/home/demo/samples/lib/libmesh.so", "pie-and-library.data")]
    else:
        pairs = [("arm-thumb-kallsyms.kallsyms", "arm-thumb-kallsyms.data"), ("perf-26003.map", "jit-map.data")]

    def seed(symbols: Path, trace: Path) -> Seed:
        index, copy = open_trace(trace).index, scratch / symbols.name

        def run(data: bytes) -> None:
            copy.write_bytes(data)
            Trace(index, [copy]).top()

        return Seed(symbols.read_bytes(), run)

    return [seed(samples / symbols, samples / trace) for symbols, trace in pairs]


def expression_seeds(target: str, scratch: Path) -> list[Seed]:
    from tracedive.analysis import open_trace

    (scratch / "spans.json").write_bytes(SPANS)
    trace = open_trace(scratch / "spans.json")
    ask: Callable[[str], Any] = {
        "filter": lambda text: trace.stats(where=text),
        "range": lambda text: trace.stats(range=text),
        "rule": lambda text: trace.check(text, base=trace),
    }[target]
    return [Seed(text.encode(), lambda data: ask(os.fsdecode(data))) for text in EXPRESSIONS[target]]


class Campaign:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        target, self.options = options.target, options
        make = symbol_seeds if target in ("elf", "symbol-table") else partial(trace_seeds, size=options.bytes)
        self.seeds = (expression_seeds if target in EXPRESSIONS else make)(target, scratch)[:256]
        self.target, self.scratch, self.deadline = target, scratch, time.monotonic() + options.seconds
        self.executions, self.results, self.answers, self.kinds = 0, 0, 0, set[str]()

    def execute(self, data: bytes) -> None:
        from tracedive.analysis import TraceError

        # atheris keeps the arrays that instrumented code compares, so a long run ends before it would meet the cap
        is_full = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10 > MAX_MEMORY_BYTES * 0.7
        if is_full or time.monotonic() > self.deadline or self.executions == self.options.inputs:
            counts = f"{self.executions} inputs, {self.results} opened, {self.answers} answered questions"
            print(f"{self.target}: {counts}, {len(self.kinds)} findings, {time.process_time():.0f} s of CPU")
            sys.stdout.flush()
            shutil.rmtree(self.scratch)
            os._exit(bool(self.kinds))  # libFuzzer never returns
        self.executions += 1
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
        try:
            seed = self.seeds[sum(data[:1]) % len(self.seeds)]
            step = seed.read if seed.read and self.executions % self.options.index_every else seed.run
            step(data[1:])
            self.results += 1
            self.answers += step is seed.run
        except (Exception, Hang) as error:
            if not isinstance(error, TraceError) or "\n" in str(error):
                self.record(error, data[1:])
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def record(self, error: BaseException, content: bytes) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        frames = [Path(f"{frame.filename}:{frame.lineno}") for frame in traceback.extract_tb(error.__traceback__)]
        places = [frame.relative_to(ROOT) for frame in frames if frame.is_relative_to(ROOT)]
        place = [place for place in places if place.parts[0] not in (".venv", "scripts")][-1:] or places
        if (kind := f"{type(error).__name__} at {place[0]}") not in self.kinds:
            self.kinds.add(kind)
            kept = Path(tempfile.mkdtemp(prefix=f"finding-{self.target}-"))
            (kept / "input").write_bytes(content)
            (kept / "traceback").write_text("".join(traceback.format_exception(error)), errors="replace")
            print(f"{kind}: {str(error)[:100]!a} ({kept})", flush=True)


def give_up(*_: object) -> None:
    raise Hang


def main(options: argparse.Namespace) -> None:
    scratch = Path(tempfile.mkdtemp(prefix="fuzz-"))
    os.environ.update(TRACEDIVE_CACHE_DIR=str(scratch / "cache"), OPENBLAS_NUM_THREADS="1")
    warnings.simplefilter("error", RuntimeWarning)  # numpy's word of an overflow
    signal.signal(signal.SIGPROF, give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # atheris instruments whole packages, less the modules that it is told to leave out.
    watched = ("analysis",) if options.target in EXPRESSIONS else ("parsers", "analysis/symbols")
    files = [file.relative_to(ROOT).with_suffix("") for file in ROOT.glob("[a-z]*/**/*.py")]
    others = [".".join(("tracedive", *file.parts)) for file in files if not str(file).startswith(watched)]
    with atheris.instrument_imports(include=["tracedive"], exclude=others):
        campaign = Campaign(options, scratch)
        (corpus := scratch / "corpus").mkdir()
        for number, seed in enumerate(campaign.seeds):
            (corpus / str(number)).write_bytes(bytes([number]) + seed.content)
        flags = [f"-max_len={MAX_BYTES + 1}", "-verbosity=0", "-cross_over=0", "-mutate_depth=2", "-reduce_inputs=0"]
        flags.append("-timeout=1000000")  # hangs are found by CPU time, so that a run can be paused
        atheris.Setup([sys.argv[0], *flags, str(corpus)], campaign.execute, custom_mutator=partial(mutate, options))
        atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", metavar="FORMAT")
    parser.add_argument("seconds", metavar="SECONDS", nargs="?", type=float, default=60)
    parser.add_argument("--inputs", type=int, metavar="N", help="stop after this many")
    parser.add_argument("--index-every", type=int, default=1, metavar="N", help="only read the inputs in between")
    parser.add_argument("--bytes", type=int, default=MAX_BYTES, metavar="N", help="cut the seeds to this size")
    main(parser.parse_args())
