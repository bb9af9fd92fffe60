"""The explorer: its first screen, keys, searches, and what it sends."""

import os
import re
import select
import statistics
import sys
import time
from random import Random

from bench_chrome import chromium_json
from harness import HERE, TRACEDIVE, empty_cache, family_megabytes, report, uftrace_json, warm
from shapes import generated

sys.path.append(str(HERE.parent / "tests/support"))
from screen import explore
from terminal import Terminal

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("?:help")
Empty().run()
"""
BAUD = 115200


def first_screen(*command, env=None):
    start = time.perf_counter()
    with Terminal(command, env=env) as terminal:
        terminal.wait_until(lambda: b"?:help" in terminal.received)  # the top row of a trace
        return time.perf_counter() - start


def cold_first_screen(path):
    with empty_cache() as env:
        return first_screen(TRACEDIVE, path, env=env)


def walk(keys):
    """Moves and pans at every zoom."""
    random = Random(1)
    return ["+-"[step // 150 % 2] if step % 6 == 0 else random.choice("HLHLhlwbWBjjk") for step in range(keys)]


def key_times(path, keys=600, program=TRACEDIVE, search=""):
    """From a key going into a pseudo-terminal to the last byte of its screen coming out."""
    times = []
    with Terminal([program, path], size=(200, 50)) as terminal:
        terminal.send("zRw")
        terminal.wait_for("/cell")
        if search:
            terminal.send(f"/{search}\r")
            terminal.wait_until(lambda: re.search(r"\d of [\d,]+\s*$", terminal.screen.display[-2]))
        for key in "nnnnN" * (keys // 5) if search else walk(keys):
            start = end = time.perf_counter()
            terminal.send(key)
            while select.select([terminal.master], [], [], 0.1 if end == start else 0.03)[0]:
                data, end = os.read(terminal.master, 1 << 20), time.perf_counter()
                terminal.send("\x1b[50;1R" * data.count(b"\x1b[6n"))
            if end > start:
                times.append((end - start) * 1000)
    return statistics.median(times), statistics.quantiles(times, n=100)[98]


def seconds_for(screen, keys):
    return screen.timed(keys)[1]


def scoped_statistics_s(path):
    """Until the table shows, and until its strips do."""
    with Terminal([TRACEDIVE, path, "--range", "1us.."]) as terminal:
        terminal.wait_for("/cell")
        start = time.perf_counter()
        terminal.send("S")
        terminal.wait_for("300,000")
        table_s = time.perf_counter() - start
        terminal.wait_until(lambda: re.search("[▁-▇]{6}", terminal.screen.display[2]))
        return table_s, time.perf_counter() - start


def bytes_sent(path):
    with Terminal([TRACEDIVE, path]) as terminal:

        def cost(keys):
            before = len(terminal.received)
            terminal.send(keys)
            while terminal.read(0.25):
                pass
            return len(terminal.received) - before

        terminal.wait_for("/cell")
        cost("zRjj30l")
        repaints, moves = [], []
        for _ in range(16):
            cost("+")
            repaints.append(cost("\x0c"))
            moves += [cost(key) for key in "ljkh"]
        return max(moves), max(repaints), cost("")


def settling_s(path):
    """Hold a key for three seconds on a slow line, and see how long the screen goes on changing."""
    with Terminal([TRACEDIVE, path]) as terminal:
        terminal.wait_for("/cell")
        terminal.send("zRjj8+")
        while terminal.read(0.3):
            pass
        terminal.answers, start = False, time.perf_counter()
        line_free = next_key = start
        while (now := time.perf_counter()) < max(start + 3, line_free) + 1:
            if next_key <= now < start + 3:
                terminal.send("L")
                next_key += 1 / 30
            if data := terminal.read(0.002):  # ssh takes it all at once, and the line delivers it slowly
                line_free = max(line_free, now) + len(data) * 10 / BAUD
            if now >= line_free:
                terminal.answer()
        return line_free - start - 3


def browsing_megabytes(path):
    with empty_cache() as env, Terminal([TRACEDIVE, path], size=(200, 50), env=env) as terminal:
        peak, keys = 0, iter("zRw" + "+L" * 20 + "-H" * 20 + "S\r\r" + "l" * 100)
        while True:
            terminal.read(0.02)
            peak = max(peak, family_megabytes(terminal.process.pid))
            if "/cell" in terminal.received.decode(errors="ignore") and "partial" not in terminal.screen.display[0]:
                if not (key := next(keys, None)):
                    return peak
                terminal.send(key)


def run():
    os.environ["XDG_DATA_HOME"] = os.environ["TRACEDIVE_CACHE_DIR"]
    big, small = uftrace_json(33), uftrace_json(18)
    empty = min(first_screen(sys.executable, "-c", EMPTY_APP) for _ in range(5))
    seconds = min(cold_first_screen(big) for _ in range(3))
    figure = f"{seconds:.2f} s, {seconds / empty:.1f}x an empty Textual app"
    report("First screen, 1.3 GB never seen", figure, "2.5x", seconds / empty <= 2.5)
    for path in (big, small, chromium_json()):
        warm("index", path, rounds=1)
    ratio = min(first_screen(TRACEDIVE, big) for _ in range(5)) / min(first_screen(TRACEDIVE, small) for _ in range(5))
    report("Opening an indexed trace, 1.3 GB against 1 MB", f"{ratio:.2f}x", "1.2x", ratio <= 1.2)
    megabytes = browsing_megabytes(big)
    report("Memory while indexing and browsing 1.3 GB", f"{megabytes:.0f} MB", "256 MB", megabytes <= 256)

    for name, path, search in (
        ("uftrace", big, ""),
        ("Chromium", chromium_json(), ""),
        ("10,000 threads", generated("10,000 threads", 5_000_000), ""),
        ("the next match in uftrace", big, "name=fib"),
    ):
        median, p99 = key_times(path, search=search)
        report(
            f"Key to screen at 200x50, {name}",
            f"median {median:.1f} ms, p99 {p99:.0f} ms",
            "16 ms, 50 ms",
            median <= 16 and p99 <= 50,
        )
    move, repaint, idle = bytes_sent(chromium_json())
    figure = f"cursor move {move} B, repaint {repaint} B, idle {idle} B"
    report("Most sent at 80x24, Chromium", figure, "1 kB, 6 kB, 0", move <= 1000 and repaint <= 6000 and not idle)
    seconds = settling_s(chromium_json())
    report("A held key at 115200 baud", f"settles {seconds:.2f} s after release", "1.2 s", seconds <= 1.2)

    screen = explore(generated("50 names on 8 threads", 15_000_000)).keys("$/the only one")
    seconds = seconds_for(screen, "<enter>")
    report("A name that occurs once in 15 million", f"{seconds * 1000:.0f} ms", "100 ms", seconds <= 0.1)
    table_s, strips_s = scoped_statistics_s(generated("50 names on 8 threads", 15_000_000))
    figure = f"{15 / table_s:.0f} million spans a second; {15 / strips_s:.0f} until `when` is filled in"
    report("Scoped statistics", figure, "20", 15 / table_s >= 20)
    screen = explore(big).keys("S")
    seconds = seconds_for(screen, "<enter>")
    report(f"First page of {screen.lines[1].split()[2]} instances", f"{seconds:.2f} s", "0.5 s", seconds <= 0.5)
    times = sorted(seconds_for(screen, "<ctrl+d>") * 1000 for _ in range(100))
    report("Scrolling them by half pages", f"median {times[50]:.1f} ms", "16 ms", times[50] <= 16)
