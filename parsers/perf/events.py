"""What the name of a perf event says: `cpu-clock:u`, `cpu_atom/cycles/P`, `sched:sched_switch`."""

import re

from ...core.model import ON_CPU, UNKNOWN_CPU
from ...core.sampled_events import on_any_core

_TRACEPOINT = re.compile(r"[\w*?-]+:(?![ukhIGHpPSDWeb]+$)[\w*?]+(?::\w+)?")
_OFF_CPU = ("offcpu-time", "context-switches", "cs", "samples")
"""The last is what an event is called where the text leaves it out."""
_UNITS = {
    **dict.fromkeys(("cpu-clock", "task-clock"), "ns"),
    **dict.fromkeys(("cycles", "cpu-cycles", "cpu_cycles", "ref-cycles"), "cycles"),
}


def is_tracepoint(event: str) -> bool:
    """`system:name`, where other events have only modifiers after a colon. Probes are spelled so too."""
    return bool(_TRACEPOINT.fullmatch(event))


def period_unit(event: str) -> str:
    return _UNITS.get(re.split("[:/,]", on_any_core(event))[0], "events")


def sample_cpu(event: str) -> int:
    """A counter or a CPU clock overflows only while its thread runs. The others can stand for time off the CPU."""
    may_wait = is_tracepoint(event) or re.split("[:/,]", event)[0] in _OFF_CPU
    return UNKNOWN_CPU if may_wait else ON_CPU
