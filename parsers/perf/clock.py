"""Which clock a recording is on. `perf record -k` chooses one, and reads it beside the wall clock as it starts."""

from ...core.model import LINUX_CLOCKS, Anchor, ClockId
from ..contract import Sink

_REFERENCE_ERROR_NS = 10_000
_FIRST_SAMPLE_DELAYS = range(-(10**9), 600 * 10**9)


def give_clock(out: Sink, clock_id: int | None, reference: tuple[int, int] | None, first_ns: int) -> None:
    """`reference` is wall time, then that clock's. The first sample is at 0 if times were left out or made relative.

    A time namespace shifts the reference but not the samples, so one that lies far from them is left out.
    """
    if first_ns:
        clock = ClockId.SCHEDULER if clock_id is None else LINUX_CLOCKS.get(clock_id, ClockId.UNKNOWN)
        if reference and first_ns - reference[1] in _FIRST_SAMPLE_DELAYS:
            out.clock(clock, Anchor(reference[1], ClockId.WALL, reference[0], _REFERENCE_ERROR_NS))
        else:
            out.clock(clock)
