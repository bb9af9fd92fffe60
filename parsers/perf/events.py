"""What the name of a perf event says: `cpu-clock:u`, `cpu_atom/cycles/P`, `sched:sched_switch`."""

import re

_ON_CORE = re.compile(r"(?:cpu|cpu_\w+|armv\d_\w+|apple_\w+)/([^/]+)/:?(\w*)")
_TRACEPOINT = re.compile(r"[\w*?-]+:(?![ukhIGHpPSDWeb]+$)[\w*?]+(?::\w+)?")
_UNITS = {
    **dict.fromkeys(("cpu-clock", "task-clock"), "ns"),
    **dict.fromkeys(("cycles", "cpu-cycles", "cpu_cycles", "ref-cycles"), "cycles"),
}


def on_any_core(event: str) -> str:
    """perf opens an event once for each kind of core: `cpu_atom/cycles/P` and `cpu_core/cycles/P` are `cycles:P`."""
    found = _ON_CORE.fullmatch(event)
    return ":".join(filter(None, found.groups())) if found else event


def is_tracepoint(event: str) -> bool:
    """`system:name`, where other events have only modifiers after a colon. Probes are spelled so too."""
    return bool(_TRACEPOINT.fullmatch(event))


def period_unit(event: str) -> str:
    return _UNITS.get(re.split("[:/,]", on_any_core(event))[0], "events")
