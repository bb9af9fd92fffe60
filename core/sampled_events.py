"""Which names of sampled events stand for one event."""

import re

_ON_CORE = re.compile(r"(?:cpu|cpu_\w+|armv\d_\w+|apple_\w+)/([^/]+)/:?(\w*)")


def on_any_core(event: str) -> str:
    """An event is opened once for each kind of core: `cpu_atom/cycles/P` and `cpu_core/cycles/P` are `cycles:P`."""
    found = _ON_CORE.fullmatch(event)
    return ":".join(filter(None, found.groups())) if found else event
