"""Perfetto's protobuf: Chromium's against its JSON of a like run, and shapes that other writers give."""

import os
import shutil
import sys
import zlib
from itertools import count
from random import Random

from bench_chrome import chromium_json, chromium_trace, output
from bench_explorer import EMPTY_APP, cold_first_screen, first_screen
from harness import HERE, ROUNDS, cold, empty_cache, made, peak_megabytes, report, timed

sys.path.append(str(HERE.parent / "tests/support"))

from perfetto_writer import BEGIN, END, bundle, clock, compact, event, kernel_event, packet, thread_track
from protobuf_writer import message

THREADS = range(11, 15)


def written(name, megabytes, turn):
    """`turn(start_ns)` gives the packets of one second."""

    def write(path):
        with path.open("wb") as file:
            for second in count(1):
                if file.tell() >= megabytes * 1e6:
                    break
                file.write(turn(second * 10**9))

    return made(f"perfetto-{name}-{megabytes}.pftrace", write)


def _calls():
    """As the SDK writes them: nanosecond deltas, interned names, and a clear each second."""

    def body(tid, random):
        packets, depth = [], 0
        while len(packets) < 20_000 or depth:
            begins = (len(packets) < 20_000 and random.random() < (0.55 if depth < 12 else 0.3)) or not depth
            depth += 1 if begins else -1
            args = message(f1=1, f4=random.randrange(10**6)) if random.random() < 0.3 else None
            fields = message(f9=BEGIN, f3=1, f10=random.randrange(1, 200), f4=args) if begins else message(f9=END)
            packets.append(packet(tid, f8=random.randrange(50, 40_000), f13=2, f11=fields))
        return b"".join(packets)

    def head(tid, start):
        names = [message(f1=iid, f2=f"function_{iid}") for iid in range(1, 200)]
        interned = message(f1=message(f1=1, f2="app"), f2=names, f3=message(f1=1, f2="size"))
        snapshot, defaults = (
            message(f1=[clock(6, start), clock(64, start, f3=1)]),
            message(f58=64, f11=message(f11=tid)),
        )
        return packet(tid, f13=1, f6=snapshot, f59=defaults, f12=interned) + thread_track(tid, 10, tid, f"t{tid}", tid)

    bodies = {tid: body(tid, Random(tid)) for tid in THREADS}
    return lambda start: b"".join(head(tid, start) + bodies[tid] for tid in THREADS)


def calls(megabytes):
    return written("calls", megabytes, _calls())


def compressed_calls(megabytes):
    turn = _calls()
    return written("compressed", megabytes, lambda start: packet(f50=zlib.compress(turn(start), 1)))


def requests(megabytes):
    """A track, with its descriptor, for each span."""

    def turn(start):
        def request(time):
            track = packet(f60=message(f1=time * 7919, f5=1, f2="request"))
            return track + event(time, BEGIN, "fetch", time * 7919) + event(time + 300_000, END, None, time * 7919)

        return thread_track(1, 10, 11) + b"".join(map(request, range(start, start + 10**9, 100_000)))

    return written("requests", megabytes, turn)


def android(megabytes):
    """Compact switches and wakes on four CPUs, among markers and idle events."""

    def turn(start):
        def one(cpu, first):
            times = range(first, first + 10**7, 50_000)
            tids = [100 + 50 * cpu + random.randrange(50) for _ in times]
            events = []
            for time, tid in zip(times[::2], tids[::2], strict=True):
                events.append(kernel_event(time + 1000, tid, f3=message(f2=f"B|100|step {tid % 7}\n")))
                events.append(kernel_event(time + 9000, tid, f3=message(f2="E|100\n")))
                events.append(kernel_event(time + 9500, tid, f13=message(f1=1, f2=cpu)))
            turns = list(zip(times, tids, strict=True))
            columns = compact([(time, 1, tid) for time, tid in turns], [(time - 5000, tid) for time, tid in turns])
            return bundle(cpu, events, f4=columns)

        return b"".join(one(cpu, first) for first in range(start, start + 10**9, 10**7) for cpu in range(4))

    random = Random(1)
    return written("android", megabytes, turn)


def events_in(path):
    return output("index", path)["events"]


def run():
    proto, json = chromium_trace("chromium.pftrace", "proto"), chromium_json()
    ours, theirs = cold("index", proto).wall, cold("index", json).wall
    what = f"Chromium's protobuf, {proto.stat().st_size / 1e6:.0f} MB"
    ratio = (ours / proto.stat().st_size) / (theirs / json.stat().st_size)
    report(f"{what}: cold index", f"{ours:.2f} s, {ratio:.1f}x JSON's time a megabyte", "2.2x", ratio <= 2.2)
    ratio = (ours / events_in(proto)) / (theirs / events_in(json))
    report(f"{what}: time an event", f"{ratio:.2f}x JSON's", "1x", ratio <= 1)
    if perfetto := shutil.which("trace_processor_shell"):
        ratio = timed(perfetto, "-q", os.devnull, proto).wall / ours
        report(f"{what}: cold index", f"{ratio:.1f}x as fast as Perfetto", "3x", ratio >= 3)

    for what, path in {
        "SDK calls, 100 MB": calls(100),
        "SDK calls in compressed packets, 30 MB": compressed_calls(30),
        "a track for each span, 50 MB": requests(50),
        "Android's kernel events, 50 MB": android(50),
    }.items():
        seconds = cold("index", path).wall
        report(f"Perfetto, {what}: cold index", f"{seconds:.2f} s, {seconds / events_in(path) * 1e9:.0f} ns an event")

    large = calls(1000)
    empty = min(first_screen(sys.executable, "-c", EMPTY_APP) for _ in range(ROUNDS))
    ratio = min(cold_first_screen(large) for _ in range(ROUNDS)) / empty
    report("Perfetto, 1 GB: first screen, cold", f"{ratio:.1f}x an empty Textual app", "2.5x", ratio <= 2.5)
    with empty_cache() as env:
        peak = peak_megabytes("index", large, env=env)
    report("Perfetto, 1 GB: memory while indexing", f"{peak:.0f} MB", "256 MB", peak <= 256)
