"""What the names of sampled events say."""

import re

_TRACEPOINT = re.compile(r"[\w*?-]+:(?![ukhIGHpPSDWeb]+$)[\w*?]+(?::\w+)?")
_SWITCH = re.compile(r"(?:sched:sched_switch|context-switches|cs)(?:[:/,].*)?")
_ON_CORE = re.compile(r"(?:cpu|cpu_\w+|armv\d_\w+|apple_\w+)/([^/]+)/:?(\w*)")


def is_tracepoint(event: str) -> bool:
    """`system:name`, where other events have only modifiers after a colon. Probes are spelled so too."""
    return bool(_TRACEPOINT.fullmatch(event))


def is_switch(event: str) -> bool:
    """Whether it is sampled as a thread leaves the CPU."""
    return bool(_SWITCH.fullmatch(event))


def is_off_cpu(event: str) -> bool:
    return is_switch(event) or event.startswith("offcpu-time")


def on_any_core(event: str) -> str:
    """An event is opened once for each kind of core: `cpu_atom/cycles/P` and `cpu_core/cycles/P` are `cycles:P`."""
    found = _ON_CORE.fullmatch(event)
    return ":".join(filter(None, found.groups())) if found else event
