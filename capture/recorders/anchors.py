"""Reading the wall clock and the monotonic clock of the recording machine at one moment.

A board's `date` may have only whole seconds, and no stock tool prints the monotonic clock.
"""

import re
import shlex
import time

from ...core.model import Anchor, ClockId
from .shell import Shell

_TICK_NS = 10**7
# The second offset is that of the wall clock. Only root may read it, and only high-resolution timers have one.
_TIMER_LIST = """awk '/^now at/ { print $3 } $1 == ".offset:" && ++n == 2 { print $2; exit }' /proc/timer_list"""
_UPTIMES = f'for n in {" ".join("n" * 64)}; do read -r up idle </proc/uptime; echo "$up"; done'


def wall_anchor(shell: Shell) -> Anchor | None:
    """What another clock read at some wall time: the monotonic clock if it can be had, or else the boot clock."""
    if not shell.host:
        return min((_own_anchor() for _ in range(5)), key=lambda anchor: anchor.error_ns)
    if found := re.fullmatch(r"(\d+) (\d+)", shell.ask(_TIMER_LIST).text):
        return Anchor(int(found[1]) + int(found[2]), ClockId.MONOTONIC, int(found[1]))
    return uptime_anchor(shell.ask(f"strace -ttt -e trace=write,writev sh -c {shlex.quote(_UPTIMES)} >/dev/null").text)


def uptime_anchor(log: str) -> Anchor | None:
    """From strace's log of a loop that reads the uptime and prints it. Each reading, cut to a tick, was made between
    the write before and its own; where the tick changes, that leaves little room."""
    writes = re.findall(r'(\d+)\.(\d{6}) writev?\(1, [^"]*"(\d+)\.(\d\d)', log)
    walls = [int(seconds + micros) * 1000 for seconds, micros, _, _ in writes]
    uptimes = [int(seconds + ticks) * _TICK_NS for _, _, seconds, ticks in writes][1:]
    if not uptimes:
        return None
    least = max(wall - uptime - _TICK_NS for wall, uptime in zip(walls, uptimes, strict=False))
    most = min(wall - uptime for wall, uptime in zip(walls[1:], uptimes, strict=True))
    return Anchor(uptimes[0] + (least + most) // 2, ClockId.BOOT, uptimes[0], abs(most - least) // 2 + 1000)


def _own_anchor() -> Anchor:
    before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
    return Anchor(wall, ClockId.MONOTONIC, (before + after) // 2, (after - before + 1) // 2)
