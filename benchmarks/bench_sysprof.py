"""Sysprof captures: the cost of a frame beside that of a uftrace Chrome event, and memory.

Recording needs a system bus and a WebKit, so the input is written by Sysprof's own library instead: the marks of a real
WPE WebKit capture over and over, and between them samples from a wandering call stack.
"""

import ctypes
import ctypes.util
import gzip
import struct
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from random import Random

from harness import HERE, Missing, cold, empty_cache, made, peak_megabytes, report, usual_event, warm

REAL = HERE.parent / "tests/traces/sysprof/wpe-webkit-real.syscap.gz"
MARK, PID = 10, 70
TURN_NS = 7 * 10**9
CODE, KERNEL = 0x7F0000000000, 0xFFFFFFFF81000000
KERNEL_MARKER, USER_MARKER = 2**64 - 128, 2**64 - 512
FUNCTIONS, KERNEL_FUNCTIONS, FUNCTION_BYTES = 20_000, 150_000, 256
MARKS_FOR_A_SAMPLE = 2  # the real capture has 2,100 marks a second; a busy CPU gives 1,000 samples


def frames(data):
    offset = 256
    while offset < len(data):
        length = int.from_bytes(data[offset : offset + 2], "little")
        yield data[offset : offset + length]
        offset += length


def real_marks():
    for frame in frames(gzip.decompress(REAL.read_bytes())):
        if frame[16] == MARK:
            cpu, pid, time, duration = struct.unpack_from("<2xhiq8xq", frame)
            yield time, cpu, pid, duration, frame[32:56], frame[56:96], frame[96:]


def stacks(random):
    """Chains of 10 to 50 addresses, leaf first. Some paths are hot, and the leaf is anywhere in its function."""
    paths = [[CODE + FUNCTION_BYTES * depth + 20 for depth in range(10)]]
    while len(paths) < 5000:
        stem = random.choice(paths)[:40]
        calls = [CODE + FUNCTION_BYTES * random.randrange(FUNCTIONS) + 20 for _ in range(random.randint(1, 10))]
        paths.append(stem[: random.randint(max(len(stem) - 3, 10), len(stem))] + calls)
    while True:
        path = paths[int(len(paths) * random.random() ** 4)]
        chain = [USER_MARKER, path[-1] + 4 * int(random.expovariate(0.2) % 50), *path[-2::-1]]
        if random.random() < 0.1:
            call = KERNEL + FUNCTION_BYTES * 1000 * random.randrange(10)
            chain = [KERNEL_MARKER, *(call + FUNCTION_BYTES * depth + 20 for depth in range(6)), *chain]
        yield chain


def symbol_files():
    kallsyms = b"".join(
        b"%x T kernel_function_%d\n" % (KERNEL + FUNCTION_BYTES * n, n) for n in range(KERNEL_FUNCTIONS)
    )
    names = [b"WebCore::Function%05d()\0" % n for n in range(FUNCTIONS)]
    places = ((CODE + FUNCTION_BYTES * n, 32 * (FUNCTIONS + 1) + len(names[0]) * n) for n in range(FUNCTIONS))
    records = b"".join(struct.pack("=QQII8x", start, start + FUNCTION_BYTES, PID, name) for start, name in places)
    return {b"/proc/kallsyms.gz": kallsyms, b"__symbols__.gz": records + bytes(32) + b"".join(names)}


def write_capture(megabytes, path):
    if not (name := ctypes.util.find_library("sysprof-6") or ctypes.util.find_library("sysprof-4")):
        raise Missing("libsysprof")
    library = ctypes.CDLL(name)
    library.sysprof_capture_writer_new.restype = c_void_p
    writer = c_void_p(library.sysprof_capture_writer_new(bytes(path), c_size_t(0)))

    def adder(what, *types):
        function = getattr(library, f"sysprof_capture_writer_add_{what}")
        function.argtypes = [c_void_p, c_int64, c_int, c_int, *types]
        return partial(function, writer)

    add_mark = adder("mark", c_uint64, c_char_p, c_char_p, c_char_p)
    add_sample, add_file = adder("sample", c_int, c_char_p, c_int), adder("file", c_char_p, c_int, c_char_p, c_size_t)
    marks, chains, shift = list(real_marks()), stacks(Random(1)), 0
    start = marks[0][0]
    adder("process", c_char_p)(start, -1, PID, b"/usr/libexec/WPEWebProcess")
    add_map = adder("map", *[c_uint64] * 4, c_char_p)
    add_map(start, -1, PID, CODE, CODE + FUNCTIONS * FUNCTION_BYTES, 0, 0, b"/usr/lib/libWPEWebKit-2.0.so.1")
    while path.stat().st_size < megabytes * 1e6:
        for number, (time, *rest) in enumerate(marks):
            add_mark(time + shift, *rest)
            if number % MARKS_FOR_A_SAMPLE == 0:
                chain = next(chains)
                add_sample(time + shift, 0, PID, PID + number % 3, struct.pack(f"{len(chain)}Q", *chain), len(chain))
        shift += TURN_NS
    for file, content in symbol_files().items():
        packed = gzip.compress(content)
        for offset in range(0, len(packed), 4096):
            chunk = packed[offset : offset + 4096]
            add_file(start, -1, -1, file, offset + 4096 >= len(packed), chunk, len(chunk))
    library.sysprof_capture_writer_flush(writer)
    library.sysprof_capture_writer_unref(writer)


def capture(megabytes):
    return made(f"webkit-{megabytes}.syscap", partial(write_capture, megabytes))


def write_marks(megabytes, path):
    real = gzip.decompress(REAL.read_bytes())
    marks = [
        (frame[:8], *struct.unpack_from("<q", frame, 8), frame[16:]) for frame in frames(real) if frame[16] == MARK
    ]
    with path.open("wb") as file:
        file.write(real[:256])
        for turn in range(megabytes * 10**6 // len(real) + 1):
            file.writelines(head + struct.pack("<q", time + turn * TURN_NS) + rest for head, time, rest in marks)


def report_cost(what, path, count, most):
    timing, usual = cold("index", path), usual_event()
    ratio = timing.wall / count / usual.wall
    report(
        f"Sysprof {what}, {path.stat().st_size / 1e6:.0f} MB, {count:,} of them, cold index",
        f"{timing.wall:.2f} s; each is {ratio:.2f}x a uftrace event ({timing.cpu / count / usual.cpu:.2f}x in CPU)",
        f"at most {most}x",
        ratio <= most,
    )


def run():
    from formats import sysprof_cat  # which imports this module

    marks, text = made("webkit-marks-150.syscap", partial(write_marks, 150)), sysprof_cat(100)
    for what, path in (("marks and samples", capture(150)), ("marks", marks)):
        report_cost(what, path, sum(1 for _ in frames(path.read_bytes())), 2)
    report_cost("marks as text", text, text.read_bytes().count(b"  mark {"), 4)
    report("Sysprof capture, 150 MB, `stats` once indexed", f"{warm('stats', capture(150)).wall:.2f} s")
    for megabytes in (150, 600):
        with empty_cache() as env:
            peak = peak_megabytes("index", capture(megabytes), env=env)
        report(
            f"Sysprof capture, {megabytes} MB, memory while indexing", f"{peak:.0f} MB", "at most 256 MB", peak <= 256
        )
