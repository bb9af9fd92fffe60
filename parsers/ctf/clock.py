"""From the timestamps in a stream to nanoseconds."""

from collections.abc import Sequence

import numpy as np

from ...core.model import MAX_TIME_NS, Anchor, Array, ClockId
from ..contract import Sink
from .columns import wrapped
from .schema import Clock, Schema

_NS = 10**9


def unwind(values: Array, bits: Array, cycles: int) -> Array:
    """The clock (uint64) after each timestamp, given its value before them.

    A timestamp of fewer than 64 bits replaces the clock's low bits, and carries if that would take it back.
    """
    is_full = bits == 64
    partial = bits[~is_full]
    if not len(partial):
        return values.view(np.uint64)
    if partial.min() != partial.max():
        clocks = []
        for value, size in zip(values.tolist(), bits.tolist(), strict=True):
            cycles += (value - cycles) % (1 << size)
            clocks.append(cycles)
        return wrapped(clocks).view(np.uint64)
    values = np.concatenate([wrapped([cycles]), values])
    elapsed = np.cumsum(np.diff(values, prepend=0) & ((1 << int(partial[0])) - 1))
    anchors = np.flatnonzero(np.concatenate([[True], is_full]))
    elapsed += np.repeat(values[anchors] - elapsed[anchors], np.diff(anchors, append=len(values)))
    return elapsed[1:].view(np.uint64)


def nanoseconds(clock: Clock, cycles: Array) -> Array:
    """Times for uint64 clock values; `MAX_TIME_NS` for those out of range."""
    frequency = clock.frequency
    seconds, offset = divmod(clock.offset_cycles, frequency)
    origin_ns = (clock.offset_seconds + seconds) * _NS
    if abs(origin_ns) >= MAX_TIME_NS:
        return np.full(len(cycles), MAX_TIME_NS)
    last = (MAX_TIME_NS - 1 - max(origin_ns, 0)) * frequency // _NS - offset
    if frequency == _NS:
        times = cycles.view(np.int64) + (origin_ns + offset)
    else:
        cycles = cycles if frequency < 9 * _NS else cycles.astype(object)  # the product below must fit in uint64
        whole, rest = cycles // frequency, cycles % frequency
        times = ((whole * _NS + (rest + offset) * _NS // frequency) & (2 * MAX_TIME_NS - 1)).astype(
            np.int64
        ) + origin_ns
    return np.where(cycles <= last, times, MAX_TIME_NS)


def give_clock(schemas: Sequence[Schema], out: Sink) -> None:
    """LTTng stamps events with the monotonic clock, and its offset makes them wall time. Other tracers do not say.

    Each trace of a session has measured the offset for itself, so the anchor covers them all.
    """
    clocks = [stream.clock for schema in schemas for stream in schema.streams.values()]
    is_lttng = all(str(schema.environment.get("tracer_name")).startswith("lttng") for schema in schemas)
    if is_lttng and {clock.name for clock in clocks} == {"monotonic"}:
        zeros = [int(nanoseconds(clock, np.zeros(1, np.uint64))[0]) for clock in clocks]
        middle = (min(zeros) + max(zeros)) // 2
        out.clock(ClockId.WALL, Anchor(middle, ClockId.MONOTONIC, 0, max(zeros) - middle))
