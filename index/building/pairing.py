"""Begins and ends to spans."""

from collections import defaultdict

import numpy as np

from ...core.arrays import Columns, concatenate, group_order, is_constant, pick, take
from ...core.columns import bounds, only, sort_order
from ...core.external_sort import Merge
from ...core.model import UNKNOWN_CPU, Array, Edge, Kind, Problem
from ...core.workers import Link
from .run_columns import BEGIN, EVENT, UNFINISHED
from .sink import SpillSink

MAX_OPEN = 1 << 17
UNMATCHED_END = Problem("unmatched_end", "An end with no open begin was dropped; normal as a recording starts.")
END_AS_INSTANT = Problem("unmatched_end", "An end with no open begin is shown as an instant.")
UNWOUND = Problem("missing_end", "A span had no end of its own, and was closed with the span around it.")
CUT_BY_LOSS = Problem("missing_end", "A span was open when events were lost, and was closed at the last one before.")
TOO_MANY_OPEN = Problem("too_many_open", f"Over {MAX_OPEN} spans were open at once; the oldest were left unfinished.")


def pair_block(edges: Merge, block: int, out: SpillSink, link: Link) -> None:
    """Pair one block of edges. Begins still open in its last pair key go on to the next block."""
    table = edges.load(block)
    if block:
        table = concatenate([link.take_carry(), table])
    kinds, pair_keys = table["edge"], table["pair_key"]
    if bounds(kinds)[1] == Edge.LOSS:
        closers, unwound, cut = _closers_between_losses(pair_keys, kinds, table["name"])
    else:
        closers, unwound = find_closers(pair_keys, kinds, table["name"])
        cut = unwound[:0]
    is_begin = kinds == Edge.BEGIN
    unused = ~is_begin
    if following := edges.first_key(block + 1):
        still_open = np.flatnonzero((closers < 0) & is_begin & (pair_keys == following[0]))
        out.located_problem(TOO_MANY_OPEN, pick(table["locator"], still_open[:-MAX_OPEN]))
        link.pass_carry(take(table, still_open[-MAX_OPEN:]))
        is_begin[still_open[-MAX_OPEN:]] = False

    begins = np.flatnonzero(is_begin)
    ends = closers.take(begins)
    spans = spans_of(table, begins, ends)
    spans["to_end"][np.searchsorted(begins, np.append(unwound, cut))] = 0
    out.add(Kind.SPAN, **spans)
    out.located_problem(UNWOUND, pick(table["locator"], unwound))
    out.located_problem(CUT_BY_LOSS, pick(table["locator"], cut))

    unused[ends if ends.min(initial=0) >= 0 else ends[ends >= 0]] = False
    strays = np.flatnonzero(unused)
    strays = strays[pick(kinds, strays) != Edge.LOSS]
    kept = pick(kinds, strays) == Edge.END_OR_INSTANT
    out.located_problem(UNMATCHED_END, pick(table["locator"], strays[~kept]))
    out.located_problem(END_AS_INSTANT, pick(table["locator"], strays[kept]))
    out.add(Kind.INSTANT, **take(only(table, EVENT), strays[kept]))


def spans_of(edges: Columns, begins: Array, ends: Array) -> Columns:
    """From the rows of their edges. An end of -1 leaves a span open."""
    spans = take(only(edges, BEGIN), begins)
    never_closed = np.flatnonzero(ends < 0)
    spans["neg_duration"] = spans["start"] - pick(edges["start"], ends)
    spans["to_end"] = pick(edges["locator"], ends) - spans["locator"]
    spans["neg_duration"][never_closed], spans["to_end"][never_closed] = UNFINISHED, 0
    spans["cpu"] = clock = spans["cpu_clock"]
    if not is_constant(edges["cpu_clock"]) or edges["cpu_clock"][0] != UNKNOWN_CPU:
        ran = pick(edges["cpu_clock"], ends) - clock
        spans["cpu"] = np.where((clock >= 0) & (ran >= 0) & (ends >= 0), ran, UNKNOWN_CPU)
    for name in "pair_key", "cpu_clock":
        of_begins = spans.pop(name)
        if len(never_closed):
            spans[name] = np.zeros(len(begins), np.int64)
            spans[name][never_closed] = pick(of_begins, never_closed)
    return spans | {"open": ends < 0} if len(never_closed) else spans


