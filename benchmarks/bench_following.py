"""Following a file that holds an hour of events: how long a new one takes to reach the explorer's screen.

The explorer runs on a pseudo-terminal with its scope from the end of that hour on, so its top row says how far the
trace on the screen reaches. Events are appended on time, and each has waited until that figure includes it.
"""

import os
import re
import struct
import sys
import time
from pathlib import Path

import numpy as np
from harness import HERE, TRACEDIVE, empty_cache, report

from tracedive.core.units import parse_duration

sys.path.append(str(HERE.parent / "tests/support"))
from perf_writer import USER, Recording
from syscap import Syscap
from terminal import Terminal

RATE = int(os.environ.get("TRACEDIVE_BENCH_FOLLOW_RATE", "1000"))
"""Events a second; a multiple of 100."""
HOUR_S, MEASURED_S = 3600, 9  # from 10 s on, the top row is too coarse
FIRST_SECOND = 987_654
"""These digits occur nowhere else in an event."""
PID, THREADS, CODE = 700, 8, 0x400000
FINISHED_ROUND = 68


def seconds(ns):
    return f"{ns // 10**9}.{ns % 10**9 // 1000:06}"


def chrome(n, ns):
    ids = f'"pid":{PID},"tid":{PID + n // 2 % THREADS}'
    return f'{{"ph":"{"BE"[n % 2]}","name":"draw {n // 2 % 50}",{ids},"ts":{ns // 1000}}},\n'.encode()


def strace(n, ns):
    fd = 3 + n // (4 * THREADS) % 5 * THREADS + n // 4 % THREADS
    read = f'read({fd}, "\\211PNG"..., 4096) = 4096'
    call = [f'openat(AT_FDCWD, "/data/{n % 97}.png", O_RDONLY) = {fd}', read, read, f"close({fd}) = 0"][n % 4]
    return f"{PID + n // 4 % THREADS} {seconds(ns)} {call} <0.000005>\n".encode()


def ftrace(n, ns):
    """The threads take turns on one CPU. Each makes a call, marks a span, and wakes the next."""
    turn, step = divmod(n % (10 * THREADS), 10) if n < RATE // (10 * THREADS) * 10 * THREADS else (0, n % 2)
    tid, other = PID + turn, PID + (turn + 1) % THREADS
    call = ["sys_read(fd: 0x3, buf: 0x7ffd0000, count: 0x1000)", "sys_read -> 0x1000"]
    marks = [f"tracing_mark_write: B|{PID}|draw {n % 50}", f"tracing_mark_write: E|{PID}"]
    switch = [
        f"sched_waking: comm=app pid={other} prio=120 target_cpu=000",
        f"sched_switch: prev_comm=app prev_pid={tid} prev_prio=120 prev_state=S"
        f" ==> next_comm=app next_pid={other} next_prio=120",
    ]
    return f"app-{tid} [000] d..2. {seconds(ns)}: {[*call, *marks, *call, *marks, *switch][step]}\n".encode()


def chain(n):
    return [CODE + 16 * (n % 61), CODE + 0x800 + 16 * (n % 7), CODE + 0xF00]


def perf_script(n, ns):
    frames = "".join(f"\t{address:x} f{address:x}+0x4 (/bin/app)\n" for address in chain(n))
    return f"app {PID + n % THREADS} {seconds(ns)}: 1000000 cpu-clock:\n{frames}\n".encode()


def perf_data(n, ns):
    recording = Recording().sample(ns, PID, [USER, *chain(n)], chain(n)[0])
    if n % (RATE // 100) == 0:
        recording.record(FINISHED_ROUND, b"", 0)
    return b"".join(recording.records)


def sysprof(n, ns):
    capture = Syscap()
    if n % 2:
        capture.sample(*chain(n), pid=PID, tid=PID + n % THREADS, time=ns)
    else:
        capture.mark(ns, 5000, f"draw {n % 50}", pid=PID)
    return bytes(capture)[len(bytes(Syscap())) :]


def sysprof_head():
    capture = Syscap()
    struct.pack_into("<q", capture.data, 72, FIRST_SECOND * 10**9)
    capture.process("app", pid=PID, time=FIRST_SECOND * 10**9)
    capture.map(CODE, CODE + 0x1000, "/bin/app", pid=PID, time=FIRST_SECOND * 10**9)
    return bytes(capture)


FORMATS = {
    "Chrome": (b"[\n", chrome),
    "strace": (b"", strace),
    "ftrace": (b"# tracer: nop\n", ftrace),
    "perf script": (b"", perf_script),
    "perf.data in pipe mode": (Recording().name(0, PID, "app").map(0, PID, CODE, "/bin/app").bytes(True), perf_data),
    "Sysprof": (sysprof_head(), sysprof),
}


def events(event, first, stop):
    """Each second has the same events as the one before."""
    return b"".join(event(n % RATE, FIRST_SECOND * 10**9 + n * 10**9 // RATE) for n in range(first, stop))


def write_hour(file, event):
    first, following = events(event, 0, RATE), events(event, RATE, 2 * RATE)
    for second in range(HOUR_S):
        if b"\0" in first:  # binary records of 64-bit words, of which only the times differ
            words, later = np.frombuffer(first, "<i8"), np.frombuffer(following, "<i8")
            file.write(words + second * (later - words))
        else:
            file.write(first.replace(b"%d" % FIRST_SECOND, b"%d" % (FIRST_SECOND + second)))


def events_shown(terminal):
    """How many from the end of the hour on. The figure is rounded to 10 ms, and the last event may not count yet."""
    row = "".join(terminal.screen.buffer[0][column].data for column in range(terminal.screen.columns))
    found = re.search(r"following.*\.\.\+([\d.]+[mµu]?s)\b", row)
    return parse_duration(found[1]) * RATE // 10**9 if found else 0


def delays(head, event):
    """In seconds, for each event that is appended."""
    with empty_cache() as env, Path(env["TRACEDIVE_CACHE_DIR"], "trace").open("wb", buffering=0) as file:
        first, lead = HOUR_S * RATE, RATE // 2
        file.write(head)
        write_hour(file, event)
        file.write(events(event, first, first + lead))
        command = [TRACEDIVE, "--follow", file.name, "--range", f"{HOUR_S}s.."]
        with Terminal(command, size=(120, 30), env=env) as terminal:
            terminal.wait_until(lambda: events_shown(terminal))
            began = time.monotonic()
            written, shown = [began] * lead, []

            def goes_on():
                due = lead + int((time.monotonic() - began) * RATE)
                file.write(events(event, first + len(written), first + due))
                written.extend([time.monotonic()] * (due - len(written)))
                terminal.read(0.002)
                shown.extend([time.monotonic()] * (events_shown(terminal) - len(shown)))
                return len(shown) < MEASURED_S * RATE

            while goes_on():
                if time.monotonic() > began + 10 * MEASURED_S:
                    raise RuntimeError(f"the screen has stopped following:\n{terminal.text}")
            terminal.send("q")
            terminal.finish()
        measured = slice(lead, MEASURED_S * RATE)
        return np.subtract(shown[measured], written[measured]), file.tell()


def run(names=()):
    for name in names or FORMATS:
        waits, size = delays(*FORMATS[name])
        median, worst = np.percentile(waits, [50, 99])
        what = f"Following {name} after an hour at {RATE:,} events a second ({size / 1e6:,.0f} MB): write to screen"
        report(what, f"median {median:.2f} s, p99 {worst:.2f} s", "0.5 s", worst <= 0.5)


if __name__ == "__main__":
    run(sys.argv[1:])
