"""The line in which `tracedive record` names the clock of a text that would not, and ties it to another:

    # clock: wall; 1798908790.231729000 is monotonic 1990.643684793 within 0.000001000

It is at the start of the text or, where the recorder empties its own file, at the end.
"""

import re

from ...core.model import MAX_TIME_NS, Anchor, ClockId
from ..source import Source

PREFIX = "# clock: "
_REACH_BYTES = 512
_NAME, _SECONDS = "(wall|monotonic|boot)", r"(\d{1,10}\.\d{9})"
_COMMENT = re.compile(rf"^{PREFIX}{_NAME}(?:; {_SECONDS} is {_NAME} {_SECONDS} within {_SECONDS})?\r*$", re.MULTILINE)


def clock_comment(clock: ClockId, anchor: Anchor | None) -> str:
    if not anchor:
        return PREFIX + clock
    own, other, error = (f"{ns // 10**9}.{ns % 10**9:09}" for ns in (anchor.time_ns, anchor.clock_ns, anchor.error_ns))
    return f"{PREFIX}{clock}; {own} is {anchor.clock} {other} within {error}"


def commented_clock(file: Source) -> tuple[ClockId, list[Anchor]]:
    ends = file.read(0, _REACH_BYTES) + b"\n" + file.read(max(file.size - _REACH_BYTES, 0), file.size)
    if not (found := _COMMENT.search(ends.decode("utf-8-sig", "replace"))):
        return ClockId.UNKNOWN, []
    own, other, error = (int(found[group].replace(".", "")) if found[3] else MAX_TIME_NS for group in (2, 4, 5))
    is_anchored = max(own, other, error) < MAX_TIME_NS
    return ClockId(found[1]), [Anchor(own, ClockId(found[3]), other, error)] if is_anchored else []
