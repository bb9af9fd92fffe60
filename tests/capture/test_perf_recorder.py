"""What `record --with perf` asks perf for."""

import pytest


@pytest.mark.parametrize(
    ("flags", "has_frequency"),
    [
        ("-e syscalls:sys_enter_write", False),
        ("--event=sched:*", False),
        ("-ae cycles,probe_app:draw", False),
        ("-e cycles --event {cs,sched:sched_switch}", False),
        ("-eraw_syscalls:sys_enter/max-stack=2/", False),
        ("-e mem:0x1000:w", False),
        ("-e cycles:ppu,cpu/event=0x3c/k", True),
        ("-m 16", True),
    ],
)
def test_every_hit_of_a_tracepoint_is_recorded(cli, flags, has_frequency):
    result = cli("record", "--with", "perf", f"--flags={flags}", "--dry-run", "--", "true")
    assert (result.returncode, "-F 999" in result.stdout) == (0, has_frequency)


def test_an_interval_does_not_thin_a_tracepoint(cli):
    result = cli("record", "--with", "perf", "--flags=-e sched:*", "--interval", "1ms", "--dry-run", "--", "true")
    assert (result.returncode, "tracepoint" in result.stderr) == (2, True)
