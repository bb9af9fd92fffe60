"""What the name of a perf event says: `cpu-clock:u`, `cpu_atom/cycles/P`, `sched:sched_switch`."""

import re

from ...core.model import ON_CPU, UNKNOWN_CPU
from ...core.sampled_events import is_off_cpu, is_tracepoint, on_any_core

_UNITS = {
    **dict.fromkeys(("cpu-clock", "task-clock"), "ns"),
    **dict.fromkeys(("cycles", "cpu-cycles", "cpu_cycles", "ref-cycles"), "cycles"),
}


def period_unit(event: str) -> str:
    return _UNITS.get(re.split("[:/,]", on_any_core(event))[0], "events")


def sample_cpu(event: str) -> int:
    """A counter or a CPU clock overflows only while its thread runs. Text may leave the event out, as `samples`."""
    if is_off_cpu(event):
        return 0
    return UNKNOWN_CPU if is_tracepoint(event) or event == "samples" else ON_CPU
