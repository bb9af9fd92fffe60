"""Which clock a trace is on. The format does not say, so this goes by what each producer leaves in the file."""

import re
from typing import Any

from ...core.model import MAX_TIME_NS, Anchor, ClockId
from ..contract import Sink
from ..json.layout import Members
from ..json.values import Document, as_text, natural
from ..source import Source
from .legend import Legend

CLOCK_KEYS = ("metadata", "viztracer_metadata", "beginningOfTime", "baseTimeNanoseconds", "schemaVersion")
"""The top-level keys that tell."""

_NODE_OR_CMAKE = re.compile(rb'"cat"\s*:\s*"(?:node[.,"]|cmake")')
_UFTRACE_CLOCK = re.compile(r"--clock[ =](boot|mono_raw)\b")
_UFTRACE_CLOCKS = {"boot": ClockId.BOOT, "mono_raw": ClockId.RAW}


def describe_clock(source: Source, members: Members, legend: Legend, out: Sink) -> None:
    def value(key: str, inner: str = "") -> Any:
        if not (extent := members.get(key)):
            return None
        document = Document(source, extent.start)
        return document.value(document.members(extent).get(inner) if inner else extent)

    def wall_at_zero(time: Any, unit_ns: int = 1) -> list[Anchor]:
        wall_ns = natural(time) * unit_ns
        return [Anchor(0, ClockId.WALL, wall_ns, unit_ns - 1)] if 0 <= wall_ns < MAX_TIME_NS else []

    if legend.clock:
        out.clock(legend.clock, *legend.anchors)
    elif "viztracer_metadata" in members:
        out.clock(ClockId.MONOTONIC, *wall_at_zero(value("viztracer_metadata", "baseTimeNanoseconds")))
    elif anchors := wall_at_zero(value("beginningOfTime"), 1000) or wall_at_zero(value("baseTimeNanoseconds")):
        out.clock(ClockId.OWN, *anchors)  # clang, PyTorch
    elif "schemaVersion" in members:  # an older PyTorch
        out.clock(ClockId.WALL)
    elif as_text(value("metadata", "version")).startswith("uftrace"):
        chosen = _UFTRACE_CLOCK.search(as_text(value("metadata", "command_line")))
        out.clock(_UFTRACE_CLOCKS[chosen[1]] if chosen else ClockId.MONOTONIC)
    elif value("metadata", "clock-domain") == "LINUX_CLOCK_MONOTONIC" or _NODE_OR_CMAKE.search(source.head):
        out.clock(ClockId.MONOTONIC)
