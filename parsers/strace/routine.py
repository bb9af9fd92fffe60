"""Most calls are *routine*: they are whole within one table of lines, and do nothing to threads.

A worker takes those out, so that the coordinator has few lines to go through. Each *stretch* of them, which no other
line of its thread interrupts, leaves a *stand-in*: one call that takes as long as they all, and gets as far.

    7 <... read resumed>           7 <... read resumed>
    7 close(3)                     7 stand-in
    8 open("a" <unfinished ...>    8 stand-in
    7 fstat(4)
    8 <... open resumed>
    7 vfork( <unfinished ...>      7 vfork( <unfinished ...>

What the coordinator finds out about a stand-in, its thread and its start, then holds for its stretch.
"""

import numpy as np

from ...core.arrays import Columns, run_lengths, take
from ...core.model import Array
from ..common.descriptor_calls import Action
from .calls import are_endless, join_halves, one_after_another, thread_order
from .decoding import FAILED
from .syntax import Body
from .threads import concern_threads

_KEPT = ("time", "duration", "slack", "effect", "name", "value", "detail", "fd", "locator", "end_locator")
_DOING_NOTHING = {"body": Body.CALL, "effect": Action.NONE, "fd": -1, "result": FAILED}


def take_routine(lines: Columns) -> tuple[Columns, Array, Columns]:
    """The routine calls in order of thread, and the first of each stretch; then the lines that are left.

    Among those, a stand-in has the number of its stretch in `stretch`. Any other has -1.
    """
    order = thread_order(lines["tid"])
    tid, body, name = (lines[key].take(order) for key in ("tid", "body", "name"))
    is_plain = ~(concern_threads(lines) | are_endless(lines)).take(order)
    goes_on = (tid[1:] == tid[:-1]) & is_plain[1:] & is_plain[:-1]
    is_split = goes_on & (body[:-1] == int(Body.FIRST_HALF)) & (body[1:] == int(Body.RESUMED)) & (name[1:] == name[:-1])
    begins = is_plain & (body == int(Body.CALL))
    begins[:-1] |= is_split
    is_routine = begins.copy()
    is_routine[1:] |= is_split
    leads = begins.copy()
    leads[1:] &= ~(goes_on & is_routine[:-1])

    split = np.flatnonzero(is_split)
    lines = join_halves(lines, order.take(split), order.take(split + 1))
    calls, firsts = take(lines, order.compress(begins)), np.flatnonzero(leads.compress(begins))
    np.maximum(calls["duration"], 0, out=calls["duration"])

    rows = np.flatnonzero(leads | ~is_routine)
    left = take(lines, order.take(rows))
    del left["end_locator"]
    left["stretch"] = np.full(len(rows), -1)
    if len(stand_ins := np.flatnonzero(leads.take(rows))):
        left["stretch"][stand_ins] = np.arange(len(firsts))
        left["duration"][stand_ins], left["slack"][stand_ins] = _extents(calls, firsts)
        for key, value in _DOING_NOTHING.items():
            left[key][stand_ins] = value
    return calls, firsts, take(left, np.argsort(left["locator"], kind="stable"))


def _extents(calls: Columns, firsts: Array) -> tuple[Array, Array]:
    """How long the calls of each stretch take in all, and how much more time passes up to the end of the last."""
    time, duration = calls["time"], calls["duration"]
    before = np.cumsum(duration) - duration
    latest = np.maximum.reduceat(time + calls["slack"] - before, firsts)
    return np.add.reduceat(duration, firsts), latest + before.take(firsts) - time.take(firsts)


def packed_routine(calls: Columns, firsts: Array) -> Columns:
    """What `placed_routine` needs."""
    return {key: calls[key] for key in _KEPT if key != "slack" or calls[key].any()} | {"firsts": firsts}


def placed_routine(packed: Columns, stand_ins: Columns, shift: int) -> Columns:
    """The calls, given what became of their stand-ins. `shift` puts the times of their lines on the clock."""
    firsts, time, duration = packed.pop("firsts"), packed["time"] + shift, packed["duration"]
    reach = time + duration + packed.pop("slack", 0)
    start, end = one_after_another(firsts, time, duration, reach, stand_ins["time"])
    return packed | {
        "time": start,
        "duration": np.maximum(end - start, 0),
        "tid": stand_ins["tid"].repeat(run_lengths(firsts, len(time))),
        "body": np.full(len(time), Body.CALL, np.int8),
        "unfinished": np.zeros(len(time), bool),
    }