def find_closers(pair_keys: Array, kinds: Array, names: Array | None) -> tuple[Array, Array]:
    """For each begin the row of its end, or -1; and the begins that were closed only by unwinding.

    Rows are in order of pair key and time. Among the edges at one level of nesting, an end follows its begin directly.
    `names` is None if no end has one.
    """
    is_begin = kinds == Edge.BEGIN
    levels = np.cumsum(is_begin.view(np.int8) * np.int8(2) - np.int8(1), dtype=np.int32)
    levels -= is_begin
    levels -= levels.min()
    order = group_order(levels) if levels.max() < 1 << 16 else np.arange(len(levels))[sort_order(levels)]
    begin_here, levels = is_begin.take(order), levels.take(order)
    pairs = np.flatnonzero(begin_here[:-1] & ~begin_here[1:] & (levels[:-1] == levels[1:]))
    begins, ends = order.take(pairs), order.take(pairs + 1)
    if not is_constant(pair_keys) and pair_keys[0] != pair_keys[-1]:
        together = pair_keys.take(begins) == pair_keys.take(ends)
        begins, ends = begins.compress(together), ends.compress(together)
    closers = np.full(len(kinds), -1)
    closers[begins] = ends

    if names is None:
        return closers, begins[:0]
    end_names = pick(names, ends)
    named = np.flatnonzero(end_names)
    crossed = named[end_names[named] != pick(names, begins[named])]
    if not len(crossed):
        return closers, crossed
    rows = np.flatnonzero(np.isin(pair_keys, pair_keys[ends[crossed]]))
    closers[rows] = -1
    by_name, unwound = _pair_by_name(rows, pair_keys[rows], kinds[rows], names[rows])
    closers[list(by_name)] = list(by_name.values())
    return closers, np.array(unwound, np.int64)


def _closers_between_losses(pair_keys: Array, kinds: Array, names: Array) -> tuple[Array, Array, Array]:
    """As `find_closers`, and then the begins that a loss closed. A *stretch* ends with a loss, or with its pair key."""
    is_last = (kinds == Edge.LOSS) | np.append(pair_keys[1:] != pair_keys[:-1], True)
    stretches = np.cumsum(is_last) - is_last
    closers, unwound = find_closers(stretches, kinds, names)
    last = np.flatnonzero(is_last).take(stretches)
    cut = np.flatnonzero((kinds == Edge.BEGIN) & (kinds[last] == Edge.LOSS) & ((closers < 0) | (closers == last)))
    closers[cut] = last[cut]
    return closers, unwound, cut


def _pair_by_name(rows: Array, pair_keys: Array, kinds: Array, names: Array) -> tuple[dict[int, int], list[int]]:
    """For pair keys in which some end names another span than the innermost."""
    closers: dict[int, int] = {}
    unwound: list[int] = []
    open_rows: defaultdict[int, list[int]] = defaultdict(list)  # by name, and all under 0; closed rows leave lazily
    current, unwinding = None, int(Edge.UNWINDING_END)
    for row, pair_key, kind, name in zip(
        rows.tolist(), pair_keys.tolist(), kinds.tolist(), names.tolist(), strict=True
    ):
        if pair_key != current:
            current = pair_key
            open_rows.clear()
        if not kind:
            open_rows[0].append(row)
            if name:
                open_rows[name].append(row)
            continue
        candidates = open_rows[name]
        while candidates and candidates[-1] in closers:
            candidates.pop()
        if not candidates:
            continue
        begin = candidates.pop()
        closers[begin] = row
        if kind == unwinding:
            everything = open_rows[0]
            while everything and everything[-1] >= begin:
                if (inner := everything.pop()) not in closers:
                    closers[inner] = row
                    unwound.append(inner)
    return closers, unwound
